//! TensorFlow's math and linear algebra.

mod elementwise;
mod gradient;
mod linalg;
pub mod random;
mod reduce;
mod segment;
#[cfg(test)]
mod tests;

use crate::runtime::OpTable;

pub const FAMILIES: &[OpTable] =
    &[elementwise::OPS, gradient::OPS, linalg::OPS, random::OPS, reduce::OPS, segment::OPS];
