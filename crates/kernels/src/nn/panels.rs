//! Weights in the order in which the product's inner loop reads them.

use std::marker::PhantomData;
use std::ops::Range;

use anyhow::Result;
use bytemuck::{Pod, Zeroable};

use crate::simd::{Lane, Level, MOST_LANES, Simd, TileLoop, Vectorized, load, parallel, store};
use tensorscope_core::tensor::{Element, alloc};

/// An element type that the fast product multiplies.
pub trait Factor: Element {
    type Sum: Lane;
    /// The elements in a 32-bit lane, which are multiplied and summed in one step.
    const PER_LANE: usize = 4 / size_of::<Self>();

    /// The same 32 bits in every lane.
    fn broadcast<S: Simd>(simd: S, bits: i32) -> Sums<Self, S>;

    /// Takes one step: `row` is a broadcast lane of the input, and `weights` a vector of the panel.
    fn accumulate<S: Simd>(simd: S, sum: Sums<Self, S>, row: Sums<Self, S>, weights: Sums<Self, S>) -> Sums<Self, S>;

    /// The sums of a full tile, if the instruction set has a loop of its own for them.
    ///
    /// # Safety
    /// See `TileLoop`.
    #[inline(always)]
    unsafe fn full_tile<S: Simd>(_: S, _: &TileLoop<Self>) -> Option<[[Sums<Self, S>; 2]; 6]> {
        None
    }
}

pub type Sums<T, S> = <<T as Factor>::Sum as Lane>::Vector<S>;

impl Factor for f32 {
    type Sum = f32;

    #[inline(always)]
    fn broadcast<S: Simd>(simd: S, bits: i32) -> S::Floats {
        simd.splat(f32::from_bits(bits as u32))
    }

    #[inline(always)]
    fn accumulate<S: Simd>(simd: S, sum: S::Floats, row: S::Floats, weights: S::Floats) -> S::Floats {
        simd.mul_add(row, weights, sum)
    }

    #[inline(always)]
    unsafe fn full_tile<S: Simd>(simd: S, work: &TileLoop<f32>) -> Option<[[S::Floats; 2]; 6]> {
        // SAFETY: the caller's promise.
        unsafe { simd.tile_of_floats(work) }
    }
}

/// Unsigned bytes of the input, times the bits of signed weights.
impl Factor for u8 {
    type Sum = i32;

    #[inline(always)]
    fn broadcast<S: Simd>(simd: S, bits: i32) -> S::Ints {
        simd.splat_i32(bits)
    }

    #[inline(always)]
    fn accumulate<S: Simd>(simd: S, sum: S::Ints, row: S::Ints, weights: S::Ints) -> S::Ints {
        simd.add_dot_bytes(sum, row, weights)
    }
}

/// Bytes less their zero points.
impl Factor for i16 {
    type Sum = i32;

    #[inline(always)]
    fn broadcast<S: Simd>(simd: S, bits: i32) -> S::Ints {
        simd.splat_i32(bits)
    }

    #[inline(always)]
    fn accumulate<S: Simd>(simd: S, sum: S::Ints, row: S::Ints, weights: S::Ints) -> S::Ints {
        simd.add_dot_pairs(sum, row, weights)
    }

    #[inline(always)]
    unsafe fn full_tile<S: Simd>(simd: S, work: &TileLoop<i16>) -> Option<[[S::Ints; 2]; 6]> {
        // SAFETY: the caller's promise.
        unsafe { simd.tile_of_pairs(work) }
    }
}

/// A cache line, as the unit of storage that vectors must not straddle.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
pub struct Line([u8; 64]);

pub fn lines_for<T>(len: usize) -> usize {
    len.div_ceil(size_of::<Line>() / size_of::<T>())
}

/// Equal matrices of `taps × run` rows.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub struct Extent {
    pub matrices: usize,
    pub taps: usize,
    pub run: usize,
    pub columns: usize,
}

/// How far apart the elements of unpacked matrices are.
#[derive(Clone, Copy)]
pub struct Strides {
    pub matrix: usize,
    pub row: usize,
    pub column: usize,
}

/// Each matrix is cut into panels two vectors wide, the last of them one wide if that is enough. A panel is stored
/// step by step: for each column, the `PER_LANE` rows that a step multiplies. Zeros fill what is left over.
pub struct Panels<T> {
    lines: Vec<Line>,
    pub extent: Extent,
    pub level: Level,
    /// The columns of a full panel.
    pub width: usize,
    element: PhantomData<T>,
    _charge: alloc::Charge,
}

impl<T: Factor> Panels<T> {
    pub fn zeroed(level: Level, extent: Extent) -> Result<Self> {
        let width = 2 * level.lanes();
        let depth = extent.run.next_multiple_of(T::PER_LANE);
        let len = alloc::element_count(&[extent.matrices, extent.columns.div_ceil(width), extent.taps, depth, width])?;
        let lines = alloc::filled(&[lines_for::<T>(len)], Line::zeroed())?;
        Ok(Panels {
            _charge: alloc::charge(size_of_val(&lines[..])),
            lines,
            extent,
            level,
            width,
            element: PhantomData,
        })
    }

