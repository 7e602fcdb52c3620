//! Custom syntax, read without knowing the dialect.
//!
//! Every `%name` is an operand, unless a region follows and the name is new: then it is that region's argument.
//! Dictionaries, `keyword = value` and literals become attributes. The types at the end give the results theirs.

use rustc_hash::FxHashSet;
use smol_str::format_smolstr;

use super::DEEPEST_ATTRIBUTE;
use super::boundary::Braces;
use super::builder::Kind;
use super::cursor::{Cursor, Parsed};
use super::forms::Form;
use super::operation::Draft;
use super::parser::Parser;
use super::regions::Argument;
use super::scope::Use;
use super::types::TypeList;
use tensorscope_core::model::{Attr, Name};

const LITERAL_WORDS: &[&str] = &["true", "false", "unit"];
const BRACKETED_LITERAL_WORDS: &[&str] =
    &["dense", "dense_resource", "sparse", "splat", "opaque", "array", "affine_map", "affine_set"];

#[derive(Default)]
struct Progress<'t> {
    /// The closing brackets that are owed.
    open: Vec<u8>,
    /// Where the outermost open bracket is.
    group_start: usize,
    /// Literals lie among the operands in that bracket.
    group_has_literals: bool,
    /// The open parenthesis lists a region's arguments.
    in_signature: bool,
    /// The keyword that names the next literal.
    label: Option<&'t str>,
    /// How many literals have been named by position.
    literals: usize,
    /// The operands before this one precede an earlier region.
    settled_uses: usize,
    has_types: bool,
    /// Between an arrow and the `=` or the region that follows it.
    in_results: bool,
    subscripts: FxHashSet<(&'t str, u32)>,
    /// The types written inside brackets, as in `outs(%a : f32)`.
    inner_types: TypeList,
    /// The types after `to` or `into`.
    target_types: Option<TypeList>,
    successors: Vec<Attr>,
}

impl<'t> Parser<'t> {
    /// Reads to the end of the operation. What makes no sense is reported and skipped.
    pub fn fallback(&mut self, draft: &mut Draft<'t, '_>) {
        let mut progress = Progress { settled_uses: draft.uses.len(), ..Progress::default() };
        while !self.at_operation_end(draft, &progress) {
            let before = self.cursor;
            match self.piece(draft, &mut progress) {
                Ok(()) => {}
                Err(fault) if fault.is_limit() => {
                    self.model[draft.node].damaged = true;
                    self.abandon(&fault, Some(draft.node));
                }
                Err(fault) => {
                    self.damage(draft, &fault);
                    self.skip_piece(before);
                }
            }
        }
        if let Some(&close) = progress.open.last() {
            self.damage(draft, &self.cursor.fault(format!("expected `{}`", char::from(close))));
        } else if self.wants_more() {
            self.damage(draft, &self.cursor.fault("expected the rest of the operation"));
        }
        if !progress.successors.is_empty() {
            draft.push_attr("successors", Attr::List(progress.successors.into()));
        }
        if draft.result_types.is_none() && !draft.results.is_empty() {
            draft.result_types = progress.target_types;
            if draft.syntax.form == Form::Linalg && draft.listed_types.is_empty() {
                draft.listed_types = progress.inner_types;
            }
        }
    }

    /// Whether the last token cannot end an operation.
    fn wants_more(&self) -> bool {
        let last = self.cursor.previous();
        matches!(last, b',' | b':' | b'=') || last == b'>' && self.file[..self.cursor.last_end].ends_with(b"->")
    }

    fn at_operation_end(&self, draft: &Draft, progress: &Progress) -> bool {
        let cursor = self.cursor;
        if cursor.at_end() || cursor.peek() == b'}' && !progress.open.contains(&b'}') {
            return true;
        }
        let is_complete = progress.open.is_empty() && !self.wants_more();
        if !cursor.starts_line {
            // Operations seldom share a line, and then the first ends with its types.
            return is_complete && progress.has_types && !cursor.is_attached() && cursor.at_new_statement(draft.start);
        }
        if is_complete || self.model[draft.node].damaged {
            return cursor.at_new_statement(draft.start);
        }
        cursor.at_named_results() || cursor.at_generic_operation() || cursor.peek_word() == Some("func.func")
    }

