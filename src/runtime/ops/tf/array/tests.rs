//! Operators as lines of text, and all of them on arbitrary inputs.
//!
//! A line is `Op key=value | inputs -> outputs`. Tensors read `f32 2x2 [1, 2, 3, 4]`, or `f32 - [1]` for a scalar, and
//! semicolons separate them. An output of `!text` is an error that holds that text.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use anyhow::{Result, bail};
use fastrand::Rng;

use crate::model::{Attr, Format, Graph, GraphId, GraphKind, Model, Node, NodeId, Operator, Origin, Value};
use crate::runtime::call::{Host, Operand};
use crate::runtime::state::State;
use crate::runtime::{Call, OpTable};
use crate::tensor::{DType, Shape, Tensor, ValueType, alloc};
use crate::testing::{OpTest, assert_close, tensor};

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
            match expected.dtype().is_float() || expected.dtype().is_complex() {
                true => assert_close(got, expected, 1e-6),
                false => assert_eq!(got, expected),
            }
        }
    }
}

#[derive(Default)]
struct BareHost(State, Option<Arc<dyn Any + Send + Sync>>);

impl Host for BareHost {
    fn invoke(&mut self, _: GraphId, _: Vec<Tensor>) -> Result<Vec<Tensor>> {
        bail!("there are no functions")
    }

    fn state(&mut self) -> &mut State {
        &mut self.0
    }

    fn prepared(&mut self, _: NodeId) -> &mut Option<Arc<dyn Any + Send + Sync>> {
        &mut self.1
    }
}

fn arbitrary_integer(rng: &mut Rng) -> i64 {
    if rng.u8(..12) == 0 { rng.choice([i64::MIN, i64::MAX, 1 << 31, 1 << 62, -1, -2]).unwrap() } else { rng.i64(0..4) }
}

/// Inputs share a type and a size so often that many get past the first checks.
fn arbitrary_tensor(rng: &mut Rng, usual_type: DType, usual_size: usize) -> Tensor {
    let rank = rng.choice([0, 0, 1, 1, 1, 2, 2, 3, 4]).unwrap();
    let mut shape: Vec<usize> = (0..rank).map(|_| if rng.bool() { usual_size } else { rng.usize(0..4) }).collect();
    if shape.contains(&0) && rng.u8(..4) == 0 {
        shape.insert(rng.usize(0..=rank), 1 << 40);
    }
    let dtype = if rng.bool() { usual_type } else { DType::I64 };
    let values = Tensor::new(&shape, (0..shape.iter().product()).map(|_| arbitrary_integer(rng)).collect()).unwrap();
    values.cast(dtype).or_else(|_| Tensor::zeros(dtype, &shape)).unwrap()
}

/// Runs each operator on random operands. It may refuse them, but must not panic.
pub fn check_no_panic(families: &[OpTable]) {
    const NUMBERS: &str = "axis batch_dims batch_dim seq_dim block_size concat_dim k seed keep_dims begin_mask \
        end_mask ellipsis_mask new_axis_mask shrink_axis_mask reverse full_matrices";
    let (mut rng, mut panics) = (Rng::with_seed(1), Vec::new());
    for &(name, adapter) in families.iter().copied().flatten() {
        for _ in 0..60 {
            let dtype =
                rng.choice([DType::I64, DType::F32, DType::F32, *rng.clone().choice(DType::ALL).unwrap()]).unwrap();
            let mut model = Model::new(Format::GraphDef);
            let graph = model.add_graph(Graph::new("main", GraphKind::TopLevel));
            let mut node = Node::new(graph, name, Operator::tensorflow(name));
            for key in NUMBERS.split_whitespace() {
                node.attrs.push(key, Attr::Int(if rng.bool() { 0 } else { arbitrary_integer(&mut rng) }));
            }
            node.attrs.push("mode", parse_attr("REFLECT"));
            node.attrs.push(
                "row_partition_types",
                parse_attr(rng.choice(["[ROW_SPLITS]", "[FIRST_DIM_SIZE,VALUE_ROWIDS]"]).unwrap()),
            );
            let (id, ty) = (model.add_node(node), Arc::new(ValueType::tensor(dtype, Shape::UNRANKED)));
            (0..rng.usize(1..4)).for_each(|_| _ = model.add_output(id, "output", ty.clone()));
            let (value, size) = (model.add_value(Value::new(graph, "input", Origin::Argument, ty)), rng.usize(1..3));
            let inputs: Vec<Tensor> = (0..rng.usize(1..8)).map(|_| arbitrary_tensor(&mut rng, dtype, size)).collect();
            let operands: Vec<_> =
                inputs.iter().map(|tensor| Some(Operand { value, tensor: tensor.clone(), constant: false })).collect();
            let mut host = BareHost::default();
            let mut call = Call { model: &model, id, node: &model[id], operands: &operands, host: &mut host };
            if catch_unwind(AssertUnwindSafe(|| alloc::with_allowance(1 << 20, || adapter(&mut call)))).is_err() {
                panics.push(format!("{name} on {inputs:?}"));
                break;
            }
        }
    }
    assert!(panics.is_empty(), "{}", panics.join("\n"));
}

#[test]
fn no_operands_cause_a_panic() {
    check_no_panic(super::FAMILIES);
}

