//! Where the windows of a convolution or a pooling lie on its input.

use std::borrow::Cow;
use std::ops::Range;

use anyhow::{Result, ensure};
use smallvec::SmallVec;

use crate::array;
use tensorscope_core::tensor::{Dims, Element, alloc};

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Padding {
    /// As much as gives one window for each stride begun. The odd element goes at the end.
    Same,
    Valid,
    /// Before and after. A negative amount crops.
    Explicit(i64, i64),
}

/// How a window moves along one spatial axis.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub struct Step {
    pub stride: usize,
    pub dilation: usize,
    pub padding: Padding,
}

/// A `Step` applied to an input and a window of known sizes.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub struct Axis {
    pub input: usize,
    pub size: usize,
    pub stride: usize,
    pub dilation: usize,
    pub before: isize,
    pub output: usize,
}

impl Step {
    pub fn over(self, input: usize, size: usize) -> Result<Axis> {
        let Step { stride, dilation, padding } = self;
        ensure!(stride > 0 && dilation > 0, "the stride {stride} and the dilation {dilation} must be positive");
        // Small enough that no position computed from them overflows.
        let limit = isize::MAX as i128 / 8;
        let [length, step, taps, spread] = [input, stride, size, dilation].map(|value| value as i128);
        let extent = ((taps - 1).saturating_mul(spread).saturating_add(1)).max(0);
        ensure!(
            length.max(step).max(spread).max(extent) <= limit,
            "a window of {size} with stride {stride} and dilation {dilation} over {input} elements is too large"
        );
        let (before, output) = match padding {
            Padding::Same => {
                let output = input.div_ceil(stride) as i128;
                (((output - 1) * step + extent - length).max(0) / 2, output)
            }
            Padding::Valid => (0, (length - extent + step).max(0) / step),
            Padding::Explicit(before, after) => {
                let before = i128::from(before);
                let after = i128::from(after);
                ensure!(before.abs().max(after.abs()) <= limit, "the padding {before}, {after} is too large");
                (before, (length + before + after - extent + step).max(0) / step)
            }
        };
        Ok(Axis { input, size, stride, dilation, before: before as isize, output: output as usize })
    }
}

impl Axis {
    pub(super) const UNIT: Axis = Axis { input: 1, size: 1, stride: 1, dilation: 1, before: 0, output: 1 };

    /// The length, padding included, that the first `windows` windows cover.
    pub(super) fn span(&self, windows: usize) -> usize {
        windows.saturating_sub(1) * self.stride + self.size.saturating_sub(1) * self.dilation + 1
    }

    /// How far the last window reaches beyond the input.
    pub fn after(&self) -> isize {
        self.span(self.output) as isize - self.before - self.input as isize
    }

    /// The input index at a position that counts from the start of the padding.
    #[inline]
    pub fn unpadded(&self, position: usize) -> Option<usize> {
        let index = position.wrapping_sub(self.before as usize);
        (index < self.input).then_some(index)
    }

    /// The taps of a window that fall on the input and not on padding.
    #[inline]
    pub fn taps_inside(&self, window: usize) -> Range<usize> {
        let start = (window * self.stride) as isize - self.before;
        let taps_below = |limit: isize| match ((limit - start).max(0) as usize, self.dilation) {
            (distance, 1) => distance.min(self.size),
            (distance, dilation) => distance.div_ceil(dilation).min(self.size),
        };
        taps_below(0)..taps_below(self.input as isize)
    }

    fn needs_padding(&self) -> bool {
        self.before != 0 || self.span(self.output) > self.input
    }
}

/// The windows over an input of shape `[batch, spatial.., channels]`.
#[derive(Clone, Debug)]
pub struct Windows {
    pub batch: usize,
    pub axes: SmallVec<[Axis; 3]>,
    pub channels: usize,
}

/// The windows as the rows of a matrix that is never built: a row is a run of `run` elements at each of `taps`,
/// which count from the row's entry in `starts`.
pub(super) struct Patches<'a, T: Clone> {
    pub elements: Cow<'a, [T]>,
    pub starts: Vec<usize>,
    pub taps: Vec<usize>,
    pub run: usize,
}

#[inline]
fn add_to_all(offsets: &mut [usize], amount: usize) {
    for offset in offsets {
        *offset += amount;
    }
}

/// The offsets of a grid's points in row-major order, from the count and the stride of each axis.
pub(super) fn grid_offsets(axes: &[(usize, usize)]) -> Result<Vec<usize>> {
    let counts: Dims = axes.iter().map(|axis| axis.0).collect();
    let mut offsets = alloc::with_capacity(alloc::element_count(&counts)?)?;
    if counts.contains(&0) {
        return Ok(offsets);
    }
    let (&(count, stride), outer) = axes.split_last().unwrap_or((&(1, 0), &[]));
    offsets.extend((0..count).map(|index| index * stride));
    for &(count, stride) in outer.iter().rev() {
        let inner = offsets.len();
        for index in 1..count {
            offsets.extend_from_within(..inner);
            add_to_all(&mut offsets[index * inner..], index * stride);
        }
    }
    Ok(offsets)
}

