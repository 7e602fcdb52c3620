//! Feeds that need no data: zeros, ones and seeded random values.

use anyhow::{Context, Result, bail, ensure};
use bytes::Bytes;
use fastrand::Rng;

use super::fit::{concrete_shape, fill};
use tensorscope_core::tensor::{Complex64, DType, Tensor, ValueType, alloc};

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
        dtype => from_real(&fill(&Tensor::scalar(0f32), ty)?, dtype, ty),
    }
}

pub fn ones(ty: &ValueType) -> Result<Tensor> {
    match dtype_of(ty)? {
        DType::String => fill(&Tensor::scalar_string("1"), ty),
        dtype => from_real(&fill(&Tensor::scalar(1f32), ty)?, dtype, ty),
    }
}

fn from_real(real: &Tensor, dtype: DType, ty: &ValueType) -> Result<Tensor> {
    match ty.quantization.as_ref().filter(|_| dtype.is_integer()) {
        Some(quantization) => quantization.quantize(real, dtype),
        None => real.cast(dtype),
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
    let (dtype, shape) = (dtype_of(ty)?, concrete_shape(ty));
    let (mut random, positions) = (Rng::with_seed(seed), 0..alloc::element_count(&shape)?);
    let between = |random: &mut Rng| low + (high - low) * random.f64();
    let integer_range = if dtype == DType::Bool { Some((0, 1)) } else { dtype.integer_range() };
    let tensor = if let Some((least, greatest)) = integer_range {
        let (first, last) = ((low.ceil() as i128).max(least), (high.floor() as i128).min(greatest));
        if first > last {
            bail!("no {dtype} lies in {low}..{high}");
        }
        Tensor::new(&shape, alloc::collect(positions.map(|_| random.i128(first..=last) as i64))?)
    } else if dtype == DType::String {
        Tensor::from_strings(&shape, alloc::collect(positions.map(|_| sentence(&mut random)))?)
    } else if dtype.is_complex() {
        let values = positions.map(|_| Complex64::new(between(&mut random), between(&mut random)));
        Tensor::new(&shape, alloc::collect(values)?)
    } else {
        Tensor::new(&shape, alloc::collect(positions.map(|_| between(&mut random)))?)
    };
    tensor?.cast(dtype)
}

fn sentence(random: &mut Rng) -> Bytes {
    let words: Vec<&str> = (0..random.u32(1..=4)).map(|_| WORDS[random.u32(..WORDS.len() as u32) as usize]).collect();
    words.join(" ").into()
}
