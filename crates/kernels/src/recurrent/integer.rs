//! The fully quantized LSTM: 8-bit inputs, outputs and weights, with 16-bit gates and cell.

use anyhow::{Result, bail, ensure};

use super::{Cell, update};
use crate::nn::{Filter, Operation};
use crate::quantized::Multiplier;
use crate::quantized::fixed_point::{Word, divide_by_power_of_two};
use tensorscope_core::tensor::{DType, Tensor};

/// The integer bits of a gate's sum.
const GATE_BITS: i32 = 3;

fn saturated_sum(a: i32, b: i32) -> i32 {
    Word::SHORT.saturate(i64::from(a) + i64::from(b))
}

pub struct IntegerMatrix {
    pub filter: Filter,
    pub input_zero_point: i32,
    /// Empty if there is none.
    pub bias: Vec<i32>,
    pub factor: Multiplier,
}

impl IntegerMatrix {
    /// The rescaled products, `width` for each row of `input`.
    fn times(&self, input: &Tensor, [batch, width]: [usize; 2]) -> Result<Vec<i32>> {
        let sums = self.filter.integer_sums(input, &[self.input_zero_point], Operation::FullyConnected)?;
        ensure!(
            sums.shape() == [batch, width] && [0, width].contains(&self.bias.len()),
            "the weights give {}, but the state is [{batch}, {width}]",
            sums.summary()
        );
        let biases = self.bias.iter().cycle().chain(std::iter::repeat(&0));
        let rescale = |(sum, &bias): (&i32, &i32)| self.factor.apply(sum.wrapping_add(bias));
        Ok(sums.elements()?.iter().zip(biases).map(rescale).collect())
    }
}

pub struct IntegerNorm {
    pub gains: Vec<i32>,
    pub scale: f32,
    pub bias: Vec<i32>,
}

impl IntegerNorm {
    /// Normalized values carry ten more bits than their inputs.
    fn apply(&self, row: &mut [i32]) {
        let count = row.len() as i64;
        let mean = row.iter().map(|&value| i64::from(value)).sum::<i64>() * 1024 / count;
        let squares: i64 = row.iter().map(|&value| i64::from(value).pow(2)).sum();
        let variance = match (squares * ((1 << 20) / count) - mean * mean) / (1 << 20) {
            // LiteRT's stand-in for a variance too small to invert.
            ..1 => ((10000.0 * self.scale) as i32).max(1),
            variance => variance as i32,
        };
        let inverse = Multiplier::inverse_sqrt(variance);
        let factor = Multiplier::new(self.scale).shifted(12);
        for ((value, &gain), &bias) in row.iter_mut().zip(&self.gains).zip(&self.bias) {
            let scaled = inverse.apply(1024 * *value - mean as i32).wrapping_mul(gain).wrapping_add(bias);
            *value = saturated_sum(factor.apply(divide_by_power_of_two(scaled, 10)), 0);
        }
    }
}

pub struct IntegerGate {
    pub input: IntegerMatrix,
    pub recurrent: IntegerMatrix,
    pub peephole: Option<(Vec<i32>, Multiplier)>,
    pub norm: Option<IntegerNorm>,
}

impl IntegerGate {
    fn sum(&self, input: &Tensor, output: &Tensor, cell: &[i32], shape: [usize; 2]) -> Result<Vec<i32>> {
        let mut sums = self.input.times(input, shape)?;
        for (sum, recurrent) in sums.iter_mut().zip(self.recurrent.times(output, shape)?) {
            *sum = saturated_sum(saturated_sum(*sum, 0), recurrent);
        }
        if let Some((weights, factor)) = &self.peephole {
            ensure!(weights.len() == shape[1], "{} peephole weights do not fit {} cells", weights.len(), shape[1]);
            for ((sum, &cell), weight) in sums.iter_mut().zip(cell).zip(weights.iter().cycle()) {
                *sum = saturated_sum(*sum, factor.apply(weight.wrapping_mul(cell)));
            }
        }
        if let Some(norm) = &self.norm {
            ensure!(
                [norm.gains.len(), norm.bias.len()] == [shape[1]; 2],
                "a layer norm does not fit {} cells",
                shape[1]
            );
            for row in sums.chunks_mut(shape[1].max(1)) {
                norm.apply(row);
            }
        }
        Ok(sums)
    }
}

/// Its states are the output and the cell.
pub struct IntegerLstm {
    /// If absent, it is one less the forget gate.
    pub input: Option<IntegerGate>,
    pub forget: IntegerGate,
    pub candidate: IntegerGate,
    pub output: IntegerGate,
    /// The integer bits of the cell, from 0 to 6.
    pub cell_bits: i32,
    pub cell_clip: Option<i32>,
    /// From the product of two gates to the output before its projection: the factor and the zero point.
    pub hidden: (Multiplier, i32),
    /// With the zero point of its result.
    pub projection: Option<(IntegerMatrix, i32)>,
    pub projection_clip: Option<i32>,
}

fn clip(value: i32, limit: Option<i32>) -> i32 {
    limit.map_or(value, |limit| value.clamp(-limit, limit))
}

impl Cell for IntegerLstm {
    fn step(&self, inputs: &[Tensor], state: &mut [Tensor]) -> Result<()> {
        let [output, cell_state] = state else { bail!("an LSTM has two states") };
        let shape = cell_state.dims()?;
        let word = Word::SHORT;
        let mut cell: Vec<i32> = cell_state.elements::<i16>()?.iter().map(|&value| value.into()).collect();
        let open = |gate: &IntegerGate, cell: &[i32]| -> Result<Vec<i32>> {
            let sums = gate.sum(&inputs[0], output, cell, shape)?;
            Ok(sums.into_iter().map(|sum| word.logistic(sum, GATE_BITS)).collect())
        };
        let forget = open(&self.forget, &cell)?;
        let input = match &self.input {
            Some(gate) => open(gate, &cell)?,
            None => forget.iter().map(|forget| i32::from(i16::MAX) - forget).collect(),
        };
        let candidate = self.candidate.sum(&inputs[0], output, &cell, shape)?;
        for (index, cell) in cell.iter_mut().enumerate() {
            let kept = divide_by_power_of_two(forget[index] * *cell, 15);
            let added =
                divide_by_power_of_two(input[index] * word.tanh(candidate[index], GATE_BITS), 15 + self.cell_bits);
            *cell = clip(saturated_sum(kept, added), self.cell_clip);
        }
        let to_byte = |steps: i32, zero_point: i32| steps.saturating_add(zero_point).clamp(-128, 127);
        let hidden = open(&self.output, &cell)?.into_iter().zip(&cell).map(|(gate, &cell)| {
            to_byte(self.hidden.0.apply(gate * word.tanh(cell, self.cell_bits)), self.hidden.1) as i8
        });
        let mut next = Tensor::new(&shape, hidden.collect())?;
        if let Some((matrix, zero_point)) = &self.projection {
            let projected = matrix.times(&next, output.dims()?)?.into_iter();
            let stored = projected.map(|steps| clip(to_byte(steps, *zero_point), self.projection_clip) as i8);
            next = Tensor::new(output.shape(), stored.collect())?;
        }
        update(cell_state, Tensor::new(&shape, cell)?.cast(DType::I16)?)?;
        update(output, next)
    }
}
