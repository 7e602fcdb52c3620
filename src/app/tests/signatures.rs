//! A language model's two signatures, and their caches.

use super::*;

/// `prefill` negates each of eight caches, and `decode` doubles each.
fn with_caches() -> TestApp {
    let list = |each: &dyn Fn(usize) -> String| (4..12).rev().map(each).collect::<Vec<_>>().join(", ");
    let key = |layer| format!("{{tf_saved_model.index_path = [\"cache_{layer}\"]}}");
    let mut text = "module attributes {tf_saved_model.semantics} {\n".to_owned();
    for (name, operator) in [("prefill", "negate %in"), ("decode", "add %in, %in")] {
        let inputs = list(&|layer| format!("%in{layer}: tensor<f32> {}", key(layer)));
        let results = list(&|layer| format!("tensor<f32> {}", key(layer)));
        text += &format!("func.func @{name}({inputs}) -> ({results})");
        text += &format!(" attributes {{tf_saved_model.exported_names = [\"{name}\"]}} {{\n");
        for layer in 4..12 {
            let operation = operator.replace("%in", &format!("%in{layer}"));
            text += &format!("%{name}{layer} = stablehlo.{operation} : tensor<f32>\n");
        }
        text +=
            &format!("return {} : {}\n}}\n", list(&|layer| format!("%{name}{layer}")), list(&|_| "tensor<f32>".into()));
    }
    TestApp::with_model("caches.mlir", text + "}")
}

#[test]
fn caches_fold_into_one_row_and_go_on_to_the_next_signature() {
    let mut app = with_caches();
    app.click("Run pane");
    assert!(app.shows("cache_* (8)"), "{:?}", app.texts());
    app.choose("Random", "Ones");
    app.click("Run");
    app.choose("prefill", "decode");
    assert!(!app.shows("Finished in"), "decode has not run yet");
    app.click("Feed 8 outputs of the last run");
    app.click("Run");
    assert_eq!(app.result("%decode10"), Some(vec![-2.0]));
}

#[test]
fn the_signature_that_is_chosen_in_the_outline_runs_and_is_listed_once() {
    let mut app = with_caches();
    app.harness.get_all_by_role_and_label(Role::Button, "decode").next().unwrap().click();
    app.settle();
    app.press(Modifiers::NONE, Key::F5);
    assert!(app.result("%decode4").is_some() && app.result("%prefill4").is_none());
    let listed = |app: &TestApp| app.harness.query_all_by_label("prefill").count();
    let elsewhere = listed(&app);
    app.open_list("decode");
    assert_eq!(listed(&app), elsewhere + 1);
}
