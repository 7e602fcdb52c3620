//! Vectors as plain arrays, which the compiler maps to NEON or SSE2. This is also the definition of each operation.

use super::{Simd, Vectorized};

#[derive(Clone, Copy)]
pub struct Portable<const N: usize>;

/// `a × b / 2^31` with halves rounded up, for a `b` that is not negative.
#[inline(always)]
pub fn mul_high_rounded(a: i32, b: i32) -> i32 {
    ((i64::from(a) * i64::from(b) + (1 << 30)) >> 31) as i32
}

/// `a / 2^bits` with halves rounded away from zero, for `bits` from 0 to 31.
#[inline(always)]
pub fn shift_right_rounded(a: i32, bits: i32) -> i32 {
    let magnitude = ((a.unsigned_abs() + (1u32 << bits >> 1)) >> bits) as i32;
    if a < 0 { magnitude.wrapping_neg() } else { magnitude }
}

#[inline(always)]
fn halves(pair: i32) -> [i16; 2] {
    [pair as i16, (pair >> 16) as i16]
}

#[inline(always)]
fn in_halves(a: i32, b: i32, operation: fn(i16, i16) -> i16) -> i32 {
    let a = halves(a);
    let b = halves(b);
    i32::from(operation(a[0], b[0]) as u16) | i32::from(operation(a[1], b[1])) << 16
}

#[inline(always)]
fn dot_pair(a: i32, b: i32) -> i32 {
    let a = halves(a);
    let b = halves(b);
    (i32::from(a[0]) * i32::from(b[0])).wrapping_add(i32::from(a[1]) * i32::from(b[1]))
}

#[inline(always)]
fn dot_bytes(unsigned: i32, signed: i32) -> i32 {
    let pairs = unsigned.to_le_bytes().into_iter().zip(signed.to_le_bytes());
    pairs.map(|(a, b)| i32::from(a) * i32::from(b as i8)).sum()
}

#[inline(always)]
fn byte_pairs(unsigned: i32, signed: i32) -> i32 {
    let unsigned = unsigned.to_le_bytes().map(i16::from);
    let signed = signed.to_le_bytes().map(|byte| i16::from(byte as i8));
    let [low, high] = [0, 2].map(|at| (unsigned[at] * signed[at]).saturating_add(unsigned[at + 1] * signed[at + 1]));
    i32::from(low as u16) | i32::from(high) << 16
}

/// The lowest `bits` of `byte`, with their sign.
#[inline(always)]
pub const fn extended(byte: u8, bits: usize) -> i8 {
    (byte << (8 - bits)) as i8 >> (8 - bits)
}

macro_rules! lanewise {
    ($($name:ident($($argument:ident: $type:ty),*) -> $result:ty = $lane:expr;)*) => {$(
        #[inline(always)]
        fn $name(self, $($argument: [$type; N]),*) -> [$result; N] {
            let mut result = [0 as $result; N];
            let mut index = 0;
            while index < N {
                $(let $argument = $argument[index];)*
                result[index] = $lane;
                index += 1;
            }
            result
        }
    )*};
}

impl<const N: usize> Simd for Portable<N> {
    const LANES: usize = N;
    type Floats = [f32; N];
    type Ints = [i32; N];
    type Bytes = [i8; N];

    #[inline(never)]
    fn enter<W: Vectorized>(self, work: W) -> W::Output {
        work.run(self)
    }

    #[inline(always)]
    fn splat(self, value: f32) -> [f32; N] {
        [value; N]
    }

    #[inline(always)]
    fn splat_i32(self, value: i32) -> [i32; N] {
        [value; N]
    }

    #[inline(always)]
    fn unzip(self, a: [i32; N], b: [i32; N]) -> [[i32; N]; 2] {
        let both = [a, b];
        [0, 1].map(|first| std::array::from_fn(|index| both.as_flattened()[first + 2 * index]))
    }

    #[inline(always)]
    fn extend_low_bits(self, mut a: [i32; N], bits: usize) -> [i32; N] {
        for byte in bytemuck::cast_slice_mut::<i32, u8>(&mut a) {
            *byte = extended(*byte, bits) as u8;
        }
        a
    }

    lanewise! {
        dot_byte_pairs(unsigned: i32, signed: i32) -> i32 = byte_pairs(unsigned, signed);
        add(a: f32, b: f32) -> f32 = a + b;
        sub(a: f32, b: f32) -> f32 = a - b;
        mul(a: f32, b: f32) -> f32 = a * b;
        // Without the instruction, a fused product is a slow library call.
        mul_add(a: f32, b: f32, c: f32) -> f32 = if cfg!(target_arch = "aarch64") { a.mul_add(b, c) } else { a * b + c };
        // MinGW's own `fmaf` rounds twice.
        fused_mul_add(a: f32, b: f32, c: f32) -> f32 = libm::fmaf(a, b, c);
        max(a: f32, b: f32) -> f32 = if a > b { a } else { b };
        min(a: f32, b: f32) -> f32 = if a < b { a } else { b };
        add_i32(a: i32, b: i32) -> i32 = a.wrapping_add(b);
        sub_i32(a: i32, b: i32) -> i32 = a.wrapping_sub(b);
        mul_i32(a: i32, b: i32) -> i32 = a.wrapping_mul(b);
        max_i32(a: i32, b: i32) -> i32 = a.max(b);
        min_i32(a: i32, b: i32) -> i32 = a.min(b);
        add_i16(a: i32, b: i32) -> i32 = in_halves(a, b, i16::wrapping_add);
        sub_i16(a: i32, b: i32) -> i32 = in_halves(a, b, i16::wrapping_sub);
        mul_i16(a: i32, b: i32) -> i32 = in_halves(a, b, i16::wrapping_mul);
        add_dot_pairs(sum: i32, a: i32, b: i32) -> i32 = sum.wrapping_add(dot_pair(a, b));
        add_dot_bytes(sum: i32, unsigned: i32, signed: i32) -> i32 = sum.wrapping_add(dot_bytes(unsigned, signed));
        and(a: i32, b: i32) -> i32 = a & b;
        shift_left(a: i32, bits: i32) -> i32 = a << bits;
        shift_right(a: i32, bits: i32) -> i32 = a >> bits;
        mul_high_rounded(a: i32, b: i32) -> i32 = mul_high_rounded(a, b);
        shift_right_rounded(a: i32, bits: i32, _half: i32) -> i32 = shift_right_rounded(a, bits);
        widen(byte: i8) -> f32 = byte.into();
        to_floats(a: i32) -> f32 = a as f32;
        bits_as_floats(a: i32) -> f32 = f32::from_bits(a as u32);
        round(a: f32) -> i32 = a.round_ties_even() as i32;
        low_bytes(a: i32) -> i8 = a as i8;
    }
}
