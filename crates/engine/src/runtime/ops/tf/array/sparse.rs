//! Operators on sparse tensors, which come as three inputs: indices, values and shape.

use anyhow::{Result, bail, ensure};

use crate::runtime::ops::tf::operands::{by_part, integer, integer_list, many, scalar, size_list, sparse};
use crate::runtime::ops::tf::shapes::sparse_shapes;
use crate::runtime::shape::{Inferred, Site, known, ranked, single};
use crate::runtime::{Call, Op, OpTable, Outputs, one};
use smallvec::smallvec;
use tensorscope_core::tensor::Shape;
use tensorscope_core::tensor::{DType, Tensor};
use tensorscope_kernels::array::{self, SetOperation, Sparse};
use tensorscope_kernels::math::{self, Binary, Reduction, Unary};

pub const OPS: OpTable = &[
    Op::new("SparseToDense", to_dense).shape(|site| ranked(site.sizes(1)?)),
    Op::new("SparseReorder", |call| indices_and_values(sparse(call, 0)?.reordered()?))
        .shape(|site| Ok(smallvec![site.shape(0)?.clone(), site.shape(1)?.clone()])),
    Op::new("SparseReshape", reshape).shape(sparse_reshape_shape),
    Op::new("SparseFillEmptyRows", fill_empty_rows).shape(sparse_fill_empty_rows_shape),
    Op::new("SparseSlice", |call| {
        many(sparse(call, 0)?.slice(&size_list(call.input(3)?)?, &size_list(call.input(4)?)?)?.parts()?)
    })
    .shape(same_rank_shapes),
    Op::new("SparseSplit", split),
    Op::new("SparseConcat", concat).shape(same_rank_shapes),
    Op::new("SparseAdd", add).shape(same_rank_shapes),
    Op::new("SparseSparseMaximum", |call| {
        indices_and_values(sparse(call, 0)?.combine(&sparse(call, 3)?, Binary::Max)?)
    })
    .shape(same_rank_shapes),
    Op::new("SparseSparseMinimum", |call| {
        indices_and_values(sparse(call, 0)?.combine(&sparse(call, 3)?, Binary::Min)?)
    })
    .shape(same_rank_shapes),
    Op::new("SparseDenseCwiseAdd", |call| one(sparse(call, 0)?.combine_dense(call.input(3)?, Binary::Add)?))
        .shape(values_shape),
    Op::new("SparseDenseCwiseMul", |call| one(sparse(call, 0)?.combine_dense(call.input(3)?, Binary::Mul)?))
        .shape(values_shape),
    Op::new("SparseDenseCwiseDiv", |call| one(sparse(call, 0)?.combine_dense(call.input(3)?, Binary::Div)?))
        .shape(values_shape),
    Op::new("SparseTensorDenseAdd", |call| add_to_dense(sparse(call, 0)?, call.input(3)?))
        .shape(|site| single(site.shape(3)?.clone())),
    Op::new("SparseTensorDenseMatMul", matmul).shape(product_shape),
    Op::new("SparseSoftmax", |call| one(sparse(call, 0)?.reordered()?.softmax()?)).shape(values_shape),
    Op::new("SparseReduceSum", |call| densify(reduced(call, Reduction::Sum)?)),
    Op::new("SparseReduceMax", |call| densify(reduced(call, Reduction::Max)?)),
    Op::new("SparseReduceSumSparse", |call| many(reduced(call, Reduction::Sum)?.parts()?))
        .shape(|_| sparse_shapes(None)),
    Op::new("SparseReduceMaxSparse", |call| many(reduced(call, Reduction::Max)?.parts()?))
        .shape(|_| sparse_shapes(None)),
    Op::new("DenseToDenseSetOperation", |call| {
        combine_sets(call, Sparse::from_dense(call.input(0)?)?, Sparse::from_dense(call.input(1)?)?)
    })
    .shape(|_| sparse_shapes(None)),
    Op::new("DenseToSparseSetOperation", |call| {
        combine_sets(call, Sparse::from_dense(call.input(0)?)?, sets(call, 1)?)
    })
    .shape(|_| sparse_shapes(None)),
    Op::new("SparseToSparseSetOperation", |call| combine_sets(call, sets(call, 0)?, sets(call, 3)?))
        .shape(|_| sparse_shapes(None)),
    Op::new("SetSize", |call| one(array::set_sizes(&sets(call, 0)?)?)),
    Op::new("EditDistance", |call| {
        one(array::edit_distances(&sparse(call, 0)?, &sparse(call, 3)?, call.attr_or("normalize", true)?)?)
    }),
];

fn indices_and_values(sparse: Sparse) -> Result<Outputs> {
    many([sparse.indices()?, sparse.values])
}

fn to_dense(call: &mut Call) -> Result<Outputs> {
    let [indices, shape, values, default] = call.inputs()?;
    let validate = call.attr_or("validate_indices", true)?;
    one(array::sparse_to_dense(indices, &size_list(shape)?, values, scalar(default)?, validate)?)
}

fn reshape(call: &mut Call) -> Result<Outputs> {
    let [indices, shape, sizes] = call.inputs()?;
    let no_values = Tensor::zeros(DType::Bool, &indices.dims::<2>()?[..1])?;
    let sizes = integer_list(sizes)?;
    ensure!(!(sizes.contains(&0) && sizes.contains(&-1)), "the -1 in {sizes:?} could be any size");
    let [indices, _, shape] = Sparse::new(indices, &no_values, shape)?.reshaped(&sizes)?.parts()?;
    many([indices, shape])
}

