//! Compares the two models on one set of inputs.

use anyhow::{Context, Result};
use rustc_hash::FxHashMap;

use super::alignment::{Alignment, Link};
use super::ends::{self, InputPairs};
use super::locate::{self, Culprit};
use super::measure::{Errors, percent};
use super::partners::{Partner, Source};
use super::replay::{Estimate, Replayer, float_rounding};
use super::structure::Structure;
use super::trace::{SignalId, Trace, to_real, to_stored};
use super::{Coverage, Fault, Method, Options, Pair, Report, Side, Verdict, explain, scales};
use crate::job::Job;
use crate::model::ValueId;
use crate::runtime::Session;
use crate::tensor::Tensor;

/// The error at an output that is a divergence even if no single operation is at fault: for models in full
/// precision, with narrow floats, and with quantization.
const INTOLERABLE: [f64; 3] = [0.01, 0.1, 0.5];

pub struct Comparison<'a> {
    a: &'a Side,
    b: &'a Side,
    options: &'a Options,
    job: &'a Job,
    source_session: Session,
    replayer: Replayer,
}

/// Both models after running on one sample.
struct Runs<'a> {
    a: Trace<'a>,
    b: Trace<'a>,
    /// Each fed signal of B, with its partner and its values before any rounding.
    inputs: Vec<(SignalId, SignalId, Method, Tensor)>,
    outputs: Vec<Option<(usize, Method)>>,
}

impl Runs<'_> {
    /// Each compared output of B with its partner.
    fn anchors(&self) -> impl Iterator<Item = (SignalId, (SignalId, Method))> {
        let paired = self.b.outputs.iter().zip(&self.outputs);
        paired.filter_map(|(&got, &paired)| Some((got?, (self.a.outputs[paired?.0]?, paired?.1))))
    }

    fn output_distance(&self) -> f64 {
        let distance = |(got, (expected, _))| {
            Errors::between(self.a.real(expected), self.b.real(got)).map_or(f64::MAX, |errors| errors.relative)
        };
        self.anchors().map(distance).sum::<f64>()
            + self.outputs.iter().filter(|paired| paired.is_none()).count() as f64 * 1e9
    }
}

