//! Functions of one quantized value, each as a table from `input` to `output`.
//!
//! Where a ratio of scales is taken in `f32` and where in `f64` is part of each definition.

use std::sync::LazyLock;

use anyhow::{Result, ensure};
use num_traits::Float;

use super::fixed_point::{Word, divide_by_power_of_two};
use super::{Affine, Multiplier, Table};
use tensorscope_core::tensor::DType;

/// Tabulates a function from steps away from the input's zero point to steps away from the output's.
fn table(input: Affine, output: Affine, function: &dyn Fn(i32) -> i32) -> Result<Table> {
    Table::new(input.dtype, output.dtype, &|stored| output.store(function(stored - input.zero_point)))
}

pub fn requantize(input: Affine, output: Affine) -> Result<Table> {
    let factor = Multiplier::ratio(&[input.scale], output.scale);
    table(input, output, &|x| factor.apply(x))
}

pub fn clamp(input: Affine, output: Affine, bounds: (f32, f32)) -> Result<Table> {
    let (factor, (low, high)) = (Multiplier::ratio(&[input.scale], output.scale), output.bounds(bounds));
    table(input, output, &|x| factor.apply(x).clamp(low - output.zero_point, high - output.zero_point))
}

pub fn leaky_relu(input: Affine, output: Affine, alpha: f32) -> Result<Table> {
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
        return curve(input, output, &|x| if x > 0.0 { 1.0 / x.sqrt() } else { 32767.0 * output.scale });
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
    let (fine_scale, word) = (input.scale / 128.0, Word::SHORT);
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

pub fn logistic(input: Affine, output: Affine) -> Result<Table> {
    if input.dtype != DType::I16 {
        return curve(input, output, &|x| 1.0 / (1.0 + (-x).exp()));
    }
    through_sigmoid(input, output, 9, &|sigmoid, is_negative| match (sigmoid.unwrap_or(0x7fff << 10), is_negative) {
        (sigmoid, false) => (sigmoid + (1 << 9)) >> 10,
        (sigmoid, true) => ((1 << 25) - sigmoid + (1 << 9) - 1) >> 10,
    })
}

/// For 16-bit values, `2 × sigmoid(2x) - 1`.
pub fn tanh(input: Affine, output: Affine) -> Result<Table> {
    if input.dtype != DType::I16 {
        return curve(input, output, &f32::tanh);
    }
    through_sigmoid(input, output, 8, &|sigmoid, is_negative| match (sigmoid.unwrap_or(0xffff << 8), is_negative) {
        (sigmoid, false) => (sigmoid - (1 << 23) + (1 << 7)) >> 8,
        (sigmoid, true) => ((1 << 23) - sigmoid + (1 << 7) - 1) >> 8,
    })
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
    ensure!((output.scale.log2() + 15.0).abs() < 1e-3, "a 16-bit result needs the scale 2^-15, not {}", output.scale);
    // With 12 fractional bits and a factor of 3, `2^9` positions are 1/24, which is one step of the sigmoid.
    let (mut factor, mut shift) = (f64::from(input.scale) * 4096.0 * 3.0, 0);
    while factor <= 32767.0 / 2.0 && shift <= 30 {
        (factor, shift) = (factor * 2.0, shift + 1);
    }
    table(input, output, &|x| {
        let position = (i64::from(x) * i64::from(factor as i32) + (1 << shift >> 1)) >> shift;
        let (step, within) = ((position.abs() >> bits) as usize, (position.abs() & ((1 << bits) - 1)) as i32);
        let knots = SIGMOID.get(step..step + 2);
        finish(knots.map(|knots| (knots[0] << bits) + within * (knots[1] - knots[0])), position < 0)
    })
}

/// A real function: rounded for 8-bit values, and interpolated between samples for 16-bit ones.
pub fn curve(input: Affine, output: Affine, function: &dyn Fn(f32) -> f32) -> Result<Table> {
    if input.dtype == DType::I16 {
        let samples = Samples::new(input.scale, input.zero_point, output.scale, function);
        return Table::new(input.dtype, output.dtype, &|stored| output.store(samples.at(stored)));
    }
    let inverse = 1.0 / output.scale;
    table(input, output, &|x| (function(input.scale * x as f32) * inverse).round() as i32)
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
        let (first, last) = (scale * number(-32768 - zero_point), scale * number(32767 - zero_point));
        let (step, two) = ((last - first) / number(512), number(2));
        let inverse = number(65536) / (output_scale * number(32767) - output_scale * number(-32768));
        let sample = |index: i32| {
            let at = first + number(index) * step;
            let (value, next) =
                ((function(at) * inverse).round(), function(first + number(index + 1) * step) * inverse);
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
