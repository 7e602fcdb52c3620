//! Pairs the outputs of two models, and judges each as its user would.

use anyhow::{Context, Result};
use tensorscope_core::model::{Name, ValueId};
use tensorscope_core::tensor::text::rounded;
use tensorscope_core::tensor::{Dims, Shape, Tensor};
use tensorscope_kernels::array;
use tensorscope_kernels::distance::{self, Errors, Slice};

use super::record::{Runs, SignalId, Trace, channel_moves, share_a_name};
use super::{Limits, Method, Notes, Output, Share, Side, counted, percent, types};

/// An output of A and the output of B that stands for it, by their positions.
#[derive(Clone)]
pub struct OutputPair {
    pub a: usize,
    pub b: usize,
    pub method: Method,
    /// The order of A's axes, if B has its channels at the other end.
    pub axes: Option<Vec<usize>>,
    /// B's shape, if the two need not have the same.
    pub shape: Option<Dims>,
    pub holds_scores: bool,
}

impl OutputPair {
    pub fn new(a: usize, b: usize, method: Method) -> OutputPair {
        OutputPair { a, b, method, axes: None, shape: None, holds_scores: false }
    }

    /// A's output as B lays it out.
    pub fn arrange(&self, output: &Tensor) -> Result<Tensor> {
        let ordered = match &self.axes {
            Some(axes) if axes.len() == output.rank() => array::transpose(output, axes)?,
            _ => output.clone(),
        };
        ordered.reshaped(self.shape.as_deref().unwrap_or(ordered.shape()))
    }

    /// The signals in A and in B, if both runs came that far.
    pub fn signals(&self, runs: &Runs) -> Option<(SignalId, SignalId)> {
        runs.a.outputs[self.a].zip(runs.b.outputs[self.b])
    }
}

/// In A's order. Converters reorder outputs, so where names do not tell, the nearest values do.
pub fn pair(runs: &Runs, notes: &mut Notes) -> Result<Tally> {
    let sources = runs.a.runner.outputs();
    let targets = runs.b.runner.outputs();
    let mut pairs: Vec<OutputPair> = Vec::new();
    let is_free = |pairs: &[OutputPair], a: usize, b: usize| {
        runs.a.outputs[a].is_some()
            && runs.b.outputs[b].is_some()
            && pairs.iter().all(|pair| pair.a != a && pair.b != b)
    };
    let source_keys = keys(&runs.a.runner.side);
    let target_keys = keys(&runs.b.runner.side);
    for (a, &source) in sources.iter().enumerate() {
        let has_key = |&b: &usize| source_keys[a].iter().any(|key| target_keys[b].contains(key));
        let has_name = |&b: &usize| share_a_name(&runs.a.runner.side, source, &runs.b.runner.side, targets[b]);
        let free = || (0..targets.len()).filter(|&b| is_free(&pairs, a, b));
        if let Some(b) = free().find(has_key).or_else(|| free().find(has_name)) {
            pairs.push(laid_out(runs, a, b, Method::Name)?.0);
        }
    }

    let mut options = Vec::new();
    for a in 0..sources.len() {
        for b in (0..targets.len()).filter(|&b| is_free(&pairs, a, b)) {
            let method = if sources.len() == 1 { Method::Position } else { Method::Values };
            let (pair, distance) = laid_out(runs, a, b, method)?;
            match distance {
                Some(distance) => options.push((pair, distance.min(f64::MAX))),
                None if sources.len() == targets.len() => {
                    options.push((OutputPair { method: Method::Position, ..pair }, f64::INFINITY))
                }
                None => {}
            }
        }
    }
    options.sort_by(|(x, p), (y, q)| p.total_cmp(q).then(x.a.abs_diff(x.b).cmp(&y.a.abs_diff(y.b))));
    for (pair, _) in options {
        if is_free(&pairs, pair.a, pair.b) {
            pairs.push(pair);
        }
    }
    pairs.sort_by_key(|pair| pair.a);
    remark_on_pairs(runs, &pairs, notes);
    let named = runs.a.model.entry_outputs(runs.a.runner.side.entry);
    let key = |pair: &OutputPair| source_keys[pair.a].first().map_or(named[pair.a].0, |key| key);
    let outputs =
        pairs.iter().map(|pair| Output::new(key(pair), sources[pair.a], targets[pair.b], pair.method)).collect();
    Ok(Tally::new(pairs, outputs))
}

/// The keys that signatures give each output. Even one such as `output_0` is what a caller asks for.
fn keys(side: &Side) -> Vec<Vec<&Name>> {
    let model = &side.model;
    if let Some(signature) = model.signature(side.entry) {
        return signature.outputs.iter().map(|(key, _)| vec![key]).collect();
    }
    let signatures = model.signatures.iter().filter(|signature| signature.graph == side.entry.graph);
    let keyed = signatures.flat_map(|signature| &signature.outputs);
    let keys_of = |output: ValueId| keyed.clone().filter(|(_, value)| *value == output).map(|(key, _)| key).collect();
    model.entry_outputs(side.entry).into_iter().map(|(_, output)| keys_of(output)).collect()
}

