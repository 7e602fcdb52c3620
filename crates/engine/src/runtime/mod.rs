//! Runs any part of a model on the CPU: pruning, scheduling, control flow and state.
//!
//! `ops` adapts three operator vocabularies to one set of `kernels`. Nothing here knows file syntax or drawing.

mod call;
mod effects;
mod infer;
mod initialize;
mod machine;
pub mod objects;
mod observer;
pub mod ops;
mod plan;
mod session;
mod state;
#[cfg(test)]
mod tests;

pub use call::{Adapter, Call, FromAttr, OpTable, Operand, Outputs, one};
pub use infer::infer_shapes;
pub use machine::NodeFailure;
pub use observer::{Observer, Recorder};
pub use plan::{Needs, needs, open_ends};
pub use session::{Request, Session, Settings};
pub use state::{State, StateKey};
