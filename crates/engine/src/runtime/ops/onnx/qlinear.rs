//! Operators on quantized integers. Each operand is followed by its scale and its zero point, unless a name says so.
//!
//! Those with a quantized result also take real numbers in the place of the integers, and then round nothing. A
//! comparison runs them so, to tell a wrong operation from a lossy one.

pub const OPS: OpTable = &[
    Op::new("ConvInteger", |call| one(convolution_sums(call, 1, [2, 3])?))
        .shape(convolution_shape::<1>)
        .dtype(|_, _| Ok(DType::I32))
        .view(|site| convolution_layer(site, 1, None))
        .scales(|index| index > 1),
    Op::new("MatMulInteger", |call| one(product_sums(call, call.input(0)?, call.optional_input(2), [1, 3])?))
        .shape(product_shape::<1>)
        .dtype(|_, _| Ok(DType::I32))
        .view(|site| product_layer(site, 1, None))
        .scales(|index| index > 1),
    Op::new("QLinearConv", convolution)
        .shape(convolution_shape::<3>)
        .dtype(like::<7>)
        .view(|site| convolution_layer(site, 3, Some(8)))
        .scales(|index| !matches!(index, 0 | 3 | 8)),
    Op::new("QLinearMatMul", product)
        .shape(product_shape::<3>)
        .dtype(like::<7>)
        .view(|site| product_layer(site, 3, None))
        .scales(|index| !matches!(index, 0 | 3)),
    Op::new("com.microsoft.DynamicQuantizeMatMul", dynamic_product)
        .shape(product_shape::<1>)
        .view(|site| product_layer(site, 1, Some(4)))
        .scales(|index| matches!(index, 2 | 3)),
    Op::new("com.microsoft.MatMulIntegerToFloat", product_to_float)
        .shape(product_shape::<1>)
        .dtype(like::<2>)
        .view(|site| product_layer(site, 1, Some(6)))
        .scales(|index| matches!(index, 2..=5)),
    Op::new("com.microsoft.QGemm", gemm)
        .shape(product_shape::<3>)
        .dtype(|site, _| if site.has_input(8) { like::<8>(site, 0) } else { Ok(DType::F32) })
        .view(|site| product_layer(site, 3, Some(6)))
        .scales(|index| !matches!(index, 0 | 3 | 6)),
    binary("com.microsoft.QLinearAdd", Binary::Add),
    unary("com.microsoft.QLinearAveragePool", |call| pooled(call, |input| average_pool(call.node, input)))
        .role(Role::Pool(Pooling::Average))
        .shape(|site| if_channels_first(site).and_then(pool_shape)),
    Op::new("com.microsoft.QLinearConcat", concat)
        .shape(|site| joined_shape(site, (2..site.input_count()).step_by(3)))
        .dtype(like::<2>)
        .scales(|index| index % 3 != 2),
    unary("com.microsoft.QLinearGlobalAveragePool", |call| pooled(call, |input| global_pool(input, Reduction::Mean)))
        .role(Role::Reduce(Some(Reduction::Mean), None))
        .view(|site| global_role(if_channels_first(site)?, Some(Reduction::Mean)))
        .shape(|site| if_channels_first(site).and_then(global_shape)),
    unary("com.microsoft.QLinearLeakyRelu", |call| mapped(call, Unary::LeakyRelu(call.attr_or("alpha", 0.01)?)))
        .role(OTHER)
        .view(leaky_relu),
    binary("com.microsoft.QLinearMul", Binary::Mul),
    unary("com.microsoft.QLinearSigmoid", |call| mapped(call, Unary::Sigmoid)).role(Role::unary(Unary::Sigmoid)),
    unary("com.microsoft.QLinearSoftmax", quantized_softmax).role(Role::Softmax { log: false }),
    Op::new("com.microsoft.QLinearWhere", select)
        .dtype(like::<1>)
        .scales(|index| !matches!(index, 0 | 1 | 4))
        .shape(|site| ranked(shape::broadcast(site.dims(0)?, &shape::broadcast(site.dims(1)?, site.dims(4)?)?)?)),
];

