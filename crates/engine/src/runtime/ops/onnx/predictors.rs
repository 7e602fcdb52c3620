//! Linear models and support vector machines, and how the predictors of `ai.onnx.ml` finish their scores.

pub const OPS: OpTable = &[
    Op::new("ai.onnx.ml.LinearClassifier", linear_classifier).shape(classifier_shape).dtype(classifier_dtype),
    Op::new("ai.onnx.ml.LinearRegressor", |call| one(transformed(call, &linear(call, call.attr_or("targets", 1)?)?)?))
        .shape(regressor_shape)
        .dtype(float32),
    Op::new("ai.onnx.ml.SVMClassifier", support_vector_classifier).shape(classifier_shape).dtype(classifier_dtype),
    Op::new("ai.onnx.ml.SVMRegressor", support_vector_regressor).shape(regressor_shape).dtype(float32),
];

pub fn regressor_shape(site: &Site) -> Inferred {
    let samples = if site.rank(0)? < 2 { Some(1) } else { site.dims(0)?[0] };
    ranked([samples, site.attr("n_targets").or(site.attr("targets")).ok()])
}

pub fn classifier_shape(site: &Site) -> Inferred {
    let samples = if site.rank(0)? < 2 { Some(1) } else { site.dims(0)?[0] };
    Ok([Shape::ranked([samples]), Shape::ranked([samples, None])].into_iter().collect())
}

pub fn classifier_dtype(site: &Site, index: usize) -> Inferred<DType> {
    Ok(if index == 0 { typed_list(site.node, "classlabels")?.dtype() } else { DType::F32 })
}

/// `scores` after the function with this name, still as `f64`.
pub fn transform(name: &str, scores: &Tensor) -> Result<Tensor> {
    match name {
        "NONE" => Ok(scores.clone()),
        "LOGISTIC" => math::unary(Unary::Sigmoid, scores),
        "SOFTMAX" => softmax(scores),
        "SOFTMAX_ZERO" => {
            let shares =
                softmax(&map_elements(scores, |score| if score.abs() > 1e-7 { score } else { f64::NEG_INFINITY })?)?;
            map_elements(&shares, |share| if share.is_nan() { 0.0 } else { share })
        }
        "PROBIT" => math::unary(Unary::Ndtri, scores),
        other => bail!("the transform {other:?} is unknown"),
    }
}

pub fn transformed(call: &Call, scores: &Tensor) -> Result<Tensor> {
    transform(call.attr_or("post_transform", "NONE")?, scores)?.cast(DType::F32)
}

/// The label of each sample's best class, and the transformed scores.
pub fn classified(call: &Call, labels: &Tensor, scores: &Tensor) -> Result<Outputs> {
    many([array::gather(labels, &math::arg_extreme(Extreme::Max, scores, 1)?, 0, 0)?, transformed(call, scores)?])
}

/// The list `key` as a matrix of `rows` rows.
fn matrix(call: &Call, key: &str, rows: usize) -> Result<Tensor> {
    array::reshape(&Tensor::vector(call.attr::<Vec<f64>>(key)?), &[rows as i64, -1])
}

fn samples(call: &Call) -> Result<Tensor> {
    as_rows(&call.input(0)?.cast(DType::F64)?)
}

fn linear(call: &Call, outputs: usize) -> Result<Tensor> {
    let products = nn::matmul(&samples(call)?, &matrix(call, "coefficients", outputs)?, false, true)?;
    biased(products, call.optional_attr::<Vec<f64>>("intercepts")?.map(Tensor::vector).as_ref())
}

fn linear_classifier(call: &mut Call) -> Result<Outputs> {
    let labels = typed_list(call.node, "classlabels")?;
    let rows = call.optional_attr::<Vec<f64>>("intercepts")?.map_or(labels.len(), |intercepts| intercepts.len());
    // The runtimes disagree about the other class's score.
    ensure!(rows == labels.len(), "{rows} rows of coefficients for {} classes are not supported", labels.len());
    classified(call, &labels, &linear(call, rows)?)
}

/// The kernel function of each sample and each of `count` support vectors.
fn similarities(call: &Call, count: usize) -> Result<Tensor> {
    let samples = samples(call)?;
    let vectors = matrix(call, "support_vectors", count)?;
    let [gamma, offset, degree] = call.attr_or("kernel_params", vec![0f64; 3])?[..] else {
        bail!("expected three kernel parameters")
    };
    let products = nn::matmul(&samples, &vectors, false, true)?;
    match call.attr_or("kernel_type", "LINEAR")? {
        "LINEAR" => Ok(products),
        "POLY" => map_elements(&products, |product| (gamma * product + offset).powf(degree)),
        "SIGMOID" => map_elements(&products, |product| (gamma * product + offset).tanh()),
        "RBF" => {
            let differences = sub(&array::expand_dims(&samples, 1)?, &vectors)?;
            map_elements(&math::reduce(Reduction::EuclideanNorm, &differences, &[2], false)?, |distance| {
                (-gamma * distance * distance).exp()
            })
        }
        other => bail!("the kernel {other:?} is unknown"),
    }
}

