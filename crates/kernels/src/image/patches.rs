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
        (padding.low, padding.high) = (axis.before as i64, axis.after().max(0) as i64);
    }
    let padded = array::pad(input, fill, &paddings)?;
    let whole = View::of(padded.shape()).axes;
    let along = || axes.iter().zip(&whole[1..]);
    let windows = along().map(|(axis, pixel)| (axis.output, pixel.1.wrapping_mul(axis.stride as isize)));
    let taps = along().map(|(axis, pixel)| (axis.size, pixel.1.wrapping_mul(axis.dilation as isize)));
    View { offset: 0, axes: [whole[0]].into_iter().chain(windows).chain(taps).chain([(channels, 1)]).collect() }
        .read(&padded)
}
