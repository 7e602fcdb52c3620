//! Pairs the values of two models, measures their errors and gives a verdict. Knows nothing of drawing.
//!
//! Both models run on the same inputs (`trace`). Then each operation of the converted model is run again on the
//! source's values, in real numbers (`replay`), and its result is looked for among the source's (`partners`). Where
//! results stop being found for good, `locate` tries which replacement makes them be found again: that operation
//! is at fault, and `explain` tests what would have made it right.

mod alignment;
mod ends;
mod explain;
mod findings;
mod locate;
mod measure;
mod names;
mod partners;
mod replay;
mod report;
mod runs;
mod sample;
mod scales;
mod structure;
#[cfg(test)]
mod tests;
mod trace;

use std::sync::Arc;

use anyhow::Result;
pub use measure::{Errors, percent};
pub use report::{Coverage, Fault, Method, Pair, Report, Verdict};
pub use structure::{Change, Structure};

use crate::runtime::Settings;
use tensorscope_core::job::Job;
use tensorscope_core::model::{Entry, Model, ValueId};
use tensorscope_core::tensor::Tensor;

#[derive(Clone)]
pub struct Side {
    pub model: Arc<Model>,
    pub entry: Entry,
}

#[derive(Clone, Copy, Debug)]
pub struct Tolerances {
    /// An operation's own relative error up to this is never a fault.
    pub relative: f64,
    /// How many times the noise that its types explain an operation's own error may be.
    pub noise_factor: f64,
    /// The relative error that clipping to a quantized range may cause.
    pub saturation: f64,
}

impl Default for Tolerances {
    fn default() -> Tolerances {
        Tolerances { relative: 1e-3, noise_factor: 3.0, saturation: 0.1 }
    }
}

#[derive(Clone, Default)]
pub struct Options {
    /// Each sample's feeds, by the values of A. An input that a sample leaves out is seeded; so is one whole
    /// sample if there is none.
    pub samples: Vec<Vec<(ValueId, Tensor)>>,
    pub seed: u64,
    pub tolerances: Tolerances,
    /// A value of B with its partner in A, or with none, as the user wants it.
    pub corrections: Vec<(ValueId, Option<ValueId>)>,
    pub settings: Settings,
}

/// Compares the source `a` with the converted model `b`. A model that cannot run is no error: the report says so.
pub fn compare(a: &Side, b: &Side, options: &Options, job: &Job) -> Result<Report> {
    let count = options.samples.len().max(1);
    let mut comparison = sample::Comparison::new(a, b, options, job)?;
    let mut report = comparison.run(0)?;
    for index in 1..count {
        merge(&mut report, comparison.run(index)?);
    }
    report.structure = structure::compare(a, b, &report.pairs, job)?;
    Ok(report)
}

/// Keeps the worse of each pair, every fault, and the least coverage.
fn merge(report: &mut Report, other: Report) {
    let badness = |pair: &Pair| (pair.at_fault, pair.own.relative);
    for pair in other.pairs {
        match report.pairs.iter_mut().find(|known| known.b == pair.b) {
            Some(known) if badness(&pair) > badness(known) => *known = pair,
            Some(_) => {}
            None => report.pairs.push(pair),
        }
    }
    for fault in other.faults {
        if report.faults.iter().all(|known| known.b != fault.b) {
            report.faults.push(fault);
        }
    }
    for note in other.notes {
        if !report.notes.contains(&note) {
            report.notes.push(note);
        }
    }
    report.pairs.sort_by_key(|pair| pair.depth);
    report.faults.sort_by_key(|fault| fault.depth);
    report.samples += other.samples;
    if (other.coverage.outputs_compared, other.coverage.judged)
        < (report.coverage.outputs_compared, report.coverage.judged)
    {
        report.coverage = other.coverage;
    }
    if other.verdict == Verdict::Diverges || report.verdict == Verdict::Match {
        report.verdict = other.verdict;
    }
}
