//! Arithmetic that takes subnormal numbers as zeros, as a processor does in the mode that TensorFlow sets.
//!
//! Rust code may not run in that mode, so operands and results are flushed here instead. `f16` is left alone: it
//! computes through `f32`, in which its subnormal numbers are normal.

use anyhow::Result;

use super::binary::pairs;
use super::{Binary, Unary, binary, unary, vector};
use crate::array::{BLOCK, build};
use crate::simd::dispatch;
use tensorscope_core::tensor::{Complex64, DType, Tensor, alloc};

/// The elements that one task searches.
const SEARCHED_AT_ONCE: usize = 16 * BLOCK;

/// `input` with a zero of the same sign for each subnormal number. Most tensors have none, and are not copied.
pub fn flushed(input: &Tensor) -> Result<Tensor> {
    let result = match input.dtype() {
        DType::F32 | DType::BF16 => {
            let values = input.values::<f32>()?;
            if !has_subnormal(&values)? {
                return Ok(input.clone());
            }
            Tensor::new(input.shape(), alloc::collect(values.iter().copied().map(vector::flush))?)
        }
        DType::F64 if input.elements::<f64>()?.iter().any(|x| x.is_subnormal()) => {
            flush_parts(input, f64::MIN_POSITIVE)
        }
        DType::C64 => flush_parts(input, f32::MIN_POSITIVE.into()),
        DType::C128 => flush_parts(input, f64::MIN_POSITIVE),
        _ => return Ok(input.clone()),
    };
    result?.cast(input.dtype())
}

fn flush_parts(input: &Tensor, least_normal: f64) -> Result<Tensor> {
    let flush = |x: f64| if x.abs() < least_normal { 0f64.copysign(x) } else { x };
    let values = input.values::<Complex64>()?;
    Tensor::new(input.shape(), alloc::collect(values.iter().map(|z| Complex64::new(flush(z.re), flush(z.im))))?)
}

fn has_subnormal(values: &[f32]) -> Result<bool> {
    if values.len() <= SEARCHED_AT_ONCE {
        return Ok(search(values));
    }
    let found = build(values.len().div_ceil(SEARCHED_AT_ONCE), 1, SEARCHED_AT_ONCE, &|start, out| {
        out.extend(values.chunks(SEARCHED_AT_ONCE).skip(start).take(out.remaining()).map(search));
    })?;
    Ok(found.contains(&true))
}

/// Finds the least magnitude, which needs no branch. Subtracting one makes zero wrap around to the greatest.
fn search(values: &[f32]) -> bool {
    let least = dispatch(
        #[inline(always)]
        || values.iter().fold(u32::MAX, |least, x| least.min(x.abs().to_bits().wrapping_sub(1))),
    );
    least < f32::MIN_POSITIVE.to_bits() - 1
}

pub fn flushing_unary(function: Unary, input: &Tensor) -> Result<Tensor> {
    match function {
        // These only move bits.
        Unary::Neg | Unary::Conj | Unary::Real | Unary::Imag => unary(function, input),
        Unary::Abs if !input.dtype().is_complex() => unary(function, input),
        // The commonest activations take a single pass.
        Unary::Relu | Unary::Relu6 if input.dtype() == DType::F32 => {
            let greatest = if function == Unary::Relu { f32::INFINITY } else { 6.0 };
            unary::map(input, 1, &|block, out| vector::flushing_clamp(block, [0.0, greatest], out))
        }
        _ => flushed(&unary(function, &flushed(input)?)?),
    }
}

pub fn flushing_binary(function: Binary, left: &Tensor, right: &Tensor) -> Result<Tensor> {
    if left.dtype() == DType::F32
        && right.dtype() == DType::F32
        && let Some(inner_loop) = vector::flushing_binary(function)
    {
        return pairs(left, right, 1, &inner_loop);
    }
    flushed(&binary(function, &flushed(left)?, &flushed(right)?)?)
}
