//! Convolutions and matrix products.

use anyhow::{Context, Result, bail, ensure};

use super::operands::{float_input, nonempty_input, steps};
use super::weights::{Layer, Recipe, Scaling};
use crate::runtime::ops::views::batched_matrices;
use crate::runtime::role;
use crate::runtime::role::Axes;
use crate::runtime::shape::{Inferred, Site, known};
use crate::runtime::{Call, OpTable, Outputs, one};
use crate::runtime::{Op, Role};
use tensorscope_core::tensor::{DType, Dims, Tensor, alloc};
use tensorscope_kernels::array;
use tensorscope_kernels::nn::{self, Layout, Operation};
use tensorscope_kernels::quantized::Range;

pub const OPS: OpTable = &[
    Op::new("BATCH_MATMUL", batch_matmul).view(batched_matrices),
    Op::new("CONV_2D", conv_2d).role(Role::Layer(CONVOLUTION)),
    Op::new("CONV_3D", conv_3d).role(Role::Layer(CONVOLUTION_3D)),
    Op::new("CONV_3D_TRANSPOSE", conv_3d_transpose).role(Role::Layer(TRANSPOSED_3D)),
    Op::new("DEPTHWISE_CONV_2D", depthwise_conv_2d).role(Role::Layer(DEPTHWISE)),
    Op::new("FULLY_CONNECTED", fully_connected).view(fully_connected_layer),
    Op::new("TRANSPOSE_CONV", |call| transposed::<2>(call, usual(call))).role(Role::Layer(TRANSPOSED)),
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

/// What most layers do: input, weights with their outputs first, and bias.
fn usual<'a>(call: &Call<'a>) -> Recipe<'a> {
    Recipe {
        input: 0,
        weights: 1,
        bias: nonempty_input(call, 2),
        output_axis: 0,
        layout: Layout::OutputsFirst,
        arrange: &as_stored,
        range: Range::Asymmetric,
        scaling: Scaling::FixedPoint,
    }
}

fn conv_2d(call: &mut Call) -> Result<Outputs> {
    let [input, weights] = call.inputs()?;
    let layer = call.prepared(&[1, 2], |call| {
        let scales = call.input_quantization(1).map_or(&[][..], |quantization| &quantization.scales);
        let is_grouped = input.shape().last() != weights.shape().last();
        // These two kinds go to another of LiteRT's dynamic-range kernels than the rest.
        let range = Range::asymmetric_if(is_grouped || scales.iter().any(|&scale| scale != scales[0]));
        Layer::new(call, &Recipe { range, ..usual(call) })
    })?;
    one(layer.apply(input, Operation::Convolution(&steps::<2>(call)?))?)
}

/// The multiplier follows from the shapes, as in LiteRT; old files state a wrong one.
fn depthwise_conv_2d(call: &mut Call) -> Result<Outputs> {
    let arrange = |weights: &Tensor| match weights.dims()? {
        [1, height, width, channels] => weights.reshaped(&[height, width, 1, channels]),
        _ => bail!("the first dimension of the weights {} must be 1", weights.summary()),
    };
    let layer = call.prepared(&[1, 2], |call| {
        Layer::new(call, &Recipe { output_axis: 3, layout: Layout::OutputsLast, arrange: &arrange, ..usual(call) })
    })?;
    one(layer.apply(call.input(0)?, Operation::Convolution(&steps::<2>(call)?))?)
}

fn conv_3d(call: &mut Call) -> Result<Outputs> {
    let recipe = Recipe { output_axis: 4, layout: Layout::OutputsLast, ..usual(call) };
    let layer = call.prepared(&[1, 2], |call| Layer::new(call, &recipe))?;
    one(layer.apply(float_input(call, 0)?, Operation::Convolution(&steps::<3>(call)?))?)
}

/// The operands are the result's shape, the weights, the input and the bias.
fn transposed<const N: usize>(call: &mut Call, recipe: Recipe) -> Result<Outputs> {
    let recipe = Recipe { input: 2, bias: nonempty_input(call, 3), ..recipe };
    let layer = call.prepared(&[1, 3], |call| Layer::new(call, &recipe))?;
    let shape = call.input(0)?.sizes()?;
    ensure!(shape.len() == N + 2, "the output's shape {shape:?} must have {} dimensions", N + 2);
    let result = layer.apply(call.input(2)?, Operation::Transposed(&steps::<N>(call)?, &shape[1..=N]))?;
    ensure!(result.shape() == shape, "the result is {}, but the shape {shape:?} is asked for", result.summary());
    one(result)
}

fn conv_3d_transpose(call: &mut Call) -> Result<Outputs> {
    let recipe =
        Recipe { output_axis: 3, layout: Layout::OutputsLast, arrange: &nn::transpose_matrices, ..usual(call) };
    transposed::<3>(call, recipe)
}

