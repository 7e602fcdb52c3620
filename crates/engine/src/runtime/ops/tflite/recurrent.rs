//! Recurrent operators. Their states are variable tensors, which last from one run to the next.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};

use super::integer_lstm;
use super::operands::{activation, float_input, input_affine, is_quantized, nonempty_input, output_affine, real_input};
use super::weights::{dynamic_filter, fixed_point};
use crate::runtime::objects::Variable;
use crate::runtime::{Call, Op, OpTable, Outputs, StateKey, one};
use tensorscope_core::model::Content;
use tensorscope_core::tensor::{Constant, DType, Handle, Tensor};
use tensorscope_kernels::array;
use tensorscope_kernels::nn::{Filter, Layout, Requantizer};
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
    let (mut states, mut variables) = (Vec::new(), Vec::new());
    for &index in indices {
        let (operand, (variable, unfed)) = (call.input(index)?, variable(call, index)?.unzip());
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
    let (weights, range) =
        (call.input(index)?, Range::asymmetric_if(call.attr_or("asymmetric_quantize_inputs", false)?));
    if weights.rank() == 1 && call.attr_or("diagonal_recurrent_tensors", false)? {
        return Ok(Matrix::Diagonal(real_input(call, index)?));
    }
    if let Some(quantization) = call.input_quantization(index).filter(|_| is_quantized(call, index))
        && let Some(filter) = dynamic_filter(weights, quantization, Layout::OutputsFirst, range)?
    {
        return Ok(Matrix::Dynamic(filter));
    }
    Ok(Matrix::Float(Filter::new(&real_input(call, index)?, Layout::OutputsFirst)?))
}

fn optional_real(call: &Call, index: Option<usize>) -> Result<Option<Tensor>> {
    index.filter(|&index| nonempty_input(call, index).is_some()).map(|index| real_input(call, index)).transpose()
}

/// A gate with neither peephole nor normalization.
fn gate(call: &Call, [weights, recurrent, bias]: [usize; 3], auxiliary: Option<usize>) -> Result<Gate> {
    let auxiliary = auxiliary.filter(|&index| nonempty_input(call, index).is_some());
    let inputs = [weights].into_iter().chain(auxiliary).map(|index| matrix(call, index)).collect::<Result<_>>()?;
    Ok(Gate { inputs, recurrent: matrix(call, recurrent)?, peephole: None, norm: None, bias: real_input(call, bias)? })
}

/// `first` is the operand of the first weights, and `auxiliary` that of the first for an auxiliary input.
fn rnn_cell(call: &Call, first: usize, auxiliary: Option<usize>) -> Result<AnyCell> {
    Ok(Box::new(Rnn { gate: gate(call, [first, first + 1, first + 2], auxiliary)?, activation: activation(call)? }))
}

/// As `rnn_cell`. The bidirectional operator, which alone has auxiliary weights, has no normalization.
fn lstm_cell(call: &Call, first: usize, auxiliary: Option<usize>) -> Result<AnyCell> {
    let gate = |index: usize| -> Result<Gate> {
        let at = first + index;
        Ok(Gate {
            peephole: optional_real(call, slot::PEEPHOLES[index].map(|offset| first + offset))?,
            norm: optional_real(call, auxiliary.is_none().then_some(at + slot::NORM))?,
            ..gate(call, [at, at + slot::RECURRENT, at + slot::BIAS], auxiliary.map(|auxiliary| auxiliary + index))?
        })
    };
    let projection = nonempty_input(call, first + slot::PROJECTION).map(|_| {
        anyhow::Ok((matrix(call, first + slot::PROJECTION)?, optional_real(call, Some(first + slot::PROJECTION_BIAS))?))
    });
    Ok(Box::new(Lstm {
        input: nonempty_input(call, first).map(|_| gate(0)).transpose()?,
        forget: gate(1)?,
        candidate: gate(2)?,
        output: gate(3)?,
        projection: projection.transpose()?,
        activation: activation(call)?,
        cell_clip: call.attr_or("cell_clip", 0.0)?,
        projection_clip: call.attr_or("proj_clip", 0.0)?,
    }))
}

fn rnn(call: &mut Call, time_axis: usize) -> Result<Outputs> {
    let (cell, input) = (prepared(call, &[STATE], &|call| rnn_cell(call, 1, None))?, float_input(call, 0)?);
    one(run(call, &**cell, &[input], &[STATE], Time { axis: time_axis, backwards: false })?)
}

fn lstm(call: &mut Call, time_axis: usize) -> Result<Outputs> {
    let (input, states) = (call.input(0)?, [1 + slot::OUTPUT_STATE, 1 + slot::CELL_STATE]);
    let cell = prepared(call, &states, &|call| match input.dtype().is_float() {
        true => lstm_cell(call, 1, None),
        false => Ok(Box::new(integer_lstm::cell(call)?)),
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
    let (input, time_axis) = (float_input(call, 0)?, time_axis(call)?);
    input.dims::<3>()?;
    let inputs = match (nonempty_input(call, auxiliary), nonempty_input(call, weights)) {
        (Some(auxiliary), Some(_)) => [vec![input, auxiliary], vec![input, auxiliary]],
        (auxiliary, _) => [vec![input], vec![auxiliary.unwrap_or(input)]],
    };
    let forward = run(call, &*cells[0], &inputs[0], states[0], Time { axis: time_axis, backwards: false })?;
    let backward = run(call, &*cells[1], &inputs[1], states[1], Time { axis: time_axis, backwards: true })?;
    match call.attr_or("merge_outputs", false)? {
        true => one(array::concat(&[&forward, &backward], 2)?),
        false => Ok([forward, backward].into_iter().collect()),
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
    let (input, rank) = (call.input(0)?, call.attr::<usize>("rank")?);
    let svdf = prepared(call, &[STATE], &|call| {
        if input.dtype().is_float() {
            let (time, bias) = (real_input(call, 2)?, optional_real(call, Some(3))?);
            return Ok(Svdf::Float { features: matrix(call, 1)?, time, bias, activation: activation(call)? });
        }
        let (from, memory, to) = (input_affine(call, 0)?, input_affine(call, STATE)?, output_affine(call)?);
        ensure!(memory.zero_point == 0, "the state's zero point must be 0");
        // LiteRT asks for RELU here, and leaves it to the output's range.
        let activation = call.attr_or("fused_activation_function", "NONE")?;
        ensure!(matches!(activation, "NONE" | "RELU"), "the activation {activation} has no quantized form");
        let features = Filter::new(call.input(1)?, Layout::OutputsFirst)?;
        let requantizer = |channels: usize, bias: Option<&Tensor>, scale: f32, to: Affine| {
            let rescale = fixed_point([(scale / to.scale).into()]);
            Requantizer::new(channels, bias, rescale, to.zero_point, to.range(), to.dtype).map(Box::new)
        };
        let filters = features.outputs();
        Ok(Svdf::Integer {
            to_memory: requantizer(filters, None, from.scale * input_affine(call, 1)?.scale, memory)?,
            to_output: requantizer(
                filters / rank.max(1),
                nonempty_input(call, 3),
                memory.scale * input_affine(call, 2)?.scale,
                to,
            )?,
            features,
            zero_point: from.zero_point,
            time: call.input(2)?.clone(),
        })
    })?;
    one(with_states(call, &[STATE], &|states| svdf.step(input, &mut states[0], rank))?)
}
