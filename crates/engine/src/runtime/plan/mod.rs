//! From feeds and fetches to a list of steps: only what lies between them, in an order that can run.

mod dependencies;
mod loops;
mod needs;
mod order;

use anyhow::{Result, ensure};
use dependencies::{Dependencies, Read};
pub use needs::{Needs, needs, open_ends};
pub use order::dependencies_first;
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::effects::Effects;
use super::objects::is_variable_tensor;
use super::op::Run;
use super::{Op, Role, ops};
use tensorscope_core::model::{GraphId, Model, NodeId, SIGNATURE_DEFAULT, ValueId};

/// An index into the values of one execution of a plan.
pub type Slot = usize;

/// What to compute in one graph.
#[derive(Clone, PartialEq, Eq, Debug)]
pub struct Goal {
    pub graph: GraphId,
    pub feeds: Vec<ValueId>,
    pub fetches: Vec<ValueId>,
    /// Nodes to run for their effects.
    pub targets: Vec<NodeId>,
    /// Whether the graph's own effects happen too, as they do when it is called.
    pub with_effects: bool,
}

impl Goal {
    /// What a user asks for. The graph's effects happen only if it runs from its inputs to all of its outputs.
    pub fn request(model: &Model, graph: GraphId, feeds: Vec<ValueId>, fetches: Vec<ValueId>) -> Goal {
        let whole = Goal::call(model, graph);
        let reaches_end = is_subset(&whole.fetches, &fetches);
        let starts_at_beginning = is_subset(&feeds, &whole.feeds);
        // A variable tensor is changed by the operators that read it.
        let changed = fetches.iter().filter(|&&value| is_variable_tensor(&model[value]));
        let targets = changed.flat_map(|&value| model.consumers(value)).copied().collect();
        Goal { graph, feeds, fetches, targets, with_effects: reaches_end && starts_at_beginning }
    }

    /// All of a function or region, given its arguments and what it captures.
    pub fn call(model: &Model, graph: GraphId) -> Goal {
        let data = |values: &[ValueId]| values.iter().copied().filter(|&value| !model.is_control(value)).collect();
        let mut feeds: Vec<ValueId> = data(&model[graph].inputs);
        feeds.extend(dependencies::captured_by(model, graph));
        Goal { graph, feeds, fetches: data(&model[graph].outputs), targets: Vec::new(), with_effects: true }
    }
}

fn is_subset(part: &[ValueId], whole: &[ValueId]) -> bool {
    let whole: FxHashSet<&ValueId> = whole.iter().collect();
    part.iter().all(|value| whole.contains(value))
}

