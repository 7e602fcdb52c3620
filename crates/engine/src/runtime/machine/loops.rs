//! The iterations of v1 loops.

use anyhow::{Context, Result};

use super::{Machine, NodeFailure, Slots};
use crate::runtime::Operand;
use crate::runtime::plan::Plan;

impl Machine<'_, '_> {
    pub(super) fn begin_loop(&mut self, plan: &Plan, number: usize, slots: &mut Slots) -> Result<()> {
        let this = &plan.loops[number];
        for &index in this.exits.iter().chain(&this.next_iterations) {
            self.set_result(plan, index, slots, None);
        }
        self.enter(self.frame.inner(plan.steps[this.begin].node, plan.goal.graph, Some(0)), &[])
    }

    /// Hands the carried values to the next iteration, and says whether there is one.
    pub(super) fn repeat_loop(&mut self, plan: &Plan, number: usize, slots: &mut Slots) -> Result<bool> {
        let this = &plan.loops[number];
        let mut repeats = false;
        for &index in this.next_iterations.iter().chain(&this.first_only) {
            let carried = slots.carried.remove(&index);
            repeats |= carried.is_some();
            self.set_result(plan, index, slots, carried);
        }
        self.leave(&[])?;
        let ended = self.frame.clone();
        let entered = ended.entered().context("a loop ends that has not begun")?;
        self.frame = entered.parent.clone();
        if repeats {
            let next = entered.iteration.unwrap_or_default() + 1;
            self.check_iterations(next)
                .with_context(|| NodeFailure::new(self.model, &self.frame, entered.node, &[]))?;
            self.enter(self.frame.inner(entered.node, entered.graph, Some(next)), &[])?;
        }
        Ok(repeats)
    }

    fn set_result(&mut self, plan: &Plan, index: usize, slots: &mut Slots, operand: Option<Operand>) {
        slots.alive[index] = operand.is_some();
        if let Some(place) = plan.steps[index].outputs.first() {
            self.put(slots, place.slot, operand);
        }
    }
}
