//! Looks among the source's values for the one that a result of the converted model stands for.

use anyhow::Result;
use rustc_hash::{FxHashMap, FxHashSet};

use super::Tolerances;
use super::measure::{Errors, numbers};
use super::replay::{Estimate, ROUNDING_DEVIATION, float_rounding, rounded_type};
use super::trace::{SignalId, Trace};
use tensorscope_core::tensor::{DType, Tensor};
use tensorscope_kernels::array;

/// However noisy the types, values further apart than this are not taken for the same.
const FURTHEST_MATCH: f64 = 0.35;
/// Differences below this are the dust of float arithmetic, even beside a reference of zeros.
const DUST: f64 = 1e-7;
/// A result with no element as large as this is nothing but such dust.
const LARGEST_DUST: f64 = 100.0 * DUST;
/// A tensor with more axes has too many orders of them to try.
const HIGHEST_REARRANGED_RANK: usize = 5;
/// How many elements are looked at to rule a candidate out.
const PROBES: usize = 128;
/// With fewer elements than this, values can agree by chance, and the graph must agree as well.
const TELLING_SIZE: usize = 32;
/// Noise below this share of a result leaves several digits to agree on.
const PRECISE: f64 = 0.002;
/// The most operations of the source that one operation is taken to cover.
const WIDEST_FUSION: usize = 48;
/// Beyond this many values of one size, only those that follow soonest are tried.
const MOST_CANDIDATES: usize = 512;

/// A value of the source, perhaps with its axes in another order.
#[derive(Clone, PartialEq, Debug)]
pub struct Partner {
    pub signal: SignalId,
    pub order: Option<Vec<usize>>,
}

impl From<SignalId> for Partner {
    fn from(signal: SignalId) -> Partner {
        Partner { signal, order: None }
    }
}

pub struct Source<'t> {
    pub trace: &'t Trace<'t>,
    tolerances: Tolerances,
    by_size: FxHashMap<usize, Vec<SignalId>>,
    /// The relative error that the source's own rounded weights may cause.
    own_rounding: f64,
}

