//! Reading slices at positions that a tensor gives. An index out of range is an error.

use anyhow::{Context, Result, ensure};

use super::{Run, assemble, checked_index, split_at_axis, strides};
use tensorscope_core::tensor::{Tensor, alloc};

/// Takes `indices` along `axis`. The first `batch_dims` axes of both tensors go together.
pub fn gather(input: &Tensor, indices: &Tensor, axis: usize, batch_dims: usize) -> Result<Tensor> {
    let [_, size, count] = split_at_axis(input.shape(), axis)?;
    ensure!(
        batch_dims <= axis && indices.shape().get(..batch_dims) == Some(&input.shape()[..batch_dims]),
        "{} and the indices {} do not share {batch_dims} batch axes before axis {axis}",
        input.summary(),
        indices.summary()
    );
    let shape = [&input.shape()[..axis], &indices.shape()[batch_dims..], &input.shape()[axis + 1..]].concat();
    let per_batch: usize = indices.shape()[batch_dims..].iter().product();
    let outer_per_batch: usize = input.shape()[batch_dims..axis].iter().product();
    let indices = indices.integers()?;
    if !shape.contains(&0) {
        for &index in indices.iter() {
            checked_index(index, size)?;
        }
    }
    assemble(&[input], &shape, count, &|row, emit| {
        let outer = row / per_batch;
        let index = indices[outer / outer_per_batch * per_batch + row % per_batch] as usize;
        emit(Run::Copy { input: 0, start: (outer * size + index) * count, count });
    })
}

/// What the index vectors along the last axis of a tensor select.
pub(super) struct Slices {
    /// The flat position of each slice.
    pub starts: Vec<usize>,
    pub length: usize,
    /// The shape of all slices together.
    pub shape: Vec<usize>,
}

pub(super) fn locate_slices(shape: &[usize], indices: &Tensor) -> Result<Slices> {
    let (&depth, outer) = indices.shape().split_last().context("the indices must have at least one axis")?;
    ensure!(depth <= shape.len(), "indices of length {depth} do not suit the shape {shape:?}");
    let values = indices.integers()?;
    let steps = strides(shape);
    let count = outer.iter().product();
    let mut starts = alloc::with_capacity(count)?;
    for slice in 0..count {
        let index = &values[slice * depth..][..depth];
        let inside = index.iter().zip(shape).all(|(&at, &size)| (0..size as i64).contains(&at));
        ensure!(inside, "the index {index:?} lies outside the shape {shape:?}");
        starts.push(index.iter().zip(&steps).map(|(&at, step)| at as usize * step).sum());
    }
    Ok(Slices { starts, length: shape[depth..].iter().product(), shape: [outer, &shape[depth..]].concat() })
}

/// The last axis of `indices` holds positions along the first axes of `input`.
pub fn gather_nd(input: &Tensor, indices: &Tensor) -> Result<Tensor> {
    let Slices { starts, length, shape } = locate_slices(input.shape(), indices)?;
    assemble(&[input], &shape, length, &|row, emit| emit(Run::Copy { input: 0, start: starts[row], count: length }))
}

/// Reverses the first `lengths[b]` slices along `sequence_axis` of each slice `b` along `batch_axis`.
pub fn reverse_sequence(input: &Tensor, lengths: &[usize], sequence_axis: usize, batch_axis: usize) -> Result<Tensor> {
    let [_, steps, step_stride] = split_at_axis(input.shape(), sequence_axis)?;
    let [_, batch, batch_stride] = split_at_axis(input.shape(), batch_axis)?;
    ensure!(sequence_axis != batch_axis, "the sequence and the batch are both axis {batch_axis}");
    ensure!(lengths.len() == batch, "there are {} lengths for a batch of {batch}", lengths.len());
    ensure!(lengths.iter().all(|&length| length <= steps), "a length exceeds the sequence's size of {steps}");
    let count = step_stride.min(batch_stride);
    assemble(&[input], input.shape(), count, &|row, emit| {
        let at = row * count;
        let step = at / step_stride % steps;
        let length = lengths[at / batch_stride % batch];
        let source = if step < length { length - 1 - step } else { step };
        emit(Run::Copy { input: 0, start: at - step * step_stride + source * step_stride, count });
    })
}
