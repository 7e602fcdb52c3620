//! The StableHLO operators, with `mhlo`, `chlo` and the arithmetic of MLIR's standard dialects.

mod attributes;
mod body;
mod checks;
mod collectives;
mod conversion;
mod custom_calls;
mod elementwise;
mod flow;
mod indexing;
mod lapack;
mod linalg;
mod movement;
mod normalization;
mod products;
mod random;
mod reductions;
mod sorting;
mod standard;
#[cfg(test)]
mod tests;
mod tuples;

#[cfg(test)]
pub use custom_calls::targets;
pub use custom_calls::{custom_target, find_target};
pub(super) use movement::dynamic_update_slice;

use crate::runtime::OpTable;

pub const FAMILIES: &[OpTable] = &[
    elementwise::OPS,
    elementwise::BROADCASTING,
    conversion::OPS,
    movement::OPS,
    indexing::OPS,
    reductions::OPS,
    sorting::OPS,
    products::OPS,
    linalg::OPS,
    normalization::OPS,
    random::OPS,
    flow::OPS,
    tuples::OPS,
    collectives::OPS,
    custom_calls::OPS,
    checks::OPS,
    standard::OPS,
];
