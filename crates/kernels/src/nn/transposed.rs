//! The second half of a transposed convolution: summing what each input pixel contributes to the pixels around it.

use anyhow::{Result, ensure};

use super::Epilogue;
use super::geometry::{Axis, Step, Windows};
use super::wide::{self, Number, with_sum_type};
use crate::simd::parallel;
use tensorscope_core::tensor::{DType, Dims, Tensor, alloc};

/// `parts` is `[batch, spatial.., groups × taps × outputs of a group]`. The result is in its sum type.
pub fn gather(
    parts: &Tensor,
    sizes: &[usize],
    groups: usize,
    channels: usize,
    steps: &[Step],
    lengths: &[usize],
    epilogue: &Epilogue,
) -> Result<Tensor> {
    ensure!(parts.rank() == lengths.len() + 2, "the input must have rank {}, not {}", lengths.len() + 2, parts.rank());
    let shape: Dims = [&parts.shape()[..1], lengths, &[channels]].concat().into();
    let mut windows = Windows::new(&shape, sizes, steps)?;
    // The input need not have as many pixels as there are windows: what falls outside the result is dropped.
    for (axis, &pixels) in windows.axes.iter_mut().zip(&parts.shape()[1..]) {
        axis.output = pixels;
    }
    with_sum_type!(parts.dtype(), T => {
        let mut sums = alloc::filled(&shape, T::default())?;
        if !sums.is_empty() && !parts.is_empty() {
            add_parts(&parts.values()?, &windows, groups, &mut sums)?;
        }
        wide::finish(&mut sums, channels, epilogue)?;
        Tensor::new(&shape, sums)
    })
}

/// The windows along one axis that reach `position`, each with the tap that does.
fn reaching(axis: &Axis, position: usize) -> impl Iterator<Item = (usize, usize)> {
    (0..axis.size).rev().filter_map(move |tap| {
        let start = usize::try_from(position as isize + axis.before - (tap * axis.dilation) as isize).ok()?;
        let window = start / axis.stride;
        (start.is_multiple_of(axis.stride) && window < axis.output).then_some((window, tap))
    })
}

fn add_parts<T: Number>(parts: &[T], windows: &Windows, groups: usize, sums: &mut [T]) -> Result<()> {
    let channels = windows.channels;
    let group_len = windows.channels / groups;
    let taps: usize = windows.axes.iter().map(|axis| axis.size).product();
    parallel::for_chunks(sums, 64 * channels, parts.len(), &|start, chunk| {
        let mut offsets = Vec::new();
        let mut extended = Vec::new();
        for (index, sums) in chunk.chunks_mut(channels).enumerate() {
            let mut pixel = start / channels + index;
            let mut window_stride = taps * channels;
            let mut tap_stride = group_len;
            offsets.clear();
            offsets.push(0);
            for axis in windows.axes.iter().rev() {
                extended.clear();
                for (window, tap) in reaching(axis, pixel % axis.input) {
                    extended.extend(offsets.iter().map(|offset| offset + window * window_stride + tap * tap_stride));
                }
                std::mem::swap(&mut offsets, &mut extended);
                pixel /= axis.input;
                window_stride *= axis.output;
                tap_stride *= axis.size;
            }
            for offset in &offsets {
                for (group, sums) in sums.chunks_mut(group_len).enumerate() {
                    let part = &parts[pixel * window_stride + offset + group * taps * group_len..];
                    wide::add_to(sums, part);
                }
            }
        }
    })
}
