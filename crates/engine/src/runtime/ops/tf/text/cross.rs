//! Crosses of sparse, dense and ragged features.

use anyhow::{Context, Result, ensure};

use super::rows;
use super::strings::keyed_hash;
use crate::runtime::ops::tf::operands::{index_vector, many, result_dtype, scalar_string, size};
use crate::runtime::ops::tf::shapes::sparse_shapes;
use crate::runtime::{Call, Op, OpTable, Outputs};
use tensorscope_core::tensor::{DType, Tensor, alloc};
use tensorscope_kernels::array::{self, Ragged, Sparse};
use tensorscope_kernels::text::{self, Crossing, NumberFormat, StringHash};

pub const OPS: OpTable = &[
    Op::new("RaggedCross", ragged_cross),
    Op::new("SparseCross", |call| many(cross_by_attrs(call, columns(&call.inputs_from(0)?)?)?.to_sparse()?))
        .shape(|_| sparse_shapes(Some(2))),
    Op::new("SparseCrossHashed", hashed_cross).shape(|_| sparse_shapes(Some(2))),
    Op::new("SparseCrossV2", joined_cross).shape(|_| sparse_shapes(Some(2))),
];

fn dense_column(input: &Tensor) -> Result<Ragged> {
    let [rows, length] = input.dims()?;
    let splits = alloc::collect((0..rows.saturating_add(1)).map(|row| row * length))?;
    Ragged::new(vec![splits], &input.reshaped(&[input.len()])?)
}

fn sparse_column(indices: &Tensor, values: &Tensor, shape: &Tensor) -> Result<Ragged> {
    let sparse = Sparse::new(indices, values, shape)?;
    ensure!(sparse.shape.len() == 2, "a sparse feature must have rank 2, not the shape {:?}", sparse.shape);
    let row_numbers: Vec<usize> = (0..values.len()).map(|entry| sparse.position(entry)[0]).collect();
    Ragged::new(vec![array::splits_of_rows(&row_numbers, sparse.shape[0])?], values)
}

/// How many sparse features `inputs` begins with. Their indices, values and shapes come in three lists, and only
/// the last two are vectors, so this needs no attribute, which the `tf` dialect would not have.
fn sparse_count(inputs: &[&Tensor]) -> Result<usize> {
    let count = inputs.iter().filter(|input| input.rank() == 1).count() / 2;
    ensure!(3 * count <= inputs.len(), "the inputs are not sparse and dense features of rank 2");
    Ok(count)
}

/// The sparse features, then the dense ones.
fn columns(inputs: &[&Tensor]) -> Result<Vec<Ragged>> {
    let count = sparse_count(inputs)?;
    let sparse = (0..count).map(|index| sparse_column(inputs[index], inputs[count + index], inputs[2 * count + index]));
    sparse.chain(inputs[3 * count..].iter().map(|input| dense_column(input))).collect()
}

fn join(mut columns: Vec<Ragged>, separator: &[u8]) -> Result<Ragged> {
    for column in &mut columns {
        column.values = text::as_string(&column.values, &NumberFormat::default())?;
    }
    text::cross(&columns, &Crossing::Joined { separator })
}

fn cross_by_attrs(call: &Call, mut columns: Vec<Ragged>) -> Result<Ragged> {
    if !call.attr::<bool>("hashed_output")? {
        return join(columns, b"_X_");
    }
    for column in columns.iter_mut().filter(|column| column.values.dtype() == DType::String) {
        column.values = StringHash::Fingerprint.of_each(&column.values)?;
    }
    let key = call.attr::<i64>("hash_key")? as u64;
    let buckets = call.attr::<usize>("num_buckets")? as u64;
    text::cross(&columns, &Crossing::Hashed { key: Some(key), buckets })
}

fn joined_cross(call: &mut Call) -> Result<Outputs> {
    let inputs = call.inputs_from(0)?;
    let (separator, features) = inputs.split_last().context("the separator is missing")?;
    many(join(columns(features)?, scalar_string(separator)?)?.to_sparse()?)
}

fn hashed_cross(call: &mut Call) -> Result<Outputs> {
    let inputs = call.inputs_from(0)?;
    let (features, [buckets, strong, salt]) = inputs.split_last_chunk().context("inputs are missing")?;
    let strong = strong.item::<u8>()? != 0;
    let hash = if strong { keyed_hash(&salt.integers()?)? } else { StringHash::Fingerprint };
    let mut columns = columns(features)?;
    let sparse_count = sparse_count(features)?;
    for (index, column) in columns.iter_mut().enumerate() {
        // TensorFlow hashes only the low four bytes of a sparse integer, and takes a dense one as it is.
        if column.values.dtype() == DType::String {
            column.values = hash.of_each(&column.values)?;
        } else if index < sparse_count {
            let low_bytes = |&value: &i64| hash.of(&(value as u32).to_le_bytes()) as i64;
            column.values = Tensor::vector(column.values.integers()?.iter().map(low_bytes).collect());
        } else {
            ensure!(!strong, "the strong hash of a dense integer feature is not defined");
        }
    }
    many(text::cross(&columns, &Crossing::Hashed { key: None, buckets: size(buckets)? as u64 })?.to_sparse()?)
}

fn ragged_cross(call: &mut Call) -> Result<Outputs> {
    let order = call.attr::<&str>("input_order")?;
    let inputs = call.inputs_from(0)?;
    let [ragged, sparse, dense] = ['R', 'S', 'D'].map(|kind| order.matches(kind).count());
    ensure!(
        2 * ragged + 3 * sparse + dense == inputs.len(),
        "the order {order:?} does not fit {} inputs",
        inputs.len()
    );
    let mut others = columns(&inputs[2 * ragged..])?;
    let mut dense = others.split_off(sparse.min(others.len())).into_iter();
    let mut sparse = others.into_iter();
    let mut ragged =
        (0..ragged).map(|index| rows(inputs[index], inputs[ragged + index])).collect::<Result<Vec<_>>>()?.into_iter();
    let mut columns = Vec::new();
    for kind in order.chars() {
        let next = match kind {
            'R' => ragged.next(),
            'S' => sparse.next(),
            _ => dense.next(),
        };
        columns.push(next.with_context(|| format!("the order {order:?} does not fit the inputs"))?);
    }
    let crosses = cross_by_attrs(call, columns)?;
    many([crosses.values, index_vector(&crosses.splits[0], result_dtype(call, 1, "out_row_splits_type", DType::I64)?)?])
}