const fn unary(name: &'static str, adapter: Adapter) -> Op {
    Op::new(name, adapter).shape(unchanged).scales(|index| index > 0)
}

const fn binary(name: &'static str, function: Binary) -> Op {
    Op::new(name, combined)
        .role(Role::binary(function))
        .shape(|site| ranked(shape::broadcast(site.dims(0)?, site.dims(3)?)?))
        .scales(|index| !matches!(index, 0 | 3))
}

fn if_channels_first<'s, 'a>(site: &'s Site<'a>) -> Inferred<&'s Site<'a>> {
    if site.attr_or("channels_last", false)? { known(None) } else { Ok(site) }
}

/// The operand at `index`, which holds one element, as a scalar.
fn scalar_at(call: &Call, index: usize) -> Result<Option<Tensor>> {
    call.optional_input(index).map(|given| given.reshaped(&[])).transpose()
}

fn real_at(call: &Call, index: usize) -> Result<Tensor> {
    if call.input(index)?.dtype().is_float() {
        return Ok(call.input(index)?.clone());
    }
    real(call.input(index)?, &call.input(index + 1)?.reshaped(&[])?, scalar_at(call, index + 2)?.as_ref())
}

/// `values`, quantized by the scale at `index` and the zero point after it.
fn quantized(call: &Call, values: &Tensor, index: usize, dtype: DType) -> Result<Outputs> {
    if dtype.is_float() {
        return one(values.clone());
    }
    let steps = div(values, &call.input(index)?.reshaped(&[])?)?;
    one(round_to_integers(&steps, scalar_at(call, index + 1)?.as_ref(), dtype)?)
}

fn mapped(call: &Call, function: Unary) -> Result<Outputs> {
    quantized(call, &math::unary(function, &real_at(call, 0)?)?, 3, call.input(0)?.dtype())
}

fn combined(call: &mut Call) -> Result<Outputs> {
    let Some(Role::Elementwise(Function::Binary(function))) = call.op.role else {
        bail!("the operator names no function")
    };
    quantized(call, &math::binary(function, &real_at(call, 0)?, &real_at(call, 3)?)?, 6, call.input(0)?.dtype())
}

fn pooled(call: &Call, pool: impl FnOnce(&Tensor) -> Result<Tensor>) -> Result<Outputs> {
    let input = real_at(call, 0)?;
    let result = if call.attr_or("channels_last", false)? {
        channels_last(&pool(&channels_first(&input)?)?)?
    } else {
        pool(&input)?
    };
    quantized(call, &result, 3, call.input(0)?.dtype())
}

fn quantized_softmax(call: &mut Call) -> Result<Outputs> {
    let input = real_at(call, 0)?;
    let axis = axis_attr(call.node, -1, input.rank())?;
    let result = if call.attr::<i64>("opset")? < 13 {
        flattened_from(&input, axis, softmax)?
    } else {
        along(&input, axis, softmax)?
    };
    quantized(call, &result, 3, call.input(0)?.dtype())
}

fn concat(call: &mut Call) -> Result<Outputs> {
    let first = call.input(2)?;
    let parts = (2..call.input_count()).step_by(3).map(|index| real_at(call, index)).collect::<Result<Vec<_>>>()?;
    let joined = array::concat(&parts.iter().collect::<Vec<_>>(), axis_attr(call.node, 1, first.rank())?)?;
    quantized(call, &joined, 0, first.dtype())
}

fn select(call: &mut Call) -> Result<Outputs> {
    quantized(call, &array::select(call.input(0)?, &real_at(call, 1)?, &real_at(call, 4)?)?, 7, call.input(1)?.dtype())
}

fn zero_points(given: Option<&Tensor>) -> Result<Vec<i32>> {
    given.map_or(Ok(vec![0]), |given| Ok(given.values()?.into_owned()))
}

