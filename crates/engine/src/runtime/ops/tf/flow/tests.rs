//! Control flow and state, in small programs of the `tf` dialect.

use std::sync::Arc;

use crate::runtime::ops::tf::testing::check_no_panic;
use crate::runtime::{Request, Session, Settings};
use crate::testing::{OpTest, read_text, run_named, run_text, session};
use tensorscope_core::job::Job;
use tensorscope_core::model::Attr;
use tensorscope_core::tensor::{DType, Shape, Tensor};
use tensorscope_core::testing::tensor;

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
fn files_are_read_only_from_the_models_own_folder() {
    let root = tempfile::tempdir().unwrap();
    let folder = root.path().join("model");
    std::fs::create_dir_all(folder.join("assets")).unwrap();
    std::fs::write(folder.join("assets/words.txt"), "ant\r\nbee\r\n").unwrap();
    std::fs::write(root.path().join("secret.txt"), "bee\n").unwrap();
    let outside = vec!["../secret.txt".to_owned(), root.path().join("secret.txt").display().to_string()];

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
    let read = |file: String| {
        let mut model = read_text(
            r#"func.func @main(%file: tensor<!tf_type.string>) -> tensor<!tf_type.string> {
                 %contents = "tf.ReadFile"(%file) : (tensor<!tf_type.string>) -> tensor<!tf_type.string>
                 return %contents : tensor<!tf_type.string>
               }"#,
        );
        model.folder = Some(folder.clone());
        crate::testing::run_model(model, vec![Tensor::scalar_string(file)])
    };
    assert_eq!(read("words.txt".into()).unwrap(), [Tensor::scalar_string("ant\r\nbee\r\n")]);
    for outcome in outside.into_iter().flat_map(|file| [look_up(file.clone()), read(file)]) {
        let error = format!("{:#}", outcome.unwrap_err());
        assert!(error.ends_with("is not a file in the model's folder"), "{error}");
    }
    #[cfg(unix)]
    for (link, target, file) in [("link.txt", "secret.txt", "link.txt"), ("shared", ".", "shared/secret.txt")] {
        let link = folder.join("assets").join(link);
        std::os::unix::fs::symlink(root.path().join(target), &link).unwrap();
        let error = format!("{:#}", read(file.into()).unwrap_err());
        assert!(error.contains(&format!("{link:?} is a link to")), "{error}");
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
fn printed_text_goes_to_the_messages() {
    let mut session = session(read_text(&mlir(
        r#"func.func @main(%x: !f, %text: tensor<!tf_type.string>) -> !f {
             "tf.PrintV2"(%text) {output_stream = "file://printed.txt"} : (tensor<!tf_type.string>) -> ()
             %y = "tf.Print"(%x, %x, %text) {message = "x is ", first_n = 1} : (!f, !f, tensor<!tf_type.string>) -> !f
             return %y : !f
           }"#,
    )));
    let feeds = [("%x", Tensor::vector(vec![1.5f32, 2.0, 30.0, 4.0])), ("%text", Tensor::scalar_string("a b"))];
    for expected in [&["a b", "x is [1.5 2 30...][a b]"][..], &["a b"]] {
        assert_eq!(run_named(&mut session, &feeds, &["%y"]).unwrap(), [feeds[0].1.clone()]);
        let printed: Vec<&str> = session.messages().kept.iter().map(|message| message.text.as_str()).collect();
        assert_eq!(printed, expected);
    }
}

#[test]
fn a_failed_assertion_shows_its_data() {
    let assertion = OpTest::tf("Assert").input(Tensor::scalar_bool(false)).input(Tensor::scalar_string("too big:"));
    let error = assertion.input(Tensor::scalar(7)).attr("T", Attr::dtype(DType::String)).run().unwrap_err();
    assert!(format!("{error:#}").ends_with("the assertion failed: \"too big:\" 7"), "{error:#}");
}

#[test]
fn no_operands_cause_a_panic() {
    check_no_panic(super::FAMILIES);
}

/// Runs `body` as a function of a vector of two floats, `%x`, and the integers `%zero` and `%two`, and gives its `%y`.
fn run_body(body: &str) -> Result<Tensor, String> {
    let text = mlir(&format!("func.func @main(%x: !f, %zero: !i, %two: !i) -> !f {{\n{body}\nreturn %y : !f }}"));
    let inputs = vec![Tensor::vector(vec![3f32, 4.0]), Tensor::scalar(0), Tensor::scalar(2)];
    run_text(&text, inputs).map(|mut outputs| outputs.remove(0)).map_err(|error| error.root_cause().to_string())
}

