//! Convolutions and matrix products.

use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};

use super::backend::is_stored;
use super::layer_arithmetic::{self, Arithmetic, WEIGHTS};
use super::operands::{activation, float_input, input_affine, steps, weights_quantization};
use super::weights::{Layer, Recipe, requantizer};
use crate::runtime::Operand;
use crate::runtime::ops::views::batched_matrices;
use crate::runtime::role;
use crate::runtime::role::Axes;
use crate::runtime::shape::{Inferred, Site, known};
use crate::runtime::{Call, OpTable, Outputs, one};
use crate::runtime::{Op, Role};
use tensorscope_core::tensor::{DType, Dims, Tensor, alloc};
use tensorscope_kernels::array;
use tensorscope_kernels::nn::{self, Layout, Operation};
use tensorscope_kernels::recurrent::Activation;

pub const OPS: OpTable = &[
    Op::new("BATCH_MATMUL", batch_matmul).view(batched_matrices),
    Op::new("CONV_2D", conv_2d).role(Role::Layer(CONVOLUTION)),
    Op::new("CONV_3D", conv_3d).role(Role::Layer(CONVOLUTION_3D)),
    Op::new("CONV_3D_TRANSPOSE", conv_3d_transpose).role(Role::Layer(TRANSPOSED_3D)),
    Op::new("DEPTHWISE_CONV_2D", depthwise_conv_2d).role(Role::Layer(DEPTHWISE)),
    Op::new("FULLY_CONNECTED", fully_connected).view(fully_connected_layer),
    Op::new("TRANSPOSE_CONV", transpose_conv).role(Role::Layer(TRANSPOSED)),
];

const CONVOLUTION: role::Layer = role::Layer {
    input: 0,
    weights: 1,
    bias: Some(2),
    channel_axis: 3,
    output_axis: 0,
    summed: Axes::fixed(&[1, 2, 3]),
    window: Axes::fixed(&[1, 2]),
    transposed: false,
};
const DENSE: role::Layer =
    role::Layer { channel_axis: 1, summed: Axes::fixed(&[1]), window: Axes::fixed(&[]), ..CONVOLUTION };
const DEPTHWISE: role::Layer = role::Layer { output_axis: 3, summed: CONVOLUTION.window, ..CONVOLUTION };
const TRANSPOSED: role::Layer = role::Layer { input: 2, bias: Some(3), transposed: true, ..CONVOLUTION };
const CONVOLUTION_3D: role::Layer = role::Layer {
    channel_axis: 4,
    output_axis: 4,
    summed: Axes::fixed(&[0, 1, 2, 3]),
    window: Axes::fixed(&[0, 1, 2]),
    ..CONVOLUTION
};
const TRANSPOSED_3D: role::Layer = role::Layer {
    channel_axis: 4,
    output_axis: 3,
    summed: Axes::fixed(&[0, 1, 2, 4]),
    window: CONVOLUTION_3D.window,
    ..TRANSPOSED
};

fn fully_connected_layer(site: &Site) -> Inferred<Role> {
    let result_rank = if site.attr_or("keep_num_dims", false)? { site.rank(0)? } else { 2 };
    Ok(Role::Layer(role::Layer { bias: Some(2), ..known(role::Layer::matrices(2, true, result_rank))? }))
}

fn as_stored(weights: &Tensor) -> Result<Tensor> {
    Ok(weights.clone())
}

/// The node's layer. It is kept between runs, unless the weights or the bias change.
fn prepared_layer(
    call: &mut Call,
    role: role::Layer,
    layout: Layout,
    arrange: fn(&Tensor) -> Result<Tensor>,
    arithmetic: fn(&Call) -> Result<Arithmetic>,
) -> Result<Arc<Layer>> {
    call.prepared(&[WEIGHTS, role.bias.unwrap_or(WEIGHTS)], |call| {
        Layer::new(call, &Recipe { role, layout, arrange: &arrange, arithmetic: arithmetic(call)? })
    })
}

fn conv_2d(call: &mut Call) -> Result<Outputs> {
    if layer_arithmetic::rounds_each_pixel(call)? {
        let layer = prepared_layer(call, DENSE, Layout::OutputsFirst, as_matrix, layer_arithmetic::convolution)?;
        let [batch, height, width, channels] = call.input(0)?.dims()?;
        let pixels = call.input(0)?.reshaped(&[batch * height * width, channels])?;
        let result = layer.apply(&pixels, Operation::FullyConnected)?;
        return one(result.reshaped(&[batch, height, width, result.shape()[1]])?);
    }
    let layer = prepared_layer(call, CONVOLUTION, Layout::OutputsFirst, as_stored, layer_arithmetic::convolution)?;
    one(layer.apply(call.input(0)?, Operation::Convolution(&steps::<2>(call)?))?)
}

