//! Runs any part of a model on the CPU: pruning, scheduling, control flow and state.
//!
//! `ops` adapts three operator vocabularies to one set of `kernels`. Nothing here knows file syntax or drawing.

mod call;
pub mod kernels;
pub mod ops;
mod state;

pub use call::{Adapter, Call, OpTable, Outputs, one};
