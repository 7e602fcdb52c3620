//! Opening, reading and remembering.

use eframe::egui::HoveredFile;

use super::*;
use crate::app::settings::Pane;
use crate::app::settings::{SMALLEST_WINDOW, ThemeChoice};
use tensorscope_formats::samples;

#[test]
fn drop_select_and_run() {
    let mut app = TestApp::with_model("sums.pbtxt", ARITHMETIC);
    app.click_node("twice");
    app.click("Run to here");
    assert_eq!(app.result("twice"), Some(vec![8.0, -2.0]));
    assert_eq!(app.result("root"), None, "only what the node needs is run");
    assert!(app.workspace().shows(Pane::Tensor));
    assert_eq!(app.window().tensors.title(), Some("twice:0"));
}

#[test]
fn a_bad_file_is_named_and_leaves_the_open_one() {
    let mut app = TestApp::with_model("sums.pbtxt", ARITHMETIC);
    app.drop_files(&[app.write("page.tflite", "<!DOCTYPE html><html></html>")]);
    assert!(app.shows("Cannot open page.tflite") && app.shows("web page"));
    assert_eq!((app.workspace().tabs.documents.len(), app.document().model.name.as_str()), (1, "sums.pbtxt"));
    app.click("Dismiss");
    assert!(!app.shows("Cannot open"));
}

#[test]
fn every_sample_opens_from_the_welcome_screen_and_runs() {
    for sample in samples::ALL {
        let mut app = TestApp::new();
        app.click(sample.title);
        app.press(Modifiers::NONE, Key::F5);
        assert!(app.status() == Status::Finished, "{}: {:?}", sample.name, app.status());
    }
}

#[test]
fn pasted_text_and_a_typed_path_open() {
    let mut app = TestApp::new();
    app.harness.event(Event::Paste(ENDLESS_LOOP.to_owned()));
    app.settle();
    assert_eq!(app.document().model.name, "Pasted text");

    let path = app.write("sums.pbtxt", ARITHMETIC);
    app.press(Modifiers::COMMAND, Key::O);
    app.harness.event(Event::Paste(path.to_string_lossy().into_owned()));
    app.press(Modifiers::NONE, Key::Enter);
    assert_eq!((app.workspace().tabs.documents.len(), app.document().model.name.as_str()), (2, "sums.pbtxt"));
}

#[test]
fn a_folder_opens_each_model_in_it_once() {
    let mut app = TestApp::new();
    for name in ["a.pbtxt", "b.pbtxt", "c.pbtxt", "notes.txt"] {
        app.write(name, ARITHMETIC);
    }
    for _ in 0..2 {
        app.drop_files(&[app.folder.path().to_owned()]);
        assert_eq!(app.workspace().tabs.documents.len(), 3);
    }
    app.click("a.pbtxt tab");
    app.press(Modifiers::COMMAND, Key::PageUp);
    assert_eq!(app.document().model.name, "c.pbtxt");
}

/// Opens `paths`, and lets the tab at position `slow` load only after `meanwhile`.
fn open_with_one_slow(app: &mut TestApp, paths: &[PathBuf], slow: usize, meanwhile: fn(&mut TestApp)) {
    let window = app.harness.state_mut();
    window.open_paths(paths);
    let id = *window.workspace.tabs.loading.keys().nth(slow).unwrap();
    let loading = window.workspace.tabs.loading.remove(&id).unwrap();
    app.settle();
    meanwhile(app);
    app.harness.state_mut().workspace.tabs.loading.insert(id, loading);
    app.settle();
}

#[test]
fn the_last_file_ends_in_front_whichever_loads_first() {
    for slow in [0, 1] {
        let mut app = TestApp::new();
        let paths = [app.write("a.pbtxt", format!("{ARITHMETIC}node {{")), app.write("b.pbtxt", ARITHMETIC)];
        open_with_one_slow(&mut app, &paths, slow, |_| {});
        assert_eq!(app.document().model.name, "b.pbtxt");
        assert!(app.workspace().shows(Pane::Compare) && app.shows("a.pbtxt is damaged"));
    }
}

