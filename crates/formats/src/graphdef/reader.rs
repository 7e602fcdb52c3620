//! The state of one reading, the walk over a message's fields, and the top level of a GraphDef.

use std::rc::Rc;
use std::sync::Arc;

use anyhow::Result;
use bytes::Bytes;
use rustc_hash::FxHashMap;

use super::links::Scope;
use super::nodes::KnownOperator;
use tensorscope_core::job::Job;
use tensorscope_core::model::catalogue::tensorflow::OpSignature;
use tensorscope_core::model::{Attr, Attrs, Diagnostic, Format, Graph, GraphKind, Model, Name};
use tensorscope_core::protobuf::messages::VersionDef;
use tensorscope_core::protobuf::schema::{self, Kind, Message};
use tensorscope_core::protobuf::wire::{DELIMITED, Fields, RawField};
use tensorscope_core::tensor::{DType, Shape, ValueType};

/// Beyond one for each node, a file may have this many outputs, and one more for every eight of its bytes.
const SPARE_OUTPUTS: usize = 1 << 18;

pub struct Reader<'a> {
    pub model: Model,
    pub job: &'a Job,
    /// The binary file, or what the text was turned into.
    pub wire: &'a Bytes,
    pub source: Option<&'a Bytes>,
    /// The module being read, and the version of TensorFlow's graph format that wrote it.
    pub module: u32,
    pub(super) producer: i32,
    /// The module's functions, and the operators that it declares itself.
    pub(super) declared: FxHashMap<Name, Arc<OpSignature>>,
    pub(super) operators: FxHashMap<&'a [u8], Rc<KnownOperator>>,
    /// Most attributes occur again and again, and are decoded and stored once.
    pub(super) seen_attrs: FxHashMap<&'a [u8], (Name, Attr)>,
    /// So do whole sets of them, which nodes then share.
    pub(super) seen_attr_sets: FxHashMap<&'a [u8], Attrs>,
    pub(super) devices: FxHashMap<&'a [u8], Name>,
    pub(super) types: FxHashMap<(Option<DType>, Option<Name>, Shape), Arc<ValueType>>,
    pub(super) unknown_type: Arc<ValueType>,
    pub(super) spare_outputs: usize,
    /// A buffer that each node uses in turn.
    pub(super) name_buffer: String,
    /// Every message around a cut is cut too, which is said once.
    cut_reported: bool,
}

/// The messages and strings among the fields of one message.
pub struct Walk<'a> {
    schema: &'static Message,
    fields: Fields<'a>,
    /// Something was cut off or could not be read.
    pub damaged: bool,
}

impl<'a> Walk<'a> {
    pub fn new(schema: &'static Message, message: &'a [u8]) -> Walk<'a> {
        Walk { schema, fields: Fields::new(message), damaged: false }
    }

    /// The next field's name and content. Damage and unknown fields are reported to `reader`.
    #[inline(always)]
    pub fn next(&mut self, reader: &mut Reader) -> Option<(&'static str, &'a [u8])> {
        while let Some(field) = self.fields.next() {
            match self.schema.field_numbered(field.number) {
                Some(known) if field.wire_type == DELIMITED && !field.cut => return Some((known.name, field.payload)),
                _ => {
                    if let Some(name) = self.unusual(field, reader) {
                        return Some((name, field.payload));
                    }
                }
            }
        }
        if !self.fields.rest.is_empty() {
            self.lose_the_rest(reader);
        }
        None
    }

    /// The bytes of the fields that are still to come.
    pub(super) fn rest(&self) -> &'a [u8] {
        self.fields.rest
    }

    #[cold]
    fn lose_the_rest(&mut self, reader: &mut Reader) {
        self.damaged = true;
        let lost = std::mem::take(&mut self.fields.rest);
        let message = format!("a {} is damaged, and its last {} bytes are lost", self.schema.name, lost.len());
        reader.report(Diagnostic::error(message), lost);
    }

    /// Gives the field's name if what there is of it is worth reading.
    #[cold]
    fn unusual(&mut self, field: RawField, reader: &mut Reader) -> Option<&'static str> {
        let known = self.schema.field_numbered(field.number);
        let message = self.schema.name;
        if field.cut {
            self.damaged = true;
            let at_end = field.payload.as_ptr_range().end == reader.wire.as_ptr_range().end;
            if !at_end {
                reader.report(Diagnostic::error(format!("a field overruns its {message}")), field.payload);
            } else if !reader.cut_reported {
                reader.cut_reported = true;
                reader.report(Diagnostic::error("the file is cut off"), &field.payload[field.payload.len()..]);
            }
            // The beginning of a message is worth reading, but half a string is not.
            let known = known?;
            let is_message = matches!(known.kind, Kind::Message(_)) && field.wire_type == DELIMITED;
            return is_message.then_some(known.name);
        }
        let diagnostic = match known {
            Some(known) if matches!(known.kind, Kind::Unread) => return None,
            Some(known) => {
                self.damaged = true;
                Diagnostic::error(format!("the {} of a {message} is damaged", known.name))
            }
            None => Diagnostic::warning(format!("{message} has no field {}", field.number)),
        };
        reader.report(diagnostic, field.payload);
        None
    }
}

