//! Recurrent operators. Their states are variable tensors, which last from one run to the next.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};

use super::integer_lstm;
use super::operands::{
    activation, float_input, input_affine, nonempty_input, output_affine, real_input, weights_quantization,
};
use super::weights::dynamic_filter;
use crate::runtime::objects::Variable;
use crate::runtime::{Call, Op, OpTable, Outputs, StateKey, one};
use tensorscope_core::model::Content;
use tensorscope_core::tensor::{Constant, DType, Handle, Tensor};
use tensorscope_kernels::array;
use tensorscope_kernels::nn::{Filter, Layout, Requantizer, Rescale, Rounding};
use tensorscope_kernels::quantized::{Affine, Range};
use tensorscope_kernels::recurrent::{self, Cell, Gate, Lstm, Matrix, Rnn, Svdf, Time, unroll};

pub const OPS: OpTable = &[
    Op::new("BIDIRECTIONAL_SEQUENCE_LSTM", bidirectional_lstm),
    Op::new("BIDIRECTIONAL_SEQUENCE_RNN", bidirectional_rnn),
    Op::new("LSTM", |call| if call.input_count() == BASIC_LSTM_INPUTS { basic_lstm(call) } else { lstm(call, 0) }),
    Op::new("RNN", |call| rnn(call, 0)),
    Op::new("SVDF", svdf),
    Op::new("UNIDIRECTIONAL_SEQUENCE_LSTM", |call| lstm(call, time_axis(call)?)),
    Op::new("UNIDIRECTIONAL_SEQUENCE_RNN", |call| rnn(call, time_axis(call)?)),
];

/// Where an LSTM's operands lie, counted from its first weights. Gates come as input, forget, candidate and output.
pub mod slot {
    pub const RECURRENT: usize = 4;
    /// The candidate has none.
    pub const PEEPHOLES: [Option<usize>; 4] = [Some(8), Some(9), None, Some(10)];
    pub const BIAS: usize = 11;
    pub const PROJECTION: usize = 15;
    pub const PROJECTION_BIAS: usize = 16;
    pub const OUTPUT_STATE: usize = 17;
    pub const CELL_STATE: usize = 18;
    pub const NORM: usize = 19;
}

const BASIC_LSTM_INPUTS: usize = 5;
/// The operand that holds the state of an RNN or an SVDF.
const STATE: usize = 4;

type AnyCell = Box<dyn Cell + Send + Sync>;

fn time_axis(call: &Call) -> Result<usize> {
    Ok(usize::from(!call.attr_or("time_major", false)?))
}

/// If the input at `index` is a variable tensor: the variable, and the operand that it gives when it is not fed.
fn variable(call: &mut Call, index: usize) -> Result<Option<(Handle, Tensor)>> {
    let Some(id) = call.operands.get(index).and_then(|operand| Some(operand.as_ref()?.value)) else { return Ok(None) };
    let value = &call.model[id];
    let (key, stored, initial) = match &value.content {
        Content::Variable(initial) => (StateKey::Value(id), initial, initial.clone()),
        // In the dialect a constant operation only stands in for the variable. Its value means nothing, and two
        // states may share it.
        Content::Constant(filler) if value.producer().is_some() => {
            let zero = if filler.dtype() == DType::I8 { input_affine(call, index)?.zero_point } else { 0 };
            let key = StateKey::Shared("cell state".into(), format!("{}:{index}", call.id.index()).into());
            (key, filler, Constant::splat(Tensor::scalar(zero).cast(filler.dtype())?, filler.shape()))
        }
        _ => return Ok(None),
    };
    Ok(Some((Variable::shared(call.state(), key, &value.name, Some(&initial))?, stored.load()?)))
}

