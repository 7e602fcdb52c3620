//! Compares the two models on one set of inputs, and gives the verdict.

use anyhow::Result;
use rustc_hash::FxHashMap;

use super::alignment::{Alignment, Link};
use super::partners::{Partner, Source};
use super::replay::{Estimate, Replayer};
use super::runs::{CarriedInput, Runs};
use super::structure::Structure;
use super::trace::{Shortfall, Trace};
use super::{Coverage, Method, Options, Report, Side, Verdict, locate};
use crate::runtime::Session;
use tensorscope_core::job::Job;
use tensorscope_core::model::ValueId;

const MOST_OUTPUTS_NOTED: usize = 8;

pub struct Comparison<'a> {
    pub a: &'a Side,
    pub b: &'a Side,
    pub options: &'a Options,
    pub job: &'a Job,
    pub source_session: Session,
    pub replayer: Replayer,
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
            if let Some(Shortfall { reason, .. }) = &trace.shortfall {
                notes.push(format!("{name} ({}) could not run to its end: {reason}", side.model.name));
            }
        }
        let source_outputs = self.a.model.entry_outputs(self.a.entry);
        let is_compared = |position: usize| runs.outputs.iter().flatten().any(|(paired, _)| *paired == position);
        let missed = source_outputs.iter().enumerate().filter(|(position, _)| !is_compared(*position));
        notes.extend(
            missed
                .take(MOST_OUTPUTS_NOTED)
                .map(|(_, (name, _))| format!("A's output {name:?} was not compared with any of B's")),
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
            operations: alignment.operations.len()
                + runs.b.shortfall.as_ref().map_or(0, |shortfall| shortfall.nodes_left_out),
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
        for CarriedInput { in_a, in_b, method, real } in &runs.inputs {
            let forms = [(*in_a).into()].into_iter().chain(alignment.source.arrangements(*in_a, real.shape()));
            let distance = |partner: &Partner| {
                alignment.source.judge(partner, real, 0.0).map_or(f64::MAX, |(errors, _)| errors.difference)
            };
            let partner = forms.min_by(|a, b| distance(a).total_cmp(&distance(b))).map(|partner| (partner, *method));
            let own = Estimate::exact(real.clone());
            alignment
                .links
                .insert(*in_b, Link { passed_on: own.clone(), own, partner, agrees: true, boundary: Vec::new() });
        }
        alignment.align_from(0)?;
        Ok(alignment)
    }
}
