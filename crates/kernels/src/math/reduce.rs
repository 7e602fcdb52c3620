//! Reductions over any set of axes.

use anyhow::{Result, ensure};

use super::binary::Scalar;
use super::fold::reduce_middle;
use super::{Binary, Unary, binary, half_sum, identity, unary, vector};
use crate::array::{BLOCK, Writer, build, fill, transpose};
use crate::half;
use crate::simd::dispatch;
use tensorscope_core::tensor::{DType, Dims, Tensor};

/// The independent running totals of a contiguous reduction: enough to fill the vector units.
const LANES: usize = 16;

/// How many additions an `f32` total takes before it moves to an `f64` one. That bounds its rounding error.
const SHORT_SUM: usize = 64;

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Reduction {
    Sum,
    Prod,
    /// Passes NaN on, as does `Min`.
    Max,
    Min,
    /// Of nothing it is NaN, or 0 for integers, which round towards zero.
    Mean,
    /// Logical for booleans and bitwise for integers, as is `Any`.
    All,
    Any,
    EuclideanNorm,
}

impl Reduction {
    pub(super) fn combining(self) -> Binary {
        match self {
            Reduction::Sum | Reduction::Mean | Reduction::EuclideanNorm => Binary::Add,
            Reduction::Prod => Binary::Mul,
            Reduction::Max => Binary::Max,
            Reduction::Min => Binary::Min,
            Reduction::All => Binary::And,
            Reduction::Any => Binary::Or,
        }
    }
}

/// An axis that is given twice counts once.
pub fn reduce(reduction: Reduction, input: &Tensor, axes: &[usize], keep_dims: bool) -> Result<Tensor> {
    let dtype = input.dtype();
    let function = reduction.combining();
    let shape = reduced_shape(input, axes, keep_dims)?;
    // An empty input or a single element would not show that the type lacks the function.
    Scalar::find(function, dtype)?;
    if reduction == Reduction::EuclideanNorm {
        return euclidean_norm(input, axes, keep_dims);
    }
    if input.is_empty() {
        // As in TensorFlow, the mean of no integers or complex numbers is zero.
        let is_undefined = reduction == Reduction::Mean && dtype.is_float();
        let value = if is_undefined { Tensor::scalar(f64::NAN).cast(dtype)? } else { identity(function, dtype)? };
        return fill(&value, &shape);
    }
    if dtype == DType::F32 && function == Binary::Add && half::sums_in_half() {
        let sums = half_sum(&input.cast(DType::F16)?, axes, keep_dims)?.cast(dtype)?;
        let count = if reduction == Reduction::Mean { input.len() / sums.len() } else { 1 };
        return binary(Binary::Div, &sums, &Tensor::scalar(count as f32));
    }
    let (input, sizes) = adjoin_axes(input, axes)?;
    let totals = if sizes[1] == 1 {
        input
    } else if matches!(dtype, DType::F32 | DType::F16 | DType::BF16) && reduction != Reduction::Prod {
        reduce_f32(reduction, &input.values()?, sizes)?
    } else if reduction == Reduction::Mean {
        let sums = reduce_middle(function, &input, sizes)?;
        let sums = if dtype == DType::U64 { sums.cast(dtype)? } else { sums };
        binary(Binary::Div, &sums, &Tensor::scalar(sizes[1] as u64).cast(sums.dtype())?)?
    } else {
        reduce_middle(function, &input, sizes)?
    };
    totals.cast(dtype)?.reshaped(&shape)
}

pub fn reduced_shape(input: &Tensor, axes: &[usize], keep_dims: bool) -> Result<Dims> {
    ensure!(axes.iter().all(|&axis| axis < input.rank()), "the axes {axes:?} do not suit rank {}", input.rank());
    let mut shape = Dims::new();
    for (axis, &size) in input.shape().iter().enumerate() {
        if !axes.contains(&axis) {
            shape.push(size);
        } else if keep_dims {
            shape.push(1);
        }
    }
    Ok(shape)
}

fn euclidean_norm(input: &Tensor, axes: &[usize], keep_dims: bool) -> Result<Tensor> {
    let wide = input.cast(if input.dtype().is_complex() { DType::C128 } else { DType::F64 })?;
    let squares = unary(Unary::Square, &unary(Unary::Abs, &wide)?)?;
    unary(Unary::Sqrt, &reduce(Reduction::Sum, &squares, axes, keep_dims)?)?.cast(input.dtype())
}

