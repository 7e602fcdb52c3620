//! Changes of a layer's weights and bias.

use anyhow::Result;
use tensorscope_core::tensor::text::rounded;
use tensorscope_core::tensor::{DType, Dims, Tensor};
use tensorscope_kernels::array;
use tensorscope_kernels::distance::Errors;
use tensorscope_kernels::math::{self, Binary, Reduction, Unary};

use super::{Case, Trials, fits};
use crate::compare::record::StepId;
use crate::compare::{Cause, Reason, types};
use crate::runtime::Role;
use crate::runtime::role::{Function, Layer};

/// A layer's role and its weights, if they are constant.
fn weights_of(case: &Case, step: StepId) -> Result<Option<(Layer, Tensor)>> {
    let b = case.pairing.b;
    let Some(Role::Layer(layer)) = b.steps[step].role else { return Ok(None) };
    let Some(signal) = b.steps[step].operand(layer.weights).filter(|&signal| !b.signals[signal].varies) else {
        return Ok(None);
    };
    let weights = case.pairing.given(signal)?;
    Ok((weights.dtype() == DType::F32 && layer.output_axis < weights.rank()).then_some((layer, weights)))
}

/// The constant weights of the source's layers among the counterparts that have `len` elements.
fn source_weights(case: &Case, len: usize) -> Result<Vec<(Layer, Tensor)>> {
    let a = case.pairing.reference.trace;
    let mut found = Vec::new();
    for step in case.counterparts.iter().map(|&step| &a.steps[step]) {
        if let Some(Role::Layer(layer)) = step.role
            && let Some(signal) = step.operand(layer.weights)
            && !a.signals[signal].varies
            && a.signals[signal].len() == len
            && layer.output_axis < a.signals[signal].shape.len()
        {
            found.push((layer, a.real(signal)?.cast(DType::F32)?));
        }
    }
    Ok(found)
}

/// A bias where a layer has none: one of the source's constants, or what its results lack.
pub fn added_bias(trials: &mut Trials) -> Result<()> {
    let Some(Role::Layer(Layer { bias: Some(position), channel_axis, .. })) = trials.this().role else { return Ok(()) };
    let bias = trials.operand(position)?;
    if bias.as_ref().is_some_and(|bias| types::extremes_of(bias).is_ok_and(|extremes| extremes != (0.0, 0.0))) {
        return Ok(());
    }
    let shape = &trials.case.pairing.b.signals[trials.this().outputs[0]].shape;
    let Some(&channels) = shape.get(channel_axis).or(shape.last()) else { return Ok(()) };
    let state = if bias.is_some() { "all zeros" } else { "absent" };
    let mut options = trials.case.source_constants()?;
    options.extend(fits::channel_offsets(trials.case)?);
    for option in options.iter().filter(|option| option.len() == channels && option.dtype().is_float()) {
        let text = format!("The bias is missing: its operand is {state}, but the source adds one");
        trials.try_operand(position, option.reshaped(&[channels])?, Cause::MissingBias, text)?;
    }
    Ok(())
}

/// Weights with two axes exchanged or mirrored, or stored in another order than their shape says.
pub fn rearranged(trials: &mut Trials) -> Result<()> {
    let Some((layer, weights)) = weights_of(trials.case, trials.step)? else { return Ok(()) };
    let shape = weights.shape();
    let name = trials.operand_name(layer.weights);
    let long: Vec<usize> = (0..shape.len()).filter(|&axis| shape[axis] > 1).collect();
    let window: Vec<usize> = layer.window.iter().collect();

    let mut mirrorings = vec![(long.clone(), format!("The weights are in reverse order along every axis of {name}"))];
    mirrorings.push((window, format!("The kernel in {name} is rotated by half a turn")));
    for &axis in &long {
        let is_colours = shape[axis] == 3
            && layer.summed.iter().any(|summed| summed == axis)
            && layer.window.iter().all(|other| other != axis);
        let text = if is_colours {
            format!(
                "The weights expect the colours in the other order, as BGR for RGB: {name} is reversed along axis {axis}"
            )
        } else {
            format!("The weights are mirrored: {name} is reversed along axis {axis}")
        };
        mirrorings.push((vec![axis], text));
    }
    for (axes, text) in mirrorings {
        if !axes.is_empty() && !trials.is_done() {
            trials.try_operand(layer.weights, array::reverse(&weights, &axes)?, Cause::WeightOrder, text)?;
        }
    }

    // Each is the order in which the stored axes are read, and how the weights then are the source's.
    let mut orders: Vec<(Vec<usize>, String)> = Vec::new();
    for (index, &second) in long.iter().enumerate() {
        for &first in &long[..index] {
            let mut order = Vec::from_iter(0..shape.len());
            order.swap(first, second);
            orders.push((
                order,
                format!("The weights are transposed: axes {first} and {second} of {name} are exchanged"),
            ));
        }
    }
    if shape.len() > 2 {
        let order = [shape.len() - 1].into_iter().chain(0..shape.len() - 1).collect();
        orders.push((order, format!("The weights are not transposed: {name} still holds its output channels last")));
    }
    for (order, text) in orders {
        if trials.is_done() {
            break;
        }
        let mut stored = Dims::from_slice(shape);
        for (axis, &from) in order.iter().enumerate() {
            stored[from] = shape[axis];
        }
        trials.try_operand(
            layer.weights,
            array::transpose(&weights.reshaped(&stored)?, &order)?,
            Cause::WeightOrder,
            text,
        )?;
    }
    Ok(())
}

