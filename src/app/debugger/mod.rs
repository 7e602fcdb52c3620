//! The debugger of one model: its feeds, fetches, changes and breakpoints, the run in progress, and the values it left.
//!
//! It draws nothing. The panes read it through this file; the window changes it through `editing` and `running`.

mod breakpoint;
mod changes;
mod editing;
mod execution;
mod feed;
mod options;
mod profile;
mod results;
mod running;
mod saved;
mod setup;
mod setups;
mod values;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;

pub use self::breakpoint::{Breakpoint, CONDITION_HINT};
pub use self::changes::{Changed, Changes, is_editable, parse_attribute};
pub use self::editing::SetupEdit;
pub use self::execution::Pause;
use self::execution::{Execution, SharedSession};
pub use self::feed::{Feed, FeedKind, FeedSource, is_picture};
pub use self::options::{Colouring, RunOptions};
pub use self::profile::{COLUMNS, RunProfile};
use self::results::Results;
pub use self::running::{Pace, RunEvent};
pub use self::saved::SavedDebugger;
pub use self::setup::{RunSetup, SetupCheck, entry_of};
use self::setup::{entry_leading_to, home};
use self::setups::Setups;
use self::values::RunValues;
use super::graph_view::{Overlay, Target};
use super::task::{Background, Task};
use super::viewer::{History, Note};
use super::widgets;
use tensorscope_core::job::Job;
use tensorscope_core::model::{Entry, GraphId, Model, Name, NodeId, ValueId};
use tensorscope_core::tensor::{Constant, Tensor};
use tensorscope_engine::runtime::Messages;

/// Each feed and fetch that is tagged on the canvas costs time in every frame, on screen or not.
const MOST_TAGGED_ENDS: usize = 2000;

#[derive(Default)]
pub enum RunState {
    #[default]
    Idle,
    Running(Execution),
    Paused(Execution, Pause),
    Finished(Duration),
    Stopped,
    Failed(RunFailure),
}

pub struct RunFailure {
    pub message: String,
    pub node: Option<NodeId>,
}

/// The arrays of a file, each for the value of its name.
struct NamedFeeds {
    path: PathBuf,
    tensors: Vec<(ValueId, Tensor)>,
}

pub struct Debugger {
    model: Arc<Model>,
    pub options: RunOptions,
    setups: Setups,
    /// What stands in the way of the current setup.
    check: Background<SetupCheck>,
    changes: Changes,
    breakpoints: BTreeMap<NodeId, Breakpoint>,
    session: SharedSession,
    state_count: usize,
    state: RunState,
    results: Results,
    last_finished: Option<Arc<RunValues>>,
    /// What the last whole run of a signature gave, by key.
    last_outputs: BTreeMap<Name, Tensor>,
    reading_feeds: Option<Task<NamedFeeds>>,
    /// Finds the entry that leads to the value which the user wants to run to.
    routing: Option<Task<(Entry, ValueId)>>,
}

/// Whether a dropped file is data to feed rather than a model.
pub fn is_feed_file(path: &Path) -> bool {
    is_picture(path) || path.extension().is_some_and(|ending| ending == "npy" || ending == "npz")
}

impl Debugger {
    pub fn new(model: Arc<Model>) -> Result<Debugger> {
        Ok(Debugger {
            options: RunOptions::default(),
            setups: Setups::new(RunSetup::whole(&model, entry_of(&model, model.find_entry(None)?.graph))),
            check: Background::default(),
            changes: Changes::default(),
            breakpoints: BTreeMap::new(),
            session: SharedSession::default(),
            state_count: 0,
            state: RunState::Idle,
            results: Results::new(model.clone()),
            last_finished: None,
            last_outputs: BTreeMap::new(),
            reading_feeds: None,
            routing: None,
            model,
        })
    }

    pub fn state(&self) -> &RunState {
        &self.state
    }

    pub fn pause(&self) -> Option<&Pause> {
        if let RunState::Paused(_, pause) = &self.state { Some(pause) } else { None }
    }

    pub fn failure(&self) -> Option<&RunFailure> {
        if let RunState::Failed(failure) = &self.state { Some(failure) } else { None }
    }

