//! Finding graphs, nodes and values by the names that people type.

use anyhow::{Context, Result, anyhow};

use crate::model::{Format, GraphId, GraphKind, Model, Name, NodeId, Origin, Signature, ValueId};

const DEFAULT_SIGNATURE: &str = "serving_default";
const SUGGESTIONS: usize = 3;
/// A longer name is never suggested: nobody would type it.
const LONGEST_SUGGESTED: usize = 256;

/// What `--graph` picks: a graph, perhaps seen through one of its signatures.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub struct Entry {
    pub graph: GraphId,
    /// An index into `Model::signatures`.
    pub signature: Option<usize>,
}

impl From<GraphId> for Entry {
    fn from(graph: GraphId) -> Entry {
        Entry { graph, signature: None }
    }
}

/// The inputs and outputs of a signature, in the order in which their keys are tried.
type SignatureKeys = fn(&Signature) -> [&Vec<(Name, ValueId)>; 2];

impl Model {
    /// The signature or graph called `name`, or the default one.
    pub fn find_entry(&self, name: Option<&str>) -> Result<Entry> {
        let Some(name) = name else {
            return self.default_entry().context("the file holds no graph");
        };
        let bare = name.strip_prefix('@').unwrap_or(name);
        if let Some(entry) = self.find_signature(bare) {
            return Ok(entry);
        }
        let named = self.graph_ids().filter(|&id| self[id].name == bare || self.qualified_name(id) == name);
        if let Some(graph) = named.min_by_key(|&id| (self[id].module, self[id].kind != GraphKind::Function)) {
            return Ok(graph.into());
        }
        let signatures = self.signatures.iter().map(|signature| &signature.name);
        let graphs = self.graphs.iter().filter(|graph| graph.kind != GraphKind::Region).map(|graph| &graph.name);
        Err(not_found("graph or signature", name, signatures.chain(graphs)))
    }

    fn default_entry(&self) -> Option<Entry> {
        if self.format == Format::SavedModel
            && let Some(first) = self.signatures.first()
        {
            return self.find_signature(DEFAULT_SIGNATURE).or_else(|| self.find_signature(&first.name));
        }
        self.main_graph().map(Entry::from)
    }

    fn find_signature(&self, name: &str) -> Option<Entry> {
        let index = self.signatures.iter().position(|signature| signature.name == name)?;
        Some(Entry { graph: self.signatures[index].graph, signature: Some(index) })
    }

    /// A graph's name, with its module's number in front (`2:main`) where the file has several.
    pub fn qualified_name(&self, graph: GraphId) -> String {
        match self.modules.len() {
            1 => self[graph].name.to_string(),
            _ => format!("{}:{}", self[graph].module + 1, self[graph].name),
        }
    }

    pub fn signature(&self, entry: Entry) -> Option<&Signature> {
        self.signatures.get(entry.signature?)
    }

    /// The inputs of `entry`, each under the name that it has there.
    pub fn entry_inputs(&self, entry: Entry) -> Vec<(&str, ValueId)> {
        match self.signature(entry) {
            Some(signature) => signature.inputs.iter().map(|(key, value)| (key.as_str(), *value)).collect(),
            None => self.named_data(&self[entry.graph].inputs),
        }
    }

    pub fn entry_outputs(&self, entry: Entry) -> Vec<(&str, ValueId)> {
        match self.signature(entry) {
            Some(signature) => signature.outputs.iter().map(|(key, value)| (key.as_str(), *value)).collect(),
            None => self.named_data(&self[entry.graph].outputs),
        }
    }

    fn named_data(&self, values: &[ValueId]) -> Vec<(&str, ValueId)> {
        let data = values.iter().filter(|&&value| !self.is_control(value));
        data.map(|&value| (self[value].name.as_str(), value)).collect()
    }

    /// How many regions lie between `graph` and `ancestor`, if it is inside it.
    pub fn depth_within(&self, mut graph: GraphId, ancestor: GraphId) -> Option<usize> {
        let mut depth = 0;
        while graph != ancestor {
            graph = self[self[graph].parent?].graph;
            depth += 1;
        }
        Some(depth)
    }

    /// The value of `entry` that `name` means as a feed: an input's key wins over an output's.
    pub fn find_feed(&self, entry: Entry, name: &str) -> Result<ValueId> {
        self.find_value(entry, name, |signature| [&signature.inputs, &signature.outputs])
    }

    /// The value of `entry` that `name` means as a fetch: an output's key wins over an input's.
    pub fn find_fetch(&self, entry: Entry, name: &str) -> Result<ValueId> {
        self.find_value(entry, name, |signature| [&signature.outputs, &signature.inputs])
    }

