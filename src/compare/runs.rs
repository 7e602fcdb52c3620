//! Runs both models on one set of inputs.

use anyhow::{Context, Result};

use super::ends::{self, InputPairs};
use super::measure::{Errors, percent};
use super::sample::Comparison;
use super::trace::{SignalId, Trace, to_real, to_stored};
use super::{Method, scales};
use crate::model::ValueId;
use crate::tensor::Tensor;

/// Both models after running on one sample.
pub struct Runs<'a> {
    pub a: Trace<'a>,
    pub b: Trace<'a>,
    /// Each fed signal of B, with its partner and its values before any rounding.
    pub inputs: Vec<(SignalId, SignalId, Method, Tensor)>,
    pub outputs: Vec<Option<(usize, Method)>>,
}

impl Runs<'_> {
    /// How far B's first results are from any of A's, and its outputs from theirs. A fault spoils the outputs
    /// whichever way the inputs are paired, but the results before it still tell.
    fn distance(&self) -> f64 {
        const FIRST_RESULTS: usize = 48;
        let data = |trace: &Trace| -> Vec<SignalId> {
            (0..trace.signals.len()).filter(|&signal| trace.signals[signal].varies).collect()
        };
        let between = |expected: SignalId, got: SignalId| {
            let (expected, got) = (self.a.real(expected), self.b.real(got));
            let errors = (expected.len() == got.len()).then(|| Errors::between(expected, got).ok()).flatten();
            errors.map_or(1.0, |errors| errors.relative.sqrt().min(1.0))
        };
        let sources = data(&self.a);
        let nearest = |got: SignalId| {
            sources.iter().take(8 * FIRST_RESULTS).map(|&expected| between(expected, got)).fold(1.0, f64::min)
        };
        let unreached = self.outputs.iter().filter(|paired| paired.is_none()).count();
        data(&self.b).into_iter().take(FIRST_RESULTS).map(nearest).sum::<f64>()
            + self.anchors().map(|(got, (expected, _))| between(expected, got)).sum::<f64>()
            + (unreached * FIRST_RESULTS) as f64
    }

    /// Each compared output of B with its partner.
    pub fn anchors(&self) -> impl Iterator<Item = (SignalId, (SignalId, Method))> {
        let paired = self.b.outputs.iter().zip(&self.outputs);
        paired.filter_map(|(&got, &paired)| Some((got?, (self.a.outputs[paired?.0]?, paired?.1))))
    }
}

impl<'a> Comparison<'a> {
    /// Runs A, and B with each way of pairing its inputs, and keeps the way whose results come nearest.
    pub fn run_both(&mut self, sample: usize, notes: &mut Vec<String>) -> Result<Runs<'a>> {
        let (a, b) = (self.a, self.b);
        let given = self.options.samples.get(sample).map_or(&[][..], Vec::as_slice);
        let mut fed: Vec<ValueId> = a.model.entry_inputs(a.entry).into_iter().map(|(_, value)| value).collect();
        fed.retain(|value| given.iter().all(|(fed, _)| fed != value) && a.model[*value].stored().is_none());
        fed.extend(given.iter().map(|(value, _)| *value));
        fed.sort_unstable();
        let orders = ends::input_orders(a, b, &fed);

        let mut feeds = Vec::new();
        for (position, &value) in fed.iter().enumerate() {
            let target = orders.first().and_then(|order| order[position].0).map(|target| &*b.model[target].ty);
            let seed = self.options.seed.wrapping_add((sample * fed.len() + position) as u64);
            match given.iter().find(|(fed, _)| *fed == value) {
                Some((_, tensor)) => feeds.push((value, tensor.clone())),
                None => {
                    let name = &a.model[value].name;
                    feeds.push((
                        value,
                        ends::seeded(&a.model[value].ty, target, seed)
                            .with_context(|| format!("a feed is needed for {name:?}"))?,
                    ));
                    notes.push(format!("{name:?} was given seeded random values; real data makes a better test"));
                }
            }
        }
        self.job.begin_stage("Running the source");
        let source = Trace::record(a, &mut self.source_session, &feeds, self.job)?;
        self.job.begin_stage("Running the converted model");
        let (first, others) = orders.split_first().context("the inputs cannot be paired")?;
        let mut best = self.run_converted(source, first, notes)?;
        for order in others {
            let (distance, Runs { a: source, b, inputs, outputs }) = (best.distance(), best);
            let other = self.run_converted(source, order, notes)?;
            best = if other.distance() < distance { other } else { Runs { a: other.a, b, inputs, outputs } };
        }
        Ok(best)
    }

    fn run_converted(&self, source: Trace<'a>, order: &InputPairs, notes: &mut Vec<String>) -> Result<Runs<'a>> {
        let (mut feeds, mut carried) = (Vec::new(), Vec::new());
        for (&signal, &(target, method)) in source.feeds.iter().zip(order) {
            let Some(target) = target else { continue };
            let converted = ends::carry(source.real(signal), &self.b.model, target);
            match converted.and_then(|real| Ok((to_stored(&real, &self.b.model[target].ty)?, real))) {
                Ok((stored, real)) => {
                    let ty = &self.b.model[target].ty;
                    // Within its range a quantized input keeps the exact values, so that its rounding is no one's error.
                    let exact = scales::clipped(&real, ty).unwrap_or_else(|| to_real(&stored, ty));
                    if let Some(lost) = Errors::between(&real, &exact)
                        .ok()
                        .filter(|lost| lost.relative > self.options.tolerances.saturation)
                    {
                        notes.push(format!(
                            "The feed does not fit the range of {:?}, and changes by {}",
                            self.b.model[target].name,
                            percent(lost.relative)
                        ));
                    }
                    let is_quantized = ty.quantization.is_some() && real.dtype() == exact.dtype();
                    carried.push((signal, method, if is_quantized { real } else { exact }));
                    feeds.push((target, stored));
                }
                Err(error) => notes.push(format!("A feed could not be carried over to B: {error:#}")),
            }
        }
        let b = Trace::record(self.b, &mut self.replayer.stored.borrow_mut(), &feeds, self.job)?;
        let inputs =
            b.feeds.iter().zip(carried).map(|(&got, (expected, method, real))| (got, expected, method, real)).collect();
        Ok(Runs { outputs: ends::pair_outputs(self.a, &source, self.b, &b), a: source, b, inputs })
    }
}
