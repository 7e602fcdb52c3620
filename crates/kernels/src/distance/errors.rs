//! The usual measures of error, taken so that a mask's huge numbers hide nothing.

use anyhow::{Result, ensure};
use tensorscope_core::tensor::Tensor;

use super::{LEAST_HUGE, Numbers, ceiling, normalizer};
use crate::simd;

/// So many sums are kept side by side, for the compiler to vectorize.
const LANES: usize = 8;
/// The squares of smaller numbers, and of their rounding errors, may vanish.
const LEAST_PLAIN: f64 = 1e-100;

#[derive(Clone, Copy, PartialEq, Debug)]
pub struct Errors {
    pub max_abs: f64,
    /// The length of the difference over that of the reference. Elements that are huge beside the rest are measured
    /// apart from it, and the worse of the two counts. It is infinite where the NaNs or infinities differ.
    pub relative: f64,
    pub cosine: f64,
    /// The root mean square of the reference, and of the difference.
    pub signal: f64,
    pub difference: f64,
    /// How many elements are NaN or infinite in the reference, and in the other, without being the same in both.
    pub non_finite: [usize; 2],
}

#[derive(Clone, Copy, Default)]
struct Sums {
    count: usize,
    reference: f64,
    other: f64,
    product: f64,
    difference: f64,
}

impl Sums {
    #[inline(always)]
    fn add(&mut self, reference: f64, other: f64) {
        self.count += 1;
        self.reference += reference * reference;
        self.other += other * other;
        self.product += reference * other;
        self.difference += (reference - other) * (reference - other);
    }

    fn relative(&self) -> f64 {
        if self.difference == 0.0 { 0.0 } else { (self.difference / self.reference).sqrt() }
    }

    fn cosine(&self) -> f64 {
        let lengths = self.reference.sqrt() * self.other.sqrt();
        if self.difference == 0.0 {
            1.0
        } else if lengths.is_normal() {
            (self.product / lengths).clamp(-1.0, 1.0)
        } else {
            0.0
        }
    }
}

/// The terms of `Sums`, and the greatest magnitudes of the reference and of the difference.
#[derive(Default)]
struct Lanes {
    reference: [f64; LANES],
    other: [f64; LANES],
    product: [f64; LANES],
    difference: [f64; LANES],
    peak: [f64; LANES],
    max_abs: [f64; LANES],
}

impl Lanes {
    #[inline(always)]
    fn add<T: Copy + Into<f64>>(&mut self, reference: &[T; LANES], other: &[T; LANES]) {
        for lane in 0..LANES {
            let a: f64 = reference[lane].into();
            let b: f64 = other[lane].into();
            self.reference[lane] += a * a;
            self.other[lane] += b * b;
            self.product[lane] += a * b;
            self.difference[lane] += (a - b) * (a - b);
            self.peak[lane] = greater(a.abs(), self.peak[lane]);
            self.max_abs[lane] = greater((a - b).abs(), self.max_abs[lane]);
        }
    }
}

/// Unlike `f64::max`, it is one vector instruction.
#[inline(always)]
fn greater(a: f64, b: f64) -> f64 {
    if a > b { a } else { b }
}

fn padded<T: Copy + Default>(rest: &[T]) -> [T; LANES] {
    std::array::from_fn(|lane| rest.get(lane).copied().unwrap_or_default())
}

impl Errors {
    pub const NONE: Errors =
        Errors { max_abs: 0.0, relative: 0.0, cosine: 1.0, signal: 0.0, difference: 0.0, non_finite: [0, 0] };

    /// Of tensors that have nothing to do with each other.
    pub const ENDLESS: Errors = Errors {
        max_abs: f64::INFINITY,
        relative: f64::INFINITY,
        cosine: 0.0,
        difference: f64::INFINITY,
        ..Errors::NONE
    };

