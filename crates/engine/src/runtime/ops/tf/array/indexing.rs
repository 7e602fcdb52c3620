//! Operators that move elements to or from positions which another tensor's values give.

use anyhow::{Context, Result, bail, ensure};
use rustc_hash::FxHashSet;

use crate::runtime::ops::tf::operands::{axis_of, index_vector, many, result_dtype, size_list};
use crate::runtime::ops::tf::shapes::{gather_nd_shape, gather_shape};
use crate::runtime::shape::{Inferred, Site, ranked, rows, single, unchanged};
use crate::runtime::{Call, Op, OpTable, Outputs, Role, one};
use smallvec::smallvec;
use tensorscope_core::tensor::Shape;
use tensorscope_core::tensor::{DType, Tensor, alloc};
use tensorscope_kernels::array;
use tensorscope_kernels::math::{self, Binary, Unary};

pub const OPS: OpTable = &[
    Op::new("Gather", |call| one(array::gather(call.input(0)?, call.input(1)?, 0, 0)?))
        .shape(|site| gather_shape(site.dims(0)?, site.dims(1)?, 0, 0))
        .role(Role::Gather { table: 0, indices: 1 }),
    Op::new("GatherV2", gather).shape(gather_v2_shape).role(Role::Gather { table: 0, indices: 1 }),
    Op::new("GatherNd", gather_nd)
        .shape(|site| gather_nd_shape(site.dims(0)?, site.dims(1)?))
        .role(Role::Gather { table: 0, indices: 1 }),
    Op::new("ScatterNd", |call| {
        let [indices, updates, shape] = call.inputs()?;
        scatter(call, [&Tensor::zeros(updates.dtype(), &size_list(shape)?)?, indices, updates], Some(Binary::Add))
    })
    .shape(|site| ranked(site.sizes(2)?)),
    Op::new("ScatterNdNonAliasingAdd", |call| scatter(call, call.inputs()?, Some(Binary::Add))).shape(unchanged),
    Op::new("TensorScatterUpdate", |call| scatter(call, call.inputs()?, None)).shape(unchanged),
    Op::new("TensorScatterAdd", |call| scatter(call, call.inputs()?, Some(Binary::Add))).shape(unchanged),
    Op::new("TensorScatterSub", |call| scatter(call, call.inputs()?, Some(Binary::Sub))).shape(unchanged),
    Op::new("TensorScatterMax", |call| scatter(call, call.inputs()?, Some(Binary::Max))).shape(unchanged),
    Op::new("TensorScatterMin", |call| scatter(call, call.inputs()?, Some(Binary::Min))).shape(unchanged),
    Op::new("InplaceUpdate", |call| update_rows(call, None)).shape(unchanged),
    Op::new("InplaceAdd", |call| update_rows(call, Some(Binary::Add))).shape(unchanged),
    Op::new("InplaceSub", |call| update_rows(call, Some(Binary::Sub))).shape(unchanged),
    Op::new("Select", select_rows).shape(|site| single(site.common_shape(1)?)).role(Role::Select),
    Op::new("SelectV2", |call| one(array::select(call.input(0)?, call.input(1)?, call.input(2)?)?)).role(Role::Select),
    Op::new("Where", |call| one(array::nonzero(&math::flushed(call.input(0)?)?)?))
        .shape(|site| ranked([None, site.shape(0)?.rank()])),
    Op::new("DynamicPartition", dynamic_partition)
        .shape(|site| site.all(rows(None, site.dims(0)?, site.dims(1)?.len())?)),
    Op::new("DynamicStitch", dynamic_stitch).shape(dynamic_stitch_shape),
    Op::new("ParallelDynamicStitch", dynamic_stitch).shape(dynamic_stitch_shape),
    Op::new("InvertPermutation", invert_permutation).shape(unchanged),
    Op::new("UnravelIndex", unravel_index).shape(|site| ranked([&site.dims_of_rank(1, 1)?, site.dims(0)?].concat())),
    Op::new("Unique", |call| unique(call, 2)).shape(unique_shape),
    Op::new("UniqueV2", |call| unique(call, 2)),
    Op::new("UniqueWithCounts", |call| unique(call, 3)).shape(unique_shape),
    Op::new("UniqueWithCountsV2", |call| unique(call, 3)),
    Op::new("ListDiff", list_diff).shape(|site| site.all(Shape::ranked([None]))),
];

fn gather(call: &mut Call) -> Result<Outputs> {
    let [input, indices, axis] = call.inputs()?;
    let batch_dims = match call.attr_or("batch_dims", 0i64)? {
        negative @ ..0 => array::axis(negative, indices.rank())?,
        count => count as usize,
    };
    one(array::gather(input, indices, axis_of(input, axis)?, batch_dims)?)
}

