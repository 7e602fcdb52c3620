//! Tensors made from a few numbers: counting sequences and one-hot rows.

use anyhow::{Result, bail, ensure};

use super::{Run, assemble, broadcast_in_dim, split_at_axis};
use tensorscope_core::tensor::{DType, Dims, Tensor, alloc};

/// Each element is its own position along `axis`.
pub fn iota(dtype: DType, shape: &[usize], axis: usize) -> Result<Tensor> {
    if alloc::element_count(shape)? == 0 {
        return Tensor::zeros(dtype, shape);
    }
    let [_, size, _] = split_at_axis(shape, axis)?;
    let counting = Tensor::vector(alloc::collect((0..size).map(|index| index as i64))?);
    broadcast_in_dim(&counting.cast(dtype)?, shape, &[axis])
}

/// From `start` towards `limit`, which is left out, in the type of `start`.
pub fn range(start: &Tensor, limit: &Tensor, delta: &Tensor) -> Result<Tensor> {
    let dtype = start.dtype();
    let first = start.item::<f64>()?;
    let last = limit.item::<f64>()?;
    let step = delta.item::<f64>()?;
    // Large integers that differ may be equal as floats.
    let order =
        if dtype.is_integer() { Some(start.item::<i64>()?.cmp(&limit.item()?)) } else { first.partial_cmp(&last) };
    ensure!(
        order.is_some_and(|order| (step > 0.0 && order.is_le()) || (step < 0.0 && order.is_ge())),
        "steps of {step} do not lead from {first} to {last}"
    );
    let values = if dtype.is_integer() {
        let first = start.item::<i64>()?;
        let last = limit.item::<i64>()?;
        let step = delta.item::<i64>()?;
        let count = last.abs_diff(first).div_ceil(step.unsigned_abs().max(1)) as usize;
        Tensor::vector(alloc::collect((0..count).map(|at| first.wrapping_add(step.wrapping_mul(at as i64))))?)
    } else if dtype == DType::F64 {
        let count = ((last - first) / step).ceil() as usize;
        Tensor::vector(alloc::collect((0..count).map(|at| first + step * at as f64))?)
    } else if dtype.is_float() {
        // The count depends on the rounding of this very type.
        let round = |value: f32| Tensor::scalar(value).cast(dtype)?.item::<f32>();
        let first = first as f32;
        let last = last as f32;
        let step = step as f32;
        let count = round(round(last - first)? / step)?.ceil() as usize;
        Tensor::vector(alloc::collect((0..count).map(|at| first + step * at as f32))?)
    } else {
        bail!("a range cannot have the type {dtype}")
    };
    values.cast(dtype)
}

/// Inserts an axis of size `depth` that holds `on` at each index and `off` elsewhere.
pub fn one_hot(indices: &Tensor, depth: usize, on: &Tensor, off: &Tensor, axis: usize) -> Result<Tensor> {
    ensure!(on.len() == 1 && off.len() == 1, "{} and {} must be single values", on.summary(), off.summary());
    ensure!(axis <= indices.rank(), "the axis {axis} is out of range for rank {}", indices.rank() + 1);
    let mut shape = Dims::from_slice(indices.shape());
    shape.insert(axis, depth);
    let inner: usize = indices.shape()[axis..].iter().product();
    let indices = indices.integers()?;
    if inner == 1 {
        return assemble(&[off, on], &shape, depth, &|row, emit| {
            let hot = usize::try_from(indices[row]).map_or(depth, |hot| hot.min(depth));
            emit(Run::Repeat { input: 0, at: 0, count: hot });
            if hot < depth {
                emit(Run::one(1, 0));
                emit(Run::Repeat { input: 0, at: 0, count: depth - hot - 1 });
            }
        });
    }
    assemble(&[off, on], &shape, inner, &|row, emit| {
        for &index in &indices[row / depth * inner..][..inner] {
            emit(Run::one(usize::from(index == (row % depth) as i64), 0));
        }
    })
}
