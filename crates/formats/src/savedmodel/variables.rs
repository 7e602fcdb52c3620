//! Joining the tensors of a checkpoint to the nodes of their variables and tables.
//!
//! The graph's own restore operation says which key goes where, so it is followed without being run. A variable
//! that it does not reach is sought in the object graph, and in a graph with no saver by its name.

use bytes::Bytes;
use prost::Message;
use rustc_hash::{FxHashMap, FxHashSet};

use super::checkpoint::Checkpoint;
use tensorscope_core::model::{
    Attr, Content, Diagnostic, GraphId, GraphKind, Model, Name, Node, NodeId, Origin, ValueId,
};
use tensorscope_core::protobuf::messages::{SavedObjectGraph, TrackableObjectGraph};
use tensorscope_core::tensor::{Constant, Tensor};

const OBJECT_GRAPH_KEY: &[u8] = b"_CHECKPOINTABLE_OBJECT_GRAPH";
/// Real graphs put one or two `Identity` nodes between a restored tensor and its variable.
const MOST_IDENTITIES: usize = 16;
/// A function may be called once for each table, but recursion must end.
const VISITS_PER_NODE: usize = 8;

/// A key of the checkpoint, and the part of its tensor that is meant.
#[derive(Clone)]
struct Saved {
    key: Bytes,
    slice: Bytes,
}

impl Saved {
    fn whole(key: &str) -> Saved {
        Saved { key: Bytes::copy_from_slice(key.as_bytes()), slice: Bytes::new() }
    }
}

/// What a node takes from the checkpoint.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Role {
    Value,
    TableKeys,
    TableValues,
}

type Bindings = Vec<(NodeId, Role, Saved)>;

/// Gives the variables of `graph` their saved values. `restore` is the node that a loader would run.
pub(super) fn restore(
    model: &mut Model,
    graph: GraphId,
    restore: Option<NodeId>,
    objects: &SavedObjectGraph,
    checkpoint: Option<&Checkpoint>,
) {
    let mut bindings = restore.map_or_else(Vec::new, |restore| follow_restore(model, restore));
    let Some(checkpoint) = checkpoint else {
        if !bindings.is_empty() {
            model
                .diagnostics
                .push(Diagnostic::warning("no checkpoint lies beside the model, so its variables have no values"));
        }
        // Reading a variable with no value fails by itself, but an empty table would give its default.
        for (node, role, _) in bindings {
            model[node].damaged |= role != Role::Value;
        }
        return;
    };
    bindings.extend(follow_objects(model, graph, objects, checkpoint).unwrap_or_default());
    if restore.is_none() {
        let named = variables(model, graph).filter(|&node| checkpoint.contains(model[node].name.as_bytes()));
        bindings.extend(named.map(|node| (node, Role::Value, Saved::whole(&model[node].name))));
    }
    let mut bound = FxHashSet::default();
    for (node, role, saved) in bindings.into_iter().filter(|(node, role, _)| bound.insert((*node, *role))) {
        // TensorFlow leaves a variable with no elements out of a checkpoint that it shards by size.
        match checkpoint.tensor(&saved.key, &saved.slice).or_else(|error| empty_value(&model[node]).ok_or(error)) {
            Ok(constant) => bind(model, node, role, constant),
            Err(error) => {
                model[node].damaged = true;
                let message =
                    format!("the saved value {:?} cannot be read: {error}", String::from_utf8_lossy(&saved.key));
                // A variable that was never initialized is rightly absent.
                let report = if checkpoint.contains(&saved.key) { Diagnostic::error } else { Diagnostic::warning };
                model.diagnostics.push(report(message).on(node));
            }
        }
    }
    share_by_name(model, graph);
}

