//! TensorFlow's control flow, variables, lists and tables.

use crate::runtime::OpTable;

pub const FAMILIES: &[OpTable] = &[];
