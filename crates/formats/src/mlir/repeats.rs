//! A large module is mostly the same few lines, again and again, with other names for the values and other numbers
//! in the constants. Such a line is read by the grammar twice, and from then on its node is copied.

use std::hash::BuildHasher;
use std::ops::Range;

use rustc_hash::FxBuildHasher;
use smallvec::SmallVec;
use thin_vec::ThinVec;

use super::cursor::{Cursor, Parsed};
use super::forms::Form;
use super::operation::{Draft, ResultGroup};
use super::parser::Parser;
use super::{constants, elements};
use tensorscope_core::model::{Attr, Attrs, GraphId, Name, Node, NodeId, Span};
use tensorscope_core::tensor::Constant;

const LONGEST_LINE: usize = 1024;
const SLOTS: usize = 1 << 12;

pub struct Repeats {
    longest_line: usize,
    /// By the hash of a pattern. The newer of two patterns takes the slot.
    slots: Vec<Slot>,
    /// The line at hand without its values' names, its constant's numbers and its location.
    pattern: Vec<u8>,
    /// Counts the times that a line's meaning may have changed.
    era: usize,
    /// Set while a line is read that is to be kept.
    observed: Option<Observed>,
}

#[derive(Default)]
struct Slot {
    hash: u64,
    /// None until the pattern comes again: one that occurs once is not worth keeping.
    template: Option<Box<Template>>,
}

struct Template {
    pattern: Vec<u8>,
    era: usize,
    inner_dialect: &'static str,
    node: NodeId,
    /// The `#1` of each operand.
    indices: Vec<u32>,
    /// The position of the attribute that the numbers go into.
    literal: Option<usize>,
    is_constant: bool,
}

/// What the grammar made of a line.
#[derive(Default)]
struct Observed {
    /// The offset and the index of each operand.
    uses: Vec<(usize, u32)>,
    location: Option<usize>,
    /// The offset of the first dense literal, and what it stands for.
    literal: Option<(usize, Constant)>,
    is_constant: bool,
    /// Which values it names changes more than its operands.
    depends_on_names: bool,
}

/// What a pattern leaves out.
struct Line<'t> {
    /// Each `%name`, with its offset.
    names: SmallVec<[(usize, &'t str); 4]>,
    /// The numbers between `dense<` and `>`.
    literal: Option<Range<usize>>,
    location: Option<Cursor<'t>>,
    /// On the first token after the line.
    after: Cursor<'t>,
}

/// `%name =`, before an operation's name.
#[derive(Clone, Copy)]
pub struct Head<'t> {
    name: &'t str,
    start: usize,
}

impl Default for Repeats {
    fn default() -> Repeats {
        Repeats { longest_line: LONGEST_LINE, slots: Vec::new(), pattern: Vec::new(), era: 0, observed: None }
    }
}

impl Repeats {
    #[cfg(test)]
    pub fn never() -> Repeats {
        Repeats { longest_line: 0, ..Repeats::default() }
    }

    /// Aliases and resources give the same text another meaning.
    pub fn forget(&mut self) {
        self.era += 1;
    }

    /// Hears of each operation that the grammar has read.
    #[inline]
    pub fn observe(&mut self, draft: &Draft) {
        if let Some(observed) = &mut self.observed {
            observed.uses = draft.uses.iter().map(|used| (used.offset, used.index)).collect();
            observed.location = draft.location.map(|location| location.position);
            observed.is_constant = draft.syntax.is_constant;
            observed.depends_on_names = draft.syntax.form == Form::AffineAccess;
        }
    }

    pub fn observe_literal(&mut self, offset: usize, constant: &Constant) {
        if let Some(observed) = &mut self.observed {
            observed.literal.get_or_insert_with(|| (offset, constant.clone()));
        }
    }
}

impl<'t> Cursor<'t> {
    /// The head that begins here, if it is spaced as printers space it.
    #[inline(always)]
    pub fn head(&self) -> Option<Head<'t>> {
        let name = (self.peek() == b'%').then(|| self.name_at(self.position))??;
        let is_head = matches!(self.rest()[name.len()..], [b' ', b'=', b' ', b'"' | b'a'..=b'z', ..]);
        is_head.then_some(Head { name, start: self.position })
    }
}

impl Head<'_> {
    fn equals_end(&self) -> usize {
        self.start + self.name.len() + " =".len()
    }
}

