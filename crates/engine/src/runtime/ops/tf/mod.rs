//! The TensorFlow operators.

mod array;
mod flow;
mod image;
pub mod math;
mod nn;
mod operands;
mod shapes;
#[cfg(test)]
mod testing;
mod text;

use crate::runtime::OpTable;

pub const FAMILIES: &[&[OpTable]] =
    &[array::FAMILIES, flow::FAMILIES, image::FAMILIES, math::FAMILIES, nn::FAMILIES, text::FAMILIES];
