//! The inner loops: some rows of the input times one unpacked panel.

use std::ops::Range;

use super::{STEP, WIDENED_TILE_ROWS};
use crate::simd::{Simd, TileLoop, Vectorized, load, prefetch, registers, unrolled};
use tensorscope_core::tensor::Element;

/// With weights of 4 bits, the sums of so many steps fit in 16 bits.
const NARROW_STEPS: usize = 8;

/// What the inner loop multiplies, and how wide its sums are.
mod product {
    pub const BYTES: u8 = 0;
    /// Each sum is left as two halves of 16 bits.
    pub const NARROW_BYTES: u8 = 1;
    pub const WORDS: u8 = 2;
}

/// Some rows of the input, and a panel of weights that is two vectors wide.
pub struct Tile<'a> {
    pub(super) rows: [*const u8; 8],
    pub zero_points: &'a [i32],
    pub(super) panel: *const u8,
    pub steps: usize,
    /// Whether the weights have 4 bits or fewer.
    pub(super) is_narrow: bool,
    pub(super) is_widened: bool,
    /// What `TileKernel::unpack_scales` gave for the panel.
    pub scales: &'a [f32],
    /// The panel's first output.
    pub column: usize,
    /// The weights that are needed next, and how many bytes of them to fetch at each step.
    pub(super) ahead: *const u8,
    pub(super) ahead_stride: usize,
}

/// Turns a tile into results.
pub trait TileKernel: Sync {
    type Output: Element;
    /// Whether it has room in 32 registers for a tile of eight rows.
    const TAKES_EIGHT_ROWS: bool;

    /// Lays out what all tiles of a panel multiply their sums by, if anything.
    #[inline(always)]
    fn unpack_scales<S: Simd>(&self, _: S, _outputs: Range<usize>, _scales: &mut Vec<f32>) {}

    /// # Safety
    /// The tile must have `ROWS` rows. For each of them, `count` results must be writable, `stride` after the last.
    unsafe fn run<S: Simd, const ROWS: usize>(
        &self,
        simd: S,
        tile: &Tile,
        target: *mut Self::Output,
        stride: usize,
        count: usize,
    );
}

impl Tile<'_> {
    /// The sums over `steps`.
    ///
    /// # Safety
    /// The tile must have `ROWS` rows, and those steps.
    #[inline(always)]
    pub unsafe fn sums<S: Simd, const ROWS: usize>(&self, simd: S, steps: Range<usize>) -> [[S::Ints; 2]; 8] {
        // SAFETY: the caller's promise. A widened step is stored as two.
        unsafe {
            if S::PREFERS_BYTE_PAIRS && self.is_narrow {
                self.narrow_sums::<S, ROWS>(simd, steps)
            } else if self.is_widened {
                self.widened_sums::<S, ROWS>(simd, 2 * steps.start..2 * steps.end)
            } else {
                self.accumulate::<S, ROWS, { product::BYTES }>(simd, steps.start, steps.len())
            }
        }
    }

    /// A full tile takes the loop in assembly, where there is one.
    ///
    /// # Safety
    /// As for `sums`.
    #[inline(always)]
    unsafe fn widened_sums<S: Simd, const ROWS: usize>(&self, simd: S, steps: Range<usize>) -> [[S::Ints; 2]; 8] {
        let work = TileLoop {
            rows: self.rows.map(|row| row.cast::<i16>()),
            taps: &[2 * steps.start],
            steps: steps.len(),
            panel: self.panel.wrapping_add(2 * steps.start * STEP * S::LANES).cast(),
            ahead: self.ahead.cast(),
        };
        // SAFETY: the caller's promise.
        unsafe {
            if ROWS == WIDENED_TILE_ROWS
                && let Some(tile) = simd.tile_of_pairs(&work)
            {
                let mut sums = registers([simd.splat_i32(0); 2]);
                unrolled!(row < WIDENED_TILE_ROWS => sums[row] = tile[row]);
                return sums;
            }
            self.accumulate::<S, ROWS, { product::WORDS }>(simd, steps.start, steps.len())
        }
    }

    /// Adds in 16 bits, and moves the sums to 32 bits before they can overflow.
    ///
    /// # Safety
    /// As for `sums`.
    #[inline(always)]
    unsafe fn narrow_sums<S: Simd, const ROWS: usize>(&self, simd: S, mut steps: Range<usize>) -> [[S::Ints; 2]; 8] {
        let ones = simd.splat_i32(bytemuck::cast([1i16; 2]));
        let mut sums = registers([simd.splat_i32(0); 2]);
        while !steps.is_empty() {
            let count = steps.len().min(NARROW_STEPS);
            // SAFETY: the caller's promise.
            let pairs = unsafe { self.accumulate::<S, ROWS, { product::NARROW_BYTES }>(simd, steps.start, count) };
            unrolled!(row < ROWS => unrolled!(vector < 2 => {
                sums[row][vector] = simd.add_dot_pairs(sums[row][vector], pairs[row][vector], ones);
            }));
            steps.start += NARROW_STEPS;
        }
        sums
    }

    /// # Safety
    /// The tile must have `ROWS` rows, and `count` steps from `first`.
    #[inline(always)]
    unsafe fn accumulate<S: Simd, const ROWS: usize, const PRODUCT: u8>(
        &self,
        simd: S,
        first: usize,
        count: usize,
    ) -> [[S::Ints; 2]; 8] {
        let vector_len = STEP * S::LANES;
        let mut sums = registers([simd.splat_i32(0); 2]);
        for index in 0..count {
            let step = first + index;
            prefetch(self.ahead.wrapping_add(step * self.ahead_stride));
            // SAFETY: the caller's promise. A panel has two vectors for each step.
            unsafe {
                let weights = self.panel.add(2 * step * vector_len);
                let weights = [load(weights), load(weights.add(vector_len))];
                unrolled!(row < ROWS => {
                    let values = simd.splat_i32(load(self.rows[row].add(step * STEP)));
                    unrolled!(vector < 2 => {
                        let sum = sums[row][vector];
                        sums[row][vector] = match PRODUCT {
                            product::BYTES => simd.add_dot_bytes(sum, values, weights[vector]),
                            product::NARROW_BYTES => simd.add_i16(sum, simd.dot_byte_pairs(values, weights[vector])),
                            _ => simd.add_dot_pairs(sum, values, weights[vector]),
                        };
                    });
                });
            }
        }
        sums
    }
}

/// The arguments of `TileKernel::run`. In a function of its own, a tile's sums stay in registers.
pub(super) struct RunTile<'a, K: TileKernel, const ROWS: usize> {
    pub kernel: &'a K,
    pub tile: &'a Tile<'a>,
    pub target: *mut K::Output,
    pub stride: usize,
    pub count: usize,
}

impl<K: TileKernel, const ROWS: usize> Vectorized for RunTile<'_, K, ROWS> {
    /// The rows that are done.
    type Output = usize;

    #[inline(always)]
    fn run<S: Simd>(self, simd: S) -> usize {
        // SAFETY: only `Task` makes one, with as many rows and as much room as the kernel asks for.
        unsafe { self.kernel.run::<S, ROWS>(simd, self.tile, self.target, self.stride, self.count) };
        ROWS
    }
}
