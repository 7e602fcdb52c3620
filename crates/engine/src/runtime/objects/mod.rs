//! What resource and variant tensors point to. TensorFlow and TFLite operators share these.

mod dense_table;
mod table;
mod variable;

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::{Context, Result};
pub use dense_table::DenseTable;
pub use table::{Table, join};
pub use variable::{Reference, Variable, is_variable_tensor, read_through_reference};

use crate::runtime::{Call, StateKey};
use tensorscope_core::tensor::{Handle, Object, Tensor};

#[derive(Default)]
struct Counter(AtomicU64);

impl Object for Counter {
    fn describe(&self) -> String {
        format!("counter at {}", self.0.load(Ordering::Relaxed))
    }
}

/// Adds `amount` to a counter that belongs to the node, and gives its value before that.
pub fn advance_counter(call: &mut Call, amount: u64) -> Result<u64> {
    let key = StateKey::Node(call.id);
    let handle = call.state().object(key, || Ok(Handle::new(Counter::default())))?;
    let counter = handle.get::<Counter>().context("the node has state of another kind")?;
    Ok(counter.0.fetch_add(amount, Ordering::Relaxed))
}

/// The object behind a handle tensor. `what` names its kind for the error.
pub fn object<'t, T: Object>(handle: &'t Tensor, what: &str) -> Result<&'t T> {
    let first = handle.handles()?.first().context("the handle is empty")?;
    first.get().with_context(|| format!("expected {what}, got {first}"))
}

/// Every change under these locks is one assignment or insertion, so a panic elsewhere leaves them usable.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
