//! Executes plans step by step, and tells an observer of each step and frame.

mod control;
mod failure;
mod half;
mod live;
mod loops;
mod node;
mod store;

use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context, Result, bail};
pub use failure::NodeFailure;
use live::LiveMemory;
pub use node::Operands;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
pub use store::Store;
use tensorscope_core::job::{Cancelled, Job};
use tensorscope_core::model::{Content, GraphId, Model, ValueId};
use tensorscope_core::tensor::{Constant, DType, Tensor, alloc};
use tensorscope_kernels::simd::prefetch_whole;

use super::control::by_index;
use super::effects::Effects;
use super::objects::{Variable, is_variable_tensor, read_through_reference};
use super::patch::Changes;
use super::plan::{Action, Place, Plan, Step};
use super::{Frame, Messages, Observer, Operand, Settings, Source, State, StateKey, Visit};

/// What a session keeps from run to run.
pub struct Kept {
    pub effects: Effects,
    pub state: State,
    pub messages: Messages,
    call_plans: FxHashMap<GraphId, Arc<Plan>>,
    /// What no patch has touched, which holds under any patch.
    from_file: Store,
    pub from_patch: Store,
}

impl Kept {
    pub fn new(model: &Model) -> Kept {
        Kept {
            effects: Effects::of(model),
            state: State::default(),
            messages: Messages::default(),
            call_plans: FxHashMap::default(),
            from_file: Store::default(),
            from_patch: Store::default(),
        }
    }

    fn store(&mut self, source: Source) -> Option<&mut Store> {
        match source {
            Source::File => Some(&mut self.from_file),
            Source::Patch => Some(&mut self.from_patch),
            Source::Run => None,
        }
    }
}

/// The values of one execution of a plan.
struct Slots {
    /// An empty slot is a dead value: one from a branch that was not taken.
    values: Vec<Option<Operand>>,
    /// By step.
    alive: Vec<bool>,
    /// What the `NextIteration` steps hand to the coming iteration.
    carried: FxHashMap<usize, Operand>,
}

/// A node's outputs; none for a dead one.
type Results = SmallVec<[Option<Operand>; 2]>;

pub struct Machine<'a, 'o> {
    model: &'a Model,
    changes: &'a Changes,
    settings: &'a Settings,
    pub kept: &'a mut Kept,
    job: &'a Job,
    pub observer: Option<&'o mut dyn Observer>,
    frame: Frame,
    /// The number of calls that have begun and not ended.
    depth: usize,
    live: LiveMemory,
    /// Whether the results of nodes that read only constants are kept for later runs.
    folds: bool,
}

