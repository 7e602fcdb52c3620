//! One run of a model as a flat list of steps, with calls, branches and loops opened up.

use std::cell::RefCell;
use std::collections::BTreeSet;

use anyhow::{Context, Result};
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;
use tensorscope_core::model::{Model, NodeId, ValueId};
use tensorscope_core::tensor::{Constant, DType, Dims, Tensor, ValueType};
use tensorscope_kernels::distance::Sketch;

use super::Runner;
use crate::compare::cache::{Cache, Room};
use crate::compare::types;
use crate::runtime::role::Function;
use crate::runtime::{Frame, Operand, Patch, Role, Source};

/// An index into `Trace::signals`. A signal comes after those that it is computed from.
pub type SignalId = usize;
/// An index into `Trace::steps`.
pub type StepId = usize;

/// Gives the tensor that a step is to read for a signal.
pub type Reader<'a> = &'a dyn Fn(SignalId) -> Result<Tensor>;

/// One tensor that the run produced or read. A value in a function has one for each call.
pub struct Signal {
    pub value: ValueId,
    /// How many signals of the same value came before.
    pub instance: usize,
    pub dtype: DType,
    pub shape: Dims,
    pub producer: Option<StepId>,
    pub consumers: SmallVec<[StepId; 2]>,
    /// Whether it is data, as opposed to a constant.
    pub varies: bool,
    /// Whether it is a constant that was stored in a narrow type, or derives from one.
    pub rounded: bool,
    /// The earliest signal that it is a mere copy of.
    pub origin: SignalId,
    /// The most layers on any path from an input.
    pub layers: usize,
    /// Of its real values. Only a source's signals have one.
    pub sketch: Option<Box<Sketch>>,
    /// Held because it cannot be computed again.
    pub(super) pinned: Option<Tensor>,
}

impl Signal {
    pub(super) fn new(origin: SignalId, value: ValueId, tensor: &Tensor) -> Signal {
        Signal {
            value,
            instance: 0,
            dtype: tensor.dtype(),
            shape: Dims::from_slice(tensor.shape()),
            producer: None,
            consumers: SmallVec::new(),
            varies: false,
            rounded: false,
            origin,
            layers: 0,
            sketch: None,
            pinned: None,
        }
    }

    pub fn len(&self) -> usize {
        self.shape.iter().product()
    }

    pub fn is_data(&self) -> bool {
        self.varies && !self.dtype.is_handle()
    }
}

/// One operand of a step.
#[derive(Clone, Copy)]
pub struct Read {
    pub signal: SignalId,
    /// The value that the node knows it as.
    pub value: ValueId,
    pub source: Source,
}

/// One execution of a node.
pub struct Step {
    pub node: NodeId,
    pub frame: Frame,
    pub role: Option<Role>,
    pub inputs: Vec<Option<Read>>,
    pub captures: Vec<Read>,
    pub outputs: SmallVec<[SignalId; 1]>,
    /// Whether it gives the same again from the same operands.
    pub repeatable: bool,
    /// Whether it computes on data, rather than preparing a constant.
    pub varies: bool,
}

impl Step {
    pub fn reads(&self) -> impl Iterator<Item = SignalId> + '_ {
        self.inputs.iter().flatten().chain(&self.captures).map(|read| read.signal)
    }

    /// Whether its result has the real numbers of its first operand, perhaps in another shape or order.
    pub fn is_copy(&self) -> bool {
        matches!(
            self.role,
            Some(Role::Copy | Role::Reshape | Role::Permutation(_) | Role::Cast | Role::Quantize | Role::Dequantize)
        )
    }

    pub fn is_layer(&self) -> bool {
        matches!(self.role, Some(Role::Layer(_)))
    }

    pub fn operand(&self, position: usize) -> Option<SignalId> {
        Some(self.inputs.get(position)?.as_ref()?.signal)
    }
}

/// Which way a branch went, or whether a loop went on.
pub struct Decision {
    pub node: NodeId,
    pub frame: Frame,
    pub condition: SignalId,
    pub outcome: i64,
    /// The first step that depends on it.
    pub next_step: StepId,
}

