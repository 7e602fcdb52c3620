//! The files of a SavedModel, which are the only ones that a model may read.

use std::path::{Component, Path};

use anyhow::{Context, Result, ensure};
use bytes::Bytes;

use crate::runtime::ops::tf::operands::scalar_string;
use crate::runtime::shape::scalars;
use crate::runtime::{Op, OpTable, one};
use tensorscope_core::model::Model;
use tensorscope_core::tensor::{Tensor, alloc, text};

pub const OPS: OpTable =
    &[Op::new("ReadFile", |call| one(Tensor::scalar_string(read_asset(call.model, scalar_string(call.input(0)?)?)?)))
        .shape(scalars)];

/// Reads a file that the model names, if it lies inside the model's own folder once links are followed.
pub fn read_asset(model: &Model, name: &[u8]) -> Result<Bytes> {
    let shown = text::quote(name);
    let folder = model
        .folder
        .as_ref()
        .with_context(|| format!("{shown} cannot be read: only a SavedModel has files of its own"))?;
    let (folder, path) =
        (folder.canonicalize()?, Path::new(str::from_utf8(name).context("the file's name is not UTF-8")?));
    let outside = || format!("{shown} is not a file in the model's folder");
    ensure!(!path.components().any(|part| part == Component::ParentDir), outside());
    let candidates = [folder.join(path), folder.join("assets").join(path), path.to_owned()];
    let mut resolved = candidates.iter().filter_map(|candidate| candidate.canonicalize().ok());
    let found = resolved.find(|path| path.starts_with(&folder) && path.is_file()).with_context(outside)?;
    alloc::check(found.metadata()?.len() as usize, 1)?;
    Ok(std::fs::read(found).with_context(|| format!("{shown} cannot be read"))?.into())
}
