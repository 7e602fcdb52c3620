//! Products with signed weights of 8, 4 or 2 bits, read where the file stores them.
//!
//! A language model's weights are too large to keep twice, so nothing is packed ahead. Each run rearranges one panel
//! at a time into a buffer that stays in the cache, which takes less time than the panel takes to come from memory.
//! A single row needs no panel: see `row`.
//!
//! Integer sums are exact, so every instruction set gives the same bits.

mod filter;
mod row;
mod tile;
mod unpack;

use std::ops::Range;

use anyhow::{Result, ensure};
use bytes::Bytes;

use super::panels::{Line, lines_for};
use super::product::piece_len;
use crate::simd::parallel::{self, Disjoint};
use crate::simd::{Level, MOST_LANES, Simd, Vectorized, dispatch, registers, unrolled};
use tensorscope_core::tensor::{DType, Tensor, alloc};

pub use filter::StoredFilter;
pub use row::{GROUP, RowKernel, Streams};
use tile::RunTile;
pub use tile::{Tile, TileKernel};
use unpack::{Unpack, order_row, widen_row};

/// With no more terms, a sum of products of bytes fits in 32 bits.
pub const MOST_BYTE_TERMS: usize = 1 << 15;
/// The products that one step adds to each sum.
pub const STEP: usize = 4;
/// The height of a tile of 16-bit values. A processor that cannot multiply bytes widens inputs of at least this height.
const WIDENED_TILE_ROWS: usize = 6;
/// The input rows of one task, which are read again for each panel.
const TASK_ROWS: usize = 144;
/// The least rows that a thread gets to itself. Unpacking the weights twice then costs less than passing rows between
/// the cores' caches.
const THREAD_ROWS: usize = 24;
/// A task's rows are a multiple of this, which the tall tiles fill without a rest.
const ROW_UNIT: usize = 8;
/// The bytes of weights in one task: enough that the pause before its first panel arrives counts for little.
const TASK_BYTES: usize = 128 << 10;

/// A matrix of `[outputs, depth]`, whose values fill each byte from its low end.
pub struct StoredMatrix {
    bytes: Bytes,
    pub bits: usize,
    pub outputs: usize,
    pub depth: usize,
    pub level: Level,
}

/// The input as the inner loop reads it: unsigned, in the order in which the weights are unpacked, and padded.
pub struct Rows {
    bytes: Vec<u8>,
    stride: usize,
    /// One for each row, as unsigned as the bytes.
    zero_points: Vec<i32>,
    /// Whether the values, and the panels' weights, are widened to 16 bits.
    is_widened: bool,
}

impl Rows {
    /// The bytes that each value takes.
    fn value_len(&self) -> usize {
        if self.is_widened { 2 } else { 1 }
    }
}

impl StoredMatrix {
    /// `None` unless the weights are a matrix of signed bytes or narrower, and their sums fit in 32 bits.
    pub fn new(weights: &Tensor, level: Level) -> Option<StoredMatrix> {
        let [outputs, depth] = weights.dims().ok()?;
        if weights.dtype().storage() != DType::I8 || weights.is_empty() || depth > MOST_BYTE_TERMS {
            return None;
        }
        let bits = weights.dtype().bits();
        match weights.packed_bytes() {
            Some(bytes) if (depth * bits).is_multiple_of(8) => {
                Some(StoredMatrix { bytes: bytes.clone(), bits, outputs, depth, level })
            }
            _ => Some(StoredMatrix { bytes: weights.bytes().ok()?.clone(), bits: 8, outputs, depth, level }),
        }
    }

    /// The weights in 32 bits, which are unpacked together.
    pub fn per_lane(&self) -> usize {
        32 / self.bits
    }

    fn padded_depth(&self) -> usize {
        self.depth.next_multiple_of(self.per_lane())
    }

    fn row_len(&self) -> usize {
        self.depth * self.bits / 8
    }

    /// The rows of an input of bytes. It has one zero point, or one for each equal part.
    pub fn rows(&self, input: &Tensor, zero_points: &[i32]) -> Result<Rows> {
        let count = input.len() / self.depth;
        ensure!(count > 0 && count.is_multiple_of(zero_points.len()), "the zero points do not fit {}", input.summary());
        let sign = if input.dtype().is_signed_integer() { 0x80 } else { 0 };
        let is_widened = self.bits == 8 && count >= WIDENED_TILE_ROWS && !self.level.has_byte_product();
        let stride = self.padded_depth() * if is_widened { 2 } else { 1 };
        let mut bytes = alloc::filled(&[count, stride], 0)?;
        let stored = input.bytes()?;
        let part_len = count.div_ceil(parallel::threads()) * stride;
        parallel::for_chunks(&mut bytes, part_len, input.len(), &|start, part| {
            let stored = stored[start / stride * self.depth..].chunks(self.depth);
            dispatch(
                #[inline(always)]
                || {
                    for (row, values) in part.chunks_mut(stride).zip(stored) {
                        match self.bits {
                            _ if is_widened => widen_row(row, values, sign),
                            8 => order_row::<4>(row, values, sign),
                            4 => order_row::<8>(row, values, sign),
                            _ => order_row::<16>(row, values, sign),
                        }
                    }
                },
            );
        })?;
        let rows_per_part = count / zero_points.len();
        let zero_points = alloc::collect((0..count).map(|row| zero_points[row / rows_per_part] + i32::from(sign)))?;
        Ok(Rows { bytes, stride, zero_points, is_widened })
    }

