//! The SavedModel and MetaGraph readers: signatures, assets and initializers around a GraphDef.

pub mod checkpoint;
mod signatures;
mod slices;
pub mod table;
#[cfg(test)]
mod tests;
mod variables;

use std::path::Path;

use anyhow::Result;
use checkpoint::Checkpoint;
use prost::Message;

use crate::Container;
use crate::graphdef::{Reader, Scope, Walk};
use tensorscope_core::model::{Attr, Content, Diagnostic, Initializer};
use tensorscope_core::protobuf::messages::{
    AssetFileDef, CollectionDef, CollectionEntry, GraphDebugInfo, MetaInfoDef, SavedObjectGraph, SaverDef,
    SignatureEntry,
};
use tensorscope_core::protobuf::schema;
use tensorscope_core::tensor::Tensor;

/// The names under which a folder holds its graphs, in the order in which TensorFlow seeks them.
pub const FILE_NAMES: [&str; 2] = ["saved_model.pb", "saved_model.pbtxt"];
const CHECKPOINT_PREFIX: &str = "variables/variables";
const DEBUG_INFO: &str = "debug/saved_model_debug_info.pb";
const INIT_SIGNATURE: &str = "__saved_model_init_op";

/// The fields of a MetaGraphDef, with the graph not yet read.
#[derive(Default)]
struct MetaGraph<'a> {
    info: MetaInfoDef,
    graph_parts: Vec<&'a [u8]>,
    saver: Option<SaverDef>,
    collections: Vec<CollectionEntry>,
    signatures: Vec<SignatureEntry>,
    assets: Vec<AssetFileDef>,
    objects: SavedObjectGraph,
}

/// Reads a SavedModel message, and the other files of the folder that it lies in.
pub fn read<'a>(reader: &mut Reader<'a>, message: &'a [u8], container: &Container) -> Result<()> {
    let mut meta_graphs = Vec::new();
    let mut walk = Walk::new(&schema::SAVED_MODEL, message);
    while let Some((field, content)) = walk.next(reader) {
        if field == "meta_graphs" && !content.is_empty() {
            meta_graphs.push(MetaGraph::decode(reader, content));
        }
    }
    // The graph for serving comes first, since the first is the one that is shown and run.
    meta_graphs.sort_by_key(|meta| (!meta.info.tags.iter().any(|tag| tag == "serve"), meta.info.tags.len()));

    let no_folder = Container::default();
    let container = if is_own_folder(container) { container } else { &no_folder };
    let checkpoint = Checkpoint::open(container, Path::new(CHECKPOINT_PREFIX), &mut reader.model);
    reader.model.folder = container.folder().map(Path::to_owned);
    for (index, meta_graph) in meta_graphs.into_iter().enumerate() {
        if index > 0 {
            reader.begin_module();
        }
        meta_graph.read(reader, checkpoint.as_ref())?;
        if index == 0
            && let Ok(debug_info) = container.read(Path::new(DEBUG_INFO))
        {
            match GraphDebugInfo::decode(debug_info) {
                Ok(info) => reader.add_traces(&info),
                Err(error) => reader.model.diagnostics.push(Diagnostic::warning(format!("{DEBUG_INFO}: {error}"))),
            }
        }
    }
    Ok(())
}

/// Reads a MetaGraphDef. For `model.ckpt.meta`, the checkpoint is `model.ckpt`.
pub fn read_bare_meta_graph<'a>(reader: &mut Reader<'a>, message: &'a [u8], container: &Container) -> Result<()> {
    let prefix = container.file_name().map(|name| name.with_extension(""));
    let checkpoint = prefix.and_then(|prefix| Checkpoint::open(container, &prefix, &mut reader.model));
    MetaGraph::decode(reader, message).read(reader, checkpoint.as_ref())
}

/// Whether the folder is a SavedModel's own. A lone file among downloads gets no access to its neighbours.
fn is_own_folder(container: &Container) -> bool {
    let has_standard_name = container.file_name().is_some_and(|name| name.to_string_lossy().starts_with(FILE_NAMES[0]));
    has_standard_name || container.contains(&Path::new(CHECKPOINT_PREFIX).with_extension("index"))
}

