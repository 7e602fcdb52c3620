//! Which operations of one version of a graph are which in another, without running either.
//!
//! MLIR numbers its values anew after each pass, so those names say nothing. Operations are paired in rounds, the
//! surest sign first: a name that the program gave, the same computation from the inputs, then a paired neighbour.

use std::collections::VecDeque;
use std::hash::{BuildHasher, Hash};

use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use super::{FlatGraph, GraphId, GraphKind, Model, NodeId, Origin, ValueId};

/// Terminators, wrappers and the definitions of functions are no operations here. Constants are.
#[derive(Default, Debug)]
pub struct Correspondence {
    /// An operation before and after. They have one operator.
    pub pairs: Vec<(NodeId, NodeId)>,
    /// The later one of each pair whose attributes or result types differ.
    pub changed: Vec<NodeId>,
    pub removed: Vec<NodeId>,
    pub added: Vec<NodeId>,
}

/// Between a module of `a` and one of `b`. The main graphs belong together, and other functions go by their names.
pub fn correspondence(a: &Model, module_a: u32, b: &Model, module_b: u32) -> Correspondence {
    let mut by_name = Queues::default();
    for graph in a.functions_of(module_a) {
        by_name.push(function_key(a, graph), graph);
    }
    let mut graphs: Vec<_> =
        b.functions_of(module_b).map(|new| (by_name.pop(&function_key(b, new)), Some(new))).collect();
    let paired: FxHashSet<GraphId> = graphs.iter().filter_map(|(old, _)| *old).collect();
    graphs.extend(a.functions_of(module_a).filter(|old| !paired.contains(old)).map(|old| (Some(old), None)));
    Correspondence::of_graphs(a, b, graphs)
}

fn function_key(model: &Model, graph: GraphId) -> Option<&str> {
    let is_main = model.modules[model[graph].module as usize].main == Some(graph);
    if is_main { None } else { Some(&model[graph].name) }
}

impl Model {
    /// The graphs of a module that are not regions of an operation.
    fn functions_of(&self, module: u32) -> impl Iterator<Item = GraphId> {
        self.graph_ids().filter(move |&graph| self[graph].module == module && self[graph].kind != GraphKind::Region)
    }
}

impl Correspondence {
    /// Between pairs of graphs, with their regions. A graph with no partner is removed or added whole.
    pub fn of_graphs(a: &Model, b: &Model, mut pending: Vec<(Option<GraphId>, Option<GraphId>)>) -> Correspondence {
        let mut result = Correspondence::default();
        let mut matcher = Matcher { old: Side::new(a), new: Side::new(b) };
        while let Some((old_graph, new_graph)) = pending.pop() {
            matcher.old.enter(old_graph);
            matcher.new.enter(new_graph);
            matcher.pair_operations();
            for &old in matcher.old.nodes.iter().filter(|old| !matcher.old.partners.contains_key(old)) {
                result.removed.push(old);
                pending.extend(a[old].regions.iter().map(|&region| (Some(region), None)));
            }
            for &new in &matcher.new.nodes {
                let Some(&old) = matcher.new.partners.get(&new) else {
                    result.added.push(new);
                    pending.extend(b[new].regions.iter().map(|&region| (None, Some(region))));
                    continue;
                };
                result.pairs.push((old, new));
                if matcher.old.labels[&old] != matcher.new.labels[&new] {
                    result.changed.push(new);
                }
                let regions = 0..a[old].regions.len().max(b[new].regions.len());
                pending.extend(
                    regions.map(|index| (a[old].regions.get(index).copied(), b[new].regions.get(index).copied())),
                );
            }
        }
        result.pairs.sort_unstable();
        for nodes in [&mut result.changed, &mut result.removed, &mut result.added] {
            nodes.sort_unstable();
        }
        result
    }
}

/// Candidates under their keys, each in the file's order.
struct Queues<K, V>(FxHashMap<K, VecDeque<V>>);

impl<K, V> Default for Queues<K, V> {
    fn default() -> Self {
        Queues(FxHashMap::default())
    }
}

