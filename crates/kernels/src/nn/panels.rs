//! Weights in the order in which the product's inner loop reads them.

use std::marker::PhantomData;
use std::ops::Range;

use anyhow::Result;
use bytemuck::{Pod, Zeroable};

use crate::simd::{Lane, Level, Simd, TileLoop, parallel};
use tensorscope_core::tensor::alloc;

/// An element type that the fast product multiplies.
pub trait Factor: Lane {
    type Sum: Lane;
    /// The elements in a 32-bit lane, which are multiplied and summed in one step.
    const PER_LANE: usize = 4 / size_of::<Self>();

    /// The same 32 bits in every lane.
    fn broadcast<S: Simd>(simd: S, bits: i32) -> Self::Vector<S>;

    fn accumulate<S: Simd>(simd: S, sum: Sums<Self, S>, a: Self::Vector<S>, b: Self::Vector<S>) -> Sums<Self, S>;

    /// # Safety
    /// See `TileLoop`.
    unsafe fn full_tile<S: Simd>(simd: S, work: &TileLoop<Self>) -> Option<[[Sums<Self, S>; 2]; 6]>;
}

pub type Sums<T, S> = <<T as Factor>::Sum as Lane>::Vector<S>;

impl Factor for f32 {
    type Sum = f32;

    #[inline(always)]
    fn broadcast<S: Simd>(simd: S, bits: i32) -> S::Floats {
        simd.splat(f32::from_bits(bits as u32))
    }

    #[inline(always)]
    fn accumulate<S: Simd>(simd: S, sum: S::Floats, a: S::Floats, b: S::Floats) -> S::Floats {
        simd.mul_add(a, b, sum)
    }

    #[inline(always)]
    unsafe fn full_tile<S: Simd>(simd: S, work: &TileLoop<f32>) -> Option<[[S::Floats; 2]; 6]> {
        // SAFETY: the caller's promise.
        unsafe { simd.tile_of_floats(work) }
    }
}

/// Bytes less their zero points. The instruction that multiplies bytes directly saturates, and this one is exact.
impl Factor for i16 {
    type Sum = i32;

    #[inline(always)]
    fn broadcast<S: Simd>(simd: S, bits: i32) -> S::Ints {
        simd.splat_i32(bits)
    }

    #[inline(always)]
    fn accumulate<S: Simd>(simd: S, sum: S::Ints, a: S::Ints, b: S::Ints) -> S::Ints {
        simd.add_dot_pairs(sum, a, b)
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
}

impl<T: Factor> Panels<T> {
    pub fn zeroed(level: Level, extent: Extent) -> Result<Self> {
        let mut panels = Panels { lines: Vec::new(), extent, level, width: 2 * level.lanes(), element: PhantomData };
        let len = alloc::element_count(&[extent.matrices, panels.count(), panels.panel_len()])?;
        panels.lines = alloc::filled(&[lines_for::<T>(len)], Line::zeroed())?;
        Ok(panels)
    }

    pub fn pack(level: Level, source: &[T], extent: Extent, strides: Strides) -> Result<Self> {
        let mut panels = Self::zeroed(level, extent)?;
        let (count, panel_len) = (panels.count(), panels.panel_len());
        let mut lines = std::mem::take(&mut panels.lines);
        let len = extent.matrices * count * panel_len;
        let elements: &mut [T] = &mut bytemuck::cast_slice_mut(&mut lines)[..len];
        parallel::for_chunks(elements, panel_len, len, &|start, panel| {
            let (matrix, index) = (start / panel_len / count, start / panel_len % count);
            panels.pack_panel(&source[matrix * strides.matrix..], strides, index, panel);
        })?;
        Ok(Panels { lines, ..panels })
    }

    fn pack_panel(&self, matrix: &[T], strides: Strides, index: usize, panel: &mut [T]) {
        let (Extent { taps, run, .. }, columns) = (self.extent, self.columns_of(index));
        let step_len = self.stored_width(index) * T::PER_LANE;
        for (tap, steps) in panel.chunks_exact_mut(self.steps_per_tap() * step_len).take(taps).enumerate() {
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
