//! SVDF: a filter over time and features, factored into one over features and one over a short memory.

use anyhow::{Result, ensure};

use super::float::add_optional;
use super::{Activation, Matrix, update};
use crate::array::{concat, slice};
use crate::math::{Binary, Reduction, binary, reduce};
use crate::nn::{Filter, Operation, Requantizer};
use tensorscope_core::tensor::{DType, Tensor};

pub enum Svdf {
    Float {
        features: Matrix,
        time: Tensor,
        bias: Option<Tensor>,
        activation: Activation,
    },
    /// The memory's zero point is zero.
    Integer {
        features: Filter,
        zero_point: i32,
        to_memory: Box<Requantizer>,
        time: Tensor,
        to_output: Box<Requantizer>,
    },
}

impl Svdf {
    /// `state` is `[batch, filters × memory]`. Each output sums `rank` filters.
    pub fn step(&self, input: &Tensor, state: &mut Tensor, rank: usize) -> Result<Tensor> {
        match self {
            Svdf::Float { features, time, bias, activation } => {
                let sums = filter_memory(&features.times(input)?, state, time, rank)?;
                activation.apply(add_optional(sums, bias.as_ref())?)
            }
            Svdf::Integer { features, zero_point, to_memory, time, to_output } => {
                let newest = features.apply_quantized(input, *zero_point, Operation::FullyConnected, to_memory)?;
                to_output.apply(&filter_memory(&newest, state, &time.cast(DType::I32)?, rank)?)
            }
        }
    }
}

/// Drops the oldest value of each filter's memory, appends the newest, and sums the memory weighted by `time`.
fn filter_memory(newest: &Tensor, state: &mut Tensor, time: &Tensor, rank: usize) -> Result<Tensor> {
    let [batch, filters] = newest.dims()?;
    let [_, length] = time.dims()?;
    ensure!(
        length > 0 && rank > 0 && filters.is_multiple_of(rank) && time.shape()[0] == filters,
        "{filters} filters of rank {rank} do not fit the time weights {}",
        time.summary()
    );
    let kept = slice(&state.reshaped(&[batch, filters, length])?, &[0, 0, 1], &[batch, filters, length - 1])?;
    let memory = concat(&[&kept, &newest.reshaped(&[batch, filters, 1])?], 2)?;
    update(state, memory.reshaped(state.shape())?)?;
    let weighted = binary(Binary::Mul, &memory.cast(time.dtype())?, time)?;
    reduce(Reduction::Sum, &weighted.reshaped(&[batch, filters / rank, rank, length])?, &[2, 3], false)
}
