//! What many operators read alike: quantization, fused activations, windows and axes.

use anyhow::{Context, Result, bail, ensure};

use crate::runtime::Call;
use tensorscope_core::tensor::{DType, Quantization, Tensor};
use tensorscope_kernels::array;
use tensorscope_kernels::nn::{Epilogue, Padding, Step};
use tensorscope_kernels::quantized::Affine;
use tensorscope_kernels::recurrent::Activation;

pub const UNBOUNDED: (f32, f32) = Epilogue::NONE.clamp;

/// Whether the input's integers stand for real numbers. A scale on a wider integer is only a note.
pub fn is_quantized(call: &Call, index: usize) -> bool {
    let is_narrow = |dtype: DType| dtype.is_integer() && dtype.bits() <= 16;
    call.optional_input(index).is_some_and(|input| is_narrow(input.dtype())) && call.input_quantization(index).is_some()
}

/// The quantization of an input of any width of integer.
pub fn weights_quantization<'a>(call: &Call<'a>, index: usize) -> Option<&'a Quantization> {
    if call.optional_input(index)?.dtype().is_integer() { call.input_quantization(index) } else { None }
}

pub fn refuse_quantized(call: &Call) -> Result<()> {
    ensure!(!is_quantized(call, 0), "this operator has no quantized form");
    Ok(())
}

pub fn input_affine(call: &Call, index: usize) -> Result<Affine> {
    let input = call.input(index)?;
    let quantization = call.input_quantization(index).context("it has no scale");
    let affine = quantization.and_then(|quantization| Affine::of(quantization, input.dtype()));
    affine.with_context(|| format!("input {index} must be quantized"))
}

pub fn output_affine(call: &Call) -> Result<Affine> {
    let quantization = call.output_quantization(0).context("it has no scale");
    let affine = quantization.and_then(|quantization| Affine::of(quantization, call.output_dtype(0)?));
    affine.context("the output must be quantized")
}

/// Of the first input and of the output.
pub fn affines(call: &Call) -> Result<[Affine; 2]> {
    Ok([input_affine(call, 0)?, output_affine(call)?])
}

/// An input that must hold floats, such as one of an operator with no quantized form.
pub fn float_input<'a>(call: &Call<'a>, index: usize) -> Result<&'a Tensor> {
    match call.input(index)? {
        input if input.dtype().is_float() => Ok(input),
        input => bail!("input {index} must hold floats, but is {}", input.summary()),
    }
}

/// An input as real numbers, whether or not it is quantized.
pub fn real_input(call: &Call, index: usize) -> Result<Tensor> {
    let input = call.input(index)?;
    match weights_quantization(call, index) {
        Some(quantization) if quantization.scales.len() == 1 && input.dtype().bits() <= 16 => {
            input_affine(call, index)?.dequantize(input)
        }
        Some(quantization) => quantization.dequantize(input),
        None if input.dtype().is_float() => input.cast(DType::F32),
        None => bail!("input {index} is {}, which is neither float nor quantized", input.summary()),
    }
}

/// An optional input, which may also be left out by giving an empty tensor.
pub fn nonempty_input<'a>(call: &Call<'a>, index: usize) -> Option<&'a Tensor> {
    call.optional_input(index).filter(|input| !input.is_empty())
}

/// The bounds of the fused activation. Where LiteRT expects bounds, it accepts `TANH` and leaves it out.
pub fn activation_bounds(call: &Call) -> Result<(f32, f32)> {
    Ok(match call.attr_or("fused_activation_function", "NONE")? {
        "NONE" | "TANH" => UNBOUNDED,
        "RELU" => (0.0, f32::INFINITY),
        "RELU6" => (0.0, 6.0),
        "RELU_N1_TO_1" => (-1.0, 1.0),
        other => bail!("the activation {other} cannot be fused into this operator"),
    })
}

/// The fused activation of an operator that applies `TANH` too.
pub fn activation(call: &Call) -> Result<Activation> {
    if call.attr_or("fused_activation_function", "NONE")? == "TANH" {
        return Ok(Activation::Tanh);
    }
    let bounds = activation_bounds(call)?;
    Ok(if bounds == UNBOUNDED { Activation::Identity } else { Activation::Clamp(bounds.0, bounds.1) })
}

/// The attributes that hold the stride and the dilation of each spatial axis.
const STEP_KEYS: [[&str; 2]; 3] =
    [["stride_d", "dilation_d_factor"], ["stride_h", "dilation_h_factor"], ["stride_w", "dilation_w_factor"]];

/// How a window moves over the last `N` of depth, height and width.
pub fn steps<const N: usize>(call: &Call) -> Result<[Step; N]> {
    let padding = match call.attr("padding")? {
        "SAME" => Padding::Same,
        "VALID" => Padding::Valid,
        other => bail!("the padding {other} is neither SAME nor VALID"),
    };
    let mut steps = [Step { stride: 1, dilation: 1, padding }; N];
    for (step, [stride, dilation]) in steps.iter_mut().zip(&STEP_KEYS[3 - N..]) {
        step.stride = call.attr(stride)?;
        step.dilation = call.attr_or(dilation, 1)?;
    }
    Ok(steps)
}

/// The axis of `tensor` that the input at `index` names.
pub fn axis_input(call: &Call, index: usize, tensor: &Tensor) -> Result<usize> {
    array::axis(call.input(index)?.item()?, tensor.rank())
}

pub fn size_input(call: &Call, index: usize) -> Result<usize> {
    match call.input(index)?.sizes()?[..] {
        [size] => Ok(size),
        ref sizes => bail!("input {index} must be one number, but is {sizes:?}"),
    }
}

/// The type of an output that holds positions or sizes.
pub fn index_dtype(call: &Call, output: usize) -> DType {
    call.output_dtype(output).ok().filter(|dtype| dtype.is_integer()).unwrap_or(DType::I32)
}
