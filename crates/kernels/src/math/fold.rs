//! Applying a binary function over and over: along an axis, or into chosen positions.
//!
//! The running value is kept in the wide type, and rounded once at the end. A 16-bit float is rounded at each step, as
//! in the runtimes, because there the loss is large enough to show.

use anyhow::{Result, bail};

use super::Binary;
use super::binary::{Scalar, check_domain, common_dtype};
use crate::array::split_at_axis;
use tensorscope_core::tensor::{DType, Element, Tensor, alloc, bf16, f16};

/// Work that is written once for the three wide types.
trait Fold {
    fn run<T: Element>(&self, combine: &dyn Fn(T, T) -> T) -> Result<Tensor>;
}

fn fold(function: Binary, dtype: DType, work: &impl Fold) -> Result<Tensor> {
    match Scalar::find(function, dtype)? {
        Scalar::Real(apply) if dtype == DType::F16 => work.run(&|x, y| f16::from_f32(apply(x, y) as f32).to_f64()),
        Scalar::Real(apply) if dtype == DType::BF16 => work.run(&|x, y| bf16::from_f32(apply(x, y) as f32).to_f64()),
        Scalar::Real(apply) => work.run(&apply),
        Scalar::Integer(apply, width) => work.run(&|x, y| apply(x, y, width)),
        Scalar::Complex(apply) => work.run(&apply),
    }
}

/// The scalar that `function` leaves every other unchanged with.
pub fn identity(function: Binary, dtype: DType) -> Result<Tensor> {
    let range = if dtype == DType::Bool { Some((0, 1)) } else { dtype.integer_range() };
    let value = match (function, range) {
        (Binary::Add | Binary::Or | Binary::Xor, _) => Tensor::scalar(0),
        (Binary::Mul, _) => Tensor::scalar(1),
        (Binary::And, _) => Tensor::scalar(-1),
        (Binary::Max, Some((least, _))) => Tensor::scalar(least as i64),
        (Binary::Min, Some((_, greatest))) => Tensor::scalar(greatest as u64),
        (Binary::Max | Binary::LogAddExp, None) => Tensor::scalar(f64::NEG_INFINITY),
        (Binary::Min, None) => Tensor::scalar(f64::INFINITY),
        _ => bail!("{function:?} has no identity"),
    };
    value.cast(dtype)
}

/// Reduces the middle axis of `[outer, size, inner]`. The result is flat, and still in the wide type.
pub(super) fn reduce_middle(function: Binary, input: &Tensor, sizes: [usize; 3]) -> Result<Tensor> {
    struct Reduce<'a>(&'a Tensor, [usize; 3]);
    impl Fold for Reduce<'_> {
        fn run<T: Element>(&self, combine: &dyn Fn(T, T) -> T) -> Result<Tensor> {
            let Reduce(input, [outer, size, inner]) = *self;
            let mut totals = alloc::with_capacity(outer * inner)?;
            for slab in input.values::<T>()?.chunks_exact(size * inner) {
                let start = totals.len();
                totals.extend_from_slice(&slab[..inner]);
                for row in slab[inner..].chunks_exact(inner) {
                    combine_into(&mut totals[start..], row, combine);
                }
            }
            Ok(Tensor::vector(totals))
        }
    }
    fold(function, input.dtype(), &Reduce(input, sizes))
}

fn combine_into<T: Copy>(totals: &mut [T], values: &[T], combine: &dyn Fn(T, T) -> T) {
    for (total, &value) in totals.iter_mut().zip(values) {
        *total = combine(*total, value);
    }
}

/// Running totals along `axis`. An exclusive total leaves out its own element; a reversed one runs from the end.
pub fn scan(function: Binary, input: &Tensor, axis: usize, exclusive: bool, reverse: bool) -> Result<Tensor> {
    struct Scan<'a> {
        input: &'a Tensor,
        identity: Tensor,
        sizes: [usize; 3],
        exclusive: bool,
        reverse: bool,
    }
    impl Fold for Scan<'_> {
        fn run<T: Element>(&self, combine: &dyn Fn(T, T) -> T) -> Result<Tensor> {
            let [_, size, inner] = self.sizes;
            let mut values = self.input.values::<T>()?.into_owned();
            let identity = self.identity.item::<T>()?;
            let mut totals = vec![identity; inner];
            for slab in values.chunks_exact_mut(size * inner) {
                totals.fill(identity);
                for step in 0..size {
                    let row = if self.reverse { size - 1 - step } else { step };
                    for (value, total) in slab[row * inner..][..inner].iter_mut().zip(&mut totals) {
                        let before = std::mem::replace(total, combine(*total, *value));
                        *value = if self.exclusive { before } else { *total };
                    }
                }
            }
            Tensor::new(self.input.shape(), values)
        }
    }
    let dtype = input.dtype();
    let sizes = split_at_axis(input.shape(), axis)?;
    if input.is_empty() {
        return Ok(input.clone());
    }
    fold(function, dtype, &Scan { input, identity: identity(function, dtype)?, sizes, exclusive, reverse })?.cast(dtype)
}

/// Combines consecutive runs of `length` elements of `updates` into `base`, at the flat positions `starts`.
pub fn accumulate(
    function: Binary,
    base: &Tensor,
    updates: &Tensor,
    length: usize,
    starts: &[usize],
) -> Result<Tensor> {
    struct Accumulate<'a>(&'a Tensor, &'a Tensor, usize, &'a [usize]);
    impl Fold for Accumulate<'_> {
        fn run<T: Element>(&self, combine: &dyn Fn(T, T) -> T) -> Result<Tensor> {
            let Accumulate(base, updates, length, starts) = *self;
            let mut totals = base.values::<T>()?.into_owned();
            for (&start, update) in starts.iter().zip(updates.values::<T>()?.chunks_exact(length.max(1))) {
                combine_into(&mut totals[start..][..length], update, combine);
            }
            Tensor::new(base.shape(), totals)
        }
    }
    let dtype = common_dtype(base, updates)?;
    check_domain(function, updates)?;
    fold(function, dtype, &Accumulate(base, updates, length, starts))?.cast(dtype)
}
