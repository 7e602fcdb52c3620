//! Where a run failed, and on what.

use std::fmt;

use crate::runtime::{Frame, Operand};
use tensorscope_core::model::{Model, NodeId, ValueId};
use tensorscope_core::tensor::Tensor;

/// The place of an error: attached to it once, by the innermost node that failed.
#[derive(Clone, Debug)]
pub struct NodeFailure {
    pub node: NodeId,
    pub inputs: Vec<(ValueId, Tensor)>,
    description: String,
}

impl fmt::Display for NodeFailure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.description)
    }
}

impl NodeFailure {
    pub(super) fn new(model: &Model, frame: &Frame, id: NodeId, operands: &[Option<Operand>]) -> NodeFailure {
        const MOST_LISTED: usize = 8;
        let node = &model[id];
        let mut description = format!("{} node {:?}", node.op.spelling, model.short_name(id));
        let graph = model.unwrapped_graph(node.graph);
        if Some(graph) != model.main_graph() {
            description += &format!(" in {:?}", model[graph].name);
        }
        if let Some(iteration) = frame.iteration() {
            description += &format!(" at iteration {iteration}");
        }
        let inputs: Vec<_> = operands.iter().flatten().map(|operand| (operand.value, operand.tensor.clone())).collect();
        if !inputs.is_empty() {
            let shown: Vec<String> = inputs.iter().take(MOST_LISTED).map(|(_, tensor)| tensor.summary()).collect();
            description +=
                &format!(" (given {}{})", shown.join(", "), if inputs.len() > MOST_LISTED { ", …" } else { "" });
        }
        NodeFailure { node: id, inputs, description }
    }
}
