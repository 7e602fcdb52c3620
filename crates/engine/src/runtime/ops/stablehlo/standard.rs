//! The operations of `arith`, `math`, `tensor` and `shape` that turn up among StableHLO's, mostly to compute shapes.

use anyhow::{Context, Result, ensure};

use super::attributes::declared_shape;
use super::conversion::bitcast;
use super::elementwise::{binary_op, select, unary_op};
use super::flow::pass_through;
use super::movement::dimension_size;
use crate::runtime::role::{Function, Measure};
use crate::runtime::{Call, Op, OpTable, Outputs, Role, one};
use tensorscope_core::model::Attr;
use tensorscope_core::tensor::{DType, Tensor};
use tensorscope_kernels::array;
use tensorscope_kernels::math::{self, Binary, Comparison, Unary};

pub const OPS: OpTable = &[
    binary_op("arith.addf", Binary::Add),
    binary_op("arith.subf", Binary::Sub),
    binary_op("arith.mulf", Binary::Mul),
    binary_op("arith.divf", Binary::Div),
    binary_op("arith.remf", Binary::Rem),
    binary_op("arith.maximumf", Binary::Max),
    binary_op("arith.minimumf", Binary::Min),
    unary_op("arith.negf", Unary::Neg),
    Op::new("arith.addi", |call| integers(call, Binary::Add, true)).role(Role::binary(Binary::Add)),
    Op::new("arith.subi", |call| integers(call, Binary::Sub, true)).role(Role::binary(Binary::Sub)),
    Op::new("arith.muli", |call| integers(call, Binary::Mul, true)).role(Role::binary(Binary::Mul)),
    Op::new("arith.divsi", |call| integers(call, Binary::Div, true)).role(Role::binary(Binary::Div)),
    Op::new("arith.divui", |call| integers(call, Binary::Div, false)).role(Role::binary(Binary::Div)),
    Op::new("arith.floordivsi", |call| integers(call, Binary::FloorDiv, true)).role(Role::binary(Binary::FloorDiv)),
    Op::new("arith.remsi", |call| integers(call, Binary::Rem, true)).role(Role::binary(Binary::Rem)),
    Op::new("arith.remui", |call| integers(call, Binary::Rem, false)).role(Role::binary(Binary::Rem)),
    Op::new("arith.maxsi", |call| integers(call, Binary::Max, true)).role(Role::binary(Binary::Max)),
    Op::new("arith.maxui", |call| integers(call, Binary::Max, false)).role(Role::binary(Binary::Max)),
    Op::new("arith.minsi", |call| integers(call, Binary::Min, true)).role(Role::binary(Binary::Min)),
    Op::new("arith.minui", |call| integers(call, Binary::Min, false)).role(Role::binary(Binary::Min)),
    binary_op("arith.andi", Binary::And),
    binary_op("arith.ori", Binary::Or),
    binary_op("arith.xori", Binary::Xor),
    binary_op("arith.shli", Binary::ShiftLeft),
    binary_op("arith.shrsi", Binary::ShiftRightArithmetic),
    binary_op("arith.shrui", Binary::ShiftRightLogical),
    Op::new("arith.cmpi", compare_integers).role(Role::Elementwise(Function::Other)),
    Op::new("arith.select", select).role(Role::Select),
    Op::new("arith.extf", convert_floats).role(Role::Cast),
    Op::new("arith.fptosi", convert_floats).role(Role::Cast),
    Op::new("arith.extsi", |call| convert_integers(call, true)).role(Role::Cast),
    Op::new("arith.extui", |call| convert_integers(call, false)).role(Role::Cast),
    Op::new("arith.trunci", |call| convert_integers(call, true)).role(Role::Cast),
    Op::new("arith.index_cast", |call| convert_integers(call, true)).role(Role::Cast),
    Op::new("arith.index_castui", |call| convert_integers(call, false)).role(Role::Cast),
    Op::new("arith.sitofp", |call| convert_integers(call, true)).role(Role::Cast),
    Op::new("arith.uitofp", |call| convert_integers(call, false)).role(Role::Cast),
    Op::new("arith.bitcast", |call| one(bitcast(call.input(0)?, call.output_dtype(0)?)?)),
    unary_op("math.absf", Unary::Abs),
    unary_op("math.absi", Unary::Abs),
    binary_op("math.atan2", Binary::Atan2),
    unary_op("math.ceil", Unary::Ceil),
    unary_op("math.cos", Unary::Cos),
    unary_op("math.erf", Unary::Erf),
    unary_op("math.exp", Unary::Exp),
    unary_op("math.expm1", Unary::Expm1),
    unary_op("math.floor", Unary::Floor),
    unary_op("math.log", Unary::Log),
    unary_op("math.log1p", Unary::Log1p),
    binary_op("math.powf", Binary::Pow),
    unary_op("math.round", Unary::RoundAway),
    unary_op("math.roundeven", Unary::RoundEven),
    unary_op("math.rsqrt", Unary::Rsqrt),
    unary_op("math.sin", Unary::Sin),
    unary_op("math.sqrt", Unary::Sqrt),
    unary_op("math.tan", Unary::Tan),
    unary_op("math.tanh", Unary::Tanh),
    Op::new("tensor.cast", pass_through).role(Role::Reshape),
    Op::new("tensor.dim", |call| dimension_size(call, call.input(1)?.item()?)),
    Op::new("tensor.extract", |call| {
        let position = call.inputs_from(1)?.into_iter().map(Tensor::item).collect::<Result<Vec<i64>>>()?;
        one(array::slice_signed(call.input(0)?, &position, &vec![1; position.len()])?.reshaped(&[])?)
    }),
    Op::new("tensor.from_elements", |call| {
        one(array::stack(&call.inputs_from(0)?, 0)?.reshaped(&declared_shape(call, 0)?)?)
    }),
    Op::new("shape.shape_of", |call| {
        let shape = call.input(0)?.shape();
        one(array::index_tensor(shape, &[shape.len()], DType::I64)?)
    })
    .role(Role::Measure(Measure::Shape)),
];

