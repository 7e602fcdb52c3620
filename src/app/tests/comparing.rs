//! From two files to the operation at fault.

use super::*;
use tensorscope_core::job::Job;
use tensorscope_core::tensor::{Tensor, export};
use tensorscope_engine::compare::{Method, Verdict};
use tensorscope_engine::{ModelSource, load};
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
    assert_eq!(report.rows.iter().flat_map(|row| &row.pair).filter(|pair| pair.method == Method::User).count(), 1);
}

/// Clicks `button`, and saves `what` it gives.
fn save_as(app: &mut TestApp, button: &str, what: &str, name: &str) -> PathBuf {
    let path = app.write(name, "");
    app.click(button);
    app.save_as(&path, &format!("Exported {what}"));
    path
}

#[test]
fn the_error_follows_the_ticks_and_the_mended_model_matches() {
    let mut app = TestApp::new();
    app.drop_files(&[app.write("a.tflite", sample("transformer")), app.write("b.tflite", sample("transformer-int8"))]);
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("digits.npz"), include_bytes!("../../../assets/samples/transformer_digits.npz"))
        .unwrap();
    app.drop_files(&[folder.path().to_owned()]);
    app.click("Find the fix");
    let advice = app.workspace().comparison.advice().unwrap().clone();
    let shows_error =
        |app: &TestApp, error: f64| app.shows(&format!("Error {}", tensorscope_engine::compare::percent(error)));
    assert!(shows_error(&app, advice.after.error.judged));

    let mended = save_as(&mut app, "Save the model…", "the mended model", "mended.tflite");
    let page = save_as(&mut app, "Save the report as a page", "the report", "report.html");
    assert!(std::fs::read_to_string(page).unwrap().contains("<h2>Advice</h2>"));

    let first = &advice.changes[0];
    let label = format!("{} in f32", first.operators(&app.document().model));
    app.harness.get_all_by_label(&label).next().unwrap().click();
    app.settle();
    assert!(shows_error(&app, first.error_without));

    app.write("b.tflite", std::fs::read(mended).unwrap());
    app.until("the error is within the limit", |app| {
        app.workspace().comparison.report().is_some_and(|report| report.outputs[0].error == advice.after.error.judged)
    });
}

#[test]
fn one_click_saves_the_faulty_operation_with_its_inputs() {
    let mut app = compared();
    let path = save_as(&mut app, "Save a reproducer…", "the fault", "fault.tflite");
    let part = load(ModelSource::Path(&path), &Job::default()).unwrap();
    assert_eq!(part.nodes.iter().map(|node| node.op.name.as_str()).collect::<Vec<_>>(), ["CONV_2D"]);
    assert!(path.with_extension("inputs.npz").exists());
}

const DOUBLED_TANH: &str = r#"
    node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } }
           attr { key: "shape" value { shape { dim { size: 16 } } } } }
    node { name: "twice" op: "AddV2" input: "x" input: "x" }
    node { name: "y" op: "Tanh" input: "twice" }"#;

/// Gives an element from that of the input.
type Formula = fn(f32) -> f32;

fn archive(app: &TestApp, name: &str, entries: &[(&str, Formula)]) -> PathBuf {
    let tensor = |of: Formula| Tensor::vector((0..16).map(|index| of(index as f32 / 16.0 - 0.4)).collect());
    let tensors: Vec<Tensor> = entries.iter().map(|&(_, of)| tensor(of)).collect();
    let path = app.write(name, "");
    export::save(&path, &entries.iter().map(|&(key, _)| key).zip(&tensors).collect::<Vec<_>>()).unwrap();
    path
}

#[test]
fn dropped_tensors_become_feeds_a_source_or_a_dump() {
    let mut app = TestApp::with_model("model.pbtxt", DOUBLED_TANH);
    let sides = |app: &TestApp| app.workspace().tabs.paired_documents().map(|pair| pair.map(Document::is_recording));
    app.drop_files(&[archive(&app, "inputs.npz", &[("x", |x| x)])]);
    assert_eq!((sides(&app), app.workspace().tabs.documents.len()), (None, 1));

    app.drop_files(&[archive(
        &app,
        "modules.npz",
        &[("x", |x| x), ("sum", |x| 2.0 * x), ("act", |x| (2.0 * x).tanh())],
    )]);
    assert_eq!((sides(&app), verdict(&app)), (Some([true, false]), Some(Verdict::Match)));

    app.drop_files(&[archive(&app, "phone.npz", &[("x", |x| x), ("twice:0", |x| 2.0 * x), ("y:0", |x| 2.0 * x)])]);
    assert_eq!((sides(&app), verdict(&app)), (Some([false, true]), Some(Verdict::Diverges)));
    assert!(app.shows("This Tanh is at fault"));
    app.click("Show both tensors");
    assert_eq!(app.window().tensors.titles()[1], "Converted: y:0");
}

#[test]
fn a_dropped_folder_gives_the_samples() {
    let mut app = TestApp::new();
    app.drop_files(&[app.write("a.pbtxt", DOUBLED_TANH), app.write("b.pbtxt", DOUBLED_TANH)]);
    let folder = tempfile::tempdir().unwrap();
    for name in ["first.npz", "second.npz", "third.npz"] {
        std::fs::copy(archive(&app, name, &[("x", |x| x)]), folder.path().join(name)).unwrap();
    }
    app.drop_files(&[folder.path().to_owned()]);
    assert_eq!(app.workspace().comparison.report().unwrap().samples, 3);
}

#[test]
fn feeds_dropped_on_a_pair_go_to_the_source() {
    let mut app = TestApp::new();
    app.drop_files(&[app.write("a.pbtxt", DOUBLED_TANH), app.write("b.pbtxt", DOUBLED_TANH)]);
    let [source, converted] = app.workspace().tabs.pair.unwrap();
    assert_eq!(app.workspace().tabs.active_id(), Some(converted));
    app.drop_files(&[archive(&app, "inputs.npz", &[("x", |x| x)])]);
    let document = &app.workspace().tabs.documents[&source];
    assert_eq!(document.debugger.entry_and_chosen_feeds(document.view.graph()).1.len(), 1);
}
