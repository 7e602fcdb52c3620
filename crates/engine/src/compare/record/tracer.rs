//! Watches a run and writes it down as a trace.

use std::cell::RefCell;
use std::time::Duration;

use anyhow::{Result, ensure};
use rustc_hash::{FxHashMap, FxHashSet};
use tensorscope_core::job::Cancelled;
use tensorscope_core::model::{Model, NodeId, ValueId, catalogue};
use tensorscope_core::tensor::alloc::Budget;
use tensorscope_core::tensor::{DType, Tensor};
use tensorscope_kernels::distance::Sketch;

use super::trace::{Decision, Read, Shortfall, Signal};
use super::{Runner, SignalId, Step, Trace};
use crate::compare::cache::{Cache, Room};
use crate::compare::types;
use crate::runtime::role::Function;
use crate::runtime::{self, Control, Frame, Needs, Observer, Operand, Request, Role, Visit};

/// A loop is looked into for this many iterations. From there on it counts as one operation.
const MOST_ITERATIONS: u64 = 64;
/// In a trace that is this long already, only for one.
const LONG_TRACE: usize = 50_000;

impl<'r> Trace<'r> {
    /// Runs as much of the model as can run, from the state that its file holds. A source gets sketches.
    pub fn record(runner: &'r Runner, feeds: &[(ValueId, Tensor)], is_source: bool) -> Result<Trace<'r>> {
        let model = runner.model();
        let graph = runner.side.entry.graph;
        let mut tracer = Tracer::new(model, &runner.settings.memory, is_source);
        let mut fed = Vec::new();
        for (value, tensor) in feeds {
            fed.push(tracer.add_given(*value, tensor, true)?);
        }

        let outputs = runner.outputs();
        let fed_values: Vec<ValueId> = feeds.iter().map(|(value, _)| *value).collect();
        let mut planned = 0;
        let outcome = runtime::needs(model, graph, &fed_values, &outputs).and_then(|needs| {
            planned = needs.nodes.len();
            let obstacle = needs.check(model);
            let fetches = if obstacle.is_ok() { outputs.clone() } else { reachable_values(model, &needs) };
            let request = Request { graph, feeds: feeds.to_vec(), fetches };
            let results = runner.run_observed(&request, &mut tracer)?;
            // An output that is stored in the file is produced by no step.
            for (&value, tensor) in request.fetches.iter().zip(&results) {
                tracer.signal_of(value, tensor)?;
            }
            obstacle
        });
        // What was read from a file that has changed is no finding about the model.
        model.ensure_unchanged()?;
        let mut shortfall = None;
        if let Err(error) = outcome {
            ensure!(!error.is::<Cancelled>(), Cancelled);
            let nodes_left_out = planned.saturating_sub(tracer.steps.len());
            shortfall = Some(Shortfall { reason: format!("{error:#}"), nodes_left_out });
        }

        tracer.scopes.truncate(1);
        let mut trace = Trace {
            runner,
            model,
            outputs: outputs.iter().map(|&value| tracer.known(value)).collect(),
            has_loops: tracer.steps.iter().any(|step| step.frame.iteration().is_some()),
            signals: tracer.signals,
            steps: tracer.steps,
            decisions: tracer.decisions,
            feeds: fed,
            shortfall,
            is_abridged: tracer.is_abridged,
            keeps_state: tracer.keeps_state,
            at_top: tracer.scopes.pop().unwrap_or_default(),
            cache: RefCell::new(tracer.cache),
        };
        trace.derive();
        Ok(trace)
    }

    /// Fills in what follows from the steps as a whole.
    fn derive(&mut self) {
        // With nothing fed there is no telling data from constants.
        let all_vary = self.feeds.is_empty();
        // A loop's state may begin as a constant, and what is computed from it is data all the same.
        let in_loops = self.steps.iter().filter(|step| step.varies && step.frame.iteration().is_some());
        let looping: FxHashSet<NodeId> = in_loops.map(|step| step.node).collect();
        for index in 0..self.steps.len() {
            let step = &self.steps[index];
            let read = || step.reads().map(|signal| &self.signals[signal]);
            let varies = step.varies
                || all_vary
                || read().any(|signal| signal.varies)
                || (step.frame.iteration().is_some() && looping.contains(&step.node));
            let rounded = read().any(|signal| signal.rounded);
            let layers = read().map(|signal| signal.layers).max().unwrap_or(0) + usize::from(varies && step.is_layer());
            let copied = step.operand(0).filter(|_| step.is_copy()).map(|signal| self.signals[signal].origin);
            for &output in &step.outputs {
                let signal = &mut self.signals[output];
                signal.varies = varies;
                signal.rounded = !varies && (rounded || signal.rounded);
                signal.layers = layers;
                signal.origin = copied.unwrap_or(output);
            }
            self.steps[index].varies = varies;
        }
    }
}

/// The results of the nodes that depend on nothing that cannot run.
fn reachable_values(model: &Model, needs: &Needs) -> Vec<ValueId> {
    let mut blocked: FxHashSet<ValueId> = needs.unfed.iter().copied().collect();
    let obstacles: FxHashSet<NodeId> = needs.unsupported.iter().chain(&needs.damaged).copied().collect();
    let graphs: FxHashSet<_> = obstacles.iter().map(|&node| model.unwrapped_graph(model[node].graph)).collect();
    let mut reachable = Vec::new();
    for &id in &needs.nodes {
        let node = &model[id];
        let calls = !node.regions.is_empty() || model.callees(id).next().is_some();
        let may_call_obstacle = calls && graphs.iter().any(|&graph| graph != model.unwrapped_graph(node.graph));
        // What follows a steering node may be dead or lie inside a loop, and then cannot be fetched.
        let cannot_run = steers(runtime::role(model, id)) || obstacles.contains(&id) || may_call_obstacle;
        if cannot_run || node.operands().any(|value| blocked.contains(&model.unwrapped_value(value))) {
            blocked.extend(&node.outputs);
        } else {
            reachable.extend(node.outputs.iter().filter(|&&value| !model.is_control(value)));
        }
    }
    reachable
}

/// Whether the node only hands a value on, into or out of a v1 branch or loop.
fn steers(role: Option<Role>) -> bool {
    matches!(
        role,
        Some(Role::Switch | Role::SwitchByIndex | Role::Merge | Role::Enter | Role::Exit | Role::NextIteration)
    )
}

/// A tensor on its way from one place to another without being computed on. It is known again by its elements' address.
#[derive(Clone)]
struct Handed {
    tensor: Tensor,
    signal: SignalId,
}

impl Handed {
    fn is(&self, tensor: &Tensor) -> bool {
        self.tensor.shares_elements(tensor) && self.tensor.shape() == tensor.shape()
    }
}

/// A call, branch or loop that has begun and not ended.
struct Open {
    step: Step,
    operands: Vec<Handed>,
    /// What its latest frames gave, the last frame first.
    results: Vec<Vec<Handed>>,
    is_abridged: bool,
}

struct Tracer<'m> {
    model: &'m Model,
    signals: Vec<Signal>,
    steps: Vec<Step>,
    decisions: Vec<Decision>,
    cache: Cache<SignalId>,
    most_steps: usize,
    makes_sketches: bool,
    /// For each graph that is running, the latest signal of each of its values.
    scopes: Vec<FxHashMap<ValueId, SignalId>>,
    constants: FxHashMap<ValueId, SignalId>,
    instances: FxHashMap<ValueId, usize>,
    roles: FxHashMap<NodeId, Option<Role>>,
    open: Vec<Open>,
    /// What each node last stored in a variable or handed to a v1 loop's next iteration.
    stored: FxHashMap<NodeId, Handed>,
    /// How many frames deep the run is in an iteration that is not looked into.
    skipped_depth: usize,
    is_abridged: bool,
    keeps_state: bool,
}

