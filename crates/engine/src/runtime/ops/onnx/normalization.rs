//! Softmax and the normalizations.

pub const OPS: OpTable = &[
    Op::new("BatchNormalization", batch).role(Role::Normalize).dtype(batch_dtype),
    Op::new("GroupNormalization", group).role(Role::Normalize),
    Op::new("Hardmax", |call| over_trailing_axes(call, hardmax)).shape(unchanged),
    Op::new("Hardmax", |call| over_one_axis(call, hardmax)).since(13).shape(unchanged),
    Op::new("InstanceNormalization", instance).role(Role::Normalize),
    Op::new("LRN", local_response).role(Role::Normalize),
    Op::new("LayerNormalization", layer).role(Role::Normalize).shape(layer_shape).dtype(layer_dtype),
    Op::new("LogSoftmax", |call| over_trailing_axes(call, nn::log_softmax)).role(Role::Softmax { log: true }),
    Op::new("LogSoftmax", |call| over_one_axis(call, nn::log_softmax)).since(13).role(Role::Softmax { log: true }),
    Op::new("LpNormalization", unit_norm).role(Role::Normalize),
    Op::new("MeanVarianceNormalization", mean_variance).role(Role::Normalize),
    Op::new("RMSNormalization", root_mean_square).role(Role::Normalize).dtype(like::<1>),
    Op::new("SimplifiedLayerNormalization", root_mean_square).role(Role::Normalize).dtype(simplified_dtype),
    Op::new("Softmax", |call| over_trailing_axes(call, softmax)).role(Role::Softmax { log: false }),
    Op::new("Softmax", |call| over_one_axis(call, softmax)).since(13).role(Role::Softmax { log: false }),
    Op::new("com.microsoft.EmbedLayerNormalization", |call| embed(call, false))
        .shape(embed_shape)
        .dtype(embed_dtype::<TOKEN_TABLE>),
    Op::new("com.microsoft.QEmbedLayerNormalization", |call| embed(call, true))
        .shape(embed_shape)
        .dtype(embed_dtype::<FIRST_SCALE>)
        .scales(|index| index >= FIRST_SCALE),
    Op::new("com.microsoft.SkipLayerNormalization", |call| skip(call, true))
        .role(Role::Normalize)
        .shape(skip_shape)
        .dtype(skip_dtype),
    Op::new("com.microsoft.SkipSimplifiedLayerNormalization", |call| skip(call, false))
        .role(Role::Normalize)
        .shape(skip_shape)
        .dtype(skip_dtype),
];

type Rows = fn(&Tensor) -> Result<Tensor>;

pub fn softmax(rows: &Tensor) -> Result<Tensor> {
    nn::softmax(rows, 1.0)
}

fn hardmax(rows: &Tensor) -> Result<Tensor> {
    let last = rows.rank() - 1;
    let positions = math::arg_extreme(Extreme::Max, rows, last)?;
    array::one_hot(&positions, rows.shape()[last], &number(1.0, rows)?, &number(0.0, rows)?, last)
}

fn over_one_axis(call: &Call, work: Rows) -> Result<Outputs> {
    let input = call.input(0)?;
    one(along(input, axis_attr(call.node, -1, input.rank())?, work)?)
}

fn over_trailing_axes(call: &Call, work: Rows) -> Result<Outputs> {
    let input = call.input(0)?;
    one(flattened_from(input, axis_attr(call.node, 1, input.rank())?, work)?)
}

/// Runs `work` on rows that hold all axes from `axis` on.
pub fn flattened_from(input: &Tensor, axis: usize, work: Rows) -> Result<Tensor> {
    let [outer, size, inner] = array::split_at_axis(input.shape(), axis)?;
    work(&input.reshaped(&[outer, size * inner])?)?.reshaped(input.shape())
}

/// All in `f32` or wider.
struct Standardized {
    values: Tensor,
    mean: Tensor,
    inverse_deviation: Tensor,
}

