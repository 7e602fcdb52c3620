//! The ONNX reader. It reads no weight, and keeps whatever damage leaves whole.

mod attributes;
mod functions;
mod graph;
mod part;
mod quantization;
mod salvage;
mod tensors;
#[cfg(test)]
mod tests;
mod types;

use std::rc::Rc;
use std::sync::Arc;

use anyhow::{Context, Result};
use bytes::Bytes;
use prost::Message;
use rustc_hash::{FxHashMap, FxHashSet};
use smol_str::format_smolstr;
use tensorscope_core::job::Job;
use tensorscope_core::model::{Attr, Attrs, Diagnostic, Format, Graph, GraphKind, Model, Name, Operator, ValueId};
use tensorscope_core::protobuf::onnx::{ModelProto, OperatorSetIdProto, StringStringEntryProto};
use tensorscope_core::protobuf::wire::{DELIMITED, Fields, VARINT};

use crate::Container;
use functions::{Binding, Functions};
pub use part::write_part;

// The fields of a `ModelProto` by which it is recognized.
const IR_VERSION: u32 = 1;
const GRAPH: u32 = 7;
const FIELDS_SEARCHED: usize = 1024;
/// Older files import no operator sets, and mean the first.
const FIRST_IR_WITH_IMPORTS: i64 = 3;

pub fn looks_like(bytes: &[u8]) -> bool {
    let mut fields = Fields::new(bytes).take(FIELDS_SEARCHED);
    // Text can pass for fields, but holds no backspace, which is the tag of the version.
    let has_version = fields.clone().any(|field| field.number == IR_VERSION && field.wire_type == VARINT);
    has_version && fields.any(|field| field.number == GRAPH && field.wire_type == DELIMITED)
}

/// The version of each domain's operators. The default domain is the empty one.
type Versions = FxHashMap<Name, u32>;

struct Reader<'a> {
    model: Model,
    file: &'a Bytes,
    container: &'a Container,
    job: &'a Job,
    /// The file ends in the middle of a field.
    is_cut: bool,
    versions: Rc<Versions>,
    functions: Functions,
    /// What the call gives the function that is being read.
    binding: Rc<Binding>,
    /// The names of the graph that is being read, after those of the graphs around it. `None` is an argument that
    /// the call leaves out.
    scopes: Vec<FxHashMap<Name, Option<ValueId>>>,
    operators: FxHashMap<(Name, u32), Arc<Operator>>,
    /// How often each name of a graph has been asked for.
    graph_names: FxHashMap<Name, usize>,
    warnings: FxHashSet<String>,
}

/// Weights that lie in other files are sought in `container`.
pub fn read(bytes: &Bytes, container: &Container, job: &Job) -> Result<Model> {
    job.begin_stage("Building the graph");
    let mut reader = Reader {
        model: Model::new(Format::Onnx),
        file: bytes,
        container,
        job,
        is_cut: Fields::new(bytes).last().is_some_and(|field| field.cut),
        versions: Rc::default(),
        functions: Functions::default(),
        binding: Rc::default(),
        scopes: Vec::new(),
        operators: FxHashMap::default(),
        graph_names: FxHashMap::default(),
        warnings: FxHashSet::default(),
    };
    let (proto, _) = reader.decode::<ModelProto>(bytes, "the model");
    let mut versions = versions_of(&proto.opset_import);
    if proto.ir_version() < FIRST_IR_WITH_IMPORTS {
        versions.entry(Name::default()).or_insert(1);
    }
    reader.versions = Rc::new(versions);
    reader.model.metadata = metadata(&proto);
    if !proto.training_info.is_empty() {
        reader.warn("the file also says how to train the model, which is not shown".to_owned());
    }
    reader.declare_functions(&proto.functions);
    let main = proto.graph.as_ref().context("the ONNX file holds no graph")?;
    let main = reader.read_graph(main, Graph::new("main", GraphKind::Function))?;
    reader.model.modules[0].main = Some(main);
    reader.model.modules[0].bytes = bytes.clone();
    reader.read_functions()?;
    quantization::annotate(&mut reader.model);
    Ok(reader.model)
}

