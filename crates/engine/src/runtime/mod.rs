//! Runs any part of a model on the CPU: pruning, scheduling, control flow and state.
//!
//! `ops` adapts four operator vocabularies to one set of `kernels`. Nothing here knows file syntax or drawing.

mod call;
mod control;
mod effects;
mod frame;
mod infer;
mod initialize;
mod machine;
mod messages;
mod non_finite;
pub mod objects;
mod observer;
mod op;
pub mod ops;
mod patch;
mod plan;
mod recorder;
pub mod role;
mod session;
mod settings;
pub mod shape;
mod state;
#[cfg(test)]
mod tests;
mod threads;

pub use call::{Call, FromAttr, Operand, Outputs, Source, one};
pub use control::{Callee, Carried, Control, Iteration, control};
pub use frame::{Entered, Frame};
pub use infer::infer_shapes;
pub use machine::NodeFailure;
pub use messages::{Message, Messages};
pub use observer::{Observer, Visit};
pub use op::{Adapter, Op, OpTable};
pub use patch::{Edit, Patch};
pub use plan::{Needs, needs, open_ends};
pub use recorder::{Recorder, Timing};
pub use role::{Role, role};
pub use session::{Request, Session, feedable_shape};
pub use settings::{KernelSet, Settings};
pub use state::{State, StateKey};
pub use threads::Threads;
