//! The attributes that place channels and windows: `data_format`, `strides`, `padding` and their kin.

use anyhow::{Result, bail, ensure};

use crate::runtime::Call;
use tensorscope_core::tensor::{Dims, Tensor};
use tensorscope_kernels::array;
use tensorscope_kernels::nn::{Padding, Step};

/// Where an operator's tensors of a given rank have their channels. The kernels have them last.
#[derive(Clone, Copy)]
pub struct Format {
    pub rank: usize,
    channels_first: bool,
}

impl Format {
    pub fn of(call: &Call, rank: usize) -> Result<Format> {
        ensure!(rank >= 2, "expected a batch and channels, got rank {rank}");
        let channels_first = match call.attr_or("data_format", "NHWC")? {
            "NHWC" | "NDHWC" | "CHANNELS_LAST" => false,
            "NCHW" | "NCDHW" | "CHANNELS_FIRST" => true,
            other => bail!("the data format {other:?} is not supported"),
        };
        Ok(Format { rank, channels_first })
    }

    pub fn channel_axis(self) -> usize {
        if self.channels_first { 1 } else { self.rank - 1 }
    }

    pub fn channels_last(self, tensor: &Tensor) -> Result<Tensor> {
        ensure!(tensor.rank() == self.rank, "expected rank {}, got {}", self.rank, tensor.summary());
        if self.channels_first {
            array::transpose(tensor, &self.reordered(&(0..self.rank).collect::<Dims>(), "axes")?)
        } else {
            Ok(tensor.clone())
        }
    }

    /// Undoes `channels_last`.
    pub fn restore(self, tensor: Tensor) -> Result<Tensor> {
        if self.channels_first {
            array::transpose(&tensor, &[0, self.rank - 1].into_iter().chain(1..self.rank - 1).collect::<Dims>())
        } else {
            Ok(tensor)
        }
    }

    /// A list with one item for each axis, with the channels' item last.
    pub fn reordered<T: Copy>(self, items: &[T], what: &str) -> Result<Vec<T>> {
        ensure!(items.len() == self.rank, "there are {} {what}, but {} dimensions", items.len(), self.rank);
        let mut items = items.to_vec();
        items[self.channel_axis()..].rotate_left(1);
        Ok(items)
    }

    /// The spatial items of a list whose other items must be 1.
    pub fn spatial(self, items: &[usize], what: &str) -> Result<Vec<usize>> {
        let reordered = self.reordered(items, what)?;
        let ends = [reordered[0], reordered[self.rank - 1]];
        ensure!(ends == [1, 1], "the {what} {items:?} must be 1 for the batch and the channels");
        ensure!(!items.contains(&0), "the {what} {items:?} must be positive");
        Ok(reordered[1..self.rank - 1].to_vec())
    }

    pub fn spatial_attr(self, call: &Call, key: &str) -> Result<Vec<usize>> {
        self.spatial(&call.attr::<Vec<usize>>(key)?, key)
    }

    /// From the attributes `strides`, `padding`, and `dilations` or `rates`.
    pub fn steps(self, call: &Call) -> Result<Vec<Step>> {
        self.steps_with(call, &self.spatial_attr(call, "strides")?)
    }

    pub fn steps_with(self, call: &Call, strides: &[usize]) -> Result<Vec<Step>> {
        let dilations = match call.optional_attr::<Vec<usize>>("dilations")?.or(call.optional_attr("rates")?) {
            Some(dilations) if !dilations.is_empty() => self.spatial(&dilations, "dilations")?,
            _ => vec![1; strides.len()],
        };
        let paddings = match call.attr("padding")? {
            "SAME" => vec![Padding::Same; strides.len()],
            "VALID" => vec![Padding::Valid; strides.len()],
            "EXPLICIT" => {
                let amounts: Vec<usize> = call.attr("explicit_paddings")?;
                let pairs = self.reordered(amounts.as_chunks::<2>().0, "pairs of explicit paddings")?;
                let spatial_only = [pairs[0], pairs[self.rank - 1]] == [[0, 0]; 2] && amounts.len().is_multiple_of(2);
                ensure!(spatial_only, "the paddings {amounts:?} must be 0 for the batch and the channels");
                pairs[1..self.rank - 1]
                    .iter()
                    .map(|&[before, after]| Padding::Explicit(before as i64, after as i64))
                    .collect()
            }
            other => bail!("the padding {other:?} is unknown"),
        };
        let step = |axis: usize| Step { stride: strides[axis], dilation: dilations[axis], padding: paddings[axis] };
        Ok((0..strides.len()).map(step).collect())
    }
}

/// A window too large for its padded input gives no result, and is an error once it exceeds it by two strides.
pub fn check_windows(input: &Tensor, sizes: &[usize], steps: &[Step]) -> Result<()> {
    for ((&length, &size), step) in input.shape().iter().skip(1).zip(sizes).zip(steps) {
        let padding = match step.padding {
            Padding::Same => continue,
            Padding::Valid => 0.0,
            Padding::Explicit(before, after) => before as f64 + after as f64,
        };
        let extent = (size as f64 - 1.0) * step.dilation as f64 + 1.0;
        ensure!(
            length as f64 + padding + 2.0 * step.stride as f64 > extent,
            "a window of {extent} does not fit in {length} elements"
        );
    }
    Ok(())
}
