//! The eight-bit operators of TensorFlow 1, each of whose tensors comes with a minimum and a maximum.

use anyhow::{Result, ensure};
use smallvec::smallvec;

use super::layout::{Format, check_windows};
use super::pooling::pool;
use super::quantize::{Channels, Range, levels};
use crate::runtime::ops::tf::operands::required_dtype;
use crate::runtime::ops::tf::shapes::{convolution_shape, mat_mul_shape, pool_shape};
use crate::runtime::role::Function;
use crate::runtime::shape::{Inferred, Site, known, scalars, single, unchanged};
use crate::runtime::{Call, Op, OpTable, Outputs, Role};
use tensorscope_core::tensor::{DType, Tensor};
use tensorscope_kernels::array;
use tensorscope_kernels::math::{self, Binary};
use tensorscope_kernels::nn::{self, Filter, Layout, Operation, Pooling};

pub const OPS: OpTable = &[
    Op::new("QuantizedMatMul", matmul).shape(mat_mul_shape),
    Op::new("QuantizedConv2D", convolve).shape(|site| convolution_shape(site, 4, false)),
    Op::new("QuantizedMul", multiply),
    Op::new("QuantizedBiasAdd", add_bias).shape(unchanged).role(Role::Elementwise(Function::BiasAdd)),
    Op::new("QuantizedConcat", concat),
    Op::new("QuantizedRelu", |call| rectify(call, None)).shape(unchanged),
    Op::new("QuantizedRelu6", |call| rectify(call, Some(6.0))).shape(unchanged),
    Op::new("QuantizedMaxPool", |call| with_range(pool(call, 4, Pooling::Max, call.input(0)?)?, range(call, 0, 1)?))
        .shape(pooled_shape),
    Op::new("QuantizedAvgPool", average_pool).shape(pooled_shape),
    Op::new("QuantizedReshape", |call| {
        with_range(array::reshape(call.input(0)?, &call.input(1)?.integers()?)?, range(call, 0, 2)?)
    }),
    Op::new("RequantizationRange", |call| Ok(used_range(call)?.into_iter().map(Tensor::scalar).collect()))
        .shape(scalars),
    Op::new("Requantize", |call| requantize(call, [call.input(3)?.item()?, call.input(4)?.item()?])).shape(unchanged),
    Op::new("QuantizeDownAndShrinkRange", |call| requantize(call, used_range(call)?)).shape(unchanged),
];

/// The range of the input at `index`, whose minimum and maximum are the inputs from `bounds`.
fn range(call: &Call, index: usize, bounds: usize) -> Result<Range> {
    let levels = levels(call.input(index)?.dtype())?;
    Ok(Range { least: call.input(bounds)?.item()?, greatest: call.input(bounds + 1)?.item()?, levels })
}

fn with_range(stored: Tensor, range: Range) -> Result<Outputs> {
    Ok(smallvec![stored, Tensor::scalar(range.least), Tensor::scalar(range.greatest)])
}

/// The stored value for a real one, which may lie beyond the type's levels.
fn unclamped(range: &Range, real: f64) -> i32 {
    let [lowest, highest] = range.levels;
    let steps = highest - lowest + 1.0;
    let width = f64::from(range.greatest - range.least);
    let scale = if width == 0.0 { 0.0 } else { steps / (width * (steps / (steps - 1.0))) };
    ((real * scale).round() - (f64::from(range.least) * scale).round() + lowest) as i32
}

/// The zero points of a product's two factors, and the range of its 32-bit result.
fn factors(call: &Call) -> Result<([i32; 2], Range)> {
    let left = range(call, 0, 2)?;
    let right = range(call, 1, 4)?;
    ensure!(call.output_dtype(0).map_or(true, |dtype| dtype == DType::I32), "only a qint32 result is supported");
    let step = left.step() * right.step();
    let levels = levels(DType::I32)?;
    let product = Range { least: step * levels[0] as f32, greatest: step * levels[1] as f32, levels };
    Ok(([unclamped(&left, 0.0), unclamped(&right, 0.0)], product))
}

fn sum_products(call: &mut Call, input: &Tensor, layout: Layout, operation: Operation) -> Result<Outputs> {
    let ([input_zero, weight_zero], range) = factors(call)?;
    let filter =
        call.prepared(&[1, 4, 5], |call| Filter::new(call.input(1)?, layout)?.with_zero_points(vec![weight_zero]))?;
    with_range(filter.integer_sums(input, &[input_zero], operation)?.cast(DType::I32)?, range)
}

fn matmul(call: &mut Call) -> Result<Outputs> {
    let input = call.input(0)?;
    input.dims::<2>()?;
    let input = if call.attr_or("transpose_a", false)? { nn::transpose_matrices(input)? } else { input.clone() };
    let layout = if call.attr_or("transpose_b", false)? { Layout::OutputsFirst } else { Layout::OutputsLast };
    sum_products(call, &input, layout, Operation::FullyConnected)
}

fn convolve(call: &mut Call) -> Result<Outputs> {
    let [input, filter] = call.inputs()?;
    let steps = Format::of(call, 4)?.steps(call)?;
    check_windows(input, filter.shape(), &steps)?;
    sum_products(call, input, Layout::OutputsLast, Operation::Convolution(&steps))
}

fn multiply(call: &mut Call) -> Result<Outputs> {
    let (zero_points, range) = factors(call)?;
    let centered = |index: usize| {
        math::binary(Binary::Sub, &call.input(index)?.cast(DType::I32)?, &Tensor::scalar(zero_points[index]))
    };
    with_range(math::binary(Binary::Mul, &centered(0)?, &centered(1)?)?, range)
}

