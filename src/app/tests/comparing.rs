//! From two files to the operation at fault.

use super::*;
use tensorscope_engine::compare::{Method, Verdict};
use tensorscope_formats::samples;

fn sample(name: &str) -> &'static [u8] {
    samples::find(name).unwrap().bytes
}

/// The converted model is dropped first, which must not make it the source.
fn compared() -> TestApp {
    let mut app = TestApp::new();
    app.drop_files(&[app.write("new.tflite", sample("shapes-faulty")), app.write("old.pb", sample("shapes"))]);
    app.click("Compare");
    app
}

fn selected_names(app: &TestApp) -> [String; 2] {
    let name = |open: &Document| open.selected().node.map(|node| open.model[node].name.to_string()).unwrap_or_default();
    app.workspace().tabs.paired_documents().unwrap().map(name)
}

fn verdict(app: &TestApp) -> Option<Verdict> {
    app.workspace().comparison.report().map(|report| report.verdict)
}

#[test]
fn two_dropped_files_lead_to_the_faulty_node_on_both_canvases() {
    let mut app = compared();
    let faulty = selected_names(&app);
    assert!(faulty.iter().all(|name| name.starts_with("block4/pointwise")), "{faulty:?}");
    assert!(app.shows("Diverges") && app.shows("This CONV_2D is at fault"));

    app.click_node("block2/pool");
    assert_eq!(selected_names(&app), ["block2/pool", "block2/pool"]);
    app.click("First fault");
    assert_eq!(selected_names(&app), faulty);
    app.click("Show both tensors");
    let titles = app.window().tensors.titles();
    assert!(titles[0].starts_with("Source: block4") && titles[1].starts_with("Converted: block4"), "{titles:?}");
    assert!(app.window().tensors.title() == Some("Converted − Source") && app.shows("Converted − Source"));
}

#[test]
fn the_faulty_sample_takes_one_click() {
    let mut app = TestApp::new();
    app.click("A faulty conversion");
    assert!(selected_names(&app).iter().all(|name| name.starts_with("block4/pointwise")));
}

#[test]
fn a_mended_file_is_compared_again() {
    let mut app = compared();
    app.write("new.tflite", sample("shapes-float"));
    app.until("the models match", |app| verdict(app) == Some(Verdict::Match));
}

#[test]
fn a_pair_can_be_corrected() {
    let mut app = compared();
    app.click_node("block2/pool");
    app.click("Correct the pair…");
    app.click("Pair them");
    let report = app.workspace().comparison.report().unwrap();
    assert_eq!(report.pairs.iter().filter(|pair| pair.method == Method::User).count(), 1);
}