impl Reader<'_> {
    /// Where `part` begins in the file.
    fn offset(&self, part: &[u8]) -> usize {
        part.as_ptr().addr().saturating_sub(self.file.as_ptr().addr()).min(self.file.len())
    }

    /// As much of a message as can be read, and whether that is all of it.
    fn decode<M: Message + Default>(&mut self, bytes: &Bytes, part: &str) -> (M, bool) {
        let (message, damage) = salvage::decode(bytes);
        let start = self.offset(bytes);
        if self.is_cut && start + bytes.len() == self.file.len() {
            // Every message around the cut is short, and one report is enough.
            if start == 0 {
                self.model.diagnostics.push(Diagnostic::error("the file is cut off").at(self.file.len()));
            }
            return (message, false);
        }
        if let Some(damage) = &damage {
            let report = Diagnostic::error(format!("{part} cannot be read in full: {}", damage.cause));
            self.model.diagnostics.push(report.at(start + damage.offset));
        }
        (message, damage.is_none())
    }

    /// Says it once, however many nodes or tensors it is true of.
    fn warn(&mut self, message: String) {
        if self.warnings.insert(message.clone()) {
            self.model.diagnostics.push(Diagnostic::warning(message));
        }
    }

    /// Graphs are found by name, and the file's names may be repeated.
    fn unique_graph_name(&mut self, wanted: &str) -> Name {
        let mut name = Name::new(wanted);
        while let Some(uses) = self.graph_names.get_mut(&name) {
            *uses += 1;
            name = format_smolstr!("{name}#{uses}");
        }
        self.graph_names.insert(name.clone(), 1);
        name
    }
}

fn domain_of(spelling: &str) -> &str {
    if spelling == "ai.onnx" { "" } else { spelling }
}

/// An operator's or a function's name, after its domain unless that is the default one.
fn qualified(domain: &str, name: &str) -> Name {
    match domain_of(domain) {
        "" => name.into(),
        domain => format_smolstr!("{domain}.{name}"),
    }
}

fn versions_of(imports: &[OperatorSetIdProto]) -> Versions {
    let known = imports.iter().filter_map(|set| Some((domain_of(set.domain()).into(), set.version?.try_into().ok()?)));
    known.collect()
}

fn metadata(proto: &ModelProto) -> Attrs {
    let mut attrs = Attrs::default();
    let producer = format!("{} {}", proto.producer_name(), proto.producer_version());
    let imports = proto.opset_import.iter().map(|set| {
        let domain = if set.domain().is_empty() { "ai.onnx" } else { set.domain() };
        format!("{domain} {}", set.version())
    });
    let imports = imports.collect::<Vec<_>>().join(", ");
    for (key, text) in [("producer", producer.trim()), ("opsets", &imports), ("domain", proto.domain())] {
        if !text.is_empty() {
            attrs.push(key, Attr::string(text));
        }
    }
    attrs.push("ir_version", Attr::Int(proto.ir_version()));
    if proto.model_version() != 0 {
        attrs.push("model_version", Attr::Int(proto.model_version()));
    }
    for (key, attr) in notes(&proto.doc_string, &proto.metadata_props).iter() {
        attrs.push(key.clone(), attr.clone());
    }
    attrs
}

/// The description and the properties that a model, a graph or a node may have.
fn notes(description: &Option<Bytes>, properties: &[StringStringEntryProto]) -> Attrs {
    let description = description.iter().filter(|text| !text.is_empty()).map(|text| ("description", text.clone()));
    let properties = properties.iter().map(|entry| (entry.key(), entry.value.clone().unwrap_or_default()));
    description.chain(properties).map(|(key, text)| (key, Attr::String(text))).collect()
}