/// The input as `[outer, reduced, inner]`, transposed only if kept axes lie between reduced ones.
pub(super) fn adjoin_axes(input: &Tensor, axes: &[usize]) -> Result<(Tensor, [usize; 3])> {
    let shape = input.shape();
    let (reduced, kept): (Dims, Dims) = (0..shape.len()).partition(|axis| shape[*axis] > 1 && axes.contains(axis));
    let size: usize = reduced.iter().map(|&axis| shape[axis]).product();
    let first = reduced.first().copied().unwrap_or(0);
    let end = reduced.last().map_or(0, |last| last + 1);
    let outer: usize = shape[..first].iter().product();
    let inner: usize = shape[end..].iter().product();
    if outer * size * inner == input.len() {
        return Ok((input.clone(), [outer, size, inner]));
    }
    let (before, after) = kept.split_at(kept.partition_point(|&axis| axis < end));
    Ok((transpose(input, &[before, &reduced, after].concat())?, [input.len() / size / inner, size, inner]))
}

fn reduce_f32(reduction: Reduction, values: &[f32], [outer, size, inner]: [usize; 3]) -> Result<Tensor> {
    let divisor = if reduction == Reduction::Mean { size as f64 } else { 1.0 };
    let write = |start: usize, out: &mut Writer<f32>| {
        let task = Task { values, size, inner, start };
        dispatch(
            #[inline(always)]
            move || match reduction {
                Reduction::Max => {
                    task.run(out, f32::NEG_INFINITY, vector::max, |x, y| vector::max(x as f32, y).into(), 1.0)
                }
                Reduction::Min => {
                    task.run(out, f32::INFINITY, vector::min, |x, y| vector::min(x as f32, y).into(), 1.0)
                }
                _ => task.run(out, 0.0, |x, y| x + y, |x, y| x + f64::from(y), divisor),
            },
        )
    };
    Ok(Tensor::vector(build(outer * inner, inner.min(BLOCK / 4), size, &write)?))
}

/// The part of an `f32` reduction whose results begin at `start`.
struct Task<'a> {
    values: &'a [f32],
    size: usize,
    inner: usize,
    start: usize,
}

impl Task<'_> {
    /// `combine` makes short totals, and `carry` gathers those into a long one.
    #[inline(always)]
    fn run(
        self,
        out: &mut Writer<f32>,
        identity: f32,
        combine: impl Fn(f32, f32) -> f32,
        carry: impl Fn(f64, f32) -> f64,
        divisor: f64,
    ) {
        let Task { values, size, inner, mut start } = self;
        if inner == 1 {
            for row in values[start * size..][..out.remaining() * size].chunks_exact(size) {
                let mut total = f64::from(identity);
                for part in row.chunks(LANES * SHORT_SUM) {
                    total = carry(total, fold_lanes(part, identity, &combine));
                }
                out.push((total / divisor) as f32);
            }
            return;
        }
        let mut short = Vec::new();
        let mut long = Vec::new();
        while out.remaining() > 0 {
            let slab = start / inner;
            let column = start % inner;
            let width = (inner - column).min(out.remaining()).min(BLOCK);
            long.clear();
            long.resize(width, f64::from(identity));
            for rows in values[slab * size * inner..][..size * inner].chunks(SHORT_SUM * inner) {
                short.clear();
                short.resize(width, identity);
                for row in rows.chunks_exact(inner) {
                    for (total, &x) in short.iter_mut().zip(&row[column..]) {
                        *total = combine(*total, x);
                    }
                }
                for (total, &x) in long.iter_mut().zip(&short) {
                    *total = carry(*total, x);
                }
            }
            out.extend(long.iter().map(|total| (total / divisor) as f32));
            start += width;
        }
    }
}

#[inline(always)]
fn fold_lanes(values: &[f32], identity: f32, combine: impl Fn(f32, f32) -> f32) -> f32 {
    let (groups, rest) = values.as_chunks::<LANES>();
    let mut total = identity;
    if !groups.is_empty() {
        let mut lanes = [identity; LANES];
        for group in groups {
            for (lane, &x) in lanes.iter_mut().zip(group) {
                *lane = combine(*lane, x);
            }
        }
        // Passing the lanes through memory keeps the compiler from narrowing the loop above to suit this last step.
        total = std::hint::black_box(lanes).into_iter().fold(total, &combine);
    }
    rest.iter().copied().fold(total, combine)
}
