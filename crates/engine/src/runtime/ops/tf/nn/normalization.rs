//! Biases, batch normalization, local response normalization and softmax.

use anyhow::{Result, ensure};
use smallvec::smallvec;

use super::fusion::activate;
use super::layout::Format;
use crate::runtime::ops::tf::shapes::channel_axis;
use crate::runtime::role::Function;
use crate::runtime::shape::{Inferred, Site, ranked, same, unchanged};
use crate::runtime::{Call, Op, OpTable, Outputs, Role, one};
use tensorscope_core::tensor::Shape;
use tensorscope_core::tensor::{Dims, Tensor, alloc};
use tensorscope_kernels::math::{self, Binary, Reduction};
use tensorscope_kernels::nn;

pub const OPS: OpTable = &[
    Op::new("BiasAdd", bias_add).shape(bias_add_shape).role(Role::Elementwise(Function::BiasAdd)),
    Op::new("BiasAddV1", bias_add).shape(unchanged).role(Role::Elementwise(Function::BiasAdd)),
    Op::new("BiasAddGrad", bias_gradient).shape(bias_add_grad_shape),
    Op::new("FusedBatchNorm", fused_batch_norm).shape(batch_norm_shape).role(Role::Normalize),
    Op::new("FusedBatchNormV2", fused_batch_norm).shape(batch_norm_shape).role(Role::Normalize),
    Op::new("FusedBatchNormV3", fused_batch_norm).shape(batch_norm_shape).role(Role::Normalize),
    Op::new("_FusedBatchNormEx", fused_batch_norm).role(Role::Normalize),
    Op::new("BatchNormWithGlobalNormalization", global_batch_norm).role(Role::Normalize),
    Op::new("LRN", local_response).role(Role::Normalize),
    Op::new("Softmax", |call| one(math::flushed(&nn::softmax(call.input(0)?, 1.0)?)?))
        .role(Role::Softmax { log: false }),
    Op::new("LogSoftmax", |call| one(nn::log_softmax(call.input(0)?)?)).role(Role::Softmax { log: true }),
];

pub fn add_bias(input: &Tensor, bias: &Tensor, format: Format) -> Result<Tensor> {
    let axis = format.channel_axis();
    ensure!(
        bias.shape() == [input.shape()[axis]],
        "the bias {} does not fit axis {axis} of {}",
        bias.summary(),
        input.summary()
    );
    let mut shape = Dims::from_elem(1, input.rank() - axis);
    shape[0] = bias.len();
    math::flushing_binary(Binary::Add, input, &bias.reshaped(&shape)?)
}

fn bias_add(call: &mut Call) -> Result<Outputs> {
    let [input, bias] = call.inputs()?;
    one(add_bias(input, bias, Format::of(call, input.rank())?)?)
}

fn bias_gradient(call: &mut Call) -> Result<Outputs> {
    let gradient = call.input(0)?;
    let channel_axis = Format::of(call, gradient.rank())?.channel_axis();
    let others: Dims = (0..gradient.rank()).filter(|&axis| axis != channel_axis).collect();
    one(math::reduce(Reduction::Sum, gradient, &others, false)?)
}

/// The parameters are the scale, the offset, the mean and the variance.
pub fn normalize(input: &Tensor, format: Format, parameters: [&Tensor; 4], epsilon: f64) -> Result<Tensor> {
    let channels = input.shape()[format.channel_axis()];
    let [scale, offset, mean, variance] = parameters.map(|parameter| {
        ensure!(parameter.shape() == [channels], "{} does not fit the {channels} channels", parameter.summary());
        parameter.values::<f64>()
    });
    let factors: Vec<f64> =
        scale?.iter().zip(variance?.iter()).map(|(scale, variance)| scale / (variance + epsilon).sqrt()).collect();
    math::flushed(&nn::scale_channels(input, format.channel_axis(), &mean?, &factors, &offset?)?)
}

