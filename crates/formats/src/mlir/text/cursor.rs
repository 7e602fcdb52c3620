//! Tokens, read straight from the bytes. A cursor always rests on a token, and is copied to look ahead.

use std::borrow::Cow;

use super::DEEPEST_BRACKET;
use tensorscope_core::model::Name;

/// Why the text at `offset` could not be read.
#[derive(Debug)]
pub struct Fault {
    pub offset: usize,
    pub message: Cow<'static, str>,
}

impl Fault {
    /// Whether it is about nesting beyond a limit, which reading on would meet again at every bracket.
    pub fn is_limit(&self) -> bool {
        self.message.contains("deeper than the limit")
    }
}

pub type Parsed<T> = Result<T, Fault>;

#[derive(Clone, Copy)]
pub struct Cursor<'t> {
    text: &'t [u8],
    pub position: usize,
    /// Where the token before this one ends.
    pub last_end: usize,
    /// Whether this token is the first of its line.
    pub starts_line: bool,
}

const DIGIT: u8 = 1;
const LETTER: u8 = 2;
const JOINER: u8 = 4;
const HYPHEN: u8 = 8;
const HEX: u8 = 16;
/// What `skip_group` has to look at.
const STRUCTURE: u8 = 32;

const CLASSES: [u8; 256] = {
    let mut classes = [0; 256];
    let mut byte = 0;
    while byte < 128 {
        classes[byte as usize] = match byte {
            b'0'..=b'9' => DIGIT | HEX,
            b'a'..=b'f' | b'A'..=b'F' => LETTER | HEX,
            b'g'..=b'z' | b'G'..=b'Z' | b'_' => LETTER,
            b'.' | b'$' => JOINER,
            b'-' => HYPHEN,
            b'<' | b'>' | b'(' | b')' | b'[' | b']' | b'{' | b'}' | b'"' | b'\n' | b'/' => STRUCTURE,
            _ => 0,
        };
        byte += 1u8;
    }
    classes
};

fn is(byte: u8, class: u8) -> bool {
    CLASSES[usize::from(byte)] & class != 0
}

pub fn to_name(bytes: &[u8]) -> Name {
    Name::new(String::from_utf8_lossy(bytes))
}

impl<'t> Cursor<'t> {
    /// A cursor on the first token at or after `start`, which ends where `text` does.
    pub fn new(text: &'t [u8], start: usize) -> Cursor<'t> {
        let mut cursor = Cursor { text, position: start, last_end: start, starts_line: true };
        cursor.move_to(start);
        cursor.starts_line = true;
        cursor
    }

    /// Ends the current token at `end`, and skips the blanks and comments after it.
    #[inline(always)]
    pub fn move_to(&mut self, end: usize) {
        self.last_end = end;
        self.starts_line = false;
        // Most tokens are followed by one space or by none.
        self.position = end + usize::from(self.byte(end) == b' ');
        if self.peek() <= b' ' || self.peek() == b'/' {
            self.skip_blanks();
        }
    }

    fn skip_blanks(&mut self) {
        let mut at = self.position;
        loop {
            while self.text.get(at) == Some(&b' ') {
                at += 1;
            }
            match self.byte(at) {
                b'\t' | b'\r' => at += 1,
                b'\n' => {
                    at += 1;
                    self.starts_line = true;
                }
                b'/' if self.byte(at + 1) == b'/' => at = self.line_end(at),
                _ => break,
            }
        }
        self.position = at;
    }

    #[inline(always)]
    fn byte(&self, at: usize) -> u8 {
        self.text.get(at).copied().unwrap_or(0)
    }

    fn line_end(&self, from: usize) -> usize {
        memchr::memchr(b'\n', &self.text[from..]).map_or(self.text.len(), |length| from + length)
    }

    pub fn skip_line(&mut self) {
        self.move_to(self.line_end(self.position));
    }

    pub fn skip_all(&mut self) {
        self.move_to(self.text.len());
    }

    /// The token's first byte; zero at the end.
    #[inline(always)]
    pub fn peek(&self) -> u8 {
        self.byte(self.position)
    }

    pub fn rest(&self) -> &'t [u8] {
        &self.text[self.position..]
    }

    pub fn at_end(&self) -> bool {
        self.position >= self.text.len()
    }

    /// The last byte of the token before.
    pub fn previous(&self) -> u8 {
        self.byte(self.last_end.wrapping_sub(1))
    }

    /// Whether no blank lies between this token and the one before.
    pub fn is_attached(&self) -> bool {
        self.position == self.last_end
    }

    /// The blanks between `offset` and the start of its line, or what precedes it there.
    pub fn indentation(&self, offset: usize) -> usize {
        self.text[..offset].iter().rev().take_while(|&&byte| byte == b' ' || byte == b'\t').count()
    }

