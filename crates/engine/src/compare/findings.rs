//! Turns an alignment into the report's pairs and faults.

use anyhow::Result;

use super::alignment::Alignment;
use super::locate::Culprit;
use super::measure::{Errors, percent};
use super::partners::is_dust;
use super::replay::float_rounding;
use super::sample::Comparison;
use super::trace::SignalId;
use super::{Fault, Pair, explain, scales};
use tensorscope_core::tensor::Tensor;

/// The relative error at an output that is a divergence even if no single operation is at fault.
const INTOLERABLE_IN_FULL_PRECISION: f64 = 0.01;
const INTOLERABLE_WITH_NARROW_FLOATS: f64 = 0.1;
const INTOLERABLE_WITH_QUANTIZATION: f64 = 0.5;
/// How many pairs before the error's rise are searched for a scale that is too coarse.
const LOOK_BACK: usize = 8;

impl Comparison<'_> {
    /// The pairs and the faults, both in the order of execution.
    pub fn measure(&self, alignment: &Alignment, culprits: &[Culprit]) -> Result<(Vec<Pair>, Vec<Fault>)> {
        let trace = alignment.converted;
        let mut pairs: Vec<Pair> =
            trace.feeds.iter().filter_map(|&signal| pair(alignment, signal, 0, trace.real(signal))).collect();
        let mut faults = Vec::new();
        for (position, &index) in alignment.operations.iter().enumerate() {
            self.job.advance(position, alignment.operations.len())?;
            let operation = &trace.operations[index];
            let is_quantized = operation
                .reads()
                .chain(operation.outputs.iter().copied())
                .any(|signal| trace.ty(signal).quantization.is_some());
            let as_stored = is_quantized
                .then(|| self.replayer.run_stored(trace, index, &|signal| alignment.given(signal)).ok())
                .flatten();
            for (output, &signal) in operation.outputs.iter().enumerate() {
                let Some(link) = alignment.links.get(&signal) else { continue };
                let integer_result = as_stored.as_ref().and_then(|results| results.get(output));
                let mut pair = pair(alignment, signal, position + 1, integer_result.unwrap_or(&link.own.value));
                let culprit = culprits.iter().find(|culprit| culprit.signal == signal);
                let reasons = if link.partner.is_some() && !link.agrees {
                    explain::explain(alignment, signal, pair.as_ref(), culprit.and_then(|culprit| culprit.stops_at))
                } else {
                    let saturation = scales::saturation(alignment, index, signal, self.options.tolerances.saturation);
                    Vec::from_iter(
                        saturation.or_else(|| scales::inconsistency(alignment, index, output, integer_result?)),
                    )
                };
                if !reasons.is_empty() {
                    pair.iter_mut().for_each(|pair| pair.at_fault = true);
                    let unpaired = culprit.iter().flat_map(|culprit| &culprit.unpaired_before);
                    let partner = link.partner.as_ref().map(|(partner, _)| partner.signal);
                    faults.push(Fault {
                        node: operation.node,
                        b: trace.signals[signal].value,
                        a: partner.map(|partner| alignment.source.trace.signals[partner].value),
                        depth: position + 1,
                        reasons,
                        unpaired_before: unpaired.map(|&index| trace.operations[index].node).collect(),
                    });
                }
                pairs.extend(pair);
            }
        }
        Ok((pairs, faults))
    }

    /// Each operation can stay within its noise while the outputs are useless. The fault then goes to the operation
    /// at which the error rises, or to one shortly before it whose scale is too coarse.
    pub fn accumulated_fault(&self, alignment: &Alignment, pairs: &mut [Pair]) -> Option<Fault> {
        let types =
            || [&self.a.model, &self.b.model].into_iter().flat_map(|model| &model.values).map(|value| &value.ty);
        let limit = match () {
            () if types().any(|ty| ty.quantization.is_some()) => INTOLERABLE_WITH_QUANTIZATION,
            () if types().any(|ty| ty.dtype.and_then(float_rounding).is_some()) => INTOLERABLE_WITH_NARROW_FLOATS,
            () => INTOLERABLE_IN_FULL_PRECISION,
        };
        let limit = limit.max(10.0 * self.options.tolerances.relative);
        // A class index may flip on a near tie, and probabilities below one step are lost by design.
        let is_lost = |pair: &&Pair| {
            let step = scales::range(&self.b.model[pair.b].ty).map_or(0.0, |(.., step)| step);
            pair.is_output
                && pair.a_tensor.dtype().is_float()
                && pair.accumulated.relative > limit
                && pair.accumulated.difference > 2.0 * step + 1e-6
        };
        let error = pairs.iter().find(is_lost)?.accumulated.relative;
        // Beside a value that is all but zero, any rounding is a large share.
        let is_telling = |pair: &Pair| pair.depth > 0 && (pair.is_output || !is_dust(&pair.a_tensor));
        let rise = pairs.iter().position(|pair| is_telling(pair) && pair.accumulated.relative > limit / 2.0)?;
        let coarse = |pair: &Pair| explain::coarseness(alignment, pair);
        let at = (0..=rise)
            .rev()
            .take(LOOK_BACK)
            .find(|&at| pairs[at].depth > 0 && coarse(&pairs[at]).is_some())
            .unwrap_or(rise);
        let pair = &mut pairs[at];
        pair.at_fault = true;
        let first = format!(
            "No operation exceeds the noise of its types, but an output is off by {}. The error begins to grow here, where it is {}.",
            percent(error),
            percent(pair.accumulated.relative)
        );
        let reasons = [first].into_iter().chain(coarse(pair)).collect();
        Some(Fault {
            node: self.b.model[pair.b].producer()?,
            b: pair.b,
            a: Some(pair.a),
            depth: pair.depth,
            reasons,
            unpaired_before: Vec::new(),
        })
    }
}

/// `own` is what the operation gives from the source's inputs. None if it has no partner of its size.
fn pair(alignment: &Alignment, signal: SignalId, depth: usize, own: &Tensor) -> Option<Pair> {
    let (source, trace, link) = (&alignment.source, alignment.converted, alignment.links.get(&signal)?);
    let (partner, method) = link.partner.as_ref()?;
    let (got, expected) = (trace.real(signal), source.tensor(partner, own).ok()?);
    // With sizes that depend on the data, the whole run may have given another number of elements.
    let got = if got.len() == own.len() { got } else { own };
    let own_errors = Errors::between(&expected, own).ok()?;
    let rounding = Errors::between(&link.own.value, own).map_or(0.0, |errors| errors.difference);
    let covered = source.between(&link.boundary, partner.signal).unwrap_or_default();
    Some(Pair {
        a: source.trace.signals[partner.signal].value,
        b: trace.signals[signal].value,
        method: *method,
        depth,
        is_output: alignment.anchors.contains_key(&signal),
        at_fault: false,
        accumulated: Errors::between(&expected, got).ok()?,
        own: own_errors,
        noise: if own_errors.signal > 0.0 { link.own.noise().hypot(rounding) / own_errors.signal } else { 0.0 },
        covers: covered.into_iter().map(|operation| source.trace.operations[operation].node).collect(),
        a_tensor: expected,
        b_tensor: got.clone(),
        own_tensor: own.clone(),
    })
}
