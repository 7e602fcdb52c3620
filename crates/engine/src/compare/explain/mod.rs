//! Says why an operation is wrong, where that can be shown: no reason is given without a test that it passed.

mod fits;
mod variants;

use super::Pair;
use super::alignment::Alignment;
use super::measure::{Errors, percent};
use super::partners::Partner;
use super::replay::origin;
use super::scales;
use super::trace::{Operation, SignalId};
use tensorscope_core::model::{Node, catalogue};
use tensorscope_core::tensor::text::rounded;
use tensorscope_core::tensor::{DType, Tensor};

/// A faulty result with all that is known around it.
struct Case<'a> {
    alignment: &'a Alignment<'a>,
    index: usize,
    operation: &'a Operation,
    /// The node as it is replayed, and its operands in real numbers.
    node: Node,
    inputs: Vec<Option<Tensor>>,
    output: usize,
    partner: &'a Partner,
    got: &'a Tensor,
    expected: Tensor,
    noise: f64,
    errors: Errors,
    /// The source's operations that compute the partner from the same inputs.
    counterparts: Vec<usize>,
}

/// How far off the result is, and then why. `stops_at` is an earlier value of the source that it agrees with.
pub fn explain(
    alignment: &Alignment,
    signal: SignalId,
    pair: Option<&Pair>,
    stops_at: Option<SignalId>,
) -> Vec<String> {
    let Some((case, pair)) = Case::new(alignment, signal).zip(pair) else {
        return vec![shape_mismatch(alignment, signal)];
    };
    let cause = (case.overflow())
        .or_else(|| case.swapped_output(signal))
        .or_else(|| variants::repair(&case))
        .or_else(|| case.stopping_short(stops_at?))
        .or_else(|| fits::reordered_weights(&case))
        .or_else(|| fits::gain_and_offset(&case));
    [format!("Given the source's inputs, {}.", extent(pair))].into_iter().chain(cause).collect()
}

fn extent(pair: &Pair) -> String {
    let Errors { relative, max_abs, .. } = pair.own;
    if max_abs.is_infinite() {
        return "it gives NaNs or infinities where the source does not, or the reverse".into();
    }
    if !relative.is_finite() {
        return "it gives values where the source gives only zeros".into();
    }
    let noise = if pair.noise > 0.0 { format!("; its types explain {}", percent(pair.noise)) } else { String::new() };
    format!("its result is off by {} (at most {}){noise}", percent(relative), rounded(max_abs, 3))
}

fn shape_mismatch(alignment: &Alignment, signal: SignalId) -> String {
    let link = &alignment.links[&signal];
    let expected = link.partner.as_ref().map(|(partner, _)| alignment.source.trace.real(partner.signal).summary());
    format!("Its result is {}, but the source's is {}.", link.own.value.summary(), expected.unwrap_or_default())
}

/// Says so if the result's scale, or that of a weight, is too coarse for many channels.
pub fn coarseness(alignment: &Alignment, pair: &Pair) -> Option<String> {
    let trace = alignment.converted;
    let signal = trace.signals.iter().rposition(|signal| signal.value == pair.b)?;
    let of_weights = |input: SignalId| {
        let weights = Some(trace.real(input)).filter(|weights| !trace.signals[input].varies && weights.rank() > 1)?;
        scales::shared_scale(weights, trace.ty(input), output_axis(weights), "the weights")
    };
    (trace.operations[trace.signals[signal].producer?].reads().find_map(of_weights)).or_else(|| {
        scales::shared_scale(&pair.a_tensor, trace.ty(signal), pair.a_tensor.rank().checked_sub(1)?, "the result")
    })
}

/// The axis of a TFLite layer's weights that has its output channels: the first, but the last if it is depthwise.
fn output_axis(weights: &Tensor) -> usize {
    if weights.shape().first() > Some(&1) { 0 } else { weights.rank().saturating_sub(1) }
}

