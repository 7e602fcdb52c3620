//! Derives the factors of a fully quantized LSTM from the scales of its operands and intermediates.

use anyhow::{Context, Result, bail, ensure};

use super::operands::{input_affine, nonempty_input};
use super::recurrent::slot;
use crate::runtime::Call;
use tensorscope_core::model::Attr;
use tensorscope_core::tensor::DType;
use tensorscope_kernels::nn::{Filter, Layout};
use tensorscope_kernels::quantized::{Affine, Multiplier};
use tensorscope_kernels::recurrent::{IntegerGate, IntegerLstm, IntegerMatrix, IntegerNorm};

/// The dialect's attributes for what a flatbuffer lists as intermediates.
const INTERMEDIATES: [&str; 5] = [
    "input_to_input_intermediate",
    "input_to_forget_intermediate",
    "input_to_cell_intermediate",
    "input_to_output_intermediate",
    "effective_hidden_scale_intermediate",
];
/// The intermediate that follows the four gates'.
const HIDDEN: usize = 4;
/// The operand that holds the first weights.
const FIRST: usize = 1;
/// The scale of a gate's sum, unless it is normalized.
const GATE_SCALE: f32 = 1.0 / 4096.0;

fn intermediate(call: &Call, index: usize) -> Result<Affine> {
    let listed = call.optional_attr::<&[Attr]>("intermediates")?;
    ensure!(
        listed.is_none_or(|listed| listed.len() == INTERMEDIATES.len()),
        "an LSTM with 8-bit gates is not supported"
    );
    let quantization = match listed.map(|listed| &listed[index]).or(call.node.attrs.get(INTERMEDIATES[index])) {
        Some(Attr::Type(ty)) => ty.quantization.as_deref(),
        _ => None,
    };
    Affine::of(quantization.with_context(|| format!("intermediate {index} has no scale"))?, DType::I16)
}

fn integers(call: &Call, index: usize) -> Result<Vec<i32>> {
    let Some(input) = nonempty_input(call, index) else { return Ok(Vec::new()) };
    Ok(input.integers()?.iter().map(|&value| value as i32).collect())
}

fn matrix(call: &Call, index: usize, input: Affine, output_scale: f32, bias: Vec<i32>) -> Result<IntegerMatrix> {
    let factor = Multiplier::new(input_affine(call, index)?.scale * input.scale / output_scale);
    let filter = Filter::new(call.input(index)?, Layout::OutputsFirst)?;
    Ok(IntegerMatrix { filter, input_zero_point: input.zero_point, bias, factor })
}

/// The scales that all gates share.
struct Scales {
    input: Affine,
    output: Affine,
    /// The logarithm of the cell's.
    cell_exponent: i32,
}

fn gate(call: &Call, scales: &Scales, index: usize) -> Result<IntegerGate> {
    let at = FIRST + index;
    let mut bias = integers(call, at + slot::BIAS)?;
    let mut norm = None;
    let mut scale = GATE_SCALE;
    if nonempty_input(call, at + slot::NORM).is_some() {
        // The bias then comes after the normalization.
        norm = Some(IntegerNorm {
            gains: integers(call, at + slot::NORM)?,
            scale: input_affine(call, at + slot::NORM)?.scale,
            bias: std::mem::take(&mut bias),
        });
        scale = intermediate(call, index)?.scale;
    }
    let mut peephole = None;
    if let Some(offset) = slot::PEEPHOLES[index]
        && nonempty_input(call, FIRST + offset).is_some()
    {
        let factor = 2f32.powi(scales.cell_exponent) * input_affine(call, FIRST + offset)?.scale / scale;
        peephole = Some((integers(call, FIRST + offset)?, Multiplier::new(factor)));
    }
    Ok(IntegerGate {
        input: matrix(call, at, scales.input, scale, bias)?,
        recurrent: matrix(call, at + slot::RECURRENT, scales.output, scale, Vec::new())?,
        peephole,
        norm,
    })
}

/// The limit in the attribute `key`, in steps of `scale`. Zero is none.
fn clip(call: &Call, key: &str, scale: f32, greatest: f32) -> Result<Option<i32>> {
    let limit = (call.attr_or(key, 0f32)? / scale).min(greatest) as i32;
    Ok((limit > 0).then_some(limit))
}

/// As in LiteRT, the activation is `TANH` whatever the options say.
pub fn cell(call: &Call) -> Result<IntegerLstm> {
    let input = input_affine(call, 0)?;
    let mut hidden = intermediate(call, HIDDEN)?;
    let output = input_affine(call, FIRST + slot::OUTPUT_STATE)?;
    let cell = input_affine(call, FIRST + slot::CELL_STATE)?;
    let types = [input.dtype, output.dtype, cell.dtype];
    ensure!(types == [DType::I8, DType::I8, DType::I16], "expected an i8 input and output with an i16 cell");
    let Some(cell_exponent @ -15..=-9) = cell.exponent() else {
        bail!("the cell's scale {} must be a power of two from 2^-15 to 2^-9", cell.scale);
    };
    let mut projection = None;
    if nonempty_input(call, FIRST + slot::PROJECTION).is_some() {
        // LiteRT negates this zero point on the way into a projection, which moves where the values saturate.
        hidden.zero_point = -hidden.zero_point;
        let bias = integers(call, FIRST + slot::PROJECTION_BIAS)?;
        projection = Some((matrix(call, FIRST + slot::PROJECTION, hidden, output.scale, bias)?, output.zero_point));
    }
    let scales = Scales { input, output, cell_exponent };
    let has_input_gate = nonempty_input(call, FIRST).is_some();
    Ok(IntegerLstm {
        input: if has_input_gate { Some(gate(call, &scales, 0)?) } else { None },
        forget: gate(call, &scales, 1)?,
        candidate: gate(call, &scales, 2)?,
        output: gate(call, &scales, 3)?,
        cell_bits: 15 + cell_exponent,
        cell_clip: clip(call, "cell_clip", cell.scale, i16::MAX.into())?,
        // The product of two gates has twice their fifteen fractional bits.
        hidden: (Multiplier::new((-30f32).exp2() / hidden.scale), hidden.zero_point),
        projection,
        projection_clip: clip(call, "proj_clip", output.scale, i8::MAX.into())?,
    })
}