impl<'t> Parser<'t> {
    /// Copies the lines from `head` on for as long as they are known, and parses the first one that is not.
    pub fn repeatable_lines(&mut self, graph: GraphId, mut head: Head<'t>, inner_dialect: &'static str) -> Parsed<()> {
        let mut line = Line { names: SmallVec::new(), literal: None, location: None, after: self.cursor };
        self.repeats.slots.resize_with(SLOTS, Slot::default);
        while let Some(next) = self.divide(head, &mut line) {
            let hash = FxBuildHasher.hash_one(&self.repeats.pattern[..]);
            let slot = hash as usize % SLOTS;
            if self.repeats.slots[slot].hash != hash {
                self.repeats.slots[slot] = Slot { hash, template: None };
                break;
            }
            if self.copy(slot, graph, head, &line, inner_dialect).is_none() {
                return self.parse_and_keep(slot, graph, head, &line, inner_dialect);
            }
            (self.cursor, head) = (line.after, next);
            if self.model.nodes.len() >= self.next_report {
                return Ok(());
            }
        }
        self.parse_line(graph, head, inner_dialect).map(drop)
    }

    fn parse_line(&mut self, graph: GraphId, head: Head<'t>, inner_dialect: &'static str) -> Parsed<NodeId> {
        self.cursor.move_to(head.equals_end());
        self.operation_in_scope(graph, head.start, &[ResultGroup { name: head.name, count: 1 }], inner_dialect)
    }

    /// Parses a line, and makes it the slot's template if its pattern alone decides what it means.
    fn parse_and_keep(
        &mut self,
        slot: usize,
        graph: GraphId,
        head: Head<'t>,
        line: &Line,
        inner_dialect: &'static str,
    ) -> Parsed<()> {
        let side_effects = |parser: &Self| (parser.model.diagnostics.total(), parser.aliases.items_left);
        let before = side_effects(self);
        self.repeats.observed = Some(Observed::default());
        let node = self.parse_line(graph, head, inner_dialect);
        let (observed, node) = (self.repeats.observed.take(), node?);
        let made = &self.model[node];
        if let Some(observed) = observed.filter(|observed| observed.agrees_with(line))
            && (!made.damaged && made.regions.is_empty() && made.outputs.len() == 1)
            && self.cursor.last_end == line.after.last_end
            && side_effects(self) == before
            && let literal = line.literal.as_ref().and_then(|literal| observed.attr_of(literal.start, &made.attrs))
            && literal.is_some() == line.literal.is_some()
        {
            let Repeats { slots, pattern, era, .. } = &mut self.repeats;
            let indices = observed.uses.iter().map(|&(_, index)| index).collect();
            let (pattern, is_constant) = (pattern.clone(), observed.is_constant);
            let template = Template { pattern, era: *era, inner_dialect, node, indices, literal, is_constant };
            slots[slot].template = Some(Box::new(template));
        }
        Ok(())
    }

