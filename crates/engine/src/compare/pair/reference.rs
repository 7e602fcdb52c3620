//! The source's values, indexed by name, size and neighbourhood, and the test of whether a result agrees with one.

use std::collections::VecDeque;

use anyhow::Result;
use rustc_hash::{FxHashMap, FxHashSet};
use tensorscope_core::model::ValueId;
use tensorscope_core::tensor::{DType, Tensor};
use tensorscope_kernels::distance::{Errors, Numbers, ROUNDING_DEVIATION, Sketch, float_rounding};

use super::layout::{Partner, long_axes, other_orders};
use crate::compare::record::{SignalId, Trace};
use crate::compare::types::{self, Range};
use crate::compare::{Limits, names};
use crate::runtime::Role;

/// How many values after those that a result was computed from are searched first.
const NEIGHBOURS: usize = 192;
/// Beyond this many values of one size, only those that follow soonest are tried.
const MOST_OF_ONE_SIZE: usize = 512;
/// A name that more values share says little.
const MOST_NAMESAKES: usize = 8;
/// How many of the values that a sketch cannot tell apart are compared in full.
const COMPARED_IN_FULL: usize = 4;

/// Gives the root mean square of the noise that rounded weights cause in a result. That costs a run of the step.
pub type Noise<'a> = Option<&'a dyn Fn() -> Result<f64>>;

#[derive(Clone, Copy, Debug)]
pub struct Agreement {
    pub errors: Errors,
    pub holds: bool,
    /// The root mean square of the error that the types explain, as far as it had to be measured.
    pub noise: f64,
    /// It holds only thanks to the margins, and so may hide a small fault.
    pub is_marginal: bool,
    /// Chance would not give it.
    pub is_telling: bool,
    /// Enough elements matter that a fault before it would have shown.
    pub is_thorough: bool,
}

pub struct Reference<'t> {
    pub trace: &'t Trace<'t>,
    pub limits: Limits,
    by_size: FxHashMap<usize, Vec<SignalId>>,
    by_name: FxHashMap<&'t str, Vec<ValueId>>,
    by_instance: FxHashMap<(ValueId, usize), SignalId>,
    /// The relative error that the source's own narrow types may cause.
    own_rounding: f64,
}

