//! AVX2 with FMA, and AVX-512.

use std::arch::x86_64::*;
use std::mem::transmute;

use super::{Simd, TileLoop, Vectorized, tile};

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub struct Avx2(());

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub struct Avx512(());

impl Avx2 {
    #[inline]
    pub fn detect() -> Option<Avx2> {
        (is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma")).then_some(Avx2(()))
    }

    #[inline]
    pub fn call<R>(self, work: impl FnOnce() -> R) -> R {
        #[target_feature(enable = "avx2,fma")]
        fn call<R>(work: impl FnOnce() -> R) -> R {
            work()
        }
        // SAFETY: `self` exists only where the features were detected.
        unsafe { call(work) }
    }
}

impl Avx512 {
    pub fn detect() -> Option<Avx512> {
        let features = [
            is_x86_feature_detected!("avx512f"),
            is_x86_feature_detected!("avx512bw"),
            is_x86_feature_detected!("avx512vl"),
        ];
        (features == [true; 3]).then_some(Avx512(()))
    }
}

macro_rules! instructions {
    ($simd:ty, $features:literal; $($name:ident($($argument:ident: $type:ty),*) -> $result:ty = $body:expr;)*) => {
        #[inline(always)]
        fn enter<W: Vectorized>(self, work: W) -> W::Output {
            #[target_feature(enable = $features)]
            #[inline(never)]
            fn enter<W: Vectorized>(simd: $simd, work: W) -> W::Output {
                work.run(simd)
            }
            // SAFETY: `self` exists only where the features were detected.
            unsafe { enter(self, work) }
        }
        $(
            #[inline(always)]
            fn $name(self, $($argument: $type),*) -> $result {
                // SAFETY: `self` exists only where the features were detected, and no memory is touched.
                unsafe { $body }
            }
        )*
    };
}

impl Simd for Avx2 {
    const LANES: usize = 8;
    type Floats = __m256;
    type Ints = __m256i;
    type Bytes = i64;

    #[inline(always)]
    unsafe fn tile_of_floats(self, work: &TileLoop<f32>) -> Option<[[__m256; 2]; 6]> {
        // SAFETY: `self` exists only where the features were detected; the rest is the caller's promise.
        Some(unsafe { tile::floats(work) })
    }

    #[inline(always)]
    unsafe fn tile_of_pairs(self, work: &TileLoop<i16>) -> Option<[[__m256i; 2]; 6]> {
        // SAFETY: as above.
        Some(unsafe { tile::pairs(work) })
    }

    instructions! {
        Avx2, "avx2,fma";
        splat(value: f32) -> __m256 = transmute::<[f32; 8], __m256>([value; 8]);
        add(a: __m256, b: __m256) -> __m256 = _mm256_add_ps(a, b);
        sub(a: __m256, b: __m256) -> __m256 = _mm256_sub_ps(a, b);
        mul(a: __m256, b: __m256) -> __m256 = _mm256_mul_ps(a, b);
        mul_add(a: __m256, b: __m256, c: __m256) -> __m256 = _mm256_fmadd_ps(a, b, c);
        max(a: __m256, b: __m256) -> __m256 = _mm256_max_ps(a, b);
        min(a: __m256, b: __m256) -> __m256 = _mm256_min_ps(a, b);
        splat_i32(value: i32) -> __m256i = transmute::<[i32; 8], __m256i>([value; 8]);
        add_i32(a: __m256i, b: __m256i) -> __m256i = _mm256_add_epi32(a, b);
        sub_i32(a: __m256i, b: __m256i) -> __m256i = _mm256_sub_epi32(a, b);
        mul_i32(a: __m256i, b: __m256i) -> __m256i = _mm256_mullo_epi32(a, b);
        max_i32(a: __m256i, b: __m256i) -> __m256i = _mm256_max_epi32(a, b);
        min_i32(a: __m256i, b: __m256i) -> __m256i = _mm256_min_epi32(a, b);
        add_i16(a: __m256i, b: __m256i) -> __m256i = _mm256_add_epi16(a, b);
        sub_i16(a: __m256i, b: __m256i) -> __m256i = _mm256_sub_epi16(a, b);
        mul_i16(a: __m256i, b: __m256i) -> __m256i = _mm256_mullo_epi16(a, b);
        add_dot_pairs(sum: __m256i, a: __m256i, b: __m256i) -> __m256i = _mm256_add_epi32(sum, _mm256_madd_epi16(a, b));
        shift_left(a: __m256i, bits: __m256i) -> __m256i = _mm256_sllv_epi32(a, bits);
        shift_right(a: __m256i, bits: __m256i) -> __m256i = _mm256_srav_epi32(a, bits);
        mul_high_rounded(a: __m256i, b: __m256i) -> __m256i = {
            let half = _mm256_set1_epi64x(1 << 30);
            let even = _mm256_add_epi64(_mm256_mul_epi32(a, b), half);
            let odd = _mm256_mul_epi32(_mm256_shuffle_epi32::<0xf5>(a), _mm256_shuffle_epi32::<0xf5>(b));
            let odd = _mm256_add_epi64(odd, half);
            _mm256_blend_epi32::<0xaa>(_mm256_srli_epi64::<31>(even), _mm256_add_epi64(odd, odd))
        };
        shift_right_rounded(a: __m256i, bits: __m256i, half: __m256i) -> __m256i =
            _mm256_sign_epi32(_mm256_srlv_epi32(_mm256_add_epi32(_mm256_abs_epi32(a), half), bits), a);
        widen(bytes: i64) -> __m256 = _mm256_cvtepi32_ps(_mm256_cvtepi8_epi32(_mm_cvtsi64_si128(bytes)));
        truncate(a: __m256) -> __m256i = _mm256_cvttps_epi32(a);
        low_bytes(a: __m256i) -> i64 = {
            let gathered = _mm256_shuffle_epi8(a, _mm256_set1_epi32(0x0c08_0400));
            let (low, high) = (_mm256_castsi256_si128(gathered), _mm256_extracti128_si256::<1>(gathered));
            _mm_cvtsi128_si64(_mm_unpacklo_epi32(low, high))
        };
    }
}

impl Simd for Avx512 {
    const LANES: usize = 16;
    type Floats = __m512;
    type Ints = __m512i;
    type Bytes = __m128i;

