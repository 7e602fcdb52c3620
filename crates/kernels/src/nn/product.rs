//! The fast matrix product, which every dense convolution also is: patches times packed weights.
//!
//! A tile of six rows and one panel stays in registers over the whole depth, so each sum is taken in one order
//! however the work is divided.

use std::hint::black_box;
use std::ops::Range;

use anyhow::{Result, ensure};

use super::finish::Finish;
use super::geometry::Patches;
use super::panels::{Factor, Panels, Sums};
use crate::simd::parallel::{self, Disjoint};
use crate::simd::{Lane, Simd, TileLoop, Vectorized, load, prefetch, registers, unrolled};
use tensorscope_core::tensor::alloc;

pub const TILE_ROWS: usize = 6;
/// The bytes of a block's rows, which are read again for each panel and should stay in the second-level cache.
const BLOCK_BYTES: usize = 224 << 10;
/// Weights up to this size stay cached while every row passes them.
const RESIDENT_BYTES: usize = 64 << 10;
/// Multiplications in a task: few enough that threads end together and a cancellation is seen soon.
const TASK_COST: usize = 4 << 20;
const TASKS_PER_THREAD: usize = 8;
/// The panels that a single row reads at once. It waits for memory, which gives distant streams faster than one.
const STREAMS: usize = 4;
/// How far ahead each of those streams is fetched.
const STREAM_BYTES_AHEAD: usize = 512;

/// Some rows times some panels of one matrix.
pub struct Block<'a, T: Factor, F: Finish<T::Sum>> {
    pub elements: *const T,
    pub starts: &'a [usize],
    pub taps: &'a [usize],
    pub weights: &'a Panels<T>,
    pub matrix: usize,
    pub panels: Range<usize>,
    /// Where the first row's result in the block's first column goes, and the distance to the next row's.
    pub target: *mut F::Output,
    pub target_stride: usize,
    /// The number of columns to write.
    pub columns: usize,
    /// The first column, as `finish` counts.
    pub channel: usize,
    pub finish: &'a F,
}

impl<T: Factor, F: Finish<T::Sum>> Block<'_, T, F> {
    /// # Safety
    /// There must be as many taps as the weights have. At each start plus each tap, the weights' run, rounded up to
    /// whole lanes, must be readable. The block's results must be writable, and no other thread's.
    pub unsafe fn multiply(self) {
        self.weights.level.run(Checked(self));
    }
}

/// A block of which `multiply`'s conditions hold.
struct Checked<'a, T: Factor, F: Finish<T::Sum>>(Block<'a, T, F>);

impl<T: Factor, F: Finish<T::Sum>> Vectorized for Checked<'_, T, F> {
    type Output = ();
    const MULTIPLIES_BYTES: bool = size_of::<T>() == 1;

    #[inline(always)]
    fn run<S: Simd>(self, simd: S) {
        let Block { weights, starts, matrix, ref panels, columns, .. } = self.0;
        let panel_len = weights.panel_len();
        let first = weights.panel(matrix, panels.start).as_ptr();
        assert!(panels.end <= weights.count());
        let streamed = if starts.len() == 1 { self.multiply_row(simd) } else { 0 };
        let resident = panel_len * weights.count() * weights.extent.matrices * size_of::<T>() <= RESIDENT_BYTES;
        // With resident weights each few rows meet all panels, so that the result is written in order.
        let band = if resident { 4 * TILE_ROWS } else { starts.len().max(1) };
        for band_start in (0..starts.len()).step_by(band) {
            let band_end = starts.len().min(band_start + band);
            for index in streamed..panels.len() {
                let panel = first.wrapping_add(index * panel_len);
                let column = index * 2 * S::LANES;
                // After the last panel, Winograd's next matrix is needed.
                let next = if index + 1 < panels.len() { index + 1 } else { weights.count() };
                let mut row = band_start;
                let mut quarter = 0;
                while row < band_end {
                    // The first four tiles each fetch a quarter of the next panel from memory.
                    let fetches = !resident && quarter < 4;
                    let ahead =
                        if fetches { first.wrapping_add(next * panel_len + quarter * panel_len / 4) } else { panel };
                    // Seven or eight rows go as two tiles of four, which wastes less than a tile of six and a rest.
                    let tall = !matches!(band_end - row, 1..=4 | 7 | 8);
                    let rows = (band_end - row).min(if tall { TILE_ROWS } else { 4 });
                    let tile = Tile { block: &self.0, panel, ahead, row, rows, column };
                    match (tall, columns - column > S::LANES) {
                        (true, true) => tile.multiply::<S, TILE_ROWS, 2>(simd),
                        (true, false) => tile.multiply::<S, TILE_ROWS, 1>(simd),
                        (false, true) => tile.multiply::<S, 4, 2>(simd),
                        (false, false) => tile.multiply::<S, 4, 1>(simd),
                    }
                    row += rows;
                    quarter += 1;
                }
            }
        }
    }
}

