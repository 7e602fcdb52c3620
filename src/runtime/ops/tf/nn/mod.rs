//! TensorFlow's neural-network and quantization operators.

use crate::runtime::OpTable;

pub const FAMILIES: &[OpTable] = &[];
