//! Operators that compute each element from the same element of their inputs.

use anyhow::{Result, ensure};
use bytes::Bytes;

use crate::runtime::ops::tf::operands::required_dtype;
use crate::runtime::{Call, OpTable, Outputs, one};
use tensorscope_core::tensor::small_float::SmallFloat;
use tensorscope_core::tensor::{Complex64, DType, Tensor, alloc};
use tensorscope_kernels::array;
use tensorscope_kernels::math::{self, Binary, Comparison, Unary};

pub const OPS: OpTable = &[
    ("Abs", |call| unary(call, Unary::Abs)),
    ("ComplexAbs", |call| unary(call, Unary::Abs)),
    ("Neg", |call| unary(call, Unary::Neg)),
    ("Sign", |call| unary(call, Unary::Sign)),
    ("Square", |call| unary(call, Unary::Square)),
    ("Reciprocal", |call| unary(call, Unary::Reciprocal)),
    ("Inv", |call| unary(call, Unary::Reciprocal)),
    ("Sqrt", |call| unary(call, Unary::Sqrt)),
    ("Rsqrt", |call| unary(call, Unary::Rsqrt)),
    ("Exp", |call| unary(call, Unary::Exp)),
    ("Expm1", |call| unary(call, Unary::Expm1)),
    ("Log", |call| unary(call, Unary::Log)),
    ("Log1p", |call| unary(call, Unary::Log1p)),
    ("Sin", |call| unary(call, Unary::Sin)),
    ("Cos", |call| unary(call, Unary::Cos)),
    ("Tan", |call| unary(call, Unary::Tan)),
    ("Asin", |call| unary(call, Unary::Asin)),
    ("Acos", |call| unary(call, Unary::Acos)),
    ("Atan", |call| unary(call, Unary::Atan)),
    ("Sinh", |call| unary(call, Unary::Sinh)),
    ("Cosh", |call| unary(call, Unary::Cosh)),
    ("Tanh", |call| unary(call, Unary::Tanh)),
    ("Asinh", |call| unary(call, Unary::Asinh)),
    ("Acosh", |call| unary(call, Unary::Acosh)),
    ("Atanh", |call| unary(call, Unary::Atanh)),
    ("Floor", |call| unary(call, Unary::Floor)),
    ("Ceil", |call| unary(call, Unary::Ceil)),
    ("Round", |call| unary(call, Unary::RoundEven)),
    ("Rint", |call| unary(call, Unary::RoundEven)),
    ("Erf", |call| unary(call, Unary::Erf)),
    ("Erfc", |call| unary(call, Unary::Erfc)),
    ("Erfinv", |call| unary(call, Unary::ErfInv)),
    ("Ndtri", |call| unary(call, Unary::Ndtri)),
    ("Lgamma", |call| unary(call, Unary::Lgamma)),
    ("Digamma", |call| unary(call, Unary::Digamma)),
    ("BesselI0", |call| unary(call, Unary::BesselI0)),
    ("BesselI1", |call| unary(call, Unary::BesselI1)),
    ("BesselI0e", |call| unary(call, Unary::BesselI0e)),
    ("BesselI1e", |call| unary(call, Unary::BesselI1e)),
    ("BesselJ0", |call| unary(call, Unary::BesselJ0)),
    ("BesselJ1", |call| unary(call, Unary::BesselJ1)),
    ("BesselK0", |call| unary(call, Unary::BesselK0)),
    ("BesselK1", |call| unary(call, Unary::BesselK1)),
    ("BesselK0e", |call| unary(call, Unary::BesselK0e)),
    ("BesselK1e", |call| unary(call, Unary::BesselK1e)),
    ("BesselY0", |call| unary(call, Unary::BesselY0)),
    ("BesselY1", |call| unary(call, Unary::BesselY1)),
    ("Relu", |call| unary(call, Unary::Relu)),
    ("Relu6", |call| unary(call, Unary::Relu6)),
    ("Elu", |call| unary(call, Unary::Elu)),
    ("Selu", |call| unary(call, Unary::Selu)),
    ("Sigmoid", |call| unary(call, Unary::Sigmoid)),
    ("Softplus", |call| unary(call, Unary::Softplus)),
    ("Softsign", |call| unary(call, Unary::Softsign)),
    ("LogicalNot", |call| unary(call, Unary::Not)),
    ("Invert", |call| unary(call, Unary::Not)),
    ("Conj", |call| unary(call, Unary::Conj)),
    ("Real", |call| unary(call, Unary::Real)),
    ("Imag", |call| unary(call, Unary::Imag)),
    ("Angle", |call| unary(call, Unary::Angle)),
    ("IsNan", |call| unary(call, Unary::IsNan)),
    ("IsInf", |call| unary(call, Unary::IsInf)),
    ("IsFinite", |call| unary(call, Unary::IsFinite)),
    ("LeakyRelu", |call| unary(call, Unary::LeakyRelu(call.attr_or("alpha", 0.2)?))),
    ("PopulationCount", |call| one(math::unary(Unary::PopCount, call.input(0)?)?.cast(DType::U8)?)),
    ("Cast", cast),
    ("Add", add),
    ("AddV2", add),
    ("Sub", |call| binary(call, Binary::Sub)),
    ("Mul", |call| binary(call, Binary::Mul)),
    ("Div", |call| binary(call, Binary::Div)),
    ("RealDiv", |call| binary(call, Binary::Div)),
    ("TruncateDiv", |call| binary(call, Binary::TruncateDiv)),
    ("FloorDiv", |call| binary(call, Binary::FloorDiv)),
    ("Mod", |call| binary(call, Binary::Rem)),
    ("TruncateMod", |call| binary(call, Binary::Rem)),
    ("FloorMod", |call| binary(call, Binary::FloorMod)),
    ("Pow", |call| binary(call, Binary::Pow)),
    ("Maximum", |call| binary(call, Binary::Max)),
    ("Minimum", |call| binary(call, Binary::Min)),
    ("SquaredDifference", |call| binary(call, Binary::SquaredDifference)),
    ("Atan2", |call| binary(call, Binary::Atan2)),
    ("DivNoNan", |call| binary(call, Binary::DivNoNan)),
    ("MulNoNan", |call| binary(call, Binary::MulNoNan)),
    ("Xdivy", |call| binary(call, Binary::Xdivy)),
    ("Xlogy", |call| binary(call, Binary::Xlogy)),
    ("Xlog1py", |call| binary(call, Binary::Xlog1py)),
    ("Igamma", |call| binary(call, Binary::Igamma)),
    ("Igammac", |call| binary(call, Binary::Igammac)),
    ("Zeta", |call| binary(call, Binary::Zeta)),
    ("Polygamma", |call| binary(call, Binary::Polygamma)),
    ("LogicalAnd", |call| binary(call, Binary::And)),
    ("LogicalOr", |call| binary(call, Binary::Or)),
    ("BitwiseAnd", |call| binary(call, Binary::And)),
    ("BitwiseOr", |call| binary(call, Binary::Or)),
    ("BitwiseXor", |call| binary(call, Binary::Xor)),
    ("LeftShift", |call| binary(call, Binary::ShiftLeftClamped)),
    ("RightShift", |call| binary(call, Binary::ShiftRightClamped)),
    ("Less", |call| compare(call, Comparison::Less)),
    ("LessEqual", |call| compare(call, Comparison::LessEqual)),
    ("Greater", |call| compare(call, Comparison::Greater)),
    ("GreaterEqual", |call| compare(call, Comparison::GreaterEqual)),
    ("Equal", |call| equality(call, Comparison::Equal)),
    ("NotEqual", |call| equality(call, Comparison::NotEqual)),
    ("ApproximateEqual", approximate_equal),
    ("NextAfter", |call| one(math::next_after(call.input(0)?, call.input(1)?)?)),
    ("Complex", |call| one(math::make_complex(call.input(0)?, call.input(1)?)?)),
    ("Betainc", |call| one(math::incomplete_beta(call.input(0)?, call.input(1)?, call.input(2)?)?)),
    ("ClipByValue", clip_by_value),
    ("AddN", |call| one(math::add_n(&call.inputs_from(0)?)?)),
    ("AccumulateNV2", |call| one(math::add_n(&call.inputs_from(0)?)?)),
];

