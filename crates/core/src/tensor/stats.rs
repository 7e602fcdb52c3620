//! Statistics of a tensor, computed in two streaming passes with no copy of it.
//!
//! Pieces are merged in a fixed order, so the figures do not depend on the number of threads.

use std::ops::Range;

use anyhow::{Result, ensure};
use rayon::prelude::*;

use super::difference::exact_integers;
use super::histogram::Histogram;
use super::text::{grouped, percentage, rounded};
use super::view::chunks;
use super::{DType, Quantization, View};
use crate::job::Job;

/// Elements that are widened at a time: they stay in the cache while they are read several times.
const CHUNK: usize = 1 << 12;
/// Elements that one thread takes at a time.
const PIECE: usize = 1 << 20;
/// Independent accumulators, which let the compiler use vector instructions.
const LANES: usize = 8;
const MOST_CHANNELS: usize = 1 << 16;

/// The least or the greatest finite value.
#[derive(Clone, PartialEq, Debug)]
pub struct Extreme {
    pub value: f64,
    /// The row-major position of its first occurrence.
    pub index: usize,
    /// Exact, which `value` is not for a 64-bit integer.
    pub text: String,
}

/// The finite range of each index along one axis. A channel with no finite value has its least above its greatest.
#[derive(Clone, PartialEq, Debug)]
pub struct ChannelRanges {
    pub axis: usize,
    pub ranges: Vec<(f64, f64)>,
}

/// Complex numbers count by their magnitude, and strings by their length in bytes. The extremes, the mean, the
/// deviation and the histogram are those of the finite values.
#[derive(Clone, Debug)]
pub struct Statistics {
    pub dtype: DType,
    pub count: usize,
    pub min: Option<Extreme>,
    pub max: Option<Extreme>,
    /// NaN if no value is finite.
    pub mean: f64,
    /// That of the population, as `numpy.std` gives it.
    pub deviation: f64,
    pub zeros: usize,
    pub nans: usize,
    pub infinities: usize,
    pub first_nan: Option<usize>,
    pub first_infinity: Option<usize>,
    /// How many elements equal the minimum, and how many the maximum.
    pub at_extremes: (usize, usize),
    pub histogram: Histogram,
    pub channels: Option<ChannelRanges>,
}

impl Statistics {
    /// With channels along the last axis, if there are two axes or more.
    pub fn of(tensor: &super::Tensor, job: &Job) -> Result<Statistics> {
        Self::of_view(&View::from(tensor.clone()), tensor.rank().checked_sub(1).filter(|&axis| axis > 0), job)
    }

    pub fn of_view(view: &View, channel_axis: Option<usize>, job: &Job) -> Result<Statistics> {
        let dtype = view.dtype();
        let count = view.len();
        let shape = view.shape();
        ensure!(!dtype.is_handle(), "a {dtype} has no statistics");
        // A splat is read once, and stands for all.
        let (read, repeats) = if view.is_uniform() { (count.min(1), count) } else { (count, 1) };
        let channel_axis = channel_axis.filter(|&axis| {
            !view.is_uniform() && count > 0 && shape.get(axis).is_some_and(|&size| size <= MOST_CHANNELS)
        });
        let channel_count = channel_axis.map_or(0, |axis| shape[axis]);
        let run = channel_axis.map_or(1, |axis| shape[axis + 1..].iter().product());

        let mut bounds = Bounds::new(channel_count);
        in_pieces(read, 0, job, |piece| Bounds::of(view, piece, channel_count, run), |piece| bounds.merge(piece))?;
        let min = extreme(view, read, bounds.min, -1)?;
        let max = extreme(view, read, bounds.max, 1)?;

        let is_whole = !dtype.is_float() && !dtype.is_complex();
        let range = bounds.min.zip(bounds.max).map(|(min, max)| (min.0, max.0));
        let empty = Moments::new(range, is_whole);
        let mut moments = empty.clone();
        if range.is_some() {
            in_pieces(read, read, job, |piece| empty.clone().with(view, piece), |piece| moments.merge(piece))?;
        }
        for count in &mut moments.histogram.counts {
            *count *= repeats;
        }

        let ranges = bounds.channel_lows.into_iter().zip(bounds.channel_highs).collect();
        Ok(Statistics {
            dtype,
            count,
            min,
            max,
            mean: if range.is_some() { moments.mean * moments.unit } else { f64::NAN },
            deviation: (moments.squares / moments.count).sqrt() * moments.unit,
            zeros: moments.zeros * repeats,
            nans: bounds.nans * repeats,
            infinities: bounds.infinities * repeats,
            first_nan: bounds.first_nan,
            first_infinity: bounds.first_infinity,
            at_extremes: (moments.at_min * repeats, moments.at_max * repeats),
            histogram: moments.histogram,
            channels: channel_axis.map(|axis| ChannelRanges { axis, ranges }),
        })
    }

