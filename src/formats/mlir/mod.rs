//! The mlir reader.

use anyhow::{Result, bail};
use bytes::Bytes;

use crate::job::Job;
use crate::model::Model;

pub fn looks_like(_bytes: &[u8]) -> bool {
    false
}

pub fn read(_bytes: &Bytes, _job: &Job) -> Result<Model> {
    bail!("mlir files cannot be read yet")
}
