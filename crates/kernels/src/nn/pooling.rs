//! Reducing each window of each channel to one value. Padding takes no part.

use anyhow::{Result, ensure};

use super::geometry::{Step, Windows};
use crate::array;
use crate::simd::parallel::{self, Disjoint};
use crate::simd::{Level, Simd, Vectorized, dispatch, load, store};
use tensorscope_core::tensor::{DType, Element, Tensor, alloc};

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Pooling {
    /// Passes over NaNs.
    Max,
    /// Of integers, rounded half away from zero.
    Average,
    Sum,
    /// The root of the mean square.
    L2,
}

/// Pools an input of shape `[batch, spatial.., channels]`, and clamps the results.
pub fn pool(input: &Tensor, pooling: Pooling, sizes: &[usize], steps: &[Step], clamp: (f32, f32)) -> Result<Tensor> {
    pool_on(Level::best(), input, pooling, &Windows::new(input.shape(), sizes, steps)?, clamp)
}

pub(super) fn pool_on(
    level: Level,
    input: &Tensor,
    pooling: Pooling,
    windows: &Windows,
    clamp: (f32, f32),
) -> Result<Tensor> {
    let shape = windows.output_shape(windows.channels);
    let dtype = input.dtype();
    ensure!(dtype.is_plain() && !dtype.is_complex(), "expected real numbers, got {}", input.summary());
    ensure!(windows.axes.iter().all(|axis| axis.size > 0), "a window has the size 0");
    if shape.contains(&0) {
        return Tensor::zeros(dtype, &shape);
    }
    let is_single = dtype.is_float() && dtype != DType::F64;
    let result = match (pooling, dtype) {
        (Pooling::Max | Pooling::Average | Pooling::Sum, _) if is_single && windows.channels >= level.lanes() => {
            Tensor::new(&shape, vectorized(level, &input.values()?, pooling, windows, clamp)?)?
        }
        (Pooling::Max, DType::I8) => Tensor::new(&shape, greatest(input.elements()?, windows, i8::MIN, clamp)?)?,
        (Pooling::Max, DType::U8) => Tensor::new(&shape, greatest(input.elements()?, windows, u8::MIN, clamp)?)?,
        (Pooling::Max, DType::U64) => Tensor::new(&shape, greatest(input.elements()?, windows, u64::MIN, clamp)?)?,
        (Pooling::Max, _) if dtype.is_float() => {
            Tensor::new(&shape, greatest(&input.values()?, windows, f64::NEG_INFINITY, clamp)?)?
        }
        (Pooling::Max, _) => {
            let least = dtype.integer_range().map_or(0, |range| range.0 as i64);
            Tensor::new(&shape, greatest(&input.values()?, windows, least, clamp)?)?
        }
        (Pooling::Average | Pooling::Sum, _) if !dtype.is_float() => {
            let finish = |sum: i64, count: usize| {
                let count = if pooling == Pooling::Sum { 1 } else { count.max(1) as i64 };
                limit(sum.saturating_add(sum.signum() * (count / 2)) / count, clamp)
            };
            Tensor::new(&shape, reduce(&input.values()?, windows, 0, i64::wrapping_add, finish)?)?
        }
        _ => {
            let add = |sum: f64, value: f64| sum + if pooling == Pooling::L2 { value * value } else { value };
            let finish = |sum: f64, count: usize| match pooling {
                Pooling::Average => limit(sum / count as f64, clamp),
                Pooling::L2 => limit((sum / count as f64).sqrt(), clamp),
                _ => limit(sum, clamp),
            };
            Tensor::new(&shape, reduce(&input.values()?, windows, 0.0, add, finish)?)?
        }
    };
    result.cast(dtype)
}

#[inline(always)]
fn limit<T: Element + PartialOrd>(value: T, (least, greatest): (f32, f32)) -> T {
    let least = T::from_f32(least);
    let greatest = T::from_f32(greatest);
    let value = if value < least { least } else { value };
    if value > greatest { greatest } else { value }
}

fn greatest<T: Element + PartialOrd>(input: &[T], windows: &Windows, least: T, clamp: (f32, f32)) -> Result<Vec<T>> {
    reduce(input, windows, least, |best, value| if value > best { value } else { best }, |best, _| limit(best, clamp))
}

