//! Cells with float states, whose weights may be floats or dynamic-range integers.

use anyhow::{Result, bail};

use super::{Activation, Cell, update};
use crate::array::{concat, split_evenly};
use crate::math::{Binary, Reduction, Unary, binary, reduce, unary};
use crate::nn::{Epilogue, Filter, Operation};
use crate::quantized::DynamicFilter;
use tensorscope_core::tensor::Tensor;

/// Added to the variance of a layer normalization.
const NORM_EPSILON: f32 = 1e-8;

pub enum Matrix {
    Float(Filter),
    Dynamic(DynamicFilter),
    Diagonal(Tensor),
}

impl Matrix {
    pub(super) fn times(&self, input: &Tensor) -> Result<Tensor> {
        match self {
            Matrix::Float(filter) => filter.apply(input, Operation::FullyConnected, &Epilogue::NONE),
            Matrix::Dynamic(filter) => filter.apply(input, Operation::FullyConnected, &Epilogue::NONE),
            Matrix::Diagonal(diagonal) => mul(diagonal, input),
        }
    }
}

fn mul(left: &Tensor, right: &Tensor) -> Result<Tensor> {
    binary(Binary::Mul, left, right)
}

pub(super) fn add_optional(sum: Tensor, term: Option<&Tensor>) -> Result<Tensor> {
    match term {
        Some(term) => binary(Binary::Add, &sum, term),
        None => Ok(sum),
    }
}

/// The weighted sum of a step's inputs, the last output and perhaps the cell state.
pub struct Gate {
    /// One for each input.
    pub inputs: Vec<Matrix>,
    pub recurrent: Matrix,
    pub peephole: Option<Tensor>,
    /// The gains of a layer normalization, which comes before the bias.
    pub norm: Option<Tensor>,
    pub bias: Tensor,
}

impl Gate {
    fn sum(&self, inputs: &[Tensor], output: &Tensor, cell: &Tensor) -> Result<Tensor> {
        let mut sum = if self.norm.is_some() { Tensor::scalar(0f32) } else { self.bias.clone() };
        for (matrix, input) in self.inputs.iter().zip(inputs).chain([(&self.recurrent, output)]) {
            sum = binary(Binary::Add, &sum, &matrix.times(input)?)?;
        }
        let sum = add_optional(sum, self.peephole.as_ref().map(|weights| mul(weights, cell)).transpose()?.as_ref())?;
        let Some(gains) = &self.norm else { return Ok(sum) };
        let mean = |values: &Tensor| reduce(Reduction::Mean, values, &[1], true);
        let centred = binary(Binary::Sub, &sum, &mean(&sum)?)?;
        let variance = binary(Binary::Add, &mean(&mul(&centred, &centred)?)?, &Tensor::scalar(NORM_EPSILON))?;
        binary(Binary::Add, &mul(&mul(&centred, &unary(Unary::Rsqrt, &variance)?)?, gains)?, &self.bias)
    }
}

pub struct Rnn {
    pub gate: Gate,
    pub activation: Activation,
}

impl Cell for Rnn {
    fn step(&self, inputs: &[Tensor], state: &mut [Tensor]) -> Result<()> {
        let next = self.activation.apply(self.gate.sum(inputs, &state[0], &state[0])?)?;
        update(&mut state[0], next)
    }
}

/// Its states are the output and the cell.
pub struct Lstm {
    /// If absent, it is one less the forget gate.
    pub input: Option<Gate>,
    pub forget: Gate,
    pub candidate: Gate,
    pub output: Gate,
    pub projection: Option<(Matrix, Option<Tensor>)>,
    pub activation: Activation,
    pub cell_clip: f32,
    pub projection_clip: f32,
}

impl Cell for Lstm {
    fn step(&self, inputs: &[Tensor], state: &mut [Tensor]) -> Result<()> {
        let [output, cell] = state else { bail!("an LSTM has two states") };
        let open = |gate: &Gate, cell: &Tensor| Activation::Sigmoid.apply(gate.sum(inputs, output, cell)?);
        let forget = open(&self.forget, cell)?;
        let input = match &self.input {
            Some(gate) => open(gate, cell)?,
            None => binary(Binary::Sub, &Tensor::scalar(1f32), &forget)?,
        };
        let candidate = self.activation.apply(self.candidate.sum(inputs, output, cell)?)?;
        let next = binary(Binary::Add, &mul(&forget, cell)?, &mul(&input, &candidate)?)?;
        update(cell, Activation::clip(self.cell_clip).apply(next)?)?;
        let mut next = mul(&open(&self.output, cell)?, &self.activation.apply(cell.clone())?)?;
        if let Some((matrix, bias)) = &self.projection {
            next = Activation::clip(self.projection_clip).apply(add_optional(matrix.times(&next)?, bias.as_ref())?)?;
        }
        update(output, next)
    }
}

/// A cell whose four gates share one matrix. Gives the output, the cell, the joined inputs and the gates' sums.
pub fn basic_lstm([input, output, cell]: [&Tensor; 3], weights: &Filter, bias: &Tensor) -> Result<[Tensor; 4]> {
    let last = input.rank().saturating_sub(1);
    let joined = concat(&[input, output], last)?;
    let sums = weights.apply(&joined, Operation::FullyConnected, &Epilogue { bias: Some(bias), ..Epilogue::NONE })?;
    let gates = split_evenly(&sums, last, 4)?;
    let open = |index: usize| unary(Unary::Sigmoid, &gates[index]);
    let cell = binary(Binary::Add, &mul(&open(0)?, &unary(Unary::Tanh, &gates[1])?)?, &mul(&open(2)?, cell)?)?;
    Ok([mul(&open(3)?, &unary(Unary::Tanh, &cell)?)?, cell, joined, sums])
}
