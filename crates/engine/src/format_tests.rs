//! Models whose reading can be judged only by running them.

use std::path::Path;

use crate::testing::{read_text, run_model, run_named, run_text, session};
use tensorscope_core::job::Job;
use tensorscope_core::model::Model;
use tensorscope_core::tensor::Tensor;
use tensorscope_core::testing::tensor;

fn bytecode(name: &str) -> Vec<u8> {
    let fixtures = Path::new(env!("CARGO_MANIFEST_DIR")).join("../formats/src/mlir/bytecode/fixtures");
    std::fs::read(fixtures.join(name)).unwrap()
}

/// A GraphDef that passes its one input to `module`.
fn calling(module: &[u8], result_types: &str, platforms: &str) -> Model {
    read_text(&format!(
        "node {{ name: 'x' op: 'Placeholder' }}
         node {{ name: 'call' op: 'XlaCallModule' input: 'x'
                 attr {{ key: 'module' value {{ s: '{}' }} }}
                 attr {{ key: 'Tout' value {{ list {{ type: [{result_types}] }} }} }}
                 attr {{ key: 'platforms' value {{ list {{ s: [{platforms}] }} }} }} }}",
        module.escape_ascii()
    ))
}

#[test]
fn bytecode_runs_alone_and_inside_a_call() {
    let input = tensor("f32", &[2, 2], "[1, 2, 3, 4]");
    let expected = [
        tensor("f32", &[2], "[117, 137]"),
        tensor("bool", &[2, 2], "[false, true, false, false]"),
        tensor("f32", &[1, 2], "[3, 4]"),
    ];
    for name in ["stablehlo.mlirbc", "vhlo-0.9.0.mlirbc", "vhlo-1.17.0.mlirbc"] {
        let alone = tensorscope_formats::read(name, bytecode(name).into(), &Job::default()).unwrap();
        for model in [alone, calling(&bytecode(name), "DT_FLOAT, DT_BOOL, DT_FLOAT", "'CPU'")] {
            assert_eq!(run_model(model, vec![input.clone()]).unwrap(), expected, "{name}");
        }
    }
}

#[test]
fn a_module_takes_any_batch_and_gets_its_platform_and_token() {
    let module = "func.func @main(%platform: tensor<i32>, %token: !stablehlo.token, %x: tensor<?xi32>)
        -> (!stablehlo.token, tensor<?xi32>) {
      %size = stablehlo.get_dimension_size %x, dim = 0 : (tensor<?xi32>) -> tensor<i32>
      %shape = stablehlo.reshape %size : (tensor<i32>) -> tensor<1xi32>
      %each = stablehlo.dynamic_broadcast_in_dim %platform, %shape, dims = [] : (tensor<i32>, tensor<1xi32>) -> tensor<?xi32>
      %sum = stablehlo.add %x, %each : tensor<?xi32>
      return %token, %sum : !stablehlo.token, tensor<?xi32>
    }";
    let mut session = session(calling(module.as_bytes(), "DT_INT32", "'TPU', 'CUDA', 'CPU'"));
    for (input, expected) in [(vec![10], vec![12]), (vec![1, 2, 3], vec![3, 4, 5])] {
        let results = run_named(&mut session, &[("x", Tensor::vector(input))], &["call"]).unwrap();
        assert_eq!(results, [Tensor::vector(expected)]);
    }
}

#[test]
fn only_a_cast_to_the_same_type_runs() {
    let cast = |ty: &str| {
        let text = format!(
            "func.func @main(%x: !vhlo.tensor_v1<!vhlo.i32_v1>) -> {ty} {{
               %y = builtin.unrealized_conversion_cast %x : !vhlo.tensor_v1<!vhlo.i32_v1> to {ty}
               return %y : {ty} }}"
        );
        run_text(&text, vec![Tensor::scalar(7)])
    };
    assert_eq!(cast("tensor<i32>").unwrap(), [Tensor::scalar(7)]);
    assert!(cast("tensor<f32>").is_err());
}

#[test]
fn a_signatures_default_stands_in_for_a_feed_until_one_is_given() {
    let mut session = session(read_text(
        "meta_graphs { graph_def {
           node { name: 'x' op: 'Placeholder' attr { key: 'dtype' value { type: DT_FLOAT } } }
           node { name: 'y' op: 'Neg' input: 'x' } }
         signature_def { key: 'serving_default' value {
           inputs { key: 'in' value { name: 'x:0' } } outputs { key: 'out' value { name: 'y:0' } }
           defaults { key: 'in' value { dtype: DT_FLOAT float_val: 2 } } } } }",
    ));
    assert_eq!(run_named(&mut session, &[], &["out"]).unwrap(), [Tensor::scalar(-2f32)]);
    assert_eq!(run_named(&mut session, &[("in", Tensor::scalar(5f32))], &["out"]).unwrap(), [Tensor::scalar(-5f32)]);
}

/// With a scan of the outputs for each output, this would take minutes.
#[test]
fn a_node_may_have_very_many_outputs() {
    const COUNT: i32 = 60_000;
    let text = format!(
        "node {{ name: 'x' op: 'Placeholder' }}
         node {{ name: 'parts' op: 'Unpack' input: 'x' attr {{ key: 'num' value {{ i: {COUNT} }} }} }}"
    );
    let results = run_text(&text, vec![Tensor::vector((0..COUNT).collect())]).unwrap();
    assert!(results.into_iter().eq((0..COUNT).map(Tensor::scalar)));
}
