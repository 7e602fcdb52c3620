//! Counting values into bins, and ranking a class among its scores.

use anyhow::{Result, ensure};

use super::{Reduction, segment};
use crate::array::fill;
use tensorscope_core::tensor::{DType, Tensor, alloc};

/// A matrix of `shape` that sums `weights`, or ones if those are empty, at `[row_of(i), values[i]]`.
/// Values beyond the last column are dropped. With `binary` it holds only whether any value fell there.
pub fn bincount(
    values: &Tensor,
    row_of: &dyn Fn(usize) -> usize,
    shape: [usize; 2],
    weights: &Tensor,
    binary: bool,
) -> Result<Tensor> {
    let [rows, bins] = shape;
    let count = alloc::element_count(&shape)?;
    let dtype = weights.dtype();
    ensure!(
        weights.is_empty() || weights.len() == values.len(),
        "{} does not suit {}",
        weights.summary(),
        values.summary()
    );
    let mut ids = alloc::with_capacity(values.len())?;
    for (at, &value) in values.integers()?.iter().enumerate() {
        ensure!(value >= 0, "the value {value} to count is negative");
        ensure!(row_of(at) < rows, "the row {} is not in [0, {rows})", row_of(at));
        ids.push(if value < bins as i64 { (row_of(at) * bins) as i64 + value } else { -1 });
    }
    let weights = if weights.is_empty() || binary {
        fill(&Tensor::scalar(1).cast(dtype)?, &[ids.len()])?
    } else {
        weights.reshaped(&[ids.len()])?
    };
    let sums = segment(Reduction::Sum, &weights, &Tensor::vector(ids), count, None)?.reshaped(&shape)?;
    if binary { sums.cast(DType::Bool)?.cast(dtype) } else { Ok(sums) }
}

/// Counts as `i64` in `bins` equal parts of a range. The outer bins also take what lies beyond them.
pub fn histogram(values: &Tensor, [low, high]: [f64; 2], bins: usize) -> Result<Tensor> {
    ensure!(low < high && bins > 0, "[{low}, {high}] cannot be divided into {bins} bins");
    let mut counts = alloc::filled(&[bins], 0i64)?;
    let width = (high - low) / bins as f64;
    for &value in values.values::<f64>()?.iter() {
        ensure!(!value.is_nan(), "NaN belongs in no bin");
        counts[(((value - low) / width) as usize).min(bins - 1)] += 1;
    }
    Ok(Tensor::vector(counts))
}

/// Whether fewer than `k` scores of each row exceed its target's. A row with NaN or infinity gives `false`.
pub fn in_top_k(scores: &Tensor, targets: &Tensor, k: i64) -> Result<Tensor> {
    let [rows, classes] = scores.dims()?;
    ensure!(targets.shape() == [rows], "the targets {} do not suit {}", targets.summary(), scores.summary());
    let scores = scores.values::<f64>()?;
    let mut results = alloc::with_capacity(rows)?;
    for (row, &target) in targets.integers()?.iter().enumerate() {
        let row = &scores[row * classes..][..classes];
        let own = usize::try_from(target).ok().and_then(|target| row.get(target));
        let higher = own.map(|own| row.iter().filter(|&score| score > own).count() as i64);
        results.push(higher.is_some_and(|higher| higher < k) && row.iter().all(|score| score.is_finite()));
    }
    Tensor::from_bools(&[rows], results)
}
