//! Operators that read a shape, or change nothing else.

pub const OPS: OpTable = &[
    Op::new("Flatten", flatten).role(Role::Reshape).shape(|site| ranked(flattened(site.node, site.dims(0)?)?)),
    Op::new("Identity", |call| one(call.input(0)?.clone())).role(Role::Copy),
    Op::new("Reshape", reshape).role(Role::Reshape).shape(reshape_shape),
    Op::new("Shape", sizes).role(Role::Measure(Measure::Shape)).view(measured).shape(|_| ranked([None])).dtype(int64),
    Op::new("Size", |call| one(Tensor::scalar(call.input(0)?.len() as i64)))
        .role(Role::Measure(Measure::Size))
        .shape(scalars)
        .dtype(int64),
    Op::new("Squeeze", squeeze).role(Role::Reshape).shape(squeeze_shape),
    Op::new("Unsqueeze", unsqueeze).role(Role::Reshape).shape(unsqueeze_shape),
];

fn flattened(node: &Node, dims: &[Dim]) -> Result<Vec<Dim>> {
    let axis = attr_or(node, "axis", 1)?;
    let (rows, columns) =
        dims.split_at(if axis == dims.len() as i64 { dims.len() } else { array::axis(axis, dims.len())? });
    Ok(vec![shape::product(rows), shape::product(columns)])
}

fn flatten(call: &mut Call) -> Result<Outputs> {
    let input = call.input(0)?;
    one(input.reshaped(&fixed(flattened(call.node, &dims_of(input))?)?)?)
}

fn reshape(call: &mut Call) -> Result<Outputs> {
    let input = call.input(0)?;
    let mut sizes = ints_of(call, "shape", 1)?.context("the new shape is missing")?;
    if !call.attr_or("allowzero", false)? {
        for (axis, size) in sizes.iter_mut().enumerate().filter(|(_, size)| **size == 0) {
            *size =
                *input.shape().get(axis).with_context(|| format!("{} has no axis {axis} to keep", input.summary()))?
                    as i64;
        }
    }
    one(array::reshape(input, &sizes)?)
}

fn reshape_shape(site: &Site) -> Inferred {
    let sizes = site.partial_ints(1)?;
    let old = site.dims(0).ok();
    let zero_keeps = !site.attr_or("allowzero", false)?;
    let is_kept = |axis: usize| zero_keeps && sizes.get(axis) == Some(&Some(0));
    let mut dims: Vec<Dim> = Vec::new();
    for (axis, size) in sizes.iter().enumerate() {
        dims.push(if is_kept(axis) {
            old.and_then(|old| *old.get(axis)?)
        } else {
            size.and_then(|size| size.try_into().ok())
        });
    }
    if let Some(open) = sizes.iter().position(|&size| size == Some(-1))
        && let Some(old) = old
    {
        // A size that is kept cancels out, known or not.
        let changed = |dims: &[Dim]| {
            let others: Vec<Dim> = (0..dims.len()).filter(|&axis| !is_kept(axis)).map(|axis| dims[axis]).collect();
            shape::product(&others)
        };
        dims[open] = Some(1);
        dims[open] = changed(old).zip(changed(&dims)).and_then(|(total, rest)| total.checked_div(rest));
    }
    ranked(dims)
}

fn measured_axes(node: &Node, rank: usize) -> Result<Range<usize>> {
    let rank = rank as i64;
    let position = |axis: i64| (if axis < 0 { axis + rank } else { axis }).clamp(0, rank) as usize;
    let start = position(attr_or(node, "start", 0)?);
    Ok(start..position(attr_or(node, "end", rank)?).max(start))
}

fn sizes(call: &mut Call) -> Result<Outputs> {
    let input = call.input(0)?;
    let sizes = &input.shape()[measured_axes(call.node, input.rank())?];
    one(array::index_tensor(sizes, &[sizes.len()], DType::I64)?)
}

fn measured(site: &Site) -> Inferred<Role> {
    let rank = site.rank(0)?;
    let axes = measured_axes(site.node, rank)?;
    Ok(Role::Measure(if axes.len() == rank { Measure::Shape } else { Measure::Sizes(axes.start, axes.end) }))
}

fn squeeze(call: &mut Call) -> Result<Outputs> {
    one(array::squeeze(call.input(0)?, &ints_of(call, "axes", 1)?.unwrap_or_default())?)
}

fn squeeze_shape(site: &Site) -> Inferred {
    let dims = site.dims(0)?;
    let dropped = array::axes(&known_ints_of(site, "axes", 1)?.unwrap_or_default(), dims.len())?;
    if dropped.is_empty() {
        let sizes = known(site.shape(0)?.to_fixed())?;
        return ranked(sizes.into_iter().filter(|&size| size != 1).map(Some));
    }
    ranked((0..dims.len()).filter(|axis| !dropped.contains(axis)).map(|axis| dims[axis]))
}

fn unsqueezed(dims: &[Dim], added: &[i64]) -> Result<Vec<Dim>> {
    let rank = dims.len() + added.len();
    ensure!(rank <= alloc::HIGHEST_RANK, "the rank {rank} is too high");
    let mut positions = array::axes(added, rank)?;
    positions.sort_unstable();
    ensure!(positions.is_sorted_by(|a, b| a < b), "the axes {added:?} repeat");
    let mut dims = dims.to_vec();
    for position in positions {
        dims.insert(position, Some(1));
    }
    Ok(dims)
}

fn unsqueeze(call: &mut Call) -> Result<Outputs> {
    let input = call.input(0)?;
    let added = ints_of(call, "axes", 1)?.context("the axes are missing")?;
    one(input.reshaped(&fixed(unsqueezed(&dims_of(input), &added)?)?)?)
}

fn unsqueeze_shape(site: &Site) -> Inferred {
    ranked(unsqueezed(site.dims(0)?, &known(known_ints_of(site, "axes", 1)?)?)?)
}

use std::ops::Range;

use anyhow::{Context, Result, ensure};
use tensorscope_core::model::Node;
use tensorscope_core::tensor::{DType, Tensor, alloc};
use tensorscope_kernels::array;

use super::operands::{attr_or, dims_of, fixed, int64, ints_of, known_ints_of};
use crate::runtime::role::Measure;
use crate::runtime::shape::{self, Dim, Inferred, Site, known, ranked, scalars};
use crate::runtime::{Call, Op, OpTable, Outputs, Role, one};
