//! Calling a node's adapter, and the functions and regions that the adapter calls in turn.

use std::any::Any;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};

use super::{Machine, Results, to_results};
use crate::runtime::call::Host;
use crate::runtime::objects::{read_through_reference, takes_reference};
use crate::runtime::plan::{Goal, Plan, Step};
use crate::runtime::{Adapter, Call, Operand, State, ops};
use tensorscope_core::model::{GraphId, Model, Node, NodeId, ValueId, Vocabulary};
use tensorscope_core::tensor::{DType, Tensor, alloc};

const DEEPEST_CALL: usize = 200;

/// The node whose adapter is running.
#[derive(Default)]
pub struct Caller {
    captures: Vec<Operand>,
    is_loop: bool,
    invocations: u64,
}

impl Machine<'_, '_> {
    /// Runs `node`, which may be a changed copy, in the place of the node `id`. Nothing derived from it is kept.
    pub fn run_node(
        &mut self,
        id: NodeId,
        node: &Node,
        inputs: Vec<Option<Tensor>>,
        captures: Vec<(ValueId, Tensor)>,
    ) -> Result<Vec<Tensor>> {
        let model = self.model;
        let adapter = ops::adapter(&node.op).context("the operator is not supported")?;
        let operand = |value, tensor: Tensor| {
            Ok(Operand { value, tensor: read_through_reference(&tensor)?.unwrap_or(tensor), constant: false })
        };
        let data = node.inputs.iter().copied().filter(|input| input.is_none_or(|value| !model.is_control(value)));
        // An operand that the node did not have takes the type of its first result.
        let values = data.chain(std::iter::repeat(None)).map(|value| value.or(node.outputs.first().copied()));
        let operands = inputs.into_iter().zip(values).map(|(tensor, value)| Some(operand(value?, tensor?)));
        let operands = operands.map(Option::transpose).collect::<Result<Vec<_>>>()?;
        self.caller.captures =
            captures.into_iter().map(|(value, tensor)| operand(value, tensor)).collect::<Result<_>>()?;
        self.caller.is_loop = is_loop(node);
        let outputs = alloc::with_allowance(self.allowance(), || {
            adapter(&mut Call { model, id, node, operands: &operands, host: self })
        });
        Ok(outputs?.into_vec())
    }

    pub(super) fn call(
        &mut self,
        adapter: Adapter,
        step: &Step,
        operands: &mut [Option<Operand>],
        captures: Vec<Operand>,
    ) -> Result<Results> {
        let (model, node) = (self.model, &self.model[step.node]);
        for (index, operand) in operands.iter_mut().enumerate() {
            if let Some(operand) = operand.as_mut().filter(|operand| operand.tensor.dtype() == DType::Resource)
                && !takes_reference(&node.op, index)
                && let Some(current) = read_through_reference(&operand.tensor)?
            {
                operand.tensor = current;
            }
        }
        let constant = step.pure && operands.iter().flatten().all(|operand| operand.constant);
        if let Some(outputs) = self.kept.folded.get(&step.node).filter(|_| constant) {
            return Ok(to_results(step, outputs.iter().cloned(), true));
        }

        let name = node.op.name.as_str();
        // A reducer or comparator runs once an element: it is part of its operator, not a step to watch.
        let per_element =
            node.op.vocabulary == Vocabulary::StableHlo && !matches!(name, "while" | "if" | "case" | "composite");
        let hidden_observer = if per_element { self.observer.take() } else { None };
        let outer = std::mem::replace(&mut self.caller, Caller { captures, is_loop: is_loop(node), invocations: 0 });
        let outputs = alloc::with_allowance(self.allowance(), || {
            adapter(&mut Call { model, id: step.node, node, operands, host: self })
        });
        self.caller = outer;
        self.observer = self.observer.take().or(hidden_observer);

        let outputs = outputs?;
        check_outputs(model, step, &outputs)?;
        if constant && self.folds && self.kept.folded_bytes < self.settings.memory_limit / 2 {
            self.kept.folded_bytes += outputs.iter().map(Tensor::memory_size).sum::<usize>();
            self.kept.folded.insert(step.node, outputs.clone());
        }
        Ok(to_results(step, outputs, constant))
    }

    fn call_plan(&mut self, graph: GraphId) -> Result<Arc<Plan>> {
        if let Some(plan) = self.kept.call_plans.get(&graph) {
            return Ok(plan.clone());
        }
        let plan = Arc::new(Plan::new(self.model, &self.kept.effects, Goal::call(self.model, graph))?);
        if let Some(&value) = plan.unfed.first() {
            bail!("nothing in {:?} produces {:?}", self.model[graph].name, self.model[value].name);
        }
        self.kept.call_plans.insert(graph, plan.clone());
        Ok(plan)
    }
}

impl Host for Machine<'_, '_> {
    fn invoke(&mut self, graph: GraphId, arguments: Vec<Tensor>) -> Result<Vec<Tensor>> {
        self.job.check()?;
        ensure!(self.depth < DEEPEST_CALL, "calls nest deeper than {DEEPEST_CALL}");
        self.caller.invocations += 1;
        if self.caller.is_loop {
            // Each iteration invokes the condition and the body.
            self.check_iterations(self.caller.invocations / 2)?;
        }
        let plan = self.call_plan(graph)?;
        let expected = self.model[graph].inputs.iter().filter(|&&value| !self.model.is_control(value)).count();
        let name = &self.model[graph].name;
        ensure!(arguments.len() == expected, "{name:?} takes {expected} arguments, but is given {}", arguments.len());

        let (parameters, captured) = plan.goal.feeds.split_at(expected);
        let mut feeds: Vec<Operand> = parameters
            .iter()
            .zip(arguments)
            .map(|(&value, tensor)| Operand { value, tensor, constant: false })
            .collect();
        for &value in captured {
            let operand = self.caller.captures.iter().find(|operand| operand.value == value);
            feeds.push(operand.with_context(|| format!("{:?} is not in scope", self.model[value].name))?.clone());
        }
        self.depth += 1;
        let results = self.execute(&plan, feeds);
        self.depth -= 1;
        results
    }

    fn state(&mut self) -> &mut State {
        &mut self.kept.state
    }

    fn prepared(&mut self, node: NodeId) -> &mut Option<Arc<dyn Any + Send + Sync>> {
        self.kept.prepared.entry(node).or_default()
    }
}

fn is_loop(node: &Node) -> bool {
    matches!(node.op.name.as_str(), "While" | "StatelessWhile" | "WhileRegion" | "WHILE" | "while")
}

/// A result of another type than the file declares would be misread by whatever follows.
fn check_outputs(model: &Model, step: &Step, outputs: &[Tensor]) -> Result<()> {
    ensure!(
        outputs.len() >= step.outputs.len(),
        "it gives {} results, but the file lists {}",
        outputs.len(),
        step.outputs.len()
    );
    for (place, tensor) in step.outputs.iter().zip(outputs) {
        let value = &model[place.value];
        if let Some(declared) = value.ty.dtype.filter(|dtype| !dtype.is_handle() && !value.inferred) {
            let fits = declared == tensor.dtype() || tensor.dtype().is_handle();
            ensure!(fits, "{:?} comes out as {}, but the file declares {declared}", value.name, tensor.dtype());
        }
    }
    Ok(())
}