fn as_matrix(weights: &Tensor) -> Result<Tensor> {
    let [outputs, _, _, inputs] = weights.dims()?;
    weights.reshaped(&[outputs, inputs])
}

/// The multiplier follows from the shapes, as in LiteRT; old files state a wrong one.
fn depthwise_conv_2d(call: &mut Call) -> Result<Outputs> {
    let layer = prepared_layer(call, DEPTHWISE, Layout::OutputsLast, as_groups_of_one, layer_arithmetic::depthwise)?;
    one(layer.apply(call.input(0)?, Operation::Convolution(&steps::<2>(call)?))?)
}

fn as_groups_of_one(weights: &Tensor) -> Result<Tensor> {
    match weights.dims()? {
        [1, height, width, channels] => weights.reshaped(&[height, width, 1, channels]),
        _ => bail!("the first dimension of the weights {} must be 1", weights.summary()),
    }
}

fn conv_3d(call: &mut Call) -> Result<Outputs> {
    let layer = prepared_layer(call, CONVOLUTION_3D, Layout::OutputsLast, as_stored, layer_arithmetic::volumetric)?;
    one(layer.apply(float_input(call, 0)?, Operation::Convolution(&steps::<3>(call)?))?)
}

fn transpose_conv(call: &mut Call) -> Result<Outputs> {
    let layer = prepared_layer(call, TRANSPOSED, Layout::OutputsFirst, as_stored, layer_arithmetic::transposed)?;
    apply_transposed::<2>(call, &layer)
}

fn conv_3d_transpose(call: &mut Call) -> Result<Outputs> {
    let layer =
        prepared_layer(call, TRANSPOSED_3D, Layout::OutputsLast, nn::transpose_matrices, layer_arithmetic::volumetric)?;
    apply_transposed::<3>(call, &layer)
}

/// The operands are the result's shape, the weights, the input and the bias.
fn apply_transposed<const N: usize>(call: &Call, layer: &Layer) -> Result<Outputs> {
    let input = call.input(2)?;
    let steps = steps::<N>(call)?;
    let mut shape = call.input(0)?.sizes()?;
    ensure!(shape.len() == N + 2, "the output's shape {shape:?} must have {} dimensions", N + 2);
    // A stored shape is for the input that the file declares. As in XNNPACK, it follows an input of another size.
    if is_stored(call, 0)
        && let Some(declared) = call.input_type(2).and_then(|ty| ty.shape.dims())
    {
        let strides = [1].into_iter().chain(steps.iter().map(|step| step.stride));
        for (((size, stride), &fed), declared) in shape.iter_mut().zip(strides).zip(input.shape()).zip(declared) {
            let declared = declared.unwrap_or(fed);
            *size = size.saturating_add(stride.saturating_mul(fed)).saturating_sub(stride.saturating_mul(declared));
        }
    }
    let result = layer.apply(input, Operation::Transposed(&steps, &shape[1..=N]))?;
    ensure!(result.shape() == shape, "the result is {}, but the shape {shape:?} is asked for", result.summary());
    one(result)
}

fn fully_connected(call: &mut Call) -> Result<Outputs> {
    let [input, weights] = call.inputs()?;
    let format = call.attr_or("weights_format", "DEFAULT")?;
    ensure!(format == "DEFAULT", "the weights format {format} is not supported");
    ensure!(call.attr_or::<&[u8]>("quant_spec", &[])?.is_empty(), "a quant_spec is not supported");
    let has_tanh = activation(call)? == Activation::Tanh;
    ensure!(!has_tanh || input.dtype().is_float(), "the activation TANH has no quantized form");
    let layer = prepared_layer(call, DENSE, Layout::OutputsFirst, as_stored, layer_arithmetic::fully_connected)?;

    let [outputs, depth] = weights.dims()?;
    let keeps_dims = call.attr_or("keep_num_dims", false)?;
    let fits = if keeps_dims { input.shape().last() == Some(&depth) } else { depth > 0 && input.len() % depth == 0 };
    ensure!(fits, "{} cannot be multiplied by the weights {}", input.summary(), weights.summary());
    let outer = if keeps_dims { &input.shape()[..input.rank() - 1] } else { &[input.len() / depth] };
    let mut result = layer.apply(&input.reshaped(&[outer.iter().product(), depth])?, Operation::FullyConnected)?;
    if has_tanh {
        result = Activation::Tanh.apply(result)?;
    }
    one(result.reshaped(&outer.iter().copied().chain([outputs]).collect::<Dims>())?)
}

