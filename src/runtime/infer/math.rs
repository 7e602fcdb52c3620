//! Shapes of elementwise functions, reductions and products.

use rustc_hash::FxHashMap;
use smallvec::smallvec;

use super::site::{
    Dim, Inferred, RuleTable, Site, axis, broadcast, common_shape, known, ranked, same, single, unchanged,
};
use crate::tensor::Shape;

pub const RULES: RuleTable = &[
    (
        "Abs Acos Acosh Angle AsString Asin Asinh Atan Atanh Bucketize Cast Ceil CheckNumerics CheckNumericsV2 Cholesky
         ClipByValue ComplexAbs Conj Cos Cosh Cumprod Cumsum CumulativeLogsumexp DecodeBase64 Digamma Elu EncodeBase64
         Erf Erfc Erfinv Exp Expm1 FFT FFT2D FFT3D Floor IFFT IFFT2D IFFT3D Imag Inv Invert IsFinite IsInf IsNan
         LeakyRelu Lgamma Log Log1p LogicalNot MatrixInverse Ndtri Neg PopulationCount Real Reciprocal RegexFullMatch
         RegexReplace Relu Relu6 Rint Round Rsqrt Selu Sigmoid Sign Sin Sinh Softplus Softsign Sqrt Square
         StaticRegexFullMatch StaticRegexReplace StringLength StringLower StringStrip StringToHashBucket
         StringToHashBucketFast StringToHashBucketStrong StringToNumber StringUpper Tan Tanh",
        unchanged,
    ),
    (
        "Add AddV2 ApproximateEqual Atan2 Betainc BitwiseAnd BitwiseOr BitwiseXor Complex Div DivNoNan FloorDiv FloorMod
         Greater GreaterEqual Igamma Igammac LeftShift Less LessEqual LogicalAnd LogicalOr Maximum Minimum Mod Mul
         MulNoNan NextAfter Polygamma Pow RealDiv RightShift SelectV2 SquaredDifference Sub TruncateDiv TruncateMod
         Xdivy Xlog1py Xlogy Zeta",
        broadcast_all,
    ),
    ("Equal NotEqual", |site| known(site.attr_or("incompatible_shape_error", true)?.then_some(())).and_then(|()| broadcast_all(site))),
    ("AddN AccumulateNV2", |site| single(common_shape(site.inputs)?)),
    ("Select", |site| single(common_shape(known(site.inputs.get(1..))?)?)),
    ("StringJoin", broadcast_all),
    ("All Any EuclideanNorm Max Mean Min Prod ReduceJoin Sum", reduce),
    ("ArgMax ArgMin", arg_extreme),
    ("L2Loss LookupTableSizeV2 TensorArraySizeV3 TensorListLength ToBool VarIsInitializedOp StringFormat", |_| ranked([])),
    ("LookupTableFind LookupTableFindV2", |site| match site.dims(2)? {
        [] => single(site.shape(1)?.clone()),
        _ => known(None),
    }),
    ("MatMul SparseMatMul _FusedMatMul", |site| {
        let [left, right] = [site.dims_of_rank(0, 2)?, site.dims_of_rank(1, 2)?];
        matmul(&left, &right, site.attr_or("transpose_a", false)?, site.attr_or("transpose_b", false)?)
    }),
    ("BatchMatMul BatchMatMulV2 BatchMatMulV3", |site| {
        matmul(site.dims(0)?, site.dims(1)?, site.attr_or("adj_x", false)?, site.attr_or("adj_y", false)?)
    }),
    ("Einsum", einsum),
    ("TopKV2", |site| site.all(with_last(site.dims(0)?, site.size(1))?)),
    ("TopK", |site| site.all(with_last(site.dims(0)?, Some(site.attr("k")?))?)),
    ("SegmentMax SegmentMean SegmentMin SegmentProd SegmentSum SparseSegmentMean SparseSegmentSqrtN SparseSegmentSum", |site| {
        ranked([&[None], known(site.dims(0)?.get(1..))?].concat())
    }),
    ("UnsortedSegmentMax UnsortedSegmentMin UnsortedSegmentProd UnsortedSegmentSum", |site| {
        ranked([&[site.size(2)], known(site.dims(0)?.get(site.dims(1)?.len()..))?].concat())
    }),
    ("RFFT", |site| single(with_last(site.dims(0)?, site.size(1).filter(|&length| length > 0).map(|length| length / 2 + 1))?)),
    ("IRFFT", |site| single(with_last(site.dims(0)?, site.size(1))?)),
    ("Unique UniqueWithCounts", |site| Ok(smallvec![Shape::ranked([None]), site.shape(0)?.clone(), Shape::ranked([None])])),
    ("StringSplit StringSplitV2", |_| Ok(smallvec![Shape::ranked([None, Some(2)]), Shape::ranked([None]), Shape::fixed(&[2])])),
    ("ParseExampleV2", parse_example),
];

