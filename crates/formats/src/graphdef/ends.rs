//! The inputs and outputs of a GraphDef's top level, which the file does not list.

use tensorscope_core::model::{Attr, GraphId, Model, Node, NodeId, ValueId};

pub(super) fn find_inputs_and_outputs(model: &mut Model, graph: GraphId) {
    let nodes = &model[graph].nodes;
    let Some(first) = nodes.first().map(|node| node.index()) else { return };
    let mut inputs = Vec::new();
    let mut results = Vec::new();
    // A graph's nodes are numbered consecutively, so these lists count from its first.
    let mut read = vec![false; nodes.len()];
    let mut awaited = vec![false; nodes.len()];
    for &id in nodes {
        let node = &model[id];
        for producer in node.operands().filter_map(|value| model[value].producer()) {
            read[producer.index() - first] = true;
        }
        for producer in &node.control_inputs {
            awaited[producer.index() - first] = true;
        }
        match &*node.op.name {
            "Placeholder" | "PlaceholderV2" | "_Arg" | "_DeviceArg" => inputs.push(id),
            "_Retval" | "_DeviceRetval" => results.push(id),
            _ => {}
        }
    }
    inputs.sort_by_key(|&node| position(&model[node]));
    results.sort_by_key(|&node| position(&model[node]));
    // The name of a checkpoint's file is no input of the model.
    inputs.retain(|&node| model[node].name != "saver_filename");

    let sinks: Vec<NodeId> = nodes.iter().copied().filter(|node| !read[node.index() - first]).collect();
    let mut outputs: Vec<ValueId> = results.iter().flat_map(|&node| model[node].operands()).collect();
    if outputs.is_empty() {
        let wanted = sinks.iter().filter(|&&node| !awaited[node.index() - first] && !is_plumbing(&model[node]));
        outputs = wanted.flat_map(|&node| main_outputs(&model[node])).copied().collect();
    }
    if outputs.is_empty() {
        outputs = sinks.iter().flat_map(|&node| main_outputs(&model[node])).copied().collect();
    }
    model[graph].inputs = inputs.iter().filter_map(|&node| model[node].outputs.first().copied()).collect();
    model[graph].outputs = outputs;
}

/// Arguments and results give their position. Placeholders have none, and keep the file's order.
fn position(node: &Node) -> i64 {
    node.attrs.get("index").and_then(Attr::as_int).unwrap_or(i64::MAX)
}

/// Whether the node computes nothing, or only serves to save, restore or initialize variables.
fn is_plumbing(node: &Node) -> bool {
    const OPERATORS: [&str; 13] = [
        "Const",
        "Placeholder",
        "PlaceholderV2",
        "Assign",
        "Variable",
        "VariableV2",
        "VarHandleOp",
        "VarIsInitializedOp",
        "IsVariableInitialized",
        "NextIteration",
        "Switch",
        "HashTableV2",
        "RestoreV2",
    ];
    let scope = node.name.split_once('/').map_or("", |(scope, _)| scope);
    let saves = matches!(scope.trim_end_matches(|letter: char| letter.is_ascii_digit()), "save" | "save_");
    let callee = node.attrs.get("f").and_then(Attr::as_function).map_or("", |function| &function.name);
    OPERATORS.contains(&&*node.op.name)
        || saves
        || callee.contains("__traced_")
        || node.name.ends_with("/Read/ReadVariableOp")
        || node.name.ends_with("/read")
}

/// The outputs, without the statistics that only the gradient needs.
fn main_outputs(node: &Node) -> &[ValueId] {
    let count =
        if node.op.name.starts_with("FusedBatchNorm") && !node.op.name.contains("Grad") { 1 } else { usize::MAX };
    &node.outputs[..node.outputs.len().min(count)]
}
