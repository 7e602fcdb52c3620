//! Operators that move elements, with the forms that take their sizes from operands.

use anyhow::{Context, Result, ensure};

use super::attributes::{declared_shape, list};
use super::conversion::{convert, stored_result};
use crate::runtime::role::{Axes, Operands};
use crate::runtime::shape::{Inferred, Site};
use crate::runtime::{Call, Op, OpTable, Outputs, Role, one};
use tensorscope_core::tensor::{DType, Dims, Tensor};
use tensorscope_kernels::array::{self, Padding};

pub const OPS: OpTable = &[
    Op::new("broadcast", |call| {
        let input = call.input(0)?;
        one(array::broadcast_to(input, &[&list(call, "broadcast_sizes")?, input.shape()].concat())?)
    })
    .role(Role::Broadcast),
    Op::new("broadcast_in_dim", broadcast_in_dim).role(Role::Broadcast),
    Op::new("dynamic_broadcast_in_dim", |call| {
        one(array::broadcast_in_dim(call.input(0)?, &call.input(1)?.sizes()?, &list(call, "broadcast_dimensions")?)?)
    })
    .role(Role::Broadcast),
    Op::new("reshape", reshape).role(Role::Reshape),
    Op::new("dynamic_reshape", |call| one(array::reshape(call.input(0)?, &call.input(1)?.integers()?)?))
        .role(Role::Reshape),
    Op::new("chlo.dynamic_reshape", |call| one(array::reshape(call.input(0)?, &call.input(1)?.integers()?)?))
        .role(Role::Reshape),
    Op::new("transpose", |call| one(array::transpose(call.input(0)?, &list(call, "permutation")?)?))
        .role(Role::Permutation(None))
        .view(permutation),
    Op::new("reverse", |call| one(array::reverse(call.input(0)?, &list(call, "dimensions")?)?))
        .role(Role::Move(Operands::One(0))),
    Op::new("concatenate", concatenate).role(Role::Move(Operands::All)),
    Op::new("slice", |call| {
        let [start, limit, strides] = ["start_indices", "limit_indices", "strides"].map(|key| list(call, key));
        one(array::slice_with_steps(call.input(0)?, &start?, &limit?, &strides?)?)
    })
    .role(Role::Move(Operands::One(0))),
    Op::new("real_dynamic_slice", |call| {
        let [input, start, limit, strides] = call.inputs()?;
        one(array::slice_with_steps(input, &start.sizes()?, &limit.sizes()?, &strides.sizes()?)?)
    })
    .role(Role::Move(Operands::One(0))),
    Op::new("dynamic_slice", |call| {
        let sizes = list(call, "slice_sizes")?;
        one(array::slice(call.input(0)?, &clamped_start(call, 1, &sizes)?, &sizes)?)
    })
    .role(Role::Move(Operands::One(0))),
    Op::new("dynamic_update_slice", dynamic_update_slice),
    Op::new("pad", |call| {
        let [low, high] = ["edge_padding_low", "edge_padding_high"].map(|key| call.attr_or(key, Vec::<i64>::new()));
        pad(call, &low?, &high?, &list(call, "interior_padding")?)
    })
    .role(Role::Pad),
    Op::new("dynamic_pad", |call| {
        let [_, _, low, high, interior] = call.inputs()?;
        pad(call, &low.integers()?, &high.integers()?, &interior.sizes()?)
    })
    .role(Role::Pad),
    Op::new("iota", |call| iota(call, &declared_shape(call, 0)?)),
    Op::new("dynamic_iota", |call| iota(call, &call.input(0)?.sizes()?)),
    Op::new("get_dimension_size", |call| dimension_size(call, call.attr("dimension")?)),
    Op::new("set_dimension_size", set_dimension_size),
];

