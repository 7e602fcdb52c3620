//! The activations of float cells.
//!
//! A dynamic-range cell quantizes its own output at each step, where a difference in the last bit can grow to a whole
//! level. So the two curves use the approximations that LiteRT's cells do, and not the general kernels.

use anyhow::Result;

use crate::math::{self, Unary};
use tensorscope_core::tensor::{Tensor, alloc};

#[derive(Clone, Copy, PartialEq, Debug)]
pub enum Activation {
    Identity,
    Clamp(f32, f32),
    Sigmoid,
    Tanh,
}

impl Activation {
    /// A limit of zero is none.
    pub fn clip(limit: f32) -> Activation {
        if limit > 0.0 { Activation::Clamp(-limit, limit) } else { Activation::Identity }
    }

    pub fn apply(self, input: Tensor) -> Result<Tensor> {
        let curved = match self {
            Activation::Identity => return Ok(input),
            Activation::Clamp(low, high) if input.dtype().is_float() => {
                return math::unary(Unary::Clamp(low, high), &input);
            }
            Activation::Clamp(low, high) => {
                let bound = |bound: f32| Tensor::scalar(bound).cast(input.dtype());
                return math::clamp(&input, &bound(low)?, &bound(high)?);
            }
            Activation::Sigmoid => alloc::collect(input.elements()?.iter().copied().map(sigmoid)),
            Activation::Tanh => alloc::collect(input.elements()?.iter().copied().map(tanh)),
        };
        Tensor::new(input.shape(), curved?)
    }
}

/// `e / (1 + e)`, where `e` is the square of a polynomial for `exp(x / 2)`.
fn sigmoid(x: f32) -> f32 {
    let half = 0.5 * x.clamp(-104.0, 16.635532);
    let exponent = (half * std::f32::consts::LOG2_E + 0.5).floor();
    let rest = (half - exponent * (355.0 / 512.0)) + exponent * 2.1219444e-4;
    let square = rest * rest;
    let series = rest * (square * 8.334713e-3 + 0.16666877) + (square * 4.1898668e-2 + 0.49999142);
    let root = (square * series + (rest + 1.0)) * f32::from_bits(((exponent as i32 + 127) as u32) << 23);
    root * root / (1.0 + root * root)
}

/// A ratio of polynomials, which reaches 1 at the clamp.
fn tanh(x: f32) -> f32 {
    let x = x.clamp(-7.9073896, 7.9073896);
    let square = x * x;
    let polynomial = |factors: &[f32]| factors.iter().fold(0.0, |sum, factor| sum * square + factor);
    let numerator = square * x * polynomial(&[1.3945536e-8, 2.1027336e-5, 3.5207567e-3, 0.13402161]) + x;
    numerator / polynomial(&[8.015777e-7, 3.3269514e-4, 2.5972545e-2, 0.46735483, 1.0])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_curves_are_accurate_and_pass_nan_on() {
        for x in (-2000..2000).map(|step| step as f32 / 97.0).chain([f32::INFINITY, f32::NEG_INFINITY]) {
            assert!((sigmoid(x) - 1.0 / (1.0 + (-x).exp())).abs() < 3e-7, "{x}");
            assert!((tanh(x) - x.tanh()).abs() < 5e-7, "{x}");
        }
        assert!(sigmoid(f32::NAN).is_nan() && tanh(f32::NAN).is_nan());
    }
}
