//! Plain functions on tensors, one for each shape of work. They know no file format and no vocabulary.

pub mod array;
pub mod distance;
pub mod half;
pub mod image;
pub mod linalg;
pub mod math;
pub mod nn;
pub mod quantized;
pub mod recurrent;
pub mod simd;
pub mod text;
pub mod window;
