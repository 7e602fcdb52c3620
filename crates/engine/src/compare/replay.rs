//! Runs single steps of the converted model again, on real values of our choosing.

use std::cell::Cell;

use anyhow::{Result, ensure};
use tensorscope_core::job::Cancelled;
use tensorscope_core::tensor::Tensor;
use tensorscope_core::tensor::alloc::OverLimit;

use super::record::{Reader, Runner, SignalId, StepId, Trace};
use super::types;
use crate::runtime::{Patch, Role, Source};

#[derive(Clone, Copy)]
pub struct Replayer<'t> {
    pub trace: &'t Trace<'t>,
    /// The model with every narrow type widened, if it has any.
    pub widened: Option<&'t Runner>,
}

impl Replayer<'_> {
    /// Runs the step in real numbers: nothing is rounded, though its weights are what rounding left of them.
    pub fn in_real_numbers(&self, step: StepId, read: Reader, patch: Option<&Patch>) -> Result<Vec<Tensor>> {
        let trace = self.trace;
        let this = &trace.steps[step];
        ensure!(this.repeatable, "the operation depends on state or on chance");
        if let (Some(Role::Quantize | Role::Dequantize | Role::Cast), Some(input), &[output], None) =
            (this.role, this.operand(0), &this.outputs[..], patch)
            && trace.is_narrow(step)
            && (trace.signals[output].dtype.is_float() || types::is_narrow(trace.ty(output)))
        {
            let real = read(input)?;
            if real.dtype().is_float() {
                return Ok(vec![real]);
            }
        }
        let runner = self.widened.filter(|_| trace.is_narrow(step)).unwrap_or(trace.runner);
        // A rounded constant is given in several forms, so nothing that derives from it may be kept.
        let results = trace.run_on(runner, step, read, patch, |operand| {
            let signal = &trace.signals[operand.signal];
            if signal.rounded || signal.varies { Source::Run } else { operand.source }
        })?;
        results.iter().map(|result| types::to_real(result, &Default::default())).collect()
    }

    /// In real numbers, where `read` may give any constant in another form.
    pub fn on_other_constants(&self, step: StepId, read: Reader) -> Result<Vec<Tensor>> {
        let trace = self.trace;
        ensure!(trace.steps[step].repeatable, "the operation depends on state or on chance");
        trace.run_on(self.widened.unwrap_or(trace.runner), step, read, None, |_| Source::Run)
    }

    /// Runs the step as the model does, on data rounded to its types, and gives real results.
    pub fn as_stored(&self, step: StepId, read: Reader) -> Result<Vec<Tensor>> {
        let trace = self.trace;
        ensure!(trace.steps[step].repeatable, "the operation depends on state or on chance");
        let stored = |signal: SignalId| {
            if trace.signals[signal].varies {
                types::to_stored(&read(signal)?, trace.ty(signal))
            } else {
                trace.stored(signal)
            }
        };
        let results = trace.run(step, &stored, None)?;
        let typed = results.iter().zip(&trace.steps[step].outputs);
        typed.map(|(result, &signal)| types::to_real(result, trace.ty(signal))).collect()
    }
}

/// The result of a run that may well fail. Only cancelling and a lack of memory end the comparison.
pub fn attempt<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Ok(value) => Ok(Some(value)),
        Err(error) if error.is::<Cancelled>() || error.is::<OverLimit>() => Err(error),
        Err(_) => Ok(None),
    }
}

/// How much more may be run for one purpose, so that the cost grows with the model and not with its faults.
pub struct WorkLeft(Cell<usize>);

impl WorkLeft {
    /// As much as `runs` whole runs. A small model gets more, since nobody waits for it.
    pub fn of_runs(trace: &Trace, runs: usize) -> WorkLeft {
        const LEAST: usize = 15_000_000;
        WorkLeft(Cell::new((runs * trace.total_work()).max(LEAST)))
    }

    pub fn spend(&self, work: usize) {
        self.0.set(self.0.get().saturating_sub(work));
    }

    pub fn is_spent(&self) -> bool {
        self.0.get() == 0
    }
}
