//! Pools over windows, and over whole images.

pub const OPS: OpTable = &[
    Op::new("AveragePool", |call| one(average_pool(call.node, call.input(0)?)?))
        .role(Role::Pool(Pooling::Average))
        .shape(pool_shape),
    Op::new("GlobalAveragePool", |call| one(global_pool(call.input(0)?, Reduction::Mean)?))
        .role(Role::Reduce(Some(Reduction::Mean), None))
        .view(|site| global_role(site, Some(Reduction::Mean)))
        .shape(global_shape),
    Op::new("GlobalLpPool", |call| norms(call, |powers| global_pool(powers, Reduction::Sum)))
        .role(Role::Reduce(None, None))
        .view(|site| global_role(site, None))
        .shape(global_shape),
    Op::new("GlobalMaxPool", |call| one(global_pool(call.input(0)?, Reduction::Max)?))
        .role(Role::Reduce(Some(Reduction::Max), None))
        .view(|site| global_role(site, Some(Reduction::Max)))
        .shape(global_shape),
    Op::new("LpPool", |call| norms(call, |powers| pool(call.node, powers, Pooling::Sum))).shape(pool_shape),
    Op::new("MaxPool", max_pool).role(Role::Pool(Pooling::Max)).shape(pool_shape).dtype(data_then_int64),
    Op::new("MaxUnpool", unpool).shape(same_rank),
];

const UNCLAMPED: (f32, f32) = (f32::NEG_INFINITY, f32::INFINITY);

fn pool_windows(node: &Node) -> Result<(Vec<usize>, Vec<Window>)> {
    let sizes: Vec<usize> = attr_or(node, "kernel_shape", Vec::new())?;
    let windows = windows(node, &sizes)?;
    Ok((sizes, windows))
}

fn pool(node: &Node, input: &Tensor, pooling: Pooling) -> Result<Tensor> {
    let (sizes, windows) = pool_windows(node)?;
    channels_first(&nn::pool(&channels_last(input)?, pooling, &sizes, &steps(&windows, input)?, UNCLAMPED)?)
}

pub fn pool_shape(site: &Site) -> Inferred {
    site.all(windowed_shape(site, &site.attr::<Vec<usize>>("kernel_shape")?, None)?)
}

pub fn average_pool(node: &Node, input: &Tensor) -> Result<Tensor> {
    if !attr_or(node, "count_include_pad", false)? {
        return pool(node, input, Pooling::Average);
    }
    // The padding counts as zeros, but what a last window takes beyond it does not.
    let (sizes, windows) = pool_windows(node)?;
    let mut paddings = vec![array::Padding::default(); 2];
    let mut steps = Vec::new();
    for (window, &length) in windows.iter().zip(spatial(input.shape())?) {
        let (low, high) = window.edges(length);
        paddings.push(array::Padding { low, high, interior: 0 });
        steps.push(window.padded(0, window.overhang(length)));
    }
    let padded = channels_last(&array::pad(input, None, &paddings)?)?;
    channels_first(&nn::pool(&padded, Pooling::Average, &sizes, &steps, UNCLAMPED)?)
}

fn norms(call: &Call, sum: impl FnOnce(&Tensor) -> Result<Tensor>) -> Result<Outputs> {
    let input = call.input(0)?;
    let order: f64 = call.attr_or("p", 2.0)?;
    let sums = sum(&map_elements(&widened(input)?, |value| value.abs().powf(order))?)?;
    one(map_elements(&sums, |sum| sum.powf(order.recip()))?.cast(input.dtype())?)
}

pub fn global_pool(input: &Tensor, reduction: Reduction) -> Result<Tensor> {
    math::reduce(reduction, input, &(2..input.rank()).collect::<Vec<_>>(), true)
}

pub fn global_role(site: &Site, reduction: Option<Reduction>) -> Inferred<Role> {
    Ok(Role::Reduce(reduction, Axes::new(2..site.rank(0)?)))
}

pub fn global_shape(site: &Site) -> Inferred {
    ranked(site.dims(0)?.iter().enumerate().map(|(axis, &size)| if axis < 2 { size } else { Some(1) }))
}

fn max_pool(call: &mut Call) -> Result<Outputs> {
    let input = call.input(0)?;
    let greatest = pool(call.node, input, Pooling::Max)?;
    if call.output_count() == 1 {
        return one(greatest);
    }
    let (sizes, windows) = pool_windows(call.node)?;
    let lengths = spatial(input.shape())?;
    let planes = [&[input.shape()[0] * input.shape()[1]], lengths, &[1]].concat();
    let placed = Windows::new(&planes, &sizes, &steps(&windows, input)?)?;
    let values = input.values::<f64>()?;
    let is_column_major = call.attr_or("storage_order", false)?;
    let mut positions = alloc::with_capacity(greatest.len())?;
    let mut covered = Vec::new();
    for (window, &best) in greatest.values::<f64>()?.iter().enumerate() {
        placed.covered_pixels(window, &mut covered);
        let position = covered.iter().copied().find(|&position| values[position] == best);
        let position =
            position.map(|position| if is_column_major { column_major(position, lengths) } else { position });
        positions.push(position.map_or(-1, |position| position as i64));
    }
    let positions = Tensor::new(greatest.shape(), positions)?;
    many([greatest, positions])
}

/// The flat position of the same element if the order of the spatial axes were reversed.
fn column_major(mut position: usize, lengths: &[usize]) -> usize {
    let mut within = 0;
    for &length in lengths.iter().rev() {
        within = within * length + position % length;
        position /= length;
    }
    position * lengths.iter().product::<usize>() + within
}

fn unpool(call: &mut Call) -> Result<Outputs> {
    let [input, indices] = call.inputs()?;
    let (_, windows) = pool_windows(call.node)?;
    let mut shape = input.shape().to_vec();
    ensure!(shape.len() == windows.len() + 2, "a window of {} axes does not suit {}", windows.len(), input.summary());
    if let Some(wanted) = call.optional_input(2) {
        ensure!(wanted.len() == shape.len(), "{} sizes do not suit {}", wanted.len(), input.summary());
        shape = wanted.sizes()?;
    } else {
        for (length, window) in shape[2..].iter_mut().zip(windows) {
            (*length, _) = window.transposed(*length, 0, None)?;
        }
    }
    let flat = Tensor::zeros(input.dtype(), &[alloc::element_count(&shape)?])?;
    one(array::scatter_rows(&flat, indices, input, None)?.reshaped(&shape)?)
}

use anyhow::{Result, ensure};
use tensorscope_core::model::Node;
use tensorscope_core::tensor::{Tensor, alloc};
use tensorscope_kernels::array;
use tensorscope_kernels::math::{self, Reduction};
use tensorscope_kernels::nn::{self, Pooling, Windows};

use super::arithmetic::{map_elements, widened};
use super::operands::{attr_or, data_then_int64, many};
use super::slicing::same_rank;
use super::window::{Window, channels_first, channels_last, spatial, steps, windowed_shape, windows};
use crate::runtime::role::Axes;
use crate::runtime::shape::{Inferred, Site, ranked};
use crate::runtime::{Call, Op, OpTable, Outputs, Role, one};
