//! From a NodeDef to a node with its attributes and typed outputs.

use std::fmt::Write;
use std::rc::Rc;
use std::sync::Arc;

use anyhow::Result;
use bytes::Bytes;
use prost::Message;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::attrs;
use super::links::Scope;
use super::reader::{Reader, Walk};
use tensorscope_core::model::catalogue::tensorflow::{self, OpSignature};
use tensorscope_core::model::{Attr, Attrs, Content, Diagnostic, Name, Node, NodeId, Operator, Span, ValueId};
use tensorscope_core::protobuf::messages::{AttrEntry, NodeDebugInfo};
use tensorscope_core::protobuf::schema;
use tensorscope_core::protobuf::text::Place;
use tensorscope_core::tensor::{Constant, Shape, ValueType};

const NODES_BETWEEN_PROGRESS_REPORTS: usize = 4096;
/// An attribute is found by a linear search, once for each output and reader of its node.
const MOST_ATTRS: usize = 1024;
/// Only short attributes are looked for among those seen before, and only so many are remembered.
const LONGEST_SHARED: usize = 512;
const MOST_SHARED: usize = 3500;
/// Up to this version of the format, a placeholder's scalar shape means that the shape is unknown.
const LAST_PRODUCER_WITHOUT_SCALAR_PLACEHOLDERS: i32 = 21;

pub(super) struct KnownOperator {
    op: Arc<Operator>,
    signature: Option<Arc<OpSignature>>,
}

pub(super) type Inputs<'a> = SmallVec<[&'a [u8]; 4]>;

/// The fields of a NodeDef.
#[derive(Default)]
struct Parts<'a> {
    name: &'a [u8],
    op: &'a [u8],
    device: &'a [u8],
    inputs: Inputs<'a>,
    attrs: SmallVec<[&'a [u8]; 8]>,
    /// The fields from the first attribute to the last.
    attr_bytes: &'a [u8],
    debug_info: Option<&'a [u8]>,
    span: Span,
    damaged: bool,
    /// Why tensors among the attributes cannot be read.
    flaws: Vec<String>,
}

