//! Floats of eight bits or fewer, converted by their layout rather than one by one.

use super::DType;

/// What a format does with the encodings that IEEE 754 gives to infinity and NaN.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
enum Specials {
    Ieee,
    /// No infinity; only the all-ones magnitude is NaN.
    NanAllOnes,
    /// No infinity and no negative zero, whose encoding is the one NaN.
    NanForNegativeZero,
    /// Every encoding is a number, so overflow saturates.
    None,
    /// A bare exponent: no sign, no zero, and all ones is NaN.
    PowerOfTwo,
}

#[derive(Clone, Copy, Debug)]
pub struct SmallFloat {
    pub exponent_bits: u32,
    pub mantissa_bits: u32,
    pub bias: i32,
    specials: Specials,
}

impl SmallFloat {
    pub fn of(dtype: DType) -> Option<SmallFloat> {
        let (exponent_bits, mantissa_bits, bias, specials) = match dtype {
            DType::F8E4M3FN => (4, 3, 7, Specials::NanAllOnes),
            DType::F8E5M2 => (5, 2, 15, Specials::Ieee),
            DType::F8E4M3 => (4, 3, 7, Specials::Ieee),
            DType::F8E3M4 => (3, 4, 3, Specials::Ieee),
            DType::F8E4M3FNUZ => (4, 3, 8, Specials::NanForNegativeZero),
            DType::F8E5M2FNUZ => (5, 2, 16, Specials::NanForNegativeZero),
            DType::F8E4M3B11FNUZ => (4, 3, 11, Specials::NanForNegativeZero),
            DType::F8E8M0FNU => (8, 0, 127, Specials::PowerOfTwo),
            DType::F6E2M3FN => (2, 3, 1, Specials::None),
            DType::F6E3M2FN => (3, 2, 3, Specials::None),
            DType::F4E2M1FN => (2, 1, 1, Specials::None),
            _ => return None,
        };
        Some(SmallFloat { exponent_bits, mantissa_bits, bias, specials })
    }

    fn sign_bit(self) -> u32 {
        1 << (self.exponent_bits + self.mantissa_bits)
    }

    fn largest_finite(self) -> u32 {
        let all_ones = self.sign_bit() - 1;
        match self.specials {
            Specials::Ieee => all_ones - (1 << self.mantissa_bits),
            Specials::NanAllOnes | Specials::PowerOfTwo => all_ones - 1,
            Specials::NanForNegativeZero | Specials::None => all_ones,
        }
    }

    pub fn decode(self, bits: u8) -> f32 {
        let magnitude = u32::from(bits) & (self.sign_bit() - 1);
        let negative = u32::from(bits) & self.sign_bit() != 0;
        let exponent = magnitude >> self.mantissa_bits;
        let mantissa = magnitude & ((1 << self.mantissa_bits) - 1);
        let value = if magnitude > self.largest_finite() {
            if self.specials == Specials::Ieee && mantissa == 0 { f32::INFINITY } else { f32::NAN }
        } else if self.specials == Specials::NanForNegativeZero && negative && magnitude == 0 {
            f32::NAN
        } else if exponent == 0 && self.specials != Specials::PowerOfTwo {
            libm::ldexpf(mantissa as f32, 1 - self.bias - self.mantissa_bits as i32)
        } else {
            let significand = mantissa | 1 << self.mantissa_bits;
            libm::ldexpf(significand as f32, exponent as i32 - self.bias - self.mantissa_bits as i32)
        };
        if negative { -value } else { value }
    }

    /// Rounds to nearest, ties to even. Overflow gives infinity, else NaN, else the largest number.
    pub fn encode(self, value: f64) -> u8 {
        if self.specials == Specials::PowerOfTwo {
            return self.encode_power_of_two(value);
        }
        let sign = if value.is_sign_negative() { self.sign_bit() } else { 0 };
        let largest = self.largest_finite();
        let magnitude = if value.is_finite() { self.round_magnitude(value.abs()) } else { u32::MAX };
        let bits = match self.specials {
            Specials::NanForNegativeZero if magnitude == 0 => 0,
            _ if magnitude <= largest => sign | magnitude,
            Specials::NanForNegativeZero => self.sign_bit(),
            Specials::Ieee if value.is_nan() => sign | (largest + 1) | 1 << (self.mantissa_bits - 1),
            Specials::None if value.is_nan() => self.sign_bit(),
            Specials::None => sign | largest,
            _ => sign | (largest + 1),
        };
        bits as u8
    }

    /// The encoding that `value` would have if the exponent field had no upper bound.
    fn round_magnitude(self, value: f64) -> u32 {
        let least_exponent = 1 - self.bias;
        let exponent = if value == 0.0 { least_exponent } else { libm::ilogb(value).max(least_exponent) };
        let significand = libm::ldexp(value, self.mantissa_bits as i32 - exponent).round_ties_even() as u32;
        (((exponent - least_exponent) as u32) << self.mantissa_bits) + significand
    }

    fn encode_power_of_two(self, value: f64) -> u8 {
        if !value.is_finite() || value <= 0.0 {
            return u8::MAX;
        }
        let exponent = libm::ilogb(value);
        let rounded = exponent + i32::from(libm::ldexp(value, -exponent) >= 1.5);
        (rounded + self.bias).clamp(0, 255) as u8
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_number_survives_a_round_trip() {
        for &dtype in DType::ALL {
            let Some(format) = SmallFloat::of(dtype) else { continue };
            for bits in (0..1u32 << dtype.bits()).map(|bits| bits as u8) {
                let value = format.decode(bits);
                assert!(value.is_nan() || format.encode(value.into()) == bits, "{dtype} {bits:#x}");
            }
        }
    }

    #[test]
    fn rounding_and_overflow_follow_the_format() {
        let cases = [
            (DType::F8E4M3FN, 464.0, 448.0),
            (DType::F8E4M3FN, 1e6, f32::NAN),
            (DType::F8E4M3FN, 17.0, 16.0),
            (DType::F8E5M2, 1e6, f32::INFINITY),
            (DType::F8E4M3FNUZ, 240.0, 240.0),
            (DType::F4E2M1FN, -100.0, -6.0),
            (DType::F8E8M0FNU, 5.0, 4.0),
        ];
        for (dtype, value, expected) in cases {
            let format = SmallFloat::of(dtype).unwrap();
            let got = format.decode(format.encode(value));
            assert!(got == expected || got.is_nan() && expected.is_nan(), "{dtype} {value}: {got}");
        }
    }
}
