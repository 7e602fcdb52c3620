//! Convolutions, their gradients, and morphological dilation.

use anyhow::{Context, Result, bail, ensure};

use super::fusion::apply_fused;
use super::layout::{Format, check_windows};
use super::lowest;
use crate::runtime::ops::tf::operands::{image_size, mirror_mode};
use crate::runtime::ops::tf::shapes::{channel_axis, convolution_shape, slide};
use crate::runtime::role::{Axes, Layer};
use crate::runtime::shape::{Inferred, Site, known, ranked, single, unchanged};
use crate::runtime::{Call, Op, OpTable, Outputs, Role, one};
use tensorscope_core::tensor::{DType, Dims, Tensor, alloc};
use tensorscope_kernels::math::{self, Binary, Reduction};
use tensorscope_kernels::nn::{Axis, Epilogue, Filter, Layout, Operation, Padding, Step, Windows};
use tensorscope_kernels::{array, image};

pub const OPS: OpTable = &[
    Op::new("Conv", any_rank).shape(any_rank_shape).view(|site| layer(site, site.rank(1)?)),
    Op::new("Conv2D", |call| one(forward(call, Kind::Plane)?))
        .shape(|site| convolution_shape(site, 4, false))
        .view(|site| layer(site, 4)),
    Op::new("Conv3D", |call| one(forward(call, Kind::Volume)?))
        .shape(|site| convolution_shape(site, 5, false))
        .view(|site| layer(site, 5)),
    Op::new("DepthwiseConv2dNative", |call| one(forward(call, Kind::Depthwise)?))
        .shape(|site| convolution_shape(site, 4, true))
        .view(depthwise_layer),
    Op::new("_FusedConv2D", |call| fused(call, Kind::Plane))
        .shape(|site| convolution_shape(site, 4, false))
        .view(|site| layer(site, 4)),
    Op::new("_FusedDepthwiseConv2dNative", |call| fused(call, Kind::Depthwise))
        .shape(|site| convolution_shape(site, 4, true))
        .view(depthwise_layer),
    Op::new("FusedPadConv2D", |call| mirrored(call, call.input(0)?, 1)),
    Op::new("FusedResizeAndPadConv2D", resized),
    Op::new("Conv2DBackpropInput", |call| input_gradient(call, Kind::Plane, &call.input(0)?.sizes()?))
        .shape(input_gradient_shape)
        .view(|site| transposed_layer(site, 4)),
    Op::new("Conv2DBackpropInputV2", |call| input_gradient(call, Kind::Plane, call.input(0)?.shape())).shape(unchanged),
    Op::new("Conv3DBackpropInput", |call| input_gradient(call, Kind::Volume, call.input(0)?.shape())).shape(unchanged),
    Op::new("Conv3DBackpropInputV2", |call| input_gradient(call, Kind::Volume, &call.input(0)?.sizes()?))
        .shape(|site| ranked(site.sizes(0)?))
        .view(|site| transposed_layer(site, 5)),
    Op::new("DepthwiseConv2dNativeBackpropInput", |call| {
        input_gradient(call, Kind::Depthwise, &call.input(0)?.sizes()?)
    })
    .shape(input_gradient_shape),
    Op::new("Conv2DBackpropFilter", |call| filter_gradient(call, Kind::Plane, &call.input(1)?.sizes()?))
        .shape(|site| ranked(site.sizes(1)?)),
    Op::new("Conv2DBackpropFilterV2", |call| filter_gradient(call, Kind::Plane, call.input(1)?.shape()))
        .shape(|site| single(site.shape(1)?.clone())),
    Op::new("Conv3DBackpropFilter", |call| filter_gradient(call, Kind::Volume, call.input(1)?.shape()))
        .shape(|site| single(site.shape(1)?.clone())),
    Op::new("Conv3DBackpropFilterV2", |call| filter_gradient(call, Kind::Volume, &call.input(1)?.sizes()?))
        .shape(|site| ranked(site.sizes(1)?)),
    Op::new("DepthwiseConv2dNativeBackpropFilter", |call| {
        filter_gradient(call, Kind::Depthwise, &call.input(1)?.sizes()?)
    })
    .shape(|site| ranked(site.sizes(1)?)),
    Op::new("Dilation2D", dilation).shape(dilation2d_shape),
];

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Plane,
    Volume,
    Depthwise,
}

