//! One run of a model as a flat list of the operations that executed, with plain calls opened up.

use std::cell::OnceCell;
use std::time::Duration;

use anyhow::{Result, ensure};
use rustc_hash::{FxHashMap, FxHashSet};

use super::Side;
use crate::runtime::{self, Observer, Request, Session, Visit};
use tensorscope_core::job::{Cancelled, Job};
use tensorscope_core::model::{GraphId, Model, NodeId, ValueId};
use tensorscope_core::tensor::{Tensor, ValueType};

/// An index into `Trace::signals`.
pub type SignalId = usize;

const MOST_OPERATIONS: usize = 1 << 20;

/// One tensor that the run produced or read. A function that is called twice gives each value two signals.
pub struct Signal {
    pub value: ValueId,
    pub stored: Tensor,
    /// Whether it depends on a feed.
    pub varies: bool,
    pub producer: Option<usize>,
    pub consumers: Vec<usize>,
    real: OnceCell<Tensor>,
}

pub struct Operation {
    pub node: NodeId,
    pub inputs: Vec<Option<SignalId>>,
    /// What the node's regions read, with the values that they know them as.
    pub captures: Vec<(ValueId, SignalId)>,
    pub outputs: Vec<SignalId>,
}

impl Operation {
    pub fn reads(&self) -> impl Iterator<Item = SignalId> + '_ {
        self.inputs.iter().flatten().copied().chain(self.captures.iter().map(|&(_, signal)| signal))
    }
}

pub struct Trace<'m> {
    pub model: &'m Model,
    pub signals: Vec<Signal>,
    /// In the order of execution.
    pub operations: Vec<Operation>,
    /// One for each feed.
    pub feeds: Vec<SignalId>,
    /// One for each of the entry's outputs that could be computed.
    pub outputs: Vec<Option<SignalId>>,
    pub shortfall: Option<Shortfall>,
}

/// Why a run did not reach all outputs.
pub struct Shortfall {
    pub reason: String,
    pub nodes_left_out: usize,
}

/// The real numbers that `stored` stands for.
pub fn to_real(stored: &Tensor, ty: &ValueType) -> Tensor {
    let quantization = ty.quantization.as_ref().filter(|_| stored.dtype().is_integer());
    quantization.and_then(|quantization| quantization.dequantize(stored).ok()).unwrap_or_else(|| stored.clone())
}

/// `real` as a value of type `ty` holds it.
pub fn to_stored(real: &Tensor, ty: &ValueType) -> Result<Tensor> {
    match (ty.dtype, &ty.quantization) {
        (Some(dtype), Some(quantization)) if dtype.is_integer() && real.dtype().is_float() => {
            quantization.quantize(real, dtype)
        }
        (Some(dtype), _) if dtype.is_plain() => real.cast(dtype),
        _ => Ok(real.clone()),
    }
}

impl<'m> Trace<'m> {
    /// Runs as much of the model as can run, from the state that its file holds.
    pub fn record(side: &'m Side, session: &mut Session, feeds: &[(ValueId, Tensor)], job: &Job) -> Result<Trace<'m>> {
        let (model, graph) = (&*side.model, side.entry.graph);
        let outputs: Vec<ValueId> = model.entry_outputs(side.entry).into_iter().map(|(_, value)| value).collect();
        let trace = Trace {
            model,
            signals: Vec::new(),
            operations: Vec::new(),
            feeds: Vec::new(),
            outputs: Vec::new(),
            shortfall: None,
        };
        let mut tracer = Tracer { trace, current: FxHashMap::default(), open: Vec::new(), all_vary: feeds.is_empty() };
        for (value, tensor) in feeds {
            let signal = tracer.add_signal(*value, tensor.clone(), true, None);
            tracer.trace.feeds.push(signal);
        }

        let fed: Vec<ValueId> = feeds.iter().map(|(value, _)| *value).collect();
        let mut planned = 0;
        let outcome = runtime::needs(model, graph, &fed, &outputs).and_then(|needs| {
            planned = needs.nodes.len();
            let obstacle = needs.check(model);
            let fetches = if obstacle.is_ok() { outputs.clone() } else { reachable_values(model, &needs) };
            session.reset_state();
            let results = session.run_observed(
                &Request { graph, feeds: feeds.to_vec(), fetches: fetches.clone() },
                job,
                &mut tracer,
            )?;
            // An output that is stored in the file is produced by no operation.
            for (value, tensor) in fetches.into_iter().zip(results) {
                tracer.signal_of(value, &tensor);
            }
            obstacle
        });
        let Tracer { mut trace, current, .. } = tracer;
        if let Err(error) = outcome {
            ensure!(!error.is::<Cancelled>(), Cancelled);
            let nodes_left_out = planned.saturating_sub(trace.operations.len());
            trace.shortfall = Some(Shortfall { reason: format!("{error:#}"), nodes_left_out });
        }
        trace.outputs = outputs.iter().map(|&value| current.get(&model.unwrapped_value(value)).copied()).collect();
        Ok(trace)
    }

    pub fn ty(&self, signal: SignalId) -> &'m ValueType {
        &self.model[self.signals[signal].value].ty
    }

    pub fn real(&self, signal: SignalId) -> &Tensor {
        self.signals[signal].real.get_or_init(|| to_real(&self.signals[signal].stored, self.ty(signal)))
    }

    /// Whether the operation computes on the model's data rather than preparing a constant.
    pub fn varies(&self, operation: usize) -> bool {
        let is_data = |&signal: &SignalId| {
            let Signal { varies, stored, .. } = &self.signals[signal];
            (*varies || self.outputs.contains(&Some(signal))) && !stored.dtype().is_handle()
        };
        self.operations[operation].outputs.iter().any(is_data)
    }

