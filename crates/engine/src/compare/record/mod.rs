//! The first stage: both models run on the same inputs, and each run is kept as a list of steps.

mod inputs;
mod runner;
mod seed;
mod trace;
mod tracer;

pub use inputs::{Carried, Feeder, Inputs, channel_moves, convert, share_a_name, telling_names};
pub use runner::{Runner, copy_of_graphs};
pub use trace::{Reader, SignalId, Step, StepId, Trace};

/// Both models after running on one sample.
pub struct Runs<'r> {
    pub a: Trace<'r>,
    pub b: Trace<'r>,
    pub inputs: Inputs,
}
