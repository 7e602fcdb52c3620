//! How the text parser goes on after something that it does not expect.

use super::{Frame, Parser};
use crate::model::Diagnostic;
use crate::protobuf::lexer::{self, Lexer};
use crate::protobuf::schema::{self, Field, Kind};

/// The beginning of `text`, quoted, to show in a message.
pub fn excerpt(text: &[u8]) -> String {
    const LONGEST: usize = 40;
    let shown = text[..text.len().min(LONGEST)].split(|byte| matches!(byte, b'\n' | b'\r')).next().unwrap_or_default();
    format!("{:?}{}", String::from_utf8_lossy(shown.trim_ascii_end()), if shown.len() == LONGEST { "…" } else { "" })
}

impl Parser<'_> {
    fn frames(&self) -> impl Iterator<Item = &Frame> {
        std::iter::once(&self.frame).chain(self.outer.iter().rev())
    }

    pub(super) fn mark_damaged(&mut self) {
        if let Some(node) = std::iter::once(&mut self.frame).chain(&mut self.outer).find(|frame| frame.is_node()) {
            node.damaged = true;
        }
    }

    #[cold]
    pub(super) fn error(&mut self, offset: usize, message: String) {
        self.mark_damaged();
        self.diagnostics.push(Diagnostic::error(message).at(offset));
    }

    /// Deals with a name that the open message does not have. If it belongs to a message further out, braces are
    /// missing: this closes them and gives the field.
    #[cold]
    pub(super) fn misplaced_field(&mut self, name: &[u8], start: usize) -> Option<&'static Field> {
        let opens_message = matches!(self.lexer.peek(), Some(b'{' | b'<'));
        let home = self.frames().enumerate().find_map(|(levels, frame)| {
            let field = frame.message.field_named(name)?;
            let fits = opens_message && matches!(field.kind, Kind::Message(_)) || frame.is_node();
            fits.then_some((levels, field))
        });
        if let Some((levels, field)) = home {
            self.error(start, format!("{} is not closed before {}", self.frame.message.name, field.name));
            for _ in 0..levels {
                self.close(start);
            }
            return Some(field);
        }
        match self.last_closed {
            Some((message, end)) if end == self.out.len() && message.field_named(name).is_some() => {
                self.error(start, format!("{} comes after the end of its {}", excerpt(name), message.name));
                // A node's last byte is the flag of its `Place`.
                if message.is(&schema::NODE_DEF)
                    && let Some(is_damaged) = self.out.last_mut()
                {
                    *is_damaged = 1;
                }
            }
            _ => self.unknown_field(name, start),
        }
        None
    }

    pub(super) fn unknown_field(&mut self, name: &[u8], start: usize) {
        // Within an attribute, what was skipped may well be the value.
        if !self.frame.is_node() {
            self.mark_damaged();
        }
        let message = format!("{} has no field {}", self.frame.message.name, excerpt(name));
        self.diagnostics.push(Diagnostic::warning(message).at(start));
    }

    /// Deals with the second value of a field that holds one. A node's second name begins another node.
    #[cold]
    pub(super) fn repeated_field(&mut self, field: &'static Field, start: usize) {
        if matches!(field.kind, Kind::Unread | Kind::Message(_)) {
            return;
        }
        let node = self.frame.message;
        let siblings = self.outer.last().map_or(&[][..], |parent| parent.message.fields);
        match siblings.iter().find(|field| matches!(field.kind, Kind::Message(message) if message.is(node))) {
            Some(nodes) if self.frame.is_node() && field.name == "name" => {
                self.error(start, "a node begins before the one above it has ended".to_owned());
                self.close(start);
                self.enter(node, nodes.number, start);
                self.mark_damaged();
            }
            _ => {
                let message = format!("{} is given twice; the last value counts", field.name);
                self.diagnostics.push(Diagnostic::warning(message).at(start));
            }
        }
    }

    /// Reports the value that comes next as unfit for `field`, and skips it unless it is the next field's name.
    #[cold]
    pub(super) fn bad_value(&mut self, field: &'static Field) {
        let expected = match field.kind {
            Kind::Message(_) => "{",
            Kind::Bytes => "a quoted string",
            Kind::Bool => "true or false",
            Kind::Float | Kind::Double => "a number",
            Kind::DataType => "a type such as DT_FLOAT",
            Kind::Int32 => "a 32-bit integer",
            Kind::Int64 => "a 64-bit integer",
            Kind::Uint32 | Kind::Fixed32 => "an unsigned 32-bit integer",
            Kind::Uint64 | Kind::Fixed64 | Kind::Unread => "an unsigned 64-bit integer",
        };
        let found = match &self.lexer.text[self.lexer.at..] {
            [] => "the end of the text".to_owned(),
            rest => excerpt(rest),
        };
        self.error(self.lexer.at, format!("{} takes {expected}, not {found}", field.name));
        self.skip_value();
    }

    /// Reports text that is no field, and skips to the next line, closing brace or known field.
    #[cold]
    pub(super) fn stray_text(&mut self, start: usize) {
        let text = self.lexer.text;
        if self.error_end != Some(start) {
            self.error(
                start,
                format!("expected a field of {}, not {}", self.frame.message.name, excerpt(&text[start..])),
            );
        }
        self.lexer.at = start;
        loop {
            match self.lexer.peek() {
                Some(b'{') => self.skip_value(),
                Some(byte) if lexer::is_in_word(byte) => _ = self.lexer.word(),
                Some(_) => self.lexer.skip_literal_or_byte(),
                None => break,
            }
            let end = self.lexer.at;
            let next = self.lexer.peek();
            if next == Some(b'}') || text[end..self.lexer.at].contains(&b'\n') || self.is_at_known_field() {
                break;
            }
        }
        self.error_end = Some(self.lexer.at);
    }

    fn is_at_known_field(&self) -> bool {
        let mut ahead = self.lexer;
        let name = ahead.word();
        matches!(ahead.peek(), Some(b':' | b'{'))
            && self.frames().any(|frame| frame.message.field_named(name).is_some())
    }

    /// Skips a scalar, a message or a list of either.
    pub(super) fn skip_value(&mut self) {
        if !self.lexer.eat(b'[') {
            return self.skip_item();
        }
        while !self.lexer.eat(b']') {
            self.skip_item();
            if !self.lexer.eat(b',') && self.lexer.peek() != Some(b']') {
                return self.error(self.lexer.at, "expected , or ] in the list".to_owned());
            }
        }
    }

    fn skip_item(&mut self) {
        match self.lexer.peek() {
            Some(b'{' | b'<') => {
                self.lexer.at += 1;
                self.skip_message();
            }
            Some(b'"' | b'\'') => {
                let start = self.lexer.at;
                if !self.lexer.skip_string() {
                    self.error(start, "the string has no closing quote".to_owned());
                }
            }
            _ if self.is_at_known_field() => {}
            _ => {
                self.lexer.eat(b'-');
                self.lexer.peek();
                self.lexer.word();
            }
        }
    }

    /// Skips to the brace that closes the one just passed. If there is none, it stops at the next node.
    pub(super) fn skip_message(&mut self) {
        let start = self.lexer.at - 1;
        let mut first_node: Option<Lexer> = None;
        let mut depth = 1usize;
        while let Some(byte) = self.lexer.peek() {
            let before = self.lexer;
            if lexer::is_in_word(byte) {
                if matches!(self.lexer.word(), b"node" | b"node_def") && self.lexer.is_before_message() {
                    first_node = first_node.or(Some(before));
                    // Searching to the end again and again would take quadratic time.
                    if self.unbalanced {
                        break;
                    }
                }
            } else if self.lexer.literal().is_none() {
                self.lexer.at += 1;
                match byte {
                    b'{' | b'<' => depth += 1,
                    b'}' | b'>' => depth -= 1,
                    _ => {}
                }
                if depth == 0 {
                    return;
                }
            }
        }
        self.unbalanced = true;
        self.lexer = first_node.unwrap_or(self.lexer);
        self.error(start, "this brace is never closed".to_owned());
    }
}