impl Kind {
    fn rank(self) -> usize {
        if self == Kind::Volume { 5 } else { 4 }
    }

    /// The filter's shape as `[spatial.., inputs of a group, outputs]`, and the number of groups.
    fn grouped(self, filter: &[usize], channels: usize) -> Result<(Dims, usize)> {
        let has_weights = alloc::element_count(filter)? > 0 && filter.len() == self.rank();
        if has_weights && let &[ref taps @ .., inputs, outputs] = filter {
            if self == Kind::Depthwise && inputs == channels {
                return Ok((taps.iter().copied().chain([1, inputs * outputs]).collect(), inputs));
            }
            let groups = channels / inputs;
            if self != Kind::Depthwise && channels.is_multiple_of(inputs) && outputs.is_multiple_of(groups) {
                return Ok((filter.into(), groups));
            }
        }
        bail!("the filter {filter:?} does not fit an input of rank {} with {channels} channels", self.rank())
    }
}

/// Convolves an input that has its channels last by the filter at `index`, which has the grouped `shape`.
fn convolve(call: &mut Call, input: &Tensor, index: usize, shape: &[usize], steps: &[Step]) -> Result<Tensor> {
    check_windows(input, shape, steps)?;
    let filter =
        call.prepared(&[index], |call| Filter::new(&call.input(index)?.reshaped(shape)?, Layout::OutputsLast))?;
    math::flushed(&filter.apply(input, Operation::Convolution(steps), &Epilogue::NONE)?)
}

fn forward(call: &mut Call, kind: Kind) -> Result<Tensor> {
    let format = Format::of(call, kind.rank())?;
    let input = format.channels_last(call.input(0)?)?;
    let (shape, _) = kind.grouped(call.input(1)?.shape(), input.shape()[format.rank - 1])?;
    format.restore(convolve(call, &input, 1, &shape, &format.steps(call)?)?)
}

fn fused(call: &mut Call, kind: Kind) -> Result<Outputs> {
    let layout = call.attr_or("filter_format", "HWIO")?;
    ensure!(layout == "HWIO", "the filter format {layout:?} is not supported");
    let sums = forward(call, kind)?;
    one(apply_fused(call, sums)?)
}

fn any_rank(call: &mut Call) -> Result<Outputs> {
    let [input, filter] = call.inputs()?;
    let (batch, rest) =
        input.shape().split_at_checked(call.attr_or("batch_dims", 1)?).context("batch_dims exceeds the rank")?;
    let format = Format::of(call, rest.len() + 1)?;
    let images = format.channels_last(&input.reshaped(&[&[batch.iter().product()], rest].concat())?)?;
    let kind = if format.rank == 5 { Kind::Volume } else { Kind::Plane };
    let (shape, groups) = kind.grouped(filter.shape(), images.shape()[format.rank - 1])?;
    ensure!(call.attr_or("groups", 1usize)? == groups, "the input and the filter make {groups} groups");
    let result = format.restore(convolve(call, &images, 1, &shape, &format.steps(call)?)?)?;
    one(result.reshaped(&[batch, &result.shape()[1..]].concat())?)
}

/// The paddings are the input at `index`, and the filter follows them.
fn mirrored(call: &mut Call, input: &Tensor, index: usize) -> Result<Outputs> {
    let padded = array::mirror_pad(input, &array::padding_pairs(call.input(index)?)?, mirror_mode(call)?)?;
    let (shape, _) = Kind::Plane.grouped(call.input(index + 1)?.shape(), padded.dims::<4>()?[3])?;
    one(convolve(call, &padded, index + 1, &shape, &Format::of(call, 4)?.steps(call)?)?)
}

