//! The operations, regions and blocks. An operand is an index among the values of the regions around it.

use std::sync::Arc;

use rustc_hash::FxHashSet;
use smol_str::format_smolstr;

use super::decoder::{Decoder, hexadecimal};
use super::input::Input;
use super::tables::{OperationName, Tables};
use super::{names, since};
use crate::damage::{Damage, Read};
use crate::mlir::DEEPEST_REGION;
use crate::mlir::builder::{self, Entries, Kind};
use tensorscope_core::job::Job;
use tensorscope_core::model::{
    Attr, Diagnostic, GraphId, Model, Name, Node, NodeId, Origin, Span, Value, ValueId, Vocabulary,
};

// The bits that tell which parts an operation has.
const HAS_ATTRIBUTES: u8 = 1;
const HAS_RESULTS: u8 = 2;
const HAS_OPERANDS: u8 = 4;
const HAS_SUCCESSORS: u8 = 8;
const HAS_REGIONS: u8 = 16;
const HAS_USE_ORDERS: u8 = 32;
const HAS_PROPERTIES: u8 = 64;

struct Reader<'a> {
    tables: &'a Tables<'a>,
    decoder: Decoder<'a>,
    job: &'a Job,
    model: Model,
    /// The kind and the attributes of each node. The builder gets them at the end, when values have names.
    unfinished: Vec<(Kind, Entries)>,
    /// The values of the open regions, outermost first. Each region has room for all of its own from the start.
    values: Vec<Option<ValueId>>,
    /// Where the innermost isolated region begins in `values`. Operands count from there.
    first_visible: usize,
    /// Operands that are read before they are defined: the node, the operand's position, and its place in `values`.
    waiting: Vec<(NodeId, usize, usize)>,
    /// Each value takes a byte at least, which bounds what regions can claim.
    values_left: usize,
    depth: usize,
    /// The operations of which it has been said that their properties are unknown.
    warned_of: FxHashSet<Name>,
}

/// A region while it is being read.
struct Region {
    graph: GraphId,
    block_count: usize,
    /// The places in `Reader::values` that its values have yet to fill.
    free: std::ops::Range<usize>,
}

pub fn read<'a>(tables: &'a Tables<'a>, job: &'a Job) -> Model {
    let mut reader = Reader {
        tables,
        decoder: Decoder::new(tables),
        job,
        model: builder::new_model(),
        unfinished: Vec::new(),
        values: Vec::new(),
        first_visible: 0,
        waiting: Vec::new(),
        values_left: tables.file.len(),
        depth: 0,
        warned_of: FxHashSet::default(),
    };
    let top = builder::begin_chunk(&mut reader.model);
    let mut input = tables.operations;
    let outcome = reader.block(&mut input, &mut Region { graph: top, block_count: 1, free: 0..0 }, 0);
    let outcome = outcome.and_then(|()| input.expect_end());
    for damage in tables.losses.iter().chain(outcome.as_ref().err()) {
        reader.report(damage, None);
    }
    let Reader { mut model, unfinished, .. } = reader;
    builder::end_region(&mut model, top);
    names::number_values(&mut model);
    for (node, (kind, attrs)) in model.node_ids().zip(unfinished) {
        builder::end_operation(&mut model, node, kind, attrs);
    }
    builder::end_chunk(&mut model, top, Name::default());
    model
}

impl<'a> Reader<'a> {
    fn report(&mut self, damage: &Damage, node: Option<NodeId>) {
        let error = Diagnostic::error(format!("the bytecode is damaged: {}", damage.cause)).at(damage.offset);
        self.model.diagnostics.push(Diagnostic { node, ..error });
    }

    /// What was decoded. Damage to an attribute or a type costs only the node that has it.
    fn keep<T>(&mut self, decoded: Read<T>, node: NodeId) -> Option<T> {
        if let Err(damage) = &decoded
            && !self.model[node].damaged
        {
            self.model[node].damaged = true;
            self.report(damage, Some(node));
        }
        decoded.ok()
    }

    fn block(&mut self, input: &mut Input<'a>, region: &mut Region, index: usize) -> Read<()> {
        let (operation_count, has_arguments) = input.flagged()?;
        let arguments = if has_arguments { self.arguments(input, region)? } else { Vec::new() };
        builder::begin_block(&mut self.model[region.graph], format_smolstr!("^bb{index}"), arguments);
        for _ in 0..input.checked_count(operation_count)? {
            self.operation(input, region)?;
        }
        Ok(())
    }

