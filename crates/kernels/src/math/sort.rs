//! Order: sorting, the largest elements, and searching. Positions come as `i64`.

use anyhow::{Result, bail, ensure};

use super::binary::common_dtype;
use super::compare::total_order_key;
use crate::array::{build, gather, split_at_axis, transpose};
use tensorscope_core::tensor::{DType, Dims, Tensor, alloc};

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Extreme {
    Min,
    Max,
}

/// Integers that sort as the elements do, with both zeros equal and NaN given the key `nan`.
fn keys(input: &Tensor, nan: i64) -> Result<Vec<i64>> {
    // Adding zero turns -0.0 into 0.0.
    let float_key = |value: f64| if value.is_nan() { nan } else { total_order_key(value + 0.0) };
    match input.dtype() {
        DType::F32 => alloc::collect(input.elements::<f32>()?.iter().map(|&value| float_key(value.into()))),
        DType::U64 => alloc::collect(input.elements::<u64>()?.iter().map(|&value| value as i64 ^ i64::MIN)),
        dtype if dtype.is_float() => alloc::collect(input.values::<f64>()?.iter().copied().map(float_key)),
        dtype if dtype.is_integer() || dtype == DType::Bool => Ok(input.values()?.into_owned()),
        dtype => bail!("{dtype} elements have no order"),
    }
}

/// The position of the first least or greatest element along `axis`, which is dropped.
/// NaN counts as the infinity at the other end.
pub fn arg_extreme(extreme: Extreme, input: &Tensor, axis: usize) -> Result<Tensor> {
    let [outer, size, inner] = split_at_axis(input.shape(), axis)?;
    ensure!(size > 0, "the axis {axis} of {} is empty", input.summary());
    // Inverting the bits reverses the order.
    let flip = if extreme == Extreme::Max { -1 } else { 0 };
    let keys = keys(input, total_order_key(f64::INFINITY) ^ flip)?;
    let positions = build(outer * inner, 1, 2 * size, &|start, out| {
        out.extend((start..start + out.remaining()).map(|at| {
            let lane = &keys[at / inner * size * inner + at % inner..];
            (0..size).min_by_key(|&index| lane[index * inner] ^ flip).unwrap_or(0) as i64
        }));
    })?;
    let mut shape = Dims::from_slice(input.shape());
    shape.remove(axis);
    Tensor::new(&shape, positions)
}

/// The positions of the first `count` elements of each last-axis row in a stable sort. NaN is the greatest.
fn leading_positions(input: &Tensor, count: usize, descending: bool) -> Result<Tensor> {
    let Some((&size, outer)) = input.shape().split_last() else { bail!("a scalar cannot be sorted") };
    ensure!(count <= size, "{count} elements cannot be taken from rows of {size}");
    let keys = keys(input, i64::MAX)?;
    let shape = [outer, &[count]].concat();
    // Inverting the bits reverses the order.
    let flip = if descending { -1 } else { 0 };
    let positions = build(shape.iter().product(), count, 16 * size / count.max(1), &|start, out| {
        let mut entries = Vec::new();
        for row in keys[start / count * size..].chunks_exact(size).take(out.remaining() / count) {
            entries.clear();
            entries.extend(row.iter().map(|key| key ^ flip).zip(0i64..));
            entries.select_nth_unstable(count - 1);
            entries[..count].sort_unstable();
            out.extend(entries[..count].iter().map(|&(_, position)| position));
        }
    })?;
    Tensor::new(&shape, positions)
}

/// The `count` greatest elements along the last axis in descending order, and their positions.
pub fn top_k(input: &Tensor, count: usize) -> Result<(Tensor, Tensor)> {
    ranked(input, count, Extreme::Max)
}

/// The `count` elements along the last axis that are nearest to `extreme`, in order, and their positions.
pub fn ranked(input: &Tensor, count: usize, extreme: Extreme) -> Result<(Tensor, Tensor)> {
    let positions = leading_positions(input, count, extreme == Extreme::Max)?;
    Ok((gather(input, &positions, input.rank() - 1, input.rank() - 1)?, positions))
}

/// The positions along `axis` that sort it stably.
pub fn argsort(input: &Tensor, axis: usize, descending: bool) -> Result<Tensor> {
    let sizes = split_at_axis(input.shape(), axis)?;
    let rows = transpose(&input.reshaped(&sizes)?, &[0, 2, 1])?;
    transpose(&leading_positions(&rows, sizes[1], descending)?, &[0, 2, 1])?.reshaped(input.shape())
}

/// Where each row of `values` would go in the same row of `sorted`: before its equals, or after them.
pub fn search_sorted(sorted: &Tensor, values: &Tensor, after_equals: bool) -> Result<Tensor> {
    common_dtype(sorted, values)?;
    let [rows, size] = sorted.dims()?;
    let [value_rows, count] = values.dims()?;
    ensure!(rows == value_rows, "{} and {} have different numbers of rows", sorted.summary(), values.summary());
    // No comparison with NaN holds, so a search for it runs to one end.
    let sorted = keys(sorted, i64::MAX)?;
    let wanted = keys(values, if after_equals { i64::MAX } else { i64::MIN })?;
    let position = |(at, &value): (usize, &i64)| {
        sorted[at / count * size..][..size].partition_point(|&key| key < value || (after_equals && key == value)) as i64
    };
    Tensor::new(values.shape(), alloc::collect(wanted.iter().enumerate().map(position))?)
}

/// For each element, how many of the ascending `boundaries` it reaches, as `i32`.
pub fn bucketize(input: &Tensor, boundaries: &[f64]) -> Result<Tensor> {
    ensure!(boundaries.is_sorted(), "the boundaries are not in ascending order");
    // An integer is compared with the boundaries in their own type.
    let values = input.cast(if input.dtype() == DType::F64 { DType::F64 } else { DType::F32 })?.cast(DType::F64)?;
    let boundaries = Tensor::new(&[1, boundaries.len()], boundaries.to_vec())?;
    search_sorted(&boundaries, &values.reshaped(&[1, input.len()])?, true)?.cast(DType::I32)?.reshaped(input.shape())
}
