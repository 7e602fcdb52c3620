//! Saving a part of a model, and opening the parts of a bundle.

use super::*;

/// The transformer after a run, with one of its modules selected.
fn with_a_module_selected(options: &[&str]) -> TestApp {
    let mut app = TestApp::with_sample("transformer");
    app.click("Run pane");
    for label in options.iter().chain(&["Run"]) {
        app.click(label);
    }
    app.click("Tables pane");
    app.click("Modules");
    app.click_on("encoder.0.mlp_norm\t");
    app
}

#[test]
fn a_saved_selection_with_its_inputs_gives_the_values_of_the_whole() {
    let whole = with_a_module_selected(&[]);
    let Document { model, debugger, .. } = whole.document();
    let value = model.find_fetch(debugger.setup().entry, "encoder.0.mlp_norm/add_1").unwrap();
    let expected = debugger.shown(value).unwrap().load().unwrap();
    // With no values kept, the inputs must be computed again.
    for options in [&[][..], &["Options", "None"]] {
        let mut app = with_a_module_selected(options);
        let path = app.folder.path().join("norm.tflite");
        app.click("Save…");
        app.save_as(&path, "Exported the selection and its inputs");
        app.drop_files(std::slice::from_ref(&path));
        app.drop_files(&[path.with_extension("inputs.npz")]);
        app.press(Modifiers::NONE, Key::F5);
        let Document { model, debugger, .. } = app.document();
        let got = debugger.shown(debugger.setup().fetches[0]).unwrap().load().unwrap();
        assert!(model.nodes.len() < 15 && got.bytes().unwrap() == expected.bytes().unwrap(), "{options:?}");
    }
}

#[test]
fn a_selection_replaces_neither_its_model_nor_feeds_that_are_not_its_own() {
    let mut app = with_a_module_selected(&[]);
    let feeds = app.write("mine.inputs.npz", "precious");
    for (name, message) in [("transformer.tflite", "is an open model"), ("mine.tflite", "would replace")] {
        app.press(Modifiers::COMMAND, Key::S);
        app.save_as(&app.folder.path().join(name), message);
    }
    assert_eq!(std::fs::read_to_string(feeds).unwrap(), "precious");
}

#[test]
fn before_a_run_a_selection_is_saved_without_inputs() {
    let mut app = TestApp::with_model("sums.pbtxt", ARITHMETIC);
    app.click_node("root");
    app.press(Modifiers::COMMAND, Key::S);
    let path = app.folder.path().join("root.pbtxt");
    app.save_as(&path, "Exported the selection");
    assert!(!path.with_extension("inputs.npz").exists());
    app.drop_files(&[path]);
    let operators: Vec<&str> = app.document().model.nodes.iter().map(|node| node.op.name.as_str()).collect();
    assert_eq!(operators, ["Placeholder", "Sqrt"]);
}

fn crc32(bytes: &[u8]) -> u32 {
    let mut sum = u32::MAX;
    for &byte in bytes {
        sum ^= u32::from(byte);
        for _ in 0..8 {
            sum = (sum >> 1) ^ (0xedb8_8320 * (sum & 1));
        }
    }
    !sum
}

/// A zip archive without compression, which is what a `.task` file is.
fn task(members: &[(&str, &[u8])]) -> Vec<u8> {
    let word = |number: usize| (number as u32).to_le_bytes();
    let mut archive = Vec::new();
    let mut directory = Vec::new();
    for (name, bytes) in members {
        let sizes = [word(crc32(bytes) as usize), word(bytes.len()), word(bytes.len()), word(name.len())].concat();
        let header = [&[20, 0, 0, 0, 0, 0, 0, 0, 0, 0][..], &sizes].concat();
        directory.extend([&b"PK\x01\x02\x14\0"[..], &header, &[0; 10], &word(archive.len()), name.as_bytes()].concat());
        archive.extend([&b"PK\x03\x04"[..], &header, name.as_bytes(), bytes].concat());
    }
    let count = (members.len() as u16).to_le_bytes();
    let end =
        [&b"PK\x05\x06\0\0\0\0"[..], &count, &count, &word(directory.len()), &word(archive.len()), &[0; 2]].concat();
    [archive, directory, end].concat()
}

#[test]
fn the_parts_of_a_bundle_are_listed_and_each_opens_in_place() {
    let [first, second] = ["transformer", "shapes-int8"].map(|name| samples::find(name).unwrap().bytes);
    let bundle = task(&[("median.tflite", first), ("shapes.tflite", second), ("words.txt", b"one\ntwo\n")]);
    let mut app = TestApp::with_model("both.task", bundle);
    assert!(app.shows("Parts") && app.paints("encoder.0"), "{:?}", app.texts());
    app.click("shapes.tflite");
    assert_eq!((app.document().shown_module(), app.workspace().tabs.documents.len()), (1, 1));
    app.press(Modifiers::NONE, Key::F5);
    assert!(app.status() == Status::Finished && app.shows("\tCONV_2D"), "F5 runs the part that is shown");
    app.click("words.txt");
    assert!(app.window().tensors.title() == Some("words.txt") && app.paints("\"two\""), "{:?}", app.texts());
}