/// Saturating, since a window may claim to be far larger than the input.
fn pixels_per_window(windows: &Windows) -> usize {
    windows.axes.iter().fold(1, |count, axis| count.saturating_mul(axis.size.min(axis.input)))
}

fn reduce<T: Element>(
    input: &[T],
    windows: &Windows,
    initial: T,
    combine: impl Fn(T, T) -> T + Sync,
    finish: impl Fn(T, usize) -> T + Sync,
) -> Result<Vec<T>> {
    let channels = windows.channels;
    array::build(windows.count() * channels, channels, pixels_per_window(windows), &|start, out| {
        let mut pixels = Vec::new();
        dispatch(
            #[inline(always)]
            || {
                for window in (start / channels..).take(out.remaining() / channels) {
                    windows.covered_pixels(window, &mut pixels);
                    let results = out.repeat(&initial, channels);
                    for pixel in &pixels {
                        let values = &input[pixel * channels..];
                        for (result, &value) in results.iter_mut().zip(values) {
                            *result = combine(*result, value);
                        }
                    }
                    for result in results {
                        *result = finish(*result, pixels.len());
                    }
                }
            },
        );
    })
}

/// Some windows of an input that has at least a vector of channels.
struct Span<'a> {
    input: &'a [f32],
    windows: &'a Windows,
    range: std::ops::Range<usize>,
    pooling: Pooling,
    clamp: (f32, f32),
    target: *mut f32,
}

impl Vectorized for Span<'_> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, simd: S) {
        /// Independent chains, which hide the latency of each.
        const VECTORS: usize = 3;
        let channels = self.windows.channels;
        let is_max = self.pooling == Pooling::Max;
        let mut pixels = Vec::new();
        let least = simd.splat(self.clamp.0);
        let greatest = simd.splat(self.clamp.1);
        for window in self.range {
            self.windows.covered_pixels(window, &mut pixels);
            let scale = simd.splat(if self.pooling == Pooling::Average { 1.0 / pixels.len() as f32 } else { 1.0 });
            for first in (0..channels).step_by(VECTORS * S::LANES) {
                // The last vectors overlap those before them.
                let starts = [0, 1, 2].map(|vector| (first + vector * S::LANES).min(channels - S::LANES));
                let mut results = [simd.splat(if is_max { f32::NEG_INFINITY } else { 0.0 }); VECTORS];
                for pixel in &pixels {
                    for (result, start) in results.iter_mut().zip(starts) {
                        // SAFETY: `vectorized` checked that the input has the windows' pixels, and the vector ends
                        // within the channels.
                        let values = unsafe { load(self.input.as_ptr().add(pixel * channels + start)) };
                        *result = if is_max { simd.max(values, *result) } else { simd.add(values, *result) };
                    }
                }
                for (result, start) in results.into_iter().zip(starts) {
                    let result = simd.min(greatest, simd.max(least, simd.mul(result, scale)));
                    // SAFETY: the window's results are this task's alone.
                    unsafe { store(self.target.add(window * channels + start), result, S::LANES) };
                }
            }
        }
    }
}

fn vectorized(level: Level, input: &[f32], pooling: Pooling, windows: &Windows, clamp: (f32, f32)) -> Result<Vec<f32>> {
    /// The values that one task reads.
    const TASK_COST: usize = 1 << 15;
    let pixels = windows.batch * windows.axes.iter().map(|axis| axis.input).product::<usize>();
    ensure!(input.len() == pixels * windows.channels, "the windows do not fit the input");
    let count = windows.count();
    let cost = pixels_per_window(windows).saturating_mul(windows.channels);
    let mut result = alloc::with_capacity(count * windows.channels)?;
    let target = Disjoint::new(result.as_mut_ptr());
    let span_len = TASK_COST / cost.max(1) + 1;
    parallel::for_each(count.div_ceil(span_len), count.saturating_mul(cost), &|task| {
        let range = task * span_len..count.min((task + 1) * span_len);
        level.run(Span { input, windows, range, pooling, clamp, target: target.at(0) });
    })?;
    // SAFETY: the spans covered every window.
    unsafe { result.set_len(count * windows.channels) };
    Ok(result)
}
