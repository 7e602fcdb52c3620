//! Arithmetic on quantized tensors, with the roundings of LiteRT's reference kernels.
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
pub use dynamic::{DynamicFilter, Range};
pub use fixed_point::Multiplier;
pub use interpolate::resize_bilinear;
pub use reduce::{l2_normalize, product, sum};
pub use softmax::Softmax;
pub use table::{Pairwise, Table};
