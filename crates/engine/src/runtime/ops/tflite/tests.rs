//! Single operators against LiteRT's results, and models that need a graph around them.
//!
//! `cases.jsonl` is recorded from LiteRT. `corner_cases.jsonl` holds chosen values, refusals, and the operators that
//! LiteRT's Python package cannot run alone.

use std::sync::Arc;

use crate::runtime::ops::cases;
use crate::runtime::{KernelSet, Settings};
use crate::testing::{OpTest, read_text, run_named, run_text, session};
use tensorscope_core::model::{Attr, Content, Origin, Vocabulary};
use tensorscope_core::tensor::{DType, Granularity, Quantization, Scales, Shape, Tensor, ValueType};
use tensorscope_core::testing::{assert_close, tensor};

const RECORDED: &str = include_str!("cases.jsonl");
const CORNERS: &str = include_str!("corner_cases.jsonl");

#[test]
fn operators_agree_with_the_default_interpreter() {
    cases::check(Vocabulary::Tflite, RECORDED, &Settings::default());
}

#[test]
fn operators_agree_with_the_reference_kernels() {
    cases::check(Vocabulary::Tflite, RECORDED, &Settings { kernels: KernelSet::Reference, ..Settings::default() });
}

#[test]
fn corner_cases_hold_in_both_sets() {
    for kernels in KernelSet::ALL {
        cases::check(Vocabulary::Tflite, CORNERS, &Settings { kernels, ..Settings::default() });
    }
}

#[test]
fn every_operator_has_a_case() {
    cases::assert_complete(Vocabulary::Tflite, &[RECORDED, CORNERS]);
}

/// One row of 64 weights in two blocks, stored as a file stores them. They run 1, 2, 3, -4, 1 and so on.
fn weights_in_blocks() -> (Tensor, ValueType) {
    let weights = Tensor::from_packed(DType::I4, &[1, 64], [0x21, 0xc3].repeat(16).into()).unwrap();
    let quantization = Quantization {
        scales: Scales::stored(&tensor("f16", &[2], "[0.5, 2.001953125]")).unwrap(),
        zero_points: vec![0],
        granularity: Granularity::Blocks(vec![1, 32]),
        storage_range: None,
    };
    let plain = ValueType::tensor(DType::I4, Shape::fixed(&[1, 64]));
    (weights, ValueType { quantization: Some(Arc::new(quantization)), ..plain })
}

#[test]
fn xnnpack_rounds_the_scales_of_blocks_and_the_input() {
    let (weights, ty) = weights_in_blocks();
    // The input is rounded to 256 levels, which here are the whole numbers. The second scale becomes 2.
    let mut values = vec![0f32; 64];
    values[1] = 255.0;
    values[34] = 10.25;
    let test = OpTest::new(Vocabulary::Tflite, "FULLY_CONNECTED").input(Tensor::new(&[1, 64], values).unwrap());
    assert_eq!(test.constant_input(weights, ty).run().unwrap(), [tensor("f32", &[1, 1], "[315]")]);
}

#[test]
fn an_embedding_keeps_the_scales_of_blocks_as_they_are() {
    let (table, ty) = weights_in_blocks();
    let test = OpTest::new(Vocabulary::Tflite, "EMBEDDING_LOOKUP").input(tensor("i32", &[1], "[0]"));
    let rows = test.constant_input(table, ty).output(ValueType::tensor(DType::F32, Shape::default())).run().unwrap();
    assert_eq!(rows[0].flat_slice(30, &[4]).unwrap(), tensor("f32", &[4], "[1.5, -2, 2.001953125, 4.00390625]"));
}

#[test]
fn skip_grams_that_cannot_be_completed_take_no_time() {
    let words = ["a"; 64].join(" ");
    let test = OpTest::new(Vocabulary::Tflite, "SKIP_GRAM").input(Tensor::scalar_string(words.clone()));
    let grams = test.attr("ngram_size", Attr::Int(64)).attr("max_skip_size", Attr::Int(64)).run().unwrap();
    assert_eq!(grams[0].strings().unwrap(), [words]);
}

