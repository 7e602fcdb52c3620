//! The last stage: says why a step is wrong, where that can be shown. No reason is given without a test that it passed.
//!
//! Most tests change one thing about the step and run it again (`variants`, `weights`). Others change the source until
//! it makes the same mistake (`omissions`), fit a line (`fits`), or look at the limits of a type (`numerics`).

mod fits;
mod numerics;
mod omissions;
mod variants;
mod weights;

use anyhow::{Context, Result};
use rustc_hash::FxHashMap;
use tensorscope_core::model::{NodeId, catalogue};
use tensorscope_core::tensor::Tensor;
use tensorscope_kernels::distance::Errors;

use super::pair::{Pairing, Partner};
use super::record::{Reader, SignalId, Step, StepId};
use super::replay::{WorkLeft, attempt};
use super::types::Range;
use super::{Cause, Kind, Reason, percent};
use crate::runtime::{Edit, Patch, Role};

/// All explanations together may cost as much as this many runs.
const RUNS: usize = 6;
/// The most unpaired steps before a wrong result that are searched for its cause.
const LONGEST_STRETCH: usize = 48;

/// Offers changes of one kind to a step.
type Family = fn(&mut Trials) -> Result<()>;

const FAMILIES: [Family; 10] = [
    variants::attributes,
    variants::source_constants,
    variants::operators,
    variants::axes,
    variants::swapped_operands,
    variants::source_shapes,
    weights::added_bias,
    weights::rearranged,
    weights::rescaled,
    weights::factor_on_another_axis,
];

pub struct Explanation {
    /// The result of the step that is at fault.
    pub signal: SignalId,
    pub kind: Kind,
    pub reason: Option<Reason>,
    /// The steps before the wrong result that have no partner.
    pub unpaired_before: Vec<StepId>,
}

pub struct Explainer<'a> {
    pairing: &'a Pairing<'a>,
    work: WorkLeft,
    /// The family that explained the last fault. It is tried first, and even when the work is spent.
    last_family: Option<usize>,
}

impl<'a> Explainer<'a> {
    pub fn new(pairing: &'a Pairing<'a>) -> Explainer<'a> {
        Explainer { pairing, work: WorkLeft::of_runs(pairing.b, RUNS), last_family: None }
    }

    /// `counterparts` are the source's steps that compute the partner of `signal` from the same operands.
    pub fn explain(&mut self, signal: SignalId, counterparts: Vec<StepId>) -> Result<Explanation> {
        let case = Case::new(self.pairing, signal, counterparts, &self.work)?;
        let unpaired_before = case.stretch[..case.stretch.len() - 1].to_vec();
        let mut explanation = Explanation { signal, kind: Kind::Logic, reason: None, unpaired_before };
        if let Some((signal, reason)) = numerics::lost_constant(&case)? {
            return Ok(Explanation { signal, kind: Kind::Precision, reason: Some(reason), ..explanation });
        }
        if let Some(reason) = omissions::swapped_output(&case)? {
            return Ok(Explanation { reason: Some(reason), ..explanation });
        }
        if let Some((signal, reason)) = numerics::float_limits(&case)? {
            return Ok(Explanation { signal, kind: Kind::Precision, reason: Some(reason), ..explanation });
        }
        let order =
            self.last_family.into_iter().chain((0..FAMILIES.len()).filter(|&family| Some(family) != self.last_family));
        for family in order {
            let is_free = Some(family) == self.last_family;
            for &step in
                case.stretch.iter().rev().take(if is_free && self.work.is_spent() { 1 } else { LONGEST_STRETCH })
            {
                let mut trials = Trials { case: &case, step, is_free, found: None };
                if !trials.is_done() {
                    attempt(FAMILIES[family](&mut trials))?;
                }
                if let Some((signal, reason)) = trials.found {
                    self.last_family = Some(family);
                    return Ok(Explanation { signal, reason: Some(reason), ..explanation });
                }
            }
        }
        for test in [omissions::left_out, weights::reordered, fits::gain_and_offset] {
            if explanation.reason.is_none() && !self.work.is_spent() {
                explanation.reason = attempt(test(&case))?.flatten();
            }
        }
        Ok(explanation)
    }
}

