//! A recording as the converted side: a dump of the model's own tensors from a device.
//!
//! Each operation is run on the dump's operands and held against the dump's result, so no error is inherited. The
//! dump serves as the reference of the pairing, and the sides change places in the report.

use anyhow::{Result, ensure};
use rustc_hash::FxHashMap;
use tensorscope_core::job::Job;
use tensorscope_core::model::{Model, ValueId};
use tensorscope_core::tensor::text::rounded;
use tensorscope_core::tensor::{DType, Tensor};
use tensorscope_kernels::distance::{self, ROUNDING_DEVIATION, float_rounding};

use super::keys::{self, Bindings};
use super::{run_beside, typed};
use crate::compare::blame::Findings;
use crate::compare::explain::Explainer;
use crate::compare::outputs::{self, OutputPair, Tally};
use crate::compare::pair::{Pairing, Way};
use crate::compare::record::{Runner, Runs, SignalId, StepId, Trace};
use crate::compare::replay::attempt;
use crate::compare::types::{self, Range};
use crate::compare::{
    Cause, Errors, Fault, Kind, Method, Notes, Options, Output, Pair, Reason, Report, Row, Side, percent,
};
use crate::runtime::{Edit, Frame, Role};

pub fn compare_with_dump(model: &Side, dump: &Side, options: &Options, job: &Job) -> Result<Report> {
    ensure!(options.corrections.is_empty(), "a dump is paired by its keys; rename a key to pair it otherwise");
    ensure!(!options.in_half, "a dump holds what the device computed, so no precision can be chosen for it");
    let bindings = keys::values(&dump.model, model);
    ensure!(
        bindings.values().any(|&value| model.model[value].producer().is_some()),
        "no key of {} is the name or the index of a value that {} computes. A recording of the source goes first",
        dump.model.name,
        model.model.name
    );
    let recording = typed(dump, &model.model, &bindings, options, job)?;
    let runner = Runner::new(model, &options.settings, job)?;
    let widened = runner.in_real_numbers()?;
    let runs = run_beside(&recording, &runner, &bindings, options)?;
    let mut notes = Notes::default();
    if let Some(shortfall) = &runs.b.shortfall {
        notes.add_obstacle(format!("{} could not run to its end: {}", model.model.name, shortfall.reason));
    }
    let dumped = dumped_signals(&runs.b, &bindings);
    let is_half = is_in_half_precision(&runs.a, &dumped)?;
    let mut max_error = options.limits.max_error_for(&runs);
    if is_half {
        notes.add("The dump holds only numbers of float16, so each operation is granted that rounding.".into());
        max_error = options.limits.max_error.unwrap_or(max_error.max(options.limits.with_narrow_floats));
    }

    let mut pairing = Pairing::new(&runs, widened.as_ref(), &[], options, max_error)?;
    pairing.link_only(|signal| dumped.get(&signal).map(|copy| copy.recorded))?;
    job.begin_stage("Checking each kernel");
    let mut check = Check {
        pairing: &pairing,
        dumped: &dumped,
        is_half,
        explainer: Explainer::new(&pairing),
        inherited: FxHashMap::default(),
        unjudged: 0,
        room: options.room_for_tensors(),
        findings: Findings::default(),
    };
    for (position, step) in runs.b.data_steps().enumerate() {
        job.advance(step, runs.b.steps.len())?;
        check.step(step, position + 1)?;
    }

    let outputs = judge_outputs(&runs, &dumped, options, &mut notes)?;
    let mut findings = check.findings;
    findings.coverage.outputs = runs.b.outputs.len();
    if findings.faults.is_empty() && outputs.iter().any(|output| output.error > max_error) {
        blame_the_rise(&mut findings, &model.model, max_error);
    }
    findings.attach_feeds(&runs.inputs.b);
    Ok(Report::new(findings, outputs, max_error, 1, notes))
}

/// What the dump holds for a signal of the model's run.
#[derive(Clone, Copy)]
struct Entry {
    recorded: SignalId,
    /// The value that its key names. For a call or a loop that is not the signal's own, which lies inside.
    value: ValueId,
}

type Dumped = FxHashMap<SignalId, Entry>;

fn dumped_signals(run: &Trace, bindings: &Bindings) -> Dumped {
    let mut dumped = Dumped::default();
    for (recorded, &value) in bindings {
        if let Some(signal) = run.signal_of(value).filter(|&signal| run.signals[signal].is_data()) {
            dumped.entry(signal).or_insert(Entry { recorded: recorded.index(), value });
        }
    }
    dumped
}

/// Whether `f16` holds every float that was computed, as when a GPU did it, even if the dump widened them.
fn is_in_half_precision(dump: &Trace, dumped: &Dumped) -> Result<bool> {
    let mut has_fractions = false;
    for entry in dumped.values().filter(|entry| !dump.feeds.contains(&entry.recorded)) {
        if dump.signals[entry.recorded].dtype.is_float() {
            let real = dump.real(entry.recorded)?;
            if Errors::or_endless(&real, &types::through_f16(&real)?).max_abs > 0.0 {
                return Ok(false);
            }
            has_fractions |= real.values::<f32>()?.iter().any(|value| value.fract().abs() > 0.0);
        }
    }
    Ok(has_fractions)
}

