//! Finds the operations at fault.
//!
//! A result with no partner is no fault by itself: converters fold and reorder. But if nothing after it agrees
//! again, something went wrong nearby. Each operation there is tried as the culprit by putting one of the source's
//! values in place of its result. The right one makes the most of what follows agree again.

use std::collections::BTreeSet;

use anyhow::Result;
use rustc_hash::FxHashSet;

use super::Method;
use super::alignment::{Alignment, Link, Links};
use super::measure::numbers;
use super::partners::{Partner, is_dust};
use super::trace::SignalId;

/// How many operations after the first unexplained one are tried as the culprit, and how many test it.
const SUSPECTS: usize = 12;
const WITNESSES: usize = 24;
const CANDIDATES_FOR_EACH: usize = 8;
/// A trial that has not restored one value after this many operations is given up.
const PATIENCE: usize = 10;
const MOST_FAULTS: usize = 64;
/// The least relative error that counts as a fault where later values agree in spite of it.
const LEAST_MASKED: f64 = 0.05;
/// A layer, its bias or normalization, and its activation.
const DIRECT_STEPS: usize = 4;

pub struct Culprit {
    pub signal: SignalId,
    /// The source's value that the result agrees with, though it should have gone further.
    pub stops_at: Option<SignalId>,
    /// The operations just before it that nothing vouches for.
    pub unpaired_before: Vec<usize>,
}

struct Trial {
    /// Two for each later value that agrees again, and one for being an output with a known partner.
    score: usize,
    signal: SignalId,
    partner: Partner,
}

/// Finds each culprit, and gives it its true partner so that what follows can be judged in turn.
pub fn culprits(alignment: &mut Alignment) -> Result<Vec<Culprit>> {
    let (trace, mut found) = (alignment.converted, Vec::new());
    let mut excused: FxHashSet<usize> = FxHashSet::default();
    while found.len() < MOST_FAULTS {
        let vouched = alignment.vouched_for();
        let open: Vec<usize> = alignment
            .operations
            .iter()
            .copied()
            .filter(|&index| !vouched[index] && !excused.contains(&index))
            .collect();
        if open.is_empty() {
            break;
        }
        // What leads to an open operation is suspect too, even if another of its consumers agrees.
        let is_unpaired = |index: usize| {
            let unpaired = |signal| alignment.links.get(signal).is_some_and(|link| link.partner.is_none());
            !excused.contains(&index) && trace.operations[index].outputs.iter().all(unpaired)
        };
        let leading = ancestors(alignment, open[0], &is_unpaired).into_iter().rev().take(SUSPECTS / 2).rev();
        let window: Vec<usize> = leading.chain(open).take(WITNESSES).collect();
        let window = &window[..];
        let Some(Trial { signal, partner, .. }) = best_trial(alignment, window)? else {
            excused.extend(&window[..window.len().min(SUSPECTS)]);
            continue;
        };
        let Some(producer) = trace.signals[signal].producer else { break };
        let unpaired_before = ancestors(alignment, producer, &|index| !vouched[index]);
        excused.extend(&unpaired_before);
        excused.insert(producer);
        found.push(Culprit { signal, stops_at: convict(alignment, signal, producer, partner)?, unpaired_before });
    }

    for index in alignment.operations.clone() {
        if found.len() < MOST_FAULTS
            && !excused.contains(&index)
            && let Some(Trial { signal, partner, .. }) = masked_fault(alignment, index)?
            && let Some(producer) = trace.signals[signal].producer
        {
            let stops_at = convict(alignment, signal, producer, partner)?;
            found.push(Culprit { signal, stops_at, unpaired_before: Vec::new() });
        }
    }
    Ok(found)
}

/// Gives `signal` its true partner, and returns the partner that it had.
fn convict(alignment: &mut Alignment, signal: SignalId, producer: usize, partner: Partner) -> Result<Option<SignalId>> {
    let former = alignment.links.get(&signal).and_then(|link| Some(link.partner.as_ref()?.0.signal));
    let method = match alignment.anchors.get(&signal) {
        Some(&(_, method)) => method,
        None if alignment.names_agree(partner.signal, signal) => Method::Name,
        None => Method::Structure,
    };
    alignment.fixed.insert(signal, Some((partner, method)));
    alignment.align_from(producer)?;
    Ok(former)
}

