//! Which nodes touch state, and so must keep their order and run though nothing reads them.

use tensorscope_core::model::{GraphId, Model, NodeId, catalogue};
use tensorscope_core::tensor::DType;

use super::{Role, role};

pub struct Effects {
    /// By node: it, or anything that it holds or calls, has an effect.
    effectful: Vec<bool>,
}

impl Effects {
    pub fn of(model: &Model) -> Effects {
        let mut users: Vec<Vec<NodeId>> = vec![Vec::new(); model.graphs.len()];
        for node in model.node_ids() {
            for graph in invoked_graphs(model, node) {
                users[graph.index()].push(node);
            }
        }
        let mut effectful = vec![false; model.nodes.len()];
        let mut pending: Vec<NodeId> = model.node_ids().filter(|&node| has_own_effect(model, node)).collect();
        while let Some(node) = pending.pop() {
            effectful[node.index()] = true;
            pending.append(&mut users[model[node].graph.index()]);
        }
        Effects { effectful }
    }

    pub fn has_effect(&self, node: NodeId) -> bool {
        self.effectful[node.index()]
    }

    /// Whether constant inputs make the results constant.
    pub fn is_pure(&self, model: &Model, node: NodeId) -> bool {
        let makes_resource = model[node].outputs.iter().any(|&value| model[value].ty.dtype == Some(DType::Resource));
        !self.has_effect(node)
            && !makes_resource
            && !catalogue::is_stateful(&model[node].op)
            && invoked_graphs(model, node).next().is_none()
    }
}

/// The regions and functions that running `node` may run. Attributes that begin with `_` are only annotations.
pub fn invoked_graphs(model: &Model, node: NodeId) -> impl Iterator<Item = GraphId> {
    let callees = model
        .callees(node)
        .filter(move |(key, _)| !key.starts_with('_') || **key == model[node].op.name)
        .map(|(_, graph)| graph);
    model[node].regions.iter().copied().chain(callees)
}

fn has_own_effect(model: &Model, id: NodeId) -> bool {
    let node = &model[id];
    if model[node.graph].terminator == Some(id) || node.op.is_wrapper() {
        return false;
    }
    let gives_nothing = node.outputs.iter().all(|&value| model.is_control(value));
    let only_orders = || matches!(role(model, id), Some(Role::Join | Role::Trigger));
    (gives_nothing && !only_orders())
        || node.operands().any(|value| model[value].ty.dtype == Some(DType::Resource))
        || node.attrs.get("has_side_effect").and_then(|attr| attr.as_bool()) == Some(true)
}
