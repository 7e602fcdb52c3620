//! ONNX's operators, with those of its `ai.onnx.ml` domain and ONNX Runtime's `com.microsoft`.
//!
//! Where a version only turns an attribute into an operand, or allows more, one definition serves all versions.

mod activation;
mod arithmetic;
mod attention;
mod boxes;
mod cast;
mod convolution;
mod elementwise;
mod features;
mod flow;
mod fused_attention;
mod generate;
mod indexing;
mod layout;
mod linear_attention;
mod losses;
mod matmul;
mod normalization;
mod operands;
mod pooling;
mod predictors;
mod qlinear;
mod quantize;
mod recurrent;
mod reduce;
mod reshape;
mod resize;
mod sampling;
mod sequence;
mod signal;
mod slicing;
mod text;
mod trees;
mod window;

use crate::runtime::OpTable;

pub const FAMILIES: &[OpTable] = &[
    activation::OPS,
    attention::OPS,
    boxes::OPS,
    cast::OPS,
    convolution::OPS,
    elementwise::OPS,
    features::OPS,
    flow::OPS,
    fused_attention::OPS,
    generate::OPS,
    indexing::OPS,
    layout::OPS,
    linear_attention::OPS,
    losses::OPS,
    matmul::OPS,
    normalization::OPS,
    pooling::OPS,
    predictors::OPS,
    qlinear::OPS,
    quantize::OPS,
    recurrent::OPS,
    reduce::OPS,
    reshape::OPS,
    resize::OPS,
    sampling::OPS,
    sequence::OPS,
    signal::OPS,
    slicing::OPS,
    text::OPS,
    trees::OPS,
];
