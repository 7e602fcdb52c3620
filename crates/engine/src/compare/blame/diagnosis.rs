//! Says which type it is that a step's loss of precision comes from, and what is amiss with it.

use std::collections::VecDeque;

use anyhow::{Context, Result};
use tensorscope_core::tensor::text::rounded;
use tensorscope_core::tensor::{DType, Tensor};
use tensorscope_kernels::distance::{self, Errors, LEAST_HUGE};

use crate::compare::pair::Pairing;
use crate::compare::record::{SignalId, StepId, Trace};
use crate::compare::replay::attempt;
use crate::compare::types::{self, Range};
use crate::compare::{Cause, Reason, outputs, percent};
use crate::runtime::Role;

/// How many operands are tried as the cause, and how many values are followed that share a scale.
const MOST_TRIED: usize = 8;
/// Values that span fewer steps than this are all but lost, and those that span more are at home in their type.
const FEW_STEPS: f64 = 4.0;
const MANY_STEPS: f64 = 32.0;

pub struct Diagnosis {
    /// The result of the step whose type is the cause.
    pub signal: SignalId,
    pub reason: Reason,
}

/// Rounds one thing at a time: each operand, the weights, and the result.
pub fn diagnose(pairing: &Pairing, signal: SignalId) -> Result<Diagnosis> {
    let b = pairing.b;
    let step = b.signals[signal].producer.context("an input has no loss of its own")?;
    let mut signals = b.steps[step].reads().chain([signal]);
    if b.runner.in_half && !signals.any(|signal| types::quantization(b.ty(signal)).is_some()) {
        return super::half::diagnose(pairing, step, signal);
    }
    let position = b.steps[step].outputs.iter().position(|&output| output == signal).unwrap_or(0);
    let exact = pairing.given(signal)?;
    let own = pairing.own(signal)?;
    let error = |expected: &Tensor, got: &Tensor| {
        outputs::judge(expected, got, &pairing.reference.limits).map(|judged| judged.error)
    };

    let mut worst_value = signal;
    let mut of_values = error(&exact, &types::round_trip(&exact, b.ty(signal))?)?;
    for input in b.data_inputs(step).filter(|&input| types::is_narrow(b.ty(input))).take(MOST_TRIED) {
        let read = |other: SignalId| {
            let given = pairing.given(other)?;
            if other == input { types::round_trip(&given, b.ty(input)) } else { Ok(given) }
        };
        if let Some(results) = attempt(pairing.replayer.in_real_numbers(step, &read, None))? {
            let of_input = error(&own, &results[position])?;
            if of_input >= of_values {
                worst_value = input;
                of_values = of_input;
            }
        }
    }
    let of_weights = error(&exact, &own)?;
    let whole = error(&exact, &pairing.as_stored(signal)?)?;
    // A step that only moves integers takes its operand's scale for granted, so a misfit is that operand's.
    if let Some(input) = keeps_the_range_of(b, step).filter(|&input| Range::of(b.ty(input)) != Range::of(b.ty(signal)))
        && worst_value == input
    {
        return narrow_value(pairing, first_of_its_range(b, input));
    }
    if of_values.max(of_weights) < whole / 2.0 {
        return Ok(Diagnosis { signal, reason: rounded_inside(pairing, step, of_weights)? });
    }
    if of_weights > of_values {
        return Ok(Diagnosis { signal, reason: rounded_weights(pairing, step, of_weights)? });
    }
    let mut diagnosis = narrow_value(pairing, first_of_its_range(b, worst_value))?;
    // A model's input is blamed on the operation that reads it.
    if b.signals[diagnosis.signal].producer.is_none() {
        let reader = b.signals[diagnosis.signal].consumers.first().and_then(|&step| b.data_outputs(step).next());
        diagnosis.signal = reader.unwrap_or(signal);
    }
    Ok(diagnosis)
}

/// The one operand whose stored values the step hands on.
fn keeps_the_range_of(b: &Trace, step: StepId) -> Option<SignalId> {
    let role = b.steps[step].role?;
    let keeps = role.moved_operands().is_some() || matches!(role, Role::Pad | Role::Pool(_) | Role::Resize { .. });
    match b.data_inputs(step).collect::<Vec<_>>()[..] {
        [input] if keeps => Some(input),
        _ => None,
    }
}

/// The value from which `signal` has its range, through steps that have to keep it.
fn first_of_its_range(b: &Trace, mut signal: SignalId) -> SignalId {
    while let Some(input) = b.signals[signal].producer.and_then(|step| keeps_the_range_of(b, step))
        && Range::of(b.ty(input)) == Range::of(b.ty(signal))
        && b.signals[input].dtype == b.signals[signal].dtype
    {
        signal = input;
    }
    signal
}

