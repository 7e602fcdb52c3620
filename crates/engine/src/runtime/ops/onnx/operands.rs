//! Reading attributes and operands, and the rules for element types, as all families need them.

/// For what an adapter and a shape rule both read.
pub fn attr_or<'a, T: FromAttr<'a>>(node: &'a Node, key: &str, default: T) -> Result<T> {
    Ok(T::read(&node.attrs, key)?.unwrap_or(default))
}

/// The number 0 stands for no type.
pub fn dtype_attr(node: &Node, key: &str) -> Result<Option<DType>> {
    match node.attrs.get(key) {
        Some(Attr::Int(0)) => Ok(None),
        _ => DType::read(&node.attrs, key),
    }
}

pub fn axis_attr(node: &Node, default: i64, rank: usize) -> Result<usize> {
    array::axis(attr_or(node, "axis", default)?, rank)
}

pub fn strings_attr(node: &Node, key: &str) -> Result<Vec<Bytes>> {
    let items = attr_or::<&[Attr]>(node, key, &[])?.iter();
    let strings: Option<_> = items.map(|item| item.as_bytes().map(Bytes::copy_from_slice)).collect();
    strings.with_context(|| format!("the attribute {key} is not a list of strings"))
}

/// Integers that older versions give as the attribute `key`, and newer ones as the input at `index`.
pub fn ints_of(call: &Call, key: &str, index: usize) -> Result<Option<Vec<i64>>> {
    match call.optional_input(index) {
        Some(input) => Ok(Some(input.integers()?.into_owned())),
        None => call.optional_attr(key),
    }
}

pub fn known_ints_of(site: &Site, key: &str, index: usize) -> Inferred<Option<Vec<i64>>> {
    if site.has_input(index) { site.ints(index).map(Some) } else { Ok(FromAttr::read(&site.node.attrs, key)?) }
}

/// The graph in the attribute `key`.
pub fn region(site: &Site, key: &str) -> Result<GraphId> {
    let Some(Attr::Opaque(name)) = site.node.attrs.get(key) else { bail!("the attribute {key} holds no graph") };
    let found = site.node.regions.iter().copied().find(|&region| site.model[region].name == *name);
    found.with_context(|| format!("the graph {name:?} is missing"))
}

pub fn many(tensors: impl IntoIterator<Item = Tensor>) -> Result<Outputs> {
    Ok(tensors.into_iter().collect())
}

pub fn dims_of(tensor: &Tensor) -> Vec<Dim> {
    tensor.shape().iter().copied().map(Some).collect()
}

/// What a shape rule's arithmetic gives for real tensors, where only an overflow leaves a size unknown.
pub fn fixed(dims: Vec<Dim>) -> Result<Vec<usize>> {
    dims.into_iter().collect::<Option<_>>().context("a size is too large")
}

pub fn like<const INPUT: usize>(site: &Site, _: usize) -> Inferred<DType> {
    known(site.ty(INPUT)?.dtype)
}

pub fn boolean(_: &Site, _: usize) -> Inferred<DType> {
    Ok(DType::Bool)
}

pub fn int64(_: &Site, _: usize) -> Inferred<DType> {
    Ok(DType::I64)
}

pub fn float32(_: &Site, _: usize) -> Inferred<DType> {
    Ok(DType::F32)
}

/// The first result has the data's type, and the others are positions or counts.
pub fn data_then_int64(site: &Site, index: usize) -> Inferred<DType> {
    if index == 0 { like::<0>(site, 0) } else { Ok(DType::I64) }
}

pub fn unknown_dtype(_: &Site, _: usize) -> Inferred<DType> {
    known(None)
}

use anyhow::{Context, Result, bail};
use bytes::Bytes;
use tensorscope_core::model::{Attr, GraphId, Node};
use tensorscope_core::tensor::{DType, Tensor};
use tensorscope_kernels::array;

use crate::runtime::shape::{Dim, Inferred, Site, known};
use crate::runtime::{Call, FromAttr, Outputs};
