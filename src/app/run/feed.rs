//! One feed of a run: where its tensor comes from, and the controls that say so.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use eframe::egui::{DragValue, TextEdit, TextStyle, Ui};

use crate::app::theme::space;
use crate::app::widgets::{self, Icon};
use tensorscope_core::model::{Model, Name, ValueId};
use tensorscope_core::tensor::{DType, Shape, Tensor, ValueType};
use tensorscope_engine::feeds::{self, ImageOptions, Layout, Normalization, Resize};

const PICTURE_ENDINGS: [&str; 3] = ["png", "jpg", "jpeg"];

const NORMALIZATIONS: [(Normalization, &str); 6] = [
    (Normalization::Automatic, "Range by type"),
    (Normalization::Range(0.0, 1.0), "0 to 1"),
    (Normalization::Range(-1.0, 1.0), "−1 to 1"),
    (Normalization::Range(0.0, 255.0), "0 to 255"),
    (Normalization::ImageNet, "ImageNet"),
    (Normalization::Caffe, "Caffe"),
];

#[derive(Clone, Copy, Default, PartialEq, Eq, Debug)]
pub enum Kind {
    #[default]
    Random,
    Zeros,
    Ones,
    Typed,
    File,
    /// A tensor that is already in memory.
    Given,
}

/// The settings of every kind are kept, so that trying another loses nothing.
#[derive(Clone, Default, PartialEq)]
pub struct Source {
    pub kind: Kind,
    seed: u64,
    range: String,
    /// The sizes to use where the type leaves some open.
    shape: String,
    text: String,
    path: PathBuf,
    picture: ImageOptions,
    /// With where it came from.
    given: Option<(String, Tensor)>,
}

#[derive(Clone)]
pub struct Feed {
    pub value: ValueId,
    pub name: Name,
    pub source: Source,
}

impl Feed {
    pub fn new(model: &Model, value: ValueId) -> Feed {
        Feed { value, name: model[value].name.clone(), source: Source::default() }
    }

    /// The same feed, but if it is random, with the seed that lies `draws` further on.
    pub fn redrawn(&self, draws: u64) -> Feed {
        Feed { source: Source { seed: self.source.seed.wrapping_add(draws), ..self.source.clone() }, ..self.clone() }
    }

    pub fn build(&self, model: &Model) -> Result<Tensor> {
        self.source.build(&model[self.value].ty).with_context(|| format!("the feed for {:?}", self.name))
    }
}

pub fn is_picture(path: &Path) -> bool {
    path.extension().is_some_and(|ending| PICTURE_ENDINGS.iter().any(|known| ending.eq_ignore_ascii_case(known)))
}

impl Source {
    pub fn set_file(&mut self, path: PathBuf) {
        (self.kind, self.path) = (Kind::File, path);
    }

    pub fn set_given(&mut self, origin: String, tensor: Tensor) {
        (self.kind, self.given) = (Kind::Given, Some((origin, tensor)));
    }

    fn build(&self, ty: &ValueType) -> Result<Tensor> {
        let sizes = self.shape.split(['x', '×', ',', ' ', '[', ']']).filter(|size| !size.is_empty());
        let sizes =
            sizes.map(str::parse).collect::<Result<Vec<usize>, _>>().context("write the shape as 1x224x224x3")?;
        let sized =
            ValueType { shape: if sizes.is_empty() { ty.shape.clone() } else { Shape::fixed(&sizes) }, ..ty.clone() };
        match self.kind {
            Kind::Random if self.range.trim().is_empty() => feeds::random(&sized, self.seed),
            Kind::Random => feeds::parse(&format!("random:{},range={}", self.seed, self.range.trim()), &sized),
            Kind::Zeros => feeds::zeros(&sized),
            Kind::Ones => feeds::ones(&sized),
            Kind::Typed => feeds::from_literal(&self.text, ty),
            Kind::File => {
                ensure!(!self.path.as_os_str().is_empty(), "no file is chosen");
                feeds::from_file(&self.path, &sized, &self.picture)
            }
            Kind::Given => feeds::fit(self.given.clone().context("no tensor is given")?.1, ty),
        }
    }

