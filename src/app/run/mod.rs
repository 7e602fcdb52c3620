//! The debugger of one model: its feeds, fetches and breakpoints, the run in progress, and the values it left.

mod execution;
mod feed;
mod measures;
mod pane;
mod setup;

use std::cell::RefCell;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, Result};
use eframe::egui::Context;
use execution::{Execution, Order, Outcome, SharedSession, Values};
pub use feed::Feed;
use feed::{Source, is_picture};
use measures::{Colouring, Measures};
pub use pane::Selected;
use rustc_hash::FxHashMap;
use setup::{Outlook, Setup, entry_leading_to, home};

use super::file_dialog::FileDialog;
use super::graph_view::Overlay;
use super::task::{Task, discard_any, is_cancellation};
use tensorscope_core::job::Job;
use tensorscope_core::model::{Entry, GraphId, Model, NodeId, ValueId};
use tensorscope_core::tensor::{Constant, Tensor};
use tensorscope_engine::feeds;
use tensorscope_engine::runtime::NodeFailure;

const DEFAULT_BUDGET: usize = 1 << 30;
/// Each feed and fetch that is tagged on the canvas costs time in every frame, on screen or not.
const MOST_TAGGED_ENDS: usize = 2000;

#[derive(Clone, Default, PartialEq, Debug)]
pub enum Status {
    #[default]
    Idle,
    Running,
    /// Before this node.
    Paused(NodeId),
    Finished(Duration),
    Stopped,
    Failed {
        message: String,
        node: Option<NodeId>,
    },
}

/// What the window should do about the debugger's progress.
pub enum Report {
    /// A run paused or failed here.
    Halted(Option<NodeId>),
    /// A run has ended well.
    Finished,
    /// A value that was asked for is at hand.
    Computed(ValueId),
}

#[derive(Clone)]
pub struct Options {
    pub stop_at_nan: bool,
    pub keep_state: bool,
    /// For the values of one run.
    pub budget_bytes: usize,
    pub colouring: Option<Colouring>,
}

pub struct Debugger {
    model: Arc<Model>,
    pub options: Options,
    setup: Setup,
    /// The setups of other graphs, to come back to.
    parked: FxHashMap<Entry, Setup>,
    /// The setup that running a selection has set aside.
    before_selection: Option<Setup>,
    breakpoints: Vec<NodeId>,
    session: SharedSession,
    status: Status,
    execution: Option<Execution>,
    /// What the run in progress was started to compute.
    wanted: Option<ValueId>,
    values: Option<Arc<Values>>,
    shown: RefCell<FxHashMap<ValueId, Constant>>,
    state_count: usize,
    recomputing: Option<Task<(ValueId, Tensor)>>,
    recomputed: Option<(ValueId, Tensor)>,
    /// What stands in the way of the setup. With no check in progress either, it is out of date.
    outlook: Option<Result<Outlook>>,
    checking: Option<Task<Outlook>>,
    measures: Option<Result<Measures>>,
    measuring: Option<Task<Measures>>,
    dialog: Option<FileDialog>,
    /// The value that the file being chosen is for; none for a file of named feeds.
    dialog_for: Option<ValueId>,
    reading_feeds: Option<Task<Vec<(ValueId, String, Tensor)>>>,
}

/// Whether a dropped file is data to feed rather than a model.
pub fn is_feed_file(path: &Path) -> bool {
    is_picture(path) || path.extension().is_some_and(|ending| ending == "npy" || ending == "npz")
}

impl Debugger {
    pub fn new(model: Arc<Model>) -> Result<Debugger> {
        Ok(Debugger {
            options: Options { stop_at_nan: false, keep_state: false, budget_bytes: DEFAULT_BUDGET, colouring: None },
            setup: Setup::whole(&model, model.find_entry(None)?),
            parked: FxHashMap::default(),
            before_selection: None,
            breakpoints: Vec::new(),
            session: SharedSession::default(),
            status: Status::Idle,
            execution: None,
            wanted: None,
            values: None,
            shown: RefCell::default(),
            state_count: 0,
            recomputing: None,
            recomputed: None,
            outlook: None,
            checking: None,
            measures: None,
            measuring: None,
            dialog: None,
            dialog_for: None,
            reading_feeds: None,
            model,
        })
    }

    /// Takes over the choices that were made for an earlier version of the file.
    pub fn inherit(&mut self, old: &Debugger) {
        self.options = old.options.clone();
        if let Some(setup) = old.before_selection.as_ref().unwrap_or(&old.setup).carried_over(&old.model, &self.model) {
            self.setup = setup;
        }
        let same_node = |&node: &NodeId| {
            let entry = self.model.find_entry(Some(&old.model.qualified_name(old.model[node].graph)));
            self.model.find_node(entry.unwrap_or(self.setup.entry).graph, &old.model[node].name).ok()
        };
        self.breakpoints = old.breakpoints.iter().filter_map(same_node).collect();
    }

