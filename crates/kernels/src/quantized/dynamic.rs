//! Dynamic-range layers: integer weights, and float inputs that are quantized afresh on each run.

use anyhow::{Result, ensure};

use crate::nn::{Filter, Operation};
use crate::simd::dispatch;
use tensorscope_core::tensor::{Tensor, alloc};

/// How the range of an input is mapped to `i8`.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Range {
    Symmetric,
    Asymmetric,
}

impl Range {
    pub fn asymmetric_if(asymmetric: bool) -> Range {
        if asymmetric { Range::Asymmetric } else { Range::Symmetric }
    }

    /// Appends the stored values of `item`, and gives their scale and zero point.
    #[inline(always)]
    fn quantize_item(self, item: &[f32], stored: &mut Vec<i8>) -> (f32, i32) {
        let (low, high) = item.iter().fold((0f32, 0f32), |(low, high), &value| (low.min(value), high.max(value)));
        let (scale, inverse, zero_point) = match self {
            _ if low == high => (1.0, 1.0, 0.0),
            Range::Symmetric => (high.max(-low) / 127.0, 127.0 / high.max(-low), 0.0),
            Range::Asymmetric => {
                let scale = (f64::from(high) - f64::from(low)) / 255.0;
                let zero_point = (-128.0 - f64::from(low) / scale).round().clamp(-128.0, 127.0);
                (scale as f32, 1.0 / scale as f32, zero_point as f32)
            }
        };
        let start = stored.len();
        stored.resize(start + item.len(), 0);
        for (stored, value) in stored[start..].iter_mut().zip(item) {
            *stored = (zero_point + value * inverse).round() as i8;
        }
        (scale, zero_point as i32)
    }

    /// Quantizes each slice along the first axis by itself.
    fn quantize(self, input: &Tensor) -> Result<(Tensor, Vec<f32>, Vec<i32>)> {
        ensure!(input.rank() > 0, "expected a batch, got {}", input.summary());
        let (values, mut stored) = (input.elements::<f32>()?, alloc::with_capacity(input.len())?);
        let items = values.chunks((values.len() / input.shape()[0].max(1)).max(1));
        let (scales, zero_points) = items
            .map(|item| {
                dispatch(
                    #[inline(always)]
                    || self.quantize_item(item, &mut stored),
                )
            })
            .unzip();
        Ok((Tensor::new(input.shape(), stored)?, scales, zero_points))
    }

    /// The real values that are left of `input` once it is quantized.
    pub fn round_trip(self, input: &Tensor) -> Result<Tensor> {
        let (stored, scales, zero_points) = self.quantize(input)?;
        let item_length = input.len() / scales.len().max(1);
        let real = |(index, &value): (usize, &i8)| {
            (i32::from(value) - zero_points[index / item_length]) as f32 * scales[index / item_length]
        };
        Tensor::new(input.shape(), alloc::collect(stored.elements::<i8>()?.iter().enumerate().map(real))?)
    }
}

pub struct DynamicFilter {
    pub filter: Filter,
    /// One for all output channels, or one for each.
    pub scales: Vec<f32>,
    pub range: Range,
}

impl DynamicFilter {
    pub fn apply(&self, input: &Tensor, operation: Operation) -> Result<Tensor> {
        let (stored, input_scales, zero_points) = self.range.quantize(input)?;
        let sums = self.filter.integer_sums(&stored, if input.is_empty() { &[0] } else { &zero_points }, operation)?;
        let channels = sums.shape().last().copied().unwrap_or(1);
        ensure!(
            [1, channels].contains(&self.scales.len()),
            "{} scales do not fit {channels} channels",
            self.scales.len()
        );
        let mut results = alloc::with_capacity(sums.len())?;
        let items = sums.elements::<i32>()?.chunks((sums.len() / input_scales.len().max(1)).max(1));
        for (item, input_scale) in items.zip(input_scales.iter().chain([&0.0])) {
            let factors: Vec<f32> =
                self.scales.iter().cycle().take(channels).map(|scale| scale * input_scale).collect();
            for row in item.chunks(channels) {
                results.extend(row.iter().zip(&factors).map(|(&sum, factor)| sum as f32 * factor));
            }
        }
        Tensor::new(sums.shape(), results)
    }
}
