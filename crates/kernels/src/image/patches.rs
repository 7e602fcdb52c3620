//! Copying each window of an image out.

use anyhow::Result;

use crate::array::{self, View};
use crate::nn::{Step, Windows};
use tensorscope_core::tensor::{Dims, Tensor};

/// From `[batch, spatial.., channels]` to `[batch, windows.., taps.., channels]`. Padding is `fill`, or else zero.
pub fn patches(input: &Tensor, sizes: &[usize], steps: &[Step], fill: Option<&Tensor>) -> Result<Tensor> {
    let Windows { batch, axes, channels } = Windows::new(input.shape(), sizes, steps)?;
    let outputs: Dims = axes.iter().map(|axis| axis.output).collect();
    let shape = [&[batch], &outputs[..], sizes, &[channels]].concat();
    if shape.contains(&0) {
        return Tensor::zeros(input.dtype(), &shape);
    }
    let mut paddings = vec![array::Padding::from([0, 0]); input.rank()];
    for (padding, axis) in paddings[1..].iter_mut().zip(&axes) {
        padding.low = axis.before as i64;
        padding.high = axis.after().max(0) as i64;
    }
    let padded = array::pad(input, fill, &paddings)?;
    let whole = View::of(padded.shape()).axes;
    let mut view = View::of(padded.shape());
    // Each spatial axis appears twice: once stepping from window to window, and once from tap to tap.
    view.axes.truncate(1);
    for (axis, (_, pixel_step)) in axes.iter().zip(&whole[1..]) {
        view.axes.push((axis.output, pixel_step.wrapping_mul(axis.stride as isize)));
    }
    for (axis, (_, pixel_step)) in axes.iter().zip(&whole[1..]) {
        view.axes.push((axis.size, pixel_step.wrapping_mul(axis.dilation as isize)));
    }
    view.axes.push((channels, 1));
    view.read(&padded)
}
