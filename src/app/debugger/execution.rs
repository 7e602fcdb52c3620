//! One run on its own thread, which can be paused at any node.

use std::collections::BTreeMap;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use anyhow::Result;
use eframe::egui::Context;
use rustc_hash::FxHashMap;

use super::breakpoint::Breakpoint;
use super::changes::Changes;
use super::feed::Feed;
use super::options::RunOptions;
use super::setup::{RunSetup, home};
use super::values::RunValues;
use crate::app::task::Task;
use tensorscope_core::job::{Cancelled, Job};
use tensorscope_core::model::{Model, NodeId, ValueId};
use tensorscope_core::tensor::{Tensor, alloc};
use tensorscope_engine::runtime::{self, Edit, Frame, NodeFailure, Observer, Operand, Patch, Request, Session, Visit};

/// Made by the first run, and kept for its packed weights and its state.
pub type SharedSession = Arc<Mutex<Option<Session>>>;

/// Everything that a run is asked to do.
pub struct RunConfig {
    pub model: Arc<Model>,
    pub setup: RunSetup,
    pub changes: Changes,
    /// Takes the place of the setup's fetches. If it lies within a called function, the run ends there.
    pub wanted: Option<ValueId>,
    pub options: RunOptions,
    /// The last run that finished, to tell which values come out otherwise now.
    pub earlier: Option<Arc<RunValues>>,
}

/// Where a run pauses. It can be changed while the run goes on.
pub struct Stops {
    pub breakpoints: BTreeMap<NodeId, Breakpoint>,
    /// While stepping: pause before the next node that lies no more than this many calls and loops deep.
    pub step_depth: Option<usize>,
}

pub struct RunOutcome {
    pub values: Arc<RunValues>,
    pub result: Result<()>,
    /// Pauses aside.
    pub elapsed: Duration,
    pub state_count: usize,
}

/// Where a run stands still.
#[derive(Clone)]
pub struct Pause {
    pub node: NodeId,
    pub frame: Frame,
    /// A condition on the node's output pauses after it, and all else before it.
    pub is_after: bool,
}

/// Dropping it stops the run, paused or not.
pub struct Execution {
    pub task: Task<RunOutcome>,
    pub pauses: Receiver<(Pause, Arc<RunValues>)>,
    pub wanted: Option<ValueId>,
    wake: Sender<()>,
    stops: Arc<Mutex<Stops>>,
}

impl Execution {
    pub fn start(ctx: &Context, session: SharedSession, config: RunConfig, stops: Stops) -> Execution {
        let stops = Arc::new(Mutex::new(stops));
        let (report, pauses) = channel();
        let (wake, woken) = channel();
        let channel = PauseChannel { ctx: ctx.clone(), stops: stops.clone(), report, woken };
        Execution {
            wanted: config.wanted,
            task: Task::spawn(ctx, move |job| execute(&session, &config, channel, job)),
            pauses,
            wake,
            stops,
        }
    }

    pub fn stops(&self) -> MutexGuard<'_, Stops> {
        lock(&self.stops)
    }

    /// Ends one pause.
    pub fn resume(&self) {
        // The run may have ended already.
        let _ = self.wake.send(());
    }
}

fn lock<T>(shared: &Mutex<T>) -> MutexGuard<'_, T> {
    shared.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The running thread's end of the controls.
struct PauseChannel {
    ctx: Context,
    stops: Arc<Mutex<Stops>>,
    report: Sender<(Pause, Arc<RunValues>)>,
    woken: Receiver<()>,
}

fn execute(shared: &SharedSession, config: &RunConfig, channel: PauseChannel, job: &Job) -> Result<RunOutcome> {
    let RunConfig { model, options, .. } = config;
    job.begin_stage("Preparing the feeds");
    let Prepared { request, patch, node_count } = alloc::with_allowance(options.memory_limit, || prepare(config))?;
    // Taken out for the run, so that a panic cannot leave a half-changed session behind.
    let kept = lock(shared).take().filter(|session| options.agree_with(session.settings()));
    let mut session = kept.map_or_else(|| Session::new(model.clone(), options.settings()), Ok)?;
    session.set_patch(&patch);
    if !options.keep_state {
        session.reset_state();
    }
    let mut observer = DebugObserver {
        config,
        channel,
        job,
        values: RunValues::new(model, request.clone(), patch, *options, session.state_count() > 0),
        executions: FxHashMap::default(),
        node_count,
        done: 0,
        paused: Duration::ZERO,
        arrived: false,
    };

    job.begin_stage("Running");
    let start = Instant::now();
    let fetched = session.run_observed(&request, job, &mut observer);
    let DebugObserver { mut values, paused, arrived, .. } = observer;
    let elapsed = start.elapsed().saturating_sub(paused);
    let state_count = session.state_count();
    values.messages = session.messages().clone();
    *lock(shared) = Some(session);

    let at_hand: Vec<(ValueId, Tensor)> = match &fetched {
        Ok(tensors) => request.fetches.iter().copied().zip(tensors.iter().cloned()).collect(),
        Err(error) => error.downcast_ref::<NodeFailure>().map(|failure| failure.inputs.clone()).unwrap_or_default(),
    };
    values.held.extend(at_hand.into_iter().map(|(value, tensor)| (model.unwrapped_value(value), tensor)));
    let result = if arrived { model.ensure_unchanged() } else { fetched.map(drop) };
    if result.is_ok()
        && let Some(earlier) = &config.earlier
    {
        values.compare_with(model, earlier);
    }
    Ok(RunOutcome { values: Arc::new(values), result, elapsed, state_count })
}