    /// The text from `start` to the end of the last token read.
    pub fn since(&self, start: usize) -> &'t [u8] {
        &self.text[start..self.last_end.max(start)]
    }

    /// A cursor that ends at `end`.
    pub fn until(&self, end: usize) -> Cursor<'t> {
        Cursor { text: &self.text[..end], position: self.position.min(end), ..*self }
    }

    #[inline(always)]
    pub fn bump(&mut self) {
        self.move_to((self.position + 1).min(self.text.len()));
    }

    #[inline(always)]
    pub fn eat(&mut self, byte: u8) -> bool {
        let found = self.peek() == byte;
        if found {
            self.bump();
        }
        found
    }

    #[inline(always)]
    pub fn eat_text(&mut self, text: &str) -> bool {
        let found = self.rest().starts_with(text.as_bytes());
        if found {
            self.move_to(self.position + text.len());
        }
        found
    }

    pub fn fault(&self, message: impl Into<Cow<'static, str>>) -> Fault {
        Fault { offset: self.position, message: message.into() }
    }

    #[inline(always)]
    pub fn expect(&mut self, byte: u8) -> Parsed<()> {
        if self.eat(byte) { Ok(()) } else { Err(self.missing(byte)) }
    }

    #[cold]
    fn missing(&self, byte: u8) -> Fault {
        self.fault(format!("expected `{}`", char::from(byte)))
    }

    #[inline(always)]
    fn run_end(&self, mut at: usize, class: u8) -> usize {
        while at < self.text.len() && is(self.text[at], class) {
            at += 1;
        }
        at
    }

    /// Reads up to `end`, which the caller reached over ASCII bytes alone.
    #[inline(always)]
    fn take_ascii(&mut self, end: usize) -> &'t str {
        let bytes = &self.text[self.position..end];
        self.move_to(end);
        // Only a mapped file that is rewritten just now can fail the check.
        str::from_utf8(bytes).unwrap_or_default()
    }

    pub fn at_word(&self) -> bool {
        is(self.peek(), LETTER)
    }

    /// A bare identifier, dots included.
    #[inline(always)]
    pub fn word(&mut self) -> Option<&'t str> {
        self.at_word().then(|| self.take_ascii(self.run_end(self.position, LETTER | DIGIT | JOINER)))
    }

    /// A bare identifier that may hold hyphens, as the name of an operation may.
    pub fn operation_name(&mut self) -> Option<&'t str> {
        let mut end = self.run_end(self.position, LETTER | DIGIT | JOINER);
        while self.byte(end) == b'-' && is(self.byte(end + 1), LETTER) {
            end = self.run_end(end + 1, LETTER | DIGIT | JOINER);
        }
        self.at_word().then(|| self.take_ascii(end))
    }

    pub fn peek_word(&self) -> Option<&'t str> {
        let mut ahead = *self;
        ahead.word()
    }

    #[inline(always)]
    pub fn eat_word(&mut self, word: &str) -> bool {
        self.rest().starts_with(word.as_bytes())
            && !is(self.byte(self.position + word.len()), LETTER | DIGIT | JOINER)
            && self.eat_text(word)
    }

    pub fn expect_word(&mut self, word: &str) -> Parsed<()> {
        if self.eat_word(word) { Ok(()) } else { Err(self.fault(format!("expected `{word}`"))) }
    }

    /// A name with its leading `%`, `^`, `#`, `!` or `@`.
    #[inline(always)]
    pub fn prefixed(&mut self, prefix: u8) -> Option<&'t str> {
        if self.peek() != prefix {
            return None;
        }
        let name = self.name_at(self.position)?;
        self.move_to(self.position + name.len());
        Some(name)
    }

    /// The name whose prefix is at `start`.
    #[inline(always)]
    fn name_at(&self, start: usize) -> Option<&'t str> {
        let mut end = self.run_end(start + 1, LETTER | DIGIT | JOINER | HYPHEN);
        // The hyphen of an arrow is no part of the name.
        if self.byte(end) == b'>' && self.byte(end - 1) == b'-' {
            end -= 1;
        }
        let name = self.text.get(start..end).filter(|name| name.len() > 1)?;
        str::from_utf8(name).ok()
    }

    pub fn at_number(&self) -> bool {
        is(self.byte(self.position + usize::from(matches!(self.peek(), b'-' | b'+'))), DIGIT)
    }

    /// The text of an integer or a float, with its sign.
    #[inline(always)]
    pub fn number(&mut self) -> Option<&'t str> {
        if !self.at_number() {
            return None;
        }
        let start = self.position + usize::from(!is(self.peek(), DIGIT));
        if self.byte(start) == b'0' && self.byte(start + 1) == b'x' && is(self.byte(start + 2), HEX) {
            return Some(self.take_ascii(self.run_end(start + 2, HEX)));
        }
        let mut end = self.run_end(start, DIGIT);
        if self.byte(end) == b'.' {
            end = self.run_end(end + 1, DIGIT);
        }
        let exponent = end + 1 + usize::from(matches!(self.byte(end + 1), b'-' | b'+'));
        if matches!(self.byte(end), b'e' | b'E') && is(self.byte(exponent), DIGIT) {
            end = self.run_end(exponent, DIGIT);
        }
        Some(self.take_ascii(end))
    }

    /// Decimal digits alone, so that `0x4` in a shape is two sizes.
    pub fn size(&mut self) -> Parsed<usize> {
        let start = *self;
        self.take_ascii(self.run_end(self.position, DIGIT)).parse().map_err(|_| start.fault("expected a size"))
    }

    pub fn integer(&mut self) -> Parsed<i64> {
        let start = *self;
        self.number().and_then(|number| number.parse().ok()).ok_or_else(|| start.fault("expected an integer"))
    }

    /// The position after the quote that closes the string at `start`.
    fn string_end(&self, start: usize) -> Parsed<usize> {
        let mut at = start + 1;
        while let Some(length) = self.text.get(at..).and_then(|rest| memchr::memchr3(b'"', b'\\', b'\n', rest)) {
            match self.text[at + length] {
                b'"' => return Ok(at + length + 1),
                b'\\' => at += length + 2,
                _ => break,
            }
        }
        Err(Fault { offset: start, message: "this string is not closed".into() })
    }

    /// What lies between the quotes, with its escapes as written.
    pub fn string(&mut self) -> Parsed<&'t [u8]> {
        if self.peek() != b'"' {
            return Err(self.fault("expected a string"));
        }
        let start = self.position;
        let end = self.string_end(start)?;
        self.move_to(end);
        Ok(&self.text[start + 1..end - 1])
    }

    /// A bare identifier or a string, as keys are written.
    pub fn key(&mut self) -> Parsed<Name> {
        match self.word() {
            Some(word) => Ok(Name::new(word)),
            None if self.peek() == b'"' => Ok(to_name(&unescape(self.string()?))),
            None => Err(self.fault("expected a name")),
        }
    }

    /// `@name` or `@"name"`, without the `@`.
    pub fn symbol(&mut self) -> Parsed<Name> {
        if let Some(name) = self.prefixed(b'@') {
            return Ok(Name::new(&name[1..]));
        }
        self.expect(b'@')?;
        self.key()
    }

    /// Moves past the bracket that closes the one at the cursor. Angle brackets count only outside all others,
    /// where they cannot be comparisons. A bracket left open never swallows the next operation.
    pub fn skip_group(&mut self) -> Parsed<()> {
        let mut angles = 0usize;
        let mut others = 0usize;
        let mut at = self.position;
        while let Some(&byte) = self.text.get(at) {
            at += 1;
            if !is(byte, STRUCTURE) {
                continue;
            }
            match byte {
                b'<' if others == 0 => angles += 1,
                b'>' if others == 0 && angles > 0 && self.byte(at - 2) != b'-' => angles -= 1,
                b'(' | b'[' | b'{' => others += 1,
                b')' | b']' | b'}' if others == 0 => break,
                b')' | b']' | b'}' => others -= 1,
                b'"' => at = self.string_end(at - 1)?,
                b'/' if self.byte(at) == b'/' && self.byte(at.wrapping_sub(2)) != b':' => at = self.line_end(at),
                b'\n' => {
                    let line = Cursor::new(self.text, at);
                    if line.at_named_results() {
                        break;
                    }
                    at = line.position;
                }
                _ => {}
            }
            if angles + others == 0 {
                self.move_to(at);
                return Ok(());
            }
            if angles + others > DEEPEST_BRACKET {
                return Err(self.fault(format!("brackets nest deeper than the limit of {DEEPEST_BRACKET}")));
            }
        }
        Err(self.fault(format!("this `{}` is not closed", char::from(self.peek()))))
    }

    /// Calls `item` for each entry of a comma-separated list, whose opening bracket has been read.
    pub fn list(&mut self, close: u8, mut item: impl FnMut(&mut Self) -> Parsed<()>) -> Parsed<()> {
        while !self.eat(close) {
            item(self)?;
            if self.peek() != close {
                self.expect(b',')?;
            }
        }
        Ok(())
    }
}

/// The bytes that a string literal stands for.
pub fn unescape(literal: &[u8]) -> Cow<'_, [u8]> {
    if !literal.contains(&b'\\') {
        return Cow::Borrowed(literal);
    }
    let mut bytes = Vec::with_capacity(literal.len());
    let mut rest = literal;
    loop {
        let (byte, length) = match *rest {
            [] => return Cow::Owned(bytes),
            [b'\\', high, low, ..] if is(high, HEX) && is(low, HEX) => (hex_value(high) << 4 | hex_value(low), 3),
            [b'\\', b'n', ..] => (b'\n', 2),
            [b'\\', b't', ..] => (b'\t', 2),
            [b'\\', escaped, ..] => (escaped, 2),
            [byte, ..] => (byte, 1),
        };
        bytes.push(byte);
        rest = &rest[length..];
    }
}

/// The value of a byte that is a hexadecimal digit.
pub fn hex_value(digit: u8) -> u8 {
    // Letters of either case have bit 6 set, and count from 1 in their low bits.
    (digit & 15) + (digit >> 6) * 9
}
