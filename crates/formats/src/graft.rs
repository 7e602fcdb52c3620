//! Moves the graphs of one model into another, for models that lie in a bundle or in an attribute.

use tensorscope_core::model::{GraphId, Model, NodeId, Origin, Span, ValueId};

/// The new id of each graph, node and value that has moved.
pub struct NewIds {
    graphs: Vec<Option<GraphId>>,
    nodes: Vec<Option<NodeId>>,
    values: Vec<Option<ValueId>>,
}

impl NewIds {
    pub fn graph(&self, old: GraphId) -> Option<GraphId> {
        self.graphs[old.index()]
    }

    pub fn node(&self, old: NodeId) -> Option<NodeId> {
        self.nodes[old.index()]
    }

    pub fn value(&self, old: ValueId) -> Option<ValueId> {
        self.values[old.index()]
    }

    fn all_nodes<C: FromIterator<NodeId>>(&self, old: &[NodeId]) -> C {
        old.iter().filter_map(|&node| self.node(node)).collect()
    }

    fn all_values<C: FromIterator<ValueId>>(&self, old: &[ValueId]) -> C {
        old.iter().filter_map(|&value| self.value(value)).collect()
    }
}

/// Moves the graphs of `part` for which `is_moved` holds into `module`, with their nodes and values.
pub fn graft(model: &mut Model, part: &mut Model, is_moved: &[bool], module: u32) -> NewIds {
    let ids = NewIds {
        graphs: renumber(is_moved.iter().copied(), model.graphs.len(), GraphId::from_index),
        nodes: renumber(
            part.nodes.iter().map(|node| is_moved[node.graph.index()]),
            model.nodes.len(),
            NodeId::from_index,
        ),
        values: renumber(
            part.values.iter().map(|value| is_moved[value.graph.index()]),
            model.values.len(),
            ValueId::from_index,
        ),
    };
    for (mut graph, _) in part.graphs.drain(..).zip(is_moved).filter(|(_, is_moved)| **is_moved) {
        graph.module = module;
        graph.parent = graph.parent.and_then(|node| ids.node(node));
        graph.terminator = graph.terminator.and_then(|node| ids.node(node));
        graph.nodes = ids.all_nodes(&graph.nodes);
        graph.control_outputs = ids.all_nodes(&graph.control_outputs);
        graph.inputs = ids.all_values(&graph.inputs);
        graph.outputs = ids.all_values(&graph.outputs);
        for block in &mut graph.blocks {
            block.arguments = ids.all_values(&block.arguments);
        }
        model.graphs.push(graph);
    }
    for mut node in part.nodes.drain(..) {
        let Some(graph) = ids.graph(node.graph) else { continue };
        node.graph = graph;
        let loses_operand = node.operands().any(|value| ids.value(value).is_none());
        node.damaged |= loses_operand;
        for input in &mut node.inputs {
            *input = input.and_then(|value| ids.value(value));
        }
        node.control_inputs = ids.all_nodes(&node.control_inputs);
        node.outputs = ids.all_values(&node.outputs);
        node.regions = node.regions.iter().filter_map(|&region| ids.graph(region)).collect();
        // It pointed into the part, and not into the file.
        node.span = Span::default();
        model.nodes.push(node);
    }
    for mut value in part.values.drain(..) {
        let Some(graph) = ids.graph(value.graph) else { continue };
        value.graph = graph;
        if let Origin::Node { node, index } = value.origin {
            value.origin = ids.node(node).map_or(Origin::Missing, |node| Origin::Node { node, index });
        }
        model.values.push(value);
    }
    ids
}

/// Gives consecutive ids, from `first` on, to the items that move.
fn renumber<Id>(moves: impl Iterator<Item = bool>, first: usize, id: fn(usize) -> Id) -> Vec<Option<Id>> {
    let mut numbers = first..;
    moves.map(|moves| if moves { numbers.next().map(id) } else { None }).collect()
}
