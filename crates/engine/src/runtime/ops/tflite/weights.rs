//! The weights of a layer in each of its forms: float, dynamic range, and fully quantized.

use anyhow::{Context, Result, ensure};

use super::backend::float_bounds;
use super::layer_arithmetic::{Arithmetic, WEIGHTS};
use super::operands::{
    UNBOUNDED, activation_bounds, input_affine, nonempty_input, output_affine, weights_quantization,
};
use crate::runtime::{Call, role};
use tensorscope_core::tensor::{DType, Granularity, Quantization, Tensor};
use tensorscope_kernels::nn::{BlockFilter, Epilogue, Filter, Layout, Operation, Requantizer, Rescale};
use tensorscope_kernels::quantized::{Affine, Backend, DynamicFilter, DynamicWeights, Range};

/// Where an operator keeps its operands, and how it treats them.
pub struct Recipe<'a> {
    pub role: role::Layer,
    pub layout: Layout,
    /// Brings the stored weights into `layout`.
    pub arrange: &'a dyn Fn(&Tensor) -> Result<Tensor>,
    pub arithmetic: Arithmetic,
}

pub struct Layer {
    form: Form,
    bias: Option<Tensor>,
    bounds: (f32, f32),
}

enum Form {
    /// With a range if the input is to lose the precision that a dynamic-range kernel takes from it.
    Float(Filter, Option<Range>),
    Dynamic(DynamicFilter),
    /// With the input's zero point.
    Quantized(Filter, i32, Box<Requantizer>),
}

/// Whether there is one scale for all of the weights, or one for each output.
fn is_by_output(quantization: &Quantization, output_axis: usize) -> bool {
    quantization.scales.len() == 1 || quantization.granularity == Granularity::Axis(output_axis)
}

fn is_symmetric(weights: &Tensor, quantization: &Quantization) -> bool {
    weights.dtype().size() == 1 && quantization.zero_points.iter().all(|&zero_point| zero_point == 0)
}

/// Weights for float inputs, or `None` unless they are symmetric with a scale for each output or one for all.
pub fn dynamic_filter(
    weights: &Tensor,
    quantization: &Quantization,
    output_axis: usize,
    layout: Layout,
    range: Range,
) -> Result<Option<DynamicFilter>> {
    if !is_symmetric(weights, quantization) || !is_by_output(quantization, output_axis) {
        return Ok(None);
    }
    // The first converters stored signed weights under an unsigned type.
    let signed =
        if weights.dtype().is_signed_integer() { weights.clone() } else { weights.reinterpreted(DType::I8)? };
    let scales = quantization.scales.iter().map(|&scale| scale as f32).collect();
    DynamicFilter::new(DynamicWeights::Channels(Filter::new(&signed, layout)?, scales), range).map(Some)
}

/// Weights for float inputs, or `None` unless they are a symmetric matrix with blocks along each output's row.
fn block_filter(weights: &Tensor, quantization: &Quantization, recipe: &Recipe) -> Result<Option<DynamicFilter>> {
    let Granularity::Blocks(sizes) = &quantization.granularity else { return Ok(None) };
    let (&[1, block_len], Layout::OutputsFirst) = (&sizes[..], recipe.layout) else { return Ok(None) };
    if !is_symmetric(weights, quantization) || !BlockFilter::fits(weights, block_len) {
        return Ok(None);
    }
    let Arithmetic { backend, range, .. } = recipe.arithmetic;
    // XNNPACK rounds the scales as it packs the weights.
    let scales =
        quantization.scales.to_tensor().cast(if backend == Backend::Xnnpack { DType::BF16 } else { DType::F32 })?;
    DynamicFilter::new(DynamicWeights::Blocks(BlockFilter::new(weights, block_len, &scales)?), range).map(Some)
}

