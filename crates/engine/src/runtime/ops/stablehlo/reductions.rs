//! Operators that fold a region over axes or windows.

use anyhow::{Result, ensure};

use super::attributes::{edges, list, paddings, steps};
use super::body::{Body, Kind, each};
use super::flow::operands;
use super::indexing::{combine_into, take_elements};
use crate::runtime::role::{Axes, Pooling};
use crate::runtime::shape::{Inferred, Site, known};
use crate::runtime::{Call, Op, OpTable, Outputs, Role, one};
use tensorscope_core::tensor::{DType, Dims, Tensor, alloc};
use tensorscope_kernels::array;
use tensorscope_kernels::math::{self, Binary, Comparison, Reduction, Unary};
use tensorscope_kernels::window::{Placement, Window};

/// Up to this many elements are folded one after another. More are first folded pairwise, which the specification
/// allows and which takes few runs of the region.
const LONGEST_SEQUENTIAL_FOLD: usize = 64;

pub const OPS: OpTable = &[
    Op::new("reduce", reduce).role(Role::Reduce(None, None)).view(reduce_role),
    Op::new("reduce_window", |call| {
        let window = window(call, call.input(0)?.rank())?;
        reduce_window(call, &Body::of(call, 0, "body")?, call.input_count() / 2, &window)
    })
    .view(window_role),
    Op::new("select_and_scatter", select_and_scatter),
    Op::new("map", |call| {
        let arguments = operands(call, 0)?;
        Ok(Body::of(call, 0, "computation")?.apply(call, arguments)?.into())
    }),
];

/// The first `count` operands, which must have one shape, and the initial values after them.
fn inputs_and_initials(call: &Call, body: &Body, count: usize) -> Result<(Vec<Tensor>, Vec<Tensor>)> {
    let inputs = body.promoted(call, 0..count)?;
    let shape = call.input(0)?.shape();
    ensure!(count > 0 && inputs.iter().all(|input| input.shape() == shape), "the inputs differ in shape");
    Ok((inputs, each(&body.promoted(call, count..2 * count)?, &|initial| initial.reshaped(&[]))?))
}

/// For the functions that `Kind::Combines` holds. `All` and `Any` work bit by bit.
fn reduction(function: Binary) -> Reduction {
    match function {
        Binary::Mul => Reduction::Prod,
        Binary::Max => Reduction::Max,
        Binary::Min => Reduction::Min,
        Binary::And => Reduction::All,
        Binary::Or => Reduction::Any,
        _ => Reduction::Sum,
    }
}

fn is_identity(function: Binary, initial: &Tensor) -> bool {
    math::identity(function, initial.dtype()).is_ok_and(|identity| identity == *initial)
}

fn reduce(call: &mut Call) -> Result<Outputs> {
    let body = Body::of(call, 0, "body")?;
    let mut axes = list(call, "dimensions")?;
    let (inputs, initials) = inputs_and_initials(call, &body, call.input_count() / 2)?;
    if let Kind::Combines(function) = body.kind {
        let totals = math::reduce(reduction(function), &inputs[0], &axes, false)?;
        // A complex identity is not neutral: multiplying an infinity by it gives NaN.
        let needs_initial = !is_identity(function, &initials[0]) || inputs[0].dtype().is_complex();
        return one(if needs_initial { math::binary(function, &initials[0], &totals)? } else { totals });
    }
    axes.sort_unstable();
    let kept = (0..inputs[0].rank()).filter(|axis| !axes.contains(axis));
    let order: Dims = axes.iter().copied().chain(kept).collect();
    let inputs = each(&inputs, &|input| array::transpose(input, &order))?;
    let (reduced, shape) = inputs[0].shape().split_at(axes.len());
    let mut length = alloc::element_count(reduced)?;
    let width = alloc::element_count(shape)?;
    let mut totals = each(&initials, &|initial| array::fill(initial, shape))?;
    if width == 0 {
        return Ok(totals.into());
    }
    let mut rows = each(&inputs, &|input| input.reshaped(&[length, width]))?;
    while length > LONGEST_SEQUENTIAL_FOLD {
        let part = |start, limit, step| {
            each(&rows, &|rows| array::slice_with_steps(rows, &[start, 0], &[limit, width], &[step, 1]))
        };
        let paired = length / 2 * 2;
        let folded = body.combine(call, part(0, paired, 2)?, part(1, paired, 2)?)?;
        let joined = folded.iter().zip(part(paired, length, 1)?).map(|(folded, odd)| array::concat(&[folded, &odd], 0));
        rows = joined.collect::<Result<_>>()?;
        length = length.div_ceil(2);
    }
    for row in 0..length {
        totals = body.combine(call, totals, each(&rows, &|rows| rows.flat_slice(row * width, shape))?)?;
    }
    Ok(totals.into())
}

