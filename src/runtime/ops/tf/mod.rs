//! The TensorFlow operators.

pub mod array;
pub mod flow;
pub mod image;
pub mod math;
pub mod nn;
pub mod text;

use crate::runtime::OpTable;

pub const FAMILIES: &[&[OpTable]] =
    &[array::FAMILIES, flow::FAMILIES, image::FAMILIES, math::FAMILIES, nn::FAMILIES, text::FAMILIES];
