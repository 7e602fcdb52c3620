//! TensorFlow's array, sparse and ragged operators.

mod diagonal;
mod indexing;
mod layout;
mod ragged;
mod shape;
mod sparse;
#[cfg(test)]
mod tests;

pub(super) use indexing::{scatter_by_policy, without_nan_extremes};

use crate::runtime::OpTable;

pub const FAMILIES: &[OpTable] = &[diagonal::OPS, indexing::OPS, layout::OPS, ragged::OPS, shape::OPS, sparse::OPS];
