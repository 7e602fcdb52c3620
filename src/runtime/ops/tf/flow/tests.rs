use std::sync::Arc;

use crate::job::Job;
use crate::model::Attr;
use crate::runtime::{Request, Session, Settings};
use crate::tensor::{DType, Tensor};
use crate::testing::{OpTest, read_text, run_named, run_text, session, tensor};

/// `!i`, `!f`, `!r` and `!v` stand for tensors of integers, floats, resources and variants.
fn mlir(text: &str) -> String {
    let types =
        [("!i", "*xi32"), ("!f", "*xf32"), ("!r", "!tf_type.resource"), ("!v", "!tf_type.variant<tensor<*xf32>>")];
    types.iter().fold(text.to_owned(), |text, (short, long)| text.replace(short, &format!("tensor<{long}>")))
}

#[test]
fn conditions_follow_tensorflows_truthiness() {
    let cases = [
        (tensor("f32", &[], r#"["nan"]"#), true),
        (tensor("f32", &[], "[-0.0]"), false),
        (tensor("string", &[], r#"["false"]"#), true),
        (tensor("string", &[], r#"[""]"#), false),
        (tensor("string", &[1, 1], r#"[""]"#), true),
        (tensor("bool", &[1], "[false]"), true),
        (tensor("i32", &[0], "[]"), false),
    ];
    for (condition, expected) in cases {
        let got = OpTest::tf("ToBool").input(condition.clone()).run().unwrap();
        assert_eq!(got, [Tensor::scalar_bool(expected)], "{condition:?}");
    }
}

#[test]
fn a_case_index_out_of_range_runs_the_last_branch() {
    let text = mlir(
        r#"func.func @main(%index: !i, %x: !f) -> !f {
             %y = "tf.CaseRegion"(%index) ({
               "tf.Yield"(%x) : (!f) -> ()
             }, {
               %negative = "tf.Neg"(%x) : (!f) -> !f
               "tf.Yield"(%negative) : (!f) -> ()
             }) : (!i) -> !f
             return %y : !f
           }"#,
    );
    for (index, expected) in [(0, 2f32), (1, -2.0), (7, -2.0), (-1, -2.0)] {
        assert_eq!(
            run_text(&text, vec![Tensor::scalar(index), Tensor::scalar(2f32)]).unwrap(),
            [Tensor::scalar(expected)]
        );
    }
}

#[test]
fn a_variable_carries_over_until_the_state_is_reset() {
    let text = mlir(
        r#"func.func @main(%x: !f) -> !f {
             %total = "tf.VarHandleOp"() {shared_name = "total"} : () -> !r
             %ready = "tf.VarIsInitializedOp"(%total) : (!r) -> tensor<i1>
             "tf.IfRegion"(%ready) ({
               "tf.AssignAddVariableOp"(%total, %x) : (!r, !f) -> ()
               "tf.Yield"() : () -> ()
             }, {
               "tf.AssignVariableOp"(%total, %x) : (!r, !f) -> ()
               "tf.Yield"() : () -> ()
             }) : (tensor<i1>) -> ()
             %sum = "tf.ReadVariableOp"(%total) : (!r) -> !f
             return %sum : !f
           }"#,
    );
    let mut session = session(read_text(&text));
    let add = |session: &mut Session| run_named(session, &[("%x", Tensor::scalar(1.5f32))], &["%sum"]).unwrap();
    assert_eq!(add(&mut session), [Tensor::scalar(1.5f32)]);
    assert_eq!(add(&mut session), [Tensor::scalar(3f32)]);
    session.reset_state();
    assert_eq!(add(&mut session), [Tensor::scalar(1.5f32)]);
}

#[test]
fn setting_an_item_leaves_the_old_list_as_it_was() {
    let text = mlir(
        r#"func.func @main(%shape: !i, %count: !i, %index: !i, %x: !f) -> (!f, !f) {
             %old = "tf.TensorListReserve"(%shape, %count) : (!i, !i) -> !v
             %new = "tf.TensorListSetItem"(%old, %index, %x) : (!v, !i, !f) -> !v
             %before = "tf.TensorListStack"(%old, %shape) : (!v, !i) -> !f
             %after = "tf.TensorListStack"(%new, %shape) : (!v, !i) -> !f
             return %before, %after : !f, !f
           }"#,
    );
    let inputs = |index: i32| {
        vec![Tensor::vector(vec![2]), Tensor::scalar(2), Tensor::scalar(index), tensor("f32", &[2], "[3, 4]")]
    };
    let expected = [tensor("f32", &[2, 2], "[0, 0, 0, 0]"), tensor("f32", &[2, 2], "[0, 0, 3, 4]")];
    assert_eq!(run_text(&text, inputs(1)).unwrap(), expected);
    let error = format!("{:#}", run_text(&text, inputs(2)).unwrap_err());
    assert!(error.ends_with("the index 2 lies outside a list of 2 elements"), "{error}");
}

#[test]
fn a_table_is_filled_only_from_the_models_own_folder() {
    let root = tempfile::tempdir().unwrap();
    let folder = root.path().join("model");
    std::fs::create_dir_all(folder.join("assets")).unwrap();
    std::fs::write(folder.join("assets/words.txt"), "ant\r\nbee\r\n").unwrap();
    std::fs::write(root.path().join("secret.txt"), "bee\n").unwrap();
    let mut outside = vec!["../secret.txt".to_owned(), root.path().join("secret.txt").display().to_string()];
    #[cfg(unix)]
    {
        std::os::unix::fs::symlink(root.path().join("secret.txt"), folder.join("assets/link.txt")).unwrap();
        outside.push("link.txt".into());
    }
    let text = mlir(
        r#"func.func @main(%file: tensor<!tf_type.string>, %words: tensor<*x!tf_type.string>, %missing: tensor<i64>) -> tensor<*xi64> {
             %table = "tf.HashTableV2"() {key_dtype = !tf_type.string, value_dtype = i64} : () -> !r
             "tf.InitializeTableFromTextFileV2"(%table, %file) {key_index = -2, value_index = -1} : (!r, tensor<!tf_type.string>) -> ()
             %ids = "tf.LookupTableFindV2"(%table, %words, %missing) : (!r, tensor<*x!tf_type.string>, tensor<i64>) -> tensor<*xi64>
             return %ids : tensor<*xi64>
           }"#,
    );
    let look_up = |file: String| {
        let mut model = read_text(&text);
        model.folder = Some(folder.clone());
        let inputs =
            vec![Tensor::scalar_string(file), tensor("string", &[2], r#"["bee", "cat"]"#), Tensor::scalar(-1i64)];
        crate::testing::run_model(model, inputs)
    };
    assert_eq!(look_up("words.txt".into()).unwrap(), [Tensor::vector(vec![1i64, -1])]);
    for file in outside {
        let error = format!("{:#}", look_up(file).unwrap_err());
        assert!(error.ends_with("is not a file in the model's folder"), "{error}");
    }
}

#[test]
fn an_endless_loop_ends_at_the_limit() {
    let model = Arc::new(read_text(&mlir(
        r#"func.func @main(%x: !i) -> !i {
             %y = "tf.WhileRegion"(%x) ({
               ^bb0(%a: !i): "tf.Yield"(%a) : (!i) -> ()
             }, {
               ^bb0(%b: !i): "tf.Yield"(%b) : (!i) -> ()
             }) : (!i) -> !i
             return %y : !i
           }"#,
    )));
    let graph = model.main_graph().unwrap();
    let request = Request {
        graph,
        feeds: vec![(model[graph].inputs[0], Tensor::scalar(1))],
        fetches: model[graph].outputs.clone(),
    };
    let mut session = Session::new(model, Settings { loop_limit: Some(50), ..Settings::default() }).unwrap();
    let error = format!("{:#}", session.run(&request, &Job::default()).unwrap_err());
    assert!(error.ends_with("the loop has not ended within the limit of 50 iterations"), "{error}");
}

#[test]
fn a_failed_assertion_shows_its_data() {
    let assertion = OpTest::tf("Assert").input(Tensor::scalar_bool(false)).input(Tensor::scalar_string("too big:"));
    let error = assertion.input(Tensor::scalar(7)).attr("T", Attr::dtype(DType::String)).run().unwrap_err();
    assert!(format!("{error:#}").ends_with("the assertion failed: \"too big:\" 7"), "{error:#}");
}
