//! Executes plans step by step.

mod calls;
mod failure;
mod loops;

use std::any::Any;
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context, Result, bail};
use calls::Caller;
pub use failure::NodeFailure;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::effects::Effects;
use super::objects::{Variable, is_variable_tensor, read_through_reference};
use super::plan::{Action, Place, Plan, Step};
use super::{Observer, Operand, Outputs, Settings, State, StateKey};
use tensorscope_core::job::{Cancelled, Job};
use tensorscope_core::model::{Content, GraphId, Model, NodeId, ValueId};
use tensorscope_core::tensor::{DType, Tensor, alloc};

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

pub struct Machine<'a, 'o> {
    model: &'a Model,
    settings: &'a Settings,
    kept: &'a mut Kept,
    job: &'a Job,
    observer: Option<&'o mut dyn Observer>,
    caller: Caller,
    /// The number of calls that have begun and not ended.
    depth: usize,
    live_bytes: usize,
    /// Whether the results of nodes that read only constants are kept for later runs.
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

    pub fn reset_state(&mut self) {
        self.kept.state = State::default();
    }

    pub fn effects(&self) -> &Effects {
        &self.kept.effects
    }

    pub fn run(&mut self, plan: &Plan, feeds: Vec<Tensor>) -> Result<Vec<Tensor>> {
        // With nothing fed the whole graph is constant, and folding it would leave nothing to run.
        self.folds = !feeds.is_empty();
        let mut operands = Vec::new();
        for (&value, tensor) in plan.goal.feeds.iter().zip(feeds) {
            if let Some(variable) = self.variable_tensor(value)? {
                Variable::of(&variable)?.assign(tensor.clone());
            }
            operands.push(Operand { value, tensor, constant: false });
        }
        let mut results = self.execute(plan, operands)?;
        for (&value, result) in plan.goal.fetches.iter().zip(&mut results) {
            if let Some(variable) = self.variable_tensor(value)? {
                *result = Variable::of(&variable)?.read()?;
            }
        }
        Ok(results)
    }

    /// A handle to the state of `id`, if it is a variable tensor.
    fn variable_tensor(&mut self, id: ValueId) -> Result<Option<Tensor>> {
        let value = &self.model[id];
        if !is_variable_tensor(value) {
            return Ok(None);
        }
        let handle = Variable::shared(&mut self.kept.state, StateKey::Value(id), &value.name, value.stored())?;
        Ok(Some(Tensor::scalar_handle(DType::Resource, handle)))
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
