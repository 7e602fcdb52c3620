//! The members of a zip archive, which may follow other bytes.

use std::io::{Cursor, Read};

use anyhow::{Result, ensure};
use bytes::Bytes;
use zip::{CompressionMethod, ZipArchive};

use crate::flatbuffer::Buffer;
use tensorscope_core::model::Attachment;
use tensorscope_core::tensor::alloc::format_bytes;

/// The most that the compressed members of one archive may expand to.
const MOST_EXPANDED: u64 = 256 << 20;
/// How the record that ends an archive begins, and its size.
const END_MARK: &[u8] = b"PK\x05\x06";
const END_SIZE: usize = 22;

pub fn is_at_end_of(bytes: &[u8]) -> bool {
    bytes[bytes.len().saturating_sub(END_SIZE)..].starts_with(END_MARK)
}

/// Appends each member to `members`; on damage, those before it stay. Only a compressed member is copied.
pub fn read(bytes: &Bytes, members: &mut Vec<Attachment>) -> Result<()> {
    let mut archive = ZipArchive::new(Cursor::new(&bytes[..]))?;
    let mut allowance = MOST_EXPANDED;
    for index in 0..archive.len() {
        let mut entry = archive.by_index(index)?;
        if entry.is_dir() {
            continue;
        }
        let name = String::from_utf8_lossy(entry.name_raw()).as_ref().into();
        let bytes = match (entry.compression(), entry.data_start()) {
            (CompressionMethod::Stored, Some(start)) => Buffer::new(bytes.clone()).slice(start, entry.size())?,
            _ => {
                let mut expanded = Vec::new();
                allowance -= (&mut entry).take(allowance).read_to_end(&mut expanded)? as u64;
                ensure!(allowance > 0, "they expand to more than {}", format_bytes(MOST_EXPANDED as f64));
                expanded.into()
            }
        };
        members.push(Attachment { name, bytes });
    }
    Ok(())
}
