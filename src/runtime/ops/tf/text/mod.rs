//! TensorFlow's string and parsing operators.

use crate::runtime::OpTable;

pub const FAMILIES: &[OpTable] = &[];
