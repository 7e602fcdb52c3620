//! Files that hold tflite models among other things: `.litertlm`, `.task` and C arrays.
//!
//! Each model becomes a module of one `Model`, and every part is listed as an attached file.

pub mod c_array;
pub mod litertlm;
pub mod task;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use rustc_hash::FxHashSet;
use smol_str::format_smolstr;

use crate::{Container, graft, tflite};
use tensorscope_core::job::Job;
use tensorscope_core::model::{
    Attachment, Attr, Attrs, Diagnostic, Format, Initializer, Model, Module, Name, Signature, ValueId,
};

/// Parts may overlap, so their number does not bound the work of reading them.
const MOST_MODELS: usize = 64;

#[derive(Default)]
pub struct Bundle {
    metadata: Attrs,
    parts: Vec<Attachment>,
    /// The parts that are models, each with what lends it its external weights. The main one comes first.
    models: Vec<(Attachment, Container)>,
    /// What was lost of the bundle itself.
    losses: Vec<Diagnostic>,
}

impl Bundle {
    pub fn read(self, job: &Job) -> Result<Model> {
        let count = self.models.len();
        ensure!(count <= MOST_MODELS, "the bundle holds {count} models, and the limit is {MOST_MODELS}");
        let mut model = Model::new(Format::Tflite);
        model.modules.clear();
        model.metadata = self.metadata;
        model.attachments = self.parts;
        for loss in self.losses {
            model.diagnostics.push(loss);
        }
        for (part, container) in self.models {
            let outcome = tflite::read(&part.bytes, &container, job);
            job.check()?;
            match outcome {
                Ok(inner) => add_module(&mut model, inner, &part.name),
                Err(error) => model.diagnostics.push(Diagnostic::error(format!("{}: {error:#}", part.name))),
            }
        }
        if model.modules.is_empty() {
            let Some(error) = crate::first_error(&model) else { bail!("the bundle holds no tflite model") };
            return Err(error);
        }
        Ok(model)
    }
}

fn add_module(model: &mut Model, mut inner: Model, part_name: &Name) {
    let number = model.modules.len();
    let is_moved = vec![true; inner.graphs.len()];
    let ids = graft::graft(model, &mut inner, &is_moved, number as u32);
    let initializers = inner.modules[0].initializers.iter().filter_map(|initializer| match *initializer {
        Initializer::Node(node) => ids.node(node).map(Initializer::Node),
        Initializer::Function(graph) => ids.graph(graph).map(Initializer::Function),
    });
    let main = inner.modules[0].main.and_then(|main| ids.graph(main));
    let bytes = inner.modules[0].bytes.clone();
    model.modules.push(Module { label: part_name.clone(), main, initializers: initializers.collect(), bytes });

    let taken: FxHashSet<Name> = model.signatures.iter().map(|signature| signature.name.clone()).collect();
    for Signature { name, graph, inputs, outputs } in inner.signatures {
        let Some(graph) = ids.graph(graph) else { continue };
        let name = if taken.contains(&name) { format_smolstr!("{}:{name}", number + 1) } else { name };
        model.signatures.push(Signature { name, graph, inputs: moved(inputs, &ids), outputs: moved(outputs, &ids) });
    }
    model.metadata.push(part_name.clone(), Attr::Dict(Arc::new(inner.metadata)));
    for Attachment { name, bytes } in inner.attachments {
        model.attachments.push(Attachment { name: format_smolstr!("{part_name}/{name}"), bytes });
    }
    // A place in the part is none in the file. The message still gives it.
    for diagnostic in inner.diagnostics.iter() {
        model.diagnostics.push(Diagnostic {
            severity: diagnostic.severity,
            message: format!("{part_name}: {}", diagnostic.message),
            offset: None,
            node: diagnostic.node.and_then(|node| ids.node(node)),
        });
    }
}

fn moved(keyed: Vec<(Name, ValueId)>, ids: &graft::NewIds) -> Vec<(Name, ValueId)> {
    keyed.into_iter().filter_map(|(key, value)| Some((key, ids.value(value)?))).collect()
}
