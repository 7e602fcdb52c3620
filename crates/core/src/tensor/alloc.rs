//! Allocation from sizes that a file or a computation claims: checked first, and refused rather than aborted.

use std::cell::{Cell, RefCell};
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::{Result, anyhow, ensure};

/// The most that one allocation may take unless a run sets its own limit.
pub const DEFAULT_LIMIT: usize = (u32::MAX as usize).saturating_add(1);

/// TensorFlow's own limit. Some operators double a rank, so a short chain of them would fill the memory with shapes.
pub const HIGHEST_RANK: usize = 254;

/// A memory limit, and how much of it is taken by what outlives an operation: packed weights, kept values, traces.
/// Clones share the account.
#[derive(Clone, Debug)]
pub struct Budget {
    limit: usize,
    charged: Arc<AtomicUsize>,
}

/// Memory that counts against a budget until this is dropped.
#[derive(Debug)]
pub struct Charge {
    budget: Budget,
    bytes: usize,
}

impl Default for Budget {
    fn default() -> Budget {
        Budget::new(DEFAULT_LIMIT)
    }
}

impl Budget {
    pub fn new(limit: usize) -> Budget {
        Budget { limit, charged: Arc::default() }
    }

    pub fn limit(&self) -> usize {
        self.limit
    }

    pub fn charged(&self) -> usize {
        self.charged.load(Ordering::Relaxed)
    }

    pub fn left(&self) -> usize {
        self.limit.saturating_sub(self.charged())
    }

    /// It cannot fail, since the memory is taken already. The next allocation finds less left.
    pub fn charge(&self, bytes: usize) -> Charge {
        self.charged.fetch_add(bytes, Ordering::Relaxed);
        Charge { budget: self.clone(), bytes }
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.budget.charged.fetch_sub(self.bytes, Ordering::Relaxed);
    }
}

/// What one allocation may take, before the budget's charges. The threads of one run share it.
#[derive(Clone)]
pub struct Allowance {
    bytes: Arc<AtomicUsize>,
    budget: Budget,
}

thread_local! {
    static ALLOWANCE: RefCell<Allowance> = RefCell::new(Allowance::new(Budget::default()));
    static HAS_ALLOCATED: Cell<bool> = const { Cell::new(false) };
}

impl Allowance {
    pub fn new(budget: Budget) -> Allowance {
        Allowance { bytes: Arc::new(AtomicUsize::new(budget.limit)), budget }
    }

    /// Makes this the allowance of the calling thread, from now on.
    pub fn adopt(&self) {
        ALLOWANCE.set(self.clone());
    }

    fn left(&self) -> usize {
        self.bytes.load(Ordering::Relaxed).saturating_sub(self.budget.charged())
    }
}

/// Charges the budget of the run that this thread works for.
pub fn charge(bytes: usize) -> Charge {
    ALLOWANCE.with_borrow(|allowance| allowance.budget.charge(bytes))
}

fn replace_allowance(bytes: usize) -> usize {
    ALLOWANCE.with_borrow(|allowance| allowance.bytes.swap(bytes, Ordering::Relaxed))
}

/// Runs `work` with each allocation limited to `bytes`, on this thread and on those that share its allowance.
pub fn with_allowance<R>(bytes: usize, work: impl FnOnce() -> R) -> R {
    struct Restore(usize);
    impl Drop for Restore {
        fn drop(&mut self) {
            replace_allowance(self.0);
        }
    }
    let _restore = Restore(replace_allowance(bytes));
    work()
}

/// The error of an allocation that the memory limit does not allow.
#[derive(Debug)]
pub struct OverLimit {
    count: usize,
    item_size: usize,
    allowed: usize,
}

impl fmt::Display for OverLimit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let plural = if self.count == 1 { "" } else { "s" };
        let needed = format_bytes(self.count as f64 * self.item_size as f64);
        let allowed = format_bytes(self.allowed as f64);
        write!(f, "{} element{plural} would take {needed}, and the memory limit leaves {allowed}", self.count)
    }
}

impl std::error::Error for OverLimit {}

/// The number of elements of a shape. An empty shape must not overflow either, so that strides never do.
pub fn element_count(shape: &[usize]) -> Result<usize> {
    ensure!(shape.len() <= HIGHEST_RANK, "a tensor has at most {HIGHEST_RANK} axes, not {}", shape.len());
    let bound = shape.iter().try_fold(1isize, |count, &size| count.checked_mul(size.max(1).try_into().ok()?));
    ensure!(bound.is_some(), "the shape {shape:?} has too many elements");
    Ok(shape.iter().product())
}

/// The bytes that one allocation may take now.
pub fn left() -> usize {
    ALLOWANCE.with_borrow(Allowance::left)
}

/// Fails if `count` items of `item_size` bytes exceed the memory limit.
pub fn check(count: usize, item_size: usize) -> Result<()> {
    let allowed = left();
    if count.checked_mul(item_size).is_none_or(|bytes| bytes > allowed) {
        return Err(OverLimit { count, item_size, allowed }.into());
    }
    Ok(())
}

/// The result of `work`, and whether it allocated here. A tensor that was read without that lies in the file.
pub fn noting_allocation<R>(work: impl FnOnce() -> R) -> (R, bool) {
    HAS_ALLOCATED.set(false);
    let result = work();
    (result, HAS_ALLOCATED.get())
}

/// An empty vector with room for `count` items.
pub fn with_capacity<T>(count: usize) -> Result<Vec<T>> {
    check(count, size_of::<T>())?;
    HAS_ALLOCATED.set(true);
    let mut items = Vec::new();
    items
        .try_reserve_exact(count)
        .map_err(|_| anyhow!("out of memory for {}", format_bytes(count as f64 * size_of::<T>() as f64)))?;
    Ok(items)
}

/// One `value` for each element of `shape`.
pub fn filled<T: Clone>(shape: &[usize], value: T) -> Result<Vec<T>> {
    let count = element_count(shape)?;
    let mut items = with_capacity(count)?;
    items.resize(count, value);
    Ok(items)
}

pub fn collect<T>(items: impl ExactSizeIterator<Item = T>) -> Result<Vec<T>> {
    let mut collected = with_capacity(items.len())?;
    collected.extend(items);
    Ok(collected)
}

/// A size for people: `512 B`, `3.4 MiB`.
pub fn format_bytes(bytes: f64) -> String {
    const UNITS: [&str; 7] = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];
    let step = ((bytes.max(1.0).log2() / 10.0) as usize).min(UNITS.len() - 1);
    format!("{:.*} {}", usize::from(step > 0), bytes / 1024f64.powi(step as i32), UNITS[step])
}