impl Form {
    fn new(call: &Call, recipe: &Recipe, bias: Option<&Tensor>) -> Result<Form> {
        let input = call.input(recipe.role.input)?;
        let stored = call.input(WEIGHTS)?;
        let weights = (recipe.arrange)(stored)?;
        let Some(quantization) = weights_quantization(call, WEIGHTS) else {
            ensure!(
                input.dtype().is_float() == stored.dtype().is_float()
                    && call.input_quantization(recipe.role.input).is_none(),
                "the weights {} have no scale, and do not fit the input {}",
                stored.summary(),
                input.summary()
            );
            return Ok(Form::Float(Filter::new(&weights, recipe.layout)?, None));
        };
        if !input.dtype().is_float() {
            return Form::quantized(call, recipe, &weights, quantization, bias);
        }
        let range = recipe.arithmetic.range;
        if let Some(filter) = dynamic_filter(&weights, quantization, recipe.role.output_axis, recipe.layout, range)? {
            return Ok(Form::Dynamic(filter));
        }
        if let Some(filter) = block_filter(&weights, quantization, recipe)? {
            return Ok(Form::Dynamic(filter));
        }
        let real = (recipe.arrange)(&quantization.dequantize(stored)?)?;
        let in_blocks = matches!(quantization.granularity, Granularity::Blocks(_));
        Ok(Form::Float(Filter::new(&real, recipe.layout)?, in_blocks.then_some(Range::Asymmetric)))
    }

    fn quantized(
        call: &Call,
        recipe: &Recipe,
        weights: &Tensor,
        quantization: &Quantization,
        bias: Option<&Tensor>,
    ) -> Result<Form> {
        ensure!(
            is_by_output(quantization, recipe.role.output_axis),
            "the weights' scales do not run along their output axis"
        );
        let input = input_affine(call, recipe.role.input)?;
        let zero_points = quantization.zero_points.iter().map(|&zero_point| i16::try_from(zero_point).map(i32::from));
        let zero_points =
            zero_points.collect::<Result<_, _>>().context("a zero point of the weights is out of range")?;
        let filter = Filter::new(weights, recipe.layout)?.with_zero_points(zero_points)?;
        let requantizer = requantizer(call, recipe.arithmetic, input, &quantization.scales, filter.outputs(), bias)?;
        Ok(Form::Quantized(filter, input.zero_point, Box::new(requantizer)))
    }
}

/// From the sums of products of `input` and weights with these scales, to the node's output.
pub fn requantizer(
    call: &Call,
    Arithmetic { backend, rounding, .. }: Arithmetic,
    input: Affine,
    scales: &[f64],
    channels: usize,
    bias: Option<&Tensor>,
) -> Result<Requantizer> {
    let output = output_affine(call)?;
    let factors = scales.iter().map(|&scale| match backend {
        Backend::Xnnpack => f64::from(input.scale * scale as f32 / output.scale),
        _ => f64::from(input.scale) * f64::from(scale as f32) / f64::from(output.scale),
    });
    let rescale = Rescale { factors: factors.collect(), rounding };
    let clamp = output.bounds(activation_bounds(call)?, backend);
    Requantizer::new(channels, bias, rescale, output.zero_point, clamp, output.dtype)
}

impl Layer {
    pub fn new(call: &Call, recipe: &Recipe) -> Result<Layer> {
        let input = call.input(recipe.role.input)?;
        let bias = recipe.role.bias.and_then(|index| nonempty_input(call, index));
        ensure!(
            bias.is_none_or(|bias| bias.dtype().is_float() == input.dtype().is_float()),
            "the bias has another kind of element than the input {}",
            input.summary()
        );
        let form = Form::new(call, recipe, bias)?;
        let bounds = float_bounds(recipe.arithmetic.backend, input.dtype(), activation_bounds(call)?);
        Ok(Layer { form, bias: bias.cloned(), bounds })
    }

    /// For a product that has no activation, and so lets infinities through in every implementation.
    pub fn unbounded(self) -> Layer {
        Layer { bounds: UNBOUNDED, ..self }
    }

    pub fn apply(&self, input: &Tensor, operation: Operation) -> Result<Tensor> {
        let epilogue = Epilogue { bias: self.bias.as_ref(), clamp: self.bounds };
        match &self.form {
            Form::Float(filter, None) => filter.apply(input, operation, &epilogue),
            Form::Float(filter, Some(range)) => filter.apply(&range.round_trip(input)?, operation, &epilogue),
            Form::Dynamic(filter) => filter.apply(input, operation, &epilogue),
            Form::Quantized(filter, zero_point, requantizer) => {
                filter.apply_quantized(input, *zero_point, operation, requantizer)
            }
        }
    }
}
