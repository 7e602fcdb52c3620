//! Fixed-point numbers. A value with `k` integer bits in a word of `n` bits stands for `raw / 2^(n - 1 - k)`.

use crate::simd::{mul_high_rounded, shift_right_rounded};

/// The real factor `mantissa × 2^(shift - 31)`.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub struct Multiplier {
    pub mantissa: i32,
    pub shift: i32,
}

impl Multiplier {
    pub fn new(real: impl Into<f64>) -> Multiplier {
        let (fraction, shift) = libm::frexp(real.into());
        let (mantissa, shift) = match (fraction * 2f64.powi(31)).round() as i64 {
            0x8000_0000 => (1 << 30, shift + 1),
            mantissa => (mantissa as i32, shift),
        };
        match shift {
            ..-31 => Multiplier { mantissa: 0, shift: 0 },
            _ => Multiplier { mantissa, shift: shift.min(31) },
        }
    }

    /// The product of `scales` over `divisor`, taken in `f64`.
    pub fn ratio(scales: &[f32], divisor: f32) -> Multiplier {
        Multiplier::new(scales.iter().copied().map(f64::from).product::<f64>() / f64::from(divisor))
    }

    /// This factor times `2^bits`.
    pub fn shifted(self, bits: i32) -> Multiplier {
        Multiplier { shift: self.shift + bits, ..self }
    }

    /// Rounds twice: after the mantissa, and after a shift to the right.
    #[inline]
    pub fn apply(self, value: i32) -> i32 {
        divide_by_power_of_two(mul_high_rounded(value << self.shift.clamp(0, 31), self.mantissa), -self.shift)
    }

    /// As `apply`, but the second rounding takes halves up, as vector instructions do.
    #[inline]
    pub fn apply_upward(self, value: i32) -> i32 {
        let product = mul_high_rounded(value << self.shift.clamp(0, 31), self.mantissa);
        shift_right_upward(product.into(), (-self.shift).clamp(0, 62)) as i32
    }

    /// For 64-bit values. Rounds once, and takes only the high 16 bits of the mantissa.
    #[inline]
    pub fn apply_wide(self, value: i64) -> i32 {
        let mantissa = shift_right_upward(self.mantissa.into(), 16).min(0x7fff);
        let product = value.saturating_mul(mantissa);
        let scaled = match 15 - self.shift {
            bits @ 0.. => shift_right_upward(product, bits.min(62)),
            bits => product.saturating_mul(1 << -bits),
        };
        scaled.clamp(i32::MIN.into(), i32::MAX.into()) as i32
    }

    /// `1 / sqrt(value)`, by five steps of Newton's method.
    pub fn inverse_sqrt(value: i32) -> Multiplier {
        if value <= 1 {
            return Multiplier { mantissa: i32::MAX, shift: 0 };
        }
        // Whole pairs of bits bring the value between 2^27 and 2^29.
        let pairs = (value.leading_zeros() as i32 - 3).div_euclid(2);
        let normal = if pairs < 0 { value >> (-2 * pairs) } else { value << (2 * pairs) };
        let half = shift_right_rounded(normal >> 1, 1);
        let word = Word::LONG;
        let mut root = 1 << 28;
        for _ in 0..5 {
            let cube = word.shift_left(word.mul(word.mul(root, root), root), 6);
            root = word.shift_left(word.mul(3 << 27, root) - word.mul(half, cube), 3);
        }
        let root = word.mul(root, word.constant(std::f64::consts::FRAC_1_SQRT_2, 0));
        let shift = pairs - 11;
        Multiplier { mantissa: root << shift.max(0), shift: shift.min(0) }
    }

    /// `1 / value`, for a positive value with `integer_bits`.
    pub fn reciprocal(value: i32, integer_bits: i32) -> Multiplier {
        let headroom = value.max(1).leading_zeros();
        let mantissa = Word::LONG.one_over_one_plus((value << headroom) & i32::MAX);
        Multiplier { mantissa, shift: headroom as i32 - integer_bits }
    }
}

/// `value / 2^bits` with halves rounded up.
#[inline]
pub fn shift_right_upward(value: i64, bits: i32) -> i64 {
    value.saturating_add(1 << bits >> 1) >> bits
}

/// With halves rounded away from zero. A count of zero or less leaves the value alone.
#[inline]
pub fn divide_by_power_of_two(value: i32, bits: i32) -> i32 {
    if bits > 31 { 0 } else { shift_right_rounded(value, bits.max(0)) }
}

/// A word size. The same series serve both, and each step is rounded to the word.
#[derive(Clone, Copy)]
pub struct Word(i32);

impl Word {
    pub const SHORT: Word = Word(16);
    pub const LONG: Word = Word(32);

    /// What stands for 1 with no integer bit.
    fn greatest(self) -> i32 {
        i32::MAX >> (32 - self.0)
    }

    pub fn saturate(self, value: i64) -> i32 {
        value.clamp(-i64::from(self.greatest()) - 1, self.greatest().into()) as i32
    }

