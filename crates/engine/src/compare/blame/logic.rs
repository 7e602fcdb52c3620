//! Faults of logic: a step that does not give its partner's value, a decision that goes the other way, a wrong shape.

use anyhow::Result;
use rustc_hash::{FxHashMap, FxHashSet};
use tensorscope_core::tensor::Shape;
use tensorscope_core::tensor::text::rounded;

use super::effect::Effects;
use super::rows::Measured;
use super::{Faults, Inquiry};
use crate::compare::explain::{self, Explainer};
use crate::compare::pair::{Pairing, Way};
use crate::compare::record::{Runs, SignalId, StepId};
use crate::compare::{Cause, Fault, Kind, Pair, Reason, outputs, percent};
use crate::runtime::{Role, ops};

pub fn find(runs: &Runs, inquiry: &Inquiry, measured: &Measured, effects: &Effects, found: &mut Faults) -> Result<()> {
    let pairing = found.pairing;
    let b = pairing.b;
    let limits = &inquiry.options.limits;
    let parting = first_other_decision(runs);
    let mut explainer = Explainer::new(pairing);
    // By the value at which a fault shows, the fault's place in the list.
    let mut known = FxHashMap::default();
    for step in b.data_steps() {
        b.runner.job.advance(step, b.steps.len())?;
        for signal in b.data_outputs(step) {
            let (Some(link), Some(pair)) = (pairing.link_of(signal), measured.pair(signal)) else { continue };
            // A source in narrow types has noise of its own, which B may well share.
            let is_reproduced =
                (b.is_narrow(step) && pair.own.relative <= limits.tolerance) || pair.accumulated.max_abs == 0.0;
            let inherits = link.way == Way::Not || b.steps[step].role == Some(Role::Loop);
            if !link.disagrees() || is_reproduced || (inherits && !found.list.is_empty()) {
                continue;
            }
            // A loop that ends early has its last iteration held against a later one of the source.
            let partner_step = link.partner.as_ref().and_then(|partner| runs.a.producer(partner.signal));
            let is_out_of_step =
                partner_step.is_some_and(|other| other.frame.iteration() != b.steps[step].frame.iteration());
            if let Some(decision) = parting
                && found.list.is_empty()
                && (is_out_of_step || b.decisions[decision].next_step <= step)
            {
                // From there on the two runs go different ways, and no step of one stands for a step of the other.
                found.add(other_decision(runs, decision, found)?);
                return Ok(());
            }
            if let Some(&place) = known.get(&b.signals[signal].value) {
                let fault: &mut Fault = &mut found.list[place];
                fault.occurrences += 1;
                continue;
            }

            let explanation = explainer.explain(signal, measured.counterparts(pairing, signal))?;
            let mut fault =
                found.at(explanation.signal, explanation.kind, symptom(pairing, signal, explanation.signal, pair)?);
            if explanation.reason.is_none() {
                fault.unpaired_before = explanation.unpaired_before.iter().map(|&step| b.steps[step].node).collect();
            }
            fault.reason = explanation.reason;
            if fault.kind == Kind::Precision {
                let effect = effects.of(signal, pairing.own(signal)?)?;
                let is_mere_rounding = fault.reason.as_ref().is_some_and(|reason| reason.cause == Cause::RoundedInside);
                if is_mere_rounding && effect < limits.effect_of_damage * inquiry.max_error {
                    continue;
                }
                fault.effect = Some(effect);
            }
            if let Some(producer) = b.signals[explanation.signal].producer {
                move_to_composite(pairing, producer, &mut fault);
            }
            known.insert(b.signals[signal].value, found.add(fault));
        }
    }
    wrong_outputs(runs, inquiry, found)
}

/// How far off the step is. The error shows at `signal`, and is blamed on `blamed`.
fn symptom(pairing: &Pairing, signal: SignalId, blamed: SignalId, pair: &Pair) -> Result<String> {
    let own = pairing.own(signal)?;
    let expected = pairing.given(signal)?;
    let subject = match pairing.b.signals[signal].producer {
        Some(step) if blamed != signal => format!("the result of the {} that follows", pairing.b.operator(step)),
        _ => "its result".into(),
    };
    let errors = &pair.own;
    let extent = if own.len() != expected.len() {
        format!("{subject} is {}, and the source's is {}", own.summary(), expected.summary())
    } else if errors.non_finite != [0, 0] {
        outputs::describe_non_finite(errors)
    } else if !errors.relative.is_finite() {
        format!("{subject} has values where the source has only zeros")
    } else {
        let noise =
            if pair.noise > 0.0 { format!("; its types explain {}", percent(pair.noise)) } else { String::new() };
        format!("{subject} is off by {} (at most {}){noise}", percent(errors.relative), rounded(errors.max_abs, 3))
    };
    let a = pairing.reference.trace;
    let (Some(link), Some(partner), true) = (pairing.link_of(signal), pairing.partner(signal), a.is_recording()) else {
        return Ok(format!("Given the source's inputs, {extent}."));
    };
    let agreeing: Vec<String> = link.frontier.iter().rev().map(|&known| format!("{:?}", a.name(known))).collect();
    let start =
        if agreeing.is_empty() { "the inputs".into() } else { format!("the recorded {}", agreeing.join(" and ")) };
    Ok(format!("From {start}, the model does not arrive at {:?}: {extent}.", a.name(partner.signal)))
}

