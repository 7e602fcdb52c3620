//! The common graph model: graphs, nodes, values, attributes, source spans and diagnostics.
//!
//! It is faithful to the file, and knows nothing of file syntax or of execution. Nodes, values and graphs are
//! numbered across the whole model, so a node in a region reads a value of an enclosing graph like any other.

mod attr;
mod attr_text;
pub mod catalogue;
mod correspondence;
mod diagnostic;
mod flat;
mod graph;
mod names;
mod operator;
mod source;

use std::ops::{Index, IndexMut};
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

pub use attr::{Attr, Attrs, FunctionRef};
use bytes::Bytes;
pub use correspondence::{Correspondence, correspondence};
pub use diagnostic::{Diagnostic, Diagnostics, Severity};
pub use flat::FlatGraph;
pub use graph::{Block, Content, Graph, GraphId, GraphKind, Node, NodeId, Origin, Value, ValueId};
pub use names::{Entry, Hierarchy, Named, Scope, ScopeId};
pub use operator::{Operator, Vocabulary};
use rustc_hash::FxHashMap;
pub use source::{SourceText, Span};

use crate::tensor::ValueType;

/// A short string that is cheap to clone.
pub type Name = smol_str::SmolStr;

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Format {
    GraphDef,
    SavedModel,
    Mlir,
    Tflite,
    /// Named tensors that some other program computed. Its one graph has them as outputs, and no nodes.
    Recording,
    Onnx,
}

impl Format {
    /// The spelling in JSON.
    pub fn id(self) -> &'static str {
        match self {
            Format::GraphDef => "graphdef",
            Format::SavedModel => "savedmodel",
            Format::Mlir => "mlir",
            Format::Tflite => "tflite",
            Format::Recording => "recording",
            Format::Onnx => "onnx",
        }
    }

    pub fn label(self) -> &'static str {
        match self {
            Format::GraphDef => "GraphDef",
            Format::SavedModel => "SavedModel",
            Format::Mlir => "MLIR",
            Format::Tflite => "TFLite",
            Format::Recording => "Recording",
            Format::Onnx => "ONNX",
        }
    }
}

/// A namespace of functions: a chunk of a split MLIR file or pass dump, a MetaGraph, or a model of a bundle.
/// Most files have one.
#[derive(Clone, Default, Debug)]
pub struct Module {
    /// The pass, the tags or the part's name that tell it from the others.
    pub label: Name,
    pub main: Option<GraphId>,
    /// What must run once before anything else, such as loading a vocabulary into its table.
    pub initializers: Vec<Initializer>,
    /// The binary file, or the part of a bundle, that it was read from. Saving a part copies from here.
    pub bytes: Bytes,
}

#[derive(Clone, Debug)]
pub enum Initializer {
    /// A node that is run for its effects, with all that it depends on.
    Node(NodeId),
    /// A function that is run whole; its arguments are values with content.
    Function(GraphId),
}

/// Named inputs and outputs of one graph. An input may lie mid-graph.
#[derive(Clone, Debug)]
pub struct Signature {
    pub name: Name,
    pub graph: GraphId,
    pub inputs: Vec<(Name, ValueId)>,
    pub outputs: Vec<(Name, ValueId)>,
}

/// The attribute in which a placeholder holds the value that its signatures give it unless it is fed.
pub const SIGNATURE_DEFAULT: &str = "_signature_default";

/// The attribute in which an `XlaCallModule` names the main function of its module. The readers add it.
pub const ENTRY_FUNCTION: &str = "_entry_function";

/// The attribute in which the reader puts the description and the properties of an ONNX node.
pub const NODE_METADATA: &str = "_metadata";

/// A file packed into the model, such as its labels, or a part of a bundle.
#[derive(Clone, Debug)]
pub struct Attachment {
    pub name: Name,
    pub bytes: Bytes,
}

pub struct Model {
    pub format: Format,
    /// The file's name, for titles and messages.
    pub name: String,
    /// The size of the file that holds the graphs, after unpacking.
    pub file_bytes: u64,
    /// The folder of a SavedModel: the only place from which a run may read files.
    pub folder: Option<PathBuf>,
    /// Never empty.
    pub modules: Vec<Module>,
    pub graphs: Vec<Graph>,
    pub nodes: Vec<Node>,
    pub values: Vec<Value>,
    pub signatures: Vec<Signature>,
    /// Facts about the whole file: producer, versions, description.
    pub metadata: Attrs,
    pub attachments: Vec<Attachment>,
    pub diagnostics: Diagnostics,
    /// The text that spans point into; none for a binary file.
    pub source: Option<SourceText>,
    /// One check for each file that is mapped rather than read; it fails once that file has changed.
    pub mapped_files: Vec<Arc<dyn Fn() -> anyhow::Result<()> + Send + Sync>>,
    functions: OnceLock<FxHashMap<(u32, Name), GraphId>>,
    consumers: OnceLock<Consumers>,
    names: OnceLock<names::Names>,
}

/// The readers of every value, in one list that `starts` divides.
struct Consumers {
    starts: Vec<u32>,
    nodes: Vec<NodeId>,
}

impl Consumers {
    /// A counting sort of the operands by value.
    fn of(model: &Model) -> Consumers {
        let mut starts = vec![0u32; model.values.len() + 1];
        for value in model.nodes.iter().flat_map(Node::operands) {
            starts[value.index()] += 1;
        }
        let mut total = 0;
        for start in &mut starts {
            total += *start;
            *start = total;
        }
        // Each entry is now the end of its value's run. Filling the runs backwards moves it to the start.
        let mut nodes = vec![NodeId::from_index(0); total as usize];
        for node in model.node_ids().rev() {
            for value in model[node].operands() {
                starts[value.index()] -= 1;
                nodes[starts[value.index()] as usize] = node;
            }
        }
        Consumers { starts, nodes }
    }
}

