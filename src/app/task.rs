//! Work on a thread of its own, with progress and Cancel. The window is repainted when it ends.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Result, anyhow};
use eframe::egui::{Context, Id};

use tensorscope_core::job::{Cancelled, Job};

/// Room for the deepest nesting of regions and calls that the readers and the runtime accept.
const STACK_BYTES: usize = 64 << 20;

/// Dropping a task cancels it.
pub struct Task<T> {
    job: Job,
    outcome: Arc<Mutex<Option<Result<T>>>>,
}

impl<T: Send + 'static> Task<T> {
    /// Starts `work` with the task's job as the thread's current one. A panic becomes an error.
    pub fn spawn(ctx: &Context, work: impl FnOnce(&Job) -> Result<T> + Send + 'static) -> Task<T> {
        let task = Task { job: Job::default(), outcome: Arc::new(Mutex::new(None)) };
        let job = task.job.clone();
        let outcome = task.outcome.clone();
        let started = start_thread(
            ctx,
            Box::new(move || {
                let result = guarded(|| job.enter(|| work(&job)));
                *outcome.lock().unwrap_or_else(PoisonError::into_inner) = Some(result);
            }),
        );
        if let Err(error) = started {
            *task.outcome.lock().unwrap_or_else(PoisonError::into_inner) = Some(Err(error.into()));
        }
        task
    }

    pub fn job(&self) -> &Job {
        &self.job
    }

    /// The result, once, when the work has ended.
    pub fn poll(&self) -> Option<Result<T>> {
        self.outcome.lock().unwrap_or_else(PoisonError::into_inner).take()
    }

    /// Empties `slot` and gives the result, if its task has ended.
    pub fn take_finished(slot: &mut Option<Task<T>>) -> Option<Result<T>> {
        let result = slot.as_ref()?.poll()?;
        *slot = None;
        Some(result)
    }
}

impl<T> Drop for Task<T> {
    fn drop(&mut self) {
        self.job.cancel();
    }
}

/// A result that is computed again from time to time. The last one stays at hand meanwhile.
pub struct Background<T> {
    task: Option<Task<T>>,
    outcome: Option<Result<T>>,
}

impl<T> Default for Background<T> {
    fn default() -> Self {
        Background { task: None, outcome: None }
    }
}

impl<T: Send + 'static> Background<T> {
    /// Cancels the work in progress.
    pub fn start(&mut self, ctx: &Context, work: impl FnOnce(&Job) -> Result<T> + Send + 'static) {
        self.task = Some(Task::spawn(ctx, work));
    }

    pub fn was_started(&self) -> bool {
        self.task.is_some() || self.outcome.is_some()
    }

    /// Says whether a new outcome has arrived.
    pub fn poll(&mut self, ctx: &Context) -> bool {
        let Some(outcome) = Task::take_finished(&mut self.task) else { return false };
        discard_any(ctx, self.outcome.replace(outcome));
        true
    }

    pub fn value(&self) -> Option<&T> {
        self.outcome.as_ref()?.as_ref().ok()
    }

    pub fn error(&self) -> Option<&anyhow::Error> {
        self.outcome.as_ref()?.as_ref().err()
    }
}

/// Does `work` on this thread. A panic becomes an error.
pub fn guarded<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    let result = catch_unwind(AssertUnwindSafe(work));
    result.unwrap_or_else(|panic| Err(anyhow!("an internal error stopped the work: {}", panic_text(&*panic))))
}

/// As `discard`. No thread is started for nothing.
pub fn discard_any(ctx: &Context, value: Option<impl Send + 'static>) {
    if let Some(value) = value {
        discard(ctx, value);
    }
}

/// Drops `value` in the background, for freeing what belongs to a large model takes longer than a frame.
pub fn discard(ctx: &Context, value: impl Send + 'static) {
    // If no thread can be started, the value is dropped here.
    let _ = start_thread(ctx, Box::new(move || drop(value)));
}

/// Whether `error` only says that the work was asked to stop.
pub fn is_cancellation(error: &anyhow::Error) -> bool {
    error.chain().any(|cause| cause.is::<Cancelled>())
}

/// How many threads a window has started. Each holds a clone while it works, so that those can be counted too.
#[derive(Clone, Default)]
struct Presence(Arc<AtomicUsize>);

fn presence(ctx: &Context) -> Presence {
    ctx.data_mut(|data| data.get_temp_mut_or_default::<Presence>(Id::NULL).clone())
}

/// How many tasks of this window are still at work, cancelled ones included.
#[cfg(test)]
pub fn running(ctx: &Context) -> usize {
    Arc::strong_count(&presence(ctx).0) - 2
}

/// How many tasks this window has ever started. A quick one can come and go between two looks at `running`.
#[cfg(test)]
pub fn started(ctx: &Context) -> usize {
    presence(ctx).0.load(Ordering::Relaxed)
}

/// Returns when no task of this window is at work.
#[cfg(test)]
pub fn wait(ctx: &Context) {
    while running(ctx) > 0 {
        std::thread::sleep(std::time::Duration::from_millis(1));
    }
}

fn start_thread(ctx: &Context, work: Box<dyn FnOnce() + Send>) -> std::io::Result<()> {
    let Presence(present) = presence(ctx);
    let ctx = ctx.clone();
    present.fetch_add(1, Ordering::Relaxed);
    let thread = std::thread::Builder::new().name("task".to_owned()).stack_size(STACK_BYTES);
    let spawned = thread.spawn(move || {
        work();
        ctx.request_repaint();
        drop(present);
    });
    spawned.map(drop)
}

pub fn panic_text(panic: &(dyn Any + Send)) -> &str {
    let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
    text.unwrap_or("no reason was given")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_becomes_an_error() {
        let ctx = Context::default();
        let task = Task::<()>::spawn(&ctx, |_| panic!("index {} is out of range", 7));
        wait(&ctx);
        assert!(task.poll().unwrap().unwrap_err().to_string().contains("index 7 is out of range"));
    }

    #[test]
    fn dropping_a_task_stops_it() {
        let ctx = Context::default();
        let task = Task::<()>::spawn(&ctx, |_| {
            loop {
                Job::current().check()?;
            }
        });
        assert_eq!(running(&ctx), 1);
        drop(task);
        wait(&ctx);
    }
}
