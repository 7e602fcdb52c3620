//! Products in the widest type of each kind, for the element types that have no fast kernel and for sums in `f16`.

use anyhow::{Result, bail};

use super::Epilogue;
use super::finish::PerChannel;
use super::geometry::Patches;
use crate::half;
use crate::simd::{dispatch, parallel};
use tensorscope_core::tensor::{Complex64, DType, Element, alloc};

/// Integers wrap, so a narrower integer's result is the wide result's low bits.
pub trait Number: Element {
    fn plus(self, other: Self) -> Self;
    fn times(self, other: Self) -> Self;
}

macro_rules! number {
    ($($type:ty, $plus:expr, $times:expr;)*) => {$(
        impl Number for $type {
            #[inline(always)]
            fn plus(self, other: Self) -> Self {
                $plus(self, other)
            }
            #[inline(always)]
            fn times(self, other: Self) -> Self {
                $times(self, other)
            }
        }
    )*};
}

number! {
    f32, std::ops::Add::add, std::ops::Mul::mul;
    f64, std::ops::Add::add, std::ops::Mul::mul;
    i64, i64::wrapping_add, i64::wrapping_mul;
    Complex64, std::ops::Add::add, std::ops::Mul::mul;
}

/// The type in which numbers of `dtype` are multiplied and summed.
pub fn sum_type(dtype: DType) -> Result<DType> {
    Ok(match dtype {
        DType::F64 => DType::F64,
        _ if dtype.is_float() => DType::F32,
        _ if dtype.is_complex() => DType::C128,
        _ if dtype.is_plain() => DType::I64,
        _ => bail!("expected numbers, got {dtype}"),
    })
}

/// Evaluates `$body` with `$T` as the `sum_type` of `$dtype`.
macro_rules! with_sum_type {
    ($dtype:expr, $T:ident => $body:expr) => {
        $crate::nn::wide::with_sum_type!(@arms $dtype, $T, $body,
            DType::F32 => f32, DType::F64 => f64, DType::C128 => tensorscope_core::tensor::Complex64, _ => i64)
    };
    (@arms $dtype:expr, $T:ident, $body:expr, $($pattern:pat => $type:ty),*) => {
        match $crate::nn::wide::sum_type($dtype)? {
            $($pattern => {
                type $T = $type;
                $body
            })*
        }
    };
}
pub(super) use with_sum_type;

/// With `in_half`, each sum is then rounded to the nearest `f16`.
#[inline(always)]
pub fn add_scaled<T: Number>(sums: &mut [T], factor: T, values: &[T], in_half: bool) {
    for (sum, &value) in sums.iter_mut().zip(values) {
        let exact = sum.plus(factor.times(value));
        *sum = if in_half { T::from_f32(half::nearest(exact.convert())) } else { exact };
    }
}

/// Whether sums of `T` are to be kept in half precision. Only the thread that called the kernel knows.
pub fn sums_in_half<T: Number>() -> bool {
    T::DTYPE == DType::F32 && half::sums_in_half()
}

#[inline(always)]
pub fn add_to<T: Number>(sums: &mut [T], values: &[T]) {
    for (sum, &value) in sums.iter_mut().zip(values) {
        *sum = sum.plus(value);
    }
}

/// Multiplies the patches by `weights`, which is `[taps × run, channels]`.
pub fn multiply<T: Number>(patches: &Patches<T>, weights: &[T], groups: usize, channels: usize) -> Result<Vec<T>> {
    /// The multiplications in one task.
    const TASK_COST: usize = 1 << 18;
    let Patches { elements, starts, taps, run } = patches;
    let mut result = alloc::filled(&[starts.len(), channels], T::default())?;
    let chunk_len = TASK_COST / weights.len() * channels + channels;
    let cost = starts.len().saturating_mul(weights.len());
    let in_half = sums_in_half::<T>();
    parallel::for_chunks(&mut result, chunk_len, cost, &|first, chunk| {
        dispatch(
            #[inline(always)]
            || {
                for (sums, start) in chunk.chunks_mut(channels).zip(&starts[first / channels..]) {
                    for (tap, weights) in taps.iter().zip(weights.chunks(run * channels)) {
                        for (group, sums) in sums.chunks_mut(channels / groups).enumerate() {
                            let values = &elements[start + tap + group * run..][..*run];
                            for (&value, weights) in values.iter().zip(weights.chunks(channels)) {
                                add_scaled(sums, value, &weights[group * sums.len()..], in_half);
                            }
                        }
                    }
                }
            },
        );
    })?;
    Ok(result)
}

/// Adds the bias to each row of `channels` sums, and clamps.
pub fn finish<T: Number>(sums: &mut [T], channels: usize, epilogue: &Epilogue) -> Result<()> {
    if epilogue.bias.is_some() {
        let bias = PerChannel::<T>::bias(epilogue.bias, channels)?;
        for row in sums.chunks_mut(channels.max(1)) {
            add_to(row, bias.values());
        }
    }
    if epilogue.clamp != Epilogue::NONE.clamp {
        let (least, greatest) = epilogue.clamp;
        for sum in sums {
            match sum.convert::<f64>() {
                value if value < least.into() => *sum = T::from_f32(least),
                value if value > greatest.into() => *sum = T::from_f32(greatest),
                _ => {}
            }
        }
    }
    Ok(())
}