fn convert_floats(call: &mut Call) -> Result<Outputs> {
    one(call.input(0)?.cast(call.output_dtype(0)?)?)
}

/// These dialects' integers have no sign of their own: each operation says how it reads them.
fn read_integers(input: &Tensor, is_signed: bool) -> Result<Tensor> {
    match input.dtype() {
        // A single set bit is -1 when signed.
        DType::Bool if is_signed => math::unary(Unary::Neg, &input.cast(DType::I8)?),
        DType::Bool => input.cast(DType::U8),
        dtype => {
            ensure!(dtype.is_integer(), "expected integers, got {}", input.summary());
            let name = format!("{}{}", if is_signed { 'i' } else { 'u' }, dtype.bits());
            input.cast(DType::from_name(&name).with_context(|| format!("there is no type {name}"))?)
        }
    }
}

/// Converts to the result's type; one bit keeps the lowest.
fn write_integers(call: &Call, values: &Tensor) -> Result<Outputs> {
    match call.output_dtype(0)? {
        DType::Bool => {
            one(math::binary(Binary::And, &values.cast(DType::U8)?, &Tensor::scalar(1u8))?.cast(DType::Bool)?)
        }
        dtype => one(values.cast(dtype)?),
    }
}

fn integers(call: &mut Call, function: Binary, is_signed: bool) -> Result<Outputs> {
    let [left, right] = call.inputs()?.map(|input| read_integers(input, is_signed));
    write_integers(call, &math::binary(function, &left?, &right?)?)
}

fn convert_integers(call: &mut Call, is_signed: bool) -> Result<Outputs> {
    write_integers(call, &read_integers(call.input(0)?, is_signed)?)
}

fn compare_integers(call: &mut Call) -> Result<Outputs> {
    use Comparison::*;
    /// In the order of their numbers in the generic form.
    const PREDICATES: [(&str, Comparison); 10] = [
        ("eq", Equal),
        ("ne", NotEqual),
        ("slt", Less),
        ("sle", LessEqual),
        ("sgt", Greater),
        ("sge", GreaterEqual),
        ("ult", Less),
        ("ule", LessEqual),
        ("ugt", Greater),
        ("uge", GreaterEqual),
    ];
    let predicate: &Attr = call.attr("predicate")?;
    let number = predicate.as_int().and_then(|number| usize::try_from(number).ok());
    let number = number.or_else(|| PREDICATES.iter().position(|(name, _)| predicate.as_str() == Some(name)));
    let &(name, comparison) = number.and_then(|number| PREDICATES.get(number)).context("the predicate is not known")?;
    let [left, right] = call.inputs()?.map(|input| read_integers(input, name.starts_with('s')));
    one(math::compare(comparison, &left?, &right?)?)
}
