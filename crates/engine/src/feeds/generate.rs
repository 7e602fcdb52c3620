//! Feeds that need no data: zeros, ones and seeded random values.

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use fastrand::Rng;

use super::fit::{concrete_shape, fill};
use tensorscope_core::tensor::{Complex64, DType, Tensor, ValueType, alloc};

/// Random values are drawn in a wide type, this many at a time, so that a feed takes no more than its own size.
const CHUNK: usize = 1 << 12;
const WORDS: [&str; 12] = ["the", "a", "red", "green", "small", "cat", "river", "model", "runs", "sees", "and", "well"];

fn dtype_of(ty: &ValueType) -> Result<DType> {
    let dtype = ty.dtype.context("the element type is unknown; add it, as in zeros:dtype=f32")?;
    ensure!(!dtype.is_handle(), "a {dtype} cannot be made up");
    Ok(dtype)
}

/// Real zeros, which a quantized type stores as its zero point; or empty strings.
pub fn zeros(ty: &ValueType) -> Result<Tensor> {
    match dtype_of(ty)? {
        DType::String => fill(&Tensor::scalar_string(""), ty),
        dtype => filled_with(0.0, dtype, ty),
    }
}

pub fn ones(ty: &ValueType) -> Result<Tensor> {
    match dtype_of(ty)? {
        DType::String => fill(&Tensor::scalar_string("1"), ty),
        dtype => filled_with(1.0, dtype, ty),
    }
}

fn filled_with(real: f32, dtype: DType, ty: &ValueType) -> Result<Tensor> {
    let real = Tensor::scalar(real);
    match &ty.quantization {
        Some(quantization) if dtype.is_integer() => quantization.quantize(&fill(&real, ty)?, dtype),
        _ => fill(&real.cast(dtype)?, ty),
    }
}

/// Uniform values that suit the type: floats in -1..1, quantized and 8-bit integers over their whole range, wider
/// integers in 0..9 (they are often indices), and strings of a few words.
pub fn random(ty: &ValueType, seed: u64) -> Result<Tensor> {
    let dtype = dtype_of(ty)?;
    let narrowed = ty.quantization.as_ref().and_then(|quantization| quantization.storage_range);
    let (low, high) = match (dtype.integer_range(), narrowed) {
        (Some((least, greatest)), Some((low, high))) => {
            (least.max(low.into()) as f64, greatest.min(high.into()) as f64)
        }
        (Some((least, greatest)), None) if dtype.bits() <= 8 || ty.quantization.is_some() => {
            (least as f64, greatest as f64)
        }
        (Some(_), None) => (0.0, 9.0),
        (None, _) if matches!(dtype, DType::Bool | DType::F8E8M0FNU) => (0.0, 1.0),
        (None, _) => (-1.0, 1.0),
    };
    random_between(ty, seed, low, high)
}

/// Uniform values from `low` to `high`. For an integer type both ends are included, and are stored values.
pub fn random_between(ty: &ValueType, seed: u64, low: f64, high: f64) -> Result<Tensor> {
    let dtype = dtype_of(ty)?;
    let shape = concrete_shape(ty);
    let count = alloc::element_count(&shape)?;
    let mut random = Rng::with_seed(seed);
    if dtype == DType::String {
        return Tensor::from_strings(&shape, alloc::collect((0..count).map(|_| sentence(&mut random)))?);
    }
    alloc::check(count, dtype.size())?;
    let mut bytes: Vec<u8> = alloc::with_capacity(count * dtype.size())?;
    for start in (0..count).step_by(CHUNK) {
        let drawn = draw(&mut random, dtype, CHUNK.min(count - start), low, high)?;
        bytes.extend_from_slice(drawn.cast(dtype)?.bytes()?);
    }
    Tensor::from_bytes(dtype, &shape, bytes.into())
}

/// `count` values for `dtype`, in the widest type of its kind.
fn draw(random: &mut Rng, dtype: DType, count: usize, low: f64, high: f64) -> Result<Tensor> {
    let integer_range = if dtype == DType::Bool { Some((0, 1)) } else { dtype.integer_range() };
    if let Some((least, greatest)) = integer_range {
        let range = (low.ceil() as i128).max(least)..=(high.floor() as i128).min(greatest);
        ensure!(!range.is_empty(), "no {dtype} lies in {low}..{high}");
        return Ok(Tensor::vector((0..count).map(|_| random.i128(range.clone()) as i64).collect()));
    }
    let mut next = || low + (high - low) * random.f64();
    if dtype.is_complex() {
        return Ok(Tensor::vector((0..count).map(|_| Complex64::new(next(), next())).collect()));
    }
    Ok(Tensor::vector((0..count).map(|_| next()).collect()))
}

fn sentence(random: &mut Rng) -> Bytes {
    let words: Vec<&str> = (0..random.u32(1..=4)).map(|_| WORDS[random.u32(..WORDS.len() as u32) as usize]).collect();
    words.join(" ").into()
}
