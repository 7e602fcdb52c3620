//! Finds the partners of wrong results, by trying which value of the source makes the following steps agree again.
//!
//! It goes through the steps once, and looks only a little way ahead, so its cost does not grow with the faults.

use std::collections::BTreeSet;

use anyhow::Result;
use rustc_hash::FxHashSet;

use super::layout::{Partner, long_axes, merges_into, other_orders};
use super::reference::Probe;
use super::{Link, Pairing, twins};
use crate::compare::Method;
use crate::compare::record::{SignalId, StepId, Trace};
use crate::runtime::Role;

/// How many steps are followed from a result to see whether it does harm, and how many may be run for that.
const MOST_FOLLOWED: usize = 512;
const MOST_RUN_AHEAD: usize = 32;
/// How many of the following steps, copies aside, test a candidate.
const WITNESSES: usize = 8;
/// A trial ends after this many steps that do not agree again. A layer counts as half of them.
const PATIENCE: usize = 8;
/// How many of the source's values are searched for candidates, and how many of them are tried: few for a large step.
const SEARCHED: usize = 384;
const FEWEST_CANDIDATES: usize = 6;
const MOST_CANDIDATES: usize = 32;
const WORK_FOR_CANDIDATES: usize = 1 << 20;

/// Among candidates that do equally well, a later one must be this much nearer to the result.
const CLEARLY_NEARER: f64 = 0.9;

pub fn review(pairing: &mut Pairing) -> Result<()> {
    let b = pairing.b;
    let mut review =
        Review { tried_until: vec![0; b.signals.len()], is_harmless: vec![false; b.signals.len()], pairing };
    for step in b.data_steps() {
        b.runner.job.advance(step, b.steps.len())?;
        for signal in b.data_outputs(step) {
            // Mending an operand may uncover a fault of the step itself.
            for _ in 0..=b.steps[step].inputs.len() {
                review.pairing.link_up_to(step, usize::MAX)?;
                if !review.look_into(step, signal)? {
                    break;
                }
            }
        }
        review.pairing.link_up_to(step, usize::MAX)?;
    }
    // A partner that was assigned late has undone the links of steps that were passed already.
    for step in b.data_steps() {
        review.pairing.link_up_to(step, usize::MAX)?;
        for signal in b.data_outputs(step) {
            if let Some((anchor, _)) = review.pairing.anchors.get(&signal).cloned()
                && review.pairing.partner(signal).is_none()
                && !review.pairing.assigned.contains_key(&signal)
            {
                review.pairing.assign(signal, anchor)?;
            }
        }
    }
    Ok(())
}

struct Review<'p, 't> {
    pairing: &'p mut Pairing<'t>,
    /// By signal: the last step that was a witness when it was tried.
    tried_until: Vec<StepId>,
    /// By signal: it has no partner, but a value that it leads to agrees.
    is_harmless: Vec<bool>,
}

/// A result that may be wrong, the value that it should have had, and how many more values vouch if it has.
struct Guess {
    suspect: SignalId,
    partner: Partner,
    gain: isize,
}

/// What comes of a result that has no partner.
struct Sequel {
    /// The first values on each path that agree.
    agreeing: Vec<SignalId>,
    /// Whether every path ends in one.
    recovers: bool,
}

/// What putting a candidate in the place of a result does to the following steps.
#[derive(Default)]
struct Trial {
    /// How many more values vouch than before.
    gain: isize,
    /// A value that vouched does no longer.
    breaks: bool,
    /// A marginal agreement has become a close one.
    tightens: bool,
}

