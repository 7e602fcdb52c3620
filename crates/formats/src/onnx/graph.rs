//! Builds a graph: its values, its nodes, and the edges that names make between them.

use std::sync::Arc;

use anyhow::Result;
use bytes::Bytes;
use rustc_hash::FxHashMap;
use smol_str::format_smolstr;
use tensorscope_core::job::Cancelled;
use tensorscope_core::model::{
    Attr, Content, Diagnostic, Graph, GraphId, NODE_METADATA, Name, Node, NodeId, Operator, Origin, Span, Value,
    ValueId, Vocabulary,
};
use tensorscope_core::protobuf::onnx::{GraphProto, NodeProto, ValueInfoProto};
use tensorscope_core::tensor::{Constant, Shape, ValueType};

use super::{Reader, attributes, domain_of, notes, qualified, types};

// The last versions that the operators' definitions follow.
const LAST_OPSET: u32 = 29;
const LAST_ML_OPSET: u32 = 5;

/// The types that a graph declares for its values.
#[derive(Default)]
pub struct Declared {
    by_name: FxHashMap<Name, Arc<ValueType>>,
    unknown: Arc<ValueType>,
}

impl Declared {
    /// Of two declarations, the later one counts.
    pub fn new<'a>(infos: impl Iterator<Item = &'a ValueInfoProto>) -> Declared {
        let typed =
            infos.filter_map(|info| Some((info.name().into(), types::value_type(info.r#type.as_ref()?).into())));
        Declared { by_name: typed.collect(), unknown: Arc::default() }
    }

    pub fn get(&self, name: &str) -> Arc<ValueType> {
        self.by_name.get(name).unwrap_or(&self.unknown).clone()
    }
}

impl Reader<'_> {
    /// Adds `graph` with the contents of a `GraphProto`. It keeps its name only if the file gives it none.
    pub(super) fn read_graph(&mut self, message: &Bytes, mut graph: Graph) -> Result<GraphId> {
        let (proto, is_whole) = self.decode::<GraphProto>(message, "a graph");
        graph.name = self.unique_graph_name(if proto.name().is_empty() { &graph.name } else { proto.name() });
        graph.attrs = notes(&proto.doc_string, &proto.metadata_props);
        if let Some(parent) = graph.parent {
            self.model[parent].damaged |= !is_whole;
        }
        let graph = self.model.add_graph(graph);
        let declared = Declared::new(proto.value_info.iter().chain(&proto.output).chain(&proto.input));
        self.scopes.push(FxHashMap::default());
        for message in &proto.initializer {
            self.job.check()?;
            let (name, constant) = self.tensor(message);
            self.add_initializer(graph, name, constant);
        }
        for sparse in &proto.sparse_initializer {
            let (name, constant) = self.sparse_tensor(sparse);
            self.add_initializer(graph, name, constant);
        }
        for input in &proto.input {
            // An input with an initializer is a weight. Like any value, it can still be fed.
            if self.scopes.last().is_some_and(|scope| !scope.contains_key(input.name())) {
                self.add_argument(graph, input.name(), &declared);
            }
        }
        self.add_nodes(graph, &proto.node, &declared)?;
        self.finish_graph(graph, proto.output.iter().map(ValueInfoProto::name));
        Ok(graph)
    }

    /// Finds the outputs, and leaves the graph's scope. An output that is left out still keeps its place.
    pub(super) fn finish_graph<'n>(&mut self, graph: GraphId, outputs: impl Iterator<Item = &'n str>) {
        self.model[graph].outputs =
            outputs.map(|name| self.find(graph, name).unwrap_or_else(|| self.add_missing(graph, name))).collect();
        self.scopes.pop();
    }

    pub(super) fn define(&mut self, name: Name, value: Option<ValueId>) {
        if let Some(scope) = self.scopes.last_mut() {
            scope.insert(name, value);
        }
    }

    pub(super) fn add_argument(&mut self, graph: GraphId, name: &str, declared: &Declared) {
        let value = self.model.add_value(Value::new(graph, name, Origin::Argument, declared.get(name)));
        self.model[graph].inputs.push(value);
        self.define(name.into(), Some(value));
    }

    fn add_initializer(&mut self, graph: GraphId, name: Name, constant: Result<Constant>) {
        let value = self.model.add_value(Value::new(graph, name.clone(), Origin::Stored, Arc::default()));
        match constant {
            Ok(constant) => self.set_constant(value, constant),
            Err(error) => self.warn(format!("the tensor {name:?} cannot be used: {error:#}")),
        }
        self.define(name, Some(value));
    }

    fn set_constant(&mut self, value: ValueId, constant: Constant) {
        self.model[value].ty = Arc::new(ValueType::tensor(constant.dtype(), Shape::fixed(constant.shape())));
        self.model[value].content = Content::Constant(constant);
    }

    /// The value that `name` means in `graph`. None stands for an operand that is left out.
    fn find(&mut self, graph: GraphId, name: &str) -> Option<ValueId> {
        if name.is_empty() {
            return None;
        }
        if let Some(&value) = self.scopes.iter().rev().find_map(|scope| scope.get(name)) {
            return value;
        }
        // In a file that is cut off, that is the cause, and it is reported already.
        if !self.is_cut {
            self.warn(format!("the value {name:?} is read, but nothing produces it"));
        }
        let value = self.add_missing(graph, name);
        self.define(name.into(), Some(value));
        Some(value)
    }

    fn add_missing(&mut self, graph: GraphId, name: &str) -> ValueId {
        self.model.add_value(Value::new(graph, name, Origin::Missing, Arc::default()))
    }

    /// All results are defined before any operand is sought, since not every writer sorts its nodes.
    pub(super) fn add_nodes(&mut self, graph: GraphId, messages: &[Bytes], declared: &Declared) -> Result<()> {
        let mut nodes = Vec::new();
        for message in messages {
            self.job.advance(self.offset(message), self.file.len())?;
            let (proto, is_whole) = self.decode::<NodeProto>(message, "a node");
            let node = self.add_node(graph, &proto, declared);
            let start = self.offset(message);
            self.model[node].span = Span { start, end: start + message.len() };
            self.model[node].damaged |= !is_whole;
            nodes.push((node, proto));
        }
        for (node, proto) in nodes {
            self.model[node].inputs = proto.input.iter().map(|name| self.find(graph, name)).collect();
            match self.add_attributes(node, &proto) {
                Err(error) if error.is::<Cancelled>() => return Err(error),
                Err(error) => self.report_damage(node, &format!("{error:#}")),
                Ok(()) => {}
            }
        }
        Ok(())
    }

    fn report_damage(&mut self, node: NodeId, cause: &str) {
        let Node { name, span, .. } = &self.model[node];
        let report = Diagnostic::error(format!("the node {name:?} cannot be read in full: {cause}"));
        let report = report.at(span.start).on(node);
        self.model.diagnostics.push(report);
        self.model[node].damaged = true;
    }

    fn add_node(&mut self, graph: GraphId, proto: &NodeProto, declared: &Declared) -> NodeId {
        let version = self.binding.version(proto.domain()).or(self.versions.get(domain_of(proto.domain())).copied());
        let op = self.operator(qualified(proto.domain(), proto.op_type()), version.unwrap_or(0));
        let names = std::iter::once(proto.name()).chain(proto.output.iter().map(String::as_str));
        let name = names.chain([proto.op_type()]).find(|name| !name.is_empty()).unwrap_or_default();
        let mut node = Node::new(graph, name, op);
        // What an operator means depends on its version, so none is guessed.
        if version.is_none() && !self.functions.defines(proto) {
            node.damaged = true;
            let domain = if proto.domain().is_empty() { "ai.onnx" } else { proto.domain() };
            self.warn(format!("the file gives no version for the operators of {domain:?}, so they cannot run"));
        }
        if let Some(version) = version {
            self.warn_if_newer(proto.domain(), version);
        }
        let node = self.model.add_node(node);
        let listed = proto.output.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1);
        for (index, output) in proto.output[..listed].iter().enumerate() {
            let is_repeated = self.scopes.last().is_some_and(|scope| scope.contains_key(output.as_str()));
            if is_repeated {
                self.warn(format!("the value {output:?} is defined twice, and its readers get the first"));
            }
            // A result that is left out still keeps its place.
            if is_repeated || output.is_empty() {
                self.model.add_output(node, format_smolstr!("{name}:{index}"), Arc::default());
            } else {
                let value = self.model.add_output(node, output, declared.get(output));
                self.define(output.into(), Some(value));
            }
        }
        node
    }

    fn warn_if_newer(&mut self, domain: &str, version: u32) {
        let (domain, last_known) = match domain_of(domain) {
            "" => ("ai.onnx", LAST_OPSET),
            "ai.onnx.ml" => (domain, LAST_ML_OPSET),
            _ => return,
        };
        if version > last_known {
            self.warn(format!("opset {version} of {domain} is unknown, so its operators run as in opset {last_known}"));
        }
    }

    fn operator(&mut self, spelling: Name, version: u32) -> Arc<Operator> {
        let operator = self.operators.entry((spelling.clone(), version)).or_insert_with(|| {
            Arc::new(Operator { spelling: spelling.clone(), vocabulary: Vocabulary::Onnx, name: spelling, version })
        });
        operator.clone()
    }

    fn add_attributes(&mut self, node: NodeId, proto: &NodeProto) -> Result<()> {
        let mut bound = Vec::new();
        for attribute in &proto.attribute {
            bound.extend(self.functions.resolve(&self.binding, attribute)?);
        }
        for attribute in &bound {
            let attr = self.attribute(node, attribute)?;
            self.model[node].attrs.push(attribute.name(), attr);
        }
        let metadata = notes(&proto.doc_string, &proto.metadata_props);
        if !metadata.is_empty() {
            self.model[node].attrs.push(NODE_METADATA, Attr::Dict(Arc::new(metadata)));
        }
        if self.functions.defines(proto) {
            return self.add_call(node, proto, bound);
        }
        // In a function that nothing calls, the value may be one that a caller would give.
        if self.model[node].op.name == "Constant"
            && bound.len() == proto.attribute.len()
            && let Some(&output) = self.model[node].outputs.first()
        {
            self.set_constant(output, attributes::constant(&self.model[node].attrs)?);
        }
        Ok(())
    }
}
