//! Reductions over segments, and counting into bins.

use anyhow::{Context, Result, bail, ensure};

use crate::runtime::ops::tf::operands::{result_dtype, scalar, size, size_list, sparse};
use crate::runtime::ops::tf::shapes::segment_max_v2_shape;
use crate::runtime::shape::{Inferred, Site, ranked, rows, single};
use crate::runtime::{Call, Op, OpTable, Outputs, one};
use tensorscope_core::tensor::{DType, Tensor};
use tensorscope_kernels::array::{self, Ragged};
use tensorscope_kernels::math::{self, Binary, Reduction, Unary};

pub const OPS: OpTable = &[
    Op::new("SegmentSum", |call| sorted(call, Reduction::Sum)).shape(|site| single(rows(None, site.dims(0)?, 1)?)),
    Op::new("SegmentProd", |call| sorted(call, Reduction::Prod)).shape(|site| single(rows(None, site.dims(0)?, 1)?)),
    Op::new("SegmentMax", |call| sorted(call, Reduction::Max)).shape(|site| single(rows(None, site.dims(0)?, 1)?)),
    Op::new("SegmentMin", |call| sorted(call, Reduction::Min)).shape(|site| single(rows(None, site.dims(0)?, 1)?)),
    Op::new("SegmentMean", |call| sorted(call, Reduction::Mean)).shape(|site| single(rows(None, site.dims(0)?, 1)?)),
    Op::new("SegmentSumV2", |call| unsorted(call, Reduction::Sum)).shape(segment_max_v2_shape),
    Op::new("SegmentProdV2", |call| unsorted(call, Reduction::Prod)).shape(segment_max_v2_shape),
    Op::new("SegmentMaxV2", |call| unsorted(call, Reduction::Max)).shape(segment_max_v2_shape),
    Op::new("SegmentMinV2", |call| unsorted(call, Reduction::Min)).shape(segment_max_v2_shape),
    Op::new("UnsortedSegmentSum", |call| unsorted(call, Reduction::Sum)).shape(segment_max_v2_shape),
    Op::new("UnsortedSegmentProd", |call| unsorted(call, Reduction::Prod)).shape(segment_max_v2_shape),
    Op::new("UnsortedSegmentMax", |call| unsorted(call, Reduction::Max)).shape(segment_max_v2_shape),
    Op::new("UnsortedSegmentMin", |call| unsorted(call, Reduction::Min)).shape(segment_max_v2_shape),
    Op::new("SparseSegmentSum", |call| one(gathered(call, Reduction::Sum)?))
        .shape(|site| single(rows(None, site.dims(0)?, 1)?)),
    Op::new("SparseSegmentSumWithNumSegments", |call| one(gathered(call, Reduction::Sum)?))
        .shape(counted_segments_shape),
    Op::new("SparseSegmentMean", |call| one(gathered(call, Reduction::Mean)?))
        .shape(|site| single(rows(None, site.dims(0)?, 1)?)),
    Op::new("SparseSegmentMeanWithNumSegments", |call| one(gathered(call, Reduction::Mean)?))
        .shape(counted_segments_shape),
    Op::new("SparseSegmentSqrtN", gathered_over_root).shape(|site| single(rows(None, site.dims(0)?, 1)?)),
    Op::new("SparseSegmentSqrtNWithNumSegments", gathered_over_root).shape(counted_segments_shape),
    Op::new("Bincount", |call| count_into(call, call.input(0)?, 1, None, &|_| 0)).shape(|site| ranked([site.size(1)])),
    Op::new("DenseBincount", dense_bincount).shape(dense_bincount_shape),
    Op::new("SparseBincount", sparse_bincount),
    Op::new("RaggedBincount", ragged_bincount),
    Op::new("HistogramFixedWidth", histogram).shape(|site| ranked([site.size(2)])),
];

/// An empty segment is 0, or 1 for a product.
fn sorted(call: &Call, reduction: Reduction) -> Result<Outputs> {
    let [data, ids] = call.inputs()?;
    let zero = Tensor::zeros(data.dtype(), &[])?;
    let empty = matches!(reduction, Reduction::Max | Reduction::Min).then_some(&zero);
    one(math::segment(reduction, data, ids, math::sorted_segment_count(ids)?, empty)?)
}

