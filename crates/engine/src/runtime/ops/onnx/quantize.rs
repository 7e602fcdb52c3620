//! Between real numbers and quantized ones, whose scale and zero point are operands.

pub const OPS: OpTable = &[
    dequantize_linear("DequantizeLinear"),
    Op::new("DynamicQuantizeLinear", |call| many(quantize_dynamically(call.input(0)?)?))
        .role(Role::DynamicQuantize)
        .shape(|site| Ok([site.shape(0)?.clone(), Shape::fixed(&[]), Shape::fixed(&[])].into_iter().collect()))
        .dtype(|_, index| Ok(if index == 1 { DType::F32 } else { DType::U8 })),
    quantize_linear("QuantizeLinear"),
    dequantize_linear("com.microsoft.DequantizeLinear"),
    Op::new("com.microsoft.GatherBlockQuantized", gather_blocks)
        .role(GATHER)
        .scales(|index| index > 1)
        .dtype(like::<2>),
    Op::new("com.microsoft.MatMulBnb4", coded_product).shape(block_product_shape).scales(|index| index == 2),
    Op::new("com.microsoft.MatMulNBits", block_product)
        .shape(block_product_shape)
        .scales(|index| matches!(index, 2..=4)),
    quantize_linear("com.microsoft.QuantizeLinear"),
];

const fn quantize_linear(name: &'static str) -> Op {
    Op::new(name, quantize).role(Role::Quantize).scales(|index| index > 0).dtype(|site, _| {
        if site.has_input(2) {
            like::<2>(site, 0)
        } else {
            Ok(dtype_attr(site.node, "output_dtype")?.unwrap_or(DType::U8))
        }
    })
}

const fn dequantize_linear(name: &'static str) -> Op {
    Op::new(name, dequantize)
        .role(Role::Dequantize)
        .scales(|index| index > 0)
        .dtype(|site, _| dtype_attr(site.node, "output_dtype")?.map_or_else(|| like::<1>(site, 0), Ok))
}

/// The nearest integers of `dtype`, with halves going to the even one.
pub fn round_to_integers(steps: &Tensor, zero_point: Option<&Tensor>, dtype: DType) -> Result<Tensor> {
    biased(math::unary(Unary::RoundEven, steps)?, zero_point)?.cast(dtype)
}

/// As `f32`. The scale and the zero point broadcast.
pub fn real(stored: &Tensor, scale: &Tensor, zero_point: Option<&Tensor>) -> Result<Tensor> {
    let mut steps = stored.cast(DType::F32)?;
    if let Some(zero_point) = zero_point {
        steps = sub(&steps, &zero_point.cast(DType::F32)?)?;
    }
    mul(&steps, &scale.cast(DType::F32)?)
}

/// Gives each of `length` positions along `axis` the parameter of its block.
fn unblocked(parameters: &Tensor, axis: usize, length: usize, block: usize) -> Result<Tensor> {
    ensure!(block > 0, "the block size is 0");
    let blocks = length.div_ceil(block);
    ensure!(
        parameters.shape().get(axis) == Some(&blocks),
        "{} does not suit {blocks} blocks along axis {axis}",
        parameters.summary()
    );
    remapped(parameters, axis, length, |index| (index / block) as i64)
}

/// The scales or zero points at `index`, shaped to broadcast to the first input.
fn parameters(call: &Call, index: usize) -> Result<Option<Tensor>> {
    let input = call.input(0)?;
    let Some(given) = call.optional_input(index) else { return Ok(None) };
    if given.len() == 1 {
        return given.reshaped(&[]).map(Some);
    }
    let axis = axis_attr(call.node, 1, input.rank())?;
    let length = input.shape()[axis];
    match call.attr_or("block_size", 0)? {
        0 if given.shape() == [length] => on_axis(given, axis, input.rank()).map(Some),
        0 => bail!("{} does not suit axis {axis} of {}", given.summary(), input.summary()),
        block => array::broadcast_to(&unblocked(given, axis, length, block)?, input.shape()).map(Some),
    }
}

