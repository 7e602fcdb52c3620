//! Moves numbers by as much as rounding them did, so that a second run shows what that rounding does to a result.

use anyhow::Result;
use fastrand::Rng;
use tensorscope_core::tensor::small_float::SmallFloat;
use tensorscope_core::tensor::{DType, Granularity, Quantization, Tensor, alloc};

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

/// An endless random sequence of 1 and -1.
struct Signs {
    random: Rng,
    bits: u64,
    left: u32,
}

impl Signs {
    fn new(seed: u64) -> Signs {
        Signs { random: Rng::with_seed(seed), bits: 0, left: 0 }
    }

    #[inline(always)]
    fn draw(&mut self) -> f32 {
        if self.left == 0 {
            self.bits = self.random.u64(..);
            self.left = u64::BITS;
        }
        self.left -= 1;
        ((self.bits >> self.left) & 1) as u8 as f32 * 2.0 - 1.0
    }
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
    let run = shared_run(quantization, shape).max(1);
    let mut signs = seed.map(Signs::new);
    let mut real: Vec<f32> = alloc::with_capacity(stored.len())?;
    for (index, elements) in stored.chunks(run).enumerate() {
        let (scale, zero_point) = parameters(index * run);
        let steps = elements.iter().map(|&element| element.into() - zero_point as f32);
        match &mut signs {
            Some(signs) => {
                real.extend(steps.map(|steps| (steps + signs.draw() * ROUNDING_DEVIATION as f32) * scale as f32))
            }
            None => real.extend(steps.map(|steps| steps * scale as f32)),
        }
    }
    Tensor::new(shape, real)
}

/// How many consecutive elements are sure to share a scale.
fn shared_run(quantization: &Quantization, shape: &[usize]) -> usize {
    if quantization.scales.len() == 1 {
        return shape.iter().product();
    }
    match (&quantization.granularity, shape.last()) {
        (Granularity::Axis(axis), _) => shape.iter().skip(axis + 1).product(),
        (Granularity::Blocks(sizes), Some(&last)) => match sizes.last() {
            Some(0) => last,
            Some(&block) if last.is_multiple_of(block) => block,
            _ => 1,
        },
        _ => 1,
    }
}

/// Moves each element up or down by `absolute`, plus the share `relative` of itself.
pub fn jitter(real: &Tensor, absolute: f64, relative: f64, seed: u64) -> Result<Tensor> {
    let mut signs = Signs::new(seed);
    let values = real.values::<f32>()?;
    let moved = values.iter().map(|&value| {
        let shift = absolute as f32 + relative as f32 * value.abs();
        if shift.is_finite() { value + signs.draw() * shift } else { value }
    });
    Tensor::new(real.shape(), alloc::collect(moved)?)?.cast(real.dtype())
}
