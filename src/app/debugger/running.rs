//! Starts, steps and stops runs, and collects what they report.

use anyhow::{Result, bail};
use eframe::egui::Context;

use super::execution::{Execution, RunConfig, RunOutcome, SharedSession, Stops};
use super::setup::{entry_leading_to, home};
use super::{Debugger, RunFailure, RunSetup, RunState};
use crate::app::task::{Task, discard_any, is_cancellation};
use tensorscope_core::model::{GraphId, NodeId, ValueId};
use tensorscope_engine::runtime::NodeFailure;

/// How far a run goes before it pauses, breakpoints aside.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Pace {
    ToTheEnd,
    /// To the next node, also inside a call or a loop.
    Step,
    /// To the next node that is not inside a further call or loop.
    StepOver,
    /// To the next node outside the present call or loop.
    StepOut,
}

/// What the window should hear of.
pub enum RunEvent {
    Paused(NodeId),
    Failed(Option<NodeId>),
    Finished,
    FeedsRead,
    /// A value that was asked for is at hand.
    Computed(ValueId),
    /// Something beside the run has failed.
    Problem {
        title: &'static str,
        error: anyhow::Error,
    },
}

impl Debugger {
    /// Starts a run, or lets a paused one go on.
    pub fn run(&mut self, ctx: &Context, pace: Pace) {
        let depth = self.pause().map_or(0, |pause| pause.frame.depth());
        let step_depth = match pace {
            Pace::ToTheEnd => None,
            Pace::Step => Some(usize::MAX),
            Pace::StepOver => Some(depth),
            Pace::StepOut => depth.checked_sub(1),
        };
        match self.execution() {
            Some(execution) => {
                execution.stops().step_depth = step_depth;
                self.resume();
            }
            None => self.start(ctx, None, step_depth),
        }
    }

    /// Runs what `value` needs. A value in a called function gets its arguments from the caller's run.
    pub fn run_to(&mut self, ctx: &Context, value: ValueId) {
        let graph = home(&self.model, value);
        if graph == self.setup().entry.graph {
            return self.start(ctx, Some(value), None);
        }
        let model = self.model.clone();
        let setup = self.setup().clone();
        self.routing = Some(Task::spawn(ctx, move |_| {
            Ok((if setup.reaches(&model, graph) { setup.entry } else { entry_leading_to(&model, graph) }, value))
        }));
    }

    pub fn run_nodes(&mut self, ctx: &Context, graph: GraphId, nodes: &[NodeId]) {
        let mut setup = RunSetup::of_nodes(&self.model, graph, nodes);
        for feed in &mut setup.feeds {
            *feed = self.setup().feed(feed.value).cloned().unwrap_or_else(|| self.new_feed(feed.value));
        }
        self.setups.choose_selection(setup);
        self.edit_setup();
        self.start(ctx, None, None);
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
                self.accept_named_feeds(named);
                ctx.request_repaint();
                return Some(RunEvent::FeedsRead);
            }
            Some(Err(error)) => return Some(RunEvent::Problem { title: "Cannot read the feeds", error }),
            None => {}
        }
        match Task::take_finished(&mut self.routing) {
            Some(Ok((entry, value))) => {
                if entry != self.setup().entry {
                    self.choose_entry(entry);
                }
                self.start(ctx, Some(value), None);
            }
            Some(Err(error)) => return Some(RunEvent::Problem { title: "Cannot run to the node", error }),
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
        if let Ok((pause, values)) = execution.pauses.try_recv() {
            let node = pause.node;
            if let RunState::Running(execution) = std::mem::take(&mut self.state) {
                self.state = RunState::Paused(execution, pause);
            }
            self.results.set(ctx, values);
            return Some(RunEvent::Paused(node));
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
        self.results.set(ctx, outcome.values.clone());
        outcome.result?;
        discard_any(ctx, self.last_finished.replace(outcome.values));
        match wanted {
            Some(value) if self.results.tensor(value).is_none() => {
                bail!("with these feeds the run does not come to {:?}", self.model.short_name(value))
            }
            Some(_) => {}
            None => {
                let outputs = self.model.signature(self.setup().entry).map_or(&[][..], |signature| &signature.outputs);
                let given = outputs.iter().filter_map(|(key, value)| Some((key, self.results.tensor(*value)?)));
                self.last_outputs = given.map(|(key, tensor)| (key.clone(), tensor.clone())).collect();
            }
        }
        Ok(())
    }

    fn resume(&mut self) {
        self.state = match std::mem::take(&mut self.state) {
            RunState::Paused(execution, _) => {
                execution.resume();
                RunState::Running(execution)
            }
            other => other,
        };
    }

    fn start(&mut self, ctx: &Context, wanted: Option<ValueId>, step_depth: Option<usize>) {
        let config = RunConfig {
            model: self.model.clone(),
            setup: self.setup().clone(),
            changes: self.changes.clone(),
            wanted,
            options: self.options,
            earlier: self.last_finished.clone(),
        };
        // A run that is cut short takes its session along.
        if self.is_active() {
            self.reset_state();
        }
        self.routing = None;
        self.results.clear(ctx);
        let stops = Stops { breakpoints: self.breakpoints.clone(), step_depth };
        self.state = RunState::Running(Execution::start(ctx, self.session.clone(), config, stops));
    }
}
