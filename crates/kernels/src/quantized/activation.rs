//! Functions of one quantized value, each as a table from `input` to `output`.
//!
//! Where a ratio of scales is taken in `f32` and where in `f64` is part of each definition.

use std::sync::LazyLock;

use anyhow::{Result, ensure};
use num_traits::Float;

use super::fixed_point::{Word, divide_by_power_of_two, shift_right_upward};
use super::{Affine, Backend, Multiplier, Table};
use tensorscope_core::tensor::DType;

/// Tabulates a function from steps away from the input's zero point to steps away from the output's.
fn table(input: Affine, output: Affine, function: &dyn Fn(i32) -> i32) -> Result<Table> {
    Table::new(input.dtype, output.dtype, &|stored| output.store(function(stored - input.zero_point)))
}

/// XNNPACK keeps such a factor in 256ths.
fn times_256ths(steps: i32, factor: f32) -> i32 {
    shift_right_upward(i64::from(steps) * (256.0 * factor).round_ties_even() as i64, 8) as i32
}

pub fn requantize(input: Affine, output: Affine, backend: Backend) -> Result<Table> {
    if backend == Backend::Xnnpack {
        return table(input, output, &|x| times_256ths(x, input.scale / output.scale));
    }
    let factor = Multiplier::ratio(&[input.scale], output.scale);
    table(input, output, &|x| factor.apply(x))
}

/// As the vector loop of the optimized kernels does it.
pub fn requantize_upward(input: Affine, output: Affine) -> Result<Table> {
    let factor = Multiplier::ratio(&[input.scale], output.scale);
    table(input, output, &|x| factor.apply_upward(x))
}

pub fn clamp(input: Affine, output: Affine, bounds: (f32, f32)) -> Result<Table> {
    let factor = Multiplier::ratio(&[input.scale], output.scale);
    let (low, high) = output.bounds(bounds, Backend::Reference);
    table(input, output, &|x| factor.apply(x).clamp(low - output.zero_point, high - output.zero_point))
}

pub fn leaky_relu(input: Affine, output: Affine, alpha: f32, backend: Backend) -> Result<Table> {
    if backend == Backend::Xnnpack {
        let factor = input.scale / output.scale;
        return table(input, output, &|x| times_256ths(x, if x < 0 { factor * alpha } else { factor }));
    }
    let [below, above] = [alpha, 1.0].map(|slope| Multiplier::ratio(&[input.scale, slope], output.scale));
    table(input, output, &|x| if x < 0 { below } else { above }.apply(x))
}

pub fn abs(input: Affine, output: Affine) -> Result<Table> {
    let factor = Multiplier::ratio(&[input.scale], output.scale);
    table(input, output, &|x| factor.apply(x.abs()))
}

/// The root is rounded down.
pub fn sqrt(input: Affine, output: Affine) -> Result<Table> {
    table(input, output, &|x| ((input.scale * x as f32).sqrt() / output.scale) as i32)
}

pub fn rsqrt(input: Affine, output: Affine) -> Result<Table> {
    const PRECISION: i32 = 20;
    if input.dtype == DType::I16 {
        return curve(input, output, Backend::Reference, &|x| {
            if x > 0.0 { 1.0 / x.sqrt() } else { 32767.0 * output.scale }
        });
    }
    let factor = Multiplier::new(1.0 / f64::from(input.scale.sqrt() * output.scale)).shifted(-PRECISION);
    let inverse_root = |x| factor.apply(Multiplier::inverse_sqrt(x).shifted(PRECISION).apply(1));
    table(input, output, &|x| if x > 0 { inverse_root(x) } else { i32::MAX })
}

/// `x × relu6(x + 3) / 6` in 16-bit arithmetic.
pub fn hard_swish(input: Affine, output: Affine) -> Result<Table> {
    if input.dtype.size() == 2 {
        return rounded(input, output, &|x| x * (x + 3.0).clamp(0.0, 6.0) / 6.0);
    }
    let short = |real: f32| {
        let factor = Multiplier::new(real);
        (factor.mantissa.saturating_add(1 << 15) >> 16, factor.shift)
    };
    let fine_scale = input.scale / 128.0;
    let word = Word::SHORT;
    let (to_output, output_shift) = short(fine_scale / output.scale);
    let (to_ramp, ramp_shift) = short(fine_scale / (3.0 / 32768.0));
    ensure!(output_shift <= 0, "the output's scale {} is too fine for the input's", output.scale);
    table(input, output, &|x| {
        let fine = x << 7;
        let ramp = word.mul(word.shift_left(fine, ramp_shift - 1), to_ramp);
        let ramp = divide_by_power_of_two(word.shift_left(ramp, ramp_shift.min(1)), -ramp_shift);
        divide_by_power_of_two(((ramp + (1 << 15)) >> 1) * word.mul(fine, to_output) / (1 << 15), -output_shift)
    })
}

/// The integer bits of a 16-bit value, if its scale is a power of two.
fn integer_bits(input: Affine) -> Option<i32> {
    input.exponent().map(|exponent| 15 + exponent)
}

pub fn logistic(input: Affine, output: Affine, backend: Backend) -> Result<Table> {
    if backend == Backend::Xnnpack {
        return curve(input, output, backend, &|x| (1.0 / (1.0 + f64::from(-x).exp())) as f32);
    }
    if input.dtype != DType::I16 {
        return curve(input, output, backend, &|x| 1.0 / (1.0 + (-x).exp()));
    }
    ensure_unit_range(output)?;
    if backend == Backend::Optimized && integer_bits(input) == Some(3) {
        return table(input, output, &|x| Word::SHORT.logistic(x, 3));
    }
    through_sigmoid(input, output, 9, &|sigmoid, is_negative| match (sigmoid.unwrap_or(0x7fff << 10), is_negative) {
        (sigmoid, false) => (sigmoid + (1 << 9)) >> 10,
        (sigmoid, true) => ((1 << 25) - sigmoid + (1 << 9) - 1) >> 10,
    })
}