impl<'t> Reference<'t> {
    pub fn new(trace: &'t Trace<'t>, limits: Limits) -> Reference<'t> {
        let mut reference = Reference {
            trace,
            limits,
            by_size: FxHashMap::default(),
            by_name: FxHashMap::default(),
            by_instance: FxHashMap::default(),
            own_rounding: 0.0,
        };
        for (id, signal) in trace.signals.iter().enumerate() {
            let ty = trace.ty(id);
            let rounding = match (float_rounding(signal.dtype), types::quantization(ty)) {
                (Some(rounding), _) => rounding,
                // The weights of a channel spread over about a quarter of its range.
                (None, Some(_)) if !signal.varies => ROUNDING_DEVIATION * 8.0 * 0.5f64.powi(signal.dtype.bits() as i32),
                (None, _) => 0.0,
            };
            reference.own_rounding = reference.own_rounding.max(rounding);
            if !signal.is_data() || signal.sketch.is_none() {
                continue;
            }
            // A module and the last module inside it give the same tensor.
            if !trace.is_recording() || signal.origin == id {
                reference.by_size.entry(signal.len()).or_default().push(id);
            }
            reference.by_instance.insert((signal.value, signal.instance), id);
            if let (0, Some(name)) = (signal.instance, names::of_value(trace.model, signal.value)) {
                reference.by_name.entry(name).or_default().push(signal.value);
            }
        }
        reference
    }

    pub fn signal_of(&self, value: ValueId, instance: usize) -> Option<SignalId> {
        self.by_instance.get(&(value, instance)).copied()
    }

    fn called(&self, name: &str, instance: usize) -> impl Iterator<Item = SignalId> {
        let values = self.by_name.get(name).filter(|values| values.len() <= MOST_NAMESAKES);
        values.into_iter().flatten().filter_map(move |&value| self.signal_of(value, instance))
    }

    /// The one value with the very name of `signal`, in the same call or iteration.
    pub fn namesake(&self, b: &Trace, signal: SignalId) -> Option<SignalId> {
        let signal = &b.signals[signal];
        let mut called = self.called(names::of_value(b.model, signal.value)?, signal.instance);
        let first = called.next()?;
        called.next().is_none().then_some(first)
    }

    /// The values whose names are in that of `signal`, which a converter may have joined from several.
    pub fn named_in(&self, b: &Trace, signal: SignalId) -> Vec<SignalId> {
        let signal = &b.signals[signal];
        let Some(name) = names::of_value(b.model, signal.value) else { return Vec::new() };
        let whole: Vec<SignalId> = self.called(name, signal.instance).collect();
        if !whole.is_empty() {
            return whole;
        }
        let spellings = names::members(name).flat_map(names::spellings);
        spellings.flat_map(|member| self.called(member, signal.instance)).collect()
    }

    /// The data that `frontier` are copies of and the data that follows from it, nearest first.
    pub fn following(&self, frontier: &[SignalId], most: usize) -> Vec<SignalId> {
        let trace = self.trace;
        let mut seen = FxHashSet::default();
        let mut pending: VecDeque<SignalId> = frontier.iter().map(|&signal| trace.origin(signal)).collect();
        let mut found = Vec::new();
        while found.len() < most
            && let Some(signal) = pending.pop_front()
        {
            if seen.insert(signal) {
                found.push(signal);
                // A loop's every iteration may read one value.
                let consumers = trace.signals[signal].consumers.iter().take(most);
                pending.extend(consumers.flat_map(|&step| &trace.steps[step].outputs));
            }
        }
        found.retain(|&signal| trace.signals[signal].is_data() && trace.signals[signal].sketch.is_some());
        found
    }

    /// The values of `len` elements that come soonest after `frontier`, related to it or not.
    pub fn of_size(&self, len: usize, frontier: &[SignalId]) -> &[SignalId] {
        let all = self.by_size.get(&len).map_or(&[][..], Vec::as_slice);
        // The order of a recording's keys may mean nothing.
        if self.trace.is_recording() {
            return all;
        }
        let latest = frontier.iter().copied().max().unwrap_or(0);
        let start = all.partition_point(|&signal| signal < latest).saturating_sub(MOST_OF_ONE_SIZE / 8);
        let start = start.min(all.len().saturating_sub(MOST_OF_ONE_SIZE));
        &all[start..(start + MOST_OF_ONE_SIZE).min(all.len())]
    }

    /// The partner's real values, in `shape` if it has as many, and as `dtype`.
    pub fn tensor(&self, partner: &Partner, shape: &[usize], dtype: DType) -> Result<Tensor> {
        let real = partner.arrange(&self.trace.real(partner.signal)?, shape)?;
        let is_number = |dtype: DType| dtype.is_plain() && !dtype.is_complex();
        if is_number(dtype) && is_number(real.dtype()) { real.cast(dtype) } else { Ok(real) }
    }

    /// Whether `got` is the partner's value, but for noise.
    pub fn judge(&self, partner: &Partner, got: &Tensor, noise: Noise) -> Result<Agreement> {
        let limits = &self.limits;
        let expected = partner.arrange(&self.trace.real(partner.signal)?, got.shape())?;
        let range = Range::of(self.trace.ty(partner.signal)).filter(|_| got.dtype().is_float());
        // A quantized source clips its values, so it can only be held against values that are clipped alike.
        let errors = match range {
            Some(range) => Errors::or_endless(&expected, &range.clip(got)?),
            None => Errors::or_endless(&expected, got),
        };
        let is_exact = types::is_exact(expected.dtype()) && types::is_exact(got.dtype());
        let tolerated = if is_exact { 0.0 } else { limits.tolerance * errors.signal };
        let mut explained = range.map_or(0.0, |range| range.step * ROUNDING_DEVIATION);
        if !is_exact {
            explained += self.own_rounding * errors.signal;
        }
        let mut is_measured = true;
        match noise {
            Some(noise) if errors.difference > tolerated && errors.difference.is_finite() => explained += noise()?,
            Some(_) => is_measured = false,
            None => {}
        }
        let factor = limits.noise_factor_for(got.len());
        let holds = if is_exact && explained == 0.0 {
            errors.max_abs == 0.0
        } else {
            errors.difference <= factor * explained + tolerated
        };

        let sketch = self.trace.signals[partner.signal].sketch.as_deref();
        let evidence = sketch.map_or(0.0, |sketch| evidence(sketch, got.len(), errors.difference, is_exact));
        let is_telling = holds && evidence >= limits.least_evidence;
        let unsuspicious = factor / 2.0 * explained + limits.float_rounding * errors.signal;
        Ok(Agreement {
            errors,
            holds,
            noise: explained,
            is_marginal: holds && is_measured && errors.difference > unsuspicious,
            is_telling,
            is_thorough: is_telling && sketch.is_some_and(|sketch| sketch.significant >= limits.least_significant),
        })
    }

    /// The value that agrees best with `got`, if any does. Those near `frontier` and those `named` are tried first.
    pub fn find(
        &self,
        got: &Tensor,
        noise: Noise,
        frontier: &[SignalId],
        named: &[SignalId],
    ) -> Result<Option<(Partner, Agreement)>> {
        let probe = Probe::new(self, got, noise.is_some())?;
        let mut near = named.to_vec();
        near.extend(self.following(frontier, NEIGHBOURS));
        let found = self.best(&probe, &near, noise)?;
        let is_sure = |partner: &Partner, agreement: &Agreement| {
            agreement.is_telling
                || named.contains(&partner.signal)
                || agreement.errors.relative <= self.limits.float_rounding
        };
        if let Some((partner, agreement)) = found
            && is_sure(&partner, &agreement)
        {
            return Ok(Some((partner, agreement)));
        }
        let found = self.best(&probe, self.of_size(got.len(), frontier), noise)?;
        Ok(found.filter(|(_, agreement)| agreement.is_telling))
    }

    fn best(&self, probe: &Probe, candidates: &[SignalId], noise: Noise) -> Result<Option<(Partner, Agreement)>> {
        let signals = &self.trace.signals;
        let mut partners = Vec::new();
        for &signal in candidates.iter().filter(|&&signal| probe.could_be(signal)) {
            partners.push(Partner::from(signal));
            let orders = other_orders(&signals[signal].shape, probe.got.shape());
            partners.extend(orders.into_iter().map(|order| Partner { signal, order: Some(order) }));
        }
        let mut ranked: Vec<(f64, Partner)> =
            partners.into_iter().map(|partner| (probe.distance(&partner), partner)).collect();
        let is_awkward =
            |partner: &Partner| (partner.order.is_some(), *signals[partner.signal].shape != *probe.got.shape());
        ranked.sort_by(|(x, p), (y, q)| x.total_cmp(y).then(is_awkward(p).cmp(&is_awkward(q))));
        // Copies of one value are one candidate, under the name and the shape that fit best.
        let mut seen = FxHashSet::default();
        let nearest = ranked.first().map_or(0.0, |(distance, _)| *distance);
        let close = ranked.iter().take_while(|(distance, _)| *distance <= 2.0 * nearest).map(|(_, partner)| partner);
        let mut distinct: Vec<&Partner> = close.collect();
        distinct.sort_by_key(|partner| is_awkward(partner));
        distinct.retain(|partner| seen.insert(self.trace.origin(partner.signal)));

        let mut best: Option<(Partner, Agreement)> = None;
        for partner in distinct.into_iter().take(COMPARED_IN_FULL) {
            if !probe.is_within_reach(partner) {
                continue;
            }
            let agreement = self.judge(partner, probe.got, noise)?;
            let difference = agreement.errors.difference;
            let is_better = best.as_ref().is_none_or(|(_, best)| difference < best.errors.difference);
            if agreement.holds && agreement.errors.relative <= self.limits.furthest_match && is_better {
                best = Some((partner.clone(), agreement));
                if difference == 0.0 {
                    break;
                }
            }
        }
        Ok(best)
    }

    /// What the source makes of `signal` by pretending to quantize it, as a model trained for quantization does.
    pub fn after_fake_quantization(&self, signal: SignalId) -> Option<SignalId> {
        let mut consumers = self.trace.signals[signal].consumers.iter().map(|&step| &self.trace.steps[step]);
        consumers.find(|step| step.role == Some(Role::FakeQuantize))?.outputs.first().copied()
    }
}

