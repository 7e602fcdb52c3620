//! Changes what the next run does.

use std::path::PathBuf;

use anyhow::{Context as _, Result};
use eframe::egui::Context;

use super::feed::literal_of;
use super::setup::{entry_of, home};
use super::{
    Breakpoint, Changed, Debugger, Feed, FeedKind, FeedSource, NamedFeeds, RunOptions, RunSetup, RunState, is_picture,
};
use crate::app::task::{Background, Task};
use tensorscope_core::model::{Attr, Entry, GraphId, Name, NodeId, ValueId};
use tensorscope_core::tensor::Tensor;
use tensorscope_engine::feeds;

pub enum SetupEdit {
    Options(RunOptions),
    Entry(Entry),
    Feed(ValueId, Box<FeedSource>),
    FeedFile(ValueId, PathBuf),
    /// Feeds the arrays of an `.npz` or `.json` file by their names.
    ReadFeeds(PathBuf),
    /// Feeds the last run's outputs to the inputs of their names.
    FeedOutputs,
    FetchOutputs,
    ClearFetches,
    /// Gives a breakpoint this condition.
    Condition(NodeId, String),
    Element {
        value: ValueId,
        position: usize,
        element: Tensor,
    },
    Attribute(NodeId, Name, Attr),
    Undo(Changed),
}

impl Debugger {
    pub fn edit(&mut self, ctx: &Context, edit: SetupEdit) {
        let model = self.model.clone();
        match edit {
            SetupEdit::Options(options) => self.options = options,
            SetupEdit::Entry(entry) => self.choose_entry(entry),
            SetupEdit::Feed(value, source) => self.set_source(value, *source),
            SetupEdit::FeedFile(value, path) => {
                let source = self.source_to_replace(value);
                source.kind = FeedKind::File;
                source.path = path;
            }
            SetupEdit::ReadFeeds(path) => self.read_named_feeds(ctx, path),
            SetupEdit::FeedOutputs => {
                let carried: Vec<_> = self.feeds_from_outputs().map(|(value, fed)| (value, fed.clone())).collect();
                for (value, tensor) in carried {
                    self.source_to_replace(value).set_given("From the last run", tensor);
                }
            }
            SetupEdit::FetchOutputs => self.edit_setup().fetches = RunSetup::whole(&model, self.setup().entry).fetches,
            SetupEdit::ClearFetches => self.edit_setup().fetches.clear(),
            SetupEdit::Condition(node, text) => {
                self.breakpoints.insert(node, Breakpoint::new(text));
                self.share_breakpoints();
            }
            SetupEdit::Element { value, position, element } => {
                if let Some(shown) = self.shown(value) {
                    self.changes.set_element(value, shown, position, element);
                }
            }
            SetupEdit::Attribute(node, key, attr) => _ = self.changes.attributes.insert((node, key), attr),
            SetupEdit::Undo(changed) => {
                self.changes.undo(changed);
                self.edit_setup();
            }
        }
    }

    /// Feeds an encoded picture to the first input, unless the user has chosen something else for it.
    pub fn offer_picture(&mut self, picture: &[u8]) -> Result<()> {
        let feed = self.setups.current.feeds.first_mut().context("the model has no input")?;
        if feed.source == (FeedSource { picture: feed.source.picture, ..FeedSource::default() }) {
            let tensor = feeds::from_image(picture, &self.model[feed.value].ty, &feed.source.picture)?;
            feed.source.set_given("The sample's picture", tensor);
        }
        Ok(())
    }

    /// Feeds a picture or a `.npy` to the input that suits it best, or the arrays of an `.npz` by their names.
    pub fn feed_file(&mut self, ctx: &Context, path: PathBuf) {
        let mut suited = self.setup().feeds.first();
        if is_picture(&path) {
            let mut feeds = self.setup().feeds.iter();
            suited = feeds.find(|feed| self.model[feed.value].ty.shape.rank().is_some_and(|rank| rank >= 3)).or(suited);
        }
        match suited {
            Some(feed) if path.extension().is_none_or(|ending| ending != "npz") => {
                self.edit(ctx, SetupEdit::FeedFile(feed.value, path))
            }
            _ => self.read_named_feeds(ctx, path),
        }
    }

    pub fn toggle_breakpoint(&mut self, node: NodeId) {
        if self.breakpoints.remove(&node).is_none() {
            self.breakpoints.insert(node, Breakpoint::default());
        }
        self.share_breakpoints();
    }

