//! Changes one thing about a faulty operation at a time, until it agrees with the source.

use std::sync::Arc;

use anyhow::Result;

use super::{Case, output_axis};
use crate::compare::measure::{extremes, percent};
use tensorscope_core::model::{Attr, Attrs, Node, Operator};
use tensorscope_core::tensor::text::{preview, rounded};
use tensorscope_core::tensor::{DType, Tensor};
use tensorscope_kernels::{array, math};

/// Pairs of flags and of operands are tried among this many of the first.
const MOST_FLAGS: usize = 8;
const MOST_SWAPPED: usize = 6;
/// Larger float matrices are weights, whose layout differs from the source's even when they are right.
const LARGEST_REPLACED_MATRIX: usize = 16;

/// Values that can stand in each other's place, in an attribute or as an operator.
const ALTERNATIVES: &[&[&str]] = &[
    &["NONE", "RELU", "RELU6", "RELU_N1_TO_1", "TANH"],
    &["SAME", "VALID"],
    &["REFLECT", "SYMMETRIC"],
    &["AVERAGE_POOL_2D", "MAX_POOL_2D", "L2_POOL_2D"],
    &["AvgPool", "MaxPool"],
    &["RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR"],
    &["ResizeBilinear", "ResizeNearestNeighbor"],
    &["ADD", "SUB", "MUL", "DIV", "MAXIMUM", "MINIMUM"],
    &["AddV2", "Sub", "Mul", "RealDiv", "Maximum", "Minimum"],
    &["add", "subtract", "multiply", "divide", "maximum", "minimum"],
    &["RELU", "RELU6", "LOGISTIC", "TANH", "HARD_SWISH", "ELU", "GELU"],
    &["Relu", "Relu6", "Sigmoid", "Tanh", "Elu"],
    &["MEAN", "SUM", "REDUCE_MAX", "REDUCE_MIN"],
    &["Mean", "Sum", "Max", "Min"],
    &["SOFTMAX", "LOG_SOFTMAX"],
    &["SQRT", "RSQRT"],
];

/// The first change that makes the operation right, as a sentence.
pub fn repair(case: &Case) -> Option<String> {
    let with_node = |(what, node): (String, Node)| Some((what, case.agreeing(&node, case.inputs.clone())?));
    let with_inputs = |(what, inputs): (String, Vec<Option<Tensor>>)| Some((what, case.agreeing(&case.node, inputs)?));
    let (what, error) = (attributes(case).into_iter().chain(operators(case)).find_map(with_node))
        .or_else(|| swapped_operands(case).into_iter().find_map(with_inputs))
        .or_else(|| added_biases(case).into_iter().find_map(with_inputs))
        .or_else(|| source_constants(case).into_iter().find_map(with_inputs))
        .or_else(|| rearranged_weights(case).into_iter().find_map(with_inputs))
        .or_else(|| rescaled_constants(case).into_iter().find_map(with_inputs))?;
    Some(format!("{what}. With that put right, the error is {}.", percent(error)))
}

fn alternatives(current: &str) -> impl Iterator<Item = &'static str> {
    let families = ALTERNATIVES.iter().filter(move |family| family.contains(&current));
    families.flat_map(|family| family.iter().copied()).filter(move |other| *other != current)
}

