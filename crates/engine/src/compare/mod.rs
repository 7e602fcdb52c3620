//! Compares a converted model, B, with its source, A. Knows nothing of drawing, and no operator by name.
//!
//! It goes in stages, each of which hands a value to the next:
//!
//! | stage | gives |
//! | --- | --- |
//! | `record` | each side's run as a list of steps, with their tensors |
//! | `outputs` | for each output, how far off it is for someone who uses it |
//! | `pair` | for each value of B, the value of A that it stands for, and whether its step gives that from A's operands |
//! | `blame` | the steps that are wrong, and those whose types destroy what an output needs |
//! | `explain` | for each wrong step, the change that makes it right |

mod blame;
mod cache;
mod explain;
mod limits;
mod names;
mod outputs;
mod pair;
mod record;
mod replay;
mod report;
mod samples;
mod structure;
#[cfg(test)]
mod tests;
mod types;
mod wording;

use std::sync::Arc;

use anyhow::{Context, Result};
pub use limits::Limits;
use outputs::Tally;
use record::{Feeder, Runner, Runs};
pub use report::{Cause, Coverage, Fault, Kind, Method, Output, Pair, Reason, Report, Row, Share, Tensors, Verdict};
pub use samples::{Feeds, Sample};
pub use structure::{Change, Structure};
use tensorscope_core::job::Job;
use tensorscope_core::model::{Entry, Model, ValueId};
pub use tensorscope_kernels::distance::Errors;
pub use wording::{OutputGroup, counted, percent};

use crate::runtime::{Role, Settings};

/// Every sample's outputs are judged. So many samples are looked into step by step: the first and the worst.
const SAMPLES_LOOKED_INTO: usize = 3;

#[derive(Clone)]
pub struct Side {
    pub model: Arc<Model>,
    pub entry: Entry,
}

#[derive(Clone, Default)]
pub struct Options {
    /// An input that a sample leaves out is seeded; so is one whole sample if there is none.
    pub samples: Vec<Sample>,
    pub seed: u64,
    pub limits: Limits,
    /// A value of B with its partner in A, or with none, as the user wants it.
    pub corrections: Vec<(ValueId, Option<ValueId>)>,
    pub settings: Settings,
    /// Whether the report's pairs are to hold their tensors.
    pub keeps_tensors: bool,
}

/// Compares the source `a` with the converted model `b`. A model that cannot run is no error: the report says so.
pub fn compare(a: &Side, b: &Side, options: &Options, job: &Job) -> Result<Report> {
    let report = compare_runs(a, b, options, job);
    // Whatever came of it, nothing holds if a file was rewritten meanwhile.
    a.model.ensure_unchanged()?;
    b.model.ensure_unchanged()?;
    report
}

fn compare_runs(a: &Side, b: &Side, options: &Options, job: &Job) -> Result<Report> {
    let seeded = [Sample::of("sample 1", Feeds::new())];
    let samples = if options.samples.is_empty() { &seeded } else { &options.samples[..] };
    let source = Runner::new(a, &options.settings, job)?;
    let converted = Runner::new(b, &options.settings, job)?;
    let mut notes = Notes::default();
    let mut feeder = Feeder::new(&source, &converted, options.seed);
    let first = feeder.first_runs(&(samples[0].read)()?, &mut notes)?;
    remark_on_runs(&first, &mut notes);

    let mut tally = Tally::new(a, b, outputs::pair(&first, &mut notes)?);
    let first_error = tally.add(&samples[0].name, &options.limits, |pair| {
        let (expected, got) = pair.signals(&first).context("an output was not computed")?;
        Ok((first.a.real(expected)?, first.b.real(got)?))
    })?;
    let mut errors = Vec::new();
    let is_whole = first.a.shortfall.is_none() && first.b.shortfall.is_none();
    let mut is_conclusive = is_whole;
    for (index, sample) in samples.iter().enumerate().skip(1).filter(|_| is_whole) {
        job.begin_stage(format!("Running sample {} of {}", index + 1, samples.len()));
        let inputs = feeder.inputs(&(sample.read)()?, index, &mut notes)?;
        match source.run(&inputs.a).and_then(|expected| Ok((expected, converted.run(&inputs.b)?))) {
            Ok((expected, got)) => {
                let read = |pair: &outputs::OutputPair| Ok((expected[pair.a].clone(), got[pair.b].clone()));
                errors.push((index, tally.add(&sample.name, &options.limits, read)?));
            }
            Err(error) => {
                job.check()?;
                notes.add_obstacle(format!("{} could not be run: {error:#}", sample.name));
                is_conclusive = false;
            }
        }
    }
    let judged_samples = 1 + errors.len();
    let outputs = tally.outputs();
    let max_error = options.limits.max_error.unwrap_or_else(|| default_max_error(&first, &options.limits));
    let is_beyond = outputs.iter().any(|output| output.error > max_error);

    let widened = converted.in_real_numbers()?;
    let inquiry = blame::Inquiry { options, outputs: &tally.pairs, max_error, is_beyond };
    let mut findings = look_into(&first, widened.as_ref(), &inquiry, first_error, &mut notes)?;
    drop(first);
    if judged_samples > 1 {
        findings.name_sample(&samples[0].name);
    }
    errors.sort_by(|(_, x), (_, y)| y.total_cmp(x));
    for &(index, error) in errors.iter().take(SAMPLES_LOOKED_INTO - 1) {
        let runs = feeder.record(feeder.inputs(&(samples[index].read)()?, index, &mut notes)?)?;
        let mut others = look_into(&runs, widened.as_ref(), &inquiry, error, &mut notes)?;
        others.name_sample(&samples[index].name);
        findings.merge(others);
    }

    let blame::Findings { rows, faults, mut coverage } = findings;
    coverage.outputs = source.outputs().len();
    coverage.outputs_compared = outputs.len();
    let verdict = if !faults.is_empty() {
        Verdict::Diverges
    } else if is_conclusive && !is_beyond && !outputs.is_empty() && outputs.len() == coverage.outputs {
        Verdict::Match
    } else {
        Verdict::Inconclusive
    };
    let structure = structure::compare(a, b, &rows, job)?;
    Ok(Report {
        verdict,
        max_error,
        outputs,
        faults,
        rows,
        coverage,
        samples: judged_samples,
        obstacle: notes.obstacle,
        notes: notes.all,
        structure,
    })
}

