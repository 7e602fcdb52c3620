//! A tflite file as an array in C or C++, as `xxd -i` writes it and microcontroller projects keep it.

use super::Bundle;
use crate::{Container, tflite};
use tensorscope_core::model::{Attachment, Diagnostic, Name};
use tensorscope_core::protobuf::text::undefer;

/// The first model must begin this early, so that a large file of another kind is not searched to its end.
const SEARCHED_BYTES: usize = 1 << 20;

/// The models that the text spells, if there are any.
pub fn open(text: &[u8]) -> Option<Bundle> {
    let mut bundle = Bundle::default();
    let mut lexer = Lexer { text, at: 0, bad_string_end: 0 };
    let mut name: &[u8] = b"model";
    // What comes before the elements: `{`, `=`, or nothing in a file that is meant to be included between braces.
    let mut opener = None;
    while let Some(byte) = lexer.peek() {
        if bundle.models.is_empty() && lexer.at > SEARCHED_BYTES {
            return None;
        }
        let start = lexer.at;
        let bytes = lexer.elements();
        if tflite::looks_like(&bytes) {
            let part = Attachment { name: Name::from(String::from_utf8_lossy(name)), bytes: bytes.into() };
            bundle.losses.extend(lexer.premature_end(opener, &part.name));
            bundle.models.push((part.clone(), Container::default()));
            bundle.parts.push(part);
        } else if lexer.at == start {
            let word = lexer.word();
            if word.is_empty() {
                lexer.at += 1;
                opener = Some(byte);
            } else if lexer.peek() == Some(b'[') {
                name = word;
            }
        }
    }
    if bundle.models.is_empty() { None } else { Some(bundle) }
}

struct Lexer<'a> {
    text: &'a [u8],
    at: usize,
    /// Where the last string that could not be read stops. The quotes within it begin no string.
    bad_string_end: usize,
}

impl<'a> Lexer<'a> {
    fn rest(&self) -> &'a [u8] {
        &self.text[self.at..]
    }

    fn skip_past(&mut self, end: &[u8]) {
        self.at += memchr::memmem::find(self.rest(), end).map_or(self.rest().len(), |found| found + end.len());
    }

    /// Moves past blanks, comments and the preprocessor's lines, and gives the first byte of the next token.
    fn peek(&mut self) -> Option<u8> {
        loop {
            match self.rest() {
                [b'/', b'*', ..] => self.skip_past(b"*/"),
                [b'/', b'/', ..] | [b'#', ..] => self.skip_past(b"\n"),
                [byte, ..] if byte.is_ascii_whitespace() || *byte == b'\\' => self.at += 1,
                rest => return rest.first().copied(),
            }
        }
    }

    fn word(&mut self) -> &'a [u8] {
        let rest = self.rest();
        let length = rest.iter().take_while(|&&byte| byte.is_ascii_alphanumeric() || byte == b'_').count();
        self.at += length;
        &rest[..length]
    }

    /// The bytes that the numbers and strings from here on spell. It stops before anything else.
    fn elements(&mut self) -> Vec<u8> {
        let mut bytes = Vec::new();
        while let Some(first) = self.peek() {
            let start = self.at;
            let is_read = match first {
                b',' => {
                    self.at += 1;
                    true
                }
                b'"' => self.string().map(|string| bytes.extend(string)).is_some(),
                _ => self.byte().map(|byte| bytes.push(byte)).is_some(),
            };
            if !is_read {
                self.at = start;
                break;
            }
        }
        bytes
    }

    /// An integer that fits a signed or an unsigned byte.
    fn byte(&mut self) -> Option<u8> {
        let is_negative = self.rest().starts_with(b"-");
        if is_negative {
            self.at += 1;
        }
        let word = str::from_utf8(self.word()).ok()?.trim_end_matches(['u', 'U']);
        let (digits, radix) = match word.as_bytes() {
            [b'0', b'x' | b'X', ..] => (&word[2..], 16),
            [b'0', _, ..] => (word, 8),
            _ => (word, 10),
        };
        let magnitude = u8::from_str_radix(digits, radix).ok()?;
        Some(if is_negative { magnitude.wrapping_neg() } else { magnitude })
    }

    fn string(&mut self) -> Option<Vec<u8>> {
        if self.at < self.bad_string_end {
            return None;
        }
        let rest = self.rest();
        let mut length = 1;
        while let Some(&byte) = rest.get(length).filter(|byte| !matches!(byte, b'"' | b'\n')) {
            length += if byte == b'\\' { 2 } else { 1 };
        }
        // Protocol buffers take their escapes from C.
        if rest.get(length) == Some(&b'"')
            && let Ok(string) = undefer(&rest[..=length], length)
        {
            self.at += length + 1;
            return Some(string);
        }
        self.bad_string_end = self.at + length;
        None
    }

    /// The error for elements that stop before the end of their array.
    fn premature_end(&mut self, opener: Option<u8>, name: &str) -> Option<Diagnostic> {
        let cause = match self.peek() {
            Some(b'}' | b';') => return None,
            None if opener != Some(b'{') => return None,
            None => "is cut off",
            Some(_) => "holds something that is not a byte",
        };
        let line = 1 + memchr::memchr_iter(b'\n', &self.text[..self.at]).count();
        Some(Diagnostic::error(format!("the array {name} {cause} on line {line}")))
    }
}
