//! Fourier transforms and what goes with them. A last axis holds a real part, and perhaps an imaginary one.

pub const OPS: OpTable = &[
    window("BlackmanWindow", |call| cosine_window(call, [0.42, 0.5, 0.08])),
    Op::new("DFT", |call| transform(call, call.attr_or("axis", 1)?)).shape(same_rank),
    Op::new("DFT", |call| transform(call, call.optional_input(2).map_or(Ok(-2), Tensor::item)?))
        .since(20)
        .shape(same_rank),
    window("HammingWindow", |call| cosine_window(call, [25.0 / 46.0, 21.0 / 46.0, 0.0])),
    window("HammingWindow", |call| {
        cosine_window(call, [call.attr_or("alpha", 0.54)?, call.attr_or("beta", 0.46)?, 0.0])
    })
    .since(29),
    window("HannWindow", |call| cosine_window(call, [0.5, 0.5, 0.0])),
    Op::new("MelWeightMatrix", mel_weights)
        .shape(|site| ranked([site.size(1).map(|length| length / 2 + 1), site.size(0)]))
        .dtype(output_dtype),
    Op::new("STFT", short_time)
        .shape(|site| ranked([site.dims_of_rank(0, site.rank(0)?.max(1))?[0], None, None, Some(2)])),
];

const fn window(name: &'static str, adapter: Adapter) -> Op {
    Op::new(name, adapter).shape(|site| ranked([site.size(0)])).dtype(output_dtype)
}

fn output_dtype(site: &Site, _: usize) -> Inferred<DType> {
    site.attr_or("output_datatype", DType::F32)
}

fn size(input: &Tensor) -> Result<usize> {
    usize::try_from(input.item::<i64>()?).context("a size is negative")
}

fn cosine_window(call: &Call, [constant, first, second]: [f64; 3]) -> Result<Outputs> {
    let length = size(call.input(0)?)?;
    let period = length as f64 - if call.attr_or("periodic", true)? { 0.0 } else { 1.0 };
    let window = map_elements(&array::iota(DType::F64, &[length], 0)?, |index| {
        let angle = std::f64::consts::TAU * index / period;
        constant - first * angle.cos() + second * (2.0 * angle).cos()
    })?;
    one(window.cast(call.attr_or("output_datatype", DType::F32)?)?)
}

fn to_complex(input: &Tensor) -> Result<Tensor> {
    match input.shape().split_last() {
        Some((1, shape)) => input.reshaped(shape)?.cast(DType::C128),
        Some((2, _)) => array::bitcast(&input.cast(DType::F64)?, DType::C128),
        _ => bail!("the last axis of {} must hold one or two parts", input.summary()),
    }
}

fn spectrum(rows: &Tensor, length: usize, inverse: bool, one_sided: bool) -> Result<Tensor> {
    let whole = linalg::fft(rows, &[length], inverse)?;
    if one_sided { narrowed(&whole, whole.rank() - 1, 0, length / 2 + 1) } else { Ok(whole) }
}

fn transform(call: &Call, axis: i64) -> Result<Outputs> {
    let input = call.input(0)?;
    let axis = array::axis(axis, input.rank())?;
    let inverse = call.attr_or("inverse", false)?;
    let one_sided = call.attr_or("onesided", false)?;
    let given = call.optional_input(1).map(size).transpose()?;
    let count = input.shape()[axis];
    let result = if inverse && one_sided {
        let length = given.unwrap_or(2 * count.saturating_sub(1));
        array::expand_dims(&along(&to_complex(input)?, axis, |rows| linalg::irfft(rows, &[length]))?, -1)?
    } else {
        let result =
            along(&to_complex(input)?, axis, |rows| spectrum(rows, given.unwrap_or(count), inverse, one_sided))?;
        array::bitcast(&result, DType::F64)?
    };
    one(result.cast(input.dtype())?)
}

fn short_time(call: &mut Call) -> Result<Outputs> {
    let [input, step] = call.inputs()?;
    let signal = if input.rank() == 2 { input.cast(DType::C128)? } else { to_complex(input)? };
    let [batch, samples] = signal.dims()?;
    let step = size(step)?;
    let window = call.optional_input(2);
    let length = call.optional_input(3).map(size).transpose()?.or(window.map(Tensor::len)).unwrap_or(samples);
    ensure!(
        step > 0 && (1..=samples).contains(&length),
        "frames of {length}, {step} apart, do not suit {samples} samples"
    );
    let count = (samples - length) / step + 1;
    let frames = remapped(&signal, 1, alloc::element_count(&[count, length])?, |index| {
        (index / length * step + index % length) as i64
    })?;
    let mut frames = frames.reshaped(&[batch, count, length])?;
    if let Some(window) = window {
        frames = mul(&frames, &window.cast(DType::C128)?)?;
    }
    let result = spectrum(&frames, length, false, call.attr_or("onesided", true)?)?;
    one(array::bitcast(&result, DType::F64)?.cast(input.dtype())?)
}

fn mel_weights(call: &mut Call) -> Result<Outputs> {
    let [bands, length, rate, lowest, highest] = call.inputs()?;
    let bands = size(bands)?;
    let length = size(length)?;
    let rate: f64 = rate.item()?;
    let mels = |hertz: f64| 2595.0 * (1.0 + hertz / 700.0).log10();
    let lowest = mels(lowest.item()?);
    let step = (mels(highest.item()?) - lowest) / (bands as f64 + 2.0);
    let edge = |index: usize| {
        let hertz = 700.0 * (10f64.powf((lowest + index as f64 * step) / 2595.0) - 1.0);
        ((length as f64 + 1.0) * hertz / rate).floor()
    };
    let shape = [length / 2 + 1, bands];
    let weight = |index: usize| {
        let bin = (index / bands) as f64;
        let [low, peak, high] = [0, 1, 2].map(|offset| edge(index % bands + offset));
        match bin.total_cmp(&peak) {
            Ordering::Less => ((bin - low) / (peak - low)).max(0.0),
            Ordering::Equal => 1.0,
            Ordering::Greater => ((high - bin) / (high - peak)).max(0.0),
        }
    };
    let weights = alloc::collect((0..alloc::element_count(&shape)?).map(weight))?;
    one(Tensor::new(&shape, weights)?.cast(call.attr_or("output_datatype", DType::F32)?)?)
}

use std::cmp::Ordering;

use anyhow::{Context, Result, bail, ensure};
use tensorscope_core::tensor::{DType, Tensor, alloc};
use tensorscope_kernels::{array, linalg};

use super::arithmetic::{along, map_elements, mul, narrowed, remapped};
use super::slicing::same_rank;
use crate::runtime::shape::{Inferred, Site, ranked};
use crate::runtime::{Adapter, Call, Op, OpTable, Outputs, one};
