//! Short names for nodes and values whose own names list modules or fused operations.

use rustc_hash::{FxHashMap, FxHashSet};
use smol_str::format_smolstr;

use super::hierarchy::{Evidence, Hierarchy, ScopeId, is_layer};
use super::results::Exits;
use crate::model::{Format, GraphId, Model, Name, NodeId, ValueId, catalogue};

/// Only those that differ from the name in the file.
#[derive(Default)]
pub struct ShortNames {
    pub nodes: FxHashMap<NodeId, Name>,
    pub values: FxHashMap<ValueId, Name>,
}

impl ShortNames {
    pub fn new(model: &Model, hierarchy: &Hierarchy, exits: &Exits) -> ShortNames {
        let has_fused_names = model.nodes.iter().any(|node| node.scoped_name().contains(';'));
        if !has_fused_names && hierarchy.places.is_empty() {
            return ShortNames::default();
        }
        let mut namer = Namer {
            model,
            hierarchy,
            short: ShortNames::default(),
            taken: model.values.iter().map(|value| (value.graph, value.name.clone())).collect(),
            counters: FxHashMap::default(),
        };
        namer.name_results(exits);
        namer.name_operations();
        // An ONNX file's weights have the names of their parameters.
        if model.format != Format::Onnx {
            namer.name_weights();
        }
        namer.keep_first_members();
        namer.short
    }
}

struct Namer<'a> {
    model: &'a Model,
    hierarchy: &'a Hierarchy,
    short: ShortNames,
    /// The names of values, long and short.
    taken: FxHashSet<(GraphId, Name)>,
    counters: FxHashMap<(GraphId, Name), usize>,
}

impl Namer<'_> {
    /// `name`, or the first of `name_1`, `name_2`... that is free.
    fn unique(&mut self, graph: GraphId, name: Name) -> Name {
        let counter = self.counters.entry((graph, name.clone())).or_default();
        loop {
            let candidate = if *counter == 0 { name.clone() } else { format_smolstr!("{name}_{counter}") };
            *counter += 1;
            if self.taken.insert((graph, candidate.clone())) {
                return candidate;
            }
        }
    }

    /// A value that is the result of modules takes the path of the innermost.
    fn name_results(&mut self, exits: &Exits) {
        let mut results: Vec<(ScopeId, ValueId)> = Vec::new();
        for (&(_, scope), exits) in exits {
            if let [exit] = exits[..]
                && exit.is_result
                && !self.keeps_its_name(exit.value)
            {
                results.push((scope, exit.value));
            }
        }
        // A scope's id is greater than its parent's.
        results.sort_unstable();
        for (scope, value) in results.into_iter().rev() {
            let path = &self.hierarchy[scope].path;
            if !self.short.values.contains_key(&value) && self.taken.insert((self.model[value].graph, path.clone())) {
                self.short.values.insert(value, path.clone());
            }
        }
    }

    /// The model's outputs have names that the user knows, and MLIR's are short as they are.
    fn keeps_its_name(&self, value: ValueId) -> bool {
        !self.model[value].name.contains(';')
    }

    /// An operation is `path/operator`, or just `path` where it does a module's work alone.
    fn name_operations(&mut self) {
        let (model, hierarchy) = (self.model, self.hierarchy);
        let principals = principals(model, hierarchy);
        for node in model.node_ids() {
            let Some(place) = hierarchy.places.get(&node) else { continue };
            let word = match &place.evidence {
                Evidence::Neighbours => continue,
                Evidence::Derived(word) => word.to_string(),
                Evidence::Named => model[node].op.name.to_lowercase(),
            };
            let path = &hierarchy[place.home].path;
            let name = if path.is_empty() { word.into() } else { format_smolstr!("{path}/{word}") };
            let name = self.unique(model[node].graph, name);
            for (index, &value) in model[node].outputs.iter().enumerate() {
                if !self.keeps_its_name(value) {
                    let name = if index == 0 { name.clone() } else { format_smolstr!("{name}:{index}") };
                    self.short.values.entry(value).or_insert(name);
                }
            }
            self.short.nodes.insert(node, if principals.contains(&node) { path.clone() } else { name });
        }
    }

    /// A constant is named after its first reader. Its own name is that of some module near it, or `arith.constant37`.
    fn name_weights(&mut self) {
        let model = self.model;
        for value in model.value_ids().filter(|&value| model[value].stored().is_some()) {
            if model[value].producer().is_some() {
                continue;
            }
            let Some((reader, read)) = self.first_reader(value) else { continue };
            let Some(reader_name) = self.short.nodes.get(&reader) else { continue };
            let index = model[reader].inputs.iter().position(|&input| input == Some(read)).unwrap_or(0);
            let role =
                catalogue::operand_role(&model[reader], index).unwrap_or_else(|| format_smolstr!("input{index}"));
            let name = self.unique(model[value].graph, format_smolstr!("{reader_name}/{role}"));
            self.short.values.insert(value, name);
        }
    }

    /// Past a quantizer's conversion, with the form in which it reads the value.
    fn first_reader(&self, value: ValueId) -> Option<(NodeId, ValueId)> {
        let reader = *self.model.consumers(value).first()?;
        let is_conversion = matches!(self.hierarchy.places.get(&reader)?.evidence, Evidence::Derived(_))
            && self.model[reader].inputs.len() == 1;
        if !is_conversion {
            return Some((reader, value));
        }
        let converted = *self.model[reader].outputs.first()?;
        Some((*self.model.consumers(converted).first()?, converted))
    }

    /// TensorFlow's converter begins a fused name with the operation whose result it is.
    fn keep_first_members(&mut self) {
        let model = self.model;
        // A bias is often named as its layer is, so results choose first.
        let (results, others): (Vec<ValueId>, Vec<ValueId>) =
            model.value_ids().partition(|&value| model[value].producer().is_some());
        for value in results.into_iter().chain(others) {
            if self.keeps_its_name(value) || self.short.values.contains_key(&value) {
                continue;
            }
            let mut name = Name::new(first_member(&model[value].name));
            if self.taken.contains(&(model[value].graph, name.clone()))
                && let Some(index) = model[value].aliases.iter().find(|alias| alias.starts_with('#'))
            {
                name = format_smolstr!("{name}{index}");
            }
            let name = self.unique(model[value].graph, name);
            self.short.values.insert(value, name);
        }
        for node in model.node_ids().filter(|&node| model[node].scoped_name().contains(';')) {
            let of_result = model[node].outputs.first().and_then(|value| self.short.values.get(value));
            let name = of_result.cloned().unwrap_or_else(|| first_member(model[node].scoped_name()).into());
            self.short.nodes.entry(node).or_insert(name);
        }
    }
}

fn first_member(name: &str) -> &str {
    name.split(';').find(|member| !member.is_empty()).unwrap_or(name)
}

/// For each module without children, its only layer, or else its only operation.
fn principals(model: &Model, hierarchy: &Hierarchy) -> FxHashSet<NodeId> {
    let mut members: FxHashMap<(GraphId, ScopeId), Vec<NodeId>> = FxHashMap::default();
    for (&node, place) in &hierarchy.places {
        if place.evidence == Evidence::Named && place.home != ScopeId::ROOT && hierarchy[place.home].children.is_empty()
        {
            members.entry((model[node].graph, place.home)).or_default().push(node);
        }
    }
    let mut principals = FxHashSet::default();
    for mut nodes in members.into_values() {
        if nodes.len() > 1 {
            nodes.retain(|&node| is_layer(model, node));
        }
        if let [only] = nodes[..] {
            principals.insert(only);
        }
    }
    principals
}