fn fill_empty_rows(call: &mut Call) -> Result<Outputs> {
    let (filled, were_empty, places) = sparse(call, 0)?.fill_empty_rows(scalar(call.input(3)?)?)?;
    many([filled.indices()?, filled.values, were_empty, places])
}

/// The first parts are one longer if the axis does not divide evenly.
fn split(call: &mut Call) -> Result<Outputs> {
    let whole = sparse(call, 1)?;
    let count = call.output_count() / 3;
    let axis = array::axis(integer(call.input(0)?)?, whole.shape.len())?;
    let size = whole.shape[axis];
    let mut parts = Vec::new();
    ensure!((1..=size).contains(&count), "an axis of size {size} cannot be split in {count}");
    let mut start = vec![0; whole.shape.len()];
    let mut sizes = whole.shape.clone();
    for part in 0..count {
        sizes[axis] = size / count + usize::from(part < size % count);
        parts.push(whole.slice(&start, &sizes)?.parts()?);
        start[axis] += sizes[axis];
    }
    many(by_part(&parts))
}

fn concat(call: &mut Call) -> Result<Outputs> {
    let count = call.input_count() / 3;
    let part = |part: usize| Sparse::new(call.input(part)?, call.input(count + part)?, call.input(2 * count + part)?);
    many(Sparse::concat((0..count).map(part).collect::<Result<_>>()?, call.attr("concat_dim")?)?.parts()?)
}

/// A sum of two entries is dropped if it is smaller than the threshold; an entry of one side alone never is.
fn add(call: &mut Call) -> Result<Outputs> {
    let left = sparse(call, 0)?;
    let right = sparse(call, 3)?;
    let threshold = call.input(6)?.item::<f64>()?;
    let present = |side: &Sparse| anyhow::Ok(side.with_values(array::fill(&Tensor::scalar(1), side.values.shape())?));
    let sum = left.combine(&right, Binary::Add)?;
    let sides = present(&left)?.combine(&present(&right)?, Binary::Add)?;
    let sizes = math::unary(Unary::Abs, &sum.values)?;
    let sizes = sizes.values::<f64>()?;
    let sides = sides.values.integers()?;
    let kept: Vec<usize> = (0..sizes.len()).filter(|&entry| sides[entry] < 2 || sizes[entry] >= threshold).collect();
    many(sum.keep(&kept)?.parts()?)
}

fn add_to_dense(sparse: Sparse, dense: &Tensor) -> Result<Outputs> {
    ensure!(sparse.shape == dense.shape(), "the sparse shape {:?} does not suit {}", sparse.shape, dense.summary());
    one(array::scatter_nd(dense, &sparse.indices()?, &sparse.values, Some(Binary::Add))?)
}

fn matmul(call: &mut Call) -> Result<Outputs> {
    let mut left = sparse(call, 0)?;
    let mut right = call.input(3)?.clone();
    let adjoint = call.attr_or("adjoint_a", false)?;
    if adjoint {
        left = left.with_values(math::unary(Unary::Conj, &left.values)?);
    }
    if call.attr_or("adjoint_b", false)? {
        right = math::unary(Unary::Conj, &array::transpose(&right, &[1, 0])?)?;
    }
    one(left.matmul(adjoint, &right)?)
}

fn reduced(call: &Call, reduction: Reduction) -> Result<Sparse> {
    let input = sparse(call, 0)?;
    let axes = array::axes(&integer_list(call.input(3)?)?, input.shape.len())?;
    input.reduce(reduction, &axes, call.attr_or("keep_dims", false)?)
}

fn densify(sparse: Sparse) -> Result<Outputs> {
    let zeros = Tensor::zeros(sparse.values.dtype(), &sparse.shape)?;
    add_to_dense(sparse, &zeros)
}

fn sets(call: &Call, first: usize) -> Result<Sparse> {
    let sets = sparse(call, first)?;
    ensure!(!call.attr_or("validate_indices", true)? || sets.is_ordered(), "the indices are out of order or repeated");
    Ok(sets)
}

fn combine_sets(call: &Call, left: Sparse, right: Sparse) -> Result<Outputs> {
    let operation = match call.attr::<&str>("set_operation")?.to_lowercase().as_str() {
        "a-b" => SetOperation::LeftOnly,
        "b-a" => SetOperation::RightOnly,
        "intersection" => SetOperation::Intersection,
        "union" => SetOperation::Union,
        other => bail!("the set operation {other:?} is unknown"),
    };
    many(array::combine_sets(operation, &left, &right)?.parts()?)
}

fn sparse_reshape_shape(site: &Site) -> Inferred {
    let count = site.dims_of_rank(0, 2)?[0];
    let rank = site.dims_of_rank(2, 1)?[0];
    Ok(smallvec![Shape::ranked([count, rank]), Shape::ranked([rank])])
}

fn sparse_fill_empty_rows_shape(site: &Site) -> Inferred {
    let [given, rank] = known(site.dims_of_rank(0, 2)?.try_into().ok())?;
    let rows = site.sizes(2).ok().and_then(|sizes| *sizes.first()?);
    Ok(smallvec![Shape::ranked([None, rank]), Shape::ranked([None]), Shape::ranked([rows]), Shape::ranked([given])])
}

fn same_rank_shapes(site: &Site) -> Inferred {
    sparse_shapes(site.dims_of_rank(0, 2)?[1])
}

fn values_shape(site: &Site) -> Inferred {
    ranked(site.dims_of_rank(1, 1)?)
}

fn product_shape(site: &Site) -> Inferred {
    let rows = *known(site.sizes(2)?.get(usize::from(site.attr_or("adjoint_a", false)?)))?;
    ranked([rows, site.dims_of_rank(3, 2)?[usize::from(!site.attr_or("adjoint_b", false)?)]])
}
