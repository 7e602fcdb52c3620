//! A tolerant parser of the text format. Guided by a schema, it turns text into wire bytes.
//!
//! It always gives well-formed bytes, and reports what it had to leave out. A node that lost anything is marked.

mod pieces;
mod recovery;

#[cfg(test)]
mod tests;

use std::ops::Range;

use anyhow::{Result, bail};
use bytes::Bytes;

use super::lexer::{self, Lexer};
use super::schema::{self, Field, Kind, Message};
use super::{data_type, wire};
use crate::job::{Cancelled, Job};
use crate::model::{Diagnostic, Diagnostics, SourceText, Span};

/// Messages nested deeper than this are skipped. It stays below the limit of the binary decoder.
const DEEPEST_NESTING: usize = 64;
/// A `tensor_content` whose text is at least this long is unescaped only when someone looks at it.
const SHORTEST_DEFERRED: usize = 4096;
const BYTES_BETWEEN_PROGRESS_REPORTS: usize = 1 << 20;
const PIECE_LENGTH: usize = 2 << 20;
const PLACE_FIELD: u32 = 1000;
const DEFERRED_FIELD: u32 = 1001;

/// What the parser knows of a node beyond its fields. It travels in the node's `place` field.
pub struct Place {
    pub span: Span,
    pub damaged: bool,
}

impl Place {
    /// The flag comes last, so that it can be raised after the node has closed.
    fn write(&self, out: &mut Vec<u8>) {
        let body = wire::begin_delimited(out, PLACE_FIELD);
        out.extend_from_slice([self.span.start, self.span.end].map(usize::to_ne_bytes).as_flattened());
        out.push(self.damaged.into());
        wire::end_delimited(out, body);
    }

    #[inline]
    pub fn read(bytes: &[u8]) -> Option<Place> {
        let (&[start, end], &[damaged]) = bytes.as_chunks() else { return None };
        let span = Span { start: usize::from_ne_bytes(start), end: usize::from_ne_bytes(end) };
        Some(Place { span, damaged: damaged != 0 })
    }
}

/// The wire bytes of the `root` message that `text` spells. Long tensors stay in `text`; see `undefer`.
pub fn transcode(
    root: &'static Message,
    text: &[u8],
    diagnostics: &mut Diagnostics,
    job: &Job,
) -> Result<Bytes, Cancelled> {
    let cuts = if root.is(&schema::GRAPH_DEF) { pieces::cuts(text, PIECE_LENGTH) } else { Vec::new() };
    transcode_pieces(root, text, cuts, diagnostics, job)
}

fn transcode_pieces(
    root: &'static Message,
    text: &[u8],
    cuts: Vec<usize>,
    diagnostics: &mut Diagnostics,
    job: &Job,
) -> Result<Bytes, Cancelled> {
    let (mut out, done) = pieces::transcode_flawless(root, text, cuts, job)?;
    transcode_range(root, text, done..text.len(), &mut out, diagnostics, &|at| job.advance(at, text.len()))?;
    Ok(out.into())
}

/// Appends the fields that `range` spells to `out`. `advance` hears of each new offset now and then.
fn transcode_range(
    root: &'static Message,
    text: &[u8],
    range: Range<usize>,
    out: &mut Vec<u8>,
    diagnostics: &mut Diagnostics,
    advance: &dyn Fn(usize) -> Result<(), Cancelled>,
) -> Result<(), Cancelled> {
    let mut parser = Parser {
        lexer: Lexer { text: &text[..range.end], at: range.start },
        out: std::mem::take(out),

        frame: Frame::new(root, 0, 0),
        outer: Vec::new(),
        diagnostics,
        last_closed: None,
        error_end: None,
        unbalanced: false,
    };
    parser.run(advance)?;
    *out = parser.out;
    Ok(())
}