/// Over the axes from `first` on. Unless it is `centered`, the mean is left in.
fn standardize(input: &Tensor, first: usize, epsilon: f64, centered: bool) -> Result<Standardized> {
    let axes: Vec<usize> = (first..input.rank()).collect();
    let mut values = widened(input)?;
    let mut mean = Tensor::zeros(values.dtype(), &math::reduced_shape(input, &axes, true)?)?;
    if centered {
        mean = math::reduce(Reduction::Mean, &values, &axes, true)?;
        values = sub(&values, &mean)?;
    }
    let variance = math::reduce(Reduction::Mean, &math::unary(Unary::Square, &values)?, &axes, true)?;
    let inverse_deviation = math::unary(Unary::Rsqrt, &shifted(&variance, epsilon)?)?;
    Ok(Standardized { values: mul(&values, &inverse_deviation)?, mean, inverse_deviation })
}

fn affine(values: &Tensor, scale: &Tensor, bias: Option<&Tensor>) -> Result<Tensor> {
    biased(mul(values, &scale.cast(values.dtype())?)?, bias)
}

fn layer(call: &mut Call) -> Result<Outputs> {
    let [input, scale] = call.inputs()?;
    let found = standardize(input, axis_attr(call.node, -1, input.rank())?, call.attr_or("epsilon", 1e-5)?, true)?;
    let result = affine(&found.values, scale, call.optional_input(2))?.cast(input.dtype())?;
    let stash = call.attr_or("stash_type", DType::F32)?;
    many([result, found.mean.cast(stash)?, found.inverse_deviation.cast(stash)?])
}

fn layer_shape(site: &Site) -> Inferred {
    let dims = site.dims(0)?;
    let first = axis_attr(site.node, -1, dims.len())?;
    let statistics = Shape::ranked((0..dims.len()).map(|axis| if axis < first { dims[axis] } else { Some(1) }));
    Ok([site.shape(0)?.clone(), statistics.clone(), statistics].into_iter().collect())
}

fn layer_dtype(site: &Site, index: usize) -> Inferred<DType> {
    if index == 0 { like::<0>(site, 0) } else { site.attr_or("stash_type", DType::F32) }
}

fn root_mean_square(call: &mut Call) -> Result<Outputs> {
    let [input, scale] = call.inputs()?;
    let found = standardize(input, axis_attr(call.node, -1, input.rank())?, call.attr_or("epsilon", 1e-5)?, false)?;
    let stash = call.attr_or("stash_type", DType::F32)?;
    many([affine(&found.values, scale, None)?.cast(scale.dtype())?, found.inverse_deviation.cast(stash)?])
}

fn simplified_dtype(site: &Site, index: usize) -> Inferred<DType> {
    if index == 0 { like::<1>(site, 0) } else { layer_dtype(site, index) }
}

fn skip(call: &Call, centered: bool) -> Result<Outputs> {
    let [input, residual, scale] = call.inputs()?;
    let (shift, bias) =
        if centered { (call.optional_input(3), call.optional_input(4)) } else { (None, call.optional_input(3)) };
    let sum = biased(add(&widened(input)?, &widened(residual)?)?, bias)?;
    let found = standardize(&sum, array::axis(-1, sum.rank())?, call.attr_or("epsilon", 1e-12)?, centered)?;
    let result = affine(&found.values, scale, shift)?.cast(input.dtype())?;
    many([result, found.mean.cast(DType::F32)?, found.inverse_deviation.cast(DType::F32)?, sum.cast(input.dtype())?])
}

fn skip_shape(site: &Site) -> Inferred {
    let mut shapes = layer_shape(site)?;
    shapes.push(site.shape(0)?.clone());
    Ok(shapes)
}

fn skip_dtype(site: &Site, index: usize) -> Inferred<DType> {
    if matches!(index, 1 | 2) { Ok(DType::F32) } else { like::<0>(site, 0) }
}

// The inputs of an embedding layer.
const TOKENS: usize = 0;
const SEGMENTS: usize = 1;
const TOKEN_TABLE: usize = 2;
const POSITION_TABLE: usize = 3;
const SEGMENT_TABLE: usize = 4;
const GAMMA: usize = 5;
const BETA: usize = 6;
const MASK: usize = 7;
const POSITIONS: usize = 8;
// The quantized layer has no positions, but a scale and a zero point for each input from `TOKEN_TABLE` to `BETA`.
const FIRST_SCALE: usize = 8;
const FIRST_ZERO_POINT: usize = 13;

