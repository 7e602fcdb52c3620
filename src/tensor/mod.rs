//! Element types, shapes, quantization, storage, statistics and the text and file forms of tensors.
//!
//! This module knows nothing of graphs.

pub mod alloc;
mod cast;
mod constant;
mod dense;
mod dtype;
mod element;
mod handle;
pub mod json;
mod quantization;
pub mod small_float;
mod value_type;

pub use constant::Constant;
pub use dense::{Dims, Rearrange, Tensor};
pub use dtype::DType;
pub(crate) use element::with_storage;
pub use element::{Complex32, Complex64, Element, bf16, f16};
pub use handle::{Handle, Object};
pub use quantization::{Granularity, Quantization};
pub use value_type::{Shape, TypeKind, ValueType};
