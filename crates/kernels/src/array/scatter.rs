//! Writing or combining slices at positions that a tensor gives. Later updates come after earlier ones.

use anyhow::{Context, Result, ensure};

use super::gather::locate_slices;
use super::{broadcast_to, checked_index, fill};
use crate::math::{self, Binary};
use tensorscope_core::tensor::{Rearrange, Tensor, alloc};

/// `base` with consecutive runs of `length` elements of `updates` written at the flat positions `starts`.
pub fn overwrite(base: &Tensor, updates: &Tensor, length: usize, starts: &[usize]) -> Result<Tensor> {
    struct Overwrite<'a>(usize, &'a [usize]);
    impl Rearrange for Overwrite<'_> {
        fn run<T: Clone + Default + Send + Sync>(&self, inputs: &[&[T]]) -> Result<Vec<T>> {
            let Overwrite(length, starts) = *self;
            let mut elements = alloc::with_capacity(inputs[0].len())?;
            elements.extend_from_slice(inputs[0]);
            for (&start, update) in starts.iter().zip(inputs[1].chunks_exact(length.max(1))) {
                elements[start..][..length].clone_from_slice(update);
            }
            Ok(elements)
        }
    }
    Tensor::rearrange(&[base, updates], base.shape(), &Overwrite(length, starts))
}

fn apply(base: &Tensor, updates: &Tensor, length: usize, starts: &[usize], combine: Option<Binary>) -> Result<Tensor> {
    match combine {
        Some(function) => math::accumulate(function, base, updates, length, starts),
        None => overwrite(base, updates, length, starts),
    }
}

/// The inverse of `gather_nd`. Each slice becomes `combine(old, update)`, or the update itself.
pub fn scatter_nd(base: &Tensor, indices: &Tensor, updates: &Tensor, combine: Option<Binary>) -> Result<Tensor> {
    // A plain vector of indices addresses the first axis.
    let indices = if indices.rank() == 1 { &indices.reshaped(&[indices.len(), 1])? } else { indices };
    let slices = locate_slices(base.shape(), indices)?;
    let outer = &indices.shape()[..indices.rank() - 1];
    ensure!(
        updates.shape().starts_with(outer) && updates.len() == alloc::element_count(&slices.shape)?,
        "the updates must have the shape {:?}, but are {}",
        slices.shape,
        updates.summary()
    );
    apply(base, updates, slices.length, &slices.starts, combine)
}

/// As `scatter_nd`, for indices of any shape into the first axis. A scalar update goes to every indexed element.
pub fn scatter_rows(base: &Tensor, indices: &Tensor, updates: &Tensor, combine: Option<Binary>) -> Result<Tensor> {
    let (&rows, slice) = base.shape().split_first().context("a scalar has no rows to update")?;
    let shape = [indices.shape(), slice].concat();
    ensure!(
        updates.rank() == 0 || updates.shape() == shape,
        "the updates must have the shape {shape:?}, but are {}",
        updates.summary()
    );
    let length = slice.iter().product();
    let start = |&index: &i64| Ok(checked_index(index, rows)? * length);
    let starts = indices.integers()?.iter().map(start).collect::<Result<Vec<_>>>()?;
    apply(base, &broadcast_to(updates, &shape)?, length, &starts, combine)
}

/// `indices` is a scalar, a vector or a matrix with one position a row; `values` has one for each, or one for all.
/// With `require_order`, the positions must be ascending and distinct.
pub fn sparse_to_dense(
    indices: &Tensor,
    shape: &[usize],
    values: &Tensor,
    default: &Tensor,
    require_order: bool,
) -> Result<Tensor> {
    let indices = if indices.rank() < 2 { &indices.reshaped(&[indices.len(), 1])? } else { indices };
    let [count, depth] = indices.dims()?;
    ensure!(depth == shape.len(), "indices of length {depth} do not suit the shape {shape:?}");
    ensure!(values.rank() == 0 || values.shape() == [count], "{count} indices do not suit {}", values.summary());
    let base = fill(default, shape)?;
    let starts = locate_slices(shape, indices)?.starts;
    ensure!(!require_order || starts.is_sorted_by(|a, b| a < b), "the indices are out of order or repeated");
    overwrite(&base, &broadcast_to(values, &[count])?, 1, &starts)
}