/// `zeros` are the positions of the input's and the weights' zero points.
fn convolution_sums(call: &mut Call, weights: usize, zeros: [usize; 2]) -> Result<Tensor> {
    let input = call.input(0)?;
    let steps = convolution_steps(call.node, input, call.input(weights)?)?;
    let filter = call.prepared(&[weights, zeros[1]], |call| {
        Filter::channels_first(call.input(weights)?)?.with_zero_points(zero_points(call.optional_input(zeros[1]))?)
    })?;
    let zero_point = zero_points(scalar_at(call, zeros[0])?.as_ref())?;
    channels_first(&filter.integer_sums(&channels_last(input)?, &zero_point, Operation::Convolution(&steps))?)
}

/// Parameters of a product's left operand: one for all, or one for each row.
fn by_row(given: &Tensor) -> Result<Tensor> {
    match given.shape() {
        [1] => given.reshaped(&[]),
        &[rows] => given.reshaped(&[rows, 1]),
        _ => Ok(given.clone()),
    }
}

/// The exact products of `a` and the weights. The positions are those of the weights and of their zero points.
pub fn product_sums(
    call: &mut Call,
    a: &Tensor,
    a_zero_point: Option<&Tensor>,
    [weights, zeros]: [usize; 2],
) -> Result<Tensor> {
    let a = oriented(call.node, "A", a)?;
    let b = call.input(weights)?;
    let b_zero_point = call.optional_input(zeros);
    ensure!(a.dtype().is_integer() && b.dtype().is_integer(), "expected integers, got {} and {}", a.dtype(), b.dtype());
    if b.rank() == 2 && a.rank() > 1 && a_zero_point.is_none_or(|given| given.len() == 1) {
        let filter = call.prepared(&[weights, zeros], |call| {
            Filter::new(b, weights_layout(call.node)?)?.with_zero_points(zero_points(b_zero_point)?)
        })?;
        return filter.integer_sums(&a, &zero_points(a_zero_point)?, Operation::FullyConnected);
    }
    let centered = |stored: &Tensor, zero_point: Option<Tensor>| match zero_point {
        Some(zero_point) => sub(&stored.cast(DType::I32)?, &zero_point.cast(DType::I32)?),
        None => stored.cast(DType::I32),
    };
    let a = centered(&a, a_zero_point.map(by_row).transpose()?)?;
    let b = centered(&oriented(call.node, "B", b)?, b_zero_point.cloned())?;
    as_matrices(&a, &b, |a, b| nn::matmul(a, b, false, false))
}

/// What one step of a product's sums is worth.
fn product_scale(a_scale: &Tensor, b_scale: &Tensor) -> Result<Tensor> {
    let b_scale = if b_scale.len() == 1 { &b_scale.reshaped(&[])? } else { b_scale };
    mul(&by_row(a_scale)?.cast(DType::F32)?, &b_scale.cast(DType::F32)?)
}

/// From sums of `scale` to the result whose scale is at `index`. The factor is rounded first, as the runtimes do.
fn requantized(call: &Call, sums: &Tensor, scale: &Tensor, index: usize) -> Result<Outputs> {
    let factor = div(scale, &by_row(call.input(index)?)?.cast(DType::F32)?)?;
    let zero_point = by_row(call.input(index + 1)?)?;
    one(round_to_integers(&real(sums, &factor, None)?, Some(&zero_point), zero_point.dtype())?)
}

/// A bias has no scale of its own, but counts steps of the sums.
fn real_bias(bias: Option<&Tensor>, scale: &Tensor) -> Result<Option<Tensor>> {
    bias.map(|bias| if bias.dtype().is_float() { Ok(bias.clone()) } else { real(bias, scale, None) }).transpose()
}

fn convolution_of_reals(call: &Call) -> Result<Tensor> {
    let input = call.input(0)?;
    let steps = convolution_steps(call.node, input, call.input(3)?)?;
    let bias = real_bias(call.optional_input(8), &product_scale(call.input(1)?, call.input(4)?)?)?;
    let epilogue = Epilogue { bias: bias.as_ref(), ..Epilogue::NONE };
    let filter = Filter::channels_first(call.input(3)?)?;
    channels_first(&filter.apply(&channels_last(input)?, Operation::Convolution(&steps), &epilogue)?)
}

