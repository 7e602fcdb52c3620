//! Reductions over the slices that share a segment number.

use anyhow::{Result, ensure};

use super::{Binary, Reduction, accumulate, binary, identity};
use crate::array::{checked_index, fill, select, take_rows};
use tensorscope_core::tensor::{DType, Tensor, alloc};

/// How many segments a vector of ascending numbers makes.
pub fn sorted_segment_count(ids: &Tensor) -> Result<usize> {
    ids.dims::<1>()?;
    let ids = ids.sizes()?;
    ensure!(ids.is_sorted(), "the segment numbers are not in ascending order");
    Ok(ids.last().map_or(0, |last| last + 1))
}

/// Reduces the slices of `data` into `count` segments. `ids` has the shape of the first axes of `data`, and a slice
/// whose number is negative is dropped. A segment that gets nothing holds `empty`, or else the reduction's identity.
pub fn segment(
    reduction: Reduction,
    data: &Tensor,
    ids: &Tensor,
    count: usize,
    empty: Option<&Tensor>,
) -> Result<Tensor> {
    ensure!(data.shape().starts_with(ids.shape()), "{} does not suit the segments {}", data.summary(), ids.summary());
    let slice = &data.shape()[ids.rank()..];
    let function = reduction.combining();
    let length: usize = slice.iter().product();
    let base = fill(&identity(function, data.dtype())?, &[&[count], slice].concat())?;
    let mut kept = Vec::new();
    let mut starts = Vec::new();
    let mut sizes = alloc::filled(&[count], 0i64)?;
    for (row, &id) in ids.integers()?.iter().enumerate().filter(|&(_, &id)| id >= 0) {
        let id = checked_index(id, count)?;
        kept.push(row);
        starts.push(id * length);
        sizes[id] += 1;
    }
    let rows =
        if kept.len() == ids.len() { data.clone() } else { take_rows(&data.reshaped(&[ids.len(), length])?, &kept)? };
    let mut totals = accumulate(function, &base, &rows, length, &starts)?;

    // One number for each segment, in a shape that broadcasts over its slice.
    let column = [vec![count], vec![1; slice.len()]].concat();
    if reduction == Reduction::Mean {
        let divisors = Tensor::new(&column, sizes.iter().map(|&size| size.max(1)).collect())?;
        totals = binary(Binary::Div, &totals, &divisors.cast(data.dtype())?)?;
    }
    match empty {
        Some(empty) => select(&Tensor::new(&column, sizes)?.cast(DType::Bool)?, &totals, empty),
        None => Ok(totals),
    }
}
