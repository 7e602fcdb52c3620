//! Sequences of tensors, and optional values. An optional that holds something is that thing itself.

pub const OPS: OpTable = &[
    Op::new("ConcatFromSequence", concat).dtype(unknown_dtype),
    Op::new("Optional", optional).dtype(unknown_dtype),
    Op::new("OptionalGetElement", |call| one(content(call).context("the optional is empty")?.clone()))
        .dtype(unknown_dtype),
    Op::new("OptionalHasElement", |call| one(Tensor::scalar_bool(content(call).is_some())))
        .shape(scalars)
        .dtype(boolean),
    Op::new("SequenceAt", at).dtype(unknown_dtype),
    giving_sequence("SequenceConstruct", |call| one(sequence(call.inputs_from(0)?.into_iter().cloned().collect()))),
    giving_sequence("SequenceEmpty", |_| one(sequence(Vec::new()))),
    giving_sequence("SequenceErase", erase),
    giving_sequence("SequenceInsert", insert),
    Op::new("SequenceLength", |call| one(Tensor::scalar(items(call.input(0)?)?.len() as i64)))
        .shape(scalars)
        .dtype(int64),
    Op::control("SequenceMap", Role::Loop, |site| {
        Ok(Control::Iterate { body: region(site, "body")?, begin: begin_map, carried: Carried::default() })
    }),
    giving_sequence("SplitToSequence", split),
];

const fn giving_sequence(name: &'static str, adapter: Adapter) -> Op {
    Op::new(name, adapter).dtype(unknown_dtype)
}

struct Sequence {
    items: Vec<Tensor>,
    _charge: alloc::Charge,
}

impl Object for Sequence {
    fn describe(&self) -> String {
        format!("sequence of {} tensors", self.items.len())
    }
}

struct Nothing;

impl Object for Nothing {
    fn describe(&self) -> String {
        "empty optional".to_owned()
    }
}

fn sequence(items: Vec<Tensor>) -> Tensor {
    let charge = alloc::charge(items.iter().map(Tensor::memory_size).sum());
    Tensor::scalar_handle(DType::Variant, Handle::new(Sequence { items, _charge: charge }))
}

fn items(handle: &Tensor) -> Result<&[Tensor]> {
    Ok(&object::<Sequence>(handle, "a sequence")?.items)
}

fn optional(call: &mut Call) -> Result<Outputs> {
    one(call.optional_input(0).cloned().unwrap_or_else(|| Tensor::scalar_handle(DType::Variant, Handle::new(Nothing))))
}

fn content<'a>(call: &Call<'a>) -> Option<&'a Tensor> {
    call.optional_input(0).filter(|input| object::<Nothing>(input, "nothing").is_err())
}

/// The position at input `index`, or else the last of `places`. A negative one counts back from `length`.
fn position(call: &Call, index: usize, length: usize, places: usize) -> Result<usize> {
    let position = call.optional_input(index).map_or(Ok(places as i64 - 1), Tensor::item)?;
    array::checked_index(if position < 0 { position + length as i64 } else { position }, places)
}

fn at(call: &mut Call) -> Result<Outputs> {
    let items = items(call.input(0)?)?;
    one(items[position(call, 1, items.len(), items.len())?].clone())
}

fn erase(call: &mut Call) -> Result<Outputs> {
    let mut items = items(call.input(0)?)?.to_vec();
    items.remove(position(call, 1, items.len(), items.len())?);
    one(sequence(items))
}

fn insert(call: &mut Call) -> Result<Outputs> {
    let mut items = items(call.input(0)?)?.to_vec();
    items.insert(position(call, 2, items.len(), items.len() + 1)?, call.input(1)?.clone());
    one(sequence(items))
}

fn concat(call: &mut Call) -> Result<Outputs> {
    let parts: Vec<&Tensor> = items(call.input(0)?)?.iter().collect();
    let rank = parts.first().context("the sequence is empty")?.rank();
    if call.attr_or("new_axis", false)? {
        one(array::stack(&parts, axis_attr(call.node, 0, rank + 1)?)?)
    } else {
        one(array::concat(&parts, axis_attr(call.node, 0, rank)?)?)
    }
}

fn split(call: &mut Call) -> Result<Outputs> {
    let input = call.input(0)?;
    let axis = axis_attr(call.node, 0, input.rank())?;
    let length = input.shape()[axis];
    let sizes = match call.optional_input(1) {
        None if !call.attr_or("keepdims", true)? => return one(sequence(array::unstack(input, axis)?)),
        None => alloc::filled(&[length], 1)?,
        Some(each) if each.rank() == 0 => {
            let each = each.sizes()?[0];
            ensure!(each > 0, "the parts have the size 0");
            alloc::collect((0..length).step_by(each).map(|start| each.min(length - start)))?
        }
        Some(sizes) => sizes.sizes()?,
    };
    one(sequence(array::split(input, axis, &sizes)?))
}

struct Mapping {
    /// Sequences of one length, and tensors that every iteration gets whole.
    operands: Vec<Tensor>,
    length: usize,
    done: usize,
    results: Vec<Vec<Tensor>>,
}

fn begin_map(site: &Site, operands: Vec<Option<Tensor>>) -> Result<Box<dyn Iteration>> {
    let operands = present(operands)?;
    let length = items(operands.first().context("the sequence is missing")?)?.len();
    let is_even = operands.iter().filter_map(|operand| items(operand).ok()).all(|items| items.len() == length);
    ensure!(is_even, "the sequences differ in length");
    Ok(Box::new(Mapping { operands, length, done: 0, results: vec![Vec::new(); site.output_count()] }))
}

impl Iteration for Mapping {
    fn arguments(&mut self) -> Result<Option<Vec<Tensor>>> {
        if self.done == self.length {
            return Ok(None);
        }
        Ok(Some(
            self.operands
                .iter()
                .map(|operand| items(operand).map_or(operand, |items| &items[self.done]).clone())
                .collect(),
        ))
    }

    fn accept(&mut self, results: Vec<Tensor>) -> Result<()> {
        self.done += 1;
        for (items, result) in self.results.iter_mut().zip(results) {
            items.push(result);
        }
        Ok(())
    }

    fn finish(self: Box<Self>) -> Result<Vec<Tensor>> {
        Ok(self.results.into_iter().map(sequence).collect())
    }
}

use anyhow::{Context, Result, ensure};
use tensorscope_core::tensor::{DType, Handle, Object, Tensor, alloc};
use tensorscope_kernels::array;

use super::flow::present;
use super::operands::{axis_attr, boolean, int64, region, unknown_dtype};
use crate::runtime::objects::object;
use crate::runtime::shape::{Site, scalars};
use crate::runtime::{Adapter, Call, Carried, Control, Iteration, Op, OpTable, Outputs, Role, one};
