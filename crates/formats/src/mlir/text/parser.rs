//! The parser's state, and the top level of a chunk: aliases, operations and resources.

use std::rc::Rc;

use bytes::Bytes;
use rustc_hash::FxHashMap;

use super::attributes::Aliases;
use super::chunks::Chunk;
use super::cursor::{Cursor, Fault, Parsed, unescape};
use super::elements::Resources;
use super::locations::Locations;

use super::scope::Scope;
use super::syntax::Syntax;
use super::types::{Type, Types};
use super::{DEEPEST_ATTRIBUTE, SPARE_ALIAS_ITEMS, SPARE_RESULTS, builder};
use tensorscope_core::job::Job;
use tensorscope_core::model::{Diagnostic, GraphId, Model, Name, NodeId};

pub struct Parser<'t> {
    pub file: &'t Bytes,
    pub job: &'t Job,
    pub cursor: Cursor<'t>,
    pub model: Model,
    pub scope: Scope<'t>,
    pub types: Types<'t>,
    pub aliases: Aliases<'t>,
    pub locations: Locations<'t>,
    pub resources: Resources,
    /// By the dialect that an operation leaves out, and its name as written.
    pub syntaxes: FxHashMap<(&'static str, &'t [u8]), Rc<Syntax>>,
    /// The type written after the last literal, which is also the type of a constant operation.
    pub literal_type: Option<Type>,
    /// The type written before a literal that has none of its own, as in `memref.global`.
    pub declared_type: Option<Type>,
    pub attribute_depth: usize,
    pub region_depth: usize,
    pub results_left: usize,
    /// The number of nodes at which progress is reported next.
    pub next_report: usize,
    /// The chunk ended early, and that has been reported.
    pub is_cut_off: bool,
    /// An offset and the line that it lies on.
    counted_lines: (usize, usize),
}