    pub fn operator(&self, operation: usize) -> &'m str {
        &self.model[self.operations[operation].node].op.name
    }
}

/// The results of the nodes that depend on nothing that cannot run.
fn reachable_values(model: &Model, needs: &runtime::Needs) -> Vec<ValueId> {
    let mut blocked: FxHashSet<ValueId> = needs.unfed.iter().copied().collect();
    let mut reachable = Vec::new();
    for &id in &needs.nodes {
        let node = &model[id];
        // What follows may be dead or lie inside a loop, and then cannot be fetched.
        let steers = steers(&node.op.name);
        let calls = !node.regions.is_empty() || model.callees(id).next().is_some();
        let is_obstacle = |obstacle: &NodeId| *obstacle == id || calls && model[*obstacle].graph != node.graph;
        let cannot_run = steers || needs.unsupported.iter().chain(&needs.damaged).any(is_obstacle);
        if cannot_run || node.operands().any(|value| blocked.contains(&model.unwrapped_value(value))) {
            blocked.extend(&node.outputs);
        } else {
            reachable.extend(node.outputs.iter().filter(|&&value| !model.is_control(value)));
        }
    }
    reachable
}

/// Whether the operator only hands a value on, into or out of a v1 branch or loop.
fn steers(operator: &str) -> bool {
    matches!(operator.trim_start_matches("Ref"), "Switch" | "_SwitchN" | "Merge" | "Enter" | "Exit" | "NextIteration")
}

struct Tracer<'m> {
    trace: Trace<'m>,
    /// The latest signal of each value.
    current: FxHashMap<ValueId, SignalId>,
    /// The nodes that have begun and not ended, outermost first, each with the function that it plainly calls.
    /// None for those inside a branch or a loop.
    open: Vec<Option<(Operation, Option<GraphId>)>>,
    /// With nothing fed there is no telling data from constants.
    all_vary: bool,
}

impl Tracer<'_> {
    fn add_signal(&mut self, value: ValueId, stored: Tensor, varies: bool, producer: Option<usize>) -> SignalId {
        let value = self.trace.model.unwrapped_value(value);
        self.trace.signals.push(Signal {
            value,
            stored,
            varies,
            producer,
            consumers: Vec::new(),
            real: OnceCell::new(),
        });
        self.current.insert(value, self.trace.signals.len() - 1);
        self.trace.signals.len() - 1
    }

    fn signal_of(&mut self, value: ValueId, tensor: &Tensor) -> SignalId {
        let model = self.trace.model;
        let mut source = model.unwrapped_value(value);
        if let Some(back_edge) = model[source].producer().filter(|&node| model[node].op.name == "NextIteration") {
            source = model[back_edge].operands().next().unwrap_or(source);
        }
        let known = self.current.get(&source).copied();
        known.unwrap_or_else(|| self.add_signal(value, tensor.clone(), model[source].stored().is_none(), None))
    }

    fn trace_operation(&mut self, mut operation: Operation, outputs: &[(ValueId, Tensor)]) -> Result<()> {
        let index = self.trace.operations.len();
        ensure!(index < MOST_OPERATIONS, "the run has more than {MOST_OPERATIONS} operations, too many to compare");
        let varies = operation.reads().any(|signal| self.all_vary || self.trace.signals[signal].varies);
        operation.reads().for_each(|signal| self.trace.signals[signal].consumers.push(index));
        operation.outputs = outputs
            .iter()
            .map(|(value, tensor)| self.add_signal(*value, tensor.clone(), varies, Some(index)))
            .collect();
        self.trace.operations.push(operation);
        Ok(())
    }
}

impl Observer for Tracer<'_> {
    fn before(&mut self, &Visit { node, operands, captures, .. }: &Visit) -> Result<()> {
        if self.open.last().is_some_and(|outer| !matches!(outer, Some((_, Some(_))))) {
            self.open.push(None);
            return Ok(());
        }
        let inputs: Vec<_> = operands
            .iter()
            .map(|operand| operand.as_ref().map(|operand| self.signal_of(operand.value, &operand.tensor)))
            .collect();
        let captures =
            captures.iter().map(|operand| (operand.value, self.signal_of(operand.value, &operand.tensor))).collect();
        let callee =
            runtime::control(self.trace.model, node).ok().and_then(|control| Some(control.only_callee()?.graph));
        if let Some(callee) = callee {
            self.current.extend(self.trace.model[callee].inputs.iter().copied().zip(inputs.iter().flatten().copied()));
        }
        self.open.push(Some((Operation { node, inputs, captures, outputs: Vec::new() }, callee)));
        Ok(())
    }

    fn after(&mut self, &Visit { node, .. }: &Visit, outputs: &[(ValueId, Tensor)], _: Duration) -> Result<()> {
        let Some(Some((operation, callee))) = self.open.pop() else { return Ok(()) };
        let model = self.trace.model;
        if let Some(callee) = callee {
            for (&result, (value, tensor)) in model[callee].outputs.iter().zip(outputs) {
                let signal = self.signal_of(result, tensor);
                self.current.insert(*value, signal);
            }
            return Ok(());
        }
        if steers(&model[node].op.name)
            && let (Some(signal), Some((value, _))) = (operation.reads().next(), outputs.first())
        {
            self.current.insert(*value, signal);
            return Ok(());
        }

        // Each result of `IdentityN` depends on one operand alone.
        if model[node].op.name == "IdentityN" {
            for (&input, output) in operation.inputs.iter().zip(outputs) {
                let single = Operation { node, inputs: vec![input], captures: Vec::new(), outputs: Vec::new() };
                self.trace_operation(single, std::slice::from_ref(output))?;
            }
            return Ok(());
        }
        self.trace_operation(operation, outputs)
    }
}
