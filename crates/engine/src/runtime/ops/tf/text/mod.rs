//! TensorFlow's string and parsing operators.

mod cross;
mod decode;
mod example;
mod strings;
#[cfg(test)]
mod tests;

use anyhow::{Result, ensure};

use crate::runtime::{Call, OpTable};
use tensorscope_core::tensor::Tensor;
use tensorscope_kernels::array::Ragged;

pub const FAMILIES: &[OpTable] = &[cross::OPS, decode::OPS, example::OPS, strings::OPS];

/// A string attribute whose default is empty.
fn text_attr<'a>(call: &Call<'a>, key: &str) -> Result<&'a [u8]> {
    call.attr_or(key, &[][..])
}

/// The rows into which `splits` divides the whole vector `values`.
fn rows(values: &Tensor, splits: &Tensor) -> Result<Ragged> {
    let [count] = values.dims()?;
    let [_] = splits.dims()?;
    let splits = splits.sizes()?;
    ensure!(splits.last() == Some(&count), "the row splits do not end at the number of values, {count}");
    Ragged::new(vec![splits], values)
}
