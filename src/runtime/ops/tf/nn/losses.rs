//! Losses, and the operators that read a prediction.

use anyhow::{Result, ensure};
use smallvec::smallvec;

use crate::runtime::kernels::math::{self, Binary, Extreme, Reduction, Unary};
use crate::runtime::kernels::{array, nn};
use crate::runtime::{Call, OpTable, Outputs, one};
use crate::tensor::{DType, Tensor, alloc};

pub const OPS: OpTable = &[
    ("L2Loss", half_square_sum),
    ("SoftmaxCrossEntropyWithLogits", cross_entropy),
    ("SparseSoftmaxCrossEntropyWithLogits", sparse_cross_entropy),
    ("CTCGreedyDecoder", greedy_decode),
];

fn half_square_sum(call: &mut Call) -> Result<Outputs> {
    let input = call.input(0)?;
    let total: f64 = input.values::<f64>()?.iter().map(|value| value * value).sum();
    one(Tensor::scalar(total.abs() / 2.0).cast(input.dtype())?)
}

/// The loss, and its gradient from the log-probabilities.
fn with_gradient(dtype: DType, gain: &Tensor, logarithms: &Tensor, labels: &Tensor) -> Result<Outputs> {
    let gradient = math::binary(Binary::Sub, &math::unary(Unary::Exp, logarithms)?, labels)?;
    Ok(smallvec![math::unary(Unary::Neg, gain)?.cast(dtype)?, gradient.cast(dtype)?])
}

fn cross_entropy(call: &mut Call) -> Result<Outputs> {
    let [logits, labels] = call.inputs()?;
    let shape = array::broadcast_shapes(logits.shape(), labels.shape())?;
    ensure!(shape.len() == 2, "{} and {} do not broadcast to a matrix", logits.summary(), labels.summary());
    let logarithms = nn::log_softmax(&array::broadcast_to(&logits.cast(DType::F64)?, &shape)?)?;
    let labels = labels.cast(DType::F64)?;
    let gain = math::reduce(Reduction::Sum, &math::binary(Binary::Mul, &logarithms, &labels)?, &[1], false)?;
    with_gradient(logits.dtype(), &gain, &logarithms, &labels)
}

fn sparse_cross_entropy(call: &mut Call) -> Result<Outputs> {
    let [logits, labels] = call.inputs()?;
    let [rows, classes] = logits.dims()?;
    ensure!(labels.shape() == [rows], "the labels {} do not fit {}", labels.summary(), logits.summary());
    let logarithms = nn::log_softmax(&logits.cast(DType::F64)?)?;
    let gain = array::gather(&logarithms, labels, 1, 1)?;
    let labels = array::one_hot(labels, classes, &Tensor::scalar(1.0f64), &Tensor::scalar(0.0f64), 1)?;
    with_gradient(logits.dtype(), &gain, &logarithms, &labels)
}

/// Gives the best path of each sequence as a sparse tensor, and its negated score.
fn greedy_decode(call: &mut Call) -> Result<Outputs> {
    let [logits, lengths] = call.inputs()?;
    let ([steps, batch, classes], lengths) = (logits.dims()?, lengths.sizes()?);
    let fits = lengths.len() == batch && lengths.iter().all(|&length| length <= steps);
    ensure!(fits, "the sequence lengths do not fit {}", logits.summary());
    let (blank, merges) =
        (array::axis(call.attr_or("blank_index", -1)?, classes)? as i64, call.attr_or("merge_repeated", false)?);
    let best = math::arg_extreme(Extreme::Max, logits, 2)?;
    let (best, scores) = (best.integers()?, logits.values::<f64>()?);
    let (mut indices, mut labels, mut costs, mut longest) = (Vec::new(), Vec::new(), alloc::filled(&[batch], 0.0)?, 0);
    for (item, &length) in lengths.iter().enumerate() {
        let (mut previous, mut count) = (None, 0);
        for position in (0..length).map(|step| step * batch + item) {
            let label = best[position];
            costs[item] -= scores[position * classes + label as usize];
            if label != blank && !(merges && previous == Some(label)) {
                indices.extend([item as i64, count]);
                labels.push(label);
                count += 1;
            }
            previous = Some(label);
        }
        longest = longest.max(count);
    }
    Ok(smallvec![
        Tensor::new(&[labels.len(), 2], indices)?,
        Tensor::vector(labels),
        Tensor::vector(vec![batch as i64, longest]),
        Tensor::new(&[batch, 1], costs)?.cast(logits.dtype())?,
    ])
}
