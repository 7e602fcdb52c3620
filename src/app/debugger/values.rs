//! What a run has computed so far: each value's latest tensor, and in loops those of earlier iterations.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rustc_hash::FxHashMap;

use super::options::RunOptions;
use crate::app::viewer::History;
use tensorscope_core::job::{Cancelled, Job};
use tensorscope_core::model::{Model, ValueId};
use tensorscope_core::tensor::Tensor;
use tensorscope_engine::runtime::{Entered, Frame, Messages, Observer, Patch, Recorder, Request, Session, Visit};

/// A history keeps the latest iterations within these limits. The second is for all histories together.
const LONGEST_HISTORY: usize = 1000;
const MOST_HISTORY_BYTES: usize = 256 << 20;

#[derive(Clone)]
pub struct RunValues {
    pub recorder: Recorder,
    /// Held outside the budget: feeds, fetches, arguments and a failing node's inputs.
    pub held: FxHashMap<ValueId, Tensor>,
    /// What the run before gave, for the values that have come out otherwise.
    pub before: FxHashMap<ValueId, Tensor>,
    pub messages: Messages,
    pub request: Request,
    pub options: RunOptions,
    /// Where the run stands, if it is paused.
    pub paused_in: Option<Frame>,
    /// Where each value of a call or a loop was last computed.
    frames: FxHashMap<ValueId, Frame>,
    histories: FxHashMap<ValueId, History>,
    history_bytes: usize,
    patch: Patch,
    began_with_state: bool,
}

impl RunValues {
    pub fn new(model: &Model, request: Request, patch: Patch, options: RunOptions, has_state: bool) -> RunValues {
        let mut recorder = Recorder::new(options.budget_bytes);
        recorder.stop_at_non_finite = options.stop_at_nan;
        RunValues {
            recorder,
            held: request.feeds.iter().map(|(value, fed)| (model.unwrapped_value(*value), fed.clone())).collect(),
            before: FxHashMap::default(),
            messages: Messages::default(),
            request,
            options,
            paused_in: None,
            frames: FxHashMap::default(),
            histories: FxHashMap::default(),
            history_bytes: 0,
            patch,
            began_with_state: has_state,
        }
    }

    pub fn get(&self, model: &Model, value: ValueId) -> Option<&Tensor> {
        self.held.get(&model.unwrapped_value(value)).or_else(|| self.recorder.value(model, value))
    }

    pub fn frame_of(&self, model: &Model, value: ValueId) -> Option<&Frame> {
        self.frames.get(&model.unwrapped_value(value))
    }

    /// Whether the paused run has begun another iteration or call since it computed `value`.
    pub fn is_stale(&self, model: &Model, value: ValueId) -> bool {
        self.frame_of(model, value).zip(self.paused_in.as_ref()).is_some_and(|(then, now)| is_repeated_in(then, now))
    }

    pub fn history(&self, model: &Model, value: ValueId) -> Option<&History> {
        self.histories.get(&model.unwrapped_value(value)).filter(|history| history.len() > 1)
    }

    /// Notes that `value` has become `tensor` in `frame`.
    pub fn note(&mut self, frame: &Frame, value: ValueId, tensor: &Tensor) {
        if frame.entered().is_none() {
            return;
        }
        self.frames.insert(value, frame.clone());
        if frame.iteration().is_none() || tensor.dtype().is_handle() {
            return;
        }
        let history = Arc::make_mut(self.histories.entry(value).or_default());
        history.push_back((frame.clone(), tensor.clone()));
        self.history_bytes += step_size(tensor);
        let most_bytes = MOST_HISTORY_BYTES.min(self.options.budget_bytes);
        while (history.len() > LONGEST_HISTORY || self.history_bytes > most_bytes)
            && let Some((_, oldest)) = history.pop_front()
        {
            self.history_bytes -= step_size(&oldest);
        }
    }

    pub fn compare_with(&mut self, model: &Model, earlier: &RunValues) {
        let held = earlier.held.iter().map(|(value, tensor)| (*value, tensor));
        for (value, old) in earlier.recorder.values().chain(held) {
            if self.get(model, value).is_some_and(|new| differ(old, new)) {
                self.before.insert(value, old.clone());
            }
        }
    }

    /// How often the node that makes `value` has run.
    pub fn executions(&self, model: &Model, value: ValueId) -> u64 {
        let producer = model[model.unwrapped_value(value)].producer();
        self.recorder.timings().find(|&(node, _)| Some(node) == producer).map_or(0, |(_, timing)| timing.executions)
    }

    /// Whether each of `values` was fed or computed, whether or not it was kept.
    pub fn gave_all(&self, model: &Model, values: &[ValueId]) -> bool {
        values.iter().all(|&value| self.get(model, value).is_some() || self.executions(model, value) > 0)
    }

    pub fn get_or_recompute(&self, model: &Arc<Model>, value: ValueId, job: &Job) -> Result<Tensor> {
        match self.get(model, value) {
            Some(tensor) => Ok(tensor.clone()),
            None => self.recompute(model, value, job),
        }
    }

    /// Repeats the run as far as `value`, which did not fit the budget. The real session's state is left alone.
    pub fn recompute(&self, model: &Arc<Model>, value: ValueId, job: &Job) -> Result<Tensor> {
        ensure!(!self.began_with_state, "it came from state that has changed since; run to its node instead");
        job.begin_stage("Recomputing a value");
        let value = model.unwrapped_value(value);
        let mut capture = ValueCapture { value, turns_left: self.executions(model, value), caught: None };
        let mut session = Session::new(model.clone(), self.options.settings())?;
        session.set_patch(&self.patch);
        let result = session.run_observed(&self.request, job, &mut capture);
        match capture.caught {
            Some(tensor) => model.ensure_unchanged().map(|()| tensor),
            None => result.map(|_| None)?.context("the run no longer produces it"),
        }
    }
}

/// Whether the run, which stands in `now`, has entered again a loop or a function that `earlier` lies in.
fn is_repeated_in(earlier: &Frame, now: &Frame) -> bool {
    fn is_same_code(a: &Entered, b: &Entered) -> bool {
        // The iterations of a v1 loop stay in the graph around it, so a loop is known by its node.
        a.graph == b.graph
            && a.iteration.is_some() == b.iteration.is_some()
            && (a.iteration.is_none() || a.node == b.node)
    }
    earlier.path().any(|old| now.path().any(|new| is_same_code(old, new) && old != new))
}

/// A scalar's entry takes far more room than its element.
fn step_size(tensor: &Tensor) -> usize {
    tensor.memory_size() + 2 * size_of::<(Frame, Tensor)>()
}

fn differ(old: &Tensor, new: &Tensor) -> bool {
    if old.dtype().is_handle() {
        return false;
    }
    if old.shape() != new.shape() {
        return true;
    }
    !old.shares_elements(new) && (old.bytes().ok() != new.bytes().ok() || old.strings().ok() != new.strings().ok())
}

/// Stops a run when `value` has been computed a number of times.
struct ValueCapture {
    value: ValueId,
    turns_left: u64,
    caught: Option<Tensor>,
}

impl Observer for ValueCapture {
    fn after(&mut self, _: &Visit, outputs: &[(ValueId, Tensor)], _: Duration) -> Result<()> {
        let Some((_, tensor)) = outputs.iter().find(|(value, _)| *value == self.value) else { return Ok(()) };
        self.turns_left = self.turns_left.saturating_sub(1);
        if self.turns_left > 0 {
            return Ok(());
        }
        self.caught = Some(tensor.clone());
        Err(Cancelled.into())
    }
}
