//! Batched matrix products of two operands that both change from run to run.

use std::borrow::Cow;
use std::sync::OnceLock;

use anyhow::{Result, bail, ensure};

use super::finish::Unchanged;
use super::geometry::{Patches, grid_offsets};
use super::panels::{Extent, Panels, Strides};
use super::wide::{self, Number, with_sum_type};
use super::{Epilogue, Filter, Layout, Operation, product};
use crate::array;
use crate::simd::{Level, dispatch, parallel};
use tensorscope_core::job::Job;
use tensorscope_core::tensor::{DType, Dims, Tensor, alloc};

/// A product of fewer multiplications is done sooner than its right side is packed.
const LEAST_PACKED_COST: usize = 512;

/// Swaps the last two axes.
pub fn transpose_matrices(matrices: &Tensor) -> Result<Tensor> {
    let rank = matrices.rank();
    ensure!(rank >= 2, "expected matrices, got {}", matrices.summary());
    array::transpose(matrices, &(0..rank - 2).chain([rank - 1, rank - 2]).collect::<Dims>())
}

/// One product for each of the broadcast batch: where its two matrices begin, and their sizes.
struct Batch {
    left: Vec<usize>,
    right: Vec<usize>,
    rows: usize,
    depth: usize,
    columns: usize,
}

fn matrix_starts(shape: &[usize], batch: &[usize]) -> Result<Vec<usize>> {
    let (own, strides) = (&shape[..shape.len() - 2], array::strides(shape));
    let stride = |axis: usize| {
        (axis + own.len()).checked_sub(batch.len()).filter(|&axis| own[axis] > 1).map_or(0, |axis| strides[axis])
    };
    grid_offsets(&batch.iter().enumerate().map(|(axis, &count)| (count, stride(axis))).collect::<Vec<_>>())
}

/// Multiplies the last two axes, and broadcasts the others. The result has the type of `a`.
pub fn matmul(a: &Tensor, b: &Tensor, transpose_a: bool, transpose_b: bool) -> Result<Tensor> {
    let ([a_batch @ .., a_rows, a_columns], [b_batch @ .., b_rows, b_columns]) = (a.shape(), b.shape()) else {
        bail!("expected matrices, got {} and {}", a.summary(), b.summary());
    };
    let (rows, depth) = if transpose_a { (*a_columns, *a_rows) } else { (*a_rows, *a_columns) };
    let (b_depth, columns) = if transpose_b { (*b_columns, *b_rows) } else { (*b_rows, *b_columns) };
    ensure!(
        depth == b_depth,
        "the inner dimensions of {} and {} differ: {depth} and {b_depth}",
        a.summary(),
        b.summary()
    );
    let batch = array::broadcast_shapes(a_batch, b_batch)?;
    let shape: Dims = batch.iter().copied().chain([rows, columns]).collect();
    let sum_type = wide::sum_type(a.dtype())?;
    if alloc::element_count(&shape)? == 0 || depth == 0 {
        return Tensor::zeros(a.dtype(), &shape);
    }
    let a = if transpose_a { transpose_matrices(a)? } else { a.clone() };
    let packs = sum_type == DType::F32 && (rows * depth).saturating_mul(columns) >= LEAST_PACKED_COST;
    if packs && b.len() == depth * columns {
        let layout = if transpose_b { Layout::OutputsFirst } else { Layout::OutputsLast };
        let filter = Filter::new(&b.reshaped(&[*b_rows, *b_columns])?, layout)?;
        return filter.apply(&a, Operation::FullyConnected, &Epilogue::NONE)?.reshaped(&shape);
    }
    let batch = Batch {
        left: matrix_starts(a.shape(), &batch)?,
        right: matrix_starts(b.shape(), &batch)?,
        rows,
        depth,
        columns,
    };
    let result = if packs {
        let (row, column) = if transpose_b { (1, depth) } else { (columns, 1) };
        Tensor::new(&shape, packed(&a.values()?, &b.values()?, Strides { matrix: 0, row, column }, &batch)?)?
    } else {
        let b = if transpose_b { transpose_matrices(b)? } else { b.clone() };
        with_sum_type!(a.dtype(), T => Tensor::new(&shape, plain::<T>(&a.values()?, &b.values()?, &batch)?)?)
    };
    result.cast(a.dtype())
}

fn packed(a: &[f32], b: &[f32], strides: Strides, batch: &Batch) -> Result<Vec<f32>> {
    let &Batch { ref left, ref right, rows, depth, columns } = batch;
    let (len, extent) = (left.len() * rows * columns, Extent { matrices: 1, taps: 1, run: depth, columns });
    let (mut result, failure, job) = (alloc::with_capacity(len)?, OnceLock::new(), Job::current());
    // A few large products are each shared between the threads instead.
    let cost = if left.len() >= parallel::threads() { len.saturating_mul(depth) / 4 } else { 0 };
    parallel::for_chunks(&mut result.spare_capacity_mut()[..len], rows * columns, cost, &|start, target| {
        let index = start / (rows * columns);
        let multiplied = job.enter(|| {
            let weights = Panels::pack(Level::best(), &b[right[index]..], extent, strides)?;
            let starts = grid_offsets(&[(rows, depth)])?;
            let patches = Patches { elements: Cow::Borrowed(&a[left[index]..]), starts, taps: vec![0], run: depth };
            product::multiply_into(&patches, &weights, &Unchanged, target)
        });
        if let Err(error) = multiplied {
            failure.get_or_init(|| error);
        }
    })?;
    failure.into_inner().map_or(Ok(()), Err)?;
    // SAFETY: no product failed, so each wrote its whole chunk.
    unsafe { result.set_len(len) };
    Ok(result)
}

fn plain<T: Number>(a: &[T], b: &[T], batch: &Batch) -> Result<Vec<T>> {
    let &Batch { ref left, ref right, rows, depth, columns } = batch;
    array::build(left.len() * rows * columns, columns, depth, &|start, out| {
        dispatch(
            #[inline(always)]
            || {
                for row in (start / columns..).take(out.remaining() / columns) {
                    let (sums, index) = (out.repeat(&T::default(), columns), row / rows);
                    let factors = &a[left[index] + row % rows * depth..][..depth];
                    for (&factor, values) in factors.iter().zip(b[right[index]..].chunks(columns)) {
                        wide::add_scaled(sums, factor, values);
                    }
                }
            },
        );
    })
}