impl<'a> Reader<'a> {
    pub fn new(format: Format, wire: &'a Bytes, source: Option<&'a Bytes>, job: &'a Job) -> Reader<'a> {
        Reader {
            model: Model::new(format),
            job,
            wire,
            source,
            module: 0,
            producer: 0,
            declared: FxHashMap::default(),
            operators: FxHashMap::default(),
            seen_attrs: FxHashMap::default(),
            seen_attr_sets: FxHashMap::default(),
            devices: FxHashMap::default(),
            types: FxHashMap::default(),
            unknown_type: Arc::default(),
            spare_outputs: SPARE_OUTPUTS + wire.len() / 8,
            name_buffer: String::new(),
            cut_reported: false,
        }
    }

    /// Where `part` begins in the wire bytes.
    pub(super) fn offset(&self, part: &[u8]) -> usize {
        part.as_ptr().addr() - self.wire.as_ptr().addr()
    }

    /// Reports something about `part` of the wire bytes. Only in a binary file is that a place the user can find.
    pub fn report(&mut self, diagnostic: Diagnostic, part: &[u8]) {
        let offset = self.source.is_none().then(|| self.offset(part));
        self.model.diagnostics.push(Diagnostic { offset, ..diagnostic });
    }

    /// Decodes `part` of the wire bytes whole, or reports that `what` it holds is lost.
    pub fn decode<M: prost::Message + Default>(&mut self, what: &str, part: &[u8]) -> Option<M> {
        let decoded = M::decode(self.wire.slice_ref(part));
        decoded.map_err(|error| self.lost(what, part, error)).ok()
    }

    /// Whether `part` runs up to the end of a file that is known to be cut off.
    pub(super) fn is_cut(&self, part: &[u8]) -> bool {
        self.cut_reported && part.as_ptr_range().end == self.wire.as_ptr_range().end
    }

    pub(super) fn lost(&mut self, what: &str, part: &[u8], error: prost::DecodeError) {
        if !self.is_cut(part) {
            self.report(Diagnostic::error(format!("{what} is damaged: {error}")), part);
        }
    }

    /// Starts the next MetaGraph, which shares no names with those before it.
    pub fn begin_module(&mut self) {
        self.module = self.model.modules.len() as u32;
        self.model.modules.push(Default::default());
        self.producer = 0;
        self.declared = FxHashMap::default();
        self.operators = FxHashMap::default();
    }

    /// Reads a GraphDef into the current module. It may come in several parts, which add up.
    pub fn graph(&mut self, parts: &[&'a [u8]]) -> Result<Scope<'a>> {
        let mut nodes = Vec::new();
        let mut libraries = Vec::new();
        let mut debug_info = None;
        for part in parts {
            let mut walk = Walk::new(&schema::GRAPH_DEF, part);
            while let Some((field, content)) = walk.next(self) {
                match field {
                    "node" => nodes.push(content),
                    "library" => libraries.push(content),
                    "versions" => self.versions(content),
                    "debug_info" => debug_info = Some(content),
                    _ => {}
                }
            }
        }
        let scope = self.assemble(&nodes, &libraries, &[])?;
        if let Some(debug_info) = debug_info.and_then(|content| self.decode("the debug info", content)) {
            self.add_traces(&debug_info);
        }
        Ok(scope)
    }

    /// Reads parts of a GraphDef that come without one around them.
    pub(super) fn lone_parts(
        &mut self,
        nodes: &[&'a [u8]],
        libraries: &[&'a [u8]],
        functions: &[&'a [u8]],
    ) -> Result<()> {
        self.assemble(nodes, libraries, functions).map(drop)
    }

    fn assemble(&mut self, nodes: &[&'a [u8]], libraries: &[&'a [u8]], functions: &[&'a [u8]]) -> Result<Scope<'a>> {
        let graph = self.model.add_graph(Graph { module: self.module, ..Graph::new("main", GraphKind::TopLevel) });
        let functions = self.declare_functions(libraries, functions);
        let mut scope = Scope::new(graph);
        self.nodes(&mut scope, nodes)?;
        super::ends::find_inputs_and_outputs(&mut self.model, graph);
        let graphs = self.define_functions(functions)?;
        // With nothing at the top level, the first function is what the file is about.
        let main = match graphs.first() {
            Some(&function) if nodes.is_empty() => function,
            _ => graph,
        };
        self.model.modules[self.module as usize].main = Some(main);
        Ok(scope)
    }

    fn versions(&mut self, content: &[u8]) {
        let Some(versions) = self.decode::<VersionDef>("the version", content) else { return };
        self.producer = versions.producer;
        if self.module == 0 {
            self.model.metadata.push("producer", Attr::Int(versions.producer.into()));
            self.model.metadata.push("min_consumer", Attr::Int(versions.min_consumer.into()));
        }
    }
}
