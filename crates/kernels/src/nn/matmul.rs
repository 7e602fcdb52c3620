//! Batched matrix products of two operands that both change from run to run.

use std::borrow::Cow;
use std::sync::OnceLock;

use anyhow::{Result, bail, ensure};

use super::finish::Unchanged;
use super::geometry::{Patches, grid_offsets};
use super::integer::{centered, is_byte};
use super::panels::{Extent, Factor, Panels, Strides};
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
    /// The right matrices are stored transposed.
    transpose_b: bool,
    /// Of the result.
    shape: Dims,
}

impl Batch {
    /// If the result is empty or the depth is zero, no product is listed.
    fn new(a: &Tensor, b: &Tensor, transpose_a: bool, transpose_b: bool) -> Result<Batch> {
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
        let sizes = array::broadcast_shapes(a_batch, b_batch)?;
        let shape = sizes.iter().copied().chain([rows, columns]).collect();
        let mut batch = Batch { left: Vec::new(), right: Vec::new(), rows, depth, columns, transpose_b, shape };
        if alloc::element_count(&batch.shape)? > 0 && depth > 0 {
            batch.left = matrix_starts(a.shape(), &sizes)?;
            batch.right = matrix_starts(b.shape(), &sizes)?;
        }
        Ok(batch)
    }
}

fn transposed_if(transpose: bool, matrices: &Tensor) -> Result<Tensor> {
    if transpose { transpose_matrices(matrices) } else { Ok(matrices.clone()) }
}

fn matrix_starts(shape: &[usize], batch: &[usize]) -> Result<Vec<usize>> {
    let own = &shape[..shape.len() - 2];
    let strides = array::strides(shape);
    // An axis that the operand lacks, or that has one entry, is broadcast: its stride is zero.
    let mut axes: Vec<(usize, usize)> = batch.iter().map(|&count| (count, 0)).collect();
    for (axis, (&size, &stride)) in axes[batch.len() - own.len()..].iter_mut().zip(own.iter().zip(&strides)) {
        if size > 1 {
            axis.1 = stride;
        }
    }
    grid_offsets(&axes)
}

/// Multiplies the last two axes, and broadcasts the others. The result has the type of `a`.
pub fn matmul(a: &Tensor, b: &Tensor, transpose_a: bool, transpose_b: bool) -> Result<Tensor> {
    let batch = Batch::new(a, b, transpose_a, transpose_b)?;
    let Batch { rows, depth, columns, ref shape, .. } = batch;
    let sum_type = wide::sum_type(a.dtype())?;
    if batch.left.is_empty() {
        return Tensor::zeros(a.dtype(), shape);
    }
    let a = transposed_if(transpose_a, a)?;
    let is_small = (rows * depth).saturating_mul(columns) < LEAST_PACKED_COST;
    if sum_type != DType::F32 || is_small || wide::sums_in_half::<f32>() {
        let b = transposed_if(transpose_b, b)?;
        let result =
            with_sum_type!(a.dtype(), T => Tensor::new(shape, plain::<T>(&a.values()?, &b.values()?, &batch)?)?);
        return result.cast(a.dtype());
    }
    if b.len() == depth * columns {
        let layout = if transpose_b { Layout::OutputsFirst } else { Layout::OutputsLast };
        let filter = Filter::new(&b.reshaped(&b.shape()[b.rank() - 2..])?, layout)?;
        return filter.apply(&a, Operation::FullyConnected, &Epilogue::NONE)?.reshaped(shape);
    }
    Tensor::new(shape, packed::<f32>(&a.values()?, &b.values()?, &batch)?)?.cast(a.dtype())
}

/// As `matmul`, with exact sums of the operands less their zero points: `i32` for bytes, else `i64`.
pub fn integer_matmul(
    (a, a_zero_point): (&Tensor, i32),
    (b, b_zero_point): (&Tensor, i32),
    transpose_a: bool,
    transpose_b: bool,
) -> Result<Tensor> {
    ensure!(a.dtype().is_integer() && b.dtype().is_integer(), "expected integers, got {} and {}", a.dtype(), b.dtype());
    let batch = Batch::new(a, b, transpose_a, transpose_b)?;
    let has_bytes = is_byte(a.dtype(), &[a_zero_point]) && is_byte(b.dtype(), &[b_zero_point]);
    if batch.left.is_empty() {
        return Tensor::zeros(if has_bytes { DType::I32 } else { DType::I64 }, &batch.shape);
    }
    let a = transposed_if(transpose_a, a)?;
    if has_bytes {
        let sums = packed::<i16>(&centered(&a, &[a_zero_point])?, &centered(b, &[b_zero_point])?, &batch)?;
        return Tensor::new(&batch.shape, sums);
    }
    let b = transposed_if(transpose_b, b)?;
    Tensor::new(&batch.shape, plain::<i64>(&centered(&a, &[a_zero_point])?, &centered(&b, &[b_zero_point])?, &batch)?)
}

fn packed<T: Factor>(a: &[T], b: &[T], batch: &Batch) -> Result<Vec<T::Sum>> {
    let &Batch { ref left, ref right, rows, depth, columns, transpose_b, .. } = batch;
    let (row, column) = if transpose_b { (1, depth) } else { (columns, 1) };
    let strides = Strides { matrix: 0, row, column };
    let len = left.len() * rows * columns;
    let extent = Extent { matrices: 1, taps: 1, run: depth, columns };
    let mut result = alloc::with_capacity(len)?;
    let failure = OnceLock::new();
    let job = Job::current();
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

/// The right matrices must be `[depth, columns]`, whatever the batch says.
fn plain<T: Number>(a: &[T], b: &[T], batch: &Batch) -> Result<Vec<T>> {
    let &Batch { ref left, ref right, rows, depth, columns, .. } = batch;
    let in_half = wide::sums_in_half::<T>();
    array::build(left.len() * rows * columns, columns, depth, &|start, out| {
        dispatch(
            #[inline(always)]
            || {
                for row in (start / columns..).take(out.remaining() / columns) {
                    let sums = out.repeat(&T::default(), columns);
                    let index = row / rows;
                    let factors = &a[left[index] + row % rows * depth..][..depth];
                    for (&factor, values) in factors.iter().zip(b[right[index]..].chunks(columns)) {
                        wide::add_scaled(sums, factor, values, in_half);
                    }
                }
            },
        );
    })
}