impl<T: Factor, F: Finish<T::Sum>> Checked<'_, T, F> {
    /// Multiplies the first row by full panels, `STREAMS` at a time, and says how many panels are done.
    #[inline(always)]
    fn multiply_row<S: Simd>(&self, simd: S) -> usize {
        let Block { elements, starts, taps, weights, matrix, ref panels, target, columns, channel, finish, .. } =
            self.0;
        let vector_len = S::LANES * T::PER_LANE;
        let stretch = panels.len().min(columns / weights.width) / STREAMS;
        let gap = stretch * weights.panel_len();
        for index in 0..stretch {
            let mut panel = weights.panel(matrix, panels.start + index).as_ptr();
            let mut sums = registers([T::Sum::splat(simd, 0); 2]);
            for &tap in taps {
                for step in 0..weights.steps_per_tap() {
                    // SAFETY: the block is `Checked`, and each stream's panel has two vectors for each step.
                    unsafe {
                        let factor = T::broadcast(simd, load(elements.add(starts[0] + tap + step * T::PER_LANE)));
                        unrolled!(stream < STREAMS => {
                            let source = panel.add(stream * gap);
                            prefetch(source.wrapping_byte_add(STREAM_BYTES_AHEAD));
                            unrolled!(vector < 2 => {
                                let weights = load(source.add(vector * vector_len));
                                sums[stream][vector] = T::accumulate(simd, sums[stream][vector], factor, weights);
                            });
                        });
                        panel = panel.add(2 * vector_len);
                    }
                }
            }
            unrolled!(stream < STREAMS => unrolled!(vector < 2 => {
                let column = (stream * stretch + index) * weights.width + vector * S::LANES;
                let parameters = finish.parameters(simd, channel + column);
                // SAFETY: the block is `Checked`, and a full panel's columns lie within it.
                unsafe { F::store(simd, &parameters, sums[stream][vector], target.add(column), S::LANES) };
            }));
        }
        STREAMS * stretch
    }
}

struct Tile<'a, T: Factor, F: Finish<T::Sum>> {
    block: &'a Block<'a, T, F>,
    panel: *const T,
    ahead: *const T,
    row: usize,
    rows: usize,
    column: usize,
}