impl Review<'_, '_> {
    /// Says whether a partner was assigned.
    fn look_into(&mut self, step: StepId, signal: SignalId) -> Result<bool> {
        if self.pairing.partner(signal).is_some() || self.pairing.assigned.contains_key(&signal) {
            return Ok(false);
        }
        let anchor = self.pairing.anchors.get(&signal).map(|(anchor, _)| anchor.clone());
        let sequel = self.sequel(signal)?;
        let found = if sequel.recovers && anchor.is_none() {
            self.hidden_fault(step, signal, &sequel)?
        } else {
            self.best_trial(step, signal)?.or(anchor.map(|anchor| (signal, anchor)))
        };
        let Some((suspect, partner)) = found else {
            self.is_harmless[signal] = !sequel.agreeing.is_empty();
            return Ok(false);
        };
        twins::assign_with_stretch(self.pairing, suspect, partner, &self.is_harmless)?;
        Ok(true)
    }

    fn sequel(&mut self, signal: SignalId) -> Result<Sequel> {
        let b = self.pairing.b;
        let mut sequel = Sequel { agreeing: Vec::new(), recovers: true };
        let mut pending = BTreeSet::from_iter(b.signals[signal].consumers.iter().copied());
        let mut allowed = MOST_RUN_AHEAD;
        for _ in 0..MOST_FOLLOWED {
            let Some(step) = pending.pop_first() else { return Ok(sequel) };
            let Some(linked) = self.pairing.link_up_to(step, allowed)? else { break };
            allowed -= linked;
            for &output in &b.steps[step].outputs {
                let is_anchor = self.pairing.anchors.contains_key(&output);
                if self.pairing.link_of(output).is_some_and(|link| link.agrees() && (link.is_new || is_anchor)) {
                    sequel.agreeing.push(output);
                    continue;
                }
                // What the last iteration that was looked into hands on has no reader here, but still counts.
                let is_handed_on = b.is_abridged
                    && b.steps[step].frame.iteration().is_some()
                    && b.signals[output].consumers.is_empty();
                sequel.recovers &= !is_anchor && !is_handed_on;
                pending.extend(&b.signals[output].consumers);
            }
        }
        Ok(Sequel { recovers: false, ..sequel })
    }

    /// A result can be wrong though later values agree: noise may cover the error, or a saturated softmax swallow it.
    /// If the converter had merely moved a factor forward, the source's value would make those later values worse.
    fn hidden_fault(&mut self, step: StepId, signal: SignalId, sequel: &Sequel) -> Result<Option<(SignalId, Partner)>> {
        let agreements = || sequel.agreeing.iter().filter_map(|&later| self.pairing.link_of(later)?.agreement);
        let is_marginal = agreements().any(|agreement| agreement.is_marginal);
        let is_weak = !agreements().any(|agreement| agreement.is_thorough);
        let this = &self.pairing.b.steps[step];
        if sequel.agreeing.is_empty() || this.is_copy() || !(is_marginal || is_weak) {
            return Ok(None);
        }
        let mut best = None;
        for suspect in self.suspects(step, signal) {
            for partner in self.candidates(suspect)? {
                let trial = self.try_in_place(suspect, &partner, StepId::MAX, true)?;
                let is_twin =
                    suspect == signal && this.is_layer() && twins::is_same_layer(self.pairing, signal, partner.signal);
                let is_fault = trial.tightens || (is_weak && (trial.gain > 1 || is_twin));
                if is_fault && !trial.breaks && trial.gain >= 0 {
                    self.keep_better(&mut best, Guess { suspect, partner, gain: trial.gain })?;
                }
            }
        }
        Ok(best.map(|best| (best.suspect, best.partner)))
    }

    fn best_trial(&mut self, step: StepId, signal: SignalId) -> Result<Option<(SignalId, Partner)>> {
        let last = self.last_witness(step)?;
        let mut best = None;
        for suspect in self.suspects(step, signal) {
            self.tried_until[suspect] = last;
            for partner in self.candidates(suspect)? {
                let gain = self.try_in_place(suspect, &partner, last, false)?.gain;
                if gain > 0 {
                    self.keep_better(&mut best, Guess { suspect, partner, gain })?;
                }
            }
        }
        Ok(best.map(|best| (best.suspect, best.partner)))
    }

