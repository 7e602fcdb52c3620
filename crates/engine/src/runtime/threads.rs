//! The threads on which sessions run.

use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Context, Result};
use rayon::{ThreadPool, ThreadPoolBuilder};
use tensorscope_core::job::Job;
use tensorscope_core::tensor::alloc::Allowance;

use super::Settings;

/// Room for the deepest calls that the machine allows.
const STACK_BYTES: usize = 32 << 20;

/// They allocate under one budget, and work for one job at a time. Clones are the same threads.
#[derive(Clone)]
pub struct Threads {
    pool: Arc<ThreadPool>,
    job: Arc<Mutex<Job>>,
}

impl Threads {
    pub fn start(settings: &Settings) -> Result<Threads> {
        let allowance = Allowance::new(settings.memory.clone());
        let pool = ThreadPoolBuilder::new().num_threads(settings.threads).stack_size(STACK_BYTES);
        let pool = pool.start_handler(move |_| allowance.adopt()).build().context("the threads cannot be started")?;
        Ok(Threads { pool: Arc::new(pool), job: Arc::default() })
    }

    /// Called from one of these threads, it stays on that thread.
    pub fn run<T: Send>(&self, job: &Job, work: impl FnOnce() -> T + Send) -> T {
        let last = std::mem::replace(&mut *self.job.lock().unwrap_or_else(PoisonError::into_inner), job.clone());
        if !last.is(job) {
            self.pool.broadcast(|_| job.adopt());
        }
        self.pool.install(work)
    }
}
