//! Elementwise functions of two tensors, with broadcasting.

use anyhow::{Result, ensure};

use super::operands::{
    UNBOUNDED, activation, activation_bounds, input_affine, is_quantized, output_affine, refuse_quantized,
};
use crate::runtime::role::Function;
use crate::runtime::{Call, Op, OpTable, Outputs, Role, one};
use tensorscope_core::tensor::{DType, Tensor};
use tensorscope_kernels::array::{broadcast_shapes, zip};
use tensorscope_kernels::math::{self, Binary, Comparison};
use tensorscope_kernels::quantized::arithmetic::{self, Operands};
use tensorscope_kernels::quantized::{Affine, Pairwise};
use tensorscope_kernels::simd::dispatch;

pub const OPS: OpTable = &[
    Op::new("ADD", add).role(Role::binary(Binary::Add)),
    Op::new("ADD_N", add_n).role(Role::Elementwise(Function::Other)),
    Op::new("ATAN2", |call| unquantized(call, Binary::Atan2)).role(Role::binary(Binary::Atan2)),
    Op::new("BITWISE_XOR", |call| on_stored(call, Binary::Xor)).role(Role::binary(Binary::Xor)),
    Op::new("DIV", divide).role(Role::binary(Binary::Div)),
    Op::new("EQUAL", |call| compare(call, Comparison::Equal))
        .role(Role::Elementwise(Function::Compare(Comparison::Equal))),
    Op::new("FLOOR_DIV", |call| unquantized(call, Binary::FloorDiv)).role(Role::binary(Binary::FloorDiv)),
    Op::new("FLOOR_MOD", |call| unquantized(call, Binary::FloorMod)).role(Role::binary(Binary::FloorMod)),
    Op::new("GREATER", |call| compare(call, Comparison::Greater))
        .role(Role::Elementwise(Function::Compare(Comparison::Greater))),
    Op::new("GREATER_EQUAL", |call| compare(call, Comparison::GreaterEqual))
        .role(Role::Elementwise(Function::Compare(Comparison::GreaterEqual))),
    Op::new("LESS", |call| compare(call, Comparison::Less))
        .role(Role::Elementwise(Function::Compare(Comparison::Less))),
    Op::new("LESS_EQUAL", |call| compare(call, Comparison::LessEqual))
        .role(Role::Elementwise(Function::Compare(Comparison::LessEqual))),
    Op::new("LOGICAL_AND", |call| on_stored(call, Binary::And)).role(Role::binary(Binary::And)),
    Op::new("LOGICAL_OR", |call| on_stored(call, Binary::Or)).role(Role::binary(Binary::Or)),
    Op::new("MAXIMUM", |call| on_stored(call, Binary::Max)).role(Role::binary(Binary::Max)),
    Op::new("MINIMUM", |call| on_stored(call, Binary::Min)).role(Role::binary(Binary::Min)),
    Op::new("MUL", |call| apply(call, Binary::Mul, &Operands::multiply)).role(Role::binary(Binary::Mul)),
    Op::new("NOT_EQUAL", |call| compare(call, Comparison::NotEqual))
        .role(Role::Elementwise(Function::Compare(Comparison::NotEqual))),
    Op::new("POW", |call| unquantized(call, Binary::Pow)).role(Role::binary(Binary::Pow)),
    Op::new("PRELU", |call| apply(call, Binary::Prelu, &Operands::prelu)).role(Role::binary(Binary::Prelu)),
    Op::new("RIGHT_SHIFT", |call| on_stored(call, Binary::ShiftRightClamped))
        .role(Role::binary(Binary::ShiftRightClamped)),
    Op::new("SQUARED_DIFFERENCE", |call| apply(call, Binary::SquaredDifference, &Operands::squared_difference))
        .role(Role::binary(Binary::SquaredDifference)),
    Op::new("SUB", |call| signed_sum(call, Binary::Sub, -1)).role(Role::binary(Binary::Sub)),
];

/// Works on the stored values, whatever they stand for.
fn on_stored(call: &Call, function: Binary) -> Result<Outputs> {
    let [left, right] = call.inputs()?;
    one(activation(call)?.apply(math::binary(function, left, right)?)?)
}

fn unquantized(call: &Call, function: Binary) -> Result<Outputs> {
    refuse_quantized(call)?;
    on_stored(call, function)
}

fn operand_affines(call: &Call) -> Result<[Affine; 2]> {
    let [left, right] = [input_affine(call, 0)?, input_affine(call, 1)?];
    // The kernels leave room for the left operand's width.
    ensure!(right.dtype.size() <= left.dtype.size(), "the quantized operands mix {} and {}", left.dtype, right.dtype);
    Ok([left, right])
}

/// `function`, or for quantized inputs what `quantized` makes.
fn apply(call: &mut Call, function: Binary, quantized: &dyn Fn(Operands) -> Pairwise) -> Result<Outputs> {
    if !is_quantized(call, 0) {
        return on_stored(call, function);
    }
    let pairwise = call.prepared(&[], |call| {
        let [left, right] = operand_affines(call)?;
        Ok(quantized(Operands { left, right, output: output_affine(call)?, bounds: activation_bounds(call)? }))
    })?;
    one(pairwise.apply(call.input(0)?, call.input(1)?)?)
}

fn signed_sum(call: &mut Call, function: Binary, sign: i32) -> Result<Outputs> {
    let may_shift = call.attr_or("pot_scale_int16", false)?;
    let by_shifts = |operands: Operands| may_shift.then(|| operands.add_by_shifts(sign)).flatten();
    apply(call, function, &|operands| by_shifts(operands).unwrap_or_else(|| operands.sum(sign)))
}

fn add(call: &mut Call) -> Result<Outputs> {
    let [left, right] = call.inputs()?;
    match activation_bounds(call) {
        // The sum that closes a residual block is large, so its activation is worth doing in the same pass.
        Ok((low, high)) if (low, high) != UNBOUNDED && left.dtype() == DType::F32 => {
            let operands = [(left.elements::<f32>()?, left.shape()), (right.elements()?, right.shape())];
            let shape = broadcast_shapes(left.shape(), right.shape())?;
            let sums = zip(operands, &shape, 1, &|a, b, out| {
                dispatch(
                    #[inline(always)]
                    || _ = out.extend(a.iter().zip(b).map(|(a, b)| (a + b).clamp(low, high))),
                )
            });
            one(Tensor::new(&shape, sums?)?)
        }
        _ => signed_sum(call, Binary::Add, 1),
    }
}

fn divide(call: &mut Call) -> Result<Outputs> {
    if is_quantized(call, 1) {
        let zero = input_affine(call, 1)?.zero_point;
        ensure!(!call.input(1)?.values::<i32>()?.contains(&zero), "division of a quantized value by zero");
    }
    apply(call, Binary::Div, &Operands::divide)
}

fn add_n(call: &mut Call) -> Result<Outputs> {
    refuse_quantized(call)?;
    one(math::add_n(&call.inputs_from(0)?)?)
}

fn compare(call: &mut Call, comparison: Comparison) -> Result<Outputs> {
    let [left, right] = call.inputs()?;
    // LiteRT orders 16-bit values as they are stored.
    let is_ordering = !matches!(comparison, Comparison::Equal | Comparison::NotEqual);
    if !is_quantized(call, 0) || is_ordering && left.dtype() == DType::I16 {
        return one(math::compare(comparison, left, right)?);
    }
    let order = call.prepared(&[], |call| operand_affines(call).map(|[left, right]| arithmetic::order(left, right)))?;
    one(math::compare(comparison, &order.apply(left, right)?, &Tensor::zeros(DType::I8, &[])?)?)
}