    fn keep_better(&self, best: &mut Option<Guess>, guess: Guess) -> Result<()> {
        let pairing = &*self.pairing;
        let distance = |guess: &Guess| {
            anyhow::Ok(pairing.reference.judge(&guess.partner, &pairing.own(guess.suspect)?, None)?.errors.difference)
        };
        let is_copy = |guess: &Guess| pairing.b.producer(guess.suspect).is_some_and(|step| step.is_copy());
        let is_better = match best {
            None => true,
            Some(known) if known.gain != guess.gain => guess.gain > known.gain,
            // Where later steps clip, the value before an activation serves them as well as the one after it.
            Some(known) if known.suspect == guess.suspect => {
                let layers = |guess: &Guess| pairing.reference.trace.signals[guess.partner.signal].layers;
                known.partner.order == guess.partner.order
                    && layers(known) == layers(&guess)
                    && distance(&guess)? < CLEARLY_NEARER * distance(known)?
            }
            // If mending its operand does as much, a transposition has only passed the error on.
            Some(known) => is_copy(known) && !is_copy(&guess),
        };
        if is_better {
            *best = Some(guess);
        }
        Ok(())
    }

    /// Links the first steps that follow from `step`, and gives the last of them.
    fn last_witness(&mut self, step: StepId) -> Result<StepId> {
        let b = self.pairing.b;
        let mut pending = BTreeSet::from_iter(b.readers(step));
        let mut last = step;
        let mut witnesses = 0;
        // A sparse source has no values for the steps within a module.
        let wanted = if self.pairing.reference.trace.is_recording() { MOST_FOLLOWED / 4 } else { WITNESSES };
        while witnesses < wanted
            && let Some(next) = pending.pop_first()
            && self.pairing.link_up_to(next, MOST_RUN_AHEAD)?.is_some()
        {
            last = next;
            witnesses += usize::from(!b.steps[next].is_copy());
            pending.extend(b.readers(next));
        }
        Ok(last)
    }

    /// The result itself, and the results that the step reads. An operation that leaves out its bias or its
    /// activation agrees with an earlier value of the source, and a wrong transposition with its own operand.
    fn suspects(&self, step: StepId, signal: SignalId) -> Vec<SignalId> {
        let b = self.pairing.b;
        let may_err = |signal: SignalId| {
            b.producer(signal).is_some_and(|step| !step.is_copy() || matches!(step.role, Some(Role::Permutation(_))))
        };
        let mut suspects = Vec::new();
        if may_err(signal) && !self.pairing.anchors.contains_key(&signal) {
            suspects.push(signal);
        }
        for input in b.data_inputs(step) {
            let copied = |&signal: &SignalId| b.producer(signal).filter(|step| step.is_copy())?.operand(0);
            for earlier in std::iter::successors(Some(input), copied).take(WITNESSES) {
                let Some(link) = self.pairing.link_of(earlier) else { break };
                let is_open = match link.partner {
                    Some(_) => link.method != Method::User && !self.pairing.anchors.contains_key(&earlier),
                    None => self.tried_until[earlier] < step && !self.pairing.assigned.contains_key(&earlier),
                };
                if is_open && may_err(earlier) && b.signals[earlier].is_data() && !suspects.contains(&earlier) {
                    suspects.push(earlier);
                }
            }
        }
        suspects
    }

