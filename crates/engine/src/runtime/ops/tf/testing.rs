//! Two ways to test an operator: as a line of text, and on arbitrary inputs.
//!
//! A line is `Op key=value | inputs -> outputs`. Tensors read `f32 2x2 [1, 2, 3, 4]`, or `f32 - [1]` for a scalar, and
//! semicolons separate them. An output of `!text` is an error that holds that text.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use fastrand::Rng;

use crate::runtime::call::{Isolated, Operand};
use crate::runtime::{Call, OpTable};
use crate::testing::OpTest;
use tensorscope_core::model::catalogue::tensorflow::{ArgumentType, signature};
use tensorscope_core::model::{Attr, Attrs, Format, Graph, GraphKind, Model, Node, Operator, Origin, Value};
use tensorscope_core::tensor::{DType, Shape, Tensor, ValueType, alloc};
use tensorscope_core::testing::{assert_close, tensor};

fn parse_tensors(text: &str) -> Vec<Tensor> {
    let parse = |text: &str| {
        let [dtype, shape, values] = text.trim().splitn(3, ' ').collect::<Vec<_>>().try_into().unwrap();
        tensor(dtype, &shape.split('x').filter_map(|size| size.parse().ok()).collect::<Vec<_>>(), values)
    };
    text.split(';').map(parse).collect()
}

fn parse_attr(text: &str) -> Attr {
    match (text.parse(), DType::from_name(text), text.strip_prefix('[')) {
        (Ok(number), ..) => Attr::Int(number),
        (_, Some(dtype), _) => Attr::dtype(dtype),
        (.., Some(list)) => Attr::List(list.trim_end_matches(']').split(',').map(parse_attr).collect()),
        _ => Attr::string(text),
    }
}

/// Floats may differ in the last digits. The outputs are declared with their expected types, as in the `tf` dialect.
pub fn check_lines(lines: &str) {
    for line in lines.lines().map(str::trim).filter(|line| !line.is_empty()) {
        let (head, (inputs, outputs)) =
            line.split_once(" | ").map(|(head, rest)| (head, rest.split_once(" -> ").unwrap())).unwrap();
        let mut words = head.split(' ');
        let test = OpTest::tf(words.next().unwrap());
        let test = words
            .filter_map(|word| word.split_once('='))
            .fold(test, |test, (key, text)| test.attr(key, parse_attr(text)));
        let test = parse_tensors(inputs).into_iter().fold(test, OpTest::input);
        if let Some(message) = outputs.strip_prefix('!') {
            let error = format!("{:#}", test.run().expect_err(line));
            assert!(error.contains(message), "{line}: {error}");
            continue;
        }
        let expected = parse_tensors(outputs);
        let declare = |test: OpTest, output: &Tensor| test.output(ValueType::tensor(output.dtype(), Shape::UNRANKED));
        println!("{line}");
        for (got, expected) in expected.iter().fold(test, declare).run().unwrap().iter().zip(&expected) {
            if expected.dtype().is_float() || expected.dtype().is_complex() {
                assert_close(got, expected, 1e-6)
            } else {
                assert_eq!(got, expected)
            }
        }
    }
}

fn arbitrary_integer(rng: &mut Rng) -> i64 {
    if rng.u8(..12) == 0 { rng.choice([i64::MIN, i64::MAX, 1 << 31, 1 << 62, -1, -2]).unwrap() } else { rng.i64(0..4) }
}

/// Inputs share a type and a size so often that many get past the first checks.
fn arbitrary_tensor(rng: &mut Rng, usual_type: DType, usual_size: usize) -> Tensor {
    let rank = rng.choice([0, 0, 0, 1, 1, 1, 2, 2, 3, 4, 4]).unwrap();
    let mut shape: Vec<usize> = (0..rank).map(|_| if rng.bool() { usual_size } else { rng.usize(0..4) }).collect();
    if shape.contains(&0) && rng.u8(..4) == 0 {
        shape.insert(rng.usize(0..=rank), 1 << 40);
    }
    let dtype = if rng.u8(..4) > 0 { usual_type } else { DType::I64 };
    let values = Tensor::new(&shape, (0..shape.iter().product()).map(|_| arbitrary_integer(rng)).collect()).unwrap();
    values.cast(dtype).or_else(|_| Tensor::zeros(dtype, &shape)).unwrap()
}