impl<'a> Machine<'a, '_> {
    pub fn new(
        model: &'a Model,
        changes: &'a Changes,
        settings: &'a Settings,
        kept: &'a mut Kept,
        job: &'a Job,
    ) -> Self {
        let frame = Frame::default();
        Machine {
            model,
            changes,
            settings,
            kept,
            job,
            observer: None,
            frame,
            depth: 0,
            live: LiveMemory::default(),
            folds: false,
        }
    }

    pub fn run(&mut self, plan: &Plan, feeds: Vec<Tensor>) -> Result<Vec<Tensor>> {
        // With nothing fed the whole graph is constant, and folding it would leave nothing to run.
        self.folds = !feeds.is_empty();
        // An earlier run may have failed inside a loop.
        self.frame = Frame::default();
        self.live = LiveMemory::default();
        let mut operands = Vec::new();
        for (&value, tensor) in plan.goal.feeds.iter().zip(feeds) {
            if let Some(variable) = self.variable_tensor(value)? {
                Variable::of(&variable)?.assign(tensor.clone());
            }
            operands.push(Operand::data(value, tensor));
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
        let mut slots = Slots {
            values: vec![None; plan.slot_count],
            alive: vec![false; plan.steps.len()],
            carried: FxHashMap::default(),
        };
        for (&slot, operand) in plan.feed_slots.iter().zip(feeds) {
            self.put(&mut slots, slot, Some(operand));
        }
        self.load_into(&mut slots, &plan.loads)?;
        let mut index = 0;
        while let Some(step) = plan.steps.get(index) {
            if self.depth == 0 {
                self.job.advance(index, plan.steps.len())?;
            }
            self.job.check()?;
            self.fetch_ahead(&plan.steps[index..]);
            match step.action {
                Action::BeginLoop(number) => self.begin_loop(plan, number, &mut slots)?,
                Action::EndLoop(number) => {
                    if self.repeat_loop(plan, number, &mut slots)? {
                        index = plan.loops[number].begin + 1;
                        continue;
                    }
                }
                _ => self.step(step, index, &mut slots)?,
            }
            for &slot in &step.releases {
                self.put(&mut slots, slot, None);
            }
            index += 1;
        }

        let mut results = Vec::with_capacity(plan.fetch_slots.len());
        for (&slot, &value) in plan.fetch_slots.iter().zip(&plan.goal.fetches) {
            let Some(Operand { tensor, .. }) = &slots.values[slot] else {
                bail!("{:?} is dead: it lies on a branch that was not taken", self.model.short_name(value));
            };
            results.push(read_through_reference(tensor)?.unwrap_or_else(|| tensor.clone()));
        }
        for operand in slots.values.iter().flatten() {
            self.live.release(&operand.tensor);
        }
        Ok(results)
    }

    /// A language model's weights push all else out of the caches, so that a small node would mostly wait for its
    /// own description. Each step fetches what the next ones read.
    fn fetch_ahead(&self, steps: &[Step]) {
        // A step says where its node and values are, so it has to arrive before them.
        if let Some(step) = steps.get(3) {
            prefetch_whole(step);
        }
        if let Some(step) = steps.get(1) {
            prefetch_whole(&self.model[step.node]);
            for place in step.loads.iter().chain(&step.outputs) {
                prefetch_whole(&self.model[place.value]);
            }
        }
    }

    fn put(&mut self, slots: &mut Slots, slot: usize, operand: Option<Operand>) {
        // A folded value counts here too, since the store's charge is gone once it has made room.
        if let Some(Operand { value, tensor, .. }) = &operand {
            self.live.hold(tensor, self.model[*value].stored().is_some());
        }
        if let Some(old) = std::mem::replace(&mut slots.values[slot], operand) {
            self.live.release(&old.tensor);
        }
    }

    fn allowance(&self) -> usize {
        self.settings.memory.limit().saturating_sub(self.live.bytes)
    }

    fn load_into(&mut self, slots: &mut Slots, places: &[Place]) -> Result<()> {
        for place in places {
            let operand = self.load(place.value)?;
            self.put(slots, place.slot, Some(operand));
        }
        Ok(())
    }

    fn load(&mut self, id: ValueId) -> Result<Operand> {
        if let Some(tensor) = self.changes.constants.get(&id) {
            return Ok(Operand { value: id, tensor: tensor.clone(), source: Source::Patch });
        }
        let model = self.model;
        let value = &model[id];
        let operand = match &value.content {
            Content::Variable(saved) if value.ty.dtype == Some(DType::Resource) => {
                let key = StateKey::Global(saved.identity());
                let handle = Variable::shared(&mut self.kept.state, key, &value.name, Some(saved));
                handle.map(|handle| Operand::data(id, Tensor::scalar_handle(DType::Resource, handle)))
            }
            Content::Variable(saved) => self.decode(id, saved).map(|tensor| Operand::data(id, tensor)),
            Content::Constant(saved) => self.decode(id, saved).map(|tensor| Operand::stored(id, tensor)),
            Content::None => bail!("the file holds no data for {:?}", value.name),
        };
        operand.with_context(|| format!("the value of {:?} cannot be read", value.name))
    }

    fn decode(&mut self, id: ValueId, constant: &Constant) -> Result<Tensor> {
        if let Some(tensor) = self.kept.from_file.constants.get(&id) {
            return Ok(tensor.clone());
        }
        let (tensor, allocated) = self.making_room(|machine| {
            let (tensor, allocated) =
                alloc::noting_allocation(|| alloc::with_allowance(machine.allowance(), || constant.read()));
            Ok((tensor?, allocated))
        })?;
        // Elements that are used where they lie in the mapped file cost nothing.
        if allocated {
            self.kept.from_file.charge(tensor.memory_size());
        }
        self.kept.from_file.constants.insert(id, tensor.clone());
        Ok(tensor)
    }

    fn step(&mut self, step: &Step, index: usize, slots: &mut Slots) -> Result<()> {
        self.load_into(slots, &step.loads)?;
        let read = |place: &Place| Some(Operand { value: place.value, ..slots.values[place.slot].clone()? });
        let mut operands: Operands = step.inputs.iter().map(|input| read(input.as_ref()?)).collect();
        let captures: Vec<Operand> = step.captures.iter().filter_map(read).collect();
        let alive = match step.action {
            Action::Trigger => true,
            Action::Merge => operands.iter().any(Option::is_some),
            _ => {
                operands.iter().flatten().count() == step.inputs.iter().flatten().count()
                    && captures.len() == step.captures.len()
                    && step.after.iter().all(|&earlier| slots.alive[earlier])
            }
        };
        if !alive {
            // An exit is dead in every iteration but one, and must keep that one's value.
            if !matches!(step.action, Action::Exit | Action::NextIteration) {
                slots.alive[index] = false;
                for place in &step.outputs {
                    self.put(slots, place.slot, None);
                }
            }
            return Ok(());
        }

        let results = self.observe(step, &mut operands, &captures).map_err(|error| {
            if error.is::<NodeFailure>() || error.is::<Cancelled>() {
                return error;
            }
            error.context(NodeFailure::new(self.model, &self.frame, step.node, &operands))
        })?;
        if let (Action::NextIteration, Some(Some(operand))) = (step.action, operands.first()) {
            slots.carried.insert(index, Operand::data(operand.value, operand.tensor.clone()));
            return Ok(());
        }
        slots.alive[index] = true;
        for (place, operand) in step.outputs.iter().zip(results) {
            self.put(slots, place.slot, operand);
        }
        Ok(())
    }

    fn observe(&mut self, step: &Step, operands: &mut Operands, captures: &[Operand]) -> Result<Results> {
        if self.observer.is_none() || matches!(step.action, Action::Join) {
            return self.act(step, operands, captures);
        }
        let frame = self.frame.clone();
        self.tell(|observer| observer.before(&Visit { frame: &frame, node: step.node, operands, captures }))?;
        let start = Instant::now();
        let results = self.act(step, operands, captures)?;
        let elapsed = start.elapsed();

        let mut outputs: SmallVec<[(ValueId, Tensor); 2]> = SmallVec::new();
        for Operand { value, tensor, .. } in results.iter().flatten() {
            // A v1 variable shows as its value, if it has one yet.
            let current = read_through_reference(tensor).ok().flatten();
            outputs.push((*value, current.unwrap_or_else(|| tensor.clone())));
        }
        let visit = Visit { frame: &frame, node: step.node, operands, captures };
        self.tell(|observer| observer.after(&visit, &outputs, elapsed))?;
        Ok(results)
    }

    fn tell(&mut self, event: impl FnOnce(&mut dyn Observer) -> Result<()>) -> Result<()> {
        match &mut self.observer {
            Some(observer) => event(*observer),
            None => Ok(()),
        }
    }

    fn enter(&mut self, frame: Frame, arguments: &[Operand]) -> Result<()> {
        self.tell(|observer| observer.enter(&frame, arguments))?;
        self.frame = frame;
        Ok(())
    }

    fn leave(&mut self, results: &[Tensor]) -> Result<()> {
        let frame = self.frame.clone();
        self.tell(|observer| observer.leave(&frame, results))
    }

    fn act(&mut self, step: &Step, operands: &mut Operands, captures: &[Operand]) -> Result<Results> {
        match step.action {
            Action::Run(op) => {
                let (outputs, source) = self.compute(step.node, op, step.pure, operands, captures)?;
                Ok(to_results(step, outputs, source))
            }
            Action::Constant => step.outputs.iter().map(|place| self.load(place.value).map(Some)).collect(),
            Action::Enter | Action::Exit | Action::NextIteration => Ok(only_result(step, 0, input(operands, 0)?)),
            Action::Switch => {
                let chosen = usize::from(selector(operands)?.item::<i64>()? != 0);
                Ok(only_result(step, chosen, input(operands, 0)?))
            }
            Action::SwitchByIndex => {
                let chosen = by_index(&selector(operands)?)?.min(step.outputs.len().saturating_sub(1));
                Ok(only_result(step, chosen, input(operands, 0)?))
            }
            Action::Merge => {
                let chosen = operands.iter().position(Option::is_some).unwrap_or_default();
                let tensors = [input(operands, chosen)?.tensor.clone(), Tensor::scalar(chosen as i32)];
                Ok(to_results(step, tensors, Source::Run))
            }
            Action::Unsupported => bail!("the operator is not supported"),
            Action::Join | Action::Trigger | Action::BeginLoop(_) | Action::EndLoop(_) => Ok(Results::new()),
        }
    }
}

fn input(operands: &[Option<Operand>], index: usize) -> Result<&Operand> {
    operands.get(index).and_then(Option::as_ref).context("an input is missing")
}

fn selector(operands: &[Option<Operand>]) -> Result<Tensor> {
    let tensor = &input(operands, 1)?.tensor;
    Ok(read_through_reference(tensor)?.unwrap_or_else(|| tensor.clone()))
}

/// `operand` as the result at `chosen`, with all others dead.
fn only_result(step: &Step, chosen: usize, operand: &Operand) -> Results {
    let places = step.outputs.iter().enumerate();
    places.map(|(index, place)| (index == chosen).then(|| Operand { value: place.value, ..operand.clone() })).collect()
}

fn to_results(step: &Step, tensors: impl IntoIterator<Item = Tensor>, source: Source) -> Results {
    let places = step.outputs.iter().zip(tensors);
    places.map(|(place, tensor)| Some(Operand { value: place.value, tensor, source })).collect()
}
