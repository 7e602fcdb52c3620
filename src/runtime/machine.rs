//! Executes plans step by step, and the functions and regions that their nodes call.

use std::any::Any;
use std::fmt;
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context, Result, bail, ensure};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::call::{Host, Operand};
use super::effects::Effects;
use super::objects::{Variable, read_through_reference, takes_reference};
use super::plan::{Action, Goal, Place, Plan, Step};
use super::{Adapter, Call, Observer, Outputs, Settings, State, StateKey, ops};
use crate::job::{Cancelled, Job};
use crate::model::{Content, GraphId, Model, Node, NodeId, ValueId, Vocabulary};
use crate::tensor::{DType, Tensor, alloc};

const DEEPEST_CALL: usize = 200;

/// The place of an error: attached to it once, by the innermost node that failed.
#[derive(Clone, Debug)]
pub struct NodeFailure {
    pub node: NodeId,
    pub inputs: Vec<(ValueId, Tensor)>,
    description: String,
}

impl fmt::Display for NodeFailure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.description)
    }
}

impl NodeFailure {
    fn new(model: &Model, id: NodeId, operands: &[Option<Operand>]) -> NodeFailure {
        const MOST_LISTED: usize = 8;
        let node = &model[id];
        let mut description = format!("{} node {:?}", node.op.spelling, node.name);
        let graph = model.unwrapped_graph(node.graph);
        if Some(graph) != model.main_graph() {
            description += &format!(" in {:?}", model[graph].name);
        }
        let inputs: Vec<_> = operands.iter().flatten().map(|operand| (operand.value, operand.tensor.clone())).collect();
        if !inputs.is_empty() {
            let shown: Vec<String> = inputs.iter().take(MOST_LISTED).map(|(_, tensor)| tensor.summary()).collect();
            description +=
                &format!(" (given {}{})", shown.join(", "), if inputs.len() > MOST_LISTED { ", …" } else { "" });
        }
        NodeFailure { node: id, inputs, description }
    }
}

/// What a session keeps from run to run.
pub struct Kept {
    pub effects: Effects,
    pub state: State,
    call_plans: FxHashMap<GraphId, Arc<Plan>>,
    prepared: FxHashMap<NodeId, Option<Arc<dyn Any + Send + Sync>>>,
    /// The results of nodes that read only constants.
    folded: FxHashMap<NodeId, Outputs>,
    folded_bytes: usize,
}

impl Kept {
    pub fn new(model: &Model) -> Kept {
        Kept {
            effects: Effects::of(model),
            state: State::default(),
            call_plans: FxHashMap::default(),
            prepared: FxHashMap::default(),
            folded: FxHashMap::default(),
            folded_bytes: 0,
        }
    }

    pub fn touches_state(&self, plan: &Plan) -> bool {
        plan.steps.iter().any(|step| !step.pure && matches!(step.action, Action::Run(_)))
    }
}

/// The values of one execution of a plan. An empty slot is a dead value: one from a branch that was not taken.
struct Frame {
    slots: Vec<Option<Operand>>,
    alive: Vec<bool>,
    /// What the `NextIteration` steps hand to the coming iteration.
    carried: FxHashMap<usize, Operand>,
    iterations: Vec<u64>,
}

/// The node whose adapter is running.
#[derive(Default)]
struct Caller {
    captures: Vec<Operand>,
    is_loop: bool,
    invocations: u64,
}

pub struct Machine<'a, 'o> {
    model: &'a Model,
    settings: &'a Settings,
    kept: &'a mut Kept,
    job: &'a Job,
    observer: Option<&'o mut dyn Observer>,
    caller: Caller,
    depth: usize,
    live_bytes: usize,
    folds: bool,
}

impl<'a, 'o> Machine<'a, 'o> {
    pub fn new(
        model: &'a Model,
        settings: &'a Settings,
        kept: &'a mut Kept,
        job: &'a Job,
        observer: Option<&'o mut dyn Observer>,
    ) -> Self {
        Machine {
            model,
            settings,
            kept,
            job,
            observer,
            caller: Caller::default(),
            depth: 0,
            live_bytes: 0,
            folds: false,
        }
    }

    pub fn effects(&self) -> &Effects {
        &self.kept.effects
    }

