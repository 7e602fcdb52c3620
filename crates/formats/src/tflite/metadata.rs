//! What a file says about itself: description, metadata entries, and the zip archive of files that may follow it.

use std::io::{Cursor, Read as _};
use std::sync::Arc;

use anyhow::{Result, ensure};
use bytes::Bytes;

use super::buffers::Buffers;
use super::schema::Decoder;
use super::table::{Buffer, Read, Table};
use super::{read_each, report};
use tensorscope_core::model::{Attachment, Attr, Diagnostic, Model};
use tensorscope_core::tensor::alloc::format_bytes;

// The slots of a `Model`, and of a metadata entry.
const VERSION: usize = 0;
const DESCRIPTION: usize = 3;
const ENTRIES: usize = 6;
const ENTRY_NAME: usize = 0;
const ENTRY_BUFFER: usize = 1;

/// The most that the compressed attachments of one model may expand to.
const MOST_EXPANDED: u64 = 256 << 20;
/// A longer metadata entry becomes an attachment.
const LONGEST_TEXT: usize = 1024;
/// How the record that ends an archive begins, and its size.
const ZIP_END: &[u8] = b"PK\x05\x06";
const ZIP_END_SIZE: usize = 22;

pub fn read(buffers: &Buffers, root: Table, model: &mut Model) {
    if let Err(damage) = read_description(root, model) {
        model.diagnostics.push(report("the description", &damage));
    }
    let entries = read_each("metadata entry", root.tables(ENTRIES), model, |entry| {
        let (name, bytes) = (entry.string(ENTRY_NAME)?, buffers.bytes(entry.number(ENTRY_BUFFER)?)?);
        Ok((describe(&name, &bytes, entry)?, name, bytes))
    });
    for (described, name, bytes) in entries.into_iter().flatten() {
        match described {
            Some(attr) => model.metadata.push(name, attr),
            None => model.attachments.push(Attachment { name: name.into(), bytes }),
        }
    }
    if let Err(error) = read_archive(root.buffer.bytes(), &mut model.attachments) {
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
        _ => {
            let text = Some(bytes).filter(|bytes| bytes.len() <= LONGEST_TEXT).and_then(|b| str::from_utf8(b).ok());
            let text = text.map(|text| text.trim_end_matches('\0'));
            return Ok(text.filter(|text| !text.contains('\0')).map(Attr::string));
        }
    };
    let buffer = Buffer::new(bytes.clone());
    let allowed = buffer.allowance();
    let attrs = buffer.root().and_then(|root| Decoder { subgraph_names: &[] }.table(root, schema));
    // The entry is a flatbuffer of its own, but what reading it took counts against the file.
    entry.buffer.charge(entry.position, allowed - buffer.allowance())?;
    Ok(attrs.ok().map(|attrs| Attr::Dict(Arc::new(attrs))))
}

fn read_archive(bytes: &Bytes, attachments: &mut Vec<Attachment>) -> Result<()> {
    if !bytes[bytes.len().saturating_sub(ZIP_END_SIZE)..].starts_with(ZIP_END) {
        return Ok(());
    }
    let mut archive = zip::ZipArchive::new(Cursor::new(&bytes[..]))?;
    let mut allowance = MOST_EXPANDED;
    for index in 0..archive.len() {
        let mut entry = archive.by_index(index)?;
        let name = String::from_utf8_lossy(entry.name_raw()).as_ref().into();
        let bytes = match entry.data_start().filter(|_| entry.compression() == zip::CompressionMethod::Stored) {
            Some(start) => Buffer::new(bytes.clone()).slice(start, entry.size())?,
            None => {
                let mut expanded = Vec::new();
                allowance -= (&mut entry).take(allowance).read_to_end(&mut expanded)? as u64;
                ensure!(allowance > 0, "they expand to more than {}", format_bytes(MOST_EXPANDED as f64));
                expanded.into()
            }
        };
        attachments.push(Attachment { name, bytes });
    }
    Ok(())
}
