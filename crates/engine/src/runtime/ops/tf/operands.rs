//! Reading the small operands and the attributes that many operators share.

use anyhow::{Context, Result, bail, ensure};
use bytes::Bytes;

use crate::runtime::{Call, Outputs, one};
use tensorscope_core::tensor::{DType, Tensor};
use tensorscope_kernels::array::{self, Mirror, Sparse, StridedSlice};

/// The type of output `index`. A GraphDef gives it in the attribute `key`; the `tf` dialect only in the result's type.
pub fn result_dtype(call: &Call, index: usize, key: &str, default: DType) -> Result<DType> {
    Ok(call.optional_attr(key)?.or_else(|| call.output_type(index).ok()?.dtype).unwrap_or(default))
}

/// As `result_dtype`, where there is no default.
pub fn required_dtype(call: &Call, key: &str) -> Result<DType> {
    match call.optional_attr(key)? {
        Some(dtype) => Ok(dtype),
        None => call.output_dtype(0),
    }
}

pub fn scalar(input: &Tensor) -> Result<&Tensor> {
    ensure!(input.rank() == 0, "expected a scalar, got {}", input.summary());
    Ok(input)
}

pub fn scalar_string(input: &Tensor) -> Result<&Bytes> {
    scalar(input)?.strings()?.first().context("the string is missing")
}

/// The one element of an integer tensor of any rank.
pub fn integer(input: &Tensor) -> Result<i64> {
    // `item` alone would round a float.
    input.integers()?;
    input.item()
}

/// As `integer`, and not negative.
pub fn size(input: &Tensor) -> Result<usize> {
    input.sizes()?;
    Ok(input.item::<u64>()? as usize)
}

pub fn integer_list(input: &Tensor) -> Result<Vec<i64>> {
    ensure!(input.rank() <= 1, "expected a list of integers, got {}", input.summary());
    Ok(input.integers()?.into_owned())
}

pub fn size_list(input: &Tensor) -> Result<Vec<usize>> {
    ensure!(input.rank() <= 1, "expected a list of sizes, got {}", input.summary());
    input.sizes()
}

/// A height and a width.
pub fn image_size(input: &Tensor) -> Result<[usize; 2]> {
    ensure!(input.shape() == [2], "expected a height and a width, got {}", input.summary());
    let sizes = input.sizes()?;
    Ok([sizes[0], sizes[1]])
}

/// The sparse tensor whose indices, values and shape are the inputs from `first` on.
pub fn sparse(call: &Call, first: usize) -> Result<Sparse> {
    Sparse::new(call.input(first)?, call.input(first + 1)?, call.input(first + 2)?)
}

/// An integer attribute in which a negative number, the default, means none.
pub fn optional_count(call: &Call, key: &str) -> Result<Option<usize>> {
    Ok(call.attr_or(key, -1i64)?.try_into().ok())
}

pub fn mirror_mode(call: &Call) -> Result<Mirror> {
    match call.attr("mode")? {
        "REFLECT" => Ok(Mirror::Reflect),
        "SYMMETRIC" => Ok(Mirror::Symmetric),
        other => bail!("the mode {other:?} is unknown"),
    }
}

/// Calls `apply` with the slice that inputs 1 to 3 and the masks describe.
pub fn with_slice(call: &Call, apply: &dyn Fn(&StridedSlice) -> Result<Tensor>) -> Result<Tensor> {
    let [_, begin, end, strides] = call.inputs()?;
    apply(&StridedSlice {
        begin: &integer_list(begin)?,
        end: &integer_list(end)?,
        strides: &integer_list(strides)?,
        begin_mask: call.attr_or("begin_mask", 0)?,
        end_mask: call.attr_or("end_mask", 0)?,
        ellipsis_mask: call.attr_or("ellipsis_mask", 0)?,
        new_axis_mask: call.attr_or("new_axis_mask", 0)?,
        shrink_axis_mask: call.attr_or("shrink_axis_mask", 0)?,
    })
}

/// The axis of `input` that the one element of `axis` names.
pub fn axis_of(input: &Tensor, axis: &Tensor) -> Result<usize> {
    array::axis(integer(axis)?, input.rank())
}

pub fn index_vector(values: &[usize], dtype: DType) -> Result<Tensor> {
    array::index_tensor(values, &[values.len()], dtype)
}

pub fn many(tensors: impl IntoIterator<Item = Tensor>) -> Result<Outputs> {
    Ok(tensors.into_iter().collect())
}

/// The outputs of operators that give several sparse tensors: all indices, then all values, then all shapes.
pub fn by_part(tensors: &[[Tensor; 3]]) -> impl Iterator<Item = Tensor> {
    (0..3).flat_map(move |part| tensors.iter().map(move |parts| parts[part].clone()))
}

/// The adapter of an operator that passes its first input on.
pub fn identity(call: &mut Call) -> Result<Outputs> {
    one(call.input(0)?.clone())
}