impl Model {
    pub fn new(format: Format) -> Model {
        Model {
            format,
            name: String::new(),
            file_bytes: 0,
            folder: None,
            modules: vec![Module::default()],
            graphs: Vec::new(),
            nodes: Vec::new(),
            values: Vec::new(),
            signatures: Vec::new(),
            metadata: Attrs::default(),
            attachments: Vec::new(),
            diagnostics: Diagnostics::default(),
            source: None,
            mapped_files: Vec::new(),
            functions: OnceLock::new(),
            consumers: OnceLock::new(),
            names: OnceLock::new(),
        }
    }

    pub fn add_graph(&mut self, graph: Graph) -> GraphId {
        self.graphs.push(graph);
        GraphId::from_index(self.graphs.len() - 1)
    }

    /// Makes room for this many more nodes with a value each. If there is none, the lists grow as they are filled.
    pub fn reserve(&mut self, nodes: usize) {
        _ = self.nodes.try_reserve(nodes);
        _ = self.values.try_reserve(nodes);
    }

    /// Appends `node` to its graph.
    #[inline]
    pub fn add_node(&mut self, node: Node) -> NodeId {
        let id = NodeId::from_index(self.nodes.len());
        self[node.graph].nodes.push(id);
        self.nodes.push(node);
        id
    }

    #[inline]
    pub fn add_value(&mut self, value: Value) -> ValueId {
        self.values.push(value);
        ValueId::from_index(self.values.len() - 1)
    }

    /// Gives `node` one more output.
    #[inline]
    pub fn add_output(&mut self, node: NodeId, name: impl Into<Name>, ty: Arc<ValueType>) -> ValueId {
        let origin = Origin::Node { node, index: self[node].outputs.len() as u32 };
        let value = self.add_value(Value::new(self[node].graph, name, origin, ty));
        self[node].outputs.push(value);
        value
    }

    pub fn graph_ids(&self) -> impl DoubleEndedIterator<Item = GraphId> + use<> {
        (0..self.graphs.len()).map(GraphId::from_index)
    }

    pub fn node_ids(&self) -> impl DoubleEndedIterator<Item = NodeId> + use<> {
        (0..self.nodes.len()).map(NodeId::from_index)
    }

    pub fn value_ids(&self) -> impl DoubleEndedIterator<Item = ValueId> + use<> {
        (0..self.values.len()).map(ValueId::from_index)
    }

    /// Fails if a mapped file was cut short or rewritten, so that what was read from it may be wrong.
    pub fn ensure_unchanged(&self) -> anyhow::Result<()> {
        self.mapped_files.iter().try_for_each(|check| check())
    }

    /// The graph to show and run when none is named.
    pub fn main_graph(&self) -> Option<GraphId> {
        self.modules.iter().find_map(|module| module.main).or_else(|| self.graph_ids().next())
    }

    /// The function that `name` means to `caller`. Indexed on first use, so only for a finished model.
    pub fn function(&self, caller: NodeId, name: &str) -> Option<GraphId> {
        let functions = self.functions.get_or_init(|| {
            // In reverse, so that the first of two functions with one name stays.
            let callable = self.graph_ids().rev().filter(|&id| self[id].kind == GraphKind::Function);
            callable.map(|id| ((self[id].module, self[id].name.clone()), id)).collect()
        });
        functions.get(&(self[self[caller].graph].module, Name::new(name))).copied()
    }

    /// The function of the file that a GraphDef or ONNX node calls by giving its name as the operator.
    pub fn function_as_operator(&self, node: NodeId) -> Option<GraphId> {
        let op = &self[node].op;
        let is_graphdef_operator = op.vocabulary == Vocabulary::TensorFlow && op.name == op.spelling;
        let is_onnx_call = self.format == Format::Onnx && op.vocabulary == Vocabulary::Other;
        if self.graphs.len() == 1 || !(is_graphdef_operator || is_onnx_call) {
            return None;
        }
        self.function(node, &op.name)
    }

    /// The functions that `node` names, each with the attribute that names it, or with the operator.
    pub fn callees(&self, node: NodeId) -> impl Iterator<Item = (&Name, GraphId)> {
        let as_operator = self.function_as_operator(node).map(|graph| (&self[node].op.name, graph));
        let in_attributes = self[node].attrs.iter().flat_map(move |(key, attr)| {
            let items = attr.as_list().unwrap_or(std::slice::from_ref(attr));
            items.iter().filter_map(move |item| Some((key, self.function(node, &item.as_function()?.name)?)))
        });
        as_operator.into_iter().chain(in_attributes)
    }

    /// The nodes that read `value`, once for each operand. Indexed on first use, so only for a finished model.
    pub fn consumers(&self, value: ValueId) -> &[NodeId] {
        let index = self.consumers.get_or_init(|| Consumers::of(self));
        &index.nodes[index.starts[value.index()] as usize..index.starts[value.index() + 1] as usize]
    }
}

macro_rules! index_by_id {
    ($($id:ty => $field:ident: $item:ty,)*) => {$(
        impl Index<$id> for Model {
            type Output = $item;
            #[inline]
            fn index(&self, id: $id) -> &$item {
                &self.$field[id.index()]
            }
        }

        impl IndexMut<$id> for Model {
            #[inline]
            fn index_mut(&mut self, id: $id) -> &mut $item {
                &mut self.$field[id.index()]
            }
        }
    )*};
}

index_by_id! {
    GraphId => graphs: Graph,
    NodeId => nodes: Node,
    ValueId => values: Value,
}