fn product_of_reals(call: &Call) -> Result<Tensor> {
    let a = oriented(call.node, "A", call.input(0)?)?;
    let b = oriented(call.node, "B", call.input(3)?)?;
    as_matrices(&a, &b, |a, b| nn::matmul(a, b, false, false))
}

fn takes_reals(call: &Call) -> Result<bool> {
    Ok(call.input(0)?.dtype().is_float() && call.input(3)?.dtype().is_float())
}

fn convolution(call: &mut Call) -> Result<Outputs> {
    if takes_reals(call)? {
        return one(convolution_of_reals(call)?);
    }
    let sums = convolution_sums(call, 3, [2, 5])?;
    let rank = sums.rank();
    let bias = call.optional_input(8).map(|bias| on_axis(bias, 1, rank)).transpose()?;
    let scale = product_scale(&call.input(1)?.reshaped(&[])?, &on_axis(call.input(4)?, 1, rank)?)?;
    requantized(call, &biased(sums, bias.as_ref())?, &scale, 6)
}

fn product(call: &mut Call) -> Result<Outputs> {
    if takes_reals(call)? {
        return one(product_of_reals(call)?);
    }
    let sums = product_sums(call, call.input(0)?, call.optional_input(2), [3, 5])?;
    requantized(call, &sums, &product_scale(call.input(1)?, call.input(4)?)?, 6)
}

fn gemm(call: &mut Call) -> Result<Outputs> {
    if takes_reals(call)? {
        let bias = real_bias(call.optional_input(6), &product_scale(call.input(1)?, call.input(4)?)?)?;
        return one(scaled(&biased(product_of_reals(call)?, bias.as_ref())?, call.attr_or("alpha", 1.0)?)?);
    }
    let sums = biased(product_sums(call, call.input(0)?, call.optional_input(2), [3, 5])?, call.optional_input(6))?;
    let scale = product_scale(&scaled(call.input(1)?, call.attr_or("alpha", 1.0)?)?, call.input(4)?)?;
    if call.optional_input(7).is_some() { requantized(call, &sums, &scale, 7) } else { one(real(&sums, &scale, None)?) }
}

pub fn real_product(sums: &Tensor, a_scale: &Tensor, b_scale: &Tensor, bias: Option<&Tensor>) -> Result<Tensor> {
    biased(real(sums, &product_scale(a_scale, b_scale)?, None)?, bias)?.cast(a_scale.dtype())
}

fn product_to_float(call: &mut Call) -> Result<Outputs> {
    let sums = product_sums(call, call.input(0)?, call.optional_input(4), [1, 5])?;
    one(real_product(&sums, call.input(2)?, call.input(3)?, call.optional_input(6))?)
}

fn dynamic_product(call: &mut Call) -> Result<Outputs> {
    let [bytes, scale, zero_point] = quantize_dynamically(call.input(0)?)?;
    let sums = product_sums(call, &bytes, Some(&zero_point), [1, 3])?;
    one(real_product(&sums, &scale, call.input(2)?, call.optional_input(4))?)
}

use anyhow::{Result, bail, ensure};
use tensorscope_core::tensor::{DType, Tensor};
use tensorscope_kernels::array;
use tensorscope_kernels::math::{self, Binary, Reduction, Unary};
use tensorscope_kernels::nn::{self, Epilogue, Filter, Operation, Pooling};

use super::activation::leaky_relu;
use super::arithmetic::{along, biased, div, mul, on_axis, scaled, sub};
use super::convolution::{convolution_layer, convolution_shape, convolution_steps};
use super::elementwise::OTHER;
use super::layout::joined_shape;
use super::matmul::{as_matrices, oriented, product_layer, product_shape, weights_layout};
use super::normalization::{flattened_from, softmax};
use super::operands::{axis_attr, like};
use super::pooling::{average_pool, global_pool, global_role, global_shape, pool_shape};
use super::quantize::{quantize_dynamically, real, round_to_integers};
use super::window::{channels_first, channels_last};
use crate::runtime::role::Function;
use crate::runtime::shape::{self, Inferred, Site, known, ranked, unchanged};
use crate::runtime::{Adapter, Call, Op, OpTable, Outputs, Role, one};