    /// Moves on from a piece that could not be read, by at least one byte.
    fn skip_piece(&mut self, start: Cursor<'t>) {
        self.cursor = start;
        match start.peek() {
            b'{' | b'<' | b'(' | b'[' if self.cursor.skip_group().is_ok() => {}
            b'{' | b'"' => self.cursor.skip_line(),
            _ if self.cursor.word().is_some() => {}
            _ => self.cursor.bump(),
        }
    }

    fn piece(&mut self, draft: &mut Draft<'t, '_>, progress: &mut Progress<'t>) -> Parsed<()> {
        let label = progress.label.take();
        match self.cursor.peek() {
            b'%' => self.operand(draft, progress, label)?,
            b'=' => {
                progress.in_results = false;
                self.cursor.bump();
            }
            b',' | b'*' | b'+' | b'?' | b'|' | b'.' | b';' | b'>' | b'/' => self.cursor.bump(),
            b':' => {
                self.cursor.bump();
                self.types_after_colon(draft, progress)?;
            }
            b'-' if self.cursor.eat_text("->") => self.types_after_arrow(draft, progress)?,
            b'{' => self.braces(draft, progress, label)?,
            b'(' | b'[' | b'<' => self.bracket(draft, progress, label)?,
            close @ (b')' | b']' | b'}') => self.close_bracket(draft, progress, close)?,
            b'^' => {
                let block = self.cursor.prefixed(b'^').ok_or_else(|| self.cursor.fault("expected a block"))?;
                progress.successors.push(Attr::Enum(block.into()));
            }
            b'"' | b'@' | b'#' => self.literal(draft, progress, label)?,
            _ if self.cursor.at_number() => self.literal(draft, progress, label)?,
            b'-' => self.cursor.bump(),
            _ if self.cursor.at_type() => {
                let types = self.bare_types()?;
                match label {
                    _ if !progress.open.is_empty() => progress.inner_types.extend(types),
                    Some("to" | "into") => progress.target_types = Some(types),
                    _ => draft.listed_types.extend(types),
                }
            }
            _ => self.keyword(draft, progress, label)?,
        }
        Ok(())
    }

    fn operand(&mut self, draft: &mut Draft<'t, '_>, progress: &mut Progress<'t>, label: Option<&str>) -> Parsed<()> {
        let mut used = self.value_use()?;
        let mut next = self.cursor;
        if next.eat(b'=') {
            used.declares = true;
            // `%argument = %initial` gives the argument the type of its initial value.
            if let Some(name) = next.prefixed(b'%')
                && next.peek() != b'#'
                && let Some(initial) = self.scope.find(&Use { name, ..used.clone() })
            {
                used.ty = Some(self.model[initial].ty.clone());
            }
        } else if !progress.open.is_empty() && next.eat(b':') && next.at_type() {
            used.declares = progress.in_signature;
            let colon = std::mem::replace(&mut self.cursor, next);
            used.ty = self.value_type().ok();
            self.cursor = colon;
        }
        used.declares |= label == Some("as");
        let is_operand = match draft.syntax.form {
            Form::AffineAccess if !progress.open.is_empty() => progress.subscripts.insert((used.name, used.index)),
            Form::Tied => !progress.in_results || progress.open.last() == Some(&b'}'),
            _ => true,
        };
        if is_operand {
            draft.uses.push(used);
        }
        Ok(())
    }

    fn types_after_colon(&mut self, draft: &mut Draft<'t, '_>, progress: &mut Progress) -> Parsed<()> {
        if !progress.open.is_empty() {
            return Ok(());
        }
        progress.has_types = true;
        if self.cursor.peek() == b'(' {
            // It fails where sizes are mixed in, as in `(tensor<?xf32>{%size}) -> …`; those are read piece by piece.
            if let Ok(types) = self.attempt(Self::function_type) {
                draft.set_types(types);
            }
        } else if self.cursor.at_type() {
            draft.listed_types = self.attempt(Self::bare_types)?;
        }
        Ok(())
    }

    fn types_after_arrow(&mut self, draft: &mut Draft<'t, '_>, progress: &mut Progress) -> Parsed<()> {
        if progress.open.is_empty() && !draft.results.is_empty() {
            progress.in_results = true;
            if self.cursor.peek() == b'(' {
                draft.result_types = self.attempt(Self::parenthesized_types).ok();
            } else if self.cursor.at_type() {
                draft.result_types = Some(self.attempt(Self::bare_types)?);
            }
        }
        Ok(())
    }

