//! One run on its own thread, which can be paused before any node, and the values that it leaves behind.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use anyhow::{Context as _, Result, ensure};
use eframe::egui::Context;
use rustc_hash::FxHashMap;

use super::feed::Feed;
use super::options::RunOptions;
use super::setup::{RunSetup, home};
use crate::app::task::Task;
use tensorscope_core::job::{Cancelled, Job};
use tensorscope_core::model::{Model, NodeId, ValueId};
use tensorscope_core::tensor::Tensor;
use tensorscope_engine::runtime::{self, NodeFailure, Observer, Recorder, Request, Session, Settings, Visit};

/// Made by the first run, and kept for its packed weights and its state.
pub type SharedSession = Arc<Mutex<Option<Session>>>;

/// Everything that a run is asked to do.
pub struct RunConfig {
    pub model: Arc<Model>,
    pub setup: RunSetup,
    /// Takes the place of the setup's fetches. If it lies within a called function, the run ends there.
    pub wanted: Option<ValueId>,
    pub breakpoints: Vec<NodeId>,
    pub stepping: bool,
    pub options: RunOptions,
}

/// What a run has computed so far.
#[derive(Clone)]
pub struct RunValues {
    pub recorder: Recorder,
    /// Held outside the budget: feeds, fetches and a failing node's inputs.
    held: FxHashMap<ValueId, Tensor>,
    request: Request,
    began_with_state: bool,
}

pub struct RunOutcome {
    pub values: Arc<RunValues>,
    pub result: Result<()>,
    /// Pauses aside.
    pub elapsed: Duration,
    pub state_count: usize,
}

pub struct Pause {
    pub before: NodeId,
    pub values: Arc<RunValues>,
}

struct Controls {
    stepping: AtomicBool,
    breakpoints: Mutex<Vec<NodeId>>,
}

/// Dropping it stops the run, paused or not.
pub struct Execution {
    pub task: Task<RunOutcome>,
    pub pauses: Receiver<Pause>,
    pub wanted: Option<ValueId>,
    wake: Sender<()>,
    controls: Arc<Controls>,
}

impl Execution {
    pub fn start(ctx: &Context, session: SharedSession, config: RunConfig) -> Execution {
        let breakpoints = Mutex::new(config.breakpoints.clone());
        let controls = Arc::new(Controls { stepping: config.stepping.into(), breakpoints });
        let (report, pauses) = channel();
        let (wake, woken) = channel();
        let channel = PauseChannel { ctx: ctx.clone(), controls: controls.clone(), report, woken };
        Execution {
            wanted: config.wanted,
            task: Task::spawn(ctx, move |job| execute(&session, &config, channel, job)),
            pauses,
            wake,
            controls,
        }
    }

    /// Makes the run pause before its next node, or only at breakpoints.
    pub fn set_stepping(&self, stepping: bool) {
        self.controls.stepping.store(stepping, Ordering::Relaxed);
    }

    pub fn set_breakpoints(&self, breakpoints: &[NodeId]) {
        *self.controls.breakpoints.lock().unwrap_or_else(PoisonError::into_inner) = breakpoints.to_vec();
    }

    /// Ends one pause.
    pub fn resume(&self) {
        // The run may have ended already.
        let _ = self.wake.send(());
    }
}

/// The running thread's end of the controls.
struct PauseChannel {
    ctx: Context,
    controls: Arc<Controls>,
    report: Sender<Pause>,
    woken: Receiver<()>,
}

fn execute(session: &SharedSession, config: &RunConfig, channel: PauseChannel, job: &Job) -> Result<RunOutcome> {
    job.begin_stage("Preparing the feeds");
    let (request, node_count) = prepare(config)?;
    // Taken out for the run, so that a panic cannot leave a half-changed session behind.
    let kept = session.lock().unwrap_or_else(PoisonError::into_inner).take();
    let mut own = kept.map_or_else(|| Session::new(config.model.clone(), Settings::default()), Ok)?;
    if !config.options.keep_state {
        own.reset_state();
    }
    let mut recorder = Recorder::new(config.options.budget_bytes);
    recorder.stop_at_non_finite = config.options.stop_at_nan;
    let held = request.feeds.iter().map(|(value, tensor)| (config.model.unwrapped_value(*value), tensor.clone()));
    let values =
        RunValues { recorder, held: held.collect(), request: request.clone(), began_with_state: own.state_count() > 0 };
    let mut observer =
        DebugObserver { config, channel, job, values, node_count, done: 0, paused: Duration::ZERO, arrived: false };

    job.begin_stage("Running");
    let start = Instant::now();
    let fetched = own.run_observed(&request, job, &mut observer);
    let elapsed = start.elapsed().saturating_sub(observer.paused);
    let state_count = own.state_count();
    *session.lock().unwrap_or_else(PoisonError::into_inner) = Some(own);

    let at_hand: Vec<(ValueId, Tensor)> = match &fetched {
        Ok(tensors) => request.fetches.iter().copied().zip(tensors.iter().cloned()).collect(),
        Err(error) => error.downcast_ref::<NodeFailure>().map(|failure| failure.inputs.clone()).unwrap_or_default(),
    };
    observer
        .values
        .held
        .extend(at_hand.into_iter().map(|(value, tensor)| (config.model.unwrapped_value(value), tensor)));
    let result = if observer.arrived { config.model.ensure_unchanged() } else { fetched.map(drop) };
    Ok(RunOutcome { values: Arc::new(observer.values), result, elapsed, state_count })
}

