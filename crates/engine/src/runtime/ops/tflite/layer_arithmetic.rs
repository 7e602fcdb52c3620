//! How each kind of layer rounds, which differs between LiteRT's implementations and between its types.

use anyhow::Result;

use super::backend::{choose, fits_xnnpack, is_stored, only_clamps};
use super::operands::nonempty_input;
use crate::runtime::{Call, KernelSet};
use tensorscope_core::tensor::{DType, Granularity};
use tensorscope_kernels::nn::{Rounding, VectorLoop};
use tensorscope_kernels::quantized::{Backend, Range};

/// The operand that holds the weights, in every kind of layer.
pub const WEIGHTS: usize = 1;

#[derive(Clone, Copy)]
pub struct Arithmetic {
    pub backend: Backend,
    /// For a fully quantized layer.
    pub rounding: Rounding,
    /// For a dynamic-range layer.
    pub range: Range,
}

/// What the built-in kernels do.
struct BuiltIn {
    reference: Rounding,
    optimized: Rounding,
    range: Range,
}

impl BuiltIn {
    fn unless(self, call: &Call, xnnpack_takes_it: bool) -> Arithmetic {
        let backend = choose(call, xnnpack_takes_it);
        match backend {
            Backend::Reference => Arithmetic { backend, rounding: self.reference, range: self.range },
            Backend::Optimized => Arithmetic { backend, rounding: self.optimized, range: self.range },
            Backend::Xnnpack => Arithmetic { backend, rounding: Rounding::Single, range: Range::Xnnpack },
        }
    }

    /// For a convolution. The sums of 16-bit values have 64 bits, unless the bias has 32.
    fn fixed_point(call: &Call, [input, bias]: [usize; 2], optimized: Rounding, range: Range) -> Result<BuiltIn> {
        if call.input(input)?.dtype().size() > 1 && bias_type(call, bias) != Some(DType::I32) {
            return Ok(BuiltIn { reference: Rounding::FixedPointWide, optimized: Rounding::FixedPointWide, range });
        }
        Ok(BuiltIn { reference: Rounding::FixedPoint, optimized, range })
    }
}

/// The options can state it even where there is no bias.
fn bias_type(call: &Call, bias: usize) -> Option<DType> {
    match nonempty_input(call, bias) {
        Some(bias) => Some(bias.dtype()),
        None => call.node.attrs.get("quantized_bias_type")?.as_dtype(),
    }
}

fn range_from_options(call: &Call) -> Result<Range> {
    Ok(Range::asymmetric_if(call.attr_or("asymmetric_quantize_inputs", false)?))
}

/// Whether the weights are floats, or have scales and zero points that XNNPACK accepts.
fn has_plain_weights(call: &Call) -> Result<bool> {
    let dtype = call.input(WEIGHTS)?.dtype();
    let Some(quantization) = call.input_quantization(WEIGHTS) else { return Ok(dtype == DType::F32) };
    let scales = &quantization.scales;
    let has_usable_scales = (0..scales.len()).all(|index| scales.at(index) >= f32::MIN_POSITIVE.into());
    Ok(has_usable_scales && (dtype == DType::U8 || quantization.zero_points.iter().all(|&zero_point| zero_point == 0)))
}

/// What XNNPACK asks of every layer with stored weights.
fn is_plain_layer(call: &Call, [input, bias]: [usize; 2]) -> Result<bool> {
    let has_plain_bias = call.optional_input(bias).is_none_or(|values| {
        is_stored(call, bias) && (values.dtype().is_float() || call.input_quantization(bias).is_some())
    });
    Ok(fits_xnnpack(call, input)
        && only_clamps(call)
        && is_stored(call, WEIGHTS)
        && has_plain_bias
        && has_plain_weights(call)?)
}

/// Whether the weights have the input's type, or are `i8` under floats.
fn has_usual_types(call: &Call, input: usize) -> Result<bool> {
    let types = (call.input(input)?.dtype(), call.input(WEIGHTS)?.dtype());
    Ok(types.0 == types.1 || types == (DType::F32, DType::I8))
}

pub fn convolution(call: &Call) -> Result<Arithmetic> {
    let [input, weights] = call.inputs()?;
    let is_grouped = input.shape().last() != weights.shape().last();
    let scales = call.input_quantization(WEIGHTS).map_or(&[][..], |quantization| &quantization.scales);
    // These two kinds go to another dynamic-range kernel than the rest.
    let range = Range::asymmetric_if(is_grouped || scales.iter().any(|&scale| scale != scales[0]));
    // There is no optimized kernel for groups.
    let optimized = if is_grouped { Rounding::FixedPoint } else { Rounding::FixedPointUpward(VectorLoop::All) };
    let is_taken = is_plain_layer(call, [0, 2])? && has_usual_types(call, 0)? && call.optional_input(2).is_some();
    Ok(BuiltIn::fixed_point(call, [0, 2], optimized, range)?.unless(call, is_taken))
}

