//! Shapes of elementwise functions, reductions, searches and transforms.

use smallvec::smallvec;

use super::site::{
    Inferred, RuleTable, Site, axis, broadcast, common_shape, known, ranked, rows, scalars, single, unchanged,
    with_last,
};
use tensorscope_core::tensor::Shape;

pub const RULES: RuleTable = &[
    (
        "Abs Acos Acosh Angle Asin Asinh Atan Atanh BesselI0 BesselI0e BesselI1 BesselI1e BesselJ0 BesselJ1 BesselK0
         BesselK0e BesselK1 BesselK1e BesselY0 BesselY1 Bucketize Cast Ceil CheckNumerics CheckNumericsV2 ClipByValue
         ComplexAbs Conj Cos Cosh Cumprod Cumsum CumulativeLogsumexp Digamma Elu EluGrad Erf Erfc Erfinv Exp Expm1 FFT
         FFT2D FFT3D Floor IFFT IFFT2D IFFT3D Imag Inv InvGrad Invert IsFinite IsInf IsNan LeakyRelu LeakyReluGrad
         Lgamma Log Log1p LogicalNot Ndtri Neg PopulationCount Real Reciprocal ReciprocalGrad Relu Relu6 Relu6Grad
         ReluGrad Rint Round Rsqrt RsqrtGrad Selu SeluGrad Sigmoid SigmoidGrad Sign Sin Sinh Softplus SoftplusGrad
         Softsign SoftsignGrad Sqrt SqrtGrad Square Tan Tanh TanhGrad",
        unchanged,
    ),
    (
        "Add AddV2 ApproximateEqual Atan2 Betainc BitwiseAnd BitwiseOr BitwiseXor Complex Div DivNoNan FloorDiv FloorMod
         Greater GreaterEqual Igamma Igammac LeftShift Less LessEqual LogicalAnd LogicalOr Maximum Minimum Mod Mul
         MulNoNan NextAfter Polygamma Pow RealDiv RightShift SelectV2 SquaredDifference StringJoin Sub Substr
         TruncateDiv TruncateMod Xdivy Xlog1py Xlogy Zeta",
        broadcast_all,
    ),
    ("Equal NotEqual", |site| match site.attr_or("incompatible_shape_error", true)? {
        true => broadcast_all(site),
        false => known(None),
    }),
    ("AddN AccumulateNV2", |site| single(common_shape(site.inputs)?)),
    ("Select", |site| single(common_shape(known(site.inputs.get(1..))?)?)),
    ("All Any EuclideanNorm Max Mean Min Prod ReduceJoin Sum", reduce),
    ("ArgMax ArgMin", arg_extreme),
    ("L2Loss", scalars),
    ("TopKV2", |site| site.all(with_last(site.dims(0)?, &[site.size(1)])?)),
    ("TopK", |site| site.all(with_last(site.dims(0)?, &[Some(site.attr("k")?)])?)),
    ("NthElement", |site| ranked(known(site.dims(0)?.split_last())?.1.iter().copied())),
    ("InTopK InTopKV2 LowerBound UpperBound", |site| single(site.shape(1)?.clone())),
    ("Bincount", |site| ranked([site.size(1)])),
    ("DenseBincount", |site| match site.dims(0)? {
        &[batch, _] => ranked([batch, site.size(1)]),
        _ => ranked([site.size(1)]),
    }),
    ("HistogramFixedWidth", |site| ranked([site.size(2)])),
    (
        "SegmentMax SegmentMean SegmentMin SegmentProd SegmentSum SparseSegmentMean SparseSegmentSqrtN SparseSegmentSum",
        |site| single(rows(None, site.dims(0)?, 1)?),
    ),
    ("SparseSegmentMeanWithNumSegments SparseSegmentSqrtNWithNumSegments SparseSegmentSumWithNumSegments", |site| {
        single(rows(site.size(3), site.dims(0)?, 1)?)
    }),
    (
        "SegmentMaxV2 SegmentMinV2 SegmentProdV2 SegmentSumV2 UnsortedSegmentJoin UnsortedSegmentMax UnsortedSegmentMin
         UnsortedSegmentProd UnsortedSegmentSum",
        |site| single(rows(site.size(2), site.dims(0)?, site.dims(1)?.len())?),
    ),
    ("RFFT RFFT2D RFFT3D", |site| {
        let mut lengths = site.sizes(1)?;
        let last = known(lengths.last_mut())?;
        *last = last.filter(|&length| length > 0).map(|length| length / 2 + 1);
        single(with_last(site.dims(0)?, &lengths)?)
    }),
    ("IRFFT IRFFT2D IRFFT3D", |site| single(with_last(site.dims(0)?, &site.sizes(1)?)?)),
    ("Unique UniqueWithCounts", |site| {
        Ok(smallvec![Shape::ranked([None]), site.shape(0)?.clone(), Shape::ranked([None])])
    }),
];

fn broadcast_all(site: &Site) -> Inferred {
    let dims = (0..site.inputs.len()).try_fold(smallvec![], |dims, index| broadcast(&dims, site.dims(index)?))?;
    ranked(dims)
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
