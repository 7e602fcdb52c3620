//! Telling MLIR from other text, and dividing a split file or a pass dump into its chunks.

use std::ops::Range;

use memchr::memmem;

use super::cursor::{Cursor, to_name};
use tensorscope_core::model::Name;

const SPLIT_MARKER: &[u8] = b"// -----";
const DUMP_BANNER: &[u8] = b"IR Dump ";
/// How far to look for MLIR below a first line that is not: a log's preamble, or damage.
const SEARCHED_BYTES: usize = 1 << 16;

pub struct Chunk {
    /// The pass that a dump's banner names, or nothing.
    pub label: Name,
    pub range: Range<usize>,
    /// It precedes a dump's first banner, where a tool's own messages go.
    pub is_preamble: bool,
}

impl Chunk {
    pub fn whole(text: &[u8]) -> Chunk {
        Chunk { label: Name::default(), range: 0..text.len(), is_preamble: false }
    }
}

/// Whether the very first token is MLIR's.
pub fn begins_like(bytes: &[u8]) -> bool {
    let mut first = Cursor::new(bytes, 0);
    if first.at_end() {
        return bytes.trim_ascii_start().starts_with(b"//");
    }
    if starts_mlir(first) || first.at_definition() {
        return true;
    }
    let is_dialect_operation = first.word().is_some_and(|word| word.contains('.'));
    is_dialect_operation && first.rest().iter().take_while(|&&byte| byte != b'\n').any(|byte| b"@%{".contains(byte))
}

/// Whether the text begins like MLIR, or has a line of it near its beginning.
pub fn looks_like(bytes: &[u8]) -> bool {
    if begins_like(bytes) {
        return true;
    }
    let head = &bytes[..bytes.len().min(SEARCHED_BYTES)];
    let is_markup = head.trim_ascii_start().starts_with(b"<");
    let mut lines = head.split(|&byte| byte == b'\n').take_while(|line| is_text(line));
    !is_markup && lines.any(|line| dump_label(line).is_some() || starts_mlir(Cursor::new(line, 0)))
}

fn is_text(line: &[u8]) -> bool {
    line.iter().all(|&byte| byte >= b' ' || byte.is_ascii_whitespace())
}

/// Whether a banner's frame may hold this byte.
fn is_decoration(byte: &u8) -> bool {
    b"/-* \t\r".contains(byte)
}

fn starts_mlir(mut cursor: Cursor) -> bool {
    if cursor.at_named_results() || cursor.at_generic_operation() {
        return true;
    }
    match cursor.word() {
        Some("func.func" | "builtin.module") => true,
        Some("module") => b"{@".contains(&cursor.peek()) || cursor.eat_word("attributes"),
        Some("func" | "cfgfunc" | "mlfunc" | "extfunc") => cursor.peek() == b'@' || cursor.eat_word("private"),
        _ => false,
    }
}

/// `After Canonicalizer (canonicalize)`, if the line is a dump's banner.
fn dump_label(line: &[u8]) -> Option<Name> {
    let (decoration, label) = line.split_at(memmem::find(line, DUMP_BANNER)?);

    let is_banner = decoration.iter().all(is_decoration) && decoration.iter().any(|byte| b"-*".contains(byte));
    let end = label.iter().rposition(|byte| !is_decoration(byte))? + 1;
    is_banner.then(|| to_name(label.get(DUMP_BANNER.len()..end).unwrap_or_default()))
}

/// The lines that hold `needle`, each once.
fn lines_with(text: &[u8], needle: &[u8]) -> Vec<Range<usize>> {
    let finder = memmem::Finder::new(needle);
    let mut lines = Vec::new();
    let mut from = 0;
    while let Some(found) = finder.find(&text[from..]).map(|offset| from + offset) {
        let start = memchr::memrchr(b'\n', &text[..found]).map_or(0, |newline| newline + 1);
        from = memchr::memchr(b'\n', &text[found..]).map_or(text.len(), |length| found + length);
        lines.push(start..from);
    }
    lines
}

pub fn split(text: &[u8]) -> Vec<Chunk> {
    let markers = lines_with(text, SPLIT_MARKER).into_iter();
    let markers = markers.filter(|line| text[line.clone()].trim_ascii() == SPLIT_MARKER).map(|line| (line, None));
    let banners = lines_with(text, DUMP_BANNER).into_iter();
    let banners = banners.filter_map(|line| Some((line.clone(), Some(dump_label(&text[line])?))));
    let mut dividers: Vec<(Range<usize>, Option<Name>)> = markers.chain(banners).collect();
    dividers.sort_by_key(|(line, _)| line.start);

    let mut chunks = Vec::new();
    let is_preamble = dividers.first().is_some_and(|(line, label)| label.is_some() && !looks_like(&text[..line.start]));
    let mut open = Chunk { is_preamble, ..Chunk::whole(text) };
    for (line, label) in dividers {
        open.range.end = line.start;
        let next = Chunk { label: label.unwrap_or_default(), range: line.end..text.len(), is_preamble: false };
        chunks.push(std::mem::replace(&mut open, next));
    }
    chunks.push(open);
    chunks
}
