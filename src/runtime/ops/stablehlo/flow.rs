//! Control flow, tuples, tokens, and the collectives as they act in a single process.

use std::cell::RefCell;

use anyhow::{Context, Result, ensure};

use super::attributes::region;
use crate::model::{Attr, GraphId};
use crate::runtime::ops::call_function;
use crate::runtime::{Call, OpTable, Outputs, one};
use crate::tensor::{DType, Handle, Object, Tensor};

pub const OPS: OpTable = &[
    ("while", while_loop),
    ("if", |call| {
        let chosen = usize::from(call.input(0)?.item::<i64>()? == 0);
        branch(call, chosen, call.region(chosen)?)
    }),
    ("case", case),
    ("composite", |call| call_function(call, "decomposition")),
    ("fusion", |call| Ok(call.invoke(call.region(0)?, operands(call, 0)?)?.into())),
    ("optimization_barrier", pass_through),
    ("copy", pass_through),
    ("sdy.sharding_constraint", pass_through),
    ("sdy.reshard", pass_through),
    ("add_dependency", |call| one(call.input(0)?.clone())),
    ("tuple", |call| one(tuple(operands(call, 0)?))),
    ("get_tuple_element", |call| {
        let (elements, index) = (tuple_elements(call.input(0)?)?, call.attr::<usize>("index")?);
        one(elements.get(index).with_context(|| format!("the tuple has no element {index}"))?.clone())
    }),
    ("after_all", token),
    ("create_token", token),
    ("replica_id", |_| one(Tensor::scalar(0u32))),
    ("partition_id", |_| one(Tensor::scalar(0u32))),
    ("all_gather", collective),
    ("all_reduce", collective),
    ("all_to_all", collective),
    ("collective_broadcast", collective),
    ("reduce_scatter", collective),
    ("cross-replica-sum", collective),
];

struct Tuple(Vec<Tensor>);

impl Object for Tuple {
    fn describe(&self) -> String {
        format!("tuple ({})", self.0.iter().map(Tensor::summary).collect::<Vec<_>>().join(", "))
    }
}

/// A loop can wrap a tuple in itself without end, and dropping that must not recurse.
impl Drop for Tuple {
    fn drop(&mut self) {
        thread_local!(static PENDING: RefCell<Option<Vec<Tensor>>> = const { RefCell::new(None) });
        let is_outermost = PENDING.with_borrow_mut(|pending| {
            let is_outermost = pending.is_none();
            pending.get_or_insert_default().append(&mut self.0);
            is_outermost
        });
        if is_outermost {
            while PENDING.with_borrow_mut(|pending| pending.as_mut()?.pop()).is_some() {}
            PENDING.set(None);
        }
    }
}

fn tuple(elements: Vec<Tensor>) -> Tensor {
    Tensor::scalar_handle(DType::Variant, Handle::new(Tuple(elements)))
}

fn tuple_elements(tensor: &Tensor) -> Result<&[Tensor]> {
    let tuple = tensor.handles().ok().and_then(|handles| handles.first()?.get::<Tuple>());
    Ok(&tuple.with_context(|| format!("expected a tuple, got {}", tensor.summary()))?.0)
}

struct Token;

impl Object for Token {
    fn describe(&self) -> String {
        "token".to_owned()
    }
}

fn token(_: &mut Call) -> Result<Outputs> {
    one(Tensor::scalar_handle(DType::Variant, Handle::new(Token)))
}

pub fn operands(call: &Call, first: usize) -> Result<Vec<Tensor>> {
    Ok(call.inputs_from(first)?.into_iter().cloned().collect())
}

pub fn pass_through(call: &mut Call) -> Result<Outputs> {
    Ok(operands(call, 0)?.into())
}

fn while_loop(call: &mut Call) -> Result<Outputs> {
    let (condition, body, mut carried) = (region(call, 0, "cond")?, region(call, 1, "body")?, operands(call, 0)?);
    while call.invoke(condition, carried.clone())?.first().context("the condition gives no result")?.item::<i64>()? != 0
    {
        carried = call.invoke(body, carried)?;
    }
    Ok(carried.into())
}

fn case(call: &mut Call) -> Result<Outputs> {
    let functions: &[Attr] = call.attr_or("branches", &[][..])?;
    let last = call.node.regions.len().max(functions.len()).checked_sub(1).context("there is no branch")?;
    let chosen = usize::try_from(call.input(0)?.item::<i64>()?).unwrap_or(last).min(last);
    match functions.get(chosen) {
        Some(function) => Ok(call.invoke(call.resolve_function(function)?, operands(call, 1)?)?.into()),
        None => branch(call, chosen, call.region(chosen)?),
    }
}

/// A branch captures what it reads. In early `mhlo` it took one operand of its own instead.
fn branch(call: &mut Call, index: usize, region: GraphId) -> Result<Outputs> {
    let arguments = call.optional_input(index + 1).into_iter().cloned().collect();
    Ok(call.invoke(region, arguments)?.into())
}

/// With one process in each group, a collective gives back its operands.
fn collective(call: &mut Call) -> Result<Outputs> {
    let groups: Vec<i64> = call.attr_or("replica_groups", Vec::new())?;
    let modules = call.model.graphs.iter().filter(|graph| graph.module == call.model[call.node.graph].module);
    let is_plural =
        |key| modules.clone().any(|graph| graph.attrs.get(key).and_then(Attr::as_int).is_some_and(|count| count > 1));
    ensure!(
        groups.iter().all(|&process| process <= 0)
            && !["mhlo.num_replicas", "mhlo.num_partitions"].into_iter().any(is_plural),
        "it exchanges data with other processes, and only one is run"
    );
    pass_through(call)
}
