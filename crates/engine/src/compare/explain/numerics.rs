//! Results that differ although the formula is right, because a number does not fit its type.

use anyhow::Result;
use tensorscope_core::tensor::text::rounded;
use tensorscope_core::tensor::{DType, Tensor};
use tensorscope_kernels::distance::{self, Errors, LEAST_HUGE};

use super::Case;
use crate::compare::record::SignalId;
use crate::compare::replay::attempt;
use crate::compare::types::{self, Range};
use crate::compare::{Cause, Reason};

/// A huge constant of the source that a narrow type could not hold.
pub fn lost_constant(case: &Case) -> Result<Option<(SignalId, Reason)>> {
    const LARGEST_F16: f64 = Range::OF_F16.greatest;
    let b = case.pairing.b;
    if !case.stretch.iter().any(|&step| b.steps[step].reads().any(|signal| b.signals[signal].rounded)) {
        return Ok(None);
    }
    let mut huge = 0f64;
    for constant in case.source_constants()?.iter().filter(|constant| constant.dtype().is_float()) {
        let (least, greatest) = types::extremes_of(constant)?;
        huge = [huge, least, greatest].into_iter().max_by(|x, y| x.abs().total_cmp(&y.abs())).unwrap_or(huge);
    }
    for &step in case.stretch.iter().filter(|_| huge.abs() >= LEAST_HUGE) {
        for position in 0..b.steps[step].inputs.len() {
            let Some(signal) = b.steps[step].operand(position).filter(|&signal| b.signals[signal].rounded) else {
                continue;
            };
            let stored = b.origin(signal);
            let (least, greatest) = types::extremes_of(&b.real(signal)?)?;
            let held = if huge < 0.0 { least } else { greatest };
            let name = case.operand_name(step, position);
            let source = rounded(huge, 3);
            let reason = match Range::of(b.ty(stored)) {
                Some(range) if huge < 0.0 && range.least > huge / LEAST_HUGE && held <= range.least + range.step => {
                    let text = format!(
                        "A mask is lost: the source has {source}, but quantizing with the scale {} has made it {}.",
                        rounded(range.step, 3),
                        rounded(held, 3)
                    );
                    Reason::new(Cause::LostMask, text)
                }
                None if b.signals[stored].dtype == DType::F16
                    && huge.abs() > LARGEST_F16
                    && held.abs() >= LARGEST_F16 =>
                {
                    let text = format!(
                        "A constant overflows float16: {name} holds {}, where the source has {source}.",
                        rounded(held, 3)
                    );
                    Reason::new(Cause::Overflow, text)
                }
                _ => continue,
            };
            return Ok(Some((b.steps[step].outputs[0], reason)));
        }
    }
    Ok(None)
}

/// A formula that was spelled out, and then overflows or cancels in `f32`.
pub fn float_limits(case: &Case) -> Result<Option<(SignalId, Reason)>> {
    let pairing = case.pairing;
    let b = pairing.b;
    let Some((_, before)) = case.stretch.split_last().filter(|_| case.got.dtype() == DType::F32) else {
        return Ok(None);
    };
    let Some(&first) = before.first() else { return Ok(None) };
    if case.errors.non_finite[1] > 0 {
        for &step in before {
            let mut largest_operand = 0f64;
            for signal in b.steps[step].reads().filter(|&signal| b.signals[signal].dtype.is_plain()) {
                largest_operand = largest_operand.max(largest(&pairing.given(signal)?)?);
            }
            // With operands of an ordinary size, only a function that grows fast overflows.
            if let ([result], [_]) = (&b.steps[step].outputs[..], &b.steps[step].inputs[..])
                && largest_operand.is_finite()
                && types::extremes_of(&pairing.own(*result)?)?.1 == f64::INFINITY
            {
                let text = format!(
                    "Its result overflows for an operand of {}. The source computes the whole formula without that value.",
                    rounded(largest_operand, 3)
                );
                return Ok(Some((*result, Reason::new(Cause::Overflow, text))));
            }
        }
        return Ok(None);
    }

    let jittered = case.rerun(first, |step, read| {
        let mut results = pairing.run(step, read, 0)?.0;
        for result in results.iter_mut().filter(|result| result.dtype() == DType::F32) {
            *result = distance::jitter(result, 0.0, f32::EPSILON.into(), step as u64)?;
        }
        Ok(results)
    });
    let Some(jittered) = attempt(jittered)? else { return Ok(None) };
    let noise = Errors::or_endless(&case.got, &jittered).difference;
    if !noise.is_finite() || pairing.reference.limits.noise_factor * noise < case.errors.difference {
        return Ok(None);
    }
    let text = "The formula is spelled out in steps that cancel: rounding the values between them to f32 explains the whole error.";
    Ok(Some((case.signal, Reason::new(Cause::RoundedInside, text.into()))))
}

fn largest(tensor: &Tensor) -> Result<f64> {
    let (least, greatest) = types::extremes_of(tensor)?;
    Ok(least.abs().max(greatest.abs()))
}