/// Runs `work` on the states at the inputs `indices`, and keeps what it leaves in those that are variables.
fn with_states<T>(call: &mut Call, indices: &[usize], work: &dyn Fn(&mut [Tensor]) -> Result<T>) -> Result<T> {
    let mut states = Vec::new();
    let mut variables = Vec::new();
    for &index in indices {
        let operand = call.input(index)?;
        let (variable, unfed) = variable(call, index)?.unzip();
        states.push(match variable.as_ref().and_then(Handle::get::<Variable>) {
            Some(kept) if unfed.as_ref() == Some(operand) => kept.read()?,
            _ => operand.clone(),
        });
        variables.push((variable, operand.shape()));
    }
    let result = work(&mut states)?;
    for ((variable, shape), state) in variables.iter().zip(states) {
        if let Some(variable) = variable.as_ref().and_then(Handle::get::<Variable>) {
            variable.assign(state.reshaped(shape).unwrap_or(state));
        }
    }
    Ok(result)
}

/// Takes one step if the inputs are matrices, and else runs along their time axis.
fn run(call: &mut Call, cell: &dyn Cell, inputs: &[&Tensor], states: &[usize], time: Time) -> Result<Tensor> {
    with_states(call, states, &|states| {
        let rank = inputs[0].rank();
        ensure!(rank == 2 || rank == 3, "expected an input of rank 2 or 3, got {}", inputs[0].summary());
        let batch = inputs[0].shape()[if rank == 2 { 0 } else { 1 - time.axis }];
        for state in states.iter_mut() {
            *state = array::reshape(state, &[batch as i64, -1]).context("the state does not fit the batch")?;
        }
        if rank == 3 {
            return unroll(cell, inputs, states, time);
        }
        cell.step(&[inputs[0].clone()], states)?;
        Ok(states[0].clone())
    })
}

/// What `make` derives from every input but the sequences and the states.
fn prepared<T: Send + Sync + 'static>(
    call: &mut Call,
    varying: &[usize],
    make: &dyn Fn(&Call) -> Result<T>,
) -> Result<Arc<T>> {
    let weights: Vec<usize> = (1..call.input_count()).filter(|index| !varying.contains(index)).collect();
    call.prepared(&weights, |call| make(call))
}

fn matrix(call: &Call, index: usize) -> Result<Matrix> {
    let weights = call.input(index)?;
    let range = Range::asymmetric_if(call.attr_or("asymmetric_quantize_inputs", false)?);
    if weights.rank() == 1 && call.attr_or("diagonal_recurrent_tensors", false)? {
        return Ok(Matrix::Diagonal(real_input(call, index)?));
    }
    if let Some(quantization) = weights_quantization(call, index)
        && let Some(filter) = dynamic_filter(weights, quantization, 0, Layout::OutputsFirst, range)?
    {
        return Ok(Matrix::Dynamic(filter));
    }
    Ok(Matrix::Float(Filter::new(&real_input(call, index)?, Layout::OutputsFirst)?))
}

/// The operand's index, unless it is left out.
fn given(call: &Call, index: Option<usize>) -> Option<usize> {
    index.filter(|&index| nonempty_input(call, index).is_some())
}

fn optional_real(call: &Call, index: Option<usize>) -> Result<Option<Tensor>> {
    given(call, index).map(|index| real_input(call, index)).transpose()
}

/// A gate with neither peephole nor normalization.
fn gate(call: &Call, [weights, recurrent, bias]: [usize; 3], auxiliary: Option<usize>) -> Result<Gate> {
    let mut inputs = vec![matrix(call, weights)?];
    if let Some(auxiliary) = given(call, auxiliary) {
        inputs.push(matrix(call, auxiliary)?);
    }
    Ok(Gate { inputs, recurrent: matrix(call, recurrent)?, peephole: None, norm: None, bias: real_input(call, bias)? })
}

/// `first` is the operand of the first weights, and `auxiliary` that of the first for an auxiliary input.
fn rnn_cell(call: &Call, first: usize, auxiliary: Option<usize>) -> Result<AnyCell> {
    Ok(Box::new(Rnn { gate: gate(call, [first, first + 1, first + 2], auxiliary)?, activation: activation(call)? }))
}

