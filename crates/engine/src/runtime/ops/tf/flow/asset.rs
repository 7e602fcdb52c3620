//! The files of a SavedModel, which are the only ones that a model may read.

use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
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
    let real_folder = folder.canonicalize()?;
    let path = Path::new(str::from_utf8(name).context("the file's name is not UTF-8")?);
    let outside = || format!("{shown} is not a file in the model's folder");
    ensure!(!path.components().any(|part| part == Component::ParentDir), outside());
    let candidates = [folder.join(path), folder.join("assets").join(path), path.to_owned()];
    let mut resolved = candidates.iter().filter_map(|candidate| candidate.canonicalize().ok());
    let Some(found) = resolved.find(|path| path.starts_with(&real_folder) && path.is_file()) else {
        match candidates.iter().find_map(|candidate| link_out_of(folder, &real_folder, candidate)) {
            Some((link, target)) => bail!(
                "{shown} cannot be read: {link:?} is a link to {target:?}, which is no file in the model's folder. \
                 Put a copy in place of the link"
            ),
            None => bail!(outside()),
        }
    };
    alloc::check(found.metadata()?.len() as usize, 1)?;
    Ok(std::fs::read(found).with_context(|| format!("{shown} cannot be read"))?.into())
}

/// The first link on the way from `folder` to `path` that leads out of the folder or nowhere, and its target.
fn link_out_of(folder: &Path, real_folder: &Path, path: &Path) -> Option<(PathBuf, PathBuf)> {
    let mut reached = folder.to_owned();
    for part in path.strip_prefix(folder).or_else(|_| path.strip_prefix(real_folder)).ok()? {
        reached.push(part);
        if let Ok(target) = reached.read_link()
            && !reached.canonicalize().is_ok_and(|real| real.starts_with(real_folder))
        {
            return Some((reached, target));
        }
    }
    None
}
