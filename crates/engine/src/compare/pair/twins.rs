//! Divides a stretch that is known to be wrong. Where one fault follows another, no agreement between them can show
//! the first, so its partner is the value that stands in the same place in the source.

use anyhow::Result;
use rustc_hash::{FxHashMap, FxHashSet};
use tensorscope_core::tensor::Tensor;
use tensorscope_kernels::distance::Errors;

use super::layout::Partner;
use super::review::layouts;
use super::{Pairing, sparse};
use crate::compare::record::{SignalId, Step, StepId, Trace};
use crate::compare::replay::attempt;
use crate::compare::types;
use crate::runtime::Role;
use crate::runtime::role::{Function, Unary};

/// How many of the source's values after a step's operands are searched for its twin.
const SEARCHED: usize = 96;

/// Gives `end` its partner, and before that each step that leads to it and has a twin.
pub fn assign_with_stretch(pairing: &mut Pairing, end: SignalId, partner: Partner, is_harmless: &[bool]) -> Result<()> {
    let a = pairing.reference.trace;
    let b = pairing.b;
    let stretch = b.steps_before(end, usize::MAX, |signal| pairing.partner(signal).is_some() || is_harmless[signal]);
    let Some((&last, before)) = stretch.split_last() else { return Ok(()) };
    if before.is_empty() {
        return pairing.assign(end, partner);
    }
    if a.is_recording() {
        sparse::divide(pairing, before, end, &partner)?;
        pairing.link_up_to(last, usize::MAX)?;
        return pairing.assign(end, partner);
    }
    let starts = stretch.iter().flat_map(|&step| b.data_outputs(step)).filter_map(|signal| pairing.link_of(signal));
    let starts: FxHashSet<SignalId> = starts.flat_map(|link| &link.frontier).map(|&signal| a.origin(signal)).collect();
    let earliest = starts.iter().copied().min().unwrap_or(0);
    let stops = |signal: SignalId| signal <= earliest || starts.contains(&signal);
    let mut free: FxHashSet<StepId> = a.steps_before(a.origin(partner.signal), usize::MAX, stops).into_iter().collect();
    if let Some(producer) = a.signals[a.origin(partner.signal)].producer {
        free.remove(&producer);
    }

    let last_layer = stretch.iter().copied().rfind(|&step| b.steps[step].is_layer());
    for &step in before {
        for signal in b.data_outputs(step) {
            pairing.link_up_to(step, usize::MAX)?;
            if pairing.partner(signal).is_some() || pairing.assigned.contains_key(&signal) {
                continue;
            }
            let Some((twin, twin_step)) = twin(pairing, step, signal, &free)? else { continue };
            // A converter may fold a factor back from a later step. Only a layer further on rules that out.
            let is_folded = last_layer.is_none_or(|layer| layer <= step) && is_multiple(pairing, signal, &twin)?;
            if !is_folded && !does_harm(pairing, signal, &twin, end, &partner)? {
                free.remove(&twin_step);
                pairing.assign(signal, twin)?;
            }
        }
    }
    pairing.link_up_to(last, usize::MAX)?;
    if pairing.partner(end) == Some(&partner) { Ok(()) } else { pairing.assign(end, partner) }
}

/// The share of the error at `end` that is left if `signal` has the value `wanted`. None if the steps cannot run on it.
pub fn error_left(
    pairing: &Pairing,
    signal: SignalId,
    wanted: Tensor,
    end: SignalId,
    partner: &Partner,
) -> Result<Option<f64>> {
    let stops = |other: SignalId| other >= end || pairing.partner(other).is_some();
    let changes = FxHashMap::from_iter([(signal, wanted)]);
    let reached = pairing.b.propagate(changes, &|other| pairing.given(other), stops, |step, read| {
        Ok(pairing.run(step, read, 0)?.0.into_iter().map(Some).collect())
    });
    let Some(result) = attempt(reached)?.and_then(|mut reached| reached.remove(&end)) else { return Ok(None) };
    let error = |result: &Tensor| anyhow::Ok(pairing.reference.judge(partner, result, None)?.errors.difference);
    Ok(Some(error(&result)? / error(&pairing.own(end)?)?))
}

/// A converter may move an offset or an activation into a layer. The source's value in its place then adds to the error.
fn does_harm(
    pairing: &mut Pairing,
    signal: SignalId,
    twin: &Partner,
    end: SignalId,
    partner: &Partner,
) -> Result<bool> {
    const CLEARLY_MORE: f64 = 1.5;
    /// The trial runs all steps up to the end, which must not happen for every layer of a model.
    const FURTHEST_END: usize = 8;
    let b = pairing.b;
    let (Some(step), Some(last)) = (b.signals[signal].producer, b.signals[end].producer) else { return Ok(false) };
    if last - step > FURTHEST_END {
        return Ok(false);
    }
    pairing.link_up_to(last, usize::MAX)?;
    let own = pairing.own(signal)?;
    let wanted = pairing.reference.tensor(twin, own.shape(), own.dtype())?;
    Ok(error_left(pairing, signal, wanted, end, partner)?.is_some_and(|left| left > CLEARLY_MORE))
}