    /// For tensors with the same number of elements. A string that differs counts as an error of 1.
    pub fn between(reference: &Tensor, other: &Tensor) -> Result<Errors> {
        ensure!(
            reference.len() == other.len() && reference.dtype().is_complex() == other.dtype().is_complex(),
            "{} cannot be compared with {}",
            other.summary(),
            reference.summary()
        );
        if let (Ok(reference), Ok(other)) = (reference.strings(), other.strings()) {
            let same: Vec<f32> = reference.iter().zip(other).map(|(a, b)| f32::from(a == b)).collect();
            return Ok(Errors::of(&vec![1.0; same.len()], &same));
        }
        let mut errors = match (Numbers::of(reference)?, Numbers::of(other)?) {
            (Numbers::Single(reference), Numbers::Single(other)) => Errors::of(&reference, &other),
            (reference, other) => Errors::of(&reference.doubles(), &other.doubles()),
        };
        // Large integers that differ can round to one float.
        if errors.max_abs == 0.0 && reference.dtype().is_integer() && other.dtype().is_integer() {
            let (reference, other) = (reference.integers()?, other.integers()?);
            errors.max_abs = reference.iter().zip(&*other).map(|(a, b)| a.abs_diff(*b)).max().unwrap_or(0) as f64;
        }
        Ok(errors)
    }

    /// As `between`, but endless for tensors that cannot be compared.
    pub fn or_endless(reference: &Tensor, other: &Tensor) -> Errors {
        Errors::between(reference, other).unwrap_or(Errors::ENDLESS)
    }

    pub fn of<T: Copy + Default + Into<f64>>(reference: &[T], other: &[T]) -> Errors {
        let plain = simd::dispatch(
            #[inline(always)]
            || Errors::of_plain_numbers(reference, other),
        );
        plain.unwrap_or_else(|| Errors::of_any_numbers(reference, other))
    }

    /// The usual case, in one quick pass. None if an element is not finite, or the reference is huge or tiny.
    #[inline(always)]
    fn of_plain_numbers<T: Copy + Default + Into<f64>>(reference: &[T], other: &[T]) -> Option<Errors> {
        let count = reference.len().min(other.len());
        let (reference_chunks, reference_rest) = reference[..count].as_chunks();
        let (other_chunks, other_rest) = other[..count].as_chunks();
        let mut lanes = Lanes::default();
        for (reference, other) in reference_chunks.iter().zip(other_chunks) {
            lanes.add(reference, other);
        }
        lanes.add(&padded(reference_rest), &padded(other_rest));

        let sums = Sums {
            count,
            reference: lanes.reference.iter().sum(),
            other: lanes.other.iter().sum(),
            product: lanes.product.iter().sum(),
            difference: lanes.difference.iter().sum(),
        };
        let peak = lanes.peak.into_iter().fold(0.0, f64::max);
        if !sums.difference.is_finite() || !(LEAST_PLAIN..LEAST_HUGE).contains(&peak) {
            return None;
        }
        Some(Errors {
            max_abs: lanes.max_abs.into_iter().fold(0.0, f64::max),
            relative: sums.relative(),
            cosine: sums.cosine(),
            signal: (sums.reference / count as f64).sqrt(),
            difference: (sums.difference / count as f64).sqrt(),
            non_finite: [0, 0],
        })
    }

    fn of_any_numbers<T: Copy + Into<f64>>(reference: &[T], other: &[T]) -> Errors {
        let ceiling = ceiling(reference);
        let factor = normalizer(ceiling);
        let mut ordinary = Sums::default();
        let mut huge = Sums::default();
        let mut errors = Errors::NONE;
        for (&a, &b) in reference.iter().zip(other) {
            let a: f64 = a.into();
            let b: f64 = b.into();
            if a.is_finite() && b.is_finite() {
                if (a - b).abs() > errors.max_abs {
                    errors.max_abs = (a - b).abs();
                }
                if a.abs() <= ceiling {
                    ordinary.add(a * factor, b * factor);
                } else {
                    huge.add(1.0, b / a);
                }
            } else if a != b && !(a.is_nan() && b.is_nan()) {
                errors.non_finite[0] += usize::from(!a.is_finite());
                errors.non_finite[1] += usize::from(!b.is_finite());
            }
        }

        let count = ordinary.count.max(1) as f64;
        errors.signal = (ordinary.reference / count).sqrt() / factor;
        if errors.non_finite != [0, 0] {
            return Errors { signal: errors.signal, non_finite: errors.non_finite, ..Errors::ENDLESS };
        }
        errors.relative = ordinary.relative().max(huge.relative());
        errors.cosine = ordinary.cosine().min(huge.cosine());
        errors.difference = ((ordinary.difference / count).sqrt() / factor).max(huge.relative() * errors.signal);
        errors
    }

