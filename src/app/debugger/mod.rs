//! The debugger of one model: its feeds, fetches and breakpoints, the run in progress, and the values it left.
//!
//! It draws nothing. The Run pane and the details read it, and the window changes it.

mod execution;
mod feed;
mod options;
mod profile;
mod results;
mod setup;
mod setups;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, Result, bail};
use eframe::egui::Context;

use self::execution::{Execution, RunConfig, RunOutcome, SharedSession};
pub use self::feed::{Feed, FeedKind, FeedSource, is_picture};
pub use self::options::{Colouring, RunOptions};
pub use self::profile::{COLUMNS, RunProfile, duration_text};
use self::results::Results;
pub use self::setup::{RunSetup, SetupCheck};
use self::setup::{entry_leading_to, home};
use self::setups::Setups;
use super::graph_view::Overlay;
use super::task::{Background, Task, is_cancellation};
use super::widgets;
use tensorscope_core::job::Job;
use tensorscope_core::model::{Entry, GraphId, Model, NodeId, ValueId};
use tensorscope_core::tensor::{Constant, Tensor};
use tensorscope_engine::feeds;
use tensorscope_engine::runtime::NodeFailure;

/// Each feed and fetch that is tagged on the canvas costs time in every frame, on screen or not.
const MOST_TAGGED_ENDS: usize = 2000;

#[derive(Default)]
pub enum RunState {
    #[default]
    Idle,
    Running(Execution),
    Paused {
        execution: Execution,
        before: NodeId,
    },
    Finished(Duration),
    Stopped,
    Failed(RunFailure),
}

pub struct RunFailure {
    pub message: String,
    pub node: Option<NodeId>,
}

/// What the window should hear of.
pub enum RunEvent {
    Paused(NodeId),
    Failed(Option<NodeId>),
    Finished,
    /// A value that was asked for is at hand.
    Computed(ValueId),
    /// Something beside the run has failed.
    Problem {
        title: &'static str,
        error: anyhow::Error,
    },
}

/// A change to what the next run does.
pub enum SetupEdit {
    Options(RunOptions),
    Entry(Entry),
    Feed(ValueId, Box<FeedSource>),
    FeedFile(ValueId, PathBuf),
    /// Feeds the arrays of an `.npz` or `.json` file by their names.
    ReadFeeds(PathBuf),
    FetchOutputs,
    ClearFetches,
}

pub struct Debugger {
    model: Arc<Model>,
    pub options: RunOptions,
    setups: Setups,
    /// What stands in the way of the current setup.
    check: Background<SetupCheck>,
    breakpoints: Vec<NodeId>,
    session: SharedSession,
    state_count: usize,
    state: RunState,
    results: Results,
    reading_feeds: Option<Task<Vec<(ValueId, String, Tensor)>>>,
}

/// Whether a dropped file is data to feed rather than a model.
pub fn is_feed_file(path: &Path) -> bool {
    is_picture(path) || path.extension().is_some_and(|ending| ending == "npy" || ending == "npz")
}

impl Debugger {
    pub fn new(model: Arc<Model>) -> Result<Debugger> {
        Ok(Debugger {
            options: RunOptions::default(),
            setups: Setups::new(RunSetup::whole(&model, model.find_entry(None)?)),
            check: Background::default(),
            breakpoints: Vec::new(),
            session: SharedSession::default(),
            state_count: 0,
            state: RunState::Idle,
            results: Results::new(model.clone()),
            reading_feeds: None,
            model,
        })
    }

    /// Takes over the choices that were made for an earlier version of the file.
    pub fn inherit(&mut self, old: &Debugger) {
        self.options = old.options;
        if let Some(setup) = old.setups.of_whole_graph().carried_over(&old.model, &self.model) {
            self.setups.current = setup;
        }
        for &node in &old.breakpoints {
            let entry = self.model.find_entry(Some(&old.model.qualified_name(old.model[node].graph)));
            let graph = entry.unwrap_or(self.setup().entry).graph;
            self.breakpoints.extend(self.model.find_node(graph, &old.model[node].name));
        }
    }

