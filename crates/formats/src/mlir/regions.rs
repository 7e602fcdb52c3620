//! Regions and their blocks.

use smol_str::format_smolstr;

use super::DEEPEST_REGION;
use super::cursor::{Cursor, Fault, Parsed};
use super::forms::Form;
use super::operation::Draft;
use super::parser::Parser;
use super::syntax::{is_terminator, region_role};
use super::types::Type;
use tensorscope_core::model::{Attr, Block, Graph, GraphId, GraphKind, Model, Name, NodeId, Origin, Value, ValueId};

#[derive(Clone)]
pub struct Argument<'t> {
    pub name: &'t str,
    pub ty: Type,
    pub location: Option<Cursor<'t>>,
}

impl<'t> Parser<'t> {
    pub fn add_region(&mut self, owner: NodeId) -> GraphId {
        let sequential = !matches!(self.model[owner].op.name.as_str(), "tf_executor.graph" | "tfg.graph" | "tfg.func");
        let graph =
            self.model.add_graph(Graph { parent: Some(owner), sequential, ..Graph::new("", GraphKind::Region) });
        self.model[owner].regions.push(graph);
        graph
    }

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
            let graph = self.add_region(draft.node);
            let outer = self.scope.open(draft.syntax.is_isolated());
            let arguments = std::mem::take(&mut draft.arguments);
            self.model[graph].inputs = self.define_arguments(graph, arguments, draft.syntax.form == Form::Function);
            self.region_depth += 1;
            if !self.region_body(graph, draft) {
                self.damage(draft, &Fault { offset: brace, message: "this region is not closed".into() });
                self.is_cut_off |= self.cursor.at_end();
            }
            self.region_depth -= 1;
            self.scope.close(outer, &mut self.model);
            self.finish_blocks(graph);
        }
        draft.commit(self.cursor);
        Ok(())
    }

    /// Reads blocks and operations. Tells whether the closing brace was found.
    fn region_body(&mut self, graph: GraphId, draft: &Draft<'t, '_>) -> bool {
        let is_function = draft.syntax.form == Form::Function;
        while !self.cursor.eat(b'}') {
            if self.cursor.at_end() {
                if let Some(cut) = self.last_node(graph).filter(|_| !self.cursor.starts_line) {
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
        let is_entry = self.model[graph].nodes.is_empty() && self.model[graph].blocks.is_empty();
        let arguments = self.define_arguments(graph, arguments, is_function && is_entry);
        let graph = &mut self.model[graph];
        if is_entry {
            graph.inputs.extend(&arguments);
        } else if graph.blocks.is_empty() {
            graph.blocks.push(Block { label: "^entry".into(), arguments: graph.inputs.clone(), first_node: 0 });
        }
        let arguments = if is_entry { graph.inputs.clone() } else { arguments };
        graph.blocks.push(Block { label, arguments, first_node: graph.nodes.len() });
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

    fn define_arguments(&mut self, graph: GraphId, arguments: Vec<Argument<'t>>, are_named: bool) -> Vec<ValueId> {
        let define = |argument: Argument<'t>| {
            let value = self.model.add_value(Value::new(graph, argument.name, Origin::Argument, argument.ty));
            self.scope.define(argument.name, value, 1);
            if let Some(location) = argument.location.filter(|_| are_named) {
                self.locations.place_argument(value, location);
            }
            value
        };
        arguments.into_iter().map(define).collect()
    }

    fn finish_blocks(&mut self, id: GraphId) {
        if self.model[id].blocks.len() == 1 {
            self.model[id].blocks.clear();
        }
        let graph = &self.model[id];
        let candidates = if graph.blocks.is_empty() { 1 } else { graph.nodes.len() };
        let terminates = |node: &&NodeId| is_terminator(&self.model[**node].op.name);
        self.model[id].terminator = graph.nodes.iter().rev().take(candidates).find(terminates).copied();
    }
}

/// Gives the regions of a finished node their kind and name.
pub fn describe(model: &mut Model, node: NodeId, form: Form) {
    let symbol = model[node].attrs.get("sym_name").and_then(Attr::as_str).map(Name::new);
    if let Some(symbol) = symbol.as_ref().filter(|_| model[node].outputs.is_empty()) {
        model[node].name = format_smolstr!("@{symbol}");
    }
    let regions = model[node].regions.clone();
    for (index, &region) in regions.iter().enumerate() {
        let (kind, name) = match (form, symbol.clone()) {
            (Form::Function, Some(symbol)) if index == 0 => (GraphKind::Function, symbol),
            (Form::Module, symbol) => (GraphKind::TopLevel, symbol.unwrap_or(Name::new_static("module"))),
            _ => {
                let role = region_role(&model[node].op, index, regions.len());
                (GraphKind::Region, format_smolstr!("{} {role}", model[node].name))
            }
        };
        (model[region].kind, model[region].name) = (kind, name);
        if kind != GraphKind::Region {
            model[region].attrs = model[node].attrs.clone();
        }
    }
}
