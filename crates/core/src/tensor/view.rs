//! A way of looking at a tensor without copying it: a NumPy slice of it, a splat, or its real values.

use std::ops::Range;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};

use super::slice::{self, Index};
use super::{Complex64, Constant, DType, Dims, Quantization, Rearrange, Tensor, alloc, text};

/// One axis of a view, and where it lies in the whole tensor.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub struct Axis {
    /// The whole tensor's axis; none for one that the slice adds.
    pub source: Option<usize>,
    pub len: usize,
    start: usize,
    step: isize,
    /// How far one step moves the whole tensor's flat index.
    pub stride: isize,
}

impl Axis {
    /// The whole tensor's coordinate of `position` on this axis.
    pub fn coordinate(&self, position: usize) -> usize {
        self.start.wrapping_add_signed(self.step.wrapping_mul(position as isize))
    }
}

/// Two kinds of index appear here. A *position* counts the view's own elements in row-major order, and a *source*
/// index counts the whole tensor's.
#[derive(Clone, Debug)]
pub struct View {
    /// One element alone if the whole is a splat.
    elements: Tensor,
    is_splat: bool,
    whole_shape: Dims,
    offset: usize,
    axes: Vec<Axis>,
    quantization: Option<Arc<Quantization>>,
}

impl From<Tensor> for View {
    fn from(tensor: Tensor) -> View {
        View::whole(tensor.clone(), tensor.shape(), false)
    }
}

impl View {
    fn whole(elements: Tensor, shape: &[usize], is_splat: bool) -> View {
        let mut stride = 1;
        let mut axes = Vec::new();
        for (axis, &len) in shape.iter().enumerate().rev() {
            axes.push(Axis { source: Some(axis), len, start: 0, step: 1, stride });
            stride *= len.max(1) as isize;
        }
        axes.reverse();
        View { elements, is_splat, whole_shape: Dims::from_slice(shape), offset: 0, axes, quantization: None }
    }

    /// Loads the constant, unless it is a splat.
    pub fn of_constant(constant: &Constant) -> Result<View> {
        let Some(element) = constant.splat_element().filter(|element| element.len() == 1) else {
            return constant.load().map(View::from);
        };
        alloc::element_count(constant.shape())?;
        Ok(View::whole(element.clone(), constant.shape(), true))
    }

    /// The same elements as the real numbers that they stand for.
    pub fn dequantized(&self, quantization: Arc<Quantization>) -> Result<View> {
        ensure!(self.elements.dtype().is_plain(), "{} cannot be quantized", self.elements.dtype());
        drop(quantization.parameters(&self.whole_shape)?);
        Ok(View { quantization: Some(quantization), ..self.clone() })
    }

    /// Applies a NumPy index such as `0, ::2, ..., -1`.
    pub fn sliced(&self, expression: &str) -> Result<View> {
        Ok(self.indexed(&slice::parse(expression, &self.shape())?))
    }

    /// `indices` has one entry for each axis, and one for each new axis.
    pub fn indexed(&self, indices: &[Index]) -> View {
        let mut view = View { axes: Vec::new(), ..self.clone() };
        let mut old_axes = self.axes.iter();
        for &index in indices {
            let (start, range) = match index {
                Index::NewAxis => {
                    view.axes.push(Axis { source: None, len: 1, start: 0, step: 0, stride: 0 });
                    continue;
                }
                Index::At(start) => (start, None),
                Index::Range { start, step, len } => (start, Some((if len > 1 { step } else { 1 }, len))),
            };
            let Some(old) = old_axes.next() else { break };
            view.offset = view.offset.wrapping_add_signed(old.stride * start as isize);
            if let Some((step, len)) = range {
                let start = old.coordinate(start);
                view.axes.push(Axis {
                    source: old.source,
                    len,
                    start,
                    step: old.step * step,
                    stride: old.stride * step,
                });
            }
        }
        view
    }

    /// The same elements with the axes in `order`, which names each once.
    pub fn permuted(&self, order: impl IntoIterator<Item = usize>) -> View {
        View { axes: order.into_iter().map(|axis| self.axes[axis]).collect(), ..self.clone() }
    }

    /// The type of the values as they are shown: `f32` if they are dequantized.
    pub fn dtype(&self) -> DType {
        if self.quantization.is_some() { DType::F32 } else { self.elements.dtype() }
    }