    instructions! {
        Avx512, "avx512f,avx512bw,avx512vl";
        splat(value: f32) -> __m512 = _mm512_set1_ps(value);
        add(a: __m512, b: __m512) -> __m512 = _mm512_add_ps(a, b);
        sub(a: __m512, b: __m512) -> __m512 = _mm512_sub_ps(a, b);
        mul(a: __m512, b: __m512) -> __m512 = _mm512_mul_ps(a, b);
        mul_add(a: __m512, b: __m512, c: __m512) -> __m512 = _mm512_fmadd_ps(a, b, c);
        max(a: __m512, b: __m512) -> __m512 = _mm512_max_ps(a, b);
        min(a: __m512, b: __m512) -> __m512 = _mm512_min_ps(a, b);
        splat_i32(value: i32) -> __m512i = _mm512_set1_epi32(value);
        add_i32(a: __m512i, b: __m512i) -> __m512i = _mm512_add_epi32(a, b);
        sub_i32(a: __m512i, b: __m512i) -> __m512i = _mm512_sub_epi32(a, b);
        mul_i32(a: __m512i, b: __m512i) -> __m512i = _mm512_mullo_epi32(a, b);
        max_i32(a: __m512i, b: __m512i) -> __m512i = _mm512_max_epi32(a, b);
        min_i32(a: __m512i, b: __m512i) -> __m512i = _mm512_min_epi32(a, b);
        add_i16(a: __m512i, b: __m512i) -> __m512i = _mm512_add_epi16(a, b);
        sub_i16(a: __m512i, b: __m512i) -> __m512i = _mm512_sub_epi16(a, b);
        mul_i16(a: __m512i, b: __m512i) -> __m512i = _mm512_mullo_epi16(a, b);
        add_dot_pairs(sum: __m512i, a: __m512i, b: __m512i) -> __m512i = _mm512_add_epi32(sum, _mm512_madd_epi16(a, b));
        shift_left(a: __m512i, bits: __m512i) -> __m512i = _mm512_sllv_epi32(a, bits);
        shift_right(a: __m512i, bits: __m512i) -> __m512i = _mm512_srav_epi32(a, bits);
        mul_high_rounded(a: __m512i, b: __m512i) -> __m512i = {
            let half = _mm512_set1_epi64(1 << 30);
            let even = _mm512_add_epi64(_mm512_mul_epi32(a, b), half);
            let odd = _mm512_mul_epi32(_mm512_srli_epi64::<32>(a), _mm512_srli_epi64::<32>(b));
            let odd = _mm512_add_epi64(odd, half);
            _mm512_mask_blend_epi32(0xaaaa, _mm512_srli_epi64::<31>(even), _mm512_add_epi64(odd, odd))
        };
        shift_right_rounded(a: __m512i, bits: __m512i, half: __m512i) -> __m512i = {
            let zero = _mm512_setzero_si512();
            let magnitude = _mm512_srlv_epi32(_mm512_add_epi32(_mm512_abs_epi32(a), half), bits);
            _mm512_mask_sub_epi32(magnitude, _mm512_cmplt_epi32_mask(a, zero), zero, magnitude)
        };
        widen(bytes: __m128i) -> __m512 = _mm512_cvtepi32_ps(_mm512_cvtepi8_epi32(bytes));
        truncate(a: __m512) -> __m512i = _mm512_cvttps_epi32(a);
        low_bytes(a: __m512i) -> __m128i = _mm512_cvtepi32_epi8(a);
    }
}