    pub fn run(&mut self, plan: &Plan, feeds: Vec<Tensor>) -> Result<Vec<Tensor>> {
        // With nothing fed the whole graph is constant, and folding it would leave nothing to run.
        self.folds = !feeds.is_empty();
        let feeds =
            plan.goal.feeds.iter().zip(feeds).map(|(&value, tensor)| Operand { value, tensor, constant: false });
        self.execute(plan, feeds.collect())
    }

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

    fn execute(&mut self, plan: &Plan, feeds: Vec<Operand>) -> Result<Vec<Tensor>> {
        let bytes_before = self.live_bytes;
        let mut frame = Frame {
            slots: vec![None; plan.slot_count],
            alive: vec![false; plan.steps.len()],
            carried: FxHashMap::default(),
            iterations: vec![0; plan.loops.len()],
        };
        for (&slot, operand) in plan.feed_slots.iter().zip(feeds) {
            self.put(&mut frame, slot, Some(operand));
        }
        for place in &plan.stored {
            let operand = self.load(place.value)?;
            self.put(&mut frame, place.slot, Some(operand));
        }
        let mut index = 0;
        while let Some(step) = plan.steps.get(index) {
            if self.depth == 0 { self.job.advance(index, plan.steps.len()) } else { self.job.check() }?;
            match step.action {
                Action::BeginLoop(number) => self.begin_loop(plan, number, &mut frame),
                Action::EndLoop(number) if self.repeat_loop(plan, number, &mut frame)? => {
                    index = plan.loops[number].begin + 1;
                    continue;
                }
                Action::EndLoop(_) => {}
                _ => self.step(step, index, &mut frame)?,
            }
            step.releases.iter().for_each(|&slot| self.put(&mut frame, slot, None));
            index += 1;
        }
        self.live_bytes = bytes_before;
        let fetch = |(&slot, &value): (&usize, &ValueId)| {
            let operand = frame.slots[slot].as_ref();
            let name = &self.model[value].name;
            let operand =
                operand.with_context(|| format!("{name:?} is dead: it lies on a branch that was not taken"))?;
            Ok(read_through_reference(&operand.tensor)?.unwrap_or_else(|| operand.tensor.clone()))
        };
        plan.fetch_slots.iter().zip(&plan.goal.fetches).map(fetch).collect()
    }

    fn put(&mut self, frame: &mut Frame, slot: usize, operand: Option<Operand>) {
        let size = |operand: &Option<Operand>| operand.as_ref().map_or(0, |operand| operand.tensor.memory_size());
        self.live_bytes = self.live_bytes + size(&operand) - size(&frame.slots[slot]);
        frame.slots[slot] = operand;
    }

    fn allowance(&self) -> usize {
        self.settings.memory_limit.saturating_sub(self.live_bytes)
    }

    fn load(&mut self, id: ValueId) -> Result<Operand> {
        let value = &self.model[id];
        let tensor = alloc::with_allowance(self.allowance(), || match &value.content {
            Content::Variable(saved) if value.ty.dtype == Some(DType::Resource) => {
                Variable::shared(&mut self.kept.state, StateKey::Global(saved.identity()), &value.name, Some(saved))
                    .map(|handle| Tensor::scalar_handle(DType::Resource, handle))
            }
            Content::Variable(saved) | Content::Constant(saved) => saved.load(),
            Content::None => bail!("the file holds no data for it"),
        });
        let tensor = tensor.with_context(|| format!("the value of {:?} cannot be read", value.name))?;
        Ok(Operand { value: id, tensor, constant: value.constant().is_some() })
    }

    fn step(&mut self, step: &Step, index: usize, frame: &mut Frame) -> Result<()> {
        let read = |place: &Place| Some(Operand { value: place.value, ..frame.slots[place.slot].clone()? });
        let mut operands: SmallVec<[Option<Operand>; 4]> =
            step.inputs.iter().map(|input| read(input.as_ref()?)).collect();
        let captures: Vec<Operand> = step.captures.iter().filter_map(read).collect();
        let alive = match step.action {
            Action::Trigger => true,
            Action::Merge => operands.iter().any(Option::is_some),
            _ => {
                operands.iter().flatten().count() == step.inputs.iter().flatten().count()
                    && captures.len() == step.captures.len()
                    && step.after.iter().all(|&earlier| frame.alive[earlier])
            }
        };
        if !alive {
            // An exit is dead in every iteration but one, and must keep that one's value.
            if !matches!(step.action, Action::Exit | Action::NextIteration) {
                frame.alive[index] = false;
                step.outputs.iter().for_each(|place| self.put(frame, place.slot, None));
            }
            return Ok(());
        }
        if let (Action::NextIteration, Some(Some(operand))) = (step.action, operands.first()) {
            frame.carried.insert(index, Operand { constant: false, ..operand.clone() });
            return Ok(());
        }
        frame.alive[index] = true;
        let outputs = self.observe(step, &mut operands, captures).map_err(|error| {
            let placed = error.is::<NodeFailure>() || error.is::<Cancelled>();
            if placed { error } else { error.context(NodeFailure::new(self.model, step.node, &operands)) }
        })?;
        for (place, operand) in step.outputs.iter().zip(outputs) {
            self.put(frame, place.slot, operand);
        }
        Ok(())
    }

