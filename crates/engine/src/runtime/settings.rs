//! What a user chooses about a run.

use serde::{Deserialize, Serialize};
use tensorscope_core::tensor::alloc::Budget;

use super::Threads;

#[derive(Clone, Default)]
pub struct Settings {
    /// 0 for one thread a core.
    pub threads: usize,
    /// With none, each session starts its own.
    pub shared_threads: Option<Threads>,
    /// For the values of a run and all that is kept between runs. Sessions with clones of these settings share it.
    pub memory: Budget,
    /// The iterations after which a loop counts as endless. With none, only cancelling stops it.
    pub loop_limit: Option<u64>,
    pub kernels: KernelSet,
    /// No run follows, so packed weights need not outlive their node.
    pub runs_once: bool,
}

/// Which of LiteRT's kernels the tflite operators follow. They round differently.
#[derive(Clone, Copy, Default, PartialEq, Eq, Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum KernelSet {
    /// The default interpreter on x86-64: XNNPACK where it takes an operation, and the optimized kernels elsewhere.
    #[default]
    Default,
    /// The reference kernels, whose arithmetic microcontrollers use.
    Reference,
}

impl KernelSet {
    pub const ALL: [KernelSet; 2] = [KernelSet::Default, KernelSet::Reference];

    /// The spelling on the command line and in JSON.
    pub fn id(self) -> &'static str {
        match self {
            KernelSet::Default => "default",
            KernelSet::Reference => "reference",
        }
    }

    pub fn label(self) -> &'static str {
        match self {
            KernelSet::Default => "LiteRT's default kernels (XNNPACK)",
            KernelSet::Reference => "LiteRT's reference kernels",
        }
    }
}