/// Minus the logarithm of the chance that unrelated values would agree as closely.
fn evidence(sketch: &Sketch, len: usize, difference: f64, is_exact: bool) -> f64 {
    /// All the digits of an `f32`.
    const MOST_FOR_ONE: f64 = 16.0;
    if sketch.root_mean_square == 0.0 {
        return 0.0;
    }
    // Equal elements are as good as one.
    let is_varied = sketch.deviation > 1e-6 * sketch.root_mean_square;
    let count = if is_varied { len as f64 } else { 1.0 };
    let spread = if is_varied { sketch.deviation } else { sketch.root_mean_square };
    count * (spread / difference).ln().min(if is_exact { 1.0 } else { MOST_FOR_ONE })
}

/// A result, ready to be held against the source's sketches.
pub struct Probe<'a> {
    trace: &'a Trace<'a>,
    got: &'a Tensor,
    numbers: Numbers<'a>,
    root_mean_square: f64,
    /// The relative error beyond which nothing can agree.
    reach: f64,
}

impl<'a> Probe<'a> {
    pub fn new(reference: &'a Reference<'a>, got: &'a Tensor, is_noisy: bool) -> Result<Probe<'a>> {
        let Limits { furthest_match, tolerance, .. } = reference.limits;
        Ok(Probe {
            trace: reference.trace,
            got,
            numbers: Numbers::of(got)?,
            root_mean_square: Sketch::of(got)?.root_mean_square,
            reach: if is_noisy || reference.own_rounding > 0.0 { furthest_match } else { tolerance },
        })
    }

    /// Two tensors are at least as far apart as their lengths are, in any order of the axes.
    fn could_be(&self, signal: SignalId) -> bool {
        let signal = &self.trace.signals[signal];
        let Some(sketch) = signal.sketch.as_deref().filter(|_| signal.len() == self.got.len()) else { return false };
        (sketch.root_mean_square - self.root_mean_square).abs() <= self.reach * sketch.root_mean_square
    }

    /// An estimate of the root mean square of the difference.
    pub fn distance(&self, partner: &Partner) -> f64 {
        let signal = &self.trace.signals[partner.signal];
        let Some(sketch) = &signal.sketch else { return f64::INFINITY };
        let sizes = long_axes(&signal.shape);
        let width = if self.got.dtype().is_complex() { 2 } else { 1 };
        let elements = Sketch::places(signal.len()).map(|place| self.numbers.get(partner.place(&sizes, place) * width));
        sketch.distance(elements) + (sketch.root_mean_square - self.root_mean_square).abs()
    }

    fn is_within_reach(&self, partner: &Partner) -> bool {
        // The few probed elements may be far larger than most.
        const MARGIN: f64 = 4.0;
        self.distance(partner) <= MARGIN * self.reach.max(f64::from(f32::EPSILON)) * self.root_mean_square
    }
}
