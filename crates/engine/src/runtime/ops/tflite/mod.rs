//! The TFLite operators, from a flatbuffer or from the `tfl` dialect.
//!
//! Quantized results equal LiteRT's, in the run's set of kernels. `backend` says which implementation that is.

mod backend;
mod binary;
mod custom;
mod detection;
mod flow;
mod image;
mod integer_lstm;
mod layer_arithmetic;
mod layers;
mod loading;
mod lookup;
mod movement;
mod operands;
mod quantize;
mod random;
mod recurrent;
mod reduce;
#[cfg(test)]
mod tests;
mod text;
mod unary;
mod weights;

pub use loading::refusal;

use crate::runtime::OpTable;

pub const FAMILIES: &[OpTable] = &[
    binary::OPS,
    custom::OPS,
    detection::OPS,
    flow::OPS,
    image::OPS,
    layers::OPS,
    lookup::OPS,
    movement::OPS,
    quantize::OPS,
    random::OPS,
    recurrent::OPS,
    reduce::OPS,
    text::OPS,
    unary::OPS,
];
