//! Reductions, scans, segments, sorting and the Fourier transform.

use anyhow::{Result, bail};

use super::backend::{choose, fits_xnnpack, is_stored};
use super::operands::{affines, axis_input, index_dtype, is_quantized, refuse_quantized, size_input};
use crate::runtime::ops::views::reduced_axes_input;
use crate::runtime::{Call, Op, OpTable, Outputs, Role, one};
use tensorscope_core::job::Job;
use tensorscope_core::tensor::{DType, Tensor};
use tensorscope_kernels::math::{self, Binary, Extreme, Reduction};
use tensorscope_kernels::nn::unordered::{self, OnNan};
use tensorscope_kernels::quantized::Backend;
use tensorscope_kernels::window::Window;
use tensorscope_kernels::{array, linalg, quantized};

pub const OPS: OpTable = &[
    Op::new("ARG_MAX", |call| arg_extreme(call, Extreme::Max)).role(Role::ArgExtreme(Extreme::Max)),
    Op::new("ARG_MIN", |call| arg_extreme(call, Extreme::Min)).role(Role::ArgExtreme(Extreme::Min)),
    Op::new("BUCKETIZE", |call| one(math::bucketize(call.input(0)?, &call.attr_or("boundaries", Vec::new())?)?)),
    Op::new("CUMSUM", cumsum),
    reduction("MEAN", Reduction::Mean),
    reduction("REDUCE_ALL", Reduction::All),
    reduction("REDUCE_ANY", Reduction::Any),
    reduction("REDUCE_MAX", Reduction::Max),
    reduction("REDUCE_MIN", Reduction::Min),
    reduction("REDUCE_PROD", Reduction::Prod),
    Op::new("REDUCE_WINDOW", reduce_window),
    Op::new("RFFT2D", |call| one(linalg::rfft(call.input(0)?, &call.input(1)?.reshaped(&[2])?.sizes()?)?)),
    Op::new("SEGMENT_SUM", |call| segment(call, Reduction::Sum, math::sorted_segment_count(call.input(1)?)?)),
    reduction("SUM", Reduction::Sum),
    Op::new("TOPK_V2", top_k),
    Op::new("UNIQUE", unique),
    Op::new("UNSORTED_SEGMENT_MAX", |call| segment(call, Reduction::Max, size_input(call, 2)?)),
    Op::new("UNSORTED_SEGMENT_MIN", |call| segment(call, Reduction::Min, size_input(call, 2)?)),
    Op::new("UNSORTED_SEGMENT_PROD", |call| segment(call, Reduction::Prod, size_input(call, 2)?)),
    Op::new("UNSORTED_SEGMENT_SUM", |call| segment(call, Reduction::Sum, size_input(call, 2)?)),
];

/// The maximum or minimum of no floats is the finite extreme here, not an infinity.
fn finite_extreme(reduction: Reduction, dtype: DType) -> Option<Tensor> {
    match (reduction, dtype) {
        (Reduction::Max, DType::F32) => Some(Tensor::scalar(f32::MIN)),
        (Reduction::Min, DType::F32) => Some(Tensor::scalar(f32::MAX)),
        _ => None,
    }
}

const fn reduction(name: &'static str, reduction: Reduction) -> Op {
    Op::new(name, reduce).role(Role::Reduce(Some(reduction), None)).view(reduced_axes_input)
}

fn reduce(call: &mut Call) -> Result<Outputs> {
    let Some(Role::Reduce(Some(reduction), _)) = call.op.role else { bail!("the operator is no reduction") };
    let [input, axes] = call.inputs()?;
    let keep_dims = call.attr_or("keep_dims", false)?;
    // LiteRT lets a scalar be reduced along any axes.
    let axes = if input.rank() == 0 { Vec::new() } else { array::axes(&axes.integers()?, input.rank())? };
    let has_stored_axes = is_stored(call, 1) && !call.input(1)?.is_empty() && input.rank() > 0;
    let backend = choose(call, fits_xnnpack(call, 0) && has_stored_axes);
    one(match (reduction, is_quantized(call, 0)) {
        (Reduction::Sum, true) => quantized::sum(input, affines(call)?, &axes, keep_dims, backend)?,
        (Reduction::Mean, true) => quantized::mean(input, affines(call)?, &axes, keep_dims, backend)?,
        // The optimized kernel copies the integers where there is nothing to multiply, whatever the scales.
        (Reduction::Prod, true)
            if backend != Backend::Reference && axes.iter().all(|&axis| input.shape()[axis] == 1) =>
        {
            math::reduce(reduction, input, &axes, keep_dims)?
        }
        (Reduction::Prod, true) => quantized::product(input, affines(call)?, &axes, keep_dims)?,
        (Reduction::Max | Reduction::Min, _) if input.dtype() == DType::F32 => {
            float_extreme(reduction, input, &axes, keep_dims, backend)?
        }
        _ => math::reduce(reduction, input, &axes, keep_dims)?,
    })
}

