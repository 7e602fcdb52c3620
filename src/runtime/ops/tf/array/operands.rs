//! Reading the small operands and the type attributes that many operators share.

use anyhow::{Result, ensure};

use crate::runtime::kernels::array;
use crate::runtime::{Call, Outputs};
use crate::tensor::{DType, Tensor};

/// The type of output `index`. A GraphDef gives it in the attribute `key`; the `tf` dialect only in the result's type.
pub fn result_dtype(call: &Call, index: usize, key: &str, default: DType) -> Result<DType> {
    Ok(call.optional_attr(key)?.or_else(|| call.output_type(index).ok()?.dtype).unwrap_or(default))
}

/// As `result_dtype`, where there is no default.
pub fn required_dtype(call: &Call, key: &str) -> Result<DType> {
    call.optional_attr(key)?.map_or_else(|| call.output_dtype(0), Ok)
}

pub fn scalar(input: &Tensor) -> Result<&Tensor> {
    ensure!(input.rank() == 0, "expected a scalar, got {}", input.summary());
    Ok(input)
}

pub fn integer(input: &Tensor) -> Result<i64> {
    input.integers()?;
    input.item()
}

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