/// The leading sizes of a stack of matrices, and the sizes of one matrix.
fn matrices(tensor: &Tensor) -> Result<(&[usize], [usize; 2])> {
    let split = tensor.shape().split_last_chunk().map(|(batch, matrix)| (batch, *matrix));
    split.with_context(|| format!("{} holds no matrices", tensor.summary()))
}

fn batch_matmul(call: &mut Call) -> Result<Outputs> {
    let [left, right] = call.inputs()?;
    let transposes_left = call.attr_or("adj_x", false)?;
    let transposes_right = call.attr_or("adj_y", false)?;
    let dtype = call.output_dtype(0).unwrap_or(left.dtype());
    if left.dtype() == DType::I8 && dtype == DType::I32 {
        // LiteRT gives the products of the stored values, whatever their scales and zero points.
        return one(nn::integer_matmul((left, 0), (right, 0), transposes_left, transposes_right)?.cast(dtype)?);
    }
    let is_one_matrix = matrices(right)?.0.iter().all(|&size| size == 1);
    let has_weights = is_one_matrix && call.operands[1].as_ref().is_some_and(Operand::is_constant);
    match weights_quantization(call, 1) {
        None if !has_weights => {
            one(nn::matmul(&left.cast(dtype)?, &right.cast(dtype)?, transposes_left, transposes_right)?)
        }
        Some(quantization) if !has_weights && quantization.scales.len() == 1 && left.dtype().is_integer() => {
            let from = input_affine(call, 0)?;
            let right = (right, input_affine(call, 1)?.zero_point);
            let sums = nn::integer_matmul((left, from.zero_point), right, transposes_left, transposes_right)?;
            let [_, columns] = matrices(&sums)?.1;
            let arithmetic = layer_arithmetic::batch_matmul(call)?;
            one(requantizer(call, arithmetic, from, &quantization.scales, columns, None)?.apply(&sums)?)
        }
        _ => {
            let layers = call.prepared(&[1], |call| layer_for_each_matrix(call, transposes_right))?;
            let left = if transposes_left { nn::transpose_matrices(left)? } else { left.clone() };
            let (right_batch, right_matrix) = matrices(right)?;
            one(apply_to_batch(&left, &layers, right_batch, right_matrix[usize::from(!transposes_right)], dtype)?)
        }
    }
}

fn layer_for_each_matrix(call: &Call, outputs_first: bool) -> Result<Vec<Layer>> {
    let right = call.input(1)?;
    let (batch, matrix) = matrices(right)?;
    let role = role::Layer::matrices(right.rank(), outputs_first, right.rank()).context("there are too many axes")?;
    let layout = if outputs_first { Layout::OutputsFirst } else { Layout::OutputsLast };
    let arithmetic = layer_arithmetic::batch_matmul(call)?;
    let count = alloc::element_count(batch)?;
    let mut layers = alloc::with_capacity(count)?;
    for index in 0..count {
        let arrange = |all: &Tensor| all.flat_slice(index * matrix[0] * matrix[1], &matrix);
        layers.push(Layer::new(call, &Recipe { role, layout, arrange: &arrange, arithmetic })?.unbounded());
    }
    Ok(layers)
}

/// Applies each of a batch of layers to the matrices of `left` that it meets when the two batches are broadcast.
fn apply_to_batch(
    left: &Tensor,
    layers: &[Layer],
    layers_batch: &[usize],
    outputs: usize,
    dtype: DType,
) -> Result<Tensor> {
    let (left_batch, [rows, depth]) = matrices(left)?;
    let batch = array::broadcast_shapes(left_batch, layers_batch)?;
    let shape: Dims = batch.iter().copied().chain([rows, outputs]).collect();
    if shape.contains(&0) {
        return Tensor::zeros(dtype, &shape);
    }
    if let [layer] = layers {
        let all_rows = left.reshaped(&[left_batch.iter().product::<usize>() * rows, depth])?;
        return layer.apply(&all_rows, Operation::FullyConnected)?.reshaped(&shape);
    }
    alloc::check(alloc::element_count(&shape)?, dtype.size())?;
    let mut products = Vec::new();
    for (matrix, layer) in
        broadcast_indices(left_batch, &batch)?.into_iter().zip(broadcast_indices(layers_batch, &batch)?)
    {
        let matrix = left.flat_slice(matrix * rows * depth, &[rows, depth])?;
        products.push(layers[layer].apply(&matrix, Operation::FullyConnected)?);
    }
    array::concat(&products.iter().collect::<Vec<_>>(), 0)?.reshaped(&shape)
}

/// For each place in `batch`, the flat index in `own` that is broadcast to it.
fn broadcast_indices(own: &[usize], batch: &[usize]) -> Result<Vec<usize>> {
    let indices = array::iota(DType::I64, &[own.iter().product()], 0)?.reshaped(own)?;
    array::broadcast_to(&indices, batch)?.sizes()
}