    pub fn state(&self) -> &RunState {
        &self.state
    }

    pub fn failure(&self) -> Option<&RunFailure> {
        if let RunState::Failed(failure) = &self.state { Some(failure) } else { None }
    }

    fn execution(&self) -> Option<&Execution> {
        match &self.state {
            RunState::Running(execution) | RunState::Paused { execution, .. } => Some(execution),
            RunState::Idle | RunState::Finished(_) | RunState::Stopped | RunState::Failed(_) => None,
        }
    }

    pub fn is_active(&self) -> bool {
        self.execution().is_some()
    }

    pub fn job(&self) -> Option<&Job> {
        if let RunState::Running(execution) = &self.state { Some(execution.task.job()) } else { self.results.job() }
    }

    pub fn state_count(&self) -> usize {
        self.state_count
    }

    pub fn setup(&self) -> &RunSetup {
        &self.setups.current
    }

    /// The entry to go back to, while only a selection is run.
    pub fn entry_around_selection(&self) -> Option<Entry> {
        self.setups.runs_selection().then(|| self.setups.of_whole_graph().entry)
    }

    pub fn check(&self) -> &Background<SetupCheck> {
        &self.check
    }

    pub fn profile(&self) -> &Background<RunProfile> {
        &self.results.profile
    }

    /// What is run while the canvas shows `graph`, and the feeds that the user has chosen for it.
    pub fn entry_and_chosen_feeds(&self, graph: GraphId) -> (Entry, Vec<Feed>) {
        let setup = self.setups.of_whole_graph();
        if !setup.reaches(&self.model, graph) {
            return (entry_leading_to(&self.model, graph), Vec::new());
        }
        (setup.entry, setup.feeds.iter().filter(|feed| feed.source != FeedSource::default()).cloned().collect())
    }

    pub fn is_fed(&self, value: ValueId) -> bool {
        self.setup().feed(value).is_some()
    }

    pub fn is_fetched(&self, value: ValueId) -> bool {
        self.setup().fetches.contains(&value)
    }

    pub fn has_breakpoint(&self, node: NodeId) -> bool {
        self.breakpoints.contains(&node)
    }

    /// What the last run gave for `value`, else what the file holds for it.
    pub fn shown(&self, value: ValueId) -> Option<Constant> {
        let own = &self.model[self.model.unwrapped_value(value)];
        let Some(tensor) = self.results.tensor(value) else { return own.stored().cloned() };
        // A variable's handle says less than its saved state, and the file's own constant knows if it is a splat.
        let prefers_stored = match own.stored() {
            Some(_) => tensor.dtype().is_handle() || (own.constant().is_some() && !self.is_fed(value)),
            None => false,
        };
        if prefers_stored { own.stored().cloned() } else { self.results.constant(value) }
    }

    /// The type as the last run found it, else as the file gives it.
    pub fn type_text(&self, value: ValueId) -> String {
        match self.shown(value) {
            Some(constant) => widgets::type_text(&constant),
            None => self.model[value].ty.to_string(),
        }
    }

    /// The marks on the canvas. The graph's ends are marked only when `with_ends`.
    pub fn overlay(&self, with_ends: bool, selected: Option<ValueId>) -> Overlay {
        let tagged = if with_ends { MOST_TAGGED_ENDS } else { 0 };
        let coloured = self.profile().value().zip(self.options.colouring);
        Overlay {
            heat: coloured.map(|(profile, colouring)| profile.heat(colouring)),
            breakpoints: self.breakpoints.clone(),
            current: if let RunState::Paused { before, .. } = self.state { Some(before) } else { None },
            failing: self.failure().and_then(|failure| failure.node),
            feeds: self.setup().feeds.iter().take(tagged).map(|feed| feed.value).collect(),
            fetches: self.setup().fetches.iter().take(tagged).copied().collect(),
            is_selection_fed: selected.is_some_and(|value| self.is_fed(value)),
            is_selection_fetched: selected.is_some_and(|value| self.is_fetched(value)),
        }
    }
}

