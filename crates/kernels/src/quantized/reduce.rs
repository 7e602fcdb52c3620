//! Sums, means, products and norms of quantized values.

use anyhow::{Context, Result, ensure};

use super::{Affine, Multiplier};
use crate::array::transpose;
use crate::math::{Reduction, reduce};
use crate::nn::rescale_wide;
use tensorscope_core::tensor::{DType, Dims, Tensor, alloc};

/// The sum or the mean over `axes`.
pub fn sum(input: &Tensor, [from, to]: [Affine; 2], axes: &[usize], keep_dims: bool, mean: bool) -> Result<Tensor> {
    let sums = reduce(Reduction::Sum, &input.cast(DType::I32)?, axes, keep_dims)?;
    let count = (input.len() / sums.len().max(1)) as i64;
    let mut factor = Multiplier::ratio(&[from.scale], to.scale);
    if mean && count > 0 {
        // The division goes into the mantissa, which keeps as many bits as the shift allows.
        let bits = (count.ilog2() as i32).min(32).min(31 + factor.shift);
        let mantissa = ((i64::from(factor.mantissa) << bits) / count) as i32;
        factor = Multiplier { mantissa, shift: factor.shift - bits };
    }
    let offset = (count as i32).wrapping_mul(from.zero_point);
    let results = sums.elements::<i32>()?.iter().map(|&sum| to.store(factor.apply(sum.wrapping_sub(offset))));
    Tensor::new(sums.shape(), alloc::collect(results)?)?.cast(to.dtype)
}

/// The product over `axes`. Each of its steps takes an equal share of the rescaling, so that none overflows.
pub fn product(input: &Tensor, [from, to]: [Affine; 2], axes: &[usize], keep_dims: bool) -> Result<Tensor> {
    let (reduced, kept): (Vec<usize>, Vec<usize>) = (0..input.rank()).partition(|axis| axes.contains(axis));
    let count: usize = reduced.iter().map(|&axis| input.shape()[axis]).product();
    ensure!(count > 0, "a quantized product of nothing is not defined");
    let share = Multiplier::new(f64::from(from.scale) / f64::from(to.scale).powf(1.0 / count as f64));
    let rescale = |value: i64| rescale_wide(value, (share.mantissa, share.shift));
    let multiply = |row: &[i32]| {
        let steps = row.iter().map(|&value| i64::from(value - from.zero_point));
        to.store(rescale(steps.reduce(|total, next| rescale(total * next).into()).unwrap_or(0)))
    };
    let results =
        transpose(input, &[&kept[..], &reduced].concat())?.values::<i32>()?.chunks(count).map(multiply).collect();
    let size =
        |(axis, &size): (usize, &usize)| if reduced.contains(&axis) { keep_dims.then_some(1) } else { Some(size) };
    let shape: Dims = input.shape().iter().enumerate().filter_map(size).collect();
    Tensor::new(&shape, results)?.cast(to.dtype)
}

/// Scales each row of bytes along the last axis to length 1, which the result stores as 128 steps.
pub fn l2_normalize(input: &Tensor, [from, to]: [Affine; 2]) -> Result<Tensor> {
    ensure!(from.dtype.size() == 1 && to.scale == 1.0 / 128.0, "expected bytes, and a result of scale 1/128");
    let length = *input.shape().last().context("a scalar has no axis to normalize")?;
    let mut results = alloc::with_capacity(input.len())?;
    for row in input.values::<i32>()?.chunks(length.max(1)) {
        let steps = row.iter().map(|value| value - from.zero_point);
        let factor =
            Multiplier::inverse_sqrt(steps.clone().map(|step| step.saturating_pow(2)).fold(0, i32::saturating_add));
        // The two types round in different places.
        let scaled =
            |step: i32| if to.dtype == DType::U8 { factor.apply(step << 7) } else { factor.shifted(7).apply(step) };
        results.extend(steps.map(|step| to.store(scaled(step))));
    }
    Tensor::new(input.shape(), results)?.cast(to.dtype)
}
