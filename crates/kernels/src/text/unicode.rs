//! Between encoded text and code points.

use anyhow::{Context, Result, bail, ensure};
use bytes::Bytes;

use super::{generate, map, quoted};
use crate::array::Ragged;
use tensorscope_core::tensor::{Tensor, alloc};

#[derive(Clone, Copy, PartialEq)]
pub enum ByteOrder {
    Big,
    Little,
    /// A mark at the start of the text gives it, and is no character. Without one it is big-endian.
    Marked,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Encoding {
    Utf8,
    Utf16(ByteOrder),
    Utf32(ByteOrder),
    /// Each byte up to this one is its own code point: ASCII or Latin-1.
    Bytes {
        greatest: u8,
    },
}

#[derive(Clone, Copy, PartialEq)]
pub enum OnError {
    Fail,
    Replace,
    Skip,
}

/// What to do with what is no character.
#[derive(Clone, Copy)]
pub struct Repair {
    pub on_error: OnError,
    pub replacement: i32,
    /// Code points below the blank are replaced or skipped too. They fail only in `transcode`.
    pub controls_too: bool,
}

impl Encoding {
    /// Case and punctuation do not count.
    pub fn named(name: &str) -> Result<Encoding> {
        Ok(match name.to_ascii_lowercase().replace(['-', '_', ' '], "").as_str() {
            "utf8" => Encoding::Utf8,
            "utf16" => Encoding::Utf16(ByteOrder::Marked),
            "utf16be" => Encoding::Utf16(ByteOrder::Big),
            "utf16le" => Encoding::Utf16(ByteOrder::Little),
            "utf32" => Encoding::Utf32(ByteOrder::Marked),
            "utf32be" => Encoding::Utf32(ByteOrder::Big),
            "utf32le" => Encoding::Utf32(ByteOrder::Little),
            "ascii" | "usascii" => Encoding::Bytes { greatest: 0x7f },
            "latin1" | "iso88591" => Encoding::Bytes { greatest: 0xff },
            _ => bail!("the encoding {name:?} is not supported; UTF-8, UTF-16, UTF-32, ASCII and Latin-1 are"),
        })
    }

    /// The encoding that a byte order mark at the start of `text` settles, and the mark's length.
    fn by_mark(self, text: &[u8]) -> (Encoding, usize) {
        match (self, text) {
            (Encoding::Utf16(ByteOrder::Marked), [0xfe, 0xff, ..]) => (Encoding::Utf16(ByteOrder::Big), 2),
            (Encoding::Utf16(ByteOrder::Marked), [0xff, 0xfe, ..]) => (Encoding::Utf16(ByteOrder::Little), 2),
            (Encoding::Utf32(ByteOrder::Marked), [0, 0, 0xfe, 0xff, ..]) => (Encoding::Utf32(ByteOrder::Big), 4),
            (Encoding::Utf32(ByteOrder::Marked), [0xff, 0xfe, 0, 0, ..]) => (Encoding::Utf32(ByteOrder::Little), 4),
            _ => (self, 0),
        }
    }

    /// The first character of `text`, which is not empty, or `None` if it is malformed; and the bytes it takes.
    fn first(self, text: &[u8]) -> (Option<char>, usize) {
        let unit = |at: usize, size: usize, order: ByteOrder| {
            let bytes = text.get(at..at + size)?;
            let add = |unit: u32, &byte: &u8| unit << 8 | u32::from(byte);
            Some(if order == ByteOrder::Little { bytes.iter().rev().fold(0, add) } else { bytes.iter().fold(0, add) })
        };
        let (character, length) = match self {
            Encoding::Bytes { greatest } => ((text[0] <= greatest).then_some(char::from(text[0])), 1),
            Encoding::Utf32(order) => (unit(0, 4, order).and_then(char::from_u32), 4),
            Encoding::Utf16(order) => match (unit(0, 2, order), unit(2, 2, order)) {
                (Some(high @ 0xd800..0xdc00), Some(low @ 0xdc00..0xe000)) => {
                    (char::from_u32(0x10000 + ((high - 0xd800) << 10) + low - 0xdc00), 4)
                }
                (Some(0xd800..0xdc00), None) => (None, 4),
                (single, _) => (single.and_then(char::from_u32), 2),
            },
            Encoding::Utf8 => text[..text.len().min(4)].utf8_chunks().next().map_or((None, 1), |chunk| {
                let character = chunk.valid().chars().next();
                (character, character.map_or(chunk.invalid().len(), char::len_utf8))
            }),
        };
        (character, length.min(text.len()))
    }

