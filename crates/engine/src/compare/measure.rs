//! How far two tensors are apart.

use std::borrow::Cow;

use anyhow::Result;

use tensorscope_core::tensor::{Complex32, Tensor};

#[derive(Clone, Copy, PartialEq, Debug)]
pub struct Errors {
    pub max_abs: f64,
    /// The length of the difference over the length of the reference.
    pub relative: f64,
    pub cosine: f64,
    /// The root mean square of the reference, and of the difference.
    pub signal: f64,
    pub difference: f64,
}

impl Errors {
    /// For two tensors with the same number of elements. A string that differs counts as an error of 1.
    pub fn between(reference: &Tensor, other: &Tensor) -> Result<Errors> {
        if let (Ok(reference), Ok(other)) = (reference.strings(), other.strings()) {
            let same: Vec<f32> = reference.iter().zip(other).map(|(a, b)| f32::from(a == b)).collect();
            return Ok(Errors::of(&vec![1.0; same.len()], &same));
        }
        let mut errors = Errors::of(&numbers(reference)?, &numbers(other)?);
        // Large integers that differ can round to one float.
        if let (0.0, Ok(reference), Ok(other)) = (errors.max_abs, reference.integers(), other.integers()) {
            errors.max_abs = reference.iter().zip(&*other).map(|(a, b)| a.abs_diff(*b)).max().unwrap_or(0) as f64;
        }
        Ok(errors)
    }

    /// As `between`; none for tensors of different sizes or kinds.
    pub fn if_comparable(reference: &Tensor, other: &Tensor) -> Option<Errors> {
        (reference.len() == other.len()).then(|| Errors::between(reference, other).ok()).flatten()
    }

    /// NaNs and infinities agree with their like, and are infinitely far from anything else.
    pub fn of(reference: &[f32], other: &[f32]) -> Errors {
        let mut sums = Sums::of(reference, other);
        if !(sums.reference + sums.other).is_finite() {
            let is_finite = |(a, b): &(f32, f32)| a.is_finite() && b.is_finite();
            let (finite, rest): (Vec<_>, Vec<_>) =
                reference.iter().copied().zip(other.iter().copied()).partition(is_finite);
            let (reference, other): (Vec<f32>, Vec<f32>) = finite.into_iter().unzip();
            sums = Sums::of(&reference, &other);
            if rest.iter().any(|(a, b)| a != b && !(a.is_nan() && b.is_nan())) {
                sums = Sums { difference: f64::INFINITY, max_abs: f64::INFINITY, product: 0.0, ..sums };
            }
        }
        let count = reference.len().max(1) as f64;
        let lengths = (sums.reference * sums.other).sqrt();
        Errors {
            max_abs: sums.max_abs,
            relative: if sums.difference == 0.0 { 0.0 } else { (sums.difference / sums.reference).sqrt() },
            cosine: match lengths {
                _ if sums.difference == 0.0 => 1.0,
                0.0 => 0.0,
                _ => (sums.product / lengths).clamp(-1.0, 1.0),
            },
            signal: (sums.reference / count).sqrt(),
            difference: (sums.difference / count).sqrt(),
        }
    }

    /// The signal-to-noise ratio in decibels; infinite if there is no error.
    pub fn snr_db(&self) -> f64 {
        -20.0 * self.relative.log10()
    }
}

#[derive(Clone, Copy, Default)]
struct Sums {
    reference: f64,
    other: f64,
    product: f64,
    difference: f64,
    max_abs: f64,
}

impl Sums {
    fn of(reference: &[f32], other: &[f32]) -> Sums {
        let mut sums = Sums::default();
        for (&a, &b) in reference.iter().zip(other) {
            let (a, b) = (f64::from(a), f64::from(b));
            sums.reference += a * a;
            sums.other += b * b;
            sums.product += a * b;
            sums.difference += (a - b) * (a - b);
            if (a - b).abs() > sums.max_abs {
                sums.max_abs = (a - b).abs();
            }
        }
        sums
    }
}

/// The elements as floats; a complex number gives two.
pub fn numbers(tensor: &Tensor) -> Result<Cow<'_, [f32]>> {
    match tensor.dtype().is_complex() {
        true => Ok(Cow::Owned(tensor.values::<Complex32>()?.iter().flat_map(|z| [z.re, z.im]).collect())),
        false => tensor.values(),
    }
}

/// The least and the greatest of `values`.
pub fn extremes(values: impl IntoIterator<Item = f64>) -> (f64, f64) {
    values.into_iter().fold((f64::MAX, f64::MIN), |(least, greatest), value| (least.min(value), greatest.max(value)))
}

/// A share as a percentage of two or three digits.
pub fn percent(share: f64) -> String {
    if share > 0.0 && share < 1e-5 {
        return "<0.001%".into();
    }
    format!("{}%", tensorscope_core::tensor::text::rounded(share * 100.0, if share < 0.1 { 2 } else { 3 }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn errors_of_a_known_pair() {
        let errors = Errors::of(&[3.0, 4.0], &[3.0, 4.5]);
        assert_eq!((errors.max_abs, errors.relative), (0.5, 0.1));
        assert!((errors.snr_db() - 20.0).abs() < 1e-12);
        assert!((errors.cosine - 27.0 / (5.0 * 29.25f64.sqrt())).abs() < 1e-12);
    }

    #[test]
    fn a_nan_agrees_only_with_a_nan() {
        assert_eq!(Errors::of(&[f32::NAN, f32::INFINITY, 1.0], &[f32::NAN, f32::INFINITY, 1.0]).relative, 0.0);
        assert_eq!(Errors::of(&[1.0, 1.0], &[f32::NAN, 1.0]).relative, f64::INFINITY);
    }
}
