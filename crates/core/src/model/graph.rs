//! Graphs, nodes and values.

use std::num::NonZeroU32;
use std::sync::Arc;

use smallvec::SmallVec;
use thin_vec::ThinVec;

use super::{Attrs, Name, Operator, Span};
use crate::tensor::{Constant, ValueType};

macro_rules! ids {
    ($($name:ident),*) => {$(
        /// A position in the model's list, stored plus one so that an optional id takes no more room.
        #[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Debug)]
        pub struct $name(NonZeroU32);

        impl $name {
            pub fn from_index(index: usize) -> $name {
                $name(NonZeroU32::MIN.saturating_add(index as u32))
            }

            pub fn index(self) -> usize {
                self.0.get() as usize - 1
            }
        }
    )*};
}

ids!(GraphId, NodeId, ValueId);

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum GraphKind {
    /// The top level of a GraphDef or of an MLIR chunk, or the body of a `module`.
    TopLevel,
    /// Callable by name: a library function, a tflite subgraph, the body of a `func.func`.
    Function,
    /// Any other MLIR region. Its nodes may read the values of the graphs around it.
    Region,
}

#[derive(Clone, Debug)]
pub struct Graph {
    /// A function's name is unique within its module.
    pub name: Name,
    pub kind: GraphKind,
    /// An index into `Model::modules`.
    pub module: u32,
    /// The node that holds this graph as a region.
    pub parent: Option<NodeId>,
    /// In the file's order.
    pub nodes: Vec<NodeId>,
    /// The arguments, or a GraphDef's placeholders.
    pub inputs: Vec<ValueId>,
    /// The results, or the values of a GraphDef that nothing reads.
    pub outputs: Vec<ValueId>,
    /// Nodes that a call must run for their effects.
    pub control_outputs: Vec<NodeId>,
    /// The `return` or `yield` whose operands are the outputs. It computes nothing.
    pub terminator: Option<NodeId>,
    /// Whether effects happen in the order of `nodes` (MLIR, tflite) rather than along control edges.
    pub sequential: bool,
    /// It comes from a module that an attribute holds, so its nodes are not operations of the file itself.
    pub embedded: bool,
    /// Empty unless the region has several blocks.
    pub blocks: Vec<Block>,
    pub attrs: Attrs,
}

impl Graph {
    pub fn new(name: impl Into<Name>, kind: GraphKind) -> Graph {
        Graph {
            name: name.into(),
            kind,
            module: 0,
            parent: None,
            nodes: Vec::new(),
            inputs: Vec::new(),
            outputs: Vec::new(),
            control_outputs: Vec::new(),
            terminator: None,
            sequential: false,
            embedded: false,
            blocks: Vec::new(),
            attrs: Attrs::default(),
        }
    }
}

#[derive(Clone, Debug)]
pub struct Block {
    pub label: Name,
    pub arguments: Vec<ValueId>,
    /// Where the block begins in the graph's `nodes`.
    pub first_node: usize,
}

/// One of the file's operations. A model may have millions, so lists that are mostly empty take one word.
#[derive(Clone, Debug)]
pub struct Node {
    pub graph: GraphId,
    /// A GraphDef node's name; in MLIR and tflite, that of the first result.
    pub name: Name,
    /// The `scope/path/name` that the source program gave it, where `name` is not that: an MLIR location.
    pub source_name: Option<Name>,
    pub op: Arc<Operator>,
    /// `None` stands for an absent optional operand.
    pub inputs: SmallVec<[Option<ValueId>; 4]>,
    /// GraphDef's `^name`. In MLIR a control token is an operand.
    pub control_inputs: ThinVec<NodeId>,
    pub outputs: SmallVec<[ValueId; 2]>,
    pub attrs: Attrs,
    pub regions: ThinVec<GraphId>,
    pub device: Option<Name>,
    pub span: Span,
    /// Part of the node was lost to damage, so running it could give a wrong result.
    pub damaged: bool,
}

impl Node {
    pub fn new(graph: GraphId, name: impl Into<Name>, op: Arc<Operator>) -> Node {
        Node {
            graph,
            name: name.into(),
            source_name: None,
            op,
            inputs: SmallVec::new(),
            control_inputs: ThinVec::new(),
            outputs: SmallVec::new(),
            attrs: Attrs::default(),
            regions: ThinVec::new(),
            device: None,
            span: Span::default(),
            damaged: false,
        }
    }

    /// The inputs that are present.
    pub fn operands(&self) -> impl Iterator<Item = ValueId> + '_ {
        self.inputs.iter().flatten().copied()
    }

    /// The name that carries scopes.
    pub fn scoped_name(&self) -> &Name {
        self.source_name.as_ref().unwrap_or(&self.name)
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Origin {
    Node {
        node: NodeId,
        index: u32,
    },
    /// An argument of a function or block, or an input of a tflite subgraph.
    Argument,
    /// Held by the file with no operation of its own: a tflite constant or variable.
    Stored,
    /// Read by a node, but produced by nothing in the file.
    Missing,
}

/// Data that the file holds for a value.
#[derive(Clone, Debug, Default)]
pub enum Content {
    #[default]
    None,
    /// The value itself: a tflite buffer, or the output of a constant operation.
    Constant(Constant),
    /// The saved or initial state of the variable that this value is, or is a handle to.
    Variable(Constant),
}

#[derive(Clone, Debug)]
pub struct Value {
    pub graph: GraphId,
    /// `node:0`, a tflite tensor's name, `%5#1`.
    pub name: Name,
    /// Other names that find it: `#12`, an entry function's name for it.
    pub aliases: ThinVec<Name>,
    pub origin: Origin,
    pub ty: Arc<ValueType>,
    /// Whether `ty` knows more than the file says.
    pub inferred: bool,
    pub content: Content,
}

impl Value {
    pub fn new(graph: GraphId, name: impl Into<Name>, origin: Origin, ty: Arc<ValueType>) -> Value {
        Value { graph, name: name.into(), aliases: ThinVec::new(), origin, ty, inferred: false, content: Content::None }
    }

    pub fn producer(&self) -> Option<NodeId> {
        match self.origin {
            Origin::Node { node, .. } => Some(node),
            _ => None,
        }
    }

    pub fn constant(&self) -> Option<&Constant> {
        match &self.content {
            Content::Constant(constant) => Some(constant),
            _ => None,
        }
    }

    /// The constant, or the variable's saved state.
    pub fn stored(&self) -> Option<&Constant> {
        match &self.content {
            Content::Constant(constant) | Content::Variable(constant) => Some(constant),
            Content::None => None,
        }
    }

    /// The same for all values whose elements the file stores once: the uses of a variable, or of shared weights.
    pub fn storage_identity(&self) -> Option<usize> {
        let stored = self.stored()?;
        if let Some(address) = stored.file_address() {
            return Some(address);
        }
        // Equal constant operations may share their elements in memory, but the file spells each of them out.
        if self.constant().is_some() && self.producer().is_some() {
            return Some(std::ptr::from_ref(self).addr());
        }
        Some(stored.identity())
    }
}
