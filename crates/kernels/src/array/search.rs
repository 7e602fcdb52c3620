//! Results whose size depends on the values: the positions of nonzero elements, and distinct slices.

use anyhow::Result;
use bytes::Bytes;
use rustc_hash::FxHashMap;

use super::{gather, index_tensor, split_at_axis, strides, transpose};
use crate::math::{self, Binary, Unary};
use tensorscope_core::tensor::{DType, Tensor, alloc};

/// An `i64` matrix with the position of one nonzero element in each row.
pub fn nonzero(input: &Tensor) -> Result<Tensor> {
    let truth = input.cast(DType::Bool)?;
    let truth = truth.elements::<u8>()?;
    let steps = strides(input.shape());
    let shape = [truth.iter().filter(|&&flag| flag != 0).count(), input.rank()];
    let mut positions = alloc::with_capacity(alloc::element_count(&shape)?)?;
    for flat in (0..truth.len()).filter(|&flat| truth[flat] != 0) {
        positions.extend(steps.iter().zip(input.shape()).map(|(step, size)| (flat / step % size) as i64));
    }
    Tensor::new(&shape, positions)
}

/// For each slice along the first axis, bytes that are equal where the slices are. A slice with a NaN has none.
pub fn row_keys(input: &Tensor) -> Result<Vec<Option<Bytes>>> {
    let [_, rows, length] = split_at_axis(input.shape(), 0)?;
    let span = |row: usize| row * length..(row + 1) * length;
    if let Ok(strings) = input.strings() {
        let delimited = |text: &Bytes| text.len().to_le_bytes().into_iter().chain(text.clone());
        return alloc::collect((0..rows).map(|row| Some(strings[span(row)].iter().flat_map(delimited).collect())));
    }
    let mut canonical = input.clone();
    let mut nans = Tensor::zeros(DType::Bool, input.shape())?;
    if input.dtype().is_float() || input.dtype().is_complex() {
        // Adding zero turns -0.0 into 0.0.
        canonical = math::binary(Binary::Add, input, &Tensor::zeros(input.dtype(), &[])?)?;
        nans = math::unary(Unary::IsNan, input)?;
    }
    let bytes = canonical.bytes()?;
    let nans = nans.elements::<u8>()?;
    let width = length * input.dtype().size();
    alloc::collect(
        (0..rows).map(|row| (!nans[span(row)].contains(&1)).then(|| bytes.slice(row * width..(row + 1) * width))),
    )
}

pub struct Unique {
    /// The distinct slices, in order of first appearance.
    pub values: Tensor,
    /// For each slice of the input, its position in `values`.
    pub positions: Vec<usize>,
    pub counts: Vec<usize>,
}

pub fn unique(input: &Tensor, axis: usize) -> Result<Unique> {
    let slices = transpose(&input.reshaped(&split_at_axis(input.shape(), axis)?)?, &[1, 0, 2])?;
    let mut firsts = Vec::new();
    let mut positions = Vec::new();
    let mut counts = Vec::new();
    let mut seen = FxHashMap::default();
    for (index, key) in row_keys(&slices)?.into_iter().enumerate() {
        let position = match key {
            Some(key) => *seen.entry(key).or_insert(firsts.len()),
            None => firsts.len(),
        };
        if position == firsts.len() {
            firsts.push(index);
            counts.push(0);
        }
        counts[position] += 1;
        positions.push(position);
    }
    let values = gather(input, &index_tensor(&firsts, &[firsts.len()], DType::I64)?, axis, 0)?;
    Ok(Unique { values, positions, counts })
}
