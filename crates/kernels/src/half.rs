//! Half precision on `f32` tensors, as a phone's GPU computes: each value and each running sum is rounded to `f16`.

use std::cell::Cell;

use anyhow::Result;
use tensorscope_core::tensor::Tensor;

use crate::array::build;
use crate::simd::dispatch;

/// The greatest finite `f16`.
pub const LIMIT: f32 = 65504.0;
/// Other inputs may well give values four times as large.
pub const NEAR_THE_LIMIT: f32 = LIMIT / 4.0;
/// Below this, `f16` numbers are evenly spaced.
const LEAST_NORMAL: f32 = 1.0 / 16384.0;
/// Two to the number of bits that `f32` has beyond those of `f16`.
const SPARE_BITS_FACTOR: f32 = 8192.0;

thread_local! {
    /// A kernel reads this before it shares out its work.
    static SUMS_IN_HALF: Cell<bool> = const { Cell::new(false) };
}

/// Runs `work` with the sums of `f32` products and reductions kept in half precision.
pub fn with_half_sums<R>(work: impl FnOnce() -> R) -> R {
    let before = SUMS_IN_HALF.replace(true);
    let result = work();
    SUMS_IN_HALF.set(before);
    result
}

pub(crate) fn sums_in_half() -> bool {
    SUMS_IN_HALF.get()
}

/// The nearest `f16`. It has no branches, so that loops over it are vectorized.
#[inline(always)]
pub fn nearest(value: f32) -> f32 {
    let magnitude = value.abs();
    let power = f32::from_bits(magnitude.to_bits() & f32::INFINITY.to_bits());
    // Adding a much larger number pushes the spare bits out.
    let large = power.clamp(LEAST_NORMAL, 65536.0) * SPARE_BITS_FACTOR;
    let rounded = (magnitude + large) - large;
    (if rounded > LIMIT { f32::INFINITY } else { rounded }).copysign(value)
}

/// Each element of an `f32` tensor as the nearest `f16`.
pub fn round(tensor: &Tensor) -> Result<Tensor> {
    let values = tensor.elements::<f32>()?;
    let rounded = build(values.len(), 1, 1, &|start, out| {
        dispatch(
            #[inline(always)]
            || _ = out.extend(values[start..start + out.remaining()].iter().map(|&value| nearest(value))),
        );
    })?;
    Tensor::new(tensor.shape(), rounded)
}

/// The greatest magnitude among the finite values.
pub fn finite_peak(values: &[f32]) -> f32 {
    // Without the sign, the bits are in the order of the magnitudes.
    let bits = dispatch(
        #[inline(always)]
        || values.iter().map(|value| if value.is_finite() { value.abs().to_bits() } else { 0 }).max(),
    );
    f32::from_bits(bits.unwrap_or(0))
}

#[cfg(test)]
mod tests {
    use tensorscope_core::tensor::f16;

    use super::*;
    use crate::math::{Reduction, reduce};
    use crate::nn::matmul;

    #[test]
    fn rounds_as_a_conversion_does() {
        let mut random = fastrand::Rng::with_seed(1);
        let edges = [0.0, -0.0, 65519.9, 65520.0, 2.9e-8, 3.0e-8, 2049.0, 2051.0, f32::MIN, f32::INFINITY];
        for value in edges.into_iter().chain((0..100_000).map(|_| f32::from_bits(random.u32(..)))) {
            let expected = f16::from_f32(value).to_f32();
            let got = nearest(value);
            assert!(got.to_bits() == expected.to_bits() || got.is_nan() && expected.is_nan(), "{value:e}: {got:e}");
        }
    }

    #[test]
    fn a_sum_overflows_on_the_way_to_a_result_that_would_fit() {
        let row = Tensor::new(&[1, 3], vec![40000f32, 40000.0, -40000.0]).unwrap();
        let ones = Tensor::new(&[3, 1], vec![1f32; 3]).unwrap();
        let product = || matmul(&row, &ones, false, false).unwrap().item::<f32>().unwrap();
        assert_eq!([product(), with_half_sums(product)], [40000.0, f32::INFINITY]);

        let values = Tensor::vector(vec![1000f32; 128]);
        let mean = || reduce(Reduction::Mean, &values, &[0], false).unwrap().item::<f32>().unwrap();
        assert_eq!([mean(), with_half_sums(mean)], [1000.0, f32::INFINITY]);
    }

    #[test]
    fn a_long_product_stops_growing() {
        let row = Tensor::new(&[1, 4096], vec![1f32; 4096]).unwrap();
        let sum = with_half_sums(|| matmul(&row, &row, false, true)).unwrap();
        assert_eq!(sum.item::<f32>().unwrap(), 2048.0);
    }
}
