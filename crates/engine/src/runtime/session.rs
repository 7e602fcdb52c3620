//! A model that is ready to run, with what it keeps between runs: state, plans and packed weights.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use rayon::{ThreadPool, ThreadPoolBuilder};

use super::initialize::initialize;
use super::machine::{Kept, Machine};
use super::plan::{Goal, Needs, Plan};
use super::{Observer, State};
use tensorscope_core::job::Job;
use tensorscope_core::model::{GraphId, Model, Node, NodeId, ValueId};
use tensorscope_core::tensor::{Shape, Tensor, ValueType, alloc};

/// Room for the deepest calls that the machine allows.
const STACK_BYTES: usize = 32 << 20;

#[derive(Clone, Debug)]
pub struct Settings {
    /// 0 for one thread a core.
    pub threads: usize,
    /// The bytes that the values of a run may take together.
    pub memory_limit: usize,
    /// The iterations after which a loop counts as endless. With none, only cancelling stops it.
    pub loop_limit: Option<u64>,
}

impl Default for Settings {
    fn default() -> Settings {
        Settings { threads: 0, memory_limit: alloc::DEFAULT_LIMIT, loop_limit: None }
    }
}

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
    pool: ThreadPool,
    kept: Kept,
    last_plan: Option<Arc<Plan>>,
    initialized_modules: Vec<u32>,
}

impl Session {
    pub fn new(model: Arc<Model>, settings: Settings) -> Result<Session> {
        let pool = ThreadPoolBuilder::new().num_threads(settings.threads).stack_size(STACK_BYTES).build();
        let pool = pool.context("the threads cannot be started")?;
        Ok(Session { kept: Kept::new(&model), model, settings, pool, last_plan: None, initialized_modules: Vec::new() })
    }

    pub fn model(&self) -> &Arc<Model> {
        &self.model
    }

    /// How many variables, tables and cell states carry over to the next run.
    pub fn state_count(&self) -> usize {
        self.kept.state.len()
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

    /// Runs one node, or a changed copy of it, from the file's own state. `inputs` has an entry for each operand.
    pub fn run_node(
        &mut self,
        id: NodeId,
        node: &Node,
        inputs: Vec<Option<Tensor>>,
        captures: Vec<(ValueId, Tensor)>,
        job: &Job,
    ) -> Result<Vec<Tensor>> {
        self.reset_state();
        let Session { model, settings, pool, kept, .. } = self;
        pool.install(|| {
            job.enter(|| Machine::new(model, settings, kept, job, None).run_node(id, node, inputs, captures))
        })
    }

    fn execute(&mut self, request: &Request, job: &Job, observer: Option<&mut dyn Observer>) -> Result<Vec<Tensor>> {
        for (value, tensor) in &request.feeds {
            check_feed(&self.model, *value, tensor)?;
        }
        let plan = self.plan(request)?;
        let module = self.model[request.graph].module;
        let must_initialize = !self.initialized_modules.contains(&module) && self.kept.touches_state(&plan);
        let Session { model, settings, pool, kept, initialized_modules, .. } = self;
        let results = pool.install(move || {
            job.enter(|| {
                if must_initialize {
                    let mut machine = Machine::new(model, settings, kept, job, None);
                    initialize(model, module, &mut machine).context("the model's initializer failed")?;
                    initialized_modules.push(module);
                }
                let feeds = request.feeds.iter().map(|(_, tensor)| tensor.clone()).collect();
                Machine::new(model, settings, kept, job, observer).run(&plan, feeds)
            })
        });
        self.model.ensure_unchanged()?;
        results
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

/// An inferred shape follows from the model's own inputs, which a feed further on is free to ignore.
fn check_feed(model: &Model, id: ValueId, tensor: &Tensor) -> Result<()> {
    let value = &model[id];
    let fits = value.ty.dtype.is_none_or(|dtype| dtype == tensor.dtype())
        && (value.ty.shape.accepts(tensor.shape()) || value.inferred);
    let given = ValueType::tensor(tensor.dtype(), Shape::fixed(tensor.shape()));
    ensure!(fits, "the feed for {:?} must be {}, but is {given}", value.name, value.ty);
    Ok(())
}
