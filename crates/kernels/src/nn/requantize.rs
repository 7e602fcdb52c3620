//! Scaling integer sums to a quantized result, with the roundings of LiteRT's reference kernels.

use anyhow::{Context, Result, ensure};

use super::finish::{Finish, PerChannel};
use crate::array;
use crate::simd::{self, Simd, store};
use tensorscope_core::tensor::{DType, Tensor, alloc};

/// The factor from a sum to the result: one for all channels, or one for each.
#[derive(Clone, Debug)]
pub enum Rescale {
    /// `multiplier × 2^(shift - 31)`. A 32-bit sum is rounded twice. A 64-bit sum, which is what 16-bit inputs give
    /// unless the bias is `i32`, is rounded once and takes only the multiplier's high 16 bits.
    FixedPoint(Vec<(i32, i32)>),
    /// The product is taken in `f64` and rounded half away from zero.
    Real(Vec<f64>),
}

/// Adds the bias to a sum, rescales it, adds the zero point and clamps.
pub struct Requantizer {
    bias: PerChannel<i64>,
    /// The bias is `i32`, so even 64-bit sums are rounded as 32-bit ones.
    narrow_bias: bool,
    rescale: Rescale,
    zero_point: i32,
    clamp: (i32, i32),
    dtype: DType,
    pub(super) to_bytes: Option<ToBytes>,
}

fn for_each_channel<T: Copy>(values: Vec<T>, channels: usize) -> Result<Vec<T>> {
    if let [value] = values[..] {
        return alloc::filled(&[channels], value);
    }
    ensure!(values.len() == channels, "{} scales do not fit {channels} output channels", values.len());
    Ok(values)
}

impl Requantizer {
    pub fn new(
        channels: usize,
        bias: Option<&Tensor>,
        rescale: Rescale,
        zero_point: i32,
        clamp: (i32, i32),
        dtype: DType,
    ) -> Result<Requantizer> {
        let narrow_bias = bias.is_some_and(|bias| bias.dtype() == DType::I32);
        let bias = PerChannel::<i64>::bias(bias, channels)?;
        let rescale = match rescale {
            Rescale::FixedPoint(factors) => Rescale::FixedPoint(for_each_channel(factors, channels)?),
            Rescale::Real(factors) => Rescale::Real(for_each_channel(factors, channels)?),
        };
        let mut to_bytes = None;
        if let Rescale::FixedPoint(factors) = &rescale {
            for &(multiplier, shift) in factors {
                ensure!(
                    multiplier >= 0 && (-31..=31).contains(&shift),
                    "the scale {multiplier} × 2^({shift} - 31) is out of range"
                );
            }
            if matches!(dtype, DType::I8 | DType::U8) {
                let table = |entry: fn(i32, i32) -> i32| PerChannel::new(factors.iter().map(|&(a, b)| entry(a, b)));
                let shifts_left = factors.iter().any(|&(_, shift)| shift > 0);
                to_bytes = Some(ToBytes {
                    bias: PerChannel::new(bias.values().iter().map(|&bias| bias as i32))?,
                    left: shifts_left.then(|| table(|_, shift| shift.max(0))).transpose()?,
                    multiplier: table(|multiplier, _| multiplier)?,
                    right: table(|_, shift| (-shift).max(0))?,
                    half: table(|_, shift| (1u32 << (-shift).max(0) >> 1) as i32)?,
                    zero_point,
                    clamp,
                });
            }
        }
        Ok(Requantizer { bias, narrow_bias, rescale, zero_point, clamp, dtype, to_bytes })
    }

    pub(super) fn channels(&self) -> usize {
        self.bias.values().len()
    }

    pub(super) fn dtype(&self) -> DType {
        self.dtype
    }