/// Weights scaled so that they are as large as the source's, as a whole or channel by channel.
pub fn rescaled(trials: &mut Trials) -> Result<()> {
    let Some((layer, weights)) = weights_of(trials.case, trials.step)? else { return Ok(()) };
    let name = trials.operand_name(layer.weights);
    for (source_layer, source) in source_weights(trials.case, weights.len())? {
        for axes in [None, Some((layer.output_axis, source_layer.output_axis))] {
            let own = lengths(&weights, axes.map(|(axis, _)| axis))?;
            let Ok(wanted) = lengths(&source, axes.map(|(_, axis)| axis))?.reshaped(own.shape()) else { continue };
            let ratios = math::binary(Binary::DivNoNan, &own, &wanted)?;
            let (least, greatest) = types::extremes_of(&ratios)?;
            let [least, greatest] = [least, greatest].map(|ratio| rounded(ratio, 3));
            let text = match axes {
                None => format!("The weights' scale is wrong: {name} is {least} times the source's"),
                Some(_) => format!(
                    "The weights' scales are wrong: the channels of {name} are {least} to {greatest} times the source's"
                ),
            };
            trials.try_operand(
                layer.weights,
                math::binary(Binary::DivNoNan, &weights, &ratios)?,
                Cause::WeightScale,
                text,
            )?;
        }
        if source.shape() == weights.shape()
            && source_layer.output_axis == layer.output_axis
            && reordered(trials.case)?.is_none()
        {
            let errors = Errors::between(&source, &weights)?;
            let text =
                format!("The weights differ: the cosine of {name} with the source's is {}", rounded(errors.cosine, 3));
            trials.try_operand(layer.weights, source, Cause::Constant, text)?;
        }
    }
    Ok(())
}

/// The length of the tensor, or of each of its slices along `kept_axis`.
fn lengths(tensor: &Tensor, kept_axis: Option<usize>) -> Result<Tensor> {
    let summed: Vec<usize> = (0..tensor.rank()).filter(|&axis| Some(axis) != kept_axis).collect();
    let squares = math::binary(Binary::Mul, tensor, tensor)?;
    math::unary(Unary::Sqrt, &math::reduce(Reduction::Sum, &squares, &summed, true)?)
}