fn attributes(case: &Case) -> Vec<(String, Node)> {
    let source = case.alignment.source.trace;
    let of_source: Vec<&Attrs> =
        case.counterparts.iter().map(|&index| &source.model[source.operations[index].node].attrs).collect();
    let source_numbers = || {
        of_source
            .iter()
            .flat_map(|attrs| attrs.iter())
            .filter(|(_, attr)| matches!(attr, Attr::Float(_) | Attr::Double(_)))
    };
    let mut changes: Vec<Vec<(&str, Attr)>> = Vec::new();
    for (key, attr) in case.node.attrs.iter().filter(|(key, _)| !key.starts_with('_')) {
        let mut options: Vec<Attr> = of_source.iter().filter_map(|attrs| attrs.get(key).cloned()).collect();
        match attr {
            Attr::Bool(value) => options.push(Attr::Bool(!value)),
            Attr::Float(_) | Attr::Double(_) => {
                options.extend(source_numbers().map(|(_, attr)| attr.clone()).chain([Attr::Float(1.0)]))
            }
            Attr::Int(_) if key.contains("axis") => options.extend((0..case.got.rank() as i64).map(Attr::Int)),
            Attr::Int(value) if key.contains("dilation") => options.extend([1, value.saturating_mul(2)].map(Attr::Int)),
            _ => options.extend(attr.as_str().into_iter().flat_map(alternatives).map(|other| Attr::Enum(other.into()))),
        }
        changes.extend(options.into_iter().map(|option| vec![(key.as_str(), option)]));
    }
    // Two flags that exclude each other can only be changed together.
    let as_flag = |attr: &Attr| if let Attr::Bool(value) = attr { Some(*value) } else { None };
    let flags: Vec<(&str, bool)> =
        case.node.attrs.iter().filter_map(|(key, attr)| Some((key.as_str(), as_flag(attr)?))).collect();
    for (position, first) in flags.iter().enumerate().take(MOST_FLAGS) {
        changes.extend(
            flags[..position]
                .iter()
                .map(|second| [second, first].map(|&(key, value)| (key, Attr::Bool(!value))).to_vec()),
        );
    }

    let apply = |change: Vec<(&str, Attr)>| {
        let described = change
            .iter()
            .filter_map(|(key, new)| Some(format!("{key} is {} and should be {new}", case.node.attrs.get(key)?)));
        let what = format!("An attribute differs: {}", described.collect::<Vec<_>>().join("; "));
        let mut node = case.node.clone();
        change.into_iter().for_each(|(key, new)| node.attrs.push(key, new));
        (what, node)
    };
    changes.into_iter().map(apply).collect()
}

fn operators(case: &Case) -> Vec<(String, Node)> {
    let op = &case.node.op;
    let variant = |other: &str| {
        let op: Arc<Operator> = Operator::new(other, op.vocabulary, other);
        (format!("The operator is {} and should be {other}", case.node.op.name), Node { op, ..case.node.clone() })
    };
    alternatives(&op.name).map(variant).collect()
}

type Operands = (String, Vec<Option<Tensor>>);

fn replaced(case: &Case, position: usize, tensor: Tensor, what: String) -> Operands {
    let mut inputs = case.inputs.clone();
    inputs.resize(inputs.len().max(position + 1), None);
    inputs[position] = Some(tensor);
    (what, inputs)
}

fn swapped_operands(case: &Case) -> Vec<Operands> {
    let count = case.inputs.len().min(MOST_SWAPPED);
    let swap = |(first, second): (usize, usize)| {
        let mut inputs = case.inputs.clone();
        inputs.swap(first, second);
        (format!("Operands {first} and {second} are swapped"), inputs)
    };
    (0..count).flat_map(|second| (0..second).map(move |first| (first, second))).map(swap).collect()
}

fn is_all_zeros(tensor: &Tensor) -> bool {
    tensor.values::<f32>().is_ok_and(|values| values.iter().all(|&value| value == 0.0))
}

/// A bias where a layer has none: one of the source's constants, or what its results lack.
fn added_biases(case: &Case) -> Vec<Operands> {
    let has_weights = case.constants().any(|(position, _, tensor)| position == 1 && tensor.rank() > 1);
    let bias_position = if case.node.op.name == "TRANSPOSE_CONV" { 3 } else { 2 };
    let bias = case.inputs.get(bias_position).and_then(Option::as_ref);
    let lacks_bias = has_weights && bias.is_none_or(is_all_zeros);
    let Some(&channels) = case.got.shape().last().filter(|_| lacks_bias) else { return Vec::new() };
    let state = if bias.is_some() { "all zeros" } else { "absent" };
    let what = format!("The bias is missing: its operand is {state}, but the source adds one");
    let from_source = case.source_constants().into_iter().filter_map(|option| option.reshaped(&[channels]).ok());
    let biases = from_source.chain(super::fits::channel_offsets(case));
    biases.map(|bias| replaced(case, bias_position, bias, what.clone())).collect()
}

/// Each constant operand replaced by one of the source's.
fn source_constants(case: &Case) -> Vec<Operands> {
    const SHOWN_CHARS: usize = 60;
    let (mut variants, options) = (Vec::new(), case.source_constants());
    for (position, _, current) in case.constants() {
        if current.rank() >= 2 && current.dtype().is_float() && current.len() > LARGEST_REPLACED_MATRIX {
            continue;
        }
        let same_kind = |option: &&&Tensor| {
            option.len() == current.len() && option.dtype().is_float() == current.dtype().is_float()
        };
        for option in options
            .iter()
            .filter(same_kind)
            .filter_map(|option| option.reshaped(current.shape()).ok()?.cast(current.dtype()).ok())
        {
            let what = match super::fits::relation(current, &option) {
                Some(relation) => format!("The values of {} {relation}", case.role(position)),
                None => format!(
                    "A constant differs: {} is {}, and the source's is {}",
                    case.role(position),
                    preview(current, SHOWN_CHARS),
                    preview(&option, SHOWN_CHARS)
                ),
            };
            variants.push(replaced(case, position, option, what));
        }
    }
    variants
}

