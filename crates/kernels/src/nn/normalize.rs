//! Softmax and the normalizations, along the last axis unless one is given.

use anyhow::{Context, Result, bail, ensure};
use num_traits::Float;
use rten_simd::SimdOp;

use crate::array::{self, Writer};
use crate::simd::dispatch;
use tensorscope_core::tensor::{DType, Element, Tensor, alloc};

fn row_len(input: &Tensor) -> Result<usize> {
    ensure!(input.dtype().is_float(), "expected floating-point numbers, got {}", input.summary());
    input.shape().last().copied().with_context(|| format!("{} has no axis to normalize", input.summary()))
}

/// Computes in `T`. `rewrite` gets each row, and a copy of it to turn into the result.
fn map_rows<T: Element>(input: &Tensor, cost: usize, rewrite: &(dyn Fn(&[T], &mut [T]) + Sync)) -> Result<Tensor> {
    let len = row_len(input)?.max(1);
    let values = input.values::<T>()?;
    let results = array::build(values.len(), len, cost, &|start, out| {
        for row in values[start..][..out.remaining()].chunks(len) {
            rewrite(row, out.copy(row));
        }
    })?;
    Tensor::new(input.shape(), results)?.cast(input.dtype())
}

/// The greatest value, and the sum of the exponentials of the values less that.
fn shifted_exponentials(row: &[f64]) -> (f64, f64) {
    let greatest = row.iter().copied().fold(f64::NEG_INFINITY, f64::max);
    (greatest, row.iter().map(|value| (value - greatest).exp()).sum())
}

/// The softmax of `beta × input`.
pub fn softmax(input: &Tensor, beta: f32) -> Result<Tensor> {
    if input.dtype() == DType::F64 {
        return map_rows(input, 16, &|_, row: &mut [f64]| {
            for value in row.iter_mut() {
                *value *= f64::from(beta);
            }
            let (greatest, total) = shifted_exponentials(row);
            for value in row.iter_mut() {
                *value = (*value - greatest).exp() / total;
            }
        });
    }
    map_rows(input, 6, &|_, row: &mut [f32]| {
        if beta != 1.0 {
            for value in row.iter_mut() {
                *value *= beta;
            }
        }
        rten_vecmath::Softmax::new_mut(row).dispatch();
    })
}

pub fn log_softmax(input: &Tensor) -> Result<Tensor> {
    map_rows(input, 16, &|_, row: &mut [f64]| {
        let (greatest, total) = shifted_exponentials(row);
        let logarithm = total.ln();
        for value in row.iter_mut() {
            *value = *value - greatest - logarithm;
        }
    })
}

/// Divides each row by its length, or by `epsilon` if that is larger.
pub fn l2_normalize(input: &Tensor, epsilon: f32) -> Result<Tensor> {
    map_rows(input, 4, &|_, row: &mut [f64]| {
        let length = row.iter().map(|value| value * value).sum::<f64>().sqrt();
        let divisor = if length < epsilon.into() { epsilon.into() } else { length };
        for value in row.iter_mut() {
            *value /= divisor;
        }
    })
}

/// Divides each value by `(bias + alpha × Σ squares)^beta`, summing over the channels within `radius` of its own.
pub fn local_response_normalize(input: &Tensor, radius: usize, bias: f32, alpha: f32, beta: f32) -> Result<Tensor> {
    map_rows(input, 16 + radius.min(row_len(input)?), &|row: &[f32], results| {
        for (channel, result) in results.iter_mut().enumerate() {
            let neighbours = &row[channel.saturating_sub(radius)..=channel.saturating_add(radius).min(row.len() - 1)];
            *result *= (bias + alpha * neighbours.iter().map(|value| value * value).sum::<f32>()).powf(-beta);
        }
    })
}

/// `(input - center) × scale + shift`, with one of each for each index along `axis`: a batch normalization.
pub fn scale_channels(input: &Tensor, axis: usize, center: &[f64], scale: &[f64], shift: &[f64]) -> Result<Tensor> {
    fn apply<T: Element + Float>(input: &Tensor, inner: usize, tables: [&[f64]; 3]) -> Result<Tensor> {
        let [center, scale, shift] =
            tables.map(|table| table.iter().map(|&value| T::from_f64(value)).collect::<Vec<_>>());
        let values = input.values::<T>()?;
        let channels = center.len();
        let unit = if inner == 1 { channels } else { inner }.max(1);
        let results = array::build(values.len(), unit, 1, &|start, out: &mut Writer<T>| {
            dispatch(
                #[inline(always)]
                || {
                    for (index, run) in values[start..][..out.remaining()].chunks(unit).enumerate() {
                        if inner == 1 {
                            let terms = run.iter().zip(&center).zip(&scale).zip(&shift);
                            out.extend(
                                terms.map(|(((&value, &center), &scale), &shift)| (value - center) * scale + shift),
                            );
                        } else {
                            let channel = (start / inner + index) % channels;
                            out.extend(
                                run.iter().map(|&value| (value - center[channel]) * scale[channel] + shift[channel]),
                            );
                        }
                    }
                },
            );
        })?;
        Tensor::new(input.shape(), results)?.cast(input.dtype())
    }

    row_len(input)?;
    let [_, channels, inner] = array::split_at_axis(input.shape(), axis)?;
    let tables = [center, scale, shift];
    if let Some(table) = tables.iter().find(|table| table.len() != channels) {
        bail!("{} parameters do not fit the {channels} channels of {}", table.len(), input.summary());
    }
    if input.dtype() == DType::F64 { apply::<f64>(input, inner, tables) } else { apply::<f32>(input, inner, tables) }
}

/// The mean and the population variance at each index along `axis`.
pub fn channel_moments(input: &Tensor, axis: usize) -> Result<(Vec<f64>, Vec<f64>)> {
    let [outer, channels, inner] = array::split_at_axis(input.shape(), axis)?;
    let values = input.values::<f64>()?;
    let average = |term: &dyn Fn(usize, f64) -> f64| -> Result<Vec<f64>> {
        let mut sums = alloc::filled(&[channels], 0.0)?;
        for (run, channel) in values.chunks(inner.max(1)).zip((0..channels).cycle()) {
            sums[channel] += run.iter().map(|&value| term(channel, value)).sum::<f64>();
        }
        Ok(sums.into_iter().map(|sum| sum / (outer * inner) as f64).collect())
    };
    let means = average(&|_, value| value)?;
    let variances = average(&|channel, value| (value - means[channel]).powi(2))?;
    Ok((means, variances))
}
