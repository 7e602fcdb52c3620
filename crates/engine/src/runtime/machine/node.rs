//! Computes one node: under the patch, within the memory limit, and with what earlier runs have kept for it.

use std::any::Any;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use smallvec::SmallVec;
use tensorscope_core::model::{GraphId, Model, Node, NodeId};
use tensorscope_core::tensor::alloc::{self, OverLimit};
use tensorscope_core::tensor::{DType, Tensor};

use super::control::Caller;
use super::{Machine, NodeFailure, Store};
use crate::runtime::call::Host;
use crate::runtime::objects::read_through_reference;
use crate::runtime::op::Run;
use crate::runtime::shape::Site;
use crate::runtime::{Call, KernelSet, Messages, Op, Operand, Outputs, Source, State, ops};

pub type Operands = SmallVec<[Option<Operand>; 4]>;

impl Machine<'_, '_> {
    /// The node's results, and where they come from. `pure` says that equal operands give equal results.
    pub fn compute(
        &mut self,
        id: NodeId,
        op: &'static Op,
        pure: bool,
        operands: &mut Operands,
        captures: &[Operand],
    ) -> Result<(Outputs, Source)> {
        let changes = self.changes;
        let changed = changes.nodes.get(&id);
        let node = changed.map_or(&self.model[id], |changed| &changed.node);
        let mut op = op;
        if let Some(changed) = changed {
            if node.op != self.model[id].op {
                op = ops::find(&node.op).with_context(|| format!("{} is not supported", node.op.spelling))?;
            }
            for (index, tensor) in &changed.operands {
                replace_operand(node, operands, *index, tensor)?;
            }
        }
        read_references(op, operands)?;

        let own = if changed.is_some() { Source::Patch } else { Source::File };
        let source = if pure {
            operands.iter().flatten().map(|operand| operand.source).fold(own, Ord::max)
        } else {
            Source::Run
        };
        if let Some(outputs) = self.kept.store(source).and_then(|store| store.folded.get(&id)) {
            return Ok((outputs.clone(), source));
        }

        let caller = Caller { node: id, operands, captures };
        let run = if changed.is_some_and(|changed| changed.in_half) { Self::run_in_half } else { Self::run_op };
        // A reducer or a comparator makes its operator impure, but only an effect must not happen twice.
        let has_plain_region = matches!(op.run, Run::Adapter(_)) && !node.regions.is_empty();
        let outputs = if pure || (has_plain_region && !self.kept.effects.has_effect(id)) {
            self.making_room(|machine| run(machine, op, node, caller))?
        } else {
            run(self, op, node, caller)?
        };
        check_outputs(self.model, node, &outputs)?;
        // Within a call or a loop, the node may well run again.
        if self.settings.runs_once && self.frame.depth() == 0 {
            self.kept.from_file.prepared.remove(&id);
            self.kept.from_patch.prepared.remove(&id);
        }
        // A node with a message has to give it in each run.
        let has_message = self.kept.messages.kept.last().is_some_and(|message| message.node == id);
        if self.folds
            && !has_message
            && let Some(store) = self.kept.store(source)
        {
            // A copy or a reshaped form of a constant shares its elements.
            let is_shared =
                |output: &&Tensor| operands.iter().flatten().any(|read| read.tensor.shares_elements(output));
            store.charge(outputs.iter().filter(|output| !is_shared(output)).map(Tensor::memory_size).sum());
            store.folded.insert(id, outputs.clone());
        }
        Ok((outputs, source))
    }

    /// If `work` finds too little memory, drops what was kept for later runs and tries once more.
    pub(super) fn making_room<T>(&mut self, mut work: impl FnMut(&mut Self) -> Result<T>) -> Result<T> {
        let result = work(self);
        if result.as_ref().is_err_and(|error| error.is::<OverLimit>() && !error.is::<NodeFailure>()) {
            let charged = self.settings.memory.charged();
            self.kept.from_file = Store::default();
            self.kept.from_patch = Store::default();
            if self.settings.memory.charged() < charged {
                return work(self);
            }
        }
        result
    }

