//! The StableHLO operators.

use crate::runtime::OpTable;

pub const FAMILIES: &[OpTable] = &[];