#[derive(Clone, Copy)]
pub enum Action {
    Run(&'static Op),
    Unsupported,
    /// A constant that waits for control inputs, and is dead if they are.
    Constant,
    /// Computes nothing; others wait for it.
    Join,
    /// Like `Join`, but alive even if its inputs are dead.
    Trigger,
    Switch,
    SwitchByIndex,
    Merge,
    Enter,
    Exit,
    NextIteration,
    BeginLoop(usize),
    EndLoop(usize),
}

/// Whether the node stands for a value that has to be given.
fn is_placeholder(model: &Model, id: NodeId) -> bool {
    let node = &model[id];
    ops::fixed_role(model, id) == Some(Role::Input)
        && node.operands().all(|value| model.is_control(value))
        && node.attrs.get(SIGNATURE_DEFAULT).is_none()
}

impl Action {
    fn of(model: &Model, id: NodeId) -> Action {
        if model.wrapped_region(id).is_some() || is_placeholder(model, id) {
            return Action::Join;
        }
        if model[id].outputs.first().is_some_and(|&value| model[value].constant().is_some()) {
            return Action::Constant;
        }
        let Some(op) = ops::definition(model, id) else { return Action::Unsupported };
        match (op.run, op.role) {
            (Run::Adapter(_) | Run::Control(_), _) => Action::Run(op),
            (Run::Steering, Some(Role::Join)) => Action::Join,
            (Run::Steering, Some(Role::Trigger)) => Action::Trigger,
            (Run::Steering, Some(Role::Switch)) => Action::Switch,
            (Run::Steering, Some(Role::SwitchByIndex)) => Action::SwitchByIndex,
            (Run::Steering, Some(Role::Merge)) => Action::Merge,
            (Run::Steering, Some(Role::Enter)) => Action::Enter,
            (Run::Steering, Some(Role::Exit)) => Action::Exit,
            (Run::Steering, Some(Role::NextIteration)) => Action::NextIteration,
            // A constant whose elements the file lacks.
            (Run::Steering, _) => Action::Unsupported,
        }
    }
}

/// A value and where it is kept.
#[derive(Clone, Copy)]
pub struct Place {
    pub value: ValueId,
    pub slot: Slot,
}

pub struct Step {
    /// For the bounds of a loop, one of its `Enter` nodes.
    pub node: NodeId,
    pub action: Action,
    pub inputs: SmallVec<[Option<Place>; 3]>,
    /// What the node's regions read from around them.
    pub captures: Vec<Place>,
    /// The steps whose deadness this one shares.
    pub after: SmallVec<[usize; 2]>,
    pub outputs: SmallVec<[Place; 1]>,
    /// The values of the file that this step is the first to read.
    pub loads: SmallVec<[Place; 2]>,
    /// The slots that nothing reads after this step.
    pub releases: SmallVec<[Slot; 2]>,
    pub pure: bool,
}

/// A v1 loop: the steps between its `BeginLoop` and its `EndLoop` repeat while a `NextIteration` is alive.
#[derive(Default)]
pub struct Loop {
    pub begin: usize,
    /// The `Enter` steps whose values only the first iteration sees.
    pub first_only: Vec<usize>,
    pub next_iterations: Vec<usize>,
    pub exits: Vec<usize>,
}

pub struct Plan {
    pub goal: Goal,
    /// One for each of the goal's feeds.
    pub feed_slots: Vec<Slot>,
    pub fetch_slots: Vec<Slot>,
    /// The values of the file that are fetched, and that no step reads.
    pub loads: Vec<Place>,
    pub steps: Vec<Step>,
    pub loops: Vec<Loop>,
    pub slot_count: usize,
    /// Values that must be fed but are not.
    pub unfed: Vec<ValueId>,
}

impl Plan {
    pub fn new(model: &Model, effects: &Effects, goal: Goal) -> Result<Plan> {
        let graph = &model[goal.graph];
        ensure!(graph.blocks.len() <= 1, "{:?} has several blocks, and branches between blocks cannot run", graph.name);
        let dependencies = Dependencies::new(model, effects, &goal);
        let pruned = dependencies.prune()?;
        let (tasks, loops) = loops::arrange(model, pruned.tasks, &goal.fetches)?;

        let mut slots = Slots::default();
        let feed_slots = goal.feeds.iter().map(|&value| slots.place(dependencies.resolve(value)).slot).collect();
        let loads = pruned.stored.iter().map(|&value| slots.place(value)).collect();
        let mut steps = Vec::with_capacity(tasks.len());
        for task in tasks {
            let mut outputs = SmallVec::new();
            for &value in model[task.node].outputs.iter().filter(|&&value| !model.is_control(value)) {
                // A fed output gets a slot that nobody reads, so that its producer cannot overwrite the feed.
                outputs.push(if dependencies.is_fed(value) { slots.spare(value) } else { slots.place(value) });
            }
            steps.push(Step {
                node: task.node,
                action: task.action,
                inputs: task.inputs.iter().map(|input| input.map(|read| slots.read(read))).collect(),
                captures: task.captures.iter().map(|&read| slots.read(read)).collect(),
                after: task.after,
                outputs,
                loads: SmallVec::new(),
                releases: SmallVec::new(),
                pure: effects.is_pure(model, task.node),
            });
        }
        let fetch_slots = goal.fetches.iter().map(|&value| slots.place(dependencies.resolve(value)).slot).collect();
        let mut plan =
            Plan { feed_slots, fetch_slots, loads, steps, loops, slot_count: slots.count, unfed: pruned.unfed, goal };
        plan.schedule_loads();
        plan.schedule_releases();
        Ok(plan)
    }

    pub fn touches_state(&self) -> bool {
        self.steps.iter().any(|step| !step.pure && matches!(step.action, Action::Run(_)))
    }

    /// Loads each stored value for its first reader, so that decoded weights need not all be held at once.
    fn schedule_loads(&mut self) {
        let mut waiting: FxHashMap<Slot, Place> = self.loads.iter().map(|&place| (place.slot, place)).collect();
        for step in &mut self.steps {
            let reads = step.inputs.iter().flatten().chain(&step.captures);
            step.loads = reads.filter_map(|read| waiting.remove(&read.slot)).collect();
        }
        self.loads.retain(|place| waiting.contains_key(&place.slot));
    }

    /// Frees each value after its last reader, or after the outermost loop around that reader.
    fn schedule_releases(&mut self) {
        let mut settled = vec![false; self.slot_count];
        for &slot in &self.fetch_slots {
            settled[slot] = true;
        }
        let mut depth = 0;
        let mut release_at = 0;
        for index in (0..self.steps.len()).rev() {
            if depth == 0 {
                release_at = index;
            }
            let step = &self.steps[index];
            match step.action {
                Action::EndLoop(_) => depth += 1,
                Action::BeginLoop(_) => depth -= 1,
                _ => {
                    let places = step.inputs.iter().flatten().chain(&step.captures).chain(&step.outputs);
                    let last_uses: SmallVec<[Slot; 4]> = places
                        .map(|place| place.slot)
                        .filter(|&slot| !std::mem::replace(&mut settled[slot], true))
                        .collect();
                    self.steps[release_at].releases.extend(last_uses);
                }
            }
        }
    }
}

#[derive(Default)]
struct Slots {
    by_value: FxHashMap<ValueId, Slot>,
    count: usize,
}

impl Slots {
    fn place(&mut self, value: ValueId) -> Place {
        let slot = *self.by_value.entry(value).or_insert(self.count);
        self.count += usize::from(slot == self.count);
        Place { value, slot }
    }

    fn read(&mut self, (written, resolved): Read) -> Place {
        Place { value: written, slot: self.place(resolved).slot }
    }

    fn spare(&mut self, value: ValueId) -> Place {
        self.count += 1;
        Place { value, slot: self.count - 1 }
    }
}
