//! Builds the graph of one subgraph: a value for each tensor and a node for each operator.

use std::sync::Arc;

use anyhow::Result;
use rustc_hash::FxHashMap;

use super::operators::{self, UNKNOWN};
use super::sharing::Sharing;
use super::tensors::{self, TensorInfo};
use super::{File, report, schema};
use crate::damage::{Damage, Read};
use crate::flatbuffer::{Table, Tables};
use tensorscope_core::job::Job;
use tensorscope_core::model::{
    Attr, Content, Diagnostic, GraphId, Model, Name, Node, NodeId, Operator, Origin, Span, Value, ValueId, Vocabulary,
};
use tensorscope_core::tensor::{Constant, Quantization, Shape, Tensor};

// The slots of a `SubGraph`. An `Operator` has its inputs and outputs in the same ones.
const TENSORS: usize = 0;
const INPUTS: usize = 1;
const OUTPUTS: usize = 2;
const OPERATORS: usize = 3;
pub const NAME: usize = 4;

const OPERATOR_CODE: usize = 0;
const OPERATOR_INTERMEDIATES: usize = 8;

/// The index that stands for an optional tensor that is left out.
const ABSENT: i32 = -1;

/// A tensor, as the operators see it.
struct Slot {
    /// Its latest value: a tensor that is written twice has two.
    value: ValueId,
    /// Computing with it is safe: it is neither damaged nor of an unknown kind.
    usable: bool,
    stray_quantization: Option<Arc<Quantization>>,
}

struct Builder<'a> {
    file: &'a File<'a>,
    model: &'a mut Model,
    sharing: &'a mut Sharing,
    graph: GraphId,
    slots: Vec<Slot>,
}

/// Fills `graph` from `table`, and returns the value of each tensor.
pub fn read(
    file: &File,
    model: &mut Model,
    sharing: &mut Sharing,
    graph: GraphId,
    table: Table,
    job: &Job,
) -> Result<Vec<ValueId>> {
    let mut builder = Builder { file, model, sharing, graph, slots: Vec::new() };
    builder.keep("the name", table.bytes(NAME));
    let no_tables = Tables::empty(table.buffer);
    let tensors = builder.keep("the tensors", table.tables(TENSORS)).unwrap_or(no_tables);
    builder.add_tensors(tensors, job)?;

    // Before `has_rank` existed, an input without a shape was a scalar.
    let states_ranks = tensors.iter().flatten().any(|tensor| tensor.field(tensors::HAS_RANK).is_some());
    for value in builder.listed("the inputs", table, INPUTS) {
        let input = &mut builder.model[value];
        input.origin = Origin::Argument;
        if !states_ranks && input.ty.dtype.is_some() && input.ty.shape.rank().is_none() {
            Arc::make_mut(&mut input.ty).shape = Shape::fixed(&[]);
        }
        builder.model[graph].inputs.push(value);
    }

    let operators = builder.keep("the operators", table.tables(OPERATORS)).unwrap_or(no_tables);
    for (index, operator) in operators.iter().enumerate() {
        job.advance(index, operators.count)?;
        if let Some(operator) = builder.keep(&format!("operator {index}"), operator) {
            builder.add_operator(index, operator);
        }
    }
    builder.model[graph].outputs = builder.listed("the outputs", table, OUTPUTS);
    builder.settle_unproduced();
    Ok(builder.slots.iter().map(|slot| slot.value).collect())
}

