//! Coming back the next day.

use super::*;
use crate::app::debugger::FeedKind;
use crate::app::session::{SavedSource, SavedTab, SavedWork};
use tensorscope_core::tensor::{Tensor, export};

const SUM: &str = r"
func.func @main(%x: tensor<2xf32>, %y: tensor<2xf32>) -> tensor<2xf32> {
  %sum = stablehlo.add %x, %y : tensor<2xf32>
  %negated = stablehlo.negate %sum : tensor<2xf32>
  return %negated : tensor<2xf32>
}";

fn titles(app: &TestApp) -> Vec<String> {
    let tabs = &app.workspace().tabs;
    tabs.sources().into_keys().map(|id| tabs.title(id)).collect()
}

/// A pair, and in front a third model with feeds and a breakpoint.
fn a_day_s_work() -> TestApp {
    let mut app = TestApp::new();
    app.drop_files(&["a.pbtxt", "b.pbtxt"].map(|name| app.write(name, ARITHMETIC)));
    app.drop_files(&[app.write("sum.mlir", SUM)]);
    let feeds = app.folder.path().join("feeds.npz");
    export::save(&feeds, &[("%x", &Tensor::vector(vec![3f32, 5.0]))]).unwrap();
    app.drop_files(&[feeds]);
    app.choose("Random", "Ones");
    app.click_node("%negated");
    app.press(Modifiers::NONE, Key::F9);
    app.retype(Role::TextInput, "min < -5");
    app.press(Modifiers::NONE, Key::Minus);
    app.harness.run();
    app
}

#[test]
fn tabs_pairing_view_feeds_and_breakpoints_return() {
    let app = a_day_s_work();
    let view = app.document().view.save();
    let mut app = app.restart();
    assert_eq!(titles(&app), ["a.pbtxt", "b.pbtxt", "sum.mlir"]);
    assert_eq!(app.workspace().tabs.paired_documents().unwrap().map(|open| open.source.name()), ["a.pbtxt", "b.pbtxt"]);
    assert_eq!(app.document().view.save(), view);
    app.press(Modifiers::NONE, Key::F5);
    assert_eq!((app.status(), app.result("%negated")), (Status::Paused(app.node("%negated")), Some(vec![-4.0, -6.0])));
}

#[test]
fn a_file_that_is_gone_brings_a_notice_and_loses_nothing_else() {
    let app = a_day_s_work();
    for name in ["a.pbtxt", "feeds.npz"] {
        std::fs::remove_file(app.folder.path().join(name)).unwrap();
    }
    let mut app = app.restart();
    assert!(app.shows("Cannot open a.pbtxt"));
    assert_eq!(titles(&app), ["b.pbtxt", "sum.mlir"]);
    assert_eq!(app.document().debugger.setup().feeds[1].source.kind, FeedKind::Ones);
    app.press(Modifiers::NONE, Key::F5);
    assert!(matches!(app.status(), Status::Failed(message) if message.contains("feeds.npz")));
}

#[test]
fn a_file_that_was_closed_opens_with_its_work() {
    let mut app = a_day_s_work();
    app.click("Close sum.mlir");
    let mut app = app.restart();
    assert_eq!(titles(&app), ["a.pbtxt", "b.pbtxt"]);
    app.drop_files(&[app.folder.path().join("sum.mlir")]);
    assert_eq!(app.document().debugger.breakpoint(app.node("%negated")).unwrap().text, "min < -5");
}

#[test]
fn namesakes_are_told_apart_by_their_folders() {
    let mut app = TestApp::new();
    for folder in ["old", "new"] {
        std::fs::create_dir(app.folder.path().join(folder)).unwrap();
        app.drop_files(&[app.write(&format!("{folder}/sum.mlir"), SUM)]);
    }
    assert!(app.shows("old/sum.mlir tab") && app.shows("new/sum.mlir tab"));
}

#[test]
fn an_error_does_not_outlive_the_next_file() {
    let mut app = TestApp::with_model("page.tflite", "<!DOCTYPE html>");
    assert!(app.shows("Cannot open page.tflite"));
    app.drop_files(&[app.write("sum.mlir", SUM)]);
    assert!(!app.shows("Cannot open"));
}

#[test]
fn recent_files_come_before_the_samples() {
    let mut app = TestApp::with_model("a.pbtxt", ARITHMETIC);
    app.click("Close a.pbtxt");
    let recent = app.harness.get_by_label("a.pbtxt").rect();
    assert!(recent.bottom() < app.harness.get_by_label(samples::ALL[0].title).rect().top());
}

#[test]
fn a_new_tab_is_not_scrolled_as_a_closed_one_was() {
    let chain: String = (1..200).map(|n| format!("node {{ name: 'n{n}' op: 'Neg' input: 'n{}' }}", n - 1)).collect();
    let model = format!("node {{ name: 'n0' op: 'Placeholder' }}{chain}");
    let shows_the_outline_s_top =
        |app: &TestApp| app.harness.query_by_role_and_label(Role::Button, "Operations").is_some();
    for mut app in [TestApp::new(), TestApp::with_model("other.pbtxt", ARITHMETIC)] {
        app.drop_files(&[app.write("a.pbtxt", &model)]);
        app.find("name:n150");
        assert!(!shows_the_outline_s_top(&app));
        app.click("Close a.pbtxt");
        app.drop_files(&[app.write("b.pbtxt", &model)]);
        assert!(shows_the_outline_s_top(&app));
    }
}

#[test]
fn a_window_keeps_what_another_has_saved() {
    let mut app = a_day_s_work();
    let path = app.folder.path().join("settings.json");
    let mut other = SettingsFile::read(path.clone());
    let mut settings = other.settings().clone();
    let source = SavedSource::File("elsewhere.tflite".into());
    let work = SavedWork { labels: Some("labels.txt".into()), ..SavedWork::default() };
    settings.session.set_tabs(vec![SavedTab { source: source.clone(), work: work.clone() }]);
    other.save(&mut settings).unwrap();

    app.click("Close sum.mlir");
    let app = app.restart();
    assert_eq!(titles(&app), ["a.pbtxt", "b.pbtxt"]);
    assert_eq!(app.workspace().settings.session.work_on(&source.to_source().unwrap()), work);
}

#[test]
fn a_feed_that_comes_with_its_model_waits_for_it() {
    let mut app = TestApp::new();
    let feed = app.folder.path().join("x.npy");
    export::save(&feed, &[("x", &Tensor::vector(vec![3f32, 5.0]))]).unwrap();
    app.drop_files(&[feed, app.write("sum.mlir", SUM)]);
    assert_eq!(titles(&app), ["sum.mlir"]);
    assert_eq!(app.document().debugger.entry_and_chosen_feeds(app.document().view.graph()).1.len(), 1);
}
