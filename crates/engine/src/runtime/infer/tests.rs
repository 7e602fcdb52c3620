//! Inferred shapes, held against those of a run.

use std::sync::Arc;

use super::infer_shapes;
use crate::feeds;
use crate::runtime::{Recorder, Request, Session, Settings};
use crate::testing::read_text;
use tensorscope_core::job::Job;
use tensorscope_core::model::Model;
use tensorscope_formats as formats;
use tensorscope_formats::samples;

fn inferred(text: &str) -> Model {
    let mut model = read_text(text);
    infer_shapes(&mut model, &Job::default()).unwrap();
    model
}

fn shape_of(model: &Model, name: &str) -> String {
    model[model.find_fetch(model.find_entry(None).unwrap(), name).unwrap()].ty.shape.to_string()
}

/// A function of `%x: tensor<?x6x8x3xf32>` whose operations leave their shapes out. `%k` holds `constant`.
fn function(constant: &str, body: &str) -> String {
    let (values, shape) = constant.split_once(" : ").unwrap();
    format!(
        "func.func @main(%x: tensor<?x6x8x3xf32>) {{
           %k = \"tf.Const\"() {{value = dense<{values}> : tensor<{shape}>}} : () -> tensor<{shape}>
           %zero = \"tf.Const\"() {{value = dense<0.0> : tensor<f32>}} : () -> tensor<f32>
           {}
           return
         }}",
        body.replace("!f", "tensor<*xf32>").replace("!i", "tensor<*xi32>")
    )
}

/// Runs the model with every dynamic size at `dynamic`, and holds each value against its inferred type.
fn check_against_a_run(model: Model, dynamic: usize) {
    let (model, mut recorder) = (Arc::new(model), Recorder::new(usize::MAX));
    let entry = model.find_entry(None).unwrap();
    let feed = |(_, value): (&str, tensorscope_core::model::ValueId)| {
        (value, feeds::parse(&format!("zeros:dynamic={dynamic}"), &model[value].ty).unwrap())
    };
    let mut fetches: Vec<_> = model.entry_outputs(entry).into_iter().map(|(_, value)| value).collect();
    fetches.extend(model.find_fetch(entry, "%y").ok().filter(|_| fetches.is_empty()));
    let request =
        Request { graph: entry.graph, feeds: model.entry_inputs(entry).into_iter().map(feed).collect(), fetches };
    Session::new(model.clone(), Settings::default())
        .unwrap()
        .run_observed(&request, &Job::default(), &mut recorder)
        .unwrap();
    assert!(recorder.values().count() > 0);
    for (value, tensor) in recorder.values() {
        let value = &model[value];
        assert!(value.ty.shape.accepts(tensor.shape()), "{}: {} is not {}", value.name, tensor.summary(), value.ty);
    }
}