fn judge_outputs(runs: &Runs, dumped: &Dumped, options: &Options, notes: &mut Notes) -> Result<Vec<Output>> {
    let Runs { a: dump, b: run, .. } = runs;
    let mut pairs = Vec::new();
    let mut outputs = Vec::new();
    for ((key, value), signal) in run.model.entry_outputs(run.runner.side.entry).into_iter().zip(&run.outputs) {
        let Some((signal, entry)) = signal.and_then(|signal| Some((signal, dumped.get(&signal)?))) else {
            notes.add_obstacle(format!("The dump lacks the output {key:?}."));
            continue;
        };
        let pair = OutputPair::new(signal, entry.recorded, Method::Name);
        pairs.push(OutputPair { holds_scores: run.gives_scores(signal), ..pair });
        outputs.push(Output::new(key, value, dump.signals[entry.recorded].value, Method::Name));
    }
    let mut tally = Tally::new(pairs, outputs);
    tally.add("the dump", &options.limits, |pair| {
        let expected = run.real(pair.a)?;
        let got = dump.real(pair.b)?;
        Ok((expected.clone(), got.reshaped(expected.shape()).unwrap_or(got)))
    })?;
    Ok(tally.outputs())
}

/// No kernel is wrong, so the fault is where the device's rounding first takes the values far from the model's.
fn blame_the_rise(findings: &mut Findings, model: &Model, max_error: f64) {
    let is_off = |row: &Row| row.pair.as_ref().is_some_and(|pair| pair.accumulated.relative > max_error);
    let last = findings.rows.iter().rposition(|row| row.is_output);
    let Some(place) = findings.rows.iter().position(is_off).or(last) else { return };
    let row = &mut findings.rows[place];
    let Some(pair) = &row.pair else { return };
    let extent = match pair.accumulated.non_finite {
        [0, 0] => format!("the dump is off by {}", percent(pair.accumulated.relative)),
        _ => outputs::describe_non_finite(&pair.accumulated),
    };
    let symptom = format!("Each kernel is right for its operands, but here {extent}.");
    findings.faults.push(fault(model, row, Kind::Precision, symptom));
    row.at_fault = true;
}

fn fault(model: &Model, row: &Row, kind: Kind, symptom: String) -> Fault {
    let value = row.pair.as_ref().map(|pair| pair.a);
    let operator = value.and_then(|value| model[value].producer()).map_or("input", |node| &model[node].op.spelling);
    Fault { a: value, depth: row.depth, ..Fault::new(kind, operator, row.b, symptom) }
}

struct Check<'a> {
    pairing: &'a Pairing<'a>,
    dumped: &'a Dumped,
    is_half: bool,
    explainer: Explainer<'a>,
    /// For a result that the dump lacks, the relative error that a sound device may have in it.
    inherited: FxHashMap<SignalId, f64>,
    /// The steps since the last result that the dump holds.
    unjudged: usize,
    room: usize,
    findings: Findings,
}

