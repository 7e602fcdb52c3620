//! Reading and writing at positions that a tensor gives. A negative index counts from the end.

pub const OPS: OpTable = &[
    Op::new("Compress", compress).role(MOVE).shape(compress_shape),
    Op::new("Gather", gather).role(GATHER).shape(gather_shape),
    Op::new("GatherElements", |call| one(gather_elements(call.input(0)?, call.input(1)?, call.attr_or("axis", 0)?)?))
        .role(GATHER)
        .shape(|site| single(site.shape(1)?.clone())),
    Op::new("GatherND", gather_nd).role(GATHER).shape(gather_nd_shape),
    Op::new("NonZero", nonzero).shape(|site| ranked([site.rank(0).ok().map(|rank| rank.max(1)), None])).dtype(int64),
    Op::new("Scatter", scatter_elements).shape(unchanged),
    Op::new("ScatterElements", scatter_elements).shape(unchanged),
    Op::new("ScatterND", scatter_nd).shape(unchanged),
    Op::new("TensorScatter", update_cache).shape(unchanged),
    Op::new("Unique", unique).dtype(data_then_int64),
];

pub const GATHER: Role = Role::Gather { table: 0, indices: 1 };

/// The indices go through `sizes` in turn. One that is out of range stays as it is, for the error.
pub fn from_start(indices: &Tensor, sizes: &[usize]) -> Result<Tensor> {
    let mut values = indices.integers()?.into_owned();
    for (index, &size) in values.iter_mut().zip(sizes.iter().cycle()) {
        if (-(size as i64)..0).contains(index) {
            *index += size as i64;
        }
    }
    Tensor::new(indices.shape(), values)
}

/// The input and the node's axis, or the flat input if the node names none.
fn input_and_axis(call: &Call) -> Result<(Tensor, usize)> {
    let input = call.input(0)?;
    match call.optional_attr("axis")? {
        Some(axis) => Ok((input.clone(), array::axis(axis, input.rank())?)),
        None => Ok((input.reshaped(&[input.len()])?, 0)),
    }
}

fn compress(call: &mut Call) -> Result<Outputs> {
    let (input, axis) = input_and_axis(call)?;
    let kept = array::nonzero(call.input(1)?)?;
    one(array::gather(&input, &kept.reshaped(&kept.shape()[..1])?, axis, 0)?)
}

fn compress_shape(site: &Site) -> Inferred {
    let Ok(axis) = site.attr("axis") else { return ranked([None]) };
    let mut dims = site.dims(0)?.to_vec();
    dims[array::axis(axis, site.rank(0)?)?] = None;
    ranked(dims)
}

fn gather(call: &mut Call) -> Result<Outputs> {
    let [table, indices] = call.inputs()?;
    let axis = axis_attr(call.node, 0, table.rank())?;
    let indices = from_start(indices, &[table.shape()[axis]])?;
    one(if axis == 0 { gather_rows(table, &indices)? } else { array::gather(table, &indices, axis, 0)? })
}

/// A few rows of an embedding are not worth a copy of the whole table.
pub fn gather_rows(table: &Tensor, indices: &Tensor) -> Result<Tensor> {
    let [_, rows, length] = array::split_at_axis(table.shape(), 0)?;
    if !table.is_copied_when_read() || !(1..rows).contains(&indices.len()) {
        return array::gather(table, indices, 0, 0);
    }
    let mut parts = Vec::new();
    for &index in indices.integers()?.iter() {
        parts.push(table.flat_slice(array::checked_index(index, rows)? * length, &[length])?);
    }
    array::concat(&parts.iter().collect::<Vec<_>>(), 0)?.reshaped(&[indices.shape(), &table.shape()[1..]].concat())
}

fn gather_shape(site: &Site) -> Inferred {
    let table = site.dims(0)?;
    let axis = axis_attr(site.node, 0, table.len())?;
    ranked([&table[..axis], site.dims(1)?, &table[axis + 1..]].concat())
}

