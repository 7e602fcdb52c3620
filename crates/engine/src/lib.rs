//! Computes with models: loads them, makes feeds, runs any part of a model, and compares two. It knows nothing of drawing.

#![forbid(unsafe_code)]

pub mod advice;
pub mod compare;
pub mod extract;
pub mod feeds;
#[cfg(test)]
mod format_tests;
mod load;
mod problems;
pub mod runtime;
pub mod testing;

pub use load::{ModelSource, load};