impl<'m> Tracer<'m> {
    fn new(model: &'m Model, budget: &Budget, makes_sketches: bool) -> Tracer<'m> {
        let room = Room::within(budget);
        Tracer {
            model,
            signals: Vec::new(),
            steps: Vec::new(),
            decisions: Vec::new(),
            cache: Cache::new(budget, room.trace),
            most_steps: room.steps,
            makes_sketches,
            scopes: vec![FxHashMap::default()],
            constants: FxHashMap::default(),
            instances: FxHashMap::default(),
            roles: FxHashMap::default(),
            open: Vec::new(),
            stored: FxHashMap::default(),
            skipped_depth: 0,
            is_abridged: false,
            keeps_state: false,
        }
    }

    fn role(&mut self, node: NodeId) -> Option<Role> {
        *self.roles.entry(node).or_insert_with(|| runtime::role(self.model, node))
    }

    fn known(&self, value: ValueId) -> Option<SignalId> {
        let value = self.model.unwrapped_value(value);
        self.scopes.iter().rev().find_map(|scope| scope.get(&value)).or(self.constants.get(&value)).copied()
    }

    fn bind(&mut self, value: ValueId, signal: SignalId) {
        if let Some(scope) = self.scopes.last_mut() {
            scope.insert(self.model.unwrapped_value(value), signal);
        }
    }

    fn add_signal(&mut self, value: ValueId, tensor: &Tensor, varies: bool, is_result: bool) -> Result<SignalId> {
        let value = self.model.unwrapped_value(value);
        let ty = &self.model[value].ty;
        let mut sketch = None;
        if self.makes_sketches && (varies || is_result) && !tensor.dtype().is_handle() {
            sketch = Some(Box::new(Sketch::of(&types::to_real(tensor, ty)?)?));
        }
        let instances = self.instances.entry(value).or_default();
        let id = self.signals.len();
        let rounded = !varies && types::is_narrow(ty);
        self.signals.push(Signal { instance: *instances, varies, rounded, sketch, ..Signal::new(id, value, tensor) });
        *instances += 1;
        Ok(id)
    }

    /// Adds a signal that no step computes.
    fn add_given(&mut self, value: ValueId, tensor: &Tensor, varies: bool) -> Result<SignalId> {
        let signal = self.add_signal(value, tensor, varies, false)?;
        self.signals[signal].pinned = Some(tensor.clone());
        self.bind(value, signal);
        Ok(signal)
    }

    fn signal_of(&mut self, value: ValueId, tensor: &Tensor) -> Result<SignalId> {
        if let Some(signal) = self.known(value) {
            return Ok(signal);
        }
        let value = self.model.unwrapped_value(value);
        if self.model[value].constant().is_some() {
            let signal = self.add_signal(value, tensor, false, false)?;
            self.constants.insert(value, signal);
            return Ok(signal);
        }
        if let Some(signal) = self.find_stored(tensor) {
            return Ok(signal);
        }
        let is_saved_state = self.model[value].stored().is_some();
        self.keeps_state |= runtime::objects::is_variable_tensor(&self.model[value]);
        self.add_given(value, tensor, !is_saved_state)
    }

    fn find_stored(&self, tensor: &Tensor) -> Option<SignalId> {
        self.stored.values().filter(|handed| handed.is(tensor)).map(|handed| handed.signal).max()
    }

    fn read(&mut self, operand: &Operand) -> Result<Read> {
        let signal = self.signal_of(operand.value, &operand.tensor)?;
        Ok(Read { signal, value: operand.value, source: operand.source })
    }

    fn step_of(&mut self, visit: &Visit) -> Result<Step> {
        let mut inputs = Vec::with_capacity(visit.operands.len());
        for operand in visit.operands {
            inputs.push(operand.as_ref().map(|operand| self.read(operand)).transpose()?);
        }
        let captures = visit.captures.iter().map(|operand| self.read(operand)).collect::<Result<_>>()?;
        let mut operands = visit.operands.iter().flatten().chain(visit.captures);
        let reads_state = operands.any(|operand| operand.tensor.dtype() == DType::Resource);
        Ok(Step {
            node: visit.node,
            frame: visit.frame.clone(),
            role: self.role(visit.node),
            inputs,
            captures,
            outputs: Default::default(),
            repeatable: !reads_state && !catalogue::is_stateful(&self.model[visit.node].op),
            varies: false,
        })
    }

    fn add_step(&mut self, mut step: Step, outputs: &[(ValueId, Tensor)]) -> Result<()> {
        let index = self.steps.len();
        ensure!(index < self.most_steps, "the memory limit leaves room to compare {} operations", self.most_steps);
        // A cast that drops a fraction or gives a truth value computes something.
        if step.role == Some(Role::Cast)
            && let (Some(input), Some((_, result))) = (step.operand(0), outputs.first())
            && (result.dtype() == DType::Bool || (self.signals[input].dtype.is_float() && result.dtype().is_integer()))
        {
            step.role = Some(Role::Elementwise(Function::Other));
        }
        let reads_data = step.reads().any(|signal| self.signals[signal].varies);
        step.varies |= reads_data;
        for signal in step.reads() {
            self.signals[signal].consumers.push(index);
        }
        // Outside of loops, what is constant now stays so, and needs no sketch.
        let may_vary = step.frame.iteration().is_some() || self.signals.first().is_none_or(|first| !first.varies);
        for (value, tensor) in outputs {
            let signal = self.add_signal(*value, tensor, step.varies, may_vary)?;
            self.signals[signal].producer = Some(index);
            if step.repeatable && tensor.dtype() != DType::Resource {
                self.cache.insert(signal, tensor.clone());
            } else {
                self.signals[signal].pinned = Some(tensor.clone());
            }
            self.bind(*value, signal);
            step.outputs.push(signal);
        }
        self.steps.push(step);
        Ok(())
    }

    /// The signal that the innermost open node was given, or got from one of its frames, as `tensor`.
    fn find_handed(&self, tensor: &Tensor) -> Option<SignalId> {
        let open = self.open.last()?;
        open.results.iter().flatten().chain(&open.operands).find(|handed| handed.is(tensor)).map(|handed| handed.signal)
    }

    /// Gives `value` the signal that `found` names, or else one of its own.
    fn hand_on(&mut self, value: ValueId, tensor: &Tensor, found: Option<SignalId>) -> Result<()> {
        match found {
            Some(signal) => self.bind(value, signal),
            None => _ = self.add_given(value, tensor, false)?,
        }
        Ok(())
    }

    fn decide(&mut self, node: NodeId, frame: &Frame, condition: &Handed) {
        if let Ok(outcome) = condition.tensor.item::<i64>() {
            let next_step = self.steps.len();
            self.decisions.push(Decision {
                node,
                frame: frame.clone(),
                condition: condition.signal,
                outcome,
                next_step,
            });
        }
    }

    fn close(&mut self, outputs: &[(ValueId, Tensor)]) -> Result<()> {
        if let Some(open) = self.open.pop_if(|open| open.is_abridged) {
            return self.add_step(open.step, outputs);
        }
        for (value, tensor) in outputs {
            self.hand_on(*value, tensor, self.find_handed(tensor))?;
        }
        self.open.pop();
        Ok(())
    }

    /// Whether the frame is an iteration of a v1 loop, which has no graph of its own.
    fn is_v1_iteration(&mut self, frame: &Frame) -> bool {
        frame.entered().is_some_and(|entered| !runs_graphs(self.role(entered.node)))
    }
}

fn runs_graphs(role: Option<Role>) -> bool {
    matches!(role, Some(Role::Call | Role::Branch | Role::Loop))
}

impl Observer for Tracer<'_> {
    fn before(&mut self, visit: &Visit) -> Result<()> {
        if self.skipped_depth > 0 || !runs_graphs(self.role(visit.node)) {
            return Ok(());
        }
        let step = self.step_of(visit)?;
        let given = visit.operands.iter().flatten().chain(visit.captures).zip(step.reads());
        let operands: Vec<Handed> =
            given.map(|(operand, signal)| Handed { tensor: operand.tensor.clone(), signal }).collect();
        if let (Some(Role::Branch), Some(condition)) = (step.role, operands.first()) {
            self.decide(visit.node, visit.frame, condition);
        }
        self.open.push(Open { step, operands, results: Vec::new(), is_abridged: false });
        Ok(())
    }

