//! One scale and zero point for a whole tensor, and the conversions to and from real numbers.

use anyhow::{Context, Result, bail, ensure};

use crate::array::build;
use crate::simd::dispatch;
use tensorscope_core::tensor::{DType, Element, Quantization, Tensor};

#[derive(Clone, Copy, PartialEq, Debug)]
pub struct Affine {
    pub scale: f32,
    pub zero_point: i32,
    pub dtype: DType,
}

impl Affine {
    pub fn of(quantization: &Quantization, dtype: DType) -> Result<Affine> {
        let (&[scale], &[zero_point, ..]) = (&quantization.scales[..], &quantization.zero_points[..]) else {
            bail!("expected one scale for the whole tensor, got {}", quantization.scales.len());
        };
        ensure!(scale.is_finite() && scale as f32 > 0.0, "the scale {scale} is not a positive number");
        ensure!(dtype.is_integer() && dtype.bits() <= 32, "{dtype} cannot hold quantized values");
        let zero_point = i32::try_from(zero_point).ok().filter(|zero_point| zero_point.unsigned_abs() < 1 << 16);
        Ok(Affine { scale: scale as f32, zero_point: zero_point.context("the zero point is out of range")?, dtype })
    }

    /// The least and the greatest stored value.
    pub fn range(self) -> (i32, i32) {
        let (least, greatest) = self.dtype.integer_range().unwrap_or_default();
        (least as i32, greatest.min(i32::MAX.into()) as i32)
    }

    /// The stored value that lies `steps` from the zero point, or the nearest that there is.
    #[inline]
    pub fn store(self, steps: i32) -> i32 {
        let (least, greatest) = self.range();
        steps.saturating_add(self.zero_point).clamp(least, greatest)
    }

    /// The stored values nearest to two real bounds, which may be infinite.
    pub fn bounds(self, (low, high): (f32, f32)) -> (i32, i32) {
        let nearest = |real: f32| self.store((real / self.scale).round() as i32);
        (nearest(low), nearest(high))
    }

    pub fn real(self, stored: i32) -> f32 {
        self.scale * stored.wrapping_sub(self.zero_point) as f32
    }

    /// Halves are rounded away from zero.
    pub fn quantize(self, real: &Tensor) -> Result<Tensor> {
        let values = real.values::<f32>()?;
        match self.dtype.size() {
            1 => Tensor::new(real.shape(), self.quantize_into(&values, |bits| bits as u8)?)?.reinterpreted(self.dtype),
            2 => Tensor::new(real.shape(), self.quantize_into(&values, |bits| bits as u16)?)?.reinterpreted(self.dtype),
            _ => Quantization::per_tensor(self.scale.into(), self.zero_point.into()).quantize(real, self.dtype),
        }
    }

    fn quantize_into<T: Send>(self, values: &[f32], narrow: impl Fn(u32) -> T + Sync) -> Result<Vec<T>> {
        /// Adding this leaves a small whole number in the low bits, which vectorizes where a checked cast does not.
        const MAGIC: f32 = (3 << 22) as f32;
        let (least, greatest) = self.range();
        let (least, greatest, zero_point, scale) = (least as f32, greatest as f32, self.zero_point as f32, self.scale);
        build(values.len(), 1, 2, &|start, out| {
            let values = &values[start..][..out.remaining()];
            dispatch(
                #[inline(always)]
                || {
                    let stored = |value: &f32| ((value / scale).round() + zero_point).max(least).min(greatest);
                    out.extend(values.iter().map(|value| narrow((stored(value) + MAGIC).to_bits())));
                },
            )
        })
    }

    pub fn dequantize(self, stored: &Tensor) -> Result<Tensor> {
        let real = match stored.dtype().storage() {
            DType::I8 => self.dequantize_from(stored.elements::<i8>()?),
            DType::U8 => self.dequantize_from(stored.elements::<u8>()?),
            _ => self.dequantize_from(&stored.values::<i32>()?),
        };
        Tensor::new(stored.shape(), real?)
    }

    fn dequantize_from<T: Element + Into<i32>>(self, stored: &[T]) -> Result<Vec<f32>> {
        build(stored.len(), 1, 1, &|start, out| {
            out.extend(stored[start..][..out.remaining()].iter().map(|&value| self.real(value.into())));
        })
    }
}

/// Rounds to one of `2^bits` levels between bounds that are first nudged to put zero on a level.
pub fn fake_quantize(input: &Tensor, (min, max): (f32, f32), bits: usize, narrow: bool) -> Result<Tensor> {
    ensure!((2..=16).contains(&bits) && min < max, "{bits} bits from {min} to {max} are no quantization");
    let (least, greatest) = (f32::from(narrow), ((1 << bits) - 1) as f32);
    let scale = (max - min) / (greatest - least);
    let zero_point = (least - min / scale).clamp(least, greatest).round();
    let (low, high, inverse) = ((least - zero_point) * scale, (greatest - zero_point) * scale, 1.0 / scale);
    let level = |value: &f32| ((value.max(low).min(high) - low) * inverse).round() * scale + low;
    Tensor::new(input.shape(), input.values::<f32>()?.iter().map(level).collect())
}
