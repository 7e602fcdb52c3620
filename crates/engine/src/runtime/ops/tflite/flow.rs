//! Control flow and variables. A body is a subgraph in a flatbuffer, and a region in the dialect.

use anyhow::{Context, Result, ensure};

use crate::runtime::objects::Variable;
use crate::runtime::ops::stablehlo::region;
use crate::runtime::{Call, OpTable, Outputs, StateKey, one};
use tensorscope_core::model::{GraphId, Name};
use tensorscope_core::tensor::{DType, Handle, Tensor};

pub const OPS: OpTable = &[
    ("ASSIGN_VARIABLE", assign_variable),
    ("CALL", |call| invoke_on_inputs(call, call.function("subgraph")?, 0)),
    ("CALL_ONCE", call_once),
    ("CUSTOM_TF", |call| invoke_on_inputs(call, call.region(0)?, 0)),
    ("IF", branch),
    ("POLY_CALL", |call| invoke_on_inputs(call, call.region(0)?, 0)),
    ("READ_VARIABLE", |call| one(Variable::of(call.input(0)?)?.read()?)),
    ("VAR_HANDLE", var_handle),
    ("WHILE", repeat),
];

/// A region without arguments reads what it needs from around it.
fn invoke_on_inputs(call: &mut Call, graph: GraphId, first: usize) -> Result<Outputs> {
    let captures = !call.node.regions.is_empty() && call.model[graph].inputs.is_empty();
    let arguments = if captures { Vec::new() } else { call.inputs_from(first)? };
    Ok(call.invoke(graph, arguments.into_iter().cloned().collect())?.into())
}

fn holds(condition: &Tensor) -> Result<bool> {
    ensure!(condition.dtype() == DType::Bool, "the condition must be boolean, but is {}", condition.summary());
    Ok(condition.item::<u8>()? != 0)
}

fn branch(call: &mut Call) -> Result<Outputs> {
    let graph = match holds(call.input(0)?)? {
        true => region(call, 0, "then_subgraph_index")?,
        false => region(call, 1, "else_subgraph_index")?,
    };
    invoke_on_inputs(call, graph, 1)
}

fn repeat(call: &mut Call) -> Result<Outputs> {
    let (condition, step) = (region(call, 0, "cond_subgraph_index")?, region(call, 1, "body_subgraph_index")?);
    let mut values: Vec<Tensor> = call.inputs_from(0)?.into_iter().cloned().collect();
    while holds(call.invoke(condition, values.clone())?.first().context("the condition gives no result")?)? {
        // In the dialect, operands beyond the results are passed on unchanged.
        let unchanged = values.get(call.output_count()..).unwrap_or_default().to_vec();
        values = call.invoke(step, values)?;
        values.truncate(call.output_count());
        values.extend(unchanged);
    }
    values.truncate(call.output_count());
    Ok(values.into())
}

fn call_once(call: &mut Call) -> Result<Outputs> {
    const IN_DIALECT: &str = "session_init_function";
    let key = if call.node.attrs.get(IN_DIALECT).is_some() { IN_DIALECT } else { "init_subgraph_index" };
    let graph = call.function(key)?;
    let done = StateKey::Shared(Name::new_static("CALL_ONCE"), call.model[graph].name.clone());
    if call.state().get(&done).is_none() {
        call.invoke(graph, Vec::new())?;
        call.state().object(done, || Ok(Handle::default()))?;
    }
    Ok(Outputs::new())
}

fn var_handle(call: &mut Call) -> Result<Outputs> {
    let (container, name) = (call.attr_or("container", "")?, call.attr_or("shared_name", "")?);
    let variable = Variable::shared(call.state(), StateKey::Shared(container.into(), name.into()), name, None)?;
    one(Tensor::scalar_handle(DType::Resource, variable))
}

fn assign_variable(call: &mut Call) -> Result<Outputs> {
    Variable::of(call.input(0)?)?.assign(call.input(1)?.clone());
    Ok(Outputs::new())
}