/// Changing the setup.
impl Debugger {
    pub fn edit(&mut self, ctx: &Context, edit: SetupEdit) {
        let model = self.model.clone();
        match edit {
            SetupEdit::Options(options) => self.options = options,
            SetupEdit::Entry(entry) => self.choose_entry(entry),
            // Where a feed comes from does not change what the run needs, so the check stands.
            SetupEdit::Feed(value, source) => self.setups.current.feed_mut(&model, value).source = *source,
            SetupEdit::FeedFile(value, path) => self.edit_setup().feed_mut(&model, value).source.set_file(path),
            SetupEdit::ReadFeeds(path) => self.read_named_feeds(ctx, path),
            SetupEdit::FetchOutputs => self.edit_setup().fetches = RunSetup::whole(&model, self.setup().entry).fetches,
            SetupEdit::ClearFetches => self.edit_setup().fetches.clear(),
        }
    }

    /// Feeds an encoded picture to the first input.
    pub fn feed_picture(&mut self, picture: &[u8]) -> Result<()> {
        let feed = self.setups.current.feeds.first_mut().context("the model has no input")?;
        let tensor = feeds::from_image(picture, &self.model[feed.value].ty, &feeds::ImageOptions::default())?;
        feed.source.set_given("The sample's picture".to_owned(), tensor);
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
        toggle(&mut self.breakpoints, node);
        if let Some(execution) = self.execution() {
            execution.set_breakpoints(&self.breakpoints);
        }
    }

    pub fn toggle_fetch(&mut self, value: ValueId) {
        self.move_to(home(&self.model, value));
        toggle(&mut self.edit_setup().fetches, value);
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
    fn edit_setup(&mut self) -> &mut RunSetup {
        self.check = Background::default();
        if self.failure().is_some() {
            self.state = RunState::Idle;
        }
        &mut self.setups.current
    }

    fn move_to(&mut self, graph: GraphId) {
        if graph != self.setup().entry.graph {
            let default = self.model.find_entry(None).ok().filter(|entry| entry.graph == graph);
            self.choose_entry(default.unwrap_or(graph.into()));
        }
    }

    fn choose_entry(&mut self, entry: Entry) {
        self.setups.choose(&self.model, entry);
        self.edit_setup();
    }

    /// A new feed begins as what the last run computed there.
    fn new_feed(&self, value: ValueId) -> Feed {
        let mut feed = Feed::new(&self.model, value);
        if let Some(tensor) = self.results.tensor(value) {
            feed.source.set_given("From the last run".to_owned(), tensor.clone());
        }
        feed
    }

    fn read_named_feeds(&mut self, ctx: &Context, path: PathBuf) {
        let model = self.model.clone();
        let entry = self.setup().entry;
        self.reading_feeds = Some(Task::spawn(ctx, move |_| {
            let origin = format!("From {}", path.file_name().unwrap_or_default().to_string_lossy());
            let named = feeds::read_file(&path)?.into_iter();
            named.map(|(name, tensor)| Ok((model.find_feed(entry, &name)?, origin.clone(), tensor))).collect()
        }));
    }
}

/// Running.
impl Debugger {
    /// Starts a run, or lets a paused one go on.
    pub fn run(&mut self, ctx: &Context, stepping: bool) {
        match self.execution() {
            Some(execution) => {
                execution.set_stepping(stepping);
                self.resume();
            }
            None => self.start(ctx, None, stepping),
        }
    }

    /// Runs what `value` needs. A value in a called function gets its arguments from the caller's run.
    pub fn run_to(&mut self, ctx: &Context, value: ValueId) {
        let graph = home(&self.model, value);
        if !self.setup().reaches(&self.model, graph) {
            self.choose_entry(entry_leading_to(&self.model, graph));
        }
        self.start(ctx, Some(value), false);
    }

    pub fn run_nodes(&mut self, ctx: &Context, graph: GraphId, nodes: &[NodeId]) {
        let mut setup = RunSetup::of_nodes(&self.model, graph, nodes);
        for feed in &mut setup.feeds {
            *feed = self.setup().feed(feed.value).cloned().unwrap_or_else(|| self.new_feed(feed.value));
        }
        self.setups.choose_selection(setup);
        self.edit_setup();
        self.start(ctx, None, false);
    }

