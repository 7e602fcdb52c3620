//! Branches and loops.

pub const OPS: OpTable = &[
    Op::control("If", Role::Branch, branch),
    Op::control("Loop", Role::Loop, repeat),
    Op::new("Scan", scan_batches).dtype(unknown_dtype),
    Op::control("Scan", Role::Loop, scan).since(9),
];

fn holds(condition: &Tensor) -> Result<bool> {
    Ok(condition.item::<u8>()? != 0)
}

fn branch(site: &Site) -> Result<Control> {
    let arms =
        [region(site, "then_branch")?, region(site, "else_branch")?].map(|graph| Callee { graph, operands: 0..0 });
    Ok(Control::Branch { choose: |condition| Ok(usize::from(!holds(condition)?)), arms: arms.into() })
}

pub fn present(operands: impl IntoIterator<Item = Option<Tensor>>) -> Result<Vec<Tensor>> {
    operands.into_iter().collect::<Option<_>>().context("an input is missing")
}

/// What one result of a body has been in each iteration.
struct Stack {
    ty: Arc<ValueType>,
    items: Vec<Tensor>,
    /// Counts the items against the memory limit, which no single one would reach.
    charges: Vec<alloc::Charge>,
}

impl Stack {
    /// One for each result of `body` from `first` on.
    fn all(site: &Site, body: GraphId, first: usize) -> Vec<Stack> {
        let results = site.model[body].outputs.iter().skip(first);
        results
            .map(|&value| Stack { ty: site.model[value].ty.clone(), items: Vec::new(), charges: Vec::new() })
            .collect()
    }

    fn push(&mut self, item: Tensor) {
        self.charges.push(alloc::charge(size_of::<Tensor>() + item.memory_size()));
        self.items.push(item);
    }

    fn stacked(&self, axis: i64) -> Result<Tensor> {
        if let Some(first) = self.items.first() {
            return array::stack(&self.items.iter().collect::<Vec<_>>(), array::axis(axis, first.rank() + 1)?);
        }
        let mut shape: Vec<usize> =
            self.ty.shape.dims().unwrap_or_default().iter().map(|size| size.unwrap_or(0)).collect();
        shape.insert(array::axis(axis, shape.len() + 1)?, 0);
        Tensor::zeros(self.ty.dtype.context("the loop never ran, and the type of its result is unknown")?, &shape)
    }
}

/// Takes the first results as the new `carried` values, and stacks the others.
fn distribute(mut results: impl Iterator<Item = Tensor>, carried: &mut [Tensor], stacks: &mut [Stack]) -> Result<()> {
    for value in carried {
        *value = results.next().context("the body gives too few results")?;
    }
    for (stack, result) in stacks.iter_mut().zip(results) {
        stack.push(result);
    }
    Ok(())
}

struct Loop {
    iteration: i64,
    limit: Option<i64>,
    condition: Tensor,
    carried: Vec<Tensor>,
    stacks: Vec<Stack>,
}

fn repeat(site: &Site) -> Result<Control> {
    let body = region(site, "body")?;
    let operands = 2..site.input_count().max(2);
    let stacked = vec![0; site.model[body].outputs.len().saturating_sub(1 + operands.len())];
    Ok(Control::Iterate { body, begin: begin_loop, carried: Carried { operands, first_result: 1, stacked } })
}

fn begin_loop(site: &Site, operands: Vec<Option<Tensor>>) -> Result<Box<dyn Iteration>> {
    let mut operands = operands.into_iter();
    let limit = operands.next().flatten().map(|limit| limit.item()).transpose()?;
    let condition = operands.next().flatten().unwrap_or(Tensor::scalar_bool(true));
    let carried = present(operands)?;
    let stacks = Stack::all(site, region(site, "body")?, 1 + carried.len());
    Ok(Box::new(Loop { iteration: 0, limit, condition, carried, stacks }))
}

impl Iteration for Loop {
    fn arguments(&mut self) -> Result<Option<Vec<Tensor>>> {
        if self.limit.is_some_and(|limit| self.iteration >= limit) || !holds(&self.condition)? {
            return Ok(None);
        }
        Ok(Some([&[Tensor::scalar(self.iteration), self.condition.clone()], &self.carried[..]].concat()))
    }

    fn accept(&mut self, results: Vec<Tensor>) -> Result<()> {
        let mut results = results.into_iter();
        self.condition = results.next().context("the body gives no condition")?;
        self.iteration += 1;
        distribute(results, &mut self.carried, &mut self.stacks)
    }

    fn finish(self: Box<Self>) -> Result<Vec<Tensor>> {
        self.carried.into_iter().map(Ok).chain(self.stacks.iter().map(|stack| stack.stacked(0))).collect()
    }
}

struct Scan {
    iteration: usize,
    length: usize,
    states: Vec<Tensor>,
    /// Each with its steps along the first axis, in the order in which they are taken.
    inputs: Vec<Tensor>,
    stacks: Vec<Stack>,
    output_axes: Vec<i64>,
    output_directions: Vec<i64>,
}

