//! The SavedModel and MetaGraph readers.

use std::path::Path;

use anyhow::Result;

use super::graphdef::Reader;
use crate::protobuf::wire::Fields;

pub fn read<'a>(reader: &mut Reader<'a>, message: &'a [u8], _folder: Option<&Path>) -> Result<()> {
    read_bare_meta_graph(reader, Fields::new(message).delimited(2).next().unwrap_or(message))
}

pub fn read_bare_meta_graph<'a>(reader: &mut Reader<'a>, message: &'a [u8]) -> Result<()> {
    reader.graph(&Fields::new(message).delimited(2).collect::<Vec<_>>()).map(drop)
}