    /// The source's values that the result could have been meant to be, likeliest first.
    fn candidates(&self, signal: SignalId) -> Result<Vec<Partner>> {
        let Pairing { reference, b, .. } = &*self.pairing;
        let a = reference.trace;
        let (Some(link), Some(step)) = (self.pairing.link_of(signal), b.signals[signal].producer) else {
            return Ok(Vec::new());
        };
        let len: usize = link.shape.iter().product();
        let named = reference.named_in(b, signal);
        if let Some(namesake) = reference.namesake(b, signal)
            && a.signals[namesake].producer.is_some_and(|twin| a.operator(twin) == b.operator(step))
        {
            let mut partners = layouts(a, namesake, link);
            partners.retain(|partner| link.partner.as_ref() != Some(partner));
            return Ok(partners);
        }

        let mut pool = named.clone();
        match &link.partner {
            Some(known) => pool.extend(reference.following(&[known.signal], SEARCHED / 4)),
            None => pool.extend(reference.following(&link.frontier, SEARCHED)),
        }
        if a.is_recording() {
            let latest = link.frontier.first().copied().unwrap_or(0);
            let mut others = reference.of_size(len, &[]).to_vec();
            others.sort_by_key(|&candidate| candidate <= latest);
            let claimed = self.pairing.claimed();
            pool.extend(others);
            pool.retain(|&candidate| !claimed.contains(&a.origin(candidate)));
        }
        pool.retain(|&candidate| a.signals[candidate].len() == len || named.len() == 1 && named[0] == candidate);
        let transposes = b.steps[step].is_copy();
        if let Some(known) = &link.partner {
            // It computes something right, so it can only have stopped short or moved its elements wrongly.
            let is_copy = |candidate: SignalId| a.origin(candidate) == a.origin(known.signal);
            let layers = a.signals[known.signal].layers;
            pool.retain(|&candidate| is_copy(candidate) == transposes && a.signals[candidate].layers == layers);
            if transposes {
                pool.retain(|&candidate| a.signals[candidate].shape == link.shape);
                return Ok(pool.into_iter().map(Partner::from).filter(|partner| partner != known).collect());
            }
        }

        // What a sibling gives is taken. In this place it would make the sibling's readers agree a second time.
        let siblings = b.data_inputs(step).flat_map(|input| b.signals[input].consumers.iter().take(WITNESSES));
        let results = siblings.filter(|&&other| other != step).flat_map(|&other| b.data_outputs(other));
        let vouching = results.filter(|&result| self.pairing.vouches(result));
        let taken: Vec<SignalId> = vouching.filter_map(|result| Some(self.pairing.partner(result)?.signal)).collect();
        pool.retain(|candidate| !taken.contains(candidate) || named.contains(candidate));
        // Any iteration's state would make a loop's body agree.
        let iteration = b.steps[step].frame.iteration();
        let is_in_step =
            |&candidate: &SignalId| a.producer(candidate).is_some_and(|step| step.frame.iteration() == iteration);
        if a.has_loops && b.has_loops && pool.iter().any(is_in_step) {
            pool.retain(is_in_step);
        }
        let feeds_a_layer = feeds_a_layer(b, signal);
        pool.sort_by_key(|&candidate| {
            let layers = if a.is_recording() { 0 } else { a.signals[candidate].layers.abs_diff(link.layers) };
            let is_given = !transposes && link.frontier.iter().any(|&known| a.origin(known) == a.origin(candidate));
            let has_other_shape = long_axes(&a.signals[candidate].shape) != long_axes(&link.shape);
            (
                !named.contains(&candidate),
                is_given,
                layers,
                self::feeds_a_layer(a, candidate) != feeds_a_layer,
                has_other_shape,
            )
        });
        let mut seen = FxHashSet::default();
        pool.retain(|&candidate| seen.insert(if transposes { candidate } else { a.origin(candidate) }));
        let most = (WORK_FOR_CANDIDATES / b.work(step)).clamp(FEWEST_CANDIDATES, MOST_CANDIDATES);
        let mut partners: Vec<Partner> = pool.iter().flat_map(|&candidate| layouts(a, candidate, link)).collect();
        if partners.len() > most {
            // The nearest in value is always among those tried.
            let own = self.pairing.own(signal)?;
            let probe = Probe::new(reference, &own, true)?;
            let nearest =
                partners[most..].iter().min_by(|x, y| probe.distance(x).total_cmp(&probe.distance(y))).cloned();
            partners.truncate(most);
            partners.extend(nearest);
        }
        Ok(partners)
    }

