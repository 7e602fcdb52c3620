//! Changes of element type, and the rule for quantized operands: dequantize, compute, quantize.

use anyhow::{Context, Result, ensure};

use crate::runtime::{Call, Op, OpTable, Outputs, Role, one};
use tensorscope_core::tensor::small_float::SmallFloat;
use tensorscope_core::tensor::{DType, Quantization, Tensor, ValueType, alloc};
use tensorscope_kernels::array;

pub const OPS: OpTable = &[
    Op::new("convert", convert_operand).role(Role::Cast),
    Op::new("uniform_quantize", convert_operand).role(Role::Quantize),
    Op::new("uniform_dequantize", convert_operand).role(Role::Dequantize),
    Op::new("bitcast_convert", |call| one(bitcast(call.input(0)?, call.output_dtype(0)?)?)),
    Op::new("reduce_precision", |call| {
        let reduced = reduce_precision(&real_input(call, 0)?, call.attr("exponent_bits")?, call.attr("mantissa_bits")?);
        stored_result(call, reduced?)
    })
    .role(Role::FakeQuantize),
];

/// The numbers that an operand stands for.
pub fn real_input(call: &Call, index: usize) -> Result<Tensor> {
    dequantized(call.input(index)?, call.input_quantization(index))
}

pub fn dequantized(stored: &Tensor, quantization: Option<&Quantization>) -> Result<Tensor> {
    match quantization {
        Some(quantization) => quantization.dequantize(stored),
        None => Ok(stored.clone()),
    }
}

/// The only result, quantized if its type is.
pub fn stored_result(call: &Call, real: Tensor) -> Result<Outputs> {
    match call.output_quantization(0) {
        Some(quantization) => one(quantize(&real, quantization, call.output_dtype(0)?)?),
        None => one(real),
    }
}

/// Halves round to even, and after the zero point is added; TFLite's own operators do neither.
fn quantize(real: &Tensor, quantization: &Quantization, dtype: DType) -> Result<Tensor> {
    let parameters = quantization.parameters(real.shape())?;
    let values = real.values::<f32>()?;
    let (least, greatest) = quantization.storage_range.unwrap_or((i64::MIN, i64::MAX));
    let stored = values.iter().enumerate().map(|(index, &value)| {
        let (scale, zero_point) = parameters(index);
        let scaled = value / scale as f32 + zero_point as f32;
        let rounded = if dtype.is_integer() { scaled.round_ties_even() } else { scaled };
        // NaN passes the bounds, and is stored as zero.
        f64::from(rounded).clamp(least as f64, greatest.max(least) as f64)
    });
    Tensor::new(real.shape(), alloc::collect(stored)?)?.cast(dtype)
}

/// The same numbers in the type `to`, either side of which may be quantized.
pub fn convert(stored: &Tensor, from: Option<&Quantization>, to: &ValueType) -> Result<Tensor> {
    let dtype = to.dtype.unwrap_or(stored.dtype());
    if to.quantization.as_deref() == from && dtype == stored.dtype() {
        return Ok(stored.clone());
    }
    match to.quantization.as_deref() {
        Some(quantization) => quantize(&dequantized(stored, from)?, quantization, dtype),
        None => dequantized(stored, from)?.cast(dtype),
    }
}

fn convert_operand(call: &mut Call) -> Result<Outputs> {
    ensure!(call.output_type(0)?.dtype.is_some(), "the type to convert to is not known");
    one(convert(call.input(0)?, call.input_quantization(0), call.output_type(0)?)?)
}

/// The same bits as `dtype`. Elements narrower than a byte count as packed, the first in the lowest bits.
pub fn bitcast(input: &Tensor, dtype: DType) -> Result<Tensor> {
    let from = input.dtype().bits();
    let to = dtype.bits();
    if from.min(to) >= 8 {
        return array::bitcast(input, dtype);
    }
    let mut shape = input.shape().to_vec();
    let divides = from.min(to) > 0 && from.max(to) <= 64 && from.max(to).is_multiple_of(from.min(to));
    let fits = divides && (to <= from || shape.last() == Some(&(to / from)));
    ensure!(fits, "{} cannot be read as {dtype}", input.summary());
    if to > from {
        shape.pop();
    } else if to < from {
        shape.push(from / to);
    }
    let bytes = input.bytes()?;
    let size = input.dtype().size();
    let bit = |index: usize| {
        let within_element = index % from;
        u64::from((bytes[index / from * size + within_element / 8] >> (within_element % 8)) & 1)
    };
    let elements =
        (0..alloc::element_count(&shape)?).map(|at| (0..to).map(|index| bit(at * to + index) << index).sum());
    let raw = Tensor::new::<u64>(&shape, alloc::collect(elements)?)?;
    if dtype.is_float() { raw.cast(unsigned_like(dtype)?)?.reinterpreted(dtype) } else { raw.cast(dtype) }
}

/// The unsigned type that takes as many bytes as `dtype`.
pub fn unsigned_like(dtype: DType) -> Result<DType> {
    DType::from_name(&format!("u{}", 8 * dtype.size())).with_context(|| format!("no integer is as wide as {dtype}"))
}

/// Each float's position among those of its type in their total order, with `0.0` at zero.
pub fn ordinals(floats: &Tensor) -> Result<Vec<i64>> {
    let sign = 1u64 << (floats.dtype().bits() - 1);
    let bits = floats.reinterpreted(unsigned_like(floats.dtype())?)?;
    let place = |&bits: &u64| {
        if bits & sign == 0 || floats.dtype() == DType::F8E8M0FNU { bits as i64 } else { !((bits ^ sign) as i64) }
    };
    alloc::collect(bits.values::<u64>()?.iter().map(place))
}

/// Rounds to a float with fewer bits and back. Where the exponent narrows, there are no subnormal numbers.
pub fn reduce_precision(input: &Tensor, exponent_bits: usize, mantissa_bits: usize) -> Result<Tensor> {
    let own_exponent_bits = match input.dtype() {
        DType::F64 => 11,
        DType::F32 | DType::BF16 => 8,
        DType::F16 => 5,
        other => SmallFloat::of(other).with_context(|| format!("expected floats, got {other}"))?.exponent_bits as usize,
    };
    ensure!(exponent_bits > 0, "a float needs an exponent");
    let bias = |bits: usize| (1i32 << (bits - 1)) - 1;
    let narrow_bias = (exponent_bits < own_exponent_bits).then(|| bias(exponent_bits));
    let reduce = |&value: &f64| {
        if value == 0.0 || !value.is_finite() {
            return value;
        }
        let exponent = libm::ilogb(value).max(1 - bias(own_exponent_bits));
        let scale = mantissa_bits.min(52) as i32 - exponent;
        let scaled = libm::ldexp(value, scale);
        // Without a mantissa, a tie goes to the even exponent field.
        let is_tie_downward = mantissa_bits == 0 && scaled.abs() == 1.5 && exponent % 2 != 0;
        let rounded = libm::ldexp(if is_tie_downward { scaled.trunc() } else { scaled.round_ties_even() }, -scale);
        match narrow_bias {
            Some(bias) if libm::ilogb(rounded) > bias => f64::INFINITY.copysign(value),
            Some(bias) if libm::ilogb(rounded) <= -bias => 0f64.copysign(value),
            _ => rounded,
        }
    };
    Tensor::new(input.shape(), alloc::collect(input.values::<f64>()?.iter().map(reduce))?)?.cast(input.dtype())
}