fn bind(model: &mut Model, node: NodeId, role: Role, constant: Constant) {
    match (role, model[node].outputs.first().copied()) {
        (Role::Value, Some(value)) => model[value].content = Content::Variable(constant),
        (Role::Value, None) => {}
        (Role::TableKeys, _) => model[node].attrs.push("_saved_keys", Attr::Tensor(constant)),
        (Role::TableValues, _) => model[node].attrs.push("_saved_values", Attr::Tensor(constant)),
    }
}

/// The only value that a variable can have whose declared shape has no elements.
fn empty_value(variable: &Node) -> Option<Constant> {
    let shape = variable.attrs.get("shape")?.as_shape()?.to_fixed().filter(|shape| shape.contains(&0))?;
    Some(Tensor::zeros(variable.attrs.get("dtype")?.as_dtype()?, &shape).ok()?.into())
}

fn is_variable(node: &Node) -> bool {
    matches!(&*node.op.name, "VarHandleOp" | "VariableV2" | "Variable")
}

fn variables(model: &Model, graph: GraphId) -> impl Iterator<Item = NodeId> {
    model[graph].nodes.iter().copied().filter(|&node| is_variable(&model[node]))
}

/// Nodes with one container and shared name are one variable, though only one of them is restored.
fn share_by_name(model: &mut Model, graph: GraphId) {
    let named: Vec<_> = variables(model, graph)
        .filter_map(|node| Some((shared_name(&model[node])?, *model[node].outputs.first()?)))
        .collect();
    let saved: FxHashMap<_, _> =
        named.iter().filter_map(|(name, value)| Some((name, model[*value].stored()?.clone()))).collect();
    for (name, value) in &named {
        if let (Some(constant), None) = (saved.get(name), model[*value].stored()) {
            model[*value].content = Content::Variable(constant.clone());
        }
    }
}

/// The container and the shared name of a variable that has one.
fn shared_name(variable: &Node) -> Option<(Name, Name)> {
    let name = variable.attrs.get("shared_name")?.as_str().filter(|name| !name.is_empty())?;
    let container = variable.attrs.get("container").and_then(Attr::as_str).unwrap_or_default();
    Some((container.into(), name.into()))
}

fn callee(node: &Node) -> Option<&Name> {
    node.attrs.get("f").and_then(Attr::as_function).map(|function| &function.name)
}

/// `node` and all that it depends on.
fn ancestors(model: &Model, node: NodeId) -> Vec<NodeId> {
    let mut found = vec![node];
    let mut seen = FxHashSet::from_iter([node]);
    let mut next = 0;
    while let Some(&node) = found.get(next) {
        let producers = model[node].operands().filter_map(|value| model[value].producer());
        found.extend(producers.chain(model[node].control_inputs.iter().copied()).filter(|&node| seen.insert(node)));
        next += 1;
    }
    found
}

/// What `restore` would assign to each variable and import into each table, also in the functions that it calls.
fn follow_restore(model: &Model, restore: NodeId) -> Bindings {
    let top = model[restore].graph;
    let own_functions = model.graph_ids().skip(top.index()).filter(|&graph| model[graph].kind == GraphKind::Function);
    let functions: FxHashMap<&Name, GraphId> = own_functions.map(|graph| (&model[graph].name, graph)).collect();
    let top_nodes = ancestors(model, restore);
    let mut steps_left = VISITS_PER_NODE * model.nodes.len();
    let mut bindings = Vec::new();
    let mut pending = vec![(&top_nodes, FxHashMap::<ValueId, ValueId>::default())];
    while let Some((nodes, arguments)) = pending.pop() {
        for node in nodes.iter().map(|&node| &model[node]) {
            let Some(steps) = steps_left.checked_sub(1) else { return bindings };
            steps_left = steps;
            let sources: Vec<ValueId> = (node.operands().map(|operand| behind_identities(model, operand)))
                .map(|value| arguments.get(&value).copied().unwrap_or(value))
                .collect();
            match &*node.op.name {
                "Assign" | "AssignVariableOp" => bindings.extend(binding(model, &sources, Role::Value, 1)),
                "LookupTableImport" | "LookupTableImportV2" => {
                    bindings.extend(binding(model, &sources, Role::TableKeys, 1));
                    bindings.extend(binding(model, &sources, Role::TableValues, 2));
                }
                _ => {
                    if let Some(&function) = functions.get(callee(node).unwrap_or(&node.op.name)) {
                        let passed = model[function].inputs.iter().copied().zip(sources);
                        pending.push((&model[function].nodes, passed.collect()));
                    }
                }
            }
        }
    }
    bindings
}

