//! Recurrent cells. Each takes one step for a whole batch, and `unroll` runs it along a sequence.

mod activation;
mod float;
mod integer;
mod svdf;

pub use activation::Activation;
use anyhow::{Result, ensure};
pub use float::{Gate, Lstm, Matrix, Rnn, basic_lstm};
pub use integer::{IntegerGate, IntegerLstm, IntegerMatrix, IntegerNorm};
pub use svdf::Svdf;

use super::array::{stack, unstack};
use tensorscope_core::job::Job;
use tensorscope_core::tensor::Tensor;

pub trait Cell {
    /// Advances `state` by the `[batch, features]` inputs of one step. The first state is also the output.
    fn step(&self, inputs: &[Tensor], state: &mut [Tensor]) -> Result<()>;
}

/// How a sequence is traversed.
#[derive(Clone, Copy)]
pub struct Time {
    /// 0 or 1. The other of the two is the batch.
    pub axis: usize,
    pub backwards: bool,
}

/// The outputs of every step.
pub fn unroll(cell: &dyn Cell, inputs: &[&Tensor], state: &mut [Tensor], time: Time) -> Result<Tensor> {
    let Time { axis: time_axis, backwards } = time;
    let mut shape = inputs[0].dims::<3>()?;
    let fits = |input: &&Tensor| input.rank() == 3 && input.shape()[..2] == shape[..2];
    ensure!(inputs.iter().all(fits), "the inputs differ in batch size or length");
    let length = shape[time_axis];
    if inputs[0].is_empty() {
        shape[2] = state[0].dims::<2>()?[1];
        return Tensor::zeros(state[0].dtype(), &shape);
    }
    let slices = inputs.iter().map(|input| unstack(input, time_axis)).collect::<Result<Vec<_>>>()?;
    let job = Job::current();
    let mut outputs = Vec::new();
    for index in 0..length {
        job.check()?;
        let step = if backwards { length - 1 - index } else { index };
        cell.step(&slices.iter().map(|slices| slices[step].clone()).collect::<Vec<_>>(), state)?;
        outputs.push(state[0].clone());
    }
    if backwards {
        outputs.reverse();
    }
    stack(&outputs.iter().collect::<Vec<_>>(), time_axis)
}

/// Stores a new state, which must be as large as the old one.
fn update(state: &mut Tensor, next: Tensor) -> Result<()> {
    ensure!(state.shape() == next.shape(), "the state is {}, but the cell gives {}", state.summary(), next.summary());
    *state = next;
    Ok(())
}
