//! Conversions between element types, and between real and quantized values.

use anyhow::{Result, ensure};

use super::backend::{choose, fits_xnnpack, has_ratio_in};
use super::operands::{affines, float_input, output_affine, real_input};
use crate::runtime::{Call, Op, OpTable, Outputs, Role, one};
use tensorscope_core::tensor::{DType, Tensor, alloc};
use tensorscope_kernels::array;
use tensorscope_kernels::quantized::{Backend, Multiplier, activation, fake_quantize};

pub const OPS: OpTable = &[
    Op::new("BITCAST", |call| one(array::bitcast(call.input(0)?, call.output_dtype(0)?)?)),
    Op::new("CAST", cast).role(Role::Cast),
    // A sparse constant is expanded when it is loaded.
    Op::new("DENSIFY", |call| one(call.input(0)?.clone())).role(Role::Copy),
    Op::new("DEQUANTIZE", |call| one(real_input(call, 0)?.cast(call.output_dtype(0).unwrap_or(DType::F32))?))
        .role(Role::Dequantize),
    Op::new("FAKE_QUANT", fake_quant).role(Role::FakeQuantize),
    Op::new("NumericVerify", numeric_verify),
    Op::new("QUANTIZE", quantize).role(Role::Quantize),
];

/// Floats saturate in an integer type, and NaN becomes its greatest value.
fn cast(call: &mut Call) -> Result<Outputs> {
    let input = call.input(0)?;
    let dtype = call.output_dtype(0)?;
    if input.dtype().is_float() && dtype.is_integer() {
        let values = input.values::<f64>()?;
        let numbers = values.iter().map(|&value| if value.is_nan() { f64::INFINITY } else { value });
        return one(Tensor::new(input.shape(), alloc::collect(numbers)?)?.cast(dtype)?);
    }
    one(input.cast(dtype)?)
}

fn quantize(call: &mut Call) -> Result<Outputs> {
    let input = call.input(0)?;
    if !input.dtype().is_float() {
        return requantize(call);
    }
    let dtype = call.output_dtype(0)?;
    one(match call.output_quantization(0) {
        Some(quantization) if quantization.scales.len() > 1 || quantization.storage_range.is_some() => {
            quantization.quantize(input, dtype)?
        }
        None if dtype.is_float() => input.cast(dtype)?,
        _ => output_affine(call)?.quantize(input, choose(call, matches!(dtype, DType::I8 | DType::U8)))?,
    })
}

fn requantize(call: &mut Call) -> Result<Outputs> {
    let input = call.input(0)?;
    let [from, to] = affines(call)?;
    // There are too many 32-bit values for a table.
    if input.dtype().size() > 2 {
        let factor = Multiplier::ratio(&[from.scale], to.scale);
        let steps = input.elements::<i32>()?.iter().map(|value| factor.apply(value.wrapping_sub(from.zero_point)));
        return one(Tensor::new(input.shape(), alloc::collect(steps.map(|steps| to.store(steps)))?)?.cast(to.dtype)?);
    }
    let backend = choose(call, fits_xnnpack(call, 0) && has_ratio_in(call, &[0], 1.0 / 256.0..=128.0));
    if backend == Backend::Optimized && from.dtype.size() == 1 && to.dtype.size() == 1 {
        return requantize_in_vectors(call);
    }
    one(call.prepared(&[], |_| activation::requantize(from, to, backend))?.apply(input)?)
}

/// The optimized kernels round whole vectors of bytes upward, and the bytes left over as the reference does.
fn requantize_in_vectors(call: &mut Call) -> Result<Outputs> {
    const LANES: usize = 16;
    let input = call.input(0)?;
    let [from, to] = affines(call)?;
    let tables = call.prepared(&[], |_| {
        Ok([activation::requantize_upward(from, to)?, activation::requantize(from, to, Backend::Reference)?])
    })?;
    let in_vectors = input.len() / LANES * LANES;
    let most = tables[0].apply(&input.flat_slice(0, &[in_vectors])?)?;
    let rest = tables[1].apply(&input.flat_slice(in_vectors, &[input.len() - in_vectors])?)?;
    one(array::concat(&[&most, &rest], 0)?.reshaped(input.shape())?)
}

fn fake_quant(call: &mut Call) -> Result<Outputs> {
    let range = (call.attr("min")?, call.attr("max")?);
    let narrow = call.attr_or("narrow_range", false)?;
    one(fake_quantize(float_input(call, 0)?, range, call.attr("num_bits")?, narrow)?)
}

/// The quantization debugger's probe: how far a quantized value is from its float twin.
fn numeric_verify(call: &mut Call) -> Result<Outputs> {
    /// In steps. LiteRT only reports the errors if it is given less.
    const LEAST_TOLERANCE: f32 = 0.1;
    let real = real_input(call, 0)?;
    let reference = float_input(call, 1)?;
    ensure!(real.shape() == reference.shape(), "{} and {} differ in shape", real.summary(), reference.summary());
    let errors: Vec<f32> =
        real.elements::<f32>()?.iter().zip(&*reference.values::<f32>()?).map(|(a, b)| a - b).collect();
    let tolerance: f32 = call.attr_or("tolerance", 0.0)?;
    if let Some(scale) = call.input_quantization(0).and_then(|quantization| quantization.scales.first())
        && call.attr_or("log_if_failed", false)?
        && tolerance >= LEAST_TOLERANCE
    {
        let worst = errors.iter().fold(0f32, |worst, error| worst.max(error.abs())) / *scale as f32;
        ensure!(worst <= tolerance, "the values differ by {worst} steps, and the tolerance is {tolerance}");
    }
    one(Tensor::new(real.shape(), errors)?)
}
