//! TensorFlow's array, sparse and ragged operators.

mod diagonal;
mod indexing;
mod layout;
pub(super) mod operands;
mod ragged;
mod shape;
mod sparse;
#[cfg(test)]
pub(super) mod tests;

use crate::runtime::OpTable;

pub const FAMILIES: &[OpTable] = &[diagonal::OPS, indexing::OPS, layout::OPS, ragged::OPS, shape::OPS, sparse::OPS];
