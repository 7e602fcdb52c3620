//! The definition of each function on integers of any width.
//!
//! Operands come extended to `i64`, a `u64` as its bits, and the caller wraps the result into the narrow type.

use super::{Binary, Unary};
use tensorscope_core::tensor::DType;

#[derive(Clone, Copy)]
pub struct Width {
    bits: u32,
    signed: bool,
}

impl Width {
    pub fn of(dtype: DType) -> Width {
        Width { bits: dtype.bits() as u32, signed: dtype.is_signed_integer() }
    }

    /// The number that `x` stands for.
    fn value(self, x: i64) -> i128 {
        if self.signed { x.into() } else { (x as u64).into() }
    }

    fn is_negative(self, x: i64) -> bool {
        self.signed && x < 0
    }

    fn zero_extended(self, x: i64) -> u64 {
        x as u64 & u64::MAX >> (64 - self.bits)
    }

    fn sign_extended(self, x: i64) -> i64 {
        x << (64 - self.bits) >> (64 - self.bits)
    }

    /// A shift count that leaves some bit in place.
    fn count(self, count: i64) -> Option<u32> {
        u32::try_from(count).ok().filter(|&count| count < self.bits)
    }

    fn clamped_count(self, count: i64) -> u32 {
        self.value(count).clamp(0, i128::from(self.bits) - 1) as u32
    }

    /// Towards zero. Dividing by zero gives all ones, and the dividend as the remainder.
    fn divide(self, x: i64, y: i64) -> (i64, i64) {
        match (y, self.signed) {
            (0, _) => (-1, x),
            (_, true) => (x.wrapping_div(y), x.wrapping_rem(y)),
            (_, false) => ((x as u64 / y as u64) as i64, (x as u64 % y as u64) as i64),
        }
    }

    fn floor_divide(self, x: i64, y: i64) -> (i64, i64) {
        match self.divide(x, y) {
            (quotient, rest) if rest != 0 && self.is_negative(rest ^ y) => (quotient - 1, rest.wrapping_add(y)),
            exact => exact,
        }
    }
}

pub fn unary(function: Unary) -> Option<fn(i64, Width) -> i64> {
    use Unary::*;
    Some(match function {
        Abs => |x, width| width.value(x).abs() as i64,
        Neg => |x, _| x.wrapping_neg(),
        Sign => |x, width| width.value(x).signum() as i64,
        Square => |x, _| x.wrapping_mul(x),
        Floor | Ceil | Trunc | RoundEven | RoundAway | Conj | Real => |x, _| x,
        Relu => |x, width| width.value(x).max(0) as i64,
        Relu6 => |x, width| width.value(x).clamp(0, 6) as i64,
        Not => |x, _| !x,
        PopCount => |x, width| width.zero_extended(x).count_ones().into(),
        LeadingZeros => |x, width| (width.zero_extended(x).leading_zeros() - (64 - width.bits)).into(),
        _ => return None,
    })
}

pub fn binary(function: Binary) -> Option<fn(i64, i64, Width) -> i64> {
    use Binary::*;
    Some(match function {
        Add => |x, y, _| x.wrapping_add(y),
        Sub => |x, y, _| x.wrapping_sub(y),
        Mul => |x, y, _| x.wrapping_mul(y),
        Div | TotalDiv | TruncateDiv => |x, y, width| width.divide(x, y).0,
        Rem | TotalRem => |x, y, width| width.divide(x, y).1,
        FloorDiv => |x, y, width| width.floor_divide(x, y).0,
        FloorMod => |x, y, width| width.floor_divide(x, y).1,
        Pow | TotalPow => power,
        Max => |x, y, width| width.value(x).max(width.value(y)) as i64,
        Min => |x, y, width| width.value(x).min(width.value(y)) as i64,
        SquaredDifference => |x, y, _| x.wrapping_sub(y).wrapping_pow(2),
        And => |x, y, _| x & y,
        Or => |x, y, _| x | y,
        Xor => |x, y, _| x ^ y,
        ShiftLeft => |x, y, width| width.count(y).map_or(0, |count| x << count),
        ShiftRightArithmetic => |x, y, width| width.sign_extended(x) >> width.count(y).unwrap_or(63),
        ShiftRightLogical => |x, y, width| width.count(y).map_or(0, |count| (width.zero_extended(x) >> count) as i64),
        ShiftLeftClamped => |x, y, width| x << width.clamped_count(y),
        ShiftRightClamped => |x, y, width| (width.value(x) >> width.clamped_count(y)) as i64,
        _ => return None,
    })
}

fn power(base: i64, exponent: i64, width: Width) -> i64 {
    if width.is_negative(exponent) && base.unsigned_abs() != 1 {
        return 0;
    }
    let mut result = 1i64;
    for bit in (0..64 - exponent.leading_zeros()).rev() {
        result = result.wrapping_mul(result);
        if (exponent >> bit) & 1 != 0 {
            result = result.wrapping_mul(base);
        }
    }
    result
}