    pub fn axes(&self) -> &[Axis] {
        &self.axes
    }

    pub fn shape(&self) -> Dims {
        self.axes.iter().map(|axis| axis.len).collect()
    }

    pub fn len(&self) -> usize {
        self.axes.iter().map(|axis| axis.len).product()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Whether all elements are one value by construction.
    pub fn is_uniform(&self) -> bool {
        self.is_splat && self.quantization.as_ref().is_none_or(|quantization| quantization.scales.len() == 1)
    }

    pub fn source_index(&self, mut position: usize) -> usize {
        let mut index = self.offset;
        for axis in self.axes.iter().rev() {
            index = index.wrapping_add_signed(axis.stride * (position % axis.len.max(1)) as isize);
            position /= axis.len.max(1);
        }
        index
    }

    /// The whole tensor's coordinates of a position, as `[0, 12, 3]`.
    pub fn place(&self, position: usize) -> String {
        format!("{:?}", unravel(self.source_index(position), &self.whole_shape).as_slice())
    }

    fn stored_index(&self, position: usize) -> usize {
        if self.is_splat { 0 } else { self.source_index(position) }
    }

    /// The stored element at `position`, as a scalar.
    pub fn element(&self, position: usize) -> Result<Tensor> {
        self.elements.flat_slice(self.stored_index(position), &[])
    }

    /// The bytes of the string at `position`.
    pub fn string(&self, position: usize) -> Option<&bytes::Bytes> {
        self.elements.strings().ok()?.get(self.stored_index(position))
    }

    /// The exact text of the value at `position`, with a string cut to `max_chars`.
    pub fn text(&self, position: usize, max_chars: usize) -> String {
        match self.quantization {
            Some(_) => text::float(self.number(position), DType::F32),
            None => text::element_within(&self.elements, self.stored_index(position), max_chars),
        }
    }

    /// All values in nested brackets, if they fit `max_chars`.
    pub fn to_literal(&self, max_chars: usize) -> Option<String> {
        let is_repetitive = self.is_uniform() && self.len() > 1;
        let max_chars = if is_repetitive && max_chars < usize::MAX { max_chars.min(40) } else { max_chars };
        text::nested(&self.shape(), max_chars, &|position| self.text(position, max_chars.saturating_add(1)))
    }

    /// See `text::preview`.
    pub fn preview(&self, max_chars: usize) -> String {
        match self.to_literal(max_chars) {
            Some(whole) => whole,
            None if self.axes.is_empty() => self.text(0, max_chars),
            None if self.is_uniform() => format!("all {}", self.text(0, max_chars.saturating_sub(4))),
            None => text::first_values(self.len(), max_chars, &|position, room| self.text(position, room)),
        }
    }

    /// The scale and the zero point at `position`, if the view is dequantized.
    pub fn parameters_at(&self, position: usize) -> Option<(f64, i64)> {
        let parameters = self.quantization.as_ref()?.parameters(&self.whole_shape).ok()?;
        (position < self.len()).then(|| parameters(self.source_index(position)))
    }

    /// As `numbers`, for one position; NaN if there is none.
    pub fn number(&self, position: usize) -> f64 {
        self.numbers(position..position + 1).ok().and_then(|numbers| numbers.first().copied()).unwrap_or(f64::NAN)
    }

    /// The values at `positions` as real numbers: a complex number's magnitude, and a string's length.
    pub fn numbers(&self, positions: Range<usize>) -> Result<Vec<f64>> {
        let mut numbers = to_numbers(&self.stored(positions.clone())?)?;
        let Some(quantization) = &self.quantization else { return Ok(numbers) };
        let parameters = quantization.parameters(&self.whole_shape)?;
        let run = if self.is_contiguous() { quantization.run_length(&self.whole_shape) } else { 1 };
        let mut done = 0;
        while done < numbers.len() {
            let source = self.source_index(positions.start + done);
            let count = (run - source % run).min(numbers.len() - done);
            dequantize(&mut numbers[done..done + count], parameters(source));
            done += count;
        }
        Ok(numbers)
    }

    /// As `numbers`, for positions in any order.
    pub fn numbers_at(&self, positions: &[usize]) -> Result<Vec<f64>> {
        let sources: Vec<usize> = positions.iter().map(|&position| self.source_index(position)).collect();
        let mut numbers = to_numbers(&self.gather(sources.len(), &|index| sources[index])?)?;
        if let Some(quantization) = &self.quantization {
            let parameters = quantization.parameters(&self.whole_shape)?;
            for (number, source) in numbers.chunks_mut(1).zip(sources) {
                dequantize(number, parameters(source));
            }
        }
        Ok(numbers)
    }

    fn is_contiguous(&self) -> bool {
        let mut expected_stride = 1isize;
        for axis in self.axes.iter().rev() {
            if axis.len != 1 && axis.stride != expected_stride {
                return false;
            }
            expected_stride = expected_stride.saturating_mul(axis.len as isize);
        }
        true
    }

    /// The values at `positions`, as a vector of the view's type.
    pub fn values(&self, positions: Range<usize>) -> Result<Tensor> {
        match self.quantization {
            Some(_) => Tensor::vector(self.numbers(positions)?).cast(DType::F32),
            None => self.stored(positions),
        }
    }

    fn stored(&self, positions: Range<usize>) -> Result<Tensor> {
        ensure!(positions.end <= self.len(), "the elements {positions:?} lie outside the view");
        if !self.is_splat && !positions.is_empty() && self.is_contiguous() {
            return self.elements.flat_slice(self.offset + positions.start, &[positions.len()]);
        }
        self.gather(positions.len(), &|index| self.source_index(positions.start + index))
    }

    /// `count` stored elements, from the source indices that `source` gives.
    fn gather(&self, count: usize, source: &dyn Fn(usize) -> usize) -> Result<Tensor> {
        struct Gather<'a>(usize, &'a dyn Fn(usize) -> usize);
        impl Rearrange for Gather<'_> {
            fn run<T: Clone>(&self, inputs: &[&[T]]) -> Result<Vec<T>> {
                let elements = (0..self.0).map(|index| inputs[0].get(self.1(index)).cloned());
                elements.collect::<Option<_>>().context("the view lies outside its tensor")
            }
        }
        Tensor::rearrange(&[&self.elements], &[count], &Gather(count, if self.is_splat { &|_| 0 } else { source }))
    }

    /// The values as a tensor of their own, within the memory limit.
    pub fn to_tensor(&self) -> Result<Tensor> {
        if self.quantization.is_none() {
            return self.stored(0..self.len())?.reshaped(&self.shape());
        }
        let mut real = alloc::with_capacity(self.len())?;
        for positions in chunks(0..self.len(), 1 << 16) {
            real.extend(self.numbers(positions)?.into_iter().map(|value| value as f32));
        }
        Tensor::new(&self.shape(), real)
    }
}

