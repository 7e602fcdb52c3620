//! Which of LiteRT's implementations runs an operation.
//!
//! The default interpreter offers each operation to XNNPACK, and gives what that declines to the optimized kernels.
//! Only operators whose results depend on it need to ask.

use std::ops::RangeBounds;

use crate::runtime::{Call, KernelSet};
use tensorscope_core::model::Content;
use tensorscope_core::tensor::DType;
use tensorscope_kernels::quantized::Backend;

const XNNPACK_HIGHEST_RANK: usize = 6;

pub fn choose(call: &Call, xnnpack_takes_it: bool) -> Backend {
    match call.kernels() {
        KernelSet::Reference => Backend::Reference,
        KernelSet::Default if xnnpack_takes_it => Backend::Xnnpack,
        KernelSet::Default => Backend::Optimized,
    }
}

/// Whether XNNPACK can read the input at `index` and write the output: both of one type, floats or quantized bytes.
pub fn fits_xnnpack(call: &Call, index: usize) -> bool {
    let Some(input) = call.optional_input(index) else { return false };
    let is_known = match input.dtype() {
        DType::F32 | DType::F16 => true,
        DType::I8 | DType::U8 => call.input_quantization(index).is_some(),
        _ => false,
    };
    is_known && input.rank() <= XNNPACK_HIGHEST_RANK && call.output_dtype(0).unwrap_or(input.dtype()) == input.dtype()
}

/// Whether the file stores the input at `index`. XNNPACK also takes floats that are dequantized from what it stores.
pub fn is_stored(call: &Call, index: usize) -> bool {
    let Some(Some(operand)) = call.operands.get(index) else { return false };
    matches!(call.model[operand.value].content, Content::Constant(_))
        || operand.is_constant() && operand.tensor.dtype().is_float()
}

/// Whether the fused activation is a clamp, which is all that XNNPACK has.
pub fn only_clamps(call: &Call) -> bool {
    call.attr_or("fused_activation_function", "NONE").is_ok_and(|name| name != "TANH")
}

/// The product of the scales of these inputs over the output's, if they have scales.
pub fn scale_ratio(call: &Call, inputs: &[usize]) -> Option<f32> {
    let mut product = 1.0;
    for &index in inputs {
        product *= *call.input_quantization(index)?.scales.first()? as f32;
    }
    Some(product / *call.output_quantization(0)?.scales.first()? as f32)
}

/// XNNPACK's factors have few bits, so it declines those outside a range.
pub fn has_ratio_in(call: &Call, inputs: &[usize], range: impl RangeBounds<f32>) -> bool {
    scale_ratio(call, inputs).is_none_or(|ratio| range.contains(&ratio))
}

/// The built-in kernels clamp `f32` results to the finite numbers even without an activation, so none is infinite.
pub fn float_bounds(backend: Backend, dtype: DType, (low, high): (f32, f32)) -> (f32, f32) {
    if backend == Backend::Xnnpack || dtype != DType::F32 {
        (low, high)
    } else {
        (low.max(f32::MIN), high.min(f32::MAX))
    }
}
