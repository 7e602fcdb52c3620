//! TensorFlow's image operators.

use crate::runtime::OpTable;

pub const FAMILIES: &[OpTable] = &[];