/// Why a run did not reach all outputs.
pub struct Shortfall {
    pub reason: String,
    pub nodes_left_out: usize,
}

pub struct Trace<'r> {
    pub runner: &'r Runner,
    pub model: &'r Model,
    pub signals: Vec<Signal>,
    /// In the order of execution.
    pub steps: Vec<Step>,
    pub decisions: Vec<Decision>,
    /// One for each feed.
    pub feeds: Vec<SignalId>,
    /// One for each of the entry's outputs, if it could be computed.
    pub outputs: Vec<Option<SignalId>>,
    pub shortfall: Option<Shortfall>,
    pub has_loops: bool,
    /// Whether the later iterations of some loop were not looked into.
    pub is_abridged: bool,
    /// Whether the run left something behind that the next run would read.
    pub keeps_state: bool,
    /// The signal of each value of the entry's own graph.
    pub(super) at_top: FxHashMap<ValueId, SignalId>,
    pub(super) cache: RefCell<Cache<SignalId>>,
}

impl<'r> Trace<'r> {
    /// The tensors of a recording, as a run with no steps. Each value's signal has its index.
    pub fn of_recording(runner: &'r Runner) -> Result<Trace<'r>> {
        let model = runner.model();
        let mut signals: Vec<Signal> = Vec::new();
        let mut by_size: FxHashMap<(usize, u64), SignalId> = FxHashMap::default();
        for (id, value) in model.value_ids().enumerate() {
            runner.job.advance(id, model.values.len())?;
            let place = || format!("{}: {:?}", model.name, model[value].name);
            let tensor =
                model[value].stored().context("it has no elements").and_then(Constant::read).with_context(place)?;
            let sketch = Box::new(Sketch::of(&types::to_real(&tensor, &model[value].ty)?)?);
            let first = *by_size.entry((tensor.len(), sketch.root_mean_square.to_bits())).or_insert(id);
            let is_copy = signals.get(first).is_some_and(|first| first.sketch.as_ref() == Some(&sketch));
            let origin = if is_copy { first } else { id };
            signals.push(Signal { varies: true, sketch: Some(sketch), ..Signal::new(origin, value, &tensor) });
        }
        let memory = &runner.settings.memory;
        Ok(Trace {
            runner,
            model,
            outputs: (0..signals.len()).map(Some).collect(),
            signals,
            steps: Vec::new(),
            decisions: Vec::new(),
            feeds: Vec::new(),
            shortfall: None,
            has_loops: false,
            is_abridged: false,
            keeps_state: false,
            at_top: FxHashMap::default(),
            cache: RefCell::new(Cache::new(memory, Room::within(memory).replays)),
        })
    }

    pub fn is_recording(&self) -> bool {
        self.runner.side.is_recording()
    }

    pub fn signal_of(&self, value: ValueId) -> Option<SignalId> {
        self.at_top.get(&self.model.unwrapped_value(value)).copied()
    }

    /// Whether the signal comes from a head, so that its last axis is one of classes.
    pub fn gives_scores(&self, signal: SignalId) -> bool {
        let shape = &self.signals[signal].shape;
        let comes_from_a_head = match self.producer(self.origin(signal)).and_then(|step| step.role) {
            Some(Role::Softmax { .. }) => true,
            Some(Role::Layer(_) | Role::Elementwise(Function::BiasAdd)) => shape.len() <= 3,
            _ => false,
        };
        comes_from_a_head && shape.last() > Some(&1)
    }

    pub fn ty(&self, signal: SignalId) -> &'r ValueType {
        &self.model[self.signals[signal].value].ty
    }