/// An unpaired result can be wrong though a later value agrees, as a saturated softmax does whatever it is given.
/// If the converter had merely moved a factor forward, the source's value would make that later one worse.
fn masked_fault(alignment: &Alignment, index: usize) -> Result<Option<Trial>> {
    let trace = alignment.converted;
    let is_unpaired = |signal: &SignalId| alignment.links.get(signal).is_some_and(|link| link.partner.is_none());
    if !trace.operations[index].outputs.iter().all(is_unpaired) {
        return Ok(None);
    }
    let mut best: Option<Trial> = None;
    for signal in suspects(alignment, &[index]) {
        let (own, Some(producer)) = (&alignment.links[&signal].own, trace.signals[signal].producer) else { continue };
        for partner in candidates(alignment, signal) {
            alignment.job.check()?;
            let judged = alignment.source.judge(&partner, &own.value, own.noise());
            let is_far = alignment.source.trace.signals[partner.signal].stored.shape() == own.value.shape()
                && matches!(judged, Some((errors, false)) if errors.relative > LEAST_MASKED);
            if let Some(score) = is_far.then(|| harmless_restorations(alignment, producer, signal, &partner)).flatten()
                && (score > 0 || producer == index)
                && best.as_ref().is_none_or(|best| score > best.score)
            {
                best = Some(Trial { score, signal, partner });
            }
        }
    }
    Ok(best)
}

/// The results of `open` operations, and the paired values that they read: an operation that leaves out its bias or
/// its activation agrees with an earlier value of the source.
fn suspects(alignment: &Alignment, open: &[usize]) -> Vec<SignalId> {
    let operations = || open.iter().map(|&index| &alignment.converted.operations[index]);
    let inputs =
        operations().flat_map(|operation| operation.reads()).flat_map(|input| sharing_partner(alignment, input));
    let all: BTreeSet<SignalId> = inputs.chain(operations().flat_map(|operation| operation.outputs.clone())).collect();
    all.into_iter()
        .filter(|signal| alignment.links.contains_key(signal) && !alignment.fixed.contains_key(signal))
        .collect()
}

/// How many unpaired values find a partner once `signal` is replaced, if the pairs that follow get no worse.
fn harmless_restorations(alignment: &Alignment, producer: usize, signal: SignalId, partner: &Partner) -> Option<usize> {
    let (trace, source) = (alignment.converted, &alignment.source);
    let mut trial = replacing(alignment, signal, partner);
    let mut pending =
        BTreeSet::from_iter(trace.signals[signal].consumers.iter().copied().filter(|&index| index > producer));
    let (mut restored, mut witnesses, mut replayed) = (0, 0, 0);
    while let Some(index) = pending.pop_first() {
        replayed += 1;
        (replayed <= WITNESSES).then_some(())?;
        for (output, link) in alignment.link(&trial, index) {
            let before = alignment.links.get(&output)?;
            if let Some((known, _)) = &before.partner {
                let judge = |link: &Link| source.judge(known, &link.own.value, link.own.noise());
                let ((old, _), (new, agrees)) = (judge(before)?, judge(&link)?);
                let allowance = source.allowance(known.signal, &new, link.own.noise());
                (agrees && new.difference <= old.difference.max(allowance / 3.0)).then_some(())?;
                witnesses += 1;
            } else {
                restored += usize::from(is_restored(alignment, output, &link));
                pending.extend(&trace.signals[output].consumers);
                trial.insert(output, link);
            }
        }
    }
    // With nothing restored, only a name or the lack of any step between says that the two belong together.
    let is_direct = source
        .between(&alignment.links[&signal].boundary, partner.signal)
        .is_some_and(|steps| steps.len() <= DIRECT_STEPS);
    (witnesses > 0
        && (restored > 0 || replayed == witnesses && (is_direct || alignment.names_agree(partner.signal, signal))))
    .then_some(restored)
}

fn replacing(alignment: &Alignment, signal: SignalId, partner: &Partner) -> Links {
    let link = &alignment.links[&signal];
    let replaced = alignment.with_partner(
        signal,
        link.own.clone(),
        Some((partner.clone(), Method::Structure)),
        link.boundary.clone(),
    );
    Links::from_iter([(signal, replaced)])
}

/// A copy agrees with whatever it is given, which proves nothing.
fn is_restored(alignment: &Alignment, signal: SignalId, link: &Link) -> bool {
    let origin = |signal: SignalId| alignment.source.before_copies(signal);
    let is_new =
        |(found, _): &(Partner, Method)| link.boundary.iter().all(|&known| origin(known) != origin(found.signal));
    let is_telling = !is_dust(&link.own.value) && link.partner.as_ref().is_some_and(is_new);
    link.agrees && (alignment.anchors.contains_key(&signal) || is_telling)
}

/// The operations that lead to `operation` through none but `admitted` ones, in order.
fn ancestors(alignment: &Alignment, operation: usize, admitted: &dyn Fn(usize) -> bool) -> Vec<usize> {
    let trace = alignment.converted;
    let (mut ancestors, mut pending) = (BTreeSet::new(), vec![operation]);
    while let Some(index) = pending.pop() {
        let producers = trace.operations[index].reads().filter_map(|signal| trace.signals[signal].producer);
        pending.extend(
            producers.filter(|&producer| admitted(producer) && trace.varies(producer) && ancestors.insert(producer)),
        );
    }
    ancestors.into_iter().collect()
}

