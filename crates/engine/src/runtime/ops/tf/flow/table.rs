//! Lookup tables, and filling them from a SavedModel's assets.

use anyhow::{Context, Result, bail, ensure};
use bytes::Bytes;

use super::asset::read_asset;
use super::{nothing, resource, resource_key};
use crate::runtime::objects::{DenseTable, Table};
use crate::runtime::ops::tf::operands::{many, optional_count};
use crate::runtime::shape::{Inferred, Site, known, scalars, single};
use crate::runtime::{Call, Op, OpTable, Outputs, StateKey, one};
use tensorscope_core::tensor::{Constant, DType, Dims, Handle, Shape, Tensor};
use tensorscope_kernels::math::{self, Binary};
use tensorscope_kernels::text::to_number;

pub const OPS: OpTable = &[
    Op::new("AnonymousHashTable", |call| resource(new_fixed_table(call)?)).shape(scalars),
    Op::new("AnonymousMutableDenseHashTable", |call| resource(new_dense_table(call)?)).shape(scalars),
    Op::new("AnonymousMutableHashTable", |call| resource(new_mutable_table(call)?)).shape(scalars),
    Op::new("AnonymousMutableHashTableOfTensors", |call| resource(new_mutable_table(call)?)).shape(scalars),
    Op::new("HashTable", |call| shared_table(call, new_fixed_table)),
    Op::new("HashTableV2", |call| shared_table(call, new_fixed_table)).shape(scalars),
    Op::new("InitializeTable", import),
    Op::new("InitializeTableFromTextFile", import_text_file),
    Op::new("InitializeTableFromTextFileV2", import_text_file),
    Op::new("InitializeTableV2", import),
    Op::new("LookupTableExport", export),
    Op::new("LookupTableExportV2", export),
    Op::new("LookupTableFind", find).shape(find_shape),
    Op::new("LookupTableFindV2", find).shape(find_shape),
    Op::new("LookupTableImport", import),
    Op::new("LookupTableImportV2", import),
    Op::new("LookupTableInsert", insert),
    Op::new("LookupTableInsertV2", insert),
    Op::new("LookupTableRemoveV2", remove),
    Op::new("LookupTableSize", size).shape(scalars),
    Op::new("LookupTableSizeV2", size).shape(scalars),
    Op::new("MutableDenseHashTable", |call| shared_table(call, new_dense_table)),
    Op::new("MutableDenseHashTableV2", |call| shared_table(call, new_dense_table)).shape(scalars),
    Op::new("MutableHashTable", |call| shared_table(call, new_mutable_table)),
    Op::new("MutableHashTableOfTensors", |call| shared_table(call, new_mutable_table)),
    Op::new("MutableHashTableOfTensorsV2", |call| shared_table(call, new_mutable_table)).shape(scalars),
    Op::new("MutableHashTableV2", |call| shared_table(call, new_mutable_table)).shape(scalars),
];

/// The column indices that stand for something other than a column.
const WHOLE_LINE: i64 = -2;
const LINE_NUMBER: i64 = -1;

fn value_shape(call: &Call) -> Result<Dims> {
    call.attr_or("value_shape", Shape::fixed(&[]))?.to_fixed().context("value_shape is not fully known")
}

fn new_fixed_table(call: &Call) -> Result<Handle> {
    new_table(call, true)
}

fn new_mutable_table(call: &Call) -> Result<Handle> {
    new_table(call, false)
}

fn new_table(call: &Call, fixed: bool) -> Result<Handle> {
    let table = Table::new(call.attr("key_dtype")?, call.attr("value_dtype")?, &value_shape(call)?, fixed);
    if let Some([keys, values]) = saved_entries(call)? {
        table.import(&keys, &values)?;
    }
    Ok(Handle::new(table))
}

fn new_dense_table(call: &Call) -> Result<Handle> {
    let zeros = Tensor::zeros(call.attr("value_dtype")?, &value_shape(call)?)?;
    let buckets = call.attr_or("initial_num_buckets", 1 << 17)?;
    let most_load = call.attr_or("max_load_factor", 0.8f32)?.into();
    let table = DenseTable::new(call.input(0)?, call.optional_input(1), zeros, buckets, most_load)?;
    if let Some([keys, values]) = saved_entries(call)? {
        table.import(&keys, &values)?;
    }
    Ok(Handle::new(table))
}

/// The keys and values that a SavedModel's checkpoint holds for the table.
fn saved_entries(call: &Call) -> Result<Option<[Tensor; 2]>> {
    let Some(keys) = call.optional_attr::<&Constant>("_saved_keys")? else { return Ok(None) };
    let Some(values) = call.optional_attr::<&Constant>("_saved_values")? else { return Ok(None) };
    Ok(Some([keys.load()?, values.load()?]))
}

fn shared_table(call: &mut Call, create: fn(&Call) -> Result<Handle>) -> Result<Outputs> {
    let key = match resource_key(call)? {
        StateKey::Node(_) if call.attr_or("use_node_name_sharing", false)? => {
            StateKey::Shared("".into(), call.node.name.clone())
        }
        key => key,
    };
    let table = match call.state().get(&key).cloned() {
        Some(existing) => existing,
        None => create(call)?,
    };
    resource(call.state().object(key, || Ok(table))?)
}