    fn execution(&self) -> Option<&Execution> {
        match &self.state {
            RunState::Running(execution) | RunState::Paused(execution, _) => Some(execution),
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

    pub fn changes(&self) -> &Changes {
        &self.changes
    }

    pub fn messages(&self) -> Option<&Messages> {
        Some(&self.results.values.as_ref()?.messages)
    }

    /// What the last run left, also if it stopped early.
    pub fn last_run(&self) -> Option<Arc<RunValues>> {
        self.results.values.clone()
    }

    /// Those under which the values at hand were computed.
    pub fn options_of_results(&self) -> Option<RunOptions> {
        Some(self.results.values.as_ref()?.options)
    }

    /// What is run while the canvas shows `graph`, and the feeds that the user has chosen for it.
    pub fn entry_and_chosen_feeds(&self, graph: GraphId) -> (Entry, Vec<Feed>) {
        let setup = self.setups.of_whole_graph();
        if !setup.reaches(&self.model, graph) {
            return (entry_leading_to(&self.model, graph), Vec::new());
        }
        let is_chosen = |feed: &&Feed| feed.source != FeedSource { picture: feed.source.picture, ..Default::default() };
        (setup.entry, setup.feeds.iter().filter(is_chosen).cloned().collect())
    }

    /// The feeds that have the name and the type of one of the last run's outputs.
    pub fn feeds_from_outputs(&self) -> impl Iterator<Item = (ValueId, &Tensor)> {
        self.setup().feeds.iter().filter_map(|feed| {
            let tensor = self.last_outputs.get(&feed.name)?;
            let ty = &self.model[feed.value].ty;
            let fits = ty.dtype == Some(tensor.dtype()) && ty.shape.accepts(tensor.shape());
            fits.then_some((feed.value, tensor))
        })
    }

    pub fn is_fed(&self, value: ValueId) -> bool {
        self.setup().feed(value).is_some()
    }

    pub fn is_fetched(&self, value: ValueId) -> bool {
        self.setup().fetches.contains(&value)
    }

    pub fn breakpoint(&self, node: NodeId) -> Option<&Breakpoint> {
        self.breakpoints.get(&node)
    }

    pub fn has_breakpoint(&self, node: NodeId) -> bool {
        self.breakpoints.contains_key(&node)
    }

    /// What the user has changed `value` to, else what the last run gave for it, else what the file holds.
    pub fn shown(&self, value: ValueId) -> Option<Constant> {
        if let Some(changed) = self.changes.values.get(&value) {
            return Some(changed.result.clone());
        }
        let own = &self.model[self.model.unwrapped_value(value)];
        let Some(tensor) = self.results.tensor(value) else { return own.stored().cloned() };
        // A variable's handle says less than its saved state, and the file's own constant knows if it is a splat.
        let prefers_stored = match own.stored() {
            Some(_) => tensor.dtype().is_handle() || (own.constant().is_some() && !self.is_fed(value)),
            None => false,
        };
        if prefers_stored { own.stored().cloned() } else { self.results.constant(value) }
    }

    /// What `value` was before the user changed it, or in the run before, if that is something else.
    pub fn shown_before(&self, value: ValueId) -> Option<Constant> {
        if let Some(changed) = self.changes.values.get(&value) {
            return Some(changed.original.clone());
        }
        let value = self.model.unwrapped_value(value);
        if self.model[value].constant().is_some() {
            return None;
        }
        Some(self.results.values.as_ref()?.before.get(&value)?.clone().into())
    }

    /// A constant can be patched anywhere. Any other value has to be fed, and a variable's handle cannot be.
    pub fn can_change(&self, value: ValueId) -> bool {
        let own = &self.model[self.model.unwrapped_value(value)];
        let is_fed_here = home(&self.model, value) == self.setup().entry.graph && self.note(value).is_none();
        own.constant().is_some() || (is_fed_here && own.ty.dtype.is_none_or(|dtype| !dtype.is_handle()))
    }

    pub fn history(&self, value: ValueId) -> Option<&History> {
        self.results.values.as_ref()?.history(&self.model, value)
    }

    /// Which iteration or call the tensor of `value` comes from, where that needs saying.
    pub fn note(&self, value: ValueId) -> Option<Note> {
        let values = self.results.values.as_ref()?;
        let frame = values.frame_of(&self.model, value)?;
        if self.model[self.model.unwrapped_value(value)].constant().is_some() {
            return None;
        }
        let is_stale = values.is_stale(&self.model, value);
        let text = match (frame.iteration(), is_stale) {
            (Some(iteration), true) => format!("still from iteration {iteration}"),
            (Some(iteration), false) => format!("iteration {iteration}"),
            (None, true) => "still from an earlier call".to_owned(),
            (None, false) => return None,
        };
        Some(Note { text, is_stale })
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
        let profile = self.profile().value();
        let changed = self.changes.list().map(|changed| match changed {
            Changed::Value(value) => Target::Value(value),
            Changed::Attribute(node, _) => Target::Node(node),
        });
        Overlay {
            heat: profile.zip(self.options.colouring).map(|(profile, colouring)| profile.heat(colouring)),
            times: profile.map(|profile| profile.times.clone()),
            breakpoints: self.breakpoints.keys().copied().collect(),
            changed: changed.collect(),
            current: self.pause().map(|pause| pause.node),
            failing: self.failure().and_then(|failure| failure.node),
            feeds: self.setup().feeds.iter().take(tagged).map(|feed| feed.value).collect(),
            fetches: self.setup().fetches.iter().take(tagged).copied().collect(),
            is_selection_fed: selected.is_some_and(|value| self.is_fed(value)),
            is_selection_fetched: selected.is_some_and(|value| self.is_fetched(value)),
        }
    }
}
