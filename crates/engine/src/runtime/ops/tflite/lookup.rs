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
    let keys = call.attr("key_dtype")?;
    let values = call.attr("value_dtype")?;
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
    let dtype = call.output_dtype(0).unwrap_or(table.dtype());
    if !dtype.is_float() || table.dtype().is_float() {
        return one(array::gather(table, ids, 0, 0)?.cast(dtype)?);
    }
    let quantization = call.input_quantization(1).context("the table has no scale")?;
    let parameters = quantization.parameters(table.shape())?;
    let (&rows, row_shape) = table.shape().split_first().context("the table is a scalar")?;
    let row_len: usize = row_shape.iter().product();
    let run_len = quantization.run_length(table.shape()).min(row_len).max(1);
    let shape = [ids.shape(), row_shape].concat();
    let mut real = alloc::with_capacity(alloc::element_count(&shape)?)?;
    for &id in ids.integers()?.iter() {
        let start = array::checked_index(id, rows)? * row_len;
        let mut row = table.flat_slice(start, row_shape)?;
        // The first converters stored signed weights under an unsigned type.
        if table.dtype() == DType::U8 && row_len > 0 && parameters(0).1 == 0 {
            row = row.reinterpreted(DType::I8)?;
        }
        for (index, run) in row.values::<f64>()?.chunks(run_len).enumerate() {
            let (scale, zero_point) = parameters(start + index * run_len);
            real.extend(run.iter().map(|stored| (stored - zero_point as f64) * scale));
        }
    }
    one(Tensor::new(&shape, real)?.cast(dtype)?)
}

/// A sparse tensor of ids and weights, whose last axis is combined away.
fn embedding_lookup_sparse(call: &mut Call) -> Result<Outputs> {
    let [ids, positions, dense_shape] = call.inputs()?;
    let weights = float_input(call, 3)?;
    let dense_shape = dense_shape.sizes()?;
    let [count, rank] = positions.dims()?;
    ensure!(
        rank == dense_shape.len() && rank > 0,
        "the indices {} do not fit the shape {dense_shape:?}",
        positions.summary()
    );
    let outer = &dense_shape[..rank - 1];
    let segments = alloc::element_count(outer)?;
    let mut numbers = alloc::with_capacity(count)?;
    for position in positions.integers()?.chunks(rank) {
        let mut flat = 0;
        for (&at, &size) in position.iter().zip(outer) {
            flat = flat * size + array::checked_index(at, size)?;
        }
        numbers.push(flat as i64);
    }
    let numbers = Tensor::vector(numbers);
    let total = |values: &Tensor| math::segment(Reduction::Sum, values, &numbers, segments, None);
    let rows = array::gather(&real_input(call, 4)?, &ids.reshaped(&[count])?, 0, 0)?;
    let inner = &rows.shape()[1..];
    let weights = weights.reshaped(&[count, 1])?;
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
