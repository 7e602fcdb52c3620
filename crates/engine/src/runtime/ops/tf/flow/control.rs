//! Branches, loops, calls and assertions.

use anyhow::{Context, Result, bail, ensure};

use super::nothing;
use crate::runtime::ops::call_function;
use crate::runtime::ops::tf::operands::{identity, required_dtype};
use crate::runtime::{Call, OpTable, Outputs, one};
use tensorscope_core::model::{Attr, GraphId};
use tensorscope_core::tensor::{DType, Shape, Tensor, text};

pub const OPS: OpTable = &[
    ("Assert", assert),
    ("BatchFunction", |call| call_function(call, "f")),
    ("Case", case),
    ("CaseRegion", case_region),
    ("DeviceIndex", device_index),
    ("FakeParam", fake_parameter),
    ("For", counted_loop),
    ("If", branch),
    ("IfRegion", |call| run(call, call.region(usize::from(!truth(call.input(0)?)?))?, Vec::new())),
    ("LegacyCall", |call| call_function(call, "f")),
    ("LoopCond", identity),
    ("PartitionedCall", |call| call_function(call, "f")),
    ("PlaceholderWithDefault", identity),
    ("Print", identity),
    ("PrintV2", |_| nothing()),
    ("StatefulPartitionedCall", |call| call_function(call, "f")),
    ("StatelessCase", case),
    ("StatelessIf", branch),
    ("StatelessWhile", |call| repeat(call, call.function("cond")?, call.function("body")?)),
    ("SymbolicGradient", registered_gradient),
    ("ToBool", |call| one(Tensor::scalar_bool(truth(call.input(0)?)?))),
    ("While", |call| repeat(call, call.function("cond")?, call.function("body")?)),
    ("WhileRegion", |call| repeat(call, call.region(0)?, call.region(1)?)),
    ("_Retval", |_| nothing()),
];

/// A scalar is true unless it is zero or the empty string; any other tensor is true unless it is empty.
fn truth(condition: &Tensor) -> Result<bool> {
    match condition.strings() {
        _ if condition.rank() > 0 => Ok(!condition.is_empty()),
        Ok(strings) => Ok(strings.iter().any(|string| !string.is_empty())),
        Err(_) => Ok(condition.cast(DType::Bool)?.item::<u8>()? != 0),
    }
}

fn arguments(call: &Call, start: usize) -> Result<Vec<Tensor>> {
    Ok(call.inputs_from(start)?.into_iter().cloned().collect())
}

fn run(call: &mut Call, graph: GraphId, arguments: Vec<Tensor>) -> Result<Outputs> {
    Ok(call.invoke(graph, arguments)?.into())
}

fn branch(call: &mut Call) -> Result<Outputs> {
    let function = call.function(if truth(call.input(0)?)? { "then_branch" } else { "else_branch" })?;
    run(call, function, arguments(call, 1)?)
}

/// An index out of range chooses the last branch.
fn chosen<'b, T>(call: &Call, branches: &'b [T]) -> Result<&'b T> {
    let index = usize::try_from(call.input(0)?.item::<i64>()?).ok();
    index.and_then(|index| branches.get(index)).or(branches.last()).context("there are no branches")
}

fn case(call: &mut Call) -> Result<Outputs> {
    let function = call.resolve_function(chosen(call, call.attr::<&[Attr]>("branches")?)?)?;
    run(call, function, arguments(call, 1)?)
}

fn case_region(call: &mut Call) -> Result<Outputs> {
    run(call, *chosen(call, &call.node.regions)?, Vec::new())
}

/// Chooses among implementations for several devices. One past the listed names stands for any other device.
fn device_index(call: &mut Call) -> Result<Outputs> {
    let names = call.attr::<&[Attr]>("device_names")?;
    one(Tensor::scalar(names.iter().take_while(|name| name.as_str() != Some("CPU")).count() as i32))
}

/// What one branch gives in place of a value that only the other computes. Nothing may read its elements.
fn fake_parameter(call: &mut Call) -> Result<Outputs> {
    let shape = call.attr::<Shape>("shape")?;
    let sizes: Vec<usize> = shape.dims().unwrap_or_default().iter().map(|size| size.unwrap_or(0)).collect();
    one(Tensor::zeros(required_dtype(call, "dtype")?, &sizes)?)
}

fn repeat(call: &mut Call, condition: GraphId, body: GraphId) -> Result<Outputs> {
    let mut values = arguments(call, 0)?;
    loop {
        let answer = call.invoke(condition, values.clone())?;
        let (verdict, forwarded) = answer.split_first().context("the condition gives no result")?;
        // A region's condition may hand the body other values than it was given.
        if !forwarded.is_empty() {
            values = forwarded.to_vec();
        }
        if !truth(verdict)? {
            return Ok(values.into());
        }
        values = call.invoke(body, values)?;
    }
}

fn counted_loop(call: &mut Call) -> Result<Outputs> {
    let [start, limit, delta] = call.inputs()?.map(|bound| bound.item::<i32>().map(i64::from));
    let (mut index, limit, delta, body) = (start?, limit?, delta?, call.function("body")?);
    ensure!(
        index == limit || (limit - index).signum() == delta.signum(),
        "steps of {delta} never lead from {index} to {limit}"
    );
    let mut values = arguments(call, 3)?;
    while (limit - index) * delta.signum() > 0 {
        values.insert(0, Tensor::scalar(index as i32));
        values = call.invoke(body, values)?;
        index += delta;
    }
    Ok(values.into())
}

fn registered_gradient(call: &mut Call) -> Result<Outputs> {
    let function = &call.model[call.function("f")?];
    let gradient = function.attrs.get("gradient").or(function.attrs.get("tf.gradient"));
    let gradient = gradient.with_context(|| format!("the file holds no gradient function for {:?}", function.name))?;
    run(call, call.resolve_function(gradient)?, arguments(call, 0)?)
}

fn assert(call: &mut Call) -> Result<Outputs> {
    if call.input(0)?.item::<u8>()? != 0 {
        return nothing();
    }
    let shown: Vec<String> = call.inputs_from(1)?.iter().map(|data| text::preview(data, 200)).collect();
    bail!("the assertion failed: {}", shown.join(" "))
}
