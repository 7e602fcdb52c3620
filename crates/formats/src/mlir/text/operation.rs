//! One operation: its results and name, the generic form, and how what was read becomes a node.

use std::rc::Rc;

use smallvec::SmallVec;
use smol_str::format_smolstr;

use super::builder::{self, Entries};
use super::cursor::{Cursor, Fault, Parsed, to_name, unescape};

use super::parser::Parser;
use super::regions;
use super::scope::Use;
use super::syntax::{Syntax, qualified};
use super::types::TypeList;
use tensorscope_core::model::{Attr, GraphId, Name, Node, NodeId, Span, ValueId};

/// Nodes read between two reports of progress.
const PROGRESS_INTERVAL: usize = 4096;

/// `%name` or `%name:count`, before the `=`.
#[derive(Clone, Copy)]
pub struct ResultGroup<'t> {
    name: &'t str,
    count: usize,
}

/// An operation while it is being read.
pub struct Draft<'t, 'r> {
    pub node: NodeId,
    pub syntax: Rc<Syntax>,
    pub start: usize,
    pub results: &'r [ResultGroup<'t>],
    is_wrapped: bool,
    pub uses: SmallVec<[Use<'t>; 4]>,
    pub attrs: Entries,
    /// The types that custom syntax lists without saying whose they are.
    pub listed_types: TypeList,
    pub result_types: Option<TypeList>,
    pub location: Option<Cursor<'t>>,
    /// The arguments of its next region, where they are written outside it.
    pub arguments: Vec<regions::Argument<'t>>,
    /// Where to read again from after a fault, and how many operands and attributes precede that.
    resume: (Cursor<'t>, usize, usize),
}

impl<'t> Draft<'t, '_> {
    pub fn result_count(&self) -> usize {
        self.results.iter().map(|group| group.count).sum::<usize>().saturating_sub(self.is_wrapped.into())
    }

    pub fn attr(&self, key: &str) -> Option<&Attr> {
        builder::find(&self.attrs, key)
    }

    pub fn take_attr(&mut self, key: &str) -> Option<Attr> {
        let index = self.attrs.iter().position(|(name, _)| name == key)?;
        Some(self.attrs.remove(index).1)
    }

    pub fn push_attr(&mut self, key: &str, attr: Attr) {
        self.attrs.push((key.into(), attr));
    }

    /// All before `cursor` is read for good. A region must never be read twice.
    pub fn commit(&mut self, cursor: Cursor<'t>) {
        self.resume = (cursor, self.uses.len(), self.attrs.len());
    }

    pub fn set_types(&mut self, (operands, results): (TypeList, TypeList)) {
        if operands.len() == self.uses.len() {
            for (used, ty) in self.uses.iter_mut().zip(operands) {
                used.ty = Some(ty);
            }
        }
        self.result_types = Some(results);
    }
}

impl<'t> Parser<'t> {
    /// Reads an operation into `graph`. It fails only before a name: from there on, a node is kept.
    pub fn statement(&mut self, graph: GraphId, inner_dialect: &'static str) -> Parsed<()> {
        if self.model.nodes.len() >= self.next_report {
            self.next_report = self.model.nodes.len() + PROGRESS_INTERVAL;
            if self.job.advance(self.cursor.position, self.file.len()).is_err() {
                self.abandon(&self.cursor.fault("cancelled"), None);
                return Ok(());
            }
        }
        let start = self.cursor.position;
        let groups = self.attempt(Self::result_groups)?;
        let (node, _) = self.operation(graph, start, &groups, false, inner_dialect)?;
        self.define_results(node, &groups);
        Ok(())
    }

