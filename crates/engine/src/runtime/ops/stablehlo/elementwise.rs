//! Operators that work element by element. All of them broadcast, which lets a scalar region run on whole tensors.

use anyhow::{Result, bail, ensure};

use super::attributes;
use super::conversion::{real_input, stored_result};
use crate::runtime::role::Function;
use crate::runtime::shape::{Inferred, Site, known};
use crate::runtime::{Call, Op, OpTable, Outputs, Role, one};
use tensorscope_core::model::{Attr, Model, Node, ValueId, Vocabulary};
use tensorscope_core::tensor::{Complex64, DType, Dims, Tensor};
use tensorscope_kernels::array;
use tensorscope_kernels::math::{self, Binary, Comparison, Unary};

pub const OPS: OpTable = &[
    unary_op("abs", Unary::Abs),
    unary_op("cbrt", Unary::Cbrt),
    unary_op("ceil", Unary::Ceil),
    unary_op("cosine", Unary::Cos),
    unary_op("count_leading_zeros", Unary::LeadingZeros),
    unary_op("exponential", Unary::Exp),
    unary_op("exponential_minus_one", Unary::Expm1),
    unary_op("floor", Unary::Floor),
    unary_op("imag", Unary::Imag),
    unary_op("is_finite", Unary::IsFinite),
    unary_op("log", Unary::Log),
    unary_op("log_plus_one", Unary::Log1p),
    unary_op("logistic", Unary::Sigmoid),
    unary_op("negate", Unary::Neg),
    unary_op("not", Unary::Not),
    unary_op("popcnt", Unary::PopCount),
    unary_op("real", Unary::Real),
    unary_op("round_nearest_afz", Unary::RoundAway),
    unary_op("round_nearest_even", Unary::RoundEven),
    unary_op("rsqrt", Unary::Rsqrt),
    unary_op("sign", Unary::Sign),
    unary_op("sine", Unary::Sin),
    unary_op("sqrt", Unary::Sqrt),
    unary_op("tan", Unary::Tan),
    unary_op("tanh", Unary::Tanh),
    binary_op("add", Binary::Add),
    binary_op("and", Binary::And),
    binary_op("atan2", Binary::Atan2),
    binary_op("divide", Binary::TotalDiv),
    binary_op("maximum", Binary::Max),
    binary_op("minimum", Binary::Min),
    binary_op("multiply", Binary::Mul),
    binary_op("or", Binary::Or),
    binary_op("power", Binary::TotalPow),
    binary_op("remainder", Binary::TotalRem),
    binary_op("shift_left", Binary::ShiftLeft),
    binary_op("shift_right_arithmetic", Binary::ShiftRightArithmetic),
    binary_op("shift_right_logical", Binary::ShiftRightLogical),
    binary_op("subtract", Binary::Sub),
    binary_op("xor", Binary::Xor),
    Op::new("complex", |call| pairwise(call, &math::make_complex)).role(Role::Elementwise(Function::Other)),
    Op::new("compare", compare).role(Role::Elementwise(Function::Other)).view(comparison_role),
    Op::new("select", select).role(Role::Select),
    Op::new("clamp", |call| {
        stored_result(call, math::clamp(&real_input(call, 1)?, &real_input(call, 0)?, &real_input(call, 2)?)?)
    })
    .role(Role::Elementwise(Function::Other)),
    // Only in `mhlo`.
    unary_op("acos", Unary::Acos),
    unary_op("acosh", Unary::Acosh),
    unary_op("asin", Unary::Asin),
    unary_op("asinh", Unary::Asinh),
    unary_op("atanh", Unary::Atanh),
    unary_op("cosh", Unary::Cosh),
    unary_op("sinh", Unary::Sinh),
    unary_op("erf", Unary::Erf),
    unary_op("chlo.acos", Unary::Acos),
    unary_op("chlo.acosh", Unary::Acosh),
    unary_op("chlo.asin", Unary::Asin),
    unary_op("chlo.asinh", Unary::Asinh),
    unary_op("chlo.atan", Unary::Atan),
    unary_op("chlo.atanh", Unary::Atanh),
    unary_op("chlo.bessel_i1e", Unary::BesselI1e),
    unary_op("chlo.conj", Unary::Conj),
    unary_op("chlo.cosh", Unary::Cosh),
    unary_op("chlo.digamma", Unary::Digamma),
    unary_op("chlo.erf", Unary::Erf),
    unary_op("chlo.erf_inv", Unary::ErfInv),
    unary_op("chlo.erfc", Unary::Erfc),
    unary_op("chlo.is_inf", Unary::IsInf),
    Op::new("chlo.is_neg_inf", |call| equals_infinity(call, f64::NEG_INFINITY))
        .role(Role::Elementwise(Function::Other)),
    Op::new("chlo.is_pos_inf", |call| equals_infinity(call, f64::INFINITY)).role(Role::Elementwise(Function::Other)),
    unary_op("chlo.lgamma", Unary::Lgamma),
    unary_op("chlo.sinh", Unary::Sinh),
    unary_op("chlo.square", Unary::Square),
    unary_op("chlo.tan", Unary::Tan),
    Op::new("chlo.mulhi", |call| pairwise(call, &high_product)).role(Role::Elementwise(Function::Other)),
    Op::new("chlo.next_after", |call| pairwise(call, &math::next_after)).role(Role::Elementwise(Function::Other)),
    binary_op("chlo.polygamma", Binary::Polygamma),
    binary_op("chlo.zeta", Binary::Zeta),
    Op::new("chlo.constant_like", constant_like).role(Role::Elementwise(Function::Other)),
];

