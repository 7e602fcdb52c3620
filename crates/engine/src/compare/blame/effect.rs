//! What one damaged value does to the outputs: it is put into the source's run, and all else is left exact.

use anyhow::Result;
use rustc_hash::FxHashMap;
use tensorscope_core::tensor::Tensor;
use tensorscope_kernels::distance::Errors;
use tensorscope_kernels::math::{self, Binary};

use crate::compare::pair::Pairing;
use crate::compare::record::SignalId;
use crate::compare::replay::{WorkLeft, attempt};
use crate::compare::{Limits, outputs, types};
use crate::runtime::Role;

/// All effects together may cost as much as this many runs of the source.
const RUNS: usize = 10;

type Tensors = FxHashMap<SignalId, Tensor>;

pub struct Effects<'a> {
    pairing: &'a Pairing<'a>,
    limits: &'a Limits,
    pub work: WorkLeft,
}

impl<'a> Effects<'a> {
    pub fn new(pairing: &'a Pairing<'a>, limits: &'a Limits) -> Effects<'a> {
        let work = WorkLeft::of_runs(pairing.b, RUNS);
        Effects { pairing, limits, work }
    }

    /// The error of the worst output if B's `signal` is `damaged`. Where the model cannot go on with it, it is infinite.
    pub fn of(&self, signal: SignalId, damaged: Tensor) -> Result<f64> {
        let measured = if self.pairing.reference.trace.is_recording() {
            self.in_converted(signal, damaged)
        } else {
            self.in_source(signal, damaged)
        };
        Ok(attempt(measured)?.unwrap_or(f64::INFINITY))
    }

    /// Carries the damage through B, in real numbers, as far as `stops`.
    fn carry(&self, signal: SignalId, damaged: Tensor, stops: impl Fn(SignalId) -> bool) -> Result<Tensors> {
        let pairing = self.pairing;
        let changes = Tensors::from_iter([(signal, damaged)]);
        pairing.b.propagate(changes, &|signal| pairing.given(signal), stops, |step, read| {
            self.work.spend(pairing.b.work(step));
            Ok(pairing.run(step, read, 0)?.0.into_iter().map(Some).collect())
        })
    }

    /// For a source that cannot run.
    fn in_converted(&self, signal: SignalId, damaged: Tensor) -> Result<f64> {
        let exact = self.carry(signal, self.pairing.given(signal)?, |_| false)?;
        let mut worst = 0f64;
        for (output, got) in self.carry(signal, damaged, |_| false)? {
            if let Some(expected) = exact.get(&output) {
                worst = worst.max(outputs::judge(expected, &got, self.limits)?.error);
            }
        }
        Ok(worst)
    }

    fn in_source(&self, signal: SignalId, damaged: Tensor) -> Result<f64> {
        let pairing = self.pairing;
        let a = pairing.reference.trace;
        // A copy may serve only some of the readers of the source's value, so the damage is carried on to them.
        let can_cross =
            |signal: SignalId| pairing.link_of(signal).is_some_and(|link| link.partner.is_some() && link.is_new);
        let mut changes = Tensors::default();
        for (reached, mut tensor) in self.carry(signal, damaged, can_cross)? {
            let Some(partner) = pairing.partner(reached) else { continue };
            let is_noisy =
                pairing.link_of(reached).and_then(|link| link.agreement).is_some_and(|agreement| agreement.noise > 0.0);
            // The rounded weights on the way are no part of this damage.
            if reached != signal && is_noisy && tensor.dtype().is_float() {
                let change = math::binary(Binary::Sub, &tensor, &pairing.own(reached)?)?;
                tensor = math::binary(Binary::Add, &pairing.given(reached)?, &change)?;
            }
            let restored = partner.restore(&tensor, &a.signals[partner.signal].shape)?;
            let mut target = partner.signal;
            while let Some(step) =
                a.producer(target).filter(|step| matches!(step.role, Some(Role::Copy | Role::Reshape)))
                && let Some(copied) = step.operand(0)
            {
                target = copied;
            }
            let stored = types::to_stored(&restored, a.ty(target))?.cast(a.signals[target].dtype)?;
            changes.insert(target, stored.reshaped(&a.signals[target].shape)?);
        }

        let reached = a.propagate(
            changes,
            &|signal| a.stored(signal),
            |_| false,
            |step, read| {
                a.runner.job.check()?;
                self.work.spend(a.work(step));
                let mut changed = Vec::new();
                for (result, &signal) in a.run(step, read, None)?.into_iter().zip(&a.steps[step].outputs) {
                    // Much damage is harmless, and vanishes within a step or two.
                    let is_same = Errors::or_endless(&a.stored(signal)?, &result).relative <= f64::from(f32::EPSILON);
                    changed.push((!is_same).then_some(result));
                }
                Ok(changed)
            },
        )?;
        let mut worst = 0f64;
        for (output, got) in reached {
            worst =
                worst.max(outputs::judge(&a.real(output)?, &types::to_real(&got, a.ty(output))?, self.limits)?.error);
        }
        Ok(worst)
    }
}