/// The earliest of the elementwise steps that lead to `signal` whose result has lost its partner's shape.
pub fn where_shape_is_lost(pairing: &Pairing, mut signal: SignalId) -> SignalId {
    let b = pairing.b;
    let has_other_shape = |signal: SignalId| {
        let partner = pairing.partner(signal).filter(|partner| partner.order.is_none());
        partner.is_some_and(|partner| pairing.reference.trace.signals[partner.signal].shape != b.signals[signal].shape)
    };
    while let Some(step) = b.signals[signal].producer
        && matches!(
            b.steps[step].role,
            Some(
                Role::Elementwise(_)
                    | Role::Softmax { .. }
                    | Role::Quantize
                    | Role::Dequantize
                    | Role::Cast
                    | Role::Copy
            )
        )
        && let Some(input) =
            b.data_inputs(step).find(|&input| b.signals[input].producer.is_some() && has_other_shape(input))
    {
        signal = input;
    }
    signal
}

/// A wrong result with all that is known around it.
struct Case<'a> {
    pairing: &'a Pairing<'a>,
    signal: SignalId,
    partner: &'a Partner,
    got: Tensor,
    expected: Tensor,
    errors: Errors,
    noise: f64,
    /// The steps that compute it from values with partners, in order.
    stretch: Vec<StepId>,
    counterparts: Vec<StepId>,
    work: &'a WorkLeft,
}

impl<'a> Case<'a> {
    fn new(
        pairing: &'a Pairing<'a>,
        signal: SignalId,
        counterparts: Vec<StepId>,
        work: &'a WorkLeft,
    ) -> Result<Case<'a>> {
        let got = pairing.own(signal)?;
        let expected = pairing.given(signal)?;
        Ok(Case {
            pairing,
            signal,
            partner: pairing.partner(signal).context("a wrong result has no partner")?,
            errors: Errors::or_endless(&expected, &got),
            noise: pairing.noise(signal)?,
            stretch: pairing.b.steps_before(signal, LONGEST_STRETCH, |input| pairing.partner(input).is_some()),
            got,
            expected,
            counterparts,
            work,
        })
    }

    /// The result if the steps of the stretch from `first` on are run by `run`.
    fn rerun(&self, first: StepId, run: impl Fn(StepId, Reader) -> Result<Vec<Tensor>>) -> Result<Tensor> {
        let b = self.pairing.b;
        let mut changed: FxHashMap<SignalId, Tensor> = FxHashMap::default();
        for &step in self.stretch.iter().filter(|&&step| step >= first) {
            self.work.spend(b.work(step));
            let results =
                run(step, &|signal| changed.get(&signal).cloned().map_or_else(|| self.pairing.given(signal), Ok))?;
            changed.extend(b.steps[step].outputs.iter().copied().zip(results));
        }
        changed.remove(&self.signal).context("the step gave no result")
    }

    /// The relative error of `result`, if it agrees with the source and is clearly nearer to it.
    fn agrees(&self, result: &Tensor) -> Result<Option<f64>> {
        let judge = |result: &Tensor| self.pairing.reference.judge(self.partner, result, Some(&|| Ok(self.noise)));
        let mut agreement = judge(result)?;
        // A converter may leave an activation to the range of the result, which clips alike.
        if let Some(range) = Range::of(self.pairing.b.ty(self.signal)).filter(|_| !agreement.holds) {
            agreement = judge(&range.clip(result)?)?;
        }
        let is_nearer = agreement.errors.difference < self.errors.difference / 2.0;
        Ok((agreement.holds && is_nearer).then_some(agreement.errors.relative))
    }

    /// The constants that the source's counterparts read, also as they were before any broadcast.
    fn source_constants(&self) -> Result<Vec<Tensor>> {
        let a = self.pairing.reference.trace;
        let before_broadcast =
            |&signal: &SignalId| a.producer(signal).filter(|step| step.role == Some(Role::Broadcast))?.operand(0);
        let mut constants = Vec::new();
        for signal in self.counterparts.iter().flat_map(|&step| a.steps[step].reads()) {
            if !a.signals[signal].varies && a.signals[signal].dtype.is_plain() {
                for form in std::iter::successors(Some(signal), before_broadcast) {
                    constants.push(a.real(form)?);
                }
            }
        }
        Ok(constants)
    }

    /// The constant operands of a step, as real numbers, each with its position.
    fn constants(&self, step: StepId) -> Result<Vec<(usize, Tensor)>> {
        let b = self.pairing.b;
        let mut constants = Vec::new();
        for position in 0..b.steps[step].inputs.len() {
            if let Some(signal) = b.steps[step].operand(position)
                && !b.signals[signal].varies
                && b.signals[signal].dtype.is_plain()
            {
                constants.push((position, self.pairing.given(signal)?));
            }
        }
        Ok(constants)
    }

    /// What the catalogue calls the operand: `the operand "bias"`.
    fn operand_name(&self, step: StepId, position: usize) -> String {
        let b = self.pairing.b;
        match catalogue::operand_role(&b.model[b.steps[step].node], position) {
            Some(role) => format!("the operand \"{role}\""),
            None => format!("operand {position}"),
        }
    }
}