impl<'a> Comparison<'a> {
    pub fn new(a: &'a Side, b: &'a Side, options: &'a Options, job: &'a Job) -> Result<Comparison<'a>> {
        let source_session = Session::new(a.model.clone(), options.settings.clone())?;
        Ok(Comparison {
            a,
            b,
            options,
            job,
            source_session,
            replayer: Replayer::new(&b.model, &options.settings, job)?,
        })
    }

    pub fn run(&mut self, sample: usize) -> Result<Report> {
        let mut notes = Vec::new();
        let runs = self.run_both(sample, &mut notes)?;
        for (name, side, trace) in [("A", self.a, &runs.a), ("B", self.b, &runs.b)] {
            notes.extend(
                trace
                    .shortfall
                    .iter()
                    .map(|(why, _)| format!("{name} ({}) could not run to its end: {why}", side.model.name)),
            );
        }
        let source_outputs = self.a.model.entry_outputs(self.a.entry);
        let is_compared = |position: usize| runs.outputs.iter().flatten().any(|(paired, _)| *paired == position);
        let missed = source_outputs.iter().enumerate().filter(|(position, _)| !is_compared(*position));
        notes.extend(
            missed.take(8).map(|(_, (name, _))| format!("A's output {name:?} was not compared with any of B's")),
        );

        self.job.begin_stage("Pairing values");
        let mut alignment = self.align(&runs)?;
        self.job.begin_stage("Looking for faults");
        let culprits = locate::culprits(&mut alignment)?;
        self.job.begin_stage("Measuring errors");
        let (mut pairs, mut faults) = self.measure(&alignment, &culprits)?;
        if faults.is_empty() {
            faults.extend(self.accumulated_fault(&alignment, &mut pairs));
        }

        let vouched = alignment.vouched_for();
        let has_partner = |&index: &usize| {
            runs.b.operations[index]
                .outputs
                .iter()
                .any(|signal| alignment.links.get(signal).is_some_and(|link| link.partner.is_some()))
        };
        let coverage = Coverage {
            operations: alignment.operations.len() + runs.b.shortfall.as_ref().map_or(0, |(_, left_out)| *left_out),
            paired: alignment.operations.iter().filter(|index| has_partner(index)).count(),
            judged: alignment.operations.iter().filter(|&&index| vouched[index]).count(),
            outputs: source_outputs.len(),
            outputs_compared: runs.anchors().count(),
        };
        let all_agree = runs.anchors().all(|(got, (expected, _))| match alignment.links.get(&got) {
            Some(link) => link.agrees,
            None => matches!(alignment.source.judge(&expected.into(), runs.b.real(got), 0.0), Some((_, true))),
        });
        let verdict = match () {
            () if !faults.is_empty() => Verdict::Diverges,
            () if all_agree && coverage.outputs > 0 && coverage.outputs_compared == coverage.outputs => Verdict::Match,
            () => Verdict::Inconclusive,
        };
        if verdict == Verdict::Inconclusive && !all_agree {
            notes.push("An output differs, but no operation of B computes it".into());
        }
        Ok(Report { verdict, pairs, faults, coverage, samples: 1, notes, structure: Structure::default() })
    }

    /// Runs A, and B with each way of pairing its inputs, and keeps the way whose outputs come nearest.
    fn run_both(&mut self, sample: usize, notes: &mut Vec<String>) -> Result<Runs<'a>> {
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
            let (distance, Runs { a: source, b, inputs, outputs }) = (best.output_distance(), best);
            let other = self.run_converted(source, order, notes)?;
            best = if other.output_distance() < distance { other } else { Runs { a: other.a, b, inputs, outputs } };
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

    fn align<'t>(&'t self, runs: &'t Runs<'t>) -> Result<Alignment<'t>> {
        let last_signal = |trace: &Trace, value: ValueId| {
            trace.signals.iter().rposition(|signal| signal.value == trace.model.unwrapped_value(value))
        };
        let correction = |&(b, a): &(ValueId, Option<ValueId>)| {
            let partner = a.and_then(|a| last_signal(&runs.a, a)).map(|signal| (signal.into(), Method::User));
            Some((last_signal(&runs.b, b)?, partner))
        };
        let mut alignment = Alignment {
            source: Source::new(&runs.a, self.options.tolerances),
            converted: &runs.b,
            replayer: &self.replayer,
            job: self.job,
            operations: (0..runs.b.operations.len()).filter(|&index| runs.b.varies(index)).collect(),
            links: FxHashMap::default(),
            anchors: runs.anchors().collect(),
            fixed: self.options.corrections.iter().filter_map(correction).collect(),
        };
        for (got, expected, method, real) in &runs.inputs {
            let forms = [(*expected).into()].into_iter().chain(alignment.source.arrangements(*expected, real.shape()));
            let distance = |partner: &Partner| {
                alignment.source.judge(partner, real, 0.0).map_or(f64::MAX, |(errors, _)| errors.difference)
            };
            let partner = forms.min_by(|a, b| distance(a).total_cmp(&distance(b))).map(|partner| (partner, *method));
            let own = Estimate::exact(real.clone());
            alignment
                .links
                .insert(*got, Link { passed_on: own.clone(), own, partner, agrees: true, boundary: Vec::new() });
        }
        alignment.align_from(0)?;
        Ok(alignment)
    }

    fn measure(&self, alignment: &Alignment, culprits: &[Culprit]) -> Result<(Vec<Pair>, Vec<Fault>)> {
        let trace = alignment.converted;
        let mut pairs: Vec<Pair> =
            trace.feeds.iter().filter_map(|&signal| pair(alignment, signal, 0, trace.real(signal))).collect();
        let mut faults = Vec::new();
        for (position, &index) in alignment.operations.iter().enumerate() {
            self.job.advance(position, alignment.operations.len())?;
            let operation = &trace.operations[index];
            let is_quantized = operation
                .reads()
                .chain(operation.outputs.iter().copied())
                .any(|signal| trace.ty(signal).quantization.is_some());
            let as_stored = is_quantized
                .then(|| self.replayer.run_stored(trace, index, &|signal| alignment.given(signal)).ok())
                .flatten();
            for (output, &signal) in operation.outputs.iter().enumerate() {
                let Some(link) = alignment.links.get(&signal) else { continue };
                let integer_result = as_stored.as_ref().and_then(|results| results.get(output));
                let mut pair = pair(alignment, signal, position + 1, integer_result.unwrap_or(&link.own.value));
                let culprit = culprits.iter().find(|culprit| culprit.signal == signal);
                let reasons = if link.partner.is_some() && !link.agrees {
                    explain::explain(alignment, signal, culprit.and_then(|culprit| culprit.stops_at))
                } else {
                    let saturation = scales::saturation(alignment, index, signal, self.options.tolerances.saturation);
                    saturation
                        .or_else(|| scales::inconsistency(alignment, index, output, integer_result?))
                        .into_iter()
                        .collect()
                };
                if !reasons.is_empty() {
                    pair.iter_mut().for_each(|pair| pair.at_fault = true);
                    let unpaired = culprit.iter().flat_map(|culprit| &culprit.unpaired_before);
                    faults.push(Fault {
                        node: operation.node,
                        b: trace.signals[signal].value,
                        a: link
                            .partner
                            .as_ref()
                            .map(|(partner, _)| alignment.source.trace.signals[partner.signal].value),
                        depth: position + 1,
                        reasons,
                        unpaired_before: unpaired.map(|&index| trace.operations[index].node).collect(),
                    });
                }
                pairs.extend(pair);
            }
        }
        Ok((pairs, faults))
    }

    /// Each operation can stay within its noise while the outputs are useless. The fault then goes to the operation
    /// whose own noise is worst among those before the error's steepest rise.
    fn accumulated_fault(&self, alignment: &Alignment, pairs: &mut [Pair]) -> Option<Fault> {
        let types =
            || [&self.a.model, &self.b.model].into_iter().flat_map(|model| &model.values).map(|value| &value.ty);
        let limit = match () {
            () if types().any(|ty| ty.quantization.is_some()) => INTOLERABLE[2],
            () if types().any(|ty| ty.dtype.and_then(float_rounding).is_some()) => INTOLERABLE[1],
            () => INTOLERABLE[0],
        };
        let limit = limit.max(10.0 * self.options.tolerances.relative);
        // A class index may flip on a near tie, and probabilities below one step are lost by design.
        let is_lost = |pair: &&Pair| {
            let step = scales::range(&self.b.model[pair.b].ty).map_or(0.0, |(.., step)| step);
            pair.is_output
                && pair.a_tensor.dtype().is_float()
                && pair.accumulated.relative > limit
                && pair.accumulated.difference > 2.0 * step + 1e-6
        };
        let error = pairs.iter().find(is_lost)?.accumulated.relative;
        let rise = pairs.iter().position(|pair| pair.depth > 0 && pair.accumulated.relative > limit / 2.0)?;
        let coarse = |pair: &Pair| explain::coarseness(alignment, pair);
        let at =
            (0..=rise).rev().take(8).find(|&at| pairs[at].depth > 0 && coarse(&pairs[at]).is_some()).unwrap_or(rise);
        let pair = &mut pairs[at];
        pair.at_fault = true;
        let first = format!(
            "No operation exceeds the noise of its types, but an output is off by {}. The error begins to grow here, where it is {}.",
            percent(error),
            percent(pair.accumulated.relative)
        );
        let reasons = [first].into_iter().chain(coarse(pair)).collect();
        Some(Fault {
            node: self.b.model[pair.b].producer()?,
            b: pair.b,
            a: Some(pair.a),
            depth: pair.depth,
            reasons,
            unpaired_before: Vec::new(),
        })
    }
}

