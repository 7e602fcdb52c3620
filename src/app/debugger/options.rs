//! What the user chooses about all runs of a model.

use serde::{Deserialize, Serialize};

use tensorscope_core::tensor::alloc::{Budget, DEFAULT_LIMIT};
use tensorscope_engine::runtime::{KernelSet, Settings};

const DEFAULT_BUDGET: usize = 1 << 30;

#[derive(Clone, Copy, PartialEq, Debug, Serialize, Deserialize)]
#[serde(default)]
pub struct RunOptions {
    pub stop_at_nan: bool,
    pub keep_state: bool,
    /// For the values that a run keeps to be looked at.
    pub budget_bytes: usize,
    /// For what the run itself holds at one time.
    pub memory_limit: usize,
    pub kernels: KernelSet,
    /// Rounds constants, values and sums to `f16`, as a phone's GPU does.
    pub in_half: bool,
    pub colouring: Option<Colouring>,
}

impl Default for RunOptions {
    fn default() -> RunOptions {
        RunOptions {
            stop_at_nan: false,
            keep_state: false,
            budget_bytes: DEFAULT_BUDGET,
            memory_limit: DEFAULT_LIMIT,
            kernels: KernelSet::Default,
            in_half: false,
            colouring: None,
        }
    }
}

impl RunOptions {
    pub fn settings(&self) -> Settings {
        Settings { memory: Budget::new(self.memory_limit), kernels: self.kernels, ..Settings::default() }
    }

    /// Whether a session that was made with `settings` can serve these options.
    pub fn agree_with(&self, settings: &Settings) -> bool {
        settings.kernels == self.kernels && settings.memory.limit() == self.memory_limit
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Colouring {
    Time,
    Range,
    Zeros,
    Saturation,
}
