//! The elements of a constant as MLIR keeps them in memory, which hexadecimal text and bytecode both hold.

use anyhow::{Context, Result, bail, ensure};
use bytes::Bytes;

use tensorscope_core::tensor::{DType, Rearrange, Tensor, alloc};

/// Keeps the bits that `dtype` has, and extends the sign of a signed integer.
pub fn narrowed(bits: u64, dtype: DType) -> u64 {
    let unused = 64 - dtype.bits();
    if dtype.is_signed_integer() { ((bits << unused) as i64 >> unused) as u64 } else { bits << unused >> unused }
}

/// Little-endian elements. Those narrower than a byte take one each or, by the writer's age, are packed.
pub fn dense(bytes: Bytes, dtype: DType, shape: &[usize]) -> Result<Tensor> {
    let count = alloc::element_count(shape)?;
    let bits = dtype.bits();
    if !(1..8).contains(&bits) {
        return Tensor::from_bytes(dtype, shape, bytes);
    }
    let per_byte = 8 / bits;
    let stored = if bytes.len() == count {
        alloc::collect(bytes.iter().map(|&byte| narrowed(byte.into(), dtype) as u8))?
    } else if 8 % bits == 0 && bytes.len() == count.div_ceil(per_byte) {
        let unpacked = (0..count).map(|index| bytes[index / per_byte] >> (index % per_byte * bits));
        alloc::collect(unpacked.map(|element| narrowed(element.into(), dtype) as u8))?
    } else if let [splat] = bytes[..] {
        alloc::filled(shape, narrowed(splat.into(), dtype) as u8)?
    } else {
        bail!("{} bytes do not fit {dtype}{shape:?}", bytes.len())
    };
    Tensor::from_bytes(dtype, shape, stored.into())
}

/// The row-major offsets of a sparse constant's elements, from their coordinates one after another.
pub fn sparse_offsets(coordinates: &[usize], shape: &[usize]) -> Result<Vec<usize>> {
    if shape.is_empty() {
        return Ok(vec![0]);
    }
    alloc::element_count(shape)?;
    ensure!(coordinates.len().is_multiple_of(shape.len()), "the sparse indices do not fit the rank {}", shape.len());
    let mut offsets = Vec::new();
    for index in coordinates.chunks(shape.len()) {
        let mut offset = 0;
        for (&coordinate, &size) in index.iter().zip(shape) {
            ensure!(coordinate < size, "the index {index:?} lies outside {shape:?}");
            offset = offset * size + coordinate;
        }
        offsets.push(offset);
    }
    Ok(offsets)
}

/// Zeros, with `values` at `offsets`. A single value goes to all of them.
pub fn sparse(offsets: &[usize], values: &Tensor, shape: &[usize]) -> Result<Tensor> {
    ensure!([1, offsets.len()].contains(&values.len()), "{} values do not fit {} indices", values.len(), offsets.len());
    Tensor::rearrange(&[values], shape, &Scatter { shape, offsets })
}

struct Scatter<'a> {
    shape: &'a [usize],
    offsets: &'a [usize],
}

impl Rearrange for Scatter<'_> {
    fn run<T: Clone + Default>(&self, inputs: &[&[T]]) -> Result<Vec<T>> {
        let mut elements = alloc::filled(self.shape, T::default())?;
        for (&offset, value) in self.offsets.iter().zip(inputs[0].iter().cycle()) {
            *elements.get_mut(offset).context("an index lies outside the constant")? = value.clone();
        }
        Ok(elements)
    }
}