/// Builds the feeds, and counts the nodes that will run. A feed that cannot be built matters only if it is read.
fn prepare(config: &RunConfig) -> Result<(Request, usize)> {
    let mut feeds = Vec::new();
    let mut failures = Vec::new();
    let graph = config.setup.entry.graph;
    let fetches = match config.wanted {
        Some(value) if home(&config.model, value) == graph => vec![value],
        _ => config.setup.fetches.clone(),
    };
    for feed in &config.setup.feeds {
        match feed.build(&config.model) {
            Ok(tensor) => feeds.push((feed.value, tensor)),
            Err(error) if config.model[graph].inputs.contains(&feed.value) => failures.push((feed.value, error)),
            Err(error) => return Err(error),
        }
    }
    let fed: Vec<ValueId> = feeds.iter().map(|(value, _)| *value).collect();
    let needs = runtime::needs(&config.model, graph, &fed, &fetches)?;
    if let Some((_, error)) = failures.into_iter().find(|(value, _)| needs.unfed.contains(value)) {
        return Err(error);
    }
    for &value in &needs.unfed {
        feeds.push((value, Feed::new(&config.model, value).build(&config.model)?));
    }
    Ok((Request { graph, feeds, fetches }, needs.nodes.len()))
}

/// Whether `node` does more than hand over a constant or a variable. Stepping and the table of nodes pass over the others.
pub fn computes(model: &Model, node: NodeId) -> bool {
    model[node].outputs.first().is_none_or(|&value| model[value].stored().is_none())
}

struct DebugObserver<'a> {
    config: &'a RunConfig,
    channel: PauseChannel,
    job: &'a Job,
    values: RunValues,
    node_count: usize,
    done: usize,
    paused: Duration,
    arrived: bool,
}

impl Observer for DebugObserver<'_> {
    fn before(&mut self, visit: &Visit) -> Result<()> {
        let node = visit.node;
        let PauseChannel { ctx, controls, report, woken } = &self.channel;
        let steps = controls.stepping.load(Ordering::Relaxed) && computes(&self.config.model, node);
        if steps || controls.breakpoints.lock().unwrap_or_else(PoisonError::into_inner).contains(&node) {
            let start = Instant::now();
            let values = Arc::new(self.values.clone());
            report.send(Pause { before: node, values }).map_err(|_| Cancelled)?;
            ctx.request_repaint();
            woken.recv().map_err(|_| Cancelled)?;
            self.paused += start.elapsed();
        }
        Ok(self.job.check()?)
    }

    fn after(&mut self, visit: &Visit, outputs: &[(ValueId, Tensor)], elapsed: Duration) -> Result<()> {
        self.values.recorder.after(visit, outputs, elapsed)?;
        if let Some(wanted) = self.config.wanted
            && !self.values.request.fetches.contains(&wanted)
            && let Some((value, tensor)) =
                outputs.iter().find(|(value, _)| *value == self.config.model.unwrapped_value(wanted))
        {
            self.values.held.insert(*value, tensor.clone());
            self.arrived = true;
            return Err(Cancelled.into());
        }
        self.done += 1;
        // Loops and calls run more nodes than were counted, and then the end is unknown.
        Ok(self.job.advance(if self.done > self.node_count { 0 } else { self.done }, self.node_count)?)
    }
}

impl RunValues {
    pub fn get(&self, model: &Model, value: ValueId) -> Option<&Tensor> {
        self.held.get(&model.unwrapped_value(value)).or_else(|| self.recorder.value(model, value))
    }

    /// How often the node that makes `value` has run.
    pub fn executions(&self, model: &Model, value: ValueId) -> u64 {
        let producer = model[model.unwrapped_value(value)].producer();
        self.recorder.timings().find(|&(node, _)| Some(node) == producer).map_or(0, |(_, timing)| timing.executions)
    }

    /// Repeats the run as far as `value`, which did not fit the budget. The real session's state is left alone.
    pub fn recompute(&self, model: &Arc<Model>, value: ValueId, job: &Job) -> Result<Tensor> {
        ensure!(!self.began_with_state, "it came from state that has changed since; run to its node instead");
        job.begin_stage("Recomputing a value");
        let value = model.unwrapped_value(value);
        let mut capture = ValueCapture { value, turns_left: self.executions(model, value), caught: None };
        let result = Session::new(model.clone(), Settings::default())?.run_observed(&self.request, job, &mut capture);
        match capture.caught {
            Some(tensor) => model.ensure_unchanged().map(|()| tensor),
            None => result.map(|_| None)?.context("the run no longer produces it"),
        }
    }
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