impl Windows {
    pub fn new(shape: &[usize], sizes: &[usize], steps: &[Step]) -> Result<Windows> {
        let rank = steps.len();
        ensure!(shape.len() == rank + 2, "the input must have rank {}, but its shape is {shape:?}", rank + 2);
        ensure!(sizes.len() == rank, "the window {sizes:?} must have {rank} spatial dimensions");
        let axes = (0..rank).map(|axis| steps[axis].over(shape[axis + 1], sizes[axis])).collect::<Result<_>>()?;
        let windows = Windows { batch: shape[0], axes, channels: shape[rank + 1] };
        alloc::element_count(&windows.output_shape(windows.channels))?;
        Ok(windows)
    }

    /// One window for each row of a matrix.
    pub(super) fn of_rows(rows: usize, channels: usize) -> Windows {
        Windows { batch: rows, axes: SmallVec::new(), channels }
    }

    pub fn count(&self) -> usize {
        self.batch * self.axes.iter().map(|axis| axis.output).product::<usize>()
    }

    pub fn output_shape(&self, channels: usize) -> Dims {
        [self.batch].into_iter().chain(self.axes.iter().map(|axis| axis.output)).chain([channels]).collect()
    }

    /// The vertical and the horizontal axis, if there are one or two.
    pub(super) fn as_plane(&self) -> Option<[Axis; 2]> {
        match self.axes[..] {
            [x] => Some([Axis::UNIT, x]),
            [y, x] => Some([y, x]),
            _ => None,
        }
    }

    /// Lists the input's pixels, by flat index and in order, that the window with this flat index covers.
    #[inline]
    pub fn covered_pixels(&self, mut window: usize, pixels: &mut Vec<usize>) {
        pixels.clear();
        pixels.push(0);
        let mut stride = 1;
        for axis in self.axes.iter().rev() {
            let index = window % axis.output;
            let inner = pixels.len();
            let taps = axis.taps_inside(index);
            if taps.is_empty() {
                return pixels.clear();
            }
            let first = (index * axis.stride + taps.start * axis.dilation).wrapping_sub(axis.before as usize);
            add_to_all(pixels, first * stride);
            for tap in 1..taps.len() {
                for earlier in 0..inner {
                    pixels.push(pixels[earlier] + tap * axis.dilation * stride);
                }
            }
            window /= axis.output;
            stride *= axis.input;
        }
        add_to_all(pixels, window * stride);
    }

    /// The length of the runs in `patches`: neighbouring taps merge into one where they are adjacent in memory.
    pub(super) fn run_len(&self, groups: usize) -> usize {
        match self.axes.last() {
            Some(axis) if groups == 1 && axis.dilation == 1 => axis.size * self.channels,
            _ => self.channels / groups,
        }
    }

    /// The first group's patches. If there is padding, the input is copied with `zero` around it and `slack` after
    /// it; otherwise the slack is the caller's. No window and no dimension of one may be empty.
    pub(super) fn patches<'a, T: Element>(
        &self,
        input: &'a [T],
        zero: T,
        groups: usize,
        slack: usize,
    ) -> Result<Patches<'a, T>> {
        let padded = self.axes.iter().any(Axis::needs_padding);
        let lengths: Dims =
            self.axes.iter().map(|axis| if padded { axis.span(axis.output) } else { axis.input }).collect();
        let elements = if padded { Cow::Owned(self.pad(input, zero, &lengths, slack)?) } else { Cow::Borrowed(input) };
        let run = self.run_len(groups);
        let mut windows = Vec::new();
        let mut taps = Vec::new();
        let mut stride = self.channels;
        for (axis, length) in self.axes.iter().zip(lengths).rev() {
            let merged = windows.is_empty() && run > self.channels;
            windows.insert(0, (axis.output, axis.stride.wrapping_mul(stride)));
            taps.insert(0, (if merged { 1 } else { axis.size }, axis.dilation.wrapping_mul(stride)));
            stride *= length;
        }
        windows.insert(0, (self.batch, stride));
        Ok(Patches { elements, starts: grid_offsets(&windows)?, taps: grid_offsets(&taps)?, run })
    }

    fn pad<T: Element>(&self, input: &[T], zero: T, lengths: &[usize], slack: usize) -> Result<Vec<T>> {
        let len = alloc::element_count(&[&[self.batch], lengths, &[self.channels]].concat())?;
        let last = self.axes.len() - 1;
        let x = &self.axes[last];
        let channels = self.channels;
        let row_len = lengths[last] * self.channels;
        let source_row = |mut row: usize| {
            let mut source = 0;
            let mut stride = 1;
            for (axis, length) in self.axes[..last].iter().zip(lengths).rev() {
                source += axis.unpadded(row % length)? * stride;
                row /= length;
                stride *= axis.input;
            }
            (row < self.batch).then(|| &input[(source + row * stride) * x.input * channels..][..x.input * channels])
        };
        let lead = (x.before.max(0) as usize).min(lengths[last]);
        let cropped = ((-x.before).max(0) as usize).min(x.input);
        let kept = (x.input - cropped).min(lengths[last] - lead) * channels;
        array::build(len + slack, row_len, 1, &|start, out| {
            for row in (start / row_len..).take(out.remaining().div_ceil(row_len)) {
                let mut rest = row_len.min(out.remaining());
                if let Some(source) = source_row(row) {
                    out.repeat(&zero, lead * channels);
                    out.copy(&source[cropped * channels..][..kept]);
                    rest -= lead * channels + kept;
                }
                out.repeat(&zero, rest);
            }
        })
    }
}
