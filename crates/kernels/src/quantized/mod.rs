//! Arithmetic on quantized tensors, with the roundings of LiteRT's kernels.
//!
//! A function of one or two stored values is written once, plainly, and made fast by tabulating it.

pub mod activation;
mod affine;
pub mod arithmetic;
mod dynamic;
pub mod fixed_point;
mod interpolate;
mod reduce;
mod softmax;
mod table;

pub use affine::{Affine, fake_quantize};
pub use dynamic::{DynamicFilter, DynamicWeights, Range};
pub use fixed_point::Multiplier;
pub use interpolate::resize_bilinear;
pub use reduce::{l2_normalize, mean, product, sum};
pub use softmax::Softmax;
pub use table::{Pairwise, Table};

/// Which of LiteRT's three implementations of an operator a result follows, where they round differently.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Backend {
    Reference,
    /// The built-in kernels, as they are on x86-64.
    Optimized,
    /// As it is on x86-64. It takes floats and bytes only.
    Xnnpack,
}
