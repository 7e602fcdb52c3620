//! Conversions between element types, and between real and quantized values.

use anyhow::{Result, ensure};

use super::operands::{affines, float_input, output_affine, real_input};
use crate::runtime::{Call, Op, OpTable, Outputs, Role, one};
use tensorscope_core::tensor::{DType, Tensor, alloc};
use tensorscope_kernels::array;
use tensorscope_kernels::quantized::{Multiplier, activation, fake_quantize};

pub const OPS: OpTable = &[
    Op::new("BITCAST", |call| one(array::bitcast(call.input(0)?, call.output_dtype(0)?)?)),
    Op::new("CAST", |call| one(call.input(0)?.cast(call.output_dtype(0)?)?)).role(Role::Cast),
    // A sparse constant is expanded when it is loaded.
    Op::new("DENSIFY", |call| one(call.input(0)?.clone())).role(Role::Copy),
    Op::new("DEQUANTIZE", |call| one(real_input(call, 0)?.cast(call.output_dtype(0).unwrap_or(DType::F32))?))
        .role(Role::Dequantize),
    Op::new("FAKE_QUANT", fake_quant).role(Role::FakeQuantize),
    Op::new("NumericVerify", numeric_verify),
    Op::new("QUANTIZE", quantize).role(Role::Quantize),
];

fn quantize(call: &mut Call) -> Result<Outputs> {
    let input = call.input(0)?;
    match (input.dtype().is_float(), call.output_quantization(0)) {
        (true, Some(quantization)) if quantization.scales.len() > 1 || quantization.storage_range.is_some() => {
            one(quantization.quantize(input, call.output_dtype(0)?)?)
        }
        (true, None) if call.output_dtype(0)?.is_float() => one(input.cast(call.output_dtype(0)?)?),
        (true, _) => one(output_affine(call)?.quantize(input)?),
        // There are too many 32-bit values for a table.
        (false, _) if input.dtype().size() > 2 => {
            let [from, to] = affines(call)?;
            let factor = Multiplier::ratio(&[from.scale], to.scale);
            let steps = input.elements::<i32>()?.iter().map(|value| factor.apply(value.wrapping_sub(from.zero_point)));
            one(Tensor::new(input.shape(), alloc::collect(steps.map(|steps| to.store(steps)))?)?.cast(to.dtype)?)
        }
        (false, _) => {
            let make = |call: &Call| affines(call).and_then(|[from, to]| activation::requantize(from, to));
            one(call.prepared(&[], make)?.apply(input)?)
        }
    }
}

fn fake_quant(call: &mut Call) -> Result<Outputs> {
    let (range, narrow) = ((call.attr("min")?, call.attr("max")?), call.attr_or("narrow_range", false)?);
    one(fake_quantize(float_input(call, 0)?, range, call.attr("num_bits")?, narrow)?)
}

/// The quantization debugger's probe: how far a quantized value is from its float twin.
fn numeric_verify(call: &mut Call) -> Result<Outputs> {
    /// In steps. LiteRT only reports the errors if it is given less.
    const LEAST_TOLERANCE: f32 = 0.1;
    let (real, reference) = (real_input(call, 0)?, float_input(call, 1)?);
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