    /// The signal-to-noise ratio in decibels; infinite if there is no error.
    pub fn snr_db(&self) -> f64 {
        -20.0 * self.relative.log10()
    }
}

/// How many integers, booleans or strings differ.
pub fn count_unequal(reference: &Tensor, other: &Tensor) -> Result<usize> {
    if let (Ok(reference), Ok(other)) = (reference.strings(), other.strings()) {
        return Ok(reference.iter().zip(other).filter(|(a, b)| a != b).count());
    }
    Ok(reference.values::<i64>()?.iter().zip(&*other.values::<i64>()?).filter(|(a, b)| a != b).count())
}

/// The ordinary elements at one index of an axis.
#[derive(Clone, Copy, Default, Debug)]
pub struct Slice {
    /// The reference's greatest magnitude.
    pub peak: f64,
    /// The sums of the squares of the reference, and of the difference.
    pub reference: f64,
    pub difference: f64,
}

pub fn slices(reference: &Tensor, other: &Tensor, axis: usize) -> Result<Vec<Slice>> {
    let count = reference.shape()[axis];
    let mut slices = vec![Slice::default(); count];
    let run = reference.shape()[axis + 1..].iter().product::<usize>().max(1);
    let expected = reference.values::<f32>()?;
    let got = other.values::<f32>()?;
    let ceiling = ceiling(&expected);
    for (index, (expected, got)) in expected.chunks(run).zip(got.chunks(run)).enumerate() {
        let slice = &mut slices[index % count];
        for (&a, &b) in expected.iter().zip(got) {
            let a = f64::from(a);
            if a.abs() <= ceiling && b.is_finite() {
                slice.peak = slice.peak.max(a.abs());
                slice.reference += a * a;
                slice.difference += (a - f64::from(b)).powi(2);
            }
        }
    }
    Ok(slices)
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
    fn the_quick_pass_gives_what_the_careful_one_gives() {
        let mut random = fastrand::Rng::with_seed(1);
        for count in 1..40 {
            let reference: Vec<f32> = (0..count).map(|_| random.f32() - 0.4).collect();
            let other: Vec<f32> = reference.iter().map(|value| value + random.f32() - 0.5).collect();
            let both =
                [Errors::of_plain_numbers(&reference, &other).unwrap(), Errors::of_any_numbers(&reference, &other)];
            let [quick, careful] = both.map(|is| [is.max_abs, is.relative, is.cosine, is.signal, is.difference]);
            assert!(quick.iter().zip(careful).all(|(x, y)| (x - y).abs() < 1e-12), "{both:?}");
        }
    }

    #[test]
    fn a_nan_agrees_only_with_a_nan() {
        assert_eq!(Errors::of(&[f32::NAN, f32::INFINITY, 1.0], &[f32::NAN, f32::INFINITY, 1.0]).relative, 0.0);
        let errors = Errors::of(&[1.0, 1.0], &[f32::NAN, 1.0]);
        assert_eq!((errors.relative, errors.non_finite), (f64::INFINITY, [0, 1]));
    }

    #[test]
    fn a_mask_hides_nothing_and_is_judged_too() {
        assert_eq!(Errors::of(&[2.0, -1e9], &[1.0, -1e9]).relative, 0.5);
        assert_eq!(Errors::of(&[2.0, -1e9], &[2.0, 0.0]).relative, 1.0);
    }

    #[test]
    fn the_size_of_the_values_does_not_matter() {
        for size in [1e-200, 1e-9, 1e60, 1e200] {
            assert!((Errors::of(&[size, -size], &[5.0 * size, -5.0 * size]).relative - 4.0).abs() < 1e-9, "{size}");
        }
    }
}
