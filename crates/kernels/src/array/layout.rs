//! Transposing, reversing and tiling.

use anyhow::{Context, Result, ensure};

use super::View;
use tensorscope_core::tensor::{Dims, Tensor};

/// Axis `i` of the result is axis `permutation[i]` of the input.
pub fn transpose(input: &Tensor, permutation: &[usize]) -> Result<Tensor> {
    let mut sorted = Dims::from_slice(permutation);
    sorted.sort_unstable();
    ensure!(sorted.into_iter().eq(0..input.rank()), "{permutation:?} is not a permutation of {} axes", input.rank());
    let whole = View::of(input.shape());
    View { offset: 0, axes: permutation.iter().map(|&axis| whole.axes[axis]).collect() }.read(input)
}

pub fn reverse(input: &Tensor, axes: &[usize]) -> Result<Tensor> {
    let mut view = View::of(input.shape());
    for (position, &axis) in axes.iter().enumerate() {
        ensure!(axis < input.rank(), "the axis {axis} is out of range for rank {}", input.rank());
        ensure!(!axes[..position].contains(&axis), "the axis {axis} is given twice");
        let size = input.shape()[axis];
        view.narrow(axis, size.saturating_sub(1), size, -1);
    }
    view.read(input)
}

pub fn tile(input: &Tensor, multiples: &[usize]) -> Result<Tensor> {
    ensure!(multiples.len() == input.rank(), "{} multiples do not suit rank {}", multiples.len(), input.rank());
    let sizes = input.shape().iter().zip(multiples).map(|(&size, &multiple)| size.checked_mul(multiple));
    let shape: Dims = sizes.collect::<Option<_>>().context("the tiled shape has too many elements")?;
    let whole = View::of(input.shape());
    // Before each axis goes one that steps nowhere, and so repeats it.
    let axes = whole.axes.iter().zip(multiples).flat_map(|(&axis, &multiple)| [(multiple, 0), axis]).collect();
    View { offset: 0, axes }.read_as(input, &shape)
}