    /// Requantizes `i32` or `i64` sums whose last axis is the channels.
    pub fn apply(&self, sums: &Tensor) -> Result<Tensor> {
        let channels = *sums.shape().last().context("the sums have no channels")?;
        ensure!(channels == self.channels(), "{} does not have {} channels", sums.summary(), self.channels());
        let wide = sums.dtype() == DType::I64 && !self.narrow_bias;
        let (values, (least, greatest)) = (sums.integers()?, self.clamp);
        let results = array::build(values.len(), channels, 4, &|start, out| {
            simd::dispatch(
                #[inline(always)]
                || {
                    for row in values[start..][..out.remaining()].chunks(channels) {
                        let sums = row.iter().zip(self.bias.values()).map(|(sum, &bias)| sum.wrapping_add(bias));
                        let scaled = match &self.rescale {
                            Rescale::FixedPoint(factors) if wide => {
                                out.extend(sums.zip(factors).map(|(sum, &factor)| rescale_wide(sum, factor)))
                            }
                            Rescale::FixedPoint(factors) => {
                                out.extend(sums.zip(factors).map(|(sum, &factor)| rescale_narrow(sum as i32, factor)))
                            }
                            Rescale::Real(factors) => {
                                out.extend(sums.zip(factors).map(|(sum, factor)| (sum as f64 * factor).round() as i32))
                            }
                        };
                        scaled
                            .iter_mut()
                            .for_each(|value| *value = value.saturating_add(self.zero_point).max(least).min(greatest));
                    }
                },
            );
        })?;
        Tensor::new(sums.shape(), results)?.cast(self.dtype)
    }
}

#[inline(always)]
fn rescale_narrow(sum: i32, (multiplier, shift): (i32, i32)) -> i32 {
    simd::shift_right_rounded(simd::mul_high_rounded(sum << shift.max(0), multiplier), (-shift).max(0))
}

/// Rounds once, and takes only the high 16 bits of the multiplier.
pub fn rescale_wide(sum: i64, (multiplier, shift): (i32, i32)) -> i32 {
    let multiplier = ((i128::from(multiplier) + (1 << 15)) >> 16).min(0x7fff);
    let scaled = ((i128::from(sum) * multiplier) << (shift + 31)) + (1 << 45);
    (scaled >> 46).clamp(i32::MIN.into(), i32::MAX.into()) as i32
}

/// The vector form, for fixed-point factors and results of one byte.
pub(super) struct ToBytes {
    bias: PerChannel<i32>,
    /// Absent if no factor is above one, as is usual.
    left: Option<PerChannel<i32>>,
    multiplier: PerChannel<i32>,
    right: PerChannel<i32>,
    half: PerChannel<i32>,
    zero_point: i32,
    clamp: (i32, i32),
}

impl Finish<i32> for ToBytes {
    type Output = u8;
    type Parameters<S: Simd> = (Option<S::Ints>, [S::Ints; 7]);

    #[inline(always)]
    fn parameters<S: Simd>(&self, simd: S, channel: usize) -> Self::Parameters<S> {
        let others = [
            self.bias.vector::<S>(channel),
            self.multiplier.vector::<S>(channel),
            self.right.vector::<S>(channel),
            self.half.vector::<S>(channel),
            simd.splat_i32(self.clamp.0.saturating_sub(self.zero_point)),
            simd.splat_i32(self.clamp.1.saturating_sub(self.zero_point)),
            simd.splat_i32(self.zero_point),
        ];
        (self.left.as_ref().map(|left| left.vector::<S>(channel)), others)
    }

    #[inline(always)]
    unsafe fn store<S: Simd>(simd: S, parameters: &Self::Parameters<S>, sums: S::Ints, target: *mut u8, count: usize) {
        let &(left, [bias, multiplier, right, half, least, greatest, zero_point]) = parameters;
        let mut sums = simd.add_i32(sums, bias);
        if let Some(left) = left {
            sums = simd.shift_left(sums, left);
        }
        let scaled = simd.mul_high_rounded(sums, multiplier);
        let scaled = simd.shift_right_rounded(scaled, right, half);
        let result = simd.add_i32(simd.min_i32(simd.max_i32(scaled, least), greatest), zero_point);
        // SAFETY: the caller's promise.
        unsafe { store(target, simd.low_bytes(result), count) }
    }
}
