//! A window that slides over every axis of a tensor.

use anyhow::{Result, ensure};

use crate::array::{self, Padding, View};
use crate::nn::{self, Step};
use tensorscope_core::tensor::{Dims, Tensor, alloc};

/// One entry for each axis.
pub struct Window {
    pub sizes: Vec<usize>,
    pub strides: Vec<usize>,
    pub dilations: Vec<usize>,
    pub paddings: Vec<Padding>,
}

/// A window on a padded input. A tap is one position within the window, numbered in row-major order.
pub struct Slider<'a> {
    window: &'a Window,
    padded: Tensor,
    /// How many windows there are along each axis.
    pub shape: Dims,
    pub taps: usize,
}

impl Window {
    pub fn over(&self, input: &Tensor, padding: &Tensor) -> Result<Slider<'_>> {
        let lengths = [self.sizes.len(), self.strides.len(), self.dilations.len(), self.paddings.len()];
        ensure!(lengths == [input.rank(); 4], "the window {:?} does not suit {}", self.sizes, input.summary());
        ensure!(!self.sizes.contains(&0), "the window {:?} is empty", self.sizes);
        let padded = array::pad(input, Some(padding), &self.paddings)?;
        let count = |axis: usize| {
            let step = Step { stride: self.strides[axis], dilation: self.dilations[axis], padding: nn::Padding::Valid };
            Ok(step.over(padded.shape()[axis], self.sizes[axis])?.output)
        };
        let shape = (0..input.rank()).map(count).collect::<Result<Dims>>()?;
        let taps = if shape.contains(&0) { 0 } else { alloc::element_count(&self.sizes)? };
        Ok(Slider { window: self, padded, shape, taps })
    }

    /// The axis along which the windows are the prefixes of an input of `shape`, or its suffixes (`true`).
    pub fn as_scan(&self, shape: &[usize]) -> Option<(usize, bool)> {
        let axis = self.sizes.iter().position(|&size| size > 1)?;
        let reach = i64::try_from(*shape.get(axis)?).ok()? - 1;
        let reverse = self.paddings.get(axis)?.high == reach;
        let padding =
            Padding { low: if reverse { 0 } else { reach }, high: if reverse { reach } else { 0 }, interior: 0 };
        let expected = |index| if index == axis { (shape[axis], padding) } else { (1, Padding::default()) };
        let sizes_fit =
            self.sizes.iter().copied().zip(self.paddings.iter().copied()).eq((0..shape.len()).map(expected));
        let steps_are_one = self.strides.iter().chain(&self.dilations).all(|&step| step == 1);
        (sizes_fit && steps_are_one).then_some((axis, reverse))
    }
}

impl Slider<'_> {
    /// The element under `tap` of every window.
    pub fn tap(&self, mut tap: usize) -> Result<Tensor> {
        let mut view = View::of(self.padded.shape());
        for axis in (0..self.shape.len()).rev() {
            let start = tap % self.window.sizes[axis] * self.window.dilations[axis];
            view.narrow(axis, start, self.shape[axis], self.window.strides[axis] as i64);
            tap /= self.window.sizes[axis];
        }
        view.read(&self.padded)
    }
}