    fn arguments(&mut self, input: &mut Input, region: &mut Region) -> Read<Vec<ValueId>> {
        let owner = self.model[region.graph].parent.ok_or_else(|| input.damage("the top level has arguments"))?;
        let are_named =
            self.unfinished[owner.index()].0 == Kind::Function && builder::is_at_entry(&self.model[region.graph]);
        let mut arguments = Vec::new();
        for _ in 0..input.count()? {
            let is_flagged = self.tables.version >= since::OPTIONAL_ARGUMENT_LOCATIONS;
            let (type_index, has_location) = if is_flagged { input.flagged()? } else { (input.number()?, true) };
            let ty = self.decoder.value_type_at(input.checked_index(type_index, self.tables.types.len(), "type")?);
            let mut value = Value::new(region.graph, "", Origin::Argument, self.keep(ty, owner).unwrap_or_default());
            if has_location {
                let location = self.decoder.attribute_index(input)?;
                if are_named {
                    value.aliases.extend(self.decoder.location_name(location));
                }
            }
            let value = self.model.add_value(value);
            arguments.push(value);
            self.define(value, region, input)?;
        }
        if self.tables.version >= since::USE_ORDERS && input.byte()? != 0 {
            skip_use_orders(input, arguments.len())?;
        }
        Ok(arguments)
    }

    fn define(&mut self, value: ValueId, region: &mut Region, input: &Input) -> Read<()> {
        let place = region.free.next().ok_or_else(|| input.damage("a region defines more values than it claims"))?;
        self.values[place] = Some(value);
        Ok(())
    }

    fn operation(&mut self, input: &mut Input<'a>, region: &mut Region) -> Read<()> {
        let start = input.position;
        self.job.advance(start, self.tables.file.len()).map_err(|cancelled| input.damage(cancelled.to_string()))?;
        let name = &self.tables.operation_names[input.index(self.tables.operation_names.len(), "operation name")?];
        let node = self.model.add_node(Node::new(region.graph, "", name.operator.clone()));
        self.unfinished.push((name.kind, Entries::new()));
        let outcome = self.operation_parts(input, region, node, name);
        self.model[node].span = Span { start, end: input.position };
        self.model[node].damaged |= outcome.is_err();
        outcome
    }

    fn operation_parts(
        &mut self,
        input: &mut Input<'a>,
        region: &mut Region,
        node: NodeId,
        name: &OperationName,
    ) -> Read<()> {
        let parts = input.byte()?;
        let location = self.decoder.attribute_index(input)?;
        self.model[node].source_name = self.decoder.location_name(location);
        let dictionary = if parts & HAS_ATTRIBUTES != 0 { Some(self.decoder.attribute_index(input)?) } else { None };
        if parts & HAS_PROPERTIES != 0 {
            let index = input.number()?;
            let properties = self.properties(node, name, index, input);
            self.unfinished[node.index()].1 = self.keep(properties, node).unwrap_or_default();
        }
        if let Some(index) = dictionary {
            let attrs = self.attributes(index, input);
            let attrs = self.keep(attrs, node).unwrap_or_default();
            self.unfinished[node.index()].1.extend(attrs);
        }
        if parts & HAS_RESULTS != 0 {
            for _ in 0..input.count()? {
                let ty = self.decoder.value_type_at(self.decoder.type_index(input)?);
                let ty = self.keep(ty, node).unwrap_or_default();
                let value = self.model.add_output(node, "", ty);
                self.define(value, region, input)?;
            }
        }
        if parts & HAS_OPERANDS != 0 {
            self.operands(input, node)?;
        }
        if parts & HAS_SUCCESSORS != 0 {
            let blocks = input.list(|input| input.index(region.block_count, "block"))?;
            let labels = blocks.into_iter().map(|index| Attr::Enum(format_smolstr!("^bb{index}")));
            self.unfinished[node.index()].1.push(("successors".into(), Attr::List(labels.collect())));
        }
        if parts & HAS_USE_ORDERS != 0 {
            skip_use_orders(input, self.model[node].outputs.len())?;
        }
        if parts & HAS_REGIONS != 0 {
            self.regions(input, node)?;
        }
        Ok(())
    }

    fn attributes(&mut self, index: usize, input: &Input) -> Read<Entries> {
        let attr = self.decoder.attribute_at(index)?;
        let attrs = attr.as_dict().ok_or_else(|| input.damage("an operation's attributes are no dictionary"))?;
        Ok(attrs.iter().map(|(key, attr)| (key.clone(), attr.clone())).collect())
    }

