//! Operators that compute each element from the same element of their inputs.

use anyhow::{Result, bail, ensure};
use bytes::Bytes;

use crate::runtime::ops::tf::operands::required_dtype;
use crate::runtime::role::Function;
use crate::runtime::shape::{Inferred, Site, broadcast_all, known, single, unchanged};
use crate::runtime::{Call, Op, OpTable, Outputs, Role, one};
use tensorscope_core::tensor::small_float::SmallFloat;
use tensorscope_core::tensor::{Complex64, DType, Tensor, alloc};
use tensorscope_kernels::array;
use tensorscope_kernels::math::{self, Binary, Comparison, Unary};

pub const OPS: OpTable = &[
    unary_op("Abs", Unary::Abs),
    unary_op("ComplexAbs", Unary::Abs),
    unary_op("Neg", Unary::Neg),
    unary_op("Sign", Unary::Sign),
    unary_op("Square", Unary::Square),
    unary_op("Reciprocal", Unary::Reciprocal),
    unary_op("Inv", Unary::Reciprocal),
    unary_op("Sqrt", Unary::Sqrt),
    unary_op("Rsqrt", Unary::Rsqrt),
    unary_op("Exp", Unary::Exp),
    unary_op("Expm1", Unary::Expm1),
    unary_op("Log", Unary::Log),
    unary_op("Log1p", Unary::Log1p),
    unary_op("Sin", Unary::Sin),
    unary_op("Cos", Unary::Cos),
    unary_op("Tan", Unary::Tan),
    unary_op("Asin", Unary::Asin),
    unary_op("Acos", Unary::Acos),
    unary_op("Atan", Unary::Atan),
    unary_op("Sinh", Unary::Sinh),
    unary_op("Cosh", Unary::Cosh),
    unary_op("Tanh", Unary::Tanh),
    unary_op("Asinh", Unary::Asinh),
    unary_op("Acosh", Unary::Acosh),
    unary_op("Atanh", Unary::Atanh),
    unary_op("Floor", Unary::Floor),
    unary_op("Ceil", Unary::Ceil),
    unary_op("Round", Unary::RoundEven),
    unary_op("Rint", Unary::RoundEven),
    unary_op("Erf", Unary::Erf),
    unary_op("Erfc", Unary::Erfc),
    unary_op("Erfinv", Unary::ErfInv),
    unary_op("Ndtri", Unary::Ndtri),
    unary_op("Lgamma", Unary::Lgamma),
    unary_op("Digamma", Unary::Digamma),
    unary_op("BesselI0", Unary::BesselI0),
    unary_op("BesselI1", Unary::BesselI1),
    unary_op("BesselI0e", Unary::BesselI0e),
    unary_op("BesselI1e", Unary::BesselI1e),
    unary_op("BesselJ0", Unary::BesselJ0),
    unary_op("BesselJ1", Unary::BesselJ1),
    unary_op("BesselK0", Unary::BesselK0),
    unary_op("BesselK1", Unary::BesselK1),
    unary_op("BesselK0e", Unary::BesselK0e),
    unary_op("BesselK1e", Unary::BesselK1e),
    unary_op("BesselY0", Unary::BesselY0),
    unary_op("BesselY1", Unary::BesselY1),
    unary_op("Relu", Unary::Relu),
    unary_op("Relu6", Unary::Relu6),
    unary_op("Elu", Unary::Elu),
    unary_op("Selu", Unary::Selu),
    unary_op("Sigmoid", Unary::Sigmoid),
    unary_op("Softplus", Unary::Softplus),
    unary_op("Softsign", Unary::Softsign),
    unary_op("LogicalNot", Unary::Not),
    unary_op("Invert", Unary::Not),
    unary_op("Conj", Unary::Conj),
    unary_op("Real", Unary::Real),
    unary_op("Imag", Unary::Imag),
    unary_op("Angle", Unary::Angle),
    unary_op("IsNan", Unary::IsNan),
    unary_op("IsInf", Unary::IsInf),
    unary_op("IsFinite", Unary::IsFinite),
    Op::new("LeakyRelu", |call| unary(call, Unary::LeakyRelu(call.attr_or("alpha", 0.2)?)))
        .shape(unchanged)
        .role(Role::Elementwise(Function::Other)),
    Op::new("PopulationCount", |call| one(math::unary(Unary::PopCount, call.input(0)?)?.cast(DType::U8)?))
        .shape(unchanged)
        .role(Role::Elementwise(Function::Other)),
    Op::new("Cast", cast).role(Role::Cast),
    Op::new("Add", add).role(Role::binary(Binary::Add)),
    Op::new("AddV2", add).role(Role::binary(Binary::Add)),
    binary_op("Sub", Binary::Sub),
    binary_op("Mul", Binary::Mul),
    binary_op("Div", Binary::Div),
    binary_op("RealDiv", Binary::Div),
    binary_op("TruncateDiv", Binary::TruncateDiv),
    binary_op("FloorDiv", Binary::FloorDiv),
    binary_op("Mod", Binary::Rem),
    binary_op("TruncateMod", Binary::Rem),
    binary_op("FloorMod", Binary::FloorMod),
    binary_op("Pow", Binary::Pow),
    binary_op("Maximum", Binary::Max),
    binary_op("Minimum", Binary::Min),
    binary_op("SquaredDifference", Binary::SquaredDifference),
    binary_op("Atan2", Binary::Atan2),
    binary_op("DivNoNan", Binary::DivNoNan),
    binary_op("MulNoNan", Binary::MulNoNan),
    binary_op("Xdivy", Binary::Xdivy),
    binary_op("Xlogy", Binary::Xlogy),
    binary_op("Xlog1py", Binary::Xlog1py),
    binary_op("Igamma", Binary::Igamma),
    binary_op("Igammac", Binary::Igammac),
    binary_op("Zeta", Binary::Zeta),
    binary_op("Polygamma", Binary::Polygamma),
    binary_op("LogicalAnd", Binary::And),
    binary_op("LogicalOr", Binary::Or),
    binary_op("BitwiseAnd", Binary::And),
    binary_op("BitwiseOr", Binary::Or),
    binary_op("BitwiseXor", Binary::Xor),
    binary_op("LeftShift", Binary::ShiftLeftClamped),
    binary_op("RightShift", Binary::ShiftRightClamped),
    Op::new("Less", |call| compare(call, Comparison::Less))
        .role(Role::Elementwise(Function::Compare(Comparison::Less))),
    Op::new("LessEqual", |call| compare(call, Comparison::LessEqual))
        .role(Role::Elementwise(Function::Compare(Comparison::LessEqual))),
    Op::new("Greater", |call| compare(call, Comparison::Greater))
        .role(Role::Elementwise(Function::Compare(Comparison::Greater))),
    Op::new("GreaterEqual", |call| compare(call, Comparison::GreaterEqual))
        .role(Role::Elementwise(Function::Compare(Comparison::GreaterEqual))),
    Op::new("Equal", |call| equality(call, Comparison::Equal))
        .shape(equal_shape)
        .role(Role::Elementwise(Function::Compare(Comparison::Equal))),
    Op::new("NotEqual", |call| equality(call, Comparison::NotEqual))
        .shape(equal_shape)
        .role(Role::Elementwise(Function::Compare(Comparison::NotEqual))),
    Op::new("ApproximateEqual", approximate_equal).role(Role::Elementwise(Function::Other)),
    Op::new("NextAfter", |call| one(math::next_after(call.input(0)?, call.input(1)?)?))
        .role(Role::Elementwise(Function::Other)),
    Op::new("Complex", |call| one(math::make_complex(call.input(0)?, call.input(1)?)?))
        .role(Role::Elementwise(Function::Other)),
    Op::new("Betainc", |call| one(math::incomplete_beta(call.input(0)?, call.input(1)?, call.input(2)?)?))
        .role(Role::Elementwise(Function::Other)),
    Op::new("ClipByValue", clip_by_value).shape(unchanged).role(Role::Elementwise(Function::Other)),
    Op::new("AddN", add_n).shape(|site| single(site.common_shape(0)?)).role(Role::Elementwise(Function::Other)),
    Op::new("AccumulateNV2", add_n)
        .shape(|site| single(site.common_shape(0)?))
        .role(Role::Elementwise(Function::Other)),
];