#[test]
fn a_slow_file_does_not_take_the_front_from_a_tab_that_was_chosen_since() {
    let mut app = TestApp::new();
    let paths = ["a.pbtxt", "b.pbtxt", "c.pbtxt"].map(|name| app.write(name, ARITHMETIC));
    open_with_one_slow(&mut app, &paths, 2, |app| app.click("a.pbtxt tab"));
    assert_eq!((app.workspace().tabs.documents.len(), app.document().model.name.as_str()), (3, "a.pbtxt"));
}

#[test]
fn a_hovering_file_gets_a_hint() {
    let mut app = TestApp::new();
    app.harness.input_mut().hovered_files = vec![HoveredFile { path: Some("net.pb".into()), ..HoveredFile::default() }];
    app.harness.step();
    assert!(app.paints("Drop to open net.pb"));
}

#[test]
fn a_problem_leads_to_its_node() {
    let mut app = TestApp::with_model(
        "cut.pbtxt",
        format!("{ARITHMETIC}node {{ name: \"lost\" op: \"Neg\" input: \"nowhere\" }}"),
    );
    app.click("Problems pane");
    app.harness.get_by_label_contains("Warning\tline 7").click();
    app.settle();
    assert_eq!(app.document().selected().node, Some(app.node("lost")));
}

#[test]
fn a_click_anywhere_on_a_row_of_the_source_selects_its_node() {
    let mut app = TestApp::with_model("sums.pbtxt", ARITHMETIC.trim_start());
    app.press(Modifiers::COMMAND, Key::Num4);
    let text = app.harness.get_by_label("Source text").rect();
    app.click_at(text.right_top() + [-40.0, 5.0].into());
    assert_eq!(app.document().selected().node, Some(app.node("x")));
}

#[test]
fn the_details_show_roles_defaults_and_links() {
    let mut app = TestApp::with_model(
        "product.pbtxt",
        format!("{ARITHMETIC}node {{ name: \"p\" op: \"MatMul\" input: [\"x\", \"root\"] }}"),
    );
    app.click_node("p");
    assert!(app.shows("transpose_a") && app.shows("default") && app.shows("[4.0, -1.0]"));
    app.click("root");
    assert_eq!(app.document().selected().node, Some(app.node("root")));
}

#[test]
fn theme_scale_panes_and_recent_files_are_remembered() {
    let mut app = TestApp::with_model("sums.pbtxt", ARITHMETIC);
    app.click("View");
    app.harness.get_by_label_contains("Theme").hover();
    app.settle();
    app.click("Light");
    app.press(Modifiers::COMMAND, Key::Plus);
    app.press(Modifiers::COMMAND, Key::I);

    let mut app = TestApp::in_folder(app.folder);
    let settings = &app.workspace().settings;
    assert_eq!((settings.theme, settings.scale, settings.details.open), (ThemeChoice::Light, 1.1, false));
    app.click("sums.pbtxt");
    assert_eq!(app.document().model.nodes.len(), 4);
}

#[test]
fn damaged_settings_bring_a_notice() {
    let app = TestApp::new();
    app.write("settings.json", "{{{");
    assert!(TestApp::in_folder(app.folder).shows("set aside"));
}

#[test]
fn every_pane_draws_in_the_smallest_window_and_then_rests() {
    let mut app = TestApp::new();
    app.click("A faulty conversion");
    app.harness.set_size(SMALLEST_WINDOW.into());
    for key in [Key::Num1, Key::Num2, Key::Num3, Key::Num4, Key::Num5] {
        app.press(Modifiers::COMMAND, key);
        assert!(app.harness.run_ok().is_some(), "{key:?}: {:?}", app.harness.ctx.repaint_causes());
    }
    app.press(Modifiers::NONE, Key::F1);
    assert!(app.shows("Go to the first fault"));
}

#[test]
fn panes_give_way_in_a_small_window_and_come_back_in_a_large_one() {
    let mut app = TestApp::new();
    app.click("A faulty conversion");
    let panes = |app: &TestApp| {
        let strip = app.harness.get_by_label("Run pane").rect();
        (app.workspace().shows_details(), strip.top(), app.workspace().settings.details.size)
    };
    let before = panes(&app);
    app.harness.set_size(SMALLEST_WINDOW.into());
    app.settle();
    assert!(!app.workspace().shows_details());
    app.press(Modifiers::COMMAND, Key::I);
    assert!(app.workspace().shows_details());
    app.harness.set_size([1440.0, 900.0].into());
    app.settle();
    assert_eq!(panes(&app), before);
}