    /// Brings the names of a node's results into scope. The last name takes all results that are left.
    fn define_results(&mut self, node: NodeId, groups: &[ResultGroup<'t>]) {
        let mut next = 0;
        for (index, group) in groups.iter().enumerate() {
            let Some(&first) = self.model[node].outputs.get(next) else { break };
            let left = self.model[node].outputs.len() - next;
            let count = if index + 1 == groups.len() { left } else { group.count.min(left) };
            if !self.scope.define(group.name, first, count) {
                self.warn(self.model[node].span.start, format!("{} is defined twice", group.name), Some(node));
            }
            next += count;
        }
    }

    fn result_groups(&mut self) -> Parsed<SmallVec<[ResultGroup<'t>; 2]>> {
        let mut groups = SmallVec::new();
        while let Some(name) = self.cursor.prefixed(b'%') {
            let count = if self.cursor.eat(b':') { self.cursor.size()? } else { 1 };
            self.results_left = self.results_left.checked_sub(count).ok_or_else(|| {
                self.cursor.fault(format!("{name} claims {count} results, more than a file of this size can use"))
            })?;
            groups.push(ResultGroup { name, count });
            if !self.cursor.eat(b',') {
                self.cursor.expect(b'=')?;
                break;
            }
        }
        Ok(groups)
    }

    /// The syntax of the operation spelled `name`; `inner_dialect` is given where the name may lack a dialect.
    pub fn syntax(&mut self, name: &'t [u8], inner_dialect: Option<&'static str>) -> Rc<Syntax> {
        // No dialect is called `"`, so that stands for the generic form.
        let syntax = self.syntaxes.entry((inner_dialect.unwrap_or("\""), name)).or_insert_with(|| {
            let written = to_name(&unescape(name));
            Rc::new(match inner_dialect {
                Some(dialect) => Syntax::new(&qualified(&written, dialect)),
                None => Syntax::new(&written),
            })
        });
        syntax.clone()
    }

    /// Reads from the name on, and gives the node with its location. The results are named but not yet in scope.
    /// A wrapped operation borrows the names of its island, whose last result is its own.
    pub fn operation(
        &mut self,
        graph: GraphId,
        start: usize,
        results: &[ResultGroup<'t>],
        is_wrapped: bool,
        inner_dialect: &'static str,
    ) -> Parsed<(NodeId, Option<Cursor<'t>>)> {
        let is_generic = self.cursor.peek() == b'"';
        let syntax = match self.cursor.operation_name() {
            Some(word) => self.syntax(word.as_bytes(), Some(inner_dialect)),
            None if is_generic => self.cursor.string().map(|name| self.syntax(name, None))?,
            None => return Err(self.cursor.fault("expected an operation")),
        };
        let name = match results.first() {
            Some(group) => Name::new(group.name),
            None => format_smolstr!("{}:{}", syntax.operator.spelling, self.line_of(start)),
        };
        let mut draft = Draft {
            node: self.model.add_node(Node::new(graph, name, syntax.operator.clone())),
            syntax,
            start,
            results,
            is_wrapped,
            uses: SmallVec::new(),
            attrs: Entries::new(),
            listed_types: TypeList::new(),
            result_types: None,
            location: None,
            arguments: Vec::new(),
            resume: (self.cursor, 0, 0),
        };
        let read = if is_generic { self.generic_form(&mut draft) } else { self.custom_form(&mut draft) };
        if let Err(fault) = read {
            self.recover(&mut draft, &fault, is_generic);
        }
        self.finish(&mut draft);
        Ok((draft.node, draft.location))
    }

    /// `(operands) [successors] <{properties}> (regions) {attributes} : type`
    fn generic_form(&mut self, draft: &mut Draft<'t, '_>) -> Parsed<()> {
        self.operand_list(draft)?;
        if self.cursor.peek() == b'[' {
            let mut labels = Vec::new();
            self.list(b'[', b']', |parser| {
                let label = parser.cursor.prefixed(b'^').ok_or_else(|| parser.cursor.fault("expected a block"))?;
                labels.push(Attr::Enum(label.into()));
                parser.old_successor_operands(draft)
            })?;
            draft.push_attr("successors", Attr::List(labels.into()));
        }
        if self.cursor.eat(b'<') {
            if self.cursor.peek() == b'{' {
                self.dictionary(&mut draft.attrs)?;
            } else {
                draft.push_attr("properties", self.attribute()?);
            }
            self.cursor.expect(b'>')?;
        }
        if self.cursor.peek() == b'(' {
            self.list(b'(', b')', |parser| parser.region(draft))?;
        }
        if self.cursor.peek() == b'{' {
            self.dictionary(&mut draft.attrs)?;
        }
        self.cursor.expect(b':')?;
        if self.cursor.peek() == b'!' {
            self.value_type()?;
        } else {
            let types = self.function_type()?;
            let named = draft.result_count();
            let typed = types.1.len();
            // Until 2019 one name stood for all results.
            if named > 1 && named != typed || named == 1 && typed == 0 {
                self.damage(draft, &self.cursor.fault(format!("{named} results are named, but {typed} have a type")));
            }
            draft.set_types(types);
        }
        draft.location = self.cursor.location()?;
        Ok(())
    }

    /// `(%a, %b : i32, i32)` after a successor, as written until 2020.
    fn old_successor_operands(&mut self, draft: &mut Draft<'t, '_>) -> Parsed<()> {
        if self.cursor.eat(b'(') {
            while !self.cursor.eat(b':') {
                draft.uses.push(self.value_use()?);
                self.cursor.eat(b',');
            }
            self.bare_types()?;
            self.cursor.expect(b')')?;
        }
        Ok(())
    }

    pub fn operand_list(&mut self, draft: &mut Draft<'t, '_>) -> Parsed<()> {
        self.list(b'(', b')', |parser| parser.value_use().map(|used| draft.uses.push(used)))
    }

    pub fn value_use(&mut self) -> Parsed<Use<'t>> {
        let offset = self.cursor.position;
        let name = self.cursor.prefixed(b'%').ok_or_else(|| self.cursor.fault("expected a value"))?;
        let mut index = 0;
        let mut after = self.cursor;
        if after.eat(b'#') && after.at_number() {
            index = after.size()?.try_into().map_err(|_| self.cursor.fault("expected a result's number"))?;
            self.cursor = after;
        }
        Ok(Use { name, index, offset, ty: None, declares: false })
    }

    /// Reports the first fault of an operation, and marks its node.
    pub fn damage(&mut self, draft: &Draft, fault: &Fault) {
        if !self.model[draft.node].damaged {
            self.model[draft.node].damaged = true;
            self.report(fault, Some(draft.node));
        }
    }

    /// Reads the rest of an operation with the fallback, after its own grammar failed.
    fn recover(&mut self, draft: &mut Draft<'t, '_>, fault: &Fault, is_generic: bool) {
        let (cursor, uses, attrs) = draft.resume;
        self.cursor = cursor;
        draft.uses.truncate(uses);
        draft.attrs.truncate(attrs);
        draft.arguments.clear();
        if is_generic {
            self.damage(draft, fault);
        }
        self.fallback(draft);
        if !self.model[draft.node].damaged {
            self.model[draft.node].damaged = true;
            let message = format!("this form of {} is not known, so it cannot be run", draft.syntax.operator.spelling);
            self.warn(fault.offset, message, Some(draft.node));
        }
    }

    fn finish(&mut self, draft: &mut Draft<'t, '_>) {
        let id = draft.node;

        for used in draft.uses.drain(..) {
            self.scope.connect(&mut self.model, id, used);
        }
        self.add_results(draft);
        if let Some(location) = draft.location {
            self.locations.place_node(id, location);
        }
        self.model[id].span = Span { start: draft.start, end: self.cursor.last_end };
        builder::end_operation(&mut self.model, id, draft.syntax.kind, std::mem::take(&mut draft.attrs));
    }

    fn add_results(&mut self, draft: &mut Draft) {
        let id = draft.node;
        let types = draft.result_types.take().unwrap_or_default();
        let count = if self.model[id].damaged { types.len().max(draft.result_count()) } else { types.len() };
        let mut types = types.into_iter();
        let mut groups = draft.results.iter().peekable();
        let mut left = count;
        while left > 0 {
            let group = groups.next();
            // Results that the text does not name go by their node's name.
            let name = group.map_or_else(|| self.model[id].name.clone(), |group| Name::new(group.name));
            let written = group.map_or(left, |group| group.count);
            let size = if groups.peek().is_none() { left } else { written.min(left) };
            for index in 0..size {
                let name = if size.max(written) == 1 { name.clone() } else { format_smolstr!("{name}#{index}") };
                self.model.add_output(id, name, types.next().unwrap_or_else(|| self.types.unknown.clone()));
            }
            left -= size;
        }
    }

    /// Adds an operation that a shorthand stands for.
    pub fn implied_operation(&mut self, graph: GraphId, name: &'t str, inputs: &[ValueId], span: Span) -> NodeId {
        let operator = self.syntax(name.as_bytes(), None).operator.clone();
        let inputs = inputs.iter().copied().map(Some).collect();
        self.model.add_node(Node { inputs, span, ..Node::new(graph, name, operator) })
    }
}
