//! Divides a wrong stretch where the source is a recording, and so has no steps that could be twins.
//!
//! If one mistake spoils every block, no block's result agrees, and none makes the next one agree. But the right value
//! in its place still takes its share out of the error at the end.

use std::collections::BTreeMap;

use anyhow::Result;
use tensorscope_core::tensor::Tensor;
use tensorscope_kernels::distance;

use super::reference::Probe;
use super::review::layouts;
use super::{Pairing, Partner, twins};
use crate::compare::record::{SignalId, StepId};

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
        let wanted = pairing.reference.tensor(&recorded, own.shape(), own.dtype())?;
        if is_rescaled(&wanted, &own)? {
            continue;
        }
        if twins::error_left(pairing, signal, wanted, end, partner)?.is_some_and(|left| left < MOST_LEFT) {
            pairing.assign(signal, recorded)?;
        }
    }
    Ok(())
}

/// Whether much of the difference is a factor for each channel, which a converter may have folded in from a later step.
fn is_rescaled(recorded: &Tensor, own: &Tensor) -> Result<bool> {
    const FEWEST_ROWS: usize = 8;
    const MOST_UNEXPLAINED: f64 = 0.7;
    // Any small difference leans a little along the values themselves. A folded factor is far from one.
    const LEAST_CHANGE: f64 = 0.15;
    let Some(axis) = own.rank().checked_sub(1).filter(|&axis| own.len() >= FEWEST_ROWS * own.shape()[axis]) else {
        return Ok(false);
    };
    let mut whole = 0.0;
    let mut unexplained = 0.0;
    let mut energy = 0.0;
    for (both, of_own) in distance::slices(recorded, own, axis)?.iter().zip(distance::slices(own, own, axis)?) {
        let product = (both.reference + of_own.reference - both.difference) / 2.0;
        whole += both.difference;
        energy += both.reference;
        unexplained += both.reference - product * product / of_own.reference.max(f64::MIN_POSITIVE);
    }
    Ok(unexplained < MOST_UNEXPLAINED * whole && whole - unexplained > LEAST_CHANGE.powi(2) * energy)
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