/// Decodes a short text that must be flawless, such as one that was typed.
pub fn parse<M: prost::Message + Default>(root: &'static Message, text: &Bytes) -> Result<M> {
    let mut diagnostics = Diagnostics::default();
    let wire = transcode(root, text, &mut diagnostics, &Job::default())?;
    if let Some(first) = diagnostics.iter().next() {
        let (line, column) = SourceText::new(text.clone()).line_and_column(first.offset.unwrap_or_default());
        bail!("line {line}, column {column}: {}", first.message);
    }
    Ok(M::decode(wire)?)
}

/// The bytes that a deferred run of string literals stands for.
pub fn undefer(literals: &[u8], expected_length: usize) -> Result<Vec<u8>> {
    let mut bytes = crate::tensor::alloc::with_capacity(expected_length.min(literals.len()))?;
    Lexer::new(literals).string(&mut bytes)?;
    Ok(bytes)
}

/// The names in `text` that are followed by `:`, `{` or `<`, each with its offset, whatever their nesting.
pub fn field_names(text: &[u8]) -> impl Iterator<Item = (usize, &[u8])> {
    let mut lexer = Lexer::new(text);
    std::iter::from_fn(move || {
        loop {
            if !lexer::is_in_word(lexer.peek()?) {
                lexer.skip_literal_or_byte();
                continue;
            }
            let start = lexer.at;
            let word = lexer.word();
            if matches!(lexer.peek(), Some(b':' | b'{' | b'<')) {
                return Some((start, word));
            }
        }
    })
}

/// The offset of the first thing in `text` that is neither blank nor a comment.
pub fn first_token(text: &[u8]) -> usize {
    let mut lexer = Lexer::new(text);
    lexer.peek();
    lexer.at
}

/// A message that is open.
#[derive(Clone, Copy)]
struct Frame {
    message: &'static Message,
    /// Where its content begins in the output.
    body: usize,
    /// Where its field's name begins in the text.
    start: usize,
    /// A bit for each field number that was given.
    seen: u32,
    /// The field whose `[...]` of messages is open.
    list: Option<&'static Field>,
    damaged: bool,
}

impl Frame {
    fn new(message: &'static Message, body: usize, start: usize) -> Frame {
        Frame { message, body, start, seen: 0, list: None, damaged: false }
    }

    fn is_node(&self) -> bool {
        self.message.is(&schema::NODE_DEF)
    }
}

struct Parser<'a> {
    lexer: Lexer<'a>,
    out: Vec<u8>,

    frame: Frame,
    /// The messages around `frame`, outermost first.
    outer: Vec<Frame>,
    diagnostics: &'a mut Diagnostics,
    /// The message that closed last, and the length of the output at that time.
    last_closed: Option<(&'static Message, usize)>,
    /// Where the last stretch of stray text ended, so that one that goes on is reported once.
    error_end: Option<usize>,
    /// Skipping a message has run into the end of the text before.
    unbalanced: bool,
}

