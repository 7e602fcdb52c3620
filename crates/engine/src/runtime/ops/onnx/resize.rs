//! Resizing, along each axis in turn.

pub const OPS: OpTable = &[resizing("Resize"), resizing("Upsample")];

/// The first version with a region of interest, sizes, and a choice of coordinates.
const WITH_COORDINATES: u32 = 11;

const fn resizing(name: &'static str) -> Op {
    Op::new(name, resize)
        .shape(resize_shape)
        .view(|site| Ok(Role::Resize { nearest: site.attr_or("mode", "nearest")? == "nearest" }))
}

/// How one axis changes. Positions are computed in `f32`, which decides ties as in the runtimes.
#[derive(Clone, Copy)]
struct Stretch {
    from: usize,
    to: usize,
    scale: f32,
    /// The part of the input that is shown, in fractions of it.
    region: [f32; 2],
}

impl Stretch {
    fn by_scale(from: usize, scale: f32) -> Stretch {
        Stretch { from, to: (from as f32 * scale) as usize, scale, region: [0.0, 1.0] }
    }

    /// Where the result's element `index` lies on the input.
    fn source(self, coordinates: &str, index: usize) -> Result<f32> {
        let index = index as f32;
        let last = self.from as f32 - 1.0;
        let exact_length = self.from as f32 * self.scale;
        let centered = (index + 0.5) / self.scale - 0.5;
        let [start, end] = self.region;
        Ok(match coordinates {
            "align_corners" | "pytorch_half_pixel" if self.to == 1 => 0.0,
            "half_pixel" | "pytorch_half_pixel" => centered,
            "half_pixel_symmetric" => self.from as f32 / 2.0 * (1.0 - self.to as f32 / exact_length) + centered,
            "align_corners" if (exact_length - self.to as f32).abs() < 1e-3 => index * last / (self.to - 1) as f32,
            "align_corners" => index * last / (exact_length - 1.0),
            "asymmetric" => index / self.scale,
            "tf_half_pixel_for_nn" => (index + 0.5) / self.scale,
            "tf_crop_and_resize" if self.to == 1 => 0.5 * (start + end) * last,
            "tf_crop_and_resize" => start * last + index * (end - start) * last / (self.to - 1) as f32,
            other => bail!("the coordinates {other:?} are unknown"),
        })
    }
}

fn resized_axes(node: &Node, rank: usize) -> Result<Vec<usize>> {
    let listed = <Vec<i64>>::read(&node.attrs, "axes")?;
    let count = listed.as_ref().map_or(rank, Vec::len);
    chosen_axes(listed, count, rank)
}

fn scales_position(node: &Node) -> usize {
    if node.op.name == "Resize" && node.op.version >= WITH_COORDINATES { 2 } else { 1 }
}

fn to_sizes(node: &Node, lengths: &[usize], sizes: &[usize]) -> Result<Vec<Stretch>> {
    let scales = lengths.iter().zip(sizes).map(|(&from, &to)| to as f32 / from as f32);
    let common = match attr_or(node, "keep_aspect_ratio_policy", "stretch")? {
        "stretch" => None,
        "not_larger" => scales.clone().reduce(f32::min),
        "not_smaller" => scales.clone().reduce(f32::max),
        other => bail!("the policy {other:?} is unknown"),
    };
    let stretch = |((&from, &to), scale): ((&usize, &usize), f32)| match common {
        Some(scale) => Stretch { to: (from as f32 * scale).round() as usize, ..Stretch::by_scale(from, scale) },
        None => Stretch { to, ..Stretch::by_scale(from, scale) },
    };
    Ok(lengths.iter().zip(sizes).zip(scales).map(stretch).collect())
}

fn stretches(call: &Call, lengths: &[usize]) -> Result<Vec<Stretch>> {
    let given = |index: usize| call.optional_input(index).filter(|input| !input.is_empty());
    if let Some(sizes) = given(3) {
        ensure!(sizes.len() == lengths.len(), "{} sizes do not suit {} axes", sizes.len(), lengths.len());
        return to_sizes(call.node, lengths, &sizes.sizes()?);
    }
    let scales: Vec<f64> = match given(scales_position(call.node)) {
        Some(scales) => scales.values()?.into_owned(),
        None => call.attr("scales")?,
    };
    let is_sound = scales.len() == lengths.len() && scales.iter().all(|&scale| scale > 0.0 && scale.is_finite());
    ensure!(is_sound, "the scales {scales:?} do not suit {} axes", lengths.len());
    Ok(lengths.iter().zip(scales).map(|(&from, scale)| Stretch::by_scale(from, scale as f32)).collect())
}

fn nearest(call: &Call, input: &Tensor, axis: usize, stretch: Stretch, sources: &[f32]) -> Result<Tensor> {
    let default = match scales_position(call.node) {
        1 if stretch.scale < 1.0 => "ceil",
        1 => "floor",
        _ => "round_prefer_floor",
    };
    let round: fn(f32) -> f32 = match call.attr_or("nearest_mode", default)? {
        "round_prefer_floor" => |position| (position - 0.5).ceil(),
        "round_prefer_ceil" => |position| (position + 0.5).floor(),
        "floor" => f32::floor,
        "ceil" => f32::ceil,
        other => bail!("the rounding {other:?} is unknown"),
    };
    remapped(input, axis, stretch.to, |index| (round(sources[index]) as i64).clamp(0, stretch.from as i64 - 1))
}

