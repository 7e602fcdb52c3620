//! Operators that work element by element. All of them broadcast, which lets a scalar region run on whole tensors.

use anyhow::{Result, bail, ensure};

use super::attributes;
use super::conversion::{real_input, stored_result};
use crate::runtime::{Call, OpTable, Outputs, one};
use tensorscope_core::model::{Attr, Model, Node, ValueId, Vocabulary};
use tensorscope_core::tensor::{Complex64, DType, Dims, Tensor};
use tensorscope_kernels::array;
use tensorscope_kernels::math::{self, Binary, Comparison, Unary};

pub const OPS: OpTable = &[
    ("abs", |call| unary(call, Unary::Abs)),
    ("cbrt", |call| unary(call, Unary::Cbrt)),
    ("ceil", |call| unary(call, Unary::Ceil)),
    ("cosine", |call| unary(call, Unary::Cos)),
    ("count_leading_zeros", |call| unary(call, Unary::LeadingZeros)),
    ("exponential", |call| unary(call, Unary::Exp)),
    ("exponential_minus_one", |call| unary(call, Unary::Expm1)),
    ("floor", |call| unary(call, Unary::Floor)),
    ("imag", |call| unary(call, Unary::Imag)),
    ("is_finite", |call| unary(call, Unary::IsFinite)),
    ("log", |call| unary(call, Unary::Log)),
    ("log_plus_one", |call| unary(call, Unary::Log1p)),
    ("logistic", |call| unary(call, Unary::Sigmoid)),
    ("negate", |call| unary(call, Unary::Neg)),
    ("not", |call| unary(call, Unary::Not)),
    ("popcnt", |call| unary(call, Unary::PopCount)),
    ("real", |call| unary(call, Unary::Real)),
    ("round_nearest_afz", |call| unary(call, Unary::RoundAway)),
    ("round_nearest_even", |call| unary(call, Unary::RoundEven)),
    ("rsqrt", |call| unary(call, Unary::Rsqrt)),
    ("sign", |call| unary(call, Unary::Sign)),
    ("sine", |call| unary(call, Unary::Sin)),
    ("sqrt", |call| unary(call, Unary::Sqrt)),
    ("tan", |call| unary(call, Unary::Tan)),
    ("tanh", |call| unary(call, Unary::Tanh)),
    ("add", |call| binary(call, Binary::Add)),
    ("and", |call| binary(call, Binary::And)),
    ("atan2", |call| binary(call, Binary::Atan2)),
    ("divide", |call| binary(call, Binary::TotalDiv)),
    ("maximum", |call| binary(call, Binary::Max)),
    ("minimum", |call| binary(call, Binary::Min)),
    ("multiply", |call| binary(call, Binary::Mul)),
    ("or", |call| binary(call, Binary::Or)),
    ("power", |call| binary(call, Binary::TotalPow)),
    ("remainder", |call| binary(call, Binary::TotalRem)),
    ("shift_left", |call| binary(call, Binary::ShiftLeft)),
    ("shift_right_arithmetic", |call| binary(call, Binary::ShiftRightArithmetic)),
    ("shift_right_logical", |call| binary(call, Binary::ShiftRightLogical)),
    ("subtract", |call| binary(call, Binary::Sub)),
    ("xor", |call| binary(call, Binary::Xor)),
    ("complex", |call| pairwise(call, &math::make_complex)),
    ("compare", compare),
    ("select", select),
    ("clamp", |call| {
        stored_result(call, math::clamp(&real_input(call, 1)?, &real_input(call, 0)?, &real_input(call, 2)?)?)
    }),
    // Only in `mhlo`.
    ("acos", |call| unary(call, Unary::Acos)),
    ("acosh", |call| unary(call, Unary::Acosh)),
    ("asin", |call| unary(call, Unary::Asin)),
    ("asinh", |call| unary(call, Unary::Asinh)),
    ("atanh", |call| unary(call, Unary::Atanh)),
    ("cosh", |call| unary(call, Unary::Cosh)),
    ("sinh", |call| unary(call, Unary::Sinh)),
    ("erf", |call| unary(call, Unary::Erf)),
    ("chlo.acos", |call| unary(call, Unary::Acos)),
    ("chlo.acosh", |call| unary(call, Unary::Acosh)),
    ("chlo.asin", |call| unary(call, Unary::Asin)),
    ("chlo.asinh", |call| unary(call, Unary::Asinh)),
    ("chlo.atan", |call| unary(call, Unary::Atan)),
    ("chlo.atanh", |call| unary(call, Unary::Atanh)),
    ("chlo.bessel_i1e", |call| unary(call, Unary::BesselI1e)),
    ("chlo.conj", |call| unary(call, Unary::Conj)),
    ("chlo.cosh", |call| unary(call, Unary::Cosh)),
    ("chlo.digamma", |call| unary(call, Unary::Digamma)),
    ("chlo.erf", |call| unary(call, Unary::Erf)),
    ("chlo.erf_inv", |call| unary(call, Unary::ErfInv)),
    ("chlo.erfc", |call| unary(call, Unary::Erfc)),
    ("chlo.is_inf", |call| unary(call, Unary::IsInf)),
    ("chlo.is_neg_inf", |call| equals_infinity(call, f64::NEG_INFINITY)),
    ("chlo.is_pos_inf", |call| equals_infinity(call, f64::INFINITY)),
    ("chlo.lgamma", |call| unary(call, Unary::Lgamma)),
    ("chlo.sinh", |call| unary(call, Unary::Sinh)),
    ("chlo.square", |call| unary(call, Unary::Square)),
    ("chlo.tan", |call| unary(call, Unary::Tan)),
    ("chlo.mulhi", |call| pairwise(call, &high_product)),
    ("chlo.next_after", |call| pairwise(call, &math::next_after)),
    ("chlo.polygamma", |call| binary(call, Binary::Polygamma)),
    ("chlo.zeta", |call| binary(call, Binary::Zeta)),
    ("chlo.constant_like", constant_like),
];