    fn enter(&mut self, frame: &Frame, arguments: &[Operand]) -> Result<()> {
        if self.skipped_depth > 0 {
            self.skipped_depth += 1;
            return Ok(());
        }
        let is_v1 = self.is_v1_iteration(frame);
        let most = if self.steps.len() < LONG_TRACE { MOST_ITERATIONS } else { 1 };
        if frame.entered().and_then(|entered| entered.iteration).is_some_and(|iteration| iteration >= most) {
            self.skipped_depth = 1;
            self.is_abridged = true;
            if !is_v1 && let Some(open) = self.open.last_mut() {
                open.is_abridged = true;
            }
        } else if !is_v1 {
            self.scopes.push(FxHashMap::default());
            for Operand { value, tensor, .. } in arguments {
                self.hand_on(*value, tensor, self.find_handed(tensor))?;
            }
        }
        Ok(())
    }

    fn leave(&mut self, frame: &Frame, results: &[Tensor]) -> Result<()> {
        if self.skipped_depth > 0 {
            self.skipped_depth -= 1;
            return Ok(());
        }
        let Some(entered) = frame.entered() else { return Ok(()) };
        if self.is_v1_iteration(frame) {
            return Ok(());
        }
        let model = self.model;
        let values = model[entered.graph].outputs.iter().filter(|&&value| !model.is_control(value));
        let mut handed = Vec::new();
        for (&value, tensor) in values.zip(results) {
            handed.push(Handed { tensor: tensor.clone(), signal: self.signal_of(value, tensor)? });
        }
        self.scopes.pop();
        if let (Ok(Control::While { condition, .. }), Some(answer)) =
            (runtime::control(model, entered.node), handed.first())
            && condition == entered.graph
        {
            self.decide(entered.node, frame, answer);
        }
        if let Some(open) = self.open.last_mut() {
            open.results.insert(0, handed);
            // An iteration needs only what the last body and the last condition gave.
            if entered.iteration.is_some() {
                open.results.truncate(2);
            }
        }
        Ok(())
    }