/// The gate at `index` of an LSTM. The bidirectional operator, which alone has auxiliary weights, has no normalization.
fn lstm_gate(call: &Call, first: usize, auxiliary: Option<usize>, index: usize) -> Result<Gate> {
    let at = first + index;
    Ok(Gate {
        peephole: optional_real(call, slot::PEEPHOLES[index].map(|offset| first + offset))?,
        norm: optional_real(call, auxiliary.is_none().then_some(at + slot::NORM))?,
        ..gate(call, [at, at + slot::RECURRENT, at + slot::BIAS], auxiliary.map(|auxiliary| auxiliary + index))?
    })
}

/// As `rnn_cell`.
fn lstm_cell(call: &Call, first: usize, auxiliary: Option<usize>) -> Result<AnyCell> {
    let projection = match given(call, Some(first + slot::PROJECTION)) {
        Some(index) => Some((matrix(call, index)?, optional_real(call, Some(first + slot::PROJECTION_BIAS))?)),
        None => None,
    };
    let has_input_gate = nonempty_input(call, first).is_some();
    Ok(Box::new(Lstm {
        input: if has_input_gate { Some(lstm_gate(call, first, auxiliary, 0)?) } else { None },
        forget: lstm_gate(call, first, auxiliary, 1)?,
        candidate: lstm_gate(call, first, auxiliary, 2)?,
        output: lstm_gate(call, first, auxiliary, 3)?,
        projection,
        activation: activation(call)?,
        cell_clip: call.attr_or("cell_clip", 0.0)?,
        projection_clip: call.attr_or("proj_clip", 0.0)?,
    }))
}

fn rnn(call: &mut Call, time_axis: usize) -> Result<Outputs> {
    let cell = prepared(call, &[STATE], &|call| rnn_cell(call, 1, None))?;
    let input = float_input(call, 0)?;
    one(run(call, &**cell, &[input], &[STATE], Time { axis: time_axis, backwards: false })?)
}

fn lstm(call: &mut Call, time_axis: usize) -> Result<Outputs> {
    let input = call.input(0)?;
    let states = [1 + slot::OUTPUT_STATE, 1 + slot::CELL_STATE];
    let cell = prepared(call, &states, &|call| {
        if input.dtype().is_float() { lstm_cell(call, 1, None) } else { Ok(Box::new(integer_lstm::cell(call)?)) }
    })?;
    one(run(call, &**cell, &[input], &states, Time { axis: time_axis, backwards: false })?)
}

/// An auxiliary input goes to both directions if there are weights for it, and else replaces the backward input.
fn bidirectional(
    call: &mut Call,
    cells: &[AnyCell; 2],
    states: [&[usize]; 2],
    [auxiliary, weights]: [usize; 2],
) -> Result<Outputs> {
    let input = float_input(call, 0)?;
    let time_axis = time_axis(call)?;
    input.dims::<3>()?;
    let inputs = match (nonempty_input(call, auxiliary), nonempty_input(call, weights)) {
        (Some(auxiliary), Some(_)) => [vec![input, auxiliary], vec![input, auxiliary]],
        (auxiliary, _) => [vec![input], vec![auxiliary.unwrap_or(input)]],
    };
    let forward = run(call, &*cells[0], &inputs[0], states[0], Time { axis: time_axis, backwards: false })?;
    let backward = run(call, &*cells[1], &inputs[1], states[1], Time { axis: time_axis, backwards: true })?;
    if call.attr_or("merge_outputs", false)? {
        one(array::concat(&[&forward, &backward], 2)?)
    } else {
        Ok([forward, backward].into_iter().collect())
    }
}

/// The operands: the input, each direction's weights with its state (1 to 4, 5 to 8), the auxiliary input (9), and
/// each direction's weights for that.
fn bidirectional_rnn(call: &mut Call) -> Result<Outputs> {
    let cells = prepared(call, &[4, 8, 9], &|call| Ok([rnn_cell(call, 1, Some(10))?, rnn_cell(call, 5, Some(11))?]))?;
    bidirectional(call, &cells, [&[4], &[8]], [9, 10])
}