#[test]
fn inferred_shapes_are_the_executed_ones() {
    let cases = [
        (
            "1.0 : 3x3x3x4xf32",
            r#"%y = "tf.Conv2D"(%x, %k) {strides = [1, 2, 2, 1], padding = "VALID"} : (!f, !f) -> !f"#,
            "?×2×3×4",
        ),
        (
            "1.0 : 2x2x3x2xf32",
            r#"%y = "tf.DepthwiseConv2dNative"(%x, %k) {strides = [1, 1, 1, 1], dilations = [1, 3, 2, 1], padding = "VALID"} : (!f, !f) -> !f"#,
            "?×3×6×6",
        ),
        (
            "0 : i32",
            r#"%y = "tf.MaxPool"(%x) {ksize = [1, 3, 3, 1], strides = [1, 4, 4, 1], padding = "SAME"} : (!f) -> !f"#,
            "?×2×2×3",
        ),
        ("[1, -1] : 2xi32", r#"%y = "tf.Mean"(%x, %k) {keep_dims = true} : (!f, !i) -> !f"#, "?×1×8×1"),
        ("[-1, 24] : 2xi32", r#"%y = "tf.Reshape"(%x, %k) : (!f, !i) -> !f"#, "?×24"),
        ("[[0, 0], [1, 2], [0, 3], [0, 0]] : 4x2xi32", r#"%y = "tf.Pad"(%x, %k) : (!f, !i) -> !f"#, "?×9×11×3"),
        ("[3, 0, 2, 1] : 4xi32", r#"%y = "tf.Transpose"(%x, %k) : (!f, !i) -> !f"#, "3×?×8×6"),
        ("1.0 : 5x3xf32", r#"%y = "tf.BatchMatMulV2"(%x, %k) {adj_y = true} : (!f, !f) -> !f"#, "?×6×8×5"),
        ("1.0 : 3x7xf32", r#"%y = "tf.Einsum"(%x, %k) {equation = "...c,cd->d..."} : (!f, !f) -> !f"#, "7×?×6×8"),
        (
            "[2, -2] : 2xi32",
            r#"%y = "tf.StridedSlice"(%x, %k, %k, %k) {begin_mask = 3, end_mask = 3} : (!f, !i, !i, !i) -> !f"#,
            "?×3×8×3",
        ),
        ("2 : i32", r#"%y = "tf.ConcatV2"(%x, %x, %k) : (!f, !f, !i) -> !f"#, "?×6×16×3"),
        ("[-2, 1] : 2xi32", r#"%y = "tf.MatrixDiagPartV3"(%x, %k, %zero) : (!f, !i, !f) -> !f"#, "?×6×4×3"),
        ("-1 : i32", r#"%y = "tf.MatrixDiagV3"(%x, %k, %k, %k, %zero) : (!f, !i, !i, !i, !f) -> !f"#, "?×6×8×4×4"),
        ("0 : i32", r#"%y, %r = "tf.Qr"(%x) : (!f) -> (!f, !f)"#, "?×6×8×3"),
        ("0 : i32", r#"%s, %u, %y = "tf.Svd"(%x) : (!f) -> (!f, !f, !f)"#, "?×6×3×3"),
        ("0 : i32", r#"%y = "tf.Bitcast"(%x) {type = ui8} : (!f) -> tensor<*xui8>"#, "?×6×8×3×4"),
        ("[4, 3] : 2xi32", r#"%y = "tf.RFFT2D"(%x, %k) : (!f, !i) -> tensor<*xcomplex<f32>>"#, "?×6×4×2"),
        ("1 : 2x2xi32", r#"%y = "tf.SpaceToBatch"(%x, %k) {block_size = 2} : (!f, !i) -> !f"#, "?×4×5×3"),
        (
            "0 : i32",
            r#"%y = "tf.ExtractImagePatches"(%x) {ksizes = [1, 2, 3, 1], strides = [1, 1, 2, 1], rates = [1, 2, 1, 1], padding = "VALID"} : (!f) -> !f"#,
            "?×4×3×18",
        ),
        (
            "[1, 2, 1, 1] : 4xi32",
            r#"%s = "tf.Shape"(%x) : (!f) -> !i
               %t = "tf.Mul"(%s, %k) : (!i, !i) -> !i
               %d:4 = "tf.Unpack"(%t) : (!i) -> (!i, !i, !i, !i)
               %n = "tf.Pack"(%d#1, %d#0) : (!i, !i) -> !i
               %y = "tf.Fill"(%n, %d#3) : (!i, !i) -> !i"#,
            "12×?",
        ),
    ];
    for (constant, body, expected) in cases {
        let model = inferred(&function(constant, body));
        assert_eq!(shape_of(&model, "%y"), expected, "{body}");
        assert_eq!(model.diagnostics.iter().count(), 0, "{body}");
        check_against_a_run(model, 3);
    }
}

#[test]
fn the_samples_run_with_their_inferred_shapes() {
    for sample in samples::ALL {
        let mut model = formats::read(sample.file_name, sample.bytes.into(), &Job::default()).unwrap();
        infer_shapes(&mut model, &Job::default()).unwrap();
        check_against_a_run(model, 2);
    }
}

#[test]
fn a_size_that_grows_in_a_loop_stays_unknown() {
    let body = r#"%y = "tf.WhileRegion"(%x) ({
          ^bb0(%a: !f):
            %n = "tf.Size"(%a) : (!f) -> !i
            %go = "tf.Less"(%n, %k) : (!i, !i) -> tensor<i1>
            "tf.Yield"(%go) : (tensor<i1>) -> ()
        }, {
          ^bb0(%b: !f):
            %axis = "tf.Const"() {value = dense<1> : tensor<i32>} : () -> tensor<i32>
            %longer = "tf.ConcatV2"(%b, %b, %axis) : (!f, !f, !i) -> !f
            "tf.Yield"(%longer) : (!f) -> ()
        }) : (!f) -> !f"#;
    let model = inferred(&function("1000 : i32", body));
    assert_eq!(shape_of(&model, "%y"), "?×?×8×3");
    check_against_a_run(model, 1);
}

#[test]
fn a_rank_that_doubles_at_each_node_is_given_up() {
    let diagonal = |step| format!(r#"%v{} = "tf.Diag"(%v{step}) : (!i) -> !i"#, step + 1);
    let chain: Vec<_> = (0..64).map(diagonal).collect();
    for first in [r#"%v0 = "tf.Identity"(%k) : (!i) -> !i"#, r#"%v0 = "tf.Cast"(%x) : (!f) -> !i"#] {
        let model = inferred(&function("0 : 1x1x1x1xi32", &format!("{first}\n{}", chain.join("\n"))));
        assert_eq!(shape_of(&model, "%v5").split('×').count(), 128);
        assert_eq!(shape_of(&model, "%v6"), "*");
    }
}

#[test]
fn shapes_pass_through_every_kind_of_plain_call() {
    for (op, key) in [("func.call", "callee"), ("tf.PartitionedCall", "f"), ("tf_device.cluster_func", "func")] {
        let caller =
            function("0 : i32", &format!(r#"%y = "{op}"(%x) {{_hint = @main, {key} = @negate}} : (!f) -> !f"#));
        let callee = r#"func.func private @negate(%a: !f) -> !f {
                          %b = "tf.Neg"(%a) : (!f) -> !f
                          return %b : !f
                        }"#;
        let model = inferred(&format!("{caller}\n{}", callee.replace("!f", "tensor<*xf32>")));
        assert_eq!(shape_of(&model, "%y"), "?×6×8×3", "{op}");
    }
}

#[test]
fn a_contradiction_is_a_warning_on_its_node() {
    let model = inferred(&function("1.0 : 5xf32", r#"%y = "tf.AddV2"(%x, %k) : (!f, !f) -> !f"#));
    let messages: Vec<_> = model.diagnostics.iter().map(|diagnostic| diagnostic.message.as_str()).collect();
    assert_eq!(messages, ["tf.AddV2 node \"%y\": the shapes [?×6×8×3] and [5] do not broadcast"]);
    assert_eq!(shape_of(&model, "%y"), "*");
}