const fn unary_op(name: &'static str, function: Unary) -> Op {
    Op::new(name, by_role).role(Role::unary(function))
}

const fn binary_op(name: &'static str, function: Binary) -> Op {
    Op::new(name, by_role).role(Role::binary(function))
}

fn by_role(call: &mut Call) -> Result<Outputs> {
    match call.op.role {
        Some(Role::Elementwise(Function::Unary(function))) => unary(call, function),
        Some(Role::Elementwise(Function::Binary(function))) => binary(call, function),
        _ => bail!("the operator is no elementwise function"),
    }
}

fn unary(call: &Call, function: Unary) -> Result<Outputs> {
    one(math::flushing_unary(function, call.input(0)?)?)
}

fn binary(call: &Call, function: Binary) -> Result<Outputs> {
    one(math::flushing_binary(function, call.input(0)?, call.input(1)?)?)
}

fn compare(call: &Call, comparison: Comparison) -> Result<Outputs> {
    one(math::compare(comparison, &math::flushed(call.input(0)?)?, &math::flushed(call.input(1)?)?)?)
}

fn add_n(call: &mut Call) -> Result<Outputs> {
    one(math::flushed(&math::add_n(&call.inputs_from(0)?)?)?)
}

/// Strings are joined.
fn add(call: &mut Call) -> Result<Outputs> {
    let left = call.input(0)?;
    let right = call.input(1)?;
    if left.dtype() != DType::String {
        return binary(call, Binary::Add);
    }
    let shape = array::broadcast_shapes(left.shape(), right.shape())?;
    let left = array::broadcast_to(left, &shape)?;
    let right = array::broadcast_to(right, &shape)?;
    alloc::check(left.memory_size().saturating_add(right.memory_size()), 1)?;
    let joined =
        left.strings()?.iter().zip(right.strings()?).map(|(head, tail)| Bytes::from([&head[..], tail].concat()));
    one(Tensor::from_strings(&shape, joined.collect())?)
}

