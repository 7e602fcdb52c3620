//! The difference of two tensors, taken in a type wide enough that it cannot wrap.

use anyhow::{Result, ensure};

use super::view::chunks;
use super::{Complex64, DType, Element, Shape, Tensor, View, alloc};
use crate::job::Job;

/// The type of the difference.
pub fn dtype(first: DType, second: DType) -> DType {
    let both = [first, second];
    if first.is_complex() || second.is_complex() {
        DType::C128
    } else if both.iter().all(|dtype| !dtype.is_float() && dtype.bits() <= 32) {
        DType::I64
    } else if both.iter().all(|&dtype| dtype == DType::F32 || dtype.bits() <= 16) {
        DType::F32
    } else {
        DType::F64
    }
}

/// Axes of size 1 do not count.
pub fn ensure_same_shape(first: &[usize], second: &[usize]) -> Result<()> {
    let is_same = first.iter().filter(|&&size| size != 1).eq(second.iter().filter(|&&size| size != 1));
    ensure!(is_same, "the shapes [{}] and [{}] differ", Shape::fixed(first), Shape::fixed(second));
    Ok(())
}

/// `first` less `second`, in the shape of `first`.
pub fn subtract(first: &View, second: &View, job: &Job) -> Result<Tensor> {
    ensure_same_shape(&first.shape(), &second.shape())?;
    match dtype(first.dtype(), second.dtype()) {
        DType::C128 => in_chunks::<Complex64>(first, second, job),
        DType::I64 => in_chunks::<i64>(first, second, job),
        DType::F32 => in_chunks::<f32>(first, second, job),
        _ => in_chunks::<f64>(first, second, job),
    }
}

fn in_chunks<T: Element>(first: &View, second: &View, job: &Job) -> Result<Tensor> {
    let mut elements: Vec<T> = alloc::with_capacity(first.len())?;
    for positions in chunks(0..first.len(), 1 << 14) {
        job.advance(positions.start, first.len())?;
        let left = first.values(positions.clone())?;
        let right = second.values(positions)?;
        if left.dtype().is_integer() && right.dtype().is_integer() {
            // Subtracted before they are rounded, 64-bit neighbours stay apart.
            let pairs = exact_integers(&left)?.into_iter().zip(exact_integers(&right)?);
            elements.extend(pairs.map(|(a, b)| T::from_f64((a - b) as f64)));
        } else {
            let left = left.values::<Complex64>()?;
            let right = right.values::<Complex64>()?;
            elements.extend(left.iter().zip(right.iter()).map(|(a, b)| T::from_complex(a - b)));
        }
    }
    Tensor::new(&first.shape(), elements)
}

/// The elements of an integer tensor, in a type that holds those of every width and sign.
pub(super) fn exact_integers(tensor: &Tensor) -> Result<Vec<i128>> {
    if tensor.dtype() == DType::U64 {
        return Ok(tensor.elements::<u64>()?.iter().copied().map(i128::from).collect());
    }
    Ok(tensor.integers()?.iter().copied().map(i128::from).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_difference_neither_wraps_nor_loses_neighbours() {
        let cases = [
            (Tensor::vector(vec![0u8]), Tensor::vector(vec![255u8]), Tensor::vector(vec![-255i64])),
            (Tensor::vector(vec![u64::MAX]), Tensor::vector(vec![u64::MAX - 1]), Tensor::vector(vec![1f64])),
            (Tensor::vector(vec![0.5f32]), Tensor::scalar(2i8), Tensor::vector(vec![-1.5f32])),
        ];
        for (first, second, expected) in cases {
            assert_eq!(subtract(&first.into(), &second.into(), &Job::default()).unwrap(), expected);
        }
        assert_eq!(ensure_same_shape(&[2, 3], &[3, 2]).unwrap_err().to_string(), "the shapes [2×3] and [3×2] differ");
    }
}
