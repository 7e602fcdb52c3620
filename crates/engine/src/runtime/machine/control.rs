//! Runs the graphs of calls, branches and loops.

use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use tensorscope_core::model::{GraphId, NodeId};
use tensorscope_core::tensor::{Handle, Tensor};

use super::Machine;
use crate::runtime::plan::{Goal, Plan};
use crate::runtime::shape::Site;
use crate::runtime::{Callee, Control, Operand, StateKey};

const DEEPEST_CALL: usize = 200;

/// The node that runs other graphs, and what it has at hand for them.
#[derive(Clone, Copy)]
pub struct Caller<'a> {
    pub node: NodeId,
    pub operands: &'a [Option<Operand>],
    pub captures: &'a [Operand],
}

impl Caller<'_> {
    fn operand(&self, index: usize) -> Result<Tensor> {
        let operand = self.operands.get(index).and_then(Option::as_ref);
        Ok(operand.with_context(|| format!("input {index} is missing"))?.tensor.clone())
    }

    fn operands_from(&self, first: usize) -> Result<Vec<Tensor>> {
        (first..self.operands.len()).map(|index| self.operand(index)).collect()
    }
}

impl Machine<'_, '_> {
    pub(super) fn run_control(&mut self, control: &Control, site: &Site, caller: Caller) -> Result<Vec<Tensor>> {
        match *control {
            Control::Call(ref callees) => {
                let mut results = Vec::new();
                for callee in callees {
                    results.extend(self.run_callee(callee, caller)?);
                }
                Ok(results)
            }
            Control::Once(graph) => {
                let done = StateKey::Initialized(graph);
                if self.kept.state.get(&done).is_none() {
                    self.invoke(graph, Vec::new(), caller, None)?;
                    self.kept.state.object(done, || Ok(Handle::default()))?;
                }
                Ok(Vec::new())
            }
            Control::Branch { choose, ref arms } => {
                let arm = arms.get(choose(&caller.operand(0)?)?).or(arms.last());
                self.run_callee(arm.context("there is no branch")?, caller)
            }
            Control::While { condition, body, holds, carried } => {
                self.run_while(condition, body, holds, carried, caller)
            }
            Control::For { body } => self.run_for(body, caller),
            Control::Iterate { body, begin, .. } => {
                let operands = caller.operands.iter().map(|operand| Some(operand.as_ref()?.tensor.clone()));
                let mut state = begin(site, operands.collect())?;
                let mut iteration = 0;
                while let Some(arguments) = state.arguments()? {
                    self.check_iterations(iteration + 1)?;
                    state.accept(self.invoke(body, arguments, caller, Some(iteration))?)?;
                    iteration += 1;
                }
                state.finish()
            }
        }
    }

    fn run_callee(&mut self, callee: &Callee, caller: Caller) -> Result<Vec<Tensor>> {
        let arguments = callee.operands.clone().map(|index| caller.operand(index)).collect::<Result<_>>()?;
        self.invoke(callee.graph, arguments, caller, None)
    }

    fn run_while(
        &mut self,
        condition: GraphId,
        body: GraphId,
        holds: fn(&Tensor) -> Result<bool>,
        carried: Option<usize>,
        caller: Caller,
    ) -> Result<Vec<Tensor>> {
        let mut values = caller.operands_from(0)?;
        let unchanged = carried.and_then(|carried| values.get(carried..)).unwrap_or_default().to_vec();
        for iteration in 0.. {
            let answer = self.invoke(condition, values.clone(), caller, Some(iteration))?;
            let (verdict, forwarded) = answer.split_first().context("the condition gives no result")?;
            // A region's condition may hand the body other values than it was given.
            if !forwarded.is_empty() {
                values = forwarded.to_vec();
            }
            if !holds(verdict)? {
                break;
            }
            self.check_iterations(iteration + 1)?;
            values = self.invoke(body, values, caller, Some(iteration))?;
            if let Some(carried) = carried {
                values.truncate(carried);
                values.extend_from_slice(&unchanged);
            }
        }
        Ok(values)
    }

    fn run_for(&mut self, body: GraphId, caller: Caller) -> Result<Vec<Tensor>> {
        let mut counter = i64::from(caller.operand(0)?.item::<i32>()?);
        let limit = i64::from(caller.operand(1)?.item::<i32>()?);
        let step = i64::from(caller.operand(2)?.item::<i32>()?);
        let arrives = counter == limit || (limit - counter).signum() == step.signum();
        ensure!(arrives, "steps of {step} never lead from {counter} to {limit}");

        let mut values = caller.operands_from(3)?;
        let mut iteration = 0;
        while (limit - counter) * step.signum() > 0 {
            self.check_iterations(iteration + 1)?;
            values.insert(0, Tensor::scalar(counter as i32));
            values = self.invoke(body, values, caller, Some(iteration))?;
            counter += step;
            iteration += 1;
        }
        Ok(values)
    }

    pub(super) fn check_iterations(&self, iterations: u64) -> Result<()> {
        match self.settings.loop_limit {
            Some(limit) if iterations > limit => bail!("the loop has not ended within the limit of {limit} iterations"),
            _ => Ok(()),
        }
    }

    /// Runs a function, or a region of the caller, in a frame of its own.
    pub(super) fn invoke(
        &mut self,
        graph: GraphId,
        arguments: Vec<Tensor>,
        caller: Caller,
        iteration: Option<u64>,
    ) -> Result<Vec<Tensor>> {
        self.job.check()?;
        ensure!(self.depth < DEEPEST_CALL, "calls nest deeper than {DEEPEST_CALL}");
        let plan = self.call_plan(graph)?;
        let expected = self.model[graph].inputs.iter().filter(|&&value| !self.model.is_control(value)).count();
        let name = &self.model[graph].name;
        ensure!(arguments.len() == expected, "{name:?} takes {expected} arguments, but is given {}", arguments.len());

        let (parameters, captured) = plan.goal.feeds.split_at(expected);
        let mut feeds: Vec<Operand> =
            parameters.iter().zip(arguments).map(|(&value, tensor)| Operand::data(value, tensor)).collect();
        for &value in captured {
            let operand = caller.captures.iter().find(|operand| operand.value == value);
            feeds.push(operand.with_context(|| format!("{:?} is not in scope", self.model.short_name(value)))?.clone());
        }

        let outer = self.frame.clone();
        self.enter(outer.inner(caller.node, graph, iteration), &feeds[..expected])?;
        self.depth += 1;
        let results = self.execute(&plan, feeds);
        self.depth -= 1;
        let results = results.and_then(|results| self.leave(&results).map(|()| results));
        self.frame = outer;
        results
    }

    fn call_plan(&mut self, graph: GraphId) -> Result<Arc<Plan>> {
        if let Some(plan) = self.kept.call_plans.get(&graph) {
            return Ok(plan.clone());
        }
        let plan = Arc::new(Plan::new(self.model, &self.kept.effects, Goal::call(self.model, graph))?);
        if let Some(&value) = plan.unfed.first() {
            bail!("nothing in {:?} produces {:?}", self.model[graph].name, self.model.short_name(value));
        }
        self.kept.call_plans.insert(graph, plan.clone());
        Ok(plan)
    }
}
