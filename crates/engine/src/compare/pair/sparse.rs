//! Divides a wrong stretch where the source is a recording, and so has no steps that could be twins.
//!
//! If one mistake spoils every block, no block's result agrees, and none makes the next one agree. But the right value
//! in its place still takes its share out of the error at the end.

use std::collections::BTreeMap;

use anyhow::Result;
use rustc_hash::FxHashMap;

use super::reference::Probe;
use super::review::layouts;
use super::{Pairing, Partner};
use crate::compare::record::{SignalId, StepId};
use crate::compare::replay::attempt;

/// A recorded value is taken if it leaves less than this share of the error. An unrelated one adds to it.
const MOST_LEFT: f64 = 0.95;

/// Gives recorded values that nothing agrees with to the results of `steps`, which lead to `end`.
pub fn divide(pairing: &mut Pairing, steps: &[StepId], end: SignalId, partner: &Partner) -> Result<()> {
    let b = pairing.b;
    let Some(last) = b.signals[end].producer else { return Ok(()) };
    for (signal, recorded) in nearest_results(pairing, steps, partner)? {
        pairing.link_up_to(last, usize::MAX)?;
        if pairing.partner(signal).is_some() {
            continue;
        }
        let own = pairing.own(signal)?;
        let changes = FxHashMap::from_iter([(signal, pairing.reference.tensor(&recorded, own.shape(), own.dtype())?)]);
        let stops = |other: SignalId| other >= end || pairing.partner(other).is_some();
        let reached = b.propagate(changes, &|other| pairing.given(other), stops, |step, read| {
            Ok(pairing.run(step, read, 0)?.0.into_iter().map(Some).collect())
        });
        let Some(result) = attempt(reached)?.and_then(|mut reached| reached.remove(&end)) else { continue };
        let before = pairing.reference.judge(partner, &pairing.own(end)?, None)?.errors.difference;
        if pairing.reference.judge(partner, &result, None)?.errors.difference < MOST_LEFT * before {
            pairing.assign(signal, recorded)?;
        }
    }
    Ok(())
}

/// For each free recorded value, the result that is most like it, in the order of execution.
fn nearest_results(pairing: &Pairing, steps: &[StepId], taken: &Partner) -> Result<BTreeMap<SignalId, Partner>> {
    let Pairing { reference, b, .. } = pairing;
    let mut claimed = pairing.claimed();
    claimed.insert(reference.trace.origin(taken.signal));
    let mut nearest: BTreeMap<SignalId, (f64, SignalId, Partner)> = BTreeMap::new();
    for signal in steps.iter().filter(|&&step| !b.steps[step].is_copy()).flat_map(|&step| b.data_outputs(step)) {
        let Some(link) = pairing.link_of(signal) else { continue };
        let own = pairing.own(signal)?;
        let probe = Probe::new(reference, &own, true)?;
        for &recorded in reference.of_size(own.len(), &[]).iter().filter(|recorded| !claimed.contains(recorded)) {
            let size = reference.trace.signals[recorded].sketch.as_ref().map_or(0.0, |sketch| sketch.root_mean_square);
            for partner in layouts(reference.trace, recorded, link) {
                let error = probe.distance(&partner) / size;
                if error < nearest.get(&recorded).map_or(reference.limits.furthest_match, |(least, ..)| *least) {
                    nearest.insert(recorded, (error, signal, partner));
                }
            }
        }
    }
    Ok(nearest.into_values().map(|(_, signal, partner)| (signal, partner)).collect())
}
