//! Maxima and minima by a plain comparison, as LiteRT takes them. No comparison with NaN holds, so whether a NaN is
//! passed on depends on which side it is.

use anyhow::Result;

use crate::array::{self, broadcast_shapes, zip};
use crate::math::{self, Extreme, Reduction};
use crate::simd::dispatch;
use tensorscope_core::tensor::{DType, Tensor, alloc};

#[inline(always)]
fn is_beyond(extreme: Extreme, first: f32, second: f32) -> bool {
    if extreme == Extreme::Max { first > second } else { first < second }
}

/// `first` if it is beyond `second`. So `second` wins if either is NaN.
#[inline(always)]
fn pick(extreme: Extreme, first: f32, second: f32) -> f32 {
    if is_beyond(extreme, first, second) { first } else { second }
}

/// With broadcasting. Gives `second` if either is NaN.
pub fn elementwise(extreme: Extreme, first: &Tensor, second: &Tensor) -> Result<Tensor> {
    let shape = broadcast_shapes(first.shape(), second.shape())?;
    let first_values = first.values::<f32>()?;
    let second_values = second.values::<f32>()?;
    let operands = [(&first_values[..], first.shape()), (&second_values[..], second.shape())];
    let results = zip(operands, &shape, 1, &|firsts, seconds, out| {
        dispatch(
            #[inline(always)]
            || _ = out.extend(firsts.iter().zip(seconds).map(|(&a, &b)| pick(extreme, a, b))),
        );
    })?;
    Tensor::new(&shape, results)?.cast(first.dtype())
}

/// What a reduction does on meeting a NaN.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum OnNan {
    /// Passes over it, having started from the farthest finite number.
    Skip,
    /// Passes over it, having started from the first element. A NaN there stays.
    SkipUnlessFirst,
    /// Forgets what came before it. A NaN at the end stays.
    Restart,
}

/// The maximum or minimum of `f32` values over `axes`. The input must not be empty.
pub fn reduce(extreme: Extreme, input: &Tensor, axes: &[usize], keep_dims: bool, on_nan: OnNan) -> Result<Tensor> {
    let (reduction, farthest) = match extreme {
        Extreme::Max => (Reduction::Max, f32::MIN),
        Extreme::Min => (Reduction::Min, f32::MAX),
    };
    // The general kernel is faster, and differs only where its result is not finite.
    let usual = math::reduce(reduction, input, axes, keep_dims)?;
    if usual.elements::<f32>()?.iter().all(|value| value.is_finite()) {
        return Ok(usual);
    }
    let (reduced, kept): (Vec<usize>, Vec<usize>) = (0..input.rank()).partition(|axis| axes.contains(axis));
    let rows = array::transpose(input, &[kept, reduced].concat())?;
    let results = rows.elements::<f32>()?.chunks(input.len() / usual.len()).map(|row| match on_nan {
        OnNan::Skip => row.iter().fold(farthest, |best, &value| pick(extreme, value, best)),
        OnNan::SkipUnlessFirst => row.iter().fold(row[0], |best, &value| pick(extreme, value, best)),
        OnNan::Restart => row.iter().fold(row[0], |best, &value| pick(extreme, best, value)),
    });
    Tensor::new(usual.shape(), alloc::collect(results)?)
}

/// As `math::arg_extreme`, with LiteRT's treatment of NaN.
pub fn arg_extreme(extreme: Extreme, input: &Tensor, axis: usize) -> Result<Tensor> {
    let usual = math::arg_extreme(extreme, input, axis)?;
    if input.dtype() != DType::F32 || !input.elements::<f32>()?.iter().any(|value| value.is_nan()) {
        return Ok(usual);
    }
    let is_last = axis + 1 == input.rank();
    let order: Vec<usize> = (0..input.rank()).filter(|&other| other != axis).chain([axis]).collect();
    let rows = array::transpose(input, &order)?;
    let rows = rows.elements::<f32>()?.chunks(input.shape()[axis]);
    Tensor::new(usual.shape(), alloc::collect(rows.map(|row| position_in(row, extreme, is_last) as i64))?)
}

/// A NaN loses to any number. Along the last axis LiteRT works in vectors, where a NaN can still hide the winner.
fn position_in(row: &[f32], extreme: Extreme, takes_vectors: bool) -> usize {
    const LANES: usize = 4;
    let plainly_better =
        |best: usize, other: usize| if is_beyond(extreme, row[other], row[best]) { other } else { best };
    let better = |best: usize, other: usize| {
        if row[best].is_nan() && !row[other].is_nan() { other } else { plainly_better(best, other) }
    };
    let in_vectors = if takes_vectors { row.len() / LANES * LANES } else { 0 };
    let mut best = 0;
    if in_vectors > 0 {
        let lanes: [usize; LANES] = std::array::from_fn(|lane| (lane..in_vectors).step_by(LANES).fold(lane, better));
        // The lanes are joined by a plain comparison, so one that holds only NaNs hides its neighbour.
        let winner = plainly_better(plainly_better(lanes[0], lanes[1]), plainly_better(lanes[2], lanes[3]));
        best = lanes.into_iter().filter(|&lane| row[lane] == row[winner]).min().unwrap_or(0);
    }
    (in_vectors..row.len()).fold(best, better)
}
