//! The MLIR readers. They decode what the file says, and feed it to one builder that gives it its meaning.

mod builder;
pub mod bytecode;
mod extent;
mod raw_elements;
pub mod text;

/// How deep regions may nest.
const DEEPEST_REGION: usize = 128;
/// How deep attributes may nest, also through aliases.
const DEEPEST_ATTRIBUTE: usize = 64;
