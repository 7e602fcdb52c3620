//! Reductions, scans, and the operators that go by order.

use anyhow::{Result, bail};

use crate::runtime::ops::tf::operands::{axis_of, integer, many, result_dtype, scalar, size};
use crate::runtime::ops::tf::shapes::reduce_shape;
use crate::runtime::ops::views::reduced_axes_input;
use crate::runtime::shape::{Inferred, Site, axis, known, ranked, single, unchanged, with_last};
use crate::runtime::{Call, Op, OpTable, Outputs, Role, one};
use tensorscope_core::tensor::{DType, Tensor};
use tensorscope_kernels::array;
use tensorscope_kernels::math::{self, Binary, Extreme, Reduction, Unary};

pub const OPS: OpTable = &[
    reduction("Sum", Reduction::Sum),
    reduction("Prod", Reduction::Prod),
    reduction("Max", Reduction::Max),
    reduction("Min", Reduction::Min),
    reduction("Mean", Reduction::Mean),
    reduction("All", Reduction::All),
    reduction("Any", Reduction::Any),
    reduction("EuclideanNorm", Reduction::EuclideanNorm),
    Op::new("Cumsum", |call| scan(call, Binary::Add)).shape(unchanged),
    Op::new("Cumprod", |call| scan(call, Binary::Mul)).shape(unchanged),
    Op::new("CumulativeLogsumexp", |call| scan(call, Binary::LogAddExp)).shape(unchanged),
    Op::new("ArgMax", |call| arg_extreme(call, Extreme::Max))
        .shape(arg_extreme_shape)
        .role(Role::ArgExtreme(Extreme::Max)),
    Op::new("ArgMin", |call| arg_extreme(call, Extreme::Min))
        .shape(arg_extreme_shape)
        .role(Role::ArgExtreme(Extreme::Min)),
    Op::new("TopK", |call| top_k(call, call.attr("k")?))
        .shape(|site| site.all(with_last(site.dims(0)?, &[Some(site.attr("k")?)])?)),
    Op::new("TopKV2", |call| top_k(call, size(scalar(call.input(1)?)?)?))
        .shape(|site| site.all(with_last(site.dims(0)?, &[site.size(1)])?)),
    Op::new("InTopK", |call| one(math::in_top_k(call.input(0)?, call.input(1)?, call.attr("k")?)?))
        .shape(|site| single(site.shape(1)?.clone())),
    Op::new("InTopKV2", |call| one(math::in_top_k(call.input(0)?, call.input(1)?, integer(call.input(2)?)?)?))
        .shape(|site| single(site.shape(1)?.clone())),
    Op::new("NthElement", nth_element).shape(|site| ranked(known(site.dims(0)?.split_last())?.1.iter().copied())),
    Op::new("LowerBound", |call| search_sorted(call, false)).shape(|site| single(site.shape(1)?.clone())),
    Op::new("UpperBound", |call| search_sorted(call, true)).shape(|site| single(site.shape(1)?.clone())),
    Op::new("Bucketize", |call| one(math::bucketize(call.input(0)?, &call.attr::<Vec<f64>>("boundaries")?)?))
        .shape(unchanged),
];

const fn reduction(name: &'static str, reduction: Reduction) -> Op {
    Op::new(name, reduce).shape(reduce_shape).role(Role::Reduce(Some(reduction), None)).view(reduced_axes_input)
}

fn reduce(call: &mut Call) -> Result<Outputs> {
    let Some(Role::Reduce(Some(reduction), _)) = call.op.role else { bail!("the operator is no reduction") };
    let input = call.input(0)?;
    let axes = call.input(1)?;
    let axes = array::axes(&axes.integers()?, input.rank())?;
    if let Some(position) = (0..axes.len()).find(|&position| axes[..position].contains(&axes[position])) {
        bail!("the axis {} is given twice", axes[position]);
    }
    let keep_dims = call.attr_or("keep_dims", false)?;
    if input.dtype() == DType::F16 && !input.is_empty() {
        return one(reduce_halves(reduction, input, &axes, keep_dims)?);
    }
    one(math::flushed(&math::reduce(reduction, input, &axes, keep_dims)?)?)
}

/// TensorFlow keeps the sums in `f16`, so a mean or a norm can overflow on the way to a small result.
fn reduce_halves(reduction: Reduction, input: &Tensor, axes: &[usize], keep_dims: bool) -> Result<Tensor> {
    match reduction {
        Reduction::Sum => math::half_sum(input, axes, keep_dims),
        Reduction::Mean => {
            let sums = math::half_sum(input, axes, keep_dims)?;
            math::binary(Binary::Div, &sums, &Tensor::scalar((input.len() / sums.len()) as u64).cast(DType::F16)?)
        }
        Reduction::EuclideanNorm => {
            math::unary(Unary::Sqrt, &math::half_sum(&math::unary(Unary::Square, input)?, axes, keep_dims)?)
        }
        _ => math::reduce(reduction, input, axes, keep_dims),
    }
}

fn scan(call: &Call, function: Binary) -> Result<Outputs> {
    let [input, axis] = call.inputs()?;
    let exclusive = call.attr_or("exclusive", false)?;
    let reverse = call.attr_or("reverse", false)?;
    one(math::flushed(&math::scan(function, &math::flushed(input)?, axis_of(input, axis)?, exclusive, reverse)?)?)
}

fn arg_extreme(call: &Call, extreme: Extreme) -> Result<Outputs> {
    let [input, axis] = call.inputs()?;
    let dtype = result_dtype(call, 0, "output_type", DType::I64)?;
    one(math::arg_extreme(extreme, &math::flushed(input)?, axis_of(input, axis)?)?.cast(dtype)?)
}

/// With `sorted` off any order is allowed, so the results are sorted anyway.
fn top_k(call: &Call, count: usize) -> Result<Outputs> {
    let (values, positions) = math::top_k(call.input(0)?, count)?;
    many([values, positions.cast(result_dtype(call, 1, "index_type", DType::I32)?)?])
}

fn nth_element(call: &mut Call) -> Result<Outputs> {
    let [input, place] = call.inputs()?;
    let from = if call.attr_or("reverse", false)? { Extreme::Max } else { Extreme::Min };
    let (leading, _) = math::ranked(input, size(place)? + 1, from)?;
    one(array::gather(&leading, scalar(place)?, input.rank() - 1, 0)?)
}

fn search_sorted(call: &Call, after_equals: bool) -> Result<Outputs> {
    let positions = math::search_sorted(call.input(0)?, call.input(1)?, after_equals)?;
    one(positions.cast(result_dtype(call, 0, "out_type", DType::I32)?)?)
}

fn arg_extreme_shape(site: &Site) -> Inferred {
    let mut dims = site.dims(0)?.to_vec();
    dims.remove(axis(site.int(1)?, dims.len())?);
    ranked(dims)
}
