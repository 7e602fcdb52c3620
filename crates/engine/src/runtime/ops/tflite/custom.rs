//! Custom operators that are common enough to count as part of the vocabulary.

use anyhow::{Context, Result, bail};

use super::operands::{float_input, is_quantized};
use crate::runtime::{Call, Op, OpTable, Outputs, one, ops};
use tensorscope_core::model::Operator;
use tensorscope_kernels::nn::{Epilogue, Filter, Layout, Operation, Padding, Step};

pub const OPS: OpTable = &[
    Op::new("AudioSpectrogram", |call| as_tensorflow(call, "AudioSpectrogram")),
    Op::new("AveragePool3D", |call| as_tensorflow(call, "AvgPool3D")),
    Op::new("Convolution2DTransposeBias", transposed_convolution),
    Op::new("MaxPool3D", |call| as_tensorflow(call, "MaxPool3D")),
    Op::new("Mfcc", |call| as_tensorflow(call, "Mfcc")),
];

/// For an operator that has the operands and attributes of TensorFlow's.
fn as_tensorflow(call: &mut Call, name: &str) -> Result<Outputs> {
    match ops::find(&Operator::tensorflow(name)).and_then(Op::adapter) {
        Some(adapter) if !is_quantized(call, 0) => adapter(call),
        _ => bail!("only the float form of this operator is supported"),
    }
}

/// MediaPipe's upsampling layer. Its options are a C structure of three integers.
fn transposed_convolution(call: &mut Call) -> Result<Outputs> {
    const SAME: usize = 1;
    let options = call.attr::<&[u8]>("custom_options")?.as_chunks().0.first_chunk::<3>();
    let options = options.context("the options are too short")?;
    let [padding, stride_w, stride_h] = options.map(|word| u32::from_le_bytes(word) as usize);
    let (input, weights) = (float_input(call, 0)?, float_input(call, 1)?);
    let (lengths, sizes) = (input.dims::<4>()?, weights.dims::<4>()?);
    // The step along an axis, and the length of the result.
    let along = |axis: usize, stride: usize| {
        let last = lengths[axis].checked_sub(1)?;
        let cut = sizes[axis].saturating_sub(last.checked_rem(stride)? + 1) * usize::from(padding == SAME);
        let step = Step { stride, dilation: 1, padding: Padding::Explicit((cut / 2) as i64, cut.div_ceil(2) as i64) };
        Some((step, last.checked_mul(stride)?.checked_add(sizes[axis] - cut)?))
    };
    let (rows, columns) = along(1, stride_h).zip(along(2, stride_w)).context("the strides do not fit the input")?;
    let filter = call.prepared(&[1], |_| Filter::new(weights, Layout::OutputsFirst))?;
    let epilogue = Epilogue { bias: Some(call.input(2)?), ..Epilogue::NONE };
    one(filter.apply(input, Operation::Transposed(&[rows.0, columns.0], &[rows.1, columns.1]), &epilogue)?)
}
