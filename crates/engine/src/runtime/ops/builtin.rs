//! Calls and MLIR operations that belong to no vocabulary.

use anyhow::{Context, Result};

use crate::runtime::{Call, OpTable, Outputs, one};
use tensorscope_core::model::{GraphId, Model, NodeId};

pub const OPS: OpTable = &[
    ("func.call", |call| call_function(call, "callee")),
    ("quant.stats", |call| one(call.input(0)?.clone())),
    ("quantfork.stats", |call| one(call.input(0)?.clone())),
    ("std.call", |call| call_function(call, "callee")),
    ("tf_device.cluster_func", |call| call_function(call, "func")),
    ("tf_device.launch_func", |call| call_function(call, "func")),
    ("tf_device.parallel_execute", run_each_region),
];

/// The function that `node` runs exactly once, on its operands and for its results.
pub fn plain_callee(model: &Model, node: NodeId) -> Option<GraphId> {
    let key = match model[node].op.name.as_str() {
        "PartitionedCall" | "StatefulPartitionedCall" | "LegacyCall" => "f",
        "func.call" | "std.call" => "callee",
        "tf_device.cluster_func" | "tf_device.launch_func" => "func",
        _ => return model.function_as_operator(node),
    };
    model.callees(node).find_map(|(name, graph)| (name == key).then_some(graph))
}

/// Calls the function that the attribute `key` names with all inputs.
pub fn call_function(call: &mut Call, key: &str) -> Result<Outputs> {
    call_with_inputs(call, call.function(key)?)
}

pub fn call_operator_as_function(call: &mut Call) -> Result<Outputs> {
    call_with_inputs(call, call.model.function_as_operator(call.id).context("the operator is not a function")?)
}

fn call_with_inputs(call: &mut Call, function: GraphId) -> Result<Outputs> {
    let arguments = call.inputs_from(0)?.into_iter().cloned().collect();
    Ok(call.invoke(function, arguments)?.into())
}

fn run_each_region(call: &mut Call) -> Result<Outputs> {
    let mut outputs = Outputs::new();
    for &region in &call.node.regions {
        outputs.extend(call.invoke(region, Vec::new())?);
    }
    Ok(outputs)
}
