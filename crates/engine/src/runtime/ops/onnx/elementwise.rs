//! Arithmetic, comparisons and logic, element by element.

pub const OPS: OpTable = &[
    unary("Abs", Unary::Abs),
    unary("Acos", Unary::Acos),
    unary("Acosh", Unary::Acosh),
    binary("Add", Binary::Add),
    binary("And", Binary::And),
    unary("Asin", Unary::Asin),
    unary("Asinh", Unary::Asinh),
    unary("Atan", Unary::Atan),
    unary("Atanh", Unary::Atanh),
    Op::new("BitShift", shift).role(OTHER).view(shift_role),
    binary("BitwiseAnd", Binary::And),
    unary("BitwiseNot", Unary::Not),
    binary("BitwiseOr", Binary::Or),
    binary("BitwiseXor", Binary::Xor),
    unary("Ceil", Unary::Ceil),
    unary("Cos", Unary::Cos),
    unary("Cosh", Unary::Cosh),
    binary("Div", Binary::Div),
    comparison("Equal", Comparison::Equal),
    unary("Erf", Unary::Erf),
    unary("Exp", Unary::Exp),
    unary("Expm1", Unary::Expm1),
    unary("Floor", Unary::Floor),
    comparison("Greater", Comparison::Greater),
    comparison("GreaterOrEqual", Comparison::GreaterEqual),
    Op::new("IsInf", is_infinite).role(OTHER).dtype(boolean),
    unary("IsNaN", Unary::IsNan).dtype(boolean),
    comparison("Less", Comparison::Less),
    comparison("LessOrEqual", Comparison::LessEqual),
    unary("Log", Unary::Log),
    unary("Log1p", Unary::Log1p),
    binary("Max", Binary::Max),
    Op::new("Mean", mean).role(OTHER),
    binary("Min", Binary::Min),
    Op::new("Mod", by_role).role(OTHER).view(remainder),
    binary("Mul", Binary::Mul),
    unary("Neg", Unary::Neg),
    unary("Not", Unary::Not),
    binary("Or", Binary::Or),
    Op::new("Pow", power).role(Role::binary(Binary::Pow)).shape(binary_shape),
    unary("Reciprocal", Unary::Reciprocal),
    unary("Round", Unary::RoundEven),
    unary("Sign", Unary::Sign),
    unary("Sin", Unary::Sin),
    unary("Sinh", Unary::Sinh),
    unary("Sqrt", Unary::Sqrt),
    binary("Sub", Binary::Sub),
    binary("Sum", Binary::Add),
    unary("Tan", Unary::Tan),
    Op::new("Where", select).role(Role::Select).dtype(like::<1>),
    binary("Xor", Binary::Xor),
];

pub const OTHER: Role = Role::Elementwise(Function::Other);

pub const fn unary(name: &'static str, function: Unary) -> Op {
    Op::new(name, by_role).role(Role::unary(function))
}

const fn binary(name: &'static str, function: Binary) -> Op {
    Op::new(name, by_role).role(Role::binary(function)).shape(binary_shape)
}

const fn comparison(name: &'static str, comparison: Comparison) -> Op {
    Op::new(name, by_role).role(Role::Elementwise(Function::Compare(comparison))).shape(binary_shape).dtype(boolean)
}

/// The adapter of an operator whose role says all that it does. A binary function is folded over all inputs.
pub fn by_role(call: &mut Call) -> Result<Outputs> {
    let first = call.input(0)?;
    match call.op.role_at(&call.site()) {
        Some(Role::Elementwise(Function::Unary(function))) => one(math::unary(function, first)?),
        Some(Role::Elementwise(Function::Compare(comparison))) => {
            one(math::compare(comparison, first, &right_operand(call, 1)?)?)
        }
        Some(Role::Elementwise(Function::Binary(function))) => {
            let mut result = first.clone();
            for index in 1..call.input_count() {
                result = math::binary(function, &result, &right_operand(call, index)?)?;
            }
            one(result)
        }
        _ => bail!("its attributes name no function that is known"),
    }
}

