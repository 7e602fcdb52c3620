//! One model with its session, to run as a whole or a node at a time.

use std::cell::RefCell;
use std::sync::Arc;

use anyhow::Result;
use tensorscope_core::job::Job;
use tensorscope_core::model::{Content, Model, NodeId, ValueId};
use tensorscope_core::tensor::{Constant, DType, Tensor, ValueType};

use crate::compare::{Options, Side, types};
use crate::runtime::{Observer, Operand, Patch, Request, Session, Settings};

pub struct Runner {
    pub side: Side,
    pub settings: Settings,
    pub job: Job,
    pub in_half: bool,
    /// Everything runs under it.
    patch: Patch,
    session: RefCell<Session>,
}

impl Runner {
    pub fn new(side: &Side, settings: &Settings, job: &Job) -> Result<Runner> {
        let session = RefCell::new(Session::new(side.model.clone(), settings.clone())?);
        Ok(Runner {
            side: side.clone(),
            settings: settings.clone(),
            job: job.clone(),
            in_half: false,
            patch: Patch::default(),
            session,
        })
    }

    /// In the precision that the options ask for.
    pub fn of_converted(side: &Side, options: &Options, job: &Job) -> Result<Runner> {
        let mut runner = Runner::new(side, &options.settings, job)?;
        if options.in_half {
            runner.in_half = true;
            runner.patch = Patch::half_precision(&side.model);
            runner.session.get_mut().set_patch(&runner.patch);
        }
        Ok(runner)
    }

    /// A runner of the same model, with the same ids, that rounds nothing beyond `f32`. None if this one does not.
    pub fn in_real_numbers(&self) -> Result<Option<Runner>> {
        let model = self.model();
        if !self.in_half && !model.values.iter().any(|value| types::is_narrow(&value.ty)) {
            return Ok(None);
        }
        let side = Side { model: Arc::new(widened(model)), entry: self.side.entry };
        Runner::new(&side, &self.settings, &self.job).map(Some)
    }

    pub fn model(&self) -> &Model {
        &self.side.model
    }

    pub fn inputs(&self) -> Vec<ValueId> {
        self.model().entry_inputs(self.side.entry).into_iter().map(|(_, value)| value).collect()
    }

    pub fn outputs(&self) -> Vec<ValueId> {
        self.model().entry_outputs(self.side.entry).into_iter().map(|(_, value)| value).collect()
    }

    /// The outputs as real numbers, from the state that the file holds.
    pub fn run(&self, feeds: &[(ValueId, Tensor)]) -> Result<Vec<Tensor>> {
        let request = Request { graph: self.side.entry.graph, feeds: feeds.to_vec(), fetches: self.outputs() };
        let mut session = self.session.borrow_mut();
        session.reset_state();
        let results = session.run(&request, &self.job)?;
        let typed = results.iter().zip(&request.fetches);
        typed.map(|(result, &value)| types::to_real(result, &self.model()[value].ty)).collect()
    }

    pub fn run_observed(&self, request: &Request, observer: &mut dyn Observer) -> Result<Vec<Tensor>> {
        let mut session = self.session.borrow_mut();
        session.reset_state();
        session.run_observed(request, &self.job, observer)
    }

    pub fn run_node(
        &self,
        node: NodeId,
        operands: Vec<Option<Operand>>,
        captures: &[Operand],
        patch: Option<&Patch>,
    ) -> Result<Vec<Tensor>> {
        let mut session = self.session.borrow_mut();
        let Some(patch) = patch else { return session.run_node(node, operands, captures, &self.job) };
        session.set_patch(&self.patch.edits.iter().chain(&patch.edits).cloned().collect());
        let results = session.run_node(node, operands, captures, &self.job);
        session.set_patch(&self.patch);
        results
    }

    /// Frees the packed weights, which a later run makes again.
    pub fn release(&self) -> Result<()> {
        self.session.replace(Session::new(self.side.model.clone(), self.settings.clone())?);
        self.session.borrow_mut().set_patch(&self.patch);
        Ok(())
    }
}

/// The graphs under the same ids, with nothing else of the file, to make a variant of.
pub fn copy_of_graphs(model: &Model) -> Model {
    let mut copy = Model::new(model.format);
    copy.modules = model.modules.clone();
    copy.graphs = model.graphs.clone();
    copy.nodes = model.nodes.clone();
    copy.values = model.values.clone();
    copy
}

fn widened(model: &Model) -> Model {
    let mut real = copy_of_graphs(model);
    for value in real.values.iter_mut().filter(|value| types::is_narrow(&value.ty)) {
        let ty = value.ty.clone();
        value.ty = Arc::new(ValueType::tensor(DType::F32, ty.shape.clone()));
        if let Content::Constant(stored) | Content::Variable(stored) = &mut value.content {
            let original = stored.clone();
            *stored = Constant::lazy(DType::F32, stored.shape(), move || types::to_real(&original.read()?, &ty));
        }
    }
    real
}
