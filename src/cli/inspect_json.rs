//! The JSON of `tensorscope inspect`. It has types of its own, so that the graph model can change freely.

use std::cell::Cell;

use serde::ser::SerializeMap;
use serde::{Serialize, Serializer};

use tensorscope_core::model::{Attr, Attrs, Diagnostic, Entry, GraphId, GraphKind, Model, Name, NodeId, ValueId};
use tensorscope_core::tensor::json::{BytesJson, FloatJson, TensorJson};
use tensorscope_core::tensor::{Constant, Granularity};

/// A larger tensor gives its type and shape alone.
const MOST_ELEMENTS_SHOWN: usize = 64;
/// Aliases let a few lines of MLIR describe an attribute with more parts than memory holds.
const MOST_ATTRIBUTE_PARTS: usize = 100_000;

/// A list that is made while it is written.
struct Lazy<F>(F);

impl<F: Fn() -> I, I: IntoIterator<Item: Serialize>> Serialize for Lazy<F> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.collect_seq((self.0)())
    }
}

#[derive(Serialize)]
struct Report<'a, Graphs> {
    format: &'static str,
    graphs: Graphs,
    /// The functions of modules that attributes hold. Their positions count on from those of `graphs`.
    #[serde(skip_serializing_if = "Option::is_none")]
    embedded_graphs: Option<Graphs>,
    diagnostics: Vec<DiagnosticJson<'a>>,
    signatures: Vec<SignatureJson<'a>>,
    metadata: AttrsJson<'a>,
    can_run: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    cannot_run_because: Option<String>,
}

#[derive(Serialize)]
struct GraphJson<'a, Nodes> {
    name: &'a str,
    kind: &'static str,
    module: u32,
    #[serde(skip_serializing_if = "str::is_empty")]
    module_label: &'a str,
    inputs: Vec<ValueJson<'a>>,
    outputs: Vec<&'a str>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    blocks: Vec<BlockJson<'a>>,
    nodes: Nodes,
}

#[derive(Serialize)]
struct BlockJson<'a> {
    label: &'a str,
    arguments: Vec<ValueJson<'a>>,
    first_node: usize,
}

#[derive(Serialize)]
struct NodeJson<'a> {
    name: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    short_name: Option<&'a str>,
    /// The path of the PyTorch module in which it works.
    #[serde(skip_serializing_if = "Option::is_none")]
    module_path: Option<&'a str>,
    op: &'a str,
    inputs: Vec<Option<&'a str>>,
    control_inputs: Vec<&'a str>,
    outputs: Vec<ValueJson<'a>>,
    attrs: AttrsJson<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    source_name: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    device: Option<&'a str>,
    /// Positions in the file's whole list of graphs.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    regions: Vec<usize>,
}

#[derive(Serialize)]
pub struct ValueJson<'a> {
    name: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    short_name: Option<&'a str>,
    dtype: Option<&'static str>,
    shape: Option<&'a [Option<usize>]>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    inferred: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    quantization: Option<QuantizationJson<'a>>,
}

#[derive(Serialize)]
struct QuantizationJson<'a> {
    scales: &'a [f64],
    zero_points: &'a [i64],
    #[serde(skip_serializing_if = "Option::is_none")]
    axis: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    block_sizes: Option<&'a [usize]>,
}

#[derive(Serialize)]
struct DiagnosticJson<'a> {
    severity: &'static str,
    message: &'a str,
    line: Option<usize>,
    column: Option<usize>,
    offset: Option<usize>,
    node: Option<&'a str>,
}

#[derive(Serialize)]
struct SignatureJson<'a> {
    name: &'a str,
    graph: &'a str,
    inputs: serde_json::Map<String, serde_json::Value>,
    outputs: serde_json::Map<String, serde_json::Value>,
}

/// The whole model, or `only_graph` with its regions, or `only_node` in its graph.
pub fn report(
    model: &Model,
    entry: Option<Entry>,
    only_graph: Option<GraphId>,
    only_node: Option<NodeId>,
) -> impl Serialize {
    let is_shown = move |&graph: &GraphId| match only_node {
        Some(node) => model[node].graph == graph,
        None => only_graph.is_none_or(|only| model.depth_within(graph, only).is_some()),
    };
    let signatures = model.signatures.iter().map(|signature| SignatureJson {
        name: &signature.name,
        graph: &model[signature.graph].name,
        inputs: ends_json(model, &signature.inputs),
        outputs: ends_json(model, &signature.outputs),
    });
    let obstacle = entry.map_or(Some("the file holds no graph".into()), |entry| super::inspect::obstacle(model, entry));
    let graphs = |embedded: bool| {
        let graphs = move || model.graph_ids().filter(is_shown).filter(move |&graph| model[graph].embedded == embedded);
        Lazy(move || graphs().map(move |graph| graph_json(model, graph, only_node)))
    };
    Report {
        format: model.format.id(),
        graphs: graphs(false),
        embedded_graphs: model.graphs.iter().any(|graph| graph.embedded).then(|| graphs(true)),
        diagnostics: model.diagnostics.iter().map(|diagnostic| diagnostic_json(model, diagnostic)).collect(),
        signatures: signatures.collect(),
        metadata: AttrsJson(&model.metadata),
        can_run: obstacle.is_none(),
        cannot_run_because: obstacle,
    }
}

fn diagnostic_json<'a>(model: &'a Model, diagnostic: &'a Diagnostic) -> DiagnosticJson<'a> {
    let place = model.source.as_ref().zip(diagnostic.offset).map(|(source, offset)| source.line_and_column(offset));
    DiagnosticJson {
        severity: diagnostic.severity.name(),
        message: &diagnostic.message,
        line: place.map(|(line, _)| line),
        column: place.map(|(_, column)| column),
        offset: diagnostic.offset,
        node: diagnostic.node.map(|node| model[node].name.as_str()),
    }
}