    /// Passes each code point of `text`, with its offset, to `emit`.
    fn decode(self, text: &[u8], repair: Repair, emit: &mut dyn FnMut(i32, usize)) -> Result<()> {
        let (encoding, mark) = self.by_mark(text);
        let mut at = mark;
        while at < text.len() {
            let (character, length) = encoding.first(&text[at..]);
            // TensorFlow counts the mark as part of the first character.
            let offset = if at == mark { 0 } else { at };
            ensure!(
                character.is_some() || repair.on_error != OnError::Fail,
                "{} is malformed at byte {at}",
                quoted(text)
            );
            match character.filter(|&character| !(repair.controls_too && character < ' ')) {
                Some(character) => emit(character as i32, offset),
                None if repair.on_error == OnError::Skip => {}
                None => emit(repair.replacement, offset),
            }
            at += length;
        }
        Ok(())
    }

    fn encode(self, code_points: &[i32], repair: Repair) -> Result<Bytes> {
        let mut out = Vec::new();
        for &code in code_points {
            let character = match (char::from_u32(code as u32), repair.on_error) {
                (Some(character), _) => character,
                (None, OnError::Skip) => continue,
                (None, OnError::Fail) => bail!("{code} is not a Unicode character"),
                (None, OnError::Replace) => {
                    char::from_u32(repair.replacement as u32).context("the replacement is no character")?
                }
            };
            match self {
                Encoding::Utf8 => out.extend(character.encode_utf8(&mut [0; 4]).bytes()),
                Encoding::Utf16(ByteOrder::Big) => {
                    out.extend(character.encode_utf16(&mut [0; 2]).iter().flat_map(|unit| unit.to_be_bytes()));
                }
                Encoding::Utf32(ByteOrder::Big) => out.extend(u32::from(character).to_be_bytes()),
                _ => bail!("text can be written only as UTF-8, UTF-16-BE or UTF-32-BE"),
            }
        }
        Ok(out.into())
    }
}

/// A row of code points for each string, and the byte offset of each within its string.
pub fn decode_text(input: &Tensor, encoding: Encoding, repair: Repair) -> Result<(Ragged, Tensor)> {
    alloc::check(input.memory_size(), size_of::<i32>() + size_of::<i64>())?;
    let mut codes = Vec::new();
    let mut offsets = Vec::new();
    let mut splits = vec![0];
    for text in input.strings()? {
        encoding.decode(text, repair, &mut |code, offset| {
            codes.push(code);
            offsets.push(offset as i64);
        })?;
        splits.push(codes.len());
    }
    Ok((Ragged::new(vec![splits], &Tensor::vector(codes))?, Tensor::vector(offsets)))
}

/// A string for each row of code points.
pub fn encode_text(rows: &Ragged, encoding: Encoding, repair: Repair) -> Result<Tensor> {
    let codes = rows.values.elements::<i32>()?;
    let splits = &rows.splits[0];
    generate(&[splits.len() - 1], &mut |row| encoding.encode(&codes[splits[row]..splits[row + 1]], repair))
}

pub fn transcode(input: &Tensor, from: Encoding, to: Encoding, repair: Repair) -> Result<Tensor> {
    // Control characters that are to fail must come through the decoding unchanged.
    let controls_fail = repair.controls_too && repair.on_error == OnError::Fail;
    let decoding = Repair { controls_too: repair.controls_too && !controls_fail, ..repair };
    map(input, &mut |text| {
        let mut codes = Vec::new();
        from.decode(text, decoding, &mut |code, _| codes.push(code))?;
        ensure!(
            !controls_fail || codes.iter().all(|&code| code >= ' ' as i32),
            "{} holds a control character",
            quoted(text)
        );
        to.encode(&codes, repair)
    })
}
