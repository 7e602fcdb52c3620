//! Single operators against the results of LiteRT's reference kernels, and models that need a graph around them.

use std::sync::Arc;

use anyhow::Result;
use serde_json::Value as Json;

use crate::testing::{OpTest, read_text, run_named, run_text, session};
use tensorscope_core::model::{Attr, Content, Origin, Vocabulary};
use tensorscope_core::tensor::{Complex64, DType, Granularity, Quantization, Shape, Tensor, ValueType};
use tensorscope_core::testing::{assert_close, tensor};

/// A row is a type, a shape and values; then any scales, zero point and axis.
fn typed(row: &Json) -> (Tensor, ValueType) {
    let shape: Vec<usize> = serde_json::from_value(row[1].clone()).unwrap();
    let tensor = tensor(row[0].as_str().unwrap(), &shape, &row[2].to_string());
    let quantization = row.get(3).map(|scales| {
        let scales: Vec<f64> = serde_json::from_value(scales.clone()).unwrap();
        let granularity = Granularity::Axis(row[5].as_u64().unwrap() as usize);
        let zero_points = vec![row[4].as_i64().unwrap()];
        Arc::new(Quantization { scales, zero_points, granularity, storage_range: None })
    });
    let ty = ValueType { quantization, ..ValueType::tensor(tensor.dtype(), Shape::fixed(&shape)) };
    (tensor, ty)
}

fn attr(value: &Json) -> Attr {
    match value {
        Json::Bool(value) => Attr::Bool(*value),
        Json::String(name) => Attr::Enum(name.into()),
        Json::Array(items) => Attr::List(items.iter().map(attr).collect()),
        number => number.as_i64().map_or_else(|| Attr::Float(number.as_f64().unwrap() as f32), Attr::Int),
    }
}

/// A case is an operator, its attributes, inputs, outputs and intermediates. Gives the results and the expected ones.
fn run_case(line: &str) -> (Result<Vec<Tensor>>, Vec<Tensor>) {
    let case: Json = serde_json::from_str(line).unwrap();
    let rows = |index: usize| case[index].as_array().unwrap().iter();
    let mut test = OpTest::new(Vocabulary::Tflite, case[0].as_str().unwrap());
    for (key, value) in case[1].as_object().unwrap() {
        test = test.attr(key, attr(value));
    }
    for row in rows(2) {
        test = match (!row.is_null()).then(|| typed(row)) {
            Some((tensor, ty)) => test.typed_input(tensor, ty),
            None => test.absent_input(),
        };
    }
    test = rows(3).fold(test, |test, row| test.output(typed(row).1));
    let intermediates = rows(4).map(|row| Attr::Type(Arc::new(typed(row).1))).collect();
    (test.attr("intermediates", Attr::List(intermediates)).run(), rows(3).map(|row| typed(row).0).collect())
}

/// Floats may differ by rounding; all else must be equal.
fn agrees(got: &Tensor, expected: &Tensor) -> bool {
    let is_close = || {
        let [got, expected] = [got, expected].map(|tensor| tensor.values::<Complex64>().unwrap());
        let close = |(a, b): (&Complex64, &Complex64)| {
            a == b || a.is_nan() && b.is_nan() || b.is_finite() && (a - b).norm() <= 2e-5 * (1.0 + b.norm())
        };
        got.iter().zip(&*expected).all(close)
    };
    got == expected
        || got.summary() == expected.summary() && matches!(got.dtype(), DType::F32 | DType::C64) && is_close()
}

