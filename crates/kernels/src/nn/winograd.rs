//! 3×3 convolutions by Winograd's minimal filtering: a tile of 2×2 or 4×4 results takes 16 or 36 products for each
//! pair of channels, where the direct form takes 36 or 144.
//!
//! The transforms are scaled to whole numbers, so they serve floats and are exact for integers.

use anyhow::{Result, ensure};

use super::finish::{Finish, Unchanged};
use super::geometry::{Axis, Windows};
use super::panels::{Extent, Factor, Line, Panels, Sums, lines_for};
use super::product::{Block, TILE_ROWS, piece_len};
use crate::simd::parallel::{self, Disjoint};
use crate::simd::{Lane, MOST_LANES, Simd, Vectorized, load, store};
use tensorscope_core::tensor::alloc;

/// The tiles that are transformed at a time.
const BLOCK_TILES: usize = 9 * TILE_ROWS;
/// Added to the strides of the transformed tiles, so that their rows do not share cache sets.
const SKEW: usize = 32;
const LEAST_CHANNELS: usize = 2 * MOST_LANES;
/// Beyond this many pairs of channels, the transformed weights take more memory than the time saved is worth.
const MOST_CHANNEL_PAIRS: usize = 1 << 20;

/// The side of a tile of results.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Side {
    Two = 2,
    Four = 4,
}

impl Side {
    /// The tile that pays, if any. Larger tiles need larger weights, which few tiles cannot repay the loading of.
    pub fn choose(windows: &Windows, outputs: usize) -> Option<Side> {
        let [y, x] = windows.as_plane()?;
        let is_dense = [y, x].iter().all(|axis| (axis.size, axis.stride, axis.dilation) == (3, 1, 1));
        let inputs = windows.channels;
        let is_deep =
            inputs.min(outputs) >= LEAST_CHANNELS && inputs.is_multiple_of(2) && inputs * outputs <= MOST_CHANNEL_PAIRS;
        if !is_dense || !is_deep || y.output.min(x.output) < 4 {
            return None;
        }
        let least_tiles = [(Side::Four, 25), (Side::Two, 16)];
        for (side, least) in least_tiles {
            if y.output.div_ceil(side as usize) * x.output.div_ceil(side as usize) >= least {
                return Some(side);
            }
        }
        None
    }

    /// What an integer result's magnitude must stay below, for the scaled sum to be recovered from 32 bits.
    pub fn integer_limit(self) -> i64 {
        match self {
            Side::Two => 1 << 29,
            Side::Four => 1 << 25,
        }
    }

    fn positions(self) -> usize {
        (self as usize + 2).pow(2)
    }
}

/// A sum that can be freed of the transforms' scale: 4 for the small tile, 576 for the large.
pub trait Unscale: Lane {
    fn unscale<S: Simd>(simd: S, scaled: Self::Vector<S>, large: bool) -> Self::Vector<S>;
}

impl Unscale for f32 {
    #[inline(always)]
    fn unscale<S: Simd>(simd: S, scaled: S::Floats, large: bool) -> S::Floats {
        simd.mul(scaled, simd.splat(if large { 1.0 / 576.0 } else { 0.25 }))
    }
}

impl Unscale for i32 {
    #[inline(always)]
    fn unscale<S: Simd>(simd: S, scaled: S::Ints, large: bool) -> S::Ints {
        // Multiplying by it divides by 9 modulo 2^32, whether or not the scaled sum has wrapped.
        const INVERSE_OF_NINE: i32 = 0x38e3_8e39;
        if large {
            simd.shift_right(simd.mul_i32(scaled, simd.splat_i32(INVERSE_OF_NINE)), simd.splat_i32(6))
        } else {
            simd.shift_right(scaled, simd.splat_i32(2))
        }
    }
}

// The three transforms along one axis. They use the first four or all six of a line's entries.

#[inline(always)]
fn weight_line<T: Lane, S: Simd>(simd: S, [a, b, c]: [T::Vector<S>; 3], large: bool) -> [T::Vector<S>; 6] {
    let ends = T::add(simd, a, c);
    let plus = T::add(simd, ends, b);
    let minus = T::sub(simd, ends, b);
    let far_ends = T::add(simd, a, T::times(simd, c, 4));
    let middle = T::add(simd, b, b);
    if large {
        [a, plus, minus, T::add(simd, far_ends, middle), T::sub(simd, far_ends, middle), c]
    } else {
        [a, plus, minus, c, c, c]
    }
}

