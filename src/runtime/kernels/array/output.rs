//! Writing a result once, in order, without zeroing it first, and on several threads if it is large.

use std::mem::MaybeUninit;
use std::sync::{Mutex, PoisonError};

use anyhow::Result;
use rayon::prelude::*;

use crate::job::Job;
use crate::tensor::alloc;

/// The elements that an inner loop takes at once: its operands and its result stay in the first-level cache.
pub const BLOCK: usize = 1024;

/// About how many cheap operations make a task.
const TASK_COST: usize = 32 * BLOCK;

/// Fewer tasks than this are done before another thread would wake.
const LEAST_PARALLEL_TASKS: usize = 4;

/// Appends to one part of a result. Writing more than there is room for panics.
pub struct Writer<'a, T> {
    /// The first `written` are initialized.
    slots: &'a mut [MaybeUninit<T>],
    written: usize,
}

impl<T> Writer<'_, T> {
    pub fn remaining(&self) -> usize {
        self.slots.len() - self.written
    }

    /// Appends `items`, and lends them back for further work.
    #[inline(always)]
    pub fn extend(&mut self, items: impl ExactSizeIterator<Item = T>) -> &mut [T] {
        let slots = &mut self.slots[self.written..][..items.len()];
        let mut count = 0;
        for (slot, item) in slots.iter_mut().zip(items) {
            slot.write(item);
            count += 1;
        }
        self.written += count;
        // SAFETY: the loop has just written the first `count` slots.
        unsafe { slots[..count].assume_init_mut() }
    }

    #[inline(always)]
    pub fn push(&mut self, item: T) {
        self.slots[self.written].write(item);
        self.written += 1;
    }
}

impl<T: Clone> Writer<'_, T> {
    #[inline(always)]
    pub fn copy(&mut self, items: &[T]) -> &mut [T] {
        let copied = self.slots[self.written..][..items.len()].write_clone_of_slice(items);
        self.written += items.len();
        copied
    }

    #[inline(always)]
    pub fn repeat(&mut self, item: &T, count: usize) -> &mut [T] {
        let item = item.clone();
        self.extend((0..count).map(|_| item.clone()))
    }
}

/// Replaces the contents of `buffer` with the `count` items that `write` gives.
pub(super) fn refill<T>(buffer: &mut Vec<T>, count: usize, write: &mut dyn FnMut(&mut Writer<T>)) {
    buffer.clear();
    buffer.reserve(count);
    let mut writer = Writer { slots: &mut buffer.spare_capacity_mut()[..count], written: 0 };
    write(&mut writer);
    let written = writer.written;
    // SAFETY: a writer's first `written` slots are initialized.
    unsafe { buffer.set_len(written) };
}

/// Makes `count` items, each of which costs about `cost` cheap operations.
///
/// `write` is given the index of a part's first item, and must fill the part. Parts hold a whole number of `unit`s,
/// and their bounds do not depend on the number of threads.
pub fn build<T: Send>(
    count: usize,
    unit: usize,
    cost: usize,
    write: &(dyn Fn(usize, &mut Writer<T>) + Sync),
) -> Result<Vec<T>> {
    let mut items = alloc::with_capacity(count)?;
    let part_size = (TASK_COST / cost.max(1)).max(1).next_multiple_of(unit.max(1));
    let parts = Mutex::new(items.spare_capacity_mut()[..count].chunks_mut(part_size).enumerate());
    run_tasks(count.div_ceil(part_size), &|| {
        let next = parts.lock().unwrap_or_else(PoisonError::into_inner).next();
        if let Some((index, slots)) = next {
            let mut writer = Writer { slots, written: 0 };
            write(index * part_size, &mut writer);
            assert_eq!(writer.remaining(), 0, "a kernel left part of its result unwritten");
        }
    })?;
    // SAFETY: there was one task for each part, none was skipped, and each checked that its part is full.
    unsafe { items.set_len(count) };
    Ok(items)
}

/// Calls `task` `count` times, unless the job is cancelled. Not generic, so that rayon is compiled once.
fn run_tasks(count: usize, task: &(dyn Fn() + Sync)) -> Result<()> {
    if count == 1 {
        task();
        return Ok(());
    }
    let job = Job::current();
    let step = |_| job.check().map(|()| task());
    if count < LEAST_PARALLEL_TASKS || rayon::current_num_threads() == 1 {
        Ok((0..count).try_for_each(step)?)
    } else {
        Ok((0..count).into_par_iter().try_for_each(step)?)
    }
}