    fn observe(&mut self, step: &Step, operands: &mut [Option<Operand>], captures: Vec<Operand>) -> Result<Results> {
        let Some(observer) = self.observer.as_mut().filter(|_| !matches!(step.action, Action::Join)) else {
            return self.compute(step, operands, captures);
        };
        observer.before(step.node)?;
        observer.given(step.node, operands, &captures);
        let start = Instant::now();
        let results = self.compute(step, operands, captures)?;
        let elapsed = start.elapsed();
        let shown = |Operand { value, tensor, .. }: &Operand| {
            (*value, read_through_reference(tensor).ok().flatten().unwrap_or_else(|| tensor.clone()))
        };
        let outputs: SmallVec<[_; 2]> = results.iter().flatten().map(shown).collect();
        self.observer.as_mut().map_or(Ok(()), |observer| observer.after(step.node, &outputs, elapsed))?;
        Ok(results)
    }

    fn compute(&mut self, step: &Step, operands: &mut [Option<Operand>], captures: Vec<Operand>) -> Result<Results> {
        let input = |index: usize| operands.get(index).and_then(Option::as_ref).context("an input is missing");
        let only = |chosen: usize, operand: &Operand| {
            let output = |(index, place): (usize, &Place)| {
                (index == chosen).then(|| Operand { value: place.value, ..operand.clone() })
            };
            step.outputs.iter().enumerate().map(output).collect()
        };
        let selector = || {
            let tensor = &input(1)?.tensor;
            read_through_reference(tensor)?.as_ref().unwrap_or(tensor).item::<i64>()
        };
        match step.action {
            Action::Run(adapter) => self.call(adapter, step, operands, captures),
            Action::Constant => step.outputs.iter().map(|place| self.load(place.value).map(Some)).collect(),
            Action::Enter | Action::Exit | Action::NextIteration => Ok(only(0, input(0)?)),
            Action::Switch => Ok(only(usize::from(selector()? != 0), input(0)?)),
            Action::SwitchN => {
                let chosen = usize::try_from(selector()?).unwrap_or(usize::MAX);
                Ok(only(chosen.min(step.outputs.len().saturating_sub(1)), input(0)?))
            }
            Action::Merge => {
                let chosen = operands.iter().position(Option::is_some).unwrap_or_default();
                let tensors = [input(chosen)?.tensor.clone(), Tensor::scalar(chosen as i32)];
                Ok(to_results(step, tensors, false))
            }
            Action::Unsupported => bail!("the operator is not supported"),
            Action::Join | Action::Trigger | Action::BeginLoop(_) | Action::EndLoop(_) => Ok(Results::new()),
        }
    }

    fn call(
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

    fn begin_loop(&mut self, plan: &Plan, number: usize, frame: &mut Frame) {
        frame.iterations[number] = 0;
        for &index in plan.loops[number].exits.iter().chain(&plan.loops[number].next_iterations) {
            self.set_result(plan, index, frame, None);
        }
    }

    /// Hands the carried values to the next iteration, and says whether there is one.
    fn repeat_loop(&mut self, plan: &Plan, number: usize, frame: &mut Frame) -> Result<bool> {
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

    fn check_iterations(&self, iterations: u64) -> Result<()> {
        match self.settings.loop_limit {
            Some(limit) if iterations > limit => bail!("the loop has not ended within the limit of {limit} iterations"),
            _ => Ok(()),
        }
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

/// A node's outputs; none for a dead one.
type Results = SmallVec<[Option<Operand>; 2]>;

fn to_results(step: &Step, tensors: impl IntoIterator<Item = Tensor>, constant: bool) -> Results {
    step.outputs
        .iter()
        .zip(tensors)
        .map(|(place, tensor)| Some(Operand { value: place.value, tensor, constant }))
        .collect()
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
