//! A result that is computed in the background, and again whenever what it depends on changes.

use std::sync::Arc;

use anyhow::Result;
use eframe::egui::Context;

use crate::app::task::{Task, guarded};
use tensorscope_core::job::Job;

/// Work on this many elements takes less time than starting a thread and drawing a frame without its result.
pub const FEW_ELEMENTS: usize = 1 << 14;

pub type Work<T> = Box<dyn FnOnce(&Job) -> Result<T> + Send>;

pub struct Derived<K, T> {
    key: Option<K>,
    task: Option<Task<T>>,
    outcome: Option<Result<Arc<T>, String>>,
}

impl<K, T> Default for Derived<K, T> {
    fn default() -> Self {
        Derived { key: None, task: None, outcome: None }
    }
}

impl<K: PartialEq, T: Send + 'static> Derived<K, T> {
    /// Starts the work if `key` is new, and gives the result for `key` once there is one. `cost` counts the elements
    /// that the work reads.
    pub fn update(&mut self, ctx: &Context, key: K, cost: usize, work: impl FnOnce() -> Work<T>) -> Option<Arc<T>> {
        let mut finished = None;
        if self.key.as_ref() != Some(&key) {
            self.key = Some(key);
            self.task = None;
            match cost {
                ..=FEW_ELEMENTS => finished = Some(guarded(|| work()(&Job::default()))),
                _ => self.task = Some(Task::spawn(ctx, work())),
            }
        }
        if let Some(result) = finished.or_else(|| Task::take_finished(&mut self.task)) {
            self.outcome = Some(result.map(Arc::new).map_err(|error| format!("{error:#}")));
        }
        if self.task.is_none() { self.latest() } else { None }
    }

    /// The last result, which may be for an earlier key.
    pub fn latest(&self) -> Option<Arc<T>> {
        self.outcome.as_ref()?.as_ref().ok().cloned()
    }

    pub fn error(&self) -> Option<&str> {
        match (&self.task, &self.outcome) {
            (None, Some(Err(message))) => Some(message),
            _ => None,
        }
    }

    pub fn job(&self) -> Option<&Job> {
        self.task.as_ref().map(Task::job)
    }
}
