//! The stage that says which operations are at fault: those that are wrong, and those whose types do harm.

mod diagnosis;
mod effect;
mod half;
mod logic;
mod precision;
mod rows;

use std::sync::Arc;

use anyhow::Result;
use rustc_hash::FxHashMap;
use tensorscope_core::model::ValueId;

use super::outputs::OutputPair;
use super::pair::Pairing;
use super::record::{Runs, SignalId};
use super::{Coverage, Fault, Feeds, Kind, Notes, Options, Row};

/// What holds for all samples.
pub struct Inquiry<'a> {
    pub options: &'a Options,
    pub outputs: &'a [OutputPair],
    pub max_error: f64,
    /// Whether an output is beyond that limit.
    pub is_beyond: bool,
}

#[derive(Default)]
pub struct Findings {
    pub rows: Vec<Row>,
    /// Earliest first.
    pub faults: Vec<Fault>,
    pub coverage: Coverage,
}

/// `error` is that of the worst output in this sample.
pub fn blame(runs: &Runs, pairing: &Pairing, inquiry: &Inquiry, error: f64, notes: &mut Notes) -> Result<Findings> {
    let job = &runs.b.runner.job;
    job.begin_stage("Measuring each operation");
    let measured = rows::measure(pairing, inquiry, notes)?;
    let effects = effect::Effects::new(pairing, &inquiry.options.limits);
    job.begin_stage("Looking for causes");
    let mut found = Faults { pairing, depths: &measured.depths, list: Vec::new(), by_value: FxHashMap::default() };
    logic::find(runs, inquiry, &measured, &effects, &mut found)?;
    job.begin_stage("Measuring the effects of rounding");
    precision::find(runs, inquiry, error, &measured, &effects, &mut found, notes)?;

    if runs.b.runner.in_half {
        half::note_near_the_limit(pairing, notes)?;
    }
    let mut faults = found.list;
    faults.sort_by_key(|fault| fault.depth);
    let mut rows = measured.rows;
    for fault in &faults {
        let first = rows.partition_point(|row| row.depth < fault.depth);
        for row in rows[first..].iter_mut().take_while(|row| row.depth == fault.depth) {
            row.at_fault |= row.b == fault.b || fault.depth > 0;
        }
    }
    let mut findings = Findings { rows, faults, coverage: measured.coverage };
    findings.attach_feeds(&runs.inputs.b);
    Ok(findings)
}

impl Findings {
    pub fn attach_feeds(&mut self, feeds: &Feeds) {
        let feeds = Arc::new(feeds.clone());
        for fault in &mut self.faults {
            fault.feeds = feeds.clone();
        }
    }

    pub fn name_sample(&mut self, name: &str) {
        for fault in &mut self.faults {
            fault.sample = Some(name.to_owned());
        }
    }

    /// Adds the faults that another sample shows. The rows are those of the first sample with a fault.
    pub fn merge(&mut self, other: Findings) {
        if self.faults.is_empty() && !other.faults.is_empty() {
            self.rows = other.rows;
            self.coverage = other.coverage;
        }
        for fault in other.faults {
            match self.faults.iter_mut().find(|known| known.b == fault.b) {
                Some(known)
                    if known.kind == Kind::Precision && (fault.kind == Kind::Logic || fault.effect > known.effect) =>
                {
                    *known = fault
                }
                Some(_) => {}
                None => self.faults.push(fault),
            }
        }
        self.faults.sort_by_key(|fault| fault.depth);
    }
}

/// The faults of one sample, with each value of the model once.
struct Faults<'a> {
    pairing: &'a Pairing<'a>,
    /// By step.
    depths: &'a [usize],
    list: Vec<Fault>,
    by_value: FxHashMap<ValueId, usize>,
}

impl Faults<'_> {
    /// A fault at `signal`, with no reason yet.
    fn at(&self, signal: SignalId, kind: Kind, symptom: String) -> Fault {
        let Pairing { reference, b, anchors, .. } = self.pairing;
        let partner = anchors.get(&signal).map(|(anchor, _)| anchor).or(self.pairing.partner(signal));
        let operator = match b.signals[signal].producer {
            Some(step) => b.operator(step),
            None if b.signals[signal].varies => "input",
            None => "constant",
        };
        Fault {
            node: b.producer(signal).map(|step| step.node),
            a: partner.map(|partner| reference.trace.signals[partner.signal].value),
            frame: b.producer(signal).map(|step| step.frame.clone()).unwrap_or_default(),
            depth: b.signals[signal].producer.map_or(0, |step| self.depths[step]),
            ..Fault::new(kind, operator, b.signals[signal].value, symptom)
        }
    }

    /// Gives the place in the list of the fault, or of the earlier one at the same value.
    fn add(&mut self, fault: Fault) -> usize {
        let place = *self.by_value.entry(fault.b).or_insert(self.list.len());
        match self.list.get_mut(place) {
            Some(known) => known.occurrences += usize::from(known.frame != fault.frame),
            None => self.list.push(fault),
        }
        place
    }
}
