//! Elementwise functions of two tensors, with broadcasting.

use anyhow::{Result, ensure};

use super::backend::{choose, fits_xnnpack, float_bounds, has_ratio_in, only_clamps};
use super::operands::{UNBOUNDED, activation_bounds, input_affine, is_quantized, output_affine, refuse_quantized};
use crate::runtime::role::Function;
use crate::runtime::{Call, Op, OpTable, Outputs, Role, one};
use tensorscope_core::tensor::{DType, Tensor};
use tensorscope_kernels::array::{broadcast_shapes, zip};
use tensorscope_kernels::math::{self, Binary, Comparison, Extreme};
use tensorscope_kernels::nn::unordered;
use tensorscope_kernels::quantized::arithmetic::{self, Operands};
use tensorscope_kernels::quantized::{Affine, Backend, Pairwise};
use tensorscope_kernels::recurrent::Activation;
use tensorscope_kernels::simd::dispatch;

pub const OPS: OpTable = &[
    Op::new("ADD", |call| signed_sum(call, Binary::Add, 1)).role(Role::binary(Binary::Add)),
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
    Op::new("MAXIMUM", |call| extreme(call, Extreme::Max)).role(Role::binary(Binary::Max)),
    Op::new("MINIMUM", |call| extreme(call, Extreme::Min)).role(Role::binary(Binary::Min)),
    Op::new("MUL", multiply).role(Role::binary(Binary::Mul)),
    Op::new("NOT_EQUAL", |call| compare(call, Comparison::NotEqual))
        .role(Role::Elementwise(Function::Compare(Comparison::NotEqual))),
    Op::new("POW", |call| unquantized(call, Binary::Pow)).role(Role::binary(Binary::Pow)),
    Op::new("PRELU", |call| unfused(call, Binary::Prelu, Operands::prelu)).role(Role::binary(Binary::Prelu)),
    Op::new("RIGHT_SHIFT", |call| on_stored(call, Binary::ShiftRightClamped))
        .role(Role::binary(Binary::ShiftRightClamped)),
    Op::new("SQUARED_DIFFERENCE", |call| unfused(call, Binary::SquaredDifference, Operands::squared_difference))
        .role(Role::binary(Binary::SquaredDifference)),
    Op::new("SUB", |call| signed_sum(call, Binary::Sub, -1)).role(Role::binary(Binary::Sub)),
];

/// Works on the stored values, whatever they stand for.
fn on_stored(call: &Call, function: Binary) -> Result<Outputs> {
    let [left, right] = call.inputs()?;
    one(clamped(math::binary(function, left, right)?, activation_bounds(call)?)?)
}

fn clamped(result: Tensor, bounds: (f32, f32)) -> Result<Tensor> {
    if bounds == UNBOUNDED { Ok(result) } else { Activation::Clamp(bounds.0, bounds.1).apply(result) }
}

/// If either operand is NaN, the result is the second.
fn extreme(call: &Call, extreme: Extreme) -> Result<Outputs> {
    let [left, right] = call.inputs()?;
    if !matches!(left.dtype(), DType::F32 | DType::F16) {
        return on_stored(call, if extreme == Extreme::Max { Binary::Max } else { Binary::Min });
    }
    // XNNPACK makes an operand the second if it is repeated along the innermost axis.
    if choose(call, fits_xnnpack(call, 0) && fits_xnnpack(call, 1)) == Backend::Xnnpack && is_repeated(left, right)? {
        return one(unordered::elementwise(extreme, right, left)?);
    }
    one(unordered::elementwise(extreme, left, right)?)
}

/// Whether `left` has one value along the last axis of the result that has several.
fn is_repeated(left: &Tensor, right: &Tensor) -> Result<bool> {
    let shape = broadcast_shapes(left.shape(), right.shape())?;
    let Some(from_end) = shape.iter().rev().position(|&size| size > 1) else { return Ok(true) };
    Ok(left.shape().iter().rev().nth(from_end).is_none_or(|&size| size == 1))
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

/// The function that `make` gives for the operands' scales.
fn on_quantized(call: &mut Call, backend: Backend, make: &dyn Fn(Operands) -> Pairwise) -> Result<Outputs> {
    let pairwise = call.prepared(&[], |call| {
        let [left, right] = operand_affines(call)?;
        Ok(make(Operands { left, right, output: output_affine(call)?, bounds: activation_bounds(call)?, backend }))
    })?;
    one(pairwise.apply(call.input(0)?, call.input(1)?)?)
}

/// For an operator without an activation, whose quantized form is the same in all implementations.
fn unfused(call: &mut Call, function: Binary, quantized: fn(Operands) -> Pairwise) -> Result<Outputs> {
    if is_quantized(call, 0) { on_quantized(call, Backend::Reference, &quantized) } else { on_stored(call, function) }
}

/// One of the four operators with a fused activation. `suits_xnnpack` says whether the scales do.
fn fused(
    call: &mut Call,
    function: Binary,
    suits_xnnpack: bool,
    quantized: &dyn Fn(Operands) -> Pairwise,
) -> Result<Outputs> {
    let backend = choose(call, suits_xnnpack && fits_xnnpack(call, 0) && fits_xnnpack(call, 1) && only_clamps(call));
    if is_quantized(call, 0) {
        return on_quantized(call, backend, quantized);
    }
    let [left, right] = call.inputs()?;
    let bounds = float_bounds(backend, left.dtype(), activation_bounds(call)?);
    if function == Binary::Add && bounds != UNBOUNDED && left.dtype() == DType::F32 {
        return one(clamped_sum(left, right, bounds)?);
    }
    one(clamped(math::binary(function, left, right)?, bounds)?)
}

/// The sum that closes a residual block is large, so its activation is worth doing in the same pass.
fn clamped_sum(left: &Tensor, right: &Tensor, (low, high): (f32, f32)) -> Result<Tensor> {
    let operands = [(left.elements::<f32>()?, left.shape()), (right.elements()?, right.shape())];
    let shape = broadcast_shapes(left.shape(), right.shape())?;
    let sums = zip(operands, &shape, 1, &|a, b, out| {
        dispatch(
            #[inline(always)]
            || _ = out.extend(a.iter().zip(b).map(|(a, b)| (a + b).clamp(low, high))),
        )
    });
    Tensor::new(&shape, sums?)
}

fn signed_sum(call: &mut Call, function: Binary, sign: i32) -> Result<Outputs> {
    let may_shift = call.attr_or("pot_scale_int16", false)?;
    let suits_xnnpack = (0..2).all(|index| has_ratio_in(call, &[index], 1.0 / 1024.0..256.0));
    fused(call, function, suits_xnnpack, &|operands| match operands.add_by_shifts(sign) {
        Some(by_shifts) if may_shift => by_shifts,
        _ => operands.sum(sign),
    })
}

fn multiply(call: &mut Call) -> Result<Outputs> {
    let suits_xnnpack = has_ratio_in(call, &[0, 1], 1.0 / 65536.0..256.0);
    fused(call, Binary::Mul, suits_xnnpack, &Operands::multiply)
}

fn divide(call: &mut Call) -> Result<Outputs> {
    let has_scales = is_quantized(call, 1);
    if has_scales {
        let zero = input_affine(call, 1)?.zero_point;
        ensure!(!call.input(1)?.values::<i32>()?.contains(&zero), "division of a quantized value by zero");
    }
    fused(call, Binary::Div, !has_scales, &Operands::divide)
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
