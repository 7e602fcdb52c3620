//! Scaling integer sums to a quantized result, with each of the roundings that LiteRT's kernels use.

use anyhow::{Context, Result, bail, ensure};

use super::finish::{Finish, PerChannel};
use crate::array::{self, Writer};
use crate::quantized::Multiplier;
use crate::simd::{self, Simd, store};
use tensorscope_core::tensor::{DType, Tensor, alloc};

/// How a sum is multiplied by its factor and rounded.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Rounding {
    /// `Multiplier::apply`.
    FixedPoint,
    /// `Multiplier::apply_upward` for the results of a vector loop, and `apply` for those that it leaves over.
    FixedPointUpward(VectorLoop),
    /// `Multiplier::apply_wide`.
    FixedPointWide,
    /// In `f64`, with halves away from zero.
    Double,
    /// In `f32`, with halves to the even neighbour.
    Single,
}

/// Which results LiteRT computes in a vector loop.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum VectorLoop {
    All,
    /// Whole vectors of this many channels in each pixel.
    Channels(usize),
    /// Whole vectors of this many elements in the tensor.
    Elements(usize),
}

/// From a sum to steps of the result.
#[derive(Clone, Debug)]
pub struct Rescale {
    /// One for all channels, or one for each.
    pub factors: Vec<f64>,
    pub rounding: Rounding,
}

/// Adds the bias to a sum, rescales it, adds the zero point and clamps.
pub struct Requantizer {
    bias: PerChannel<i64>,
    factors: Vec<f64>,
    multipliers: Vec<Multiplier>,
    rounding: Rounding,
    zero_point: i32,
    clamp: (i32, i32),
    dtype: DType,
    pub(super) to_bytes: Option<ToBytes>,
}

impl Requantizer {
    pub fn new(
        channels: usize,
        bias: Option<&Tensor>,
        Rescale { mut factors, rounding }: Rescale,
        zero_point: i32,
        clamp: (i32, i32),
        dtype: DType,
    ) -> Result<Requantizer> {
        if let Some(factor) = factors.iter().find(|factor| !(0.0..f64::INFINITY).contains(*factor)) {
            bail!("the scales give the factor {factor}, which is out of range");
        }
        let mut multipliers: Vec<Multiplier> = factors.iter().map(|&factor| Multiplier::new(factor)).collect();
        if let [factor] = factors[..] {
            factors = alloc::filled(&[channels], factor)?;
            multipliers = alloc::filled(&[channels], multipliers[0])?;
        }
        ensure!(factors.len() == channels, "{} scales do not fit {channels} output channels", factors.len());
        let bias = PerChannel::bias(bias, channels)?;
        let scalar = Requantizer { bias, factors, multipliers, rounding, zero_point, clamp, dtype, to_bytes: None };
        Ok(Requantizer { to_bytes: ToBytes::new(&scalar)?, ..scalar })
    }

    pub(super) fn channels(&self) -> usize {
        self.factors.len()
    }

    pub(super) fn dtype(&self) -> DType {
        self.dtype
    }

    /// Requantizes integer sums whose last axis is the channels.
    pub fn apply(&self, sums: &Tensor) -> Result<Tensor> {
        let channels = *sums.shape().last().context("the sums have no channels")?;
        ensure!(channels == self.channels(), "{} does not have {} channels", sums.summary(), self.channels());
        let values = sums.integers()?;
        let (least, greatest) = self.clamp;
        let results = array::build(values.len(), channels, 4, &|start, out| {
            simd::dispatch(
                #[inline(always)]
                || {
                    for start in (start..start + out.remaining()).step_by(channels) {
                        for value in self.rescale_pixel(&values, start, out) {
                            *value = value.saturating_add(self.zero_point).max(least).min(greatest);
                        }
                    }
                },
            );
        })?;
        Tensor::new(sums.shape(), results)?.cast(self.dtype)
    }

    /// Appends the rescaled sums of the pixel that begins at `start`.
    #[inline(always)]
    fn rescale_pixel<'a>(&self, all_sums: &[i64], start: usize, out: &'a mut Writer<i32>) -> &'a mut [i32] {
        let sums = all_sums[start..].iter().zip(self.bias.values()).map(|(sum, &bias)| sum.wrapping_add(bias));
        match self.rounding {
            Rounding::FixedPoint => out.extend(sums.zip(&self.multipliers).map(|(sum, by)| by.apply(sum as i32))),
            Rounding::FixedPointUpward(vector_loop) => {
                let in_vectors = match vector_loop {
                    VectorLoop::All => self.channels(),
                    VectorLoop::Channels(lanes) => self.channels() / lanes * lanes,
                    VectorLoop::Elements(lanes) => (all_sums.len() / lanes * lanes).saturating_sub(start),
                };
                out.extend(sums.zip(&self.multipliers).enumerate().map(|(channel, (sum, by))| {
                    if channel < in_vectors { by.apply_upward(sum as i32) } else { by.apply(sum as i32) }
                }))
            }
            Rounding::FixedPointWide => out.extend(sums.zip(&self.multipliers).map(|(sum, by)| by.apply_wide(sum))),
            Rounding::Double => out.extend(sums.zip(&self.factors).map(|(sum, by)| (sum as f64 * by).round() as i32)),
            Rounding::Single => {
                out.extend(sums.zip(&self.factors).map(|(sum, &by)| (sum as f32 * by as f32).round_ties_even() as i32))
            }
        }
    }
}