    pub fn status(&self) -> &Status {
        &self.status
    }

    pub fn is_active(&self) -> bool {
        self.execution.is_some()
    }

    pub fn job(&self) -> Option<&Job> {
        let running = self.execution.as_ref().filter(|_| self.status == Status::Running);
        running.map(|execution| execution.task.job()).or(self.recomputing.as_ref().map(Task::job))
    }

    pub fn state_count(&self) -> usize {
        self.state_count
    }

    /// What is run while the canvas shows `graph`, and the feeds that the user has chosen for it.
    pub fn entry_and_chosen_feeds(&self, graph: GraphId) -> (Entry, Vec<Feed>) {
        let setup = self.before_selection.as_ref().unwrap_or(&self.setup);
        if !setup.reaches(&self.model, graph) {
            return (entry_leading_to(&self.model, graph), Vec::new());
        }
        (setup.entry, setup.feeds.iter().filter(|feed| feed.source != Source::default()).cloned().collect())
    }

    pub fn is_fed(&self, value: ValueId) -> bool {
        self.setup.feeds.iter().any(|feed| feed.value == value)
    }

    pub fn is_fetched(&self, value: ValueId) -> bool {
        self.setup.fetches.contains(&value)
    }

    pub fn has_breakpoint(&self, node: NodeId) -> bool {
        self.breakpoints.contains(&node)
    }

    /// What the last run gave for `value`, if it is at hand.
    fn value(&self, value: ValueId) -> Option<&Tensor> {
        let recomputed = self.recomputed.as_ref().filter(|(own, _)| *own == value).map(|(_, tensor)| tensor);
        recomputed.or_else(|| self.values.as_ref()?.get(&self.model, value))
    }

    /// What the last run gave for `value`, else what the file holds for it. The viewer knows a tensor by the
    /// identity of its `Constant`, so the same one is given for as long as the value stands.
    pub fn shown(&self, value: ValueId) -> Option<Constant> {
        let own = &self.model[self.model.unwrapped_value(value)];
        let computed = self.value(value).filter(|tensor| !(tensor.dtype().is_handle() && own.stored().is_some()));
        match computed.filter(|_| own.constant().is_none() || self.is_fed(value)) {
            Some(tensor) => Some(self.shown.borrow_mut().entry(value).or_insert_with(|| tensor.clone().into()).clone()),
            None => own.stored().cloned(),
        }
    }

    /// Feeds an encoded picture to the first input.
    pub fn feed_picture(&mut self, picture: &[u8]) -> Result<()> {
        let feed = self.setup.feeds.first_mut().context("the model has no input")?;
        let tensor = feeds::from_image(picture, &self.model[feed.value].ty, &feeds::ImageOptions::default())?;
        feed.source.set_given("The sample's picture".to_owned(), tensor);
        Ok(())
    }

    /// Starts to compute `value` again if the last run made it and had no room for it. Says whether that is so.
    pub fn recompute(&mut self, ctx: &Context, value: ValueId) -> bool {
        let Some(values) = self.values.clone().filter(|values| values.executions(&self.model, value) > 0) else {
            return false;
        };
        let model = self.model.clone();
        self.recomputing = Some(Task::spawn(ctx, move |job| {
            let tensor = values.recompute(&model, value, job);
            Ok((
                value,
                tensor.with_context(|| format!("{:?} was not kept, and cannot be recomputed", model[value].name))?,
            ))
        }));
        true
    }

    /// The marks on the canvas. The graph's ends are marked only when `with_ends`.
    pub fn overlay(&self, with_ends: bool, selected: Option<ValueId>) -> Overlay {
        let (measures, tagged) = (self.measures(), if with_ends { MOST_TAGGED_ENDS } else { 0 });
        Overlay {
            heat: measures.zip(self.options.colouring).map(|(measures, colouring)| measures.heat(colouring)),
            breakpoints: self.breakpoints.clone(),
            current: if let Status::Paused(node) = self.status { Some(node) } else { None },
            failing: if let Status::Failed { node, .. } = self.status { node } else { None },
            feeds: self.setup.feeds.iter().take(tagged).map(|feed| feed.value).collect(),
            fetches: self.setup.fetches.iter().take(tagged).copied().collect(),
            is_selection_fed: selected.is_some_and(|value| self.is_fed(value)),
            is_selection_fetched: selected.is_some_and(|value| self.is_fetched(value)),
        }
    }

    fn measures(&self) -> Option<&Measures> {
        self.measures.as_ref()?.as_ref().ok()
    }