    pub(super) fn run_op(&mut self, op: &'static Op, node: &Node, caller: Caller) -> Result<Outputs> {
        let model = self.model;
        match op.run {
            Run::Adapter(adapter) => alloc::with_allowance(self.allowance(), || {
                let host = &mut AdapterHost { machine: self, caller };
                adapter(&mut Call { model, id: caller.node, node, op, operands: caller.operands, host })
            }),
            Run::Control(read) => {
                let site = Site::changed(model, caller.node, node);
                Ok(self.run_control(&read(&site)?, &site, caller)?.into())
            }
            Run::Steering => bail!("the operator cannot run by itself"),
        }
    }
}

fn replace_operand(node: &Node, operands: &mut Operands, index: usize, tensor: &Tensor) -> Result<()> {
    if operands.len() <= index {
        operands.resize(index + 1, None);
    }
    // An operand that the node did not have takes the type of its first result.
    let value = operands[index].as_ref().map(|operand| operand.value).or(node.outputs.first().copied());
    let value = value.with_context(|| format!("the node has no operand {index}"))?;
    // A constant stays one, since that decides which kernel LiteRT takes.
    let source = operands[index].as_ref().map_or(Source::Patch, |operand| operand.source.max(Source::Patch));
    operands[index] = Some(Operand { value, tensor: tensor.clone(), source });
    Ok(())
}

/// Most operators receive a v1 variable's current value in place of the variable.
fn read_references(op: &Op, operands: &mut Operands) -> Result<()> {
    for operand in operands.iter_mut().skip(usize::from(op.takes_reference)).flatten() {
        if operand.tensor.dtype() == DType::Resource
            && let Some(current) = read_through_reference(&operand.tensor)?
        {
            operand.tensor = current;
        }
    }
    Ok(())
}

/// A result of another type than the file declares would be misread by whatever follows.
fn check_outputs(model: &Model, node: &Node, outputs: &[Tensor]) -> Result<()> {
    let listed = node.outputs.iter().filter(|&&value| !model.is_control(value));
    let count = listed.clone().count();
    ensure!(outputs.len() >= count, "it gives {} results, but the file lists {count}", outputs.len());
    for (&value, tensor) in listed.zip(outputs) {
        let value = &model[value];
        if let Some(declared) = value.ty.dtype.filter(|dtype| !dtype.is_handle()) {
            let fits = declared == tensor.dtype() || tensor.dtype().is_handle();
            ensure!(fits, "{:?} comes out as {}, but the file declares {declared}", value.name, tensor.dtype());
        }
    }
    Ok(())
}

struct AdapterHost<'m, 'a, 'o> {
    machine: &'m mut Machine<'a, 'o>,
    caller: Caller<'m>,
}

impl Host for AdapterHost<'_, '_, '_> {
    fn invoke(&mut self, graph: GraphId, arguments: Vec<Tensor>) -> Result<Vec<Tensor>> {
        // A reducer or comparator runs once an element: it is part of its operator, not a step to watch.
        let observer = self.machine.observer.take();
        let results = self.machine.invoke(graph, arguments, self.caller, None);
        self.machine.observer = observer;
        results
    }

    fn state(&mut self) -> &mut State {
        &mut self.machine.kept.state
    }

    fn prepared(&mut self, source: Source) -> Option<&mut Option<Arc<dyn Any + Send + Sync>>> {
        let node = self.caller.node;
        let source = if self.machine.changes.nodes.contains_key(&node) { source.max(Source::Patch) } else { source };
        Some(self.machine.kept.store(source)?.prepared.entry(node).or_default())
    }

    fn kernels(&self) -> KernelSet {
        self.machine.settings.kernels
    }

    fn messages(&mut self) -> &mut Messages {
        &mut self.machine.kept.messages
    }
}
