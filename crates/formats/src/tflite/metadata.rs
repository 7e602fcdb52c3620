//! What a file says about itself: description, metadata entries, and the zip archive of files that may follow it.

use std::sync::Arc;

use bytes::Bytes;

use super::buffers::Buffers;
use super::schema::Decoder;
use super::{read_each, report};
use crate::container::zip;
use crate::damage::Read;
use crate::flatbuffer::{Buffer, Table};
use tensorscope_core::model::{Attachment, Attr, Diagnostic, Model};

// The slots of a `Model`, and of a metadata entry.
const VERSION: usize = 0;
const DESCRIPTION: usize = 3;
const ENTRIES: usize = 6;
const ENTRY_NAME: usize = 0;
const ENTRY_BUFFER: usize = 1;

/// A longer metadata entry becomes an attachment.
const LONGEST_TEXT: usize = 1024;

pub fn read(buffers: &Buffers, root: Table, model: &mut Model) {
    if let Err(damage) = read_description(root, model) {
        model.diagnostics.push(report("the description", &damage));
    }
    let entries = read_each("metadata entry", root.tables(ENTRIES), model, |entry| {
        let name = entry.string(ENTRY_NAME)?;
        let bytes = buffers.bytes(entry.number(ENTRY_BUFFER)?)?;
        Ok((describe(&name, &bytes, entry)?, name, bytes))
    });
    for (described, name, bytes) in entries.into_iter().flatten() {
        match described {
            Some(attr) => model.metadata.push(name, attr),
            None => model.attachments.push(Attachment { name: name.into(), bytes }),
        }
    }
    let mut allowance = zip::MOST_EXPANDED;
    if zip::is_at_end_of(root.buffer.bytes())
        && let Err(error) = zip::read(root.buffer.bytes(), &mut model.attachments, &mut allowance)
    {
        model.diagnostics.push(Diagnostic::error(format!("the attached files cannot be read: {error:#}")));
    }
}

fn read_description(root: Table, model: &mut Model) -> Read<()> {
    model.metadata.push("version", Attr::Int(root.number::<u32>(VERSION)?.into()));
    let description = root.string(DESCRIPTION)?;
    if !description.is_empty() {
        model.metadata.push("description", Attr::string(&description));
    }
    Ok(())
}

/// An entry as an attribute, if it follows a known schema or is short text.
fn describe(name: &str, bytes: &Bytes, entry: Table) -> Read<Option<Attr>> {
    let schema = match name {
        "TFLITE_METADATA" => "ModelMetadata",
        "CONVERSION_METADATA" => "ConversionMetadata",
        _ => return Ok(short_text(bytes).map(Attr::string)),
    };
    let buffer = Buffer::new(bytes.clone());
    let allowed = buffer.allowance();
    let attrs = buffer.root().and_then(|root| Decoder { subgraph_names: &[] }.table(root, schema));
    // The entry is a flatbuffer of its own, but what reading it took counts against the file.
    entry.buffer.charge(entry.position, allowed - buffer.allowance())?;
    Ok(attrs.ok().map(|attrs| Attr::Dict(Arc::new(attrs))))
}

fn short_text(bytes: &[u8]) -> Option<&str> {
    if bytes.len() > LONGEST_TEXT {
        return None;
    }
    // Versions are padded with zeros to a fixed length.
    let text = str::from_utf8(bytes).ok()?.trim_end_matches('\0');
    (!text.contains('\0')).then_some(text)
}