#[inline(always)]
fn input_line<T: Lane, S: Simd>(simd: S, d: [T::Vector<S>; 6], large: bool) -> [T::Vector<S>; 6] {
    let outer = T::sub(simd, d[0], d[2]);
    let inner = T::sub(simd, d[1], d[3]);
    if !large {
        return [outer, T::add(simd, d[1], d[2]), T::sub(simd, d[2], d[1]), inner, inner, inner];
    }
    let even = T::sub(simd, d[4], T::times(simd, d[2], 4));
    let odd = T::sub(simd, d[3], T::times(simd, d[1], 4));
    let step = T::sub(simd, d[4], d[2]);
    let twice = T::add(simd, inner, inner);
    [
        T::add(simd, T::times(simd, outer, 4), step),
        T::add(simd, even, odd),
        T::sub(simd, even, odd),
        T::sub(simd, step, twice),
        T::add(simd, step, twice),
        T::add(simd, T::times(simd, inner, 4), T::sub(simd, d[5], d[3])),
    ]
}

#[inline(always)]
fn output_line<T: Lane, S: Simd>(simd: S, m: [T::Vector<S>; 6], large: bool) -> [T::Vector<S>; 4] {
    let sum = T::add(simd, m[1], m[2]);
    let difference = T::sub(simd, m[1], m[2]);
    if !large {
        let last = T::sub(simd, difference, T::add(simd, m[3], m[3]));
        return [T::add(simd, sum, T::add(simd, m[0], m[0])), last, last, last];
    }
    let sum = T::times(simd, sum, 4);
    let difference = T::times(simd, difference, 4);
    let far_sum = T::add(simd, m[3], m[4]);
    let far_difference = T::sub(simd, m[3], m[4]);
    [
        T::add(simd, T::times(simd, m[0], 6), T::sub(simd, far_sum, sum)),
        T::sub(simd, T::add(simd, far_difference, far_difference), difference),
        T::sub(simd, T::times(simd, far_sum, 4), sum),
        T::add(simd, T::times(simd, m[5], 24), T::sub(simd, T::times(simd, far_difference, 8), difference)),
    ]
}

/// Turns weights packed as nine taps into one matrix for each position in a tile.
pub fn transform_weights<T: Factor + Lane>(direct: &Panels<T>, side: Side) -> Result<Panels<T>> {
    struct OnePanel<'a, T> {
        taps: &'a [T],
        side: Side,
        target: *mut T,
        matrix_len: usize,
    }
    impl<T: Factor + Lane> Vectorized for OnePanel<'_, T> {
        type Output = ();

        #[inline(always)]
        fn run<S: Simd>(self, simd: S) {
            let tap_len = self.taps.len() / 9;
            let span = self.side as usize + 2;
            let large = self.side == Side::Four;
            for offset in (0..tap_len).step_by(S::LANES * T::PER_LANE) {
                let mut rows = [[T::splat(simd, 0); 6]; 3];
                for (y, row) in rows.iter_mut().enumerate() {
                    let at = self.taps[3 * y * tap_len + offset..].as_ptr();
                    // SAFETY: a tap is a whole number of vectors.
                    let line = unsafe { [load(at), load(at.add(tap_len)), load(at.add(2 * tap_len))] };
                    *row = weight_line::<T, S>(simd, line, large);
                }
                let [top, middle, bottom] = rows;
                for x in 0..span {
                    let column = weight_line::<T, S>(simd, [top[x], middle[x], bottom[x]], large);
                    for (y, &value) in column[..span].iter().enumerate() {
                        // SAFETY: this panel of each matrix is as long as a tap, and is this task's alone.
                        unsafe { store(self.target.add((y * span + x) * self.matrix_len + offset), value, usize::MAX) };
                    }
                }
            }
        }
    }

    ensure!((direct.extent.matrices, direct.extent.taps) == (1, 9), "the filter is not 3×3");
    let mut transformed =
        Panels::zeroed(direct.level, Extent { matrices: side.positions(), taps: 1, ..direct.extent })?;
    let count = transformed.count();
    let panel_len = transformed.panel_len();
    let target = Disjoint::new(transformed.elements_mut().as_mut_ptr());
    parallel::for_each(count, count * direct.panel_len(), &|panel| {
        let taps = &direct.panel(0, panel)[..direct.panel_len() / direct.width * direct.stored_width(panel)];
        direct.level.run(OnePanel { taps, side, target: target.at(panel * panel_len), matrix_len: count * panel_len });
    })?;
    Ok(transformed)
}

/// How the tiles lie on the images.
#[derive(Clone, Copy)]
struct Tiling {
    y: Axis,
    x: Axis,
    side: usize,
}

impl Tiling {
    fn across(&self) -> usize {
        self.x.output.div_ceil(self.side)
    }

    fn per_image(&self) -> usize {
        self.y.output.div_ceil(self.side) * self.across()
    }

    /// The image, and the row and the column of the tile's first result.
    fn origin(&self, tile: usize) -> (usize, usize, usize) {
        let image = tile / self.per_image();
        let within = tile % self.per_image();
        (image, within / self.across() * self.side, within % self.across() * self.side)
    }
}

