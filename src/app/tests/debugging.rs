//! The Run pane as a debugger.

use super::*;
use crate::layout::testing::VARIABLES_IN_CALLS;
use tensorscope_core::tensor::{Tensor, npy};

const COUNTER: &str = r#"
func.func @main() -> tensor<f32> {
  %table = "tf.VarHandleOp"() {shared_name = "count"} : () -> tensor<!tf_type.resource<tensor<f32>>>
  %one = "tf.Const"() {value = dense<1.0> : tensor<f32>} : () -> tensor<f32>
  %known = "tf.VarIsInitializedOp"(%table) : (tensor<!tf_type.resource<tensor<f32>>>) -> tensor<i1>
  %seen = "tf.Cast"(%known) : (tensor<i1>) -> tensor<f32>
  "tf.AssignVariableOp"(%table, %one) : (tensor<!tf_type.resource<tensor<f32>>>, tensor<f32>) -> ()
  return %seen : tensor<f32>
}
"#;

/// Each signature calls a function of its own on the constant 3.
fn two_signatures() -> String {
    let float = r#"attr { key: "T" value { type: DT_FLOAT } }"#;
    let [first, second] = [("serving_default", "Neg"), ("other", "Square")].map(|(name, op)| {
        let call = format!(
            r#"node {{ name: "call_{name}" op: "PartitionedCall" input: "three"
                 attr {{ key: "f" value {{ func {{ name: "{name}_body" }} }} }}
                 attr {{ key: "Tout" value {{ list {{ type: DT_FLOAT }} }} }} }}"#
        );
        let function = format!(
            r#"function {{
                 signature {{ name: "{name}_body" input_arg {{ name: "x" type: DT_FLOAT }} output_arg {{ name: "y" type: DT_FLOAT }} }}
                 node_def {{ name: "inner_{op}" op: "{op}" input: "x" {float} }}
                 ret {{ key: "y" value: "inner_{op}:y:0" }} }}"#
        );
        let signature = format!(
            r#"signature_def {{ key: "{name}" value {{ outputs {{ key: "y" value {{ name: "call_{name}:0" }} }} }} }}"#
        );
        [call, function, signature]
    });
    let [calls, functions, signatures] = [0, 1, 2].map(|part| format!("{} {}", first[part], second[part]));
    format!(
        r#"saved_model_schema_version: 1 meta_graphs {{ graph_def {{
             node {{ name: "three" op: "Const" attr {{ key: "value" value {{ tensor {{ dtype: DT_FLOAT float_val: 3 }} }} }} }}
             {calls} library {{ {functions} }} }} {signatures} }}"#
    )
}

#[test]
fn a_node_in_a_function_is_run_through_the_signature_that_calls_it() {
    let mut app = TestApp::with_model("saved_model.pbtxt", two_signatures());
    for (name, expected) in [("inner_Square", 9.0), ("inner_Neg", -3.0)] {
        app.find(name);
        app.press(Modifiers::NONE, Key::R);
        assert_eq!(app.result(name), Some(vec![expected]), "{:?}", app.status());
    }
}

#[test]
fn a_function_shows_the_weights_that_its_caller_passes_without_a_run() {
    let mut app = TestApp::with_model("calls.mlir", VARIABLES_IN_CALLS);
    app.find("%negated");
    assert!(app.shows("[[1.0, 2.0], [3.0, 4.0]]"));
    app.press(Modifiers::COMMAND, Key::Num2);
    assert!(app.paints("4.0") && app.status() == Status::Idle);
}

#[test]
fn the_canvas_s_menu_knows_what_is_fetched_while_the_run_pane_is_closed() {
    let app = TestApp::with_model("sums.pbtxt", ARITHMETIC);
    let Document { model, debugger, .. } = app.document();
    let is_fetched = |name| debugger.overlay(false, Some(model[app.node(name)].outputs[0])).is_selection_fetched;
    assert_eq!(["root", "negated"].map(is_fetched), [false, true]);
}

