//! Finds the operations at fault.
//!
//! A result with no partner is no fault by itself: converters fold and reorder. But if nothing after it agrees
//! again, something went wrong nearby. Each operation there is tried as the culprit by putting one of the source's
//! values in place of its result. The right one makes the most of what follows agree again.

use anyhow::Result;
use rustc_hash::FxHashSet;

use super::Method;
use super::alignment::{Alignment, Links};
use super::measure::numbers;
use super::partners::Partner;
use super::trace::SignalId;

/// How many operations after the first unexplained one are tried as the culprit, and how many test it.
const SUSPECTS: usize = 12;
const WITNESSES: usize = 24;
const CANDIDATES_FOR_EACH: usize = 8;
/// A trial that has not restored one value after this many operations is given up.
const PATIENCE: usize = 10;
const MOST_FAULTS: usize = 64;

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
        let window = &open[..open.len().min(WITNESSES)];
        let Some(Trial { signal, partner, .. }) = best_trial(alignment, window)? else {
            excused.extend(&window[..window.len().min(SUSPECTS)]);
            continue;
        };
        let Some(producer) = trace.signals[signal].producer else { break };
        let unpaired_before = open_ancestors(alignment, producer, &vouched);
        excused.extend(&unpaired_before);
        excused.insert(producer);
        let stops_at = alignment.links.get(&signal).and_then(|link| Some(link.partner.as_ref()?.0.signal));
        let method = match alignment.anchors.get(&signal) {
            Some(&(_, method)) => method,
            None if alignment.names_agree(partner.signal, signal) => Method::Name,
            None => Method::Structure,
        };
        alignment.fixed.insert(signal, Some((partner, method)));
        alignment.align_from(producer)?;
        found.push(Culprit { signal, stops_at, unpaired_before });
    }
    Ok(found)
}

fn open_ancestors(alignment: &Alignment, operation: usize, vouched: &[bool]) -> Vec<usize> {
    let trace = alignment.converted;
    let (mut ancestors, mut pending) = (std::collections::BTreeSet::new(), vec![operation]);
    while let Some(index) = pending.pop() {
        let producers = trace.operations[index].reads().filter_map(|signal| trace.signals[signal].producer);
        pending.extend(
            producers.filter(|&producer| !vouched[producer] && trace.varies(producer) && ancestors.insert(producer)),
        );
    }
    ancestors.into_iter().collect()
}

fn best_trial(alignment: &Alignment, window: &[usize]) -> Result<Option<Trial>> {
    let trace = alignment.converted;
    let open = &window[..window.len().min(SUSPECTS)];
    // An operation that leaves out its bias or activation agrees with an earlier value of the source.
    let paired_inputs = open
        .iter()
        .flat_map(|&index| trace.operations[index].reads())
        .filter_map(|signal| first_with_partner(alignment, signal));
    let mut suspects: Vec<SignalId> =
        paired_inputs.chain(open.iter().flat_map(|&index| trace.operations[index].outputs.iter().copied())).collect();
    suspects.retain(|signal| alignment.links.contains_key(signal) && !alignment.fixed.contains_key(signal));
    suspects.sort_unstable();
    suspects.dedup();

    let mut best: Option<Trial> = None;
    for signal in suspects {
        for partner in candidates(alignment, signal) {
            alignment.job.check()?;
            let to_beat = best.as_ref().map_or(0, |best| best.score);
            let score = score(alignment, window, signal, &partner, to_beat);
            if score > to_beat {
                best = Some(Trial { score, signal, partner });
            }
        }
    }
    Ok(best)
}

/// The earliest result that has the partner of `signal`: what follows it only reshapes or requantizes.
fn first_with_partner(alignment: &Alignment, mut signal: SignalId) -> Option<SignalId> {
    let trace = alignment.converted;
    let origin = |signal: SignalId| {
        Some(alignment.source.before_copies(alignment.links.get(&signal)?.partner.as_ref()?.0.signal))
    };
    let partner = origin(signal)?;
    while let Some(earlier) =
        trace.operations[trace.signals[signal].producer?].reads().find(|&input| origin(input) == Some(partner))
    {
        signal = earlier;
    }
    Some(signal)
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
    let (trace, link) = (alignment.converted, &alignment.links[&signal]);
    let Some(producer) = trace.signals[signal].producer else { return 0 };
    let replaced = alignment.with_partner(
        signal,
        link.own.clone(),
        Some((partner.clone(), Method::Structure)),
        link.boundary.clone(),
    );
    let mut trial = Links::from_iter([(signal, replaced)]);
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
        // A copy agrees with whatever it is given, which proves nothing.
        let is_news = |found: &Partner, boundary: &[SignalId]| {
            boundary
                .iter()
                .all(|&known| alignment.source.before_copies(known) != alignment.source.before_copies(found.signal))
        };
        let restored = links.iter().any(|(signal, link)| {
            link.agrees
                && link
                    .partner
                    .as_ref()
                    .is_some_and(|(found, _)| alignment.anchors.contains_key(signal) || is_news(found, &link.boundary))
        });
        if restored && window.binary_search(&index).is_ok() {
            (score, misses) = (score + 2, 0);
        } else {
            misses += usize::from(!links.iter().any(|(_, link)| link.agrees));
        }
        trial.extend(links);
    }
    score
}
