//! The tokens of the text format: words, numbers and string literals.

use anyhow::{Result, bail};

/// Which bytes can be part of a name or a number.
static IN_WORD: [bool; 256] = {
    let mut table = [false; 256];
    let mut byte = 0u8;
    while byte < 128 {
        table[byte as usize] = byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'.' | b'+' | b'-');
        byte += 1;
    }
    table
};

pub fn is_in_word(byte: u8) -> bool {
    IN_WORD[usize::from(byte)]
}

#[derive(Clone, Copy)]
pub struct Lexer<'a> {
    pub text: &'a [u8],
    pub at: usize,
}

/// What lies between a pair of quotes.
pub struct Literal<'a> {
    pub body: &'a [u8],
    pub has_escapes: bool,
    /// The closing quote was found before the end of the line.
    pub closed: bool,
}

impl<'a> Lexer<'a> {
    pub fn new(text: &'a [u8]) -> Lexer<'a> {
        Lexer { text, at: 0 }
    }

    /// Moves past blanks and comments, and gives the first byte of the next token.
    #[inline(always)]
    pub fn peek(&mut self) -> Option<u8> {
        let mut at = self.at;
        let next = loop {
            // Indentation is most of the blanks, and a loop of its own passes it in half the time.
            while self.text.get(at) == Some(&b' ') {
                at += 1;
            }
            match self.text.get(at) {
                Some(b'\t'..=b'\r') => at += 1,
                Some(b'#') => at = self.line_end(at),
                other => break other.copied(),
            }
        };
        self.at = at;
        next
    }

    pub fn line_end(&self, from: usize) -> usize {
        memchr::memchr2(b'\n', b'\r', &self.text[from..]).map_or(self.text.len(), |length| from + length)
    }

    #[inline(always)]
    pub fn eat(&mut self, byte: u8) -> bool {
        let found = self.peek() == Some(byte);
        if found {
            self.at += 1;
        }
        found
    }

    /// The name or number that begins here; empty if there is none.
    #[inline(always)]
    pub fn word(&mut self) -> &'a [u8] {
        let rest = &self.text[self.at..];
        let length = rest.iter().position(|&byte| !is_in_word(byte)).unwrap_or(rest.len());
        self.at += length;
        &rest[..length]
    }

    /// Whether a message opens next, with or without a colon.
    pub fn is_before_message(mut self) -> bool {
        self.eat(b':');
        matches!(self.peek(), Some(b'{' | b'<'))
    }

    /// The string literal that comes next, if one does.
    #[inline(always)]
    pub fn literal(&mut self) -> Option<Literal<'a>> {
        let quote = self.peek().filter(|byte| matches!(byte, b'"' | b'\''))?;
        Some(self.quoted(quote))
    }

    #[inline]
    fn quoted(&mut self, quote: u8) -> Literal<'a> {
        let rest = &self.text[self.at + 1..];
        let mut length = memchr::memchr3(quote, b'\n', b'\\', rest).unwrap_or(rest.len());
        let has_escapes = rest.get(length) == Some(&b'\\');
        // Weights are mostly escapes, so leap from quote to quote and look back, rather than from escape to escape.
        while has_escapes && length < rest.len() {
            length += memchr::memchr2(quote, b'\n', &rest[length..]).unwrap_or(rest.len() - length);
            let backslashes = rest[..length].iter().rev().take_while(|&&byte| byte == b'\\').count();
            if rest.get(length) != Some(&quote) || backslashes % 2 == 0 {
                break;
            }
            length += 1;
        }
        let closed = rest.get(length) == Some(&quote);
        self.at += 1 + length + usize::from(closed);
        Literal { body: &rest[..length], has_escapes, closed }
    }

    /// Moves past a run of adjacent literals, and tells whether all were closed. It stops after one that is not.
    pub fn skip_string(&mut self) -> bool {
        while let Some(literal) = self.literal() {
            if !literal.closed {
                return false;
            }
        }
        true
    }

    pub fn skip_literal_or_byte(&mut self) {
        if self.literal().is_none() {
            self.at += 1;
        }
    }

    /// Appends the bytes that the next run of adjacent literals stands for. It moves past the run even if it fails.
    #[inline]
    pub fn string(&mut self, out: &mut Vec<u8>) -> Result<()> {
        let mut outcome = Ok(());
        while let Some(literal) = self.literal() {
            if !literal.has_escapes {
                out.extend_from_slice(literal.body);
            } else if let Err(error) = unescape(literal.body, out) {
                outcome = Err(error);
            }
            if !literal.closed {
                bail!("the string has no closing quote");
            }
        }
        outcome
    }
}