fn failing_node(app: &TestApp) -> Option<NodeId> {
    app.document().debugger.overlay(false, None).failing
}

#[test]
fn stepping_runs_one_node_at_a_time() {
    let mut app = TestApp::with_model("sums.pbtxt", ARITHMETIC);
    app.press(Modifiers::NONE, Key::F10);
    assert_eq!((app.status(), app.result("twice")), (Status::Paused(app.node("twice")), None));
    app.click("Step");
    assert_eq!((app.status(), app.result("twice")), (Status::Paused(app.node("root")), Some(vec![8.0, -2.0])));
    assert_eq!(app.document().selected().node, Some(app.node("root")));
    app.click("Continue");
    assert!(app.status() == Status::Finished && app.result("negated").is_some());
}

#[test]
fn a_breakpoint_pauses_and_stop_keeps_what_was_computed() {
    let mut app = TestApp::with_model("sums.pbtxt", ARITHMETIC);
    app.click_node("negated");
    app.press(Modifiers::NONE, Key::F9);
    app.press(Modifiers::NONE, Key::F5);
    assert_eq!(app.status(), Status::Paused(app.node("negated")));
    app.click("Stop");
    assert_eq!((app.status(), app.result("root").is_some(), app.result("negated")), (Status::Stopped, true, None));
}

#[test]
fn the_nan_stop_marks_the_first_node_with_one() {
    let mut app = TestApp::with_model("sums.pbtxt", ARITHMETIC);
    for label in ["Run pane", "Stop at NaN", "Run"] {
        app.click(label);
    }
    assert_eq!((failing_node(&app), app.result("negated")), (Some(app.node("root")), None));
    assert!(app.shows("first NaN") && app.result("root").unwrap()[1].is_nan());
}

#[test]
fn cancel_ends_an_endless_loop() {
    let mut app = TestApp::with_model("loop.mlir", ENDLESS_LOOP);
    app.start_endless_run();
    app.click("Cancel");
    assert_eq!(app.status(), Status::Stopped);
}

#[test]
fn a_failing_node_is_marked_with_its_inputs_at_hand() {
    let model = format!("{ARITHMETIC}node {{ name: \"product\" op: \"MatMul\" input: [\"twice\", \"negated\"] }}");
    let mut app = TestApp::with_model("bad.pbtxt", model);
    for label in ["Run pane", "Options", "None", "Run"] {
        app.click(label);
    }
    assert_eq!(failing_node(&app), Some(app.node("product")));
    assert_eq!(app.document().selected().node, failing_node(&app));
    assert!(app.shows("[8.0, -2.0]"));
}

#[test]
fn an_unsupported_operator_is_named_before_running_and_can_be_fed() {
    let model = ARITHMETIC.replace("Sqrt", "Mystery");
    let mut app = TestApp::with_model("custom.pbtxt", model);
    app.click("Run pane");
    assert!(app.shows("Mystery (node \"root\")") && app.status() == Status::Idle);
    app.click("Feed its output");
    assert!(!app.shows("cannot run"));

    let mut file = Vec::new();
    npy::write(&mut file, &Tensor::vector(vec![1.5f32, 2.5])).unwrap();
    app.drop_files(&[app.write("root.npy", file)]);
    app.click("Run");
    assert_eq!((app.result("negated"), app.result("twice")), (Some(vec![-1.5, -2.5]), None));
}

#[test]
fn a_value_beyond_the_budget_is_recomputed_when_shown() {
    let mut app = TestApp::with_model("sums.pbtxt", ARITHMETIC);
    for label in ["Run pane", "Options", "None", "Run"] {
        app.click(label);
    }
    assert_eq!(app.result("twice"), None);
    app.click_node("twice");
    app.click("Tensor pane");
    assert_eq!((app.result("twice"), app.window().tensors.title()), (Some(vec![8.0, -2.0]), Some("twice:0")));
}