/// From each key of a signature to the name of its value.
fn ends_json(model: &Model, ends: &[(Name, ValueId)]) -> serde_json::Map<String, serde_json::Value> {
    ends.iter().map(|(key, value)| (key.to_string(), model[*value].name.as_str().into())).collect()
}

/// The short name, where it is not the `own` one.
fn other_name<'a>(short: &'a Name, own: &Name) -> Option<&'a str> {
    if short == own { None } else { Some(short) }
}

fn graph_json(model: &Model, id: GraphId, only_node: Option<NodeId>) -> impl Serialize {
    let graph = &model[id];
    let nodes = only_node.map_or_else(|| graph.nodes.clone(), |only| vec![only]);
    let blocks = graph.blocks.iter().map(|block| BlockJson {
        label: &block.label,
        arguments: block.arguments.iter().map(|&value| value_json(model, value)).collect(),
        first_node: block.first_node,
    });
    GraphJson {
        name: &graph.name,
        kind: match graph.kind {
            GraphKind::TopLevel => "top_level",
            GraphKind::Function => "function",
            GraphKind::Region => "region",
        },
        module: graph.module,
        module_label: model.modules.get(graph.module as usize).map_or("", |module| &module.label),
        inputs: graph.inputs.iter().map(|&value| value_json(model, value)).collect(),
        outputs: graph.outputs.iter().map(|&value| model[value].name.as_str()).collect(),
        blocks: blocks.collect(),
        nodes: Lazy(move || nodes.clone().into_iter().map(move |node| node_json(model, node))),
    }
}

fn node_json(model: &Model, id: NodeId) -> NodeJson<'_> {
    let node = &model[id];
    NodeJson {
        name: &node.name,
        short_name: other_name(model.short_name(id), node.scoped_name()),
        module_path: model.hierarchy().scope_of(id).map(|scope| model.hierarchy()[scope].path.as_str()),
        op: &node.op.spelling,
        inputs: node.inputs.iter().map(|input| input.map(|value| model[value].name.as_str())).collect(),
        control_inputs: node.control_inputs.iter().map(|&node| model[node].name.as_str()).collect(),
        outputs: node.outputs.iter().map(|&value| value_json(model, value)).collect(),
        attrs: AttrsJson(&node.attrs),
        source_name: node.source_name.as_deref(),
        device: node.device.as_deref(),
        regions: node.regions.iter().map(|region| region.index()).collect(),
    }
}

pub fn value_json(model: &Model, id: ValueId) -> ValueJson<'_> {
    let value = &model[id];
    let quantization = value.ty.quantization.as_deref().map(|quantization| {
        let (axis, block_sizes) = match &quantization.granularity {
            Granularity::Tensor => (None, None),
            Granularity::Axis(axis) => (Some(*axis), None),
            Granularity::Blocks(sizes) => (None, Some(sizes.as_slice())),
        };
        QuantizationJson { scales: &quantization.scales, zero_points: &quantization.zero_points, axis, block_sizes }
    });
    ValueJson {
        name: &value.name,
        short_name: other_name(model.short_name(id), &value.name),
        dtype: value.ty.dtype.map(|dtype| dtype.name()),
        shape: value.ty.shape.dims(),
        inferred: value.inferred,
        quantization,
    }
}

struct AttrsJson<'a>(&'a Attrs);

impl Serialize for AttrsJson<'_> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        let parts_left = &Cell::new(MOST_ATTRIBUTE_PARTS);
        out.collect_map(self.0.iter().map(|(key, attr)| (key.as_str(), AttrJson { attr, parts_left })))
    }
}

struct AttrJson<'a> {
    attr: &'a Attr,
    parts_left: &'a Cell<usize>,
}

impl Serialize for AttrJson<'_> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        let parts_left = self.parts_left;
        parts_left.set(parts_left.get().saturating_sub(1));
        match self.attr {
            Attr::List(_) | Attr::Dict(_) if parts_left.get() == 0 => out.serialize_str("…"),
            Attr::Unit => out.serialize_bool(true),
            Attr::Bool(value) => out.serialize_bool(*value),
            Attr::Int(value) => out.serialize_i64(*value),
            Attr::Float(value) => FloatJson(*value).serialize(out),
            Attr::Double(value) => FloatJson(*value).serialize(out),
            Attr::String(bytes) => BytesJson(bytes).serialize(out),
            Attr::Enum(text) | Attr::Opaque(text) => out.serialize_str(text),
            Attr::Type(_) => out.collect_str(self.attr),
            Attr::Shape(shape) => shape.dims().serialize(out),
            Attr::Tensor(constant) => serialize_constant(constant, out),
            Attr::Function(function) => out.serialize_str(&function.name),
            Attr::List(items) => out.collect_seq(items.iter().map(|attr| AttrJson { attr, parts_left })),
            Attr::Dict(attrs) => {
                out.collect_map(attrs.iter().map(|(key, attr)| (key.as_str(), AttrJson { attr, parts_left })))
            }
        }
    }
}

fn serialize_constant<S: Serializer>(constant: &Constant, out: S) -> Result<S::Ok, S::Error> {
    if constant.element_count() <= MOST_ELEMENTS_SHOWN
        && let Ok(tensor) = constant.load()
    {
        return TensorJson::from(&tensor).serialize(out);
    }
    let mut map = out.serialize_map(None)?;
    map.serialize_entry("dtype", constant.dtype().name())?;
    map.serialize_entry("shape", constant.shape())?;
    map.end()
}
