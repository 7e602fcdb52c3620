//! Hash tables and embeddings.

use anyhow::{Context, Result, bail, ensure};

use super::operands::{float_input, real_input};
use crate::runtime::objects::Table;
use crate::runtime::{Call, Op, OpTable, Outputs, Role, StateKey, one};
use tensorscope_core::model::Name;
use tensorscope_core::tensor::{DType, Dims, Handle, Tensor, alloc};
use tensorscope_kernels::array;
use tensorscope_kernels::math::{self, Binary, Reduction, Unary};

pub const OPS: OpTable = &[
    Op::new("EMBEDDING_LOOKUP", embedding_lookup).role(Role::Gather { table: 1, indices: 0 }),
    Op::new("EMBEDDING_LOOKUP_SPARSE", embedding_lookup_sparse).role(Role::Gather { table: 4, indices: 0 }),
    Op::new("HASHTABLE", hashtable),
    Op::new("HASHTABLE_FIND", hashtable_find),
    Op::new("HASHTABLE_IMPORT", |call| {
        Table::of(call.input(0)?)?.import(call.input(1)?, call.input(2)?).map(|()| Outputs::new())
    }),
    Op::new("HASHTABLE_LOOKUP", hashtable_lookup),
    Op::new("HASHTABLE_SIZE", |call| one(Tensor::vector(vec![Table::of(call.input(0)?)?.count() as i64]))),
];

fn hashtable(call: &mut Call) -> Result<Outputs> {
    let key = StateKey::Shared(Name::new_static("HASHTABLE"), call.attr::<i64>("table_id")?.to_string().into());
    let (keys, values) = (call.attr("key_dtype")?, call.attr("value_dtype")?);
    let table = call.state().object(key, || Ok(Handle::new(Table::new(keys, values, &[], true))))?;
    one(Tensor::scalar_handle(DType::Resource, table).reshaped(&[1])?)
}

fn hashtable_find(call: &mut Call) -> Result<Outputs> {
    let [table, keys, default] = call.inputs()?;
    one(Table::of(table)?.find(keys, &default.flat_slice(0, &[])?)?)
}

/// Finds rows by their ascending keys. A key that is not there gives zeros, and a 0 among the hits.
fn hashtable_lookup(call: &mut Call) -> Result<Outputs> {
    let [wanted, keys, values] = call.inputs()?;
    ensure!(
        values.shape().first() == Some(&keys.len()),
        "{} has no row for each of {} keys",
        values.summary(),
        keys.len()
    );
    let keys = keys.integers()?;
    let rows: Vec<usize> = wanted.integers()?.iter().map(|key| keys.binary_search(key).unwrap_or(keys.len())).collect();
    let blank = Tensor::zeros(values.dtype(), &[&[1], &values.shape()[1..]].concat())?;
    let hits = Tensor::vector(rows.iter().map(|&row| u8::from(row < keys.len())).collect());
    Ok([array::take_rows(&array::concat(&[values, &blank], 0)?, &rows)?, hits].into_iter().collect())
}

/// Only the rows that are asked for are dequantized, since the table may be vast.
fn embedding_lookup(call: &mut Call) -> Result<Outputs> {
    let [ids, table] = call.inputs()?;
    let rows = array::gather(table, ids, 0, 0)?;
    let dtype = call.output_dtype(0).unwrap_or(table.dtype());
    if !dtype.is_float() || table.dtype().is_float() {
        return one(rows.cast(dtype)?);
    }
    let parameters = call.input_quantization(1).context("the table has no scale")?.parameters(table.shape())?;
    let (ids, length) = (ids.sizes()?, table.shape()[1..].iter().product::<usize>());
    // The first converters stored signed weights under an unsigned type.
    let is_old = table.dtype() == DType::U8 && !rows.is_empty() && parameters(0).1 == 0;
    let rows = if is_old { rows.reinterpreted(DType::I8)? } else { rows };
    let real = |(index, &stored): (usize, &f64)| {
        let (scale, zero_point) = parameters(ids[index / length] * length + index % length);
        (stored - zero_point as f64) * scale
    };
    one(Tensor::new(rows.shape(), alloc::collect(rows.values::<f64>()?.iter().enumerate().map(real))?)?.cast(dtype)?)
}

/// A sparse tensor of ids and weights, whose last axis is combined away.
fn embedding_lookup_sparse(call: &mut Call) -> Result<Outputs> {
    let ([ids, positions, dense_shape], weights) = (call.inputs()?, float_input(call, 3)?);
    let (dense_shape, [count, rank]) = (dense_shape.sizes()?, positions.dims()?);
    ensure!(
        rank == dense_shape.len() && rank > 0,
        "the indices {} do not fit the shape {dense_shape:?}",
        positions.summary()
    );
    let outer = &dense_shape[..rank - 1];
    let segments = alloc::element_count(outer)?;
    let segment = |position: &[i64]| {
        position
            .iter()
            .zip(outer)
            .try_fold(0, |flat, (&at, &size)| Ok(flat * size as i64 + array::checked_index(at, size)? as i64))
    };
    let numbers = Tensor::vector(positions.integers()?.chunks(rank).map(segment).collect::<Result<_>>()?);
    let total = |values: &Tensor| math::segment(Reduction::Sum, values, &numbers, segments, None);
    let rows = array::gather(&real_input(call, 4)?, &ids.reshaped(&[count])?, 0, 0)?;
    let (inner, weights) = (&rows.shape()[1..], weights.reshaped(&[count, 1])?);
    let mut sums = total(&math::binary(Binary::Mul, &rows.reshaped(&[count, inner.iter().product()])?, &weights)?)?;
    let divisors = match call.attr_or("combiner", "SUM")? {
        "SUM" => None,
        "MEAN" => Some(total(&weights)?),
        "SQRTN" => Some(math::unary(Unary::Sqrt, &total(&math::unary(Unary::Square, &weights)?)?)?),
        other => bail!("the combiner {other} is unknown"),
    };
    if let Some(divisors) = divisors {
        sums = math::binary(Binary::DivNoNan, &sums, &divisors)?;
    }
    one(sums.reshaped(&outer.iter().chain(inner).copied().collect::<Dims>())?)
}