impl<T: Factor, F: Finish<T::Sum>> Tile<'_, T, F> {
    #[inline(always)]
    fn multiply<S: Simd, const ROWS: usize, const VECTORS: usize>(&self, simd: S) {
        let block = self.block;
        let mut rows = registers(block.elements);
        let starts = &block.starts[self.row..][..self.rows];
        // A short tile computes its first row again, and does not store it.
        unrolled!(row < ROWS => rows[row] = rows[row].wrapping_add(*starts.get(row).unwrap_or(&starts[0])));
        let zero = T::Sum::splat(simd, 0);

        let target = block.target.wrapping_add(self.row * block.target_stride + self.column);
        // Results this far apart are beyond what the processor fetches by itself.
        unrolled!(row < ROWS => prefetch(target.wrapping_add((ROWS + row) * block.target_stride)));
        let work = TileLoop {
            rows,
            taps: block.taps,
            steps: block.weights.steps_per_tap(),
            panel: self.panel,
            ahead: self.ahead,
        };
        // SAFETY: the block is `Checked`, and a panel holds `VECTORS` vectors for each step of each tap.
        let sums = unsafe { sum_tile::<T, S, ROWS, VECTORS>(simd, &work) };
        if self.rows == ROWS && self.column + VECTORS * S::LANES <= block.columns {
            unrolled!(vector < VECTORS => {
                let parameters = block.finish.parameters(simd, block.channel + self.column + vector * S::LANES);
                unrolled!(row < ROWS => {
                    let target = target.wrapping_add(row * block.target_stride + vector * S::LANES);
                    // SAFETY: the block is `Checked`, and the whole tile lies within it.
                    unsafe { F::store(simd, &parameters, sums[row][vector], target, S::LANES) };
                });
            });
        } else {
            // Indexing by variables needs the sums in memory. A copy lets the originals stay in registers.
            let mut spilled = [[zero; VECTORS]; ROWS];
            unrolled!(row < ROWS => unrolled!(vector < VECTORS => spilled[row][vector] = black_box(sums[row][vector])));
            for vector in 0..VECTORS {
                let column = self.column + vector * S::LANES;
                let parameters = block.finish.parameters(simd, block.channel + column);
                for (row, sums) in spilled[..self.rows].iter().enumerate() {
                    let target = target.wrapping_add(row * block.target_stride + vector * S::LANES);
                    // SAFETY: the block is `Checked`, and only its rows and columns are written.
                    unsafe { F::store(simd, &parameters, sums[vector], target, block.columns - column) };
                }
            }
        }
    }
}

/// # Safety
/// See `TileLoop`.
#[inline(always)]
unsafe fn sum_tile<T: Factor, S: Simd, const ROWS: usize, const VECTORS: usize>(
    simd: S,
    work: &TileLoop<T>,
) -> [[Sums<T, S>; 2]; TILE_ROWS] {
    if (ROWS, VECTORS) == (TILE_ROWS, 2)
        // SAFETY: the caller's promise.
        && let Some(sums) = unsafe { T::full_tile(simd, work) }
    {
        return sums;
    }
    let zero = T::Sum::splat(simd, 0);
    let vector_len = S::LANES * T::PER_LANE;
    let [mut sums @ .., _, _] = registers([zero, zero]);
    let mut panel = work.panel;
    let mut ahead = work.ahead;
    for &tap in work.taps {
        let mut offset = tap;
        let end = tap + work.steps * T::PER_LANE;
        while offset < end {
            prefetch(ahead);
            // SAFETY: the caller's promise.
            unsafe {
                let vectors = [load(panel), load(panel.add((VECTORS - 1) * vector_len))];
                unrolled!(row < ROWS => {
                    let factor = T::broadcast(simd, load(work.rows[row].add(offset)));
                    unrolled!(vector < VECTORS => sums[row][vector] = T::accumulate(simd, sums[row][vector], factor, vectors[vector]));
                });
                offset += T::PER_LANE;
                panel = panel.add(VECTORS * vector_len);
                ahead = ahead.wrapping_add(vector_len / 2);
            }
        }
    }
    sums
}

/// Cuts `count` into about `parts` equal pieces, each a multiple of `unit`, and gives their length.
pub fn piece_len(count: usize, parts: usize, unit: usize) -> usize {
    count.div_ceil(parts.max(1)).next_multiple_of(unit).max(unit)
}