    fn properties(&mut self, node: NodeId, name: &OperationName, index: u64, input: &Input) -> Read<Entries> {
        let stored =
            self.tables.properties[input.checked_index(index, self.tables.properties.len(), "property list")?];
        if let Some(entries) = self.decoder.properties(name, stored)? {
            return Ok(entries);
        }
        // An operator that can run would take defaults in place of what is not known, and give a wrong result.
        if name.operator.vocabulary != Vocabulary::Other {
            self.model[node].damaged = true;
            let spelling = &name.operator.spelling;
            if self.warned_of.insert(spelling.clone()) {
                let message = format!("the properties of {spelling} are in an unknown encoding, so it cannot be run");
                self.model.diagnostics.push(Diagnostic::warning(message).at(stored.position).on(node));
            }
        }
        Ok(vec![("properties".into(), Attr::Opaque(hexadecimal(stored.rest()).into()))])
    }

    fn operands(&mut self, input: &mut Input, node: NodeId) -> Read<()> {
        for position in 0..input.count()? {
            let place = self.first_visible + input.index(self.values.len() - self.first_visible, "value")?;
            if self.values[place].is_none() {
                self.waiting.push((node, position, place));
            }
            self.model[node].inputs.push(self.values[place]);
        }
        Ok(())
    }

    fn regions(&mut self, input: &mut Input<'a>, node: NodeId) -> Read<()> {
        if self.depth >= DEEPEST_REGION {
            return Err(input.damage(format!("regions nest deeper than the limit of {DEEPEST_REGION}")));
        }
        let (count, is_isolated) = input.flagged()?;
        let count = input.checked_count(count)?;
        if !is_isolated || self.tables.version < since::REGION_SECTIONS {
            return self.region_list(input, node, count, is_isolated);
        }
        // The section's length shows where the next operation begins, so damage within it costs only this one.
        let (_, mut section) = input.section()?;
        let outcome = self.region_list(&mut section, node, count, true).and_then(|()| section.expect_end());
        if let Err(damage) = outcome {
            self.model[node].damaged = true;
            self.report(&damage, Some(node));
        }
        Ok(())
    }

    fn region_list(&mut self, input: &mut Input<'a>, node: NodeId, count: usize, is_isolated: bool) -> Read<()> {
        let outer_first_visible = self.first_visible;
        if is_isolated {
            self.first_visible = self.values.len();
        }
        self.depth += 1;
        let outcome = (0..count).try_for_each(|_| self.region(input, node));
        self.depth -= 1;
        self.first_visible = outer_first_visible;
        outcome
    }

    fn region(&mut self, input: &mut Input<'a>, owner: NodeId) -> Read<()> {
        let block_count = input.count()?;
        if block_count == 0 {
            let is_declaration = self.unfinished[owner.index()].0 == Kind::Function;
            if !is_declaration {
                builder::add_region(&mut self.model, owner);
            }
            return Ok(());
        }
        let value_count = input.count()?;
        let values_left = self.values_left.checked_sub(value_count);
        self.values_left = values_left.ok_or_else(|| input.damage("regions claim more values than the file holds"))?;
        let first_value = self.values.len();
        let first_waiting = self.waiting.len();
        self.values.resize(first_value + value_count, None);
        let graph = builder::add_region(&mut self.model, owner);
        let mut region = Region { graph, block_count, free: first_value..self.values.len() };
        let outcome = (0..block_count).try_for_each(|index| self.block(input, &mut region, index));
        self.connect_waiting(first_waiting, first_value, graph);
        self.values.truncate(first_value);
        builder::end_region(&mut self.model, graph);
        outcome?;
        if region.free.is_empty() { Ok(()) } else { Err(input.damage("a region defines fewer values than it claims")) }
    }

    /// Fills in the operands that wait for a value of the region that ends. A value that was lost becomes a ghost.
    fn connect_waiting(&mut self, first_waiting: usize, first_value: usize, graph: GraphId) {
        for (node, position, place) in self.waiting.split_off(first_waiting) {
            if place < first_value {
                self.waiting.push((node, position, place));
                continue;
            }
            let value = self.values[place].get_or_insert_with(|| {
                self.model.add_value(Value::new(
                    graph,
                    format_smolstr!("%lost{place}"),
                    Origin::Missing,
                    Arc::default(),
                ))
            });
            self.model[node].inputs[position] = Some(*value);
        }
    }
}

/// The order in which a compiler lists the uses of each of `value_count` values, which means nothing to a graph.
fn skip_use_orders(input: &mut Input, value_count: usize) -> Read<()> {
    let has_several = value_count > 1;
    for _ in 0..if has_several { input.count()? } else { 1 } {
        if has_several {
            input.number()?;
        }
        let (length, _are_pairs) = input.flagged()?;
        for _ in 0..length {
            input.number()?;
        }
    }
    Ok(())
}
