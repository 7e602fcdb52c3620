//! TensorFlow's image operators.

mod boxes;
mod decode;
mod pixels;
#[cfg(test)]
mod tests;

use crate::runtime::OpTable;

pub const FAMILIES: &[OpTable] = &[boxes::OPS, decode::OPS, pixels::OPS];