fn narrow_value(pairing: &Pairing, signal: SignalId) -> Result<Diagnosis> {
    let b = pairing.b;
    let exact = pairing.given(signal)?;
    let (low, high) = types::extremes_of(&exact)?;
    let what = if b.signals[signal].producer.is_some() { "result" } else { "input" };
    let reach = format!("from {} to {}", rounded(low, 3), rounded(high, 3));
    let kept = Errors::or_endless(&exact, &types::round_trip(&exact, b.ty(signal))?);
    let Some(range) = Range::of(b.ty(signal)) else {
        let dtype = b.signals[signal].dtype;
        let reason = if kept.non_finite[1] > 0 {
            Reason::new(Cause::Overflow, format!("The {what} overflows {dtype}: its values reach {reach}."))
        } else {
            Reason::new(
                Cause::CoarseStep,
                format!("{dtype} has too few digits for the {what}, whose values reach {reach}."),
            )
        };
        return Ok(Diagnosis { signal, reason });
    };

    let step = rounded(range.step, 3);
    if high - low < FEW_STEPS * range.step
        && let Some((setter, extreme)) = what_sets_the_scale(pairing, signal, range)?
    {
        let text = format!(
            "Its result reaches {}, which sets a step of {step}. An operand has to share that step, and its values, {reach}, round away.",
            rounded(extreme, 3)
        );
        return Ok(Diagnosis { signal: setter, reason: Reason::new(Cause::CoarseStep, text) });
    }
    let clipping = Errors::or_endless(&exact, &range.clip(&exact)?).relative;
    if clipping >= kept.relative / 2.0 {
        let values = exact.values::<f64>()?;
        let outside = values.iter().filter(|&&value| value < range.least || value > range.greatest).count();
        let bounds = format!("{} to {}", rounded(range.least, 3), rounded(range.greatest, 3));
        let reason = if low <= -LEAST_HUGE && range.least > low / LEAST_HUGE {
            let text =
                format!("A mask is lost: the {what} should reach {}, but its range is {bounds}.", rounded(low, 3));
            Reason::new(Cause::LostMask, text)
        } else {
            let share = percent(outside as f64 / values.len() as f64);
            let text = format!(
                "The {what} saturates: its range is {bounds}, but the values reach {reach}. Clipping {share} of them causes an error of {}.",
                percent(clipping)
            );
            Reason::new(Cause::Saturation, text)
        };
        return Ok(Diagnosis { signal, reason });
    }

    let text = match starved_channels(&exact, range, exact.rank().saturating_sub(1), &format!("the {what}"))? {
        Some(text) => text,
        None => {
            format!("One step of the {what} is {step}, which is too coarse for what is made of its values, {reach}.")
        }
    };
    Ok(Diagnosis { signal, reason: Reason::new(Cause::CoarseStep, text) })
}

/// A later value with the same scale that does need so wide a range, and its element of the greatest magnitude.
fn what_sets_the_scale(pairing: &Pairing, signal: SignalId, range: Range) -> Result<Option<(SignalId, f64)>> {
    let b = pairing.b;
    let mut pending = VecDeque::from([signal]);
    for _ in 0..MOST_TRIED {
        let Some(signal) = pending.pop_front() else { break };
        let (low, high) = types::extremes_of(&pairing.given(signal)?)?;
        if high - low > MANY_STEPS * range.step {
            return Ok(Some((signal, if -low > high { low } else { high })));
        }
        let results = b.signals[signal].consumers.iter().flat_map(|&step| b.data_outputs(step));
        pending.extend(results.filter(|&result| Range::of(b.ty(result)).is_some_and(|other| other.step == range.step)));
    }
    Ok(None)
}

/// Says so if one step is too coarse for many channels, because their ranges differ widely.
fn starved_channels(real: &Tensor, range: Range, axis: usize, what: &str) -> Result<Option<String>> {
    if axis >= real.rank() {
        return Ok(None);
    }
    let channels = distance::slices(real, real, axis)?;
    let starved = channels.iter().filter(|channel| channel.peak < FEW_STEPS * range.step).count();
    let widest = channels.iter().map(|channel| channel.peak).fold(0.0, f64::max);
    if starved * 4 < channels.len() || widest <= MANY_STEPS * range.step {
        return Ok(None);
    }
    Ok(Some(format!(
        "One scale ({}) is shared by very different ranges: {starved} of the {} channels of {what} span fewer than \
         {FEW_STEPS} steps, while the widest reaches {}.",
        rounded(range.step, 3),
        channels.len(),
        rounded(widest, 3)
    )))
}

fn rounded_weights(pairing: &Pairing, step: StepId, error: f64) -> Result<Reason> {
    let b = pairing.b;
    let constants = b.steps[step].reads().filter(|&signal| b.signals[signal].rounded);
    let Some(weights) = constants.max_by_key(|&signal| b.signals[signal].len()) else {
        let text = format!("Constants that were rounded just before it cost {}.", percent(error));
        return Ok(Reason::new(Cause::RoundedWeights, text));
    };
    let stored = b.origin(weights);
    let mut text = format!("Rounding its weights to {} costs {}.", b.signals[stored].dtype, percent(error));
    if let (Some(range), Some(Role::Layer(layer))) = (Range::of(b.ty(stored)), b.steps[step].role)
        && let Some(starved) = starved_channels(&b.real(weights)?, range, layer.output_axis, "the weights")?
    {
        text = format!("{text} {starved}");
    }
    Ok(Reason::new(Cause::RoundedWeights, text))
}

fn rounded_inside(pairing: &Pairing, step: StepId, of_weights: f64) -> Result<Reason> {
    let b = pairing.b;
    let text = match (b.steps[step].role, b.data_inputs(step).next()) {
        (Some(Role::Layer(_)), Some(input)) if b.signals[input].dtype == DType::F32 => {
            let values = pairing.given(input)?;
            let mut sizes: Vec<f32> = values.values::<f32>()?.iter().map(|value| value.abs()).collect();
            sizes.sort_unstable_by(f32::total_cmp);
            let size = |place: usize| rounded(sizes.get(place).copied().unwrap_or(0.0).into(), 3);
            format!(
                "It rounds its input to 8 bits as it runs. The largest element, {}, sets the step, while half are below {}. \
                 Its weights cost only {}.",
                size(sizes.len().saturating_sub(1)),
                size(sizes.len() / 2),
                percent(of_weights)
            )
        }
        _ => "Its operands and its result fit their types, so the loss arises within its own arithmetic.".into(),
    };
    Ok(Reason::new(Cause::RoundedInside, text))
}
