//! Custom operators that are common enough to count as part of the vocabulary.

use anyhow::{Context, Result, bail};

use super::operands::{float_input, is_quantized};
use crate::runtime::{Call, Op, OpTable, Outputs, one, ops};
use tensorscope_core::model::Operator;
use tensorscope_kernels::nn::{self, Epilogue, Filter, Layout, Operation, Padding, Step};

pub const OPS: OpTable = &[
    Op::new("AudioSpectrogram", |call| as_tensorflow(call, "AudioSpectrogram")),
    Op::new("AveragePool3D", |call| as_tensorflow(call, "AvgPool3D")),
    Op::new("Convolution2DTransposeBias", transposed_convolution),
    Op::new("MaxPool3D", |call| as_tensorflow(call, "MaxPool3D")),
    Op::new("Mfcc", |call| as_tensorflow(call, "Mfcc")),
    Op::new("aeq.hadamard_rotation", hadamard_rotation),
];

/// For an operator that has the operands and attributes of TensorFlow's.
fn as_tensorflow(call: &mut Call, name: &str) -> Result<Outputs> {
    match ops::find(&Operator::tensorflow(name)).and_then(Op::adapter) {
        Some(adapter) if !is_quantized(call, 0) => adapter(call),
        _ => bail!("only the float form of this operator is supported"),
    }
}

/// ai-edge-quantizer's. Its options also list signs, which it sets to 1 and LiteRT does not read.
fn hadamard_rotation(call: &mut Call) -> Result<Outputs> {
    one(nn::hadamard(float_input(call, 0)?, call.attr("hadamard_size")?)?)
}

/// MediaPipe's upsampling layer. Its options are a C structure of three integers.
fn transposed_convolution(call: &mut Call) -> Result<Outputs> {
    const SAME: usize = 1;
    let options = call.attr::<&[u8]>("custom_options")?.as_chunks().0.first_chunk::<3>();
    let options = options.context("the options are too short")?;
    let [padding, stride_w, stride_h] = options.map(|word| u32::from_le_bytes(word) as usize);
    let input = float_input(call, 0)?;
    let weights = float_input(call, 1)?;
    let lengths = input.dims::<4>()?;
    let sizes = weights.dims::<4>()?;
    let (rows, height) =
        spread(lengths[1], sizes[1], stride_h, padding == SAME).context("the stride does not fit the height")?;
    let (columns, width) =
        spread(lengths[2], sizes[2], stride_w, padding == SAME).context("the stride does not fit the width")?;
    let filter = call.prepared(&[1], |_| Filter::new(weights, Layout::OutputsFirst))?;
    let epilogue = Epilogue { bias: Some(call.input(2)?), ..Epilogue::NONE };
    one(filter.apply(input, Operation::Transposed(&[rows, columns], &[height, width]), &epilogue)?)
}

/// The step of a window of `size` along an axis of `length`, and the length of the result.
fn spread(length: usize, size: usize, stride: usize, is_padded: bool) -> Option<(Step, usize)> {
    let last = length.checked_sub(1)?;
    let overhang = size.saturating_sub(last.checked_rem(stride)? + 1);
    let cut = if is_padded { overhang } else { 0 };
    let step = Step { stride, dilation: 1, padding: Padding::Explicit((cut / 2) as i64, cut.div_ceil(2) as i64) };
    Some((step, last.checked_mul(stride)?.checked_add(size - cut)?))
}
