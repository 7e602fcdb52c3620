//! A model from PyTorch: its modules, its short names and its tables.

use super::*;

#[test]
fn a_transformer_opens_as_its_modules_and_a_run_times_them() {
    let mut app = TestApp::with_sample("transformer");
    app.press(Modifiers::COMMAND, Key::I);
    for text in ["encoder.0", "encoder.2", "Block", "parameters"] {
        assert!(app.paints(text), "{text} in {:?}", app.texts());
    }
    assert!(app.texts().iter().any(|text| text.ends_with("2 of 3 alike")));
    let times =
        |app: &TestApp| app.texts().iter().filter(|text| text.ends_with(" µs") || text.ends_with(" ms")).count();
    assert_eq!(times(&app), 0);
    app.press(Modifiers::NONE, Key::F5);
    app.press(Modifiers::COMMAND, Key::J);
    assert_eq!(times(&app), 6, "{:?}", app.texts());
    app.press(Modifiers::COMMAND, Key::J);
    app.choose("Colour by operator", "Colour by time");
    app.press(Modifiers::COMMAND, Key::J);
    assert_eq!(times(&app), 6, "each box still has one time");
}

#[test]
fn the_quantized_transformer_opens_as_the_same_modules_and_shows_real_values() {
    let mut app = TestApp::with_sample("transformer-int8");
    assert!(app.paints("Embeddings") && app.paints("Block"), "{:?}", app.texts());
    app.find("mask/select_v2");
    assert_eq!(app.texts().iter().filter(|text| **text == "= 0").count(), 3, "the padding, and both branches");
}

#[test]
fn an_onnx_file_opens_as_its_modules_too() {
    let mut app = TestApp::with_sample("shapes-onnx");
    app.click("Tables pane");
    app.click("Modules");
    // Twelve filters of 3×3×3, applied at each of 32×32 places.
    assert!(app.shows("block1\tModule\t4\t372\t332 k"), "{:?}", app.texts());
}

#[test]
fn short_names_are_searched_and_shown_and_the_full_one_is_a_click_away() {
    let mut app = TestApp::with_sample("transformer");
    app.press(Modifiers::NONE, Key::F5);
    app.find("encoder.2.attention.key");
    let document = app.document();
    assert_eq!(document.selected_name(), Some("encoder.2.attention.key"));
    assert_eq!(document.model[document.selected().node.unwrap()].op.name, "FULLY_CONNECTED");
    let shows_a_long_name = |app: &TestApp| app.texts().iter().any(|text| text.contains("__main__"));
    for key in [Key::Num1, Key::Num2, Key::Num6] {
        app.press(Modifiers::COMMAND, key);
        assert!(!shows_a_long_name(&app), "{key:?}: {:?}", app.texts());
    }
    app.click("Show the full name");
    assert!(shows_a_long_name(&app));
}

#[test]
fn the_tables_sort_lead_to_the_graph_and_export() {
    let mut app = TestApp::with_sample("transformer");
    app.click("Tables pane");
    assert!(app.shows("f32[64×32]\tFULLY_CONNECTED\t2,048\t8.0 KiB"), "{:?}", app.texts());
    app.click("Sort by Weight");
    app.click_on("classifier.scores/weights");
    assert_eq!(app.document().selected_name(), Some("classifier.scores/weights"));

    app.click("Modules");
    app.press(Modifiers::NONE, Key::F5);
    assert!(app.shows("Sort by Time") && app.shows("encoder.0\tBlock"));
    app.click("Export…");
    let path = app.folder.path().join("modules.csv");
    app.save_as(&path, "Exported the table");
    let csv = std::fs::read_to_string(path).unwrap();
    let row = csv.lines().find(|line| line.starts_with("\"encoder.1.mlp.up\"")).unwrap();
    // 32 × 64 weights and 64 biases, applied to each of 12 digits.
    assert!(row.contains(",2112,24576,"), "{row}");
}

#[test]
fn the_transformer_finds_the_median_of_what_is_typed() {
    let mut app = TestApp::with_sample("transformer");
    app.click("Run pane");
    app.choose("Random", "Typed");
    app.retype(Role::MultilineTextInput, "[3, 1, 4, 1, 5, 9, 2, 0, 0, 0, 0, 0]");
    app.press(Modifiers::NONE, Key::F5);
    let scores = app.result("classifier.scores").unwrap();
    assert_eq!((0..10).max_by(|&a, &b| scores[a].total_cmp(&scores[b])), Some(3));
}

#[test]
fn the_mask_that_quantization_erased_is_a_problem_with_its_node() {
    let mut app = TestApp::with_sample("transformer");
    app.click("Problems pane");
    assert!(app.shows("No problems"));
    app.drop_files(&[app.write("int8.tflite", samples::find("transformer-int8").unwrap().bytes)]);
    app.click_on("\tmask/select_v2\t");
    assert_eq!(app.document().selected_name(), Some("mask/select_v2"));
    assert!(app.shows("a mask is lost this way") && app.status() == Status::Idle);
}

#[test]
fn an_export_keeps_the_colouring_and_its_legend() {
    let mut app = TestApp::with_model("sums.pbtxt", ARITHMETIC);
    app.press(Modifiers::NONE, Key::F5);
    app.choose("Colour by operator", "Colour by range");
    let path = app.folder.path().join("graph.svg");
    app.export(&path, "Exported the graph");
    let svg = std::fs::read_to_string(path).unwrap();
    assert!(svg.contains("Largest magnitude") && svg.contains("-2…8"));
    let canvas = app.harness.get_by_label("Graph canvas").rect();
    assert!(app.harness.get_by_label("from 100").rect().top() >= canvas.bottom(), "the legend covers no node");
}