    pub fn toggle_fetch(&mut self, value: ValueId) {
        self.move_to(home(&self.model, value));
        if self.is_fetched(value) {
            self.edit_setup().fetches.retain(|&fetch| fetch != value);
        } else {
            self.edit_setup().fetches.push(value);
        }
    }

    pub fn toggle_feed(&mut self, value: ValueId) {
        self.move_to(home(&self.model, value));
        if self.is_fed(value) {
            self.edit_setup().feeds.retain(|feed| feed.value != value);
        } else {
            let feed = self.new_feed(value);
            self.edit_setup().feeds.push(feed);
        }
    }

    /// Makes `graph` the one that runs next.
    pub fn move_to(&mut self, graph: GraphId) {
        if graph != self.setup().entry.graph {
            self.choose_entry(entry_of(&self.model, graph));
        }
    }

    /// Finds out in the background what the setup lacks, and adds the feeds that it needs.
    pub fn keep_checked(&mut self, ctx: &Context) {
        if !self.check.was_started() {
            let model = self.model.clone();
            let setup = self.setup().clone();
            self.check.start(ctx, move |_| setup.check(&model));
        }
        if self.check.poll(ctx)
            && let Some(check) = self.check.value()
        {
            self.setups.current.feeds.extend(check.unfed.iter().map(|&value| Feed::new(&self.model, value)));
        }
    }

    /// Drops what was known of the setup as it stood.
    pub(super) fn edit_setup(&mut self) -> &mut RunSetup {
        self.check = Background::default();
        if self.failure().is_some() {
            self.state = RunState::Idle;
        }
        &mut self.setups.current
    }

    pub(super) fn choose_entry(&mut self, entry: Entry) {
        self.setups.choose(&self.model, entry);
        // The values stay, but "Finished" would now read as said of this entry.
        if !self.is_active() {
            self.state = RunState::Idle;
        }
        self.edit_setup();
    }

    /// A new feed begins as what the value holds now.
    pub(super) fn new_feed(&self, value: ValueId) -> Feed {
        let mut feed = Feed::new(&self.model, value);
        if let Some(tensor) = self.results.tensor(value) {
            feed.source.set_given("From the last run", tensor.clone());
        } else if let Some(constant) = self.model[self.model.unwrapped_value(value)].constant() {
            feed.source.set_given("As in the file", constant.clone());
        }
        feed
    }

    pub(super) fn accept_named_feeds(&mut self, NamedFeeds { path, tensors }: NamedFeeds) {
        for (value, tensor) in tensors {
            self.source_to_replace(value).set_given_by(&path, tensor);
        }
    }

    /// The source of the feed for `value`, which is added if need be. Changed elements would hide what it becomes.
    fn source_to_replace(&mut self, value: ValueId) -> &mut FeedSource {
        let model = self.model.clone();
        self.changes.undo(Changed::Value(value));
        &mut self.edit_setup().feed_mut(&model, value).source
    }

    fn set_source(&mut self, value: ValueId, mut source: FeedSource) {
        if let Some(Feed { source: old, .. }) = self.setup().feed(value)
            && source.kind == FeedKind::Typed
            && old.kind != FeedKind::Typed
            && source.text.is_empty()
        {
            let changed = self.changes.values.get(&value).and_then(|changed| literal_of(&changed.result));
            let current = changed.or_else(|| old.literal(&self.model[value].ty));
            source.text = current.or_else(|| literal_of(&self.shown(value)?)).unwrap_or_default();
        }
        self.changes.undo(Changed::Value(value));
        // Where a feed comes from does not change what the run needs, so the check stands.
        self.setups.current.feed_mut(&self.model, value).source = source;
    }

    fn share_breakpoints(&self) {
        if let Some(execution) = self.execution() {
            execution.stops().breakpoints = self.breakpoints.clone();
        }
    }

    fn read_named_feeds(&mut self, ctx: &Context, path: PathBuf) {
        let model = self.model.clone();
        let entry = self.setup().entry;
        self.reading_feeds = Some(Task::spawn(ctx, move |_| {
            let named = feeds::read_file(&path)?.into_iter();
            let tensors = named.map(|(name, tensor)| Ok((model.find_feed(entry, &name)?, tensor)));
            Ok(NamedFeeds { tensors: tensors.collect::<Result<_>>()?, path })
        }));
    }
}