fn to_numbers(stored: &Tensor) -> Result<Vec<f64>> {
    Ok(match stored.dtype() {
        DType::String => stored.strings()?.iter().map(|string| string.len() as f64).collect(),
        DType::C64 | DType::C128 => stored.values::<Complex64>()?.iter().map(|value| value.norm()).collect(),
        _ => stored.values::<f64>()?.into_owned(),
    })
}

/// Rounded to `f32`, which is what a run computes with.
fn dequantize(numbers: &mut [f64], (scale, zero_point): (f64, i64)) {
    for number in numbers {
        *number = f64::from(((*number - zero_point as f64) * scale) as f32);
    }
}

/// `range` in pieces of at most `size`.
pub fn chunks(range: Range<usize>, size: usize) -> impl Iterator<Item = Range<usize>> {
    range.clone().step_by(size).map(move |start| start..start.saturating_add(size).min(range.end))
}

/// The coordinates of a row-major index.
pub fn unravel(mut index: usize, shape: &[usize]) -> Dims {
    let mut coordinates = Dims::from_elem(0, shape.len());
    for (coordinate, &size) in coordinates.iter_mut().zip(shape).rev() {
        *coordinate = index % size.max(1);
        index /= size.max(1);
    }
    coordinates
}

/// The row-major index of `coordinates`.
pub fn ravel(coordinates: &[usize], shape: &[usize]) -> usize {
    coordinates.iter().zip(shape).fold(0, |index, (&coordinate, &size)| index * size + coordinate)
}