/// For 16-bit values, `2 × sigmoid(2x) - 1`.
pub fn tanh(input: Affine, output: Affine, backend: Backend) -> Result<Table> {
    if input.dtype != DType::I16 {
        return curve(input, output, backend, &f32::tanh);
    }
    ensure_unit_range(output)?;
    if backend == Backend::Optimized
        && let Some(bits @ (3 | 4)) = integer_bits(input)
    {
        return table(input, output, &|x| Word::SHORT.tanh(Word::SHORT.shift_left(x, bits - 3), 3));
    }
    through_sigmoid(input, output, 8, &|sigmoid, is_negative| match (sigmoid.unwrap_or(0xffff << 8), is_negative) {
        (sigmoid, false) => (sigmoid - (1 << 23) + (1 << 7)) >> 8,
        (sigmoid, true) => ((1 << 23) - sigmoid + (1 << 7) - 1) >> 8,
    })
}

fn ensure_unit_range(output: Affine) -> Result<()> {
    ensure!(integer_bits(output) == Some(0), "a 16-bit result needs the scale 2^-15, not {}", output.scale);
    Ok(())
}

/// `2^16 × sigmoid(i / 24)`, raised by half of what a straight line between neighbours falls short.
static SIGMOID: LazyLock<[i32; 256]> = LazyLock::new(|| {
    let sample = |step: f64| 65536.0 / (1.0 + (-step / 24.0).exp());
    let knot = |step: f64| sample(step) - (sample(step - 1.0) - 2.0 * sample(step) + sample(step + 1.0)) / 16.0;
    std::array::from_fn(|step| if step == 255 { 65535 } else { knot(step as f64).round() as i32 })
});

/// Interpolates `SIGMOID` with `2^bits` positions to a step. `finish` gets `None` beyond the last step.
fn through_sigmoid(
    input: Affine,
    output: Affine,
    bits: u32,
    finish: &dyn Fn(Option<i32>, bool) -> i32,
) -> Result<Table> {
    // With 12 fractional bits and a factor of 3, `2^9` positions are 1/24, which is one step of the sigmoid.
    let mut factor = f64::from(input.scale) * 4096.0 * 3.0;
    let mut shift = 0;
    while factor <= 32767.0 / 2.0 && shift <= 30 {
        factor *= 2.0;
        shift += 1;
    }
    table(input, output, &|x| {
        let position = (i64::from(x) * i64::from(factor as i32) + (1 << shift >> 1)) >> shift;
        let step = (position.abs() >> bits) as usize;
        let within = (position.abs() & ((1 << bits) - 1)) as i32;
        let knots = SIGMOID.get(step..step + 2);
        finish(knots.map(|knots| (knots[0] << bits) + within * (knots[1] - knots[0])), position < 0)
    })
}

/// A real function: rounded for 8-bit values, and interpolated between samples for 16-bit ones.
pub fn curve(input: Affine, output: Affine, backend: Backend, function: &dyn Fn(f32) -> f32) -> Result<Table> {
    if input.dtype == DType::I16 {
        let samples = Samples::new(input.scale, input.zero_point, output.scale, function);
        return Table::new(input.dtype, output.dtype, &|stored| output.store(samples.at(stored)));
    }
    let inverse = 1.0 / output.scale;
    Table::new(input.dtype, output.dtype, &|stored| output.nearest(function(input.real(stored)) * inverse, backend))
}

/// A real function, rounded for each value.
pub fn rounded(input: Affine, output: Affine, function: &dyn Fn(f32) -> f32) -> Result<Table> {
    table(input, output, &|x| (function(input.scale * x as f32) / output.scale).round() as i32)
}

/// A function of a 16-bit value at the ends of 512 segments.
pub struct Samples(Vec<i32>);

impl Samples {
    /// Each sample is moved by half of the error that interpolation makes in the middle of its segment.
    pub fn new<T: Float + From<f32>>(scale: T, zero_point: i32, output_scale: T, function: &dyn Fn(T) -> T) -> Samples {
        let number = |value: i32| <T as From<f32>>::from(value as f32);
        let first = scale * number(-32768 - zero_point);
        let last = scale * number(32767 - zero_point);
        let step = (last - first) / number(512);
        let two = number(2);
        let inverse = number(65536) / (output_scale * number(32767) - output_scale * number(-32768));
        let sample = |index: i32| {
            let at = first + number(index) * step;
            let value = (function(at) * inverse).round();
            let next = function(first + number(index + 1) * step) * inverse;
            let error = ((next + value) / two).round() - (function(at + step / two) * inverse).round();
            value - (error / two).round()
        };
        let samples = (0..512).map(sample).chain([(function(last) * inverse).round()]);
        Samples(samples.map(|value| value.min(number(32767)).max(number(-32768)).to_i32().unwrap_or(0)).collect())
    }

    pub fn at(&self, value: i32) -> i32 {
        let value = value.clamp(-32768, 32767);
        let segment = &self.0[(256 + (value >> 7)) as usize..];
        segment[0] + (((segment[1] - segment[0]) * (value & 0x7f) + 64) >> 7)
    }
}
