//! Control flow, and the operators that only pass values on.

use anyhow::{Context, Result};

use super::attributes::region;
use crate::runtime::ops::call_function;
use crate::runtime::{Call, OpTable, Outputs, one};
use tensorscope_core::model::{Attr, GraphId};
use tensorscope_core::tensor::Tensor;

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
];

pub fn operands(call: &Call, first: usize) -> Result<Vec<Tensor>> {
    Ok(call.inputs_from(first)?.into_iter().cloned().collect())
}

pub fn pass_through(call: &mut Call) -> Result<Outputs> {
    Ok(operands(call, 0)?.into())
}

fn while_loop(call: &mut Call) -> Result<Outputs> {
    let (condition, body, mut carried) = (region(call, 0, "cond")?, region(call, 1, "body")?, operands(call, 0)?);
    let holds = |results: Vec<Tensor>| {
        anyhow::Ok(results.first().context("the condition gives no result")?.item::<i64>()? != 0)
    };
    while holds(call.invoke(condition, carried.clone())?)? {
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
