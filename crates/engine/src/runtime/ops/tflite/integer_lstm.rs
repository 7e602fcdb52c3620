//! Derives the factors of a fully quantized LSTM from the scales of its operands and intermediates.

use anyhow::{Context, Result, ensure};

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

/// As in LiteRT, the activation is `TANH` whatever the options say.
pub fn cell(call: &Call) -> Result<IntegerLstm> {
    let (input, mut hidden) = (input_affine(call, 0)?, intermediate(call, HIDDEN)?);
    // LiteRT negates this zero point on the way into a projection, which moves where the values saturate.
    if nonempty_input(call, FIRST + slot::PROJECTION).is_some() {
        hidden.zero_point = -hidden.zero_point;
    }
    let (output, cell) =
        (input_affine(call, FIRST + slot::OUTPUT_STATE)?, input_affine(call, FIRST + slot::CELL_STATE)?);
    let types = [input.dtype, output.dtype, cell.dtype];
    ensure!(types == [DType::I8, DType::I8, DType::I16], "expected an i8 input and output with an i16 cell");
    let exponent = cell.scale.log2().round();
    ensure!(
        (cell.scale.log2() - exponent).abs() < 1e-3 && (-15.0..=-9.0).contains(&exponent),
        "the cell's scale {} must be a power of two from 2^-15 to 2^-9",
        cell.scale
    );
    let gate = |index: usize| -> Result<IntegerGate> {
        let at = FIRST + index;
        let mut bias = integers(call, at + slot::BIAS)?;
        let (mut norm, mut scale) = (None, GATE_SCALE);
        if nonempty_input(call, at + slot::NORM).is_some() {
            let (gains, bias) = (integers(call, at + slot::NORM)?, std::mem::take(&mut bias));
            norm = Some(IntegerNorm { gains, scale: input_affine(call, at + slot::NORM)?.scale, bias });
            scale = intermediate(call, index)?.scale;
        }
        let peephole =
            slot::PEEPHOLES[index].map(|offset| FIRST + offset).filter(|&at| nonempty_input(call, at).is_some());
        let peephole = peephole.map(|at| -> Result<_> {
            Ok((integers(call, at)?, Multiplier::new(exponent.exp2() * input_affine(call, at)?.scale / scale)))
        });
        Ok(IntegerGate {
            input: matrix(call, at, input, scale, bias)?,
            recurrent: matrix(call, at + slot::RECURRENT, output, scale, Vec::new())?,
            peephole: peephole.transpose()?,
            norm,
        })
    };
    let clip = |key: &str, scale: f32, greatest: f32| -> Result<_> {
        Ok(Some((call.attr_or(key, 0f32)? / scale).min(greatest) as i32).filter(|&limit| limit > 0))
    };
    let projection = nonempty_input(call, FIRST + slot::PROJECTION).map(|_| {
        matrix(call, FIRST + slot::PROJECTION, hidden, output.scale, integers(call, FIRST + slot::PROJECTION_BIAS)?)
    });
    Ok(IntegerLstm {
        input: nonempty_input(call, FIRST).map(|_| gate(0)).transpose()?,
        forget: gate(1)?,
        candidate: gate(2)?,
        output: gate(3)?,
        cell_bits: 15 + exponent as i32,
        cell_clip: clip("cell_clip", cell.scale, i16::MAX.into())?,
        // The product of two gates has twice their fifteen fractional bits.
        hidden: (Multiplier::new((-30f32).exp2() / hidden.scale), hidden.zero_point),
        projection: projection.transpose()?.zip(Some(output.zero_point)),
        projection_clip: clip("proj_clip", output.scale, i8::MAX.into())?,
    })
}
