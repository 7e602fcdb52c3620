//! What stands in the way of a run, found before anything runs.

use std::collections::BTreeMap;

use anyhow::{Result, bail};
use rustc_hash::FxHashSet;

use super::{Action, Goal, Plan};
use crate::runtime::effects::{Effects, invoked_graphs};
use crate::runtime::ops::stablehlo::custom_target;
use tensorscope_core::model::{GraphId, Model, NodeId, Origin, ValueId};

const MOST_LISTED: usize = 5;

#[derive(Clone, Default, Debug)]
pub struct Needs {
    /// The nodes of the graph itself that would run, in order.
    pub nodes: Vec<NodeId>,
    /// Values that have to be fed.
    pub unfed: Vec<ValueId>,
    /// Nodes on the path, or in what it calls, that have no kernel.
    pub unsupported: Vec<NodeId>,
    /// Nodes on the path that lost part of themselves.
    pub damaged: Vec<NodeId>,
}

/// What fetching `fetches` of `graph` takes when `feeds` are given.
pub fn needs(model: &Model, graph: GraphId, feeds: &[ValueId], fetches: &[ValueId]) -> Result<Needs> {
    let effects = Effects::of(model);
    let plan = Plan::new(model, &effects, Goal::request(model, graph, feeds.to_vec(), fetches.to_vec()))?;
    Needs::of(model, &effects, &plan)
}

/// For running just `nodes`: the values that they read from elsewhere, constants aside, and their final results.
pub fn open_ends(model: &Model, nodes: &[NodeId]) -> (Vec<ValueId>, Vec<ValueId>) {
    let chosen: FxHashSet<NodeId> = nodes.iter().copied().collect();
    let mut read = FxHashSet::default();
    let mut feeds = Vec::new();
    for &node in nodes {
        let captured = model[node].regions.iter().flat_map(|&region| super::dependencies::captured_by(model, region));
        for value in model[node].operands().chain(captured).map(|value| model.unwrapped_value(value)) {
            let inside = model[value].producer().is_some_and(|producer| chosen.contains(&producer));
            if read.insert(value) && !inside && !model.is_control(value) && !is_derived_from_file(model, value) {
                feeds.push(value);
            }
        }
    }
    let results = nodes.iter().flat_map(|&node| &model[node].outputs).copied();
    let fetches = results.filter(|value| !read.contains(value) && !model.is_control(*value)).collect();
    (feeds, fetches)
}

/// Whether `value` is stored, or follows from a stored value through a few operations of one operand.
fn is_derived_from_file(model: &Model, mut value: ValueId) -> bool {
    const LONGEST_CHAIN: usize = 8;
    for _ in 0..LONGEST_CHAIN {
        if model[value].stored().is_some() {
            return true;
        }
        match model[value].producer().map(|node| &model[node].inputs[..]) {
            Some(&[Some(operand)]) => value = model.unwrapped_value(operand),
            _ => break,
        }
    }
    false
}

impl Needs {
    pub(in crate::runtime) fn of(model: &Model, effects: &Effects, plan: &Plan) -> Result<Needs> {
        let working = plan
            .steps
            .iter()
            .filter(|step| !matches!(step.action, Action::Join | Action::BeginLoop(_) | Action::EndLoop(_)));
        let mut needs =
            Needs { nodes: working.map(|step| step.node).collect(), unfed: plan.unfed.clone(), ..Needs::default() };
        let mut seen = FxHashSet::default();
        let mut pending = Vec::new();
        needs.add_obstacles(model, plan, &mut pending);
        while let Some(graph) = pending.pop() {
            if seen.insert(graph) {
                needs.add_obstacles(model, &Plan::new(model, effects, Goal::call(model, graph))?, &mut pending);
            }
        }
        Ok(needs)
    }

    fn add_obstacles(&mut self, model: &Model, plan: &Plan, invoked: &mut Vec<GraphId>) {
        for step in &plan.steps {
            match step.action {
                _ if model[step.node].damaged => self.damaged.push(step.node),
                Action::Unsupported => self.unsupported.push(step.node),
                Action::Run(_) => invoked.extend(invoked_graphs(model, step.node)),
                _ => {}
            }
        }
    }

    /// The unsupported operators, each with its nodes. A custom call goes by its target.
    fn unsupported_operators(&self, model: &Model) -> BTreeMap<String, Vec<NodeId>> {
        let mut by_operator: BTreeMap<String, Vec<NodeId>> = BTreeMap::new();
        for &node in &self.unsupported {
            let op = &model[node].op.spelling;
            let name = custom_target(&model[node]).map_or_else(|| op.to_string(), |target| format!("{op} @{target}"));
            by_operator.entry(name).or_default().push(node);
        }
        by_operator
    }

    /// Fails with the reason if the run cannot start.
    pub fn check(&self, model: &Model) -> Result<()> {
        if !self.unsupported.is_empty() {
            let operators = self.unsupported_operators(model);
            let described = operators.iter().map(|(op, nodes)| match nodes.len() {
                1 => format!("{op} (node {:?})", model.short_name(nodes[0])),
                count => format!("{op} (node {:?} and {} more)", model.short_name(nodes[0]), count - 1),
            });
            bail!("unsupported operator on the path: {}. Its output can be fed instead", list(described));
        }
        if !self.damaged.is_empty() {
            let names = self.damaged.iter().map(|&node| format!("{:?}", model.short_name(node)));
            bail!("the path holds damaged nodes: {}. Their outputs can be fed instead", list(names));
        }
        if !self.unfed.is_empty() {
            let described = self.unfed.iter().map(|&value| match model[value].origin {
                Origin::Missing => format!("{:?}, which the file does not produce", model.short_name(value)),
                _ => format!("{:?} ({})", model.short_name(value), model[value].ty),
            });
            bail!("a feed is needed for {}", list(described));
        }
        Ok(())
    }
}

fn list(items: impl ExactSizeIterator<Item = String>) -> String {
    let hidden = items.len().saturating_sub(MOST_LISTED);
    let shown = items.take(MOST_LISTED).chain((hidden > 0).then(|| format!("and {hidden} more")));
    shown.collect::<Vec<_>>().join(", ")
}
