//! Convolutions in which each result reads one channel, vectorized across channels.
//!
//! The kernel finds pixels through a table of pointers in which padding points at a pixel of zeros, so it has no
//! edge cases and the input is not copied. Bytes are multiplied as floats, which is exact up to `MOST_BYTE_TAPS`.

use std::borrow::Cow;
use std::ops::Range;

use anyhow::{Context, Result, ensure};

use super::finish::{Finish, PerChannel};
use super::geometry::{Axis, Windows, grid_offsets};
use super::product::piece_len;
use crate::simd::parallel::{self, Disjoint};
use crate::simd::{Lane, Level, MOST_LANES, Simd, Vectorized, load, registers, unrolled};
use tensorscope_core::tensor::{Element, alloc};

/// With no more taps, a sum of products of two bytes less their zero points stays below 2^24.
pub const MOST_BYTE_TAPS: usize = 256;
/// The results along a row that are summed together. It divides the widths that most image models use.
const TILE: usize = 7;
/// The results of one task.
const TASK_LEN: usize = 1 << 16;

/// An element type of the input.
pub trait Sample: Element {
    type Sum: Lane;

    /// # Safety
    /// One element for each lane must be readable.
    unsafe fn load<S: Simd>(simd: S, source: *const Self) -> S::Floats;
    fn sums<S: Simd>(simd: S, floats: S::Floats) -> <Self::Sum as Lane>::Vector<S>;
}

impl Sample for f32 {
    type Sum = f32;

    #[inline(always)]
    unsafe fn load<S: Simd>(_: S, source: *const f32) -> S::Floats {
        // SAFETY: the caller's promise.
        unsafe { load(source) }
    }

    #[inline(always)]
    fn sums<S: Simd>(_: S, floats: S::Floats) -> S::Floats {
        floats
    }
}

impl Sample for i8 {
    type Sum = i32;

    #[inline(always)]
    unsafe fn load<S: Simd>(simd: S, source: *const i8) -> S::Floats {
        // SAFETY: the caller's promise.
        simd.widen(unsafe { load(source) })
    }

    #[inline(always)]
    fn sums<S: Simd>(simd: S, floats: S::Floats) -> S::Ints {
        simd.round(floats)
    }
}

pub struct Weights {
    level: Level,
    /// For each vector of channels, that vector of each tap.
    vectors: Vec<f32>,
    /// The sum of each channel's taps, through which the input's zero point is taken out.
    totals: PerChannel<f32>,
    taps: usize,
    _charge: alloc::Charge,
}

/// The first channel of each vector. The last vector overlaps the one before it, if there is one.
#[inline(always)]
fn vector_start(index: usize, lanes: usize, channels: usize) -> usize {
    (index * lanes).min(channels.saturating_sub(lanes))
}

impl Weights {
    pub fn pack(level: Level, taps: usize, channels: usize, weight: &dyn Fn(usize, usize) -> f32) -> Result<Weights> {
        let lanes = level.lanes();
        let mut vectors = alloc::filled(&[channels.div_ceil(lanes), taps, lanes], 0.0)?;
        for (index, vector) in vectors.chunks_mut(lanes).enumerate() {
            for (slot, channel) in vector.iter_mut().zip(vector_start(index / taps, lanes, channels)..channels) {
                *slot = weight(index % taps, channel);
            }
        }
        let totals = PerChannel::new((0..channels).map(|channel| (0..taps).map(|tap| weight(tap, channel)).sum()))?;
        Ok(Weights { _charge: alloc::charge(size_of_val(&vectors[..])), level, vectors, totals, taps })
    }
}

/// Some rows of one image's result.
struct Band<'a, T: Sample, F: Finish<T::Sum>> {
    /// The pixels under the band, `table_width` to a row.
    table: &'a [*const T],
    table_width: usize,
    /// Where in the table each run of taps begins.
    runs: &'a [usize],
    rows: usize,
    axes: [Axis; 2],
    weights: &'a Weights,
    zero_point: f32,
    finish: &'a F,
    target: *mut F::Output,
}

/// A band whose runs are `RUN` taps wide. With a run of 1 the stride is the axis's own, and otherwise `STRIDE`.
struct Shaped<'a, T: Sample, F: Finish<T::Sum>, const RUN: usize, const STRIDE: usize>(Band<'a, T, F>);