    /// The input whose product is the sum of each output's weights.
    pub fn row_of_ones(&self) -> Result<Rows> {
        self.rows(&Tensor::vector(vec![1u8; self.depth]), &[0])
    }

    /// `[rows, outputs]`. The rows must come from this matrix's `rows`.
    pub fn multiply<K: TileKernel>(&self, rows: &Rows, kernel: &K) -> Result<Vec<K::Output>> {
        let fits = rows.stride == self.padded_depth() * rows.value_len() && (self.bits == 8 || !rows.is_widened);
        ensure!(fits, "the weights do not fit the input");
        let count = rows.zero_points.len();
        let len = alloc::element_count(&[count, self.outputs])?;
        let mut result = alloc::with_capacity(len)?;
        let target = Disjoint::new(result.as_mut_ptr());

        let parts = self.bytes.len().div_ceil(TASK_BYTES).next_multiple_of(parallel::threads());
        let task_columns = piece_len(self.outputs, parts, 2 * self.level.lanes());
        let column_blocks = self.outputs.div_ceil(task_columns);
        let cost = len.saturating_mul(self.depth) / 8;
        let row_blocks = (count / THREAD_ROWS).clamp(1, parallel::threads()).max(count.div_ceil(TASK_ROWS));
        let task_rows = piece_len(count, row_blocks, ROW_UNIT);
        parallel::for_each(count.div_ceil(task_rows) * column_blocks, cost, &|task| {
            let row = task / column_blocks * task_rows;
            let column = task % column_blocks * task_columns;
            self.level.run(Task {
                matrix: self,
                input: rows,
                rows: row..count.min(row + task_rows),
                columns: column..self.outputs.min(column + task_columns),
                kernel,
                result: target.at(0),
            });
        })?;
        // SAFETY: the tasks covered every row and column.
        unsafe { result.set_len(len) };
        Ok(result)
    }
}

struct Task<'a, K: TileKernel> {
    matrix: &'a StoredMatrix,
    input: &'a Rows,
    rows: Range<usize>,
    columns: Range<usize>,
    kernel: &'a K,
    result: *mut K::Output,
}

impl<K: TileKernel> Vectorized for Task<'_, K> {
    type Output = ();
    const MULTIPLIES_BYTES: bool = true;

    #[inline(always)]
    fn run<S: Simd>(self, simd: S) {
        let Task { matrix, input, rows, columns, kernel, result } = self;
        let width = 2 * S::LANES;
        let steps = matrix.padded_depth() / STEP;
        // Whole vectors are unpacked, so a panel may have more steps than are used.
        let unpacked_depth = matrix.depth.next_multiple_of(S::LANES * matrix.per_lane());
        let mut buffer = Vec::<Line>::with_capacity(lines_for::<u8>(width * unpacked_depth * input.value_len()));
        let panel = buffer.as_mut_ptr().cast::<u8>();
        let stored_len = width * matrix.row_len();
        let mut scales = Vec::new();

        for column in columns.clone().step_by(width) {
            let stored = &matrix.bytes[column * matrix.row_len()..];
            // The next panel's first half is fetched while this one is unpacked, and the second with the first tile.
            let next = stored.as_ptr().wrapping_add(stored_len);
            let row_len = matrix.row_len();
            match matrix.bits {
                8 if input.is_widened => simd.enter(Unpack::<8, true> { stored, row_len, panel, ahead: next }),
                8 => simd.enter(Unpack::<8, false> { stored, row_len, panel, ahead: next }),
                4 => simd.enter(Unpack::<4, false> { stored, row_len, panel, ahead: next }),
                _ => simd.enter(Unpack::<2, false> { stored, row_len, panel, ahead: next }),
            }
            let count = width.min(columns.end - column);
            kernel.unpack_scales(simd, column..column + count, &mut scales);
            let mut row = rows.start;
            while row < rows.end {
                let mut tile = Tile {
                    rows: registers(input.bytes.as_ptr()),
                    zero_points: &input.zero_points[row..],
                    panel,
                    steps,
                    is_narrow: matrix.bits < 8,
                    is_widened: input.is_widened,
                    scales: &scales,
                    column,
                    ahead: next.wrapping_add(stored_len / 2),
                    ahead_stride: if row == rows.start { S::LANES * matrix.bits / 2 / input.value_len() } else { 0 },
                };
                unrolled!(index < 8 => tile.rows[index] = tile.rows[index].wrapping_add((row + index) * input.stride));
                let target = result.wrapping_add(row * matrix.outputs + column);
                let (tile, stride) = (&tile, matrix.outputs);
                // Each tile is no taller than the rows that are left, and these results are the task's alone.
                row += match rows.end - row {
                    8.. if const { K::TAKES_EIGHT_ROWS && S::LANES == MOST_LANES } => {
                        simd.enter(RunTile::<K, 8> { kernel, tile, target, stride, count })
                    }
                    // Eight rows go as two tiles of four, and not as six and two single ones.
                    left @ WIDENED_TILE_ROWS.. if input.is_widened && left != 8 => {
                        simd.enter(RunTile::<K, WIDENED_TILE_ROWS> { kernel, tile, target, stride, count })
                    }
                    4.. => simd.enter(RunTile::<K, 4> { kernel, tile, target, stride, count }),
                    _ => simd.enter(RunTile::<K, 1> { kernel, tile, target, stride, count }),
                };
            }
        }
    }
}
