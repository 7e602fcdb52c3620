//! Readers: from the bytes of a file to a `Model`. They know nothing of execution or drawing.

pub mod graphdef;
pub mod mlir;
mod savedmodel;
pub mod tflite;

use std::path::Path;

use anyhow::{Context, Result};
use bytes::Bytes;
use graphdef::Envelope;

use crate::job::Job;
use crate::model::{Model, SourceText};

/// Reads the file or SavedModel folder at `path`. A damaged file gives a model with error diagnostics;
/// this fails only when there is nothing to show.
pub fn open(path: &Path, job: &Job) -> Result<Model> {
    let bytes = std::fs::read(path).with_context(|| path.display().to_string())?;
    read(&path.file_name().unwrap_or_default().to_string_lossy(), bytes.into(), job)
}

/// Reads a model that is already in memory: a sample, or pasted text.
pub fn read(name: &str, bytes: Bytes, job: &Job) -> Result<Model> {
    let mut model = if tflite::looks_like(&bytes) {
        tflite::read(&bytes, job)?
    } else if let Some(envelope) = Envelope::of_text(&bytes) {
        graphdef::read_text(&bytes, envelope, None, job)?
    } else if let Some(envelope) = Envelope::of_binary(&bytes) {
        graphdef::read_binary(&bytes, envelope, None, job)?
    } else if mlir::looks_like(&bytes) {
        let mut model = mlir::read(&bytes, job)?;
        model.source = Some(SourceText::new(bytes));
        model
    } else {
        graphdef::read_text(&bytes, Envelope::of_excerpt(&bytes).context("this is not a model")?, None, job)?
    };
    model.name = name.to_owned();
    Ok(model)
}
