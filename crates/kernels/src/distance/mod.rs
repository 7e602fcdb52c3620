//! How far two tensors are apart, and how far rounding alone would move one.

mod errors;
mod noise;
mod sketch;

use std::borrow::Cow;
use std::hash::BuildHasher;

use anyhow::Result;
pub use errors::{Errors, Slice, count_unequal, slices};
pub use noise::{ROUNDING_DEVIATION, dequantize, float_rounding, jitter, jitter_integers};
use rustc_hash::FxBuildHasher;
pub use sketch::{PROBES, Sketch};
use tensorscope_core::tensor::{Complex64, DType, Tensor};

use crate::simd;

/// Models write a number of at least this size where they mean infinity, as in a mask.
pub const LEAST_HUGE: f64 = 8192.0;
/// Such numbers stand at least this many powers of two above all others in their tensor.
const HUGE_GAP: usize = 8;

/// The elements of a tensor as real numbers. A complex number gives two, and a string one that stands for it.
pub enum Numbers<'a> {
    Single(Cow<'a, [f32]>),
    Double(Cow<'a, [f64]>),
}

impl<'a> Numbers<'a> {
    pub fn of(tensor: &'a Tensor) -> Result<Numbers<'a>> {
        let dtype = tensor.dtype();
        if dtype == DType::String {
            let hashes = tensor.strings()?.iter().map(|text| (FxBuildHasher.hash_one(text) % 1021) as f32);
            return Ok(Numbers::Single(hashes.collect()));
        }
        if dtype.is_complex() {
            return Ok(Numbers::Double(tensor.values::<Complex64>()?.iter().flat_map(|z| [z.re, z.im]).collect()));
        }
        if dtype == DType::F32 || dtype.bits() <= 16 {
            return Ok(Numbers::Single(tensor.values()?));
        }
        Ok(Numbers::Double(tensor.values()?))
    }

    pub fn get(&self, index: usize) -> Option<f64> {
        match self {
            Numbers::Single(values) => values.get(index).copied().map(f64::from),
            Numbers::Double(values) => values.get(index).copied(),
        }
    }

    fn doubles(&self) -> Cow<'_, [f64]> {
        match self {
            Numbers::Single(values) => values.iter().copied().map(f64::from).collect(),
            Numbers::Double(values) => Cow::Borrowed(values),
        }
    }
}

/// The greatest magnitude among the ordinary elements: those that are finite, and are not huge beside the rest.
fn ceiling<T: Copy + Into<f64>>(values: &[T]) -> f64 {
    let largest = simd::dispatch(
        #[inline(always)]
        || largest_finite(values),
    );
    if largest < LEAST_HUGE {
        return largest;
    }
    let mut largest_by_exponent = vec![0f64; 2048];
    for &value in values {
        let size = value.into().abs();
        if size.is_finite() {
            let known = &mut largest_by_exponent[(size.to_bits() >> 52) as usize];
            *known = known.max(size);
        }
    }
    let mut below: Option<(usize, f64)> = None;
    for (exponent, &size) in largest_by_exponent.iter().enumerate().filter(|(_, size)| **size > 0.0) {
        if let Some((last_exponent, last_size)) = below
            && last_size < LEAST_HUGE
            && size >= LEAST_HUGE
            && exponent - last_exponent >= HUGE_GAP
        {
            return last_size;
        }
        below = Some((exponent, size));
    }
    largest
}

#[inline(always)]
fn largest_finite<T: Copy + Into<f64>>(values: &[T]) -> f64 {
    // Magnitudes are ordered as their bits are, and the compiler vectorizes a maximum of integers.
    let bits = values.iter().map(|&value| value.into().abs().to_bits() as i64);
    let finite = bits.map(|bits| if bits < f64::INFINITY.to_bits() as i64 { bits } else { 0 });
    f64::from_bits(finite.max().unwrap_or(0) as u64)
}

/// A factor that brings `ceiling` near 1, so that powers of the elements neither overflow nor vanish.
fn normalizer(ceiling: f64) -> f64 {
    if ceiling.is_normal() { 1.0 / ceiling } else { 1.0 }
}