    fn after(&mut self, visit: &Visit, outputs: &[(ValueId, Tensor)], _: Duration) -> Result<()> {
        let role = self.role(visit.node);
        if self.skipped_depth > 0 {
            if self.skipped_depth == 1 && role == Some(Role::Exit) && self.is_v1_iteration(visit.frame) {
                let step = self.step_of(&Visit { operands: &[], ..*visit })?;
                self.add_step(Step { repeatable: false, varies: true, ..step }, outputs)?;
            }
            return Ok(());
        }
        if runs_graphs(role) {
            return self.close(outputs);
        }
        if role == Some(Role::Constant) && outputs.iter().all(|(value, _)| self.model[*value].constant().is_some()) {
            return Ok(());
        }

        let step = self.step_of(visit)?;
        let operands = visit.operands.iter().flatten().zip(step.reads());
        let handed: Vec<Handed> =
            operands.map(|(operand, signal)| Handed { tensor: operand.tensor.clone(), signal }).collect();
        if let (Some(Role::Assign | Role::NextIteration), Some(last)) = (role, handed.last()) {
            self.keeps_state |= role == Some(Role::Assign) && self.signals[last.signal].varies;
            self.stored.insert(visit.node, last.clone());
        }
        if steers(role) || (role == Some(Role::Copy) && outputs.len() > 1) {
            for (value, tensor) in outputs {
                self.hand_on(*value, tensor, handed.iter().find(|given| given.is(tensor)).map(|given| given.signal))?;
            }
            return Ok(());
        }
        if let (Some(Role::ReadVariable), [(value, tensor)]) = (role, outputs)
            && let Some(signal) = self.find_stored(tensor)
        {
            self.bind(*value, signal);
            return Ok(());
        }
        self.add_step(step, outputs)
    }
}
