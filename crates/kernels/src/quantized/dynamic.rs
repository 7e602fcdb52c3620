//! Dynamic-range layers: integer weights, and float inputs that are quantized afresh on each run.

use anyhow::{Result, ensure};

use super::affine::low_bits;
use crate::array::build;
use crate::nn::{BlockFilter, Epilogue, Filter, Operation};
use crate::simd::{dispatch, parallel};
use tensorscope_core::tensor::{Element, Tensor, alloc};

/// How the range of an input is mapped to `i8`.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Range {
    Symmetric,
    Asymmetric,
    /// Asymmetric too, but computed in `f32`, with halves rounded to the even neighbour.
    Xnnpack,
}

/// The mapping for one item of a batch.
#[derive(Clone, Copy, Default)]
struct Mapping {
    scale: f32,
    inverse: f32,
    zero_point: f32,
}

/// An input with each slice along its first axis quantized by itself.
struct Quantized {
    stored: Tensor,
    scales: Vec<f32>,
    zero_points: Vec<i32>,
}

/// The least and the greatest of zero and `values`, passing over NaNs.
#[inline(always)]
fn extremes(values: &[f32]) -> (f32, f32) {
    // Independent lanes, since the compiler may not reorder one chain of comparisons.
    const LANES: usize = 32;
    let mut lows = [0f32; LANES];
    let mut highs = [0f32; LANES];
    let (chunks, rest) = values.as_chunks::<LANES>();
    for chunk in chunks {
        for lane in 0..LANES {
            lows[lane] = if chunk[lane] < lows[lane] { chunk[lane] } else { lows[lane] };
            highs[lane] = if chunk[lane] > highs[lane] { chunk[lane] } else { highs[lane] };
        }
    }
    (lows.iter().chain(rest).copied().fold(0.0, f32::min), highs.iter().chain(rest).copied().fold(0.0, f32::max))
}

impl Range {
    pub fn asymmetric_if(asymmetric: bool) -> Range {
        if asymmetric { Range::Asymmetric } else { Range::Symmetric }
    }

    fn mapping(self, (low, high): (f32, f32)) -> Mapping {
        if low == high {
            return Mapping { scale: 1.0, inverse: 1.0, zero_point: 0.0 };
        }
        match self {
            Range::Symmetric => {
                let reach = high.max(-low);
                Mapping { scale: reach / 127.0, inverse: 127.0 / reach, zero_point: 0.0 }
            }
            Range::Asymmetric => {
                let scale = f64::from(high - low) / 255.0;
                let (below, above) = (f64::from(-low) / scale, f64::from(high) / scale);
                // The zero point is measured from the end that is nearer to it.
                let zero_point = if 128.0 + below < 127.0 + above { below - 128.0 } else { 127.0 - above };
                let zero_point = zero_point.round().clamp(-128.0, 127.0);
                Mapping { scale: scale as f32, inverse: 1.0 / scale as f32, zero_point: zero_point as f32 }
            }
            Range::Xnnpack => {
                let inverse = 255.0 / (high - low);
                let is_near_low = (low * inverse - 128.0) + (high * inverse + 127.0) > 0.0;
                let zero_point = if is_near_low { -128.0 - low * inverse } else { 127.0 - high * inverse };
                Mapping { scale: 1.0 / inverse, inverse, zero_point: zero_point.clamp(-128.0, 127.0).round_ties_even() }
            }
        }
    }

    fn quantize(self, input: &Tensor) -> Result<Quantized> {
        ensure!(input.rank() > 0, "expected a batch, got {}", input.summary());
        let values = input.elements::<f32>()?;
        if values.is_empty() {
            return Ok(Quantized {
                stored: Tensor::new::<i8>(input.shape(), Vec::new())?,
                scales: vec![1.0],
                zero_points: vec![0],
            });
        }
        let item_len = values.len() / input.shape()[0];
        let mut stored = alloc::filled(&[values.len()], 0i8)?;
        let mut items = alloc::collect(stored.chunks_mut(item_len).map(|item| (item, Mapping::default())))?;
        let part_len = items.len().div_ceil(parallel::threads());
        parallel::for_chunks(&mut items, part_len, values.len(), &|first, part| {
            dispatch(
                #[inline(always)]
                || {
                    for ((stored, mapping), item) in part.iter_mut().zip(values[first * item_len..].chunks(item_len)) {
                        *mapping = self.mapping(extremes(item));
                        self.quantize_item(*mapping, item, stored);
                    }
                },
            );
        })?;
        let scales = items.iter().map(|(_, mapping)| mapping.scale).collect();
        let zero_points = items.iter().map(|(_, mapping)| mapping.zero_point as i32).collect();
        Ok(Quantized { stored: Tensor::new(input.shape(), stored)?, scales, zero_points })
    }

