//! What differs between two models apart from their results: operators, fusions, types, attributes and weights.

use std::collections::{BTreeMap, VecDeque};
use std::hash::{BuildHasher, Hash, Hasher};

use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};
use tensorscope_core::job::{Cancelled, Job};
use tensorscope_core::model::{Attr, Format, Model, Node, NodeId, Origin, ValueId};
use tensorscope_core::tensor::Constant;
use tensorscope_kernels::distance::Errors;

use super::{Row, Side, names, percent};
use crate::runtime;

/// A larger constant goes into a fingerprint by its type alone.
const LARGEST_HASHED: usize = 256;

#[derive(Clone, Default, Debug)]
pub struct Structure {
    /// Each operator whose count differs, with its count in A and in B.
    pub operator_counts: Vec<(String, usize, usize)>,
    /// Operations of A that nothing in B stands for, and of B that stand for nothing in A. Constants are left out.
    pub removed: Vec<NodeId>,
    pub added: Vec<NodeId>,
    /// An operation of B with the several of A whose work it does.
    pub fused: Vec<(NodeId, Vec<NodeId>)>,
    pub changes: Vec<Change>,
}

/// One difference between an operation of A and its counterpart in B.
#[derive(Clone, Debug)]
pub struct Change {
    pub a: NodeId,
    pub b: NodeId,
    pub description: String,
}

/// An operation's counterpart is the one that computes the very same from the inputs. Failing that, the pairs in
/// `rows` say which it is, and then the names.
pub fn compare(a: &Side, b: &Side, rows: &[Row], job: &Job) -> Result<Structure, Cancelled> {
    job.begin_stage("Comparing structure");
    let a_nodes = operations(a);
    let b_nodes = operations(b);
    let a = &*a.model;
    let b = &*b.model;
    let mut structure =
        Structure { operator_counts: operator_counts(a, &a_nodes, b, &b_nodes), ..Structure::default() };
    let unchanged = unchanged(a, &a_nodes, b, &b_nodes);
    let mut is_accounted_for: FxHashSet<NodeId> = unchanged.values().copied().collect();
    let mut by_name: FxHashMap<&str, Vec<NodeId>> = FxHashMap::default();
    for &node in a_nodes.iter().rev().filter(|node| !is_accounted_for.contains(node)) {
        by_name.entry(a[node].scoped_name()).or_default().push(node);
    }
    let mut covered: FxHashMap<NodeId, &[NodeId]> = FxHashMap::default();
    for row in rows {
        if let (Some(node), Some(pair)) = (b[row.b].producer(), &row.pair) {
            covered.entry(node).or_insert(&pair.covers);
        }
    }

    for (position, &node) in b_nodes.iter().enumerate() {
        job.advance(position, b_nodes.len())?;
        let mut counterparts: Vec<NodeId> = match (unchanged.get(&node), covered.get(&node)) {
            (Some(&same), _) => vec![same],
            (None, Some(nodes)) if !nodes.is_empty() => nodes.to_vec(),
            (None, _) => {
                let members = names::members(b[node].scoped_name()).filter(|member| !member.starts_with(['%', '#']));
                members
                    .filter_map(|member| names::spellings(member).find_map(|name| by_name.get_mut(name)?.pop()))
                    .collect()
            }
        };
        let last = counterparts.last().copied();
        counterparts.sort_unstable();
        counterparts.dedup();
        is_accounted_for.extend(&counterparts);
        if let Some(last) = last {
            let change = |description| Change { a: last, b: node, description };
            structure.changes.extend(differences(a, &a[last], b, &b[node]).into_iter().map(change));
        }
        match counterparts.len() {
            0 => structure.added.push(node),
            1 => {}
            _ => structure.fused.push((node, counterparts)),
        }
    }
    structure.removed = a_nodes.into_iter().filter(|node| !is_accounted_for.contains(node)).collect();
    Ok(structure)
}