fn broadcast_in_dim(call: &mut Call) -> Result<Outputs> {
    let input = call.input(0)?;
    let axes = list(call, "broadcast_dimensions")?;
    let ty = call.output_type(0)?;
    // A bounded size is written as unknown, and is the operand's.
    let size = |(axis, size): (usize, &Option<usize>)| {
        size.or_else(|| input.shape().get(axes.iter().position(|&mapped| mapped == axis)?).copied())
    };
    let shape = ty.shape.dims().and_then(|dims| dims.iter().enumerate().map(size).collect::<Option<Dims>>());
    let shape = shape.with_context(|| format!("the result's type {ty} does not give its shape"))?;
    one(array::broadcast_in_dim(input, &shape, &axes)?)
}

fn reshape(call: &mut Call) -> Result<Outputs> {
    let dims = call.output_type(0)?.shape.dims().context("the result's type does not give its rank")?;
    let sizes = dims.iter().map(|size| size.map_or(Ok(-1), i64::try_from)).collect::<Result<Vec<_>, _>>()?;
    one(array::reshape(call.input(0)?, &sizes)?)
}

fn concatenate(call: &mut Call) -> Result<Outputs> {
    let ty = call.output_type(0)?;
    let part = |index| convert(call.input(index)?, call.input_quantization(index), ty);
    let parts = (0..call.input_count()).map(part).collect::<Result<Vec<_>>>()?;
    one(array::concat(&parts.iter().collect::<Vec<_>>(), call.attr("dimension")?)?)
}

pub fn dynamic_update_slice(call: &mut Call) -> Result<Outputs> {
    let [input, update] = call.inputs()?;
    one(array::update_slice(input, update, &clamped_start(call, 2, update.shape())?)?)
}

/// The start that the operands from `first` on give, moved so that a slice of `sizes` lies within operand 0.
fn clamped_start(call: &Call, first: usize, sizes: &[usize]) -> Result<Dims> {
    let input = call.input(0)?;
    let mut start = Vec::new();
    for index in call.inputs_from(first)? {
        let is_unsigned = index.dtype() == DType::U64;
        start.extend(index.integers()?.iter().map(|&at| if is_unsigned { at as u64 } else { at.max(0) as u64 }));
    }
    ensure!(
        [start.len(), sizes.len()] == [input.rank(); 2],
        "{} start indices and the sizes {sizes:?} do not suit {}",
        start.len(),
        input.summary()
    );
    let clamp = |axis: usize| start[axis].min(input.shape()[axis].saturating_sub(sizes[axis]) as u64) as usize;
    Ok((0..input.rank()).map(clamp).collect())
}

fn pad(call: &Call, low: &[i64], high: &[i64], interior: &[usize]) -> Result<Outputs> {
    ensure!(low.len() == high.len() && low.len() == interior.len(), "the three lists of padding differ in length");
    let padding = |axis: usize| Padding { low: low[axis], high: high[axis], interior: interior[axis] };
    one(array::pad(call.input(0)?, Some(call.input(1)?), &(0..low.len()).map(padding).collect::<Vec<_>>())?)
}

fn iota(call: &Call, shape: &[usize]) -> Result<Outputs> {
    let dtype = if call.output_quantization(0).is_some() { DType::F32 } else { call.output_dtype(0)? };
    stored_result(call, array::iota(dtype, shape, call.attr("iota_dimension")?)?)
}

pub fn dimension_size(call: &Call, axis: i64) -> Result<Outputs> {
    let shape = call.input(0)?.shape();
    one(array::index_tensor(&[shape[array::checked_index(axis, shape.len())?]], &[], call.output_dtype(0)?)?)
}

/// A tensor with a bounded size is held at its true size.
fn set_dimension_size(call: &mut Call) -> Result<Outputs> {
    let [input, size]: [&Tensor; 2] = call.inputs()?;
    let mut sizes = vec![-1; input.rank()];
    sizes[array::checked_index(call.attr("dimension")?, input.rank())?] = size.item::<i64>()?.max(0);
    one(array::slice_signed(input, &vec![0; input.rank()], &sizes)?)
}

fn permutation(site: &Site) -> Inferred<Role> {
    Ok(Role::Permutation(Axes::new(site.attr::<Vec<usize>>("permutation")?)))
}
