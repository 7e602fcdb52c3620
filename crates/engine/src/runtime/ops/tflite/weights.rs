//! The weights of a layer in each of its forms: float, dynamic range, and fully quantized.

use anyhow::{Context, Result, ensure};

use super::operands::{UNBOUNDED, activation_bounds, input_affine, output_affine};
use crate::runtime::Call;
use tensorscope_core::tensor::{DType, Granularity, Quantization, Tensor};
use tensorscope_kernels::math::{self, Binary, Unary};
use tensorscope_kernels::nn::{Epilogue, Filter, Layout, Operation, Requantizer, Rescale};
use tensorscope_kernels::quantized::{DynamicFilter, Multiplier, Range};

/// How LiteRT's kernel for an operator scales its integer sums.
#[derive(Clone, Copy, PartialEq)]
pub enum Scaling {
    FixedPoint,
    Real,
}

/// Where an operator keeps its operands, and how it treats them.
pub struct Recipe<'a> {
    pub input: usize,
    pub weights: usize,
    pub bias: Option<&'a Tensor>,
    /// The axis of the stored weights that numbers the outputs.
    pub output_axis: usize,
    pub layout: Layout,
    /// Brings the stored weights into `layout`.
    pub arrange: &'a dyn Fn(&Tensor) -> Result<Tensor>,
    pub range: Range,
    pub scaling: Scaling,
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
    Quantized(Filter, i32, Box<Requantizer>),
}

/// Whether there is one scale for all of the weights, or one for each output.
fn is_by_output(quantization: &Quantization, output_axis: usize) -> bool {
    quantization.scales.len() == 1 || quantization.granularity == Granularity::Axis(output_axis)
}

/// Symmetric weights for float inputs, or `None` if their quantization has another form.
pub fn dynamic_filter(
    weights: &Tensor,
    quantization: &Quantization,
    layout: Layout,
    range: Range,
) -> Result<Option<DynamicFilter>> {
    if weights.dtype().size() > 1 || quantization.zero_points.iter().any(|&zero_point| zero_point != 0) {
        return Ok(None);
    }
    // The first converters stored signed weights under an unsigned type.
    let filter = Filter::new(&weights.reinterpreted(DType::I8)?, layout)?;
    Ok(Some(DynamicFilter { filter, scales: quantization.scales.iter().map(|&scale| scale as f32).collect(), range }))
}

impl Layer {
    pub fn new(call: &Call, recipe: &Recipe) -> Result<Layer> {
        let (input, stored) = (call.input(recipe.input)?, call.input(recipe.weights)?);
        let (bounds, weights) = (activation_bounds(call)?, (recipe.arrange)(stored)?);
        let quantization = call.input_quantization(recipe.weights).filter(|_| stored.dtype().is_integer());
        let form = match quantization {
            None => {
                ensure!(
                    input.dtype().is_float() == stored.dtype().is_float()
                        && call.input_quantization(recipe.input).is_none(),
                    "the weights {} have no scale, and do not fit the input {}",
                    stored.summary(),
                    input.summary()
                );
                Form::Float(Filter::new(&weights, recipe.layout)?, None)
            }
            Some(quantization) if input.dtype().is_float() => {
                let dynamic = dynamic_filter(&weights, quantization, recipe.layout, recipe.range)?;
                match dynamic.filter(|_| is_by_output(quantization, recipe.output_axis)) {
                    Some(filter) => Form::Dynamic(filter),
                    None => {
                        let real = (recipe.arrange)(&quantization.dequantize(stored)?)?;
                        let in_blocks = matches!(quantization.granularity, Granularity::Blocks(_));
                        Form::Float(Filter::new(&real, recipe.layout)?, in_blocks.then_some(Range::Asymmetric))
                    }
                }
            }
            Some(quantization) => quantized(call, recipe, &weights, quantization, bounds)?,
        };
        let is_quantized = matches!(form, Form::Quantized(..));
        let bias = recipe.bias.filter(|_| !is_quantized).cloned();
        ensure!(
            bias.as_ref().is_none_or(|bias| bias.dtype().is_float() == input.dtype().is_float()),
            "the bias has another kind of element than the input {}",
            input.summary()
        );
        Ok(Layer { form, bias, bounds })
    }

    pub fn apply(&self, input: &Tensor, operation: Operation) -> Result<Tensor> {
        let epilogue = Epilogue { bias: self.bias.as_ref(), clamp: self.bounds };
        match &self.form {
            Form::Float(filter, None) => filter.apply(input, operation, &epilogue),
            Form::Float(filter, Some(range)) => filter.apply(&range.round_trip(input)?, operation, &epilogue),
            Form::Quantized(filter, zero_point, requantizer) => {
                filter.apply_quantized(input, *zero_point, operation, requantizer)
            }
            Form::Dynamic(filter) => {
                let mut result = filter.apply(input, operation)?;
                if let Some(bias) = &self.bias {
                    result = math::binary(Binary::Add, &result, &bias.reshaped(&[filter.filter.outputs()])?)?;
                }
                let (low, high) = self.bounds;
                if self.bounds == UNBOUNDED { Ok(result) } else { math::unary(Unary::Clamp(low, high), &result) }
            }
        }
    }
}

fn quantized(
    call: &Call,
    recipe: &Recipe,
    weights: &Tensor,
    quantization: &Quantization,
    bounds: (f32, f32),
) -> Result<Form> {
    ensure!(is_by_output(quantization, recipe.output_axis), "the weights' scales do not run along their output axis");
    ensure!(recipe.bias.is_none_or(|bias| bias.dtype().is_integer()), "a quantized layer needs an integer bias");
    let (input, output) = (input_affine(call, recipe.input)?, output_affine(call)?);
    let zero_points = quantization.zero_points.iter().map(|&zero_point| i16::try_from(zero_point).map(i32::from));
    let zero_points = zero_points.collect::<Result<_, _>>().context("a zero point of the weights is out of range")?;
    let filter = Filter::new(weights, recipe.layout)?.with_zero_points(zero_points)?;
    let factor = |&scale: &f64| f64::from(input.scale) * f64::from(scale as f32) / f64::from(output.scale);
    let factors = quantization.scales.iter().map(factor);
    let rescale = match recipe.scaling {
        Scaling::Real => Rescale::Real(factors.collect()),
        Scaling::FixedPoint => fixed_point(factors),
    };
    // The type of the bias decides how 16-bit sums are rounded, even where there is no bias.
    let is_narrow = call.node.attrs.get("quantized_bias_type").and_then(|attr| attr.as_dtype()) == Some(DType::I32);
    let zeros = is_narrow.then(|| Tensor::zeros(DType::I32, &[filter.outputs()])).transpose()?;
    let requantizer = Requantizer::new(
        filter.outputs(),
        recipe.bias.or(zeros.as_ref()),
        rescale,
        output.zero_point,
        output.bounds(bounds),
        output.dtype,
    )?;
    Ok(Form::Quantized(filter, input.zero_point, Box::new(requantizer)))
}

pub fn fixed_point(factors: impl IntoIterator<Item = f64>) -> Rescale {
    Rescale::FixedPoint(
        factors.into_iter().map(Multiplier::new).map(|factor| (factor.mantissa, factor.shift)).collect(),
    )
}
