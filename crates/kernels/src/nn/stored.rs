//! Products with signed weights of 8, 4 or 2 bits, read where the file stores them.
//!
//! A language model's weights are too large to keep twice, so nothing is packed ahead. Each run rearranges one panel
//! at a time into a buffer that stays in the cache, which takes less time than the panel takes to come from memory.
//! Integer sums are exact, so every instruction set gives the same bits.

use std::ops::Range;

use anyhow::{Result, ensure};
use bytes::Bytes;

use super::finish::{Finish, PerChannel, Unchanged};
use super::panels::{Line, lines_for};
use super::product::piece_len;
use crate::simd::parallel::{self, Disjoint};
use crate::simd::{Level, MOST_LANES, Simd, Vectorized, dispatch, load, prefetch, registers, store, unrolled};
use tensorscope_core::tensor::{DType, Element, Tensor, alloc};

/// With no more terms, a sum of products of bytes fits in 32 bits.
pub const MOST_BYTE_TERMS: usize = 1 << 15;
/// The products that one step adds to each sum.
pub const STEP: usize = 4;
/// With weights of 4 bits, the sums of so many steps fit in 16 bits.
const NARROW_STEPS: usize = 8;
/// The input rows of one task, which are read again for each panel.
const TASK_ROWS: usize = 128;
/// The bytes of weights in one task: enough that the pause before its first panel arrives counts for little.
const TASK_BYTES: usize = 256 << 10;

/// A matrix of `[outputs, depth]`, whose values fill each byte from its low end.
pub struct StoredMatrix {
    bytes: Bytes,
    bits: usize,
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
}

/// Some rows of the input, and a panel of weights that is two vectors wide.
pub struct Tile<'a> {
    rows: [*const u8; 8],
    pub zero_points: &'a [i32],
    panel: *const u8,
    pub steps: usize,
    /// Whether the weights have 4 bits or fewer.
    is_narrow: bool,
    /// The panel's first output.
    pub column: usize,
    /// The weights that are needed next, and how many bytes of them to fetch at each step.
    ahead: *const u8,
    ahead_stride: usize,
}