/// The rows and the panels of a task.
fn task_size<T: Factor>(rows: usize, weights: &Panels<T>) -> (usize, usize) {
    let depth = weights.panel_len() / weights.width;
    let cost = (rows * weights.count()).saturating_mul(weights.panel_len());
    if rows == 1 {
        let tasks = cost.div_ceil(TASK_COST).next_multiple_of(parallel::threads());
        return (1, piece_len(weights.count(), tasks, STREAMS));
    }
    let least_tasks = if parallel::threads() > 1 { parallel::threads() * TASKS_PER_THREAD } else { 1 };
    let tasks = (cost / TASK_COST).max(least_tasks.div_ceil(weights.extent.matrices));
    // Dividing the rows makes each task read all the weights, and dividing the panels all the rows.
    let least_blocks = if rows >= weights.extent.columns { tasks.min(rows.div_ceil(4 * TILE_ROWS)) } else { 1 };
    let most_rows = (BLOCK_BYTES / (depth * size_of::<T>())).max(12 * TILE_ROWS);
    let block_rows = piece_len(rows, rows.div_ceil(most_rows).max(least_blocks), TILE_ROWS);
    (block_rows, piece_len(weights.count(), tasks.div_ceil(rows.div_ceil(block_rows)), 1))
}

/// Multiplies the patches by each matrix, whose results go side by side. Each further matrix is a further group,
/// which reads the patches one run later.
pub fn multiply<T: Factor, F: Finish<T::Sum>>(
    patches: &Patches<T>,
    weights: &Panels<T>,
    finish: &F,
) -> Result<Vec<F::Output>> {
    let len = alloc::element_count(&[patches.starts.len(), weights.extent.matrices, weights.extent.columns])?;
    let mut result = alloc::with_capacity(len)?;
    multiply_into(patches, weights, finish, &mut result.spare_capacity_mut()[..len])?;
    // SAFETY: `multiply_into` wrote all of it.
    unsafe { result.set_len(len) };
    Ok(result)
}

/// As `multiply`. Unless it fails, it writes all of `result`. There must be at least one patch.
pub fn multiply_into<T: Factor, F: Finish<T::Sum>>(
    patches: &Patches<T>,
    weights: &Panels<T>,
    finish: &F,
    result: &mut [std::mem::MaybeUninit<F::Output>],
) -> Result<()> {
    let Patches { elements, starts, taps, run } = patches;
    let extent = weights.extent;
    let rows = starts.len();
    let channels = extent.matrices * extent.columns;
    let greatest = |offsets: &[usize]| offsets.iter().copied().max().unwrap_or(0);
    let reach = greatest(starts) + greatest(taps) + (extent.matrices - 1) * run + run.next_multiple_of(T::PER_LANE);
    ensure!(
        (taps.len(), *run) == (extent.taps, extent.run) && reach <= elements.len() && result.len() == rows * channels,
        "the weights do not fit the input"
    );
    let (block_rows, block_panels) = task_size(rows, weights);
    let row_blocks = rows.div_ceil(block_rows);
    let column_blocks = weights.count().div_ceil(block_panels);
    let cost = result.len().saturating_mul(taps.len() * run / 4 + 1);
    let target = Disjoint::new(result.as_mut_ptr().cast::<F::Output>());
    parallel::for_each(row_blocks * extent.matrices * column_blocks, cost, &|task| {
        let row = task / column_blocks / extent.matrices * block_rows;
        let matrix = task / column_blocks % extent.matrices;
        let panel = task % column_blocks * block_panels;
        let column = panel * weights.width;
        let channel = matrix * extent.columns + column;
        let block = Block {
            elements: elements[matrix * run..].as_ptr(),
            starts: &starts[row..rows.min(row + block_rows)],
            taps,
            weights,
            matrix,
            panels: panel..weights.count().min(panel + block_panels),
            target: target.at(row * channels + channel),
            target_stride: channels,
            columns: (extent.columns - column).min(block_panels * weights.width),
            channel,
            finish,
        };
        // SAFETY: the reach and the result's length were checked above, and the tasks tile the result.
        unsafe { block.multiply() };
    })
}