/// These may name the axes along which the operand of lower rank lies.
pub const BROADCASTING: OpTable = &[
    ("chlo.broadcast_add", |call| binary(call, Binary::Add)),
    ("chlo.broadcast_and", |call| binary(call, Binary::And)),
    ("chlo.broadcast_atan2", |call| binary(call, Binary::Atan2)),
    ("chlo.broadcast_compare", compare),
    ("chlo.broadcast_complex", |call| pairwise(call, &math::make_complex)),
    ("chlo.broadcast_divide", |call| binary(call, Binary::TotalDiv)),
    ("chlo.broadcast_maximum", |call| binary(call, Binary::Max)),
    ("chlo.broadcast_minimum", |call| binary(call, Binary::Min)),
    ("chlo.broadcast_multiply", |call| binary(call, Binary::Mul)),
    ("chlo.broadcast_next_after", |call| pairwise(call, &math::next_after)),
    ("chlo.broadcast_or", |call| binary(call, Binary::Or)),
    ("chlo.broadcast_polygamma", |call| binary(call, Binary::Polygamma)),
    ("chlo.broadcast_power", |call| binary(call, Binary::TotalPow)),
    ("chlo.broadcast_remainder", |call| binary(call, Binary::TotalRem)),
    ("chlo.broadcast_select", select),
    ("chlo.broadcast_shift_left", |call| binary(call, Binary::ShiftLeft)),
    ("chlo.broadcast_shift_right_arithmetic", |call| binary(call, Binary::ShiftRightArithmetic)),
    ("chlo.broadcast_shift_right_logical", |call| binary(call, Binary::ShiftRightLogical)),
    ("chlo.broadcast_subtract", |call| binary(call, Binary::Sub)),
    ("chlo.broadcast_xor", |call| binary(call, Binary::Xor)),
    ("chlo.broadcast_zeta", |call| binary(call, Binary::Zeta)),
];

/// Whether `node`, in a region of scalars, does the same for each element when given whole tensors.
pub fn is_elementwise(model: &Model, node: &Node) -> bool {
    let bits = |value: ValueId| model[value].ty.dtype.map(DType::bits);
    match node.op.name.as_str() {
        _ if node.op.vocabulary != Vocabulary::StableHlo => false,
        "constant" | "convert" | "reduce_precision" | "uniform_quantize" | "uniform_dequantize" => true,
        "bitcast_convert" => node.operands().map(bits).eq(node.outputs.iter().copied().map(bits)),
        name => OPS.iter().any(|(known, _)| *known == name),
    }
}

