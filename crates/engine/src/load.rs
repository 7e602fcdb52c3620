//! The one way from a file to a model that is ready to show and to run, for the window and the command line alike.

use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use bytes::Bytes;
use tensorscope_core::job::Job;
use tensorscope_core::model::Model;

use crate::problems;
use crate::runtime::infer_shapes;

pub enum ModelSource<'a> {
    /// A file, or a SavedModel's folder.
    Path(&'a Path),
    /// Tensors that another program computed: an `.npz` or `.safetensors` file, or a folder of arrays.
    Recording(&'a Path),
    /// What a file of this name would hold: a sample, or pasted text.
    Bytes { name: &'a str, bytes: Bytes },
}

/// Reads a model, infers the shapes that its file leaves out, and notes the problems that show without a run.
/// Nothing changes it afterwards; a run takes a `Patch`.
pub fn load(source: ModelSource, job: &Job) -> Result<Arc<Model>> {
    let mut model = match source {
        ModelSource::Path(path) => tensorscope_formats::open(path, job)?,
        ModelSource::Recording(path) => tensorscope_formats::recording::open(path, job)?,
        ModelSource::Bytes { name, bytes } => tensorscope_formats::read(name, bytes, job)?,
    };
    infer_shapes(&mut model, job)?;
    for problem in problems::find(&model) {
        model.diagnostics.push(problem);
    }
    Ok(Arc::new(model))
}