/// The operands: the input, each direction's weights (from 1 and 18), their states (35 to 38), the auxiliary input
/// (39), and each direction's weights for that (from 40 and 44), of which the input gate's may be absent.
fn bidirectional_lstm(call: &mut Call) -> Result<Outputs> {
    let make = |call: &Call| Ok([lstm_cell(call, 1, Some(40))?, lstm_cell(call, 18, Some(44))?]);
    let cells = prepared(call, &[35, 36, 37, 38, 39], &make)?;
    bidirectional(call, &cells, [&[35, 36], &[37, 38]], [39, 41])
}

/// The operands are the input, the last output, the weights, the bias and the last cell.
fn basic_lstm(call: &mut Call) -> Result<Outputs> {
    let weights = call.prepared(&[2], |call| Filter::new(float_input(call, 2)?, Layout::OutputsFirst))?;
    let clips: [f32; 2] = [call.attr_or("cell_clip", 0.0)?, call.attr_or("proj_clip", 0.0)?];
    let is_plain = clips == [0.0; 2] && call.attr_or("fused_activation_function", "TANH")? == "TANH";
    ensure!(is_plain, "the basic LSTM has neither clipping nor another activation than TANH");
    let [_, output, _, bias, cell] = call.inputs()?;
    let input = float_input(call, 0)?;
    let step = |output: &Tensor, cell: &Tensor| recurrent::basic_lstm([input, output, cell], &weights, bias);
    // The states are ordinary operands here, so a constant means what it says.
    let is_variable = |index: usize| {
        call.operands[index]
            .as_ref()
            .is_some_and(|state| matches!(call.model[state.value].content, Content::Variable(_)))
    };
    if !(is_variable(1) && is_variable(4)) {
        return Ok(Outputs::from_iter(step(output, cell)?));
    }
    with_states(call, &[1, 4], &|states| {
        let results = step(&states[0], &states[1])?;
        states.clone_from_slice(&results[..2]);
        Ok(Outputs::from_iter(results))
    })
}

/// The operands are the input, the weights over features and over time, the bias and the state.
fn svdf(call: &mut Call) -> Result<Outputs> {
    let input = call.input(0)?;
    let rank = call.attr::<usize>("rank")?;
    let svdf = prepared(call, &[STATE], &|call| {
        if input.dtype().is_float() { float_svdf(call) } else { integer_svdf(call, rank) }
    })?;
    one(with_states(call, &[STATE], &|states| svdf.step(input, &mut states[0], rank))?)
}

fn float_svdf(call: &Call) -> Result<Svdf> {
    Ok(Svdf::Float {
        features: matrix(call, 1)?,
        time: real_input(call, 2)?,
        bias: optional_real(call, Some(3))?,
        activation: activation(call)?,
    })
}

fn integer_svdf(call: &Call, rank: usize) -> Result<Svdf> {
    let input = input_affine(call, 0)?;
    let memory = input_affine(call, STATE)?;
    ensure!(memory.zero_point == 0, "the state's zero point must be 0");
    // LiteRT asks for RELU here, and leaves it to the output's range.
    let activation = call.attr_or("fused_activation_function", "NONE")?;
    ensure!(matches!(activation, "NONE" | "RELU"), "the activation {activation} has no quantized form");
    let features = Filter::new(call.input(1)?, Layout::OutputsFirst)?;
    let filters = features.outputs();
    let feature_scale = input.scale * input_affine(call, 1)?.scale;
    let time_scale = memory.scale * input_affine(call, 2)?.scale;
    Ok(Svdf::Integer {
        to_memory: svdf_requantizer(filters, None, feature_scale, memory)?,
        to_output: svdf_requantizer(filters / rank.max(1), nonempty_input(call, 3), time_scale, output_affine(call)?)?,
        features,
        zero_point: input.zero_point,
        time: call.input(2)?.clone(),
    })
}

/// From sums of this `scale` to `to`.
fn svdf_requantizer(channels: usize, bias: Option<&Tensor>, scale: f32, to: Affine) -> Result<Box<Requantizer>> {
    let rescale = Rescale { factors: vec![(scale / to.scale).into()], rounding: Rounding::FixedPoint };
    Requantizer::new(channels, bias, rescale, to.zero_point, to.range(), to.dtype).map(Box::new)
}