    pub fn stop(&mut self) {
        if let Some(execution) = self.execution() {
            execution.task.job().cancel();
            self.resume();
        }
    }

    pub fn reset_state(&mut self) {
        self.session = SharedSession::default();
        self.state_count = 0;
    }

    /// Starts to compute `value` again if the last run made it and had no room for it. Says whether that is so.
    pub fn recompute(&mut self, ctx: &Context, value: ValueId) -> bool {
        self.results.recompute(ctx, value)
    }

    /// Collects what the background has finished. Call it once a frame, whether or not the pane is shown.
    pub fn poll(&mut self, ctx: &Context) -> Option<RunEvent> {
        match Task::take_finished(&mut self.reading_feeds) {
            Some(Ok(named)) => {
                let model = self.model.clone();
                for (value, origin, tensor) in named {
                    self.edit_setup().feed_mut(&model, value).source.set_given(origin, tensor);
                }
            }
            Some(Err(error)) => return Some(RunEvent::Problem { title: "Cannot read the feeds", error }),
            None => {}
        }
        match self.results.poll(ctx) {
            Some(Ok(value)) => Some(RunEvent::Computed(value)),
            Some(Err(error)) => Some(RunEvent::Problem { title: "Cannot show the value", error }),
            None => self.poll_execution(ctx),
        }
    }

    fn poll_execution(&mut self, ctx: &Context) -> Option<RunEvent> {
        let RunState::Running(execution) = &self.state else { return None };
        if let Ok(pause) = execution.pauses.try_recv() {
            if let RunState::Running(execution) = std::mem::take(&mut self.state) {
                self.state = RunState::Paused { execution, before: pause.before };
            }
            self.results.set(ctx, pause.values);
            return Some(RunEvent::Paused(pause.before));
        }
        let wanted = execution.wanted;
        match execution.task.poll()?.and_then(|outcome| self.accept(ctx, outcome, wanted)) {
            Ok(()) => Some(wanted.map_or(RunEvent::Finished, RunEvent::Computed)),
            Err(error) if is_cancellation(&error) => {
                self.state = RunState::Stopped;
                None
            }
            Err(error) => {
                let node = error.downcast_ref::<NodeFailure>().map(|failure| failure.node);
                self.state = RunState::Failed(RunFailure { message: format!("{error:#}"), node });
                Some(RunEvent::Failed(node))
            }
        }
    }

    fn accept(&mut self, ctx: &Context, outcome: RunOutcome, wanted: Option<ValueId>) -> Result<()> {
        self.state = RunState::Finished(outcome.elapsed);
        self.state_count = outcome.state_count;
        self.results.set(ctx, outcome.values);
        outcome.result?;
        if let Some(value) = wanted
            && self.results.tensor(value).is_none()
        {
            bail!("with these feeds the run does not come to {:?}", self.model[value].name);
        }
        Ok(())
    }

    fn resume(&mut self) {
        self.state = match std::mem::take(&mut self.state) {
            RunState::Paused { execution, .. } => {
                execution.resume();
                RunState::Running(execution)
            }
            other => other,
        };
    }

    fn start(&mut self, ctx: &Context, wanted: Option<ValueId>, stepping: bool) {
        let config = RunConfig {
            model: self.model.clone(),
            setup: self.setup().clone(),
            wanted,
            breakpoints: self.breakpoints.clone(),
            stepping,
            options: self.options,
        };
        // A run that is cut short takes its session along.
        if self.is_active() {
            self.reset_state();
        }
        self.results.clear(ctx);
        self.state = RunState::Running(Execution::start(ctx, self.session.clone(), config));
    }
}

fn toggle<T: PartialEq>(list: &mut Vec<T>, item: T) {
    if list.contains(&item) {
        list.retain(|member| *member != item);
    } else {
        list.push(item);
    }
}
