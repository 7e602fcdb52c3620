//! The text of a model, and places in it.

use std::sync::OnceLock;

use bytes::Bytes;

/// A range of bytes in the source text or the binary file. Empty if the place is unknown.
#[derive(Clone, Copy, Default, PartialEq, Eq, Debug)]
pub struct Span {
    pub start: usize,
    pub end: usize,
}

/// Mostly UTF-8, though comments and string literals may hold any bytes.
pub struct SourceText {
    bytes: Bytes,
    line_starts: OnceLock<Vec<usize>>,
}

impl SourceText {
    pub fn new(bytes: Bytes) -> SourceText {
        SourceText { bytes, line_starts: OnceLock::new() }
    }

    pub fn bytes(&self) -> &Bytes {
        &self.bytes
    }

    /// The offset of each line. The first call reads the whole text.
    pub fn line_starts(&self) -> &[usize] {
        self.line_starts.get_or_init(|| {
            let after_newlines = memchr::memchr_iter(b'\n', &self.bytes).map(|newline| newline + 1);
            std::iter::once(0).chain(after_newlines).collect()
        })
    }

    /// The line and the column in bytes, both counted from 1.
    pub fn line_and_column(&self, offset: usize) -> (usize, usize) {
        let starts = self.line_starts();
        let line = starts.partition_point(|&start| start <= offset);
        (line, offset - starts[line - 1] + 1)
    }
}
