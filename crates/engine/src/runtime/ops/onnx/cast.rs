//! Conversions between element types.

pub const OPS: OpTable = &[
    Op::new("BitCast", bit_cast).shape(unchanged).dtype(|site, _| site.attr("to")),
    Op::new("Cast", |call| one(convert(call, call.input(0)?, call.attr("to")?)?))
        .role(Role::Cast)
        .dtype(|site, _| site.attr("to")),
    Op::new("CastLike", |call| one(convert(call, call.input(0)?, call.input(1)?.dtype())?))
        .role(Role::Cast)
        .dtype(like::<1>),
];

/// The first version in which an infinity saturates in every type.
const SATURATES_INFINITY: u32 = 24;

fn bit_cast(call: &mut Call) -> Result<Outputs> {
    let input = call.input(0)?;
    let dtype: DType = call.attr("to")?;
    ensure!(input.dtype().size() == dtype.size(), "{} and {dtype} differ in width", input.dtype());
    one(array::bitcast(input, dtype)?)
}

/// Follows the node's attributes `saturate` and `round_mode`.
pub fn convert(call: &Call, input: &Tensor, dtype: DType) -> Result<Tensor> {
    match (input.dtype(), dtype) {
        (from, to) if from == to => Ok(input.clone()),
        (DType::String, DType::I64 | DType::U64) => text::to_number(input, dtype),
        (DType::String, _) => convert(call, &text::to_number(input, DType::F64)?, dtype),
        (from, DType::String) if from.is_float() => to_text(input),
        (DType::Bool, DType::String) => text::as_string(&input.cast(DType::I32)?, &NumberFormat::default()),
        (_, DType::String) => text::as_string(input, &NumberFormat::default()),
        (_, DType::F8E8M0FNU) => to_power_of_two(call, input),
        (_, to) if to.is_small_float() && call.attr_or("saturate", true)? => saturated(call, input, to),
        // Narrow integers keep the low bits of a float's whole part.
        (from, to) if from.is_float() && to.is_integer() && to.bits() < 32 => input.cast(DType::I64)?.cast(to),
        _ => input.cast(dtype),
    }
}

fn to_text(input: &Tensor) -> Result<Tensor> {
    let format = NumberFormat { notation: Notation::Shortest, precision: Some(8), ..NumberFormat::default() };
    let texts = text::as_string(&input.cast(DType::F64)?, &format)?;
    let respelled = texts.strings()?.iter().map(|text| match &text[..] {
        b"nan" | b"-nan" => Bytes::from_static(b"NaN"),
        b"inf" => Bytes::from_static(b"INF"),
        b"-inf" => Bytes::from_static(b"-INF"),
        _ => text.clone(),
    });
    Tensor::from_strings(input.shape(), respelled.collect())
}

fn saturated(call: &Call, input: &Tensor, dtype: DType) -> Result<Tensor> {
    let format = SmallFloat::of(dtype).context("expected a small float")?;
    let finite = (0..=u8::MAX).map(|bits| f64::from(format.decode(bits))).filter(|value| value.is_finite());
    let greatest = finite.fold(0.0, f64::max);
    let keeps_infinity =
        matches!(dtype, DType::F8E4M3FNUZ | DType::F8E5M2FNUZ) && call.node.op.version < SATURATES_INFINITY;
    let limit =
        |value: f64| if value.is_infinite() && keeps_infinity { value } else { value.clamp(-greatest, greatest) };
    map_elements(&input.cast(DType::F64)?, limit)?.cast(dtype)
}

fn to_power_of_two(call: &Call, input: &Tensor) -> Result<Tensor> {
    const BIAS: f64 = 127.0;
    const NAN: u8 = u8::MAX;
    let round: fn(f64) -> f64 = match call.attr_or("round_mode", "up")? {
        "up" => |value| value.log2().ceil(),
        "down" => |value| value.log2().floor(),
        "nearest" => |value| (value / 0.75).log2().floor(),
        other => bail!("the rounding {other:?} is unknown"),
    };
    let saturates = call.attr_or("saturate", true)?;
    let encode = |value: &f64| match round(value.abs()) {
        exponent if exponent.is_nan() || (!saturates && exponent.abs() > BIAS) => NAN,
        exponent => (exponent.clamp(-BIAS, BIAS) + BIAS) as u8,
    };
    Tensor::from_bytes(DType::F8E8M0FNU, input.shape(), input.values()?.iter().map(encode).collect())
}

use anyhow::{Context, Result, bail, ensure};
use bytes::Bytes;
use tensorscope_core::tensor::small_float::SmallFloat;
use tensorscope_core::tensor::{DType, Tensor};
use tensorscope_kernels::array;
use tensorscope_kernels::text::{self, Notation, NumberFormat};

use super::arithmetic::map_elements;
use super::operands::like;
use crate::runtime::shape::unchanged;
use crate::runtime::{Call, Op, OpTable, Outputs, Role, one};