    /// The least and the greatest finite value.
    pub fn range(&self) -> Option<(f64, f64)> {
        Some((self.min.as_ref()?.value, self.max.as_ref()?.value))
    }

    /// The bounds of these stored integers. Symmetric quantization leaves out the type's least value, though tflite
    /// files do not say so; it is taken to unless that value occurs.
    pub fn storage_limits(&self, quantization: &Quantization) -> Option<(i64, i64)> {
        quantization.storage_range.or_else(|| {
            let (least, greatest) = self.dtype.integer_range()?;
            let is_symmetric = quantization.zero_points.iter().all(|&zero_point| zero_point == 0);
            let is_narrow = is_symmetric && least < 0 && self.range()?.0 > least as f64;
            Some(((least + i128::from(is_narrow)).try_into().ok()?, greatest.try_into().ok()?))
        })
    }

    /// How many stored integers lie at the lower and at the upper limit: those of `storage_range`, or of the type.
    pub fn at_limits(&self, storage_range: Option<(i64, i64)>) -> Option<(usize, usize)> {
        let of_type = self.dtype.integer_range().map(|(least, greatest)| (least as f64, greatest as f64));
        let (least, greatest) = storage_range.map(|(least, greatest)| (least as f64, greatest as f64)).or(of_type)?;
        let (min, max) = self.range()?;
        Some((if min <= least { self.at_extremes.0 } else { 0 }, if max >= greatest { self.at_extremes.1 } else { 0 }))
    }

    /// `count` with its share of all elements: `12 (3.1%)`.
    pub fn share(&self, count: usize) -> String {
        if count == 0 { "0".into() } else { format!("{} ({})", grouped(count), percentage(count, self.count)) }
    }

    /// Names and figures, as the window and the terminal list them.
    pub fn rows(&self) -> Vec<(&'static str, String)> {
        let [min, max, mean, zeros] = match self.dtype {
            DType::String => ["shortest", "longest", "mean length", "empty"],
            DType::C64 | DType::C128 => ["min |z|", "max |z|", "mean |z|", "zeros"],
            DType::Bool => ["min", "max", "mean", "false"],
            _ => ["min", "max", "mean", "zeros"],
        };
        let mut rows = vec![("count", grouped(self.count))];
        if let (Some(least), Some(greatest)) = (&self.min, &self.max) {
            rows.extend([
                (min, least.text.clone()),
                (max, greatest.text.clone()),
                (mean, rounded(self.mean, 6)),
                ("deviation", rounded(self.deviation, 6)),
                (zeros, self.share(self.zeros)),
            ]);
        }
        if self.count > 0 && (self.dtype.is_float() || self.dtype.is_complex()) {
            rows.extend([("NaN", self.share(self.nans)), ("infinite", self.share(self.infinities))]);
        }
        rows
    }
}

/// Runs `work` on pieces of `0..count` in parallel, and hands the results to `merge` in order.
fn in_pieces<T: Send>(
    count: usize,
    done_before: usize,
    job: &Job,
    work: impl Fn(Range<usize>) -> Result<T> + Sync + Send,
    mut merge: impl FnMut(T),
) -> Result<()> {
    if count <= PIECE {
        job.check()?;
        return work(0..count).map(merge);
    }
    for batch in chunks(0..count, PIECE * 8) {
        job.advance(done_before + batch.start, count.saturating_mul(2))?;
        let pieces: Vec<_> = chunks(batch, PIECE).collect();
        for result in pieces.into_par_iter().map(&work).collect::<Result<Vec<T>>>()? {
            merge(result);
        }
    }
    Ok(())
}