/// The vector form, for results of one byte with the two roundings that most layers have.
pub(super) struct ToBytes {
    bias: PerChannel<i32>,
    factors: ByteFactors,
    zero_point: i32,
    /// In steps from the zero point.
    clamp: (i32, i32),
}

enum ByteFactors {
    Single(PerChannel<f32>),
    /// The shift to the left, the mantissa, the shift to the right, and half of what that divides by.
    FixedPoint([PerChannel<i32>; 4]),
}

/// `ByteFactors` for one vector of channels, with the bounds.
#[derive(Clone, Copy)]
pub(super) enum FactorVectors<S: Simd> {
    Single { factor: S::Floats, least: S::Floats, greatest: S::Floats },
    FixedPoint { parts: [S::Ints; 4], least: S::Ints, greatest: S::Ints },
}

impl ToBytes {
    fn new(scalar: &Requantizer) -> Result<Option<ToBytes>> {
        let Requantizer { rounding, dtype, zero_point, clamp: (least, greatest), .. } = *scalar;
        let factors = match (rounding, dtype) {
            (Rounding::Single, DType::I8 | DType::U8) => {
                ByteFactors::Single(PerChannel::new(scalar.factors.iter().map(|&factor| factor as f32))?)
            }
            (Rounding::FixedPoint, DType::I8 | DType::U8) => {
                let multipliers = scalar.multipliers.iter();
                let right_shifts = multipliers.clone().map(|by| (-by.shift).max(0));
                ByteFactors::FixedPoint([
                    PerChannel::new(multipliers.clone().map(|by| by.shift.max(0)))?,
                    PerChannel::new(multipliers.map(|by| by.mantissa))?,
                    PerChannel::new(right_shifts.clone())?,
                    PerChannel::new(right_shifts.map(|bits| (1u32 << bits >> 1) as i32))?,
                ])
            }
            _ => return Ok(None),
        };
        let bias = PerChannel::new(scalar.bias.values().iter().map(|&bias| bias as i32))?;
        let clamp = (least.saturating_sub(zero_point), greatest.saturating_sub(zero_point));
        Ok(Some(ToBytes { bias, factors, zero_point, clamp }))
    }
}

impl Finish<i32> for ToBytes {
    type Output = u8;
    /// The bias, the factors and the zero point.
    type Parameters<S: Simd> = (S::Ints, FactorVectors<S>, S::Ints);

    #[inline(always)]
    fn parameters<S: Simd>(&self, simd: S, channel: usize) -> Self::Parameters<S> {
        let (least, greatest) = self.clamp;
        let factors = match &self.factors {
            ByteFactors::Single(factors) => FactorVectors::Single {
                factor: factors.vector::<S>(channel),
                least: simd.splat(least as f32),
                greatest: simd.splat(greatest as f32),
            },
            ByteFactors::FixedPoint([left, mantissa, right, half]) => FactorVectors::FixedPoint {
                parts: [
                    left.vector::<S>(channel),
                    mantissa.vector::<S>(channel),
                    right.vector::<S>(channel),
                    half.vector::<S>(channel),
                ],
                least: simd.splat_i32(least),
                greatest: simd.splat_i32(greatest),
            },
        };
        (self.bias.vector::<S>(channel), factors, simd.splat_i32(self.zero_point))
    }

    #[inline(always)]
    unsafe fn store<S: Simd>(simd: S, parameters: &Self::Parameters<S>, sums: S::Ints, target: *mut u8, count: usize) {
        let &(bias, factors, zero_point) = parameters;
        let sums = simd.add_i32(sums, bias);
        let steps = match factors {
            FactorVectors::Single { factor, least, greatest } => {
                let scaled = simd.mul(simd.to_floats(sums), factor);
                simd.round(simd.min(simd.max(scaled, least), greatest))
            }
            FactorVectors::FixedPoint { parts: [left, mantissa, right, half], least, greatest } => {
                let scaled = simd.mul_high_rounded(simd.shift_left(sums, left), mantissa);
                simd.min_i32(simd.max_i32(simd.shift_right_rounded(scaled, right, half), least), greatest)
            }
        };
        // SAFETY: the caller's promise.
        unsafe { store(target, simd.low_bytes(simd.add_i32(steps, zero_point)), count) }
    }
}
