//! A recording as the source: what a framework's modules gave, under their own names and in their own layout.
//!
//! It is paired and blamed like a model. It only does not say which of its values are outputs.

use anyhow::{Result, ensure};
use rustc_hash::FxHashSet;
use tensorscope_core::job::Job;

use super::{keys, run_beside, typed};
use crate::compare::outputs::{OutputPair, Tally};
use crate::compare::pair::{self, Pairing, Partner};
use crate::compare::record::{Runner, Runs, SignalId, Trace, telling_names};
use crate::compare::{Errors, Method, Notes, Options, Output, Report, Side, blame, counted, names};

/// A value of the model that is judged as an output, with its partner.
struct End {
    signal: SignalId,
    partner: Partner,
    method: Method,
}

pub fn compare_with_modules(recording: &Side, model: &Side, options: &Options, job: &Job) -> Result<Report> {
    let bindings = keys::inputs(&recording.model, model);
    let source = typed(recording, &model.model, &bindings, options, job)?;
    let converted = Runner::of_converted(model, options, job)?;
    let widened = converted.in_real_numbers()?;
    let mut runs = run_beside(&source, &converted, &bindings, options)?;
    let mut notes = Notes::default();
    notes.remark_on(&runs);
    let max_error = options.limits.max_error_for(&runs);

    let ends = ends(&mut Pairing::new(&runs, widened.as_ref(), &[], options, max_error)?, &mut notes)?;
    ensure!(
        !ends.is_empty() || runs.b.shortfall.is_some(),
        "no value of {} is like one that {} computes. They must come from the same model and the same inputs",
        recording.model.name,
        model.model.name
    );
    let mut tally = tally(&mut runs, ends);
    let error = tally.add_runs("the recording", &options.limits, &runs)?;
    let inquiry = blame::Inquiry { options, outputs: &tally.pairs, max_error, is_beyond: error > max_error };
    let pairing = pair::pair(&runs, widened.as_ref(), &tally.pairs, options, max_error)?;
    let mut findings = blame::blame(&runs, &pairing, &inquiry, error, &mut notes)?;
    findings.coverage.outputs = tally.pairs.len();
    Ok(Report::new(findings, tally.outputs(), max_error, 1, notes))
}

/// Each output that was recorded, and in the place of any other the last recorded values before it.
fn ends(pairing: &mut Pairing, notes: &mut Notes) -> Result<Vec<End>> {
    let b = pairing.b;
    let mut ends = Vec::new();
    let mut open = Vec::new();
    for (position, &signal) in b.outputs.iter().enumerate() {
        let Some(signal) = signal else { continue };
        match named_output(pairing.reference.trace, b, position) {
            Some(source) => {
                ends.push(End { signal, partner: pairing.nearest_layout(source, signal)?, method: Method::Name })
            }
            None => open.push(signal),
        }
    }
    if open.is_empty() {
        return Ok(ends);
    }

    pairing.link_all()?;
    let claimed = pairing.claimed();
    let mut seen = FxHashSet::default();
    let mut unchecked = 0;
    let mut has_unchecked_layer = false;
    while let Some(signal) = open.pop() {
        let Some(step) = b.signals[signal].producer.filter(|_| seen.insert(signal)) else { continue };
        let link = pairing.link_of(signal);
        if let Some(partner) = pairing.partner(signal).filter(|_| link.is_some_and(|link| link.is_new)) {
            ends.push(End { signal, partner: partner.clone(), method: Method::Values });
        } else if let Some(partner) = unclaimed_like(pairing, signal, &claimed)? {
            ends.push(End { signal, partner, method: Method::Structure });
        } else {
            unchecked += usize::from(!b.steps[step].is_copy());
            has_unchecked_layer |= b.steps[step].is_layer();
            open.extend(b.data_inputs(step));
        }
    }
    if unchecked > 0 {
        let note = format!(
            "The recording lacks an output of the model, so {} after the last recorded values went unchecked. Record \
             the outputs as \"output_0\" and so on.",
            counted(unchecked, "operation")
        );
        // What follows the last module is usually a pooling or a softmax. Weights there mean that modules are missing.
        if has_unchecked_layer { notes.add_obstacle(note) } else { notes.add(note) }
    }
    Ok(ends)
}

/// The recorded value that has the name of the model's output at `position`.
fn named_output(a: &Trace, b: &Trace, position: usize) -> Option<SignalId> {
    let side = &b.runner.side;
    let (key, value) = side.model.entry_outputs(side.entry)[position];
    let signatures = side.model.signatures.iter().flat_map(|signature| &signature.outputs);
    let mut keys: Vec<&str> = signatures.filter(|(_, output)| *output == value).map(|(key, _)| key.as_str()).collect();
    keys.push(names::bare(key));
    keys.extend(telling_names(side, value));
    if b.outputs.len() == 1 {
        keys.extend(["output", "output_0"]);
    }
    // An exporter may name an output after an operator, which is also a module's name, so the size has to fit too.
    let len = b.signals[b.outputs[position]?].len();
    let is_meant = |signal: SignalId, key: &str| {
        a.name(signal) == key && (a.signals[signal].len() == len || names::is_generic(key))
    };
    keys.into_iter().find_map(|key| (0..a.signals.len()).find(|&signal| is_meant(signal, key)))
}

/// A recorded value that agrees with no result, but has the name of this one or is much like it.
fn unclaimed_like(pairing: &Pairing, signal: SignalId, claimed: &FxHashSet<SignalId>) -> Result<Option<Partner>> {
    let reference = &pairing.reference;
    let own = pairing.own(signal)?;
    let named = reference.named_in(pairing.b, signal);
    let mut best = None;
    let mut best_cosine = reference.limits.likeness_for(own.len());
    for &candidate in reference.of_size(own.len(), &[]).iter().filter(|candidate| !claimed.contains(candidate)) {
        let partner = pairing.nearest_layout(candidate, signal)?;
        if named.contains(&candidate) {
            return Ok(Some(partner));
        }
        let cosine = Errors::or_endless(&reference.tensor(&partner, own.shape(), own.dtype())?, &own).cosine;
        if cosine > best_cosine {
            best = Some(partner);
            best_cosine = cosine;
        }
    }
    Ok(best)
}

/// Makes the ends the outputs of the model's run.
fn tally(runs: &mut Runs, mut ends: Vec<End>) -> Tally {
    ends.sort_by_key(|end| end.signal);
    runs.b.outputs = ends.iter().map(|end| Some(end.signal)).collect();
    let mut pairs = Vec::new();
    let mut outputs = Vec::new();
    for (position, End { signal, partner, method }) in ends.into_iter().enumerate() {
        let source = &runs.a.signals[partner.signal];
        let target = &runs.b.signals[signal];
        pairs.push(OutputPair {
            axes: partner.axes(&source.shape),
            shape: (source.len() == target.len()).then(|| target.shape.clone()),
            holds_scores: runs.b.gives_scores(signal),
            ..OutputPair::new(partner.signal, position, method)
        });
        outputs.push(Output::new(runs.a.name(partner.signal), source.value, target.value, method));
    }
    Tally::new(pairs, outputs)
}