impl<'a> Reader<'a> {
    /// Reads and links the nodes of one graph.
    pub(super) fn nodes(&mut self, scope: &mut Scope<'a>, messages: &[&'a [u8]]) -> Result<()> {
        // A file of empty nodes must not make us reserve a hundred times its size.
        let expected = messages.iter().filter(|message| message.len() > 5).count();
        scope.reserve(expected);
        self.model.reserve(expected);
        let mut waiting = Vec::new();
        for (index, message) in messages.iter().enumerate() {
            if index % NODES_BETWEEN_PROGRESS_REPORTS == 0 {
                self.job.advance(self.offset(message), self.wire.len())?;
            }
            // Linking at once finds the producers while they are still in the cache.
            if let Some((node, inputs)) = self.node(scope, message)
                && !self.link(scope, node, &inputs, false)
            {
                waiting.push((node, inputs));
            }
        }
        for (node, inputs) in waiting {
            self.link(scope, node, &inputs, true);
        }
        Ok(())
    }

    fn node(&mut self, scope: &mut Scope<'a>, message: &'a [u8]) -> Option<(NodeId, Inputs<'a>)> {
        let mut parts = self.parts(message);
        if parts.name.is_empty() && parts.op.is_empty() {
            let error = Diagnostic::error("a node has neither a name nor an operator, and is left out");
            self.model.diagnostics.push(error.at(parts.span.start));
            return None;
        }
        let known = self.operator(parts.op, parts.span);
        let has_too_many_attrs = parts.attrs.len() > MOST_ATTRS;
        let mut node = Node::new(scope.graph, attrs::name(parts.name), known.op.clone());
        node.attrs = self.attrs(&mut parts);
        node.span = parts.span;
        node.damaged = parts.damaged || parts.op.is_empty() || has_too_many_attrs;
        if !parts.device.is_empty() {
            node.device = Some(self.devices.entry(parts.device).or_insert_with(|| attrs::name(parts.device)).clone());
        }
        let id = self.model.add_node(node);
        if parts.op.is_empty() {
            self.report_on(id, Diagnostic::error("it has no operator"));
        }
        if has_too_many_attrs {
            self.report_on(id, Diagnostic::error(format!("it has more than {MOST_ATTRS} attributes")));
        }
        if parts.name.is_empty() {
            self.model[id].name = smol_str::format_smolstr!("(unnamed {})", id.index());
            self.report_on(id, Diagnostic::warning("it has no name"));
        } else {
            self.register(scope, parts.name, id);
        }
        for flaw in parts.flaws {
            self.report_on(id, Diagnostic::warning(flaw));
        }
        self.add_outputs(id, &known);
        Some((id, parts.inputs))
    }

    #[inline]
    fn parts(&mut self, message: &'a [u8]) -> Parts<'a> {
        let mut parts = Parts::default();
        if self.source.is_none() {
            parts.span = Span { start: self.offset(message), end: self.offset(message) + message.len() };
            parts.damaged = self.is_cut(message);
        }
        let mut walk = Walk::new(&schema::NODE_DEF, message);
        let mut field_start = 0;
        let mut attr_start = None;
        while let Some((field, content)) = walk.next(self) {
            let field_end = message.len() - walk.rest().len();
            match field {
                "attr" => {
                    parts.attrs.push(content);
                    parts.attr_bytes = &message[*attr_start.get_or_insert(field_start)..field_end];
                }
                "input" => parts.inputs.push(content),
                "name" => parts.name = content,
                "op" => parts.op = content,
                "device" => parts.device = content,
                "experimental_debug_info" => parts.debug_info = Some(content),
                "place" if self.source.is_some() => {
                    if let Some(place) = Place::read(content) {
                        parts.span = place.span;
                        parts.damaged |= place.damaged;
                    }
                }
                _ => {}
            }
            field_start = field_end;
        }
        parts.damaged |= walk.damaged;
        parts
    }

    /// The node's attributes, shared with an earlier node that has the same ones.
    fn attrs(&mut self, parts: &mut Parts<'a>) -> Attrs {
        let is_shared = parts.attr_bytes.len() <= LONGEST_SHARED && parts.debug_info.is_none();
        if is_shared && let Some(seen) = self.seen_attr_sets.get(parts.attr_bytes) {
            return seen.clone();
        }
        let mut attrs = Attrs::default();
        for message in parts.attrs.iter().take(MOST_ATTRS) {
            match self.attr(message, &mut parts.flaws) {
                Some((key, attr)) => attrs.push(key, attr),
                None => parts.damaged = true,
            }
        }
        if let Some(message) = parts.debug_info {
            self.add_original_names(message, &mut attrs);
        }
        if is_shared && !parts.damaged && parts.flaws.is_empty() {
            remember(&mut self.seen_attr_sets, parts.attr_bytes, attrs.clone());
        }
        attrs
    }

    pub(super) fn attr(&mut self, message: &'a [u8], flaws: &mut Vec<String>) -> Option<(Name, Attr)> {
        let short = message.len() <= LONGEST_SHARED;
        if short && let Some(seen) = self.seen_attrs.get(message) {
            return Some(seen.clone());
        }
        // A copy lets the wire bytes of a text be freed, and keeps small values out of a mapped file.
        let bytes =
            if short || self.source.is_some() { Bytes::copy_from_slice(message) } else { self.wire.slice_ref(message) };
        let decoded = AttrEntry::decode(bytes).map_err(|error| self.lost("an attribute", message, error)).ok()?;
        let entry = attrs::entry(decoded, self.source, flaws);
        // A tensor that occurs again does so with the same other attributes, and is found with them.
        if short && flaws.is_empty() && entry.1.as_tensor().is_none() {
            remember(&mut self.seen_attrs, message, entry.clone());
        }
        Some(entry)
    }

    fn add_original_names(&mut self, message: &[u8], attrs: &mut Attrs) {
        let Some(info) = self.decode::<NodeDebugInfo>("a node's debug info", message) else { return };
        let lists =
            [("_original_node_names", info.original_node_names), ("_original_func_names", info.original_func_names)];
        for (key, names) in lists.into_iter().filter(|(_, names)| !names.is_empty()) {
            let names = names.iter().map(|name| Attr::String(Bytes::copy_from_slice(name)));
            attrs.push(key, Attr::List(names.collect()));
        }
    }

    fn operator(&mut self, spelling: &'a [u8], span: Span) -> Rc<KnownOperator> {
        if let Some(known) = self.operators.get(spelling) {
            return known.clone();
        }
        let name = if spelling.is_empty() { "?".into() } else { attrs::name(spelling) };
        let signature = self.signature(&name).cloned();
        if signature.is_none() && !spelling.is_empty() {
            self.model
                .diagnostics
                .push(Diagnostic::warning(format!("the operator {name:?} is unknown")).at(span.start));
        }
        let known = Rc::new(KnownOperator { op: Operator::tensorflow(&name), signature });
        self.operators.insert(spelling, known.clone());
        known
    }

    pub(super) fn signature(&self, op: &str) -> Option<&Arc<OpSignature>> {
        self.declared.get(op).or_else(|| tensorflow::signature(op))
    }

    /// Gives the node the outputs that its operator and its `_output_shapes` tell of.
    fn add_outputs(&mut self, id: NodeId, KnownOperator { op, signature }: &KnownOperator) {
        let attrs = self.model[id].attrs.clone();
        if matches!(&*op.name, "Const" | "HostConst")
            && let Some(constant) = attrs.get("value").and_then(Attr::as_tensor)
        {
            return self.add_constant_output(id, constant, &attrs);
        }
        let mut own_shape = self.declared_shape(op, &attrs);
        let Some(signature) = signature else {
            for _ in 0..output_shapes(&attrs).map_or(1, <[_]>::len) {
                if self.add_typed_output(id, None, own_shape.take(), &attrs).is_none() {
                    return;
                }
            }
            return;
        };
        for argument in &signature.outputs {
            // Past a list of unknown length nothing is sure; readers add the outputs that they need.
            let Some(length) = signature.length(argument, &attrs) else { return };
            for position in 0..length {
                let element = signature.member_type(argument, position, &attrs);
                if self.add_typed_output(id, element, own_shape.take(), &attrs).is_none() {
                    return;
                }
            }
        }
    }

    fn add_constant_output(&mut self, id: NodeId, constant: &Constant, attrs: &Attrs) {
        // Only the attribute tells a quantized type from its storage type.
        let element = match attrs.get("dtype") {
            Some(Attr::Type(ty)) if ty.dtype == Some(constant.dtype()) => ty.clone(),
            _ => Arc::new(ValueType::tensor(constant.dtype(), Shape::UNRANKED)),
        };
        if let Some(value) = self.add_typed_output(id, Some(&element), Some(Shape::fixed(constant.shape())), attrs) {
            self.model[value].content = Content::Constant(constant.clone());
        }
    }

    /// The output's shape is all that `own_shape` and its entry in `_output_shapes` know.
    fn add_typed_output(
        &mut self,
        id: NodeId,
        element: Option<&Arc<ValueType>>,
        own_shape: Option<Shape>,
        attrs: &Attrs,
    ) -> Option<ValueId> {
        let listed = output_shapes(attrs).and_then(|shapes| shapes.get(self.model[id].outputs.len())?.as_shape());
        let shape = match (own_shape, listed) {
            (Some(own), Some(listed)) => Some(own.merge(&listed).unwrap_or(own)),
            (own, listed) => own.or(listed),
        };
        let ty = self.value_type(element, shape);
        self.add_output(id, ty)
    }

    /// The shape of the only output, for the operators that hold it in an attribute.
    fn declared_shape(&self, op: &Operator, attrs: &Attrs) -> Option<Shape> {
        let has_scalar_placeholders = self.producer > LAST_PRODUCER_WITHOUT_SCALAR_PLACEHOLDERS;
        match &*op.name {
            "Placeholder" if has_scalar_placeholders => attrs.get("shape")?.as_shape(),
            // Here an empty shape means that it is unknown.
            "Placeholder" | "Variable" => attrs.get("shape")?.as_shape().filter(|shape| shape.rank() != Some(0)),
            "PlaceholderV2" | "PlaceholderWithDefault" | "VariableV2" => attrs.get("shape")?.as_shape(),
            "VarHandleOp" => Some(Shape::fixed(&[])),
            _ => None,
        }
    }

    /// The shared type with the element type of `element` and with `shape`.
    pub fn value_type(&mut self, element: Option<&Arc<ValueType>>, shape: Option<Shape>) -> Arc<ValueType> {
        let element = element.unwrap_or(&self.unknown_type);
        let Some(shape) = shape else { return element.clone() };
        let entry = self.types.entry((element.dtype, element.spelling.clone(), shape));
        entry
            .or_insert_with_key(|(.., shape)| Arc::new(ValueType { shape: shape.clone(), ..ValueType::clone(element) }))
            .clone()
    }

    /// Fails once the file has claimed more outputs than its size can explain.
    pub(super) fn add_output(&mut self, node: NodeId, ty: Arc<ValueType>) -> Option<ValueId> {
        let index = self.model[node].outputs.len();
        if index > 0 {
            // Each output holds a copy of the node's name.
            let Some(spare) = self.spare_outputs.checked_sub(1 + self.model[node].name.len() / 128) else {
                self.model[node].damaged = true;
                self.report_on(node, Diagnostic::error("it claims more outputs than a file of this size can have"));
                return None;
            };
            self.spare_outputs = spare;
        }
        self.name_buffer.clear();
        self.name_buffer.push_str(&self.model[node].name);
        match index {
            0 => self.name_buffer.push_str(":0"),
            _ => _ = write!(self.name_buffer, ":{index}"),
        }
        Some(self.model.add_output(node, self.name_buffer.as_str(), ty))
    }

    /// Reports something about a node, with its name in front.
    pub fn report_on(&mut self, node: NodeId, diagnostic: Diagnostic) {
        let name: String = self.model[node].name.chars().take(200).collect();
        let message = format!("node {name:?}: {}", diagnostic.message);
        self.model.diagnostics.push(Diagnostic { message, ..diagnostic }.at(self.model[node].span.start).on(node));
    }
}

fn output_shapes(attrs: &Attrs) -> Option<&[Attr]> {
    attrs.get("_output_shapes")?.as_list()
}

fn remember<'a, T>(seen: &mut FxHashMap<&'a [u8], T>, bytes: &'a [u8], decoded: T) {
    if seen.len() >= MOST_SHARED {
        seen.clear();
    }
    seen.insert(bytes, decoded);
}
