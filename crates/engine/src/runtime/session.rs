//! A model that is ready to run, with what it keeps between runs: state, plans and packed weights.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use tensorscope_core::job::Job;
use tensorscope_core::model::{Format, GraphId, Model, NodeId, Origin, ValueId};
use tensorscope_core::tensor::{Shape, Tensor, ValueType};

use super::initialize::initialize;
use super::machine::{Kept, Machine, Store};
use super::patch::Changes;
use super::plan::{Goal, Needs, Plan};
use super::{Message, Messages, Observer, Operand, Patch, Settings, State, Threads, ops};

/// Only what lies between the feeds and the fetches is executed.
#[derive(Clone, Debug)]
pub struct Request {
    pub graph: GraphId,
    pub feeds: Vec<(ValueId, Tensor)>,
    pub fetches: Vec<ValueId>,
}

pub struct Session {
    model: Arc<Model>,
    settings: Settings,
    changes: Changes,
    threads: Threads,
    kept: Kept,
    last_plan: Option<Arc<Plan>>,
    initialized_modules: Vec<u32>,
}

impl Session {
    pub fn new(model: Arc<Model>, settings: Settings) -> Result<Session> {
        let threads = settings.shared_threads.clone().map_or_else(|| Threads::start(&settings), Ok)?;
        Ok(Session {
            kept: Kept::new(&model),
            model,
            settings,
            changes: Changes::default(),
            threads,
            last_plan: None,
            initialized_modules: Vec::new(),
        })
    }

    pub fn model(&self) -> &Arc<Model> {
        &self.model
    }

    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    /// The runs from now on happen under `patch`. What was kept for the nodes that it does not touch still serves.
    pub fn set_patch(&mut self, patch: &Patch) {
        self.changes = Changes::new(&self.model, patch);
        self.kept.from_patch = Store::default();
    }

    /// Those of the last run.
    pub fn messages(&self) -> &Messages {
        &self.kept.messages
    }

    /// How many variables, tables and cell states carry over to the next run.
    pub fn state_count(&self) -> usize {
        self.kept.state.count()
    }

    /// Puts all state back to what the file holds.
    pub fn reset_state(&mut self) {
        self.kept.state = State::default();
        self.initialized_modules.clear();
    }

    /// The fetched values, in order. If a node fails, the error holds a `NodeFailure`.
    pub fn run(&mut self, request: &Request, job: &Job) -> Result<Vec<Tensor>> {
        self.execute(request, job, None)
    }

    /// Like `run`, with the same results; `observer` sees each node and can pause or stop the run.
    pub fn run_observed(&mut self, request: &Request, job: &Job, observer: &mut dyn Observer) -> Result<Vec<Tensor>> {
        self.execute(request, job, Some(observer))
    }

    /// Runs one node from the file's own state. `operands` has an entry for each input that is no control token.
    pub fn run_node(
        &mut self,
        node: NodeId,
        operands: Vec<Option<Operand>>,
        captures: &[Operand],
        job: &Job,
    ) -> Result<Vec<Tensor>> {
        self.reset_state();
        let op = ops::definition(&self.model, node).context("the operator is not supported")?;
        let pure = self.kept.effects.is_pure(&self.model, node);
        let (outputs, _) =
            self.with_machine(job, |machine| machine.compute(node, op, pure, &mut operands.into(), captures))?;
        Ok(outputs.into_vec())
    }

    fn execute(&mut self, request: &Request, job: &Job, observer: Option<&mut dyn Observer>) -> Result<Vec<Tensor>> {
        for (value, tensor) in &request.feeds {
            check_feed(&self.model, *value, tensor)?;
        }
        let plan = self.plan(request)?;
        self.kept.messages = Messages::default();
        let model = self.model.clone();
        let resized = request.feeds.iter().find_map(|(value, tensor)| note_on_resizing(&model, *value, tensor));
        self.kept.messages.kept.extend(resized.clone());
        let module = model[request.graph].module;
        if plan.touches_state() && !self.initialized_modules.contains(&module) {
            let outcome = self.with_machine(job, |machine| initialize(&model, module, machine));
            model.ensure_unchanged()?;
            outcome.context("the model's initializer failed")?;
            self.initialized_modules.push(module);
        }
        let feeds = request.feeds.iter().map(|(_, tensor)| tensor.clone()).collect();
        let results = self.with_machine(job, |machine| {
            machine.observer = observer;
            machine.run(&plan, feeds)
        });
        model.ensure_unchanged()?;
        match resized {
            Some(Message { text, .. }) => results.context(text),
            None => results,
        }
    }

    fn with_machine<'o, T: Send>(&mut self, job: &Job, work: impl FnOnce(&mut Machine<'_, 'o>) -> T + Send) -> T {
        let Session { model, changes, settings, kept, threads, .. } = self;
        threads.run(job, || work(&mut Machine::new(model, changes, settings, kept, job)))
    }

    fn plan(&mut self, request: &Request) -> Result<Arc<Plan>> {
        let feeds: Vec<ValueId> = request.feeds.iter().map(|(value, _)| *value).collect();
        let fits = |goal: &Goal| goal.graph == request.graph && goal.feeds == feeds && goal.fetches == request.fetches;
        if let Some(plan) = self.last_plan.as_ref().filter(|plan| fits(&plan.goal)) {
            return Ok(plan.clone());
        }
        let goal = Goal::request(&self.model, request.graph, feeds, request.fetches.clone());
        let plan = Plan::new(&self.model, &self.kept.effects, goal)?;
        Needs::of(&self.model, &self.kept.effects, &plan)?.check(&self.model)?;
        Ok(self.last_plan.insert(Arc::new(plan)).clone())
    }
}

/// The shapes that a feed for `id` may have.
pub fn feedable_shape(model: &Model, id: ValueId) -> Shape {
    let value = &model[id];
    // An inferred shape follows from the model's own inputs, which a feed further on is free to ignore.
    if value.inferred {
        return Shape::UNRANKED;
    }
    match value.ty.shape.rank() {
        // LiteRT resizes an input on request, and the operators follow.
        Some(rank) if model.format == Format::Tflite && value.origin == Origin::Argument => {
            Shape::ranked(vec![None; rank])
        }
        _ => value.ty.shape.clone(),
    }
}

/// Another size may be meant, or may be a slip such as the wrong order of axes, so the run mentions it.
fn note_on_resizing(model: &Model, id: ValueId, tensor: &Tensor) -> Option<Message> {
    let value = &model[id];
    if value.inferred || value.ty.shape.accepts(tensor.shape()) {
        return None;
    }
    let text = format!(
        "the input {:?} is resized from [{}] to [{}]",
        model.short_name(id),
        value.ty.shape,
        Shape::fixed(tensor.shape())
    );
    Some(Message { node: *model.consumers(id).first()?, text })
}

fn check_feed(model: &Model, id: ValueId, tensor: &Tensor) -> Result<()> {
    let value = &model[id];
    let fits = value.ty.dtype.is_none_or(|dtype| dtype == tensor.dtype());
    let fits = fits && feedable_shape(model, id).accepts(tensor.shape());
    let given = ValueType::tensor(tensor.dtype(), Shape::fixed(tensor.shape()));
    ensure!(fits, "the feed for {:?} must be {}, but is {given}", model.short_name(id), value.ty);
    Ok(())
}