/// The nodes that compute something, of the entry's graph and of those that it leads to, in the file's order.
fn operations(side: &Side) -> Vec<NodeId> {
    let model = &*side.model;
    let mut graphs = FxHashSet::default();
    let mut needed = FxHashSet::default();
    // The top level of a SavedModel also saves and restores it.
    if model.format == Format::SavedModel {
        let inputs: Vec<ValueId> = model.entry_inputs(side.entry).into_iter().map(|(_, value)| value).collect();
        let outputs: Vec<ValueId> = model.entry_outputs(side.entry).into_iter().map(|(_, value)| value).collect();
        needed.extend(
            runtime::needs(model, side.entry.graph, &inputs, &outputs).into_iter().flat_map(|needs| needs.nodes),
        );
    }
    let is_needed = |node: NodeId| needed.is_empty() || model[node].graph != side.entry.graph || needed.contains(&node);
    let mut pending = vec![side.entry.graph];
    while let Some(graph) = pending.pop() {
        if graphs.insert(graph) {
            for &node in model[graph].nodes.iter().filter(|&&node| is_needed(node)) {
                pending.extend(model[node].regions.iter().copied().chain(model.callees(node).map(|(_, graph)| graph)));
            }
        }
    }
    let computes = |&id: &NodeId| {
        let node = &model[id];
        let graph = &model[node.graph];
        let is_given = |value: &ValueId| model[*value].stored().is_some() || graph.inputs.contains(value);
        graphs.contains(&node.graph)
            && is_needed(id)
            && graph.terminator != Some(id)
            && !node.op.is_wrapper()
            && node.outputs.first().is_some_and(|value| !is_given(value))
    };
    model.node_ids().filter(computes).collect()
}

fn operator_counts(a: &Model, a_nodes: &[NodeId], b: &Model, b_nodes: &[NodeId]) -> Vec<(String, usize, usize)> {
    let mut counts: BTreeMap<&str, (usize, usize)> = BTreeMap::new();
    for &node in a_nodes {
        counts.entry(&a[node].op.name).or_default().0 += 1;
    }
    for &node in b_nodes {
        counts.entry(&b[node].op.name).or_default().1 += 1;
    }
    let differing = counts.into_iter().filter(|(_, (in_a, in_b))| in_a != in_b);
    differing.map(|(name, (in_a, in_b))| (name.to_owned(), in_a, in_b)).collect()
}

/// For each node of B that has one, the first node of A with the same fingerprint that is not taken yet.
fn unchanged(a: &Model, a_nodes: &[NodeId], b: &Model, b_nodes: &[NodeId]) -> FxHashMap<NodeId, NodeId> {
    let in_a: FxHashSet<_> = a_nodes.iter().map(|&node| &a[node].op.name).collect();
    if !b_nodes.iter().any(|&node| in_a.contains(&b[node].op.name)) {
        return FxHashMap::default();
    }
    let mut free: FxHashMap<u64, VecDeque<NodeId>> = FxHashMap::default();
    for (node, fingerprint) in fingerprints(a, a_nodes) {
        free.entry(fingerprint).or_default().push_back(node);
    }
    let partner = |(node, fingerprint): (NodeId, u64)| Some((node, free.get_mut(&fingerprint)?.pop_front()?));
    fingerprints(b, b_nodes).into_iter().filter_map(partner).collect()
}