fn resized(call: &mut Call) -> Result<Outputs> {
    let [input, size] = call.inputs()?;
    let sampling =
        image::Sampling { align_corners: call.attr_or("resize_align_corners", false)?, half_pixel_centers: false };
    let resized = image::resize(input, image_size(size)?, image::Interpolation::Bilinear, sampling)?;
    mirrored(call, &resized.cast(input.dtype())?, 2)
}

/// The forward convolution's windows, after checking that they give the gradient's shape.
fn windows_of(input: &[usize], filter: &[usize], steps: &[Step], gradient: &Tensor) -> Result<Windows> {
    let windows = Windows::new(input, &filter[..steps.len()], steps)?;
    let expected = windows.output_shape(filter[filter.len() - 1]);
    ensure!(
        gradient.shape() == &expected[..],
        "the convolution gives {expected:?}, but the gradient is {}",
        gradient.summary()
    );
    Ok(windows)
}

fn input_gradient(call: &mut Call, kind: Kind, sizes: &[usize]) -> Result<Outputs> {
    let format = Format::of(call, kind.rank())?;
    let weights = call.input(1)?;
    let gradient = format.channels_last(call.input(2)?)?;
    let steps = format.steps(call)?;
    let spatial = format.rank - 2;
    let input = match *sizes {
        [height, width] if kind == Kind::Plane => vec![gradient.shape()[0], height, width, weights.dims::<4>()?[2]],
        _ => format.reordered(sizes, "input sizes")?,
    };
    let (shape, groups) = kind.grouped(weights.shape(), input[spatial + 1])?;
    windows_of(&input, &shape, &steps, &gradient)?;
    // Within each group, inputs and outputs change places. The sizes decide the groups.
    let filter = call.prepared(if groups == 1 { &[1] } else { &[0, 1] }, |_| {
        let taps = &shape[..spatial];
        let inputs = shape[spatial];
        let outputs = shape[spatial + 1] / groups;
        let swapped =
            array::transpose(&weights.reshaped(&[taps.iter().product(), inputs, groups, outputs])?, &[0, 3, 2, 1])?;
        Filter::new(&swapped.reshaped(&[taps, &[outputs, groups * inputs]].concat())?, Layout::OutputsLast)
    })?;
    let result = filter.apply(&gradient, Operation::Transposed(&steps, &input[1..=spatial]), &Epilogue::NONE)?;
    one(format.restore(result)?)
}

/// This too is a convolution: the gradient is its filter, the batch its channels, and strides and dilations swap.
fn filter_gradient(call: &mut Call, kind: Kind, sizes: &[usize]) -> Result<Outputs> {
    let format = Format::of(call, kind.rank())?;
    let input = format.channels_last(call.input(0)?)?;
    let gradient = format.channels_last(call.input(2)?)?;
    let spatial = format.rank - 2;
    let (shape, groups) = kind.grouped(sizes, input.shape()[format.rank - 1])?;
    let windows = windows_of(input.shape(), &shape, &format.steps(call)?, &gradient)?;
    if input.is_empty() || gradient.is_empty() {
        return one(Tensor::zeros(input.dtype(), sizes)?);
    }
    let swap = |axis: &Axis| Step {
        stride: axis.dilation,
        dilation: axis.stride,
        padding: Padding::Explicit(axis.before as i64, axis.after() as i64),
    };
    let steps = windows.axes.iter().map(swap).collect::<Vec<_>>();
    let lengths = &input.shape()[1..=spatial];
    let split = input.reshaped(&[windows.batch, lengths.iter().product(), groups, shape[spatial]])?;
    let images = array::transpose(&split, &[3, 1, 2, 0])?
        .reshaped(&[&[shape[spatial]], lengths, &[groups * windows.batch]].concat())?;
    let batch_inward: Dims = (1..=spatial).chain([0, spatial + 1]).collect();
    let filter = Filter::new(&array::transpose(&gradient, &batch_inward)?, Layout::OutputsLast)?;
    let result = filter.apply(&images, Operation::Convolution(&steps), &Epilogue::NONE)?;
    one(array::transpose(&result, &batch_inward)?.reshaped(sizes)?)
}

