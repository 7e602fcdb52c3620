//! Reads MLIR bytecode of every version of the format, and with it StableHLO's portable artifacts.
//!
//! Each dialect encodes its own attributes, types and properties. Those of the dialects that can run are decoded,
//! and the others are shown as bytes. Operations and edges need no knowledge of a dialect.

mod affine;
mod attributes;
mod decoder;
mod hlo;
mod input;
mod locations;
mod names;
mod operations;
mod properties;
mod tables;
#[cfg(test)]
mod tests;
mod types;

use anyhow::{Context, Result};
use bytes::Bytes;
use tables::Tables;

use tensorscope_core::job::Job;
use tensorscope_core::model::{Attr, Model};

const MAGIC: &[u8] = b"ML\xefR";

/// The first version of the format that has each feature.
mod since {
    pub const DIALECT_VERSIONS: u64 = 1;
    pub const REGION_SECTIONS: u64 = 2;
    pub const USE_ORDERS: u64 = 3;
    pub const OPTIONAL_ARGUMENT_LOCATIONS: u64 = 4;
    pub const OPERATION_COUNT: u64 = 4;
    pub const PROPERTIES: u64 = 5;
    pub const NATIVE_SEGMENT_SIZES: u64 = 6;
}

const LATEST_VERSION: u64 = 6;

pub fn looks_like(bytes: &[u8]) -> bool {
    bytes.starts_with(MAGIC)
}

/// Fails if the tables that all operations refer to are lost. Other damage becomes a diagnostic.
pub fn read(bytes: &Bytes, job: &Job) -> Result<Model> {
    job.begin_stage("Reading MLIR bytecode");
    let tables = Tables::read(bytes).context("the MLIR bytecode cannot be read")?;
    let mut model = operations::read(&tables, job);
    job.check()?;
    model.metadata.push("producer", Attr::String(bytes.slice_ref(tables.producer)));
    model.metadata.push("bytecode_version", Attr::Int(tables.version as i64));
    Ok(model)
}