#[test]
fn containers_give_back_what_they_were_given() {
    let array = r#"%a, %f0 = "tf.TensorArrayV3"(%two) {dtype = f32} : (!i) -> (!r, !f)
                   %f1 = "tf.TensorArrayWriteV3"(%a, %zero, %x, %f0) : (!r, !i, !f, !f) -> !f"#;
    let read = |name| format!(r#"{name} = "tf.TensorArrayReadV3"(%a, %zero, %f1) : (!r, !i, !f) -> !f"#);
    let queue = r#"%q = "tf.FIFOQueueV2"() {capacity = 2} : () -> !r"#;
    let enqueue = r#""tf.QueueEnqueueManyV2"(%q, %x) : (!r, !f) -> ()"#;
    let dequeue = r#"%y = "tf.QueueDequeueManyV2"(%q, %two) : (!r, !i) -> !f"#;
    let some = r#"%o = "tf.OptionalFromValue"(%x) : (!f) -> !v"#;
    let none = r#"%o = "tf.OptionalNone"() : () -> !v"#;
    let get = r#"%y = "tf.OptionalGetValue"(%o) : (!v) -> !f"#;
    let cases: [(&[&str], _); 7] = [
        (&[array, &read("%y")], None),
        (&[array, &read("%first"), &read("%y")], Some("element 0 was cleared when it was first read")),
        (&[queue, enqueue, dequeue], None),
        (&[queue, dequeue], Some("the queue is empty, and nothing else runs to fill it")),
        (&[queue, enqueue, enqueue, dequeue], Some("the queue is full, and nothing else runs to empty it")),
        (&[some, get], None),
        (&[none, get], Some("the optional has no value")),
    ];
    for (lines, error) in cases {
        let expected = error.map_or(Ok(Tensor::vector(vec![3f32, 4.0])), |error: &str| Err(error.to_owned()));
        assert_eq!(run_body(&lines.join("\n")), expected, "{lines:?}");
    }
}

#[test]
fn a_variable_ignores_updates_at_bad_indices_if_it_is_told_to() {
    let scatter = |policy: &str| {
        run_body(&format!(
            r#"%v = "tf.VarHandleOp"() : () -> !r
               "tf.AssignVariableOp"(%v, %x) : (!r, !f) -> ()
               %at = "tf.Pack"(%two, %zero) : (!i, !i) -> !i
               "tf.ResourceScatterNdAdd"(%v, %at, %x) {{bad_indices_policy = "{policy}"}} : (!r, !i, !f) -> ()
               %y = "tf.ReadVariableOp"(%v) : (!r) -> !f"#
        ))
    };
    assert_eq!(scatter("IGNORE"), Ok(Tensor::vector(vec![7f32, 4.0])));
    assert_eq!(scatter(""), Err("the index [2] lies outside the shape [2]".to_owned()));
}

#[test]
fn a_generators_counter_moves_on_and_carries() {
    let text = mlir(
        r#"func.func @main(%state: tensor<3xi64>, %philox: !i, %count: tensor<ui64>) -> (tensor<3xi64>, tensor<3xi64>) {
             %v = "tf.VarHandleOp"() : () -> !r
             "tf.AssignVariableOp"(%v, %state) : (!r, tensor<3xi64>) -> ()
             %old = "tf.RngReadAndSkip"(%v, %philox, %count) : (!r, !i, tensor<ui64>) -> tensor<3xi64>
             %new = "tf.ReadVariableOp"(%v) : (!r) -> tensor<3xi64>
             return %old, %new : tensor<3xi64>, tensor<3xi64>
           }"#,
    );
    let state = Tensor::vector(vec![-1i64, 5, 7]);
    let outputs = run_text(&text, vec![state.clone(), Tensor::scalar(1), Tensor::scalar(2u64)]).unwrap();
    assert_eq!(outputs, [state, Tensor::vector(vec![511i64, 6, 7])]);
}

#[test]
fn stand_ins_take_their_value_from_attributes() {
    let devices = |names: &[&str]| Attr::List(names.iter().map(|name| Attr::string(name)).collect());
    for (names, expected) in [(&["CPU", "GPU"][..], 0), (&["GPU", "CPU"], 1), (&["GPU", "TPU"], 2)] {
        let index = OpTest::tf("DeviceIndex").attr("device_names", devices(names)).run().unwrap();
        assert_eq!(index, [Tensor::scalar(expected)]);
    }
    let fake = OpTest::tf("FakeParam").attr("shape", Attr::Shape(Arc::new(Shape::from_signed([-1, 2]))));
    assert_eq!(fake.attr("dtype", Attr::dtype(DType::I8)).run().unwrap(), [tensor("i8", &[0, 2], "[]")]);
}
