//! Adapters from each vocabulary's operators to the kernels.

pub mod stablehlo;
pub mod tf;
pub mod tflite;
