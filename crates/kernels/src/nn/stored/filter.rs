//! Stored weights with one scale for each output, or one for all.

use anyhow::{Result, ensure};

use super::{Rows, STEP, StoredMatrix, Tile, TileKernel};
use crate::nn::finish::{Finish, PerChannel, Unchanged};
use crate::simd::{MOST_LANES, Simd, Vectorized, load, parallel, prefetch, unrolled};
use tensorscope_core::tensor::{Tensor, alloc};

/// How far ahead of a single row's product the weights are fetched.
const BYTES_AHEAD: usize = 4 << 10;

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
        let matrix = &self.matrix;
        let has_whole_vectors = matrix.bits == 8 && matrix.depth.is_multiple_of(STEP * matrix.level.lanes());
        match rows.zero_points[..] {
            [zero_point] if has_whole_vectors => self.multiply_row(&rows.bytes, zero_point, finish),
            _ => matrix.multiply(rows, &WholeDepth { filter: self, finish }),
        }
    }

    /// A single row uses each weight once, so it reads them as they are stored, without a panel.
    fn multiply_row<F: Finish<i32>>(&self, row: &[u8], zero_point: i32, finish: &F) -> Result<Vec<F::Output>> {
        let matrix = &self.matrix;
        ensure!(row.len() == matrix.depth, "the weights do not fit the input");
        let mut result = alloc::filled(&[matrix.outputs], F::Output::default())?;
        parallel::for_chunks(&mut result, matrix.task_columns(), matrix.bytes.len() / 8, &|column, results| {
            matrix.level.run(RowTask { filter: self, finish, row, zero_point, column, results });
        })?;
        Ok(result)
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

struct RowTask<'a, F: Finish<i32>> {
    filter: &'a StoredFilter,
    finish: &'a F,
    /// As long as a row of weights, and whole vectors.
    row: &'a [u8],
    zero_point: i32,
    /// The output of the first result.
    column: usize,
    results: &'a mut [F::Output],
}

impl<F: Finish<i32>> Vectorized for RowTask<'_, F> {
    type Output = ();
    const MULTIPLIES_BYTES: bool = true;

    #[inline(always)]
    fn run<S: Simd>(self, simd: S) {
        let RowTask { filter, finish, row, zero_point, mut column, results } = self;
        let vector_len = STEP * S::LANES;
        for results in results.chunks_mut(S::LANES) {
            let weights = &filter.matrix.bytes[column * row.len()..][..results.len() * row.len()];
            let mut ahead = weights.as_ptr().wrapping_add(weights.len().max(BYTES_AHEAD));
            let mut partial_sums = [simd.splat_i32(0); MOST_LANES];
            for offset in (0..row.len()).step_by(vector_len) {
                // SAFETY: the row is whole vectors.
                let values = unsafe { load(row.as_ptr().add(offset)) };
                for (lane, sums) in partial_sums[..S::LANES].iter_mut().enumerate() {
                    // Lanes past the last output repeat it.
                    let start = lane.min(results.len() - 1) * row.len();
                    // SAFETY: the vector lies within that output's weights.
                    *sums = simd.add_dot_bytes(*sums, values, unsafe { load(weights.as_ptr().add(start + offset)) });
                    if lane % 2 == 0 {
                        prefetch(ahead);
                        ahead = ahead.wrapping_add(2 * vector_len);
                    }
                }
            }
            let mut exact = simd.mul_i32(filter.totals.vector::<S>(column), simd.splat_i32(-zero_point));
            for &sums in &simd.transpose(partial_sums)[..S::LANES] {
                exact = simd.add_i32(exact, sums);
            }
            // SAFETY: no more is stored than `results` holds.
            unsafe { F::store(simd, &finish.parameters(simd, column), exact, results.as_mut_ptr(), results.len()) };
            column += S::LANES;
        }
    }
}
