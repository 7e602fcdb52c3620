//! Joining tensors along an axis, and taking them apart.

use anyhow::{Context, Result, ensure};

use super::{Run, View, assemble, expand_dims, split_at_axis};
use tensorscope_core::tensor::{Dims, Tensor, alloc};

pub fn concat(inputs: &[&Tensor], axis: usize) -> Result<Tensor> {
    let first = *inputs.first().context("there is nothing to concatenate")?;
    let [_, _, inner] = split_at_axis(first.shape(), axis)?;
    let mut shape = Dims::from_slice(first.shape());
    for input in &inputs[1..] {
        let agrees = |other: usize| other == axis || input.shape()[other] == shape[other];
        ensure!(
            input.rank() == first.rank() && (0..first.rank()).all(agrees),
            "{} and {} cannot be joined along axis {axis}",
            first.summary(),
            input.summary()
        );
        shape[axis] = shape[axis].saturating_add(input.shape()[axis]);
    }
    if inputs.len() == 1 {
        return Ok(first.clone());
    }
    alloc::element_count(&shape)?;
    let widths: Vec<usize> = inputs.iter().map(|input| input.shape()[axis] * inner).collect();
    assemble(inputs, &shape, shape[axis] * inner, &|row, emit| {
        for (input, &count) in widths.iter().enumerate() {
            emit(Run::Copy { input, start: row * count, count });
        }
    })
}

/// Joins tensors of one shape along a new axis.
pub fn stack(inputs: &[&Tensor], axis: usize) -> Result<Tensor> {
    let mut expanded = Vec::new();
    for input in inputs {
        ensure!(input.shape() == inputs[0].shape(), "{} cannot be stacked on {}", input.summary(), inputs[0].summary());
        expanded.push(expand_dims(input, axis as i64)?);
    }
    concat(&expanded.iter().collect::<Vec<_>>(), axis)
}

pub fn split(input: &Tensor, axis: usize, sizes: &[usize]) -> Result<Vec<Tensor>> {
    let [_, total, _] = split_at_axis(input.shape(), axis)?;
    let sum = sizes.iter().try_fold(0usize, |sum, &size| sum.checked_add(size));
    ensure!(sum == Some(total), "the sizes {sizes:?} do not add up to {total}");
    let mut parts = alloc::with_capacity(sizes.len())?;
    let mut start = 0;
    for &size in sizes {
        let mut view = View::of(input.shape());
        view.narrow(axis, start, size, 1);
        parts.push(view.read(input)?);
        start += size;
    }
    Ok(parts)
}

pub fn split_evenly(input: &Tensor, axis: usize, parts: usize) -> Result<Vec<Tensor>> {
    let [_, total, _] = split_at_axis(input.shape(), axis)?;
    ensure!(parts > 0 && total.is_multiple_of(parts), "an axis of size {total} cannot be split evenly in {parts}");
    split(input, axis, &alloc::filled(&[parts], total / parts)?)
}

/// As `split`, where one size may be -1 for the rest.
pub fn split_sizes(input: &Tensor, axis: usize, sizes: &[i64]) -> Result<Vec<Tensor>> {
    let [_, total, _] = split_at_axis(input.shape(), axis)?;
    ensure!(
        sizes.iter().all(|&size| size >= -1) && sizes.iter().filter(|&&size| size == -1).count() <= 1,
        "of the sizes {sizes:?} only one may be negative, and it must be -1"
    );
    let rest = sizes.iter().fold(total, |rest, &size| rest.saturating_sub(size.max(0) as usize));
    split(input, axis, &sizes.iter().map(|&size| size.try_into().unwrap_or(rest)).collect::<Vec<_>>())
}

/// Every slice along `axis`, without that axis.
pub fn unstack(input: &Tensor, axis: usize) -> Result<Vec<Tensor>> {
    let [_, count, _] = split_at_axis(input.shape(), axis)?;
    alloc::check(count, size_of::<Tensor>())?;
    let mut shape = Dims::from_slice(input.shape());
    shape.remove(axis);
    split(input, axis, &vec![1; count])?.iter().map(|part| part.reshaped(&shape)).collect()
}
