//! Finding graphs, nodes and values by the names that people type.

use anyhow::{Context, Result, anyhow};

use super::{Format, GraphId, GraphKind, Model, NodeId, Origin, Signature, ValueId};

const DEFAULT_SIGNATURE: &str = "serving_default";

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

impl Model {
    /// The signature or graph called `name`, or the default one.
    pub fn find_entry(&self, name: Option<&str>) -> Result<Entry> {
        let signature = |name: &str| {
            let index = self.signatures.iter().position(|signature| signature.name == name)?;
            Some(Entry { graph: self.signatures[index].graph, signature: Some(index) })
        };
        let Some(name) = name else {
            let served = (self.format == Format::SavedModel)
                .then(|| signature(DEFAULT_SIGNATURE).or_else(|| signature(&self.signatures.first()?.name)));
            return served.flatten().or(self.main_graph().map(Entry::from)).context("the file holds no graph");
        };
        let bare = name.strip_prefix('@').unwrap_or(name);
        let named = || self.graph_ids().filter(|&id| self[id].name == bare || self.qualified_name(id) == name);
        let graph = || named().min_by_key(|&id| (self[id].module, self[id].kind != GraphKind::Function));
        signature(bare).or_else(|| graph().map(Entry::from)).ok_or_else(|| {
            let signatures = self.signatures.iter().map(|signature| signature.name.as_str());
            let graphs = self.graphs.iter().filter(|graph| graph.kind != GraphKind::Region);
            not_found("graph or signature", name, signatures.chain(graphs.map(|graph| graph.name.as_str())))
        })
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
        let by_key = |signature: &Signature| {
            keys(signature).into_iter().flatten().find_map(|(key, value)| (key == name).then_some(*value))
        };
        let signatures = || self.signatures.iter().filter(|signature| signature.graph == entry.graph);
        let depth = |value: ValueId| self.depth_within(self[value].graph, entry.graph);
        let nearest = |matches: &dyn Fn(ValueId) -> bool| {
            let found = self.value_ids().filter(|&value| matches(value));
            found.filter_map(|value| Some((depth(value)?, value))).min().map(|(_, value)| value)
        };
        let is_first_output_of_named_node = |value: ValueId| match self[value].origin {
            Origin::Node { node, index: 0 } => self[node].name == name || self[node].scoped_name() == name,
            _ => self[value].name.strip_suffix(":0") == Some(name),
        };
        let is_alias = |alias: &super::Name| alias == name || alias.strip_suffix(":0") == Some(name);
        let is_captured = |value: &ValueId| {
            self[*value].name == name
                && self.consumers(*value).iter().any(|&node| self.depth_within(self[node].graph, entry.graph).is_some())
        };
        (self.signature(entry).and_then(by_key))
            .or_else(|| nearest(&|value| self[value].name == name))
            .or_else(|| nearest(&|value| self[value].aliases.iter().any(is_alias)))
            .or_else(|| signatures().find_map(by_key))
            .or_else(|| nearest(&is_first_output_of_named_node))
            .or_else(|| self.value_ids().find(is_captured))
            .ok_or_else(|| {
                let values = self.value_ids().filter(|&value| depth(value).is_some()).map(|value| &self[value]);
                let names = values.flat_map(|value| std::iter::once(&value.name).chain(&value.aliases));
                let keys = signatures().flat_map(|signature| keys(signature).into_iter().flatten());
                not_found("value", name, names.chain(keys.map(|(key, _)| key)).map(|name| name.as_str()))
            })
    }

    /// The node called `name`, or producing a value called so; one in or nearest to `graph` wins.
    pub fn find_node(&self, graph: GraphId, name: &str) -> Result<NodeId> {
        let matches = |&node: &NodeId| {
            let names_output = |&value: &ValueId| self[value].name == name;
            self[node].name == name || self[node].scoped_name() == name || self[node].outputs.iter().any(names_output)
        };
        let distance = |&node: &NodeId| self.depth_within(self[node].graph, graph).unwrap_or(usize::MAX);
        (self.node_ids().filter(matches).min_by_key(distance))
            .or_else(|| self[self.find_fetch(graph.into(), name).ok()?].producer())
            .ok_or_else(|| not_found("node", name, self.nodes.iter().map(|node| node.scoped_name().as_str())))
    }
}

type SignatureKeys = fn(&Signature) -> [&Vec<(super::Name, ValueId)>; 2];

fn not_found<'a>(what: &str, name: &str, known: impl Iterator<Item = &'a str>) -> anyhow::Error {
    const SUGGESTIONS: usize = 3;
    const LONGEST_COMPARED: usize = 256;
    let wanted = name.to_lowercase();
    let score = |candidate: &str| {
        let candidate = candidate.to_lowercase();
        strsim::sorensen_dice(&wanted, &candidate) + if candidate.contains(&wanted) { 0.5 } else { 0.0 }
    };
    let known = known.filter(|candidate| !candidate.is_empty() && candidate.len() <= LONGEST_COMPARED);
    let mut scored: Vec<(f64, &str)> = known.map(|candidate| (score(candidate), candidate)).collect();
    scored.sort_by(|a, b| b.0.total_cmp(&a.0).then(a.1.cmp(b.1)));
    scored.dedup();
    let nearest: Vec<String> = scored.iter().take(SUGGESTIONS).map(|(_, name)| format!("{name:?}")).collect();
    match nearest.is_empty() {
        true => anyhow!("there is no {what} called {name:?}"),
        false => anyhow!("there is no {what} called {name:?}; the nearest: {}", nearest.join(", ")),
    }
}