/// A list of `count` axes or directions, which are all 0 if it is left out.
fn scan_list(site: &Site, key: &str, count: usize) -> Result<Vec<i64>> {
    let list = attr_or(site.node, key, vec![0; count])?;
    ensure!(list.len() == count, "expected {count} {key}, got {list:?}");
    Ok(list)
}

fn state_count(site: &Site, operands: usize) -> Result<usize> {
    let scanned = attr_or(site.node, "num_scan_inputs", 0)?;
    ensure!((1..=operands).contains(&scanned), "{scanned} of {operands} inputs cannot be scanned");
    Ok(operands - scanned)
}

fn scan(site: &Site) -> Result<Control> {
    let body = region(site, "body")?;
    let states = state_count(site, site.input_count())?;
    let stacked = scan_list(site, "scan_output_axes", site.model[body].outputs.len().saturating_sub(states))?;
    Ok(Control::Iterate {
        body,
        begin: |site, operands| Ok(Box::new(Scan::new(site, present(operands)?, "scan_input_directions")?)),
        carried: Carried { operands: 0..states, first_result: 0, stacked },
    })
}

impl Scan {
    fn new(site: &Site, mut states: Vec<Tensor>, directions_key: &str) -> Result<Scan> {
        let mut inputs = states.split_off(state_count(site, states.len())?);
        let axes = scan_list(site, "scan_input_axes", inputs.len())?;
        let directions = scan_list(site, directions_key, inputs.len())?;
        for (index, input) in inputs.iter_mut().enumerate() {
            *input = move_axis(input, array::axis(axes[index], input.rank())?, 0)?;
            if directions[index] != 0 {
                *input = array::reverse(input, &[0])?;
            }
        }
        let length = inputs[0].shape()[0];
        // An empty tensor can claim any number of steps.
        alloc::check(length, size_of::<Tensor>())?;
        ensure!(inputs.iter().all(|input| input.shape()[0] == length), "the scanned inputs differ in length");
        let stacks = Stack::all(site, region(site, "body")?, states.len());
        let output_axes = scan_list(site, "scan_output_axes", stacks.len())?;
        let output_directions = scan_list(site, "scan_output_directions", stacks.len())?;
        Ok(Scan { iteration: 0, length, states, inputs, stacks, output_axes, output_directions })
    }
}

fn row(tensor: &Tensor, index: usize) -> Result<Tensor> {
    array::squeeze(&narrowed(tensor, 0, index, 1)?, &[0])
}

impl Iteration for Scan {
    fn arguments(&mut self) -> Result<Option<Vec<Tensor>>> {
        if self.iteration == self.length {
            return Ok(None);
        }
        let steps = self.inputs.iter().map(|input| row(input, self.iteration));
        self.states.iter().cloned().map(Ok).chain(steps).collect::<Result<_>>().map(Some)
    }

    fn accept(&mut self, results: Vec<Tensor>) -> Result<()> {
        self.iteration += 1;
        distribute(results.into_iter(), &mut self.states, &mut self.stacks)
    }

    fn finish(self: Box<Self>) -> Result<Vec<Tensor>> {
        let mut results = self.states;
        for (index, mut stack) in self.stacks.into_iter().enumerate() {
            if self.output_directions[index] != 0 {
                stack.items.reverse();
            }
            results.push(stack.stacked(self.output_axes[index])?);
        }
        Ok(results)
    }
}

/// Version 8 scans each member of a batch by itself.
fn scan_batches(call: &mut Call) -> Result<Outputs> {
    ensure!(call.optional_input(0).is_none(), "sequences of several lengths are not supported");
    let site = call.site();
    let body = region(&site, "body")?;
    let [_, batch, _] = array::split_at_axis(call.input(1)?.shape(), 0)?;
    alloc::check(batch, size_of::<Tensor>())?;
    let mut stacks = Stack::all(&site, body, 0);
    for member in 0..batch {
        let operands = call.inputs_from(1)?.into_iter().map(|input| row(input, member)).collect::<Result<_>>()?;
        let mut scan = Box::new(Scan::new(&site, operands, "directions")?);
        while let Some(arguments) = scan.arguments()? {
            scan.accept(call.invoke(body, arguments)?)?;
        }
        distribute(scan.finish()?.into_iter(), &mut [], &mut stacks)?;
    }
    stacks.iter().map(|stack| stack.stacked(0)).collect()
}

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use tensorscope_core::model::GraphId;
use tensorscope_core::tensor::{Tensor, ValueType, alloc};
use tensorscope_kernels::array;

use super::arithmetic::{move_axis, narrowed};
use super::operands::{attr_or, region, unknown_dtype};
use crate::runtime::shape::Site;
use crate::runtime::{Call, Callee, Carried, Control, Iteration, Op, OpTable, Outputs, Role};