/// A composite is one operation to its users, so a wrong constant that it is given is its own fault.
fn move_to_composite(pairing: &Pairing, step: StepId, fault: &mut Fault) {
    let b = pairing.b;
    let Some(entered) = b.steps[step].frame.entered() else { return };
    let is_handed_in = |signal: SignalId| {
        let constant = &b.signals[b.origin(signal)];
        !constant.varies && b.model[constant.value].graph != entered.graph
    };
    let is_about_the_step = |reason: &Reason| {
        matches!(reason.cause, Cause::Attribute | Cause::Operator | Cause::OperandOrder | Cause::Axis)
    };
    if ops::definition(b.model, entered.node).is_some_and(|op| op.is_composite)
        && b.steps[step].reads().any(is_handed_in)
        && !fault.reason.as_ref().is_some_and(is_about_the_step)
        && let Some(&result) = b.model[entered.node].outputs.first()
    {
        fault.symptom = format!("{} That is in its {} {:?}.", fault.symptom, b.operator(step), b.model[fault.b].name);
        fault.node = Some(entered.node);
        fault.operator = b.model[entered.node].op.spelling.clone();
        fault.b = result;
        fault.frame = entered.parent.clone();
    }
}

/// The first branch or iteration of B that goes another way than the source's. None unless the two models have the
/// same loops and branches.
fn first_other_decision(runs: &Runs) -> Option<usize> {
    let mut partners = FxHashMap::default();
    let mut taken = FxHashSet::default();
    for (index, (source, converted)) in runs.a.decisions.iter().zip(&runs.b.decisions).enumerate() {
        let is_first = !partners.contains_key(&converted.node);
        let is_same_place = *partners.entry(converted.node).or_insert(source.node) == source.node
            && is_first == taken.insert(source.node)
            && source.frame.iteration() == converted.frame.iteration();
        if !is_same_place {
            return None;
        }
        if source.outcome != converted.outcome {
            return Some(index);
        }
    }
    None
}

fn other_decision(runs: &Runs, index: usize, found: &Faults) -> Result<Fault> {
    let source = &runs.a.decisions[index];
    let converted = &runs.b.decisions[index];
    let is_right_when_exact = found.pairing.given(converted.condition)?.item::<i64>().ok() == Some(source.outcome);
    let node = &runs.b.model[converted.node];
    let symptom = format!(
        "It gives {} where the source's condition gives {}, so the {} {:?} goes another way.",
        converted.outcome, source.outcome, node.op.spelling, node.name
    );
    let (kind, text) = if is_right_when_exact {
        (Kind::Precision, "From the source's values it decides as the source does, so rounding tips the decision.")
    } else {
        (Kind::Logic, "It decides otherwise from the source's values too. What follows could not be compared.")
    };
    let mut fault = found.at(converted.condition, kind, symptom);
    fault.a = Some(runs.a.signals[source.condition].value);
    fault.reason = Some(Reason::new(Cause::Control, text.into()));
    Ok(fault)
}

/// Outputs that are wrong though no step is: of another shape, or not computed at all.
fn wrong_outputs(runs: &Runs, inquiry: &Inquiry, found: &mut Faults) -> Result<()> {
    let pairing = found.pairing;
    let has_faults = !found.list.is_empty();
    for pair in inquiry.outputs {
        let Some((source, signal)) = pair.signals(runs) else { continue };
        let is_computed = runs.b.producer(signal).is_some_and(|step| step.varies);
        if is_computed
            && (pair.axes.is_some()
                || pair.shape.is_some()
                || runs.a.signals[source].shape == runs.b.signals[signal].shape)
        {
            continue;
        }
        let expected = pair.arrange(&runs.a.real(source)?)?;
        let got = runs.b.real(signal)?;
        let error = outputs::judge(&expected, &got, &inquiry.options.limits)?.error;
        if !is_computed && error > inquiry.max_error {
            let what = if runs.b.signals[signal].varies { "the input itself" } else { "a constant" };
            found.add(found.at(
                signal,
                Kind::Logic,
                format!("The output is {what}, and is off by {}.", percent(error)),
            ));
        } else if expected.shape() != got.shape() && !(has_faults && expected.len() != got.len()) {
            let shapes = [got.shape(), expected.shape()].map(Shape::fixed);
            let symptom = format!("The output's shape is [{}], and the source's is [{}].", shapes[0], shapes[1]);
            let blamed = explain::where_shape_is_lost(pairing, signal);
            let mut fault = found.at(blamed, Kind::Logic, symptom);
            fault.reason =
                Some(Reason::new(Cause::Shape, "The values are right, but their shape is lost here.".into()));
            found.add(fault);
        }
    }
    Ok(())
}