/// The changes that are tried on one step of a case, until one makes the result right.
struct Trials<'a> {
    case: &'a Case<'a>,
    step: StepId,
    /// Whether they go on when the work is spent.
    is_free: bool,
    found: Option<(SignalId, Reason)>,
}

impl<'a> Trials<'a> {
    fn this(&self) -> &'a Step {
        &self.case.pairing.b.steps[self.step]
    }

    fn node(&self) -> NodeId {
        self.this().node
    }

    fn is_done(&self) -> bool {
        self.found.is_some() || (self.case.work.is_spent() && !self.is_free)
    }

    fn operand(&self, position: usize) -> Result<Option<Tensor>> {
        self.this().operand(position).map(|signal| self.case.pairing.given(signal)).transpose()
    }

    fn operand_name(&self, position: usize) -> String {
        self.case.operand_name(self.step, position)
    }

    /// Runs the step under `edits`, and takes `text` as the reason if the result is then right.
    fn try_edits(&mut self, edits: Vec<Edit>, cause: Cause, text: String) -> Result<()> {
        if self.is_done() {
            return Ok(());
        }
        let pairing = self.case.pairing;
        let patch = Patch { edits };
        let result = self.case.rerun(self.step, |step, read| {
            if step == self.step {
                pairing.replayer.in_real_numbers(step, read, Some(&patch))
            } else {
                Ok(pairing.run(step, read, 0)?.0)
            }
        });
        if let Some(result) = attempt(result)?
            && let Some(error) = self.case.agrees(&result)?
        {
            let outputs = &self.this().outputs;
            let signal = if outputs.contains(&self.case.signal) { self.case.signal } else { outputs[0] };
            // An edit that replaces data holds for this sample alone.
            let replaces_data = |edit: &Edit| match edit {
                Edit::Operand { index, .. } => {
                    self.this().operand(*index).is_some_and(|signal| pairing.b.signals[signal].varies)
                }
                _ => false,
            };
            let text = format!("{text}. With that put right, the error is {}.", percent(error));
            let is_general = !patch.edits.iter().any(replaces_data);
            self.found = Some((signal, Reason { cause, text, patch: is_general.then_some(patch) }));
        }
        Ok(())
    }

    fn try_operand(&mut self, index: usize, tensor: Tensor, cause: Cause, text: String) -> Result<()> {
        self.try_edits(vec![Edit::Operand { node: self.node(), index, tensor }], cause, text)
    }
}
