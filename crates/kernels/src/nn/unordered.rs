//! Maxima and minima by a plain comparison, as LiteRT takes them. No comparison with NaN holds, so whether a NaN is
//! passed on depends on which side it is.

use anyhow::Result;

use crate::array::{self, broadcast_shapes, zip};
use crate::math::{self, Extreme, Reduction};
use crate::simd::dispatch;
use tensorscope_core::tensor::{Tensor, alloc};

/// `first` if it is beyond `second`. So `second` wins if either is NaN.
#[inline(always)]
fn pick(extreme: Extreme, first: f32, second: f32) -> f32 {
    let is_beyond = if extreme == Extreme::Max { first > second } else { first < second };
    if is_beyond { first } else { second }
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