#[test]
fn shapes_and_layouts() {
    check_lines(
        r#"
        Shape | f32 2x0 [] -> i64 2 [2, 0]
        Reshape | u8 2x0 []; i32 2 [0, -1] -> u8 0x2 []
        Reshape | u8 3 [1, 2, 3]; i32 2 [2, -1] -> !3 elements cannot take the shape [2, -1]
        Bitcast | u8 2 [1, 1] -> u16 - [257]
        CheckNumerics message=logits | f32 2 [1, "nan"] -> !element 1 is NaN: "logits"
        Range | f32 - [0]; f32 - [0.3]; f32 - [0.1] -> f32 3 [0, 0.1, 0.2]
        Range | i32 - [3]; i32 - [0]; i32 - [1] -> !do not lead from 3 to 0
        OneHot axis=0 | i32 2 [1, -1]; i32 - [2]; u8 - [9]; u8 - [0] -> u8 2x2 [0, 0, 9, 0]
        StridedSlice end_mask=1 | i8 4 [1, 2, 3, 4]; i32 1 [-1]; i32 1 [0]; i32 1 [-2] -> i8 2 [4, 2]
        StridedSlice ellipsis_mask=1 shrink_axis_mask=2 | i8 2x2 [1, 2, 3, 4]; i32 2 [0, -1]; i32 2 [0, 0]; i32 2 [1, 1] -> i8 2 [2, 4]
        MirrorPad mode=REFLECT | i8 3 [1, 2, 3]; i32 1x2 [2, 1] -> i8 6 [3, 2, 1, 2, 3, 2]
        MirrorPad mode=SYMMETRIC | i8 2 [1, 2]; i32 1x2 [2, 1] -> i8 5 [2, 1, 1, 2, 2]
        Roll | i8 3 [1, 2, 3]; i32 2 [2, -7]; i32 2 [0, -1] -> i8 3 [3, 1, 2]
        SplitV | string 3 ["a", "b", "c"]; i32 2 [-1, 1]; i32 - [0] -> string 2 ["a", "b"]; string 1 ["c"]
        SpaceToBatchND | i8 1x3 [1, 2, 3]; i32 1 [2]; i32 1x2 [1, 0] -> i8 2x2 [0, 2, 1, 3]
        BatchToSpaceND | i8 2x2 [0, 2, 1, 3]; i32 1 [2]; i32 1x2 [1, 0] -> i8 1x3 [1, 2, 3]
        MatrixDiagPartV3 | i8 2x2 [1, 2, 3, 4]; i32 2 [-1, 1]; i8 - [9] -> i8 3x2 [9, 2, 1, 4, 3, 9]
        MatrixDiagV3 | i8 2x1 [1, 2]; i32 2 [0, 1]; i32 - [-1]; i32 - [-1]; i8 - [9] -> i8 1x1 [2]
        "#,
    );
}

#[test]
fn indexing() {
    check_lines(
        r#"
        GatherV2 batch_dims=1 | i8 2x2 [1, 2, 3, 4]; i32 2 [1, 0]; i32 - [1] -> i8 2 [2, 3]
        GatherV2 | i8 2 [1, 2]; i32 - [-1]; i32 - [0] -> !the index -1 is not in [0, 2)
        GatherNd bad_indices_policy=IGNORE | i8 2 [1, 2]; i32 2x1 [5, 1] -> i8 2 [0, 2]
        ScatterNd | i32 3x1 [1, 0, 1]; f32 3 [1, 2, 3]; i32 1 [3] -> f32 3 [2, 4, 0]
        Select | bool 2 [true, false]; i8 2x2 [1, 2, 3, 4]; i8 2x2 [5, 6, 7, 8] -> i8 2x2 [1, 2, 7, 8]
        Where | f32 2x2 [0, "nan", -0.0, 1] -> i64 2x2 [0, 1, 1, 1]
        DynamicStitch | i32 2 [1, 0]; i32 - [1]; i8 2 [1, 2]; i8 - [3] -> i8 2 [2, 3]
        Unique | f32 4 [0, "nan", -0.0, "nan"] -> f32 3 [0, "nan", "nan"]; i32 4 [0, 1, 0, 2]
        "#,
    );
}

#[test]
fn sparse_and_ragged_tensors() {
    check_lines(
        r#"
        SparseToDense | i32 2 [1, 0]; i32 1 [2]; i8 - [1]; i8 - [0] -> !out of order
        SparseReorder | i64 1x1 [2]; i8 1 [1]; i64 1 [2] -> !the index [2] lies outside the shape [2]
        SparseFillEmptyRows | i64 1x2 [1, 1]; i8 1 [5]; i64 2 [2, 2]; i8 - [9] -> i64 2x2 [0, 0, 1, 1]; i8 2 [9, 5]; bool 2 [true, false]; i64 1 [1]
        SparseReduceMax | i64 2x2 [0, 0, 0, 1]; i32 2 [-3, -2]; i64 2 [2, 3]; i32 - [1] -> i32 2 [-2, 0]
        SparseTensorDenseMatMul adjoint_a=1 | i64 1x2 [0, 1]; f32 1 [2]; i64 2 [1, 2]; f32 1x1 [3] -> f32 2x1 [0, 6]
        RaggedRange | i32 2 [0, 5]; i32 - [2]; i32 - [1] -> i64 3 [0, 2, 2]; i32 2 [0, 1]
        RaggedGather | i64 3 [0, 1, 3]; i8 3 [1, 2, 3]; i32 2 [1, 0] -> i64 3 [0, 2, 3]; i8 3 [2, 3, 1]
        RaggedTensorToTensor row_partition_types=[ROW_SPLITS] | i32 2 [3, -1]; i8 3 [1, 2, 3]; i8 - [9]; i64 3 [0, 1, 3] -> i8 3x2 [1, 9, 2, 3, 9, 9]
        "#,
    );
}
