//! Losses.

use anyhow::{Result, ensure};
use smallvec::smallvec;

use crate::runtime::shape::{Inferred, Site, scalars};
use crate::runtime::{Call, Op, OpTable, Outputs, one};
use tensorscope_core::tensor::Shape;
use tensorscope_core::tensor::{DType, Tensor};
use tensorscope_kernels::math::{self, Binary, Reduction, Unary};
use tensorscope_kernels::{array, nn};

pub const OPS: OpTable = &[
    Op::new("L2Loss", half_square_sum).shape(scalars),
    Op::new("SoftmaxCrossEntropyWithLogits", cross_entropy).shape(cross_entropy_shape),
    Op::new("SparseSoftmaxCrossEntropyWithLogits", sparse_cross_entropy).shape(cross_entropy_shape),
];

fn half_square_sum(call: &mut Call) -> Result<Outputs> {
    let input = call.input(0)?;
    if input.dtype() == DType::F16 {
        let terms =
            math::binary(Binary::Mul, &math::unary(Unary::Square, input)?, &Tensor::scalar(0.5).cast(DType::F16)?)?;
        return one(math::half_sum(&terms.reshaped(&[terms.len()])?, &[0], false)?);
    }
    let total: f64 = input.values::<f64>()?.iter().map(|value| value * value).sum();
    // The sum of no floats is -0.0.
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

fn cross_entropy_shape(site: &Site) -> Inferred {
    let dims = site.dims_of_rank(0, 2)?;
    Ok(smallvec![Shape::ranked([dims[0].filter(|&batch| batch != 1)])])
}