fn embed(call: &Call, quantized: bool) -> Result<Outputs> {
    let to_real = |index: usize, stored: &Tensor| {
        if !quantized {
            return widened(stored);
        }
        let offset = index - TOKEN_TABLE;
        real(stored, call.input(FIRST_SCALE + offset)?, call.optional_input(FIRST_ZERO_POINT + offset))
    };
    let rows = |table: usize, indices: &Tensor| to_real(table, &gather_rows(call.input(table)?, indices)?);
    let tokens = call.input(TOKENS)?;
    let [batch, length] = tokens.dims()?;
    let positions = match call.optional_input(POSITIONS) {
        Some(given) if !quantized => given.clone(),
        _ => array::iota(DType::I64, &[length], 0)?,
    };
    let mut sum = add(&rows(TOKEN_TABLE, tokens)?, &rows(POSITION_TABLE, &positions)?)?;
    if let Some(segments) = call.optional_input(SEGMENTS) {
        sum = add(&sum, &rows(SEGMENT_TABLE, segments)?)?;
    }
    let found = standardize(&sum, 2, call.attr_or("epsilon", 1e-12)?, true)?;
    let result = affine(&found.values, &to_real(GAMMA, call.input(GAMMA)?)?, Some(&to_real(BETA, call.input(BETA)?)?))?;
    let dtype = if quantized { DType::F32 } else { call.input(TOKEN_TABLE)?.dtype() };
    let lengths = match call.optional_input(MASK) {
        Some(mask) => math::reduce(Reduction::Sum, &mask.cast(DType::I32)?, &[1], false)?,
        None => Tensor::zeros(DType::I32, &[batch])?,
    };
    many([result.cast(dtype)?, lengths, sum.cast(dtype)?])
}

fn embed_shape(site: &Site) -> Inferred {
    let tokens = site.dims_of_rank(TOKENS, 2)?;
    let embedded = Shape::ranked([tokens[0], tokens[1], site.dims_of_rank(TOKEN_TABLE, 2)?[1]]);
    Ok([embedded.clone(), Shape::ranked([tokens[0]]), embedded].into_iter().collect())
}

fn embed_dtype<const FLOATS: usize>(site: &Site, index: usize) -> Inferred<DType> {
    if index == 1 { Ok(DType::I32) } else { like::<FLOATS>(site, 0) }
}

/// Standardizes each of `groups` runs of channels. The scale and the bias are for each channel, or for each group.
fn by_groups(call: &Call, groups: usize) -> Result<Outputs> {
    let [input, scale, bias] = call.inputs()?;
    let [batch, channels, pixels] = array::split_at_axis(input.shape(), 1)?;
    ensure!(
        groups > 0 && channels.is_multiple_of(groups),
        "{channels} channels cannot be divided into {groups} groups"
    );
    let count = scale.len();
    ensure!(count > 0 && [channels, groups].contains(&count), "{count} scales do not suit {channels} channels");
    ensure!(bias.len() == count, "{} biases do not suit {count} scales", bias.len());
    let grouped = input.reshaped(&[batch, groups, channels / groups * pixels])?;
    let found = standardize(&grouped, 2, call.attr_or("epsilon", 1e-5)?, true)?;
    let values = found.values.reshaped(&[batch, count, channels / count * pixels])?;
    let result = affine(&values, &on_axis(scale, 1, 3)?, Some(&on_axis(bias, 1, 3)?))?;
    one(result.reshaped(input.shape())?.cast(input.dtype())?)
}

fn group(call: &mut Call) -> Result<Outputs> {
    by_groups(call, call.attr("num_groups")?)
}

fn instance(call: &mut Call) -> Result<Outputs> {
    let [_, channels, _] = array::split_at_axis(call.input(0)?.shape(), 1)?;
    by_groups(call, channels)
}