#[test]
fn operators_agree_with_the_reference_kernels() {
    let failure = |(index, line): (usize, &str)| match run_case(line) {
        (Ok(got), expected) if got.iter().zip(&expected).all(|(got, expected)| agrees(got, expected)) => None,
        (got, expected) => Some(format!("line {}: {got:?}, expected {expected:?}", index + 1)),
    };
    let failures: Vec<String> = include_str!("cases.jsonl").lines().enumerate().filter_map(failure).collect();
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

/// Quotients far out of range, the order of 16-bit values, an activation on plain integers, and a sum of `u16`.
#[test]
fn corner_cases_hold() {
    let cases = [
        r#"["DIV",{},[["i8",[4],[100,-100,1,0],[0.03],0,0],["i8",[4],[1,1,1,99],[0.03],0,0]],[["i8",[4],[127,-128,17,0],[0.06],0,0]],[]]"#,
        r#"["LESS",{},[["i16",[2],[10,10],[0.25],0,0],["i16",[2],[6,11],[0.5],0,0]],[["bool",[2],[false,true]]],[]]"#,
        r#"["ADD",{"fused_activation_function":"RELU6"},[["i32",[3],[-4,2,9]],["i32",[],[1]]],[["i32",[3],[0,3,6]]],[]]"#,
        r#"["ADD",{},[["u16",[1],[40000],[1],0,0],["u16",[1],[9000],[1],0,0]],[["u16",[1],[49000],[1],0,0]],[]]"#,
    ];
    for line in cases {
        let (got, expected) = run_case(line);
        assert_eq!(got.unwrap(), expected, "{line}");
    }
}

#[test]
fn what_has_no_right_result_is_refused() {
    let cases = [
        (r#"["RSQRT",{},[["i8",[1],[-3],[0.5],0,0]],[["i8",[0],[],[0.5],0,0]],[]]"#, "negative value -1.5"),
        (r#"["RELU",{},[["i8",[1],[3],[0.5],0,0]],[["i8",[0],[]]],[]]"#, "must be quantized"),
        (r#"["DIV",{},[["u8",[1],[3],[0.5],0,0],["u8",[1],[7],[0.5],7,0]],[["u8",[0],[],[1],0,0]],[]]"#, "by zero"),
        (r#"["SOFTMAX",{"beta":1},[["i8",[1],[3],[0.5],0,0]],[["i8",[0],[],[0.5],0,0]],[]]"#, "needs the scale"),
        (r#"["GATHER",{},[["f32",[1],[3]],["i32",[],[-1]]],[["f32",[0],[]]],[]]"#, "-1"),
        (r#"["MUL",{"fused_activation_function":"SIGN_BIT"},[["f32",[],[1]],["f32",[],[1]]],[],[]]"#, "SIGN_BIT"),
        (
            r#"["ADD",{},[["i8",[],[1],[1],0,0],["i16",[],[9000],[1],0,0]],[["i8",[],[0],[1],0,0]],[]]"#,
            "mix i8 and i16",
        ),
        (r#"["CUMSUM",{},[["i8",[1],[1],[1],3,0],["i32",[],[0]]],[],[]]"#, "no quantized form"),
        (
            r#"["SVDF",{"rank":1,"fused_activation_function":"TANH"},[["i8",[1,1],[1],[1],0,0],["i8",[1,1],[1],[1],0,0],
                ["i16",[1,1],[1],[1],0,0],null,["i16",[1,1],[0],[1],0,0]],[["i8",[],[0],[1],0,0]],[]]"#,
            "TANH has no quantized form",
        ),
    ];
    for (line, cause) in cases {
        let error = format!("{:#}", run_case(line).0.unwrap_err());
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn blocks_of_weights_have_scales_of_their_own() {
    let weights = tensor("i4", &[1, 4], "[1, 2, 3, -4]");
    let granularity = Granularity::Blocks(vec![1, 2]);
    let blocks = Quantization { scales: vec![0.5, 2.0], zero_points: vec![0], granularity, storage_range: None };
    let ty = ValueType { quantization: Some(Arc::new(blocks)), ..ValueType::tensor(DType::I4, Shape::fixed(&[1, 4])) };
    // The layer first rounds its input to 256 levels, which here are the whole numbers.
    let cases = [
        ("FULLY_CONNECTED", tensor("f32", &[1, 4], "[0, 255, 1.25, 2]"), tensor("f32", &[1, 1], "[245]")),
        ("EMBEDDING_LOOKUP", tensor("i32", &[1], "[0]"), tensor("f32", &[1, 4], "[0.5, 1, 6, -8]")),
    ];
    for (name, input, expected) in cases {
        let test = OpTest::new(Vocabulary::Tflite, name).input(input).typed_input(weights.clone(), ty.clone());
        assert_eq!(test.output(ValueType::tensor(DType::F32, Shape::default())).run().unwrap(), [expected], "{name}");
    }
}

#[test]
fn skip_grams_that_cannot_be_completed_take_no_time() {
    let words = ["a"; 64].join(" ");
    let test = OpTest::new(Vocabulary::Tflite, "SKIP_GRAM").input(Tensor::scalar_string(words.clone()));
    let grams = test.attr("ngram_size", Attr::Int(64)).attr("max_skip_size", Attr::Int(64)).run().unwrap();
    assert_eq!(grams[0].strings().unwrap(), [words]);
}

#[test]
fn the_debugger_probe_gives_errors_and_fails_beyond_its_tolerance() {
    let case = |tolerance: f32| {
        let operands = r#"[["i8",[2],[4,6],[0.5],2,0],["f32",[2],[1,3]]],[["f32",[2],[0,-1]]]"#;
        run_case(&format!(r#"["NumericVerify",{{"tolerance":{tolerance},"log_if_failed":true}},{operands},[]]"#))
    };
    let (got, expected) = case(2.5);
    assert_eq!(got.unwrap(), expected);
    assert!(format!("{:#}", case(1.5).0.unwrap_err()).contains("differ by 2 steps"));
}

#[test]
fn a_transposed_convolution_takes_its_options_from_a_structure() {
    let result = OpTest::new(Vocabulary::Tflite, "Convolution2DTransposeBias")
        .attr("custom_options", Attr::string("\x01\0\0\0\x02\0\0\0\x01\0\0\0"))
        .input(tensor("f32", &[1, 1, 2, 1], "[1, 2]"))
        .input(tensor("f32", &[1, 1, 2, 1], "[10, 100]"))
        .input(tensor("f32", &[1], "[1]"));
    assert_eq!(result.run().unwrap(), [tensor("f32", &[1, 1, 4, 1], "[11, 101, 21, 201]")]);
}

#[test]
fn regions_loop_and_branch() {
    let text = r#"func.func @main(%n: tensor<i32>) -> tensor<i32> {
      %one = "tfl.pseudo_const"() {value = dense<1> : tensor<i32>} : () -> tensor<i32>
      %power = "tfl.while"(%one) ({
      ^bb0(%x: tensor<i32>):
        %more = tfl.less(%x, %n) : (tensor<i32>, tensor<i32>) -> tensor<i1>
        "tfl.yield"(%more) : (tensor<i1>) -> ()
      }, {
      ^bb0(%x: tensor<i32>):
        %twice = tfl.add %x, %x {fused_activation_function = "NONE"} : tensor<i32>
        "tfl.yield"(%twice) : (tensor<i32>) -> ()
      }) : (tensor<i32>) -> tensor<i32>
      %exact = "tfl.equal"(%power, %n) : (tensor<i32>, tensor<i32>) -> tensor<i1>
      %result = "tfl.if"(%exact) ({
        "tfl.yield"(%one) : (tensor<i32>) -> ()
      }, {
        "tfl.yield"(%power) : (tensor<i32>) -> ()
      }) : (tensor<i1>) -> tensor<i32>
      return %result : tensor<i32>
    }"#;
    for (input, expected) in [(5, 8), (16, 1)] {
        assert_eq!(run_text(text, vec![Tensor::scalar(input)]).unwrap(), [Tensor::scalar(expected)]);
    }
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
    (model[state].origin, model[state].content) = (Origin::Stored, Content::Variable(cell(0.0).into()));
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
        (model[state].origin, model[state].content) = (Origin::Stored, Content::Variable(cell(0.0).into()));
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