    #[inline(always)]
    fn quantize_item(self, Mapping { inverse, zero_point, .. }: Mapping, item: &[f32], stored: &mut [i8]) {
        if self == Range::Xnnpack {
            for (stored, value) in stored.iter_mut().zip(item) {
                let level = (value * inverse).round_ties_even() + zero_point;
                // A NaN takes the highest level.
                let level = if level < 127.0 { level } else { 127.0 };
                *stored = low_bits(if level > -128.0 { level } else { -128.0 }) as i8;
            }
        } else {
            for (stored, value) in stored.iter_mut().zip(item) {
                *stored = ((value * inverse).round() + zero_point) as i8;
            }
        }
    }

    /// The real values that are left of `input` once it is quantized.
    pub fn round_trip(self, input: &Tensor) -> Result<Tensor> {
        let Quantized { stored, scales, zero_points } = self.quantize(input)?;
        let item_len = input.len() / scales.len();
        let real = stored.elements::<i8>()?.iter().enumerate().map(|(index, &value)| {
            let item = index / item_len;
            (i32::from(value) - zero_points[item]) as f32 * scales[item]
        });
        Tensor::new(input.shape(), alloc::collect(real)?)
    }
}

pub enum DynamicWeights {
    /// With one scale for all output channels, or one for each.
    Channels(Filter, Vec<f32>),
    /// Only for a fully connected layer.
    Blocks(BlockFilter),
}

pub struct DynamicFilter {
    weights: DynamicWeights,
    range: Range,
    /// What is left to multiply each channel's sums by.
    channel_scales: Vec<f32>,
}

impl DynamicFilter {
    pub fn new(weights: DynamicWeights, range: Range) -> Result<DynamicFilter> {
        let (channels, scales) = match &weights {
            DynamicWeights::Channels(filter, scales) => (filter.outputs(), &scales[..]),
            DynamicWeights::Blocks(filter) => (filter.outputs(), &[1.0][..]),
        };
        ensure!([1, channels].contains(&scales.len()), "{} scales do not fit {channels} channels", scales.len());
        let channel_scales = alloc::collect((0..channels).map(|channel| scales[channel % scales.len()]))?;
        Ok(DynamicFilter { weights, range, channel_scales })
    }

    pub fn apply(&self, input: &Tensor, operation: Operation, epilogue: &Epilogue) -> Result<Tensor> {
        let Quantized { stored, scales, zero_points } = self.range.quantize(input)?;
        match &self.weights {
            DynamicWeights::Channels(filter, _) => {
                self.to_real::<i32>(&filter.integer_sums(&stored, &zero_points, operation)?, &scales, epilogue)
            }
            DynamicWeights::Blocks(filter) => {
                self.to_real::<f32>(&filter.apply(&stored, &zero_points)?, &scales, epilogue)
            }
        }
    }

    /// Scales the sums, adds the bias and clamps. There is an input scale for each equal part of the sums.
    fn to_real<T: Element>(&self, sums: &Tensor, input_scales: &[f32], epilogue: &Epilogue) -> Result<Tensor> {
        let channels = self.channel_scales.len();
        let bias = match epilogue.bias {
            Some(bias) => bias.values::<f32>()?,
            None => alloc::filled(&[channels], 0.0)?.into(),
        };
        ensure!(bias.len() == channels, "a bias of {} values does not fit {channels} channels", bias.len());
        let values = sums.elements::<T>()?;
        let item_len = values.len() / input_scales.len();
        let results = build(values.len(), channels.max(1), 1, &|start, out| {
            dispatch(
                #[inline(always)]
                || {
                    let (least, greatest) = epilogue.clamp;
                    for start in (start..start + out.remaining()).step_by(channels.max(1)) {
                        let input_scale = input_scales[start / item_len];
                        let sums = values[start..].iter().map(|sum| sum.convert::<f32>());
                        let terms = sums.zip(&self.channel_scales).zip(&*bias);
                        // The next layer rounds these results, so even their last bits count.
                        let pixel = if self.range == Range::Xnnpack {
                            out.extend(terms.map(|((sum, &scale), &bias)| (sum * input_scale).mul_add(scale, bias)))
                        } else {
                            out.extend(terms.map(|((sum, &scale), &bias)| sum * (scale * input_scale) + bias))
                        };
                        for value in pixel {
                            *value = value.clamp(least, greatest);
                        }
                    }
                },
            );
        })?;
        Tensor::new(sums.shape(), results)
    }
}
