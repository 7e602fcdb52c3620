//! Changes to a model that hold for a run only. The model and its file stay as they are.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use tensorscope_core::model::{Attr, Model, Name, Node, NodeId, Operator, ValueId};
use tensorscope_core::tensor::Tensor;

#[derive(Clone, Debug)]
pub enum Edit {
    Attribute {
        node: NodeId,
        key: Name,
        attr: Attr,
    },
    /// Another operator that takes the same operands.
    Operator {
        node: NodeId,
        op: Arc<Operator>,
    },
    /// One node reads `tensor` as an operand, which it may have lacked.
    Operand {
        node: NodeId,
        index: usize,
        tensor: Tensor,
    },
    /// Other elements for a constant, for all of its readers.
    Constant {
        value: ValueId,
        tensor: Tensor,
    },
    /// The node's `f32` operands, sums and results are rounded to `f16`.
    Half {
        node: NodeId,
    },
}

/// Where two edits change the same thing, the later one holds.
#[derive(Clone, Default, Debug)]
pub struct Patch {
    pub edits: Vec<Edit>,
}

impl Patch {
    /// All of `model` in half precision, as a phone's GPU runs it.
    pub fn half_precision(model: &Model) -> Patch {
        model.node_ids().map(|node| Edit::Half { node }).collect()
    }
}

impl FromIterator<Edit> for Patch {
    fn from_iter<I: IntoIterator<Item = Edit>>(edits: I) -> Patch {
        Patch { edits: edits.into_iter().collect() }
    }
}

/// A patch in the form in which the machine looks things up.
#[derive(Default)]
pub(super) struct Changes {
    pub nodes: FxHashMap<NodeId, ChangedNode>,
    pub constants: FxHashMap<ValueId, Tensor>,
}

pub(super) struct ChangedNode {
    pub node: Node,
    pub operands: Vec<(usize, Tensor)>,
    pub in_half: bool,
}

impl Changes {
    pub fn new(model: &Model, patch: &Patch) -> Changes {
        let mut changes = Changes::default();
        for edit in patch.edits.iter().cloned() {
            match edit {
                Edit::Attribute { node, key, attr } => changes.node(model, node).node.attrs.push(key, attr),
                Edit::Operator { node, op } => changes.node(model, node).node.op = op,
                Edit::Operand { node, index, tensor } => changes.node(model, node).operands.push((index, tensor)),
                Edit::Half { node } => changes.node(model, node).in_half = true,
                Edit::Constant { value, tensor } => _ = changes.constants.insert(model.unwrapped_value(value), tensor),
            }
        }
        changes
    }

    fn node(&mut self, model: &Model, id: NodeId) -> &mut ChangedNode {
        self.nodes.entry(id).or_insert_with(|| ChangedNode {
            node: model[id].clone(),
            operands: Vec::new(),
            in_half: false,
        })
    }
}
