//! Functions of two quantized values.

use super::affine::low_bits;
use super::fixed_point::divide_by_power_of_two;
use super::{Affine, Backend, Multiplier, Pairwise};
use tensorscope_core::tensor::DType;

/// The scales of two operands and of their result, and the real bounds of a fused activation.
#[derive(Clone, Copy)]
pub struct Operands {
    pub left: Affine,
    pub right: Affine,
    pub output: Affine,
    pub bounds: (f32, f32),
    pub backend: Backend,
}

impl Operands {
    /// `function` takes and gives steps away from the zero points.
    fn pairwise(self, function: impl Fn(i32, i32) -> i32 + Copy + Send + Sync + 'static) -> Pairwise {
        let Operands { left, right, output, bounds, backend } = self;
        let (low, high) = output.bounds(bounds, backend);
        let on_stored = move |a: i32, b: i32| {
            let steps = function(a - left.zero_point, b - right.zero_point);
            steps.max(low - output.zero_point).min(high - output.zero_point) + output.zero_point
        };
        // XNNPACK's arithmetic is faster than a look into a table.
        if backend == Backend::Xnnpack {
            Pairwise::vectorized(output.dtype, on_stored)
        } else {
            Pairwise::new(output.dtype, on_stored)
        }
    }

    /// A scale that both operands fit, and the factors that take each there.
    fn common_scale(self) -> (f64, [Multiplier; 2]) {
        let common = 2.0 * f64::from(self.left.scale.max(self.right.scale));
        (common, [self.left, self.right].map(|side| Multiplier::new(f64::from(side.scale) / common)))
    }

    /// `left + sign × right`.
    pub fn sum(self, sign: i32) -> Pairwise {
        if self.backend == Backend::Xnnpack {
            // The greater of the two factors gets 21 bits.
            let factors = [self.left, self.right].map(|side| side.scale / self.output.scale);
            let bits = (20 - libm::ilogbf(factors[0].max(factors[1]))).clamp(1, 30);
            let [left, right] = factors.map(|factor| libm::scalbnf(factor, bits).round_ties_even() as i32);
            let right = sign * right;
            return self.pairwise(move |a, b| {
                a.wrapping_mul(left).wrapping_add(b.wrapping_mul(right)).wrapping_add(1 << (bits - 1)) >> bits
            });
        }
        // The operands are shifted up as far as their sum has room, so that rescaling them loses little.
        let bits = if self.left.dtype.size() == 2 { 15 } else { 20 };
        let (common, [left, right]) = self.common_scale();
        let output = Multiplier::new(common / f64::from(self.output.scale) / f64::from(1 << bits));
        self.pairwise(move |a, b| output.apply(left.apply(a << bits).wrapping_add(sign * right.apply(b << bits))))
    }

    /// As `sum`, by shifts alone, if the values have 16 bits and the scales are powers of two that allow it.
    pub fn add_by_shifts(self, sign: i32) -> Option<Pairwise> {
        if [self.left, self.right, self.output].iter().any(|side| side.dtype != DType::I16) {
            return None;
        }
        let left = self.output.exponent()? - self.left.exponent()?;
        let right = self.output.exponent()? - self.right.exponent()?;
        if left.min(right) != 0 {
            return None;
        }
        Some(self.pairwise(move |a, b| divide_by_power_of_two(a, left) + sign * divide_by_power_of_two(b, right)))
    }

    pub fn multiply(self) -> Pairwise {
        if self.backend == Backend::Xnnpack {
            let factor = self.left.scale * self.right.scale / self.output.scale;
            return self.pairwise(move |a, b| {
                let steps = (a.wrapping_mul(b) as f32 * factor).clamp(-256.0, 256.0);
                (low_bits(steps) as i16).into()
            });
        }
        let factor = Multiplier::ratio(&[self.left.scale, self.right.scale], self.output.scale);
        self.pairwise(move |a, b| factor.apply(a.wrapping_mul(b)))
    }

    /// The caller refuses a divisor of zero.
    pub fn divide(self) -> Pairwise {
        let factor =
            Multiplier::new(f64::from(self.left.scale) / (f64::from(self.right.scale) * f64::from(self.output.scale)));
        self.pairwise(move |a, b| {
            let dividend = a * b.signum();
            let inverse = Multiplier::reciprocal(b.abs(), 31);
            let headroom = (if dividend < 0 { !dividend } else { dividend }).leading_zeros() as i32 - 1;
            let quotient = Multiplier { shift: headroom, ..inverse }.apply(dividend);
            let factor = factor.shifted(inverse.shift - headroom);
            // A shift to the left would overflow, and the result is far out of range anyway.
            if factor.shift > 0 { quotient.signum() * i32::MAX } else { factor.apply(quotient) }
        })
    }

    pub fn squared_difference(self) -> Pairwise {
        // As in `sum`, but the square must have room.
        let bits = if self.left.dtype.size() == 2 { 0 } else { 7 };
        let (common, [left, right]) = self.common_scale();
        let output = Multiplier::new(common * common / f64::from(self.output.scale) / f64::from(1 << (2 * bits)));
        self.pairwise(move |a, b| output.apply((left.apply(a << bits) - right.apply(b << bits)).wrapping_pow(2)))
    }

    /// The right operand is the slope below zero.
    pub fn prelu(self) -> Pairwise {
        let [above, below] =
            [1.0, self.right.scale].map(|scale| Multiplier::ratio(&[self.left.scale, scale], self.output.scale));
        self.pairwise(move |x, slope| if x < 0 { below.apply(x.wrapping_mul(slope)) } else { above.apply(x) })
    }
}

/// Gives an `i8` that is -1, 0 or 1. The real values are compared to the nearest 256th.
pub fn order(left: Affine, right: Affine) -> Pairwise {
    let factors = [left, right].map(|side| Multiplier::new(side.scale));
    Pairwise::new(DType::I8, move |a, b| {
        factors[0].apply((a - left.zero_point) << 8).cmp(&factors[1].apply((b - right.zero_point) << 8)) as i32
    })
}