#[test]
fn variables_and_tables_are_filled_once_and_last_between_runs() {
    let text = r#"func.func @main(%key: tensor<i64>) -> tensor<i64> {
      "tfl.call_once"() {session_init_function = "start"} : () -> ()
      %table = "tfl.hashtable"() {table_id = 1 : i32, key_dtype = i64, value_dtype = i64} : () -> tensor<1x!tf_type.resource>
      %found = "tfl.hashtable_find"(%table, %key, %key) : (tensor<1x!tf_type.resource>, tensor<i64>, tensor<i64>) -> tensor<i64>
      %v = "tfl.var_handle"() {shared_name = "total"} : () -> tensor<!tf_type.resource>
      %old = "tfl.read_variable"(%v) : (tensor<!tf_type.resource>) -> tensor<i64>
      %new = tfl.add %old, %found {fused_activation_function = "NONE"} : tensor<i64>
      "tfl.assign_variable"(%v, %new) : (tensor<!tf_type.resource>, tensor<i64>) -> ()
      return %new : tensor<i64>
    }
    func.func private @start() {
      %keys = "tfl.pseudo_const"() {value = dense<[1]> : tensor<1xi64>} : () -> tensor<1xi64>
      %values = "tfl.pseudo_const"() {value = dense<[10]> : tensor<1xi64>} : () -> tensor<1xi64>
      %first = "tfl.pseudo_const"() {value = dense<100> : tensor<i64>} : () -> tensor<i64>
      %table = "tfl.hashtable"() {table_id = 1 : i32, key_dtype = i64, value_dtype = i64} : () -> tensor<1x!tf_type.resource>
      "tfl.hashtable_import"(%table, %keys, %values) : (tensor<1x!tf_type.resource>, tensor<1xi64>, tensor<1xi64>) -> ()
      %v = "tfl.var_handle"() {shared_name = "total"} : () -> tensor<!tf_type.resource>
      "tfl.assign_variable"(%v, %first) : (tensor<!tf_type.resource>, tensor<i64>) -> ()
      return
    }"#;
    let mut session = session(read_text(text));
    for (key, total) in [(1i64, 110i64), (2, 112)] {
        assert_eq!(
            run_named(&mut session, &[("%key", Tensor::scalar(key))], &["%new"]).unwrap(),
            [Tensor::scalar(total)]
        );
    }
}

#[test]
fn a_recurrent_state_lasts_between_runs_unless_it_is_fed() {
    let mut model = read_text(
        r#"func.func @main(%x: tensor<1x1xf32>, %state: tensor<1x1xf32>) -> tensor<1x1xf32> {
          %y = "tfl.rnn"(%x, %x, %x, %x, %state) : (tensor<1x1xf32>, tensor<1x1xf32>, tensor<1x1xf32>, tensor<1x1xf32>, tensor<1x1xf32>) -> tensor<1x1xf32>
          return %y : tensor<1x1xf32>
        }"#,
    );
    let cell = |value: f32| Tensor::new(&[1, 1], vec![value]).unwrap();
    let main = model.main_graph().unwrap();
    let state = model[main].inputs.pop().unwrap();
    model[state].origin = Origin::Stored;
    model[state].content = Content::Variable(cell(0.0).into());
    let mut session = session(model);
    let feeds = [("%x", cell(1.0)), ("%state", cell(50.0))];
    for (fed, expected) in [(1, 2.0), (1, 4.0), (2, 52.0), (1, 54.0)] {
        assert_eq!(run_named(&mut session, &feeds[..fed], &["%y"]).unwrap(), [cell(expected)]);
    }
}

#[test]
fn a_basic_lstm_keeps_states_that_are_variables() {
    let mut model = read_text(
        r#"!one = tensor<1x1xf32>
        func.func @main(%x: !one, %output: !one, %cell: !one) -> !one {
          %w = "tfl.pseudo_const"() {value = dense<0.0> : tensor<4x2xf32>} : () -> tensor<4x2xf32>
          %open = "tfl.pseudo_const"() {value = dense<99.0> : tensor<4xf32>} : () -> tensor<4xf32>
          %y, %next, %joined, %sums = "tfl.basic_lstm"(%x, %output, %w, %open, %cell)
            : (!one, !one, tensor<4x2xf32>, tensor<4xf32>, !one) -> (!one, !one, tensor<1x2xf32>, tensor<1x4xf32>)
          return %next : !one
        }"#,
    );
    let cell = |value: f32| Tensor::new(&[1, 1], vec![value]).unwrap();
    let main = model.main_graph().unwrap();
    for state in model[main].inputs.split_off(1) {
        model[state].origin = Origin::Stored;
        model[state].content = Content::Variable(cell(0.0).into());
    }
    let mut session = session(model);
    // With every gate open, each step adds one to the cell.
    for expected in [1.0, 2.0] {
        assert_close(&run_named(&mut session, &[("%x", cell(1.0))], &["%next"]).unwrap()[0], &cell(expected), 1e-6);
    }
}

#[test]
fn a_variable_of_the_dialect_starts_at_zero_whatever_it_is_filled_with() {
    let text = r#"func.func @main(%x: tensor<1x1xf32>) -> tensor<1x1xf32> {
      %state = "tfl.pseudo_const"() {value = dense<7.0> : tensor<1x1xf32>, tfl.is_variable} : () -> tensor<1x1xf32>
      %y = "tfl.rnn"(%x, %x, %x, %x, %state) : (tensor<1x1xf32>, tensor<1x1xf32>, tensor<1x1xf32>, tensor<1x1xf32>, tensor<1x1xf32>) -> tensor<1x1xf32>
      return %y : tensor<1x1xf32>
    }"#;
    assert_eq!(run_text(text, vec![tensor("f32", &[1, 1], "[1]")]).unwrap(), [tensor("f32", &[1, 1], "[2]")]);
}
