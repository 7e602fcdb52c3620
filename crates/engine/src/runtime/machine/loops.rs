//! The iterations of v1 loops.

use anyhow::{Context, Result, bail};

use super::{Frame, Machine, NodeFailure};
use crate::runtime::Operand;
use crate::runtime::plan::Plan;

impl Machine<'_, '_> {
    pub(super) fn begin_loop(&mut self, plan: &Plan, number: usize, frame: &mut Frame) {
        frame.iterations[number] = 0;
        for &index in plan.loops[number].exits.iter().chain(&plan.loops[number].next_iterations) {
            self.set_result(plan, index, frame, None);
        }
    }

    /// Hands the carried values to the next iteration, and says whether there is one.
    pub(super) fn repeat_loop(&mut self, plan: &Plan, number: usize, frame: &mut Frame) -> Result<bool> {
        let mut repeats = false;
        for &index in plan.loops[number].next_iterations.iter().chain(&plan.loops[number].first_only) {
            let carried = frame.carried.remove(&index);
            repeats |= carried.is_some();
            self.set_result(plan, index, frame, carried);
        }
        frame.iterations[number] += 1;
        let failure = || NodeFailure::new(self.model, plan.steps[plan.loops[number].begin].node, &[]);
        self.check_iterations(frame.iterations[number] - 1).with_context(failure)?;
        Ok(repeats)
    }

    fn set_result(&mut self, plan: &Plan, index: usize, frame: &mut Frame, operand: Option<Operand>) {
        frame.alive[index] = operand.is_some();
        if let Some(place) = plan.steps[index].outputs.first() {
            self.put(frame, place.slot, operand);
        }
    }

    pub(super) fn check_iterations(&self, iterations: u64) -> Result<()> {
        match self.settings.loop_limit {
            Some(limit) if iterations > limit => bail!("the loop has not ended within the limit of {limit} iterations"),
            _ => Ok(()),
        }
    }
}
