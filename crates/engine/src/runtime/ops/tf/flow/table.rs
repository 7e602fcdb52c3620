//! Lookup tables, and filling them from a SavedModel's assets.

use anyhow::{Context, Result, bail, ensure};
use bytes::Bytes;

use super::asset::read_asset;
use super::{nothing, resource, resource_key};
use crate::runtime::objects::Table;
use crate::runtime::ops::tf::operands::{many, optional_count};
use crate::runtime::shape::{Inferred, Site, known, scalars, single};
use crate::runtime::{Call, Op, OpTable, Outputs, StateKey, one};
use tensorscope_core::tensor::{DType, Handle, Shape, Tensor};
use tensorscope_kernels::math::{self, Binary};
use tensorscope_kernels::text::to_number;

pub const OPS: OpTable = &[
    Op::new("AnonymousHashTable", |call| resource(new_table(call, true)?)).shape(scalars),
    Op::new("AnonymousMutableHashTable", |call| resource(new_table(call, false)?)).shape(scalars),
    Op::new("AnonymousMutableHashTableOfTensors", |call| resource(new_table(call, false)?)).shape(scalars),
    Op::new("HashTable", |call| shared_table(call, true)),
    Op::new("HashTableV2", |call| shared_table(call, true)).shape(scalars),
    Op::new("InitializeTable", import),
    Op::new("InitializeTableFromTextFile", import_text_file),
    Op::new("InitializeTableFromTextFileV2", import_text_file),
    Op::new("InitializeTableV2", import),
    Op::new("LookupTableExport", export),
    Op::new("LookupTableExportV2", export),
    Op::new("LookupTableFind", find).shape(lookup_table_find_shape),
    Op::new("LookupTableFindV2", find).shape(lookup_table_find_shape),
    Op::new("LookupTableImport", import),
    Op::new("LookupTableImportV2", import),
    Op::new("LookupTableInsert", insert),
    Op::new("LookupTableInsertV2", insert),
    Op::new("LookupTableRemoveV2", |call| table(call)?.remove(call.input(1)?).and(nothing())),
    Op::new("LookupTableSize", size).shape(scalars),
    Op::new("LookupTableSizeV2", size).shape(scalars),
    Op::new("MutableHashTable", |call| shared_table(call, false)),
    Op::new("MutableHashTableOfTensors", |call| shared_table(call, false)),
    Op::new("MutableHashTableOfTensorsV2", |call| shared_table(call, false)).shape(scalars),
    Op::new("MutableHashTableV2", |call| shared_table(call, false)).shape(scalars),
];

/// The column indices that stand for something other than a column.
const WHOLE_LINE: i64 = -2;
const LINE_NUMBER: i64 = -1;

fn new_table(call: &Call, fixed: bool) -> Result<Handle> {
    let value_shape =
        call.attr_or("value_shape", Shape::fixed(&[]))?.to_fixed().context("value_shape is not fully known")?;
    let table = Table::new(call.attr("key_dtype")?, call.attr("value_dtype")?, &value_shape, fixed);
    if let Some([keys, values]) = saved_entries(call)? {
        table.import(&keys, &values)?;
    }
    Ok(Handle::new(table))
}

/// The keys and values that a SavedModel's checkpoint holds for the table.
fn saved_entries(call: &Call) -> Result<Option<[Tensor; 2]>> {
    let load =
        |key| call.optional_attr::<&tensorscope_core::tensor::Constant>(key)?.map(|saved| saved.load()).transpose();
    Ok(load("_saved_keys")?.zip(load("_saved_values")?).map(Into::into))
}

fn shared_table(call: &mut Call, fixed: bool) -> Result<Outputs> {
    let key = match resource_key(call)? {
        StateKey::Node(_) if call.attr_or("use_node_name_sharing", false)? => {
            StateKey::Shared("".into(), call.node.name.clone())
        }
        key => key,
    };
    let table = match call.state().get(&key).cloned() {
        Some(existing) => existing,
        None => new_table(call, fixed)?,
    };
    resource(call.state().object(key, || Ok(table))?)
}

fn table<'a>(call: &Call<'a>) -> Result<&'a Table> {
    Table::of(call.input(0)?)
}

fn import(call: &mut Call) -> Result<Outputs> {
    table(call)?.import(call.input(1)?, call.input(2)?).and(nothing())
}

fn insert(call: &mut Call) -> Result<Outputs> {
    table(call)?.insert(call.input(1)?, call.input(2)?).and(nothing())
}

fn export(call: &mut Call) -> Result<Outputs> {
    many(table(call)?.export()?)
}

fn find(call: &mut Call) -> Result<Outputs> {
    one(table(call)?.find(call.input(1)?, call.input(2)?)?)
}

fn size(call: &mut Call) -> Result<Outputs> {
    one(Tensor::scalar(table(call)?.count() as i64))
}

fn import_text_file(call: &mut Call) -> Result<Outputs> {
    let table = table(call)?;
    if table.fixed && table.is_initialized() {
        return nothing();
    }
    let contents = read_asset(call.model, call.input(1)?.strings()?.first().context("no file is named")?)?;
    let body = contents.strip_suffix(b"\n").unwrap_or(&contents);
    let mut lines: Vec<&[u8]> =
        body.split(|&byte| byte == b'\n').map(|line| line.strip_suffix(b"\r").unwrap_or(line)).collect();
    if let Some(wanted) = optional_count(call, "vocab_size")? {
        ensure!(lines.len() >= wanted, "vocab_size is {wanted}, but the file has {} lines", lines.len());
        lines.truncate(wanted);
    }
    if let Some(empty) = lines.iter().position(|line| line.is_empty()) {
        bail!("line {} of the file is empty", empty + 1);
    }
    let &[delimiter] = call.attr_or("delimiter", &b"\t"[..])? else { bail!("the delimiter must be one byte") };
    let offset = call.attr_or("offset", 0i64)?;
    let column = |key: &str, dtype: DType| match call.attr::<i64>(key)? {
        LINE_NUMBER => {
            Tensor::vector((0..lines.len() as i64).map(|line| line.wrapping_add(offset)).collect()).cast(dtype)
        }
        index => {
            let fields = lines.iter().enumerate().map(|(number, &line)| {
                let field = if index == WHOLE_LINE {
                    Some(line)
                } else {
                    line.split(|&byte| byte == delimiter).nth(index as usize)
                };
                field
                    .map(|field| contents.slice_ref(field))
                    .with_context(|| format!("line {} has no column {index}", number + 1))
            });
            parse_fields(fields.collect::<Result<_>>()?, dtype, offset)
        }
    };
    table.import(&column("key_index", table.key_dtype)?, &column("value_index", table.value_dtype)?).and(nothing())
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

fn lookup_table_find_shape(site: &Site) -> Inferred {
    match site.dims(2)? {
        [] => single(site.shape(1)?.clone()),
        _ => known(None),
    }
}