fn unescape(mut body: &[u8], out: &mut Vec<u8>) -> Result<()> {
    loop {
        body = match body {
            [] => return Ok(()),
            [b'\\', high @ b'0'..=b'3', middle @ b'0'..=b'7', low @ b'0'..=b'7', rest @ ..] => {
                out.push((high & 7) << 6 | (middle & 7) << 3 | low & 7);
                rest
            }
            [b'\\', rest @ ..] => rare_escape(rest, out)?,
            [byte, rest @ ..] => {
                out.push(*byte);
                rest
            }
        }
    }
}

/// Reads up to `most` digits off the front of `text`; gives their value and their number.
fn take_digits(text: &mut &[u8], radix: u32, most: usize) -> (u32, usize) {
    let digits = text.iter().take(most).map_while(|&byte| char::from(byte).to_digit(radix));
    let (value, count) = digits.fold((0, 0), |(value, count), digit| (value * radix + digit, count + 1));
    *text = &text[count..];
    (value, count)
}

/// Decodes what follows a backslash, and gives the text after it.
fn rare_escape<'a>(escape: &'a [u8], out: &mut Vec<u8>) -> Result<&'a [u8]> {
    let Some((&letter, mut rest)) = escape.split_first() else { bail!("the string ends in a backslash") };
    let byte = match letter {
        b'n' => Some(b'\n'),
        b'r' => Some(b'\r'),
        b't' => Some(b'\t'),
        b'a' => Some(7),
        b'b' => Some(8),
        b'v' => Some(11),
        b'f' => Some(12),
        b'\\' | b'\'' | b'"' | b'?' => Some(letter),
        b'0'..=b'7' => {
            rest = escape;
            u8::try_from(take_digits(&mut rest, 8, 3).0).ok()
        }
        b'x' | b'X' => match take_digits(&mut rest, 16, 2) {
            (_, 0) => None,
            (byte, _) => Some(byte as u8),
        },
        b'u' | b'U' => match code_point(&mut rest, if letter == b'u' { 4 } else { 8 }) {
            Some(character) => {
                out.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes());
                return Ok(rest);
            }
            None => None,
        },
        _ => None,
    };
    let Some(byte) = byte else {
        bail!("\\{} is not a valid escape", escape[..escape.len() - rest.len()].escape_ascii());
    };
    out.push(byte);
    Ok(rest)
}

fn code_point(text: &mut &[u8], digits: usize) -> Option<char> {
    let (first, count) = take_digits(text, 16, digits);
    if count != digits {
        return None;
    }
    if let Some(character) = char::from_u32(first) {
        return Some(character);
    }
    // It may be the first half of a surrogate pair.
    *text = text.strip_prefix(b"\\u")?;
    let (second, _) = take_digits(text, 16, 4);
    char::decode_utf16([u16::try_from(first).ok()?, second as u16]).next()?.ok()
}

/// The text of a number, with its sign apart.
pub struct Number<'a> {
    pub negative: bool,
    pub word: &'a [u8],
}

impl Number<'_> {
    /// The bits of a decimal, hexadecimal or octal integer that lies within the bounds.
    pub fn integer(&self, least: i64, greatest: u64) -> Option<u64> {
        let (digits, radix) = match self.word {
            [b'0', b'x' | b'X', digits @ ..] => (digits, 16),
            [b'0', _, ..] => (self.word, 8),
            _ => (self.word, 10),
        };
        if digits.is_empty() {
            return None;
        }
        let mut magnitude = 0u64;
        for &digit in digits {
            magnitude = magnitude.checked_mul(radix.into())?.checked_add(char::from(digit).to_digit(radix)?.into())?;
        }
        if self.negative {
            (magnitude <= least.unsigned_abs()).then_some(magnitude.wrapping_neg())
        } else {
            (magnitude <= greatest).then_some(magnitude)
        }
    }

    /// `1`, `.5f`, `1e-3`, `inf`, `nan`.
    pub fn real(&self) -> Option<f64> {
        let word = str::from_utf8(self.word).ok().filter(|word| !word.starts_with('-'))?;
        let magnitude: f64 = word.parse().ok().or_else(|| word.strip_suffix(['f', 'F'])?.parse().ok())?;
        Some(if self.negative { -magnitude } else { magnitude })
    }
}
