//! What a file says about itself: description, metadata entries, and the zip archive of files that may follow it.

use std::io::{Cursor, Read as _};
use std::sync::Arc;

use anyhow::{Result, ensure};
use bytes::Bytes;

use super::schema::Decoder;
use super::table::{Buffer, Read, Table};
use super::{File, report};
use crate::model::{Attachment, Attr, Diagnostic, Model};
use crate::tensor::alloc::format_bytes;

/// The most that the compressed attachments of one model may expand to.
const MOST_EXPANDED: u64 = 256 << 20;
/// A longer metadata entry becomes an attachment.
const LONGEST_TEXT: usize = 1024;
const ZIP_END: &[u8] = b"PK\x05\x06";
const ZIP_END_SIZE: usize = 22;

pub fn read(file: &File, root: Table, model: &mut Model) {
    if let Err(damage) = read_entries(file, root, model) {
        model.diagnostics.push(report("the metadata", &damage));
    }
    if let Err(error) = read_archive(root.buffer.bytes(), &mut model.attachments) {
        model.diagnostics.push(Diagnostic::error(format!("the attached files cannot be read: {error:#}")));
    }
}

fn read_entries(file: &File, root: Table, model: &mut Model) -> Read<()> {
    model.metadata.push("version", Attr::Int(root.number::<u32>(0)?.into()));
    let description = root.string(3)?;
    if !description.is_empty() {
        model.metadata.push("description", Attr::string(&description));
    }
    for entry in root.tables(6)?.iter() {
        let entry = entry?;
        let (name, bytes) = (entry.string(0)?, file.buffer_bytes(entry.number(1)?)?);
        match describe(&name, &bytes, entry)? {
            Some(attr) => model.metadata.push(name, attr),
            None => model.attachments.push(Attachment { name: name.into(), bytes }),
        }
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
