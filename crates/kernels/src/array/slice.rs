//! Reading and replacing rectangular regions.

use anyhow::{Result, ensure};

use super::{View, broadcast_to, overwrite};
use tensorscope_core::tensor::{Dims, Tensor};

fn region(shape: &[usize], start: &[usize], sizes: &[usize]) -> Result<View> {
    let fits = |axis: usize| start[axis].saturating_add(sizes[axis]) <= shape[axis];
    ensure!(
        start.len() == shape.len() && sizes.len() == shape.len() && (0..shape.len()).all(fits),
        "a slice of {sizes:?} at {start:?} does not lie within {shape:?}"
    );
    let mut view = View::of(shape);
    for axis in 0..shape.len() {
        view.narrow(axis, start[axis], sizes[axis], 1);
    }
    Ok(view)
}

pub fn slice(input: &Tensor, start: &[usize], sizes: &[usize]) -> Result<Tensor> {
    region(input.shape(), start, sizes)?.read(input)
}

/// A size of -1 takes the rest of its axis.
pub fn slice_signed(input: &Tensor, start: &[i64], sizes: &[i64]) -> Result<Tensor> {
    ensure!(
        start.len() == input.rank()
            && sizes.len() == input.rank()
            && start.iter().all(|&first| first >= 0)
            && sizes.iter().all(|&size| size >= -1),
        "a slice of {sizes:?} at {start:?} does not lie within {:?}",
        input.shape()
    );
    let start: Dims = start.iter().map(|&first| first as usize).collect();
    let rest = |axis: usize| input.shape()[axis].saturating_sub(start[axis]);
    let sizes: Dims = sizes.iter().enumerate().map(|(axis, &size)| size.try_into().unwrap_or(rest(axis))).collect();
    slice(input, &start, &sizes)
}

/// Every `steps`-th element from `start` up to `limit`.
pub fn slice_with_steps(input: &Tensor, start: &[usize], limit: &[usize], steps: &[usize]) -> Result<Tensor> {
    ensure!(
        [limit.len(), steps.len()] == [start.len(); 2]
            && start.iter().zip(limit).all(|(start, limit)| start <= limit)
            && !steps.contains(&0),
        "{start:?} to {limit:?} in steps of {steps:?} is not a slice"
    );
    let spans: Dims = limit.iter().zip(start).map(|(limit, start)| limit - start).collect();
    let mut view = region(input.shape(), start, &spans)?;
    for (axis, (span, &step)) in spans.iter().zip(steps).enumerate() {
        view.narrow(axis, 0, span.div_ceil(step), step as i64);
    }
    view.read(input)
}

/// `input` with `update` written over the region at `start`.
pub fn update_slice(input: &Tensor, update: &Tensor, start: &[usize]) -> Result<Tensor> {
    let (length, starts) = region(input.shape(), start, update.shape())?.runs()?;
    overwrite(input, update, length, &starts)
}

/// A NumPy index expression. Bit `i` of a mask belongs to entry `i` of the three lists.
#[derive(Clone, Copy, Default, Debug)]
pub struct StridedSlice<'a> {
    pub begin: &'a [i64],
    pub end: &'a [i64],
    pub strides: &'a [i64],
    pub begin_mask: i64,
    pub end_mask: i64,
    pub ellipsis_mask: i64,
    pub new_axis_mask: i64,
    pub shrink_axis_mask: i64,
}

impl StridedSlice<'_> {
    /// The elements selected from a tensor of `shape`, and the shape that they take.
    pub fn resolve(&self, shape: &[usize]) -> Result<(View, Dims)> {
        let entries = self.begin.len();
        ensure!(
            self.end.len() == entries && self.strides.len() == entries,
            "begin, end and strides have the lengths {entries}, {} and {}",
            self.end.len(),
            self.strides.len()
        );
        let ellipses = (0..entries).filter(|&entry| has(self.ellipsis_mask, entry)).count();
        ensure!(ellipses <= 1, "the slice has {ellipses} ellipses");
        let indexed = (0..entries).filter(|&entry| !has(self.ellipsis_mask | self.new_axis_mask, entry)).count();
        ensure!(indexed <= shape.len(), "the slice indexes {indexed} axes of {shape:?}");

        let mut view = View::of(shape);
        let mut result = Dims::new();
        let mut axis = 0;
        for entry in 0..entries {
            if has(self.ellipsis_mask, entry) {
                result.extend_from_slice(&shape[axis..][..shape.len() - indexed]);
                axis += shape.len() - indexed;
            } else if has(self.new_axis_mask, entry) {
                result.push(1);
            } else {
                let (start, count) = self.span(entry, shape[axis] as i64)?;
                view.narrow(axis, start, count, self.strides[entry]);
                if !has(self.shrink_axis_mask, entry) {
                    result.push(count);
                }
                axis += 1;
            }
        }
        result.extend_from_slice(&shape[axis..]);
        Ok((view, result))
    }

    /// The first position and the number of positions that `entry` takes from an axis of `size`.
    fn span(&self, entry: usize, size: i64) -> Result<(usize, usize)> {
        let begin = self.begin[entry];
        let step = self.strides[entry];
        ensure!(step != 0, "the stride at position {entry} is zero");
        let from_start = |index: i64| if index < 0 { index + size } else { index };
        if has(self.shrink_axis_mask, entry) {
            ensure!(step > 0, "a single index cannot have the stride {step}");
            ensure!((0..size).contains(&from_start(begin)), "the index {begin} is outside an axis of size {size}");
            return Ok((from_start(begin) as usize, 1));
        }
        let (first, last) = if step > 0 { (0, size) } else { (size - 1, -1) };
        let bound = |index: i64| from_start(index).clamp(first.min(last), first.max(last));
        let start = if has(self.begin_mask, entry) { first } else { bound(begin) };
        let stop = if has(self.end_mask, entry) { last } else { bound(self.end[entry]) };
        let distance = ((stop - start) * step.signum()).max(0) as u64;
        Ok((start.max(0) as usize, distance.div_ceil(step.unsigned_abs()) as usize))
    }
}

fn has(mask: i64, entry: usize) -> bool {
    entry < 64 && (mask >> entry) & 1 != 0
}

pub fn strided_slice(input: &Tensor, slice: &StridedSlice) -> Result<Tensor> {
    let (view, shape) = slice.resolve(input.shape())?;
    view.read_as(input, &shape)
}

/// `input` with `value` broadcast over the sliced elements.
pub fn assign_strided_slice(input: &Tensor, slice: &StridedSlice, value: &Tensor) -> Result<Tensor> {
    let (view, shape) = slice.resolve(input.shape())?;
    let (length, starts) = view.runs()?;
    overwrite(input, &broadcast_to(value, &shape)?, length, &starts)
}
