//! Loops shared between threads, for work as short as a few microseconds.
//!
//! Waking a sleeping thread takes longer than a small layer does. So a thread that has work recruits helpers from
//! the current rayon pool, and they keep watching for its next loop until it has had none for a while. It never
//! waits for a helper to arrive: it takes the tasks from the front, and helpers take them from the back, which also
//! keeps the same rows of successive layers in the same core's cache.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64, AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use anyhow::Result;

use tensorscope_core::job::Job;

/// The cost, in operations on single elements, below which a loop stays on one thread.
const LEAST_SHARED_COST: usize = 20_000;
const LONGEST_WATCH: Duration = Duration::from_millis(1);
const SPINS_BEFORE_YIELDING: u32 = 256;

type Task<'a> = &'a (dyn Fn(usize) + Sync);

/// The tasks of one thread's current loop, which its helpers take from too.
#[derive(Default)]
struct TaskQueue {
    /// The tasks that nobody has taken: the first in the low half, the end in the high half.
    untaken: AtomicU64,
    /// Valid while any task is unfinished.
    task: AtomicPtr<Task<'static>>,
    finished_by_helpers: AtomicUsize,
    panicked: AtomicBool,
    helpers: AtomicUsize,
}

thread_local! {
    static QUEUE: Arc<TaskQueue> = Arc::default();
    static IN_TASK: Cell<bool> = const { Cell::new(false) };
}

impl TaskQueue {
    fn take_first(&self) -> Option<usize> {
        let (first, _) = self.shrink(|range| range + 1)?;
        Some(first)
    }

    fn take_last(&self) -> Option<usize> {
        let (_, end) = self.shrink(|range| range - (1 << 32))?;
        Some(end - 1)
    }

    /// Changes the range of untaken tasks unless it is empty, and gives its bounds from before.
    fn shrink(&self, change: fn(u64) -> u64) -> Option<(usize, usize)> {
        let before = self.untaken.fetch_update(Ordering::Acquire, Ordering::Relaxed, |range| {
            let (first, end) = bounds(range);
            (first < end).then(|| change(range))
        });
        before.ok().map(bounds)
    }

    fn perform(&self, task: Task, index: usize) {
        // A task that waits inside rayon may be handed a helper's work, and is still a task after it.
        let was_in_task = IN_TASK.replace(true);
        if catch_unwind(AssertUnwindSafe(|| task(index))).is_err() {
            self.panicked.store(true, Ordering::Relaxed);
        }
        IN_TASK.set(was_in_task);
    }

    fn help(&self) {
        let mut idle_since = None;
        let mut spins = 0;
        loop {
            if let Some(index) = self.take_last() {
                // SAFETY: `lead` stored the pointer before it offered this task, and waits until the task is counted.
                self.perform(unsafe { *self.task.load(Ordering::Relaxed) }, index);
                self.finished_by_helpers.fetch_add(1, Ordering::Release);
                idle_since = None;
                spins = 0;
            } else if pause(&mut spins) && idle_since.get_or_insert_with(Instant::now).elapsed() > LONGEST_WATCH {
                self.helpers.fetch_sub(1, Ordering::Relaxed);
                return;
            }
        }
    }

    fn lead(self: &Arc<Self>, count: u32, task: Task) {
        self.task.store((&raw const task).cast_mut().cast(), Ordering::Relaxed);
        self.finished_by_helpers.store(0, Ordering::Relaxed);
        self.untaken.store(u64::from(count) << 32, Ordering::Release);
        for _ in self.helpers.load(Ordering::Relaxed) + 1..threads().min(count as usize) {
            self.helpers.fetch_add(1, Ordering::Relaxed);
            let queue = self.clone();
            rayon::spawn(move || queue.help());
        }
        let mut left_to_helpers = count as usize;
        let mut spins = 0;
        while let Some(index) = self.take_first() {
            self.perform(task, index);
            left_to_helpers -= 1;
        }
        while self.finished_by_helpers.load(Ordering::Acquire) < left_to_helpers {
            pause(&mut spins);
        }
        assert!(!self.panicked.swap(false, Ordering::Relaxed), "a task of a parallel loop panicked");
    }
}

