//! The pane, driven as a user would drive it.

use std::sync::Arc;

use eframe::egui::{Key, Shape as Drawn, accesskit::Role, vec2};
use egui_kittest::Harness;
use egui_kittest::kittest::Queryable;

use super::tab::Ready;
use super::*;
use crate::app::task;
use tensorscope_core::model::Attachment;
use tensorscope_core::tensor::{Constant, DType, Granularity, Quantization, Tensor, npy};
use tensorscope_engine::feeds;
use tensorscope_formats::samples;

struct Pane(Harness<'static, TensorPane>);

impl Pane {
    fn sized(width: f32, height: f32) -> Pane {
        let mut has_fonts = false;
        let show = move |ui: &mut Ui, pane: &mut TensorPane| {
            if std::mem::replace(&mut has_fonts, true) { pane.show(ui) } else { theme::install(ui) }
        };
        Pane(Harness::builder().with_size(vec2(width, height)).build_ui_state(show, TensorPane::default()))
    }

    fn of(subject: TensorSubject) -> Pane {
        let mut pane = Pane::sized(1400.0, 320.0);
        pane.open(subject);
        pane
    }

    fn open(&mut self, subject: TensorSubject) {
        self.0.state_mut().open(subject);
        self.settle();
    }

    /// Draws until the work that one frame starts for the next has all ended.
    fn settle(&mut self) {
        for _ in 0..5 {
            self.0.step();
            task::wait(&self.0.ctx);
        }
    }

    fn click(&mut self, label: &str) {
        self.0.get_by_label(label).click();
        self.settle();
    }

    fn press(&mut self, key: Key) {
        self.0.key_press(key);
        self.settle();
    }

    /// Types into the field that comes `index`th.
    fn type_into(&mut self, index: usize, text: &str) {
        self.0.get_all_by_role(Role::TextInput).nth(index).unwrap().focus();
        self.settle();
        self.0.get_all_by_role(Role::TextInput).nth(index).unwrap().type_text(text);
        self.settle();
    }

    fn ready(&mut self) -> &mut Ready {
        let pane = self.0.state_mut();
        pane.tabs[pane.active].ready_mut().unwrap()
    }

    /// Every text that the last frame painted.
    fn texts(&self) -> Vec<String> {
        let text =
            |shape: &Drawn| if let Drawn::Text(text) = shape { Some(text.galley.text().to_owned()) } else { None };
        self.0.output().shapes.iter().filter_map(|clipped| text(&clipped.shape)).collect()
    }

    #[track_caller]
    fn assert_shows(&self, wanted: &[&str]) {
        let texts = self.texts();
        assert!(
            wanted.iter().all(|wanted| texts.iter().any(|text| text == wanted)),
            "{wanted:?} are not all in {texts:?}"
        );
    }
}

fn counting(shape: &[usize]) -> Tensor {
    Tensor::new(shape, (0..shape.iter().product()).map(|index: usize| index as f32 + 0.5).collect()).unwrap()
}

#[test]
fn the_table_goes_to_the_first_nan_and_to_a_typed_index() {
    let mut values = counting(&[300, 200]).values::<f32>().unwrap().into_owned();
    values[250 * 200 + 120] = f32::NAN;
    let mut pane = Pane::of(TensorSubject::new("x", Tensor::new(&[300, 200], values).unwrap()));
    pane.assert_shows(&["0.5", "201.5", "60,000", "1 (<0.1%)"]);
    pane.click("NaN 1 (<0.1%)");
    pane.assert_shows(&["[250, 120]", "nan", "50119.5"]);
    pane.click("Go to");
    pane.type_into(1, "-1, 3");
    pane.press(Key::Enter);
    pane.assert_shows(&["[299, 3]", "59603.5"]);
}

#[test]
fn the_end_of_an_endless_splat_can_be_reached() {
    let mut pane = Pane::of(TensorSubject::new("x", Constant::splat(Tensor::scalar(7i32), &[1 << 40, 1 << 10])));
    pane.click("Table of values");
    pane.press(Key::End);
    pane.assert_shows(&["[1099511627775, 1023]", "1099511627774"]);
    assert!(pane.texts().len() < 1000);
    for mode in ["Heat map", "Line", "Top"] {
        pane.click(mode);
    }
}

#[test]
fn a_slice_narrows_the_table_the_statistics_and_the_export() {
    let mut pane = Pane::of(TensorSubject::new("x", counting(&[4, 5])));
    pane.type_into(0, "::-2, 1");
    pane.assert_shows(&["16.5", "6.5", "[3, 1]", "11.5"]);
    assert!(!pane.texts().contains(&"0.5".to_owned()));

    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("slice.npy");
    pane.click("Export");
    pane.click("Save as .npy…");
    pane.0.key_press_modifiers(eframe::egui::Modifiers::COMMAND, Key::A);
    pane.0.event(eframe::egui::Event::Text(path.display().to_string()));
    pane.press(Key::Enter);
    assert_eq!(npy::read(std::fs::read(path).unwrap().into()).unwrap(), Tensor::vector(vec![16.5f32, 6.5]));

    pane.type_into(0, ", 0");
    pane.assert_shows(&["Slice: there are 3 indices, but the rank is 2", "16.5"]);
}

#[test]
fn a_quantized_tensor_shows_both_values_the_formula_and_the_limits() {
    let scales = vec![0.5, 0.25].into();
    let zero_points = vec![-3];
    let quantization = Quantization { scales, zero_points, granularity: Granularity::Axis(0), storage_range: None };
    let mut subject = TensorSubject::new("w", Tensor::new(&[2, 2], vec![127i8, 10, 20, 30]).unwrap());
    subject.quantization = Some(Arc::new(quantization));
    let mut pane = Pane::of(subject);
    pane.click("Both");
    pane.click("Scales");
    pane.assert_shows(&["30", "8.25", "= 0.5 × (127 + 3)", "1 (25.0%)", "0.25", "-3"]);
}

#[test]
fn a_pinned_tensor_stays_and_can_be_subtracted() {
    let mut pane = Pane::of(TensorSubject::new("before", counting(&[2, 2])));
    pane.click("Pin, to keep it beside the next tensor or subtract it");
    pane.open(TensorSubject::new("passing", counting(&[3])));
    pane.open(TensorSubject::new("after", Tensor::new(&[2, 2], vec![100u8; 4]).unwrap()));
    pane.click("Subtract another tensor");
    pane.click("Subtract before");
    assert_eq!(pane.0.state().title(), Some("after − before"));
    pane.assert_shows(&["3.5", "100", "96.5"]);
    assert!(!pane.texts().contains(&"passing".to_owned()));
}

#[test]
fn tensors_side_by_side_share_a_colour_scale_that_suits_both() {
    for (greatest, tops) in [(9.0f32, ["9", "9", "4"]), (901.0, ["5", "901", "896"])] {
        let subject =
            |name: &str, last| TensorSubject::new(name, Tensor::new(&[2, 2], vec![1.0, 1.0, 1.5, last]).unwrap());
        let mut pane = Pane::sized(1400.0, 320.0);
        pane.0.state_mut().open_pair(subject("source", 5.0), subject("converted", greatest));
        pane.settle();
        pane.click("Heat map");
        // The top of a legend is painted right after its column's caption.
        let texts = pane.texts();
        let top_under = |caption| texts[texts.iter().rposition(|text| text == caption).unwrap() + 1].as_str();
        assert_eq!(["source", "converted", "Converted − Source"].map(top_under), tops);
    }
}

#[test]
fn scores_open_as_a_ranking_with_the_models_labels() {
    let mut subject = TensorSubject::new("scores", Tensor::new(&[1, 3], vec![0.25f32, 0.125, 0.625]).unwrap());
    subject.label_files = vec![Attachment { name: "labels.txt".into(), bytes: "cat\r\ndog\r\nfox\r\n".into() }];
    let names: Vec<String> =
        Pane::of(subject).texts().into_iter().filter(|text| ["cat", "dog", "fox"].contains(&&**text)).collect();
    assert_eq!(names, ["fox", "cat", "dog"]);
}

#[test]
fn a_long_vocabulary_is_searched() {
    let words = (0..100_000).map(|index| format!("word{index}").into()).collect();
    let mut pane = Pane::of(TensorSubject::new("vocabulary", Tensor::from_strings(&[100_000], words).unwrap()));
    pane.type_into(1, "D9999");
    pane.assert_shows(&["11 of 100,000", "\"word99990\"", "99990", "8 bytes"]);
}

#[test]
fn a_string_is_shown_as_what_it_holds() {
    let example = tensorscope_core::protobuf::example::from_text(
        "features { feature { key: 'n' value { int64_list { value: 7 } } } }",
    );
    let mut pane = Pane::of(TensorSubject::new("example", Tensor::scalar_string(example.unwrap())));
    pane.assert_shows(&["n", "int64[1]", "[7]"]);
    let png = samples::find("shapes").unwrap().picture.unwrap();
    pane.open(TensorSubject::new("picture", Tensor::scalar_string(png)));
    pane.assert_shows(&[&format!("{} bytes, 64 × 64 pixels", png.len())]);
    pane.click("Hex");
    assert!(pane.texts().iter().any(|text| text.starts_with("89 50 4e 47")));
}

#[test]
fn weights_that_cannot_be_read_say_why() {
    let pane =
        Pane::of(TensorSubject::new("w", Constant::lazy(DType::F32, &[1 << 20], || anyhow::bail!("they are elided"))));
    pane.assert_shows(&["There are no values to show: they are elided"]);
}

#[test]
fn a_panic_while_reading_becomes_a_message_however_small_the_tensor() {
    for size in [1, 1 << 20] {
        let pane = Pane::of(TensorSubject::new("w", Constant::lazy(DType::F32, &[size], || panic!("it slipped"))));
        pane.assert_shows(&["There are no values to show: an internal error stopped the work: it slipped"]);
    }
}

#[test]
fn every_mode_draws_awkward_tensors_and_then_rests() {
    let random = |dtype, shape: &[usize]| {
        feeds::random(
            &tensorscope_core::tensor::ValueType::tensor(dtype, tensorscope_core::tensor::Shape::fixed(shape)),
            0,
        )
        .unwrap()
    };
    let tensors = [
        random(DType::F8E5M2, &[2, 5, 5, 3]),
        random(DType::C64, &[2, 3]),
        random(DType::Bool, &[1, 1]),
        random(DType::String, &[2, 2]),
        random(DType::I8, &[3, 0, 2]),
        Tensor::new(&[2, 2], vec![f64::MAX, -f64::MAX, 0.0, f64::NAN]).unwrap(),
        Tensor::new(&[2, 2], vec![f32::NAN; 4]).unwrap(),
        Tensor::new(&[2, 2], vec![u64::MAX; 4]).unwrap(),
        Tensor::zeros(DType::Resource, &[2]).unwrap(),
    ];
    for (width, height) in [(1400.0, 300.0), (720.0, 160.0), (90.0, 50.0)] {
        let mut pane = Pane::sized(width, height);
        for tensor in &tensors {
            pane.open(TensorSubject::new("x", tensor.clone()));
            for mode in pane.ready().options.modes(tensor.dtype()) {
                pane.ready().options.mode = mode;
                assert!(pane.0.try_run().is_ok(), "{tensor:?} as {mode:?} keeps the window drawing");
            }
        }
    }
}
