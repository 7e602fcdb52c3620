//! Between floats and integers that carry their range of real values beside them.

use anyhow::{Result, bail, ensure};
use smallvec::smallvec;

use crate::runtime::ops::tf::operands::{required_dtype, result_dtype};
use crate::runtime::{Call, Op, OpTable, Outputs, Role, one};
use tensorscope_core::tensor::{DType, Element, Tensor, alloc};
use tensorscope_kernels::array;

pub const OPS: OpTable =
    &[Op::new("QuantizeV2", quantize).role(Role::Quantize), Op::new("Dequantize", dequantize).role(Role::Dequantize)];

/// The parts of a tensor that have a range each: the indices along an axis, or the whole.
pub struct Channels {
    count: usize,
    inner: usize,
}

impl Channels {
    pub fn new(input: &Tensor, axis: Option<usize>) -> Result<Channels> {
        let [_, count, inner] =
            axis.map_or(Ok([1, 1, input.len()]), |axis| array::split_at_axis(input.shape(), axis))?;
        Ok(Channels { count, inner: inner.max(1) })
    }

    pub fn ranges<T: Element>(&self, least: &Tensor, greatest: &Tensor) -> Result<Vec<[T; 2]>> {
        let fits = least.len() == self.count && greatest.len() == self.count;
        ensure!(fits, "expected {} minima and maxima, got {} and {}", self.count, least.summary(), greatest.summary());
        Ok(least.values()?.iter().zip(greatest.values()?.iter()).map(|(&least, &greatest)| [least, greatest]).collect())
    }

    pub fn extremes(&self, input: &Tensor) -> Result<Vec<[f64; 2]>> {
        let mut ranges = alloc::filled(&[self.count], [f64::INFINITY, f64::NEG_INFINITY])?;
        for (index, &value) in input.values::<f64>()?.iter().enumerate() {
            let [least, greatest] = &mut ranges[index / self.inner % self.count];
            *least = least.min(value);
            *greatest = greatest.max(value);
        }
        Ok(ranges)
    }

    pub fn map<T: Element>(&self, input: &Tensor, map: &(dyn Fn(usize, T) -> T + Sync)) -> Result<Tensor> {
        let values = input.values::<T>()?;
        let mapped = array::build(values.len(), 1, 16, &|start, out| {
            out.extend(
                (start..start + out.remaining()).map(|index| map(index / self.inner % self.count, values[index])),
            );
        })?;
        Tensor::new(input.shape(), mapped)
    }
}

/// Unlike `clamp`, it accepts any bounds. A NaN stays.
pub fn limit<T: PartialOrd>(value: T, low: T, high: T) -> T {
    let value = if value > high { high } else { value };
    if value < low { low } else { value }
}

pub fn quantization_axis(call: &Call) -> Result<Option<usize>> {
    let axis = call.attr_or("axis", -1i64)?;
    ensure!(axis >= -1, "the axis {axis} is negative");
    Ok(axis.try_into().ok())
}

/// The lowest and the highest stored value.
pub fn levels(dtype: DType) -> Result<[f64; 2]> {
    match dtype.integer_range() {
        Some((lowest, highest)) if dtype.bits() <= 32 => Ok([lowest as f64, highest as f64]),
        _ => bail!("{dtype} is not a quantized type"),
    }
}

/// The mode `MIN_FIRST`, which all the quantized operators use: the minimum moves to the nearest multiple of the step.
#[derive(Clone, Copy, PartialEq)]
pub struct Range {
    pub least: f32,
    pub greatest: f32,
    pub levels: [f64; 2],
}

impl Range {
    pub fn step(&self) -> f32 {
        (f64::from(self.greatest - self.least) / (self.levels[1] - self.levels[0])) as f32
    }

    pub fn stored(&self, real: f32) -> f32 {
        let [lowest, highest] = self.levels;
        let scale = if self.least == self.greatest {
            0.0
        } else {
            ((highest - lowest) / f64::from(self.greatest - self.least)) as f32
        };
        let stored = (real * scale).round() - ((self.least * scale).round() - lowest as f32);
        limit(stored, lowest as f32, (highest as f32).min((i32::MAX as f32).next_down()))
    }