fn window(call: &Call, rank: usize) -> Result<Window> {
    Ok(Window {
        sizes: list(call, "window_dimensions")?,
        strides: steps(call, "window_strides", rank)?,
        dilations: steps(call, "window_dilations", rank)?,
        paddings: paddings(&edges(call)?, &steps(call, "base_dilations", rank)?)?,
    })
}

pub fn reduce_window(call: &mut Call, body: &Body, count: usize, window: &Window) -> Result<Outputs> {
    let (inputs, initials) = inputs_and_initials(call, body, count)?;
    // JAX writes a cumulative sum as a window as long as the axis, which would take quadratic time.
    if let (Kind::Combines(function), Some((axis, reverse))) = (body.kind, window.as_scan(inputs[0].shape()))
        && window.sizes[axis] > LONGEST_SEQUENTIAL_FOLD
        && is_identity(function, &initials[0])
    {
        // XLA adds in a tree, so a 16-bit total does not stall as it would when rounded at each step.
        let dtype = inputs[0].dtype();
        let wide = if matches!(dtype, DType::F16 | DType::BF16) { DType::F32 } else { dtype };
        return one(math::scan(function, &inputs[0].cast(wide)?, axis, false, reverse)?.cast(dtype)?);
    }
    let sliders = inputs.iter().zip(&initials).map(|(input, initial)| window.over(input, initial));
    let sliders = sliders.collect::<Result<Vec<_>>>()?;
    let mut totals = each(&initials, &|initial| array::fill(initial, &sliders[0].shape))?;
    for tap in 0..sliders[0].taps {
        totals = body.combine(call, totals, sliders.iter().map(|slider| slider.tap(tap)).collect::<Result<_>>()?)?;
    }
    Ok(totals.into())
}

/// Slides the window over the values and over their flat positions together, to learn where each choice lies.
fn select_and_scatter(call: &mut Call) -> Result<Outputs> {
    const PADDING: i64 = -1;
    let select = Body::of(call, 0, "select")?;
    let scatter = Body::of(call, 1, "scatter")?;
    let input = call.input(0)?;
    let source = scatter.promoted(call, 1..2)?;
    let initial = scatter.promoted(call, 2..3)?;
    let window = window(call, input.rank())?;
    let nowhere = Tensor::scalar(PADDING);
    let values = window.over(input, &Tensor::zeros(input.dtype(), &[])?)?;
    let places = window.over(&array::iota(DType::I64, &[input.len()], 0)?.reshaped(input.shape())?, &nowhere)?;
    ensure!(source[0].shape() == &values.shape[..], "the source must have the shape {:?}", values.shape);

    let mut best = Tensor::zeros(input.dtype(), &values.shape)?;
    let mut best_place = array::fill(&nowhere, &values.shape)?;
    for tap in 0..values.taps {
        let value = values.tap(tap)?;
        let place = places.tap(tap)?;
        let prefers_best = select.combine(call, vec![best.clone()], vec![value.clone()])?.remove(0);
        let has_best = math::unary(Unary::Not, &math::compare(Comparison::Equal, &best_place, &nowhere)?)?;
        let is_padding = math::compare(Comparison::Equal, &place, &nowhere)?;
        let stays = math::binary(Binary::Or, &is_padding, &math::binary(Binary::And, &has_best, &prefers_best)?)?;
        best = array::select(&stays, &best, &value)?;
        best_place = array::select(&stays, &best_place, &place)?;
    }
    let places = best_place.integers()?;
    let chosen = places.iter().enumerate().filter(|&(_, &place)| place != PADDING);
    let (windows, starts): (Vec<usize>, Vec<usize>) = chosen.map(|(window, &place)| (window, place as usize)).unzip();
    let placement = Placement { updates: take_elements(&source, &windows)?, length: 1, starts };
    Ok(combine_into(call, &scatter, vec![array::fill(&initial[0], input.shape())?], &placement)?.into())
}

/// The reduction that the node's body spells out, if it is a usual one.
fn body_reduction(site: &Site) -> Option<Reduction> {
    match Body::new(site.model, site.region_or_function(0, "body").ok()?).kind {
        Kind::Combines(function) => Some(reduction(function)),
        _ => None,
    }
}

fn reduce_role(site: &Site) -> Inferred<Role> {
    Ok(Role::Reduce(body_reduction(site), Axes::new(site.attr_or("dimensions", Vec::<usize>::new())?)))
}

fn window_role(site: &Site) -> Inferred<Role> {
    match body_reduction(site) {
        Some(Reduction::Max) => Ok(Role::Pool(Pooling::Max)),
        Some(Reduction::Sum) => Ok(Role::Pool(Pooling::Sum)),
        _ => known(None),
    }
}