fn equality(call: &Call, comparison: Comparison) -> Result<Outputs> {
    let lenient = !call.attr_or("incompatible_shape_error", true)?;
    if lenient && array::broadcast_shapes(call.input(0)?.shape(), call.input(1)?.shape()).is_err() {
        return one(Tensor::scalar_bool(comparison == Comparison::NotEqual));
    }
    compare(call, comparison)
}

fn approximate_equal(call: &mut Call) -> Result<Outputs> {
    let [left, right] = call.inputs()?;
    ensure!(left.shape() == right.shape(), "{} and {} differ in shape", left.summary(), right.summary());
    let distance = math::unary(Unary::Abs, &math::binary(Binary::Sub, left, right)?)?;
    let tolerance = Tensor::scalar(call.attr_or("tolerance", 1e-5f32)?).cast(distance.dtype())?;
    one(math::compare(Comparison::LessEqual, &distance, &tolerance)?)
}

/// The lower bound wins where the two cross.
fn clip_by_value(call: &mut Call) -> Result<Outputs> {
    let [input, least, greatest] = call.inputs()?;
    for bound in [least, greatest] {
        ensure!(
            bound.rank() == 0 || bound.shape() == input.shape(),
            "{} cannot bound {}",
            bound.summary(),
            input.summary()
        );
    }
    one(math::flushed(&math::binary(Binary::Max, &math::binary(Binary::Min, input, greatest)?, least)?)?)
}

fn cast(call: &mut Call) -> Result<Outputs> {
    let dtype = required_dtype(call, "DstT")?;
    let input = call.input(0)?;
    // These two share their exponent, so converting between them only moves bits.
    let is_arithmetic = ![input.dtype(), dtype].iter().all(|dtype| matches!(dtype, DType::F32 | DType::BF16));
    let mut input = if is_arithmetic { math::flushed(input)? } else { input.clone() };
    if let Some(bits) = mantissa_bits(dtype)
        && mantissa_bits(input.dtype()) > Some(bits)
        && call.attr_or("Truncate", false)?
    {
        input = truncated(&input, bits)?;
    }
    if dtype == DType::Bool && input.dtype().is_complex() {
        // TensorFlow looks only at the real part.
        input = input.cast(DType::F64)?;
    }
    if input.dtype().is_float() && matches!(dtype, DType::I32 | DType::I64) {
        return one(to_signed_integers(&input, dtype)?);
    }
    let result = input.cast(dtype)?;
    one(if is_arithmetic { math::flushed(&result)? } else { result })
}

fn truncated(input: &Tensor, mantissa_bits: u32) -> Result<Tensor> {
    let kept_bits = u64::MAX << (52 - mantissa_bits);
    let cut = |x: f64| if x.is_nan() { x } else { f64::from_bits(x.to_bits() & kept_bits) };
    Tensor::new(
        input.shape(),
        input.values::<Complex64>()?.iter().map(|z| Complex64::new(cut(z.re), cut(z.im))).collect(),
    )
}

/// An x86-64 processor gives the least integer for NaN, and for a number beyond either end of the type.
fn to_signed_integers(input: &Tensor, dtype: DType) -> Result<Tensor> {
    let limit = 2f64.powi(dtype.bits() as i32 - 1);
    let values = input.values::<f64>()?;
    let integers = values.iter().map(|&x| if x.abs() < limit { x as i64 } else { -limit as i64 });
    Tensor::new(input.shape(), alloc::collect(integers)?)?.cast(dtype)
}

fn mantissa_bits(dtype: DType) -> Option<u32> {
    match dtype {
        DType::F64 | DType::C128 => Some(52),
        DType::F32 | DType::C64 => Some(23),
        DType::F16 => Some(10),
        DType::BF16 => Some(7),
        _ => SmallFloat::of(dtype).map(|format| format.mantissa_bits),
    }
}

fn equal_shape(site: &Site) -> Inferred {
    if site.attr_or("incompatible_shape_error", true)? { broadcast_all(site) } else { known(None) }
}