    /// Links the steps after `suspect`, up to `last`, as if it had `partner`, and then puts everything back.
    fn try_in_place(&mut self, suspect: SignalId, partner: &Partner, last: StepId, must_keep: bool) -> Result<Trial> {
        let pairing = &mut *self.pairing;
        let b = pairing.b;
        let mut replaced = vec![(suspect, pairing.links[suspect].clone())];
        pairing.set_partner(suspect, partner.clone(), Method::Structure, None);
        let mut pending = BTreeSet::from_iter(b.signals[suspect].consumers.iter().copied());
        let mut trial = Trial::default();
        let patience = if must_keep || pairing.reference.trace.is_recording() { MOST_FOLLOWED / 4 } else { PATIENCE };
        let mut misses = 0;
        while let Some(step) = pending.pop_first()
            && step <= last
            && !(must_keep && trial.breaks)
        {
            if misses >= patience || replaced.len() > MOST_FOLLOWED {
                trial.breaks = true;
                break;
            }
            if !pairing.is_linked(step) {
                continue;
            }
            let outputs = &b.steps[step].outputs;
            let vouched: Vec<bool> = outputs.iter().map(|&output| pairing.vouches(output)).collect();
            let first = replaced.len();
            replaced.extend(outputs.iter().map(|&output| (output, pairing.links[output].clone())));
            pairing.link(step)?;
            if b.steps[step].is_layer() {
                misses += PATIENCE / 2;
            } else if !b.steps[step].is_copy() {
                misses += 1;
            }
            for ((output, old), vouched) in replaced[first..].iter().zip(vouched) {
                let (Some(old), Some(new)) = (old, pairing.link_of(*output)) else { continue };
                let vouches = pairing.vouches(*output);
                trial.gain += isize::from(vouches) - isize::from(vouched);
                trial.breaks |= old.agrees() && (!new.agrees() || (vouched && old.partner != new.partner));
                if vouches {
                    misses = 0;
                }
                if let (Some(before), Some(after)) = (old.agreement, new.agreement) {
                    trial.tightens |= before.is_marginal && after.errors.difference < before.errors.difference / 2.0;
                }
                if new.partner.is_none() || new.partner != old.partner {
                    pending.extend(&b.signals[*output].consumers);
                }
            }
        }
        for (signal, link) in replaced {
            pairing.links[signal] = link;
        }
        Ok(trial)
    }
}

/// The few orders of a candidate's axes that could give the result, beginning with the order that its operands have.
pub(super) fn layouts(a: &Trace, signal: SignalId, link: &Link) -> Vec<Partner> {
    const MOST_LAYOUTS: usize = 3;
    let from = long_axes(&a.signals[signal].shape);
    let to = long_axes(&link.shape);
    let mut orders = other_orders(&from, &to);
    if from == to {
        orders.retain(|order| link.order.as_ref() == Some(order));
    }
    let mut partners: Vec<Partner> = orders.into_iter().map(|order| Partner { signal, order: Some(order) }).collect();
    if partners.is_empty() || merges_into(&from, &to) || merges_into(&to, &from) {
        partners.insert(0, signal.into());
    }
    partners.sort_by_key(|partner| partner.order != link.order);
    partners.truncate(MOST_LAYOUTS);
    partners
}

/// Whether a layer reads the signal or a copy of it.
fn feeds_a_layer(trace: &Trace, signal: SignalId) -> bool {
    let mut pending = vec![signal];
    for _ in 0..WITNESSES {
        let Some(signal) = pending.pop() else { break };
        for step in trace.signals[signal].consumers.iter().take(WITNESSES).map(|&step| &trace.steps[step]) {
            if step.is_layer() {
                return true;
            }
            if step.is_copy() {
                pending.extend(&step.outputs);
            }
        }
    }
    false
}
