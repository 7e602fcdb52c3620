//! Rounding floats to the values that a quantized type could hold.

use anyhow::{Result, bail, ensure};

use super::lowest;
use super::quantize::{Channels, limit, quantization_axis};
use crate::runtime::{Call, Op, OpTable, Outputs, Role, one};
use tensorscope_core::tensor::{DType, Tensor, bf16, f16};

pub const OPS: OpTable = &[
    Op::new("FakeQuantWithMinMaxArgs", |call| {
        let least = call.attr_or("min", -6.0f32)?;
        let greatest = call.attr_or("max", 6.0f32)?;
        ensure!(least < greatest, "the minimum {least} must be below the maximum {greatest}");
        fake_quant(call, None, &Tensor::scalar(least), &Tensor::scalar(greatest))
    })
    .role(Role::FakeQuantize),
    Op::new("FakeQuantWithMinMaxVars", |call| fake_quant(call, None, call.input(1)?, call.input(2)?))
        .role(Role::FakeQuantize),
    Op::new("FakeQuantWithMinMaxVarsPerChannel", |call| {
        let [input, least, greatest] = call.inputs()?;
        fake_quant(call, Some(input.rank().saturating_sub(1)), least, greatest)
    })
    .role(Role::FakeQuantize),
    Op::new("QuantizeAndDequantize", |call| {
        let range = [call.attr_or("input_min", 0.0f32)?, call.attr_or("input_max", 0.0f32)?].map(Tensor::scalar);
        round_trip(call, [&range[0], &range[1]], call.attr_or("num_bits", 8)?, false)
    })
    .role(Role::FakeQuantize),
    Op::new("QuantizeAndDequantizeV2", round_trip_by_attribute).role(Role::FakeQuantize),
    Op::new("QuantizeAndDequantizeV3", |call| {
        round_trip(call, [call.input(1)?, call.input(2)?], call.input(3)?.item()?, true)
    })
    .role(Role::FakeQuantize),
    Op::new("QuantizeAndDequantizeV4", round_trip_by_attribute).role(Role::FakeQuantize),
];

fn fake_quant(call: &Call, axis: Option<usize>, least: &Tensor, greatest: &Tensor) -> Result<Outputs> {
    let input = call.input(0)?;
    let bits = call.attr_or("num_bits", 8i64)?;
    ensure!((2..=16).contains(&bits), "num_bits must be from 2 to 16, not {bits}");
    let first = f32::from(call.attr_or("narrow_range", false)?);
    let last = ((1 << bits) - 1) as f32;
    let channels = Channels::new(input, axis)?;
    let rounding = |[least, greatest]: [f32; 2]| {
        // The range moves so that zero is one of its steps.
        let step = (greatest - least) / (last - first);
        let steps_per_unit = (last - first) / (greatest - least);
        let zero = (first - least / step).clamp(first, last).round();
        let low = (first - zero) * step;
        let high = (last - zero) * step;
        let is_empty = least == 0.0 && greatest == 0.0;
        let offset = (-low * steps_per_unit + 0.5).floor();
        move |value: f32| {
            if is_empty {
                0.0
            } else {
                ((limit(value, low, high) - low) * steps_per_unit - offset + 0.5).floor() * step
            }
        }
    };
    let roundings: Vec<_> = channels.ranges(least, greatest)?.into_iter().map(rounding).collect();
    one(channels.map(input, &|channel, value: f32| roundings[channel](value))?.cast(input.dtype())?)
}

fn round_trip_by_attribute(call: &mut Call) -> Result<Outputs> {
    round_trip(call, [call.input(1)?, call.input(2)?], call.attr_or("num_bits", 8)?, false)
}

fn round_trip(call: &Call, [least, greatest]: [&Tensor; 2], bits: i64, given_by_default: bool) -> Result<Outputs> {
    let input = call.input(0)?;
    let signed = call.attr_or("signed_input", true)?;
    let given = call.attr_or("range_given", given_by_default)?;
    let most_bits = if signed { 61 } else { 62 };
    ensure!((1..=most_bits).contains(&bits), "num_bits is out of range: {bits}");
    // Each step rounds to the input's own type, which decides the values near a tie.
    let narrow: fn(f64) -> f64 = match input.dtype() {
        DType::F16 => |value| f16::from_f32(value as f32).into(),
        DType::BF16 => |value| bf16::from_f32(value as f32).into(),
        DType::F32 => |value| (value as f32).into(),
        _ => |value| value,
    };
    let half_up = match call.attr_or("round_mode", "HALF_TO_EVEN")? {
        "HALF_TO_EVEN" => false,
        "HALF_UP" => true,
        other => bail!("the rounding {other:?} is unknown"),
    };
    let (first, last) = if signed {
        (i64::from(call.attr_or("narrow_range", false)?) - (1 << (bits - 1)), (1 << (bits - 1)) - 1)
    } else {
        (0, (1i64 << bits) - 1)
    };
    let first = narrow(first as f64);
    let last = narrow(last as f64);
    let channels = Channels::new(input, quantization_axis(call)?)?;
    let ranges = if given { channels.ranges::<f64>(least, greatest)? } else { channels.extremes(input)? };
    if given && let Some([least, greatest]) = ranges.iter().find(|[least, greatest]| least > greatest) {
        bail!("the minimum {least} exceeds the maximum {greatest}");
    }
    let rounding = |[least, greatest]: [f64; 2]| {
        let scale_for = |level: f64, bound: f64| {
            if level * bound > 0.0 { narrow(level / bound) } else { -lowest(input.dtype()) }
        };
        // The side that needs the smaller scale keeps its bound, and the other side's moves out to a whole step.
        let below = scale_for(first, least);
        let above = scale_for(last, greatest);
        let scale = if below < above { below } else { above };
        let step = narrow(if below < above { least / first } else { greatest / last });
        let (low, high) = if below < above { (least, narrow(last * step)) } else { (narrow(first * step), greatest) };
        move |value: f64| {
            let limited = if given { limit(value, low, high) } else { value };
            let scaled = narrow(limited * scale);
            let rounded = if half_up { narrow(scaled + 0.5).floor() } else { scaled.round_ties_even() };
            step * rounded
        }
    };
    let roundings: Vec<_> = ranges.into_iter().map(rounding).collect();
    one(channels.map(input, &|channel, value: f64| roundings[channel](value))?.cast(input.dtype())?)
}
