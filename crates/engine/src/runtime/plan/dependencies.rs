//! What each node waits for: operands, captured values, control edges, and earlier effects.

use anyhow::{Result, anyhow, ensure};
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::order::dependencies_first;
use super::{Action, Goal, is_placeholder};
use crate::runtime::effects::Effects;
use crate::runtime::{Role, ops};
use tensorscope_core::model::{FlatGraph, GraphId, GraphKind, Model, NodeId, ValueId};

/// A value as the node names it, and the value that this stands for once wrappers are opened.
pub type Read = (ValueId, ValueId);

/// A node that has to run. The indices point into the list of tasks.
pub struct Task {
    pub node: NodeId,
    pub action: Action,
    pub inputs: SmallVec<[Option<Read>; 3]>,
    pub captures: Vec<Read>,
    /// Control dependencies.
    pub after: SmallVec<[usize; 2]>,
    /// All that must run first, but for a loop's back edge.
    pub before: SmallVec<[usize; 4]>,
}

impl Task {
    /// A task that reads nothing and waits for nothing.
    pub fn new(node: NodeId, action: Action) -> Task {
        Task {
            node,
            action,
            inputs: SmallVec::new(),
            captures: Vec::new(),
            after: SmallVec::new(),
            before: SmallVec::new(),
        }
    }
}

pub struct Pruned {
    /// Each after those that it waits for.
    pub tasks: Vec<Task>,
    pub stored: Vec<ValueId>,
    pub unfed: Vec<ValueId>,
}

enum Supply {
    Fed,
    Stored,
    Unfed,
    Node(NodeId),
}

pub struct Dependencies<'a> {
    model: &'a Model,
    effects: &'a Effects,
    goal: &'a Goal,
    flat: FlatGraph,
    fed: FxHashSet<ValueId>,
    /// The graph and the regions of its wrappers.
    graphs: FxHashSet<GraphId>,
    previous_effect: FxHashMap<NodeId, NodeId>,
}