/// Turns a tile into results.
pub trait TileKernel: Sync {
    type Output: Element;
    /// Whether it has room in 32 registers for a tile of eight rows.
    const TAKES_EIGHT_ROWS: bool;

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
        if !(S::PREFERS_BYTE_PAIRS && self.is_narrow) {
            // SAFETY: the caller's promise.
            return unsafe { self.accumulate::<S, ROWS, false>(simd, steps) };
        }
        let ones = simd.splat_i32(bytemuck::cast([1i16; 2]));
        let mut sums = registers([simd.splat_i32(0); 2]);
        let mut first = steps.start;
        while first < steps.end {
            // SAFETY: the caller's promise.
            let pairs = unsafe { self.accumulate::<S, ROWS, true>(simd, first..steps.end.min(first + NARROW_STEPS)) };
            unrolled!(row < ROWS => unrolled!(vector < 2 => {
                sums[row][vector] = simd.add_dot_pairs(sums[row][vector], pairs[row][vector], ones);
            }));
            first += NARROW_STEPS;
        }
        sums
    }

    /// With `IN_PAIRS`, each sum is left as two halves of 16 bits.
    ///
    /// # Safety
    /// As for `sums`.
    #[inline(always)]
    unsafe fn accumulate<S: Simd, const ROWS: usize, const IN_PAIRS: bool>(
        &self,
        simd: S,
        steps: Range<usize>,
    ) -> [[S::Ints; 2]; 8] {
        let vector_len = STEP * S::LANES;
        let mut sums = registers([simd.splat_i32(0); 2]);
        for step in steps {
            prefetch(self.ahead.wrapping_add(step * self.ahead_stride));
            // SAFETY: the caller's promise. A panel has two vectors for each step.
            unsafe {
                let weights = self.panel.add(2 * step * vector_len);
                let weights = [load(weights), load(weights.add(vector_len))];
                unrolled!(row < ROWS => {
                    let values = simd.splat_i32(load(self.rows[row].add(step * STEP)));
                    unrolled!(vector < 2 => sums[row][vector] = if IN_PAIRS {
                        simd.add_i16(sums[row][vector], simd.dot_byte_pairs(values, weights[vector]))
                    } else {
                        simd.add_dot_bytes(sums[row][vector], values, weights[vector])
                    });
                });
            }
        }
        sums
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

    fn row_len(&self) -> usize {
        self.depth * self.bits / 8
    }

    /// The rows of an input of bytes. It has one zero point, or one for each equal part.
    pub fn rows(&self, input: &Tensor, zero_points: &[i32]) -> Result<Rows> {
        let count = input.len() / self.depth;
        ensure!(count > 0 && count.is_multiple_of(zero_points.len()), "the zero points do not fit {}", input.summary());
        let sign = if input.dtype().is_signed_integer() { 0x80 } else { 0 };
        let stride = self.depth.next_multiple_of(self.per_lane());
        let mut bytes = alloc::filled(&[count, stride], 0)?;
        let stored = input.bytes()?;
        dispatch(
            #[inline(always)]
            || {
                for (row, values) in bytes.chunks_mut(stride).zip(stored.chunks(self.depth)) {
                    for (byte, value) in row.iter_mut().zip(values) {
                        *byte = value ^ sign;
                    }
                }
                match self.bits {
                    4 => order_as_unpacked::<8>(&mut bytes),
                    2 => order_as_unpacked::<16>(&mut bytes),
                    _ => {}
                }
            },
        );
        let rows_per_part = count / zero_points.len();
        let zero_points = alloc::collect((0..count).map(|row| zero_points[row / rows_per_part] + i32::from(sign)))?;
        Ok(Rows { bytes, stride, zero_points })
    }

    /// The input whose product is the sum of each output's weights.
    pub fn row_of_ones(&self) -> Result<Rows> {
        self.rows(&Tensor::vector(vec![1u8; self.depth]), &[0])
    }

    /// `[rows, outputs]`. The rows must come from this matrix's `rows`.
    pub fn multiply<K: TileKernel>(&self, rows: &Rows, kernel: &K) -> Result<Vec<K::Output>> {
        ensure!(rows.stride == self.depth.next_multiple_of(self.per_lane()), "the weights do not fit the input");
        let count = rows.zero_points.len();
        let len = alloc::element_count(&[count, self.outputs])?;
        let mut result = alloc::with_capacity(len)?;
        let target = Disjoint::new(result.as_mut_ptr());

        let threads = parallel::threads();
        let parts = self.bytes.len().div_ceil(TASK_BYTES).next_multiple_of(threads);
        let task_columns = piece_len(self.outputs, parts, 2 * self.level.lanes());
        let column_blocks = self.outputs.div_ceil(task_columns);
        let cost = len.saturating_mul(self.depth) / 8;
        parallel::for_each(count.div_ceil(TASK_ROWS) * column_blocks, cost, &|task| {
            let row = task / column_blocks * TASK_ROWS;
            let column = task % column_blocks * task_columns;
            self.level.run(Task {
                matrix: self,
                input: rows,
                rows: row..count.min(row + TASK_ROWS),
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

/// Of the `N` weights in a lane, the lowest of each byte are unpacked first. The input must come in that order too.
#[inline(always)]
fn order_as_unpacked<const N: usize>(bytes: &mut [u8]) {
    for lane in bytes.as_chunks_mut::<N>().0 {
        let original = *lane;
        for (index, byte) in lane.iter_mut().enumerate() {
            *byte = original[index % STEP * (N / STEP) + index / STEP];
        }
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
        let steps = input.stride / STEP;
        // Whole vectors are unpacked, so a panel may have more steps than are used.
        let unpacked_depth = matrix.depth.next_multiple_of(S::LANES * matrix.per_lane());
        let mut buffer = Vec::<Line>::with_capacity(lines_for::<u8>(width * unpacked_depth));
        let panel = buffer.as_mut_ptr().cast::<u8>();
        let stored_len = width * matrix.row_len();

        for column in columns.clone().step_by(width) {
            let stored = &matrix.bytes[column * matrix.row_len()..];
            // The next panel's first half is fetched while this one is unpacked, and the second with the first tile.
            let next = stored.as_ptr().wrapping_add(stored_len);
            match matrix.bits {
                8 => simd.enter(Unpack::<8> { stored, row_len: matrix.row_len(), panel, ahead: next }),
                4 => simd.enter(Unpack::<4> { stored, row_len: matrix.row_len(), panel, ahead: next }),
                _ => simd.enter(Unpack::<2> { stored, row_len: matrix.row_len(), panel, ahead: next }),
            }
            let count = width.min(columns.end - column);
            let mut row = rows.start;
            while row < rows.end {
                let mut tile = Tile {
                    rows: registers(input.bytes.as_ptr()),
                    zero_points: &input.zero_points[row..],
                    panel,
                    steps,
                    is_narrow: matrix.bits < 8,
                    column,
                    ahead: next.wrapping_add(stored_len / 2),
                    ahead_stride: if row == rows.start { S::LANES * matrix.bits / 2 } else { 0 },
                };
                unrolled!(index < 8 => tile.rows[index] = tile.rows[index].wrapping_add((row + index) * input.stride));
                let target = result.wrapping_add(row * matrix.outputs + column);
                // SAFETY: each tile is no taller than the rows that are left, and these results are the task's alone.
                unsafe {
                    if const { K::TAKES_EIGHT_ROWS && S::LANES == MOST_LANES } && rows.end - row >= 8 {
                        kernel.run::<S, 8>(simd, &tile, target, matrix.outputs, count);
                        row += 8;
                    } else if rows.end - row >= 4 {
                        kernel.run::<S, 4>(simd, &tile, target, matrix.outputs, count);
                        row += 4;
                    } else {
                        kernel.run::<S, 1>(simd, &tile, target, matrix.outputs, count);
                        row += 1;
                    }
                }
            }
        }
    }
}

/// Turns the first rows of `stored` into a panel, in which a vector holds one step of neighbouring outputs.
struct Unpack<'a, const BITS: usize> {
    stored: &'a [u8],
    row_len: usize,
    /// It has room for each row's weights as bytes, rounded up to whole stored vectors.
    panel: *mut u8,
    ahead: *const u8,
}

impl<const BITS: usize> Vectorized for Unpack<'_, BITS> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, simd: S) {
        let Unpack { mut stored, row_len, panel, mut ahead } = self;
        let vector_len = STEP * S::LANES;
        let per_byte = 8 / BITS;
        // A row's last vector runs on into the next row, where the input's padding of zeros cancels it.
        let reach = (2 * S::LANES - 1) * row_len + row_len.next_multiple_of(vector_len);
        let mut padded = Vec::new();
        if stored.len() < reach {
            padded.extend_from_slice(stored);
            padded.resize(reach, 0);
            stored = &padded;
        }
        for half in 0..2 {
            let mut target = panel.wrapping_add(half * vector_len);
            for offset in (0..row_len).step_by(vector_len) {
                let mut vectors = [simd.splat_i32(0); MOST_LANES];
                for (row, vector) in vectors[..S::LANES].iter_mut().enumerate() {
                    // SAFETY: the vector ends within `reach`.
                    *vector = unsafe { load(stored.as_ptr().add((half * S::LANES + row) * row_len + offset)) };
                    if row % 2 == 0 {
                        prefetch(ahead);
                        ahead = ahead.wrapping_add(vector_len);
                    }
                }
                for &lanes in &simd.transpose(vectors)[..S::LANES] {
                    for part in 0..per_byte {
                        let lowered = simd.shift_right(lanes, simd.splat_i32((part * BITS) as i32));
                        let weights = if BITS == 8 { lanes } else { simd.extend_low_bits(lowered, BITS) };
                        // SAFETY: the panel has room for this step.
                        unsafe { store(target.cast::<i32>(), weights, S::LANES) };
                        target = target.wrapping_add(2 * vector_len);
                    }
                }
            }
        }
    }
}

/// A matrix whose sums run over its whole depth.
pub struct StoredFilter {
    matrix: StoredMatrix,
    /// The sum of each output's weights, through which the input's zero points are taken out.
    totals: PerChannel<i32>,
}

impl StoredFilter {
    pub fn new(matrix: StoredMatrix) -> Result<StoredFilter> {
        let unknown = StoredFilter { totals: PerChannel::bias(None, matrix.outputs)?, matrix };
        let totals = unknown.multiply(&unknown.matrix.row_of_ones()?, &Unchanged)?;
        Ok(StoredFilter { totals: PerChannel::new(totals.into_iter())?, ..unknown })
    }

    /// The input has one zero point, or one for each equal part.
    pub fn apply<F: Finish<i32>>(&self, input: &Tensor, zero_points: &[i32], finish: &F) -> Result<Vec<F::Output>> {
        self.multiply(&self.matrix.rows(input, zero_points)?, finish)
    }

    fn multiply<F: Finish<i32>>(&self, rows: &Rows, finish: &F) -> Result<Vec<F::Output>> {
        self.matrix.multiply(rows, &WholeDepth { filter: self, finish })
    }
}

struct WholeDepth<'a, F> {
    filter: &'a StoredFilter,
    finish: &'a F,
}

impl<F: Finish<i32>> TileKernel for WholeDepth<'_, F> {
    type Output = F::Output;
    const TAKES_EIGHT_ROWS: bool = true;

    #[inline(always)]
    unsafe fn run<S: Simd, const ROWS: usize>(
        &self,
        simd: S,
        tile: &Tile,
        target: *mut F::Output,
        stride: usize,
        count: usize,
    ) {
        // SAFETY: the caller's promise.
        let sums = unsafe { tile.sums::<S, ROWS>(simd, 0..tile.steps) };
        unrolled!(vector < 2 => {
            let offset = vector * S::LANES;
            if offset < count {
                let totals = self.filter.totals.vector::<S>(tile.column + offset);
                let parameters = self.finish.parameters(simd, tile.column + offset);
                unrolled!(row < ROWS => {
                    let excess = simd.mul_i32(totals, simd.splat_i32(tile.zero_points[row]));
                    let exact = simd.sub_i32(sums[row][vector], excess);
                    // SAFETY: the caller's promise.
                    unsafe { F::store(simd, &parameters, exact, target.add(row * stride + offset), count - offset) };
                });
            }
        });
    }
}
