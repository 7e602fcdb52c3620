//! Pausing in loops, and looking back over their iterations.

use super::*;

/// `%doubled` is 2, 4, 8, 16 and 32.
const DOUBLING: &str = r"
func.func @main() -> tensor<f32> {
  %one = stablehlo.constant dense<1.0> : tensor<f32>
  %start = stablehlo.abs %one : tensor<f32>
  %end = stablehlo.while(%x = %start) : tensor<f32>
  cond {
    %limit = stablehlo.constant dense<20.0> : tensor<f32>
    %small = stablehlo.compare LT, %x, %limit : (tensor<f32>, tensor<f32>) -> tensor<i1>
    stablehlo.return %small : tensor<i1>
  } do {
    %doubled = stablehlo.add %x, %x : tensor<f32>
    stablehlo.return %doubled : tensor<f32>
  }
  %last = stablehlo.negate %end : tensor<f32>
  return %last : tensor<f32>
}";

fn paused_by(condition: &str) -> TestApp {
    let mut app = TestApp::with_model("loop.mlir", DOUBLING);
    app.find("%doubled");
    app.press(Modifiers::NONE, Key::F9);
    app.retype(Role::TextInput, condition);
    app.press(Modifiers::NONE, Key::F5);
    app
}

#[test]
fn a_count_pauses_in_that_iteration_and_the_older_output_is_marked() {
    let app = paused_by("3");
    assert!(app.shows("Paused in iteration 2, before stablehlo.add"), "{:?}", app.texts());
    assert!(app.result("%doubled") == Some(vec![4.0]) && app.shows("still from iteration 1"));
}

#[test]
fn a_condition_on_the_output_pauses_once_that_is_computed() {
    let app = paused_by("max > 10");
    assert!(app.shows("Paused in iteration 3, after stablehlo.add"), "{:?}", app.texts());
    assert!(app.result("%doubled") == Some(vec![16.0]) && !app.shows("still from"));
}

#[test]
fn stepping_over_or_out_leaves_the_loop_behind() {
    let mut app = paused_by("count == 1");
    app.press(Modifiers::SHIFT, Key::F11);
    assert_eq!((app.status(), app.result("%end")), (Status::Paused(app.node("%last")), Some(vec![32.0])));

    let mut app = TestApp::with_model("loop.mlir", DOUBLING);
    for name in ["%start", "%end", "%last"] {
        app.press(Modifiers::SHIFT, Key::F10);
        assert_eq!(app.status(), Status::Paused(app.node(name)));
    }
}

#[test]
fn the_slider_goes_back_through_the_iterations() {
    let mut app = TestApp::with_model("loop.mlir", DOUBLING);
    app.press(Modifiers::NONE, Key::F5);
    app.find("%doubled");
    app.press(Modifiers::COMMAND, Key::I);
    app.click("Tensor pane");
    assert!(app.shows("Iteration 4") && app.paints("32.0"), "{:?}", app.texts());
    let slider = app.harness.get_by_role(Role::Slider).rect();
    app.click_at(slider.center());
    assert!(app.shows("Iteration 2") && app.paints("8.0") && !app.paints("32.0"), "{:?}", app.texts());
}

#[test]
fn a_v1_loop_has_iterations_too() {
    let mut app = TestApp::with_sample("loop");
    app.press(Modifiers::NONE, Key::F5);
    app.find("newton/mean");
    app.click("Tensor pane");
    assert!(app.shows("Iteration 7"), "{:?}", app.texts());
}