impl<'a> Dependencies<'a> {
    pub fn new(model: &'a Model, effects: &'a Effects, goal: &'a Goal) -> Dependencies<'a> {
        let flat = FlatGraph::new(model, goal.graph);
        let regions = flat.wrappers.iter().map(|&wrapper| model[wrapper].regions[0]);
        let graphs: FxHashSet<GraphId> = regions.chain([goal.graph]).collect();
        let mut previous_effect = FxHashMap::default();
        for &graph in graphs.iter().filter(|&&graph| model[graph].sequential) {
            let effectful = model[graph].nodes.iter().copied().filter(|&node| effects.has_effect(node));
            previous_effect.extend(effectful.clone().skip(1).zip(effectful));
        }
        let fed = goal.feeds.iter().map(|&value| flat.resolve(value)).collect();
        Dependencies { model, effects, goal, flat, fed, graphs, previous_effect }
    }

    pub fn resolve(&self, value: ValueId) -> ValueId {
        self.flat.resolve(value)
    }

    pub fn is_fed(&self, value: ValueId) -> bool {
        self.fed.contains(&value)
    }

    /// Finds the nodes between the goal's feeds and its fetches.
    pub fn prune(&self) -> Result<Pruned> {
        let model = self.model;
        for &value in self.goal.feeds.iter().chain(&self.goal.fetches) {
            let graph = model[value].graph;
            ensure!(
                self.graphs.contains(&graph) || model.depth_within(self.goal.graph, graph).is_some(),
                "{:?} lies in {:?}, which can run any number of times; run that graph by itself to reach it",
                model.short_name(value),
                model[model.unwrapped_graph(graph)].name
            );
        }
        let mut stored = Vec::new();
        let mut unfed = Vec::new();
        let mut producer = |value: ValueId| {
            match self.supply(value) {
                Supply::Node(node) => return Some(node),
                Supply::Stored => stored.push(value),
                Supply::Unfed => unfed.push(value),
                Supply::Fed => {}
            }
            None
        };
        let mut roots: Vec<NodeId> = self.goal.targets.clone();
        if self.goal.with_effects {
            roots.extend(self.effects_of(self.goal.graph).into_iter().filter(|&node| !self.is_cut(node)));
        }
        roots.extend(self.goal.fetches.iter().filter_map(|&value| producer(self.resolve(value))));

        let mut found: FxHashMap<NodeId, (Task, Vec<NodeId>, usize)> = FxHashMap::default();
        let order = dependencies_first(roots, |node, before, later| {
            let task = self.task(node);
            self.controls(node, before);
            before.retain(|&control| !self.is_cut(control));
            let control_count = before.len();
            for source in task.inputs.iter().flatten().chain(&task.captures).filter_map(|read| producer(read.1)) {
                let is_back_edge =
                    matches!(task.action, Action::Merge) && matches!(Action::of(model, source), Action::NextIteration);
                if is_back_edge { later.push(source) } else { before.push(source) }
            }
            found.insert(node, (task, before.clone(), control_count));
        });
        let order = order.map_err(|node| anyhow!("the node {:?} depends on its own result", model.short_name(node)))?;

        let position: FxHashMap<NodeId, usize> = order.iter().enumerate().map(|(index, &node)| (node, index)).collect();
        let mut tasks = Vec::with_capacity(order.len());
        for (mut task, before, control_count) in order.iter().filter_map(|node| found.remove(node)) {
            task.before = before.iter().map(|node| position[node]).collect();
            task.after = task.before[..control_count].into();
            tasks.push(task);
        }
        for values in [&mut stored, &mut unfed] {
            values.sort_unstable();
            values.dedup();
        }
        Ok(Pruned { tasks, stored, unfed })
    }

    fn supply(&self, id: ValueId) -> Supply {
        let value = &self.model[id];
        if self.is_fed(id) {
            return Supply::Fed;
        }
        if let Some(node) = value.producer()
            && self.graphs.contains(&value.graph)
            && !is_placeholder(self.model, node)
            && !self.model[node].op.is_wrapper()
        {
            // A constant is a step only if that can matter: it is damaged, or dead when its control inputs are.
            if value.constant().is_none() || self.model[node].damaged || self.waits(node) {
                return Supply::Node(node);
            }
        }
        if value.stored().is_some() { Supply::Stored } else { Supply::Unfed }
    }

    fn waits(&self, node: NodeId) -> bool {
        let mut controls = Vec::new();
        self.controls(node, &mut controls);
        !controls.is_empty()
    }

    /// Feeding all results of a node replaces it, also for those that only wait for it.
    fn is_cut(&self, node: NodeId) -> bool {
        let mut results = self.model[node].outputs.iter().filter(|&&value| !self.model.is_control(value)).peekable();
        results.peek().is_some() && results.all(|&value| self.is_fed(self.resolve(value)))
    }

    fn task(&self, node: NodeId) -> Task {
        let model = self.model;
        let action = Action::of(model, node);
        let read = |value: ValueId| (value, self.resolve(value));
        let mut task = Task::new(node, action);
        if !matches!(action, Action::Join) {
            let data = model[self.reader(node)]
                .inputs
                .iter()
                .filter(|input| input.is_none_or(|value| !model.is_control(value)));
            task.inputs =
                data.map(|input| input.filter(|&value| !stands_for_nothing(model, value)).map(read)).collect();
            task.captures =
                model[node].regions.iter().flat_map(|&region| captured_by(model, region)).map(read).collect();
        }
        task
    }

    /// The node whose operands `node` reads. MLIR splits a back edge into a sink and a source, joined by a token.
    fn reader(&self, node: NodeId) -> NodeId {
        match self.model[node].outputs.get(1) {
            Some(&token) if ops::fixed_role(self.model, node) == Some(Role::NextIteration) => {
                self.model.consumers(token).first().copied().unwrap_or(node)
            }
            _ => node,
        }
    }

    /// Appends the nodes that `node` waits for without reading their results.
    fn controls(&self, node: NodeId, controls: &mut Vec<NodeId>) {
        let model = self.model;
        if let Some(region) = model.wrapped_region(node) {
            if model[node].op.is_island() {
                controls.extend(model[region].nodes.iter().filter(|&&inner| model[region].terminator != Some(inner)));
            } else {
                controls.extend(self.effects_of(region));
            }
        }
        let mut level = self.reader(node);
        loop {
            controls.extend(&model[level].control_inputs);
            controls.extend(self.token_producers(model[level].operands()).filter(|&producer| producer != node));
            if self.effects.has_effect(node) {
                controls.extend(self.previous_effect.get(&level));
            }
            match model[model[level].graph].parent {
                Some(wrapper) if model[level].graph != self.goal.graph => level = wrapper,
                _ => return,
            }
        }
    }

    fn token_producers(&self, values: impl Iterator<Item = ValueId>) -> impl Iterator<Item = NodeId> {
        let tokens =
            values.filter(|&value| self.model.is_control(value) && self.graphs.contains(&self.model[value].graph));
        tokens.filter_map(|token| self.model[token].producer())
    }

    /// The nodes of `graph` that must have run before it counts as done.
    fn effects_of(&self, id: GraphId) -> Vec<NodeId> {
        let graph = &self.model[id];
        let mut nodes = graph.control_outputs.clone();
        nodes.extend(self.token_producers(graph.outputs.iter().copied()));
        // A library function that names no control outputs is from before they existed, and keeps all its effects.
        if graph.sequential || graph.kind == GraphKind::Function && nodes.is_empty() {
            nodes.extend(graph.nodes.iter().filter(|&&node| self.effects.has_effect(node)));
        }
        nodes
    }
}

/// The `tfl` dialect marks an absent operand with a value of type `none`.
fn stands_for_nothing(model: &Model, value: ValueId) -> bool {
    model[value].ty.spelling.as_deref() == Some("none")
}

/// The values from outside that a region, or any region in it, reads.
pub fn captured_by(model: &Model, region: GraphId) -> Vec<ValueId> {
    if model[region].kind != GraphKind::Region {
        return Vec::new();
    }
    let mut inside = FxHashSet::default();
    let mut pending = vec![region];
    let mut reads = Vec::new();
    while let Some(graph) = pending.pop() {
        inside.insert(graph);
        reads.extend(&model[graph].outputs);
        for node in model[graph].nodes.iter().map(|&node| &model[node]) {
            reads.extend(node.operands());
            pending.extend(&node.regions);
        }
    }
    reads.retain(|&value| {
        !inside.contains(&model[value].graph) && !model.is_control(value) && !stands_for_nothing(model, value)
    });
    reads.sort_unstable();
    reads.dedup();
    reads
}