/// Transformed tiles in scratch memory: for each tile and position, a row of channels.
struct Scratch<T> {
    lines: Vec<Line>,
    position_stride: usize,
    tile_stride: usize,
    element: std::marker::PhantomData<T>,
}

impl<T> Scratch<T> {
    fn new(tiles: usize, positions: usize, channels: usize) -> Self {
        let position_stride = channels.next_multiple_of(SKEW) + SKEW / 2;
        let tile_stride = positions * position_stride + SKEW / 2;
        let lines = Vec::with_capacity(lines_for::<T>(tiles * tile_stride));
        Scratch { lines, position_stride, tile_stride, element: std::marker::PhantomData }
    }

    #[inline(always)]
    fn at(&mut self, tile: usize, position: usize) -> *mut T {
        self.lines.as_mut_ptr().cast::<T>().wrapping_add(tile * self.tile_stride + position * self.position_stride)
    }
}

struct TransformInput<'a, T, const SIDE: usize> {
    input: &'a [T],
    zeros: &'a [T],
    tiling: Tiling,
    tiles: std::ops::Range<usize>,
    scratch: &'a mut Scratch<T>,
}

impl<T: Factor + Lane, const SIDE: usize> Vectorized for TransformInput<'_, T, SIDE> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, simd: S) {
        let Tiling { y, x, .. } = self.tiling;
        let channels = self.zeros.len();
        let lanes = S::LANES * T::PER_LANE;
        let zero = T::splat(simd, 0);
        let stride = self.scratch.position_stride;
        for (index, tile) in self.tiles.enumerate() {
            let (image, top, left) = self.tiling.origin(tile);
            let mut pixels = [[self.zeros.as_ptr(); 6]; 6];
            for (row, pixels) in pixels.iter_mut().enumerate().take(SIDE + 2) {
                for (column, pixel) in pixels.iter_mut().enumerate().take(SIDE + 2) {
                    if let (Some(row), Some(column)) = (y.unpadded(top + row), x.unpadded(left + column)) {
                        *pixel =
                            self.input[((image * y.input + row) * x.input + column) * channels..][..channels].as_ptr();
                    }
                }
            }
            let target = self.scratch.at(index, 0);
            for channel in (0..channels).step_by(lanes) {
                // The last vector overlaps the one before it.
                let channel = channel.min(channels - lanes);
                let mut columns = [[zero; 6]; 6];
                for row in 0..SIDE + 2 {
                    let mut line = [zero; 6];
                    for column in 0..SIDE + 2 {
                        // SAFETY: each pixel has `channels` elements.
                        line[column] = unsafe { load(pixels[row][column].add(channel)) };
                    }
                    let line = input_line::<T, S>(simd, line, SIDE == 4);
                    for column in 0..SIDE + 2 {
                        columns[column][row] = line[column];
                    }
                }
                for (column, &line) in columns[..SIDE + 2].iter().enumerate() {
                    let line = input_line::<T, S>(simd, line, SIDE == 4);
                    for (row, &value) in line[..SIDE + 2].iter().enumerate() {
                        // SAFETY: the scratch has these tiles, positions and channels.
                        unsafe { store(target.add((row * (SIDE + 2) + column) * stride + channel), value, lanes) };
                    }
                }
            }
        }
    }
}

struct TransformOutput<'a, T: Factor, F: Finish<T::Sum>, const SIDE: usize> {
    scratch: &'a mut Scratch<T::Sum>,
    tiling: Tiling,
    tiles: std::ops::Range<usize>,
    channels: std::ops::Range<usize>,
    finish: &'a F,
    target: *mut F::Output,
    pixel_len: usize,
}