impl<T: Sample, F: Finish<T::Sum>, const RUN: usize, const STRIDE: usize> Vectorized for Shaped<'_, T, F, RUN, STRIDE> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, simd: S) {
        let Band { table, table_width, runs, rows, axes: [y, x], weights, zero_point, finish, target } = self.0;
        let channels = weights.totals.values().len();
        let stride = if RUN == 1 { x.stride } else { STRIDE };
        for row in 0..rows {
            for left in (0..x.output).step_by(TILE) {
                let corner = table[row * y.stride * table_width + left * stride..].as_ptr();
                let mut vector = weights.vectors.as_ptr();
                let width = x.output - left;
                for index in 0..channels.div_ceil(S::LANES) {
                    let channel = vector_start(index, S::LANES, channels);
                    let mut sums = registers(simd.splat(0.0));
                    if size_of::<T>() == 1 {
                        sums = registers(simd.mul(weights.totals.vector::<S>(channel), simd.splat(-zero_point)));
                    }
                    for &run in runs {
                        // SAFETY: the table covers whole tiles, a vector can be read at any channel of any of its
                        // pixels, and the weights hold a vector for each tap.
                        unsafe {
                            // Taps one stride apart read the same pixels, which then stay in registers.
                            for phase in 0..STRIDE {
                                for turn in 0..(RUN - phase).div_ceil(STRIDE) {
                                    let tap = phase + turn * STRIDE;
                                    let weight = load(vector.add(tap * S::LANES));
                                    unrolled!(column < TILE => {
                                        let pixel = *corner.add(run + column * stride + tap);
                                        sums[column] =
                                            simd.mul_add(T::load(simd, pixel.add(channel)), weight, sums[column]);
                                    });
                                }
                            }
                            vector = vector.add(RUN * S::LANES);
                        }
                    }
                    let parameters = finish.parameters(simd, channel);
                    let target = target.wrapping_add((row * x.output + left) * channels + channel);
                    if width >= TILE && channels >= S::LANES {
                        unrolled!(column < TILE => {
                            let sums = T::sums(simd, sums[column]);
                            let target = target.wrapping_add(column * channels);
                            // SAFETY: the whole tile lies in the band.
                            unsafe { F::store(simd, &parameters, sums, target, S::LANES) };
                        });
                    } else {
                        let mut spilled = [simd.splat(0.0); TILE];
                        unrolled!(column < TILE => spilled[column] = std::hint::black_box(sums[column]));
                        for (column, &sums) in spilled[..width.min(TILE)].iter().enumerate() {
                            // SAFETY: only the band's pixels and channels are written.
                            unsafe {
                                F::store(
                                    simd,
                                    &parameters,
                                    T::sums(simd, sums),
                                    target.add(column * channels),
                                    channels,
                                )
                            };
                        }
                    }
                }
            }
        }
    }
}

/// The input with one channel for each of the result's, and room to read a vector at any of them.
fn one_to_one<T: Element>(input: &[T], multiplier: usize, needs_slack: bool) -> Result<Cow<'_, [T]>> {
    if multiplier == 1 && !needs_slack {
        return Ok(Cow::Borrowed(input));
    }
    let mut repeated = alloc::with_capacity(alloc::element_count(&[input.len(), multiplier])? + MOST_LANES)?;
    for &value in input {
        repeated.extend(std::iter::repeat_n(value, multiplier));
    }
    repeated.extend([T::default(); MOST_LANES]);
    Ok(Cow::Owned(repeated))
}

pub fn convolve<T: Sample, F: Finish<T::Sum>>(
    input: &[T],
    zero_point: T,
    windows: &Windows,
    weights: &Weights,
    finish: &F,
) -> Result<Vec<F::Output>> {
    let [y, x] = windows.as_plane().context("the input is not an image")?;
    let channels = weights.totals.values().len();
    let level = weights.level;
    let input = one_to_one(input, channels / windows.channels, channels < level.lanes())?;
    let image_len = y.input * x.input * channels;
    ensure!(
        weights.taps == y.size * x.size && input.len() >= windows.batch * image_len,
        "the weights do not fit the input"
    );
    let padding = alloc::filled(&[channels + MOST_LANES], zero_point)?;
    let len = alloc::element_count(&windows.output_shape(channels))?;
    let mut result = alloc::with_capacity(len)?;
    let target = Disjoint::new(result.as_mut_ptr());

    let threads = parallel::threads();
    // One thread needs one band. Several get about four each, so that they end together.
    let band_rows = piece_len(y.output, (len / TASK_LEN).max(4 * threads - 3).div_ceil(windows.batch), 1);
    let bands = y.output.div_ceil(band_rows);
    // Wide enough for the last tile, which may reach beyond the result.
    let table_width =
        x.span(x.output).saturating_add(x.stride.saturating_mul(x.output.next_multiple_of(TILE) - x.output));
    alloc::check(alloc::element_count(&[y.span(band_rows), table_width])?, size_of::<usize>())?;
    let run = if x.dilation == 1 && matches!(x.size, 3 | 5 | 7) && x.stride <= 2 { x.size } else { 1 };
    let runs = grid_offsets(&[(y.size, y.dilation.wrapping_mul(table_width)), (x.size / run, x.dilation)])?;
    let inside: Range<usize> = {
        let clamp = |position: isize| position.clamp(0, table_width as isize) as usize;
        clamp(x.before)..clamp(x.before + x.input as isize)
    };

    parallel::for_each(windows.batch * bands, len.saturating_mul(weights.taps) / 2, &|task| {
        let image = task / bands;
        let top = task % bands * band_rows;
        let rows = band_rows.min(y.output - top);
        let mut table = vec![padding.as_ptr(); y.span(rows) * table_width];
        for (position, pixels) in table.chunks_mut(table_width).enumerate() {
            if let (Some(row), Some(column)) = (y.unpadded(top * y.stride + position), x.unpadded(inside.start)) {
                let mut next = input[image * image_len + (row * x.input + column) * channels..].as_ptr();
                for pixel in &mut pixels[inside.clone()] {
                    *pixel = next;
                    next = next.wrapping_add(channels);
                }
            }
        }
        let target = target.at((image * y.output + top) * x.output * channels);
        let zero_point = zero_point.convert();
        let band =
            Band { table: &table, table_width, runs: &runs, rows, axes: [y, x], weights, zero_point, finish, target };
        match (run, x.stride) {
            (3, 1) => level.run(Shaped::<T, F, 3, 1>(band)),
            (3, _) => level.run(Shaped::<T, F, 3, 2>(band)),
            (5, 1) => level.run(Shaped::<T, F, 5, 1>(band)),
            (5, _) => level.run(Shaped::<T, F, 5, 2>(band)),
            (7, 1) => level.run(Shaped::<T, F, 7, 1>(band)),
            (7, _) => level.run(Shaped::<T, F, 7, 2>(band)),
            _ => level.run(Shaped::<T, F, 1, 1>(band)),
        }
    })?;
    // SAFETY: the bands covered every row.
    unsafe { result.set_len(len) };
    Ok(result)
}