/// These may name the axes along which the operand of lower rank lies.
pub const BROADCASTING: OpTable = &[
    binary_op("chlo.broadcast_add", Binary::Add),
    binary_op("chlo.broadcast_and", Binary::And),
    binary_op("chlo.broadcast_atan2", Binary::Atan2),
    Op::new("chlo.broadcast_compare", compare).role(Role::Elementwise(Function::Other)).view(comparison_role),
    Op::new("chlo.broadcast_complex", |call| pairwise(call, &math::make_complex))
        .role(Role::Elementwise(Function::Other)),
    binary_op("chlo.broadcast_divide", Binary::TotalDiv),
    binary_op("chlo.broadcast_maximum", Binary::Max),
    binary_op("chlo.broadcast_minimum", Binary::Min),
    binary_op("chlo.broadcast_multiply", Binary::Mul),
    Op::new("chlo.broadcast_next_after", |call| pairwise(call, &math::next_after))
        .role(Role::Elementwise(Function::Other)),
    binary_op("chlo.broadcast_or", Binary::Or),
    binary_op("chlo.broadcast_polygamma", Binary::Polygamma),
    binary_op("chlo.broadcast_power", Binary::TotalPow),
    binary_op("chlo.broadcast_remainder", Binary::TotalRem),
    Op::new("chlo.broadcast_select", select).role(Role::Select),
    binary_op("chlo.broadcast_shift_left", Binary::ShiftLeft),
    binary_op("chlo.broadcast_shift_right_arithmetic", Binary::ShiftRightArithmetic),
    binary_op("chlo.broadcast_shift_right_logical", Binary::ShiftRightLogical),
    binary_op("chlo.broadcast_subtract", Binary::Sub),
    binary_op("chlo.broadcast_xor", Binary::Xor),
    binary_op("chlo.broadcast_zeta", Binary::Zeta),
];

/// Whether `node`, in a region of scalars, does the same for each element when given whole tensors.
pub fn is_elementwise(model: &Model, node: &Node) -> bool {
    if node.op.vocabulary != Vocabulary::StableHlo {
        return false;
    }
    let bits = |value: ValueId| model[value].ty.dtype.map(DType::bits);
    match node.op.name.as_str() {
        "constant" | "convert" | "reduce_precision" | "uniform_quantize" | "uniform_dequantize" => true,
        "bitcast_convert" => node.operands().map(bits).eq(node.outputs.iter().copied().map(bits)),
        name => OPS.iter().any(|op| op.name == name),
    }
}

fn comparison_role(site: &Site) -> Inferred<Role> {
    let (comparison, _) = known(comparison(site.node).ok())?;
    Ok(Role::Elementwise(Function::Compare(comparison)))
}

pub const fn unary_op(name: &'static str, function: Unary) -> Op {
    Op::new(name, by_role).role(Role::unary(function))
}

pub const fn binary_op(name: &'static str, function: Binary) -> Op {
    Op::new(name, by_role).role(Role::binary(function))
}

fn by_role(call: &mut Call) -> Result<Outputs> {
    match call.op.role {
        Some(Role::Elementwise(Function::Unary(function))) => unary(call, function),
        Some(Role::Elementwise(Function::Binary(function))) => binary(call, function),
        _ => bail!("the operator is no elementwise function"),
    }
}

pub fn unary(call: &mut Call, function: Unary) -> Result<Outputs> {
    stored_result(call, math::unary(function, &real_input(call, 0)?)?)
}

pub fn binary(call: &mut Call, function: Binary) -> Result<Outputs> {
    pairwise(call, &|left, right| math::binary(function, left, right))
}

fn pairwise(call: &mut Call, kernel: &dyn Fn(&Tensor, &Tensor) -> Result<Tensor>) -> Result<Outputs> {
    let mut left = real_input(call, 0)?;
    let mut right = real_input(call, 1)?;
    let axes = attributes::list(call, "broadcast_dimensions")?;
    if !axes.is_empty() && left.rank() != right.rank() {
        let mut shape = Dims::from_elem(1, left.rank().max(right.rank()));
        let lower = if left.rank() < right.rank() { &mut left } else { &mut right };
        ensure!(axes.iter().all(|&axis| axis < shape.len()), "the axes {axes:?} do not suit rank {}", shape.len());
        for (&axis, &size) in axes.iter().zip(lower.shape()) {
            shape[axis] = size;
        }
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