/// Pairs and blames on one sample, whose worst output is off by `error`.
fn look_into(
    runs: &Runs,
    widened: Option<&Runner>,
    inquiry: &blame::Inquiry,
    error: f64,
    notes: &mut Notes,
) -> Result<blame::Findings> {
    // The source's packed weights are not needed again unless effects are measured.
    runs.a.runner.release()?;
    let pairing = pair::pair(runs, widened, inquiry.outputs, inquiry.options, inquiry.max_error)?;
    blame::blame(runs, &pairing, inquiry, error, notes)
}

fn default_max_error(runs: &Runs, limits: &Limits) -> f64 {
    let traces = [&runs.a, &runs.b];
    let types = || traces.into_iter().flat_map(|trace| (0..trace.signals.len()).map(|signal| trace.ty(signal)));
    let pretends = traces.iter().flat_map(|trace| &trace.steps).any(|step| step.role == Some(Role::FakeQuantize));
    if pretends || types().any(|ty| types::quantization(ty).is_some()) {
        limits.with_quantization
    } else if types().any(types::is_narrow_float) {
        limits.with_narrow_floats
    } else {
        limits.in_full_precision
    }
}

fn remark_on_runs(runs: &Runs, notes: &mut Notes) {
    for (side, trace, other) in [("A", &runs.a, &runs.b), ("B", &runs.b, &runs.a)] {
        if let Some(shortfall) = &trace.shortfall {
            notes.add_obstacle(format!("{side} ({}) could not run to its end: {}", trace.model.name, shortfall.reason));
        } else if trace.is_abridged {
            notes.add("A long loop was looked into for its first iterations, and then compared as a whole.".into());
        }
        if trace.keeps_state && !other.keeps_state {
            notes.add(format!(
                "{side} keeps state from one run to the next, and the other model does not. Each sample was run from \
                 the state in the file; a second run without a reset would differ."
            ));
        }
    }
}

/// What the user should know besides the verdict, each thing once.
#[derive(Default)]
struct Notes {
    all: Vec<String>,
    obstacle: Option<String>,
}

impl Notes {
    /// Adds a note on why something could not be compared.
    fn add_obstacle(&mut self, note: String) {
        self.obstacle.get_or_insert_with(|| note.clone());
        self.add(note);
    }

    fn add(&mut self, note: String) {
        const MOST: usize = 40;
        if self.all.len() < MOST && !self.all.contains(&note) {
            self.all.push(note);
        }
    }

    /// The first few items, and how many more there are.
    fn list(items: &[String]) -> String {
        const MOST: usize = 8;
        match items.split_at_checked(MOST) {
            Some((shown, rest)) if !rest.is_empty() => format!("{} and {} more", shown.join(", "), rest.len()),
            _ => items.join(", "),
        }
    }
}
