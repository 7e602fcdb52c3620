//! What differs between two models without running them: operators, fusions, types, attributes and weights.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::measure::{Errors, percent};
use super::{Pair, Side, names};
use tensorscope_core::job::{Cancelled, Job};
use tensorscope_core::model::{Attr, Model, Node, NodeId};
use tensorscope_core::tensor::Constant;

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

/// The nodes of the module that compute something, in the file's order.
fn operations(side: &Side) -> Vec<NodeId> {
    let model = &*side.model;
    let computes = |&id: &NodeId| {
        let (node, graph) = (&model[id], &model[model[id].graph]);
        let is_given =
            node.outputs.first().is_some_and(|value| model[*value].stored().is_some() || graph.inputs.contains(value));
        graph.module == model[side.entry.graph].module
            && graph.terminator != Some(id)
            && !node.op.is_wrapper()
            && !node.outputs.is_empty()
            && !is_given
    };
    model.node_ids().filter(computes).collect()
}

/// `pairs` says which operations belong together; those that it leaves out go by their names.
pub fn compare(a: &Side, b: &Side, pairs: &[Pair], job: &Job) -> Result<Structure, Cancelled> {
    job.begin_stage("Comparing structure");
    let (a_nodes, b_nodes) = (operations(a), operations(b));
    let (a, b) = (&*a.model, &*b.model);
    let mut counts: BTreeMap<&str, (usize, usize)> = BTreeMap::new();
    a_nodes.iter().for_each(|&node| counts.entry(&a[node].op.name).or_default().0 += 1);
    b_nodes.iter().for_each(|&node| counts.entry(&b[node].op.name).or_default().1 += 1);
    let differing = counts.into_iter().filter(|(_, (in_a, in_b))| in_a != in_b);
    let operator_counts = differing.map(|(name, (in_a, in_b))| (name.to_owned(), in_a, in_b)).collect();
    let mut structure = Structure { operator_counts, ..Structure::default() };

    let mut by_name: FxHashMap<&str, Vec<NodeId>> = FxHashMap::default();
    a_nodes.iter().rev().for_each(|&node| by_name.entry(a[node].scoped_name()).or_default().push(node));
    let covered: FxHashMap<NodeId, &[NodeId]> =
        pairs.iter().filter_map(|pair| Some((b[pair.b].producer()?, &pair.covers[..]))).collect();
    let mut is_accounted_for = vec![false; a.nodes.len()];
    for (position, &node) in b_nodes.iter().enumerate() {
        job.advance(position, b_nodes.len())?;
        let mut counterparts: Vec<NodeId> = match covered.get(&node) {
            Some(nodes) => nodes.to_vec(),
            None => names::members(b[node].scoped_name())
                .filter_map(|member| names::spellings(member).find_map(|name| by_name.get_mut(name)?.pop()))
                .collect(),
        };
        counterparts.sort_unstable();
        counterparts.iter().for_each(|counterpart| is_accounted_for[counterpart.index()] = true);
        if let Some(&last) = counterparts.last() {
            let change = |description| Change { a: last, b: node, description };
            structure.changes.extend(differences(a, &a[last], b, &b[node]).into_iter().map(change));
        }
        match counterparts.len() {
            0 => structure.added.push(node),
            1 => {}
            _ => structure.fused.push((node, counterparts)),
        }
    }
    structure.removed = a_nodes.into_iter().filter(|node| !is_accounted_for[node.index()]).collect();
    Ok(structure)
}

fn differences(a: &Model, from: &Node, b: &Model, to: &Node) -> Vec<String> {
    let mut found = Vec::new();
    for (&old, &new) in from.outputs.iter().zip(&to.outputs) {
        let (old, new) = (&a[old].ty, &b[new].ty);
        if old.dtype.zip(new.dtype).is_some_and(|(old, new)| old != new) || old.shape.merge(&new.shape).is_none() {
            found.push(format!("the result is {new}, and was {old}"));
        }
    }
    // Attributes and operands only correspond within one operator.
    if (from.op.vocabulary, &from.op.name) != (to.op.vocabulary, &to.op.name) {
        if from.op.vocabulary == to.op.vocabulary {
            found.push(format!("the operator is {}, and was {}", to.op.name, from.op.name));
        }
        return found;
    }
    for (key, new) in to.attrs.iter().filter(|(key, attr)| !key.starts_with('_') && !matches!(attr, Attr::Type(_))) {
        let text = |attr: &Attr| attr.as_str().map_or_else(|| attr.to_string(), str::to_owned);
        if let Some(old) = from.attrs.get(key).filter(|old| text(old) != text(new)) {
            found.push(format!("{key} is {new}, and was {old}"));
        }
    }
    for (index, (old, new)) in from.inputs.iter().zip(&to.inputs).enumerate() {
        let stored = |model: &'_ Model, value: &Option<_>| model[model.unwrapped_value((*value)?)].stored().cloned();
        if let Some(difference) =
            stored(a, old).zip(stored(b, new)).and_then(|(old, new)| weight_difference(&old, &new))
        {
            found.push(format!("constant operand {index} {difference}"));
        }
    }
    found
}

fn weight_difference(old: &Constant, new: &Constant) -> Option<String> {
    if (old.dtype(), old.shape()) != (new.dtype(), new.shape()) {
        return Some(format!("is {new:?}, and was {old:?}"));
    }
    let (old, new) = (old.load().ok()?, new.load().ok()?);
    let errors = (old != new).then(|| Errors::between(&old, &new).ok())??;
    Some(format!("differs by {}", percent(errors.relative)))
}