fn dilation(call: &mut Call) -> Result<Outputs> {
    let [input, filter] = call.inputs()?;
    let [height, width, channels] = filter.dims()?;
    let steps = Format::of(call, 4)?.steps(call)?;
    ensure!(input.dims::<4>()?[3] == channels, "the channels of {} and {} differ", input.summary(), filter.summary());
    check_windows(input, &[height, width], &steps)?;
    // Integers go through floats, in which padding stays below everything whatever is added to it.
    let dtype = if input.dtype().is_float() { input.dtype() } else { DType::F64 };
    let nothing = Tensor::scalar(f64::NEG_INFINITY).cast(dtype)?;
    let patches = image::patches(&input.cast(dtype)?, &[height, width], &steps, Some(&nothing))?;
    let raised = math::binary(Binary::Add, &patches, &filter.cast(dtype)?)?;
    let greatest = math::reduce(Reduction::Max, &raised, &[3, 4], false)?;
    one(math::binary(Binary::Max, &greatest, &Tensor::scalar(lowest(dtype)).cast(dtype)?)?.cast(input.dtype())?)
}

fn input_gradient_shape(site: &Site) -> Inferred {
    // The sizes may also be just a height and a width.
    let sizes = site.sizes(0)?;
    if sizes.len() == 4 { ranked(sizes) } else { known(None) }
}

fn dilation2d_shape(site: &Site) -> Inferred {
    let dims = site.dims_of_rank(0, 4)?;
    let filter = site.dims_of_rank(1, 3)?;
    ranked(slide(site, dims, 3, &filter, site.attr("rates")?)?)
}

/// The axes after `batch_dims` are those of one image, whose rank the filter gives.
fn any_rank_shape(site: &Site) -> Inferred {
    let (batch, image) = known(site.dims(0)?.split_at_checked(site.attr_or("batch_dims", 1)?))?;
    let rank = image.len() + 1;
    let filter = site.dims_of_rank(1, rank)?;
    let channels = channel_axis(site, rank)?;
    let dilations = site.attr_or("dilations", Vec::<usize>::new())?;
    let dilations = if dilations.is_empty() { vec![1; rank] } else { dilations };
    let mut dims = slide(site, [&[None], image].concat(), channels, &filter, dilations)?;
    dims[channels] = filter[rank - 1];
    ranked([batch, &dims[1..]].concat())
}

/// A convolution whose filter has `rank` axes.
fn filter_layer(site: &Site, rank: usize) -> Inferred<Layer> {
    let more_batch_axes = site.attr_or("batch_dims", 1usize)?.saturating_sub(1);
    known(Layer::outputs_last(rank, channel_axis(site, rank)?.saturating_add(more_batch_axes)))
}

fn layer(site: &Site, rank: usize) -> Inferred<Role> {
    Ok(Role::Layer(filter_layer(site, rank)?))
}

fn depthwise_layer(site: &Site) -> Inferred<Role> {
    let layer = filter_layer(site, 4)?;
    Ok(Role::Layer(Layer { output_axis: 2, summed: layer.window, ..layer }))
}

fn transposed_layer(site: &Site, rank: usize) -> Inferred<Role> {
    let layer = filter_layer(site, rank)?;
    let summed = known(Axes::new(layer.window.iter().chain([rank - 1])))?;
    Ok(Role::Layer(Layer { input: 2, output_axis: rank - 2, summed, transposed: true, ..layer }))
}