/// `sign` is -1 for the minimum and 1 for the maximum.
fn extreme(view: &View, count: usize, found: Option<(f64, usize)>, sign: i128) -> Result<Option<Extreme>> {
    let Some((value, mut index)) = found else { return Ok(None) };
    let dtype = view.dtype();
    if dtype.is_integer() && value.abs() >= 2f64.powi(53) {
        // Neighbouring integers this large are one float, so look again.
        let mut best = i128::MIN;
        for chunk in chunks(0..count, CHUNK) {
            for (position, exact) in chunk.clone().zip(exact_integers(&view.values(chunk)?)?) {
                let exact = sign * exact;
                if exact > best {
                    best = exact;
                    index = position;
                }
            }
        }
    }
    let is_derived = dtype == DType::String || dtype.is_complex();
    Ok(Some(Extreme { value, index, text: if is_derived { rounded(value, 7) } else { view.text(index, 0) } }))
}

// Unlike `f64::min`, these are one instruction. They ignore a NaN in `value`.
fn lower(bound: f64, value: f64) -> f64 {
    if value < bound { value } else { bound }
}

fn higher(bound: f64, value: f64) -> f64 {
    if value > bound { value } else { bound }
}

#[inline(always)]
fn fold_lanes(values: &[f64], start: f64, step: impl Fn(f64, f64) -> f64) -> [f64; LANES] {
    let mut lanes = [start; LANES];
    let (groups, rest) = values.as_chunks::<LANES>();
    for group in groups {
        lanes = std::array::from_fn(|lane| step(lanes[lane], group[lane]));
    }
    lanes[0] = rest.iter().fold(lanes[0], |total, &value| step(total, value));
    lanes
}

#[inline(always)]
fn sum(values: &[f64], term: impl Fn(f64) -> f64) -> f64 {
    fold_lanes(values, 0.0, |total, value| total + term(value)).iter().sum()
}

fn range_of(values: &[f64]) -> (f64, f64) {
    (
        fold_lanes(values, f64::INFINITY, lower).into_iter().fold(f64::INFINITY, lower),
        fold_lanes(values, f64::NEG_INFINITY, higher).into_iter().fold(f64::NEG_INFINITY, higher),
    )
}

/// The value `wanted` with the position of its first occurrence, where `values` begin at `start`.
fn locate(values: &[f64], wanted: f64, start: usize) -> Option<(f64, usize)> {
    values.iter().position(|&value| value == wanted).map(|at| (wanted, start + at))
}

/// Counted as a sum of floats, which uses vector instructions.
fn occurrences(values: &[f64], wanted: f64) -> usize {
    sum(values, |value| if value == wanted { 1.0 } else { 0.0 }) as usize
}

/// Zero times an infinity or a NaN is NaN, which spoils the sum.
fn all_finite(values: &[f64]) -> bool {
    sum(values, |value| value * 0.0) == 0.0
}

/// What the first pass finds.
#[derive(Default)]
struct Bounds {
    min: Option<(f64, usize)>,
    max: Option<(f64, usize)>,
    nans: usize,
    infinities: usize,
    first_nan: Option<usize>,
    first_infinity: Option<usize>,
    channel_lows: Vec<f64>,
    channel_highs: Vec<f64>,
}

impl Bounds {
    fn new(channels: usize) -> Bounds {
        Bounds {
            channel_lows: vec![f64::INFINITY; channels],
            channel_highs: vec![f64::NEG_INFINITY; channels],
            ..Bounds::default()
        }
    }

    /// `run` is the number of consecutive elements that share a channel.
    fn of(view: &View, piece: Range<usize>, channels: usize, run: usize) -> Result<Bounds> {
        let mut bounds = Bounds::new(channels);
        for chunk in chunks(piece, CHUNK) {
            let mut values = view.numbers(chunk.clone())?;
            if !all_finite(&values) {
                bounds.count_and_hide_non_finite(&mut values, chunk.start);
            }
            let (low, high) = range_of(&values);

            if bounds.min.is_none_or(|(min, _)| low < min) {
                bounds.min = locate(&values, low, chunk.start);
            }
            if bounds.max.is_none_or(|(max, _)| high > max) {
                bounds.max = locate(&values, high, chunk.start);
            }
            if channels > 0 {
                bounds.widen_channels(&values, chunk.start, run);
            }
        }
        Ok(bounds)
    }