/// XNNPACK runs a pointwise convolution as a fully connected layer. In a dynamic-range one, each pixel then gets a
/// range of its own.
pub fn rounds_each_pixel(call: &Call) -> Result<bool> {
    let [input, weights] = call.inputs()?;
    let (&[_, 1, 1, inputs], DType::F32, DType::I8) = (weights.shape(), input.dtype(), weights.dtype()) else {
        return Ok(false);
    };
    let has_no_stride = call.attr::<usize>("stride_h")? == 1 && call.attr::<usize>("stride_w")? == 1;
    Ok(has_no_stride && input.shape().last() == Some(&inputs) && convolution(call)?.backend == Backend::Xnnpack)
}

pub fn depthwise(call: &Call) -> Result<Arithmetic> {
    let [input, weights] = call.inputs()?;
    let optimized = match input.dtype() {
        DType::I8 => Rounding::FixedPointUpward(VectorLoop::Channels(8)),
        _ => Rounding::FixedPoint,
    };
    let multiplier = usize::try_from(call.attr_or("depth_multiplier", 1i64)?).unwrap_or(0);
    let is_taken = is_plain_layer(call, [0, 2])?
        && input.dtype() == weights.dtype()
        && call.optional_input(2).is_some()
        && weights.shape().last().is_some_and(|outputs| outputs.is_multiple_of(multiplier));
    Ok(BuiltIn::fixed_point(call, [0, 2], optimized, Range::Asymmetric)?.unless(call, is_taken))
}

pub fn transposed(call: &Call) -> Result<Arithmetic> {
    let [_, height, width, _] = call.input(WEIGHTS)?.dims()?;
    let vector_loop =
        if call.input(2)?.dtype() == DType::U8 { VectorLoop::Elements(16) } else { VectorLoop::Channels(8) };
    let leaves_gaps = call.attr::<usize>("stride_h")? > height || call.attr::<usize>("stride_w")? > width;
    let is_taken = is_plain_layer(call, [2, 3])?
        && has_usual_types(call, 2)?
        && is_stored(call, 0)
        && !(leaves_gaps && call.attr::<&str>("padding")? == "SAME");
    let built_in = BuiltIn::fixed_point(call, [2, 3], Rounding::FixedPointUpward(vector_loop), Range::Asymmetric)?;
    Ok(built_in.unless(call, is_taken))
}

/// XNNPACK has no 3-D convolutions, and they have no quantized form.
pub fn volumetric(call: &Call) -> Result<Arithmetic> {
    Ok(Arithmetic { backend: choose(call, false), rounding: Rounding::FixedPoint, range: Range::Asymmetric })
}

pub fn fully_connected(call: &Call) -> Result<Arithmetic> {
    let [input, weights] = call.inputs()?;
    let [outputs, depth] = weights.dims()?;
    let quantization = call.input_quantization(WEIGHTS);
    let block_len = match quantization.map(|quantization| &quantization.granularity) {
        Some(Granularity::Blocks(sizes)) => sizes.last().copied(),
        _ => None,
    };
    let has_known_weights = match (weights.dtype(), block_len) {
        (DType::I4, Some(block_len)) => input.dtype() == DType::F32 && block_len.is_multiple_of(32),
        (_, Some(_)) => false,
        (DType::I4, None) => depth.is_multiple_of(2),
        (DType::I2, None) => depth.is_multiple_of(4) && quantization.is_some_and(|by| by.scales.len() == outputs),
        _ => has_usual_types(call, 0)?,
    };
    // Float weights need not be stored.
    let is_taken =
        weights.dtype() == DType::F32 && only_clamps(call) || has_known_weights && is_plain_layer(call, [0, 2])?;

    // LiteRT's optimized kernel for stored 4-bit weights ignores the option that asks for an asymmetric range.
    let fills_tiles = outputs >= 4 && depth >= 32 && depth.is_multiple_of(2);
    let takes_4_bit_kernel =
        call.kernels() == KernelSet::Default && weights.dtype() == DType::I4 && is_stored(call, WEIGHTS) && fills_tiles;
    let range = match block_len {
        Some(_) => Range::Asymmetric,
        None if takes_4_bit_kernel => Range::Symmetric,
        None => range_from_options(call)?,
    };
    let (reference, optimized) = if weights.dtype() == DType::I16 {
        (Rounding::FixedPointWide, Rounding::FixedPointWide)
    } else if input.dtype() == DType::I16 && bias_type(call, 2) == Some(DType::I64) {
        (Rounding::Double, Rounding::Double)
    } else {
        (Rounding::Double, Rounding::FixedPointUpward(VectorLoop::All))
    };
    Ok(BuiltIn { reference, optimized, range }.unless(call, is_taken))
}

pub fn batch_matmul(call: &Call) -> Result<Arithmetic> {
    let rounding = if call.input(0)?.dtype().size() > 1 { Rounding::FixedPointWide } else { Rounding::FixedPoint };
    let is_taken = fits_xnnpack(call, 0) && has_usual_types(call, 0)? && has_plain_weights(call)?;
    Ok(BuiltIn { reference: rounding, optimized: rounding, range: range_from_options(call)? }.unless(call, is_taken))
}