impl<K: Hash + Eq, V> Queues<K, V> {
    fn push(&mut self, key: K, candidate: V) {
        self.0.entry(key).or_default().push_back(candidate);
    }

    fn pop(&mut self, key: &K) -> Option<V> {
        self.0.get_mut(key)?.pop_front()
    }
}

fn hash(value: impl Hash) -> u64 {
    FxBuildHasher.hash_one(value)
}

/// One version. Its maps keep the graphs around the one at hand, whose values a region may read.
struct Side<'a> {
    model: &'a Model,
    flat: Option<FlatGraph>,
    /// The operations of the graph at hand.
    nodes: Vec<NodeId>,
    /// A hash of an operation's operator, attributes and result types.
    labels: FxHashMap<NodeId, u64>,
    /// A hash of all that a value is computed from.
    derivations: FxHashMap<ValueId, u64>,
    partners: FxHashMap<NodeId, NodeId>,
}

impl<'a> Side<'a> {
    fn new(model: &'a Model) -> Side<'a> {
        Side {
            model,
            flat: None,
            nodes: Vec::new(),
            labels: FxHashMap::default(),
            derivations: FxHashMap::default(),
            partners: FxHashMap::default(),
        }
    }

    fn enter(&mut self, graph: Option<GraphId>) {
        let model = self.model;
        self.nodes.clear();
        let Some(graph) = graph else { return };
        let flat = FlatGraph::new(model, graph);
        let is_definition =
            |node: NodeId| model[node].regions.iter().any(|&body| model[body].kind != GraphKind::Region);
        self.nodes.extend(flat.nodes.iter().filter(|&&node| !is_definition(node)));
        self.flat = Some(flat);
        for (position, &input) in model[graph].inputs.iter().enumerate() {
            self.derivations.insert(input, hash((position, model[graph].kind == GraphKind::Region)));
        }
        for &id in &self.nodes {
            let node = &model[id];
            let attributes: Vec<_> = node.attrs.iter().map(|(key, attr)| (key, attr.to_string())).collect();
            let types: Vec<_> =
                node.outputs.iter().map(|&value| (model[value].ty.dtype, &model[value].ty.shape)).collect();
            let label = hash((&node.op.spelling, attributes, types));
            let operands: Vec<_> = self.operands(id).map(|value| self.derivations.get(&value)).collect();
            let derivation = hash((label, operands));
            self.labels.insert(id, label);
            self.derivations
                .extend(node.outputs.iter().enumerate().map(|(index, &value)| (value, hash((derivation, index)))));
        }
    }

    fn operands(&self, node: NodeId) -> impl Iterator<Item = ValueId> {
        self.model[node].operands().map(|value| self.flat.as_ref().map_or(value, |flat| flat.resolve(value)))
    }

    fn unpaired(&self) -> Vec<NodeId> {
        self.nodes.iter().copied().filter(|node| !self.partners.contains_key(node)).collect()
    }

    fn name_key(&self, node: NodeId) -> Option<u64> {
        let node = &self.model[node];
        let name = node.scoped_name();
        if name.is_empty() || name.starts_with(['%', '#']) { None } else { Some(hash((name, &node.op.spelling))) }
    }

    fn derivation_key(&self, node: NodeId) -> Option<u64> {
        self.derivations.get(self.model[node].outputs.first()?).copied()
    }

    fn label_key(&self, node: NodeId) -> Option<u64> {
        self.labels.get(&node).copied()
    }

    /// The first operand that is not a constant, with its position. Constants are read all over a graph.
    fn main_operand(&self, node: NodeId) -> Option<(usize, ValueId)> {
        self.operands(node).enumerate().find(|&(_, value)| self.model[value].stored().is_none())
    }

    fn source(&self, value: ValueId) -> Source {
        match self.model[value].origin {
            Origin::Node { node, index } => Source::Node(node, index),
            _ => Source::Input(self.derivations.get(&value).copied()),
        }
    }

    /// The operation beside `reader` that makes `value`, if it has no partner yet.
    fn unpaired_producer(&self, value: ValueId, reader: NodeId) -> Option<NodeId> {
        let model = self.model;
        let node = model[value].producer()?;
        let is_here = model.unwrapped_graph(model[node].graph) == model.unwrapped_graph(model[reader].graph);
        if is_here && self.labels.contains_key(&node) && !self.partners.contains_key(&node) { Some(node) } else { None }
    }
}

/// Where a value comes from.
#[derive(PartialEq, Eq, Hash)]
enum Source {
    Node(NodeId, u32),
    /// By its derivation, which the two versions share.
    Input(Option<u64>),
}

struct Matcher<'a> {
    old: Side<'a>,
    new: Side<'a>,
}

