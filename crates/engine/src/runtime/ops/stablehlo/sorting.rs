//! `sort` and `top_k`.

use anyhow::{Context, Result, ensure};

use super::body::{Body, each, only_operation};
use super::conversion::ordinals;
use super::elementwise;
use super::flow::operands;
use super::indexing::take_elements;
use crate::runtime::{Call, Op, OpTable, Outputs};
use tensorscope_core::model::Model;
use tensorscope_core::tensor::{DType, Dims, Tensor};
use tensorscope_kernels::math::{self, Comparison, Extreme};
use tensorscope_kernels::{array, window};

pub const OPS: OpTable = &[
    Op::new("sort", sort),
    Op::new("chlo.top_k", |call| top_k(call.input(0)?, call.attr("k")?, true)),
    Op::new("topk", |call| top_k(call.input(0)?, call.attr("k")?, call.attr_or("largest", true)?)),
];

pub fn top_k(input: &Tensor, count: usize, largest: bool) -> Result<Outputs> {
    let extreme = if largest { Extreme::Max } else { Extreme::Min };
    let (_, positions) = math::ranked(&totally_ordered(input)?, count, extreme)?;
    let axis = input.rank() - 1;
    Ok(Outputs::from_iter([array::gather(input, &positions, axis, axis)?, positions.cast(DType::I32)?]))
}

/// Keys whose usual order is the total order of `input`.
fn totally_ordered(input: &Tensor) -> Result<Tensor> {
    if input.dtype().is_float() { Tensor::new(input.shape(), ordinals(input)?) } else { Ok(input.clone()) }
}

/// The keys and whether they descend, if the comparator is just `<` or `>` of the first input.
fn simple_order(model: &Model, comparator: &Body, first: &Tensor) -> Option<(Tensor, bool)> {
    let node = only_operation(model, comparator.graph).filter(|node| node.op.name == "compare")?;
    let (comparison, is_total) = elementwise::comparison(node).ok()?;
    let is_simple = node.operands().eq(model[comparator.graph].inputs.iter().copied().take(2))
        && matches!(comparison, Comparison::Less | Comparison::Greater)
        && !first.dtype().is_complex();
    if !is_simple {
        return None;
    }
    let keys = if is_total { totally_ordered(first).ok()? } else { first.clone() };
    Some((keys, comparison == Comparison::Greater))
}

fn sort(call: &mut Call) -> Result<Outputs> {
    let inputs = operands(call, 0)?;
    let axis = array::axis(call.attr_or("dimension", -1)?, call.input(0)?.rank())?;
    Ok(sorted(call, &Body::of(call, 0, "comparator")?, &inputs, axis)?.into())
}

/// Sorts `inputs` together along `axis`, always stably.
pub fn sorted(call: &mut Call, comparator: &Body, inputs: &[Tensor], axis: usize) -> Result<Vec<Tensor>> {
    let shape = inputs.first().context("there is nothing to sort")?.shape();
    ensure!(axis < shape.len() && inputs.iter().all(|input| input.shape() == shape), "the inputs differ in shape");
    if shape.contains(&0) {
        return Ok(inputs.to_vec());
    }
    let mut swapped: Dims = (0..shape.len()).collect();
    swapped.swap(axis, shape.len() - 1);
    let rows = each(inputs, &|input| array::transpose(input, &swapped))?;
    if let Some((keys, descending)) = simple_order(call.model, comparator, &rows[0]) {
        let last = shape.len() - 1;
        let positions = math::argsort(&keys, last, descending)?;
        return each(&rows, &|rows| array::transpose(&array::gather(rows, &positions, last, last)?, &swapped));
    }
    let positions = window::sort_positions(rows[0].len() / shape[axis], shape[axis], &mut |left, right| {
        let pairs = take_elements(&rows, left)?.into_iter().zip(take_elements(&rows, right)?);
        let answers = comparator.apply(call, pairs.flat_map(<[Tensor; 2]>::from).collect())?;
        let flags = answers.first().context("the comparator gives no result")?.elements::<u8>()?;
        Ok(flags.iter().map(|&flag| flag != 0).collect())
    })?;
    each(&take_elements(&rows, &positions)?, &|sorted| array::transpose(&sorted.reshaped(rows[0].shape())?, &swapped))
}
