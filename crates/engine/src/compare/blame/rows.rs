//! Measures each step of the converted model: its own error, the error that has built up, and what its types cost.

use anyhow::Result;
use rustc_hash::{FxHashMap, FxHashSet};
use tensorscope_core::tensor::Tensor;
use tensorscope_core::tensor::text::rounded;
use tensorscope_kernels::distance::{Errors, ROUNDING_DEVIATION};

use super::Inquiry;
use crate::compare::pair::{Pairing, Way};
use crate::compare::record::{SignalId, StepId};
use crate::compare::replay::attempt;
use crate::compare::types::{self, Range};
use crate::compare::{Coverage, Notes, Pair, Row, counted, outputs, percent};

/// The most operations of the source that one operation is taken to cover.
const WIDEST_FUSION: usize = 96;

pub struct Measured {
    pub rows: Vec<Row>,
    pub coverage: Coverage,
    /// By step: its place among the steps that compute on data, from 1.
    pub depths: Vec<usize>,
    pub row_of: FxHashMap<SignalId, usize>,
    /// In the order of execution.
    pub losses: Vec<Loss>,
    /// The results of integer kernels that do not give what their scales stand for, each with a sentence.
    pub inconsistent: Vec<(SignalId, String)>,
    /// The source's signals that have a partner.
    claimed: FxHashSet<SignalId>,
}

/// What the types of a step that is right take from its result.
#[derive(Clone, Copy)]
pub struct Loss {
    pub signal: SignalId,
    /// The relative error from rounding its operands, its weights and its result.
    pub error: f64,
    /// That from the range of its result alone, or of a model's input that it reads.
    pub clipping: f64,
}

impl Measured {
    pub fn pair(&self, signal: SignalId) -> Option<&Pair> {
        self.rows[*self.row_of.get(&signal)?].pair.as_ref()
    }

    pub fn loss(&self, signal: SignalId) -> Option<Loss> {
        self.losses.binary_search_by_key(&signal, |loss| loss.signal).ok().map(|place| self.losses[place])
    }

    /// The source's steps that compute the signal's partner from the partners of other values.
    pub fn counterparts(&self, pairing: &Pairing, signal: SignalId) -> Vec<StepId> {
        let a = pairing.reference.trace;
        let (Some(link), Some(partner)) = (pairing.link_of(signal), pairing.partner(signal)) else { return Vec::new() };
        let is_given =
            |signal: SignalId| link.frontier.iter().any(|&known| known == signal || a.origin(known) == signal);
        if is_given(partner.signal) {
            return Vec::new();
        }
        let is_elsewhere =
            |signal: SignalId| self.claimed.contains(&signal) && a.origin(signal) != a.origin(partner.signal);
        a.steps_before(partner.signal, WIDEST_FUSION, |signal| is_given(signal) || is_elsewhere(signal))
    }
}

pub fn measure(pairing: &Pairing, inquiry: &Inquiry, notes: &mut Notes) -> Result<Measured> {
    let b = pairing.b;
    let partners = (0..b.signals.len()).filter_map(|signal| pairing.partner(signal));
    let measured = Measured {
        rows: Vec::new(),
        coverage: Coverage::default(),
        depths: vec![0; b.steps.len()],
        row_of: FxHashMap::default(),
        losses: Vec::new(),
        inconsistent: Vec::new(),
        claimed: partners.map(|partner| partner.signal).collect(),
    };
    let room = inquiry.options.room_for_tensors();
    let output_origins = b.outputs.iter().flatten().map(|&signal| b.origin(signal)).collect();
    let mut measurer = Measurer { pairing, measured, room, output_origins, judged: judged_steps(pairing) };
    for &signal in &b.feeds {
        measurer.add_row(signal, &b.real(signal)?)?;
    }
    let mut unrepeatable = 0;
    for (position, step) in b.data_steps().enumerate() {
        b.runner.job.advance(step, b.steps.len())?;
        measurer.measured.depths[step] = position + 1;
        measurer.measure_step(step)?;
        let failed = |signal| pairing.link_of(signal).is_some_and(|link| link.way == Way::Not);
        unrepeatable += usize::from(b.data_outputs(step).any(failed));
    }
    if unrepeatable > 0 {
        let count = counted(unrepeatable, "operation");
        notes.add(format!("{count} of B could not be run alone, and so inherit the errors before them."));
    }
    let mut measured = measurer.measured;
    measured.coverage.operations += b.shortfall.as_ref().map_or(0, |shortfall| shortfall.nodes_left_out);
    Ok(measured)
}