fn quantize(call: &mut Call) -> Result<Outputs> {
    let scale = parameters(call, 1)?.context("the scale is missing")?;
    let zero_point = parameters(call, 2)?;
    let dtype = zero_point.as_ref().map(Tensor::dtype).or(dtype_attr(call.node, "output_dtype")?).unwrap_or(DType::U8);
    let precision = dtype_attr(call.node, "precision")?.unwrap_or(DType::F32);
    let steps = widened(&div(&call.input(0)?.cast(precision)?, &scale.cast(precision)?)?)?;
    if dtype.is_float() {
        return one(convert(call, &biased(steps, zero_point.as_ref())?, dtype)?);
    }
    one(round_to_integers(&steps, zero_point.as_ref(), dtype)?)
}

fn dequantize(call: &mut Call) -> Result<Outputs> {
    let scale = parameters(call, 1)?.context("the scale is missing")?;
    let dtype = dtype_attr(call.node, "output_dtype")?.unwrap_or(scale.dtype());
    one(real(call.input(0)?, &scale, parameters(call, 2)?.as_ref())?.cast(dtype)?)
}

/// The bytes, their scale and their zero point.
pub fn quantize_dynamically(input: &Tensor) -> Result<[Tensor; 3]> {
    let input = input.cast(DType::F32)?;
    let flat = input.reshaped(&[input.len()])?;
    let least = math::reduce(Reduction::Min, &flat, &[0], false)?.item::<f32>()?.min(0.0);
    let greatest = math::reduce(Reduction::Max, &flat, &[0], false)?.item::<f32>()?.max(0.0);
    let scale = if least == greatest { 1.0 } else { (greatest - least) / 255.0 };
    let zero_point = Tensor::scalar((-least / scale).round_ties_even() as u8);
    let scale = Tensor::scalar(scale);
    Ok([round_to_integers(&div(&input, &scale)?, Some(&zero_point), DType::U8)?, scale, zero_point])
}

/// The first `count` integers of `bits` bits in each of the `rows` equal parts of `bytes`.
fn unpacked(bytes: &Tensor, bits: usize, rows: usize, count: usize) -> Result<Tensor> {
    ensure!(bytes.dtype() == DType::U8 && rows > 0, "expected rows of bytes, got {}", bytes.summary());
    let shape = |per_byte: usize| [rows, bytes.len() / rows * per_byte];
    let all = match bits {
        2 => Tensor::from_packed(DType::U2, &shape(4), bytes.bytes()?.clone())?,
        4 => Tensor::from_packed(DType::U4, &shape(2), bytes.bytes()?.clone())?,
        8 => bytes.reshaped(&shape(1))?,
        _ => bail!("integers of {bits} bits are not supported"),
    };
    narrowed(&all, 1, 0, count)
}

/// The real values of `rows` rows of `length` packed integers, with a scale and a zero point for each block of a row.
fn real_rows(
    call: &Call,
    [packed, scales]: [&Tensor; 2],
    zero_points: Option<&Tensor>,
    [rows, length]: [usize; 2],
    block: usize,
) -> Result<Tensor> {
    ensure!(block > 0, "the block size is 0");
    let bits = call.attr_or("bits", 4)?;
    let blocks = length.div_ceil(block);
    let steps = unpacked(packed, bits, rows, length)?;
    let zero_points = match zero_points {
        Some(given) if given.dtype().is_float() => unblocked(&given.reshaped(&[rows, blocks])?, 1, length, block)?,
        Some(given) => unblocked(&unpacked(given, bits, rows, blocks)?, 1, length, block)?,
        None => Tensor::scalar(1i32 << (bits - 1)),
    };
    real(&steps, &unblocked(&scales.reshaped(&[rows, blocks])?, 1, length, block)?, Some(&zero_points))
}

/// The weights are made real for each run and not kept, since they would take eight times their memory.
fn block_product(call: &mut Call) -> Result<Outputs> {
    let [input, packed, scales] = call.inputs()?;
    ensure!(call.optional_input(4).is_none(), "blocks in another order than the weights' are not supported");
    ensure!(!call.attr_or("weight_prepacked", false)?, "weights that are packed for a device are not supported");
    let shape = [call.attr("N")?, call.attr("K")?];
    let weights = real_rows(call, [packed, scales], call.optional_input(3), shape, call.attr("block_size")?)?;
    let epilogue = Epilogue { bias: call.optional_input(5), ..Epilogue::NONE };
    one(Filter::new(&weights, Layout::OutputsFirst)?.apply(input, Operation::FullyConnected, &epilogue)?)
}