    fn braces(&mut self, draft: &mut Draft<'t, '_>, progress: &mut Progress<'t>, label: Option<&str>) -> Parsed<()> {
        let kind = match self.cursor.braces() {
            _ if label == Some("attributes") => Braces::Dictionary,
            _ if draft.syntax.form == Form::Function && !progress.has_types && progress.open.is_empty() => {
                Braces::Region
            }
            Braces::Empty
                if label == Some("else") || expects_region(draft, progress) && !self.has_braces_after_empty() =>
            {
                Braces::Region
            }
            kind => kind,
        };
        match kind {
            Braces::Empty | Braces::Dictionary => self.dictionary(&mut draft.attrs),
            Braces::Other => self.open_bracket(progress, b'}'),
            Braces::Region => {
                self.claim_arguments(draft, progress.settled_uses);
                progress.settled_uses = draft.uses.len();
                progress.has_types = true;
                progress.in_results = false;
                self.region(draft)
            }
        }
    }

    fn has_braces_after_empty(&self) -> bool {
        let mut after = self.cursor;
        after.eat(b'{') && after.eat(b'}') && after.peek() == b'{'
    }

    /// Turns the operands from `first` on that define a name into the arguments of the region at the cursor.
    fn claim_arguments(&mut self, draft: &mut Draft<'t, '_>, first: usize) {
        let mut inside = self.cursor;
        inside.bump();
        let has_own_arguments = inside.peek() == b'^';
        let recent: Vec<_> = draft.uses.drain(first..).collect();
        for used in recent {
            if has_own_arguments {
                if !used.declares {
                    draft.uses.push(used);
                }
            } else if used.declares || used.index == 0 && self.scope.find(&used).is_none() {
                let ty = used.ty.unwrap_or_else(|| self.types.unknown.clone());
                draft.arguments.push(Argument { name: used.name, ty, location: None });
            } else {
                draft.uses.push(used);
            }
        }
    }

    fn open_bracket(&mut self, progress: &mut Progress, close: u8) -> Parsed<()> {
        if progress.open.len() >= DEEPEST_ATTRIBUTE {
            return Err(self.cursor.fault(format!("brackets nest deeper than the limit of {DEEPEST_ATTRIBUTE}")));
        }
        if progress.open.is_empty() {
            progress.group_start = self.cursor.position;
            progress.group_has_literals = false;
            progress.in_signature = close == b')' && b"=)".contains(&self.cursor.previous());
        }
        progress.open.push(close);
        self.cursor.bump();
        Ok(())
    }

    fn close_bracket(&mut self, draft: &mut Draft, progress: &mut Progress, close: u8) -> Parsed<()> {
        if progress.open.pop_if(|owed| *owed == close).is_none() {
            return Err(self.cursor.fault(format!("this `{}` closes nothing", char::from(close))));
        }
        self.cursor.bump();
        if progress.open.is_empty() && close == b']' && progress.group_has_literals {
            let subscripts = self.opaque(progress.group_start);
            name_literal(draft, progress, None, subscripts);
        }
        Ok(())
    }

    /// A bracket that holds only literals is one attribute; any other is read piece by piece.
    fn bracket(&mut self, draft: &mut Draft<'t, '_>, progress: &mut Progress<'t>, label: Option<&str>) -> Parsed<()> {
        let start = self.cursor;
        let mut after = start;
        let mut inside = start;
        inside.bump();
        if start.peek() == b'<' && inside.peek() == b'{' {
            self.cursor = inside;
            self.dictionary(&mut draft.attrs)?;
            return self.cursor.expect(b'>');
        }
        let is_literal = !b"%{".contains(&inside.peek())
            && after.skip_group().is_ok()
            && memchr::memchr2(b'%', b'^', after.since(start.position)).is_none();
        if !is_literal {
            return match start.peek() {
                b'(' => self.open_bracket(progress, b')'),
                b'[' => self.open_bracket(progress, b']'),
                _ => self.open_angle_bracket(),
            };
        }
        let is_empty = inside.position + 1 == after.last_end;
        self.cursor = if start.peek() == b'[' { start } else { inside };
        let value = self.attribute();
        let fills_bracket = self.cursor.last_end + 1 >= after.last_end;
        self.cursor = after;
        if !is_empty || start.peek() == b'[' && !draft.syntax.positional.is_empty() {
            let value = match value {
                Ok(value) if fills_bracket => value,
                _ => self.opaque(start.position),
            };
            name_literal(draft, progress, label, value);
        }
        Ok(())
    }

