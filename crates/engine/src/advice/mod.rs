//! Finds the operations of a quantized tflite model to keep in float or at more bits, and writes the mended model.
//!
//! The effects of such changes do not add, so each choice is measured by running it.
//!
//! | module | gives |
//! | --- | --- |
//! | `originals` | the float model's constant for each rounded one |
//! | `variants` | a model that holds each operation at each level, and the nodes that a choice of levels runs |
//! | `trials` | the error of a choice, running only what differs from the last |
//! | `costs` | the bytes and the arithmetic of a choice |
//! | `masks` | the operations that stay in float whatever is measured |
//! | `search` | a cheap choice that is within the limit |
//! | `mend`, `recipe` | the choice as a tflite file, and for ai-edge-quantizer |

mod costs;
mod masks;
mod mend;
mod originals;
mod recipe;
mod search;
#[cfg(test)]
mod tests;
mod trials;
mod variants;
mod weights;

use anyhow::{Result, ensure};
use bytes::Bytes;
use costs::Costs;
use originals::Originals;
use tensorscope_core::job::Job;
use tensorscope_core::model::{Model, NodeId};
use tensorscope_core::tensor::alloc::format_bytes;
use trials::Trials;
use variants::{Choice, Variants};

use crate::compare::{Baseline, Options, Report, Score, Side, counted, percent};

/// The precision at which an operation works.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Debug)]
pub enum Level {
    /// As the quantized model has it.
    Given,
    /// With weights of 8 bits in the place of narrower ones.
    EightBits,
    Float,
}

impl Level {
    pub fn name(self) -> &'static str {
        match self {
            Level::Given => "unchanged",
            Level::EightBits => "int8",
            Level::Float => "f32",
        }
    }
}

/// Neighbouring operations that are raised to one level together.
#[derive(Clone, Debug)]
pub struct Change {
    /// Of the quantized model, in its order.
    pub nodes: Vec<NodeId>,
    pub level: Level,
    pub extra_bytes: i64,
    /// The error with all changes but this one.
    pub error_without: f64,
}

/// What some changes come to, over all samples.
#[derive(Clone, Copy, Debug)]
pub struct Outcome {
    pub error: Score,
    /// In stored constants.
    pub extra_bytes: i64,
    /// An estimate of the arithmetic, as a share of the float model's.
    pub arithmetic: f64,
}

#[derive(Clone, Debug)]
pub struct Advice {
    pub max_error: f64,
    pub before: Outcome,
    pub after: Outcome,
    /// Those that are worth most come first.
    pub changes: Vec<Change>,
    pub samples: usize,
    pub notes: Vec<String>,
}

/// Two models and their samples, ready to try changes on.
pub struct Advisor {
    float: Side,
    quantized: Side,
    options: Options,
    baseline: Baseline,
    originals: Originals,
    variants: Variants,
    costs: Costs,
}

impl Advisor {
    pub fn new(float: &Side, quantized: &Side, options: &Options, job: &Job) -> Result<Advisor> {
        ensure!(!float.is_recording(), "{} is a recording, and advice needs the float model", float.model.name);
        job.begin_stage("Finding the float weights");
        let originals = Originals::find(float, quantized, job)?;
        let variants = Variants::new(quantized, &originals, options.in_half)?;
        Ok(Advisor {
            baseline: Baseline::of(float, quantized, options, job)?,
            costs: Costs::new(&variants),
            float: float.clone(),
            quantized: quantized.clone(),
            options: options.clone(),
            originals,
            variants,
        })
    }

    pub fn advise(&self, job: &Job) -> Result<Advice> {
        self.with_trials(job, |trials| self.advise_by(trials, job))
    }

    fn advise_by(&self, trials: &mut Trials, job: &Job) -> Result<Advice> {
        let choice = search::search(trials, &self.costs, self.baseline.max_error, job)?;
        job.begin_stage("Measuring each change");
        let before = self.outcome(&self.variants.given(), trials)?;
        let after = self.outcome(&choice, trials)?;
        let groups = search::changes(&self.variants, &choice);
        let mut changes = Vec::new();
        for (index, steps) in groups.iter().enumerate() {
            job.advance(index, groups.len())?;
            let without = choice.lowered(steps, Level::Given);
            let outcome = self.outcome(&without, trials)?;
            changes.push(Change {
                nodes: steps.iter().map(|&step| self.variants.steps[step].node).collect(),
                level: choice[steps[0]],
                extra_bytes: after.extra_bytes - outcome.extra_bytes,
                error_without: outcome.error.judged,
            });
        }
        changes.sort_by(|x, y| y.error_without.total_cmp(&x.error_without));
        self.float.model.ensure_unchanged()?;
        self.quantized.model.ensure_unchanged()?;
        let samples = self.baseline.samples.len();
        Ok(Advice { max_error: self.baseline.max_error, before, after, changes, samples, notes: self.notes() })
    }

