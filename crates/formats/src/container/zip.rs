//! The members of a zip archive, which may follow other bytes.

use std::io::{Cursor, Read};

use anyhow::{Result, ensure};
use bytes::Bytes;
use zip::{CompressionMethod, ZipArchive};

use crate::flatbuffer::Buffer;
use tensorscope_core::model::Attachment;
use tensorscope_core::tensor::alloc::format_bytes;

/// The most that the compressed members of one file may expand to.
pub const MOST_EXPANDED: u64 = 256 << 20;
/// How the record that ends an archive begins, and its size.
const END_MARK: &[u8] = b"PK\x05\x06";
const END_SIZE: usize = 22;

const MEMBER_MARK: &[u8] = b"PK\x03\x04";
/// A bundle has zeros before its archive, which align the first member.
const MOST_PADDING: usize = 8;

pub fn begins(bytes: &[u8]) -> bool {
    let padding = bytes.iter().take(MOST_PADDING).take_while(|&&byte| byte == 0).count();
    bytes[padding..].starts_with(MEMBER_MARK)
}

/// Whether the first bytes of some member pass `test`.
pub fn any_member_begins(bytes: &[u8], test: impl Fn(&[u8]) -> bool) -> bool {
    const HEAD_LENGTH: u64 = 16;
    let Ok(mut archive) = ZipArchive::new(Cursor::new(bytes)) else { return false };
    (0..archive.len()).any(|index| {
        let mut head = Vec::new();
        let is_read = archive.by_index(index).is_ok_and(|entry| entry.take(HEAD_LENGTH).read_to_end(&mut head).is_ok());
        is_read && test(&head)
    })
}

pub fn is_at_end_of(bytes: &[u8]) -> bool {
    bytes[bytes.len().saturating_sub(END_SIZE)..].starts_with(END_MARK)
}

/// Appends each member to `members`; on damage, those before it stay. Only a compressed member is copied, and
/// counts against `allowance`.
pub fn read(bytes: &Bytes, members: &mut Vec<Attachment>, allowance: &mut u64) -> Result<()> {
    let mut archive = ZipArchive::new(Cursor::new(&bytes[..]))?;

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
                *allowance -= (&mut entry).take(*allowance).read_to_end(&mut expanded)? as u64;
                ensure!(*allowance > 0, "they expand to more than {}", format_bytes(MOST_EXPANDED as f64));
                expanded.into()
            }
        };
        members.push(Attachment { name, bytes });
    }
    Ok(())
}