/// The variable or table that is the first of a node's `sources`, with the saved tensor that the one at `index` is.
fn binding(model: &Model, sources: &[ValueId], role: Role, index: usize) -> Option<(NodeId, Role, Saved)> {
    Some((model[*sources.first()?].producer()?, role, restored(model, *sources.get(index)?)?))
}

fn behind_identities(model: &Model, mut value: ValueId) -> ValueId {
    for _ in 0..MOST_IDENTITIES {
        let identity = model[value].producer().filter(|&node| model[node].op.name == "Identity");
        let Some(source) = identity.and_then(|node| model[node].operands().next()) else { break };
        value = source;
    }
    value
}

/// What `value` holds, if a restore operator produces it.
fn restored(model: &Model, value: ValueId) -> Option<Saved> {
    let Origin::Node { node, index } = model[value].origin else { return None };
    let restore = &model[node];
    if restore.op.name != "RestoreV2" {
        return None;
    }
    let key = listed_string(model, restore, 1, index as usize)?;
    Some(Saved { key, slice: listed_string(model, restore, 2, index as usize)? })
}

/// The string at `index` of a constant operand that has one for each output of `restore`.
fn listed_string(model: &Model, restore: &Node, operand: usize, index: usize) -> Option<Bytes> {
    let list = model[behind_identities(model, restore.inputs.get(operand).copied()??)].constant()?;
    match list.splat_element() {
        Some(element) => element.strings().ok()?.first().cloned(),
        None if list.element_count() > restore.outputs.len() => None,
        None => list.load().ok()?.strings().ok()?.get(index).cloned(),
    }
}

/// The last operands of a call are the objects that its function has captured, and the checkpoint's own copy of
/// the object graph has the key of each.
fn follow_objects(
    model: &Model,
    graph: GraphId,
    objects: &SavedObjectGraph,
    checkpoint: &Checkpoint,
) -> Option<Bindings> {
    let serialized =
        checkpoint.tensor(OBJECT_GRAPH_KEY, b"").ok().filter(|graph| graph.element_count() == 1)?.load().ok()?;
    let tracked = TrackableObjectGraph::decode(serialized.strings().ok()?.first()?.clone()).ok()?;
    let functions = objects.concrete_functions.iter();
    let captures: FxHashMap<&str, &[i32]> =
        functions.filter_map(|entry| Some((&*entry.key, &*entry.value.as_ref()?.bound_inputs))).collect();
    let mut bindings = Vec::new();
    for call in model[graph].nodes.iter().map(|&node| &model[node]) {
        let Some(captured) = callee(call).and_then(|name| captures.get(name.as_str())) else { continue };
        for (operand, &object) in call.inputs.iter().rev().zip(captured.iter().rev()) {
            if let Some(variable) = operand.and_then(|value| model[value].producer())
                && is_variable(&model[variable])
                && let Some(key) = variable_key(&tracked, object)
                && checkpoint.contains(key.as_bytes())
            {
                bindings.push((variable, Role::Value, Saved::whole(key)));
            }
        }
    }
    Some(bindings)
}

fn variable_key(tracked: &TrackableObjectGraph, object: i32) -> Option<&str> {
    let attributes = &tracked.nodes.get(usize::try_from(object).ok()?)?.attributes;
    Some(&attributes.iter().find(|attribute| attribute.name == "VARIABLE_VALUE")?.checkpoint_key)
}
