//! What a run feeds and fetches, in one graph.

use rustc_hash::FxHashSet;

use super::feed::Feed;
use crate::model::{Entry, GraphId, Model, NodeId, ValueId};
use crate::runtime;

#[derive(Clone)]
pub struct Setup {
    pub entry: Entry,
    pub feeds: Vec<Feed>,
    pub fetches: Vec<ValueId>,
}

impl Setup {
    /// The entry's own inputs and outputs. An input that the file gives a value is left to it.
    pub fn whole(model: &Model, entry: Entry) -> Setup {
        let open = model.entry_inputs(entry).into_iter().filter(|&(_, value)| model[value].stored().is_none());
        let feeds = open.map(|(name, value)| Feed { name: name.into(), ..Feed::new(model, value) }).collect();
        Setup { entry, feeds, fetches: model.entry_outputs(entry).into_iter().map(|(_, value)| value).collect() }
    }

    /// Just `nodes`, whose open inputs become the feeds.
    pub fn of_nodes(model: &Model, graph: GraphId, nodes: &[NodeId]) -> Setup {
        let (feeds, fetches) = runtime::open_ends(model, nodes);
        Setup { entry: graph.into(), feeds: feeds.into_iter().map(|value| Feed::new(model, value)).collect(), fetches }
    }

    /// The same setup in a model that was read again, as far as its names are still there.
    pub fn carried_over(&self, old: &Model, new: &Model) -> Option<Setup> {
        let name = old
            .signature(self.entry)
            .map_or(old.qualified_name(self.entry.graph), |signature| signature.name.to_string());
        let entry = new.find_entry(Some(&name)).ok()?;
        let (before, mut setup) = (Setup::whole(old, self.entry), Setup::whole(new, entry));
        for (index, feed) in self.feeds.iter().enumerate() {
            let untouched =
                before.feeds.get(index).is_some_and(|own| own.value == feed.value && own.source == feed.source);
            if !untouched && let Ok(value) = new.find_feed(entry, &feed.name) {
                setup.feed_mut(new, value).source = feed.source.clone();
            }
        }
        if self.fetches != before.fetches {
            setup.fetches =
                self.fetches.iter().filter_map(|&value| new.find_fetch(entry, &old[value].name).ok()).collect();
        }
        Some(setup)
    }

    pub fn fed(&self) -> Vec<ValueId> {
        self.feeds.iter().map(|feed| feed.value).collect()
    }

    /// The feed of `value`, which is added if there is none.
    pub fn feed_mut(&mut self, model: &Model, value: ValueId) -> &mut Feed {
        let index = self.feeds.iter().position(|feed| feed.value == value).unwrap_or_else(|| {
            self.feeds.push(Feed::new(model, value));
            self.feeds.len() - 1
        });
        &mut self.feeds[index]
    }

    /// Whether running this graph can lead into `target`, through regions and calls.
    pub fn reaches(&self, model: &Model, target: GraphId) -> bool {
        let (mut seen, mut pending) = (FxHashSet::default(), vec![self.entry.graph]);
        while let Some(graph) = pending.pop() {
            if graph == target {
                return true;
            }
            for &node in &model[graph].nodes {
                let inner = model[node].regions.iter().copied().chain(model.callees(node).map(|(_, callee)| callee));
                pending.extend(inner.filter(|&inner| seen.insert(inner)));
            }
        }
        false
    }
}

/// The graph in which `value` is fed or fetched.
pub fn home(model: &Model, value: ValueId) -> GraphId {
    model.unwrapped_graph(model[value].graph)
}
