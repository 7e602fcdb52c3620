//! The attributes that place the windows of convolutions and pools. ONNX has channels first, and the kernels last.

pub fn channels_last(input: &Tensor) -> Result<Tensor> {
    move_axis(input, 1, input.rank().saturating_sub(1))
}

pub fn channels_first(input: &Tensor) -> Result<Tensor> {
    move_axis(input, input.rank().saturating_sub(1), 1)
}

/// The sizes after the first two axes.
pub fn spatial<T>(shape: &[T]) -> Result<&[T]> {
    ensure!(shape.len() > 2, "expected a batch, channels and spatial axes, got rank {}", shape.len());
    Ok(&shape[2..])
}

/// Keeps all arithmetic on positions far from overflow.
const LARGEST: usize = 1 << 30;

#[derive(Clone, Copy, PartialEq)]
enum Padding {
    Explicit(i64, i64),
    /// The odd element goes at the end.
    SameUpper,
    SameLower,
}

/// A window along one spatial axis.
#[derive(Clone, Copy)]
pub struct Window {
    pub size: usize,
    pub stride: usize,
    pub dilation: usize,
    padding: Padding,
    /// A last window that overhangs the padding counts too.
    rounds_up: bool,
}

/// The node's windows, which have these sizes.
pub fn windows(node: &Node, sizes: &[usize]) -> Result<Vec<Window>> {
    let rank = sizes.len();
    let strides = per_axis(node, "strides", rank, 1)?;
    let dilations = per_axis(node, "dilations", rank, 1)?;
    let pads = per_axis(node, "pads", 2 * rank, 0)?;
    let is_sound = sizes.iter().chain(&strides).chain(&dilations).all(|size| (1..LARGEST).contains(size));
    ensure!(is_sound, "the window {sizes:?} with strides {strides:?} and dilations {dilations:?} is out of range");
    let rounds_up = attr_or(node, "ceil_mode", false)?;
    let mut windows = Vec::new();
    for axis in 0..rank {
        let padding = match attr_or(node, "auto_pad", "NOTSET")? {
            "NOTSET" | "" => Padding::Explicit(pads[axis] as i64, pads[rank + axis] as i64),
            "VALID" => Padding::Explicit(0, 0),
            "SAME_UPPER" => Padding::SameUpper,
            "SAME_LOWER" => Padding::SameLower,
            other => bail!("the padding {other:?} is unknown"),
        };
        windows.push(Window {
            size: sizes[axis],
            stride: strides[axis],
            dilation: dilations[axis],
            padding,
            rounds_up,
        });
    }
    Ok(windows)
}

pub fn per_axis(node: &Node, key: &str, count: usize, default: usize) -> Result<Vec<usize>> {
    let listed: Vec<usize> = attr_or(node, key, Vec::new())?;
    if listed.is_empty() {
        return Ok(vec![default; count]);
    }
    ensure!(listed.len() == count, "expected {count} {key}, got {listed:?}");
    ensure!(listed.iter().all(|&size| size < LARGEST), "the {key} {listed:?} are too large");
    Ok(listed)
}

impl Window {
    fn extent(self) -> i64 {
        ((self.size - 1) * self.dilation + 1) as i64
    }

    /// The padding before and after an input of `length`.
    pub fn edges(self, length: usize) -> (i64, i64) {
        if let Padding::Explicit(before, after) = self.padding {
            return (before, after);
        }
        let last_start = (length.div_ceil(self.stride) as i64 - 1) * self.stride as i64;
        self.split_padding((last_start - length as i64 + self.extent()).max(0))
    }

    fn split_padding(self, total: i64) -> (i64, i64) {
        let half = total.div_euclid(2);
        if self.padding == Padding::SameUpper { (half, total - half) } else { (total - half, half) }
    }

    /// How far the last window reaches beyond the padding.
    pub fn overhang(self, length: usize) -> i64 {
        let (before, after) = self.edges(length);
        let room = (length as i64).saturating_add(before + after - self.extent());
        let missing = (-room).rem_euclid(self.stride as i64);
        // A window may not begin in the padding at the end.
        if self.rounds_up && after + missing < self.extent() { missing } else { 0 }
    }

    pub fn padded(self, before: i64, after: i64) -> Step {
        Step { stride: self.stride, dilation: self.dilation, padding: nn::Padding::Explicit(before, after) }
    }

    pub fn step(self, length: usize) -> Step {
        let (before, after) = self.edges(length);
        self.padded(before, after + self.overhang(length))
    }

    pub fn count(self, length: Dim) -> Dim {
        Some(self.step(length?).over(length?, self.size).ok()?.output)
    }

    /// For a transposed convolution of `length` elements: the result's length, and the step that leads back from it.
    pub fn transposed(self, length: usize, extra: usize, wanted: Option<usize>) -> Result<(usize, Step)> {
        ensure!(length < LARGEST, "an axis of {length} elements is too long");
        let full = (length as i64 - 1) * self.stride as i64 + self.extent() + extra as i64;
        let (before, after) = match (wanted, self.padding) {
            (Some(wanted), _) if wanted as i64 > full => (0, full - wanted as i64),
            (Some(wanted), _) => self.split_padding(full - wanted as i64),
            (None, Padding::Explicit(before, after)) => (before, after),
            (None, _) => self.split_padding((full - (length * self.stride) as i64).max(0)),
        };
        let result = usize::try_from(full - before - after).context("the padding leaves nothing of the result")?;
        Ok((result, self.padded(before, after)))
    }
}

/// The steps over an input that has its channels first.
pub fn steps(windows: &[Window], input: &Tensor) -> Result<Vec<Step>> {
    let lengths = spatial(input.shape())?;
    ensure!(lengths.len() == windows.len(), "a window of {} axes does not suit {}", windows.len(), input.summary());
    Ok(windows.iter().zip(lengths).map(|(window, &length)| window.step(length)).collect())
}

/// The shape that the node's windows make of its first input, with `channels` if the number changes.
pub fn windowed_shape(site: &Site, sizes: &[usize], channels: Option<Dim>) -> Inferred<Shape> {
    let dims = site.dims_of_rank(0, sizes.len() + 2)?;
    let counts = windows(site.node, sizes)?.into_iter().zip(&dims[2..]).map(|(window, &length)| window.count(length));
    Ok(Shape::ranked([dims[0], channels.unwrap_or(dims[1])].into_iter().chain(counts)))
}

use anyhow::{Context, Result, bail, ensure};
use tensorscope_core::model::Node;
use tensorscope_core::tensor::{Shape, Tensor};
use tensorscope_kernels::nn::{self, Step};

use super::arithmetic::move_axis;
use super::operands::attr_or;
use crate::runtime::shape::{Dim, Inferred, Site};
