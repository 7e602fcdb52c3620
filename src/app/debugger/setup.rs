//! What a run feeds and fetches, in one graph.

use anyhow::Result;
use rustc_hash::FxHashSet;

use super::feed::Feed;
use tensorscope_core::model::{Entry, GraphId, GraphKind, Model, NodeId, ValueId};
use tensorscope_engine::{feeds, runtime};

#[derive(Clone)]
pub struct RunSetup {
    pub entry: Entry,
    pub feeds: Vec<Feed>,
    pub fetches: Vec<ValueId>,
}

impl RunSetup {
    /// The entry's own inputs and outputs. An input that the file gives a value is left to it.
    pub fn whole(model: &Model, entry: Entry) -> RunSetup {
        let open = model.entry_inputs(entry).into_iter().filter(|&(_, value)| model[value].stored().is_none());
        let mut feeds = Vec::new();
        for (key, value) in open {
            let mut feed = Feed::new(model, value);
            if entry.signature.is_some() {
                feed.name = key.into();
            }
            feed.source.picture.normalization = feeds::declared_normalization(model, value).unwrap_or_default();
            feeds.push(feed);
        }
        RunSetup { entry, feeds, fetches: model.entry_outputs(entry).into_iter().map(|(_, value)| value).collect() }
    }

    /// Just `nodes`, whose open inputs become the feeds.
    pub fn of_nodes(model: &Model, graph: GraphId, nodes: &[NodeId]) -> RunSetup {
        let (feeds, fetches) = runtime::open_ends(model, nodes);
        RunSetup {
            entry: graph.into(),
            feeds: feeds.into_iter().map(|value| Feed::new(model, value)).collect(),
            fetches,
        }
    }

    pub fn feed(&self, value: ValueId) -> Option<&Feed> {
        self.feeds.iter().find(|feed| feed.value == value)
    }

    /// The feed of `value`, which is added if there is none.
    pub fn feed_mut(&mut self, model: &Model, value: ValueId) -> &mut Feed {
        let index = self.feeds.iter().position(|feed| feed.value == value).unwrap_or_else(|| {
            self.feeds.push(Feed::new(model, value));
            self.feeds.len() - 1
        });
        &mut self.feeds[index]
    }

    /// Whether a run can lead into `target`, through regions and calls.
    pub fn reaches(&self, model: &Model, target: GraphId) -> bool {
        if self.entry.graph == target {
            return true;
        }
        // A SavedModel's graph calls the functions of all its signatures, but a run only those behind its fetches.
        let mut pending: Vec<NodeId> = match model[self.entry.graph].kind {
            GraphKind::TopLevel => self.fetches.iter().filter_map(|&value| model[value].producer()).collect(),
            _ => model[self.entry.graph].nodes.clone(),
        };
        let mut seen = FxHashSet::default();
        let mut entered = FxHashSet::default();
        while let Some(node) = pending.pop() {
            if !seen.insert(node) {
                continue;
            }
            pending.extend(model[node].operands().filter_map(|value| model[value].producer()));
            pending.extend(&model[node].control_inputs);
            for inner in model[node].regions.iter().copied().chain(model.callees(node).map(|(_, callee)| callee)) {
                if inner == target {
                    return true;
                }
                if entered.insert(inner) {
                    pending.extend(&model[inner].nodes);
                }
            }
        }
        false
    }

    /// Finds out what stands in the way of a run. It walks the model, so it belongs in the background.
    pub fn check(&self, model: &Model) -> Result<SetupCheck> {
        let fed: Vec<ValueId> = self.feeds.iter().map(|feed| feed.value).collect();
        let needs = runtime::needs(model, self.entry.graph, &fed, &self.fetches)?;
        let node = needs.unsupported.first().or(needs.damaged.first()).copied();
        let obstacle = node.zip(needs.check(model).err().map(|reason| reason.to_string()));
        let fed: FxHashSet<ValueId> = fed.iter().copied().collect();
        let unfed = needs.unfed.iter().copied().filter(|value| !fed.contains(value)).collect();
        Ok(SetupCheck { node_count: needs.nodes.len(), unfed, obstacle })
    }
}

/// What a run of a setup would meet.
pub struct SetupCheck {
    pub node_count: usize,
    pub unfed: Vec<ValueId>,
    /// A node that cannot run, and why.
    pub obstacle: Option<(NodeId, String)>,
}

/// The first signature that leads into `graph` and so gives it its arguments; failing that, the graph by itself.
pub fn entry_leading_to(model: &Model, graph: GraphId) -> Entry {
    let signatures = model.signatures.iter().enumerate();
    let mut entries = signatures.map(|(index, signature)| Entry { graph: signature.graph, signature: Some(index) });
    if model.find_entry(None).is_ok_and(|entry| entry.graph == graph) {
        return entry_of(model, graph);
    }
    entries.find(|&entry| RunSetup::whole(model, entry).reaches(model, graph)).unwrap_or(graph.into())
}

/// `graph` through the signature that stands for it, whose keys name its ends better than its own names do.
pub fn entry_of(model: &Model, graph: GraphId) -> Entry {
    if model[graph].kind == GraphKind::TopLevel {
        return model.find_entry(None).ok().filter(|entry| entry.graph == graph).unwrap_or(graph.into());
    }
    Entry { graph, signature: model.signatures.iter().position(|signature| signature.graph == graph) }
}

/// The graph in which `value` is fed or fetched.
pub fn home(model: &Model, value: ValueId) -> GraphId {
    model.unwrapped_graph(model[value].graph)
}
