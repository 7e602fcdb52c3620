//! Shapes of the operators on sparse and ragged tensors. A sparse tensor is three values: indices, elements and shape.

use smallvec::smallvec;

use super::site::{Dim, Inferred, RuleTable, known, plus, ranked, single};
use tensorscope_core::tensor::Shape;

pub const RULES: RuleTable = &[
    ("SparseToDense", |site| ranked(site.sizes(1)?)),
    ("SparseDenseCwiseAdd SparseDenseCwiseDiv SparseDenseCwiseMul SparseSoftmax", |site| {
        ranked(site.dims_of_rank(1, 1)?)
    }),
    ("SparseTensorDenseAdd", |site| single(site.shape(3)?.clone())),
    ("SparseTensorDenseMatMul", |site| {
        let rows = *known(site.sizes(2)?.get(usize::from(site.attr_or("adjoint_a", false)?)))?;
        ranked([rows, site.dims_of_rank(3, 2)?[usize::from(!site.attr_or("adjoint_b", false)?)]])
    }),
    ("SparseReorder", |site| Ok(smallvec![site.shape(0)?.clone(), site.shape(1)?.clone()])),
    ("SparseReshape", |site| {
        let (count, rank) = (site.dims_of_rank(0, 2)?[0], site.dims_of_rank(2, 1)?[0]);
        Ok(smallvec![Shape::ranked([count, rank]), Shape::ranked([rank])])
    }),
    ("SparseAdd SparseConcat SparseSlice SparseSparseMaximum SparseSparseMinimum", |site| {
        sparse_tensor(site.dims_of_rank(0, 2)?[1])
    }),
    ("SparseCross SparseCrossHashed SparseCrossV2", |_| sparse_tensor(Some(2))),
    (
        "DenseToDenseSetOperation DenseToSparseSetOperation RaggedTensorToSparse SparseReduceMaxSparse
         SparseReduceSumSparse SparseToSparseSetOperation",
        |_| sparse_tensor(None),
    ),
    ("SparseFillEmptyRows", |site| {
        let [given, rank] = known(site.dims_of_rank(0, 2)?.try_into().ok())?;
        let rows = site.sizes(2).ok().and_then(|sizes| *sizes.first()?);
        Ok(smallvec![Shape::ranked([None, rank]), Shape::ranked([None]), Shape::ranked([rows]), Shape::ranked([given])])
    }),
    ("RaggedRange", |site| {
        let rows = (0..3).find_map(|input| *site.dims(input).ok()?.first()?);
        Ok(smallvec![Shape::ranked([plus(rows, Some(1))]), Shape::ranked([None])])
    }),
];

fn sparse_tensor(rank: Dim) -> Inferred {
    Ok(smallvec![Shape::ranked([None, rank]), Shape::ranked([None]), Shape::ranked([rank])])
}
