//! What goes wrong in half precision: a value overflows, a small one becomes zero, or a sum outgrows its result.

use anyhow::Result;
use tensorscope_core::model::catalogue;
use tensorscope_core::tensor::Tensor;
use tensorscope_core::tensor::text::rounded;
use tensorscope_kernels::distance::Errors;
use tensorscope_kernels::half;

use super::diagnosis::Diagnosis;
use crate::compare::pair::Pairing;
use crate::compare::record::{SignalId, StepId};
use crate::compare::replay::attempt;
use crate::compare::{Cause, Notes, Reason};

/// Rounds one thing at a time, and finds the one that accounts for the step's error.
pub fn diagnose(pairing: &Pairing, step: StepId, signal: SignalId) -> Result<Diagnosis> {
    let b = pairing.b;
    let position = b.steps[step].outputs.iter().position(|&output| output == signal).unwrap_or(0);
    let own = pairing.own(signal)?;
    let whole = Errors::or_endless(&own, &pairing.as_stored(signal)?).relative;
    // A few tiny values that become zero hardly change a result, but a division that follows tells.
    if b.is_halved(signal) && whole < pairing.reference.limits.damaged {
        let reason = what_f16_does("Its result", &own)?;
        if reason.cause == Cause::Underflow {
            return Ok(Diagnosis { signal, reason });
        }
    }
    let accounts_for_it = |result: &Tensor| Errors::or_endless(&own, result).relative >= whole / 2.0;

    for index in 0..b.steps[step].inputs.len() {
        let Some(operand) = b.steps[step].operand(index).filter(|&operand| b.is_halved(operand)) else { continue };
        let read = |other: SignalId| {
            let given = pairing.given(other)?;
            if other == operand { half::round(&given) } else { Ok(given) }
        };
        let results = attempt(pairing.replayer.on_other_constants(step, &read))?;
        if !results.is_some_and(|results| accounts_for_it(&results[position])) {
            continue;
        }
        let exact = pairing.given(operand)?;
        let origin = b.origin(operand);
        if b.producer(origin).is_some_and(|producer| producer.varies) {
            return Ok(Diagnosis { signal: origin, reason: what_f16_does("Its result", &exact)? });
        }
        let subject = match catalogue::operand_role(&b.model[b.steps[step].node], index) {
            Some(role) => format!("The operand \"{role}\""),
            None => format!("Operand {index}"),
        };
        return Ok(Diagnosis { signal, reason: what_f16_does(&subject, &exact)? });
    }
    if b.is_halved(signal) && accounts_for_it(&half::round(&own)?) {
        return Ok(Diagnosis { signal, reason: what_f16_does("Its result", &own)? });
    }
    let reason = if whole.is_finite() {
        Reason::new(Cause::RoundedInside, "Its operands and its result fit f16, but its sums lose digits.".into())
    } else {
        Reason::new(Cause::Overflow, "Its operands and its result fit f16, but its sums overflow.".into())
    };
    Ok(Diagnosis { signal, reason })
}

fn what_f16_does(subject: &str, exact: &Tensor) -> Result<Reason> {
    let values = exact.elements::<f32>()?;
    let peak = half::finite_peak(values);
    if half::nearest(peak).is_infinite() {
        let text = format!("{subject} overflows f16: it reaches {}, and the limit is 65504.", rounded(peak.into(), 3));
        return Ok(Reason::new(Cause::Overflow, text));
    }
    let lost = values.iter().filter(|&&value| value != 0.0 && half::nearest(value) == 0.0);
    Ok(match lost.map(|value| value.abs()).reduce(f32::max) {
        Some(greatest) => {
            let text = format!("{subject} underflows f16: values of {} become zero.", rounded(greatest.into(), 3));
            Reason::new(Cause::Underflow, text)
        }
        None => Reason::new(Cause::CoarseStep, format!("{subject} needs more digits than f16 has.")),
    })
}

/// Names the results that fit `f16` on this data, but may not on other data.
pub fn note_near_the_limit(pairing: &Pairing, notes: &mut Notes) -> Result<()> {
    let b = pairing.b;
    let mut near = Vec::new();
    for step in b.data_steps().filter(|&step| !b.steps[step].is_copy()) {
        for signal in b.data_outputs(step).filter(|&signal| b.is_halved(signal)) {
            let peak = half::finite_peak(&pairing.given(signal)?.values()?);
            if (half::NEAR_THE_LIMIT..=half::LIMIT).contains(&peak) {
                near.push(format!("{} ({})", b.model.short_name(b.signals[signal].value), rounded(peak.into(), 3)));
            }
        }
    }
    if !near.is_empty() {
        notes.add(format!("These values come near f16's limit of 65504: {}.", Notes::list(&near)));
    }
    Ok(())
}
