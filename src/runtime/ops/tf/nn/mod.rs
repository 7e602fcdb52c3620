//! TensorFlow's neural-network and quantization operators.

mod audio;
mod convolution;
mod fake_quant;
mod fusion;
pub(super) mod layout;
mod losses;
mod matmul;
mod normalization;
mod pooling;
mod quantize;
mod quantized;
mod recurrent;
#[cfg(test)]
mod tests;

use crate::runtime::OpTable;

pub const FAMILIES: &[OpTable] = &[
    audio::OPS,
    convolution::OPS,
    fake_quant::OPS,
    losses::OPS,
    matmul::OPS,
    normalization::OPS,
    pooling::OPS,
    quantize::OPS,
    quantized::OPS,
    recurrent::OPS,
];