impl Parser<'_> {
    fn run(&mut self, advance: &dyn Fn(usize) -> Result<(), Cancelled>) -> Result<(), Cancelled> {
        let mut next_report = 0;
        while let Some(byte) = self.lexer.peek() {
            let start = self.lexer.at;
            match (byte, self.frame.list) {
                (b'a'..=b'z' | b'A'..=b'Z' | b'0'..=b'9' | b'_', _) => self.field(),
                (b'}' | b'>', _) if !self.outer.is_empty() => {
                    self.lexer.at += 1;
                    self.close(self.lexer.at);
                }
                (b',' | b';', _) => self.lexer.at += 1,
                (b'{' | b'<', Some(field)) => self.open(field, start),
                (b']', Some(_)) => {
                    self.lexer.at += 1;
                    self.frame.list = None;
                }
                (b'[', None) => self.bracketed_field(),
                _ => self.stray_text(start),
            }
            if start >= next_report {
                advance(start)?;
                next_report = start + BYTES_BETWEEN_PROGRESS_REPORTS;
            }
        }
        let end = self.lexer.at;
        if !self.outer.is_empty() {
            self.error(end, format!("the text is cut off: it ends inside {}", self.frame.message.name));
        }
        while !self.outer.is_empty() {
            self.close(end);
        }
        if self.frame.is_node() {
            Place { span: Span { start: 0, end }, damaged: self.frame.damaged }.write(&mut self.out);
        }
        Ok(())
    }

    #[inline]
    fn field(&mut self) {
        let start = self.lexer.at;
        let name = self.lexer.word();
        if !self.lexer.eat(b':') && !matches!(self.lexer.peek(), Some(b'{' | b'<' | b'[')) {
            return self.stray_text(start);
        }
        let Some(field) = self.frame.message.field_named(name).or_else(|| self.misplaced_field(name, start)) else {
            return self.skip_value();
        };
        let bit = 1 << (field.number % u32::BITS);
        if self.frame.seen & bit != 0 && !field.repeated {
            self.repeated_field(field, start);
        }
        self.frame.seen |= bit;
        match (field.kind, self.lexer.peek()) {
            (Kind::Unread, _) => self.skip_value(),
            (Kind::Message(_), Some(b'{' | b'<')) => self.open(field, start),
            (Kind::Message(_), Some(b'[')) => {
                self.lexer.at += 1;
                self.frame.list = Some(field);
            }
            (_, Some(b'[')) => self.scalar_list(field),
            _ => self.scalar(field),
        }
    }

    /// Enters the message whose brace comes next.
    #[inline]
    fn open(&mut self, field: &'static Field, start: usize) {
        if let Kind::Message(message) = field.kind {
            self.lexer.at += 1;
            self.enter(message, field.number, start);
        }
    }

    #[inline]
    fn enter(&mut self, message: &'static Message, number: u32, start: usize) {
        if self.outer.len() >= DEEPEST_NESTING {
            self.error(start, format!("messages are nested more than {DEEPEST_NESTING} deep"));
            return self.skip_message();
        }
        self.outer.push(self.frame);
        self.frame = Frame::new(message, wire::begin_delimited(&mut self.out, number), start);
    }

    #[inline]
    fn close(&mut self, end: usize) {
        let Some(parent) = self.outer.pop() else { return };
        let closed = std::mem::replace(&mut self.frame, parent);
        if closed.is_node() {
            Place { span: Span { start: closed.start, end }, damaged: closed.damaged }.write(&mut self.out);
        }
        wire::end_delimited(&mut self.out, closed.body);
        self.last_closed = Some((closed.message, self.out.len()));
    }

    /// An extension, or the `[type.googleapis.com/tensorflow.Name] { ... }` form of an `Any`.
    fn bracketed_field(&mut self) {
        let start = self.lexer.at;
        let rest = &self.lexer.text[start + 1..];
        let length = rest.iter().take_while(|&&byte| lexer::is_in_word(byte) || byte == b'/').count();
        if rest.get(length) != Some(&b']') {
            return self.stray_text(start);
        }
        let name = &rest[..length];
        self.lexer.at += length + 2;
        self.lexer.eat(b':');
        let message = name.rsplit(|&byte| byte == b'.').next().and_then(Message::named);
        match message {
            _ if !self.frame.message.is(&schema::ANY) => self.unknown_field(name, start),
            Some(message) if matches!(self.lexer.peek(), Some(b'{' | b'<')) => {
                let body = wire::begin_delimited(&mut self.out, 1);
                self.out.extend_from_slice(name);
                wire::end_delimited(&mut self.out, body);
                self.lexer.at += 1;
                return self.enter(message, 2, start);
            }
            _ => {}
        }
        self.skip_value();
    }

    fn scalar_list(&mut self, field: &'static Field) {
        self.lexer.at += 1;
        while !self.lexer.eat(b']') {
            self.scalar(field);
            if !self.lexer.eat(b',') && self.lexer.peek() != Some(b']') {
                return self.error(self.lexer.at, format!("expected , or ] in the list of {}", field.name));
            }
        }
    }

    #[inline]
    fn scalar(&mut self, field: &'static Field) {
        let next = self.lexer.peek();
        let start = self.lexer.at;
        let written = match (field.kind, next) {
            (Kind::Bytes, Some(b'"' | b'\'')) => return self.string(field),
            (Kind::Bytes | Kind::Message(_), _) => None,
            _ => self.number(field),
        };
        if written.is_none() {
            self.lexer.at = start;
            self.bad_value(field);
        }
    }

    #[inline]
    fn string(&mut self, field: &'static Field) {
        let start = self.lexer.at;
        if field.name == "tensor_content" && self.defer() {
            return;
        }
        let body = wire::begin_delimited(&mut self.out, field.number);
        let outcome = self.lexer.string(&mut self.out);
        wire::end_delimited(&mut self.out, body);
        if let Err(error) = outcome {
            self.error(start, error.to_string());
        }
    }

    /// Notes where a long string lies instead of unescaping it.
    fn defer(&mut self) -> bool {
        let mut ahead = self.lexer;
        if !ahead.skip_string() || ahead.at - self.lexer.at < SHORTEST_DEFERRED {
            return false;
        }
        for offset in [self.lexer.at, ahead.at] {
            wire::put_tag(&mut self.out, DEFERRED_FIELD, wire::VARINT);
            wire::put_varint(&mut self.out, offset as u64);
        }
        self.lexer = ahead;
        true
    }

    /// Writes a number, boolean or type, unless the next word is none that `field` can hold.
    fn number(&mut self, field: &'static Field) -> Option<()> {
        let start = self.lexer.at;
        let negative = self.lexer.eat(b'-');
        self.lexer.peek();
        let word = self.lexer.word();
        let number = lexer::Number { negative, word };
        let (wire_type, bits) = match field.kind {
            Kind::Float => (wire::FIXED32, (number.real()? as f32).to_bits().into()),
            Kind::Double => (wire::FIXED64, number.real()?.to_bits()),
            Kind::Fixed32 => (wire::FIXED32, number.integer(0, u32::MAX.into())?),
            Kind::Fixed64 => (wire::FIXED64, number.integer(0, u64::MAX)?),
            Kind::DataType if word.starts_with(b"DT_") && !negative => {
                let number = data_type::number(word).unwrap_or_else(|| {
                    self.mark_damaged();
                    let message = format!("the element type {} is unknown", recovery::excerpt(word));
                    self.diagnostics.push(Diagnostic::warning(message).at(start));
                    0
                });
                (wire::VARINT, number as u64)
            }
            Kind::Int32 | Kind::DataType => (wire::VARINT, number.integer(i32::MIN.into(), i32::MAX as u64)?),
            Kind::Int64 => (wire::VARINT, number.integer(i64::MIN, i64::MAX as u64)?),
            Kind::Uint32 => (wire::VARINT, number.integer(0, u32::MAX.into())?),
            Kind::Uint64 => (wire::VARINT, number.integer(0, u64::MAX)?),
            Kind::Bool if !negative && matches!(word, b"true" | b"True" | b"t" | b"1") => (wire::VARINT, 1),
            Kind::Bool if !negative && matches!(word, b"false" | b"False" | b"f" | b"0") => (wire::VARINT, 0),
            _ => return None,
        };
        wire::put_tag(&mut self.out, field.number, wire_type);
        match wire_type {
            wire::FIXED32 => self.out.extend_from_slice(&(bits as u32).to_le_bytes()),
            wire::FIXED64 => self.out.extend_from_slice(&bits.to_le_bytes()),
            _ => wire::put_varint(&mut self.out, bits),
        }
        Some(())
    }
}
