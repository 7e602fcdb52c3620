//! NEON with the dot product of bytes, which every ARM Mac has. A vector is two registers, since there are 32.

use std::arch::aarch64::*;
use std::arch::{asm, is_aarch64_feature_detected};

use super::{Simd, Vectorized};

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub struct Neon(());

impl Neon {
    pub fn detect() -> Option<Neon> {
        is_aarch64_feature_detected!("dotprod").then_some(Neon(()))
    }
}

/// Adds each four products of signed bytes to a lane of `sum`. Its intrinsic is not in stable Rust.
#[target_feature(enable = "dotprod")]
#[inline]
fn dot_signed_bytes(mut sum: int32x4_t, a: int8x16_t, b: int8x16_t) -> int32x4_t {
    // SAFETY: the function has the feature, and the instruction touches only these registers.
    unsafe {
        asm!("sdot {0:v}.4s, {1:v}.16b, {2:v}.16b", inout(vreg) sum, in(vreg) a, in(vreg) b, options(pure, nomem, nostack));
    }
    sum
}

/// An unsigned byte is a signed one less -128. The second product is the same for all rows, so it is made once.
#[target_feature(enable = "dotprod")]
#[inline]
fn dot_bytes(sum: int32x4_t, unsigned: int32x4_t, signed: int32x4_t) -> int32x4_t {
    let weights = vreinterpretq_s8_s32(signed);
    let least = vdupq_n_s8(i8::MIN);
    let offset = dot_signed_bytes(vdupq_n_s32(0), least, weights);
    dot_signed_bytes(vsubq_s32(sum, offset), veorq_s8(vreinterpretq_s8_s32(unsigned), least), weights)
}

#[target_feature(enable = "neon")]
#[inline]
fn dot_pairs(sum: int32x4_t, a: int16x8_t, b: int16x8_t) -> int32x4_t {
    vaddq_s32(sum, vpaddq_s32(vmull_s16(vget_low_s16(a), vget_low_s16(b)), vmull_high_s16(a, b)))
}

#[target_feature(enable = "neon")]
#[inline]
fn byte_pairs(unsigned: int16x8_t, signed: int16x8_t) -> int16x8_t {
    let low_byte = vdupq_n_s16(0xff);
    let evens = vmulq_s16(vandq_s16(unsigned, low_byte), vshrq_n_s16::<8>(vshlq_n_s16::<8>(signed)));
    let odds = vmulq_s16(vandq_s16(vshrq_n_s16::<8>(unsigned), low_byte), vshrq_n_s16::<8>(signed));
    vqaddq_s16(evens, odds)
}

/// NEON's own rounding takes halves up, so it is applied to the magnitudes.
#[target_feature(enable = "neon")]
#[inline]
fn shift_right_rounded(a: int32x4_t, bits: int32x4_t) -> int32x4_t {
    let magnitudes = vreinterpretq_s32_u32(vrshlq_u32(vreinterpretq_u32_s32(vabsq_s32(a)), vnegq_s32(bits)));
    vbslq_s32(vcltzq_s32(a), vnegq_s32(magnitudes), magnitudes)
}

#[target_feature(enable = "neon")]
#[inline]
fn extend_low_bits(a: int32x4_t, bits: usize) -> int32x4_t {
    let shift = vdupq_n_s8(8 - bits as i8);
    vreinterpretq_s32_s8(vshlq_s8(vshlq_s8(vreinterpretq_s8_s32(a), shift), vnegq_s8(shift)))
}

#[target_feature(enable = "neon")]
#[inline]
fn as_i16(a: int32x4_t) -> int16x8_t {
    vreinterpretq_s16_s32(a)
}

macro_rules! instructions {
    ($($name:ident($($argument:ident: $type:ty),*) -> $result:ty = $body:expr;)*) => {$(
        #[inline(always)]
        fn $name(self, $($argument: $type),*) -> $result {
            // SAFETY: `self` exists only where the features were detected, and no memory is touched.
            unsafe { $body }
        }
    )*};
}

/// Operations that are the same on each of a vector's two registers.
macro_rules! on_both_registers {
    ($($name:ident($($argument:ident: $type:ty),*) -> $result:ty = $body:expr;)*) => {
        instructions! {$(
            $name($($argument: [$type; 2]),*) -> [$result; 2] =
                [{ $(let $argument = $argument[0];)* $body }, { $(let $argument = $argument[1];)* $body }];
        )*}
    };
}

impl Simd for Neon {
    const LANES: usize = 8;
    type Floats = [float32x4_t; 2];
    type Ints = [int32x4_t; 2];
    type Bytes = int8x8_t;

    #[inline(always)]
    fn enter<W: Vectorized>(self, work: W) -> W::Output {
        #[target_feature(enable = "dotprod")]
        #[inline(never)]
        fn enter<W: Vectorized>(simd: Neon, work: W) -> W::Output {
            work.run(simd)
        }
        // SAFETY: `self` exists only where the features were detected.
        unsafe { enter(self, work) }
    }

