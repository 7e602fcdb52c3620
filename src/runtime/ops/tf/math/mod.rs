//! TensorFlow's math and linear algebra.

use crate::runtime::OpTable;

pub const FAMILIES: &[OpTable] = &[];