fn interpolated(call: &Call, input: &Tensor, axis: usize, stretch: Stretch, sources: &[f32]) -> Result<Tensor> {
    let curve = match call.attr("mode")? {
        "linear" | "bilinear" => Curve::Linear,
        "cubic" => Curve::Cubic(call.attr_or("cubic_coeff_a", -0.75)?),
        other => bail!("the mode {other:?} is unknown"),
    };
    let narrowing = if call.attr_or("antialias", false)? { f64::from(stretch.scale).min(1.0) } else { 1.0 };
    let excludes_outside = call.attr_or("exclude_outside", false)?;
    let last = stretch.from as i64 - 1;
    let mut rows = alloc::with_capacity(sources.len())?;
    for &source in sources {
        let mut taps: Vec<(i64, f64)> = curve.taps(source.into(), narrowing).collect();
        taps.retain(|&(index, _)| !excludes_outside || (0..=last).contains(&index));
        let total: f64 = taps.iter().map(|&(_, weight)| weight).sum();
        rows.push(taps.into_iter().map(|(index, weight)| (index.clamp(0, last) as usize, weight / total)).collect());
    }
    image::resample(input, axis, &rows)
}

fn resize(call: &mut Call) -> Result<Outputs> {
    let input = call.input(0)?;
    let axes = resized_axes(call.node, input.rank())?;
    let mut stretches = stretches(call, &axes.iter().map(|&axis| input.shape()[axis]).collect::<Vec<_>>())?;
    let default = if scales_position(call.node) == 1 { "asymmetric" } else { "half_pixel" };
    let coordinates = call.attr_or("coordinate_transformation_mode", default)?;
    let crops = coordinates == "tf_crop_and_resize";
    if crops {
        let bounds = call.input(1)?.values::<f32>()?;
        ensure!(bounds.len() == 2 * axes.len(), "the region {bounds:?} does not suit {} axes", axes.len());
        for (index, stretch) in stretches.iter_mut().enumerate() {
            stretch.region = [bounds[index], bounds[axes.len() + index]];
        }
    }
    let is_nearest = call.attr_or("mode", "nearest")? == "nearest";
    let mut result = if is_nearest || input.dtype() == DType::F64 { input.clone() } else { input.cast(DType::F32)? };
    let mut outside = Tensor::scalar_bool(false);
    for (axis, stretch) in axes.into_iter().zip(stretches).rev() {
        if stretch.scale == 1.0 && stretch.region == [0.0, 1.0] {
            continue;
        }
        ensure!(stretch.from > 0 || stretch.to == 0, "the empty axis {axis} cannot be enlarged");
        // No memory bounds the other axes of an empty tensor, so nothing may be computed along them.
        if result.is_empty() {
            let mut shape = result.shape().to_vec();
            shape[axis] = stretch.to;
            result = result.reshaped(&shape)?;
            continue;
        }
        let mut sources = alloc::with_capacity(stretch.to)?;
        for index in 0..stretch.to {
            sources.push(stretch.source(coordinates, index)?);
        }
        result = if is_nearest {
            nearest(call, &result, axis, stretch, &sources)?
        } else {
            interpolated(call, &result, axis, stretch, &sources)?
        };
        if crops {
            let flags = sources.iter().map(|&source| source < 0.0 || source > stretch.from as f32 - 1.0).collect();
            outside = math::binary(
                Binary::Or,
                &outside,
                &on_axis(&Tensor::from_bools(&[stretch.to], flags)?, axis, input.rank())?,
            )?;
        }
    }
    if crops {
        result = array::select(&outside, &number(call.attr_or("extrapolation_value", 0.0)?, &result)?, &result)?;
    }
    if !is_nearest && input.dtype().is_integer() {
        result = math::unary(Unary::RoundEven, &result)?;
    }
    one(result.cast(input.dtype())?)
}

fn resize_shape(site: &Site) -> Inferred {
    let mut dims = site.dims(0)?.to_vec();
    let axes = resized_axes(site.node, dims.len())?;
    let scales = site.floats(scales_position(site.node)).or_else(|_| site.attr("scales")).unwrap_or_default();
    let is_stretched = site.attr_or("keep_aspect_ratio_policy", "stretch")? == "stretch";
    let sizes = if is_stretched { site.sizes(3).unwrap_or_default() } else { Vec::new() };
    for (index, axis) in axes.into_iter().enumerate() {
        dims[axis] = match scales.get(index) {
            Some(&scale) => dims[axis].map(|from| Stretch::by_scale(from, scale as f32).to),
            None => sizes.get(index).copied().flatten(),
        };
    }
    ranked(dims)
}

use anyhow::{Result, bail, ensure};
use tensorscope_core::model::Node;
use tensorscope_core::tensor::{DType, Tensor, alloc};
use tensorscope_kernels::array;
use tensorscope_kernels::image::{self, Curve};
use tensorscope_kernels::math::{self, Binary, Unary};

use super::arithmetic::{number, on_axis, remapped};
use super::operands::attr_or;
use super::slicing::chosen_axes;
use crate::runtime::shape::{Inferred, Site, ranked};
use crate::runtime::{Call, FromAttr, Op, OpTable, Outputs, Role, one};
