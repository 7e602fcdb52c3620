//! Writing a result once, in order, without zeroing it first, and on several threads if it is large.

use std::mem::MaybeUninit;

use anyhow::Result;

use crate::simd::parallel;
use tensorscope_core::tensor::alloc;

/// The elements that an inner loop takes at once: its operands and its result stay in the first-level cache.
pub const BLOCK: usize = 1024;

/// About how many cheap operations make a task.
const TASK_COST: usize = 16 * BLOCK;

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
    let slots = &mut items.spare_capacity_mut()[..count];
    let write_part = |start: usize, slots: &mut [MaybeUninit<T>]| {
        let mut writer = Writer { slots, written: 0 };
        write(start, &mut writer);
        assert_eq!(writer.remaining(), 0, "a kernel left part of its result unwritten");
    };
    if (1..=part_size).contains(&count) {
        write_part(0, slots);
    } else {
        parallel::for_chunks(slots, part_size, count.saturating_mul(cost), &write_part)?;
    }
    // SAFETY: a skipped part is an error above, and every part has checked that it is full.
    unsafe { items.set_len(count) };
    Ok(items)
}