    pub fn toggle_breakpoint(&mut self, node: NodeId) {
        toggle(&mut self.breakpoints, node);
        if let Some(execution) = &self.execution {
            execution.set_breakpoints(&self.breakpoints);
        }
    }

    pub fn toggle_fetch(&mut self, value: ValueId) {
        self.move_to(home(&self.model, value));
        toggle(&mut self.edit_setup().fetches, value);
    }

    /// A new feed begins as what the last run computed there.
    pub fn toggle_feed(&mut self, value: ValueId) {
        self.move_to(home(&self.model, value));
        if self.is_fed(value) {
            self.edit_setup().feeds.retain(|feed| feed.value != value);
        } else {
            let feed = self.as_last_computed(Feed::new(&self.model, value));
            self.edit_setup().feeds.push(feed);
        }
    }

    /// Feeds a picture or a `.npy` to the input that suits it best, or the arrays of an `.npz` by their names.
    pub fn feed_file(&mut self, ctx: &Context, path: PathBuf) {
        let looks_like_picture = |feed: &Feed| self.model[feed.value].ty.shape.rank().is_some_and(|rank| rank >= 3);
        let suited = self.setup.feeds.iter().position(|feed| is_picture(&path) && looks_like_picture(feed));
        match self.setup.feeds.get(suited.unwrap_or(0)) {
            Some(feed) if path.extension().is_none_or(|ending| ending != "npz") => {
                let (model, value) = (self.model.clone(), feed.value);
                self.edit_setup().feed_mut(&model, value).source.set_file(path);
            }
            _ => self.read_named_feeds(ctx, path),
        }
    }

    /// Starts a run, or lets a paused one go on.
    pub fn run(&mut self, ctx: &Context, stepping: bool) {
        let Some(execution) = &self.execution else { return self.start(ctx, None, stepping) };
        execution.set_stepping(stepping);
        if matches!(self.status, Status::Paused(_)) {
            execution.resume();
            self.status = Status::Running;
        }
    }

    /// Runs what `value` needs. A value in a called function gets its arguments from the caller's run.
    pub fn run_to(&mut self, ctx: &Context, value: ValueId) {
        let graph = home(&self.model, value);
        if !self.setup.reaches(&self.model, graph) {
            self.choose_entry(entry_leading_to(&self.model, graph));
        }
        self.start(ctx, Some(value), false);
    }

    pub fn run_nodes(&mut self, ctx: &Context, graph: GraphId, nodes: &[NodeId]) {
        let mut setup = Setup::of_nodes(&self.model, graph, nodes);
        let known = |feed: &Feed| self.setup.feeds.iter().find(|known| known.value == feed.value).cloned();
        setup.feeds =
            setup.feeds.into_iter().map(|feed| known(&feed).unwrap_or_else(|| self.as_last_computed(feed))).collect();
        let previous = std::mem::replace(self.edit_setup(), setup);
        self.before_selection.get_or_insert(previous);
        self.start(ctx, None, false);
    }

    pub fn stop(&mut self) {
        if let Some(execution) = &self.execution {
            execution.task.job().cancel();
            execution.resume();
        }
    }

    pub fn reset_state(&mut self) {
        (self.session, self.state_count) = (SharedSession::default(), 0);
    }

    /// Collects what the background has finished. Call it once a frame, whether or not the pane is shown.
    pub fn poll(&mut self, ctx: &Context) -> Option<Report> {
        self.poll_feed_files(ctx);
        if let Some(measures) = Task::take_finished(&mut self.measuring) {
            discard_any(ctx, self.measures.replace(measures));
        }
        match Task::take_finished(&mut self.recomputing) {
            Some(Ok(computed)) => return Some(Report::Computed(self.recomputed.insert(computed).0)),
            Some(Err(error)) if !is_cancellation(&error) => return Some(self.fail(&error)),
            _ => {}
        }
        let execution = self.execution.as_ref()?;
        if let Ok(pause) = execution.pauses.try_recv() {
            self.status = Status::Paused(pause.before);
            self.set_values(ctx, pause.values);
            return Some(Report::Halted(Some(pause.before)));
        }
        let outcome = execution.task.poll()?;
        self.execution = None;
        match outcome.and_then(|outcome| self.accept(ctx, outcome)) {
            Ok(()) => Some(self.wanted.take().map_or(Report::Finished, Report::Computed)),
            Err(error) if is_cancellation(&error) => {
                self.status = Status::Stopped;
                None
            }
            Err(error) => Some(self.fail(&error)),
        }
    }