struct Prepared {
    request: Request,
    patch: Patch,
    /// How many nodes will run, calls and loops aside.
    node_count: usize,
}

/// Builds the feeds and the patch. A feed that cannot be built matters only if it is read.
fn prepare(config: &RunConfig) -> Result<Prepared> {
    let RunConfig { model, setup, changes, .. } = config;
    let graph = setup.entry.graph;
    let fetches = match config.wanted {
        Some(value) if home(model, value) == graph => vec![value],
        _ => setup.fetches.clone(),
    };
    let mut feeds = Vec::new();
    let mut patch = if config.options.in_half { Patch::half_precision(model) } else { Patch::default() };
    for ((node, key), attr) in &changes.attributes {
        patch.edits.push(Edit::Attribute { node: *node, key: key.clone(), attr: attr.clone() });
    }
    for (&value, changed) in &changes.values {
        if model[model.unwrapped_value(value)].constant().is_some() && setup.feed(value).is_none() {
            patch.edits.push(Edit::Constant { value, tensor: changed.result.load()? });
        } else if home(model, value) == graph {
            feeds.push((value, changed.result.load()?));
        }
    }
    let mut failures = Vec::new();
    for feed in setup.feeds.iter().filter(|feed| !changes.values.contains_key(&feed.value)) {
        match feed.build(model) {
            Ok(tensor) => feeds.push((feed.value, tensor)),
            Err(error) if model[graph].inputs.contains(&feed.value) => failures.push((feed.value, error)),
            Err(error) => return Err(error),
        }
    }
    let fed: Vec<ValueId> = feeds.iter().map(|(value, _)| *value).collect();
    let needs = runtime::needs(model, graph, &fed, &fetches)?;
    if let Some((_, error)) = failures.into_iter().find(|(value, _)| needs.unfed.contains(value)) {
        return Err(error);
    }
    for &value in &needs.unfed {
        feeds.push((value, Feed::new(model, value).build(model)?));
    }
    Ok(Prepared { request: Request { graph, feeds, fetches }, patch, node_count: needs.nodes.len() })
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
    /// Of every node, since a breakpoint with a count may be set at any time.
    executions: FxHashMap<NodeId, u64>,
    node_count: usize,
    done: usize,
    paused: Duration,
    arrived: bool,
}

impl DebugObserver<'_> {
    fn pause(&mut self, visit: &Visit, is_after: bool) -> Result<()> {
        let PauseChannel { ctx, report, woken, .. } = &self.channel;
        let start = Instant::now();
        let pause = Pause { node: visit.node, frame: visit.frame.clone(), is_after };
        let mut values = self.values.clone();
        values.paused_in = Some(visit.frame.clone());
        report.send((pause, Arc::new(values))).map_err(|_| Cancelled)?;
        ctx.request_repaint();
        woken.recv().map_err(|_| Cancelled)?;
        self.paused += start.elapsed();
        Ok(())
    }
}

impl Observer for DebugObserver<'_> {
    fn enter(&mut self, frame: &Frame, arguments: &[Operand]) -> Result<()> {
        for Operand { value, tensor, .. } in arguments {
            self.values.held.insert(*value, tensor.clone());
            self.values.note(frame, *value, tensor);
        }
        Ok(())
    }

    /// A model may have thousands of calls, whose arguments would outgrow the budget. Those of loops stay.
    fn leave(&mut self, frame: &Frame, _: &[Tensor]) -> Result<()> {
        if let Some(entered) = frame.entered().filter(|entered| entered.iteration.is_none()) {
            for argument in &self.config.model[entered.graph].inputs {
                self.values.held.remove(argument);
            }
        }
        Ok(())
    }

    fn before(&mut self, visit: &Visit) -> Result<()> {
        let count = self.executions.entry(visit.node).or_default();
        *count += 1;
        let stops = lock(&self.channel.stops);
        let steps = stops.step_depth.is_some_and(|depth| visit.frame.depth() <= depth);
        let breakpoint = stops.breakpoints.get(&visit.node);
        let breaks = breakpoint.is_some_and(|breakpoint| breakpoint.pauses_before(*count, visit.frame.iteration()));
        drop(stops);
        if breaks || (steps && computes(&self.config.model, visit.node)) {
            self.pause(visit, false)?;
        }
        Ok(self.job.check()?)
    }

    fn after(&mut self, visit: &Visit, outputs: &[(ValueId, Tensor)], elapsed: Duration) -> Result<()> {
        let model = &self.config.model;
        for (value, tensor) in outputs {
            self.values.note(visit.frame, *value, tensor);
        }
        self.values.recorder.after(visit, outputs, elapsed)?;
        if let Some(wanted) = self.config.wanted
            && !self.values.request.fetches.contains(&wanted)
            && let Some((value, tensor)) = outputs.iter().find(|(value, _)| *value == model.unwrapped_value(wanted))
        {
            self.values.held.insert(*value, tensor.clone());
            self.arrived = true;
            return Err(Cancelled.into());
        }
        // A copy, so that the window does not wait for the lock while a large output is measured.
        let breakpoint = lock(&self.channel.stops).breakpoints.get(&visit.node).cloned();
        if let Some(breakpoint) = breakpoint
            && breakpoint.pauses_after(model, outputs, self.job)?
        {
            self.pause(visit, true)?;
        }
        self.done += 1;
        // Loops and calls run more nodes than were counted, and then the end is unknown.
        Ok(self.job.advance(if self.done > self.node_count { 0 } else { self.done }, self.node_count)?)
    }
}
