//! The sorted table that indexes a checkpoint: LevelDB's format of prefix-compressed, checksummed blocks.

use anyhow::{Context, Result, bail, ensure};
use bytes::Bytes;

use tensorscope_core::protobuf::wire::{put_varint, take, take_varint};

pub const MAGIC: [u8; 8] = 0xdb47_7524_8b80_fb57u64.to_le_bytes();
const FOOTER_LENGTH: usize = 48;
/// Snappy cannot expand by more than this, and shared prefixes may not either.
const GREATEST_EXPANSION: usize = 64;

/// A CRC-32C as it is stored: scrambled, so that data which holds checksums can be checksummed again.
pub fn masked(crc: u32) -> u32 {
    crc.rotate_right(15).wrapping_add(0xa282_ead8)
}

/// Appends each key and value to `entries`. On damage, those before it stay.
pub fn read(file: &Bytes, entries: &mut Vec<(Vec<u8>, Bytes)>) -> Result<()> {
    ensure!(file.len() >= FOOTER_LENGTH && file.ends_with(&MAGIC), "it is cut off, or is no checkpoint index");
    let mut footer = &file[file.len() - FOOTER_LENGTH..];
    take_place(&mut footer)?;
    let mut blocks = Vec::new();
    read_block(file, take_place(&mut footer)?, &mut blocks)?;
    let mut end = 0;
    for (_, place) in blocks {
        let (offset, length) = take_place(&mut &place[..])?;
        ensure!(offset >= end, "the block at byte {offset} overlaps the one before it");
        end = offset.saturating_add(length);
        read_block(file, (offset, length), entries)?;
    }
    Ok(())
}

/// The offset and the length of a block.
fn take_place(bytes: &mut &[u8]) -> Result<(u64, u64)> {
    take_varint(bytes).zip(take_varint(bytes)).context("the place of a block is damaged")
}

fn read_block(file: &Bytes, (offset, length): (u64, u64), entries: &mut Vec<(Vec<u8>, Bytes)>) -> Result<()> {
    let mut rest = &file[..];
    let parts =
        take(&mut rest, offset).and_then(|_| Some((take(&mut rest, length.checked_add(1)?)?, rest.first_chunk()?)));
    let (checked, checksum) = parts.with_context(|| format!("the block at byte {offset} lies outside the file"))?;
    ensure!(
        masked(crc32c::crc32c(checked)) == u32::from_le_bytes(*checksum),
        "the block at byte {offset} fails its checksum"
    );
    let block = match checked {
        [plain @ .., 0] => file.slice_ref(plain),
        [packed @ .., 1] if snap::raw::decompress_len(packed)? / GREATEST_EXPANSION <= packed.len() => {
            snap::raw::Decoder::new().decompress_vec(packed)?.into()
        }
        _ => bail!("the block at byte {offset} is compressed in an unknown way"),
    };
    block_entries(&block, entries).with_context(|| format!("the block at byte {offset} is damaged"))
}

fn block_entries(block: &Bytes, entries: &mut Vec<(Vec<u8>, Bytes)>) -> Option<()> {
    let (rest, restarts) = block.split_last_chunk()?;
    let mut rest = rest.get(..rest.len().checked_sub((u32::from_le_bytes(*restarts) as usize).checked_mul(4)?)?)?;
    let mut key = Vec::new();
    let mut allowance = block.len() * GREATEST_EXPANSION;
    while !rest.is_empty() {
        // A key begins with `shared` bytes of the key before it.
        let shared = take_varint(&mut rest)?;
        let own = take_varint(&mut rest)?;
        let value_length = take_varint(&mut rest)?;
        key.truncate(usize::try_from(shared).ok().filter(|&shared| shared <= key.len())?);
        key.extend_from_slice(take(&mut rest, own)?);
        allowance = allowance.checked_sub(key.len())?;
        entries.push((key.clone(), block.slice_ref(take(&mut rest, value_length)?)));
    }
    Some(())
}

/// A whole table around one uncompressed block, for tests and the fuzzer.
pub fn with_one_block(block: &[u8]) -> Vec<u8> {
    let mut file = Vec::new();
    let place = append_block(&mut file, block);
    let index = [&[0, 0, place.len() as u8], &place[..], &[0; 4]].concat();
    let mut footer = append_block(&mut file, &index).repeat(2);
    footer.resize(FOOTER_LENGTH - MAGIC.len(), 0);
    [&file, &footer, &MAGIC[..]].concat()
}

/// Gives the encoded place of the block.
fn append_block(file: &mut Vec<u8>, block: &[u8]) -> Vec<u8> {
    let start = file.len();
    file.extend(block.iter().chain(&[0]));
    file.extend(masked(crc32c::crc32c(&file[start..])).to_le_bytes());
    let mut place = Vec::new();
    put_varint(&mut place, start as u64);
    put_varint(&mut place, block.len() as u64);
    place
}