/// The pair in the layout that fits best, and its error if the two have as many elements.
fn laid_out(runs: &Runs, a: usize, b: usize, method: Method) -> Result<(OutputPair, Option<f64>)> {
    let plain = OutputPair::new(a, b, method);
    let Some((source, target)) = plain.signals(runs) else { return Ok((plain, None)) };
    if runs.a.signals[source].len() != runs.b.signals[target].len() {
        return Ok((plain, None));
    }
    let expected = runs.a.real(source)?;
    let got = runs.b.real(target)?;
    let mut error = Errors::or_endless(&expected, &got).relative;
    let mut best = OutputPair { holds_scores: holds_scores(&runs.a, a, source), ..plain };
    // A converter that keeps the names and the layout of the inputs keeps the layout of the outputs too.
    let inputs_moved = runs.inputs.carried.iter().any(|input| input.axes.is_some());
    if inputs_moved || (method != Method::Name && expected.shape() != got.shape()) {
        let mut fits = expected.shape() == got.shape();
        for axes in channel_moves(expected.rank()) {
            let moved = array::transpose(&expected, &axes)?;
            let moved_error = Errors::or_endless(&moved, &got).relative;
            if moved.shape() == got.shape() && (!fits || moved_error < error / 2.0) {
                best = OutputPair { axes: Some(axes), holds_scores: false, ..best };
                error = moved_error;
                fits = true;
            }
        }
    }
    Ok((best, Some(error)))
}

/// Whether the last axis of the output is one of classes.
fn holds_scores(a: &Trace, position: usize, signal: SignalId) -> bool {
    const WORDS: [&str; 4] = ["logit", "prob", "score", "class"];
    let key = a.model.entry_outputs(a.runner.side.entry)[position].0.to_lowercase();
    a.gives_scores(signal) || (a.signals[signal].shape.last() > Some(&1) && WORDS.iter().any(|word| key.contains(word)))
}

fn remark_on_pairs(runs: &Runs, pairs: &[OutputPair], notes: &mut Notes) {
    let sources = runs.a.model.entry_outputs(runs.a.runner.side.entry);
    let missed = (0..sources.len()).filter(|&a| pairs.iter().all(|pair| pair.a != a));
    let missed: Vec<String> = missed.map(|a| format!("{:?}", sources[a].0)).collect();
    if !missed.is_empty() {
        notes.add_obstacle(format!("No output of B was compared with A's {}.", Notes::list(&missed)));
    }
    if !pairs.is_sorted_by_key(|pair| pair.b) {
        let mut in_order = Vec::from_iter(pairs);
        in_order.sort_by_key(|pair| pair.b);
        let places: Vec<String> =
            in_order.iter().map(|pair| format!("{} is {:?}", pair.b, sources[pair.a].0)).collect();
        notes.add(format!("B gives its outputs in another order than A: {}.", Notes::list(&places)));
    }
    for pair in pairs {
        if let Some(axes) = &pair.axes {
            notes.add(format!("B gives {:?} with A's axes in the order {axes:?}.", sources[pair.a].0));
        }
    }
}

/// One output in one sample.
pub struct Judgement {
    /// What is held against the limit.
    pub error: f64,
    pub errors: Errors,
    /// For integers, booleans and strings.
    pub unequal: Option<Share>,
    pub remark: Option<String>,
}

/// Both are real values, in the same layout.
pub fn judge(expected: &Tensor, got: &Tensor, limits: &Limits) -> Result<Judgement> {
    let errors = Errors::or_endless(expected, got);
    let mut judgement = Judgement { error: errors.relative, errors, unequal: None, remark: None };
    if expected.shape() != got.shape() {
        let (got, expected) = (Shape::fixed(got.shape()), Shape::fixed(expected.shape()));
        judgement.error = f64::INFINITY;
        judgement.remark = Some(format!("its shape is [{got}], and the source's is [{expected}]"));
    } else if errors.non_finite != [0, 0] {
        judgement.remark = Some(describe_non_finite(&errors));
    } else if types::is_exact(expected.dtype()) && types::is_exact(got.dtype()) {
        let whole = expected.len();
        let unequal = Share { part: distance::count_unequal(expected, got).unwrap_or(whole), whole };
        judgement.error = unequal.ratio();
        judgement.unequal = Some(unequal);
    } else if errors.relative > 0.0
        && expected.dtype().is_float()
        && let Some((error, remark)) = worst_part(expected, got, limits)?
        && error > errors.relative
    {
        judgement.error = error;
        judgement.remark = Some(remark);
    }
    Ok(judgement)
}

/// Which side has the NaNs or infinities.
pub fn describe_non_finite(errors: &Errors) -> String {
    match errors.non_finite {
        [0, in_b] => format!("B has NaN or infinity in {} where the source is finite", counted(in_b, "element")),
        [in_a, 0] => format!("the source has NaN or infinity in {} where B is finite", counted(in_a, "element")),
        [in_a, in_b] => format!("the NaNs and infinities differ: {in_a} are only the source's, and {in_b} only B's"),
    }
}

