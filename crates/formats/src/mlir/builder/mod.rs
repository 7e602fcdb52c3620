//! Builds a model from MLIR's operations, blocks and regions. It knows what the dialects mean, and no syntax.
//!
//! A reader begins a chunk, adds nodes and values to the model as it meets them, and ends each region and each
//! operation once it is whole. Ending the chunk links its functions.

mod constants;
mod operators;
mod symbols;
mod vhlo;

use std::sync::Arc;

pub use operators::{Kind, is_terminator, operator, split_name};
use smol_str::format_smolstr;
pub use symbols::end_chunk;

use crate::tflite;
use tensorscope_core::model::{
    Attr, Block, Format, Graph, GraphId, GraphKind, Model, Name, Node, NodeId, Operator, ValueId, Vocabulary,
};

/// Attributes while they are being gathered.
pub type Entries = Vec<(Name, Attr)>;

pub fn dictionary(entries: Entries) -> Attr {
    Attr::Dict(Arc::new(entries.into_iter().collect()))
}

/// A model without modules, since each chunk adds its own.
pub fn new_model() -> Model {
    let mut model = Model::new(Format::Mlir);
    model.modules.clear();
    model
}

/// Adds the graph that holds a chunk's outermost operations.
pub fn begin_chunk(model: &mut Model) -> GraphId {
    model.add_graph(Graph { sequential: true, ..Graph::new("top level", GraphKind::TopLevel) })
}

pub fn add_region(model: &mut Model, owner: NodeId) -> GraphId {
    let sequential = !matches!(model[owner].op.name.as_str(), "tf_executor.graph" | "tfg.graph" | "tfg.func");
    let graph = model.add_graph(Graph { parent: Some(owner), sequential, ..Graph::new("", GraphKind::Region) });
    model[owner].regions.push(graph);
    graph
}

/// Whether a block that begins now is the first of its region.
pub fn is_at_entry(graph: &Graph) -> bool {
    graph.nodes.is_empty() && graph.blocks.is_empty()
}

/// Begins a block. The arguments of the first are the region's inputs.
pub fn begin_block(graph: &mut Graph, label: Name, mut arguments: Vec<ValueId>) {
    if is_at_entry(graph) {
        graph.inputs.extend(arguments);
        arguments = graph.inputs.clone();
    } else if graph.blocks.is_empty() {
        // Text may leave out the first block's header.
        graph.blocks.push(Block { label: "^entry".into(), arguments: graph.inputs.clone(), first_node: 0 });
    }
    graph.blocks.push(Block { label, arguments, first_node: graph.nodes.len() });
}

pub fn end_region(model: &mut Model, id: GraphId) {
    if model[id].blocks.len() == 1 {
        model[id].blocks.clear();
    }
    let graph = &model[id];
    // Of several blocks, any may be the one that returns.
    let candidates = if graph.blocks.is_empty() { 1 } else { graph.nodes.len() };
    let mut last_nodes = graph.nodes.iter().copied().rev().take(candidates);
    model[id].terminator = last_nodes.find(|&node| is_terminator(&model[node].op.name));
}

/// Gives a node its attributes, and all that follows from them. It has its name, operands, results and regions.
pub fn end_operation(model: &mut Model, id: NodeId, kind: Kind, mut attrs: Entries) {
    let node = &mut model[id];
    if node.op.vocabulary == Vocabulary::TensorFlow {
        node.device = text_of(&attrs, "device").map(Name::new);
        node.source_name = text_of(&attrs, "name").map(Name::new).or(node.source_name.take());
    }
    if kind == Kind::TfliteCustom {
        name_custom_operator(node, &mut attrs);
    }
    if node.op.spelling.starts_with("vhlo.") {
        attrs = vhlo::as_in_stablehlo(&node.op.name, attrs);
    }
    node.attrs = attrs.into_iter().collect();
    if kind == Kind::Constant {
        constants::attach(model, id);
    }
    if !model[id].regions.is_empty() || kind.is_isolated() {
        describe_regions(model, id, kind);
    }
}

/// The last attribute under `key`.
pub fn find<'a>(attrs: &'a Entries, key: &str) -> Option<&'a Attr> {
    attrs.iter().rfind(|(name, _)| name == key).map(|(_, attr)| attr)
}

fn text_of<'a>(attrs: &'a Entries, key: &str) -> Option<&'a str> {
    find(attrs, key)?.as_str().filter(|text| !text.is_empty())
}

/// Makes a `tfl.custom` the operator that its code names, with its options as attributes.
fn name_custom_operator(node: &mut Node, attrs: &mut Entries) {
    let Some(code) = text_of(attrs, "custom_code") else { return };
    let options = match find(attrs, "custom_option") {
        Some(Attr::String(options)) => options.clone(),
        _ => Default::default(),
    };
    let decoded = if let Some(name) = code.strip_prefix("Flex")
        && let Some(decoded) = tflite::flex_attrs(&options)
    {
        node.op = Operator::new(&node.op.spelling, Vocabulary::TensorFlow, name);
        decoded
    } else {
        node.op = Operator::new(&node.op.spelling, Vocabulary::Tflite, code);
        tflite::custom_attrs(&options)
    };
    attrs.extend(decoded.iter().map(|(key, attr)| (key.clone(), attr.clone())));
}

/// Gives the regions of a node their kind and name.
fn describe_regions(model: &mut Model, node: NodeId, kind: Kind) {
    let symbol = model[node].attrs.get("sym_name").and_then(Attr::as_str).map(Name::new);
    if let Some(symbol) = &symbol
        && model[node].outputs.is_empty()
    {
        model[node].name = format_smolstr!("@{symbol}");
    }
    let regions = model[node].regions.clone();
    for (index, &region) in regions.iter().enumerate() {
        let (graph_kind, name) = match (kind, symbol.clone()) {
            (Kind::Function, Some(symbol)) if index == 0 => (GraphKind::Function, symbol),
            (Kind::Module, symbol) => (GraphKind::TopLevel, symbol.unwrap_or(Name::new_static("module"))),
            _ => {
                let role = operators::region_role(&model[node].op, index, regions.len());
                (GraphKind::Region, format_smolstr!("{} {role}", model[node].name))
            }
        };
        model[region].kind = graph_kind;
        model[region].name = name;
        if graph_kind != GraphKind::Region {
            model[region].attrs = model[node].attrs.clone();
        }
    }
}

/// The part of a location's name that names a node. TensorFlow fuses `Conv2D:`, the operator, with
/// `scope/name@function`.
pub fn name_in_location(text: &[u8]) -> Option<Name> {
    let name = text.split(|&byte| byte == b'@').next()?;
    if name.is_empty() || name.ends_with(b":") { None } else { Some(String::from_utf8_lossy(name).into()) }
}