impl<'t> Parser<'t> {
    pub fn new(file: &'t Bytes, job: &'t Job) -> Parser<'t> {
        Parser {
            file,
            job,
            cursor: Cursor::new(&[], 0),
            model: builder::new_model(),
            scope: Scope::for_file(file.len()),
            types: Types::default(),
            aliases: Aliases::new(file.len().saturating_mul(4).saturating_add(SPARE_ALIAS_ITEMS)),
            locations: Locations::default(),
            resources: Resources::default(),

            syntaxes: FxHashMap::default(),
            literal_type: None,
            declared_type: None,
            attribute_depth: 0,
            region_depth: 0,
            results_left: file.len() + SPARE_RESULTS,
            next_report: 0,
            is_cut_off: false,
            counted_lines: (0, 1),
        }
    }

    pub fn chunk(&mut self, chunk: Chunk) {
        self.cursor = Cursor::new(&self.file[..chunk.range.end], chunk.range.start);
        if self.cursor.at_end() {
            return;
        }
        if chunk.is_preamble {
            return self.warn(self.cursor.position, "the text above the first dump is not MLIR, and was skipped", None);
        }
        self.is_cut_off = false;
        let top = builder::begin_chunk(&mut self.model);
        let outer = self.scope.open(true);
        let mut blobs = FxHashMap::default();
        while !self.cursor.at_end() {
            let read = match self.cursor.peek() {
                b'#' if self.cursor.rest().starts_with(b"# ") => {
                    self.warn(self.cursor.position, "this line was taken for a comment, which begins with `//`", None);
                    self.cursor.skip_line();
                    Ok(())
                }
                b'#' => self.attribute_alias(),
                b'!' => self.type_alias(),
                _ if self.cursor.eat_text("{-#") => self.file_metadata(&mut blobs),
                _ => self.statement(top, ""),
            };
            if let Err(fault) = read {
                self.report(&fault, None);
                self.skip_to_statement(false);
            }
        }
        self.scope.close(outer, &mut self.model);
        std::mem::take(&mut self.resources).provide(blobs);
        std::mem::take(&mut self.locations).apply(&mut self.model);
        self.types.forget_aliases();
        self.aliases.clear();
        builder::end_chunk(&mut self.model, top, chunk.label);
    }

    /// Collects the strings of `{-# dialect_resources: { builtin: { name: "0x…" } } #-}` by name.
    fn file_metadata(&mut self, blobs: &mut FxHashMap<Name, Bytes>) -> Parsed<()> {
        while !self.cursor.eat_text("#-}") {
            if !(self.cursor.eat(b'{') || self.cursor.eat(b'}') || self.cursor.eat(b',')) {
                let key = self.cursor.key()?;
                self.cursor.expect(b':')?;
                if self.cursor.peek() == b'"' {
                    blobs.insert(key, self.file.slice_ref(self.cursor.string()?));
                } else {
                    self.cursor.word();
                }
            }
        }
        Ok(())
    }

    /// Drops the rest of this line, and the lines after it that start nothing.
    pub fn skip_to_statement(&mut self, is_in_region: bool) {
        loop {
            self.cursor.skip_line();
            let closes_region = is_in_region && self.cursor.peek() == b'}';
            if self.cursor.at_end() || closes_region || self.cursor.at_new_statement(self.cursor.position) {
                return;
            }
        }
    }

    /// Gives up on the rest of the chunk.
    pub fn abandon(&mut self, fault: &Fault, node: Option<NodeId>) {
        self.report(fault, node);
        self.is_cut_off = true;
        self.cursor.skip_all();
    }

    pub fn report(&mut self, fault: &Fault, node: Option<NodeId>) {
        const SHOWN_BYTES: usize = 24;
        if self.is_cut_off {
            return;
        }
        let rest = self.file.get(fault.offset..).unwrap_or_default();
        let found: Vec<u8> =
            rest.iter().copied().take(SHOWN_BYTES).take_while(|byte| !byte.is_ascii_whitespace()).collect();
        let message = if !fault.message.starts_with("expected") {
            fault.message.to_string()
        } else if found.is_empty() {
            format!("{}, but the text ends", fault.message)
        } else {
            format!("{}, but found `{}`", fault.message, found.escape_ascii())
        };
        self.model.diagnostics.push(Diagnostic { node, ..Diagnostic::error(message).at(fault.offset) });
    }

    pub fn warn(&mut self, offset: usize, message: impl Into<String>, node: Option<NodeId>) {
        self.model.diagnostics.push(Diagnostic { node, ..Diagnostic::warning(message).at(offset) });
    }

    /// The line of `offset`, which must not lie before one that was asked for earlier.
    pub fn line_of(&mut self, offset: usize) -> usize {
        let (from, line) = self.counted_lines;
        let passed = self.file.get(from..offset).unwrap_or_default();
        self.counted_lines = (offset.max(from), line + memchr::memchr_iter(b'\n', passed).count());
        self.counted_lines.1
    }

    /// The bytes of the string at the cursor, shared with the file unless it has escapes.
    pub fn string(&mut self) -> Parsed<Bytes> {
        Ok(match unescape(self.cursor.string()?) {
            std::borrow::Cow::Borrowed(bytes) => self.file.slice_ref(bytes),
            std::borrow::Cow::Owned(bytes) => bytes.into(),
        })
    }

    /// Runs `read`, and goes back to where it began if it fails.
    pub fn attempt<T>(&mut self, read: impl FnOnce(&mut Self) -> Parsed<T>) -> Parsed<T> {
        let start = self.cursor;
        read(self).inspect_err(|_| self.cursor = start)
    }

    /// Runs `read` one level further down in an attribute or a function type.
    pub fn nested<T>(&mut self, read: impl FnOnce(&mut Self) -> Parsed<T>) -> Parsed<T> {
        if self.attribute_depth >= DEEPEST_ATTRIBUTE {
            return Err(self.cursor.fault(format!("attributes nest deeper than the limit of {DEEPEST_ATTRIBUTE}")));
        }
        self.attribute_depth += 1;
        let result = read(self);
        self.attribute_depth -= 1;
        result
    }

    /// Calls `item` for each entry of a comma-separated list between `open` and `close`.
    pub fn list(&mut self, open: u8, close: u8, mut item: impl FnMut(&mut Self) -> Parsed<()>) -> Parsed<()> {
        self.cursor.expect(open)?;
        while !self.cursor.eat(close) {
            item(self)?;
            if self.cursor.peek() != close && !self.cursor.eat(b',') {
                return Err(self.cursor.fault(format!("expected `,` or `{}`", char::from(close))));
            }
        }
        Ok(())
    }

    pub fn last_node(&self, graph: GraphId) -> Option<NodeId> {
        self.model[graph].nodes.last().copied()
    }
}