fn broadcast_all(site: &Site) -> Inferred {
    let dims = (0..site.inputs.len()).try_fold(smallvec![], |dims, index| broadcast(&dims, site.dims(index)?))?;
    ranked(dims)
}

fn with_last(dims: &[Dim], last: Dim) -> Inferred<Shape> {
    Ok(Shape::ranked(known(dims.split_last())?.1.iter().copied().chain([last])))
}

fn reduce(site: &Site) -> Inferred {
    let (dims, keep) = (site.dims(0)?, site.attr_or("keep_dims", false)?);
    let Ok(axes) = site.ints(1) else { return ranked(known(keep.then(|| vec![None; dims.len()]))?) };
    let axes = axes.into_iter().map(|reduced| axis(reduced, dims.len())).collect::<Inferred<Vec<_>>>()?;
    ranked(
        dims.iter()
            .enumerate()
            .filter_map(|(axis, &dim)| if axes.contains(&axis) { keep.then_some(Some(1)) } else { Some(dim) }),
    )
}

fn arg_extreme(site: &Site) -> Inferred {
    let mut dims = site.dims(0)?.to_vec();
    dims.remove(axis(site.int(1)?, dims.len())?);
    ranked(dims)
}

fn matmul(left: &[Dim], right: &[Dim], transpose_left: bool, transpose_right: bool) -> Inferred {
    let (left_batch, &[a, b]) = known(left.split_last_chunk())?;
    let (right_batch, &[c, d]) = known(right.split_last_chunk())?;
    let (rows, left_depth) = if transpose_left { (b, a) } else { (a, b) };
    let (right_depth, columns) = if transpose_right { (d, c) } else { (c, d) };
    same(left_depth, right_depth, "the inner sizes")?;
    ranked(broadcast(left_batch, right_batch)?.into_iter().chain([rows, columns]))
}

fn einsum(site: &Site) -> Inferred {
    let equation = site.attr::<&str>("equation")?.replace("...", ".").replace(' ', "");
    let (operands, result) = known(equation.split_once("->"))?;
    let (mut sizes, mut batch) = (FxHashMap::default(), smallvec![]);
    for (index, labels) in operands.split(',').enumerate() {
        let mut dims = site.dims(index)?;
        let batch_rank = (dims.len() + 1).checked_sub(labels.len());
        for label in labels.bytes() {
            let (taken, rest) = known(dims.split_at_checked(if label == b'.' { known(batch_rank)? } else { 1 }))?;
            match (label, taken) {
                (b'.', _) => batch = broadcast(&batch, taken)?,
                (_, &[dim]) => {
                    _ = sizes.insert(label, same(sizes.get(&label).copied().flatten(), dim, "the sizes of one label")?)
                }
                _ => {}
            }
            dims = rest;
        }
    }
    let dims_of = |label| if label == b'.' { batch.to_vec() } else { vec![sizes.get(&label).copied().flatten()] };
    ranked(result.bytes().flat_map(dims_of))
}

fn parse_example(site: &Site) -> Inferred {
    let (batch, sparse) = (site.dims(0)?, site.attr::<usize>("num_sparse")?.min(site.output_count));
    let rank = Some(batch.len() + 1);
    let sparse_parts = [Shape::ranked([None, rank]), Shape::ranked([None]), Shape::ranked([rank])];
    let dense = site.attr::<&[crate::model::Attr]>("dense_shapes")?.iter().map(|shape| {
        shape.as_shape().and_then(|shape| Some(Shape::ranked([batch, shape.dims()?].concat()))).unwrap_or_default()
    });
    Ok(sparse_parts.into_iter().flat_map(|shape| std::iter::repeat_n(shape, sparse)).chain(dense).collect())
}
