//! What every other crate stands on: tensors, the common model of a graph, TensorFlow's messages, and jobs.
//!
//! It knows nothing of files, execution or drawing.

#![forbid(unsafe_code)]

pub mod job;
pub mod model;
pub mod protobuf;
pub mod tensor;
pub mod testing;