/// As many as the operator takes, mostly of the types that it takes.
fn arbitrary_inputs(rng: &mut Rng, name: &str, usual_type: DType, usual_size: usize) -> Vec<Tensor> {
    let Some(signature) = signature(name) else {
        return (0..rng.usize(1..8)).map(|_| arbitrary_tensor(rng, usual_type, usual_size)).collect();
    };
    let mut inputs = Vec::new();
    for argument in &signature.inputs {
        let dtype = match &argument.ty {
            ArgumentType::Fixed(ty) => ty.dtype.unwrap(),
            ArgumentType::Attr(key) if key != "T" && rng.bool() => DType::I64,
            _ => usual_type,
        };
        let count = if argument.is_list() { rng.usize(0..3) } else { 1 };
        inputs.extend((0..count).map(|_| arbitrary_tensor(rng, dtype, usual_size)));
    }
    inputs
}

/// Every operator gets them all, and reads those that it knows.
fn arbitrary_attrs(rng: &mut Rng) -> Attrs {
    const NUMBERS: &str = "axis batch_dims batch_dim seq_dim block_size concat_dim k seed keep_dims begin_mask \
        end_mask ellipsis_mask new_axis_mask shrink_axis_mask reverse full_matrices beam_width depth_radius width \
        precision window_size stride num_buckets hash_key hashed_output pad_width preserve_short_sequences maxsplit \
        summarize batched_input is_training transpose_a transpose_b Ncontext_sparse Ncontext_dense";
    const WINDOWS: &str = "strides ksize ksizes dilations";
    const CHOICES: &str = "mode=REFLECT|SCALED|MIN_FIRST padding=SAME|VALID data_format=NHWC|NHWC|NCHW \
        row_partition_types=[ROW_SPLITS]|[FIRST_DIM_SIZE,VALUE_ROWIDS] set_operation=union|a-b input_order=RS|D \
        interpolation=NEAREST|BILINEAR input_encoding=utf8|utf16 output_encoding=utf8 ngram_widths=[1,3] \
        separator=- left_pad=< right_pad=> equation=ab,bc->ac|aa->a";
    let mut attrs = Attrs::default();
    for key in NUMBERS.split_whitespace() {
        attrs.push(key, Attr::Int(if rng.bool() { 0 } else { arbitrary_integer(rng) }));
    }
    for key in WINDOWS.split_whitespace() {
        attrs.push(key, Attr::ints([1, 1, if rng.bool() { 1 } else { arbitrary_integer(rng) }, 1]));
    }
    for (key, choices) in CHOICES.split_whitespace().filter_map(|entry| entry.split_once('=')) {
        attrs.push(key, parse_attr(rng.choice(choices.split('|').collect::<Vec<_>>()).unwrap()));
    }
    attrs
}

/// Runs each operator on random operands. It may refuse them, but must not panic.
pub fn check_no_panic(families: &[OpTable]) {
    let mut rng = Rng::with_seed(1);
    let mut panics = Vec::new();
    let attrs: Vec<Attrs> = (0..32).map(|_| arbitrary_attrs(&mut rng)).collect();
    for op in families.iter().copied().flatten() {
        let name = op.name;
        let Some(adapter) = op.adapter() else { continue };
        for _ in 0..40 {
            let dtype =
                rng.choice([DType::I64, DType::F32, DType::F32, *rng.clone().choice(DType::ALL).unwrap()]).unwrap();
            let mut model = Model::new(Format::GraphDef);
            let graph = model.add_graph(Graph::new("main", GraphKind::TopLevel));
            let mut node = Node::new(graph, name, Operator::tensorflow(name));
            node.attrs = rng.choice(&attrs).unwrap().clone();
            let id = model.add_node(node);
            let ty = Arc::new(ValueType::tensor(dtype, Shape::UNRANKED));
            for _ in 0..rng.usize(1..4) {
                _ = model.add_output(id, "output", ty.clone());
            }
            let value = model.add_value(Value::new(graph, "input", Origin::Argument, ty));
            let size = rng.usize(1..3);
            let inputs = arbitrary_inputs(&mut rng, name, dtype, size);
            let operands: Vec<_> = inputs.iter().map(|tensor| Some(Operand::data(value, tensor.clone()))).collect();
            let mut host = Isolated::default();
            let mut call = Call { model: &model, id, node: &model[id], op, operands: &operands, host: &mut host };
            if catch_unwind(AssertUnwindSafe(|| alloc::with_allowance(1 << 20, || adapter(&mut call)))).is_err() {
                panics.push(format!("{name} on {inputs:?}"));
                break;
            }
        }
    }
    assert!(panics.is_empty(), "{}", panics.join("\n"));
}
