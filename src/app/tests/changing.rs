//! Changing an element, a string or an attribute, and seeing what comes of it.

use super::*;

const SPLIT: &str = r#"
node { name: "words" op: "Const" attr { key: "dtype" value { type: DT_STRING } }
  attr { key: "value" value { tensor { dtype: DT_STRING tensor_shape { dim { size: 2 } } string_val: ["to", "be"] } } } }
node { name: "joined" op: "StringJoin" input: ["words", "words"] attr { key: "separator" value { s: "-" } } }
"#;

const INPUT: &str = r#"
func.func @main(%x: tensor<2xi32>) -> tensor<2xi32> {
  %negated = stablehlo.negate %x : tensor<2xi32>
  return %negated : tensor<2xi32>
}"#;

#[test]
fn a_changed_weight_shows_its_effect_beside_the_result_before_and_is_undone() {
    let mut app = TestApp::with_model("sums.pbtxt", ARITHMETIC);
    app.press(Modifiers::NONE, Key::F5);
    app.find("name:x");
    app.click("Tensor pane");
    app.click("Change");
    app.enter("18");
    assert!(app.paints("changed"), "the canvas marks it");
    app.click_node("twice");
    app.press(Modifiers::NONE, Key::F5);
    assert_eq!(app.result("twice"), Some(vec![36.0, -2.0]));
    assert_eq!(app.window().tensors.titles(), ["twice:0", "Before: twice:0", "Now − Before"]);
    assert!(["36.0", "8.0", "28.0"].iter().all(|text| app.paints(text)), "{:?}", app.texts());

    app.click("Undo");
    app.press(Modifiers::NONE, Key::F5);
    assert!(app.result("twice") == Some(vec![8.0, -2.0]) && !app.paints("changed"));
    assert_eq!(std::fs::read_to_string(app.folder.path().join("sums.pbtxt")).unwrap(), ARITHMETIC);
}

#[test]
fn a_string_and_an_attribute_change_the_next_run() {
    let mut app = TestApp::with_model("join.pbtxt", SPLIT);
    app.click_node("joined");
    app.click("Change separator for the next run");
    app.enter("+");
    app.click("Tensor pane");
    app.click("Change");
    app.enter("or");
    app.click("Run pane");
    app.click("Run");
    assert!(app.shows(r#"["or+or", "be+be"]"#), "{:?}", app.texts());
}

#[test]
fn a_value_that_does_not_fit_changes_nothing_and_says_why() {
    let mut app = TestApp::with_model("input.mlir", INPUT);
    app.click_node("%negated");
    app.press(Modifiers::NONE, Key::R);
    app.click("Change");
    app.enter("1.5");
    assert!(app.shows("Not changed") && app.document().debugger.changes().list().count() == 0);
}

#[test]
fn a_quantized_weight_takes_a_real_value() {
    let mut app = TestApp::with_sample("shapes-int8");
    app.find("block3/Relu6");
    app.click("Tensor pane");
    app.click("Change");
    app.enter("0");
    let changed = app.document().debugger.changes().values.values().next().unwrap();
    let [old, new] = [&changed.original, &changed.result].map(|own| own.load().unwrap().bytes().unwrap().clone());
    assert!(old[0] != 0 && new[0] == 0 && old[1..] == new[1..]);
}

#[test]
fn a_typed_feed_starts_from_the_current_value() {
    let mut app = TestApp::with_model("input.mlir", INPUT);
    app.click("Run pane");
    app.choose("Random", "Ones");
    app.choose("Ones", "Typed");
    assert_eq!(app.document().debugger.setup().feeds[0].source.text, "[1, 1]");
}

#[test]
fn a_fed_constant_runs_with_the_value_that_it_shows() {
    let mut app = TestApp::with_model("join.pbtxt", SPLIT);
    app.find("name:words");
    app.press(Modifiers::NONE, Key::I);
    app.click("Run");
    assert!(app.shows(r#"["to-to", "be-be"]"#), "{:?}", app.texts());
}
