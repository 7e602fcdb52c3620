//! The operations of `arith`, `math`, `tensor` and `shape` that turn up among StableHLO's, mostly to compute shapes.

use anyhow::{Context, Result};

use super::attributes::declared_shape;
use super::conversion::bitcast;
use super::elementwise::{binary, select, unary};
use super::flow::pass_through;
use super::movement::dimension_size;
use crate::runtime::{Call, OpTable, Outputs, one};
use tensorscope_core::model::Attr;
use tensorscope_core::tensor::{DType, Tensor};
use tensorscope_kernels::array;
use tensorscope_kernels::math::{self, Binary, Comparison, Unary};

pub const OPS: OpTable = &[
    ("arith.addf", |call| binary(call, Binary::Add)),
    ("arith.subf", |call| binary(call, Binary::Sub)),
    ("arith.mulf", |call| binary(call, Binary::Mul)),
    ("arith.divf", |call| binary(call, Binary::Div)),
    ("arith.remf", |call| binary(call, Binary::Rem)),
    ("arith.maximumf", |call| binary(call, Binary::Max)),
    ("arith.minimumf", |call| binary(call, Binary::Min)),
    ("arith.negf", |call| unary(call, Unary::Neg)),
    ("arith.addi", |call| integers(call, Binary::Add, true)),
    ("arith.subi", |call| integers(call, Binary::Sub, true)),
    ("arith.muli", |call| integers(call, Binary::Mul, true)),
    ("arith.divsi", |call| integers(call, Binary::Div, true)),
    ("arith.divui", |call| integers(call, Binary::Div, false)),
    ("arith.floordivsi", |call| integers(call, Binary::FloorDiv, true)),
    ("arith.remsi", |call| integers(call, Binary::Rem, true)),
    ("arith.remui", |call| integers(call, Binary::Rem, false)),
    ("arith.maxsi", |call| integers(call, Binary::Max, true)),
    ("arith.maxui", |call| integers(call, Binary::Max, false)),
    ("arith.minsi", |call| integers(call, Binary::Min, true)),
    ("arith.minui", |call| integers(call, Binary::Min, false)),
    ("arith.andi", |call| binary(call, Binary::And)),
    ("arith.ori", |call| binary(call, Binary::Or)),
    ("arith.xori", |call| binary(call, Binary::Xor)),
    ("arith.shli", |call| binary(call, Binary::ShiftLeft)),
    ("arith.shrsi", |call| binary(call, Binary::ShiftRightArithmetic)),
    ("arith.shrui", |call| binary(call, Binary::ShiftRightLogical)),
    ("arith.cmpi", compare_integers),
    ("arith.select", select),
    ("arith.extf", convert_floats),
    ("arith.fptosi", convert_floats),
    ("arith.extsi", |call| convert_integers(call, true)),
    ("arith.extui", |call| convert_integers(call, false)),
    ("arith.trunci", |call| convert_integers(call, true)),
    ("arith.index_cast", |call| convert_integers(call, true)),
    ("arith.index_castui", |call| convert_integers(call, false)),
    ("arith.sitofp", |call| convert_integers(call, true)),
    ("arith.uitofp", |call| convert_integers(call, false)),
    ("arith.bitcast", |call| one(bitcast(call.input(0)?, call.output_dtype(0)?)?)),
    ("math.absf", |call| unary(call, Unary::Abs)),
    ("math.absi", |call| unary(call, Unary::Abs)),
    ("math.atan2", |call| binary(call, Binary::Atan2)),
    ("math.ceil", |call| unary(call, Unary::Ceil)),
    ("math.cos", |call| unary(call, Unary::Cos)),
    ("math.erf", |call| unary(call, Unary::Erf)),
    ("math.exp", |call| unary(call, Unary::Exp)),
    ("math.expm1", |call| unary(call, Unary::Expm1)),
    ("math.floor", |call| unary(call, Unary::Floor)),
    ("math.log", |call| unary(call, Unary::Log)),
    ("math.log1p", |call| unary(call, Unary::Log1p)),
    ("math.powf", |call| binary(call, Binary::Pow)),
    ("math.round", |call| unary(call, Unary::RoundAway)),
    ("math.roundeven", |call| unary(call, Unary::RoundEven)),
    ("math.rsqrt", |call| unary(call, Unary::Rsqrt)),
    ("math.sin", |call| unary(call, Unary::Sin)),
    ("math.sqrt", |call| unary(call, Unary::Sqrt)),
    ("math.tan", |call| unary(call, Unary::Tan)),
    ("math.tanh", |call| unary(call, Unary::Tanh)),
    ("tensor.cast", pass_through),
    ("tensor.dim", |call| dimension_size(call, call.input(1)?.item()?)),
    ("tensor.extract", |call| {
        let position = call.inputs_from(1)?.into_iter().map(Tensor::item).collect::<Result<Vec<i64>>>()?;
        one(array::slice_signed(call.input(0)?, &position, &vec![1; position.len()])?.reshaped(&[])?)
    }),
    ("tensor.from_elements", |call| one(array::stack(&call.inputs_from(0)?, 0)?.reshaped(&declared_shape(call, 0)?)?)),
    ("shape.shape_of", |call| {
        let shape = call.input(0)?.shape();
        one(array::index_tensor(shape, &[shape.len()], DType::I64)?)
    }),
];

fn convert_floats(call: &mut Call) -> Result<Outputs> {
    one(call.input(0)?.cast(call.output_dtype(0)?)?)
}

/// These dialects' integers have no sign of their own: each operation says how it reads them.
fn read_integers(input: &Tensor, is_signed: bool) -> Result<Tensor> {
    match input.dtype() {
        DType::Bool if is_signed => math::unary(Unary::Neg, &input.cast(DType::I8)?),
        DType::Bool => input.cast(DType::U8),
        dtype => {
            let name = format!("{}{}", if is_signed { 'i' } else { 'u' }, dtype.bits());
            let read_as = DType::from_name(&name).filter(|_| dtype.is_integer());
            input.cast(read_as.with_context(|| format!("expected integers, got {}", input.summary()))?)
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
    let is_meant = |(number, (name, _)): &(i64, (&str, _))| {
        predicate.as_str() == Some(name) || predicate.as_int() == Some(*number)
    };
    let (_, (name, comparison)) = (0..).zip(PREDICATES).find(is_meant).context("the predicate is not known")?;
    let [left, right] = call.inputs()?.map(|input| read_integers(input, name.starts_with('s')));
    one(math::compare(comparison, &left?, &right?)?)
}