fn is_multiple(pairing: &Pairing, signal: SignalId, twin: &Partner) -> Result<bool> {
    const PARALLEL: f64 = 0.999;
    let own = pairing.own(signal)?;
    Ok(Errors::or_endless(&pairing.reference.tensor(twin, own.shape(), own.dtype())?, &own).cosine > PARALLEL)
}

/// The result of the step of the source, among the `free` ones, that does the work of `step`; and that step.
fn twin(
    pairing: &Pairing,
    step: StepId,
    signal: SignalId,
    free: &FxHashSet<StepId>,
) -> Result<Option<(Partner, StepId)>> {
    let Pairing { reference, b, .. } = pairing;
    let a = reference.trace;
    let this = &b.steps[step];
    let Some(link) = pairing.link_of(signal).filter(|_| !this.is_copy()) else { return Ok(None) };
    let has_exact_operands = b.data_inputs(step).all(|input| pairing.partner(input).is_some());
    let named = reference.named_in(b, signal);
    let mut pool = reference.following(&link.frontier, SEARCHED);
    pool.sort_by_key(|candidate| !named.contains(candidate));
    for candidate in pool {
        let Some(twin_step) = a.signals[candidate].producer.filter(|step| free.contains(step)) else { continue };
        let other = &a.steps[twin_step];
        let has_size = a.signals[candidate].len() == link.shape.iter().product::<usize>();
        let is_same_operator = a.operator(twin_step) == b.operator(step);
        let reads_the_same = || {
            let origins = |signal: SignalId| a.origin(signal);
            let given: FxHashSet<SignalId> = link.frontier.iter().copied().map(origins).collect();
            has_exact_operands && a.data_inputs(twin_step).map(origins).collect::<FxHashSet<_>>() == given
        };
        let mut result = candidate;
        if this.is_layer() {
            if !other.is_layer() || a.signals[candidate].layers != link.layers || !(has_size || reads_the_same()) {
                continue;
            }
            let is_rectified = types::extremes_of(&pairing.own(signal)?)?.0 >= 0.0;
            if !is_same_operator {
                result = after_fusable_steps(a, candidate, free, is_rectified);
            }
        } else if !(reads_the_same() && (is_same_operator || (has_size && are_akin(this, other)))) {
            continue;
        }
        return Ok(layouts(a, result, link).into_iter().next().map(|partner| (partner, twin_step)));
    }
    Ok(None)
}

/// Whether one could have been written for the other.
fn are_akin(step: &Step, other: &Step) -> bool {
    match (step.role, other.role) {
        (Some(Role::Elementwise(Function::Binary(x))), Some(Role::Elementwise(Function::Binary(y)))) => x == y,
        (Some(Role::Elementwise(x)), Some(Role::Elementwise(y))) => {
            let is_unary = |function| matches!(function, Function::Unary(_) | Function::Other);
            is_unary(x) && is_unary(y)
        }
        (Some(x), Some(y)) => std::mem::discriminant(&x) == std::mem::discriminant(&y),
        _ => false,
    }
}

/// What the source makes of a layer's result by the steps that converters fuse into it.
fn after_fusable_steps(a: &Trace, mut signal: SignalId, free: &FxHashSet<StepId>, with_activation: bool) -> SignalId {
    while let [next] = a.signals[signal].consumers[..]
        && free.contains(&next)
        && a.data_inputs(next).count() == 1
        && let Some(&result) = a.steps[next].outputs.first()
        && a.signals[result].shape == a.signals[signal].shape
    {
        let is_fusable = match a.steps[next].role {
            Some(Role::Copy | Role::Normalize | Role::Elementwise(Function::BiasAdd | Function::Binary(_))) => true,
            Some(Role::Elementwise(Function::Unary(Unary::Relu | Unary::Relu6 | Unary::Clamp(..)))) => with_activation,
            _ => false,
        };
        if !is_fusable {
            break;
        }
        signal = result;
    }
    signal
}

/// Whether `candidate` comes from the one layer of the source that reads what the layer behind `signal` reads.
pub fn is_same_layer(pairing: &Pairing, signal: SignalId, candidate: SignalId) -> bool {
    let a = pairing.reference.trace;
    let Some(link) = pairing.link_of(signal) else { return false };
    let is_given = |signal: SignalId| link.frontier.iter().any(|&known| a.origin(known) == a.origin(signal));
    let steps = a.steps_before(candidate, SEARCHED, is_given);
    steps.iter().filter(|&&step| a.steps[step].is_layer()).count() == 1 && a.signals[candidate].layers == link.layers
}