/// Weights with two axes exchanged or mirrored, or stored in another order than their shape says.
fn rearranged_weights(case: &Case) -> Vec<Operands> {
    let mut variants = Vec::new();
    for (position, _, weights) in
        case.constants().filter(|(_, _, tensor)| tensor.dtype().is_float() && (2..=5).contains(&tensor.rank()))
    {
        let (shape, role) = (weights.shape(), case.role(position));
        let mut add = |tensor: Result<Tensor>, what: String| {
            variants.extend(
                tensor.and_then(|tensor| tensor.reshaped(shape)).map(|tensor| replaced(case, position, tensor, what)),
            );
        };
        let axes: Vec<usize> = (0..shape.len()).filter(|&axis| shape[axis] > 1).collect();
        for (index, &second) in axes.iter().enumerate() {
            add(
                array::reverse(weights, &[second]),
                format!("The weights are mirrored: {role} is reversed along axis {second}"),
            );
            for &first in &axes[..index] {
                let (mut order, mut exchanged) = (Vec::from_iter(0..shape.len()), shape.to_vec());
                order.swap(first, second);
                exchanged.swap(first, second);
                let transposed = weights.reshaped(&exchanged).and_then(|stored| array::transpose(&stored, &order));
                add(
                    transposed,
                    format!("The weights are transposed: axes {first} and {second} of {role} are exchanged"),
                );
                add(
                    array::reverse(weights, &[first, second]),
                    format!("The weights are rotated by half a turn in axes {first} and {second} of {role}"),
                );
            }
        }
        if shape.len() > 2 {
            let outputs_last = [&shape[1..], &shape[..1]].concat();
            let order: Vec<usize> = [shape.len() - 1].into_iter().chain(0..shape.len() - 1).collect();
            let moved = weights.reshaped(&outputs_last).and_then(|stored| array::transpose(&stored, &order));
            add(moved, format!("The weights are not transposed: {role} still holds its output channels last"));
        }
    }
    variants
}

/// Weights scaled so that they are as large as the source's, as a whole or channel by channel.
fn rescaled_constants(case: &Case) -> Vec<Operands> {
    let mut variants = Vec::new();
    let is_weights = |tensor: &Tensor| tensor.dtype() == DType::F32 && tensor.rank() > 1;
    for (position, _, weights) in case.constants().filter(|(_, _, tensor)| is_weights(tensor)) {
        let (own_axis, role) = (output_axis(weights), case.role(position));
        let options = case.source_constants().into_iter();
        for option in options.filter(|option| is_weights(option) && option.len() == weights.len()) {
            for axes in [None, Some((own_axis, 0)), Some((own_axis, option.rank() - 1))] {
                let Ok((rescaled, (least, greatest))) = rescale(weights, option, axes) else { continue };
                let (least, greatest) = (rounded(least, 3), rounded(greatest, 3));
                let what = match axes {
                    None => format!("The weights' scale is wrong: {role} is {least} times the source's"),
                    Some(_) => format!(
                        "The weights' scales are wrong: the channels of {role} are {least} to {greatest} times the source's"
                    ),
                };
                variants.push(replaced(case, position, rescaled, what));
            }
        }
    }
    variants
}

/// `weights` made as long as `source`, and the least and the greatest ratio of their lengths. With `axes`, which
/// are those of the channels in each, every channel is scaled on its own.
fn rescale(weights: &Tensor, source: &Tensor, axes: Option<(usize, usize)>) -> Result<(Tensor, (f64, f64))> {
    let lengths = |tensor: &Tensor, kept_axis: Option<usize>| {
        let summed: Vec<usize> = (0..tensor.rank()).filter(|&axis| Some(axis) != kept_axis).collect();
        let squares = math::binary(math::Binary::Mul, tensor, tensor)?;
        math::unary(math::Unary::Sqrt, &math::reduce(math::Reduction::Sum, &squares, &summed, true)?)
    };
    let (own_axis, source_axis) = axes.unzip();
    let own = lengths(weights, own_axis)?;
    let ratios = math::binary(math::Binary::DivNoNan, &own, &lengths(source, source_axis)?.reshaped(own.shape())?)?;
    let range = extremes(ratios.values::<f64>()?.iter().copied());
    Ok((math::binary(math::Binary::DivNoNan, weights, &ratios)?, range))
}