fn best_trial(alignment: &Alignment, window: &[usize]) -> Result<Option<Trial>> {
    let suspects = suspects(alignment, &window[..window.len().min(SUSPECTS)]);
    let with_candidates =
        |&signal: &SignalId| candidates(alignment, signal).into_iter().map(move |partner| (signal, partner));
    let mut trials: Vec<(SignalId, Partner)> = suspects.iter().flat_map(with_candidates).collect();
    // A rearranged value before a wrong transposition would undo it, so it has to do better than any plain one.
    trials.sort_by_key(|(_, partner)| partner.order.is_some());
    let mut best: Option<Trial> = None;
    for (signal, partner) in trials {
        alignment.job.check()?;
        let to_beat = best.as_ref().map_or(0, |best| best.score);
        let score = score(alignment, window, signal, &partner, to_beat);
        if score > to_beat {
            best = Some(Trial { score, signal, partner });
        }
    }
    Ok(best)
}

/// A paired result and those that it is a mere reshaping, transposition or requantization of.
fn sharing_partner(alignment: &Alignment, signal: SignalId) -> Vec<SignalId> {
    let trace = alignment.converted;
    let origin = |signal: SignalId| {
        Some(alignment.source.before_copies(alignment.links.get(&signal)?.partner.as_ref()?.0.signal))
    };
    let Some(partner) = origin(signal) else { return Vec::new() };
    let earlier = |&signal: &SignalId| {
        trace.operations[trace.signals[signal].producer?].reads().find(|&input| origin(input) == Some(partner))
    };
    std::iter::successors(Some(signal), earlier).take(SUSPECTS).collect()
}

/// The source's values that the result could have been meant to be, likeliest first.
fn candidates(alignment: &Alignment, signal: SignalId) -> Vec<Partner> {
    if let Some(&(anchor, _)) = alignment.anchors.get(&signal) {
        return alignment.links[&signal].partner.is_none().then(|| anchor.into()).into_iter().collect();
    }
    let (source, link) = (&alignment.source, &alignment.links[&signal]);
    let got = &link.own.value;
    let start = link.partner.as_ref().map_or(link.boundary.clone(), |(partner, _)| vec![partner.signal]);
    let values = numbers(got).unwrap_or_default();
    let mut ranked = Vec::new();
    for &candidate in source.candidates(got.len(), &start) {
        let is_new = !start.iter().any(|&known| source.before_copies(known) == candidate);
        let is_named = link.partner.is_none() && alignment.names_agree(candidate, signal);
        let steps = source.between(&start, candidate).map(|operations| operations.len());
        let Some(steps) = steps.or(is_named.then_some(0)).filter(|_| is_new) else { continue };
        let same_shape = source.trace.signals[candidate].stored.shape() == got.shape();
        let forms = if same_shape { Vec::new() } else { source.arrangements(candidate, got.shape()) };
        for partner in [candidate.into()].into_iter().chain(forms) {
            ranked.push(((!is_named, !same_shape, steps), source.probe(&partner, &values), partner));
        }
    }
    ranked.sort_by(|a, b| a.0.cmp(&b.0).then(a.1.total_cmp(&b.1)));
    // Copies of one value are one candidate, and the nearest in value is always among those tried.
    let mut seen = FxHashSet::default();
    ranked.retain(|(_, distance, _)| values.is_empty() || seen.insert(distance.to_bits()));
    let nearest = (0..ranked.len()).min_by(|&a, &b| ranked[a].1.total_cmp(&ranked[b].1));
    let chosen =
        ranked.into_iter().enumerate().filter(|&(index, _)| index < CANDIDATES_FOR_EACH || Some(index) == nearest);
    chosen.map(|(_, (.., partner))| partner).collect()
}

/// How much of `window` agrees again once `signal` is replaced by `partner`; 0 if it cannot beat `to_beat`.
fn score(alignment: &Alignment, window: &[usize], signal: SignalId, partner: &Partner, to_beat: usize) -> usize {
    let trace = alignment.converted;
    let Some(producer) = trace.signals[signal].producer else { return 0 };
    let mut trial = replacing(alignment, signal, partner);
    let (mut score, mut misses) = (usize::from(alignment.anchors.contains_key(&signal)), 0);
    let last = window.last().copied().unwrap_or(producer);
    for &index in alignment.operations.iter().filter(|&&index| index > producer && index <= last) {
        let witnesses_left = window.len() - window.partition_point(|&witness| witness < index);
        if score + 2 * witnesses_left <= to_beat || misses > PATIENCE {
            return if score > to_beat { score } else { 0 };
        }
        if !trace.operations[index].reads().any(|input| trial.contains_key(&input)) {
            continue;
        }
        let links = alignment.link(&trial, index);
        let restored = links.iter().any(|(signal, link)| is_restored(alignment, *signal, link));
        if restored && window.binary_search(&index).is_ok() {
            (score, misses) = (score + 2, 0);
        } else {
            misses += usize::from(!links.iter().any(|(_, link)| link.agrees));
        }
        trial.extend(links);
    }
    score
}