fn unary(call: &Call, function: Unary) -> Result<Outputs> {
    one(math::unary(function, call.input(0)?)?)
}

fn binary(call: &Call, function: Binary) -> Result<Outputs> {
    one(math::binary(function, call.input(0)?, call.input(1)?)?)
}

fn compare(call: &Call, comparison: Comparison) -> Result<Outputs> {
    one(math::compare(comparison, call.input(0)?, call.input(1)?)?)
}

/// Strings are joined.
fn add(call: &mut Call) -> Result<Outputs> {
    let (left, right) = (call.input(0)?, call.input(1)?);
    if left.dtype() != DType::String {
        return binary(call, Binary::Add);
    }
    let shape = array::broadcast_shapes(left.shape(), right.shape())?;
    let (left, right) = (array::broadcast_to(left, &shape)?, array::broadcast_to(right, &shape)?);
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
    one(math::binary(Binary::Max, &math::binary(Binary::Min, input, greatest)?, least)?)
}

fn cast(call: &mut Call) -> Result<Outputs> {
    let (input, dtype) = (call.input(0)?, required_dtype(call, "DstT")?);
    match (mantissa_bits(input.dtype()), mantissa_bits(dtype)) {
        (Some(from), Some(to)) if to < from && call.attr_or("Truncate", false)? => {
            let cut = |x: f64| if x.is_nan() { x } else { f64::from_bits(x.to_bits() & u64::MAX << (52 - to)) };
            let values = input.values::<Complex64>()?.iter().map(|z| Complex64::new(cut(z.re), cut(z.im))).collect();
            one(Tensor::new(input.shape(), values)?.cast(dtype)?)
        }
        // TensorFlow looks only at the real part.
        _ if dtype == DType::Bool && input.dtype().is_complex() => one(input.cast(DType::F64)?.cast(dtype)?),
        _ => one(input.cast(dtype)?),
    }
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
