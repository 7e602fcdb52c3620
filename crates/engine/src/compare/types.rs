//! Between the numbers that a narrow type stores and the real numbers that they stand for.

use anyhow::Result;
use tensorscope_core::tensor::{DType, Quantization, Tensor, ValueType};
use tensorscope_kernels::distance::{self, float_rounding};
use tensorscope_kernels::math::{self, Unary};

pub fn quantization(ty: &ValueType) -> Option<&Quantization> {
    ty.quantization.as_deref().filter(|_| ty.dtype.is_some_and(DType::is_integer))
}

pub fn is_narrow_float(ty: &ValueType) -> bool {
    ty.dtype.and_then(float_rounding).is_some()
}

/// Whether the type rounds real numbers more than `f32` does.
pub fn is_narrow(ty: &ValueType) -> bool {
    quantization(ty).is_some() || is_narrow_float(ty)
}

/// Whether the elements are right or wrong, with nothing between.
pub fn is_exact(dtype: DType) -> bool {
    !dtype.is_float() && !dtype.is_complex()
}

/// The real numbers that `stored` stands for, in at least `f32`.
pub fn to_real(stored: &Tensor, ty: &ValueType) -> Result<Tensor> {
    match quantization(ty) {
        Some(quantization) if stored.dtype().is_integer() => distance::dequantize(stored, quantization, None),
        _ if float_rounding(stored.dtype()).is_some() => stored.cast(DType::F32),
        _ => Ok(stored.clone()),
    }
}

/// As `to_real`, with each element moved by as much as its rounding may have moved it.
pub fn to_jittered(stored: &Tensor, ty: &ValueType, seed: u64) -> Result<Tensor> {
    if let Some(quantization) = quantization(ty) {
        return distance::dequantize(stored, quantization, Some(seed));
    }
    match float_rounding(stored.dtype()) {
        Some(rounding) => distance::jitter(&stored.cast(DType::F32)?, 0.0, rounding, seed),
        None => Ok(stored.clone()),
    }
}

/// `real` as a value of type `ty` holds it.
pub fn to_stored(real: &Tensor, ty: &ValueType) -> Result<Tensor> {
    match (ty.dtype, quantization(ty)) {
        (Some(dtype), Some(quantization)) if real.dtype().is_float() => quantization.quantize(real, dtype),
        (Some(dtype), _) if dtype.is_plain() && real.dtype().is_plain() => real.cast(dtype),
        _ => Ok(real.clone()),
    }
}

/// What is left of `real` once `ty` has held it.
pub fn round_trip(real: &Tensor, ty: &ValueType) -> Result<Tensor> {
    if is_narrow(ty) { to_real(&to_stored(real, ty)?, ty) } else { Ok(real.clone()) }
}

pub fn through_f16(real: &Tensor) -> Result<Tensor> {
    real.cast(DType::F16)?.cast(real.dtype())
}

/// The real values that a type with one scale holds.
#[derive(Clone, Copy, PartialEq, Debug)]
pub struct Range {
    pub least: f64,
    pub greatest: f64,
    pub step: f64,
}

impl Range {
    /// Its step is the least.
    pub const OF_F16: Range = Range { least: -65504.0, greatest: 65504.0, step: 5.96e-8 };

    pub fn of(ty: &ValueType) -> Option<Range> {
        let quantization = quantization(ty)?;
        let (least, greatest) = ty.dtype?.integer_range()?;
        let (least, greatest) = quantization.storage_range.unwrap_or((least as i64, greatest as i64));
        let (&[step], &[zero_point]) = (&quantization.scales[..], &quantization.zero_points[..]) else { return None };
        let range = Range {
            least: (least as f64 - zero_point as f64) * step,
            greatest: (greatest as f64 - zero_point as f64) * step,
            step,
        };
        (range.least < range.greatest).then_some(range)
    }

    pub fn clip(self, real: &Tensor) -> Result<Tensor> {
        math::unary(Unary::Clamp(self.least as f32, self.greatest as f32), real)
    }
}

/// The least and the greatest of `values`, NaNs aside.
pub fn extremes(values: impl IntoIterator<Item = f64>) -> (f64, f64) {
    let widen = |(least, greatest): (f64, f64), value: f64| (least.min(value), greatest.max(value));
    values.into_iter().fold((f64::INFINITY, f64::NEG_INFINITY), widen)
}

pub fn extremes_of(tensor: &Tensor) -> Result<(f64, f64)> {
    Ok(extremes(tensor.values::<f64>()?.iter().copied()))
}