/// For each index, the flat position in `data` that has its own coordinates, but the index itself along `axis`.
fn element_positions(data: &Tensor, indices: &Tensor, axis: i64) -> Result<Vec<usize>> {
    let axis = array::axis(axis, data.rank())?;
    let fits = |other: usize| other == axis || indices.shape()[other] <= data.shape()[other];
    ensure!(
        indices.rank() == data.rank() && (0..data.rank()).all(fits),
        "the indices {} do not suit {}",
        indices.summary(),
        data.summary()
    );
    let size = data.shape()[axis];
    let strides = array::strides(data.shape());
    let mut positions = alloc::with_capacity(indices.len())?;
    for (mut rest, &index) in from_start(indices, &[size])?.elements::<i64>()?.iter().enumerate() {
        let mut position = 0;
        for (other, &count) in indices.shape().iter().enumerate().rev() {
            position += strides[other] * if other == axis { array::checked_index(index, size)? } else { rest % count };
            rest /= count;
        }
        positions.push(position);
    }
    Ok(positions)
}

pub fn gather_elements(data: &Tensor, indices: &Tensor, axis: i64) -> Result<Tensor> {
    array::take_rows(&data.reshaped(&[data.len()])?, &element_positions(data, indices, axis)?)?
        .reshaped(indices.shape())
}

/// `indices` from the start of the axes of `data` that they address, of which `first` is the first.
fn index_vectors(data: &Tensor, indices: &Tensor, first: usize) -> Result<Tensor> {
    let sizes = indices.shape().last().and_then(|&depth| data.shape().get(first..)?.get(..depth));
    from_start(
        indices,
        sizes.with_context(|| format!("the indices {} do not suit {}", indices.summary(), data.summary()))?,
    )
}

fn gather_nd(call: &mut Call) -> Result<Outputs> {
    let [data, indices] = call.inputs()?;
    let batch_rank = call.attr_or("batch_dims", 0)?;
    let mut indices = index_vectors(data, indices, batch_rank)?;
    let last = indices.rank() - 1;
    ensure!(batch_rank <= last, "the indices {} have no {batch_rank} batch axes", indices.summary());
    let column = [&indices.shape()[..last], &[1]].concat();
    for axis in (0..batch_rank).rev() {
        indices = array::concat(&[&array::iota(DType::I64, &column, axis)?, &indices], last)?;
    }
    one(array::gather_nd(data, &indices)?)
}

fn gather_nd_shape(site: &Site) -> Inferred {
    let (&depth, outer) = known(site.dims(1)?.split_last())?;
    let addressed = known(shape::plus(depth, Some(site.attr_or("batch_dims", 0)?)))?;
    ranked([outer, known(site.dims(0)?.get(addressed..))?].concat())
}

fn nonzero(call: &mut Call) -> Result<Outputs> {
    let input = call.input(0)?;
    let input = if input.rank() == 0 { &input.reshaped(&[1])? } else { input };
    one(array::transpose(&array::nonzero(input)?, &[1, 0])?)
}

fn combining(call: &Call) -> Result<Option<Binary>> {
    let is_logical = call.input(0)?.dtype() == DType::Bool;
    Ok(Some(match call.attr_or("reduction", "none")? {
        "none" => return Ok(None),
        "add" | "max" if is_logical => Binary::Or,
        "mul" | "min" if is_logical => Binary::And,
        "add" => Binary::Add,
        "mul" => Binary::Mul,
        "max" => Binary::Max,
        "min" => Binary::Min,
        other => bail!("the reduction {other:?} is not supported"),
    }))
}

fn scatter_elements(call: &mut Call) -> Result<Outputs> {
    let [data, indices, updates] = call.inputs()?;
    ensure!(indices.shape() == updates.shape(), "{} and {} differ in shape", indices.summary(), updates.summary());
    let positions = element_positions(data, indices, call.attr_or("axis", 0)?)?;
    one(match combining(call)? {
        Some(function) => math::accumulate(function, data, updates, 1, &positions)?,
        None => array::overwrite(data, updates, 1, &positions)?,
    })
}

fn scatter_nd(call: &mut Call) -> Result<Outputs> {
    let [data, indices, updates] = call.inputs()?;
    // The kernel would take a lone index vector for a list of rows.
    let indices = array::expand_dims(&index_vectors(data, indices, 0)?, 0)?;
    one(array::scatter_nd(data, &indices, &array::expand_dims(updates, 0)?, combining(call)?)?)
}