fn float_extreme(
    reduction: Reduction,
    input: &Tensor,
    axes: &[usize],
    keep_dims: bool,
    backend: Backend,
) -> Result<Tensor> {
    if input.is_empty() {
        let infinities = math::reduce(reduction, input, axes, keep_dims)?;
        return match finite_extreme(reduction, input.dtype()) {
            Some(extreme) if backend != Backend::Xnnpack => array::fill(&extreme, infinities.shape()),
            _ => Ok(infinities),
        };
    }
    let on_nan = match backend {
        Backend::Reference if (0..input.rank()).all(|axis| axes.contains(&axis)) => OnNan::SkipUnlessFirst,
        Backend::Reference => OnNan::Skip,
        Backend::Optimized | Backend::Xnnpack => OnNan::Restart,
    };
    let extreme = if reduction == Reduction::Max { Extreme::Max } else { Extreme::Min };
    unordered::reduce(extreme, input, axes, keep_dims, on_nan)
}

fn arg_extreme(call: &Call, extreme: Extreme) -> Result<Outputs> {
    let input = call.input(0)?;
    one(unordered::arg_extreme(extreme, input, axis_input(call, 1, input)?)?.cast(index_dtype(call, 0))?)
}

fn cumsum(call: &mut Call) -> Result<Outputs> {
    refuse_quantized(call)?;
    let input = call.input(0)?;
    let exclusive = call.attr_or("exclusive", false)?;
    let reverse = call.attr_or("reverse", false)?;
    one(math::scan(Binary::Add, input, axis_input(call, 1, input)?, exclusive, reverse)?)
}

fn segment(call: &Call, reduction: Reduction, count: usize) -> Result<Outputs> {
    let [data, ids] = call.inputs()?;
    one(math::segment(reduction, data, ids, count, finite_extreme(reduction, data.dtype()).as_ref())?)
}

fn top_k(call: &mut Call) -> Result<Outputs> {
    let (values, positions) = math::top_k(call.input(0)?, size_input(call, 1)?)?;
    Ok([values, positions.cast(index_dtype(call, 1))?].into_iter().collect())
}

fn unique(call: &mut Call) -> Result<Outputs> {
    let input = call.input(0)?;
    let unique = array::unique(input, 0)?;
    let positions = array::index_tensor(&unique.positions, &input.dims::<1>()?, index_dtype(call, 1))?;
    Ok(Outputs::from_iter([unique.values, positions]))
}

fn reduce_window(call: &mut Call) -> Result<Outputs> {
    let function = match call.attr("reduce_function")? {
        "ADD" => Binary::Add,
        "MUL" => Binary::Mul,
        "MINIMUM" => Binary::Min,
        "MAXIMUM" => Binary::Max,
        "ALL" => Binary::And,
        "ANY" => Binary::Or,
        other => bail!("the function {other} is not supported"),
    };
    let [input, initial, sizes, strides, dilations] = call.inputs()?;
    let paddings = vec![array::Padding::default(); input.rank()];
    let window = Window { sizes: sizes.sizes()?, strides: strides.sizes()?, dilations: dilations.sizes()?, paddings };
    let slider = window.over(input, initial)?;
    let job = Job::current();
    let mut totals = array::fill(initial, &slider.shape)?;
    for tap in 0..slider.taps {
        job.check()?;
        totals = math::binary(function, &totals, &slider.tap(tap)?)?;
    }
    one(totals)
}
