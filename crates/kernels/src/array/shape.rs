//! Axes, indices and the operations that change only a shape.

use anyhow::{Context, Result, bail, ensure};

use tensorscope_core::tensor::{DType, Dims, Tensor, alloc};

/// An axis that may count from the end.
pub fn axis(axis: i64, rank: usize) -> Result<usize> {
    let from_start = if axis < 0 { axis + rank as i64 } else { axis };
    ensure!((0..rank as i64).contains(&from_start), "the axis {axis} is out of range for rank {rank}");
    Ok(from_start as usize)
}

pub fn axes(axes: &[i64], rank: usize) -> Result<Vec<usize>> {
    axes.iter().map(|&one| axis(one, rank)).collect()
}

pub fn checked_index(index: i64, size: usize) -> Result<usize> {
    ensure!((0..size as i64).contains(&index), "the index {index} is not in [0, {size})");
    Ok(index as usize)
}

/// Row-major strides, in elements.
pub fn strides(shape: &[usize]) -> Dims {
    let mut strides = Dims::from_elem(1, shape.len());
    for axis in (1..shape.len()).rev() {
        strides[axis - 1] = strides[axis] * shape[axis];
    }
    strides
}

/// The number of elements before `axis`, along it, and after it.
pub fn split_at_axis(shape: &[usize], axis: usize) -> Result<[usize; 3]> {
    ensure!(axis < shape.len(), "the axis {axis} is out of range for rank {}", shape.len());
    Ok([shape[..axis].iter().product(), shape[axis], shape[axis + 1..].iter().product()])
}

/// Sizes or positions as a tensor of the integer type `dtype`, which must be able to hold them.
pub fn index_tensor(values: &[usize], shape: &[usize], dtype: DType) -> Result<Tensor> {
    let (_, greatest) = dtype.integer_range().with_context(|| format!("indices cannot have the type {dtype}"))?;
    if let Some(value) = values.iter().find(|&&value| value as i128 > greatest) {
        bail!("{value} does not fit in {dtype}");
    }
    Tensor::new(shape, alloc::collect(values.iter().map(|&value| value as i64))?)?.cast(dtype)
}

/// A shape of `count` elements, in which one size may be -1.
pub fn resolve_shape(sizes: &[i64], count: usize) -> Result<Dims> {
    ensure!(sizes.iter().all(|&size| size >= -1), "the shape {sizes:?} has a negative size");
    let mut unknown = (0..sizes.len()).filter(|&axis| sizes[axis] == -1);
    let mut shape: Dims = sizes.iter().map(|size| size.unsigned_abs() as usize).collect();
    if let Some(axis) = unknown.next() {
        ensure!(unknown.next().is_none(), "the shape {sizes:?} has more than one -1");
        shape[axis] = count.checked_div(alloc::element_count(&shape)?).unwrap_or(1);
    }
    ensure!(alloc::element_count(&shape)? == count, "{count} elements cannot take the shape {sizes:?}");
    Ok(shape)
}

/// One size may be -1. If the new shape also holds a zero, that size is found from the other sizes that are not zero.
pub fn reshape(input: &Tensor, sizes: &[i64]) -> Result<Tensor> {
    let mut shape = resolve_shape(sizes, input.len())?;
    if sizes.contains(&0)
        && let Some(unknown) = sizes.iter().position(|&size| size == -1)
    {
        let nonzero_product = |shape: &[usize]| shape.iter().filter(|&&size| size > 0).product::<usize>();
        shape[unknown] = nonzero_product(input.shape()) / nonzero_product(&shape);
    }
    input.reshaped(&shape)
}

/// Drops the given axes, or every axis of size 1 if none is given.
pub fn squeeze(input: &Tensor, dropped: &[i64]) -> Result<Tensor> {
    let dropped = axes(dropped, input.rank())?;
    let shape = input.shape();
    if let Some(&axis) = dropped.iter().find(|&&axis| shape[axis] != 1) {
        bail!("the axis {axis} cannot be squeezed: its size is {}, not 1", shape[axis]);
    }
    let kept = |axis: &usize| if dropped.is_empty() { shape[*axis] != 1 } else { !dropped.contains(axis) };
    input.reshaped(&(0..shape.len()).filter(kept).map(|axis| shape[axis]).collect::<Dims>())
}

pub fn expand_dims(input: &Tensor, position: i64) -> Result<Tensor> {
    let mut shape = Dims::from_slice(input.shape());
    shape.insert(axis(position, input.rank() + 1)?, 1);
    input.reshaped(&shape)
}

/// The same bytes as `dtype`. A narrower type adds a last axis, and a wider one takes it away.
pub fn bitcast(input: &Tensor, dtype: DType) -> Result<Tensor> {
    let from = input.dtype().bits();
    let to = dtype.bits();
    if dtype == input.dtype() {
        return Ok(input.clone());
    }
    let whole_bytes = |dtype: DType| dtype.bits() >= 8 || dtype == DType::Bool;
    if from == to && input.dtype().is_integer() && dtype.is_integer() {
        return input.cast(dtype);
    }
    ensure!(whole_bytes(input.dtype()) && whole_bytes(dtype), "{} cannot be read as {dtype}", input.dtype());
    let from = input.dtype().size();
    let to = dtype.size();
    let mut shape = Dims::from_slice(input.shape());
    if from > to {
        shape.push(from / to);
    } else if from < to {
        let last = to / from;
        ensure!(shape.pop() == Some(last), "{} needs a last axis of {last} to be read as {dtype}", input.summary());
    }
    Tensor::from_bytes(dtype, &shape, input.bytes()?.clone())
}
