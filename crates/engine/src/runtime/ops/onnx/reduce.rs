//! Reductions, running totals and rankings.

pub const OPS: OpTable = &[
    Op::new("ArgMax", |call| arg_extreme(call, Extreme::Max))
        .role(Role::ArgExtreme(Extreme::Max))
        .shape(arg_shape)
        .dtype(int64),
    Op::new("ArgMin", |call| arg_extreme(call, Extreme::Min))
        .role(Role::ArgExtreme(Extreme::Min))
        .shape(arg_shape)
        .dtype(int64),
    Op::new("CumProd", |call| running(call, Binary::Mul, call.input(1)?.item()?)).shape(unchanged),
    Op::new("CumSum", |call| running(call, Binary::Add, call.input(1)?.item()?)).shape(unchanged),
    Op::new("LogCumSumExp", |call| running(call, Binary::LogAddExp, call.attr_or("axis", 0)?)).shape(unchanged),
    reduction("ReduceL1", None, |call| sum_of(call, Some(Unary::Abs), None)),
    reduction("ReduceL2", Some(Reduction::EuclideanNorm), |call| sum_of(call, Some(Unary::Square), Some(Unary::Sqrt))),
    reduction("ReduceLogSum", None, |call| sum_of(call, None, Some(Unary::Log))),
    reduction("ReduceLogSumExp", None, log_sum_exp),
    reduction("ReduceMax", Some(Reduction::Max), plain),
    reduction("ReduceMean", Some(Reduction::Mean), plain),
    reduction("ReduceMin", Some(Reduction::Min), plain),
    reduction("ReduceProd", Some(Reduction::Prod), plain),
    reduction("ReduceSum", Some(Reduction::Sum), plain),
    reduction("ReduceSumSquare", None, |call| sum_of(call, Some(Unary::Square), None)),
    Op::new("TopK", top_k).shape(top_k_shape).dtype(data_then_int64),
];

const fn reduction(name: &'static str, reduction: Option<Reduction>, adapter: Adapter) -> Op {
    Op::new(name, adapter).role(Role::Reduce(reduction, None)).view(reduction_role).shape(reduction_shape)
}

fn reduced_axes(node: &Node, listed: Option<Vec<i64>>, rank: usize) -> Result<Vec<usize>> {
    match listed.filter(|axes| !axes.is_empty()) {
        Some(axes) => array::axes(&axes, rank),
        None if attr_or(node, "noop_with_empty_axes", false)? => Ok(Vec::new()),
        None => Ok((0..rank).collect()),
    }
}

fn reduced(call: &Call, reduction: Reduction, input: &Tensor) -> Result<Tensor> {
    let axes = reduced_axes(call.node, ints_of(call, "axes", 1)?, input.rank())?;
    math::reduce(reduction, input, &axes, call.attr_or("keepdims", true)?)
}

fn plain(call: &mut Call) -> Result<Outputs> {
    let input = call.input(0)?;
    let Some(Role::Reduce(Some(reduction), _)) = call.op.role else { bail!("the operator names no reduction") };
    let reduction = match (reduction, input.dtype()) {
        (Reduction::Max, DType::Bool) => Reduction::Any,
        (Reduction::Min, DType::Bool) => Reduction::All,
        _ => reduction,
    };
    one(reduced(call, reduction, input)?)
}

fn sum_of(call: &Call, before: Option<Unary>, after: Option<Unary>) -> Result<Outputs> {
    let input = call.input(0)?;
    let mut terms =
        if after.is_some() && input.dtype().is_integer() { input.cast(DType::F64)? } else { widened(input)? };
    if let Some(function) = before {
        terms = math::unary(function, &terms)?;
    }
    let mut sums = reduced(call, Reduction::Sum, &terms)?;
    if let Some(function) = after {
        sums = math::unary(function, &sums)?;
    }
    one(sums.cast(input.dtype())?)
}

fn log_sum_exp(call: &mut Call) -> Result<Outputs> {
    let input = call.input(0)?;
    let terms = input.cast(DType::F64)?;
    let axes = reduced_axes(call.node, ints_of(call, "axes", 1)?, input.rank())?;
    let peaks = math::reduce(Reduction::Max, &terms, &axes, true)?;
    let peaks = map_elements(&peaks, |peak| if peak.is_finite() { peak } else { 0.0 })?;
    let sums = reduced(call, Reduction::Sum, &math::unary(Unary::Exp, &sub(&terms, &peaks)?)?)?;
    one(add(&math::unary(Unary::Log, &sums)?, &peaks.reshaped(sums.shape())?)?.cast(input.dtype())?)
}