    instructions! {
        splat(value: f32) -> Self::Floats = [vdupq_n_f32(value), vdupq_n_f32(value)];
        splat_i32(value: i32) -> Self::Ints = [vdupq_n_s32(value), vdupq_n_s32(value)];
        extend_low_bits(a: Self::Ints, bits: usize) -> Self::Ints =
            [extend_low_bits(a[0], bits), extend_low_bits(a[1], bits)];
        widen(bytes: int8x8_t) -> Self::Floats = {
            let wide = vmovl_s8(bytes);
            [vcvtq_f32_s32(vmovl_s16(vget_low_s16(wide))), vcvtq_f32_s32(vmovl_high_s16(wide))]
        };
        low_bytes(a: Self::Ints) -> int8x8_t = vmovn_s16(vuzp1q_s16(as_i16(a[0]), as_i16(a[1])));
        unzip(a: Self::Ints, b: Self::Ints) -> [Self::Ints; 2] =
            [[vuzp1q_s32(a[0], a[1]), vuzp1q_s32(b[0], b[1])], [vuzp2q_s32(a[0], a[1]), vuzp2q_s32(b[0], b[1])]];
    }

    on_both_registers! {
        add(a: float32x4_t, b: float32x4_t) -> float32x4_t = vaddq_f32(a, b);
        sub(a: float32x4_t, b: float32x4_t) -> float32x4_t = vsubq_f32(a, b);
        mul(a: float32x4_t, b: float32x4_t) -> float32x4_t = vmulq_f32(a, b);
        mul_add(a: float32x4_t, b: float32x4_t, c: float32x4_t) -> float32x4_t = vfmaq_f32(c, a, b);
        fused_mul_add(a: float32x4_t, b: float32x4_t, c: float32x4_t) -> float32x4_t = vfmaq_f32(c, a, b);
        max(a: float32x4_t, b: float32x4_t) -> float32x4_t = vbslq_f32(vcgtq_f32(a, b), a, b);
        min(a: float32x4_t, b: float32x4_t) -> float32x4_t = vbslq_f32(vcltq_f32(a, b), a, b);
        add_i32(a: int32x4_t, b: int32x4_t) -> int32x4_t = vaddq_s32(a, b);
        sub_i32(a: int32x4_t, b: int32x4_t) -> int32x4_t = vsubq_s32(a, b);
        mul_i32(a: int32x4_t, b: int32x4_t) -> int32x4_t = vmulq_s32(a, b);
        max_i32(a: int32x4_t, b: int32x4_t) -> int32x4_t = vmaxq_s32(a, b);
        min_i32(a: int32x4_t, b: int32x4_t) -> int32x4_t = vminq_s32(a, b);
        add_i16(a: int32x4_t, b: int32x4_t) -> int32x4_t = vreinterpretq_s32_s16(vaddq_s16(as_i16(a), as_i16(b)));
        sub_i16(a: int32x4_t, b: int32x4_t) -> int32x4_t = vreinterpretq_s32_s16(vsubq_s16(as_i16(a), as_i16(b)));
        mul_i16(a: int32x4_t, b: int32x4_t) -> int32x4_t = vreinterpretq_s32_s16(vmulq_s16(as_i16(a), as_i16(b)));
        add_dot_pairs(sum: int32x4_t, a: int32x4_t, b: int32x4_t) -> int32x4_t = dot_pairs(sum, as_i16(a), as_i16(b));
        add_dot_bytes(sum: int32x4_t, a: int32x4_t, b: int32x4_t) -> int32x4_t = dot_bytes(sum, a, b);
        dot_byte_pairs(a: int32x4_t, b: int32x4_t) -> int32x4_t = vreinterpretq_s32_s16(byte_pairs(as_i16(a), as_i16(b)));
        and(a: int32x4_t, b: int32x4_t) -> int32x4_t = vandq_s32(a, b);
        shift_left(a: int32x4_t, bits: int32x4_t) -> int32x4_t = vshlq_s32(a, bits);
        shift_right(a: int32x4_t, bits: int32x4_t) -> int32x4_t = vshlq_s32(a, vnegq_s32(bits));
        mul_high_rounded(a: int32x4_t, b: int32x4_t) -> int32x4_t = vqrdmulhq_s32(a, b);
        shift_right_rounded(a: int32x4_t, bits: int32x4_t, _half: int32x4_t) -> int32x4_t = shift_right_rounded(a, bits);
        to_floats(a: int32x4_t) -> float32x4_t = vcvtq_f32_s32(a);
        bits_as_floats(a: int32x4_t) -> float32x4_t = vreinterpretq_f32_s32(a);
        round(a: float32x4_t) -> int32x4_t = vcvtnq_s32_f32(a);
    }
}