fn converted(stored: &Tensor, from: Range, to: Range, dtype: DType) -> Result<Tensor> {
    Channels::new(stored, None)?.map(stored, &|_, value: f32| to.stored(from.real(value)))?.cast(dtype)
}

fn add_bias(call: &mut Call) -> Result<Outputs> {
    /// Leaves the sum 14 of its 31 bits, and the rest as headroom.
    const HEADROOM: f32 = (1 << 17) as f32;
    let [input, bias] = call.inputs()?;
    let input_range = range(call, 0, 2)?;
    let bias_range = range(call, 1, 4)?;
    let greatest =
        input_range.greatest.max(-input_range.least).max(bias_range.greatest).max(-bias_range.least) * HEADROOM;
    let total = Range { least: -greatest, greatest, levels: levels(DType::I32)? };
    let input = converted(input, input_range, total, DType::I32)?;
    let bias = converted(bias, bias_range, total, DType::I32)?;
    // Zero lies on a tie in this range, so it is stored as 0 or as -1.
    let bias = math::binary(Binary::Add, &bias, &Tensor::scalar(unclamped(&total, 0.0)))?;
    with_range(super::normalization::add_bias(&input, &bias, Format::of(call, input.rank())?)?, total)
}

fn concat(call: &mut Call) -> Result<Outputs> {
    let count = call.input_count() / 3;
    let first = call.input(1)?;
    let levels = levels(first.dtype())?;
    let mut ranges = Vec::new();
    for index in 1..=count {
        let least = call.input(index + count)?.item()?;
        ranges.push(Range { least, greatest: call.input(index + 2 * count)?.item()?, levels });
    }
    let least = ranges.iter().fold(0.0, |least, range| range.least.min(least));
    let greatest = ranges.iter().fold(f32::MIN, |greatest, range| range.greatest.max(greatest));
    let reach = greatest.abs().max(-least);
    // A signed type gets a range that is symmetric about zero.
    let total = if levels[0] < 0.0 {
        Range { least: -reach, greatest: reach, levels }
    } else {
        Range { least, greatest, levels }
    };
    let mut parts = Vec::new();
    for (range, part) in ranges.into_iter().zip(call.inputs_from(1)?) {
        parts.push(if range == total { part.clone() } else { converted(part, range, total, first.dtype())? });
    }
    let axis = array::axis(call.input(0)?.item()?, first.rank())?;
    with_range(array::concat(&parts.iter().collect::<Vec<_>>(), axis)?, total)
}

fn rectify(call: &mut Call, cap: Option<f64>) -> Result<Outputs> {
    let input = call.input(0)?;
    let range = range(call, 0, 1)?;
    let least = Tensor::scalar(f64::from(unclamped(&range, 0.0))).cast(input.dtype())?;
    let greatest = Tensor::scalar(cap.map_or(f64::MAX, |cap| unclamped(&range, cap).into())).cast(input.dtype())?;
    with_range(math::clamp(input, &least, &greatest)?, range)
}

/// Rounds towards zero.
fn average_pool(call: &mut Call) -> Result<Outputs> {
    let input = call.input(0)?;
    with_range(pool(call, 4, Pooling::Average, &input.cast(DType::F64)?)?.cast(input.dtype())?, range(call, 0, 1)?)
}

/// The real values that the input spans, zero included at the low end.
fn used_range(call: &Call) -> Result<[f32; 2]> {
    let input = call.input(0)?;
    let range = range(call, 0, 1)?;
    ensure!(!input.is_empty(), "an empty tensor has no range");
    let step = f64::from(range.greatest - range.least) / (range.levels[1] - range.levels[0]);
    let origin = if step == 0.0 { range.least } else { (range.least / step as f32).round() * step as f32 };
    let real = |stored: f64| (f64::from(origin) + (stored - range.levels[0]) * step) as f32;
    let [least, greatest] = Channels::new(input, None)?.extremes(input)?[0].map(real);
    Ok([least.min(0.0), greatest])
}

/// From 32 bits to 8, in fixed point with 16 bits of fraction.
fn requantize(call: &Call, [least, greatest]: [f32; 2]) -> Result<Outputs> {
    const ONE: f64 = 65536.0;
    let input = call.input(0)?;
    let from = range(call, 0, 1)?;
    ensure!(
        (input.dtype(), required_dtype(call, "out_type")?) == (DType::I32, DType::U8),
        "only qint32 to quint8 is supported"
    );
    ensure!(
        least <= 0.0 && least <= greatest,
        "the range from {least} to {greatest} must be in order and begin at or below zero"
    );
    let width = f64::from(greatest - least);
    let fixed = |value: f64| if width == 0.0 { 0 } else { i128::from(value as i64) };
    let scale = fixed(255.0 * ONE * f64::from(from.greatest - from.least) / width);
    let middle = (from.least + from.greatest) / 2.0 * (255.0 / width) as f32;
    let offset = fixed(f64::from(middle) * ONE) - fixed(ONE * f64::from(least) * 255.0 / width) + (1 << 15);
    let convert = |_, value: i32| ((i128::from(value) * scale / (1 << 32) + offset) >> 16).clamp(0, 255) as i32;
    with_range(Channels::new(input, None)?.map(input, &convert)?.cast(DType::U8)?, Range { least, greatest, ..from })
}

fn pooled_shape(site: &Site) -> Inferred {
    single(known(pool_shape(site, site.attr("ksize")?, site.attr("strides")?)?.into_iter().next())?)
}
