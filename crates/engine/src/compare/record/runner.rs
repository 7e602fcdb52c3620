//! One model with its session, to run as a whole or a node at a time.

use std::cell::RefCell;
use std::sync::Arc;

use anyhow::Result;
use tensorscope_core::job::Job;
use tensorscope_core::model::{Content, Model, NodeId, ValueId};
use tensorscope_core::tensor::{Constant, DType, Tensor, ValueType};

use crate::compare::{Side, types};
use crate::runtime::{Observer, Operand, Patch, Request, Session, Settings};

pub struct Runner {
    pub side: Side,
    pub settings: Settings,
    pub job: Job,
    /// Everything runs under it.
    pub patch: Patch,
    session: RefCell<Session>,
}

impl Runner {
    pub fn new(side: &Side, settings: &Settings, job: &Job) -> Result<Runner> {
        let session = RefCell::new(Session::new(side.model.clone(), settings.clone())?);
        Ok(Runner {
            side: side.clone(),
            settings: settings.clone(),
            job: job.clone(),
            patch: Patch::default(),
            session,
        })
    }

    pub fn under(mut self, patch: &Patch) -> Runner {
        self.session.get_mut().set_patch(patch);
        Runner { patch: patch.clone(), ..self }
    }

    /// A runner of the same model, with the same ids, in which every narrow type is `f32`. None if it has none.
    pub fn in_real_numbers(&self) -> Result<Option<Runner>> {
        let model = self.model();
        if !model.values.iter().any(|value| types::is_narrow(&value.ty)) {
            return Ok(None);
        }
        let side = Side { model: Arc::new(widened(model)), entry: self.side.entry };
        Ok(Some(Runner::new(&side, &self.settings, &self.job)?.under(&self.patch)))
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

fn widened(model: &Model) -> Model {
    let mut real = Model::new(model.format);
    real.modules = model.modules.clone();
    real.graphs = model.graphs.clone();
    real.nodes = model.nodes.clone();
    real.values = model.values.clone();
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
