//! A file of the user's with the names of a classifier's classes, one to a line.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use bytes::Bytes;

use super::viewer::{LARGEST_LABEL_FILE, parse_labels};
use tensorscope_core::model::{Model, ValueId};

pub struct LabelFile {
    pub path: PathBuf,
    pub bytes: Bytes,
    count: usize,
}

impl LabelFile {
    pub fn read(path: &Path) -> Result<LabelFile> {
        let place = || path.display().to_string();
        let facts = path.metadata().with_context(place)?;
        ensure!(facts.is_file() && facts.len() <= LARGEST_LABEL_FILE as u64, "{} is no list of labels", place());
        let bytes = Bytes::from(std::fs::read(path).with_context(place)?);
        Ok(LabelFile { path: path.to_owned(), count: parse_labels(&bytes).len(), bytes })
    }

    /// Fails unless there is a label for each index along the last axis of one of `values`.
    pub fn check(&self, model: &Model, mut values: impl Iterator<Item = ValueId>) -> Result<()> {
        let fits = values.any(|value| model[value].ty.shape.dims().and_then(<[_]>::last) == Some(&Some(self.count)));
        ensure!(fits, "{} has {} lines, but no output has as many classes", self.path.display(), self.count);
        Ok(())
    }
}