    /// Divides what follows `head` into its pattern and `line`, and gives the next line's head. Custom syntax may go
    /// on below, so a line counts only if there is one.
    #[inline(always)]
    fn divide(&mut self, head: Head, line: &mut Line<'t>) -> Option<Head<'t>> {
        let (text, mut at) = (self.cursor.until_at_most(self.repeats.longest_line), head.equals_end());
        let pattern = &mut self.repeats.pattern;
        pattern.clear();
        line.names.clear();
        let mut tail = loop {
            let rest = text.get(at..)?;
            let length = memchr::memchr2(b'%', b'\n', rest)?;
            if rest[length] == b'\n' {
                break rest[..length].trim_ascii_end();
            }
            pattern.extend_from_slice(&rest[..=length]);
            let name = self.cursor.name_at(at + length)?;
            line.names.push((at + length, name));
            at += length + name.len();
        };
        let end = at + tail.len();
        line.location = None;
        if tail.ends_with(b")")
            && let Some(offset) = memchr::memmem::find(tail, b" loc(")
        {
            line.after.move_to(at + offset);
            line.location = line.after.location().ok().filter(|_| line.after.last_end == end)?;
            tail = &tail[..offset];
        }
        line.literal = None;
        if line.names.is_empty()
            && let Some(numbers) = plain_numbers(tail)
        {
            line.literal = Some(at + numbers.start..at + numbers.end);
            pattern.extend_from_slice(&tail[..numbers.start]);
            // No line holds one, so this cannot be mistaken for text.
            pattern.push(b'\n');
            tail = &tail[numbers.end..];
        }
        pattern.extend_from_slice(tail);
        pattern.push(line.location.is_some().into());
        line.after.move_to(end);
        line.after.head()
    }

    /// Adds a node like that of the slot's template, if the line fits it and all its operands are defined.
    #[inline(always)]
    fn copy(&mut self, slot: usize, graph: GraphId, head: Head<'t>, line: &Line<'t>, dialect: &str) -> Option<()> {
        let Repeats { slots, pattern, era, .. } = &self.repeats;
        let template = slots[slot].template.as_deref()?;
        if template.era != *era || template.inner_dialect != dialect || template.pattern != *pattern {
            return None;
        }
        let mut inputs = SmallVec::new();
        for (&(_, name), &index) in line.names.iter().zip(&template.indices) {
            inputs.push(Some(self.scope.find_named(name, index)?));
        }
        let (original, name) = (&self.model[template.node], Name::new(head.name));
        let attrs = match template.literal.zip(line.literal.clone()) {
            Some((position, numbers)) => self.with_literal(&original.attrs, position, numbers)?,
            None => original.attrs.clone(),
        };
        let (ty, is_constant) = (self.model[original.outputs[0]].ty.clone(), template.is_constant);
        let node = self.model.add_node(Node {
            graph,
            name: name.clone(),
            source_name: original.source_name.clone(),
            op: original.op.clone(),
            inputs,
            control_inputs: ThinVec::new(),
            outputs: SmallVec::new(),
            attrs,
            regions: ThinVec::new(),
            device: original.device.clone(),
            span: Span { start: head.start, end: line.after.last_end },
            damaged: false,
        });
        let output = self.model.add_output(node, name, ty);
        if is_constant {
            constants::attach(&mut self.model, node);
        }
        if let Some(location) = line.location {
            self.locations.place_node(node, location);
        }
        self.define_results(node, head.name, output, 1);
        Some(())
    }

    /// `attrs`, with other `numbers` in the tensor at `position`. A flaw in them is left for the grammar to report.
    fn with_literal(&self, attrs: &Attrs, position: usize, numbers: Range<usize>) -> Option<Attrs> {
        let like = attrs.iter().nth(position)?.1.as_tensor()?;
        let constant = elements::dense(self.file, &self.file[numbers], like.dtype(), like.shape().into()).ok()?;
        let mut constant = Some(Attr::Tensor(constant));
        let entry = |(index, (key, attr)): (usize, (&Name, &Attr))| {
            (key.clone(), constant.take_if(|_| index == position).unwrap_or_else(|| attr.clone()))
        };
        Some(attrs.iter().enumerate().map(entry).collect())
    }
}

/// What lies within the first `dense<…>` of `text`, if that is only numbers and square brackets.
fn plain_numbers(text: &[u8]) -> Option<Range<usize>> {
    let start = memchr::memchr_iter(b'<', text).find(|&bracket| text[..bracket].ends_with(b"dense"))? + 1;
    let is_plain = |byte: &&u8| matches!(byte, b'0'..=b'9' | b'.' | b',' | b' ' | b'-' | b'+' | b'e' | b'[' | b']');
    let end = start + text[start..].iter().take_while(is_plain).count();
    let is_whole = text.get(end) == Some(&b'>') && text[end - 1] != b'-';
    (is_whole && matches!(text[start], b'0'..=b'9' | b'-' | b'[')).then_some(start..end)
}

impl Observed {
    /// The position among `attrs` of the tensor that is written at `offset`.
    fn attr_of(&self, offset: usize, attrs: &Attrs) -> Option<usize> {
        let (_, constant) = self.literal.as_ref().filter(|(start, _)| *start == offset)?;
        attrs.iter().position(|(_, attr)| attr.as_tensor().is_some_and(|own| own.identity() == constant.identity()))
    }

    /// Whether what the pattern leaves out is just the operands and the location: no `%` in a string, for one.
    fn agrees_with(&self, line: &Line) -> bool {
        !self.depends_on_names
            && self.uses.iter().map(|(offset, _)| offset).eq(line.names.iter().map(|(offset, _)| offset))
            && self.location == line.location.map(|location| location.position)
    }
}