fn import(call: &mut Call) -> Result<Outputs> {
    let [handle, keys, values] = call.inputs()?;
    match DenseTable::of(handle) {
        Some(dense) => dense.import(keys, values)?,
        None => Table::of(handle)?.import(keys, values)?,
    }
    nothing()
}

fn insert(call: &mut Call) -> Result<Outputs> {
    let [handle, keys, values] = call.inputs()?;
    match DenseTable::of(handle) {
        Some(dense) => dense.insert(keys, values)?,
        None => Table::of(handle)?.insert(keys, values)?,
    }
    nothing()
}

fn remove(call: &mut Call) -> Result<Outputs> {
    let [handle, keys] = call.inputs()?;
    match DenseTable::of(handle) {
        Some(dense) => dense.remove(keys)?,
        None => Table::of(handle)?.remove(keys)?,
    }
    nothing()
}

fn export(call: &mut Call) -> Result<Outputs> {
    let handle = call.input(0)?;
    match DenseTable::of(handle) {
        Some(dense) => many(dense.export()?),
        None => many(Table::of(handle)?.export()?),
    }
}

fn find(call: &mut Call) -> Result<Outputs> {
    let [handle, keys, default] = call.inputs()?;
    match DenseTable::of(handle) {
        Some(dense) => one(dense.find(keys, default)?),
        None => one(Table::of(handle)?.find(keys, default)?),
    }
}

fn size(call: &mut Call) -> Result<Outputs> {
    let handle = call.input(0)?;
    let entries = match DenseTable::of(handle) {
        Some(dense) => dense.entry_count(),
        None => Table::of(handle)?.count(),
    };
    one(Tensor::scalar(entries as i64))
}

fn import_text_file(call: &mut Call) -> Result<Outputs> {
    let table = Table::of(call.input(0)?)?;
    if table.fixed && table.is_initialized() {
        return nothing();
    }
    let contents = read_asset(call.model, call.input(1)?.strings()?.first().context("no file is named")?)?;
    let body = contents.strip_suffix(b"\n").unwrap_or(&contents);
    let lines = body.split(|&byte| byte == b'\n').map(|line| line.strip_suffix(b"\r").unwrap_or(line));
    let mut lines: Vec<Bytes> = lines.map(|line| contents.slice_ref(line)).collect();
    if let Some(wanted) = optional_count(call, "vocab_size")? {
        ensure!(lines.len() >= wanted, "vocab_size is {wanted}, but the file has {} lines", lines.len());
        lines.truncate(wanted);
    }
    if let Some(empty) = lines.iter().position(|line| line.is_empty()) {
        bail!("line {} of the file is empty", empty + 1);
    }
    let keys = column(call, &lines, call.attr("key_index")?, table.key_dtype)?;
    table.import(&keys, &column(call, &lines, call.attr("value_index")?, table.value_dtype)?)?;
    nothing()
}

fn column(call: &Call, lines: &[Bytes], index: i64, dtype: DType) -> Result<Tensor> {
    let &[delimiter] = call.attr_or("delimiter", &b"\t"[..])? else { bail!("the delimiter must be one byte") };
    let offset = call.attr_or("offset", 0i64)?;
    match index {
        LINE_NUMBER => {
            Tensor::vector((0..lines.len() as i64).map(|line| line.wrapping_add(offset)).collect()).cast(dtype)
        }
        WHOLE_LINE => parse_fields(lines.to_vec(), dtype, offset),
        _ => {
            let mut fields = Vec::new();
            for (line, number) in lines.iter().zip(1..) {
                let field = line.split(|&byte| byte == delimiter).nth(index as usize);
                fields.push(line.slice_ref(field.with_context(|| format!("line {number} has no column {index}"))?));
            }
            parse_fields(fields, dtype, offset)
        }
    }
}

/// TensorFlow adds the offset to 32-bit integers alone.
fn parse_fields(fields: Vec<Bytes>, dtype: DType, offset: i64) -> Result<Tensor> {
    let strings = Tensor::from_strings(&[fields.len()], fields)?;
    match dtype {
        DType::String => Ok(strings),
        DType::I32 => math::binary(Binary::Add, &to_number(&strings, dtype)?, &Tensor::scalar(offset as i32)),
        _ => to_number(&strings, dtype),
    }
}

fn find_shape(site: &Site) -> Inferred {
    let keys = site.shape(1)?;
    // A dense table may take each row of a matrix as one key.
    let may_be_rows = !matches!(keys.dims(), Some([] | [_] | [_, Some(1)] | [_, _, _, ..]));
    let has_dense_table = || site.model.nodes.iter().any(|node| node.op.name.contains("MutableDenseHashTable"));
    if !site.dims(2)?.is_empty() || (may_be_rows && has_dense_table()) {
        return known(None);
    }
    single(keys.clone())
}
