//! The strided copy behind transposing, broadcasting, slicing, reversing and tiling.

use anyhow::{Result, ensure};
use smallvec::SmallVec;

use super::{Writer, build, strides};
use tensorscope_core::tensor::{Dims, Rearrange, Tensor, alloc};

/// The side of the squares in which a transposed matrix is copied.
const TILE: usize = 8;

/// Positions in a flat buffer, in row-major order of its axes. A step may be zero or negative.
#[derive(Clone, Debug)]
pub struct View {
    pub offset: usize,
    /// The size and the step of each axis.
    pub axes: SmallVec<[(usize, isize); 6]>,
}

impl View {
    /// All of a tensor of `shape`.
    pub fn of(shape: &[usize]) -> View {
        View { offset: 0, axes: shape.iter().zip(strides(shape)).map(|(&size, step)| (size, step as isize)).collect() }
    }

    pub fn shape(&self) -> Dims {
        self.axes.iter().map(|&(size, _)| size).collect()
    }

    /// Keeps `count` positions along `axis`, from `start` and `step` apart. They must exist.
    pub fn narrow(&mut self, axis: usize, start: usize, count: usize, step: i64) {
        let stride = self.axes[axis].1;
        if count > 0 {
            self.offset = self.offset.wrapping_add_signed(start as isize * stride);
        }
        self.axes[axis] = (count, if count > 1 { stride * step as isize } else { 0 });
    }

    /// The same positions with as few axes as possible, and at least one.
    pub(super) fn simplified(&self) -> View {
        let mut axes = SmallVec::<[(usize, isize); 6]>::new();
        for &(size, step) in self.axes.iter().filter(|&&(size, _)| size != 1) {
            match axes.last_mut() {
                Some(outer) if step.checked_mul(size as isize) == Some(outer.1) => *outer = (outer.0 * size, step),
                _ => axes.push((size, step)),
            }
        }
        if axes.is_empty() {
            axes.push((1, 1));
        }
        View { offset: self.offset, axes }
    }

    fn lies_within(&self, length: usize) -> bool {
        let reaches = || self.axes.iter().map(|&(size, step)| (size as i128 - 1) * step as i128);
        let least = self.offset as i128 + reaches().filter(|&reach| reach < 0).sum::<i128>();
        let greatest = self.offset as i128 + reaches().filter(|&reach| reach > 0).sum::<i128>();
        least >= 0 && greatest < length as i128
    }

    /// The viewed elements of `input`, under `shape`. A contiguous view is not copied.
    pub fn read_as(&self, input: &Tensor, shape: &[usize]) -> Result<Tensor> {
        let count = alloc::element_count(&self.shape())?;
        if count == 0 {
            return input.flat_slice(0, &[0])?.reshaped(shape);
        }
        ensure!(self.lies_within(input.len()), "the region lies outside {}", input.summary());
        let view = self.simplified();
        match view.axes[..] {
            [(_, 1)] if count == input.len() => input.reshaped(shape),
            [(_, 1)] => input.flat_slice(view.offset, shape),
            _ => Tensor::rearrange(&[input], shape, &view),
        }
    }

    pub fn read(&self, input: &Tensor) -> Result<Tensor> {
        self.read_as(input, &self.shape())
    }

    /// The view as runs of adjacent elements: their common length, and where each begins.
    pub fn runs(&self) -> Result<(usize, Vec<usize>)> {
        let count = alloc::element_count(&self.shape())?;
        if count == 0 {
            return Ok((0, Vec::new()));
        }
        let mut view = self.simplified();
        if view.last_axis().1 != 1 {
            view.axes.push((1, 1));
        }
        let length = view.last_axis().0;
        let mut rows = Rows::new(&view, 0);
        Ok((length, alloc::collect((0..count / length).map(|_| rows.advance()))?))
    }

    fn last_axis(&self) -> (usize, isize) {
        self.axes[self.axes.len() - 1]
    }