#[test]
fn running_the_selection_feeds_it_from_the_last_run() {
    let mut app = TestApp::with_model("sums.pbtxt", ARITHMETIC.replace("-1]", "8]").replace("[4", "[2"));
    app.press(Modifiers::NONE, Key::F5);
    app.click_node("negated");
    app.press(Modifiers::SHIFT, Key::R);
    assert_eq!((app.result("negated"), app.result("twice")), (Some(vec![-2.0, -4.0]), None));
    app.click("Selection only");
    app.click("Run");
    assert_eq!(app.result("twice"), Some(vec![4.0, 16.0]));
}

#[test]
fn state_carries_over_only_when_asked_and_until_it_is_reset() {
    let mut app = TestApp::with_model("state.mlir", COUNTER);
    app.click("Run pane");
    for (before, seen) in [(None, 0.0), (None, 0.0), (Some("Keep state"), 1.0), (Some("Reset state"), 0.0), (None, 1.0)]
    {
        for label in before.into_iter().chain(["Run"]) {
            app.click(label);
        }
        assert_eq!(app.result("%seen"), Some(vec![seen]), "after {before:?}");
    }
}

#[test]
fn colouring_by_range_shows_where_nans_are() {
    let mut app = TestApp::with_model("sums.pbtxt", ARITHMETIC);
    app.press(Modifiers::NONE, Key::F5);
    app.harness.get_by_value("Colour by operator").click();
    app.settle();
    app.click("Colour by range");
    let heat = app.document().debugger.overlay(false, None).heat.unwrap();
    assert_eq!(["twice", "root"].map(|name| heat.nodes[&app.node(name)].badge.as_str()), ["-2…8", "NaN"]);
}

#[test]
fn the_table_shows_the_sign_of_an_infinity_and_no_saturated_booleans() {
    let model = r"func.func @main() -> tensor<3xi1> {
      %x = stablehlo.constant dense<[0.0, 1.0, 1.0]> : tensor<3xf32>
      %log = stablehlo.log %x : tensor<3xf32>
      %less = stablehlo.compare LT, %log, %x : (tensor<3xf32>, tensor<3xf32>) -> tensor<3xi1>
      return %less : tensor<3xi1>
    }";
    let mut app = TestApp::with_model("mask.mlir", model);
    app.press(Modifiers::NONE, Key::F5);
    assert!(app.shows("\t-inf\t0\t") && app.shows("\t1\t1\t0%\t0%"), "{:?}", app.texts());
}

#[test]
fn what_a_model_prints_is_among_the_run_s_messages() {
    let print =
        r#"node { name: "say" op: "Print" input: ["x", "twice"] attr { key: "message" value { s: "now: " } } }"#;
    let mut app = TestApp::with_model("print.pbtxt", format!("{ARITHMETIC}{print}"));
    app.press(Modifiers::NONE, Key::F5);
    assert!(app.shows("Messages (1)") && app.shows("now: [8 -2]"), "{:?}", app.texts());
}

#[test]
fn the_memory_limit_is_the_user_s_to_choose() {
    let model = r"func.func @main() -> tensor<400000000xf32> {
      %large = stablehlo.iota dim = 0 : tensor<400000000xf32>
      return %large : tensor<400000000xf32>
    }";
    let mut app = TestApp::with_model("large.mlir", model);
    for label in ["Run pane", "Options", "1 GiB", "Run"] {
        app.click(label);
    }
    assert!(matches!(app.status(), Status::Failed(message) if message.contains("1.0 GiB")), "{:?}", app.status());
}

#[test]
fn half_precision_overflows_where_f32_does_not() {
    let mut app = TestApp::with_model("sums.pbtxt", ARITHMETIC.replace("[4, -1]", "[40000, 0.5]"));
    app.press(Modifiers::NONE, Key::F5);
    assert_eq!(app.result("twice"), Some(vec![80000.0, 1.0]));
    for label in ["Options", "f16", "Run"] {
        app.click(label);
    }
    assert!(app.result("twice") == Some(vec![f32::INFINITY, 1.0]) && app.shows("in f16"));
}
