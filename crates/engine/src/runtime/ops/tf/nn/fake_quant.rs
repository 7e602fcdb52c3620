//! Rounding floats to the values that a quantized type could hold.

use anyhow::{Result, bail, ensure};

use super::lowest;
use super::quantize::{Channels, limit, quantization_axis};
use crate::runtime::{Call, Op, OpTable, Outputs, Role, one};
use tensorscope_core::tensor::{DType, Tensor, bf16, f16};

pub const OPS: OpTable = &[
    Op::new("FakeQuantWithMinMaxArgs", |call| {
        let (least, greatest) = (call.attr_or("min", -6.0f32)?, call.attr_or("max", 6.0f32)?);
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
    let (input, bits) = (call.input(0)?, call.attr_or("num_bits", 8i64)?);
    ensure!((2..=16).contains(&bits), "num_bits must be from 2 to 16, not {bits}");
    let (first, last) = (f32::from(call.attr_or("narrow_range", false)?), ((1 << bits) - 1) as f32);
    let channels = Channels::new(input, axis)?;
    let rounding = |[least, greatest]: [f32; 2]| {
        // The range moves so that zero is one of its steps.
        let (step, steps_per_unit) = ((greatest - least) / (last - first), (last - first) / (greatest - least));
        let zero = (first - least / step).clamp(first, last).round();
        let (low, high, is_empty) = ((first - zero) * step, (last - zero) * step, least == 0.0 && greatest == 0.0);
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
    let (input, signed, given) =
        (call.input(0)?, call.attr_or("signed_input", true)?, call.attr_or("range_given", given_by_default)?);
    ensure!(bits > 0 && bits < if signed { 62 } else { 63 }, "num_bits is out of range: {bits}");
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
    let (first, last) = match signed {
        true => (i64::from(call.attr_or("narrow_range", false)?) - (1 << (bits - 1)), (1 << (bits - 1)) - 1),
        false => (0, (1i64 << bits) - 1),
    };
    let (first, last, channels) =
        (narrow(first as f64), narrow(last as f64), Channels::new(input, quantization_axis(call)?)?);
    let ranges = if given { channels.ranges::<f64>(least, greatest)? } else { channels.extremes(input)? };
    if let Some([least, greatest]) = ranges.iter().find(|[least, greatest]| given && least > greatest) {
        bail!("the minimum {least} exceeds the maximum {greatest}");
    }
    let rounding = |[least, greatest]: [f64; 2]| {
        let scale_for = |level: f64, bound: f64| {
            if level * bound > 0.0 { narrow(level / bound) } else { -lowest(input.dtype()) }
        };
        let (scale, step, low, high) = match (scale_for(first, least), scale_for(last, greatest)) {
            (below, above) if below < above => {
                (below, narrow(least / first), least, narrow(last * narrow(least / first)))
            }
            (_, above) => (above, narrow(greatest / last), narrow(first * narrow(greatest / last)), greatest),
        };
        move |value: f64| {
            let scaled = narrow(if given { limit(value, low, high) } else { value } * scale);
            step * if half_up { narrow(scaled + 0.5).floor() } else { scaled.round_ties_even() }
        }
    };
    let roundings: Vec<_> = ranges.into_iter().map(rounding).collect();
    one(channels.map(input, &|channel, value: f64| roundings[channel](value))?.cast(input.dtype())?)
}
