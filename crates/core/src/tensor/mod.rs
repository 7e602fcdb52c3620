//! Element types, shapes, quantization, storage, statistics and the text and file forms of tensors.
//!
//! This module knows nothing of graphs.

pub mod alloc;
mod cast;
mod constant;
mod dense;
pub mod difference;
mod dtype;
mod element;
pub mod export;
mod handle;
pub mod histogram;
pub mod json;
pub mod literal;
pub mod npy;
mod packed;
mod quantization;
pub mod slice;
pub mod small_float;
pub mod stats;
pub mod text;
mod value_type;
pub mod view;

pub use constant::{Constant, StorageKey};
pub use dense::{Dims, Rearrange, Tensor};
pub use dtype::DType;
pub(crate) use element::with_storage;
pub use element::{Complex32, Complex64, Element, bf16, f16};
pub use handle::{Handle, Object};
pub use quantization::{Granularity, Quantization, Scales};
pub use value_type::{Shape, TypeKind, ValueType};
pub use view::View;