/// By step: whether its result has a partner, or leads to a value that agrees or is found wrong.
fn judged_steps(pairing: &Pairing) -> Vec<bool> {
    let b = pairing.b;
    let mut judged = vec![false; b.steps.len()];
    for step in b.data_steps().rev() {
        let is_paired = b.steps[step].outputs.iter().any(|&signal| pairing.partner(signal).is_some());
        judged[step] = is_paired || b.readers(step).any(|reader| judged[reader]);
    }
    judged
}

struct Measurer<'a> {
    pairing: &'a Pairing<'a>,
    measured: Measured,
    /// The bytes that are left for the report's tensors.
    room: usize,
    /// The signals that the outputs are copies of.
    output_origins: FxHashSet<SignalId>,
    judged: Vec<bool>,
}

impl Measurer<'_> {
    fn measure_step(&mut self, step: StepId) -> Result<()> {
        let pairing = self.pairing;
        let b = pairing.b;
        if b.data_outputs(step).next().is_none() {
            return Ok(());
        }
        let coverage = &mut self.measured.coverage;
        coverage.operations += 1;
        coverage.paired += usize::from(b.data_outputs(step).any(|signal| pairing.partner(signal).is_some()));
        coverage.judged += usize::from(self.judged[step]);

        let mut as_stored = None;
        if b.is_narrow(step) {
            as_stored = attempt(pairing.replayer.as_stored(step, &|signal| pairing.given(signal)))?;
        }
        for (position, &signal) in b.steps[step].outputs.iter().enumerate() {
            if !b.signals[signal].is_data() {
                continue;
            }
            let stored = as_stored.as_ref().and_then(|results| results.get(position));
            let result = stored.cloned().map_or_else(|| pairing.own(signal), Ok)?;
            self.add_row(signal, &result)?;
            let is_rounded = stored.is_some() || self.measured.pair(signal).is_some_and(|pair| pair.noise > 0.0);
            if is_rounded && !pairing.link_of(signal).is_some_and(|link| link.disagrees()) {
                let loss = self.loss(step, signal, &result)?;
                self.measured.losses.push(loss);
                if stored.is_some()
                    && let Some(sentence) = self.inconsistency(step, position, loss, &result)?
                {
                    self.measured.inconsistent.push((signal, sentence));
                }
            }
        }
        Ok(())
    }

    /// `result` is what the step gives, with its own types, from the source's operands.
    fn add_row(&mut self, signal: SignalId, result: &Tensor) -> Result<()> {
        let b = self.pairing.b;
        let producer = b.signals[signal].producer;
        let row = Row {
            b: b.signals[signal].value,
            frame: b.producer(signal).map(|step| step.frame.clone()).unwrap_or_default(),
            depth: producer.map_or(0, |step| self.measured.depths[step]),
            is_output: self.pairing.anchors.contains_key(&signal),
            at_fault: false,
            judged: producer.is_none_or(|step| self.judged[step]),
            pair: self.pair(signal, result)?,
        };
        self.measured.row_of.insert(signal, self.measured.rows.len());
        self.measured.rows.push(row);
        Ok(())
    }

    fn pair(&mut self, signal: SignalId, result: &Tensor) -> Result<Option<Pair>> {
        let pairing = self.pairing;
        let a = pairing.reference.trace;
        let (Some(link), Some(partner)) = (pairing.link_of(signal), pairing.partner(signal)) else { return Ok(None) };
        let expected = pairing.given(signal)?;
        let got = pairing.b.real(signal)?;
        let own = Errors::or_endless(&expected, result);
        let mut noise = link.agreement.map_or(0.0, |agreement| agreement.noise);
        if let Some(range) = Range::of(pairing.b.ty(signal)) {
            noise = noise.hypot(range.step * ROUNDING_DEVIATION);
        }
        let accumulated = Errors::or_endless(&expected, &got);
        let covered = if pairing.b.signals[signal].producer.is_some() {
            self.measured.counterparts(pairing, signal)
        } else {
            Vec::new()
        };
        let mut pair = Pair {
            a: a.signals[partner.signal].value,
            method: link.method,
            accumulated,
            own,
            noise: if own.signal > 0.0 { noise / own.signal } else { 0.0 },
            covers: covered.into_iter().map(|step| a.steps[step].node).collect(),
            tensors: None,
        };
        pair.keep([&expected, &got, result], link.disagrees(), &mut self.room);
        Ok(Some(pair))
    }

    fn loss(&self, step: StepId, signal: SignalId, result: &Tensor) -> Result<Loss> {
        let pairing = self.pairing;
        let b = pairing.b;
        let mut error = match self.measured.pair(signal) {
            Some(pair) => pair.own.relative,
            None => Errors::or_endless(&pairing.given(signal)?, result).relative,
        };
        if self.output_origins.contains(&b.origin(signal)) && result.dtype().is_float() {
            error = outputs::judge(&pairing.given(signal)?, result, &pairing.reference.limits)?.error;
        }
        let mut clipping = 0f64;
        // Clipping that is harmless shows in no result.
        if error > pairing.reference.limits.tolerance {
            let inputs = b.data_inputs(step).filter(|&input| b.signals[input].producer.is_none());
            for signal in inputs.chain([signal]) {
                if let Some(range) = Range::of(b.ty(signal)) {
                    let exact = pairing.given(signal)?;
                    clipping = clipping.max(Errors::or_endless(&exact, &range.clip(&exact)?).relative);
                }
            }
        }
        Ok(Loss { signal, error, clipping })
    }

    /// Says so if the integer kernel gives other numbers than its types stand for, as when it ignores a scale.
    fn inconsistency(&self, step: StepId, position: usize, loss: Loss, stored: &Tensor) -> Result<Option<String>> {
        let pairing = self.pairing;
        let limits = &pairing.reference.limits;
        let b = pairing.b;
        let Some(range) = Range::of(b.ty(loss.signal)) else { return Ok(None) };
        // Where a scale is absurd, so is the kernel's arithmetic, and the scale is the cause.
        let is_absurd = |loss: Loss| loss.error >= limits.erased;
        let reads_absurd = b.data_inputs(step).any(|input| self.measured.loss(input).is_some_and(is_absurd));
        if loss.error <= limits.kernel_error || loss.clipping >= limits.damaged || reads_absurd {
            return Ok(None);
        }
        let differs = |errors: Errors| {
            errors.difference > limits.kernel_steps * range.step && errors.relative > limits.kernel_error
        };
        if !differs(Errors::or_endless(&range.clip(&pairing.own(loss.signal)?)?, stored)) {
            return Ok(None);
        }
        let rounded_input = |input: SignalId| {
            let given = pairing.given(input)?;
            if b.signals[input].varies { types::round_trip(&given, b.ty(input)) } else { Ok(given) }
        };
        let Some(results) = attempt(pairing.replayer.in_real_numbers(step, &rounded_input, None))? else {
            return Ok(None);
        };
        let errors = Errors::or_endless(&range.clip(&results[position])?, stored);
        if !differs(errors) || !errors.difference.is_finite() {
            return Ok(None);
        }
        Ok(Some(format!(
            "The integer kernel is {} steps ({}) away from what its scales stand for.",
            rounded(errors.difference / range.step, 2),
            percent(errors.relative)
        )))
    }
}
