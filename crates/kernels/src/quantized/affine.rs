//! One scale and zero point for a whole tensor, and the conversions to and from real numbers.

use anyhow::{Context, Result, bail, ensure};

use super::Backend;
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

    /// The scale's logarithm, if the scale is as near to a power of two as LiteRT asks.
    pub fn exponent(self) -> Option<i32> {
        let exponent = self.scale.log2();
        ((exponent - exponent.round()).abs() < 1e-3).then_some(exponent.round() as i32)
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
    pub fn bounds(self, (low, high): (f32, f32), backend: Backend) -> (i32, i32) {
        (self.nearest(low / self.scale, backend), self.nearest(high / self.scale, backend))
    }

    /// The stored value nearest to `steps` from the zero point.
    pub fn nearest(self, steps: f32, backend: Backend) -> i32 {
        if backend == Backend::Xnnpack {
            let (least, greatest) = self.range();
            ((steps + self.zero_point as f32).round_ties_even() as i32).clamp(least, greatest)
        } else {
            self.store(steps.round() as i32)
        }
    }

    pub fn real(self, stored: i32) -> f32 {
        self.scale * stored.wrapping_sub(self.zero_point) as f32
    }

    pub fn quantize(self, real: &Tensor, backend: Backend) -> Result<Tensor> {
        let values = real.values::<f32>()?;
        let stored = match self.dtype.size() {
            1 => Tensor::new(real.shape(), self.quantize_into(&values, backend, |bits| bits as u8)?),
            2 => Tensor::new(real.shape(), self.quantize_into(&values, backend, |bits| bits as u16)?),
            _ => return Quantization::per_tensor(self.scale.into(), self.zero_point.into()).quantize(real, self.dtype),
        };
        stored?.reinterpreted(self.dtype)
    }

    /// A vector loop multiplies by the inverse scale and takes halves to the even neighbour. What is left of the
    /// values is divided by the scale, and halves go away from zero.
    fn quantize_into<T: Send>(
        self,
        values: &[f32],
        backend: Backend,
        narrow: impl Fn(u32) -> T + Sync,
    ) -> Result<Vec<T>> {
        let in_vectors = match backend {
            Backend::Reference => 0,
            Backend::Optimized => values.len() / 8 * 8,
            Backend::Xnnpack => values.len(),
        };
        let (least, greatest) = self.range();
        let inverse = 1.0 / self.scale;
        let store = |steps: f32| {
            let stored = steps + self.zero_point as f32;
            let is_high_nan = backend == Backend::Xnnpack && stored.is_nan();
            narrow(low_bits(if is_high_nan { greatest as f32 } else { stored.max(least as f32).min(greatest as f32) }))
        };
        build(values.len(), 1, 2, &|start, out| {
            let part = &values[start..][..out.remaining()];
            let (vectors, rest) = part.split_at(in_vectors.saturating_sub(start).min(part.len()));
            dispatch(
                #[inline(always)]
                || {
                    out.extend(vectors.iter().map(|value| store((value * inverse).round_ties_even())));
                    if backend == Backend::Reference {
                        out.extend(rest.iter().map(|value| store((value / self.scale).round())));
                    } else {
                        out.extend(
                            rest.iter().map(|&value| store((f64::from(value) / f64::from(self.scale)).round() as f32)),
                        );
                    }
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

/// The low 16 bits of the nearest whole number, halves going to the even one, for a magnitude below 2^22.
/// Unlike a cast, which must check its range, this vectorizes.
#[inline(always)]
pub(super) fn low_bits(value: f32) -> u32 {
    (value + (3 << 22) as f32).to_bits()
}

/// Rounds to one of `2^bits` levels between bounds that are first nudged to put zero on a level.
pub fn fake_quantize(input: &Tensor, (min, max): (f32, f32), bits: usize, narrow: bool) -> Result<Tensor> {
    ensure!((2..=16).contains(&bits) && min < max, "{bits} bits from {min} to {max} are no quantization");
    let least = f32::from(narrow);
    let greatest = ((1 << bits) - 1) as f32;
    let scale = (max - min) / (greatest - least);
    let zero_point = (least - min / scale).clamp(least, greatest).round();
    let low = (least - zero_point) * scale;
    let high = (greatest - zero_point) * scale;
    let inverse = 1.0 / scale;
    let level = |value: &f32| ((value.max(low).min(high) - low) * inverse).round() * scale + low;
    Tensor::new(input.shape(), input.values::<f32>()?.iter().map(level).collect())
}
