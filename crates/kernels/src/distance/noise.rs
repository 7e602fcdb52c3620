//! Moves numbers by as much as rounding them did, so that a second run shows what that rounding does to a result.

use anyhow::Result;
use fastrand::Rng;
use tensorscope_core::tensor::small_float::SmallFloat;
use tensorscope_core::tensor::{DType, Quantization, Tensor, alloc};

use crate::simd;

/// The deviation of an error that is spread evenly over one step.
pub const ROUNDING_DEVIATION: f64 = 0.289;

/// The relative deviation of rounding to a float type that is narrower than `f32`.
pub fn float_rounding(dtype: DType) -> Option<f64> {
    let mantissa_bits = match dtype {
        DType::F16 => 10,
        DType::BF16 => 7,
        _ => SmallFloat::of(dtype)?.mantissa_bits as i32,
    };
    Some(ROUNDING_DEVIATION * 0.5f64.powi(mantissa_bits))
}

/// `size` or its negative, at random, for each element of `shape`.
fn with_random_signs(size: f32, shape: &[usize], seed: u64) -> Result<Vec<f32>> {
    let mut random = Rng::with_seed(seed);
    let mut values = alloc::filled(shape, size)?;
    simd::dispatch(
        #[inline(always)]
        || {
            for chunk in values.chunks_mut(u64::BITS as usize) {
                let bits = random.u64(..);
                for (place, value) in chunk.iter_mut().enumerate() {
                    *value = if (bits << place).cast_signed() < 0 { size } else { -size };
                }
            }
        },
    );
    Ok(values)
}

/// The real values of `stored`. With a seed, each is moved up or down by the deviation of its rounding.
pub fn dequantize(stored: &Tensor, quantization: &Quantization, seed: Option<u64>) -> Result<Tensor> {
    match stored.dtype().storage() {
        DType::I8 => dequantize_as::<i8>(stored.elements()?, stored.shape(), quantization, seed),
        DType::U8 => dequantize_as::<u8>(stored.elements()?, stored.shape(), quantization, seed),
        _ => dequantize_as::<f32>(&stored.values()?, stored.shape(), quantization, seed),
    }
}

fn dequantize_as<T: Copy + Into<f32>>(
    stored: &[T],
    shape: &[usize],
    quantization: &Quantization,
    seed: Option<u64>,
) -> Result<Tensor> {
    let parameters = quantization.parameters(shape)?;
    let run = quantization.run_length(shape);
    let mut real = match seed {
        Some(seed) => with_random_signs(ROUNDING_DEVIATION as f32, shape, seed)?,
        None => alloc::filled(shape, 0.0)?,
    };
    simd::dispatch(
        #[inline(always)]
        || {
            for (index, (real, stored)) in real.chunks_mut(run).zip(stored.chunks(run)).enumerate() {
                let (scale, zero_point) = parameters(index * run);
                for (real, &stored) in real.iter_mut().zip(stored) {
                    *real = (stored.into() - zero_point as f32 + *real) * scale as f32;
                }
            }
        },
    );
    Tensor::new(shape, real)
}

/// Moves each element up or down by `absolute`, plus the share `relative` of itself.
pub fn jitter(real: &Tensor, absolute: f64, relative: f64, seed: u64) -> Result<Tensor> {
    let signs = with_random_signs(1.0, real.shape(), seed)?;
    let values = real.values::<f32>()?;
    let moved = values.iter().zip(signs).map(|(&value, sign)| {
        let shift = absolute as f32 + relative as f32 * value.abs();
        if shift.is_finite() { value + sign * shift } else { value }
    });
    Tensor::new(real.shape(), alloc::collect(moved)?)?.cast(real.dtype())
}

/// Moves some integers by one, so that all deviate by as much as their rounding made them.
pub fn jitter_integers(stored: &Tensor, seed: u64) -> Result<Tensor> {
    /// Rounding has a variance of a twelfth.
    const ONE_IN: u8 = 12;
    let mut random = Rng::with_seed(seed);
    let values = stored.values::<f32>()?;
    let moved = values.iter().map(|&value| match random.u8(..2 * ONE_IN) {
        0 => value - 1.0,
        1 => value + 1.0,
        _ => value,
    });
    Tensor::new(stored.shape(), alloc::collect(moved)?)?.cast(stored.dtype())
}
