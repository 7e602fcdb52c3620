//! The fused LSTM and GRU cells.

use anyhow::{Result, ensure};
use smallvec::smallvec;

use crate::runtime::shape::{Inferred, Site};
use crate::runtime::{Call, Op, OpTable, Outputs};
use tensorscope_core::job::Job;
use tensorscope_core::tensor::Shape;
use tensorscope_core::tensor::Tensor;
use tensorscope_kernels::array;
use tensorscope_kernels::math::{Binary, Unary, binary, unary};
use tensorscope_kernels::nn::{Epilogue, Filter, Layout, Operation};

pub const OPS: OpTable = &[
    Op::new("LSTMBlockCell", |call| {
        let [input, cell, hidden] = call.inputs()?;
        Lstm::new(call, 3, false)?.step(input, cell, hidden)
    })
    .shape(|site| site.all(site.shape(1)?.clone())),
    Op::new("BlockLSTM", |call| sequence(call, false)).shape(block_lstm_shape),
    Op::new("BlockLSTMV2", |call| sequence(call, true)).shape(block_lstm_shape),
    Op::new("GRUBlockCell", gru).shape(|site| site.all(site.shape(1)?.clone())),
];

/// Where `Lstm::step` gives the cell and the output, and how many results it has.
const CELL: usize = 1;
const OUTPUT: usize = 6;
const LSTM_RESULTS: usize = 7;

fn dense(weights: &Filter, bias: &Tensor, input: &Tensor, hidden: &Tensor) -> Result<Tensor> {
    let epilogue = Epilogue { bias: Some(bias), ..Epilogue::NONE };
    weights.apply(&array::concat(&[input, hidden], 1)?, Operation::FullyConnected, &epilogue)
}

struct Lstm<'a> {
    weights: std::sync::Arc<Filter>,
    bias: &'a Tensor,
    /// Of the input, the forget and the output gate.
    peepholes: Option<[&'a Tensor; 3]>,
    forget_bias: f32,
    clip: f32,
    forget_gate_second: bool,
}

impl<'a> Lstm<'a> {
    /// The weights are the input at `first`; the peepholes and the bias follow.
    fn new(call: &mut Call<'a>, first: usize, version_two: bool) -> Result<Lstm<'a>> {
        let peepholes = [call.input(first + 1)?, call.input(first + 2)?, call.input(first + 3)?];
        Ok(Lstm {
            weights: call.prepared(&[first], |call| Filter::new(call.input(first)?, Layout::OutputsLast))?,
            bias: call.input(first + 4)?,
            peepholes: call.attr_or("use_peephole", false)?.then_some(peepholes),
            forget_bias: if version_two { 0.0 } else { call.attr_or("forget_bias", 1.0)? },
            clip: call.attr_or("cell_clip", if version_two { 0.0 } else { 3.0 })?,
            forget_gate_second: version_two,
        })
    }

    /// The input gate, the cell, the forget gate, the output gate, the candidate, the squashed cell and the output.
    fn step(&self, input: &Tensor, cell: &Tensor, hidden: &Tensor) -> Result<Outputs> {
        let gates = array::split_evenly(&dense(&self.weights, self.bias, input, hidden)?, 1, 4)?;
        let fits = cell.shape() == hidden.shape() && gates[0].shape() == cell.shape() && cell.rank() == 2;
        ensure!(
            fits,
            "the state {} and {} does not fit gates of {}",
            cell.summary(),
            hidden.summary(),
            gates[0].summary()
        );
        let (forget, candidate) = if self.forget_gate_second { (&gates[1], &gates[2]) } else { (&gates[2], &gates[1]) };
        let gate = |sums: &Tensor, index: usize, cell: &Tensor| match self.peepholes {
            Some(weights) => {
                unary(Unary::Sigmoid, &binary(Binary::Add, sums, &binary(Binary::Mul, cell, weights[index])?)?)
            }
            None => unary(Unary::Sigmoid, sums),
        };
        let input_gate = gate(&gates[0], 0, cell)?;
        let candidate = unary(Unary::Tanh, candidate)?;
        let forget_gate =
            gate(&binary(Binary::Add, forget, &Tensor::scalar(self.forget_bias).cast(cell.dtype())?)?, 1, cell)?;
        let mut cell = binary(
            Binary::Add,
            &binary(Binary::Mul, &input_gate, &candidate)?,
            &binary(Binary::Mul, &forget_gate, cell)?,
        )?;
        if self.clip > 0.0 {
            cell = unary(Unary::Clamp(-self.clip, self.clip), &cell)?;
        }
        let output_gate = gate(&gates[3], 2, &cell)?;
        let squashed = unary(Unary::Tanh, &cell)?;
        let output = binary(Binary::Mul, &output_gate, &squashed)?;
        Ok(smallvec![input_gate, cell, forget_gate, output_gate, candidate, squashed, output])
    }
}

/// Steps beyond the given length are zeros.
fn sequence(call: &mut Call, version_two: bool) -> Result<Outputs> {
    let [length, inputs, cell, hidden] = call.inputs()?;
    let [steps, ..] = inputs.dims::<3>()?;
    let length = length.item::<i64>()?;
    ensure!((0..=steps as i64).contains(&length), "the length {length} does not fit {}", inputs.summary());
    let lstm = Lstm::new(call, 4, version_two)?;
    let job = Job::current();
    let mut history = Vec::<Outputs>::new();
    for step in 0..length as usize {
        job.check()?;
        let input = inputs.flat_slice(step * (inputs.len() / steps), &inputs.shape()[1..])?;
        let (cell, hidden) = history.last().map_or((cell, hidden), |last| (&last[CELL], &last[OUTPUT]));
        history.push(lstm.step(&input, cell, hidden)?);
    }
    let [batch, units] = cell.dims()?;
    let rest = Tensor::zeros(cell.dtype(), &[(steps - history.len()).saturating_mul(batch), units])?;
    let join = |output: usize| {
        let parts: Vec<&Tensor> = history.iter().map(|step| &step[output]).chain([&rest]).collect();
        array::concat(&parts, 0)?.reshaped(&[steps, batch, units])
    };
    (0..LSTM_RESULTS).map(join).collect()
}

fn gru(call: &mut Call) -> Result<Outputs> {
    let [input, hidden, gate_weights, candidate_weights, gate_bias, candidate_bias] = call.inputs()?;
    let filter = |weights| Filter::new(weights, Layout::OutputsLast);
    let weights = call.prepared(&[2, 3], |_| Ok([filter(gate_weights)?, filter(candidate_weights)?]))?;
    let gates = array::split_evenly(&unary(Unary::Sigmoid, &dense(&weights[0], gate_bias, input, hidden)?)?, 1, 2)?;
    let reset = gates[0].clone();
    let update = gates[1].clone();
    ensure!(
        reset.shape() == hidden.shape(),
        "the state {} does not fit gates of {}",
        hidden.summary(),
        reset.summary()
    );
    let candidate =
        unary(Unary::Tanh, &dense(&weights[1], candidate_bias, input, &binary(Binary::Mul, hidden, &reset)?)?)?;
    let output =
        binary(Binary::Add, &binary(Binary::Mul, &update, &binary(Binary::Sub, hidden, &candidate)?)?, &candidate)?;
    Ok(smallvec![reset, update, candidate, output])
}

fn block_lstm_shape(site: &Site) -> Inferred {
    site.all(Shape::ranked([site.dims_of_rank(1, 3)?[0]].into_iter().chain(site.dims_of_rank(2, 2)?)))
}
