//! Products with stored weights that have a scale for each block of a row.
//!
//! A block's sum is an exact integer. The blocks are scaled and added from first to last, each with one rounding, so
//! every instruction set gives the same bits.

mod scales;

use std::ops::Range;

use anyhow::{Context, Result, ensure};

use super::finish::PerChannel;
use super::stored::{GROUP, RowKernel, Rows, STEP, StoredMatrix, Streams, Tile, TileKernel};
use crate::simd::{Level, MOST_LANES, Simd, load, registers, store, unrolled};
use scales::BlockScales;
use tensorscope_core::tensor::{DType, Tensor};

pub struct BlockFilter {
    matrix: StoredMatrix,
    block_len: usize,
    scales: BlockScales,
    /// The sum of each output's real weights, through which the input's zero points are taken out.
    totals: PerChannel<f32>,
}

impl BlockFilter {
    /// Whether `new` takes such weights.
    pub fn fits(weights: &Tensor, block_len: usize) -> bool {
        StoredMatrix::new(weights, Level::best()).is_some_and(|matrix| fits(&matrix, block_len))
    }

    /// `weights` are `[outputs, depth]`, and `scales` run over the blocks of each output in turn.
    pub fn new(weights: &Tensor, block_len: usize, scales: &Tensor) -> Result<BlockFilter> {
        Self::on(Level::best(), weights, block_len, scales)
    }

    pub(super) fn on(level: Level, weights: &Tensor, block_len: usize, scales: &Tensor) -> Result<BlockFilter> {
        let matrix = StoredMatrix::new(weights, level).filter(|matrix| fits(matrix, block_len));
        let matrix = matrix.with_context(|| format!("{} has no blocks of {block_len}", weights.summary()))?;
        let blocks = matrix.depth / block_len;
        ensure!(scales.len() == matrix.outputs * blocks, "{} scales do not fit {}", scales.len(), weights.summary());

        let totals = PerChannel::bias(None, matrix.outputs)?;
        let unknown = BlockFilter { matrix, block_len, scales: BlockScales::new(scales, blocks)?, totals };
        let totals = unknown.multiply(&unknown.matrix.row_of_ones()?)?;
        Ok(BlockFilter { totals: PerChannel::new(totals.into_iter())?, ..unknown })
    }

    pub fn outputs(&self) -> usize {
        self.matrix.outputs
    }

    /// Multiplies rows of bytes, each less its own zero point, by the real weights.
    pub fn apply(&self, input: &Tensor, zero_points: &[i32]) -> Result<Tensor> {
        let [rows, depth] = input.dims()?;
        let fits = depth == self.matrix.depth && input.dtype().size() == 1;
        ensure!(fits, "{} is not rows of {} bytes", input.summary(), self.matrix.depth);
        let shape = [rows, self.outputs()];
        if rows == 0 {
            return Tensor::zeros(DType::F32, &shape);
        }
        Tensor::new(&shape, self.multiply(&self.matrix.rows(input, zero_points)?)?)
    }

    fn multiply(&self, rows: &Rows) -> Result<Vec<f32>> {
        let has_groups = self.matrix.bits < 8 && self.block_len.is_multiple_of(GROUP);
        if has_groups && self.matrix.takes_as_row(rows) {
            self.matrix.multiply_row(rows, self)
        } else {
            self.matrix.multiply(rows, self)
        }
    }
}

fn fits(matrix: &StoredMatrix, block_len: usize) -> bool {
    block_len.is_multiple_of(matrix.per_lane()) && matrix.depth.is_multiple_of(block_len)
}

impl TileKernel for BlockFilter {
    type Output = f32;
    const TAKES_EIGHT_ROWS: bool = false;

    /// For each block, the scales of the panel's two vectors.
    #[inline(always)]
    fn unpack_scales<S: Simd>(&self, simd: S, outputs: Range<usize>, scales: &mut Vec<f32>) {
        scales.resize(self.matrix.depth / self.block_len * 2 * S::LANES, 0.0);
        for vector in 0..2 {
            let output = |lane: usize| (outputs.start + vector * S::LANES + lane).min(outputs.end - 1);
            for blocks in self.scales.batches::<S>() {
                let batch = self.scales.batch(simd, blocks.start, output);
                for (index, block) in blocks.enumerate() {
                    let target = &mut scales[(2 * block + vector) * S::LANES..][..S::LANES];
                    // SAFETY: the slice is as long as a vector.
                    unsafe { store(target.as_mut_ptr(), batch.at(simd, index), S::LANES) };
                }
            }
        }
    }

    #[inline(always)]
    unsafe fn run<S: Simd, const ROWS: usize>(
        &self,
        simd: S,
        tile: &Tile,
        target: *mut f32,
        stride: usize,
        count: usize,
    ) {
        let mut results = registers([simd.splat(0.0); 2]);
        unrolled!(vector < 2 => {
            if vector * S::LANES < count {
                let totals = self.totals.vector::<S>(tile.column + vector * S::LANES);
                unrolled!(row < ROWS => results[row][vector] = simd.mul(totals, simd.splat(-tile.zero_points[row] as f32)));
            }
        });
        let block_steps = self.block_len / STEP;
        for (block, scales) in tile.scales.chunks_exact(2 * S::LANES).enumerate() {
            // SAFETY: the caller's promise, and the blocks end within the tile's steps.
            let sums = unsafe { tile.sums::<S, ROWS>(simd, block * block_steps..(block + 1) * block_steps) };
            // SAFETY: the slice is as long as two vectors.
            let scales: [S::Floats; 2] = unsafe { load(scales.as_ptr()) };
            unrolled!(row < ROWS => unrolled!(vector < 2 => {
                let sum = simd.to_floats(sums[row][vector]);
                results[row][vector] = simd.fused_mul_add(sum, scales[vector], results[row][vector]);
            }));
        }
        unrolled!(row < ROWS => unrolled!(vector < 2 => {
            let offset = vector * S::LANES;
            if offset < count {
                // SAFETY: the caller's promise.
                unsafe { store(target.add(row * stride + offset), results[row][vector], count - offset) };
            }
        }));
    }
}

impl RowKernel for BlockFilter {
    type Sum = f32;

    #[inline(always)]
    fn run<S: Simd>(&self, simd: S, streams: &Streams) -> S::Floats {
        let mut totals = [0.0; MOST_LANES];
        for (total, &output) in totals[..S::LANES].iter_mut().zip(&streams.outputs) {
            *total = self.totals.values()[output];
        }
        // SAFETY: no vector has more lanes.
        let mut results = simd.mul(unsafe { load(totals.as_ptr()) }, simd.splat(-streams.zero_point as f32));
        let block_groups = self.block_len / GROUP;
        for blocks in self.scales.batches::<S>() {
            let scales = self.scales.batch(simd, blocks.start, |lane| streams.outputs[lane]);
            let mut block = 0;
            let mut groups_left = block_groups;
            let mut block_sums = simd.splat_i32(0);
            streams.for_each_group(
                simd,
                blocks.start * block_groups..blocks.end * block_groups,
                #[inline(always)]
                |sums| {
                    block_sums = simd.add_i32(block_sums, sums);
                    groups_left -= 1;
                    if groups_left == 0 {
                        results = simd.fused_mul_add(simd.to_floats(block_sums), scales.at(simd, block), results);
                        block += 1;
                        groups_left = block_groups;
                        block_sums = simd.splat_i32(0);
                    }
                },
            );
        }
        results
    }
}