    pub fn name(&self, signal: SignalId) -> &'r str {
        &self.model[self.signals[signal].value].name
    }

    pub fn operator(&self, step: StepId) -> &'r str {
        &self.model[self.steps[step].node].op.spelling
    }

    pub fn producer(&self, signal: SignalId) -> Option<&Step> {
        Some(&self.steps[self.signals[signal].producer?])
    }

    pub fn origin(&self, signal: SignalId) -> SignalId {
        self.signals[signal].origin
    }

    /// What a step reads, apart from constants.
    pub fn data_inputs(&self, step: StepId) -> impl Iterator<Item = SignalId> + '_ {
        self.steps[step].reads().filter(|&signal| self.signals[signal].varies)
    }

    pub fn data_outputs(&self, step: StepId) -> impl Iterator<Item = SignalId> + '_ {
        self.steps[step].outputs.iter().copied().filter(|&signal| self.signals[signal].is_data())
    }

    pub fn data_steps(&self) -> impl DoubleEndedIterator<Item = StepId> + '_ {
        (0..self.steps.len()).filter(|&step| self.steps[step].varies)
    }

    /// The steps that read any result of `step`.
    pub fn readers(&self, step: StepId) -> impl Iterator<Item = StepId> + '_ {
        self.steps[step].outputs.iter().flat_map(|&signal| self.signals[signal].consumers.iter().copied())
    }

    /// Whether the step reads or gives a narrow type, or works in half precision.
    pub fn is_narrow(&self, step: StepId) -> bool {
        let step = &self.steps[step];
        let mut signals = step.reads().chain(step.outputs.iter().copied());
        signals.any(|signal| types::is_narrow(self.ty(signal)) || self.is_halved(signal))
    }

    /// Whether the signal is an `f32` that the run rounds to `f16`.
    pub fn is_halved(&self, signal: SignalId) -> bool {
        self.runner.in_half && self.signals[signal].dtype == DType::F32
    }

    /// A measure of the time that running the step takes.
    pub fn work(&self, step: StepId) -> usize {
        const OVERHEAD: usize = 2000;
        let step = &self.steps[step];
        // A lookup reads only the rows that it gives.
        let reads = step.reads().filter(|_| !matches!(step.role, Some(Role::Gather { .. })));
        OVERHEAD + reads.chain(step.outputs.iter().copied()).map(|signal| self.signals[signal].len()).sum::<usize>()
    }

    pub fn total_work(&self) -> usize {
        self.data_steps().map(|step| self.work(step)).sum()
    }

    /// The real numbers that the run gave the signal.
    pub fn real(&self, signal: SignalId) -> Result<Tensor> {
        types::to_real(&self.stored(signal)?, self.ty(signal))
    }

    /// The tensor as the run had it. One that was dropped for lack of memory is computed again.
    pub fn stored(&self, id: SignalId) -> Result<Tensor> {
        let signal = &self.signals[id];
        if let Some(tensor) = signal.pinned.clone().or_else(|| self.cache.borrow_mut().get(id)) {
            return Ok(tensor);
        }
        if signal.producer.is_none() {
            let tensor = self.model[signal.value].stored().context("a tensor of the run was lost")?.read()?;
            // A recording may have to be unpacked each time.
            if self.is_recording() {
                self.cache.borrow_mut().insert(id, tensor.clone());
            }
            return Ok(tensor);
        }
        let is_at_hand =
            |signal: SignalId| self.signals[signal].pinned.is_some() || self.cache.borrow().contains(signal);
        self.recompute(id, is_at_hand, &|signal| self.stored(signal), |step, read| {
            let results = self.run(step, read, None)?;
            for (&signal, result) in self.steps[step].outputs.iter().zip(&results) {
                self.cache.borrow_mut().insert(signal, result.clone());
            }
            Ok(results)
        })
    }

    /// Computes `target` by giving `run` each step between it and the signals at hand, which `read` supplies.
    pub fn recompute(
        &self,
        target: SignalId,
        is_at_hand: impl Fn(SignalId) -> bool,
        read: Reader,
        run: impl Fn(StepId, Reader) -> Result<Vec<Tensor>>,
    ) -> Result<Tensor> {
        let mut needed = BTreeSet::new();
        let mut last_reader: FxHashMap<SignalId, StepId> = FxHashMap::default();
        let mut pending = Vec::from_iter(self.signals[target].producer);
        while let Some(step) = pending.pop() {
            if !needed.insert(step) {
                continue;
            }
            for signal in self.steps[step].reads().filter(|&signal| !is_at_hand(signal)) {
                pending.extend(self.signals[signal].producer);
                let last = last_reader.entry(signal).or_insert(step);
                *last = step.max(*last);
            }
        }

        let mut computed: FxHashMap<SignalId, Tensor> = FxHashMap::default();
        for step in needed {
            let results = run(step, &|signal| computed.get(&signal).cloned().map_or_else(|| read(signal), Ok))?;
            for signal in self.steps[step].reads().filter(|signal| last_reader.get(signal) == Some(&step)) {
                computed.remove(&signal);
            }
            computed.extend(self.steps[step].outputs.iter().copied().zip(results));
        }
        computed.remove(&target).context("an operation gave fewer results than before")
    }

    /// Runs the step as the model does. `read` gives stored tensors, and the file's own for constants.
    pub fn run(&self, step: StepId, read: Reader, patch: Option<&Patch>) -> Result<Vec<Tensor>> {
        self.run_on(self.runner, step, read, patch, |operand| operand.source)
    }

    /// `source` says how long each operand stays the same, so that the runner keeps nothing that could go stale.
    pub fn run_on(
        &self,
        runner: &Runner,
        step: StepId,
        read: Reader,
        patch: Option<&Patch>,
        source: impl Fn(&Read) -> Source,
    ) -> Result<Vec<Tensor>> {
        let step = &self.steps[step];
        let operand = |from: &Read| Ok(Operand { value: from.value, tensor: read(from.signal)?, source: source(from) });
        let operands = step.inputs.iter().map(|from| from.as_ref().map(operand).transpose()).collect::<Result<_>>()?;
        let captures: Vec<Operand> = step.captures.iter().map(operand).collect::<Result<_>>()?;
        runner.run_node(step.node, operands, &captures, patch)
    }

    /// Carries `changes` forward, and gives the changed tensors of the outputs and of the signals that `stops`. Nothing
    /// goes on past the latter. `run` may give no tensor for a result that has not changed.
    pub fn propagate(
        &self,
        changes: FxHashMap<SignalId, Tensor>,
        unchanged: Reader,
        stops: impl Fn(SignalId) -> bool,
        mut run: impl FnMut(StepId, Reader) -> Result<Vec<Option<Tensor>>>,
    ) -> Result<FxHashMap<SignalId, Tensor>> {
        let outputs: FxHashSet<SignalId> = self.outputs.iter().flatten().copied().collect();
        let mut reached = FxHashMap::default();
        let mut changed = FxHashMap::default();
        let mut pending = BTreeSet::new();
        let mut fresh = Vec::from_iter(changes);
        loop {
            for (signal, tensor) in fresh.drain(..) {
                if stops(signal) || outputs.contains(&signal) {
                    reached.insert(signal, tensor.clone());
                }
                if !stops(signal) {
                    pending.extend(self.signals[signal].consumers.iter().filter(|&&step| self.steps[step].repeatable));
                    changed.insert(signal, tensor);
                }
            }
            let Some(step) = pending.pop_first() else { return Ok(reached) };
            let results = run(step, &|signal| changed.get(&signal).cloned().map_or_else(|| unchanged(signal), Ok))?;
            let Step { outputs, .. } = &self.steps[step];
            fresh.extend(outputs.iter().zip(results).filter_map(|(&signal, result)| Some((signal, result?))));
            for signal in self.steps[step].reads() {
                if self.signals[signal].consumers.last() == Some(&step) {
                    changed.remove(&signal);
                }
            }
        }
    }

    /// The steps that lead to `end`, in order, back to constants and to the signals that `stops`. Of more than
    /// `most`, the latest.
    pub fn steps_before(&self, end: SignalId, most: usize, stops: impl Fn(SignalId) -> bool) -> Vec<StepId> {
        let mut pending = BTreeSet::from_iter(self.signals[end].producer);
        let mut steps = Vec::new();
        while steps.len() < most
            && let Some(step) = pending.pop_last()
        {
            steps.push(step);
            // A size read off a tensor is a constant to a converter that knows the shape.
            if !matches!(self.steps[step].role, Some(Role::Measure(_))) {
                let open = self.data_inputs(step).filter(|&signal| !stops(signal));
                pending.extend(open.filter_map(|signal| self.signals[signal].producer));
            }
        }
        steps.reverse();
        steps
    }
}
