//! A graph seen through its wrappers: executor graphs, islands and device launches give way to what they hold.

use rustc_hash::FxHashMap;

use super::{GraphId, Model, NodeId, Origin, ValueId};

pub struct FlatGraph {
    /// The operations that do the work, in the file's order: no wrappers, no terminators.
    pub nodes: Vec<NodeId>,
    /// The wrappers that were opened, outermost first.
    pub wrappers: Vec<NodeId>,
    /// From a wrapper's result to the value that its region yields.
    forwarded: FxHashMap<ValueId, ValueId>,
}

impl FlatGraph {
    pub fn new(model: &Model, graph: GraphId) -> FlatGraph {
        let mut flat = FlatGraph { nodes: Vec::new(), wrappers: Vec::new(), forwarded: FxHashMap::default() };
        let mut pending = vec![model[graph].nodes.iter()];
        while let Some(siblings) = pending.last_mut() {
            let Some(&node) = siblings.next() else {
                pending.pop();
                continue;
            };
            if let Some(region) = model.wrapped_region(node) {
                flat.wrappers.push(node);
                let results = model[node].outputs.iter().copied().filter(|&value| !model.is_control(value));
                let yielded = model[region].outputs.iter().copied().filter(|&value| !model.is_control(value));
                flat.forwarded.extend(results.zip(yielded));
                pending.push(model[region].nodes.iter());
            } else if model[model[node].graph].terminator != Some(node) {
                flat.nodes.push(node);
            }
        }
        flat.shorten_chains(model);
        flat
    }

    /// Points every result straight at its end, so that a chain of wrappers is walked once.
    fn shorten_chains(&mut self, model: &Model) {
        let mut chain = Vec::new();
        for &result in self.wrappers.iter().flat_map(|&wrapper| &model[wrapper].outputs) {
            let mut end = result;
            // Taking each link out ends a cycle too, which a damaged file can hold.
            while let Some(next) = self.forwarded.remove(&end) {
                chain.push(end);
                end = next;
            }
            self.forwarded.extend(chain.drain(..).filter(|&link| link != end).map(|link| (link, end)));
        }
    }

    /// The value that `value` stands for. An island's control token stays itself.
    pub fn resolve(&self, value: ValueId) -> ValueId {
        self.forwarded.get(&value).copied().unwrap_or(value)
    }
}

impl Model {
    /// The region of `node`, if it is a wrapper.
    pub fn wrapped_region(&self, node: NodeId) -> Option<GraphId> {
        match self[node].regions[..] {
            [region] if self[node].op.is_wrapper() && self[region].blocks.is_empty() => Some(region),
            _ => None,
        }
    }

    /// The graph in whose `FlatGraph` the contents of `graph` appear.
    pub fn unwrapped_graph(&self, mut graph: GraphId) -> GraphId {
        while let Some(wrapper) = self[graph].parent.filter(|&parent| self.wrapped_region(parent).is_some()) {
            graph = self[wrapper].graph;
        }
        graph
    }

    /// What a wrapper's result stands for; any other value is itself.
    pub fn unwrapped_value(&self, mut value: ValueId) -> ValueId {
        // A damaged file can make wrappers yield each other's results.
        for _ in 0..self.graphs.len() {
            let Origin::Node { node, index } = self[value].origin else { break };
            let yielded = self.wrapped_region(node).and_then(|region| self[region].outputs.get(index as usize));
            match yielded {
                Some(&inner) if !self.is_control(value) => value = inner,
                _ => break,
            }
        }
        value
    }

    pub fn is_control(&self, value: ValueId) -> bool {
        self[value].ty.kind == crate::tensor::TypeKind::Control
    }
}
