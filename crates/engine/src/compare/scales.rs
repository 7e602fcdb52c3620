//! Faults that lie in quantization itself, and so vanish when an operation is replayed in real numbers.

use super::alignment::Alignment;
use super::measure::{Errors, extremes, percent};
use super::trace::{SignalId, Trace, to_real, to_stored};
use tensorscope_core::tensor::text::rounded;
use tensorscope_core::tensor::{DType, Tensor, ValueType};

/// Clipping that changes no consumer's result by this much is harmless, as it is before an activation.
const HARMLESS: f64 = 0.01;
/// How much less clipping is tolerated where a bias shows that the range was once wider.
const STRICTER_WITH_EVIDENCE: f64 = 10.0;
/// A bias's scale is that of the input times that of the weights. This much more is no rounding.
const WIDER_BIAS_SCALE: f64 = 1.1;
/// Integer kernels stay within about one step of the real result; these are safely beyond that.
const KERNEL_STEPS: f64 = 3.0;
const KERNEL_RELATIVE: f64 = 0.05;

/// The least and the greatest real value that a type with one scale holds, and its step.
pub fn range(ty: &ValueType) -> Option<(f64, f64, f64)> {
    let (quantization, (least, greatest)) = (ty.quantization.as_ref()?, ty.dtype?.integer_range()?);
    let (least, greatest) = quantization.storage_range.unwrap_or((least as i64, greatest as i64));
    let (&[scale], &[zero_point]) = (&quantization.scales[..], &quantization.zero_points[..]) else { return None };
    let real = |stored: i64| (stored as f64 - zero_point as f64) * scale;
    Some((real(least), real(greatest), scale))
}

/// `real` held within the range of `ty`, if that is quantized with one scale.
pub fn clipped(real: &Tensor, ty: &ValueType) -> Option<Tensor> {
    let (least, greatest, _) = range(ty).filter(|_| real.dtype() == DType::F32)?;
    let values = real.elements::<f32>().ok()?.iter().map(|value| value.max(least as f32).min(greatest as f32));
    Tensor::new(real.shape(), values.collect()).ok()
}

/// Says so if the result's range is too narrow for the source's values.
pub fn saturation(alignment: &Alignment, operation: usize, signal: SignalId, tolerance: f64) -> Option<String> {
    let trace = alignment.converted;
    let (ty, wanted) = (trace.ty(signal), alignment.given(signal));
    let (least, greatest, _) = range(ty)?;
    let inherits_range = trace.operations[operation]
        .reads()
        .any(|input| trace.signals[input].varies && range(trace.ty(input)) == range(ty));
    let kept = clipped(&wanted, ty).filter(|_| !inherits_range)?;
    let tolerance = if disagrees_with_bias(trace, signal) { tolerance / STRICTER_WITH_EVIDENCE } else { tolerance };
    let error = Some(Errors::between(&wanted, &kept).ok()?.relative).filter(|&error| error > tolerance)?;

    let is_harmless = |&consumer: &usize| {
        let run = |value: &Tensor| {
            alignment.replayer.run_real(trace, consumer, &|input| {
                if input == signal { value.clone() } else { alignment.given(input) }
            })
        };
        let (Ok(before), Ok(after)) = (run(&wanted), run(&kept)) else { return false };
        before
            .iter()
            .zip(&after)
            .all(|(before, after)| Errors::between(before, after).is_ok_and(|errors| errors.relative < HARMLESS))
    };
    if !trace.outputs.contains(&Some(signal)) && trace.signals[signal].consumers.iter().all(is_harmless) {
        return None;
    }
    let values = wanted.elements::<f32>().ok()?;
    let outside = values.iter().filter(|&&value| f64::from(value) < least || f64::from(value) > greatest).count();
    let (low, high) = extremes(values.iter().map(|&value| value.into()));
    Some(format!(
        "The result saturates: its range is {} to {}, but the values reach from {} to {}. Clipping {} of them causes an error of {}.",
        rounded(least, 3),
        rounded(greatest, 3),
        rounded(low, 3),
        rounded(high, 3),
        percent(outside as f64 / values.len() as f64),
        percent(error)
    ))
}

/// Whether a layer that reads `signal` has a bias that was quantized for another scale than `signal` now has.
fn disagrees_with_bias(trace: &Trace, signal: SignalId) -> bool {
    let scale = |signal: SignalId| trace.ty(signal).quantization.as_ref()?.scales.first().copied();
    trace.signals[signal].consumers.iter().any(|&consumer| match trace.operations[consumer].inputs[..] {
        [Some(input), Some(weights), Some(bias)] if input == signal && !trace.signals[bias].varies => {
            let ratio = || Some(scale(bias)? / (scale(input)? * scale(weights)?));
            trace.ty(bias).dtype.is_some_and(|dtype| dtype.bits() >= 32) && ratio() > Some(WIDER_BIAS_SCALE)
        }
        _ => false,
    })
}

/// Says so if the integer kernel gives other numbers than its types stand for, as when it ignores a scale.
pub fn inconsistency(
    alignment: &Alignment,
    operation: usize,
    position: usize,
    integer_result: &Tensor,
) -> Option<String> {
    let trace = alignment.converted;
    let ty = trace.ty(trace.operations[operation].outputs[position]);
    let (.., step) = range(ty)?;
    let as_stored = |input: SignalId| {
        let (given, ty) = (alignment.given(input), trace.ty(input));
        let is_rounded = trace.signals[input].varies && ty.quantization.is_some();
        is_rounded.then(|| to_stored(&given, ty).ok()).flatten().map_or(given, |stored| to_real(&stored, ty))
    };
    let real_result = clipped(alignment.replayer.run_real(trace, operation, &as_stored).ok()?.get(position)?, ty)?;
    let errors = Errors::between(&real_result, integer_result).ok()?;
    (errors.difference > KERNEL_STEPS * step && errors.relative > KERNEL_RELATIVE).then(|| {
        format!(
            "The integer kernel is {} steps ({}) away from what its scales stand for. A scale or zero point that it takes for granted, \
             such as the bias's or one that input and result must share, does not fit the others.",
            rounded(errors.difference / step, 2),
            percent(errors.relative)
        )
    })
}

/// Says so if one step is too coarse for many channels, because their ranges differ widely.
pub fn shared_scale(real: &Tensor, ty: &ValueType, channel_axis: usize, what: &str) -> Option<String> {
    const FEW_STEPS: f64 = 4.0;
    const MANY_STEPS: f64 = 32.0;
    let ((.., step), values) = (range(ty)?, real.values::<f32>().ok()?);
    let (&channels, inner) =
        (real.shape().get(channel_axis)?, real.shape()[channel_axis + 1..].iter().product::<usize>());
    let mut reach = vec![0f64; channels];
    for (index, value) in values.iter().enumerate() {
        let channel = &mut reach[index / inner % channels];
        *channel = channel.max(value.abs().into());
    }
    let (starved, widest) =
        (reach.iter().filter(|&&reach| reach < FEW_STEPS * step).count(), reach.iter().copied().fold(0.0, f64::max));
    let is_a_quarter = starved * 4 >= channels;
    (is_a_quarter && widest > MANY_STEPS * step).then(|| {
        format!(
            "One scale ({}) is shared by very different ranges: {starved} of the {channels} channels of {what} span fewer than \
             {FEW_STEPS} steps, while the widest reaches {}.",
            rounded(step, 3),
            rounded(widest, 3)
        )
    })
}