    pub fn pack(level: Level, source: &[T], extent: Extent, strides: Strides) -> Result<Self> {
        let mut panels = Self::zeroed(level, extent)?;
        let count = panels.count();
        let panel_len = panels.panel_len();
        let mut lines = std::mem::take(&mut panels.lines);
        let len = extent.matrices * count * panel_len;
        let elements: &mut [T] = &mut bytemuck::cast_slice_mut(&mut lines)[..len];
        parallel::for_chunks(elements, panel_len, len, &|start, panel| {
            let matrix = start / panel_len / count;
            let index = start / panel_len % count;
            panels.pack_panel(&source[matrix * strides.matrix..], strides, index, panel);
        })?;
        Ok(Panels { lines, ..panels })
    }

    fn pack_panel(&self, matrix: &[T], strides: Strides, index: usize, panel: &mut [T]) {
        let Extent { taps, run, .. } = self.extent;
        let columns = self.columns_of(index);
        let step_len = self.stored_width(index) * T::PER_LANE;
        for (tap, steps) in panel.chunks_exact_mut(self.steps_per_tap() * step_len).take(taps).enumerate() {
            // Where a column's elements are neighbours, they are read in that order.
            if T::PER_LANE == 1 && strides.row == 1 {
                let source = &matrix[tap * run + columns.start * strides.column..];
                let (columns, stride) = (columns.len(), strides.column);
                self.level.run(TransposeColumns { source, columns, stride, steps, step_len });
                continue;
            }
            for (step, target) in steps.chunks_exact_mut(step_len).enumerate() {
                for row in step * T::PER_LANE..run.min((step + 1) * T::PER_LANE) {
                    let source = &matrix[(tap * run + row) * strides.row + columns.start * strides.column..];
                    if T::PER_LANE == 1 && strides.column == 1 {
                        target[..columns.len()].copy_from_slice(&source[..columns.len()]);
                        continue;
                    }
                    for (column, lane) in target.chunks_exact_mut(T::PER_LANE).take(columns.len()).enumerate() {
                        lane[row % T::PER_LANE] = source[column * strides.column];
                    }
                }
            }
        }
    }

    /// The number of panels in a matrix.
    pub fn count(&self) -> usize {
        self.extent.columns.div_ceil(self.width)
    }

    pub fn columns_of(&self, panel: usize) -> Range<usize> {
        panel * self.width..self.extent.columns.min((panel + 1) * self.width)
    }

    pub fn stored_width(&self, panel: usize) -> usize {
        if self.columns_of(panel).len() > self.width / 2 { self.width } else { self.width / 2 }
    }

    pub fn steps_per_tap(&self) -> usize {
        self.extent.run.div_ceil(T::PER_LANE)
    }

    /// The distance from one panel to the next.
    pub fn panel_len(&self) -> usize {
        self.extent.taps * self.steps_per_tap() * T::PER_LANE * self.width
    }

    pub fn panel(&self, matrix: usize, panel: usize) -> &[T] {
        &bytemuck::cast_slice(&self.lines)[(matrix * self.count() + panel) * self.panel_len()..][..self.panel_len()]
    }

    pub fn elements_mut(&mut self) -> &mut [T] {
        bytemuck::cast_slice_mut(&mut self.lines)
    }
}

/// Writes columns of 32-bit elements, which are `stride` apart in the source, side by side into steps.
struct TransposeColumns<'a, T> {
    source: &'a [T],
    columns: usize,
    stride: usize,
    steps: &'a mut [T],
    /// Whole vectors.
    step_len: usize,
}

impl<T: Factor> Vectorized for TransposeColumns<'_, T> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, simd: S) {
        let TransposeColumns { source, columns, stride, steps, step_len } = self;
        assert_eq!(T::PER_LANE, 1);
        let rows = steps.len() / step_len;
        let rows_in_squares = rows - rows % S::LANES;
        for first_column in (0..columns).step_by(S::LANES) {
            for first_row in (0..rows_in_squares).step_by(S::LANES) {
                let mut square = [simd.splat_i32(0); MOST_LANES];
                for (lane, vector) in square[..S::LANES].iter_mut().enumerate() {
                    if first_column + lane < columns {
                        let elements = &source[(first_column + lane) * stride + first_row..][..S::LANES];
                        // SAFETY: the slice is as long as a vector.
                        *vector = unsafe { load(elements.as_ptr()) };
                    }
                }
                for (lane, &vector) in simd.transpose(square)[..S::LANES].iter().enumerate() {
                    let target = &mut steps[(first_row + lane) * step_len + first_column..][..S::LANES];
                    // SAFETY: the slice is as long as a vector.
                    unsafe { store(target.as_mut_ptr().cast::<i32>(), vector, S::LANES) };
                }
            }
        }
        for row in rows_in_squares..rows {
            for column in 0..columns {
                steps[row * step_len + column] = source[column * stride + row];
            }
        }
    }
}
