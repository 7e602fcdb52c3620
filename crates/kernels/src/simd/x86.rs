//! AVX2 with FMA, the same with VNNI, and AVX-512 with VNNI.

use std::arch::x86_64::*;
use std::mem::transmute;

use super::portable::extended;
use super::{MOST_LANES, Simd, TileLoop, Vectorized, tile};

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub struct Avx2(());

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub struct AvxVnni(pub Avx2);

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

impl AvxVnni {
    pub fn detect() -> Option<AvxVnni> {
        if is_x86_feature_detected!("avxvnni") { Avx2::detect().map(AvxVnni) } else { None }
    }
}

impl Avx512 {
    pub fn detect() -> Option<Avx512> {
        let features = [
            is_x86_feature_detected!("avx512f"),
            is_x86_feature_detected!("avx512bw"),
            is_x86_feature_detected!("avx512vl"),
            is_x86_feature_detected!("avx512vnni"),
        ];
        (features == [true; 4]).then_some(Avx512(()))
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

/// AVX2's own product of bytes saturates, so the even and the odd bytes are widened and multiplied apart.
#[target_feature(enable = "avx2")]
#[inline]
fn dot_widened_bytes(sum: __m256i, unsigned: __m256i, signed: __m256i) -> __m256i {
    let even_signed = _mm256_srai_epi16::<8>(_mm256_slli_epi16::<8>(signed));
    let evens = _mm256_madd_epi16(_mm256_and_si256(unsigned, _mm256_set1_epi16(0xff)), even_signed);
    let odds = _mm256_madd_epi16(_mm256_srli_epi16::<8>(unsigned), _mm256_srai_epi16::<8>(signed));
    _mm256_add_epi32(sum, _mm256_add_epi32(evens, odds))
}

/// For each value of a byte's low half, what its lowest `bits` stand for.
#[inline(always)]
fn extension_table(bits: usize) -> __m128i {
    bytemuck::cast(std::array::from_fn::<i8, 16, _>(|index| extended(index as u8, bits)))
}

/// It moves few lanes between the halves of a register, which is slow.
#[target_feature(enable = "avx2")]
#[inline]
fn transpose_eight(mut vectors: [__m256i; MOST_LANES]) -> [__m256i; MOST_LANES] {
    let mut halves = vectors;
    for first in [0, 4] {
        let rows = &vectors[first..];
        let low = [_mm256_unpacklo_epi32(rows[0], rows[1]), _mm256_unpacklo_epi32(rows[2], rows[3])];
        let high = [_mm256_unpackhi_epi32(rows[0], rows[1]), _mm256_unpackhi_epi32(rows[2], rows[3])];
        halves[first] = _mm256_unpacklo_epi64(low[0], low[1]);
        halves[first + 1] = _mm256_unpackhi_epi64(low[0], low[1]);
        halves[first + 2] = _mm256_unpacklo_epi64(high[0], high[1]);
        halves[first + 3] = _mm256_unpackhi_epi64(high[0], high[1]);
    }
    for column in 0..4 {
        vectors[column] = _mm256_permute2x128_si256::<0x20>(halves[column], halves[column + 4]);
        vectors[column + 4] = _mm256_permute2x128_si256::<0x31>(halves[column], halves[column + 4]);
    }
    vectors
}

/// The two instruction sets of 256 bits differ only in how they multiply bytes.
macro_rules! simd_256 {
    ($simd:ty, $features:literal, $dot_bytes:ident, $prefers_pairs:literal) => {
        impl Simd for $simd {
            const LANES: usize = 8;
            const PREFERS_BYTE_PAIRS: bool = $prefers_pairs;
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
                $simd, $features;
                splat(value: f32) -> __m256 = transmute::<[f32; 8], __m256>([value; 8]);
                add(a: __m256, b: __m256) -> __m256 = _mm256_add_ps(a, b);
                sub(a: __m256, b: __m256) -> __m256 = _mm256_sub_ps(a, b);
                mul(a: __m256, b: __m256) -> __m256 = _mm256_mul_ps(a, b);
                mul_add(a: __m256, b: __m256, c: __m256) -> __m256 = _mm256_fmadd_ps(a, b, c);
                fused_mul_add(a: __m256, b: __m256, c: __m256) -> __m256 = _mm256_fmadd_ps(a, b, c);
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
                add_dot_pairs(sum: __m256i, a: __m256i, b: __m256i) -> __m256i =
                    _mm256_add_epi32(sum, _mm256_madd_epi16(a, b));
                add_dot_bytes(sum: __m256i, unsigned: __m256i, signed: __m256i) -> __m256i =
                    $dot_bytes(sum, unsigned, signed);
                dot_byte_pairs(unsigned: __m256i, signed: __m256i) -> __m256i = _mm256_maddubs_epi16(unsigned, signed);
                extend_low_bits(a: __m256i, bits: usize) -> __m256i = {
                    let table = _mm256_broadcastsi128_si256(extension_table(bits));
                    _mm256_shuffle_epi8(table, _mm256_and_si256(a, _mm256_set1_epi8(0x0f)))
                };
                transpose(vectors: [__m256i; MOST_LANES]) -> [__m256i; MOST_LANES] = transpose_eight(vectors);
                and(a: __m256i, b: __m256i) -> __m256i = _mm256_and_si256(a, b);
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
                to_floats(a: __m256i) -> __m256 = _mm256_cvtepi32_ps(a);
                bits_as_floats(a: __m256i) -> __m256 = _mm256_castsi256_ps(a);
                round(a: __m256) -> __m256i = _mm256_cvtps_epi32(a);
                unzip(a: __m256i, b: __m256i) -> [__m256i; 2] = {
                    let evens = _mm256_shuffle_ps::<0x88>(_mm256_castsi256_ps(a), _mm256_castsi256_ps(b));
                    let odds = _mm256_shuffle_ps::<0xdd>(_mm256_castsi256_ps(a), _mm256_castsi256_ps(b));
                    // Those shuffles stay within each half of a register.
                    [
                        _mm256_permute4x64_epi64::<0xd8>(_mm256_castps_si256(evens)),
                        _mm256_permute4x64_epi64::<0xd8>(_mm256_castps_si256(odds)),
                    ]
                };
                low_bytes(a: __m256i) -> i64 = {
                    let gathered = _mm256_shuffle_epi8(a, _mm256_set1_epi32(0x0c08_0400));
                    let low = _mm256_castsi256_si128(gathered);
                    let high = _mm256_extracti128_si256::<1>(gathered);
                    _mm_cvtsi128_si64(_mm_unpacklo_epi32(low, high))
                };
            }
        }
    };
}

simd_256!(Avx2, "avx2,fma", dot_widened_bytes, true);
simd_256!(AvxVnni, "avx2,fma,avxvnni", _mm256_dpbusd_avx_epi32, false);

impl Simd for Avx512 {
    const LANES: usize = 16;
    type Floats = __m512;
    type Ints = __m512i;
    type Bytes = __m128i;

