//! Regions and their blocks.

use super::cursor::{Cursor, Fault, Parsed};
use super::forms::Form;
use super::operation::Draft;
use super::parser::Parser;
use super::{DEEPEST_REGION, builder};

use super::types::Type;
use tensorscope_core::model::{GraphId, Name, Origin, Value, ValueId};

#[derive(Clone)]
pub struct Argument<'t> {
    pub name: &'t str,
    pub ty: Type,
    pub location: Option<Cursor<'t>>,
}

impl<'t> Parser<'t> {
    /// Tells whether one more region may open here, and gives up on the chunk if not.
    pub fn has_room_for_region(&mut self, draft: &Draft) -> bool {
        if self.region_depth >= DEEPEST_REGION {
            let fault = self.cursor.fault(format!("regions nest deeper than the limit of {DEEPEST_REGION}"));
            self.abandon(&fault, Some(draft.node));
            self.model[draft.node].damaged = true;
        }
        self.region_depth < DEEPEST_REGION
    }

    /// `{ … }`, whose first block takes `draft.arguments`. Once the brace is read, nothing fails.
    pub fn region(&mut self, draft: &mut Draft<'t, '_>) -> Parsed<()> {
        let brace = self.cursor.position;
        self.cursor.expect(b'{')?;
        let is_declaration = draft.syntax.form == Form::Function && self.cursor.eat(b'}');
        if !is_declaration && self.has_room_for_region(draft) {
            let graph = builder::add_region(&mut self.model, draft.node);
            let outer = self.scope.open(draft.syntax.kind.is_isolated());
            let arguments = std::mem::take(&mut draft.arguments);
            self.model[graph].inputs = self.define_arguments(graph, arguments, draft.syntax.form == Form::Function);
            self.region_depth += 1;
            if !self.region_body(graph, draft) {
                self.damage(draft, &Fault { offset: brace, message: "this region is not closed".into() });
                self.is_cut_off |= self.cursor.at_end();
            }
            self.region_depth -= 1;
            self.scope.close(outer, &mut self.model);
            builder::end_region(&mut self.model, graph);
        }
        draft.commit(self.cursor);
        Ok(())
    }

    /// Reads blocks and operations. Tells whether the closing brace was found.
    fn region_body(&mut self, graph: GraphId, draft: &Draft<'t, '_>) -> bool {
        let is_function = draft.syntax.form == Form::Function;
        while !self.cursor.eat(b'}') {
            if self.cursor.at_end() {
                // Text that ends within a line has cut the operation on it.
                if !self.cursor.starts_line
                    && let Some(cut) = self.last_node(graph)
                {
                    self.model[cut].damaged = true;
                }
                return false;
            }
            if is_function && self.at_sibling_function(draft.start) {
                return false;
            }
            let read = match self.cursor.peek() {
                b'^' => self.block_header(graph, is_function),
                b'b' if self.cursor.at_block_header() => self.block_header(graph, is_function),
                _ => self.statement(graph, draft.syntax.inner_dialect),
            };
            if let Err(fault) = read {
                self.report(&fault, None);
                if self.cursor.peek() != b'}' {
                    self.skip_to_statement(true);
                }
            }
        }
        true
    }

    /// Whether the next function begins, which shows that the one at `start` lost its closing brace.
    fn at_sibling_function(&self, start: usize) -> bool {
        self.cursor.rest().starts_with(b"func.func ")
            && self.cursor.starts_line
            && self.cursor.indentation(self.cursor.position) <= self.cursor.indentation(start)
    }

    /// `^label(%a: i32):`
    fn block_header(&mut self, graph: GraphId, is_function: bool) -> Parsed<()> {
        let label = self.cursor.prefixed(b'^').or_else(|| self.cursor.word());
        let label = Name::new(label.ok_or_else(|| self.cursor.fault("expected a block's label"))?);
        let mut arguments = Vec::new();
        let read = if self.cursor.peek() == b'(' { self.argument_list(&mut arguments) } else { Ok(()) };
        let are_named = is_function && builder::is_at_entry(&self.model[graph]);
        let arguments = self.define_arguments(graph, arguments, are_named);
        builder::begin_block(&mut self.model[graph], label, arguments);
        read?;
        self.cursor.expect(b':')
    }

    /// `(%a: i32 loc(…), …)`
    pub fn argument_list(&mut self, arguments: &mut Vec<Argument<'t>>) -> Parsed<()> {
        self.list(b'(', b')', |parser| {
            let name = parser.value_use()?.name;
            parser.cursor.expect(b':')?;
            arguments.push(Argument { name, ty: parser.value_type()?, location: parser.cursor.location()? });
            Ok(())
        })
    }

    /// Only a function's arguments take names from their locations.
    fn define_arguments(&mut self, graph: GraphId, arguments: Vec<Argument<'t>>, are_named: bool) -> Vec<ValueId> {
        let mut values = Vec::new();
        for argument in arguments {
            let value = self.model.add_value(Value::new(graph, argument.name, Origin::Argument, argument.ty));
            self.scope.define(argument.name, value, 1);
            if are_named && let Some(location) = argument.location {
                self.locations.place_argument(value, location);
            }
            values.push(value);
        }
        values
    }
}