impl<T: Factor<Sum: Unscale>, F: Finish<T::Sum>, const SIDE: usize> Vectorized for TransformOutput<'_, T, F, SIDE> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, simd: S) {
        let Tiling { y, x, .. } = self.tiling;
        let stride = self.scratch.position_stride;
        let zero: Sums<T, S> = T::Sum::splat(simd, 0);
        for (index, tile) in self.tiles.enumerate() {
            let (image, top, left) = self.tiling.origin(tile);
            let height = SIDE.min(y.output - top);
            let width = SIDE.min(x.output - left);
            let corner = self.target.wrapping_add(((image * y.output + top) * x.output + left) * self.pixel_len);
            for channel in self.channels.clone().step_by(S::LANES) {
                let source = self.scratch.at(index, 0).wrapping_add(channel - self.channels.start);
                let mut rows = [[zero; 6]; SIDE];
                for column in 0..SIDE + 2 {
                    let mut line = [zero; 6];
                    for (row, value) in line[..SIDE + 2].iter_mut().enumerate() {
                        // SAFETY: the products filled these tiles and positions, in whole vectors.
                        *value = unsafe { load(source.add((row * (SIDE + 2) + column) * stride)) };
                    }
                    let line = output_line::<T::Sum, S>(simd, line, SIDE == 4);
                    for (row, value) in rows.iter_mut().zip(line) {
                        row[column] = value;
                    }
                }
                let parameters = self.finish.parameters(simd, channel);
                for (row, &line) in rows[..height].iter().enumerate() {
                    let line = output_line::<T::Sum, S>(simd, line, SIDE == 4);
                    for (column, &scaled) in line[..SIDE].iter().enumerate() {
                        if column < width {
                            let target = corner.wrapping_add((row * x.output + column) * self.pixel_len + channel);
                            let sums = T::Sum::unscale(simd, scaled, SIDE == 4);
                            // SAFETY: the pixel lies in the result, and these channels of it are this task's alone.
                            unsafe { F::store(simd, &parameters, sums, target, self.channels.end - channel) };
                        }
                    }
                }
            }
        }
    }
}

/// `weights` come from `transform_weights` with the same side, which `Side::choose` gave for these windows.
pub fn convolve<T: Factor<Sum: Unscale> + Lane, F: Finish<T::Sum>>(
    input: &[T],
    windows: &Windows,
    weights: &Panels<T>,
    side: Side,
    finish: &F,
) -> Result<Vec<F::Output>> {
    let Extent { run: inputs, columns: outputs, matrices: positions, .. } = weights.extent;
    let level = weights.level;
    let fits = positions == side.positions() && inputs == windows.channels && Side::choose(windows, outputs).is_some();
    ensure!(fits, "the weights do not fit the input");
    let tiling = Tiling { y: windows.axes[0], x: windows.axes[1], side: side as usize };
    let len = alloc::element_count(&windows.output_shape(outputs))?;
    let mut result = alloc::with_capacity(len)?;
    let zeros = vec![T::default(); inputs];
    let target = Disjoint::new(result.as_mut_ptr());

    let count = windows.batch * tiling.per_image();
    let threads = parallel::threads();
    let least_blocks = count.div_ceil(BLOCK_TILES);
    let block_tiles = piece_len(count, if least_blocks > 1 { least_blocks.next_multiple_of(threads) } else { 1 }, 2);
    let blocks = count.div_ceil(block_tiles);
    // Tasks that share tiles each transform them, so the channels are divided no further than the threads need.
    let block_panels = piece_len(weights.count(), threads.div_ceil(blocks), 1);
    let column_blocks = weights.count().div_ceil(block_panels);

    parallel::for_each(blocks * column_blocks, usize::MAX, &|task| {
        let tile = task / column_blocks * block_tiles;
        let panel = task % column_blocks * block_panels;
        let tiles = tile..count.min(tile + block_tiles);
        let panels = panel..weights.count().min(panel + block_panels);
        let channels = panels.start * weights.width..outputs.min(panels.end * weights.width);
        let columns = channels.len().next_multiple_of(weights.width / 2);
        let mut transformed = Scratch::<T>::new(tiles.len(), positions, inputs);
        let mut products = Scratch::<T::Sum>::new(tiles.len(), positions, columns);

        let scratch = &mut transformed;
        let zeros = &zeros[..];
        match side {
            Side::Two => level.run(TransformInput::<T, 2> { input, zeros, tiling, tiles: tiles.clone(), scratch }),
            Side::Four => level.run(TransformInput::<T, 4> { input, zeros, tiling, tiles: tiles.clone(), scratch }),
        }
        let starts: Vec<usize> = (0..tiles.len()).map(|index| index * transformed.tile_stride).collect();
        for matrix in 0..positions {
            let block = Block {
                elements: transformed.at(0, matrix),
                starts: &starts,
                taps: &[0],
                weights,
                matrix,
                panels: panels.clone(),
                target: products.at(0, matrix),
                target_stride: products.tile_stride,
                columns,
                channel: 0,
                finish: &Unchanged,
            };
            // SAFETY: both scratches have a row for each tile at this position, and the inputs are even in number.
            unsafe { block.multiply() };
        }
        let scratch = &mut products;
        let target = target.at(0);
        let pixel_len = outputs;
        match side {
            Side::Two => {
                level.run(TransformOutput::<T, F, 2> { scratch, tiling, tiles, channels, finish, target, pixel_len })
            }
            Side::Four => {
                level.run(TransformOutput::<T, F, 4> { scratch, tiling, tiles, channels, finish, target, pixel_len })
            }
        }
    })?;
    // SAFETY: the tasks covered every tile and channel.
    unsafe { result.set_len(len) };
    Ok(result)
}
