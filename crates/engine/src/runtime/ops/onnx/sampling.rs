//! Reading images at computed positions, and from their files.

pub const OPS: OpTable = &[
    Op::new("AffineGrid", affine_grid),
    Op::new("DeformConv", deformable).shape(convolution_shape::<1>).view(|site| convolution_layer(site, 1, Some(3))),
    Op::new("GridSample", grid_sample).shape(grid_sample_shape),
    Op::new("ImageDecoder", decode).shape(|_| ranked([None; 3])),
];

fn affine_grid(call: &mut Call) -> Result<Outputs> {
    let [transforms, sizes] = call.inputs()?;
    let sizes = sizes.sizes()?;
    let lengths = spatial(&sizes)?;
    let aligns_corners = call.attr_or("align_corners", false)?;
    // The coordinates run from the last axis to the first, and end in a 1 for the translation.
    let mut coordinates = Vec::new();
    for (axis, &length) in lengths.iter().enumerate().rev() {
        let length = length as f64;
        let normalized = |index: f64| {
            if aligns_corners { 2.0 * index / (length - 1.0).max(1.0) } else { (2.0 * index + 1.0) / length }
        };
        coordinates.push(map_elements(&array::iota(DType::F64, lengths, axis)?, |index| normalized(index) - 1.0)?);
    }
    coordinates.push(array::fill(&Tensor::scalar(1f64), lengths)?);
    let points = array::stack(&coordinates.iter().collect::<Vec<_>>(), lengths.len())?;
    let points = array::reshape(&points, &[-1, coordinates.len() as i64])?;
    let grid = nn::matmul(&points, &transforms.cast(DType::F64)?, false, true)?;
    one(grid.reshaped(&[&sizes[..1], lengths, &[lengths.len()]].concat())?.cast(transforms.dtype())?)
}

/// Folds `position` back and forth into `low..=high`.
fn reflected(position: f64, low: f64, high: f64) -> f64 {
    let span = high - low;
    if span <= 0.0 { low } else { high - ((position - low).rem_euclid(2.0 * span) - span).abs() }
}

fn grid_sample(call: &mut Call) -> Result<Outputs> {
    let [input, grid] = call.inputs()?;
    let lengths = spatial(input.shape())?;
    let rank = lengths.len();
    let fits = grid.rank() == rank + 2 && grid.shape()[0] == input.shape()[0] && grid.shape()[rank + 1] == rank;
    ensure!(fits && !lengths.contains(&0), "the grid {} does not suit {}", grid.summary(), input.summary());
    let curve = match call.attr_or("mode", "linear")? {
        "nearest" => Curve::Nearest,
        "linear" | "bilinear" => Curve::Linear,
        "cubic" | "bicubic" => Curve::Cubic(-0.75),
        other => bail!("the mode {other:?} is unknown"),
    };
    let padding = call.attr_or("padding_mode", "zeros")?;
    ensure!(matches!(padding, "zeros" | "border" | "reflection"), "the padding {padding:?} is unknown");
    let margin = if call.attr_or("align_corners", false)? { 0.0 } else { 0.5 };
    let points = grid.values::<f64>()?;
    let counts = &grid.shape()[1..=rank];
    let count: usize = counts.iter().product();
    let samples = image::sample(input, count, &|image, point, axis| {
        let last = (lengths[axis] - 1) as f64;
        let normalized = points[(image * count + point) * rank + rank - 1 - axis];
        let inside = |position: f64| match padding {
            "border" => position.clamp(0.0, last),
            "reflection" => reflected(position, -margin, last + margin).clamp(0.0, last),
            _ => position,
        };
        let position = (normalized + 1.0) / 2.0 * (last + 2.0 * margin) - margin;
        // A cubic curve brings only its taps inside, and the others their position too.
        let position = if matches!(curve, Curve::Cubic(_)) { position } else { inside(position) };
        curve.taps(position, 1.0).map(|(index, weight)| (inside(index as f64) as i64, weight)).collect()
    })?;
    one(samples.reshaped(&[&input.shape()[..2], counts].concat())?.cast(input.dtype())?)
}

fn grid_sample_shape(site: &Site) -> Inferred {
    let rank = site.rank(1)?;
    let input = site.dims_of_rank(0, rank)?;
    ranked([known(input.get(..2))?, &site.dims(1)?[1..rank - 1]].concat())
}

