//! Sums, means, products and norms of quantized values.

use anyhow::{Context, Result, ensure};

use super::{Affine, Backend, Multiplier};
use crate::array::transpose;
use crate::math::{Reduction, reduce};

use tensorscope_core::tensor::{DType, Dims, Tensor, alloc};

/// The sums of the stored values over some axes, and the number of values in each.
struct Totals {
    sums: Tensor,
    count: usize,
}

impl Totals {
    fn new(input: &Tensor, axes: &[usize], keep_dims: bool) -> Result<Totals> {
        let sums = reduce(Reduction::Sum, &input.cast(DType::I32)?, axes, keep_dims)?;
        Ok(Totals { count: input.len() / sums.len().max(1), sums })
    }

    fn map(&self, dtype: DType, function: impl Fn(i32) -> i32) -> Result<Tensor> {
        let results = alloc::collect(self.sums.elements::<i32>()?.iter().map(|&sum| function(sum)))?;
        Tensor::new(self.sums.shape(), results)?.cast(dtype)
    }

    fn in_fixed_point(&self, [from, to]: [Affine; 2], factor: Multiplier) -> Result<Tensor> {
        let excess = (self.count as i32).wrapping_mul(from.zero_point);
        self.map(to.dtype, |sum| to.store(factor.apply(sum.wrapping_sub(excess))))
    }

    /// XNNPACK joins both zero points into one term before it rounds.
    fn in_xnnpack(&self, [from, to]: [Affine; 2], factor: f32) -> Result<Tensor> {
        let offset = to.zero_point as f32 - self.count as f32 * from.zero_point as f32 * factor;
        let (least, greatest) = to.range();
        self.map(to.dtype, |sum| ((sum as f32 * factor + offset).round_ties_even() as i32).clamp(least, greatest))
    }
}

pub fn sum(
    input: &Tensor,
    [from, to]: [Affine; 2],
    axes: &[usize],
    keep_dims: bool,
    backend: Backend,
) -> Result<Tensor> {
    let totals = Totals::new(input, axes, keep_dims)?;
    let factor = from.scale / to.scale;
    match backend {
        Backend::Reference => totals.in_fixed_point([from, to], Multiplier::ratio(&[from.scale], to.scale)),
        Backend::Optimized => {
            let offset = -from.zero_point as f32 * factor * totals.count as f32;
            totals.map(to.dtype, |sum| to.nearest(sum as f32 * factor + offset, backend))
        }
        Backend::Xnnpack => totals.in_xnnpack([from, to], factor),
    }
}

pub fn mean(
    input: &Tensor,
    [from, to]: [Affine; 2],
    axes: &[usize],
    keep_dims: bool,
    backend: Backend,
) -> Result<Tensor> {
    let totals = Totals::new(input, axes, keep_dims)?;
    let count = totals.count;
    // LiteRT stores 0 for the mean of nothing, whatever the zero point.
    if count == 0 {
        return Tensor::zeros(to.dtype, totals.sums.shape());
    }
    if backend == Backend::Xnnpack {
        return totals.in_xnnpack([from, to], from.scale / to.scale * (1.0 / count as f32));
    }
    // The division goes into the mantissa, which keeps as many bits as the shift allows.
    let factor = Multiplier::ratio(&[from.scale], to.scale);
    let bits = (count.ilog2() as i32).min(32).min(31 + factor.shift);
    let mantissa = ((i64::from(factor.mantissa) << bits) / count as i64) as i32;
    totals.in_fixed_point([from, to], Multiplier { mantissa, shift: factor.shift - bits })
}

/// The product over `axes`. Each of its steps takes an equal share of the rescaling, so that none overflows.
pub fn product(input: &Tensor, [from, to]: [Affine; 2], axes: &[usize], keep_dims: bool) -> Result<Tensor> {
    let (reduced, kept): (Vec<usize>, Vec<usize>) = (0..input.rank()).partition(|axis| axes.contains(axis));
    let count: usize = reduced.iter().map(|&axis| input.shape()[axis]).product();
    ensure!(count > 0, "a quantized product of nothing is not defined");
    let share = Multiplier::new(f64::from(from.scale) / f64::from(to.scale).powf(1.0 / count as f64));
    let rows = transpose(input, &[&kept[..], &reduced].concat())?;
    let mut results = alloc::with_capacity(input.len() / count)?;
    for row in rows.values::<i32>()?.chunks(count) {
        let steps = row.iter().map(|&value| i64::from(value - from.zero_point));
        let total = steps.reduce(|total, next| share.apply_wide(total * next).into()).unwrap_or(0);
        results.push(to.store(share.apply_wide(total)));
    }
    let mut shape = Dims::new();
    for (axis, &size) in input.shape().iter().enumerate() {
        if kept.contains(&axis) {
            shape.push(size);
        } else if keep_dims {
            shape.push(1);
        }
    }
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
