//! Convolutions, and their transposes.

pub const OPS: OpTable = &[
    Op::new("CausalConvWithState", causal).shape(unchanged),
    Op::new("Col2Im", columns_to_image),
    Op::new("Conv", |call| one(convolve(call)?))
        .shape(convolution_shape::<1>)
        .view(|site| convolution_layer(site, 1, Some(2))),
    Op::new("ConvTranspose", transposed).shape(transposed_shape).view(transposed_layer),
    Op::new("com.microsoft.FusedConv", fused)
        .shape(convolution_shape::<1>)
        .view(|site| convolution_layer(site, 1, Some(2))),
];

/// The steps of the node's convolution, once its operands are found to suit each other.
pub fn convolution_steps(node: &Node, input: &Tensor, weights: &Tensor) -> Result<Vec<Step>> {
    let steps = steps(&windows(node, spatial(weights.shape())?)?, input)?;
    let groups: usize = attr_or(node, "group", 1)?;
    ensure!(
        weights.shape()[1].checked_mul(groups) == input.shape().get(1).copied(),
        "the channels of {} do not suit the weights {} in {groups} groups",
        input.summary(),
        weights.summary()
    );
    Ok(steps)
}

fn convolve(call: &mut Call) -> Result<Tensor> {
    let [input, weights] = call.inputs()?;
    let steps = convolution_steps(call.node, input, weights)?;
    let filter = call.prepared(&[1], |_| Filter::channels_first(weights))?;
    let epilogue = Epilogue { bias: call.optional_input(2), ..Epilogue::NONE };
    channels_first(&filter.apply(&channels_last(input)?, Operation::Convolution(&steps), &epilogue)?)
}

fn fused(call: &mut Call) -> Result<Outputs> {
    let sums = biased(convolve(call)?, call.optional_input(3))?;
    let Some(name) = call.optional_attr("activation")? else { return one(sums) };
    let parameters: Vec<f64> = call.attr_or("activation_params", Vec::new())?;
    one(Activation { name, alpha: parameters.first().copied(), beta: parameters.get(1).copied() }.apply(&sums)?)
}

fn window_sizes(site: &Site, weights: usize) -> Inferred<Vec<usize>> {
    match site.shape(weights)?.to_fixed() {
        Some(shape) => Ok(spatial(&shape)?.to_vec()),
        None => site.attr("kernel_shape"),
    }
}

pub fn convolution_shape<const WEIGHTS: usize>(site: &Site) -> Inferred {
    let sizes = window_sizes(site, WEIGHTS)?;
    single(windowed_shape(site, &sizes, Some(site.dims_of_rank(WEIGHTS, sizes.len() + 2)?[0]))?)
}

pub fn convolution_layer(site: &Site, weights: usize, bias: Option<usize>) -> Inferred<Role> {
    let rank = site.rank(weights)?;
    let summed = known(Axes::new(1..rank))?;
    let window = known(Axes::new(2..rank))?;
    Ok(Role::Layer(Layer {
        input: 0,
        weights,
        bias,
        channel_axis: 1,
        output_axis: 0,
        summed,
        window,
        transposed: false,
    }))
}

/// For each spatial axis whose length is known: the result's length, and the step that leads back.
fn transposed_axes(node: &Node, lengths: &[Dim], sizes: &[usize]) -> Result<Vec<Option<(usize, Step)>>> {
    let rank = sizes.len();
    ensure!(lengths.len() == rank, "the window {sizes:?} does not suit {} spatial axes", lengths.len());
    let extras = per_axis(node, "output_padding", rank, 0)?;
    let wanted: Vec<usize> = attr_or(node, "output_shape", Vec::new())?;
    // Some writers list the batch and the channels too.
    let wanted = &wanted[wanted.len().saturating_sub(rank)..];
    let mut axes = Vec::new();
    for (axis, window) in windows(node, sizes)?.into_iter().enumerate() {
        axes.push(
            lengths[axis]
                .map(|length| window.transposed(length, extras[axis], wanted.get(axis).copied()))
                .transpose()?,
        );
    }
    Ok(axes)
}

fn transposed(call: &mut Call) -> Result<Outputs> {
    let [input, weights] = call.inputs()?;
    let sizes = spatial(weights.shape())?;
    let axes = transposed_axes(call.node, spatial(&dims_of(input))?, sizes)?;
    let (lengths, steps): (Vec<usize>, Vec<Step>) = axes.into_iter().flatten().unzip();
    let groups: usize = call.attr_or("group", 1)?;
    let channels = input.shape()[1];
    ensure!(
        channels == weights.shape()[0] && (1..=channels).contains(&groups),
        "the channels of {} do not suit the weights {} in {groups} groups",
        input.summary(),
        weights.summary()
    );
    let filter = call.prepared(&[1], |_| {
        let inputs = channels / groups;
        let outputs = weights.shape()[1];
        let by_group = weights.reshaped(&[groups, inputs, outputs, sizes.iter().product()])?;
        let arranged = array::transpose(&by_group, &[3, 1, 0, 2])?;
        Filter::new(&arranged.reshaped(&[sizes, &[inputs, groups * outputs]].concat())?, Layout::OutputsLast)
    })?;
    let epilogue = Epilogue { bias: call.optional_input(2), ..Epilogue::NONE };
    one(channels_first(&filter.apply(&channels_last(input)?, Operation::Transposed(&steps, &lengths), &epilogue)?)?)
}