fn pair(alignment: &Alignment, signal: SignalId, depth: usize, own: &Tensor) -> Option<Pair> {
    let (source, trace, link) = (&alignment.source, alignment.converted, alignment.links.get(&signal)?);
    let (partner, method) = link.partner.as_ref()?;
    let (got, expected) = (trace.real(signal), source.tensor(partner, own).ok()?);
    // With sizes that depend on the data, the whole run may have given another number of elements.
    let got = if got.len() == own.len() { got } else { own };
    let own_errors = Errors::between(&expected, own).ok()?;
    let rounding = Errors::between(&link.own.value, own).map_or(0.0, |errors| errors.difference);
    let covered = source.between(&link.boundary, partner.signal).unwrap_or_default();
    Some(Pair {
        a: source.trace.signals[partner.signal].value,
        b: trace.signals[signal].value,
        method: *method,
        depth,
        is_output: alignment.anchors.contains_key(&signal),
        at_fault: false,
        accumulated: Errors::between(&expected, got).ok()?,
        own: own_errors,
        noise: if own_errors.signal > 0.0 { link.own.noise().hypot(rounding) / own_errors.signal } else { 0.0 },
        covers: covered.into_iter().map(|operation| source.trace.operations[operation].node).collect(),
        a_tensor: expected,
        b_tensor: got.clone(),
        own_tensor: own.clone(),
    })
}