fn batch(call: &mut Call) -> Result<Outputs> {
    let [input, scale, bias, stored_mean, stored_variance] = call.inputs()?;
    // Old versions may have statistics for each element of a sample, and a vector is one channel.
    let is_spatial = call.attr_or("spatial", true)? && input.rank() > 1;
    let samples = if is_spatial { input.clone() } else { array::reshape(input, &[-1, scale.len() as i64])? };
    let is_training = call.attr_or("training_mode", false)?;
    ensure!(is_training || call.output_count() == 1, "the statistics of training are supported from version 14 on");
    let (mean, variance) = if is_training {
        nn::channel_moments(&samples, 1)?
    } else {
        (stored_mean.values()?.into_owned(), stored_variance.values()?.into_owned())
    };
    let epsilon: f64 = call.attr_or("epsilon", 1e-5)?;
    let factors: Vec<f64> = scale
        .values::<f64>()?
        .iter()
        .zip(&variance)
        .map(|(scale, variance)| scale / (variance + epsilon).sqrt())
        .collect();
    let mut results = one(nn::scale_channels(&samples, 1, &mean, &factors, &bias.values()?)?.reshaped(input.shape())?)?;
    if is_training {
        let momentum = call.attr_or("momentum", 0.9)?;
        for (stored, current) in [(stored_mean, mean), (stored_variance, variance)] {
            let kept = scaled(&stored.cast(DType::F64)?, momentum)?;
            results.push(add(&kept, &scaled(&Tensor::vector(current), 1.0 - momentum)?)?.cast(stored.dtype())?);
        }
    }
    Ok(results)
}

fn batch_dtype(site: &Site, index: usize) -> Inferred<DType> {
    if index == 0 { like::<0>(site, 0) } else { like::<3>(site, 0) }
}

fn local_response(call: &mut Call) -> Result<Outputs> {
    let input = call.input(0)?;
    let size: usize = call.attr("size")?;
    let values = widened(input)?.reshaped(&array::split_at_axis(input.shape(), 1)?)?;
    let steps = [Step { stride: 1, dilation: 1, padding: nn::Padding::Same }];
    let sums = nn::pool(&math::unary(Unary::Square, &values)?, Pooling::Sum, &[size], &steps, Epilogue::NONE.clamp)?;
    let bases = shifted(&scaled(&sums, call.attr_or("alpha", 1e-4)? / size as f64)?, call.attr_or("bias", 1.0)?)?;
    let divisors = math::binary(Binary::Pow, &bases, &number(call.attr_or("beta", 0.75)?, &bases)?)?;
    one(div(&values, &divisors)?.reshaped(input.shape())?.cast(input.dtype())?)
}

fn unit_norm(call: &mut Call) -> Result<Outputs> {
    let input = call.input(0)?;
    let values = widened(input)?;
    let axes = [axis_attr(call.node, -1, input.rank())?];
    let norms = match call.attr_or("p", 2i64)? {
        1 => math::reduce(Reduction::Sum, &math::unary(Unary::Abs, &values)?, &axes, true)?,
        2 => math::reduce(Reduction::EuclideanNorm, &values, &axes, true)?,
        other => bail!("the order {other} is neither 1 nor 2"),
    };
    one(math::binary(Binary::DivNoNan, &values, &norms)?.cast(input.dtype())?)
}

fn mean_variance(call: &mut Call) -> Result<Outputs> {
    ensure!(call.node.op.version >= 9, "the operator is supported from version 9 on");
    let input = call.input(0)?;
    let mut axes = array::axes(&call.attr_or("axes", vec![0, 2, 3])?, input.rank())?;
    if axes.is_empty() {
        axes.extend(0..input.rank());
    }
    let values = widened(input)?;
    let centered = sub(&values, &math::reduce(Reduction::Mean, &values, &axes, true)?)?;
    let variance = math::reduce(Reduction::Mean, &math::unary(Unary::Square, &centered)?, &axes, true)?;
    let deviation = shifted(&math::unary(Unary::Sqrt, &variance)?, call.attr_or("epsilon", 1e-9)?)?;
    one(div(&centered, &deviation)?.cast(input.dtype())?)
}

use anyhow::{Result, bail, ensure};
use tensorscope_core::tensor::{DType, Shape, Tensor};
use tensorscope_kernels::array;
use tensorscope_kernels::math::{self, Binary, Extreme, Reduction, Unary};
use tensorscope_kernels::nn::{self, Epilogue, Pooling, Step};

use super::arithmetic::{add, along, biased, div, mul, number, on_axis, scaled, shifted, sub, widened};
use super::indexing::gather_rows;
use super::operands::{axis_attr, like, many};
use super::quantize::real;
use crate::runtime::shape::{Inferred, Site, unchanged};
use crate::runtime::{Call, Op, OpTable, Outputs, Role, one};