    /// Fills `out` from the flat index `start` on. The view must be simplified and not empty.
    pub(super) fn write<T: Clone>(&self, source: &[T], start: usize, out: &mut Writer<T>) {
        let (length, step) = self.last_axis();
        let mut rows = Rows::new(self, start / length);
        let mut column = start % length;
        while out.remaining() > 0 {
            let count = (length - column).min(out.remaining());
            let first = rows.advance().wrapping_add_signed(column as isize * step);
            match step {
                1 => out.copy(&source[first..][..count]),
                0 => out.repeat(&source[first], count),
                _ => out.extend((0..count).map(|at| source[first.wrapping_add_signed(at as isize * step)].clone())),
            };
            column = 0;
        }
    }

    /// Whether the last two axes are a matrix whose columns are contiguous, and large enough to copy in tiles.
    fn is_transposed(&self) -> bool {
        matches!(self.axes[..], [.., (rows, 1), (columns, step)] if rows >= TILE && columns >= TILE && step > 1)
    }

    /// As `write`, for whole rows of a transposed view: a cache line of the source is used up while it is at hand.
    fn write_tiled<T: Clone + Default>(&self, source: &[T], start: usize, out: &mut Writer<T>) {
        let height = self.axes[self.axes.len() - 2].0;
        let (width, step) = self.last_axis();
        let mut row = start / width;
        while out.remaining() > 0 {
            let count = (2 * TILE).min(height - row % height).min(out.remaining() / width);
            let first = Rows::new(self, row).advance();
            transpose_band(&source[first..], step as usize, out.repeat(&T::default(), count * width), width);
            row += count;
        }
    }
}

/// Sets `band[row][column]` to `source[column * step + row]`.
fn transpose_band<T: Clone>(source: &[T], step: usize, band: &mut [T], width: usize) {
    let height = band.len() / width;
    // The last tile overlaps the one before, so that every tile is whole.
    for left in (0..width).step_by(TILE).map(|left| left.min(width - TILE)) {
        let columns: [&[T]; TILE] = std::array::from_fn(|column| &source[(left + column) * step..][..height]);
        for row in 0..height {
            for (target, column) in band[row * width + left..][..TILE].iter_mut().zip(columns) {
                *target = column[row].clone();
            }
        }
    }
}

impl Rearrange for View {
    fn run<T: Clone + Default + Send + Sync>(&self, inputs: &[&[T]]) -> Result<Vec<T>> {
        let count = self.axes.iter().map(|&(size, _)| size).product();
        if self.is_transposed() {
            build(count, 2 * TILE * self.last_axis().0, 2, &|start, out| self.write_tiled(inputs[0], start, out))
        } else {
            build(count, 1, 1, &|start, out| self.write(inputs[0], start, out))
        }
    }
}

/// Counts through all axes of a view but the last.
struct Rows<'a> {
    axes: &'a [(usize, isize)],
    index: Dims,
    position: usize,
}

impl<'a> Rows<'a> {
    fn new(view: &'a View, mut row: usize) -> Rows<'a> {
        let axes = &view.axes[..view.axes.len() - 1];
        let mut rows = Rows { axes, index: Dims::from_elem(0, axes.len()), position: view.offset };
        for (index, &(size, step)) in rows.index.iter_mut().zip(axes).rev() {
            *index = row % size;
            row /= size;
            rows.position = rows.position.wrapping_add_signed(*index as isize * step);
        }
        rows
    }

    /// Moves to the next row, and gives the position of the one that it leaves.
    #[inline]
    fn advance(&mut self) -> usize {
        let current = self.position;
        for (index, &(size, step)) in self.index.iter_mut().zip(self.axes).rev() {
            *index += 1;
            if *index < size {
                self.position = self.position.wrapping_add_signed(step);
                break;
            }
            *index = 0;
            self.position = self.position.wrapping_add_signed(-step * (size as isize - 1));
        }
        current
    }
}