fn support_vector_regressor(call: &mut Call) -> Result<Outputs> {
    let features = match call.attr_or("n_supports", 0)? {
        0 => samples(call)?,
        count => similarities(call, count)?,
    };
    let mut scores =
        add(&nn::matmul(&features, &matrix(call, "coefficients", 1)?, false, true)?, &matrix(call, "rho", 1)?)?;
    if call.attr_or("one_class", false)? {
        scores = map_elements(&scores, |score| if score > 0.0 { 1.0 } else { -1.0 })?;
    }
    one(transformed(call, &scores)?)
}

/// Each pair of classes has a score and a vote. Calibrated scores become a probability for each class.
fn support_vector_classifier(call: &mut Call) -> Result<Outputs> {
    let labels = typed_list(call.node, "classlabels")?;
    let counts: Vec<usize> = call.attr("vectors_per_class")?;
    let classes = labels.len();
    ensure!(classes > 1 && counts.len() == classes, "{classes} classes do not suit the vectors {counts:?}");
    ensure!(call.attr_or("post_transform", "NONE")? == "NONE", "a transform of the scores is not supported");
    let offsets: Vec<f64> = call.attr("rho")?;
    ensure!(offsets.len() == classes * (classes - 1) / 2, "{} offsets do not suit {classes} classes", offsets.len());
    let total = counts.iter().fold(0, |total: usize, &count| total.saturating_add(count));
    let similarities = array::split(&similarities(call, total)?, 1, &counts)?;
    let coefficients = array::split(&matrix(call, "coefficients", classes - 1)?, 1, &counts)?;
    let share = |class: usize, row: usize| {
        nn::matmul(&similarities[class], &narrowed(&coefficients[class], 0, row, 1)?, false, true)
    };
    let pairs: Vec<(usize, usize)> =
        (0..classes).flat_map(|first| (first + 1..classes).map(move |second| (first, second))).collect();
    let mut columns = Vec::new();
    for (&(first, second), offset) in pairs.iter().zip(offsets) {
        columns.push(shifted(&add(&share(first, second - 1)?, &share(second, first)?)?, offset)?);
    }
    let mut scores = array::concat(&columns.iter().collect::<Vec<_>>(), 1)?;
    let shape = [scores.shape()[0], classes];
    let mut votes = alloc::filled(&shape, 0i64)?;
    for (index, &score) in scores.elements::<f64>()?.iter().enumerate() {
        let (first, second) = pairs[index % pairs.len()];
        votes[index / pairs.len() * classes + if score > 0.0 { first } else { second }] += 1;
    }
    let slopes: Vec<f64> = call.attr_or("prob_a", Vec::new())?;
    if !slopes.is_empty() {
        let lines = add(&mul(&scores, &Tensor::vector(slopes))?, &matrix(call, "prob_b", 1)?)?;
        let wins = map_elements(&lines, |line| (1.0 / (1.0 + line.exp())).clamp(1e-7, 1.0 - 1e-7))?;
        let rows = wins.elements::<f64>()?.chunks(pairs.len());
        scores = Tensor::new(&shape, rows.flat_map(|wins| couple(classes, &pairs, wins)).collect())?;
    } else if classes == 2 {
        scores = array::concat(&[&scaled(&scores, -1.0)?, &scores], 1)?;
    }
    let winners = math::arg_extreme(Extreme::Max, &Tensor::new(&shape, votes)?, 1)?;
    many([array::gather(&labels, &winners, 0, 0)?, scores.cast(DType::F32)?])
}

/// The probabilities that best explain how often the first of each pair wins, by the iteration of Wu, Lin and Weng.
/// It stops as early as the runtimes do, which shows in the third digit.
fn couple(classes: usize, pairs: &[(usize, usize)], wins: &[f64]) -> Vec<f64> {
    let mut form = vec![vec![0.0; classes]; classes];
    for (&(first, second), &win) in pairs.iter().zip(wins) {
        form[first][first] += (1.0 - win) * (1.0 - win);
        form[second][second] += win * win;
        form[first][second] = -win * (1.0 - win);
        form[second][first] = -win * (1.0 - win);
    }
    let dot = |left: &[f64], right: &[f64]| left.iter().zip(right).map(|(a, b)| a * b).sum::<f64>();
    let residuals = |shares: &[f64]| {
        let slopes: Vec<f64> = form.iter().map(|row| dot(row, shares)).collect();
        let mean = dot(&slopes, shares);
        slopes.into_iter().map(|slope| mean - slope).collect::<Vec<_>>()
    };
    let mut shares = vec![1.0 / classes as f64; classes];
    for _ in 0..100 {
        if residuals(&shares).iter().all(|residual| residual.abs() < 0.005 / classes as f64) {
            break;
        }
        for class in 0..classes {
            let step = residuals(&shares)[class] / form[class][class];
            shares[class] += step;
            for share in &mut shares {
                *share /= 1.0 + step;
            }
        }
    }
    shares
}

use anyhow::{Result, bail, ensure};
use tensorscope_core::tensor::{DType, Shape, Tensor, alloc};
use tensorscope_kernels::math::{self, Extreme, Reduction, Unary};
use tensorscope_kernels::{array, nn};

use super::arithmetic::{add, biased, map_elements, mul, narrowed, scaled, shifted, sub};
use super::features::{as_rows, typed_list};
use super::normalization::softmax;
use super::operands::{float32, many};
use crate::runtime::shape::{Inferred, Site, ranked};
use crate::runtime::{Call, Op, OpTable, Outputs, one};