/// A vector of factors that runs along the wrong axis, as an operand or folded into the weights.
pub fn factor_on_another_axis(trials: &mut Trials) -> Result<()> {
    let along = |vector: &Tensor, rank: usize, axis: usize| {
        vector.reshaped(&(0..rank).map(|other| if other == axis { vector.len() } else { 1 }).collect::<Dims>())
    };
    let is_vector =
        |tensor: &Tensor| tensor.dtype() == DType::F32 && tensor.len() > 1 && tensor.shape().contains(&tensor.len());
    if let Some(Role::Elementwise(Function::Binary(_))) = trials.this().role {
        let shape = &trials.case.pairing.b.signals[trials.this().outputs[0]].shape;
        for (position, vector) in
            trials.case.constants(trials.step)?.into_iter().filter(|(_, tensor)| is_vector(tensor))
        {
            for axis in (0..shape.len()).filter(|&axis| shape[axis] == vector.len()) {
                let text = format!(
                    "A constant broadcasts along the wrong axis: {} should run along axis {axis}",
                    trials.operand_name(position)
                );
                trials.try_operand(position, along(&vector, shape.len(), axis)?, Cause::FactorAxis, text)?;
            }
        }
    }
    let Some((layer, weights)) = weights_of(trials.case, trials.step)? else { return Ok(()) };
    for factors in trials.case.source_constants()?.into_iter().filter(is_vector) {
        let fitting: Vec<usize> = (0..weights.rank()).filter(|&axis| weights.shape()[axis] == factors.len()).collect();
        for &wrong in &fitting {
            for &right in fitting.iter().filter(|&&right| right != wrong) {
                let plain = math::binary(Binary::DivNoNan, &weights, &along(&factors, weights.rank(), wrong)?)?;
                let folded = math::binary(Binary::Mul, &plain, &along(&factors, weights.rank(), right)?)?;
                let text = format!(
                    "A factor is folded into the weights along the wrong axis: {wrong}, where it should be {right}"
                );
                trials.try_operand(layer.weights, folded, Cause::FactorAxis, text)?;
            }
        }
    }
    Ok(())
}

/// Says so if the weights are the source's, up to a factor for each output channel, in another order.
pub fn reordered(case: &Case) -> Result<Option<Reason>> {
    // Cosines above which two channels are the same, and below which they are not.
    const SAME: f64 = 0.9995;
    const DIFFERENT: f64 = 0.95;
    // Fewer elements than this look alike once they are sorted.
    const FEWEST: usize = 8;
    let Some(&step) = case.stretch.last() else { return Ok(None) };
    let Some((layer, weights)) = weights_of(case, step)? else { return Ok(None) };
    let channels = weights.shape()[layer.output_axis];
    let depth = weights.len() / channels.max(1);
    case.work.spend(4 * weights.len());
    let own = outputs_first(&weights, layer.output_axis)?;
    for (source_layer, source) in source_weights(case, weights.len())?.into_iter().filter(|_| depth >= FEWEST) {
        let other = outputs_first(&source, source_layer.output_axis)?;
        let cosine = |x: &[f32], y: &[f32]| Errors::of(x, y).cosine.abs();
        let mean = |cosines: &mut dyn Iterator<Item = f64>| cosines.sum::<f64>() / channels as f64;
        let in_order = mean(&mut own.chunks(depth).zip(other.chunks(depth)).map(|(x, y)| cosine(x, y)));
        if in_order >= DIFFERENT {
            continue;
        }
        let sorted_alike = |rows: &[f32], depth: usize| {
            let cosines =
                own.chunks(depth).zip(rows.chunks(depth)).map(|(x, y)| cosine(&magnitudes(x), &magnitudes(y)));
            cosines.sum::<f64>() / (own.len() / depth) as f64
        };
        let name = case.operand_name(step, layer.weights);
        let exchanged = source_layer.summed.iter().last().map(|axis| outputs_first(&source, axis)).transpose()?;
        let what = if sorted_alike(&other, depth) > SAME {
            format!("permuted: each output channel of {name} holds the source's values in another order")
        } else if exchanged
            .is_some_and(|rows| mean(&mut own.chunks(depth).zip(rows.chunks(depth)).map(|(x, y)| cosine(x, y))) > SAME)
        {
            format!("transposed: input and output channels are exchanged in {name}")
        } else if Errors::of(&magnitudes(&other), &magnitudes(&own)).relative < 1.0 - SAME {
            format!("permuted: {name} holds the source's values, but in other output channels")
        } else {
            continue;
        };
        let text = format!(
            "The weights are {what}. As they are stored, their cosine with the source's is {}.",
            rounded(in_order, 2)
        );
        return Ok(Some(Reason::new(Cause::WeightOrder, text)));
    }
    Ok(None)
}

fn outputs_first(weights: &Tensor, output_axis: usize) -> Result<Vec<f32>> {
    let order: Vec<usize> =
        [output_axis].into_iter().chain((0..weights.rank()).filter(|&axis| axis != output_axis)).collect();
    Ok(array::transpose(weights, &order)?.values()?.into_owned())
}

fn magnitudes(values: &[f32]) -> Vec<f32> {
    let mut sizes: Vec<f32> = values.iter().map(|value| value.abs()).collect();
    sizes.sort_unstable_by(f32::total_cmp);
    sizes
}