/// A hash of what each node computes: of its operator, its attributes and the fingerprints of its operands.
/// The numbers of MLIR's values shift whenever an operation is removed, so names have no part in it.
fn fingerprints(model: &Model, nodes: &[NodeId]) -> Vec<(NodeId, u64)> {
    let mut known: FxHashMap<NodeId, u64> = FxHashMap::default();
    let mut all = Vec::with_capacity(nodes.len());
    for &id in nodes {
        let node = &model[id];
        let mut hasher = FxBuildHasher.build_hasher();
        node.op.name.hash(&mut hasher);
        for (key, attr) in node.attrs.iter().filter(|(key, _)| !key.starts_with('_')) {
            (key, attr.to_string()).hash(&mut hasher);
        }
        for value in node.operands().map(|value| model.unwrapped_value(value)) {
            let graph = &model[model[value].graph];
            match (model[value].stored(), model[value].origin) {
                (Some(constant), _) => hash_constant(constant, &mut hasher),
                (None, Origin::Node { node, index }) if known.contains_key(&node) => {
                    (known[&node], index).hash(&mut hasher)
                }
                (None, Origin::Node { node, index }) => (&model[node].name, index).hash(&mut hasher),
                (None, _) => {
                    // A region has no name of its own.
                    let function =
                        graph.parent.is_none_or(|parent| model[parent].outputs.is_empty()).then_some(&graph.name);
                    (function, graph.inputs.iter().position(|&input| input == value)).hash(&mut hasher)
                }
            }
        }
        known.insert(id, hasher.finish());
        all.push((id, hasher.finish()));
    }
    all
}

fn hash_constant(constant: &Constant, hasher: &mut impl Hasher) {
    (constant.dtype(), constant.shape()).hash(hasher);
    let elements = match constant.splat_element() {
        Some(element) => Some(element.clone()),
        None if constant.element_count() <= LARGEST_HASHED => constant.read().ok(),
        None => None,
    };
    if let Some(bytes) = elements.as_ref().and_then(|elements| elements.bytes().ok()) {
        bytes.hash(hasher);
    }
}

fn differences(a: &Model, from: &Node, b: &Model, to: &Node) -> Vec<String> {
    let mut found = Vec::new();
    for (&old, &new) in from.outputs.iter().zip(&to.outputs) {
        let old = &a[old].ty;
        let new = &b[new].ty;
        if old.dtype.zip(new.dtype).is_some_and(|(old, new)| old != new) || old.shape.merge(&new.shape).is_none() {
            found.push(format!("the result is {new}, and was {old}"));
        }
    }
    // Attributes and operands only correspond within one operator.
    if from.op.vocabulary != to.op.vocabulary {
        return found;
    }
    if from.op.name != to.op.name {
        found.push(format!("the operator is {}, and was {}", to.op.name, from.op.name));
        return found;
    }
    for (key, new) in to.attrs.iter().filter(|(key, attr)| !key.starts_with('_') && !matches!(attr, Attr::Type(_))) {
        if let Some(old) = from.attrs.get(key).filter(|old| text(old) != text(new)) {
            found.push(format!("{key} is {new}, and was {old}"));
        }
    }
    for (index, (old, new)) in from.inputs.iter().zip(&to.inputs).enumerate() {
        if let (Some(old), Some(new)) = (stored(a, *old), stored(b, *new))
            && let Some(difference) = weight_difference(old, new)
        {
            found.push(format!("constant operand {index} {difference}"));
        }
    }
    found
}

/// One format spells as a string what another has as a member of an enumeration.
fn text(attr: &Attr) -> String {
    attr.as_str().map_or_else(|| attr.to_string(), str::to_owned)
}

fn stored(model: &Model, value: Option<ValueId>) -> Option<&Constant> {
    model[model.unwrapped_value(value?)].stored()
}

fn weight_difference(old: &Constant, new: &Constant) -> Option<String> {
    if old.dtype() != new.dtype() || old.shape() != new.shape() {
        return Some(format!("is {new:?}, and was {old:?}"));
    }
    let (old, new) = match (old.splat_element(), new.splat_element()) {
        (Some(old), Some(new)) => (old.clone(), new.clone()),
        _ => (old.read().ok()?, new.read().ok()?),
    };
    if old == new {
        return None;
    }
    Some(format!("differs by {}", percent(Errors::between(&old, &new).ok()?.relative)))
}
