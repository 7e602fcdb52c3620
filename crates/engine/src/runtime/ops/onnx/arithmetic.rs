//! Short names for the kernels from which the compound operators are put together.

pub fn add(left: &Tensor, right: &Tensor) -> Result<Tensor> {
    math::binary(Binary::Add, left, right)
}

pub fn sub(left: &Tensor, right: &Tensor) -> Result<Tensor> {
    math::binary(Binary::Sub, left, right)
}

pub fn mul(left: &Tensor, right: &Tensor) -> Result<Tensor> {
    math::binary(Binary::Mul, left, right)
}

pub fn div(left: &Tensor, right: &Tensor) -> Result<Tensor> {
    math::binary(Binary::Div, left, right)
}

/// A scalar of the type of `like`.
pub fn number(value: f64, like: &Tensor) -> Result<Tensor> {
    Tensor::scalar(value).cast(like.dtype())
}

pub fn scaled(input: &Tensor, factor: f64) -> Result<Tensor> {
    if factor == 1.0 {
        Ok(input.clone())
    } else if input.dtype().is_float() {
        mul(input, &number(factor, input)?)
    } else {
        mul(&input.cast(DType::F64)?, &Tensor::scalar(factor))?.cast(input.dtype())
    }
}

pub fn shifted(input: &Tensor, amount: f64) -> Result<Tensor> {
    add(input, &number(amount, input)?)
}

/// The bias may be absent, or of a narrower type.
pub fn biased(input: Tensor, bias: Option<&Tensor>) -> Result<Tensor> {
    match bias {
        Some(bias) => add(&input, &bias.cast(input.dtype())?),
        None => Ok(input),
    }
}

/// Narrow floats as `f32`, so that an operator of several steps rounds only once.
pub fn widened(input: &Tensor) -> Result<Tensor> {
    if input.dtype().is_float() && input.dtype() != DType::F64 { input.cast(DType::F32) } else { Ok(input.clone()) }
}

/// For the rare functions that have no kernel.
pub fn map_elements(input: &Tensor, function: impl Fn(f64) -> f64) -> Result<Tensor> {
    let results = alloc::collect(input.values::<f64>()?.iter().map(|&value| function(value)))?;
    Tensor::new(input.shape(), results)?.cast(input.dtype())
}

pub fn move_axis(input: &Tensor, from: usize, to: usize) -> Result<Tensor> {
    ensure!(from.max(to) < input.rank(), "{} has no axis {}", input.summary(), from.max(to));
    let mut order: Vec<usize> = (0..input.rank()).filter(|&axis| axis != from).collect();
    order.insert(to, from);
    array::transpose(input, &order)
}

/// Runs `work`, which acts along the last axis, along `axis`.
pub fn along(input: &Tensor, axis: usize, work: impl FnOnce(&Tensor) -> Result<Tensor>) -> Result<Tensor> {
    let last = input.rank().saturating_sub(1);
    move_axis(&work(&move_axis(input, axis, last)?)?, last, axis)
}

/// The elements of `vector`, shaped to broadcast along `axis` of a tensor of `rank`.
pub fn on_axis(vector: &Tensor, axis: usize, rank: usize) -> Result<Tensor> {
    ensure!(axis < rank, "the axis {axis} is out of range for rank {rank}");
    let mut shape = vec![1; rank - axis];
    shape[0] = vector.len();
    vector.reshaped(&shape)
}

/// `count` positions along `axis`, from `start` on.
pub fn narrowed(input: &Tensor, axis: usize, start: usize, count: usize) -> Result<Tensor> {
    let [_, size, _] = array::split_at_axis(input.shape(), axis)?;
    ensure!(
        start.saturating_add(count) <= size,
        "{} has no {count} positions from {start} on axis {axis}",
        input.summary()
    );
    let mut view = View::of(input.shape());
    view.narrow(axis, start, count, 1);
    view.read(input)
}

/// `count` positions along `axis`, each read from where `source` says.
pub fn remapped(input: &Tensor, axis: usize, count: usize, source: impl Fn(usize) -> i64) -> Result<Tensor> {
    array::gather(input, &Tensor::vector(alloc::collect((0..count).map(source))?), axis, 0)
}

use anyhow::{Result, ensure};
use tensorscope_core::tensor::{DType, Tensor, alloc};
use tensorscope_kernels::array::{self, View};
use tensorscope_kernels::math::{self, Binary};
