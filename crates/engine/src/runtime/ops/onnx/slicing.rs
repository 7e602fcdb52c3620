//! Taking, padding and masking rectangular regions.

pub const OPS: OpTable = &[
    Op::new("CenterCropPad", center_crop_pad).role(Role::Pad).shape(same_rank),
    Op::new("Pad", pad).view(pad_role).shape(pad_shape),
    Op::new("Slice", slice).role(MOVE).shape(slice_shape),
    Op::new("Trilu", triangle).shape(unchanged),
];

/// The rule of an operator whose sizes only a run tells.
pub fn same_rank(site: &Site) -> Inferred {
    ranked(vec![None; site.rank(0)?])
}

/// The axes that a list names, or else the first `count`.
pub fn chosen_axes(listed: Option<Vec<i64>>, count: usize, rank: usize) -> Result<Vec<usize>> {
    let listed = listed.unwrap_or_else(|| (0..count as i64).collect());
    ensure!(listed.len() == count, "expected {count} axes, got {listed:?}");
    let axes = array::axes(&listed, rank)?;
    ensure!((0..count).all(|index| !axes[..index].contains(&axes[index])), "the axes {listed:?} repeat");
    Ok(axes)
}

fn center_crop_pad(call: &mut Call) -> Result<Outputs> {
    let [input, sizes] = call.inputs()?;
    let axes = chosen_axes(call.optional_attr("axes")?, sizes.len(), input.rank())?;
    let mut paddings = vec![array::Padding::default(); input.rank()];
    for (axis, size) in axes.into_iter().zip(sizes.sizes()?) {
        let added = size as i64 - input.shape()[axis] as i64;
        paddings[axis] = array::Padding { low: added / 2, high: added - added / 2, interior: 0 };
    }
    one(array::pad(input, None, &paddings)?)
}

/// `amounts` lists what goes before each of the axes, and then what goes after.
fn paddings(amounts: &[i64], axes: Option<Vec<i64>>, rank: usize) -> Result<Vec<array::Padding>> {
    let count = axes.as_ref().map_or(rank, Vec::len);
    ensure!(amounts.len() == 2 * count, "the paddings {amounts:?} do not suit {count} axes");
    let mut paddings = vec![array::Padding::default(); rank];
    for (index, axis) in chosen_axes(axes, count, rank)?.into_iter().enumerate() {
        paddings[axis] = array::Padding { low: amounts[index], high: amounts[count + index], interior: 0 };
    }
    Ok(paddings)
}

fn pad(call: &mut Call) -> Result<Outputs> {
    let input = call.input(0)?;
    let amounts = ints_of(call, "pads", 1)?.context("the paddings are missing")?;
    let paddings = paddings(&amounts, ints_of(call, "axes", 3)?, input.rank())?;
    let source: fn(i64, i64) -> i64 = match call.attr_or("mode", "constant")? {
        "constant" => {
            let from_attr = call.optional_attr("value")?.map(|value| number(value, input)).transpose()?;
            let value = call.optional_input(2).filter(|value| !value.is_empty()).or(from_attr.as_ref());
            return one(array::pad(input, value, &paddings)?);
        }
        "edge" => |index, size| index.clamp(0, size - 1),
        "wrap" => i64::rem_euclid,
        "reflect" => |index, size| size - 1 - (index.rem_euclid((2 * size - 2).max(1)) - (size - 1)).abs(),
        other => bail!("the mode {other:?} is unknown"),
    };
    let crops =
        paddings.iter().map(|edges| array::Padding { low: edges.low.min(0), high: edges.high.min(0), interior: 0 });
    let mut result = array::pad(input, None, &crops.collect::<Vec<_>>())?;
    for (axis, edges) in paddings.iter().enumerate().filter(|(_, edges)| edges.low > 0 || edges.high > 0) {
        let size = result.shape()[axis] as i64;
        ensure!(size > 0, "the empty axis {axis} has nothing to pad with");
        let low = edges.low.max(0);
        let count = size.saturating_add(low).saturating_add(edges.high.max(0)) as usize;
        result = remapped(&result, axis, count, |index| source(index as i64 - low, size))?;
    }
    one(result)
}

fn pad_role(site: &Site) -> Inferred<Role> {
    Ok(if site.attr_or("mode", "constant")? == "constant" { Role::Pad } else { MOVE })
}

