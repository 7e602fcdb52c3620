//! Opening, reading and remembering.

use eframe::egui::HoveredFile;

use super::*;
use crate::app::command::Pane;
use crate::app::settings::{SMALLEST_WINDOW, ThemeChoice};
use tensorscope_formats::samples;

#[test]
fn drop_select_and_run() {
    let mut desk = Desk::with_model("sums.pbtxt", ARITHMETIC);
    desk.click_node("twice");
    desk.click("Run to here");
    assert_eq!(desk.result("twice"), Some(vec![8.0, -2.0]));
    assert_eq!(desk.result("root"), None, "only what the node needs is run");
    assert!(desk.window().shows(Pane::Tensor));
    assert_eq!(desk.window().tensors.title(), Some("twice:0"));
}

#[test]
fn a_bad_file_is_named_and_leaves_the_open_one() {
    let mut desk = Desk::with_model("sums.pbtxt", ARITHMETIC);
    desk.drop_files(&[desk.write("page.tflite", "<!DOCTYPE html><html></html>")]);
    assert!(desk.shows("Cannot open page.tflite") && desk.shows("web page"));
    assert_eq!((desk.window().tabs.documents.len(), desk.document().model.name.as_str()), (1, "sums.pbtxt"));
    desk.click("Dismiss");
    assert!(!desk.shows("Cannot open"));
}

#[test]
fn every_sample_opens_from_the_welcome_screen_and_runs() {
    for sample in samples::ALL {
        let mut desk = Desk::new();
        desk.click(sample.title);
        desk.press(Modifiers::NONE, Key::F5);
        assert!(matches!(desk.status(), Status::Finished(_)), "{}: {:?}", sample.name, desk.status());
    }
}

#[test]
fn pasted_text_and_a_typed_path_open() {
    let mut desk = Desk::new();
    desk.harness.event(Event::Paste(ENDLESS_LOOP.to_owned()));
    desk.settle();
    assert_eq!(desk.document().model.name, "Pasted text");

    let path = desk.write("sums.pbtxt", ARITHMETIC);
    desk.press(Modifiers::COMMAND, Key::O);
    desk.harness.event(Event::Paste(path.to_string_lossy().into_owned()));
    desk.press(Modifiers::NONE, Key::Enter);
    assert_eq!((desk.window().tabs.documents.len(), desk.document().model.name.as_str()), (2, "sums.pbtxt"));
}

#[test]
fn a_folder_opens_each_model_in_it_once() {
    let mut desk = Desk::new();
    for name in ["a.pbtxt", "b.pbtxt", "c.pbtxt", "notes.txt"] {
        desk.write(name, ARITHMETIC);
    }
    for _ in 0..2 {
        desk.drop_files(&[desk.folder.path().to_owned()]);
        assert_eq!(desk.window().tabs.documents.len(), 3);
    }
    desk.click("a.pbtxt tab");
    desk.press(Modifiers::COMMAND, Key::PageUp);
    assert_eq!(desk.document().model.name, "c.pbtxt");
}

#[test]
fn a_hovering_file_gets_a_hint() {
    let mut desk = Desk::new();
    desk.harness.input_mut().hovered_files =
        vec![HoveredFile { path: Some("net.pb".into()), ..HoveredFile::default() }];
    desk.harness.step();
    assert!(desk.paints("Drop to open net.pb"));
}

#[test]
fn a_problem_leads_to_its_node() {
    let mut desk =
        Desk::with_model("cut.pbtxt", format!("{ARITHMETIC}node {{ name: \"lost\" op: \"Neg\" input: \"nowhere\" }}"));
    desk.click("Problems pane");
    desk.harness.get_by_label_contains("Warning\tline 7").click();
    desk.settle();
    assert_eq!(desk.document().selected().node, Some(desk.node("lost")));
}

#[test]
fn a_click_anywhere_on_a_row_of_the_source_selects_its_node() {
    let mut desk = Desk::with_model("sums.pbtxt", ARITHMETIC.trim_start());
    desk.press(Modifiers::COMMAND, Key::Num4);
    let text = desk.harness.get_by_label("Source text").rect();
    desk.click_at(text.right_top() + [-40.0, 5.0].into());
    assert_eq!(desk.document().selected().node, Some(desk.node("x")));
}

#[test]
fn the_details_show_roles_defaults_and_links() {
    let mut desk = Desk::with_model(
        "product.pbtxt",
        format!("{ARITHMETIC}node {{ name: \"p\" op: \"MatMul\" input: [\"x\", \"root\"] }}"),
    );
    desk.click_node("p");
    assert!(desk.shows("transpose_a") && desk.shows("default") && desk.shows("[4.0, -1.0]"));
    desk.click("root");
    assert_eq!(desk.document().selected().node, Some(desk.node("root")));
}

#[test]
fn theme_scale_panes_and_recent_files_are_remembered() {
    let mut desk = Desk::with_model("sums.pbtxt", ARITHMETIC);
    desk.click("View");
    desk.harness.get_by_label_contains("Theme").hover();
    desk.settle();
    desk.click("Light");
    desk.press(Modifiers::COMMAND, Key::Plus);
    desk.press(Modifiers::COMMAND, Key::I);

    let mut desk = Desk::in_folder(desk.folder);
    let settings = &desk.window().settings;
    assert_eq!((settings.theme, settings.scale, settings.details.open), (ThemeChoice::Light, 1.1, false));
    desk.click("sums.pbtxt");
    assert_eq!(desk.document().model.nodes.len(), 4);
}

#[test]
fn damaged_settings_bring_a_notice() {
    let desk = Desk::new();
    desk.write("settings.json", "{{{");
    assert!(Desk::in_folder(desk.folder).shows("set aside"));
}

#[test]
fn every_pane_draws_in_the_smallest_window_and_then_rests() {
    let mut desk = Desk::new();
    desk.click("A faulty conversion");
    desk.harness.set_size(SMALLEST_WINDOW.into());
    for key in [Key::Num1, Key::Num2, Key::Num3, Key::Num4, Key::Num5] {
        desk.press(Modifiers::COMMAND, key);
        assert!(desk.harness.run_ok().is_some(), "{key:?}: {:?}", desk.harness.ctx.repaint_causes());
    }
    desk.press(Modifiers::NONE, Key::F1);
    assert!(desk.shows("Go to the first fault"));
}

#[test]
fn panes_give_way_in_a_small_window_and_come_back_in_a_large_one() {
    let mut desk = Desk::new();
    desk.click("A faulty conversion");
    let panes = |desk: &Desk| {
        let strip = desk.harness.get_by_label("Run pane").rect();
        (desk.window().shows_details(), strip.top(), desk.window().settings.details.size)
    };
    let before = panes(&desk);
    desk.harness.set_size(SMALLEST_WINDOW.into());
    desk.settle();
    assert!(!desk.window().shows_details());
    desk.press(Modifiers::COMMAND, Key::I);
    assert!(desk.window().shows_details());
    desk.harness.set_size([1440.0, 900.0].into());
    desk.settle();
    assert_eq!(panes(&desk), before);
}