    pub fn real(&self, stored: f32) -> f32 {
        let step = self.step();
        let least = if self.least == self.greatest { self.least } else { (self.least / step).round() * step };
        (least - self.levels[0] as f32 * step) + stored * step
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    MinCombined,
    MinFirst,
    Scaled,
}

fn mode(call: &Call) -> Result<Mode> {
    match call.attr_or("mode", "MIN_COMBINED")? {
        "MIN_COMBINED" => Ok(Mode::MinCombined),
        "MIN_FIRST" => Ok(Mode::MinFirst),
        "SCALED" => Ok(Mode::Scaled),
        other => bail!("the mode {other:?} is unknown"),
    }
}

/// The stored values that the mode `SCALED` uses.
fn scaled_levels(call: &Call, [lowest, highest]: [f64; 2]) -> Result<[f32; 2]> {
    Ok([(lowest + f64::from(u8::from(call.attr_or("narrow_range", false)?))) as f32, highest as f32])
}

fn quantize(call: &mut Call) -> Result<Outputs> {
    let [input, least, greatest] = call.inputs()?;
    let dtype = required_dtype(call, "T")?;
    let mode = mode(call)?;
    let channels = Channels::new(input, quantization_axis(call)?)?;
    let levels = levels(dtype)?;
    let narrowest = call.attr_or("ensure_minimum_range", 0.01f32)?;
    let [first, last] = scaled_levels(call, levels)?;
    let round = match call.attr_or("round_mode", "HALF_AWAY_FROM_ZERO")? {
        "HALF_AWAY_FROM_ZERO" => f32::round,
        "HALF_TO_EVEN" if mode == Mode::Scaled => f32::round_ties_even,
        other => bail!("the rounding {other:?} does not suit the mode"),
    };
    let mut ranges = Vec::new();
    for [least, greatest] in channels.ranges::<f32>(least, greatest)? {
        ensure!(least <= greatest, "the minimum {least} exceeds the maximum {greatest}");
        let margin = least.abs().max(greatest.abs()).max(1.0) * narrowest;
        let least = least.min(0.0);
        let greatest = greatest.max(least + margin).max(0.0);
        let scale_for = |level: f32, bound: f32| if level * bound > 0.0 { level / bound } else { f32::MAX };
        if mode == Mode::Scaled {
            let scale = scale_for(first, least).min(scale_for(last, greatest));
            // TensorFlow flushes subnormal numbers to zero, which shows where the range gives no scale.
            let least = if (first / scale).is_subnormal() { 0.0 } else { first / scale };
            ranges.push((Range { least, greatest: last / scale, levels }, scale));
        } else {
            let scale = (levels[1] - levels[0]) / f64::from(greatest - least);
            ranges.push((Range { least, greatest, levels }, scale as f32));
        }
    }
    let stored = channels.map(input, &|channel, value: f32| {
        let (range, scale) = ranges[channel];
        let limited = limit(value, range.least, range.greatest);
        match mode {
            Mode::MinCombined if levels[0] < 0.0 => round((limited - range.least) * scale + levels[0] as f32),
            Mode::MinCombined => (limited - range.least) * scale + 0.5,
            Mode::MinFirst => range.stored(value),
            Mode::Scaled => round(limited * scale),
        }
    })?;
    // TensorFlow gives scalars for an axis of one channel, too.
    let shape = if ranges.len() == 1 { &[] } else { &[ranges.len()][..] };
    let bounds = |bound: fn(&Range) -> f32| Tensor::new(shape, ranges.iter().map(|(range, _)| bound(range)).collect());
    Ok(smallvec![stored.cast(dtype)?, bounds(|range| range.least)?, bounds(|range| range.greatest)?])
}

fn dequantize(call: &mut Call) -> Result<Outputs> {
    let [input, least, greatest] = call.inputs()?;
    let mode = mode(call)?;
    let levels = levels(input.dtype())?;
    let channels = Channels::new(input, quantization_axis(call)?)?;
    let ranges = channels.ranges::<f32>(least, greatest)?;
    let [first, last] = scaled_levels(call, levels)?;
    let real = channels.map(input, &|channel, stored: f32| {
        let [least, greatest] = ranges[channel];
        let range = Range { least, greatest, levels };
        match mode {
            Mode::MinCombined => (stored - levels[0] as f32) * range.step() + least,
            Mode::MinFirst => range.real(stored),
            Mode::Scaled if levels[0] == 0.0 => stored * (greatest / last),
            Mode::Scaled => stored * (least / first).max(greatest / last),
        }
    })?;
    one(real.cast(result_dtype(call, 0, "dtype", DType::F32)?)?)
}
