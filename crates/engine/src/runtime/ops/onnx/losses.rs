//! The losses of classifiers.

pub const OPS: OpTable = &[
    Op::new("NegativeLogLikelihoodLoss", |call| one(loss(call, call.input(0)?)?)).shape(loss_shape),
    Op::new("SoftmaxCrossEntropyLoss", cross_entropy).shape(loss_shape),
];

fn cross_entropy(call: &mut Call) -> Result<Outputs> {
    let logarithms = along(call.input(0)?, 1, nn::log_softmax)?;
    many([loss(call, &logarithms)?, logarithms])
}

fn loss(call: &Call, logarithms: &Tensor) -> Result<Tensor> {
    let labels = call.input(1)?.cast(DType::I64)?;
    let ignored = match call.optional_attr::<i64>("ignore_index")? {
        Some(label) => math::compare(Comparison::Equal, &labels, &Tensor::scalar(label))?,
        None => Tensor::zeros(DType::Bool, labels.shape())?,
    };
    let labels = array::select(&ignored, &Tensor::scalar(0i64), &labels)?;
    let picked = gather_elements(logarithms, &array::expand_dims(&labels, 1)?, 1)?;
    let picked = widened(&picked)?.reshaped(labels.shape())?;
    let weights = match call.optional_input(2) {
        Some(weights) => array::gather(&widened(weights)?, &labels, 0, 0)?,
        None => number(1.0, &picked)?,
    };
    let zero = number(0.0, &picked)?;
    let losses = array::select(&ignored, &zero, &scaled(&mul(&picked, &weights)?, -1.0)?)?;
    let total = |terms: &Tensor| math::reduce(Reduction::Sum, &terms.reshaped(&[terms.len()])?, &[0], false);
    let result = match call.attr_or("reduction", "mean")? {
        "none" => losses,
        "sum" => total(&losses)?,
        "mean" => div(&total(&losses)?, &total(&array::select(&ignored, &zero, &weights)?)?)?,
        other => bail!("the reduction {other:?} is unknown"),
    };
    result.cast(logarithms.dtype())
}

fn loss_shape(site: &Site) -> Inferred {
    let loss = if site.attr_or("reduction", "mean")? == "none" { site.shape(1)?.clone() } else { Shape::fixed(&[]) };
    Ok([loss, site.shape(0)?.clone()].into_iter().collect())
}

use anyhow::{Result, bail};
use tensorscope_core::tensor::{DType, Shape, Tensor};
use tensorscope_kernels::math::{self, Comparison, Reduction};
use tensorscope_kernels::{array, nn};

use super::arithmetic::{along, div, mul, number, scaled, widened};
use super::indexing::gather_elements;
use super::operands::many;
use crate::runtime::shape::{Inferred, Site};
use crate::runtime::{Call, Op, OpTable, Outputs, one};