/// Where the node ignores bad indices: all indices as a matrix, and the numbers of its rows that lie within `shape`.
fn good_indices(call: &Call, indices: &Tensor, shape: &[usize]) -> Result<Option<(Tensor, Vec<usize>)>> {
    match call.attr_or("bad_indices_policy", "")? {
        "" | "DEFAULT" | "ERROR" => return Ok(None),
        "IGNORE" => {}
        other => bail!("the policy {other:?} for bad indices is unknown"),
    }
    let Some((&depth @ 1.., _)) = indices.shape().split_last() else { return Ok(None) };
    let values = indices.integers()?;
    let count = indices.len() / depth;
    // A negative index becomes a huge one.
    let inside =
        |&row: &usize| values[row * depth..][..depth].iter().zip(shape).all(|(&at, &size)| (at as u64) < size as u64);
    Ok(Some((indices.reshaped(&[count, depth])?, (0..count).filter(inside).collect())))
}

fn gather_nd(call: &mut Call) -> Result<Outputs> {
    let [input, indices] = call.inputs()?;
    let Some((rows, good)) = good_indices(call, indices, input.shape())? else {
        return one(array::gather_nd(input, indices)?);
    };
    let found = array::gather_nd(input, &array::take_rows(&rows, &good)?)?;
    let zeros = Tensor::zeros(input.dtype(), &[&rows.shape()[..1], &found.shape()[1..]].concat())?;
    let all = array::scatter_rows(&zeros, &index_vector(&good, DType::I64)?, &found, None)?;
    one(all.reshaped(&[&indices.shape()[..indices.rank() - 1], &found.shape()[1..]].concat())?)
}

fn scatter(call: &Call, operands: [&Tensor; 3], combine: Option<Binary>) -> Result<Outputs> {
    one(scatter_by_policy(call, operands, combine)?)
}

/// A scattered maximum or minimum keeps the old element unless a comparison speaks for the update, as none does for NaN.
pub fn without_nan_extremes(updates: &Tensor, combine: Option<Binary>) -> Result<Tensor> {
    match combine {
        Some(function @ (Binary::Max | Binary::Min)) if updates.dtype().is_float() => {
            array::select(&math::unary(Unary::IsNan, updates)?, &math::identity(function, updates.dtype())?, updates)
        }
        _ => Ok(updates.clone()),
    }
}

/// As `array::scatter_nd`, but without the updates at bad indices if the node ignores those.
pub fn scatter_by_policy(
    call: &Call,
    [base, indices, updates]: [&Tensor; 3],
    combine: Option<Binary>,
) -> Result<Tensor> {
    let updates = &without_nan_extremes(updates, combine)?;
    let indices = if indices.rank() == 1 { &indices.reshaped(&[indices.len(), 1])? } else { indices };
    let Some((rows, good)) = good_indices(call, indices, base.shape())? else {
        return array::scatter_nd(base, indices, updates, combine);
    };
    let slice = updates.shape().get(indices.rank() - 1..).context("the updates have too few axes")?;
    let updates = array::take_rows(&updates.reshaped(&[&rows.shape()[..1], slice].concat())?, &good)?;
    array::scatter_nd(base, &array::take_rows(&rows, &good)?, &updates, combine)
}

/// Row numbers wrap around.
fn update_rows(call: &Call, combine: Option<Binary>) -> Result<Outputs> {
    let [base, rows, updates] = call.inputs()?;
    let count = base.shape().first().map_or(1, |&count| count.max(1)) as i64;
    let rows = Tensor::new(rows.shape(), rows.integers()?.iter().map(|row| row.rem_euclid(count)).collect())?;
    one(array::scatter_rows(base, &rows, updates, combine)?)
}

/// The first version's condition is a scalar, has the whole shape, or chooses along the first axis.
fn select_rows(call: &mut Call) -> Result<Outputs> {
    let [condition, on_true, on_false] = call.inputs()?;
    let suits = condition.shape() == on_true.shape() || condition.rank() <= 1;
    ensure!(
        suits && on_true.shape().starts_with(condition.shape()) && on_true.shape() == on_false.shape(),
        "{} cannot choose between {} and {}",
        condition.summary(),
        on_true.summary(),
        on_false.summary()
    );
    if condition.rank() == 0 {
        let chosen = if condition.item::<u8>()? != 0 { on_true } else { on_false };
        return one(chosen.clone());
    }
    let mut shape = condition.shape().to_vec();
    shape.resize(on_true.rank(), 1);
    one(array::select(&condition.reshaped(&shape)?, on_true, on_false)?)
}

