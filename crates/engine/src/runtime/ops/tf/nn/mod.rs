//! TensorFlow's neural-network and quantization operators.

mod audio;
mod convolution;
mod decoders;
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
use tensorscope_core::tensor::{DType, bf16, f16};

pub const FAMILIES: &[OpTable] = &[
    audio::OPS,
    convolution::OPS,
    decoders::OPS,
    fake_quant::OPS,
    losses::OPS,
    matmul::OPS,
    normalization::OPS,
    pooling::OPS,
    quantize::OPS,
    quantized::OPS,
    recurrent::OPS,
];

/// The least finite value, from which TensorFlow starts a maximum.
fn lowest(dtype: DType) -> f64 {
    match dtype {
        DType::F16 => f16::MIN.into(),
        DType::BF16 => bf16::MIN.into(),
        DType::F32 => f32::MIN.into(),
        _ => f64::MIN,
    }
}