/// Samples each tap of each window where its offset moves it, which leaves a matrix product.
fn deformable(call: &mut Call) -> Result<Outputs> {
    let [input, weights, offsets] = call.inputs()?;
    let steps = convolution_steps(call.node, input, weights)?;
    let sizes = spatial(weights.shape())?;
    let lengths = spatial(input.shape())?;
    let [batch, channels, _] = array::split_at_axis(input.shape(), 1)?;
    let placed = Windows::new(&[&[batch], lengths, &[channels]].concat(), sizes, &steps)?;
    let counts: Vec<usize> = placed.axes.iter().map(|axis| axis.output).collect();
    let count: usize = counts.iter().product();
    let taps: usize = sizes.iter().product();
    let rank = sizes.len();
    let offset_groups: usize = call.attr_or("offset_group", 1)?;
    let groups: usize = call.attr_or("group", 1)?;
    ensure!(
        (1..=channels).contains(&offset_groups),
        "{channels} channels cannot have {offset_groups} groups of offsets"
    );
    let images = batch * offset_groups;
    let offsets = offsets.reshaped(&[images, taps, rank, count])?;
    let offsets = offsets.values::<f64>()?;
    let tap_strides = array::strides(sizes);
    let window_strides = array::strides(&counts);
    let grouped = input.reshaped(&[&[images, channels / offset_groups], lengths].concat())?;
    let mut columns = image::sample(&grouped, alloc::element_count(&[taps, count])?, &|image, point, axis| {
        let geometry = &placed.axes[axis];
        let tap = point / count / tap_strides[axis] % sizes[axis];
        let window = point % count / window_strides[axis] % counts[axis];
        let regular = (window * geometry.stride + tap * geometry.dilation) as f64 - geometry.before as f64;
        let offset = offsets[((image * taps + point / count) * rank + axis) * count + point % count];
        Curve::Linear.taps(regular + offset, 1.0).collect()
    })?;
    if let Some(mask) = call.optional_input(4) {
        columns = mul(&columns, &mask.cast(DType::F64)?.reshaped(&[images, 1, taps * count])?)?;
    }
    let outputs = weights.shape()[0];
    let depth = channels / groups * taps;
    let matrices = weights.cast(DType::F64)?.reshaped(&[groups, outputs / groups, depth])?;
    let sums = nn::matmul(&matrices, &columns.reshaped(&[batch, groups, depth, count])?, false, false)?;
    let sums = sums.reshaped(&[&[batch, outputs], &counts[..]].concat())?;
    let bias = call.optional_input(3).map(|bias| on_axis(bias, 1, rank + 2)).transpose()?;
    one(biased(sums, bias.as_ref())?.cast(input.dtype())?)
}

fn decode(call: &mut Call) -> Result<Outputs> {
    let file = call.input(0)?.elements::<u8>()?;
    let options =
        jpeg::Options { channels: 3, ratio: 1, accurate_transform: true, interpolates_colour: true, window: None };
    let pixels = match files::Format::of(file)? {
        files::Format::Jpeg => jpeg::decode(file, &options)?,
        files::Format::Png => files::decode_png(file)?,
        files::Format::Bmp => files::decode_bmp(file)?,
    };
    ensure!(pixels.dtype() == DType::U8, "pictures of more than 8 bits a channel are not supported");
    let [_, _, channels] = pixels.dims()?;
    let colours = remapped(&pixels, 2, 3, |channel| if channels < 3 { 0 } else { channel as i64 })?;
    match call.attr_or("pixel_format", "RGB")? {
        "RGB" => one(colours),
        "BGR" => one(array::reverse(&colours, &[2])?),
        "Grayscale" => {
            let shares = mul(&colours.cast(DType::F64)?, &Tensor::vector(vec![0.299, 0.587, 0.114]))?;
            one(math::unary(Unary::RoundAway, &math::reduce(Reduction::Sum, &shares, &[2], true)?)?.cast(DType::U8)?)
        }
        other => bail!("the pixel format {other:?} is unknown"),
    }
}

use anyhow::{Result, bail, ensure};
use tensorscope_core::tensor::{DType, Tensor, alloc};
use tensorscope_kernels::array;
use tensorscope_kernels::image::{self, Curve, files, jpeg};
use tensorscope_kernels::math::{self, Reduction, Unary};
use tensorscope_kernels::nn::{self, Windows};

use super::arithmetic::{biased, map_elements, mul, on_axis, remapped};
use super::convolution::{convolution_layer, convolution_shape, convolution_steps};
use super::window::spatial;
use crate::runtime::shape::{Inferred, Site, known, ranked};
use crate::runtime::{Call, Op, OpTable, Outputs, one};