/// Before version 7, an attribute could align the right operand with any axis of the left one.
fn right_operand(call: &Call, index: usize) -> Result<Tensor> {
    let right = call.input(index)?;
    if call.node.attrs.get("axis").is_none() || !call.attr_or("broadcast", false)? {
        return Ok(right.clone());
    }
    let rank = call.input(0)?.rank();
    let mut shape = right.shape().to_vec();
    shape.resize(right.rank().max(rank - axis_attr(call.node, 0, rank)?), 1);
    right.reshaped(&shape)
}

fn binary_shape(site: &Site) -> Inferred {
    if site.attr_or("broadcast", false)? { unchanged(site) } else { shape::broadcast_all(site) }
}

fn shift_function(direction: &str, dtype: DType) -> Result<Binary> {
    match direction {
        "LEFT" => Ok(Binary::ShiftLeft),
        "RIGHT" if dtype.is_signed_integer() => Ok(Binary::ShiftRightArithmetic),
        "RIGHT" => Ok(Binary::ShiftRightLogical),
        other => bail!("the direction {other:?} is unknown"),
    }
}

fn shift(call: &mut Call) -> Result<Outputs> {
    let [input, counts] = call.inputs()?;
    one(math::binary(shift_function(call.attr("direction")?, input.dtype())?, input, counts)?)
}

fn shift_role(site: &Site) -> Inferred<Role> {
    let Some(dtype) = site.ty(0)?.dtype else { return Ok(OTHER) };
    Ok(Role::binary(shift_function(site.attr("direction")?, dtype)?))
}

fn remainder(site: &Site) -> Inferred<Role> {
    Ok(Role::binary(if site.attr_or("fmod", false)? { Binary::Rem } else { Binary::FloorMod }))
}

fn is_infinite(call: &mut Call) -> Result<Outputs> {
    let input = call.input(0)?;
    let positive = call.attr_or("detect_positive", true)?;
    let negative = call.attr_or("detect_negative", true)?;
    let is_detected = |&value: &f64| value.is_infinite() && if value > 0.0 { positive } else { negative };
    one(Tensor::from_bools(input.shape(), input.values()?.iter().map(is_detected).collect())?)
}

fn mean(call: &mut Call) -> Result<Outputs> {
    let first = call.input(0)?;
    let mut sum = widened(first)?;
    for input in call.inputs_from(1)? {
        sum = add(&sum, &widened(input)?)?;
    }
    one(div(&sum, &number(call.input_count() as f64, &sum)?)?.cast(first.dtype())?)
}

/// The exponent may have any type, and the result has the base's.
fn power(call: &mut Call) -> Result<Outputs> {
    let base = call.input(0)?;
    let exponent = right_operand(call, 1)?;
    let common = match (base.dtype(), exponent.dtype()) {
        (base, exponent) if base == exponent => base,
        (base, exponent) if base.is_integer() && exponent.is_integer() => DType::I64,
        _ => DType::F64,
    };
    let function = if common.is_integer() { Binary::TotalPow } else { Binary::Pow };
    one(math::binary(function, &base.cast(common)?, &exponent.cast(common)?)?.cast(base.dtype())?)
}

fn select(call: &mut Call) -> Result<Outputs> {
    let [condition, on_true, on_false] = call.inputs()?;
    one(array::select(condition, on_true, on_false)?)
}

use anyhow::{Result, bail};
use tensorscope_core::tensor::{DType, Tensor};
use tensorscope_kernels::array;
use tensorscope_kernels::math::{self, Binary, Comparison, Unary};

use super::arithmetic::{add, div, number, widened};
use super::operands::{axis_attr, boolean, like};
use crate::runtime::role::Function;
use crate::runtime::shape::{self, Inferred, Site, unchanged};
use crate::runtime::{Call, Op, OpTable, Outputs, Role, one};
