//! TensorFlow's array, sparse and ragged operators.

use crate::runtime::OpTable;

pub const FAMILIES: &[OpTable] = &[];