impl Builder<'_> {
    fn keep<T>(&mut self, part: &str, read: Read<T>) -> Option<T> {
        read.map_err(|damage| self.report(part, &damage, None)).ok()
    }

    fn report(&mut self, part: &str, damage: &Damage, node: Option<NodeId>) {
        let part = format!("{part} of {:?}", self.model[self.graph].name);
        self.model.diagnostics.push(Diagnostic { node, ..report(&part, damage) });
    }

    fn add_tensors(&mut self, tables: Tables, job: &Job) -> Result<()> {
        let mut infos: Vec<TensorInfo> = Vec::new();
        for table in tables.iter() {
            job.check()?;
            infos.push(tensors::read(&self.file.buffers, tables, table));
        }
        let mut uses: FxHashMap<Name, usize> = FxHashMap::default();
        for info in &infos {
            *uses.entry(info.name.clone()).or_default() += 1;
        }
        for (index, info) in infos.into_iter().enumerate() {
            let alias = smol_str::format_smolstr!("#{index}");
            let is_unique = !info.name.is_empty() && uses[&info.name] == 1;
            let name = if is_unique { info.name } else { smol_str::format_smolstr!("{}{alias}", info.name) };
            if let Some(damage) = &info.damage {
                self.report(&format!("tensor {index}"), damage, None);
            }
            if let Some(oddity) = &info.oddity {
                self.model.diagnostics.push(Diagnostic::warning(format!("the tensor {name:?}: {oddity}")));
            }
            let origin = if matches!(info.content, Content::None) { Origin::Missing } else { Origin::Stored };
            let mut value = Value::new(self.graph, name, origin, self.sharing.value_type(info.ty));
            value.content = info.content;
            if value.name != alias {
                value.aliases.push(alias);
            }
            let value = self.model.add_value(value);
            let usable = info.damage.is_none() && !info.is_opaque;
            self.slots.push(Slot { value, usable, stray_quantization: info.stray_quantization });
        }
        Ok(())
    }

    /// The tensor at `index`, and whether it is usable. One that the file lacks is reported, and gets a value with no
    /// producer.
    fn find(&mut self, index: i32, part: &str, position: usize) -> (ValueId, bool) {
        if let Some(slot) = usize::try_from(index).ok().and_then(|index| self.slots.get(index)) {
            return (slot.value, slot.usable);
        }
        self.report(part, &Damage::new(position, format!("there is no tensor {index}")), None);
        (self.model.add_value(Value::new(self.graph, format!("#{index}"), Origin::Missing, Arc::default())), false)
    }

    fn listed(&mut self, part: &str, table: Table, slot: usize) -> Vec<ValueId> {
        let indices = self.keep(part, table.numbers::<i32>(slot)).unwrap_or_default();
        let present = indices.into_iter().filter(|&index| index != ABSENT);
        present.map(|index| self.find(index, part, table.position).0).collect()
    }

    fn add_operator(&mut self, index: usize, table: Table) {
        let part = format!("operator {index}");
        let op = table.number::<u32>(OPERATOR_CODE).and_then(|code| {
            let op = self.file.operators.get(code as usize).cloned().flatten();
            op.ok_or_else(|| Damage::new(table.position, format!("there is no operator code {code}")))
        });
        let op = self.keep(&part, op);
        let is_lost = op.is_none();
        let op = op.unwrap_or_else(|| Operator::new(UNKNOWN, Vocabulary::Other, UNKNOWN));
        let mut node = Node::new(self.graph, smol_str::format_smolstr!("{}#{index}", op.spelling), op);
        node.span = Span { start: table.position, end: table.end() };
        node.damaged = is_lost;
        let id = self.model.add_node(node);
        let steps = [self.connect(id, &part, table), self.add_options(id, table)];
        for damage in steps.into_iter().filter_map(Result::err) {
            self.model[id].damaged = true;
            self.report(&part, &damage, Some(id));
        }
    }

    fn connect(&mut self, node: NodeId, part: &str, table: Table) -> Read<()> {
        let [inputs, outputs] = [INPUTS, OUTPUTS].map(|slot| table.numbers::<i32>(slot));
        for &index in inputs.iter().flatten() {
            if index == ABSENT {
                self.model[node].inputs.push(None);
                continue;
            }
            let (value, usable) = self.find(index, part, table.position);
            self.model[node].inputs.push(Some(value));
            self.model[node].damaged |= !usable;
        }
        for &index in outputs.iter().flatten().filter(|&&index| index != ABSENT) {
            let (mut value, usable) = self.find(index, part, table.position);
            self.model[node].damaged |= !usable;
            if self.model[value].origin == Origin::Missing {
                self.model[value].origin = Origin::Node { node, index: self.model[node].outputs.len() as u32 };
                self.model[node].outputs.push(value);
                self.correct_type(node, index as usize);
            } else {
                // The tensor has a value already, so from here on its readers get a new one.
                let name = format!("#{index}@{}", self.model[self.graph].nodes.len() - 1);
                value = self.model.add_output(node, name, self.model[value].ty.clone());
                self.slots[index as usize].value = value;
            }
        }
        if let Some(&first) = self.model[node].outputs.first() {
            self.model[node].name = self.model[first].name.clone();
        }
        inputs.and(outputs).map(drop)
    }

    /// The interpreter gives a sum or product the type of its operands, and some old files rely on that.
    fn correct_type(&mut self, node: NodeId, tensor: usize) {
        if let Some(Slot { value, stray_quantization: Some(quantization), .. }) = self.slots.get(tensor)
            && matches!(self.model[node].op.name.as_str(), "ADD" | "SUB" | "MUL" | "DIV")
            && let Some(operand) = self.model[node].operands().last().map(|value| self.model[value].ty.clone())
            && let (Some(dtype), Some(_)) = (operand.dtype, &operand.quantization)
        {
            let result = &mut self.model[*value];
            let message = format!("the tensor {:?} is declared {}, but is computed as {dtype}", result.name, result.ty);
            let ty = Arc::make_mut(&mut result.ty);
            (ty.dtype, ty.quantization) = (Some(dtype), Some(quantization.clone()));
            self.model.diagnostics.push(Diagnostic::warning(message).on(node));
        }
    }

    fn add_options(&mut self, node: NodeId, table: Table) -> Read<()> {
        let decoder = schema::Decoder { subgraph_names: &self.file.subgraph_names };
        let options = operators::options(table, &self.model[node].op, &decoder)?;
        self.model[node].attrs = self.sharing.options(&self.model[node].op, options.attrs);
        if options.has_unknown_fields {
            let message = format!("{:?} has options that are newer than this program", self.model[node].name);
            self.model.diagnostics.push(Diagnostic::warning(message).at(table.position).on(node));
            self.model[node].damaged = true;
        }
        // Integer LSTM cells keep the scales of their gates in tensors that no edge carries.
        let intermediates = table.numbers::<u32>(OPERATOR_INTERMEDIATES)?;
        if !intermediates.is_empty() {
            let types = intermediates.iter().map(|&index| match self.slots.get(index as usize) {
                Some(slot) => Attr::Type(self.model[slot.value].ty.clone()),
                None => Attr::Type(Arc::default()),
            });
            let types = Attr::List(types.collect());
            self.model[node].attrs.push("intermediates", types);
        }
        Ok(())
    }

    /// Sorts out the tensors that have neither bytes nor a producer: empty constants, spare ones, and real gaps.
    fn settle_unproduced(&mut self) {
        let graph = &self.model[self.graph];
        let operands = graph.nodes.iter().flat_map(|&node| self.model[node].operands());
        let mut read: Vec<ValueId> = operands.chain(graph.outputs.iter().copied()).collect();
        read.sort_unstable();
        for slot in &self.slots {
            let value = &mut self.model[slot.value];
            if value.origin != Origin::Missing {
                continue;
            }
            let empty_shape = value.ty.shape.to_fixed().filter(|shape| shape.contains(&0));
            let empty = value.ty.dtype.zip(empty_shape).and_then(|(dtype, shape)| Tensor::zeros(dtype, &shape).ok());
            if read.binary_search(&slot.value).is_err() {
                value.origin = Origin::Stored;
            } else if let Some(empty) = empty {
                value.origin = Origin::Stored;
                value.content = Content::Constant(Constant::from(empty));
            } else if slot.usable {
                let message = format!("the tensor {:?} is read, but has no elements and no producer", value.name);
                self.model.diagnostics.push(Diagnostic::warning(message));
            }
        }
    }
}
