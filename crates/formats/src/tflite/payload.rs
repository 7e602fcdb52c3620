//! Decodes the bytes of a constant: plain, packed, strings or sparse.

use anyhow::{Context, Result, bail, ensure};
use bytes::Bytes;

use crate::flatbuffer::{Buffer, Table};
use tensorscope_core::tensor::{DType, Tensor, alloc};

// The slots of `SparsityParameters`.
const TRAVERSAL_ORDER: usize = 0;
const BLOCK_MAP: usize = 1;
const LEVELS: usize = 2;

// The slots of a level. The two lists are unions of three widths.
const IS_COMPRESSED: usize = 0;
const DENSE_SIZE: usize = 1;
const SEGMENTS: usize = 2;
const INDICES: usize = 4;

/// Like the interpreter, this accepts more bytes than the shape needs.
pub fn dense(dtype: DType, shape: &[usize], bytes: &Bytes) -> Result<Tensor> {
    let count = alloc::element_count(shape)?;
    let Some(size) = stored_size(dtype, count) else { return strings(dtype, shape, bytes) };
    ensure!(size <= bytes.len(), "{dtype}{shape:?} takes {size} bytes, but its buffer has {}", bytes.len());
    if dtype == DType::Bool || dtype.bits() >= 8 {
        Tensor::from_bytes(dtype, shape, bytes.slice(..size))
    } else {
        Tensor::from_packed(dtype, shape, bytes.slice(..size))
    }
}

/// The bytes that `count` elements take in a file, if they have a fixed size.
pub fn stored_size(dtype: DType, count: usize) -> Option<usize> {
    match dtype.bits() {
        0 => None,
        bits @ (2 | 4) => Some(count.div_ceil(8 / bits)),
        _ => Some(count.saturating_mul(dtype.size())),
    }
}

/// A count, then the offset of each string and of the end, then the strings.
fn strings(dtype: DType, shape: &[usize], bytes: &Bytes) -> Result<Tensor> {
    ensure!(dtype == DType::String, "a {dtype} tensor cannot be stored in a file");
    let strings = split_strings(&Buffer::new(bytes.clone()));
    Tensor::from_strings(shape, strings.context("the buffer holds no list of strings")?)
}

fn split_strings(buffer: &Buffer) -> Result<Vec<Bytes>> {
    let mut strings = Vec::new();
    for index in 0..buffer.number::<u32>(0)? as usize {
        let [start, end] = buffer.number::<[u32; 2]>(4 + 4 * index)?;
        let length = end.checked_sub(start).context("a string ends before it begins")?;
        strings.push(buffer.slice(start.into(), length.into())?);
    }
    Ok(strings)
}

/// Expands stored elements by their `SparsityParameters`, a tree with one level for each axis and block axis.
pub fn sparse(dtype: DType, shape: &[usize], bytes: &Bytes, parameters: Table) -> Result<Tensor> {
    let count = alloc::element_count(shape)?;
    let order = parameters.numbers::<u32>(TRAVERSAL_ORDER)?;
    let block_axes = parameters.numbers::<u32>(BLOCK_MAP)?;
    let levels = parameters.tables(LEVELS)?;
    let rank = shape.len();
    ensure!(
        order.len() == levels.count && order.len() == rank + block_axes.len(),
        "the sparse layout does not fit the shape {shape:?}"
    );

    let mut block_sizes = vec![1; rank];
    for (level, &entry) in order.iter().enumerate().filter(|&(_, &entry)| entry as usize >= rank) {
        block_sizes[axis_of(entry, rank, &block_axes)?] = levels.get(level)?.number::<u32>(DENSE_SIZE)? as usize;
    }
    let mut offsets = vec![0usize];
    for (level, &entry) in order.iter().enumerate() {
        let axis = axis_of(entry, rank, &block_axes)?;
        let block = if (entry as usize) < rank { block_sizes[axis] } else { 1 };
        let stride = shape[axis + 1..].iter().product::<usize>().saturating_mul(block);
        offsets = descend(levels.get(level)?, &offsets, stride, count)?;
    }
    let stored = dense(dtype, &[offsets.len()], bytes)?;
    let size = dtype.size();
    let mut expanded = alloc::filled(&[count, size], 0u8)?;
    for (&offset, element) in offsets.iter().zip(stored.bytes()?.chunks_exact(size)) {
        ensure!(offset < count, "a sparse index lies outside the shape {shape:?}");
        expanded[offset * size..][..size].copy_from_slice(element);
    }
    Tensor::from_bytes(dtype, shape, expanded.into())
}

/// An entry of the traversal order is an axis, or counts on from the rank to name a block axis.
fn axis_of(entry: u32, rank: usize, block_axes: &[u32]) -> Result<usize> {
    let axis = match (entry as usize).checked_sub(rank) {
        Some(block) => block_axes.get(block).copied(),
        None => Some(entry),
    };
    axis.map(|axis| axis as usize).filter(|&axis| axis < rank).context("the sparse layout names no axis")
}

/// It saturates, so that an absurd index ends up outside the tensor.
fn child_offset(parent: usize, index: usize, stride: usize) -> usize {
    parent.saturating_add(index.saturating_mul(stride))
}

/// The flat offsets of the children that `level` gives to `parents`; at most `most` of them.
fn descend(level: Table, parents: &[usize], stride: usize, most: usize) -> Result<Vec<usize>> {
    if !level.flag(IS_COMPRESSED)? {
        let size = level.number::<u32>(DENSE_SIZE)? as usize;
        let total = parents.len().saturating_mul(size);
        ensure!(total <= most, "the sparse layout has more elements than its tensor");
        return alloc::collect((0..total).map(|index| child_offset(parents[index / size], index % size, stride)));
    }
    let segments = index_vector(level, SEGMENTS)?;
    let indices = index_vector(level, INDICES)?;
    ensure!(
        segments.len() == parents.len() + 1 && segments[0] == 0 && segments.is_sorted(),
        "the segments of a sparse axis do not fit the axis before it"
    );
    let mut children = Vec::new();
    for (&parent, segment) in parents.iter().zip(segments.windows(2)) {
        let indices = indices.get(segment[0]..segment[1]).context("a sparse segment runs past its indices")?;
        children.extend(indices.iter().map(|&index| child_offset(parent, index, stride)));
    }
    Ok(children)
}

fn index_vector(level: Table, slot: usize) -> Result<Vec<usize>> {
    Ok(match (level.number::<u8>(slot)?, level.table(slot + 1)?) {
        (1, Some(vector)) => vector.numbers::<u32>(0)?.into_iter().map(|index| index as usize).collect(),
        (2, Some(vector)) => vector.numbers::<u16>(0)?.into_iter().map(usize::from).collect(),
        (3, Some(vector)) => vector.numbers::<u8>(0)?.into_iter().map(usize::from).collect(),
        _ => bail!("a sparse axis has no indices"),
    })
}

/// The bytes of a dense buffer that holds `tensor`.
pub fn to_bytes(tensor: &Tensor) -> Result<Bytes> {
    if let Some(packed) = tensor.packed_bytes() {
        return Ok(packed.clone());
    }
    ensure!(tensor.dtype() == DType::Bool || tensor.dtype().bits() >= 8, "{} cannot be written", tensor.summary());
    tensor.bytes().cloned()
}