impl<'a> Case<'a> {
    fn new(alignment: &'a Alignment<'a>, signal: SignalId) -> Option<Case<'a>> {
        let (trace, link) = (alignment.converted, alignment.links.get(&signal)?);
        let (index, (partner, _)) = (trace.signals[signal].producer?, link.partner.as_ref()?);
        let (operation, expected) = (&trace.operations[index], alignment.source.tensor(partner, &link.own.value).ok()?);
        Some(Case {
            alignment,
            index,
            operation,
            node: alignment.replayer.real_node(trace, index),
            inputs: operation.inputs.iter().map(|input| input.map(|input| alignment.given(input))).collect(),
            output: operation.outputs.iter().position(|&output| output == signal)?,
            partner,
            got: &link.own.value,
            noise: link.own.noise(),
            errors: Errors::between(&expected, &link.own.value).ok()?,
            expected,
            counterparts: alignment.source.between(&link.boundary, partner.signal).unwrap_or_default(),
        })
    }

    /// The relative error of a variant of the operation, if that variant agrees with the source.
    fn agreeing(&self, node: &Node, inputs: Vec<Option<Tensor>>) -> Option<f64> {
        let alignment = self.alignment;
        let results = alignment
            .replayer
            .run_variant(alignment.converted, self.index, node, inputs, &|signal| alignment.given(signal));
        self.agrees(results.ok()?.get(self.output)?)
    }

    fn agrees(&self, result: &Tensor) -> Option<f64> {
        let (errors, agrees) = self.alignment.source.judge(self.partner, result, self.noise)?;
        (agrees && errors.difference < self.errors.difference / 2.0).then_some(errors.relative)
    }

    /// What the catalogue calls the operand: `the operand "bias"`.
    fn role(&self, position: usize) -> String {
        catalogue::operand_role(&self.node, position)
            .map_or(format!("operand {position}"), |role| format!("the operand \"{role}\""))
    }

    /// The constant operands, each with its position.
    fn constants(&self) -> impl Iterator<Item = (usize, SignalId, &Tensor)> {
        let operands = self.operation.inputs.iter().zip(&self.inputs).enumerate();
        let present =
            operands.filter_map(|(position, (signal, tensor))| Some((position, (*signal)?, tensor.as_ref()?)));
        present.filter(|&(_, signal, tensor)| {
            !self.alignment.converted.signals[signal].varies && tensor.dtype().is_plain()
        })
    }

    /// The constants that the source's counterparts read.
    fn source_constants(&self) -> Vec<&Tensor> {
        let trace = self.alignment.source.trace;
        let reads = self.counterparts.iter().flat_map(|&operation| trace.operations[operation].reads());
        reads
            .filter(|&signal| !trace.signals[signal].varies)
            .map(|signal| trace.real(signal))
            .filter(|tensor| tensor.dtype().is_plain())
            .collect()
    }

    fn overflow(&self) -> Option<String> {
        const LARGEST_F16: f32 = 65504.0;
        let trace = self.alignment.converted;
        let at_limit = |tensor: &Tensor| {
            tensor.values::<f32>().map_or(0, |values| values.iter().filter(|value| value.abs() >= LARGEST_F16).count())
        };
        let halves =
            self.constants().filter(|&(_, signal, _)| trace.ty(origin(trace, signal)).dtype == Some(DType::F16));
        let (position, count) =
            halves.map(|(position, _, tensor)| (position, at_limit(tensor))).find(|&(_, count)| count > 0)?;
        let magnitude = |tensor: &Tensor| tensor.values::<f32>().ok()?.iter().map(|value| value.abs()).reduce(f32::max);
        let largest = self.source_constants().into_iter().filter_map(magnitude).fold(0.0, f32::max);
        let in_source = if largest > LARGEST_F16 {
            format!(", where the source has {}", rounded(largest.into(), 3))
        } else {
            String::new()
        };
        Some(format!(
            "A constant overflows float16: {count} elements of {} are infinite or at its limit{in_source}.",
            self.role(position)
        ))
    }

    fn swapped_output(&self, signal: SignalId) -> Option<String> {
        let source = &self.alignment.source;
        self.alignment.anchors.get(&signal)?;
        let agrees = |&&other: &&SignalId| matches!(source.judge(&other.into(), self.got, self.noise), Some((_, true)));
        let other = source.trace.outputs.iter().flatten().find(agrees)?;
        let name = |signal: SignalId| &source.trace.model[source.trace.signals[signal].value].name;
        Some(format!(
            "Outputs are swapped: this one is named like the source's {:?}, but holds its {:?}.",
            name(self.partner.signal),
            name(*other)
        ))
    }

    fn stopping_short(&self, reached: SignalId) -> Option<String> {
        let source = &self.alignment.source;
        let missing = source.between(&[reached], self.partner.signal)?;
        let operators: Vec<&str> = missing.iter().map(|&operation| source.trace.operator(operation)).collect();
        let name = &source.trace.model[source.trace.signals[reached].value].name;
        Some(format!("It gives the source's {name:?}, and leaves out the {} that follows there.", operators.join(", ")))
    }
}