impl<'a> MetaGraph<'a> {
    fn decode(reader: &mut Reader<'a>, message: &'a [u8]) -> MetaGraph<'a> {
        let mut meta = MetaGraph::default();
        let mut walk = Walk::new(&schema::META_GRAPH_DEF, message);
        while let Some((field, content)) = walk.next(reader) {
            match field {
                "graph_def" => meta.graph_parts.push(content),
                "meta_info_def" => meta.info = reader.decode("the MetaGraph's header", content).unwrap_or_default(),
                "saver_def" => meta.saver = reader.decode("the saver", content),
                "collection_def" => meta.collections.extend(reader.decode::<CollectionEntry>("a collection", content)),
                "signature_def" => meta.signatures.extend(reader.decode::<SignatureEntry>("a signature", content)),
                "asset_file_def" => meta.assets.extend(reader.decode::<AssetFileDef>("an asset", content)),
                "object_graph_def" => meta.objects = reader.decode("the object graph", content).unwrap_or_default(),
                _ => {}
            }
        }
        meta
    }

    fn read(mut self, reader: &mut Reader<'a>, checkpoint: Option<&Checkpoint>) -> Result<()> {
        let module = reader.module as usize;
        reader.model.modules[module].label = self.info.tags.join(", ").into();
        if module == 0 {
            let tags = self.info.tags.iter().map(|tag| Attr::string(tag));
            reader.model.metadata.push("tags", Attr::List(tags.collect()));
            if !self.info.tensorflow_version.is_empty() {
                reader.model.metadata.push("tensorflow_version", Attr::string(&self.info.tensorflow_version));
            }
        }
        reader.declare_operators(self.info.stripped_op_list.take().unwrap_or_default().op);
        let scope = reader.graph(&self.graph_parts)?;
        signatures::add(reader, &scope, &self.signatures);
        self.bind_assets(reader, &scope);
        if let Some(name) = self.initializer() {
            match scope.node(name.as_bytes()) {
                Some(node) => reader.model.modules[module].initializers.push(Initializer::Node(node)),
                None => {
                    reader.model.diagnostics.push(Diagnostic::warning(format!("the initializer {name:?} is missing")))
                }
            }
        }
        let restore = self.saver.as_ref().and_then(|saver| scope.node(saver.restore_op_name.as_bytes()));
        variables::restore(&mut reader.model, scope.graph, restore, &self.objects, checkpoint);
        Ok(())
    }

    fn collection(&self, key: &str) -> Option<&CollectionDef> {
        self.collections.iter().find(|entry| entry.key == key)?.value.as_ref()
    }

    /// The node that a loader runs once, by each of the conventions that TensorFlow has had.
    fn initializer(&self) -> Option<&String> {
        let current = self.initializer_in_signature();
        current.or_else(|| self.first_node_in("saved_model_main_op")).or_else(|| self.first_node_in("legacy_init_op"))
    }

    fn initializer_in_signature(&self) -> Option<&String> {
        let signature = self.signatures.iter().find(|entry| entry.key == INIT_SIGNATURE)?.value.as_ref()?;
        Some(&signature.outputs.first()?.value.as_ref()?.name)
    }

    fn first_node_in(&self, collection: &str) -> Option<&String> {
        self.collection(collection)?.node_list.as_ref()?.value.first()
    }

    /// Gives each asset's value the file's path within the folder, as a loader would feed it.
    fn bind_assets(&self, reader: &mut Reader, scope: &Scope) {
        let collected = self.collection("saved_model_assets").and_then(|collection| collection.any_list.as_ref());
        let collected = collected
            .iter()
            .flat_map(|list| &list.value)
            .filter_map(|any| AssetFileDef::decode(any.value.clone()).ok());
        let model = &mut reader.model;
        for asset in self.assets.iter().cloned().chain(collected) {
            let name = asset.tensor_info.unwrap_or_default().name;
            let Some(value) = scope.value(model, &name) else {
                model
                    .diagnostics
                    .push(Diagnostic::warning(format!("the asset {:?} has no value {name:?}", asset.filename)));
                continue;
            };
            model[value].content =
                Content::Constant(Tensor::scalar_string(format!("assets/{}", asset.filename)).into());
        }
        let unbound = model[scope.graph].inputs.iter().copied().filter(|&input| model[input].constant().is_none());
        model[scope.graph].inputs = unbound.collect();
    }
}
