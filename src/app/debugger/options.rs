//! What the user chooses about all runs of a model.

const DEFAULT_BUDGET: usize = 1 << 30;

#[derive(Clone, Copy, PartialEq)]
pub struct RunOptions {
    pub stop_at_nan: bool,
    pub keep_state: bool,
    /// For the values of one run.
    pub budget_bytes: usize,
    pub colouring: Option<Colouring>,
}

impl Default for RunOptions {
    fn default() -> RunOptions {
        RunOptions { stop_at_nan: false, keep_state: false, budget_bytes: DEFAULT_BUDGET, colouring: None }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Colouring {
    Time,
    Range,
    Zeros,
    Saturation,
}