impl<'t> Source<'t> {
    pub fn new(trace: &'t Trace<'t>, tolerances: Tolerances) -> Source<'t> {
        let mut by_size: FxHashMap<usize, Vec<SignalId>> = FxHashMap::default();
        for (id, signal) in
            trace.signals.iter().enumerate().filter(|(_, signal)| signal.varies && !signal.stored.dtype().is_handle())
        {
            by_size.entry(signal.stored.len()).or_default().push(id);
        }
        let weight_rounding =
            (0..trace.signals.len()).filter_map(|signal| rounded_type(trace, signal)?.dtype).map(|dtype| {
                // The weights of a channel spread over about a quarter of its range.
                float_rounding(dtype).unwrap_or(ROUNDING_DEVIATION * 8.0 * 0.5f64.powi(dtype.bits() as i32))
            });
        Source { trace, tolerances, by_size, own_rounding: weight_rounding.fold(0.0, f64::max) }
    }

    /// The partner's real values, in the shape and the element type of `like`.
    pub fn tensor(&self, partner: &Partner, like: &Tensor) -> Result<Tensor> {
        let real = self.trace.real(partner.signal);
        let arranged = partner.order.as_ref().map_or(Ok(real.clone()), |order| array::transpose(real, order))?;
        let keeps_values = like.dtype().is_float() || !real.dtype().is_float();
        let dtype = if keeps_values && like.dtype() != DType::Bool { like.dtype() } else { real.dtype() };
        arranged.reshaped(like.shape())?.cast(dtype)
    }

    /// The size of difference that is still noise. A few elements can be unlucky all at once, so they get more room.
    pub fn allowance(&self, partner: SignalId, errors: &Errors, noise: f64) -> f64 {
        let (ty, count) = (self.trace.ty(partner), self.trace.signals[partner].stored.len().max(1));
        let step = ty
            .quantization
            .as_ref()
            .map_or(0.0, |quantization| quantization.scales.iter().copied().fold(0.0, f64::max));
        let relative = self.own_rounding + ty.dtype.and_then(float_rounding).unwrap_or(0.0);
        let explained = noise + step * ROUNDING_DEVIATION + relative * errors.signal;
        let factor = self.tolerances.noise_factor * (1.0 + 2.0 / (count as f64).sqrt());
        factor * explained + self.tolerances.relative * errors.signal + DUST
    }

    /// The errors of `got` against the partner, and whether `noise` explains them.
    pub fn judge(&self, partner: &Partner, got: &Tensor, noise: f64) -> Option<(Errors, bool)> {
        let expected = self.tensor(partner, got).ok()?;
        let errors = Errors::between(&expected, &self.clipped_like(partner.signal, got)).ok()?;
        let is_exact_kind = !expected.dtype().is_float() && !expected.dtype().is_complex() && noise == 0.0;
        let agrees = if is_exact_kind {
            errors.max_abs == 0.0
        } else {
            errors.difference <= self.allowance(partner.signal, &errors, noise)
        };
        Some((errors, agrees))
    }

    /// A quantized source clips its values, so it can only be held against values that are clipped alike.
    fn clipped_like(&self, partner: SignalId, got: &Tensor) -> Tensor {
        let ty = self.trace.ty(partner);
        super::scales::clipped(got, ty).unwrap_or_else(|| got.clone())
    }

    /// The values of the same size that could follow from `boundary`, in the order of execution.
    pub fn candidates(&self, size: usize, boundary: &[SignalId]) -> &[SignalId] {
        let all = self.by_size.get(&size).map_or(&[][..], Vec::as_slice);
        if all.len() <= MOST_CANDIDATES {
            return all;
        }
        let latest = boundary.iter().copied().max().unwrap_or(0);
        let start = all.partition_point(|&signal| signal < latest).saturating_sub(MOST_CANDIDATES / 8);
        &all[start..(start + MOST_CANDIDATES).min(all.len())]
    }

    /// The ways in which a candidate's axes could be ordered to give `shape`.
    pub fn arrangements(&self, signal: SignalId, shape: &[usize]) -> Vec<Partner> {
        let from = self.trace.signals[signal].stored.shape();
        if from.len() != shape.len() || !(2..=HIGHEST_REARRANGED_RANK).contains(&from.len()) {
            return Vec::new();
        }
        let mut orders: Vec<Vec<usize>> = vec![Vec::new()];
        for &size in shape {
            let extend = |order: &Vec<usize>| {
                let axes = (0..from.len()).filter(|axis| from[*axis] == size && !order.contains(axis));
                // Axes of size 1 are all alike.
                let distinct = axes.take(if size == 1 { 1 } else { from.len() });
                distinct.map(|axis| [&order[..], &[axis]].concat()).collect::<Vec<_>>()
            };
            orders = orders.iter().flat_map(extend).collect();
        }
        let moves_elements = |order: &Vec<usize>| !order.iter().filter(|&&axis| from[axis] > 1).is_sorted();
        orders.into_iter().filter(moves_elements).map(|order| Partner { signal, order: Some(order) }).collect()
    }

    /// The relative distance at a few elements, without arranging the candidate.
    pub fn probe(&self, partner: &Partner, got: &[f32]) -> f64 {
        let real = self.trace.real(partner.signal);
        let Some(values) = numbers(real).ok().filter(|values| values.len() == got.len()) else { return f64::INFINITY };
        let strides = array::strides(real.shape());
        let source_index = |mut index: usize| match &partner.order {
            Some(order) if !real.dtype().is_complex() => order.iter().rev().fold(0, |sum, &axis| {
                let position = index % real.shape()[axis];
                index /= real.shape()[axis];
                sum + position * strides[axis]
            }),
            _ => index,
        };
        let mut random = fastrand::Rng::with_seed(0);
        let places =
            (0..got.len().min(PROBES)).map(|index| if got.len() <= PROBES { index } else { random.usize(..got.len()) });
        let (expected, got): (Vec<f32>, Vec<f32>) =
            places.map(|index| (values[source_index(index)], got[index])).unzip();
        Errors::of(&expected, &got).difference
    }

    /// The value that agrees best with `estimate`, if any agrees. `rank` orders values that agree equally well.
    pub fn find(
        &self,
        estimate: &Estimate,
        boundary: &[SignalId],
        rank: &dyn Fn(SignalId) -> usize,
    ) -> Option<Partner> {
        const JUDGED_IN_FULL: usize = 6;
        let (got, noise) = (&estimate.value, estimate.noise());
        let values = numbers(got).ok();
        // Agreement to several digits is no chance, even among a few elements.
        let is_precise = got.len() >= 3 && got.dtype().is_float() && noise < PRECISE * root_mean_square(got);
        let is_varied = values.as_ref().is_none_or(|values| values.iter().any(|value| *value != values[0]));
        let is_telling = (got.len() >= TELLING_SIZE || is_precise) && is_varied && !is_dust(got);
        let candidates = self.candidates(got.len(), boundary).iter().copied();
        let candidates: Vec<SignalId> =
            candidates.filter(|&signal| is_telling || self.between(boundary, signal).is_some()).collect();
        let best = |partners: Vec<Partner>| {
            let probe = |partner: &Partner| values.as_ref().map_or(0.0, |values| self.probe(partner, values));
            let mut probed: Vec<(f64, usize, Partner)> =
                partners.into_iter().map(|partner| (probe(&partner), rank(partner.signal), partner)).collect();
            probed.sort_by(|a, b| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1)));
            let near = probed.first().map_or(0.0, |nearest| 2.0 * nearest.0);
            // Strings cannot be probed, so all of them are judged.
            let most = if values.is_some() { JUDGED_IN_FULL } else { usize::MAX };
            let close = probed.into_iter().take_while(|&(distance, ..)| distance <= near).take(most);
            let agreeing = close.filter_map(|(_, rank, partner)| match self.judge(&partner, got, noise)? {
                (errors, true) if errors.relative <= FURTHEST_MATCH || errors.difference <= DUST => {
                    Some((errors.difference, rank, partner))
                }
                _ => None,
            });
            agreeing.min_by(|a, b| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1))).map(|(.., partner)| partner)
        };
        best(candidates.iter().map(|&signal| signal.into()).collect())
            .or_else(|| best(candidates.iter().flat_map(|&signal| self.arrangements(signal, got.shape())).collect()))
    }

    /// The operations that compute `end` from `boundary` and constants alone, in order; none if it takes more.
    pub fn between(&self, boundary: &[SignalId], end: SignalId) -> Option<Vec<usize>> {
        let trace = self.trace;
        let starts: Vec<SignalId> = boundary.iter().map(|&signal| self.before_copies(signal)).collect();
        let (mut operations, mut pending) = (FxHashSet::default(), vec![end]);
        while let Some(signal) = pending.pop() {
            if !trace.signals[signal].varies || boundary.contains(&signal) || starts.contains(&signal) {
                continue;
            }
            let producer = trace.signals[signal].producer.filter(|_| operations.len() < WIDEST_FUSION)?;
            // A size read off a tensor is a constant to a converter that knows the shape.
            if operations.insert(producer) && !matches!(trace.operator(producer), "Shape" | "SHAPE" | "Size" | "Rank") {
                pending.extend(trace.operations[producer].reads());
            }
        }
        let mut operations: Vec<usize> = operations.into_iter().collect();
        operations.sort_unstable();
        Some(operations)
    }

    /// The earliest value that `signal` is a mere copy or rearrangement of.
    pub fn before_copies(&self, mut signal: SignalId) -> SignalId {
        let trace = self.trace;
        while let Some(producer) = trace.signals[signal].producer
            && let Some(source) = trace.operations[producer].reads().find(|&source| trace.signals[source].varies)
            && (trace.operator(producer).eq_ignore_ascii_case("transpose")
                || same_elements(trace.real(source), trace.real(signal)))
        {
            signal = source;
        }
        signal
    }

    /// What the source makes of `signal` by pretending to quantize it, as a model trained for quantization does.
    pub fn after_fake_quantization(&self, signal: SignalId) -> Option<SignalId> {
        let pretends = |&&consumer: &&usize| {
            ["FakeQuant", "QuantizeAndDequantize"].iter().any(|name| self.trace.operator(consumer).starts_with(name))
        };
        let consumer = self.trace.signals[signal].consumers.iter().find(pretends)?;
        self.trace.operations[*consumer].outputs.first().copied()
    }
}

fn root_mean_square(tensor: &Tensor) -> f64 {
    Errors::between(tensor, tensor).map_or(0.0, |errors| errors.signal)
}

/// Whether a float result is all but zero, as the mean of centred values is. It agrees whatever led to it.
pub fn is_dust(tensor: &Tensor) -> bool {
    let is_small = |value: &f32| f64::from(value.abs()) < LARGEST_DUST;
    tensor.dtype().is_float() && numbers(tensor).is_ok_and(|values| values.iter().all(is_small))
}

fn same_elements(left: &Tensor, right: &Tensor) -> bool {
    right.reshaped(left.shape()).is_ok_and(|right| *left == right)
}