fn known_axes(site: &Site) -> Inferred<Vec<usize>> {
    Ok(reduced_axes(site.node, known_ints_of(site, "axes", 1)?, site.rank(0)?)?)
}

fn reduction_role(site: &Site) -> Inferred<Role> {
    let Some(Role::Reduce(reduction, _)) = fixed_role(site.model, site.id) else { return known(None) };
    Ok(Role::Reduce(reduction, Axes::new(known_axes(site)?)))
}

fn reduction_shape(site: &Site) -> Inferred {
    match known_axes(site) {
        Err(Stop::Unknown) if site.attr_or("keepdims", true)? => same_rank(site),
        axes => without_axes(site, &axes?),
    }
}

fn without_axes(site: &Site, axes: &[usize]) -> Inferred {
    let remainder = site.attr_or("keepdims", true)?.then_some(Some(1));
    ranked(
        site.dims(0)?
            .iter()
            .enumerate()
            .filter_map(|(axis, &size)| if axes.contains(&axis) { remainder } else { Some(size) }),
    )
}

fn arg_extreme(call: &Call, extreme: Extreme) -> Result<Outputs> {
    let input = call.input(0)?;
    let axis = axis_attr(call.node, 0, input.rank())?;
    let positions = if call.attr_or("select_last_index", false)? {
        let from_end = math::arg_extreme(extreme, &array::reverse(input, &[axis])?, axis)?;
        sub(&Tensor::scalar(input.shape()[axis] as i64 - 1), &from_end)?
    } else {
        math::arg_extreme(extreme, input, axis)?
    };
    one(positions.reshaped(&math::reduced_shape(input, &[axis], call.attr_or("keepdims", true)?)?)?)
}

fn arg_shape(site: &Site) -> Inferred {
    without_axes(site, &[axis_attr(site.node, 0, site.rank(0)?)?])
}

fn running(call: &Call, function: Binary, axis: i64) -> Result<Outputs> {
    let input = call.input(0)?;
    let axis = array::axis(axis, input.rank())?;
    let totals = math::scan(
        function,
        &widened(input)?,
        axis,
        call.attr_or("exclusive", false)?,
        call.attr_or("reverse", false)?,
    )?;
    one(totals.cast(input.dtype())?)
}

fn top_k(call: &mut Call) -> Result<Outputs> {
    let input = call.input(0)?;
    let count = match call.optional_input(1) {
        Some(count) => usize::try_from(count.item::<i64>()?).context("the count is negative")?,
        None => call.attr("k")?,
    };
    let axis = axis_attr(call.node, -1, input.rank())?;
    let last = input.rank() - 1;
    let extreme = if call.attr_or("largest", true)? { Extreme::Max } else { Extreme::Min };
    let (values, positions) = math::ranked(&move_axis(input, axis, last)?, count, extreme)?;
    many([move_axis(&values, last, axis)?, move_axis(&positions, last, axis)?])
}

fn top_k_shape(site: &Site) -> Inferred {
    let mut dims = site.dims(0)?.to_vec();
    dims[axis_attr(site.node, -1, site.rank(0)?)?] = site.attr("k").ok().or(site.size(1));
    site.all(Shape::ranked(dims))
}

use anyhow::{Context, Result, bail};
use tensorscope_core::model::Node;
use tensorscope_core::tensor::{DType, Shape, Tensor};
use tensorscope_kernels::array;
use tensorscope_kernels::math::{self, Binary, Extreme, Reduction, Unary};

use super::arithmetic::{add, map_elements, move_axis, sub, widened};
use super::operands::{attr_or, axis_attr, data_then_int64, int64, ints_of, known_ints_of, many};
use super::slicing::same_rank;
use crate::runtime::ops::fixed_role;
use crate::runtime::role::Axes;
use crate::runtime::shape::{Inferred, Site, Stop, known, ranked, unchanged};
use crate::runtime::{Adapter, Call, Op, OpTable, Outputs, Role, one};
