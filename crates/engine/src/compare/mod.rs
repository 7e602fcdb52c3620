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
//!
//! `recorded` puts the same stages to work where one side is a recording.

mod baseline;
mod blame;
mod cache;
mod explain;
mod limits;
mod names;
mod notes;
mod outputs;
mod pair;
mod record;
mod recorded;
mod replay;
mod report;
mod samples;
mod structure;
#[cfg(test)]
mod tests;
pub(crate) mod types;
mod wording;

use std::sync::Arc;

use anyhow::{Result, bail};
pub use baseline::Score;
pub(crate) use baseline::{Baseline, Expected};
pub use limits::Limits;
use notes::Notes;
pub(crate) use outputs::Judgement;
pub(crate) use record::copy_of_graphs;
use record::{Feeder, Runner, Runs};
pub use recorded::Purpose;
pub use report::{Cause, Coverage, Fault, Kind, Method, Output, Pair, Reason, Report, Row, Share, Tensors, Verdict};
pub use samples::{Feeds, Sample};
pub use structure::{Change, Structure};
use tensorscope_core::job::Job;
use tensorscope_core::model::{Entry, Format, Model, ValueId, Vocabulary};
pub use tensorscope_kernels::distance::Errors;
pub use wording::{OutputGroup, counted, percent};

use crate::runtime::{Settings, Threads};

/// Every sample's outputs are judged. So many samples are looked into step by step: the first and the worst.
const SAMPLES_LOOKED_INTO: usize = 3;

#[derive(Clone)]
pub struct Side {
    pub model: Arc<Model>,
    pub entry: Entry,
}

impl Side {
    pub fn is_recording(&self) -> bool {
        self.model.format == Format::Recording
    }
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
    /// Whether B runs in half precision, as on a phone's GPU.
    pub in_half: bool,
    /// Whether the report's pairs are to hold their tensors.
    pub keeps_tensors: bool,
}

impl Options {
    /// Runs `work` on the threads of all its sessions. To hand a single node to another thread takes longer than to
    /// run most.
    pub(crate) fn on_own_threads<T: Send>(
        &self,
        job: &Job,
        work: impl FnOnce(&Options) -> Result<T> + Send,
    ) -> Result<T> {
        let threads = Threads::start(&self.settings)?;
        let mut options = self.clone();
        options.settings.shared_threads = Some(threads.clone());
        threads.run(job, || work(&options))
    }

    fn samples_or_seeded(&self) -> Vec<Sample> {
        if self.samples.is_empty() { vec![Sample::of("sample 1", Feeds::new())] } else { self.samples.clone() }
    }

    /// The bytes that the report's tensors may take.
    fn room_for_tensors(&self) -> usize {
        if self.keeps_tensors { cache::Room::within(&self.settings.memory).report } else { 0 }
    }
}

/// Compares the source `a` with the converted model `b`. A model that cannot run is no error: the report says so.
///
/// One of the two may be a recording. The samples then feed the other.
pub fn compare(a: &Side, b: &Side, options: &Options, job: &Job) -> Result<Report> {
    let report = options.on_own_threads(job, |options| match (a.is_recording(), b.is_recording()) {
        (false, false) => compare_models(a, b, options, job),
        (true, false) => recorded::compare_with_modules(a, b, options, job),
        (false, true) => recorded::compare_with_dump(a, b, options, job),
        (true, true) => bail!("{} and {} are both recordings, but one must be a model", a.model.name, b.model.name),
    });
    // Whatever came of it, nothing holds if a file was rewritten meanwhile.
    a.model.ensure_unchanged()?;
    b.model.ensure_unchanged()?;
    let mut nodes = a.model.nodes.iter().chain(&b.model.nodes);
    let runs_litert = nodes.any(|node| node.op.vocabulary == Vocabulary::Tflite);
    Ok(Report { kernels: runs_litert.then_some(options.settings.kernels), ..report? })
}

fn compare_models(a: &Side, b: &Side, options: &Options, job: &Job) -> Result<Report> {
    let samples = options.samples_or_seeded();
    let source = Runner::new(a, &options.settings, job)?;
    let converted = Runner::of_converted(b, options, job)?;
    let mut notes = Notes::default();
    let mut feeder = Feeder::new(&source, &converted, options.seed);
    let first = feeder.first_runs(&(samples[0].read)()?, &mut notes)?;
    notes.remark_on(&first);

    let mut tally = outputs::pair(&first, &mut notes)?;
    let first_error = tally.add_runs(&samples[0].name, &options.limits, &first)?;
    let mut errors = Vec::new();
    let is_whole = first.a.shortfall.is_none() && first.b.shortfall.is_none();
    for (index, sample) in samples.iter().enumerate().skip(1).filter(|_| is_whole) {
        job.begin_stage(format!("Running sample {} of {}", index + 1, samples.len()));
        let inputs = (sample.read)().and_then(|feeds| feeder.inputs(&feeds, index, &mut notes));
        match inputs.and_then(|inputs| Ok((source.run(&inputs.a)?, converted.run(&inputs.b)?))) {
            Ok((expected, got)) => {
                let read = |pair: &outputs::OutputPair| Ok((expected[pair.a].clone(), got[pair.b].clone()));
                errors.push((index, tally.add(&sample.name, &options.limits, read)?));
            }
            Err(error) => {
                job.check()?;
                notes.add_obstacle(format!("{} could not be run: {error:#}", sample.name));
            }
        }
    }
    source.release()?;
    let judged_samples = 1 + errors.len();
    let outputs = tally.outputs();
    let max_error = options.limits.max_error_for(&first);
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

    findings.coverage.outputs = source.outputs().len();
    let structure = structure::compare(a, b, &findings.rows, job)?;
    Ok(Report { structure, ..Report::new(findings, outputs, max_error, judged_samples, notes) })
}

/// Pairs and blames on one sample, whose worst output is off by `error`.
fn look_into(
    runs: &Runs,
    widened: Option<&Runner>,
    inquiry: &blame::Inquiry,
    error: f64,
    notes: &mut Notes,
) -> Result<blame::Findings> {
    let pairing = pair::pair(runs, widened, inquiry.outputs, inquiry.options, inquiry.max_error)?;
    blame::blame(runs, &pairing, inquiry, error, notes)
}
