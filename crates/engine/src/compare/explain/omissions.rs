//! Finds the converted model's wrong result in the source: in another output, or once a step there is skipped.

use anyhow::Result;
use rustc_hash::FxHashMap;
use tensorscope_core::tensor::Tensor;
use tensorscope_core::tensor::text::rounded;
use tensorscope_kernels::distance::{Errors, LEAST_HUGE};

use super::Case;
use crate::compare::record::{SignalId, StepId};
use crate::compare::replay::attempt;
use crate::compare::{Cause, Reason, types};
use crate::runtime::Role;
use crate::runtime::role::{Binary, Function, Unary};

pub fn swapped_output(case: &Case) -> Result<Option<Reason>> {
    let pairing = case.pairing;
    let a = pairing.reference.trace;
    let is_output =
        pairing.anchors.values().any(|(anchor, _)| a.origin(anchor.signal) == a.origin(case.partner.signal));
    if !is_output || a.is_recording() {
        return Ok(None);
    }
    let outputs = a.model.entry_outputs(a.runner.side.entry);
    let key = |signal: SignalId| {
        let position =
            a.outputs.iter().position(|output| output.is_some_and(|output| a.origin(output) == a.origin(signal)));
        position.map_or(a.name(signal), |position| outputs[position].0)
    };
    for &other in a.outputs.iter().flatten().filter(|&&other| a.signals[other].len() == case.got.len()) {
        if pairing.reference.judge(&other.into(), &case.got, Some(&|| Ok(case.noise)))?.is_telling {
            let text = format!(
                "Outputs are swapped: B gives this one as {:?}, but it holds the source's {:?}.",
                key(case.partner.signal),
                key(other)
            );
            return Ok(Some(Reason::new(Cause::SwappedOutputs, text)));
        }
    }
    Ok(None)
}

/// Skips each of the source's steps in turn, and says which it was if the source then makes the same mistake.
pub fn left_out(case: &Case) -> Result<Option<Reason>> {
    let a = case.pairing.reference.trace;
    for &step in case.counterparts.iter().rev().filter(|&&step| !a.steps[step].is_copy()) {
        let Some(&result) = a.steps[step].outputs.first() else { continue };
        for input in a.data_inputs(step).filter(|&input| a.signals[input].shape == a.signals[result].shape) {
            if !case.work.is_spent()
                && let Some(without) = attempt(without(case, step, result, input))?
                && reproduces(case, &without)?
            {
                return describe(case, step, input).map(Some);
            }
        }
    }
    Ok(None)
}

/// The source's value for the wrong result, if `skipped` hands on `input` as its `result`.
fn without(case: &Case, skipped: StepId, result: SignalId, input: SignalId) -> Result<Tensor> {
    let a = case.pairing.reference.trace;
    let mut changed = FxHashMap::from_iter([(result, a.stored(input)?)]);
    for &step in case.counterparts.iter().filter(|&&step| step > skipped) {
        case.work.spend(a.work(step));
        let results =
            a.run(step, &|signal| changed.get(&signal).cloned().map_or_else(|| a.stored(signal), Ok), None)?;
        changed.extend(a.steps[step].outputs.iter().copied().zip(results));
    }
    let end = case.partner.signal;
    let stored = changed.remove(&end).map_or_else(|| a.stored(end), Ok)?;
    case.partner.arrange(&types::to_real(&stored, a.ty(end))?, case.got.shape())
}

fn reproduces(case: &Case, result: &Tensor) -> Result<bool> {
    let limits = &case.pairing.reference.limits;
    let errors = Errors::or_endless(result, &case.got);
    let allowed = limits.noise_factor * case.noise + limits.tolerance * errors.signal;
    Ok(errors.difference <= allowed && errors.difference < case.errors.difference / 2.0)
}

fn describe(case: &Case, step: StepId, kept: SignalId) -> Result<Reason> {
    let a = case.pairing.reference.trace;
    let this = &a.steps[step];
    let name = format!("{} {:?}", a.operator(step), a.model[this.node].name);
    let evidence = "Without that operation, the source gives the same wrong result.";
    if let Some(Role::Elementwise(Function::Binary(Binary::Add | Binary::Max)) | Role::Select) = this.role {
        let takes_root = |step: StepId| {
            matches!(a.steps[step].role, Some(Role::Elementwise(Function::Unary(Unary::Sqrt | Unary::Rsqrt))))
        };
        for other in this.reads().filter(|&other| other != kept) {
            let (least, greatest) = types::extremes_of(&a.real(other)?)?;
            if least <= -LEAST_HUGE {
                return Ok(Reason::new(
                    Cause::LostMask,
                    format!("A mask is lost: the source applies it in the {name}. {evidence}"),
                ));
            }
            if least == greatest && a.readers(step).any(takes_root) {
                let text =
                    format!("The epsilon is dropped: the source has {} in the {name}. {evidence}", rounded(least, 3));
                return Ok(Reason::new(Cause::Epsilon, text));
            }
        }
    }
    Ok(Reason::new(Cause::LeftOut, format!("It leaves out the source's {name}. {evidence}")))
}
