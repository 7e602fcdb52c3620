//! Looking ahead for where an operation, a block or a region begins. Custom syntax has no closing token, so an
//! operation ends where the next thing starts.

use super::builder::is_terminator;
use super::cursor::Cursor;

/// Operations that are written without their dialect and have no result, so that a line can start with them.
const BARE_OPERATIONS: &[&str] = &[
    "return",
    "call",
    "call_indirect",
    "module",
    "func",
    "cfgfunc",
    "mlfunc",
    "extfunc",
    "br",
    "cond_br",
    "store",
    "dealloc",
    "yield",
    "assert",
];

/// Words that carry an operation on, however they are indented.
const CONNECTIVES: &[&str] = &[
    "attributes",
    "cond",
    "do",
    "else",
    "then",
    "ins",
    "outs",
    "reducer",
    "across",
    "applies",
    "to",
    "into",
    "step",
    "iter_args",
    "loc",
    "wraps",
    "controls",
    "case",
    "default",
    "as",
    "from",
    "with",
    "in",
    "layout",
    "count",
];

/// How many names of a result list are looked at before it is taken for one.
const NAMES_LOOKED_AT: usize = 4096;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Braces {
    Empty,
    Dictionary,
    Region,
    /// `{%size}`: operands, or a dialect's own notation.
    Other,
}

fn is_old_label(word: &str) -> bool {
    word.strip_prefix("bb").is_some_and(|number| number.parse::<u32>().is_ok())
}

impl Cursor<'_> {
    /// `%a, %b:2 = name`, as opposed to a use or to `%argument = %value`.
    pub fn at_named_results(mut self) -> bool {
        for _ in 0..NAMES_LOOKED_AT {
            if self.prefixed(b'%').is_none() || self.eat(b':') && self.number().is_none() {
                return false;
            }
            if !self.eat(b',') {
                return self.eat(b'=') && (self.at_word() || self.peek() == b'"');
            }
        }
        false
    }

    /// `"dialect.name"(`
    pub fn at_generic_operation(mut self) -> bool {
        self.peek() == b'"' && self.string().is_ok() && self.peek() == b'('
    }

    /// `#alias =`, `!alias =` or the file's metadata.
    pub fn at_definition(mut self) -> bool {
        self.eat_text("{-#") || self.prefixed(b'#').or_else(|| self.prefixed(b'!')).is_some() && self.peek() == b'='
    }

    /// `^bb0(%a: i32):`, which in 2018 had no caret.
    pub fn at_block_header(mut self) -> bool {
        let labelled = match self.peek() {
            b'^' => self.prefixed(b'^').is_some(),
            b'b' => self.word().is_some_and(is_old_label),
            _ => false,
        };
        labelled && (self.peek() != b'(' || self.skip_group().is_ok()) && self.peek() == b':'
    }

    /// Whether this token begins something new, rather than carrying on the operation that began at `start`.
    pub fn at_new_statement(mut self, start: usize) -> bool {
        let here = self;
        match self.peek() {
            b'%' => return self.at_named_results(),
            b'"' => return self.at_generic_operation(),
            b'#' | b'!' | b'{' => return self.at_definition(),
            b'^' | b'b' if self.at_block_header() => return true,
            _ => {}
        }
        let Some(word) = self.operation_name() else { return false };
        if self.peek() == b'=' || self.peek() == b'<' && self.is_attached() {
            return false;
        }
        if word.contains('.') || BARE_OPERATIONS.contains(&word) {
            return true;
        }
        // Any other word begins an operation only if it is indented no deeper than the one before.
        let is_outdented = here.starts_line && here.indentation(here.position) <= here.indentation(start);
        is_outdented && !CONNECTIVES.contains(&word) && !here.at_type() && self.peek() != b'{'
    }

    /// What the `{` at the cursor opens.
    pub fn braces(mut self) -> Braces {
        self.bump();
        if self.peek() == b'}' {
            return Braces::Empty;
        }
        if self.at_named_results() || self.at_generic_operation() || self.at_block_header() || self.at_end() {
            return Braces::Region;
        }
        let is_quoted = self.peek() == b'"';
        let starts_line = self.starts_line;
        let Ok(key) = self.key() else { return if self.starts_line { Braces::Region } else { Braces::Other } };
        match self.peek() {
            b'=' | b',' | b':' => Braces::Dictionary,
            b'}' if starts_line && self.starts_line && !is_quoted && key.contains('.') => Braces::Region,
            b'}' if !is_terminator(&key) => Braces::Dictionary,
            _ if is_quoted => Braces::Other,
            _ => Braces::Region,
        }
    }
}
