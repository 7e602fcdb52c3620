//! Which graph a model opens on: the one that was shown last time, or the one that people came to see.

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::camera::Camera;
use super::interface::Target;
use tensorscope_core::model::{Format, GraphId, GraphKind, Model, NodeId, ValueId};
use tensorscope_engine::runtime::{self, Role};

/// How many calls the first view follows, from a graph that only passes its inputs on.
const MOST_FORWARDING_CALLS: usize = 8;

/// Graph, open groups, camera and selection, by name, so that they carry over to a changed file.
#[derive(Clone, Default, PartialEq, Debug, Serialize, Deserialize)]
#[serde(default)]
pub struct SavedView {
    pub(super) trail: Vec<String>,
    pub(super) open: Vec<String>,
    pub(super) camera: Option<Camera>,
    pub(super) node: Option<String>,
    pub(super) value: Option<String>,
}

impl SavedView {
    /// None if the model has lost one of the graphs.
    pub(super) fn trail_in(&self, model: &Model) -> Option<Vec<GraphId>> {
        self.trail.iter().map(|name| model.graph_ids().find(|&graph| lasting_name(model, graph) == *name)).collect()
    }

    pub(super) fn selection_in(&self, model: &Model, graph: GraphId) -> Option<Target> {
        if let Some(name) = &self.node {
            let mut named = model.node_ids().filter(|&node| model[node].name == name);
            return named.find(|&node| model.unwrapped_graph(model[node].graph) == graph).map(Target::Node);
        }
        let name = self.value.as_ref()?;
        let mut named = model.value_ids().filter(|&value| model[value].name == name);
        named.find(|&value| model.unwrapped_graph(model[value].graph) == graph).map(Target::Value)
    }
}

/// Tells apart the regions of different nodes, which may share a name.
pub fn lasting_name(model: &Model, graph: GraphId) -> String {
    let name = model.qualified_name(graph);
    let (GraphKind::Region, Some(parent)) = (model[graph].kind, model[graph].parent) else { return name };
    let holder = &model[parent];
    let index = holder.regions.iter().position(|&region| region == graph).unwrap_or(0);
    format!("{}/{}/{index}/{name}", model[holder.graph].name, holder.name)
}

/// A SavedModel's signature is a call of a call of the network, and the network is what people came to see.
pub fn first_trail(model: &Model) -> Result<Vec<GraphId>> {
    let entry = model.find_entry(None)?;
    let mut trail = vec![model.unwrapped_graph(entry.graph)];
    let mut results: Vec<_> = model.entry_outputs(entry).into_iter().map(|(_, value)| value).collect();
    while model.format == Format::SavedModel
        && trail.len() <= MOST_FORWARDING_CALLS
        && let Some(callee) = forwarded_to(model, &results)
    {
        trail.push(callee);
        results.clone_from(&model[callee].outputs);
    }
    Ok(trail)
}

/// The function that makes all of `results`, if its caller computes nothing for it.
fn forwarded_to(model: &Model, results: &[ValueId]) -> Option<GraphId> {
    let call = call_behind(model, *results.first()?)?;
    let makes_all = results.iter().all(|&value| call_behind(model, value) == Some(call));
    let mut producers = model[call].operands().filter_map(|operand| model[operand].producer());
    if !makes_all || producers.any(|node| !model[node].inputs.is_empty()) {
        return None;
    }
    model.callees(call).next().map(|(_, callee)| callee)
}

/// The call whose result `value` is, or is a copy of.
fn call_behind(model: &Model, mut value: ValueId) -> Option<NodeId> {
    for _ in 0..MOST_FORWARDING_CALLS {
        let node = model[value].producer()?;
        match runtime::role(model, node)? {
            Role::Call => return Some(node),
            Role::Copy => value = model[node].operands().next()?,
            _ => return None,
        }
    }
    None
}