    fn find_value(&self, entry: Entry, name: &str, keys: SignatureKeys) -> Result<ValueId> {
        if let Some(value) = self.value_by_own_name(entry, name, keys) {
            return Ok(value);
        }
        if let Some(value) = self.nearest_value(entry.graph, |value| self.short_name(value) == name) {
            return Ok(value);
        }
        // A node that is named after a module may give another module's result, so this comes before nodes' names.
        if let Some(value) = self.module_result(entry.graph, name)? {
            return Ok(value);
        }
        let is_first_result = |value: ValueId| match self[value].origin {
            Origin::Node { node, index: 0 } => self.short_name(node) == name,
            _ => false,
        };
        if let Some(value) = self.nearest_value(entry.graph, is_first_result) {
            return Ok(value);
        }
        let values = self.value_ids().filter(|&value| self.depth_within(self[value].graph, entry.graph).is_some());
        let names = values.flat_map(|value| std::iter::once(self.short_name(value)).chain(&self[value].aliases));
        let keys = self.signatures_of(entry.graph).flat_map(keys).flatten().map(|(key, _)| key);
        Err(not_found("value", name, names.chain(keys)))
    }

    /// The value that the file itself calls `name`, in one way or another.
    fn value_by_own_name(&self, entry: Entry, name: &str, keys: SignatureKeys) -> Option<ValueId> {
        let graph = entry.graph;
        let by_key = |signature: &Signature| {
            keys(signature).into_iter().flatten().find(|(key, _)| key == name).map(|(_, value)| *value)
        };
        let is_alias = |alias: &Name| alias == name || alias.strip_suffix(":0") == Some(name);
        let is_first_result = |value: ValueId| match self[value].origin {
            Origin::Node { node, index: 0 } => self[node].name == name || self[node].scoped_name() == name,
            _ => self[value].name.strip_suffix(":0") == Some(name),
        };
        let is_captured = |value: &ValueId| {
            self[*value].name == name
                && self.consumers(*value).iter().any(|&node| self.depth_within(self[node].graph, graph).is_some())
        };
        self.signature(entry)
            .and_then(by_key)
            .or_else(|| self.nearest_value(graph, |value| self[value].name == name))
            .or_else(|| self.nearest_value(graph, |value| self[value].aliases.iter().any(is_alias)))
            .or_else(|| self.signatures_of(graph).find_map(by_key))
            .or_else(|| self.nearest_value(graph, is_first_result))
            .or_else(|| self.value_ids().find(is_captured))
    }

    fn signatures_of(&self, graph: GraphId) -> impl Iterator<Item = &Signature> {
        self.signatures.iter().filter(move |signature| signature.graph == graph)
    }

    /// Of the values in `graph` and its regions that `matches`, the least deeply nested.
    fn nearest_value(&self, graph: GraphId, matches: impl Fn(ValueId) -> bool) -> Option<ValueId> {
        let found = self.value_ids().filter(|&value| matches(value));
        let with_depths = found.filter_map(|value| Some((self.depth_within(self[value].graph, graph)?, value)));
        with_depths.min().map(|(_, value)| value)
    }

    /// The node called `name`, or producing a value called so; one in or nearest to `graph` wins.
    pub fn find_node(&self, graph: GraphId, name: &str) -> Result<NodeId> {
        // PyTorch's own path holds the names of lists, which short names lack.
        let path = self.find_scope(name).ok().flatten().map(|scope| &self.hierarchy()[scope].path);
        let matches = |&node: &NodeId| {
            [&self[node].name, self[node].scoped_name(), self.short_name(node)].iter().any(|own| *own == name)
                || path == Some(self.short_name(node))
                || self[node].outputs.iter().any(|&value| self[value].name == name)
        };
        let distance = |&node: &NodeId| self.depth_within(self[node].graph, graph).unwrap_or(usize::MAX);
        if let Some(node) = self.node_ids().filter(matches).min_by_key(distance) {
            return Ok(node);
        }
        match self.find_fetch(graph.into(), name).map(|value| self[value].producer()) {
            Ok(Some(node)) => Ok(node),
            Err(about_the_module) if path.is_some() => Err(about_the_module),
            _ => Err(not_found("node", name, self.node_ids().map(|node| self.short_name(node)))),
        }
    }
}

fn not_found<'a>(what: &str, name: &str, known: impl Iterator<Item = &'a Name>) -> anyhow::Error {
    let wanted = name.to_lowercase();
    let known = known.filter(|candidate| !candidate.is_empty() && candidate.len() <= LONGEST_SUGGESTED);
    let mut scored: Vec<(f64, &Name)> = known.map(|candidate| (likeness(&wanted, candidate), candidate)).collect();
    scored.sort_by(|a, b| b.0.total_cmp(&a.0).then(a.1.cmp(b.1)));
    scored.dedup();
    let nearest: Vec<String> = scored.iter().take(SUGGESTIONS).map(|(_, name)| format!("{name:?}")).collect();
    if nearest.is_empty() {
        return anyhow!("there is no {what} called {name:?}");
    }
    anyhow!("there is no {what} called {name:?}; the nearest: {}", nearest.join(", "))
}

/// People often type only a part of a name, so holding `wanted` whole counts extra.
fn likeness(wanted: &str, candidate: &str) -> f64 {
    let candidate = candidate.to_lowercase();
    strsim::sorensen_dice(wanted, &candidate) + if candidate.contains(wanted) { 0.5 } else { 0.0 }
}