fn bounds(range: u64) -> (usize, usize) {
    (range as u32 as usize, (range >> 32) as usize)
}

/// Waits a moment. Now and then it lets other processes have the core, and says so.
fn pause(spins: &mut u32) -> bool {
    *spins = (*spins + 1) % SPINS_BEFORE_YIELDING;
    match *spins {
        0 => std::thread::yield_now(),
        _ => std::hint::spin_loop(),
    }
    *spins == 0
}

/// The number of threads that a loop started here may use.
pub fn threads() -> usize {
    if IN_TASK.get() { 1 } else { rayon::current_num_threads() }
}

/// Runs `task` for each index below `count`, and stops early if the job is cancelled.
/// `cost` estimates the whole loop, in operations on single elements. A loop inside a task is not shared.
pub fn for_each(count: usize, cost: usize, task: Task) -> Result<()> {
    let job = Job::current();
    match u32::try_from(count) {
        Ok(count @ 2..) if cost >= LEAST_SHARED_COST && threads() > 1 => QUEUE.with(|queue| {
            queue.lead(count, &|index| {
                if !job.is_cancelled() {
                    task(index);
                }
            });
        }),
        _ => {
            for index in 0..count {
                job.check()?;
                task(index);
            }
        }
    }
    Ok(job.check()?)
}

/// The start of a buffer whose parts several tasks write, no two the same part.
#[derive(Clone, Copy)]
pub struct Disjoint<T>(*mut T);

// SAFETY: the pointer is only handed out raw, so each write through it has its own proof.
unsafe impl<T: Send> Sync for Disjoint<T> {}

impl<T> Disjoint<T> {
    pub fn new(start: *mut T) -> Self {
        Disjoint(start)
    }

    #[inline(always)]
    pub fn at(&self, index: usize) -> *mut T {
        self.0.wrapping_add(index)
    }
}

/// Calls `task` with the start and the items of each chunk of `items`.
pub fn for_chunks<T: Send>(
    items: &mut [T],
    chunk_len: usize,
    cost: usize,
    task: &(dyn Fn(usize, &mut [T]) + Sync),
) -> Result<()> {
    let len = items.len();
    let chunk_len = chunk_len.max(1);
    let items = Disjoint(items.as_mut_ptr());
    for_each(len.div_ceil(chunk_len), cost, &|index| {
        let start = index * chunk_len;
        // SAFETY: the chunks lie within the borrowed slice and apart, and each index is given out once.
        task(start, unsafe { std::slice::from_raw_parts_mut(items.at(start), chunk_len.min(len - start)) });
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn on_threads<R: Send>(count: usize, work: impl FnOnce() -> R + Send) -> R {
        rayon::ThreadPoolBuilder::new().num_threads(count).build().unwrap().install(work)
    }

    #[test]
    fn every_task_runs_once_even_when_loops_nest() {
        on_threads(4, || {
            for count in 0..200 {
                let runs: Vec<AtomicUsize> = (0..count * 2).map(|_| AtomicUsize::new(0)).collect();
                let outer = |outer: usize| {
                    let inner = |inner: usize| _ = runs[outer * 2 + inner].fetch_add(1, Ordering::Relaxed);
                    for_each(2, usize::MAX, &inner).unwrap();
                };
                for_each(count, usize::MAX, &outer).unwrap();
                assert!(runs.iter().all(|runs| runs.load(Ordering::Relaxed) == 1), "{count} tasks");
            }
        });
    }

    #[test]
    fn a_task_stays_one_after_it_has_helped_another_loop() {
        let queue = TaskQueue::default();
        queue.perform(
            &|_| {
                queue.perform(&|_| {}, 0);
                assert!(IN_TASK.get());
            },
            0,
        );
        assert!(!queue.panicked.into_inner() && !IN_TASK.get());
    }

    #[test]
    fn cancelling_skips_the_remaining_tasks() {
        for threads in [1, 3] {
            let job = Job::default();
            let runs = AtomicUsize::new(0);
            let task = |_| {
                job.cancel();
                runs.fetch_add(1, Ordering::Relaxed);
            };
            assert!(on_threads(threads, || job.enter(|| for_each(1000, usize::MAX, &task))).is_err());
            assert!(runs.into_inner() <= threads);
        }
    }
}