    fn constant(self, real: f64, integer_bits: i32) -> i32 {
        shift_right_rounded((real * f64::from(1u32 << (31 - integer_bits))).round() as i32, 32 - self.0)
    }

    /// The product has the integer bits of both factors.
    pub fn mul(self, a: i32, b: i32) -> i32 {
        self.saturate((i64::from(a) * i64::from(b) + (1 << (self.0 - 2))) >> (self.0 - 1))
    }

    pub fn shift_left(self, value: i32, bits: i32) -> i32 {
        self.saturate(i64::from(value) << bits.clamp(0, 31))
    }

    /// `exp(value)` for a value of zero or less: a series over the last quarter, and a factor for each higher bit.
    pub fn exp_of_negative(self, value: i32, integer_bits: i32) -> i32 {
        /// `exp(-2^k)` for `k` from -2 to 4.
        const FACTORS: [i32; 7] = [1672461947, 1302514674, 790015084, 290630308, 39332535, 720401, 242];
        const EXP_OF_MINUS_AN_EIGHTH: f64 = 0.8824969025845955;
        let quarter = 1 << (self.0 - 3 - integer_bits);
        if value == 0 {
            return self.greatest();
        }
        if i64::from(value) < -128 * i64::from(quarter) {
            return 0;
        }
        let within_quarter = (value & (quarter - 1)) - quarter;
        let x = self.shift_left(within_quarter, integer_bits) + (1 << (self.0 - 4));
        let square = self.mul(x, x);
        let high_terms = shift_right_rounded(self.mul(square, square), 2) + self.mul(square, x);
        let series = x + shift_right_rounded(self.mul(high_terms, self.constant(1.0 / 3.0, 0)) + square, 1);
        let centre = self.constant(EXP_OF_MINUS_AN_EIGHTH, 0);
        let start = self.saturate(i64::from(centre) + i64::from(self.mul(centre, series)));
        let quarters = (within_quarter - value) / quarter;
        let factors = FACTORS.into_iter().enumerate().filter(|(bit, _)| quarters >> bit & 1 == 1);
        factors.fold(start, |result, (_, factor)| self.mul(result, shift_right_rounded(factor, 32 - self.0)))
    }

    /// `2 / (1 + value)` with two integer bits, for a value between 0 and 1, by three steps of Newton's method.
    fn two_over_one_plus(self, value: i32) -> i32 {
        let half = ((i64::from(value) + i64::from(self.greatest()) + 1) / 2) as i32;
        let mut inverse = self.constant(48.0 / 17.0, 2) + self.mul(half, self.constant(-32.0 / 17.0, 2));
        for _ in 0..3 {
            let error = self.constant(1.0, 2) - self.mul(half, inverse);
            inverse += self.shift_left(self.mul(inverse, error), 2);
        }
        inverse
    }

    fn one_over_one_plus(self, value: i32) -> i32 {
        self.shift_left(self.two_over_one_plus(value), 1)
    }

    pub fn logistic(self, value: i32, integer_bits: i32) -> i32 {
        let upper = self.one_over_one_plus(self.exp_of_negative(-value.abs(), integer_bits));
        match value {
            0 => 1 << (self.0 - 2),
            1.. => upper,
            _ => self.greatest() - upper,
        }
    }

    pub fn tanh(self, value: i32, integer_bits: i32) -> i32 {
        let exp = self.exp_of_negative(-value.abs(), integer_bits + 1);
        self.shift_left(self.two_over_one_plus(exp) - self.constant(1.0, 2), 2) * value.signum()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn real(multiplier: Multiplier) -> f64 {
        f64::from(multiplier.mantissa) * 2f64.powi(multiplier.shift - 31)
    }

    #[test]
    fn multiplying_rounds_twice() {
        let cases = [(0.5, 3, 2), (0.5, -3, -1), (0.25, -6, -2), (0.25, 5, 2), (3.0, 7, 21), (1e-12, i32::MAX, 0)];
        for (factor, value, expected) in cases {
            assert_eq!(Multiplier::new(factor).apply(value), expected, "{value} × {factor}");
        }
    }

    #[test]
    fn series_agree_with_the_real_functions() {
        for raw in (-32768..32768).step_by(97) {
            let x = f64::from(raw) / 4096.0;
            assert!((f64::from(Word::SHORT.logistic(raw, 3)) - 32768.0 / (1.0 + (-x).exp())).abs() < 12.0, "{x}");
            assert!((f64::from(Word::SHORT.tanh(raw, 3)) - 32768.0 * x.tanh()).abs() < 20.0, "{x}");
            let exp = Word::LONG.exp_of_negative(-raw.abs() << 14, 5);
            assert!((f64::from(exp) / 2f64.powi(31) - (-x.abs()).exp()).abs() < 1e-6, "{x}");
        }
        for value in [2, 3, 1000, 1 << 27, (1 << 29) + 5, i32::MAX] {
            assert!((real(Multiplier::inverse_sqrt(value)) * f64::from(value).sqrt() - 1.0).abs() < 1e-5, "{value}");
            assert!((real(Multiplier::reciprocal(value, 31)) * f64::from(value) - 1.0).abs() < 1e-6, "{value}");
        }
    }
}
