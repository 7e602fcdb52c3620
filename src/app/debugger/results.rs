//! What the last run left, made ready for the panes.

use std::cell::RefCell;
use std::sync::Arc;

use anyhow::{Context as _, Result};
use eframe::egui::Context;
use rustc_hash::FxHashMap;

use super::profile::RunProfile;
use super::values::RunValues;
use crate::app::task::{Background, Task, discard_any};
use tensorscope_core::job::Job;
use tensorscope_core::model::{Model, ValueId};
use tensorscope_core::tensor::{Constant, Tensor};

pub struct Results {
    model: Arc<Model>,
    pub values: Option<Arc<RunValues>>,
    /// The viewer knows a tensor by the identity of its `Constant`, so the same one is given while the value stands.
    constants: RefCell<FxHashMap<ValueId, Constant>>,
    /// A value that did not fit the budget.
    recomputed: Option<(ValueId, Tensor)>,
    recomputing: Option<Task<(ValueId, Tensor)>>,
    /// That of the last run stays until the next has one.
    pub profile: Background<RunProfile>,
}

impl Results {
    pub fn new(model: Arc<Model>) -> Results {
        Results {
            model,
            values: None,
            constants: RefCell::default(),
            recomputed: None,
            recomputing: None,
            profile: Background::default(),
        }
    }

    pub fn clear(&mut self, ctx: &Context) {
        discard_any(ctx, self.values.take());
        self.constants = RefCell::default();
        self.recomputed = None;
        self.recomputing = None;
    }

    pub fn set(&mut self, ctx: &Context, values: Arc<RunValues>) {
        self.clear(ctx);
        self.values = Some(values.clone());
        let model = self.model.clone();
        self.profile.start(ctx, move |job| RunProfile::of(&model, &values, job));
    }

    pub fn tensor(&self, value: ValueId) -> Option<&Tensor> {
        match &self.recomputed {
            Some((recomputed, tensor)) if *recomputed == value => Some(tensor),
            _ => self.values.as_ref()?.get(&self.model, value),
        }
    }

    pub fn constant(&self, value: ValueId) -> Option<Constant> {
        let tensor = self.tensor(value)?;
        Some(self.constants.borrow_mut().entry(value).or_insert_with(|| tensor.clone().into()).clone())
    }

    pub fn job(&self) -> Option<&Job> {
        self.recomputing.as_ref().map(Task::job)
    }

    /// Starts to compute `value` again if the last run made it. Says whether that is so.
    pub fn recompute(&mut self, ctx: &Context, value: ValueId) -> bool {
        let Some(values) = self.values.clone().filter(|values| values.executions(&self.model, value) > 0) else {
            return false;
        };
        let model = self.model.clone();
        self.recomputing = Some(Task::spawn(ctx, move |job| {
            let tensor = values
                .recompute(&model, value, job)
                .with_context(|| format!("{:?} was not kept, and cannot be recomputed", model.short_name(value)))?;
            Ok((value, tensor))
        }));
        true
    }

    /// Gives the value that has been computed again, or why it could not be.
    pub fn poll(&mut self, ctx: &Context) -> Option<Result<ValueId>> {
        self.profile.poll(ctx);
        let outcome = Task::take_finished(&mut self.recomputing)?;
        Some(outcome.map(|computed| self.recomputed.insert(computed).0))
    }
}