/// The batch's mean and variance, and then the running ones that they update.
fn training_statistics(call: &Call, format: Format) -> Result<[Tensor; 4]> {
    let [input, scale, _, old_mean, old_variance] = call.inputs()?;
    let count = (input.len() / scale.len().max(1)) as f64;
    let share: f64 = call.attr_or("exponential_avg_factor", 1.0)?;
    let vector = |values: Vec<f64>| Tensor::vector(values).cast(scale.dtype());
    if input.is_empty() {
        let zeros = Tensor::zeros(scale.dtype(), scale.shape())?;
        let undefined = vector(vec![f64::NAN; scale.len()])?;
        return Ok([zeros.clone(), zeros, undefined.clone(), undefined]);
    }
    let (mean, variance) = nn::channel_moments(input, format.channel_axis())?;
    // The running variance is the unbiased estimate.
    let unbiased: Vec<f64> = variance.iter().map(|variance| variance * count / (count - 1.0).max(1.0)).collect();
    let running_mean = moving_average(old_mean, &mean, share)?;
    let running_variance = moving_average(old_variance, &unbiased, share)?;
    Ok([vector(mean)?, vector(variance)?, vector(running_mean)?, vector(running_variance)?])
}

/// With a `share` of 1 the old values are not read, and may be empty.
fn moving_average(old: &Tensor, new: &[f64], share: f64) -> Result<Vec<f64>> {
    if share == 1.0 {
        return Ok(new.to_vec());
    }
    ensure!(old.len() == new.len(), "{} does not fit the {} channels", old.summary(), new.len());
    Ok(old.values::<f64>()?.iter().zip(new).map(|(old, new)| (1.0 - share) * old + share * new).collect())
}

fn fused_batch_norm(call: &mut Call) -> Result<Outputs> {
    let [input, scale, offset, mean, variance] = call.inputs()?;
    ensure!(matches!(input.rank(), 4 | 5), "expected rank 4 or 5, got {}", input.summary());
    let format = Format::of(call, input.rank())?;
    let [mean, variance, running_mean, running_variance] = if call.attr_or("is_training", true)? {
        training_statistics(call, format)?
    } else {
        [mean, variance, mean, variance].map(Tensor::clone)
    };
    let mut result = normalize(input, format, [scale, offset, &mean, &variance], call.attr_or("epsilon", 1e-4)?)?;
    for side_input in call.inputs_from(5)? {
        result = math::binary(Binary::Add, &result, side_input)?;
    }
    let result = activate(call, call.attr_or("activation_mode", "Identity")?, &result)?;
    let mut outputs: Outputs = smallvec![result, running_mean, running_variance, mean, variance];
    // The third version has one more output, which is scratch space.
    if call.output_count() > outputs.len() {
        outputs.push(Tensor::zeros(scale.dtype(), &[])?);
    }
    Ok(outputs)
}

fn global_batch_norm(call: &mut Call) -> Result<Outputs> {
    let [input, mean, variance, offset, scale] = call.inputs()?;
    let ones = Tensor::vector(alloc::filled(&[mean.len()], 1.0f32)?);
    let scale = if call.attr("scale_after_normalization")? { scale } else { &ones };
    let format = Format::of(call, input.rank())?;
    one(normalize(input, format, [scale, offset, mean, variance], call.attr("variance_epsilon")?)?)
}

fn local_response(call: &mut Call) -> Result<Outputs> {
    let input = call.input(0)?;
    let radius = call.attr_or("depth_radius", 5)?;
    input.dims::<4>()?;
    let bias = call.attr_or("bias", 1.0)?;
    one(nn::local_response_normalize(input, radius, bias, call.attr_or("alpha", 1.0)?, call.attr_or("beta", 0.5)?)?)
}

fn bias_add_shape(site: &Site) -> Inferred {
    let mut dims = site.dims(0)?.to_vec();
    let channels = channel_axis(site, dims.len())?;
    dims[channels] = same(dims[channels], site.dims_of_rank(1, 1)?[0], "the channels and the bias's length")?;
    ranked(dims)
}

fn bias_add_grad_shape(site: &Site) -> Inferred {
    let dims = site.dims(0)?;
    ranked([dims[channel_axis(site, dims.len())?]])
}

fn batch_norm_shape(site: &Site) -> Inferred {
    let output = bias_add_shape(site)?.remove(0);
    let channels = Shape::ranked(site.dims_of_rank(1, 1)?);
    let mut shapes = smallvec![output, channels.clone(), channels.clone(), channels.clone(), channels];
    // The last result is scratch space, which the CPU kernel leaves as a scalar when it only infers.
    if !site.attr_or("is_training", true)? {
        shapes.push(Shape::fixed(&[]));
    }
    Ok(shapes)
}
