//! Runs both models on one set of inputs.

use anyhow::{Context, Result};

use super::ends::{self, InputPairs};
use super::measure::{Errors, percent};
use super::sample::Comparison;
use super::trace::{SignalId, Trace, to_real, to_stored};
use super::{Method, scales};
use tensorscope_core::model::ValueId;
use tensorscope_core::tensor::Tensor;

/// Both models after running on one sample.
pub struct Runs<'a> {
    pub a: Trace<'a>,
    pub b: Trace<'a>,
    pub inputs: Vec<CarriedInput>,
    /// For each output of B, the position of its partner among those of A.
    pub outputs: Vec<Option<(usize, Method)>>,
}

/// A feed of A that B was given too.
pub struct CarriedInput {
    pub in_a: SignalId,
    pub in_b: SignalId,
    pub method: Method,
    /// In B's layout. A quantized input keeps the exact values here, so that its rounding is no one's error.
    pub real: Tensor,
}

impl Runs<'_> {
    /// How far B's first results are from any of A's, and its outputs from theirs. A fault spoils the outputs
    /// whichever way the inputs are paired, but the results before it still tell.
    fn distance(&self) -> f64 {
        const FIRST_RESULTS: usize = 48;
        // A converter fuses several operations into one.
        const FIRST_SOURCE_RESULTS: usize = 8 * FIRST_RESULTS;
        let data = |trace: &Trace| -> Vec<SignalId> {
            (0..trace.signals.len()).filter(|&signal| trace.signals[signal].varies).collect()
        };
        let between = |expected: SignalId, got: SignalId| {
            // The root sets near agreement well apart from a mere likeness.
            let errors = Errors::if_comparable(self.a.real(expected), self.b.real(got));
            errors.map_or(1.0, |errors| errors.relative.sqrt().min(1.0))
        };
        let sources = data(&self.a);
        let nearest = |got: SignalId| {
            sources.iter().take(FIRST_SOURCE_RESULTS).map(|&expected| between(expected, got)).fold(1.0, f64::min)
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
            if let Some(feed) = given.iter().find(|(fed, _)| *fed == value) {
                feeds.push(feed.clone());
                continue;
            }
            let (name, seeded) = (&a.model[value].name, ends::seeded(&a.model[value].ty, target, seed));
            feeds.push((value, seeded.with_context(|| format!("a feed is needed for {name:?}"))?));
            notes.push(format!("{name:?} was given seeded random values; real data makes a better test"));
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
            match self.convert_feed(source.real(signal), target, notes) {
                Ok((stored, real)) => {
                    carried.push((signal, method, real));
                    feeds.push((target, stored));
                }
                Err(error) => notes.push(format!("A feed could not be carried over to B: {error:#}")),
            }
        }
        let b = Trace::record(self.b, &mut self.replayer.stored.borrow_mut(), &feeds, self.job)?;
        let input = |(&in_b, (in_a, method, real))| CarriedInput { in_a, in_b, method, real };
        let inputs = b.feeds.iter().zip(carried).map(input).collect();
        Ok(Runs { outputs: ends::pair_outputs(self.a, &source, self.b, &b), a: source, b, inputs })
    }

    /// A feed of A as B's value `target` stores it, and as `CarriedInput::real`.
    fn convert_feed(&self, feed: &Tensor, target: ValueId, notes: &mut Vec<String>) -> Result<(Tensor, Tensor)> {
        let (name, ty) = (&self.b.model[target].name, &self.b.model[target].ty);
        let real = ends::carry(feed, &self.b.model, target)?;
        let stored = to_stored(&real, ty)?;
        let kept = scales::clipped(&real, ty).unwrap_or_else(|| to_real(&stored, ty));
        if let Ok(lost) = Errors::between(&real, &kept)
            && lost.relative > self.options.tolerances.saturation
        {
            notes.push(format!(
                "The feed does not fit the range of {name:?}, and changes by {}",
                percent(lost.relative)
            ));
        }
        let is_quantized = ty.quantization.is_some() && real.dtype() == kept.dtype();
        Ok((stored, if is_quantized { real } else { kept }))
    }
}