    /// Infinities become NaN, which no comparison picks.
    fn count_and_hide_non_finite(&mut self, values: &mut [f64], start: usize) {
        for (position, value) in (start..).zip(values) {
            if value.is_nan() {
                self.nans += 1;
                self.first_nan.get_or_insert(position);
            } else if value.is_infinite() {
                self.infinities += 1;
                self.first_infinity.get_or_insert(position);
                *value = f64::NAN;
            }
        }
    }

    fn widen_channels(&mut self, mut values: &[f64], mut position: usize, run: usize) {
        let channels = self.channel_lows.len();
        while !values.is_empty() {
            let channel = position / run % channels;
            let taken = values.len().min(if run == 1 { channels - channel } else { run - position % run });
            let (head, rest) = values.split_at(taken);
            if run == 1 {
                self.widen_from(channel, head, head);
            } else {
                let (low, high) = range_of(head);
                self.widen_from(channel, &[low], &[high]);
            }
            values = rest;
            position += taken;
        }
    }

    fn widen_from(&mut self, channel: usize, lows: &[f64], highs: &[f64]) {
        for (bound, &low) in self.channel_lows[channel..].iter_mut().zip(lows) {
            *bound = lower(*bound, low);
        }
        for (bound, &high) in self.channel_highs[channel..].iter_mut().zip(highs) {
            *bound = higher(*bound, high);
        }
    }

    fn merge(&mut self, later: Bounds) {
        self.min = later.min.filter(|new| self.min.is_none_or(|old| new.0 < old.0)).or(self.min);
        self.max = later.max.filter(|new| self.max.is_none_or(|old| new.0 > old.0)).or(self.max);
        self.nans += later.nans;
        self.infinities += later.infinities;
        self.first_nan = self.first_nan.or(later.first_nan);
        self.first_infinity = self.first_infinity.or(later.first_infinity);
        self.widen_from(0, &later.channel_lows, &later.channel_highs);
    }
}

/// What the second pass finds, once the range is known.
#[derive(Clone, Default)]
struct Moments {
    range: (f64, f64),
    /// A power of two near the largest magnitude. Sums are taken in this unit, so that squares cannot overflow.
    unit: f64,
    count: f64,
    mean: f64,
    /// The sum of squared distances from the mean.
    squares: f64,
    zeros: usize,
    at_min: usize,
    at_max: usize,
    histogram: Histogram,
}

impl Moments {
    fn new(range: Option<(f64, f64)>, is_whole: bool) -> Moments {
        let Some((min, max)) = range else { return Moments::default() };
        let unit = libm::ldexp(1.0, libm::ilogb(min.abs().max(max.abs())).clamp(-1000, 1000));
        Moments { range: (min, max), unit, histogram: Histogram::covering(min, max, is_whole), ..Moments::default() }
    }

    fn with(mut self, view: &View, piece: Range<usize>) -> Result<Moments> {
        let per_unit = self.unit.recip();
        for chunk in chunks(piece, CHUNK) {
            let mut values = view.numbers(chunk)?;
            if !all_finite(&values) {
                values.retain(|value| value.is_finite());
            }
            self.zeros += occurrences(&values, 0.0);
            self.at_min += occurrences(&values, self.range.0);
            self.at_max += occurrences(&values, self.range.1);
            self.histogram.add(&values);
            // Measured from one of them, equal values give exactly their value as the mean.
            let first = values.first().map_or(0.0, |value| value * per_unit);
            let count = values.len() as f64;
            let mean = first + sum(&values, |value| value * per_unit - first) / count;
            self.absorb(count, mean, sum(&values, |value| (value * per_unit - mean) * (value * per_unit - mean)));
        }
        Ok(self)
    }

    /// Chan's rule for the mean and the variance of two groups together.
    fn absorb(&mut self, count: f64, mean: f64, squares: f64) {
        if count > 0.0 {
            let share = count / (self.count + count);
            let distance = mean - self.mean;
            self.squares += squares + distance * distance * self.count * share;
            self.mean += distance * share;
            self.count += count;
        }
    }

    fn merge(&mut self, later: Moments) {
        self.absorb(later.count, later.mean, later.squares);
        self.zeros += later.zeros;
        self.at_min += later.at_min;
        self.at_max += later.at_max;
        for (count, more) in self.histogram.counts.iter_mut().zip(later.histogram.counts) {
            *count += more;
        }
    }
}
