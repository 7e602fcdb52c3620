//! Stored weights with one scale for each output, or one for all.

use anyhow::Result;

use super::{RowKernel, Rows, StoredMatrix, Streams, Tile, TileKernel};
use crate::nn::finish::{Finish, LessZeroPoint, PerChannel, Unchanged};
use crate::simd::{Simd, Vectorized, unrolled};
use tensorscope_core::tensor::{Tensor, alloc};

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
        if !matrix.takes_as_row(rows) {
            return matrix.multiply(rows, &WholeDepth { filter: self, finish });
        }
        let sums = PerChannel::new(matrix.multiply_row(rows, self)?.into_iter())?;
        let finish = &LessZeroPoint { zero_point: rows.zero_points[0], totals: &self.totals, then: finish };
        let mut results = alloc::filled(&[matrix.outputs], F::Output::default())?;
        matrix.level.run(FinishRow { sums: &sums, finish, results: &mut results });
        Ok(results)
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

impl RowKernel for StoredFilter {
    type Sum = i32;

    #[inline(always)]
    fn run<S: Simd>(&self, simd: S, streams: &Streams) -> S::Ints {
        streams.sums(simd)
    }
}

struct FinishRow<'a, F: Finish<i32>> {
    sums: &'a PerChannel<i32>,
    finish: &'a F,
    results: &'a mut [F::Output],
}

impl<F: Finish<i32>> Vectorized for FinishRow<'_, F> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, simd: S) {
        for (index, results) in self.results.chunks_mut(S::LANES).enumerate() {
            let parameters = self.finish.parameters(simd, index * S::LANES);
            let sums = self.sums.vector::<S>(index * S::LANES);
            // SAFETY: no more is stored than `results` holds.
            unsafe { F::store(simd, &parameters, sums, results.as_mut_ptr(), results.len()) };
        }
    }
}