    instructions! {
        Avx512, "avx512f,avx512bw,avx512vl,avx512vnni";
        splat(value: f32) -> __m512 = _mm512_set1_ps(value);
        add(a: __m512, b: __m512) -> __m512 = _mm512_add_ps(a, b);
        sub(a: __m512, b: __m512) -> __m512 = _mm512_sub_ps(a, b);
        mul(a: __m512, b: __m512) -> __m512 = _mm512_mul_ps(a, b);
        mul_add(a: __m512, b: __m512, c: __m512) -> __m512 = _mm512_fmadd_ps(a, b, c);
        fused_mul_add(a: __m512, b: __m512, c: __m512) -> __m512 = _mm512_fmadd_ps(a, b, c);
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
        add_dot_pairs(sum: __m512i, a: __m512i, b: __m512i) -> __m512i = _mm512_dpwssd_epi32(sum, a, b);
        add_dot_bytes(sum: __m512i, unsigned: __m512i, signed: __m512i) -> __m512i =
            _mm512_dpbusd_epi32(sum, unsigned, signed);
        dot_byte_pairs(unsigned: __m512i, signed: __m512i) -> __m512i = _mm512_maddubs_epi16(unsigned, signed);
        extend_low_bits(a: __m512i, bits: usize) -> __m512i = {
            let table = _mm512_broadcast_i32x4(extension_table(bits));
            _mm512_shuffle_epi8(table, _mm512_and_si512(a, _mm512_set1_epi8(0x0f)))
        };
        and(a: __m512i, b: __m512i) -> __m512i = _mm512_and_si512(a, b);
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
        to_floats(a: __m512i) -> __m512 = _mm512_cvtepi32_ps(a);
        bits_as_floats(a: __m512i) -> __m512 = _mm512_castsi512_ps(a);
        round(a: __m512) -> __m512i = _mm512_cvtps_epi32(a);
        unzip(a: __m512i, b: __m512i) -> [__m512i; 2] = {
            let evens = _mm512_setr_epi32(0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30);
            let odds = _mm512_add_epi32(evens, _mm512_set1_epi32(1));
            [_mm512_permutex2var_epi32(a, evens, b), _mm512_permutex2var_epi32(a, odds, b)]
        };
        low_bytes(a: __m512i) -> __m128i = _mm512_cvtepi32_epi8(a);
    }
}