    /// Says whether the user asked to choose a file.
    pub fn show(&mut self, ui: &mut Ui, ty: &ValueType) -> bool {
        let mut choose_file = false;
        ui.spacing_mut().item_spacing.x = space::S;
        ui.horizontal_wrapped(|ui| {
            self.show_kind(ui);
            match self.kind {
                Kind::Random => {
                    ui.add(DragValue::new(&mut self.seed).prefix("seed ").speed(0.1));
                    if ty.dtype != Some(DType::String) {
                        let range = ui.add(widgets::text_field(&mut self.range, "low..high").desired_width(76.0));
                        range.on_hover_text("The range of the values, such as 0..255. Empty suits the type.");
                    }
                }
                Kind::File => {
                    let name = self.path.file_name().map_or("Choose…".into(), |name| name.to_string_lossy());
                    let button = widgets::button(ui, Icon::Folder, &widgets::shortened(&name, 22));
                    choose_file = button.on_hover_text("A .npy, .npz or .json file, a PNG or JPEG, or text").clicked();
                }
                Kind::Zeros | Kind::Ones | Kind::Typed | Kind::Given => {}
            }
            if ty.shape.to_fixed().is_none() && !matches!(self.kind, Kind::Typed | Kind::Given) {
                let hint = format!("shape {}", ty.shape).replace('?', "1").replace('*', "");
                let shape = ui.add(widgets::text_field(&mut self.shape, &hint).desired_width(130.0));
                shape.on_hover_text("The shape to feed, such as 2x128");
            }
        });
        match self.kind {
            Kind::Typed => self.show_text(ui, ty),
            Kind::File if is_picture(&self.path) => self.show_picture_options(ui),
            _ => {}
        }
        choose_file
    }

    fn show_kind(&mut self, ui: &mut Ui) {
        let mut kinds = vec![
            (Kind::Random, "Random"),
            (Kind::Zeros, "Zeros"),
            (Kind::Ones, "Ones"),
            (Kind::Typed, "Typed"),
            (Kind::File, "File or image"),
        ];
        kinds.extend(self.given.as_ref().map(|(origin, _)| (Kind::Given, origin.as_str())));
        choice(ui, "kind", &mut self.kind, &kinds);
    }

    fn show_text(&mut self, ui: &mut Ui, ty: &ValueType) {
        let hint = match ty.dtype {
            Some(DType::String) => "Text, [\"a\", \"b\"], or a tf.Example: features { … }",
            _ => "[[1, 2], [3, 4]], or one value for all",
        };
        let field = TextEdit::multiline(&mut self.text).font(TextStyle::Monospace).hint_text(hint);
        ui.add(field.desired_rows(2).desired_width(f32::INFINITY));
    }

    fn show_picture_options(&mut self, ui: &mut Ui) {
        let layouts =
            [(None, "Layout by shape"), (Some(Layout::ChannelsLast), "NHWC"), (Some(Layout::ChannelsFirst), "NCHW")];
        let options = &mut self.picture;
        ui.horizontal(|ui| {
            choice(ui, "normalization", &mut options.normalization, &NORMALIZATIONS);
            choice(ui, "layout", &mut options.layout, &layouts);
        });
        ui.horizontal(|ui| {
            widgets::segmented(ui, &mut options.resize, &[(Resize::Stretch, "Stretch"), (Resize::Crop, "Crop")]);
            widgets::segmented(ui, &mut options.bgr, &[(false, "RGB"), (true, "BGR")]);
        });
    }
}

pub fn choice<T: Copy + PartialEq>(ui: &mut Ui, salt: &str, current: &mut T, choices: &[(T, &str)]) {
    let shown = choices.iter().find(|(choice, _)| choice == current).map_or("", |&(_, label)| label);
    widgets::combo_box(salt).width(88.0).selected_text(shown).show_ui(ui, |ui| {
        for &(choice, label) in choices {
            ui.selectable_value(current, choice, label);
        }
    });
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_typed_shape_fixes_open_sizes() {
        let ty = ValueType::tensor(DType::F32, Shape::from_signed([-1, 3]));
        for (shape, expected) in [("", Some([1, 3])), ("4x3", Some([4, 3])), ("[2, 3]", Some([2, 3])), ("two", None)] {
            let built = Source { shape: shape.to_owned(), ..Source::default() }.build(&ty);
            assert_eq!(built.ok().map(|tensor| tensor.dims().unwrap()), expected, "{shape}");
        }
    }
}