fn block_product_shape(site: &Site) -> Inferred {
    single(shape::with_last(site.dims(0)?, &[Some(site.attr("N")?)])?)
}

fn gather_blocks(call: &mut Call) -> Result<Outputs> {
    let [table, indices, scales] = call.inputs()?;
    let [rows, width] = table.dims()?;
    let axes = array::axes(&[call.attr_or("gather_axis", 0)?, call.attr_or("quantize_axis", 1)?], 2)?;
    ensure!(axes == [0, 1], "only whole rows of blocks can be gathered");
    let chosen = from_start(&indices.reshaped(&[indices.len()])?, &[rows])?;
    let pick = |tensor: &Tensor| gather_rows(tensor, &chosen);
    let zero_points = call.optional_input(3).map(pick).transpose()?;
    let block = call.attr_or("block_size", 128)?;
    let values = if table.dtype() == DType::U8 {
        let length = width * 8 / call.attr_or("bits", 4usize)?.max(1);
        real_rows(call, [&pick(table)?, &pick(scales)?], zero_points.as_ref(), [chosen.len(), length], block)?
    } else {
        let zero_points = zero_points.map(|given| unblocked(&given, 1, width, block)).transpose()?;
        real(&pick(table)?, &unblocked(&pick(scales)?, 1, width, block)?, zero_points.as_ref())?
    };
    one(values.reshaped(&[indices.shape(), &values.shape()[1..]].concat())?.cast(scales.dtype())?)
}

/// What the sixteen codes of bitsandbytes stand for: as a small float, and as quantiles of a normal distribution.
const CODES: [[f32; 16]; 2] = [
    [
        0.0,
        1.0 / 192.0,
        2.0 / 3.0,
        1.0,
        1.0 / 3.0,
        0.5,
        1.0 / 6.0,
        0.25,
        -0.0,
        -1.0 / 192.0,
        -2.0 / 3.0,
        -1.0,
        -1.0 / 3.0,
        -0.5,
        -1.0 / 6.0,
        -0.25,
    ],
    [
        -1.0,
        -0.6961928,
        -0.52507305,
        -0.3949175,
        -0.28444138,
        -0.18477343,
        -0.091050036,
        0.0,
        0.0795803,
        0.1609302,
        0.2461123,
        0.33791524,
        0.44070983,
        0.562617,
        0.72295684,
        1.0,
    ],
];

fn coded_product(call: &mut Call) -> Result<Outputs> {
    let [input, packed, peaks] = call.inputs()?;
    ensure!(call.attr_or("transB", true)?, "weights that are not transposed are not supported");
    let table = CODES.get(call.attr::<usize>("quant_type")?).context("the kind of codes is unknown")?;
    let shape = [call.attr("N")?, call.attr("K")?];
    let count = alloc::element_count(&shape)?;
    let bytes = packed.elements::<u8>()?;
    ensure!(bytes.len() == count.div_ceil(2), "{} does not hold {count} codes", packed.summary());
    // The first of two codes is the high half of its byte.
    let values =
        alloc::collect((0..count).map(|index| table[usize::from(bytes[index / 2] >> (4 - index % 2 * 4) & 15)]))?;
    let weights = real(&Tensor::vector(values), &unblocked(peaks, 0, count, call.attr("block_size")?)?, None)?;
    one(Filter::new(&weights.reshaped(&shape)?, Layout::OutputsFirst)?.apply(
        input,
        Operation::FullyConnected,
        &Epilogue::NONE,
    )?)
}

use anyhow::{Context, Result, bail, ensure};
use tensorscope_core::tensor::{DType, Shape, Tensor, alloc};
use tensorscope_kernels::array;
use tensorscope_kernels::math::{self, Reduction, Unary};
use tensorscope_kernels::nn::{Epilogue, Filter, Layout, Operation};

use super::arithmetic::{biased, div, mul, narrowed, on_axis, remapped, sub, widened};
use super::cast::convert;
use super::indexing::{GATHER, from_start, gather_rows};
use super::operands::{axis_attr, dtype_attr, like, many};
use crate::runtime::shape::{self, Inferred, Site, single};
use crate::runtime::{Call, Op, OpTable, Outputs, Role, one};
