//! A debugger's choices by name, so that they outlast a reload and a restart.

use std::collections::BTreeMap;
use std::path::PathBuf;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::Debugger;
use super::breakpoint::Breakpoint;
use super::feed::{Feed, FeedKind, FeedSource};
use super::options::RunOptions;
use super::setup::RunSetup;
use crate::app::graph_view::lasting_name;
use tensorscope_core::model::{Entry, Model, NodeId, ValueId};
use tensorscope_core::tensor::Tensor;
use tensorscope_engine::feeds;

#[derive(Clone, Default, PartialEq, Debug, Serialize, Deserialize)]
#[serde(default)]
pub struct SavedDebugger {
    options: RunOptions,
    /// The first is the one that runs next.
    setups: Vec<SavedSetup>,
    breakpoints: Vec<SavedBreakpoint>,
}

#[derive(Clone, PartialEq, Debug, Serialize, Deserialize)]
struct SavedSetup {
    entry: String,
    /// Only those that the user has added or changed.
    feeds: BTreeMap<String, FeedSource>,
    /// None for the entry's own outputs.
    fetches: Option<Vec<String>>,
}

#[derive(Clone, PartialEq, Debug, Serialize, Deserialize)]
struct SavedBreakpoint {
    graph: String,
    node: String,
    condition: String,
}

impl Debugger {
    pub fn save(&self) -> SavedDebugger {
        let model = &self.model;
        let breakpoints = self.breakpoints.iter().map(|(&node, breakpoint)| SavedBreakpoint {
            graph: lasting_name(model, model[node].graph),
            node: model[node].name.to_string(),
            condition: breakpoint.text.clone(),
        });
        SavedDebugger {
            options: self.options,
            setups: self.setups.all().map(|setup| SavedSetup::of(model, setup)).collect(),
            breakpoints: breakpoints.collect(),
        }
    }

    /// Takes over what still has a place in the model. It reads the files of feeds, so it belongs in the background.
    pub fn restore(&mut self, saved: &SavedDebugger) {
        self.options = saved.options;
        for (index, setup) in saved.setups.iter().enumerate().rev() {
            let Some(setup) = setup.in_model(&self.model) else { continue };
            let entry = setup.entry;
            if entry == self.setup().entry {
                self.setups.current = setup;
            } else {
                self.setups.set_aside(setup);
            }
            if index == 0 {
                self.setups.choose(&self.model, entry);
            }
        }
        for breakpoint in &saved.breakpoints {
            if let Some(node) = breakpoint.node_in(&self.model) {
                self.breakpoints.insert(node, Breakpoint::new(breakpoint.condition.clone()));
            }
        }
    }
}

impl SavedBreakpoint {
    fn node_in(&self, model: &Model) -> Option<NodeId> {
        let mut namesakes = model.node_ids().filter(|&node| model[node].name == self.node);
        namesakes.find(|&node| lasting_name(model, model[node].graph) == self.graph)
    }
}

impl SavedSetup {
    fn of(model: &Model, setup: &RunSetup) -> SavedSetup {
        let untouched = RunSetup::whole(model, setup.entry);
        let defaults: FxHashMap<ValueId, &FeedSource> =
            untouched.feeds.iter().map(|feed| (feed.value, &feed.source)).collect();
        let chosen = setup.feeds.iter().filter(|feed| defaults.get(&feed.value) != Some(&&feed.source));
        let fetches = setup.fetches.iter().map(|&value| model.short_name(value).to_string());
        SavedSetup {
            entry: match model.signature(setup.entry) {
                Some(signature) => signature.name.to_string(),
                None => model.qualified_name(setup.entry.graph),
            },
            feeds: chosen.filter_map(|feed| Some((feed.name.to_string(), lasting_source(model, feed)?))).collect(),
            fetches: if setup.fetches == untouched.fetches { None } else { Some(fetches.collect()) },
        }
    }

    fn in_model(&self, model: &Model) -> Option<RunSetup> {
        let entry = model.find_entry(Some(&self.entry)).ok()?;
        let mut setup = RunSetup::whole(model, entry);
        let mut files = FeedFiles { model, entry, read: BTreeMap::new() };
        for (name, source) in &self.feeds {
            if let Ok(value) = model.find_feed(entry, name)
                && let Some(source) = files.revive(source.clone(), value)
            {
                setup.feed_mut(model, value).source = source;
            }
        }
        if let Some(fetches) = &self.fetches {
            setup.fetches = fetches.iter().filter_map(|name| model.find_fetch(entry, name).ok()).collect();
        }
        Some(setup)
    }
}

/// A tensor that is only in memory is spelled out, if it is small. JSON cannot hold a path that is not Unicode.
fn lasting_source(model: &Model, feed: &Feed) -> Option<FeedSource> {
    let mut source = feed.source.clone();
    if source.given_by.iter().chain([&source.path]).any(|path| path.to_str().is_none()) {
        return None;
    }
    if source.kind == FeedKind::Given && source.given_by.is_none() {
        source.text = source.literal(&model[feed.value].ty).unwrap_or_default();
    }
    Some(source)
}

impl SavedDebugger {
    /// Lets go of the tensors, which only a reload can use.
    pub fn without_tensors(mut self) -> SavedDebugger {
        for source in self.setups.iter_mut().flat_map(|setup| setup.feeds.values_mut()) {
            source.given = None;
        }
        self
    }
}

/// The files of named feeds, each read once.
struct FeedFiles<'a> {
    model: &'a Model,
    entry: Entry,
    read: BTreeMap<PathBuf, FxHashMap<ValueId, Tensor>>,
}

impl FeedFiles<'_> {
    /// Gives a saved source its tensor back. None if that is lost.
    fn revive(&mut self, mut source: FeedSource, value: ValueId) -> Option<FeedSource> {
        if source.kind != FeedKind::Given || source.given.is_some() {
            return Some(source);
        }
        let Some(path) = source.given_by.clone() else {
            return if source.text.is_empty() { None } else { Some(FeedSource { kind: FeedKind::Typed, ..source }) };
        };
        let tensors = self.read.entry(path.clone()).or_insert_with(|| {
            let named = feeds::read_file(&path).unwrap_or_default().into_iter();
            named.filter_map(|(name, tensor)| Some((self.model.find_feed(self.entry, &name).ok()?, tensor))).collect()
        });
        match tensors.get(&value) {
            Some(tensor) => source.set_given_by(&path, tensor.clone()),
            // As a plain file, the feed says what has become of it, and no run takes random values in its place.
            None => source = FeedSource { kind: FeedKind::File, path, ..source },
        }
        Some(source)
    }
}