impl<'a> Matcher<'a> {
    fn pair_operations(&mut self) {
        self.pair_by_name();
        self.pair_by(Side::derivation_key);
        self.pair_readers(|side, node| side.labels[&node]);
        self.pair_producers();
        self.pair_readers(|side, node| hash(&side.model[node].op.spelling));
        self.pair_by(Side::label_key);
    }

    fn pair(&mut self, old: NodeId, new: NodeId) {
        self.old.partners.insert(old, new);
        self.new.partners.insert(new, old);
    }

    /// Only by a name that one operation has on each side: all that one line of a program made share a location.
    fn pair_by_name(&mut self) {
        let mut namesakes: FxHashMap<u64, [Vec<NodeId>; 2]> = FxHashMap::default();
        for (index, side) in [&self.old, &self.new].into_iter().enumerate() {
            for &node in &side.nodes {
                if let Some(key) = side.name_key(node) {
                    namesakes.entry(key).or_default()[index].push(node);
                }
            }
        }
        for [old, new] in namesakes.into_values() {
            if let ([old], [new]) = (&old[..], &new[..]) {
                self.pair(*old, *new);
            }
        }
    }

    /// Operations with equal keys pair off in order.
    fn pair_by(&mut self, key: fn(&Side<'a>, NodeId) -> Option<u64>) {
        let mut candidates = Queues::default();
        for old in self.old.unpaired() {
            if let Some(key) = key(&self.old, old) {
                candidates.push(key, old);
            }
        }
        for new in self.new.unpaired() {
            if let Some(old) = key(&self.new, new).and_then(|key| candidates.pop(&key)) {
                self.pair(old, new);
            }
        }
    }

    /// Operations of one kind that read the same thing. Each new pair lets those after it follow.
    fn pair_readers(&mut self, kind: fn(&Side, NodeId) -> u64) {
        let mut candidates = Queues::default();
        for old in self.old.unpaired() {
            if let Some((position, operand)) = self.old.main_operand(old) {
                candidates.push((kind(&self.old, old), position, self.old.source(operand)), old);
            }
        }
        for new in self.new.unpaired() {
            let Some((position, operand)) = self.new.main_operand(new) else { continue };
            let source = match self.new.source(operand) {
                Source::Node(node, index) => {
                    let Some(&partner) = self.new.partners.get(&node) else { continue };
                    Source::Node(partner, index)
                }
                input => input,
            };
            if let Some(old) = candidates.pop(&(kind(&self.new, new), position, source)) {
                self.pair(old, new);
            }
        }
    }

    /// Operations of one operator that a pair reads in the same place, from the outputs back.
    fn pair_producers(&mut self) {
        for new in self.new.nodes.clone().into_iter().rev() {
            let Some(&old) = self.new.partners.get(&new) else { continue };
            let operands: Vec<_> = self.old.operands(old).zip(self.new.operands(new)).collect();
            for (old_operand, new_operand) in operands {
                if let Some(old) = self.old.unpaired_producer(old_operand, old)
                    && let Some(new) = self.new.unpaired_producer(new_operand, new)
                    && self.old.model[old].op.spelling == self.new.model[new].op.spelling
                {
                    self.pair(old, new);
                }
            }
        }
    }
}
