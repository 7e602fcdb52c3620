//! What resource and variant tensors point to. TensorFlow and TFLite operators share these.

mod table;
mod variable;

use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::{Context, Result};
pub use table::{Table, join};
pub use variable::{Reference, Variable, is_variable_tensor, read_through_reference};

use tensorscope_core::tensor::{Object, Tensor};

/// The object behind a handle tensor. `what` names its kind for the error.
pub fn object<'t, T: Object>(handle: &'t Tensor, what: &str) -> Result<&'t T> {
    let first = handle.handles()?.first().context("the handle is empty")?;
    first.get().with_context(|| format!("expected {what}, got {first}"))
}

/// Every change under these locks is one assignment or insertion, so a panic elsewhere leaves them usable.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