pub fn unary(call: &mut Call, function: Unary) -> Result<Outputs> {
    stored_result(call, math::unary(function, &real_input(call, 0)?)?)
}

pub fn binary(call: &mut Call, function: Binary) -> Result<Outputs> {
    pairwise(call, &|left, right| math::binary(function, left, right))
}

fn pairwise(call: &mut Call, kernel: &dyn Fn(&Tensor, &Tensor) -> Result<Tensor>) -> Result<Outputs> {
    let (mut left, mut right) = (real_input(call, 0)?, real_input(call, 1)?);
    let axes = attributes::list(call, "broadcast_dimensions")?;
    if !axes.is_empty() && left.rank() != right.rank() {
        let mut shape = Dims::from_elem(1, left.rank().max(right.rank()));
        let lower = if left.rank() < right.rank() { &mut left } else { &mut right };
        ensure!(axes.iter().all(|&axis| axis < shape.len()), "the axes {axes:?} do not suit rank {}", shape.len());
        axes.iter().zip(lower.shape()).for_each(|(&axis, &size)| shape[axis] = size);
        *lower = array::broadcast_in_dim(lower, &shape, &axes)?;
    }
    stored_result(call, kernel(&left, &right)?)
}

/// The comparison that a node makes, and whether floats are in their total order.
pub fn comparison(node: &Node) -> Result<(Comparison, bool)> {
    let text = |key| node.attrs.get(key).and_then(Attr::as_str);
    let comparison = match text("comparison_direction") {
        Some("EQ") => Comparison::Equal,
        Some("NE") => Comparison::NotEqual,
        Some("LT") => Comparison::Less,
        Some("LE") => Comparison::LessEqual,
        Some("GT") => Comparison::Greater,
        Some("GE") => Comparison::GreaterEqual,
        other => bail!("the comparison's direction {:?} is not known", other.unwrap_or_default()),
    };
    Ok((comparison, matches!(text("compare_type"), Some("TOTALORDER" | "FLOAT_TOTAL_ORDER"))))
}

fn compare(call: &mut Call) -> Result<Outputs> {
    let (comparison, is_total) = comparison(call.node)?;
    let kernel = if is_total { math::compare_total_order } else { math::compare };
    pairwise(call, &|left, right| kernel(comparison, left, right))
}

pub fn select(call: &mut Call) -> Result<Outputs> {
    stored_result(call, array::select(call.input(0)?, &real_input(call, 1)?, &real_input(call, 2)?)?)
}

fn equals_infinity(call: &mut Call, infinity: f64) -> Result<Outputs> {
    one(math::compare(Comparison::Equal, &call.input(0)?.cast(DType::F64)?, &Tensor::scalar(infinity))?)
}

fn constant_like(call: &mut Call) -> Result<Outputs> {
    let value = match call.attr::<&Attr>("value")? {
        Attr::Int(value) => Tensor::scalar(*value),
        Attr::Bool(value) => Tensor::scalar_bool(*value),
        Attr::Tensor(constant) => constant.load()?,
        Attr::List(_) => match call.attr::<Vec<f64>>("value")?[..] {
            [real, imaginary] => Tensor::scalar(Complex64::new(real, imaginary)),
            _ => bail!("the value is not one number"),
        },
        _ => Tensor::scalar(call.attr::<f64>("value")?),
    };
    one(array::fill(&value.cast(call.output_dtype(0)?)?, call.input(0)?.shape())?)
}

/// The upper half of the double-width product of two integers.
fn high_product(left: &Tensor, right: &Tensor) -> Result<Tensor> {
    let dtype = left.dtype();
    ensure!(dtype == right.dtype(), "the operands mix {dtype} and {}", right.dtype());
    let shape = array::broadcast_shapes(left.shape(), right.shape())?;
    let high = |(&x, &y): (&i64, &i64)| match dtype {
        DType::U64 => ((u128::from(x as u64) * u128::from(y as u64)) >> 64) as i64,
        _ => ((i128::from(x) * i128::from(y)) >> dtype.bits()) as i64,
    };
    let operands = [(&left.integers()?[..], left.shape()), (&right.integers()?[..], right.shape())];
    let products = array::zip(operands, &shape, 4, &|xs, ys, out| _ = out.extend(xs.iter().zip(ys).map(high)))?;
    Tensor::new(&shape, products)?.cast(dtype)
}