fn update_cache(call: &mut Call) -> Result<Outputs> {
    let [cache, update] = call.inputs()?;
    let is_circular = match call.attr_or("mode", "linear")? {
        "linear" => false,
        "circular" => true,
        other => bail!("the mode {other:?} is unknown"),
    };
    let axis = axis_attr(call.node, -2, cache.rank())?;
    let [outer, capacity, inner] = array::split_at_axis(cache.shape(), axis)?;
    let [rows, count, length] = array::split_at_axis(update.shape(), axis)?;
    ensure!(
        axis > 0 && [rows, length] == [outer, inner] && count <= capacity,
        "{} does not fit in {}",
        update.summary(),
        cache.summary()
    );
    if update.is_empty() {
        return one(cache.clone());
    }
    let batch = cache.shape()[0];
    let offsets = call.optional_input(2).map_or_else(|| alloc::filled(&[batch], 0), Tensor::sizes)?;
    ensure!(offsets.len() == batch, "there are {} positions for a batch of {batch}", offsets.len());
    let mut starts = alloc::with_capacity(outer * count)?;
    for row in 0..outer {
        let offset = offsets[row / (outer / batch)];
        ensure!(is_circular || offset + count <= capacity, "{count} entries from {offset} on do not fit in {capacity}");
        starts.extend((0..count).map(|step| (row * capacity + (offset + step) % capacity) * inner));
    }
    one(array::overwrite(cache, update, inner, &starts)?)
}

fn unique(call: &mut Call) -> Result<Outputs> {
    let (input, axis) = input_and_axis(call)?;
    let found = array::unique(&input, axis)?;
    let count = found.counts.len();
    let mut order: Vec<usize> = (0..count).collect();
    if call.attr_or("sorted", true)? && !found.values.is_empty() {
        let rows = move_axis(&found.values, axis, 0)?;
        match rows.dtype() {
            DType::String => sort_rows(&mut order, rows.strings()?, Ord::cmp),
            DType::I64 => sort_rows(&mut order, rows.elements::<i64>()?, Ord::cmp),
            DType::U64 => sort_rows(&mut order, rows.elements::<u64>()?, Ord::cmp),
            _ => sort_rows(&mut order, &rows.values()?, f64::total_cmp),
        }
    }
    let mut firsts = vec![0; count];
    for (index, &position) in found.positions.iter().enumerate().rev() {
        firsts[position] = index;
    }
    let mut places = vec![0; count];
    for (place, &position) in order.iter().enumerate() {
        places[position] = place;
    }
    let picked = |table: &[usize], at: &[usize]| Tensor::vector(at.iter().map(|&index| table[index] as i64).collect());
    let values = remapped(&found.values, axis, count, |place| order[place] as i64)?;
    many([values, picked(&firsts, &order), picked(&places, &found.positions), picked(&found.counts, &order)])
}

/// `order` numbers the rows, which are equal parts of `elements`.
fn sort_rows<T>(order: &mut [usize], elements: &[T], compare: fn(&T, &T) -> Ordering) {
    let rows: Vec<&[T]> = elements.chunks(elements.len() / order.len()).collect();
    order.sort_by(|&left, &right| {
        let mut orders = rows[left].iter().zip(rows[right]).map(|(a, b)| compare(a, b));
        orders.find(|order| order.is_ne()).unwrap_or(Ordering::Equal)
    });
}

use std::cmp::Ordering;

use anyhow::{Context, Result, bail, ensure};
use tensorscope_core::tensor::{DType, Tensor, alloc};
use tensorscope_kernels::array;
use tensorscope_kernels::math::{self, Binary};

use super::arithmetic::{move_axis, remapped};
use super::layout::MOVE;
use super::operands::{axis_attr, data_then_int64, int64, many};
use crate::runtime::shape::{self, Inferred, Site, known, ranked, single, unchanged};
use crate::runtime::{Call, Op, OpTable, Outputs, Role, one};
