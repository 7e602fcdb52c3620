//! Progress and cancellation of long work. Below every other module; knows nothing of threads or windows.

use std::cell::RefCell;
use std::fmt;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

/// A handle shared by the code that does long work and whoever watches it.
#[derive(Clone, Default)]
pub struct Job(Arc<Shared>);

#[derive(Default)]
struct Shared {
    cancelled: AtomicBool,
    fraction_bits: AtomicU32,
    stage: Mutex<String>,
}

/// The error of work that stopped because it was asked to.
#[derive(Debug, Clone, Copy)]
pub struct Cancelled;

impl fmt::Display for Cancelled {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("cancelled")
    }
}

impl std::error::Error for Cancelled {}

thread_local! {
    static CURRENT: RefCell<Job> = RefCell::default();
}

impl Job {
    pub fn cancel(&self) {
        self.0.cancelled.store(true, Ordering::Relaxed);
    }

    pub fn is_cancelled(&self) -> bool {
        self.0.cancelled.load(Ordering::Relaxed)
    }

    pub fn check(&self) -> Result<(), Cancelled> {
        if self.is_cancelled() { Err(Cancelled) } else { Ok(()) }
    }

    /// Names the step that now begins, and sets its progress back to zero.
    pub fn begin_stage(&self, stage: impl Into<String>) {
        *self.0.stage.lock().unwrap_or_else(PoisonError::into_inner) = stage.into();
        self.0.fraction_bits.store(0, Ordering::Relaxed);
    }

    /// Reports the progress of the current stage, and fails if the job was cancelled.
    pub fn advance(&self, done: usize, total: usize) -> Result<(), Cancelled> {
        let fraction = (done as f32 / total.max(1) as f32).min(1.0);
        self.0.fraction_bits.store(fraction.to_bits(), Ordering::Relaxed);
        self.check()
    }

    pub fn stage(&self) -> String {
        self.0.stage.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    pub fn fraction(&self) -> f32 {
        f32::from_bits(self.0.fraction_bits.load(Ordering::Relaxed))
    }

    /// The job that this thread works for. Kernels poll it, so that their signatures stay about tensors.
    /// The workers of a run have it too; other threads do not inherit it.
    pub fn current() -> Job {
        CURRENT.with_borrow(Job::clone)
    }

    /// Makes this the calling thread's current job, from now on.
    pub fn adopt(&self) {
        CURRENT.set(self.clone());
    }

    /// Whether both are handles to one job.
    pub fn is(&self, other: &Job) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    /// Runs `work` with this as the thread's current job.
    pub fn enter<R>(&self, work: impl FnOnce() -> R) -> R {
        struct Restore(Job);
        impl Drop for Restore {
            fn drop(&mut self) {
                CURRENT.set(self.0.clone());
            }
        }
        let _restore = Restore(CURRENT.replace(self.clone()));
        work()
    }
}
