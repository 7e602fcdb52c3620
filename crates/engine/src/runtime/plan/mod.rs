//! From feeds and fetches to a list of steps: only what lies between them, in an order that can run.

mod dependencies;
mod loops;
mod needs;
mod order;

use anyhow::{Result, ensure};
use dependencies::{Dependencies, Task};
pub use needs::{Needs, needs, open_ends};
pub use order::dependencies_first;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::effects::Effects;
use super::objects::is_variable_tensor;
use super::{Adapter, one, ops};
use tensorscope_core::model::{GraphId, Model, Node, NodeId, SIGNATURE_DEFAULT, ValueId, Vocabulary};
use tensorscope_core::tensor::Constant;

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
        let reaches_end = whole.fetches.iter().all(|output| fetches.contains(output));
        let starts_at_beginning = feeds.iter().all(|feed| whole.feeds.contains(feed));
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

#[derive(Clone, Copy)]
pub enum Action {
    Run(Adapter),
    Unsupported,
    /// A constant that waits for control inputs, and is dead if they are.
    Constant,
    /// Computes nothing; others wait for it.
    Join,
    /// Like `Join`, but alive even if its inputs are dead.
    Trigger,
    Switch,
    SwitchN,
    Merge,
    Enter,
    Exit,
    NextIteration,
    BeginLoop(usize),
    EndLoop(usize),
}

/// The operators that steer execution itself, and so have no adapter.
const STEERING: &[(&str, Action)] = &[
    ("ControlTrigger", Action::Trigger),
    ("Enter", Action::Enter),
    ("Exit", Action::Exit),
    ("Merge", Action::Merge),
    ("NextIteration", Action::NextIteration),
    ("NextIteration.Sink", Action::Join),
    ("NextIteration.Source", Action::NextIteration),
    ("NoOp", Action::Join),
    ("RefEnter", Action::Enter),
    ("RefExit", Action::Exit),
    ("RefMerge", Action::Merge),
    ("RefNextIteration", Action::NextIteration),
    ("RefSwitch", Action::Switch),
    ("Switch", Action::Switch),
    ("_SwitchN", Action::SwitchN),
];

const PLACEHOLDERS: [&str; 3] = ["Placeholder", "PlaceholderV2", "_Arg"];

pub fn built_in_operators() -> impl Iterator<Item = (Vocabulary, &'static str)> {
    let names = STEERING.iter().map(|&(name, _)| name).chain(PLACEHOLDERS).chain(["Const"]);
    names.map(|name| (Vocabulary::TensorFlow, name))
}

fn has_default(node: &Node) -> bool {
    node.op.name.starts_with("Placeholder") && node.attrs.get(SIGNATURE_DEFAULT).is_some()
}

/// Whether the node stands for a value that has to be given.
fn is_placeholder(node: &Node) -> bool {
    node.op.tensorflow_name().is_some_and(|name| PLACEHOLDERS.contains(&name)) && !has_default(node)
}

impl Action {
    fn of(model: &Model, id: NodeId) -> Action {
        let node = &model[id];
        let steering = || STEERING.iter().find(|(name, _)| node.op.tensorflow_name() == Some(name));
        if model.wrapped_region(id).is_some() || is_placeholder(node) {
            Action::Join
        } else if node.outputs.first().is_some_and(|&value| model[value].constant().is_some()) {
            Action::Constant
        } else if has_default(node) {
            Action::Run(|call| one(call.attr::<&Constant>(SIGNATURE_DEFAULT)?.load()?))
        } else if model.function_as_operator(id).is_some() {
            Action::Run(ops::call_operator_as_function)
        } else if ops::stablehlo::unknown_target(node).is_some() {
            Action::Unsupported
        } else if let Some(adapter) = ops::adapter(&node.op) {
            Action::Run(adapter)
        } else {
            steering().map_or(Action::Unsupported, |&(_, action)| action)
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
    /// Values that the file holds and no step computes.
    pub stored: Vec<Place>,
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
        let stored = pruned.stored.iter().map(|&value| slots.place(value)).collect();
        let to_step = |task: Task| {
            let data_outputs = model[task.node].outputs.iter().filter(|&&value| !model.is_control(value));
            // A fed output gets a slot that nobody reads, so that its producer cannot overwrite the feed.
            let output =
                |&value: &ValueId| if dependencies.is_fed(value) { slots.spare(value) } else { slots.place(value) };
            let outputs = data_outputs.map(output).collect();
            Step {
                node: task.node,
                action: task.action,
                inputs: task
                    .inputs
                    .iter()
                    .map(|input| input.map(|(written, value)| Place { value: written, ..slots.place(value) }))
                    .collect(),
                captures: task
                    .captures
                    .iter()
                    .map(|&(written, value)| Place { value: written, ..slots.place(value) })
                    .collect(),
                after: task.after,
                outputs,
                releases: SmallVec::new(),
                pure: effects.is_pure(model, task.node),
            }
        };
        let steps = tasks.into_iter().map(to_step).collect();
        let fetch_slots = goal.fetches.iter().map(|&value| slots.place(dependencies.resolve(value)).slot).collect();
        let mut plan =
            Plan { feed_slots, fetch_slots, stored, steps, loops, slot_count: slots.count, unfed: pruned.unfed, goal };
        plan.schedule_releases();
        Ok(plan)
    }

    /// Frees each value after its last reader, or after the outermost loop around that reader.
    fn schedule_releases(&mut self) {
        let mut settled = vec![false; self.slot_count];
        self.fetch_slots.iter().for_each(|&slot| settled[slot] = true);
        let (mut depth, mut release_at) = (0, 0);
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

    fn spare(&mut self, value: ValueId) -> Place {
        self.count += 1;
        Place { value, slot: self.count - 1 }
    }
}
