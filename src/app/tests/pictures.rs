//! A picture in, and the names of classes out.

use super::*;

const NAMES: &str = "zero\none\ntwo\nthree\nfour\nfive\n";

fn with_a_triangle(sample: &str) -> TestApp {
    let mut app = TestApp::with_sample(sample);
    app.drop_files(&[app.write("triangle.png", samples::find(sample).unwrap().picture.unwrap())]);
    app.press(Modifiers::NONE, Key::F5);
    app
}

fn classes(app: &TestApp) -> Vec<String> {
    let rows = app.harness.query_all_by_role(Role::Label).filter_map(|row| row.value());
    rows.filter(|row| row.ends_with('%') && row.contains(' ')).collect()
}

#[test]
fn a_fed_picture_has_a_thumbnail_and_the_output_its_five_likeliest_classes() {
    let app = with_a_triangle("shapes-float");
    assert!(app.shows("The picture as it is fed"));
    let classes = classes(&app);
    assert!(classes.len() == 5 && classes[0].starts_with("triangle "), "{classes:?}");
}

#[test]
fn dropped_labels_name_the_classes_also_on_the_next_day() {
    let mut app = with_a_triangle("shapes");
    let best: usize = classes(&app)[0].split(' ').nth(1).unwrap().parse().unwrap();
    let name = NAMES.lines().nth(best).unwrap();
    app.drop_files(&[app.write("names.txt", NAMES)]);
    assert!(classes(&app)[0].starts_with(name));
    let mut app = app.restart();
    app.press(Modifiers::NONE, Key::F5);
    assert!(classes(&app)[0].starts_with(name));
    app.drop_files(&[app.write("labels.txt", "x\n".repeat(1001))]);
    assert!(app.shows("has 1001 lines"));
}

#[test]
fn the_bottom_pane_fills_the_window_and_gives_it_back() {
    let mut app = with_a_triangle("shapes");
    let usual = app.harness.get_by_label("Run pane").rect().top();
    app.click_on("fills the window");
    assert!(app.harness.get_by_label("Run pane").rect().top() < 60.0 && !app.shows("Graph canvas"));
    app.click_on("fills the window");
    assert_eq!(app.harness.get_by_label("Run pane").rect().top(), usual);
}

#[test]
fn a_mode_is_remembered_for_tensors_of_its_kind() {
    let mut app = with_a_triangle("shapes");
    let output = app.document().debugger.setup().fetches[0];
    let output = app.document().model[output].name.to_string();
    app.click("Tensor pane");
    app.find(&output);
    app.click("Top");
    app.find("block2/pool");
    assert!(!app.shows("Greatest values"));
    app.click("Heat map");
    app.find(&output);
    assert!(app.shows("Greatest values"));
}

#[test]
fn the_kernel_set_is_chosen_and_named() {
    let mut app = with_a_triangle("shapes-int8");
    assert!(app.shows("LiteRT's default kernels"));
    for label in ["Options", "Reference", "Run"] {
        app.click(label);
    }
    assert!(app.shows("LiteRT's reference kernels"));
    let debugger = &app.document().debugger;
    assert!(
        app.document().model.value_ids().any(|value| debugger.shown_before(value).is_some()),
        "they round otherwise"
    );
}

#[test]
fn a_picture_is_normalized_as_the_metadata_asks() {
    let brightest = |deviation: f32| {
        let sample = samples::find("shapes-float").unwrap();
        let mut model = sample.bytes.to_vec();
        // The list of deviations, which holds one number.
        let declared = [1u32.to_le_bytes(), 255f32.to_le_bytes()].concat();
        let at = memchr::memmem::find(&model, &declared).unwrap() + 4;
        model[at..at + 4].copy_from_slice(&deviation.to_le_bytes());
        let mut app = TestApp::with_model("model.tflite", model);
        app.drop_files(&[app.write("triangle.png", sample.picture.unwrap())]);
        app.press(Modifiers::NONE, Key::F5);
        assert!(app.paints("As in the metadata"));
        let debugger = &app.document().debugger;
        let fed = debugger.shown(debugger.setup().feeds[0].value).unwrap().load().unwrap();
        fed.values::<f32>().unwrap().iter().copied().fold(0.0, f32::max)
    };
    assert_eq!([brightest(255.0), brightest(51.0)], [1.0, 5.0]);
}
