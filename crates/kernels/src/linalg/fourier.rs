//! Discrete Fourier transforms of any length, over a tensor's last axes.

use std::f64::consts::PI;

use anyhow::{Result, ensure};

use crate::array::{Padding, build, pad, split_at_axis, transpose};
use tensorscope_core::tensor::{Complex64, DType, Tensor, alloc};

/// The forward transform of one length. Other lengths than powers of two become a convolution, by Bluestein's method.
struct Plan {
    length: usize,
    /// The first half of the roots of unity of the power of two that is transformed.
    roots: Vec<Complex64>,
    /// Bluestein's chirp, and the transform of its conjugate. Empty for a power of two.
    chirp: Vec<Complex64>,
    filter: Vec<Complex64>,
}

impl Plan {
    fn new(length: usize) -> Result<Plan> {
        let size = if length.is_power_of_two() { length } else { (2 * length).next_power_of_two() };
        let turn = |halves: usize, of: usize| Complex64::cis(-PI * halves as f64 / of as f64);
        let roots = alloc::collect((0..size / 2).map(|at| turn(2 * at, size)))?;
        let mut plan = Plan { length, roots, chirp: Vec::new(), filter: Vec::new() };
        if size != length {
            let square = |at: usize| ((at as u128).pow(2) % (2 * length as u128)) as usize;
            plan.chirp = alloc::collect((0..length).map(|at| turn(square(at), length)))?;
            let tap = |at: usize| plan.chirp.get(at.min(size - at)).map_or(Complex64::ZERO, |z| z.conj() / size as f64);
            let mut filter = alloc::collect((0..size).map(tap))?;
            plan.butterflies(&mut filter);
            plan.filter = filter;
        }
        Ok(plan)
    }

    fn butterflies(&self, values: &mut [Complex64]) {
        let levels = values.len().trailing_zeros();
        for at in 1..values.len() {
            let mirrored = at.reverse_bits() >> (usize::BITS - levels);
            if at < mirrored {
                values.swap(at, mirrored);
            }
        }
        for half in (0..levels).map(|level| 1 << level) {
            for group in values.chunks_exact_mut(2 * half) {
                let (evens, odds) = group.split_at_mut(half);
                let roots = self.roots.iter().step_by(self.roots.len() / half);
                for ((even, odd), root) in evens.iter_mut().zip(odds).zip(roots) {
                    let turned = *odd * root;
                    *odd = *even - turned;
                    *even += turned;
                }
            }
        }
    }

    fn transform(&self, values: &mut Vec<Complex64>) {
        if self.chirp.is_empty() {
            return self.butterflies(values);
        }
        for (value, chirp) in values.iter_mut().zip(&self.chirp) {
            *value *= chirp;
        }
        values.resize(self.filter.len(), Complex64::ZERO);
        self.butterflies(values);
        // Between two conjugations, the forward transform is the inverse one.
        for (value, tap) in values.iter_mut().zip(&self.filter) {
            *value = (*value * tap).conj();
        }
        self.butterflies(values);
        values.truncate(self.length);
        for (value, chirp) in values.iter_mut().zip(&self.chirp) {
            *value = value.conj() * chirp;
        }
    }
}

/// Transforms `axis` into `length` elements. If it has fewer, it is half of a real signal's spectrum.
fn along(input: &Tensor, axis: usize, length: usize, inverse: bool) -> Result<Tensor> {
    let [outer, size, inner] = split_at_axis(input.shape(), axis)?;
    let mut shape = input.shape().to_vec();
    shape[axis] = length;
    let count = alloc::element_count(&shape)?;
    if count == 0 {
        return Tensor::zeros(DType::C128, &shape);
    }
    let signals = transpose(&input.reshaped(&[outer, size, inner])?, &[0, 2, 1])?;
    let plan = Plan::new(length)?;
    let signals = signals.values::<Complex64>()?;
    let results = build(count, length, 32, &|start, out| {
        let mut values = Vec::new();
        for signal in signals[start / length * size..].chunks_exact(size).take(out.remaining() / length) {
            values.clear();
            values.extend((0..length).map(|at| if at < size { signal[at] } else { signal[length - at].conj() }));
            if inverse {
                // The inverse is the forward transform of the reversed signal, scaled.
                values[1..].reverse();
                for value in &mut values {
                    *value /= length as f64;
                }
            }
            plan.transform(&mut values);
            out.copy(&values);
        }
    })?;
    transpose(&Tensor::new(&[outer, inner, length], results)?, &[0, 2, 1])?.reshaped(&shape)
}

/// Crops the last axes to `lengths`, or pads them with zeros.
fn fit(input: &Tensor, lengths: &[usize]) -> Result<Tensor> {
    ensure!((1..=input.rank()).contains(&lengths.len()), "the lengths {lengths:?} do not suit {}", input.summary());
    let mut paddings = vec![Padding::default(); input.rank()];
    for ((padding, &size), &length) in paddings.iter_mut().zip(input.shape()).rev().zip(lengths.iter().rev()) {
        padding.high = i64::try_from(length)? - size as i64;
    }
    pad(input, None, &paddings)
}

fn over_axes(mut values: Tensor, axes: std::ops::Range<usize>, inverse: bool) -> Result<Tensor> {
    for axis in axes {
        values = along(&values, axis, values.shape()[axis], inverse)?;
    }
    Ok(values)
}

/// `lengths`, with the last cut to the part of a real signal's spectrum that is not redundant.
fn half_spectrum(lengths: &[usize]) -> Vec<usize> {
    let mut halved = lengths.to_vec();
    if let Some(last @ 1..) = halved.last_mut() {
        *last = *last / 2 + 1;
    }
    halved
}

/// Complex to complex. Here and below, the last axes are first cropped or padded to suit `lengths`.
pub fn fft(input: &Tensor, lengths: &[usize], inverse: bool) -> Result<Tensor> {
    ensure!(input.dtype().is_complex(), "expected complex numbers, got {}", input.summary());
    over_axes(fit(input, lengths)?, input.rank() - lengths.len()..input.rank(), inverse)?.cast(input.dtype())
}

pub fn rfft(input: &Tensor, lengths: &[usize]) -> Result<Tensor> {
    ensure!(input.dtype().is_float(), "expected real numbers, got {}", input.summary());
    let spectrum = over_axes(fit(input, lengths)?, input.rank() - lengths.len()..input.rank(), false)?;
    fit(&spectrum, &half_spectrum(lengths))?.cast(if input.dtype() == DType::F64 { DType::C128 } else { DType::C64 })
}

/// `lengths` are those of the real result.
pub fn irfft(input: &Tensor, lengths: &[usize]) -> Result<Tensor> {
    ensure!(input.dtype().is_complex(), "expected complex numbers, got {}", input.summary());
    let spectrum = fit(input, &half_spectrum(lengths))?;
    let rank = input.rank();
    let signal =
        along(&over_axes(spectrum, rank - lengths.len()..rank - 1, true)?, rank - 1, lengths[lengths.len() - 1], true)?;
    signal.cast(if input.dtype() == DType::C128 { DType::F64 } else { DType::F32 })
}