    /// For a part of the advice.
    pub fn measure(&self, changes: &[Change], job: &Job) -> Result<Outcome> {
        self.with_trials(job, |trials| self.outcome(&self.choice(changes), trials))
    }

    /// The quantized model with `changes` made, and with its own signatures.
    pub fn mended_model(&self, changes: &[Change], job: &Job) -> Result<Bytes> {
        ensure!(!self.options.in_half, "a tflite file cannot say which operations a GPU is to keep in f32");
        job.begin_stage("Writing the model");
        mend::write(&self.quantized, &self.variants, &self.choice(changes), job)
    }

    /// JSON with which ai-edge-quantizer makes the same choice from the float model.
    pub fn recipe(&self, changes: &[Change]) -> Result<String> {
        ensure!(!self.options.in_half, "a recipe cannot say which operations a GPU is to keep in f32");
        recipe::write(&self.float.model, &self.originals, &self.variants, &self.choice(changes))
    }

    fn with_trials<T: Send>(&self, job: &Job, work: impl FnOnce(&mut Trials) -> Result<T> + Send) -> Result<T> {
        self.options.on_own_threads(job, |options| {
            work(&mut Trials::new(&self.variants, &self.baseline.samples, options, job)?)
        })
    }

    fn choice(&self, changes: &[Change]) -> Choice {
        let mut choice = self.variants.given();
        for change in changes {
            for step in change.nodes.iter().filter_map(|&node| self.variants.step_of(node)) {
                choice.0[step] = change.level;
            }
        }
        choice
    }

    fn outcome(&self, choice: &Choice, trials: &mut Trials) -> Result<Outcome> {
        let nodes = self.variants.nodes(choice);
        Ok(Outcome {
            error: trials.on_all_samples(&nodes)?,
            extra_bytes: self.costs.extra_bytes(&nodes),
            arithmetic: self.costs.arithmetic(&nodes),
        })
    }

    fn notes(&self) -> Vec<String> {
        let mut notes = self.baseline.notes.clone();
        if self.originals.missing > 0 {
            notes.push(format!(
                "For {}, {} has no float form, so the rounded values stay. Give the float .tflite that was quantized.",
                counted(self.originals.missing, "constant"),
                self.float.model.name
            ));
        }
        if self.quantized.model.signatures.len() > 1 {
            notes.push("The advice is for one signature. The others stay as they are.".into());
        }
        notes
    }
}

impl Advice {
    pub fn is_reached(&self) -> bool {
        self.after.error.judged <= self.max_error
    }

    /// The notes that a report of the same two models does not have.
    pub fn notes_beyond<'a>(&'a self, report: &'a Report) -> impl Iterator<Item = &'a String> {
        self.notes.iter().filter(|note| !report.notes.contains(note))
    }

    /// What the advice comes to, in a sentence or two.
    pub fn conclusion(&self) -> String {
        let limit = percent(self.max_error);
        let before = percent(self.before.error.judged);
        let after = percent(self.after.error.judged);
        let operations = counted(self.changes.iter().map(|change| change.nodes.len()).sum(), "operation");
        if !self.is_reached() {
            return format!(
                "{limit} is out of reach: more precision takes the error from {before} only to {after}. What is left \
                 comes from a wrong operation, or from the types of the inputs and outputs."
            );
        }
        if self.changes.is_empty() {
            return format!("Nothing has to change: the error is {before}, within {limit}.");
        }
        format!("More precision in {operations} takes the error from {before} to {after}, within {limit}.")
    }
}

impl Outcome {
    /// `+1.2 MiB of weights, and about 45% of the float model's arithmetic`.
    pub fn price(&self) -> String {
        let arithmetic = (self.arithmetic * 100.0).round();
        format!(
            "{} of weights, and about {arithmetic}% of the float model's arithmetic",
            signed_bytes(self.extra_bytes)
        )
    }
}

impl Change {
    /// The operators, each once: `MEAN, SUB, MUL`.
    pub fn operators(&self, quantized: &Model) -> String {
        const MOST_NAMED: usize = 3;
        let mut operators: Vec<&str> = Vec::new();
        for &node in &self.nodes {
            if !operators.contains(&&*quantized[node].op.spelling) {
                operators.push(&quantized[node].op.spelling);
            }
        }
        let rest = if operators.len() > MOST_NAMED { ", …" } else { "" };
        operators.truncate(MOST_NAMED);
        operators.join(", ") + rest
    }

    /// The first operation's name, and how many follow.
    pub fn title(&self, quantized: &Model) -> String {
        let first = quantized.short_name(self.nodes[0]);
        if self.nodes.len() == 1 { first.to_string() } else { format!("{first} and {} more", self.nodes.len() - 1) }
    }
}

pub fn signed_bytes(bytes: i64) -> String {
    format!("{}{}", if bytes < 0 { '−' } else { '+' }, format_bytes(bytes.unsigned_abs() as f64))
}