/// `data` with one row for each element of `indices`, whose shape must begin its own.
fn rows_for(indices: &Tensor, data: &Tensor) -> Result<Tensor> {
    let slice = data.shape().strip_prefix(indices.shape());
    let slice = slice.with_context(|| format!("{} does not suit the indices {}", data.summary(), indices.summary()))?;
    data.reshaped(&[&[indices.len()], slice].concat())
}

fn dynamic_partition(call: &mut Call) -> Result<Outputs> {
    let [data, partitions] = call.inputs()?;
    let count = call.attr_or("num_partitions", call.output_count())?;
    let rows = rows_for(partitions, data)?;
    let mut members = alloc::filled(&[count], Vec::new())?;
    for (row, &partition) in partitions.integers()?.iter().enumerate() {
        members[array::checked_index(partition, count)?].push(row);
    }
    members.iter().map(|members| array::take_rows(&rows, members)).collect()
}

fn dynamic_stitch(call: &mut Call) -> Result<Outputs> {
    let inputs = call.inputs_from(0)?;
    let (indices, data) = inputs.split_at(inputs.len() / 2);
    let mut targets = Vec::new();
    let mut parts = Vec::new();
    for (indices, data) in indices.iter().zip(data) {
        targets.extend(indices.sizes()?);
        parts.push(rows_for(indices, data)?);
    }
    let rows = array::concat(&parts.iter().collect::<Vec<_>>(), 0)?;
    let count = targets.iter().max().map_or(0, |last| last + 1);
    let base = Tensor::zeros(rows.dtype(), &[&[count], &rows.shape()[1..]].concat())?;
    one(array::scatter_rows(&base, &index_vector(&targets, DType::I64)?, &rows, None)?)
}

fn invert_permutation(call: &mut Call) -> Result<Outputs> {
    let input = call.input(0)?;
    let [count] = input.dims()?;
    let mut inverse = vec![usize::MAX; count];
    for (place, &index) in input.integers()?.iter().enumerate() {
        let earlier = std::mem::replace(&mut inverse[array::checked_index(index, count)?], place);
        ensure!(earlier == usize::MAX, "{index} appears twice in the permutation");
    }
    one(index_vector(&inverse, input.dtype())?)
}

fn unravel_index(call: &mut Call) -> Result<Outputs> {
    let [indices, shape] = call.inputs()?;
    let flat = size_list(indices)?;
    let shape = size_list(shape)?;
    let count = alloc::element_count(&shape)?;
    ensure!(flat.iter().all(|&index| index < count), "an index lies outside the shape {shape:?}");
    let steps = array::strides(&shape);
    let result_shape = [&[shape.len()], indices.shape()].concat();
    let mut coordinates = alloc::with_capacity(alloc::element_count(&result_shape)?)?;
    for (step, size) in steps.iter().zip(&shape) {
        coordinates.extend(flat.iter().map(|index| index / step % size));
    }
    one(array::index_tensor(&coordinates, &result_shape, indices.dtype())?)
}

fn unique(call: &Call, outputs: usize) -> Result<Outputs> {
    let input = call.input(0)?;
    let axis = match call.optional_input(1).filter(|axis| !axis.is_empty()) {
        Some(axis) => axis_of(input, axis)?,
        None => input.dims::<1>().map(|_| 0)?,
    };
    let found = array::unique(input, axis)?;
    let dtype = result_dtype(call, 1, "out_idx", DType::I32)?;
    let results = [found.values, index_vector(&found.positions, dtype)?, index_vector(&found.counts, dtype)?];
    many(results.into_iter().take(outputs))
}

fn list_diff(call: &mut Call) -> Result<Outputs> {
    let [values, removed] = call.inputs()?;
    ensure!(
        values.rank() == 1 && removed.rank() == 1 && values.dtype() == removed.dtype(),
        "expected two vectors of one type, got {} and {}",
        values.summary(),
        removed.summary()
    );
    let removed: FxHashSet<_> = array::row_keys(removed)?.into_iter().flatten().collect();
    let keys = array::row_keys(values)?;
    let kept: Vec<usize> =
        (0..keys.len()).filter(|&at| keys[at].as_ref().is_none_or(|key| !removed.contains(key))).collect();
    many([array::take_rows(values, &kept)?, index_vector(&kept, result_dtype(call, 1, "out_idx", DType::I32)?)?])
}

fn gather_v2_shape(site: &Site) -> Inferred {
    gather_shape(site.dims(0)?, site.dims(1)?, site.int(2)?, site.attr_or("batch_dims", 0)?)
}

fn dynamic_stitch_shape(site: &Site) -> Inferred {
    single(rows(None, site.dims(site.input_count() / 2)?, site.dims(0)?.len())?)
}

fn unique_shape(site: &Site) -> Inferred {
    Ok(smallvec![Shape::ranked([None]), site.shape(0)?.clone(), Shape::ranked([None])])
}