    fn accept(&mut self, ctx: &Context, outcome: Outcome) -> Result<()> {
        (self.status, self.state_count) = (Status::Finished(outcome.elapsed), outcome.state_count);
        self.set_values(ctx, outcome.values);
        outcome.result?;
        let missed = self.wanted.filter(|&value| self.value(value).is_none());
        missed.map_or(Ok(()), |value| {
            anyhow::bail!("with these feeds the run does not come to {:?}", self.model[value].name)
        })
    }

    fn fail(&mut self, error: &anyhow::Error) -> Report {
        let node = error.downcast_ref::<NodeFailure>().map(|failure| failure.node);
        self.status = Status::Failed { message: format!("{error:#}"), node };
        Report::Halted(node)
    }

    fn start(&mut self, ctx: &Context, wanted: Option<ValueId>, stepping: bool) {
        let (graph, Options { stop_at_nan, keep_state, budget_bytes, .. }) =
            (self.setup.entry.graph, self.options.clone());
        let fetched = wanted.filter(|&value| home(&self.model, value) == graph);
        let order = Order {
            model: self.model.clone(),
            graph,
            feeds: self.setup.feeds.clone(),
            fetches: fetched.map_or_else(|| self.setup.fetches.clone(), |value| vec![value]),
            until: wanted.filter(|_| fetched.is_none()).map(|value| self.model.unwrapped_value(value)),
            breakpoints: self.breakpoints.clone(),
            stepping,
            stop_at_nan,
            keep_state,
            budget_bytes,
        };
        // A run that is cut short takes its session along.
        if self.execution.take().is_some() {
            self.reset_state();
        }
        discard_any(ctx, self.values.take());
        (self.status, self.wanted) = (Status::Running, wanted);
        (self.recomputed, self.recomputing, self.shown) = (None, None, RefCell::default());
        self.execution = Some(Execution::start(ctx, self.session.clone(), order));
    }

    fn set_values(&mut self, ctx: &Context, values: Arc<Values>) {
        let (model, measured) = (self.model.clone(), values.clone());
        let sort = self.measures().map(|measures| measures.table.sort()).unwrap_or_default();
        self.measuring = Some(Task::spawn(ctx, move |job| Measures::of(&model, &measured, sort, job)));
        discard_any(ctx, self.values.replace(values));
        (self.recomputed, self.shown) = (None, RefCell::default());
    }

    fn edit_setup(&mut self) -> &mut Setup {
        (self.outlook, self.checking) = (None, None);
        if matches!(self.status, Status::Failed { .. }) {
            self.status = Status::Idle;
        }
        &mut self.setup
    }

    fn move_to(&mut self, graph: GraphId) {
        if graph != self.setup.entry.graph {
            let default = self.model.find_entry(None).ok().filter(|entry| entry.graph == graph);
            self.choose_entry(default.unwrap_or(graph.into()));
        }
    }

    fn choose_entry(&mut self, entry: Entry) {
        let left = self.before_selection.take().unwrap_or_else(|| self.setup.clone());
        self.parked.insert(left.entry, left);
        *self.edit_setup() = self.parked.remove(&entry).unwrap_or_else(|| Setup::whole(&self.model, entry));
    }

    fn as_last_computed(&self, mut feed: Feed) -> Feed {
        if let Some(tensor) = self.value(feed.value) {
            feed.source.set_given("From the last run".to_owned(), tensor.clone());
        }
        feed
    }

    fn read_named_feeds(&mut self, ctx: &Context, path: PathBuf) {
        let (model, entry) = (self.model.clone(), self.setup.entry);
        self.reading_feeds = Some(Task::spawn(ctx, move |_| {
            let origin = format!("From {}", path.file_name().unwrap_or_default().to_string_lossy());
            let named = feeds::read_file(&path)?.into_iter();
            named.map(|(name, tensor)| Ok((model.find_feed(entry, &name)?, origin.clone(), tensor))).collect()
        }));
    }

    fn poll_feed_files(&mut self, ctx: &Context) {
        let model = self.model.clone();
        match (FileDialog::take_chosen(&mut self.dialog, ctx), self.dialog_for) {
            (Some(path), Some(value)) => self.edit_setup().feed_mut(&model, value).source.set_file(path),
            (Some(path), None) => self.read_named_feeds(ctx, path),
            (None, _) => {}
        }
        match Task::take_finished(&mut self.reading_feeds) {
            Some(Ok(named)) => {
                for (value, origin, tensor) in named {
                    self.edit_setup().feed_mut(&model, value).source.set_given(origin, tensor);
                }
            }
            Some(Err(error)) => _ = self.fail(&error),
            None => {}
        }
    }
}

fn toggle<T: PartialEq>(list: &mut Vec<T>, item: T) {
    match list.iter().position(|member| *member == item) {
        Some(index) => _ = list.remove(index),
        None => list.push(item),
    }
}