impl Check<'_> {
    fn step(&mut self, step: StepId, depth: usize) -> Result<()> {
        let run = self.pairing.b;
        let inherited =
            run.data_inputs(step).filter_map(|input| self.inherited.get(&input)).copied().fold(0.0, f64::max);
        self.findings.coverage.operations += 1;
        self.unjudged += 1;
        for signal in run.data_outputs(step) {
            let expected = self.pairing.as_stored(signal)?;
            let noise = self.noise(step, signal, &expected)?.hypot(inherited);
            match self.dumped.get(&signal) {
                Some(&entry) => self.judge(signal, &expected, noise, entry, depth)?,
                None => _ = self.inherited.insert(signal, noise),
            }
        }
        if run.data_outputs(step).any(|signal| self.dumped.contains_key(&signal)) {
            self.findings.coverage.paired += 1;
            self.findings.coverage.judged += std::mem::take(&mut self.unjudged);
        }
        Ok(())
    }

    /// The relative error by which two sound kernels for the step may differ.
    fn noise(&self, step: StepId, signal: SignalId, expected: &Tensor) -> Result<f64> {
        let pairing = self.pairing;
        let run = pairing.b;
        if !expected.dtype().is_float() {
            return Ok(0.0);
        }
        // A device may round as the model's types say, or compute in floats.
        let exact = pairing.own(signal)?;
        let mut noise = match Range::of(run.ty(signal)) {
            Some(range) => {
                let errors = Errors::or_endless(expected, &range.clip(&exact)?);
                errors.relative.max(range.step * ROUNDING_DEVIATION / errors.signal)
            }
            None => Errors::or_endless(expected, &exact).relative,
        };
        // Sums that cancel magnify the rounding of their terms.
        let rounding = float_rounding(DType::F16).filter(|_| self.is_half).unwrap_or(f32::EPSILON.into());
        let jittered = |input: SignalId| {
            let given = pairing.given(input)?;
            if given.dtype().is_float() { distance::jitter(&given, 0.0, rounding, input as u64) } else { Ok(given) }
        };
        let position = run.steps[step].outputs.iter().position(|&output| output == signal).unwrap_or(0);
        if let Some(results) = attempt(pairing.replayer.on_other_constants(step, &jittered))? {
            noise = noise.hypot(Errors::or_endless(&exact, &results[position]).relative);
        }
        noise = noise.hypot(rounding * (terms(run, step, signal) as f64).sqrt());
        Ok(if noise.is_finite() { noise } else { 0.0 })
    }

    fn judge(&mut self, signal: SignalId, expected: &Tensor, noise: f64, entry: Entry, depth: usize) -> Result<()> {
        let pairing = self.pairing;
        let run = pairing.b;
        let limits = &pairing.reference.limits;
        let got = pairing.given(signal)?;
        let whole = run.real(signal)?;
        let own = self.errors(expected, &got)?;
        let mut pair = Pair {
            a: entry.value,
            method: Method::Name,
            accumulated: self.errors(&whole, &got)?,
            own,
            noise,
            covers: Vec::from_iter(run.model[entry.value].producer()),
            tensors: None,
        };
        let is_wrong = if types::is_exact(expected.dtype()) {
            own.max_abs > 0.0
        } else {
            own.relative > limits.tolerance + limits.noise_factor_for(got.len()) * noise
        };
        // What cannot be run alone inherits the errors before it.
        let inherits = pairing.link_of(signal).is_some_and(|link| link.way == Way::Not);
        let at_fault = is_wrong && (!inherits || self.findings.faults.is_empty());
        pair.keep([&whole, &got, expected], at_fault, &mut self.room);
        let b = pairing.reference.trace.signals[entry.recorded].value;
        let is_output = run.outputs.contains(&Some(signal));
        let row = Row { b, frame: Frame::default(), depth, is_output, at_fault, judged: true, pair: Some(pair) };
        if at_fault {
            let fault = self.explained(signal, &row, &own, noise)?;
            self.findings.faults.push(fault);
        }
        self.findings.rows.push(row);
        Ok(())
    }

    /// In half precision, a number beyond the range may be an infinity or the greatest that there is.
    fn errors(&self, expected: &Tensor, got: &Tensor) -> Result<Errors> {
        if !self.is_half || !expected.dtype().is_float() || !got.dtype().is_float() {
            return Ok(Errors::or_endless(expected, got));
        }
        let held = |real: &Tensor| types::through_f16(&Range::OF_F16.clip(real)?);
        Ok(Errors::or_endless(&held(expected)?, &held(got)?))
    }

    fn explained(&mut self, signal: SignalId, row: &Row, own: &Errors, noise: f64) -> Result<Fault> {
        let model = self.pairing.b.model;
        if own.non_finite != [0, 0] {
            let symptom = format!("Given the dump's own operands, {}.", outputs::describe_non_finite(own));
            return Ok(fault(model, row, if self.is_half { Kind::Precision } else { Kind::Logic }, symptom));
        }
        let symptom = format!(
            "Given the dump's own operands, the device's result is off by {} (at most {}); rounding explains {}.",
            percent(own.relative),
            rounded(own.max_abs, 3),
            percent(noise)
        );
        let mut fault = fault(model, row, Kind::Logic, symptom);
        fault.reason = self.explainer.explain(signal, Vec::new())?.reason.and_then(as_the_devices);
        Ok(fault)
    }
}

/// How many terms are summed, and each time rounded, for one element of the result.
fn terms(run: &Trace, step: StepId, signal: SignalId) -> usize {
    let shape = |position: usize| run.steps[step].operand(position).map_or(&[][..], |input| &run.signals[input].shape);
    let terms = match run.steps[step].role {
        Some(Role::Layer(layer)) => layer.summed.iter().filter_map(|axis| shape(layer.weights).get(axis)).product(),
        Some(Role::Softmax { .. } | Role::Normalize) => shape(0).last().copied().unwrap_or(1),
        Some(Role::Reduce(..) | Role::Pool(_)) => shape(0).iter().product::<usize>() / run.signals[signal].len().max(1),
        _ => 1,
    };
    terms.max(1)
}

/// The change that makes the model give the dump's result is the device's mistake.
fn as_the_devices(reason: Reason) -> Option<Reason> {
    let edits = reason.patch.iter().flat_map(|patch| &patch.edits);
    let described = edits.filter_map(|edit| match edit {
        Edit::Attribute { key, attr, .. } => Some(format!("{key} were {attr}")),
        Edit::Operator { op, .. } => Some(format!("the operator were {}", op.name)),
        _ => None,
    });
    let mistake = match reason.cause {
        Cause::OperandOrder => "two operands were swapped".into(),
        Cause::WeightOrder => "the weights were stored in another order".into(),
        Cause::WeightScale => "each channel had another scale".into(),
        Cause::MissingBias | Cause::Constant => "a bias or another constant differed".into(),
        _ => described.collect::<Vec<_>>().join(" and "),
    };
    (!mistake.is_empty()).then(|| Reason::new(reason.cause, format!("The device computes as if {mistake}.")))
}