    /// Angle brackets are not paired up, since they may be comparisons. Only their depth is held to the limit.
    fn open_angle_bracket(&mut self) -> Parsed<()> {
        let mut ahead = self.cursor;
        match ahead.skip_group() {
            Err(fault) if fault.is_limit() => Err(fault),
            _ => self.cursor.expect(b'<'),
        }
    }

    fn literal(&mut self, draft: &mut Draft<'t, '_>, progress: &mut Progress, label: Option<&str>) -> Parsed<()> {
        self.literal_type = None;
        let is_typed = draft.syntax.kind == Kind::Constant && progress.open.is_empty();
        self.declared_type = if self.cursor.previous() == b'=' { draft.listed_types.last().cloned() } else { None };
        let value = if is_typed { self.attribute() } else { self.untyped_attribute() };
        self.declared_type = None;
        if let Some(ty) = self.literal_type.take()
            && progress.open.is_empty()
        {
            draft.listed_types = TypeList::from_iter([ty]);
            progress.has_types = true;
        }
        name_literal(draft, progress, label, value?);
        Ok(())
    }

    fn keyword(&mut self, draft: &mut Draft<'t, '_>, progress: &mut Progress<'t>, label: Option<&str>) -> Parsed<()> {
        if let Some(location) = self.cursor.location()? {
            if progress.open.is_empty() {
                draft.location = Some(location);
            }
            return Ok(());
        }
        let mut next = self.cursor;
        let word = next.word().ok_or_else(|| next.fault("expected an operand, a type or an attribute"))?;
        if LITERAL_WORDS.contains(&word) || next.peek() == b'<' && BRACKETED_LITERAL_WORDS.contains(&word) {
            return self.literal(draft, progress, label);
        }
        self.cursor = next;
        if self.cursor.eat(b'=') {
            if !self.special_clause(draft, word)? {
                match self.attempt(Self::untyped_attribute) {
                    Ok(value) => draft.attrs.push((generic_name(draft, word), value)),
                    Err(_) => progress.label = Some(word),
                }
            }
        } else if matches!(word, "public" | "private" | "nested") {
            draft.push_attr("sym_visibility", Attr::string(word));
        } else if draft.syntax.form == Form::Comparison && progress.literals < draft.syntax.positional.len() {
            name_literal(draft, progress, None, Attr::Enum(word.into()));
        } else if b"%{([<\"#".contains(&next.peek()) || next.at_number() || next.at_type() {
            progress.label = Some(word);
        } else if progress.open.is_empty() {
            draft.attrs.push((generic_name(draft, word), Attr::Unit));
        }
        Ok(())
    }
}

fn expects_region(draft: &Draft, progress: &Progress) -> bool {
    matches!(draft.syntax.form, Form::Module | Form::Island | Form::ExecutorGraph | Form::Replicate)
        || draft.uses[progress.settled_uses..].iter().any(|used| used.declares)
}

fn generic_name(draft: &Draft, keyword: &str) -> Name {
    draft.syntax.renames.iter().find(|(written, _)| *written == keyword).map_or(keyword, |(_, generic)| generic).into()
}

/// Keeps a literal under its keyword, else under the name that its position has.
fn name_literal(draft: &mut Draft, progress: &mut Progress, label: Option<&str>, value: Attr) {
    if !progress.open.is_empty() && label.is_none() {
        progress.group_has_literals = true;
        return;
    }
    let key = match (label, draft.syntax.positional.get(progress.literals)) {
        (Some(label), _) => generic_name(draft, label),
        (None, Some(&name)) => Name::new_static(name),
        (None, None) if progress.literals == 0 && value.as_function().is_some() => Name::new_static("symbol"),
        (None, None) => format_smolstr!("literal_{}", progress.literals),
    };
    if label.is_none() {
        progress.literals += 1;
    }
    // A symbol's definition and a foreign call's target are strings in the generic form.
    let value = match (key.as_str(), value.as_function()) {
        ("sym_name" | "call_target_name", Some(symbol)) => Attr::string(&symbol.name),
        _ => value,
    };
    draft.attrs.push((key, value));
}
