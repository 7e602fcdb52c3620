//! Padding, cropping and rolling: each axis of the result reads the same axis of the input through a map.

use anyhow::{Context, Result, ensure};

use super::{Run, assemble, strides};
use tensorscope_core::tensor::{Dims, Tensor, alloc};

/// The elements added before, after and between those of one axis. A negative edge crops.
#[derive(Clone, Copy, Default, PartialEq, Debug)]
pub struct Padding {
    pub low: i64,
    pub high: i64,
    pub interior: usize,
}

impl From<[usize; 2]> for Padding {
    fn from(edges: [usize; 2]) -> Padding {
        let [low, high] = edges.map(|edge| edge.try_into().unwrap_or(i64::MAX));
        Padding { low, high, interior: 0 }
    }
}

#[derive(Clone, Copy, PartialEq, Debug)]
pub enum Mirror {
    /// The edge is not repeated: `c b | a b c`.
    Reflect,
    /// The edge is repeated: `b a | a b c`.
    Symmetric,
}

/// The rows of an integer matrix of two columns, none negative.
pub fn padding_pairs(paddings: &Tensor) -> Result<Vec<[usize; 2]>> {
    ensure!(matches!(paddings.shape(), [_, 2]), "expected paddings of shape [n, 2], got {}", paddings.summary());
    Ok(paddings.sizes()?.as_chunks().0.to_vec())
}

fn padded_shape(shape: &[usize], paddings: &[Padding]) -> Result<Dims> {
    ensure!(paddings.len() == shape.len(), "{} paddings do not suit rank {}", paddings.len(), shape.len());
    let mut padded = Dims::new();
    for (&size, padding) in shape.iter().zip(paddings) {
        let gaps = size.saturating_sub(1) as i128 * padding.interior.min(i64::MAX as usize) as i128;
        let total = size as i128 + gaps + i128::from(padding.low) + i128::from(padding.high);
        padded.push(
            usize::try_from(total).ok().with_context(|| format!("the padding turns a size of {size} into {total}"))?,
        );
    }
    Ok(padded)
}

/// Pads with the one element of `value`, or with zeros.
pub fn pad(input: &Tensor, value: Option<&Tensor>, paddings: &[Padding]) -> Result<Tensor> {
    let value = match value {
        Some(value) => value.clone(),
        None => Tensor::zeros(input.dtype(), &[])?,
    };
    ensure!(value.len() == 1, "expected one value to pad with, got {}", value.summary());
    remap(&[input, &value], &padded_shape(input.shape(), paddings)?, &|axis, index| {
        let shifted = index as i128 - i128::from(paddings[axis].low);
        let pitch = paddings[axis].interior as i128 + 1;
        // Wide division is slow, and most padding has no gaps.
        if pitch > 1 && shifted % pitch != 0 {
            return None;
        }
        let source = if pitch == 1 { shifted } else { shifted / pitch };
        usize::try_from(source).ok().filter(|&source| source < input.shape()[axis])
    })
}

pub fn mirror_pad(input: &Tensor, paddings: &[[usize; 2]], mode: Mirror) -> Result<Tensor> {
    let shape = padded_shape(input.shape(), &paddings.iter().map(|&edges| edges.into()).collect::<Vec<_>>())?;
    let skip = usize::from(mode == Mirror::Reflect);
    for (&[low, high], &size) in paddings.iter().zip(input.shape()) {
        ensure!(low.max(high) <= size.saturating_sub(skip), "an axis of size {size} cannot mirror {}", low.max(high));
    }
    remap(&[input], &shape, &|axis, index| {
        let low = paddings[axis][0];
        let size = input.shape()[axis];
        Some(match index.checked_sub(low) {
            None => low - index - 1 + skip,
            Some(inside) if inside < size => inside,
            Some(beyond) => size - 1 - skip - (beyond - size),
        })
    })
}

/// Moves the elements of each axis forward by its shift, wrapping around.
pub fn roll(input: &Tensor, shifts: &[i64]) -> Result<Tensor> {
    ensure!(shifts.len() == input.rank(), "{} shifts do not suit rank {}", shifts.len(), input.rank());
    remap(&[input], input.shape(), &|axis, index| {
        let size = input.shape()[axis];
        Some((index + size - shifts[axis].rem_euclid(size as i64) as usize) % size)
    })
}

/// `source(axis, index)` is the position along that axis of the first input, or `None` for the second input's element.
fn remap(inputs: &[&Tensor], shape: &[usize], source: &dyn Fn(usize, usize) -> Option<usize>) -> Result<Tensor> {
    let input = inputs[0];
    let count = alloc::element_count(shape)?;
    alloc::check(count, input.dtype().size())?;
    if count == 0 {
        return Tensor::zeros(input.dtype(), shape);
    }
    let map_of = |axis: usize| alloc::collect((0..shape[axis]).map(|index| source(axis, index)));
    let maps = (0..shape.len()).map(map_of).collect::<Result<Vec<_>>>()?;
    // The axes after the last one that changes are copied whole.
    let changes = |&axis: &usize| !maps[axis].iter().copied().eq((0..input.shape()[axis]).map(Some));
    let Some(last) = (0..shape.len()).rfind(changes) else { return Ok(input.clone()) };

    let steps = strides(input.shape());
    let inner = steps[last];
    let adjacent = |left: &Option<usize>, right: &Option<usize>| left.map(|index| index + 1) == *right;
    let stretches: Vec<_> = maps[last].chunk_by(adjacent).map(|stretch| (stretch[0], stretch.len() * inner)).collect();
    let row_length = shape[last] * inner;
    assemble(inputs, shape, row_length, &|mut row, emit| {
        let mut base = 0;
        for axis in (0..last).rev() {
            let Some(index) = maps[axis][row % shape[axis]] else {
                return emit(Run::Repeat { input: 1, at: 0, count: row_length });
            };
            base += index * steps[axis];
            row /= shape[axis];
        }
        for &(first, count) in &stretches {
            emit(match first {
                Some(first) => Run::Copy { input: 0, start: base + first * inner, count },
                None => Run::Repeat { input: 1, at: 0, count },
            });
        }
    })
}