fn input_range(call: &Call) -> Result<Range> {
    Ok(Range::asymmetric_if(call.attr_or("asymmetric_quantize_inputs", false)?))
}

fn fully_connected(call: &mut Call) -> Result<Outputs> {
    let [input, weights] = call.inputs()?;
    let layer = call.prepared(&[1, 2], |call| {
        let format = call.attr_or("weights_format", "DEFAULT")?;
        ensure!(format == "DEFAULT", "the weights format {format} is not supported");
        ensure!(call.attr_or::<&[u8]>("quant_spec", &[])?.is_empty(), "a quant_spec is not supported");
        Layer::new(call, &Recipe { range: input_range(call)?, scaling: Scaling::Real, ..usual(call) })
    })?;
    let [outputs, depth] = weights.dims()?;
    let keeps_dims = call.attr_or("keep_num_dims", false)?;
    let fits = if keeps_dims { input.shape().last() == Some(&depth) } else { depth > 0 && input.len() % depth == 0 };
    ensure!(fits, "{} cannot be multiplied by the weights {}", input.summary(), weights.summary());
    let outer = if keeps_dims { &input.shape()[..input.rank() - 1] } else { &[input.len() / depth] };
    let result = layer.apply(&input.reshaped(&[outer.iter().product(), depth])?, Operation::FullyConnected)?;
    one(result.reshaped(&outer.iter().copied().chain([outputs]).collect::<Dims>())?)
}

/// The leading sizes of a stack of matrices, and the sizes of one matrix.
fn matrices(tensor: &Tensor) -> Result<(&[usize], [usize; 2])> {
    let split = tensor.shape().split_last_chunk().map(|(batch, matrix)| (batch, *matrix));
    split.with_context(|| format!("{} holds no matrices", tensor.summary()))
}

fn batch_matmul(call: &mut Call) -> Result<Outputs> {
    let [left, right] = call.inputs()?;
    let (transposes_left, transposes_right) = (call.attr_or("adj_x", false)?, call.attr_or("adj_y", false)?);
    let (right_batch, right_matrix) = matrices(right)?;
    let right_count = alloc::element_count(right_batch)?;
    let has_weights = right_count == 1 && call.operands[1].as_ref().is_some_and(|operand| operand.is_constant());
    if !has_weights && call.input_quantization(1).filter(|_| right.dtype().is_integer()).is_none() {
        let dtype = call.output_dtype(0).unwrap_or(left.dtype());
        return one(nn::matmul(&left.cast(dtype)?, &right.cast(dtype)?, transposes_left, transposes_right)?);
    }

    // Each matrix on the right becomes a layer, and is applied to the matrices on the left that it meets.
    let layers = call.prepared(&[1], |call| {
        let layer = |index: usize| {
            let arrange = |all: &Tensor| all.flat_slice(index * right_matrix[0] * right_matrix[1], &right_matrix);
            let recipe = Recipe {
                output_axis: right.rank() - 1 - usize::from(transposes_right),
                layout: if transposes_right { Layout::OutputsFirst } else { Layout::OutputsLast },
                arrange: &arrange,
                range: input_range(call)?,
                ..usual(call)
            };
            Layer::new(call, &recipe)
        };
        alloc::check(right_count, size_of::<Layer>())?;
        (0..right_count).map(layer).collect::<Result<Vec<_>>>()
    })?;
    let left = if transposes_left { nn::transpose_matrices(left)? } else { left.clone() };
    let (left_batch, [rows, depth]) = matrices(&left)?;
    let batch = array::broadcast_shapes(left_batch, right_batch)?;
    let shape: Dims = batch.iter().copied().chain([rows, right_matrix[usize::from(!transposes_right)]]).collect();
    if shape.contains(&0) {
        return one(Tensor::zeros(call.output_dtype(0)?, &shape)?);
    }
    if let [layer] = &layers[..] {
        let all_rows = left.reshaped(&[left_batch.iter().product::<usize>() * rows, depth])?;
        return one(layer.apply(&all_rows, Operation::FullyConnected)?.reshaped(&shape)?);
    }
    // For each product, the number of the matrix that one side gives to it.
    let numbers = |own: &[usize]| {
        let numbers = array::iota(DType::I64, &[own.iter().product()], 0)?.reshaped(own)?;
        array::broadcast_to(&numbers, &batch)?.sizes()
    };
    let product = |(left_index, right_index): (usize, usize)| {
        layers[right_index]
            .apply(&left.flat_slice(left_index * rows * depth, &[rows, depth])?, Operation::FullyConnected)
    };
    alloc::check(alloc::element_count(&shape)?, left.dtype().size())?;
    let products =
        numbers(left_batch)?.into_iter().zip(numbers(right_batch)?).map(product).collect::<Result<Vec<_>>>()?;
    one(array::concat(&products.iter().collect::<Vec<_>>(), 0)?.reshaped(&shape)?)
}
