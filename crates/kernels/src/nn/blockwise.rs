//! Products with stored weights that have a scale for each block of a row.
//!
//! A block's sum is an exact integer. The blocks are scaled and added from first to last, each with one rounding, so
//! every instruction set gives the same bits.

use anyhow::{Context, Result, ensure};

use super::finish::PerChannel;
use super::stored::{STEP, StoredMatrix, Tile, TileKernel};
use crate::simd::{Level, Simd, load, registers, store, unrolled};
use tensorscope_core::tensor::{DType, Tensor, alloc};

/// The bits of an `f32` that a `bf16` keeps.
const HIGH_HALF: u32 = 0xffff_0000;

pub struct BlockFilter {
    matrix: StoredMatrix,
    block_len: usize,
    /// For each panel and block, the bits of the scales of the panel's two vectors.
    scales: Vec<u32>,
    /// The scales are `bf16`, so one vector holds both: the first in the high halves of its lanes.
    has_short_scales: bool,
    /// The sum of each output's real weights, through which the input's zero points are taken out.
    totals: PerChannel<f32>,
    _charge: alloc::Charge,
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

        let lanes = level.lanes();
        let has_short_scales = scales.dtype() == DType::BF16;
        let block_stride = if has_short_scales { lanes } else { 2 * lanes };
        let mut packed = alloc::filled(&[matrix.outputs.div_ceil(2 * lanes), blocks, block_stride], 0)?;
        for (output, scales) in scales.values::<f32>()?.chunks(blocks).enumerate() {
            let panel = &mut packed[output / (2 * lanes) * blocks * block_stride..];
            let column = output % (2 * lanes);
            for (block, scale) in panel.chunks_mut(block_stride).zip(scales) {
                let bits = scale.to_bits();
                match (has_short_scales, column.checked_sub(lanes)) {
                    (true, None) => block[column] |= bits & HIGH_HALF,
                    (true, Some(lane)) => block[lane] |= bits >> 16,
                    (false, _) => block[column] = bits,
                }
            }
        }
        let totals = PerChannel::bias(None, matrix.outputs)?;
        let unknown = BlockFilter {
            _charge: alloc::charge(size_of_val(&packed[..])),
            matrix,
            block_len,
            scales: packed,
            has_short_scales,
            totals,
        };
        let totals = unknown.matrix.multiply(&unknown.matrix.row_of_ones()?, &unknown)?;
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
        Tensor::new(&shape, self.matrix.multiply(&self.matrix.rows(input, zero_points)?, self)?)
    }

    /// The scales of a panel's two vectors. `index` counts the blocks of all panels.
    #[inline(always)]
    fn scales_at<S: Simd>(&self, simd: S, index: usize) -> [S::Floats; 2] {
        if self.has_short_scales {
            // SAFETY: the slice is as long as a vector.
            let both = unsafe { load(self.scales[index * S::LANES..][..S::LANES].as_ptr()) };
            let first = simd.and(both, simd.splat_i32(HIGH_HALF as i32));
            let second = simd.shift_left(both, simd.splat_i32(16));
            [simd.bits_as_floats(first), simd.bits_as_floats(second)]
        } else {
            // SAFETY: the slice is as long as two vectors.
            unsafe { load(self.scales[2 * index * S::LANES..][..2 * S::LANES].as_ptr()) }
        }
    }
}

fn fits(matrix: &StoredMatrix, block_len: usize) -> bool {
    block_len.is_multiple_of(matrix.per_lane()) && matrix.depth.is_multiple_of(block_len)
}

impl TileKernel for BlockFilter {
    type Output = f32;
    const TAKES_EIGHT_ROWS: bool = false;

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
        let blocks = tile.steps / block_steps;
        let first_block = tile.column / (2 * S::LANES) * blocks;
        for block in 0..blocks {
            // SAFETY: the caller's promise, and the blocks end within the tile's steps.
            let sums = unsafe { tile.sums::<S, ROWS>(simd, block * block_steps..(block + 1) * block_steps) };
            let scales = self.scales_at(simd, first_block + block);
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