fn transposed_shape(site: &Site) -> Inferred {
    let sizes = window_sizes(site, 1)?;
    let dims = site.dims_of_rank(0, sizes.len() + 2)?;
    let channels = shape::times(site.dims_of_rank(1, dims.len())?[1], Some(site.attr_or("group", 1)?));
    let lengths = transposed_axes(site.node, &dims[2..], &sizes)?.into_iter().map(|axis| Some(axis?.0));
    ranked([dims[0], channels].into_iter().chain(lengths))
}

fn transposed_layer(site: &Site) -> Inferred<Role> {
    let rank = site.rank(1)?;
    let summed = known(Axes::new([0].into_iter().chain(2..rank)))?;
    let window = known(Axes::new(2..rank))?;
    Ok(Role::Layer(Layer {
        input: 0,
        weights: 1,
        bias: Some(2),
        channel_axis: 1,
        output_axis: 1,
        summed,
        window,
        transposed: true,
    }))
}

/// A transposed convolution of each channel's columns, whose weights put each column at its own tap.
fn columns_to_image(call: &mut Call) -> Result<Outputs> {
    let [input, lengths, sizes] = call.inputs()?;
    let lengths = lengths.sizes()?;
    let sizes = sizes.sizes()?;
    ensure!(lengths.len() == sizes.len(), "the image {lengths:?} and the block {sizes:?} differ in rank");
    let [batch, depth, blocks] = input.dims()?;
    let mut steps = Vec::new();
    let mut counts = Vec::new();
    for (window, &length) in windows(call.node, &sizes)?.into_iter().zip(&lengths) {
        steps.push(window.step(length));
        counts.push(window.step(length).over(length, window.size)?.output);
    }
    let taps = alloc::element_count(&sizes)?;
    let channels = depth / taps;
    let columns = channels_last(&input.reshaped(&[batch * channels, taps, blocks])?)?;
    let columns = columns.reshaped(&[&[batch * channels], &counts[..], &[taps]].concat())?;
    let identity = diagonal_mask(taps, taps, Comparison::Equal, 0)?.cast(input.dtype())?;
    let filter = Filter::new(&identity.reshaped(&[&sizes[..], &[taps, 1]].concat())?, Layout::OutputsLast)?;
    let image = filter.apply(&columns, Operation::Transposed(&steps, &lengths), &Epilogue::NONE)?;
    one(image.reshaped(&[&[batch, channels], &lengths[..]].concat())?)
}

fn causal(call: &mut Call) -> Result<Outputs> {
    let [input, weights] = call.inputs()?;
    let [batch, channels, length] = input.dims()?;
    let [_, _, size] = weights.dims()?;
    let dilation = call.attr_or("dilation", 1)?;
    let history = size.saturating_sub(1).saturating_mul(dilation);
    let past = call
        .optional_input(3)
        .map_or_else(|| Tensor::zeros(input.dtype(), &[batch, channels, history]), |past| Ok(past.clone()))?;
    ensure!(past.shape() == [batch, channels, history], "the state {} must hold {history} steps", past.summary());
    let padded = array::concat(&[&past, input], 2)?;
    let steps = [Step { stride: 1, dilation, padding: nn::Padding::Valid }];
    let filter = call.prepared(&[1], |_| Filter::channels_first(weights))?;
    let epilogue = Epilogue { bias: call.optional_input(2), ..Epilogue::NONE };
    let sums = filter.apply(&channels_last(&widened(&padded)?)?, Operation::Convolution(&steps), &epilogue)?;
    let result = match call.attr_or("activation", "none")? {
        "none" => sums,
        "silu" | "swish" => swish(&sums, 1.0)?,
        other => bail!("the activation {other:?} is unknown"),
    };
    many([channels_first(&result)?.cast(input.dtype())?, narrowed(&padded, 2, length, history)?])
}

use anyhow::{Result, bail, ensure};
use tensorscope_core::model::Node;
use tensorscope_core::tensor::{Tensor, alloc};
use tensorscope_kernels::array;
use tensorscope_kernels::math::Comparison;
use tensorscope_kernels::nn::{self, Epilogue, Filter, Layout, Operation, Step};

use super::activation::{Activation, swish};
use super::arithmetic::{biased, narrowed, widened};
use super::operands::{attr_or, dims_of, many};
use super::slicing::diagonal_mask;
use super::window::{channels_first, channels_last, per_axis, spatial, steps, windowed_shape, windows};
use crate::runtime::role::{Axes, Layer};
use crate::runtime::shape::{self, Dim, Inferred, Site, known, ranked, single, unchanged};
use crate::runtime::{Call, Op, OpTable, Outputs, Role, one};
