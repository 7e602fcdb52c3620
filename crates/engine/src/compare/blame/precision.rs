//! Faults of precision: steps that are right, but whose types destroy something. They count by their effect.

use anyhow::Result;

use super::diagnosis::{self, Diagnosis};
use super::effect::Effects;
use super::rows::{Loss, Measured};
use super::{Faults, Inquiry};
use crate::compare::pair::Pairing;
use crate::compare::record::{Runs, SignalId};
use crate::compare::{Cause, Kind, Limits, Notes, Reason, outputs, percent};

/// Where no one step ruins an output, so many of those with the largest effects are named.
const MOST_CONTRIBUTORS: usize = 8;

struct Harm {
    loss: Loss,
    effect: f64,
}

/// `error` is that of the worst output in this sample.
pub fn find(
    runs: &Runs,
    inquiry: &Inquiry,
    error: f64,
    measured: &Measured,
    effects: &Effects,
    found: &mut Faults,
    notes: &mut Notes,
) -> Result<()> {
    let limits = &inquiry.options.limits;
    let max_error = inquiry.max_error;
    let is_beyond = inquiry.is_beyond && error > max_error;
    inconsistent_kernels(measured, limits, found)?;
    let has_wrong_step = found.list.iter().any(|fault| fault.kind == Kind::Logic);
    let seeks_contributors = is_beyond && !has_wrong_step;

    // Made-up inputs are not what the ranges were calibrated for.
    let counts_clipping = !runs.inputs.is_seeded;
    let is_damaged = |loss: &Loss| {
        if loss.clipping >= limits.saturation { counts_clipping } else { loss.error >= limits.damaged }
    };
    let mut suspects: Vec<Loss> = measured.losses.iter().copied().filter(|loss| loss.error > 0.0).collect();
    suspects.retain(|loss| seeks_contributors || (is_damaged(loss) && error >= limits.effect_of_erasure * max_error));
    // What reads an overflowed value only repeats that fault.
    let is_endless =
        |signal: SignalId| measured.loss(runs.b.origin(signal)).is_some_and(|loss| loss.error.is_infinite());
    let repeats = |step: usize| runs.b.data_inputs(step).any(is_endless);
    suspects.retain(|loss| !(loss.error.is_infinite() && runs.b.signals[loss.signal].producer.is_some_and(repeats)));
    suspects.sort_by(|x, y| y.error.total_cmp(&x.error));
    let mut harms = measure(found.pairing, &suspects, effects)?;
    if harms.len() < suspects.len() {
        notes.add(format!(
            "The effect on the outputs was measured for the {} operations that lose most, of {}.",
            harms.len(),
            suspects.len()
        ));
    }

    harms.sort_by(|x, y| y.effect.total_cmp(&x.effect));
    let known = found.list.iter().filter_map(|fault| fault.effect);
    let largest = harms.iter().map(|harm| harm.effect).chain(known).fold(0.0, f64::max);
    let mut contributors = 0;
    for Harm { loss, effect } in harms {
        let least_effect = if loss.error >= limits.erased { limits.effect_of_erasure } else { limits.effect_of_damage };
        let destroys = is_damaged(&loss) && effect >= least_effect * max_error;
        let contributes = seeks_contributors && effect > 0.0 && effect >= largest.min(max_error) / 2.0;
        if destroys || (contributes && contributors < MOST_CONTRIBUTORS) {
            let count = found.list.len();
            add(found, loss, diagnosis::diagnose(found.pairing, loss.signal)?, Some(effect));
            contributors += usize::from(!destroys && found.list.len() > count);
        }
    }
    if is_beyond && found.list.is_empty() {
        where_the_error_rises(runs, inquiry, measured, found)?;
    }
    Ok(())
}

/// The effects of as many of the first suspects as the work allows.
fn measure(pairing: &Pairing, suspects: &[Loss], effects: &Effects) -> Result<Vec<Harm>> {
    let mut harms = Vec::new();
    for (index, &loss) in suspects.iter().enumerate().take_while(|_| !effects.work.is_spent()) {
        pairing.b.runner.job.advance(index, suspects.len())?;
        let damaged = pairing.as_stored(loss.signal)?;
        if index == 0 {
            // From here on it is the source that runs, and both models' packed weights may not fit.
            pairing.b.runner.release()?;
        }
        harms.push(Harm { loss, effect: effects.of(loss.signal, damaged)? });
    }
    Ok(harms)
}

fn add(found: &mut Faults, loss: Loss, diagnosis: Diagnosis, effect: Option<f64>) {
    let b = found.pairing.b;
    let subject = match b.signals[loss.signal].producer {
        Some(step) if diagnosis.signal != loss.signal => format!("the result of the {} beside it", b.operator(step)),
        _ => "its result".into(),
    };
    let extent =
        if loss.error.is_finite() { format!("off by {}", percent(loss.error)) } else { "beyond any measure".into() };
    let symptom = format!("It is right in real numbers, but with its types {subject} is {extent}.");
    let mut fault = found.at(diagnosis.signal, Kind::Precision, symptom);
    fault.reason = Some(diagnosis.reason);
    fault.effect = effect;
    found.add(fault);
}

fn inconsistent_kernels(measured: &Measured, limits: &Limits, found: &mut Faults) -> Result<()> {
    let pairing = found.pairing;
    let b = pairing.b;
    for (signal, symptom) in &measured.inconsistent {
        // Either the kernel assumes the wrong scale, or its operand has one. An operand that saturates says which.
        let mut inputs = b.signals[*signal].producer.into_iter().flat_map(|step| b.data_inputs(step));
        let saturated = |input: SignalId| measured.loss(input).filter(|loss| loss.clipping >= limits.saturation);
        if let Some(loss) = inputs.find_map(saturated) {
            add(found, loss, diagnosis::diagnose(pairing, loss.signal)?, None);
            continue;
        }
        let mut fault = found.at(*signal, Kind::Logic, symptom.clone());
        let text = "A scale or zero point that it takes for granted, such as the bias's or one that operand and result \
                    must share, does not fit the others.";
        fault.reason = Some(Reason::new(Cause::Kernel, text.into()));
        found.add(fault);
    }
    Ok(())
}

/// The last resort: no step has an error of its own that accounts for the outputs', so many small ones add up.
fn where_the_error_rises(runs: &Runs, inquiry: &Inquiry, measured: &Measured, found: &mut Faults) -> Result<()> {
    for pair in inquiry.outputs {
        let Some((source, output)) = pair.signals(runs) else { continue };
        let expected = pair.arrange(&runs.a.real(source)?)?;
        let error = outputs::judge(&expected, &runs.b.real(output)?, &inquiry.options.limits)?.error;
        if error <= inquiry.max_error {
            continue;
        }
        // Back from the output, for as long as the error is of the same order.
        let is_off = |&signal: &SignalId| {
            measured.pair(signal).is_none_or(|pair| pair.accumulated.relative > inquiry.max_error / 2.0)
        };
        let earlier = |&signal: &SignalId| {
            let mut inputs = runs.b.data_inputs(runs.b.signals[signal].producer?);
            inputs.find(|input| runs.b.signals[*input].producer.is_some() && is_off(input))
        };
        let path = std::iter::successors(Some(output), earlier);
        let rise = path.filter(|&signal| measured.pair(signal).is_some()).last().unwrap_or(output);
        let symptom = format!(
            "No operation is far off by itself, but small errors add up to {} in an output. They begin to matter here.",
            percent(error)
        );
        found.add(found.at(rise, Kind::Precision, symptom));
        break;
    }
    Ok(())
}
