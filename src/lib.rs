//! An inspector that draws, runs and compares TensorFlow, MLIR, tflite and ONNX models.
//!
//! This crate is an application. Its stable interface is the command line and its JSON.

// Without the window, what only the window calls is unused. The default build is the one that is checked for that.
#![cfg_attr(not(feature = "window"), allow(dead_code, unused_imports))]
// The tests count allocations and forbid system calls, which takes unsafe code.
#![cfg_attr(not(test), forbid(unsafe_code))]

#[cfg(feature = "window")]
mod app;
mod cli;
mod fonts;
mod layout;
mod report;
mod tables;

pub use cli::main;
