//! Reductions, scans, and the operators that go by order.

use anyhow::{Result, bail};

use crate::runtime::ops::tf::operands::{axis_of, integer, many, result_dtype, scalar, size};
use crate::runtime::{Call, OpTable, Outputs, one};
use tensorscope_core::tensor::DType;
use tensorscope_kernels::array;
use tensorscope_kernels::math::{self, Binary, Extreme, Reduction};

pub const OPS: OpTable = &[
    ("Sum", |call| reduce(call, Reduction::Sum)),
    ("Prod", |call| reduce(call, Reduction::Prod)),
    ("Max", |call| reduce(call, Reduction::Max)),
    ("Min", |call| reduce(call, Reduction::Min)),
    ("Mean", |call| reduce(call, Reduction::Mean)),
    ("All", |call| reduce(call, Reduction::All)),
    ("Any", |call| reduce(call, Reduction::Any)),
    ("EuclideanNorm", |call| reduce(call, Reduction::EuclideanNorm)),
    ("Cumsum", |call| scan(call, Binary::Add)),
    ("Cumprod", |call| scan(call, Binary::Mul)),
    ("CumulativeLogsumexp", |call| scan(call, Binary::LogAddExp)),
    ("ArgMax", |call| arg_extreme(call, Extreme::Max)),
    ("ArgMin", |call| arg_extreme(call, Extreme::Min)),
    ("TopK", |call| top_k(call, call.attr("k")?)),
    ("TopKV2", |call| top_k(call, size(scalar(call.input(1)?)?)?)),
    ("InTopK", |call| one(math::in_top_k(call.input(0)?, call.input(1)?, call.attr("k")?)?)),
    ("InTopKV2", |call| one(math::in_top_k(call.input(0)?, call.input(1)?, integer(call.input(2)?)?)?)),
    ("NthElement", nth_element),
    ("LowerBound", |call| search_sorted(call, false)),
    ("UpperBound", |call| search_sorted(call, true)),
    ("Bucketize", |call| one(math::bucketize(call.input(0)?, &call.attr::<Vec<f64>>("boundaries")?)?)),
];

fn reduce(call: &Call, reduction: Reduction) -> Result<Outputs> {
    let (input, axes) = (call.input(0)?, call.input(1)?);
    let axes = array::axes(&axes.integers()?, input.rank())?;
    if let Some(position) = (0..axes.len()).find(|&position| axes[..position].contains(&axes[position])) {
        bail!("the axis {} is given twice", axes[position]);
    }
    one(math::reduce(reduction, input, &axes, call.attr_or("keep_dims", false)?)?)
}

fn scan(call: &Call, function: Binary) -> Result<Outputs> {
    let [input, axis] = call.inputs()?;
    let (exclusive, reverse) = (call.attr_or("exclusive", false)?, call.attr_or("reverse", false)?);
    one(math::scan(function, input, axis_of(input, axis)?, exclusive, reverse)?)
}

fn arg_extreme(call: &Call, extreme: Extreme) -> Result<Outputs> {
    let ([input, axis], dtype) = (call.inputs()?, result_dtype(call, 0, "output_type", DType::I64)?);
    one(math::arg_extreme(extreme, input, axis_of(input, axis)?)?.cast(dtype)?)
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