/// The error of the slices, along any axis, that are far smaller than the others: scores beside boxes.
fn worst_part(expected: &Tensor, got: &Tensor, limits: &Limits) -> Result<Option<(f64, String)>> {
    const FEW_ELEMENTS: usize = 4;
    let mut worst: Option<(f64, String)> = None;
    for axis in (0..expected.rank()).filter(|&axis| expected.shape()[axis] > 1) {
        let mut slices = distance::slices(expected, got, axis)?;
        let each = expected.len() / slices.len();
        let peak = slices.iter().map(|slice| slice.peak).fold(0.0, f64::max);
        // A small probability is meant to count for little.
        if peak <= 1.0 && types::extremes_of(expected)?.0 >= 0.0 {
            return Ok(None);
        }
        // What is zero but for rounding has no range of its own.
        slices.retain(|slice| slice.peak > peak * limits.float_rounding);
        slices.sort_by(|x, y| x.peak.total_cmp(&y.peak));
        let gap = if each < FEW_ELEMENTS { limits.range_gap_of_few } else { limits.range_gap };
        let fewest = if each < FEW_ELEMENTS { (slices.len() / 4).max(2) } else { (slices.len() / 8).max(1) };
        let Some(count) = (fewest..slices.len()).rfind(|&count| slices[count].peak > gap * slices[count - 1].peak)
        else {
            continue;
        };
        let sum = |part: fn(&Slice) -> f64| slices[..count].iter().map(part).sum::<f64>();
        let error = (sum(|slice| slice.difference) / sum(|slice| slice.reference)).sqrt();
        if worst.as_ref().is_none_or(|(known, _)| error > *known) {
            let remark = format!(
                "along axis {axis}, {count} of {} places stay within {} while others reach {}, and those are off by {}",
                expected.shape()[axis],
                rounded(slices[count - 1].peak, 3),
                rounded(peak, 3),
                percent(error)
            );
            worst = Some((error, remark));
        }
    }
    Ok(worst)
}

/// In how many rows the greatest element is at the same place.
fn top_class(expected: &Tensor, got: &Tensor) -> Result<Share> {
    let width = expected.shape().last().copied().unwrap_or(1).max(1);
    let mut share = Share::default();
    for (expected, got) in expected.values::<f32>()?.chunks(width).zip(got.values::<f32>()?.chunks(width)) {
        share.whole += 1;
        share.part += usize::from(place_of_greatest(expected) == place_of_greatest(got));
    }
    Ok(share)
}

fn place_of_greatest(row: &[f32]) -> usize {
    (1..row.len()).fold(0, |best, place| if row[place] > row[best] { place } else { best })
}

/// The outputs' figures, gathered sample by sample.
pub struct Tally {
    pub pairs: Vec<OutputPair>,
    outputs: Vec<Output>,
    unequal: Vec<Share>,
    samples: usize,
}

impl Tally {
    /// `outputs` has one for each of `pairs`.
    pub fn new(pairs: Vec<OutputPair>, outputs: Vec<Output>) -> Tally {
        Tally { outputs, unequal: vec![Share::default(); pairs.len()], pairs, samples: 0 }
    }

    pub fn add_runs(&mut self, sample: &str, limits: &Limits, runs: &Runs) -> Result<f64> {
        self.add(sample, limits, |pair| {
            let (expected, got) = pair.signals(runs).context("an output was not computed")?;
            Ok((runs.a.real(expected)?, runs.b.real(got)?))
        })
    }

    /// Takes one sample, and gives the error of its worst output. `read` gives A's and B's real values of a pair.
    pub fn add(
        &mut self,
        sample: &str,
        limits: &Limits,
        read: impl Fn(&OutputPair) -> Result<(Tensor, Tensor)>,
    ) -> Result<f64> {
        let mut worst = 0f64;
        for ((pair, output), unequal) in self.pairs.iter().zip(&mut self.outputs).zip(&mut self.unequal) {
            let (expected, got) = read(pair)?;
            let expected = pair.arrange(&expected)?;
            let judgement = judge(&expected, &got, limits)?;
            worst = worst.max(judgement.error);
            output.mean_error += judgement.error;
            output.cosine = output.cosine.min(judgement.errors.cosine);
            output.max_abs = output.max_abs.max(judgement.errors.max_abs);
            if let Some(share) = judgement.unequal {
                *unequal += share;
            } else if pair.holds_scores && expected.shape() == got.shape() && expected.dtype().is_float() {
                *output.top_class.get_or_insert_default() += top_class(&expected, &got)?;
            }
            if self.samples == 0 || judgement.error > output.error {
                output.error = judgement.error;
                output.remark = judgement.remark;
                output.worst_sample = sample.to_owned();
            }
        }
        self.samples += 1;
        Ok(worst)
    }

    pub fn outputs(&self) -> Vec<Output> {
        let mut outputs = self.outputs.clone();
        for (output, unequal) in outputs.iter_mut().zip(&self.unequal) {
            output.mean_error /= self.samples.max(1) as f64;
            // One class may flip on a near tie, so integers count over all samples together.
            if unequal.part > 0 && output.error.is_finite() {
                output.error = unequal.ratio();
                output.remark = Some(format!("{} elements differ", unequal.text()));
            }
        }
        outputs
    }
}