/// The extremes of floats start from the largest finite number, not from infinity.
fn unsorted(call: &Call, reduction: Reduction) -> Result<Outputs> {
    let [data, ids, count] = call.inputs()?;
    let dtype = data.dtype();
    let result = math::segment(reduction, data, ids, size(count)?, None)?;
    let function = match reduction {
        Reduction::Max if dtype.is_float() => Binary::Max,
        Reduction::Min if dtype.is_float() => Binary::Min,
        _ => return one(result),
    };
    let finite = math::next_after(&math::identity(function, dtype)?, &Tensor::zeros(dtype, &[])?)?;
    one(math::binary(function, &result, &finite)?)
}

fn gathered(call: &Call, reduction: Reduction) -> Result<Tensor> {
    let [data, indices, ids] = call.inputs()?;
    let least = math::sorted_segment_count(ids)?;
    let count = call.optional_input(3).map_or(Ok(least), size)?;
    ensure!(
        indices.shape() == ids.shape(),
        "the indices {} do not suit the segments {}",
        indices.summary(),
        ids.summary()
    );
    // Unlike the other segment operators, these sum 16-bit floats in `f32`.
    let wide = if matches!(data.dtype(), DType::F16 | DType::BF16) { DType::F32 } else { data.dtype() };
    math::segment(reduction, &array::gather(data, indices, 0, 0)?.cast(wide)?, ids, count, None)?.cast(data.dtype())
}

fn gathered_over_root(call: &mut Call) -> Result<Outputs> {
    let sums = gathered(call, Reduction::Sum)?;
    let ids = call.input(2)?;
    let unit = Tensor::scalar(1.0);
    let sizes = math::segment(Reduction::Sum, &array::fill(&unit, ids.shape())?, ids, sums.shape()[0], Some(&unit))?;
    let roots = math::unary(Unary::Sqrt, &sizes)?.cast(sums.dtype())?;
    let column = [roots.shape(), &vec![1; sums.rank() - 1]].concat();
    one(math::binary(Binary::Div, &sums, &roots.reshaped(&column)?)?)
}

/// Input `size_at` is the number of bins, and the next the weights. Without `rows` the result is a vector.
fn count_into(
    call: &Call,
    values: &Tensor,
    size_at: usize,
    rows: Option<usize>,
    row_of: &dyn Fn(usize) -> usize,
) -> Result<Outputs> {
    let bins = size(scalar(call.input(size_at)?)?)?;
    let weights = call.input(size_at + 1)?;
    let counts =
        math::bincount(values, row_of, [rows.unwrap_or(1), bins], weights, call.attr_or("binary_output", false)?)?;
    one(if rows.is_some() { counts } else { counts.reshaped(&[bins])? })
}

fn dense_bincount(call: &mut Call) -> Result<Outputs> {
    let values = call.input(0)?;
    match *values.shape() {
        [] | [_] => count_into(call, values, 1, None, &|_| 0),
        [rows, columns] => count_into(call, values, 1, Some(rows), &|at| at / columns),
        _ => bail!("expected a vector or a matrix, got {}", values.summary()),
    }
}

fn sparse_bincount(call: &mut Call) -> Result<Outputs> {
    let sparse = sparse(call, 0)?;
    match sparse.shape[..] {
        [_] => count_into(call, &sparse.values, 3, None, &|_| 0),
        [rows, _] => count_into(call, &sparse.values, 3, Some(rows), &|entry| sparse.position(entry)[0]),
        _ => bail!("expected a vector or a matrix, got the shape {:?}", sparse.shape),
    }
}

fn ragged_bincount(call: &mut Call) -> Result<Outputs> {
    let Ragged { splits, values } = Ragged::new(vec![size_list(call.input(0)?)?], call.input(1)?)?;
    count_into(call, &values, 2, Some(splits[0].len() - 1), &|at| splits[0].partition_point(|&start| start <= at) - 1)
}

fn histogram(call: &mut Call) -> Result<Outputs> {
    let [values, range, bins] = call.inputs()?;
    let range = <[f64; 2]>::try_from(&*range.values()?).ok().context("the range must have two elements")?;
    one(math::histogram(values, range, size(bins)?)?.cast(result_dtype(call, 0, "dtype", DType::I32)?)?)
}

fn counted_segments_shape(site: &Site) -> Inferred {
    single(rows(site.size(3), site.dims(0)?, 1)?)
}

fn dense_bincount_shape(site: &Site) -> Inferred {
    match site.dims(0)? {
        &[batch, _] => ranked([batch, site.size(1)]),
        _ => ranked([site.size(1)]),
    }
}