fn pad_shape(site: &Site) -> Inferred {
    let dims = site.dims(0)?;
    let (Ok(Some(amounts)), Ok(axes)) = (known_ints_of(site, "pads", 1), known_ints_of(site, "axes", 3)) else {
        return same_rank(site);
    };
    let padded = |(size, edges): (&Dim, array::Padding)| {
        size.as_ref()?.checked_add_signed(edges.low.checked_add(edges.high)? as isize)
    };
    ranked(dims.iter().zip(paddings(&amounts, axes, dims.len())?).map(padded))
}

/// The first position and the number of positions that a slice takes of `size`.
fn extent(size: usize, start: i64, end: i64, step: i64) -> Result<(usize, usize)> {
    ensure!(step != 0, "a step is 0");
    if size == 0 {
        return Ok((0, 0));
    }
    let size = size as i64;
    let [start, end] = [start, end].map(|position| if position < 0 { position + size } else { position });
    let first = start.clamp(0, if step > 0 { size } else { size - 1 });
    let distance = if step > 0 { end.clamp(0, size) - first } else { first - end.clamp(-1, size - 1) };
    let count = (distance.max(0) as u64).div_ceil(step.unsigned_abs()) as usize;
    Ok((if count == 0 { 0 } else { first as usize }, count))
}

fn slice(call: &mut Call) -> Result<Outputs> {
    let input = call.input(0)?;
    let starts = ints_of(call, "starts", 1)?.context("the starts are missing")?;
    let ends = ints_of(call, "ends", 2)?.context("the ends are missing")?;
    let steps = ints_of(call, "steps", 4)?.unwrap_or_else(|| vec![1; starts.len()]);
    ensure!([ends.len(), steps.len()] == [starts.len(); 2], "{starts:?}, {ends:?} and {steps:?} differ in length");
    let mut view = View::of(input.shape());
    for (index, axis) in chosen_axes(ints_of(call, "axes", 3)?, starts.len(), input.rank())?.into_iter().enumerate() {
        let (first, count) = extent(input.shape()[axis], starts[index], ends[index], steps[index])?;
        view.narrow(axis, first, count, if count > 1 { steps[index] } else { 1 });
    }
    one(view.read(input)?)
}

fn slice_shape(site: &Site) -> Inferred {
    let mut dims = site.dims(0)?.to_vec();
    let entries = |key: &str, index: usize| {
        if site.has_input(index) {
            site.partial_ints(index)
        } else {
            Ok(site.attr::<Vec<i64>>(key)?.into_iter().map(Some).collect())
        }
    };
    let (Ok(starts), Ok(ends), Ok(axes)) = (entries("starts", 1), entries("ends", 2), known_ints_of(site, "axes", 3))
    else {
        return same_rank(site);
    };
    let steps = if site.has_input(4) { site.partial_ints(4)? } else { vec![Some(1); starts.len()] };
    for (index, axis) in chosen_axes(axes, starts.len(), dims.len())?.into_iter().enumerate() {
        dims[axis] = match (dims[axis], starts[index], ends.get(index), steps.get(index)) {
            (Some(size), Some(start), Some(&Some(end)), Some(&Some(step))) => Some(extent(size, start, end, step)?.1),
            _ => None,
        };
    }
    ranked(dims)
}

/// Where a matrix's column less its row stands in `comparison` to `diagonal`.
pub fn diagonal_mask(rows: usize, columns: usize, comparison: Comparison, diagonal: i64) -> Result<Tensor> {
    let distances = sub(&array::iota(DType::I64, &[1, columns], 1)?, &array::iota(DType::I64, &[rows, 1], 0)?)?;
    math::compare(comparison, &distances, &Tensor::scalar(diagonal))
}

fn triangle(call: &mut Call) -> Result<Outputs> {
    let input = call.input(0)?;
    let &[.., rows, columns] = input.shape() else { bail!("expected matrices, got {}", input.summary()) };
    let diagonal = call.optional_input(1).map_or(Ok(0), Tensor::item)?;
    let side = if call.attr_or("upper", true)? { Comparison::GreaterEqual } else { Comparison::LessEqual };
    one(array::select(&diagonal_mask(rows, columns, side, diagonal)?, input, &Tensor::zeros(input.dtype(), &[])?)?)
}

use anyhow::{Context, Result, bail, ensure};
use tensorscope_core::tensor::{DType, Tensor};
use tensorscope_kernels::array::{self, View};
use tensorscope_kernels::math::{self, Comparison};

use super::arithmetic::{number, remapped, sub};
use super::layout::MOVE;
use super::operands::{ints_of, known_ints_of};
use crate::runtime::shape::{Dim, Inferred, Site, ranked, unchanged};
use crate::runtime::{Call, Op, OpTable, Outputs, Role, one};
