//! Local functions. Their nodes may take attributes from the call, so a function is read once for each distinct way
//! in which it is called. The first reading is the file's own graph, and the others are embedded copies.

use std::collections::VecDeque;
use std::rc::Rc;

use anyhow::{Context, Result};
use bytes::Bytes;
use prost::Message;
use rustc_hash::FxHashMap;
use smol_str::format_smolstr;
use tensorscope_core::model::{Graph, GraphKind, Name, NodeId, Operator, Vocabulary};
use tensorscope_core::protobuf::onnx::{AttributeProto, FunctionProto, NodeProto};

use super::graph::Declared;
use super::{Reader, Versions, domain_of, notes, qualified, versions_of};

/// How many bytes may be read again, as copies and as attributes that calls hand on. Calls can multiply without bound.
const MOST_COPIED: usize = 16 << 20;

struct Function {
    proto: FunctionProto,
    /// Of the file's own graph.
    name: Name,
    versions: Versions,
    size: usize,
    is_whole: bool,
}

/// What a call gives a function. The default is that of a graph outside any function.
#[derive(Default)]
pub struct Binding {
    function: Option<Rc<Function>>,
    attributes: FxHashMap<Name, AttributeProto>,
    /// For each argument, whether the call gives it. The graph has inputs for those alone.
    has_argument: Vec<bool>,
}

impl Binding {
    /// The version of a domain, if the function imports it.
    pub fn version(&self, domain: &str) -> Option<u32> {
        self.function.as_ref()?.versions.get(domain_of(domain)).copied()
    }
}

#[derive(Clone)]
struct Listed {
    function: Rc<Function>,
    /// The file's own graph is taken, so any further reading is a copy.
    is_read: bool,
}

#[derive(Default)]
pub struct Functions {
    /// In the file's order.
    listed: Vec<Listed>,
    by_name: FxHashMap<Name, usize>,
    /// The graph for each function, encoded attributes and choice of arguments.
    readings: FxHashMap<(usize, Vec<u8>, Vec<bool>), Name>,
    pending: VecDeque<(Graph, Binding)>,
    copied: usize,
}

fn full_name(domain: &str, name: &str, overload: &str) -> Name {
    let name = qualified(domain, name);
    if overload.is_empty() { name } else { format_smolstr!("{name}:{overload}") }
}

impl Functions {
    fn find(&self, call: &NodeProto) -> Option<usize> {
        self.by_name.get(&full_name(call.domain(), call.op_type(), call.overload())).copied()
    }

    pub fn defines(&self, call: &NodeProto) -> bool {
        !self.listed.is_empty() && self.find(call).is_some()
    }

    fn spend(&mut self, bytes: usize) -> Result<()> {
        self.copied = self.copied.saturating_add(bytes);
        anyhow::ensure!(self.copied <= MOST_COPIED, "the file's functions are called in too many different ways");
        Ok(())
    }

    /// The attribute itself, or the one of the call that it refers to. None if the call leaves that one out.
    pub fn resolve(&mut self, binding: &Binding, attribute: &AttributeProto) -> Result<Option<AttributeProto>> {
        if attribute.ref_attr_name().is_empty() {
            return Ok(Some(attribute.clone()));
        }
        let Some(given) = binding.attributes.get(attribute.ref_attr_name()) else { return Ok(None) };
        self.spend(given.encoded_len())?;
        Ok(Some(AttributeProto { name: attribute.name.clone(), ..given.clone() }))
    }
}

fn bind(function: &Rc<Function>, given: Vec<AttributeProto>, has_argument: Vec<bool>) -> Binding {
    let attributes = function.proto.attribute_proto.iter().cloned().chain(given);
    let attributes = attributes.map(|attribute| (attribute.name().into(), attribute)).collect();
    Binding { function: Some(function.clone()), attributes, has_argument }
}

impl Reader<'_> {
    pub(super) fn declare_functions(&mut self, messages: &[Bytes]) {
        for message in messages {
            let (proto, is_whole) = self.decode::<FunctionProto>(message, "a function");
            let wanted = full_name(proto.domain(), proto.name(), proto.overload());
            let name = self.unique_graph_name(&wanted);
            let versions = versions_of(&proto.opset_import);
            self.functions.by_name.entry(wanted).or_insert(self.functions.listed.len());
            let function = Function { proto, name, versions, size: message.len(), is_whole };
            self.functions.listed.push(Listed { function: Rc::new(function), is_read: false });
        }
    }

    /// Gives `node` the operator that names its reading of the function.
    pub(super) fn add_call(&mut self, node: NodeId, call: &NodeProto, given: Vec<AttributeProto>) -> Result<()> {
        let index = self.functions.find(call).context("the function is missing")?;
        let inputs = &mut self.model[node].inputs;
        inputs.truncate(inputs.iter().rposition(Option::is_some).map_or(0, |last| last + 1));
        let has_argument: Vec<bool> = inputs.iter().map(Option::is_some).collect();
        inputs.retain(|input| input.is_some());
        let Listed { function, is_read } = self.functions.listed[index].clone();
        let attributes = given.iter().flat_map(Message::encode_length_delimited_to_vec).collect();
        let key = (index, attributes, has_argument.clone());
        if !self.functions.readings.contains_key(&key) {
            let mut graph = Graph::new(function.name.clone(), GraphKind::Function);
            if is_read {
                self.functions.spend(function.size)?;
                graph = Graph { name: self.unique_graph_name(&function.name), embedded: true, ..graph };
            }
            self.functions.listed[index].is_read = true;
            self.functions.readings.insert(key.clone(), graph.name.clone());
            self.functions.pending.push_back((graph, bind(&function, given, has_argument)));
        }
        let node = &mut self.model[node];
        node.op = Operator::new(&node.op.spelling, Vocabulary::Other, &self.functions.readings[&key]);
        node.damaged |= !function.is_whole;
        Ok(())
    }

    /// Reads the functions as they are called, and then those that nothing calls.
    pub(super) fn read_functions(&mut self) -> Result<()> {
        let mut uncalled = 0..self.functions.listed.len();
        loop {
            if let Some((graph, binding)) = self.functions.pending.pop_front() {
                self.read_function(graph, binding)?;
                continue;
            }
            let Some(index) = uncalled.find(|&index| !self.functions.listed[index].is_read) else { return Ok(()) };
            self.functions.listed[index].is_read = true;
            let function = self.functions.listed[index].function.clone();
            let binding = bind(&function, Vec::new(), vec![true; function.proto.input.len()]);
            self.read_function(Graph::new(function.name.clone(), GraphKind::Function), binding)?;
        }
    }

    fn read_function(&mut self, graph: Graph, binding: Binding) -> Result<()> {
        let function = binding.function.clone().context("the function is missing")?;
        let proto = &function.proto;
        let graph = self.model.add_graph(Graph { attrs: notes(&proto.doc_string, &proto.metadata_props), ..graph });
        let declared = Declared::new(proto.value_info.iter());
        self.scopes.push(FxHashMap::default());
        for (index, name) in proto.input.iter().enumerate() {
            if binding.has_argument.get(index) == Some(&true) {
                self.add_argument(graph, name, &declared);
            } else {
                self.define(name.into(), None);
            }
        }
        self.binding = Rc::new(binding);
        self.add_nodes(graph, &proto.node, &declared)?;
        self.finish_graph(graph, proto.output.iter().map(String::as_str));
        Ok(())
    }
}
