//! Elementwise functions of one tensor, and normalizations along the last axis.

use anyhow::{Result, ensure};

use super::backend::{choose, fits_xnnpack, scale_ratio};
use super::operands::{activation, affines, float_input, input_affine, is_quantized};
use crate::runtime::role::Function;
use crate::runtime::{Call, Op, OpTable, Outputs, Role, one};
use tensorscope_core::tensor::DType;
use tensorscope_kernels::math::{self, Unary};
use tensorscope_kernels::nn;
use tensorscope_kernels::quantized::{self, Affine, Backend, Softmax, Table, activation as tables};
use tensorscope_kernels::recurrent::Activation;

pub const OPS: OpTable = &[
    Op::new("ABS", |call| apply(call, Unary::Abs, &tables::abs)).role(Role::unary(Unary::Abs)),
    Op::new("CEIL", |call| rounded(call, Unary::Ceil, f32::ceil)).role(Role::unary(Unary::Ceil)),
    Op::new("COMPLEX_ABS", |call| plain(call, Unary::Abs)).role(Role::unary(Unary::Abs)),
    Op::new("COS", |call| curve(call, Unary::Cos, f32::cos)).role(Role::unary(Unary::Cos)),
    Op::new("ELU", elu).role(Role::unary(Unary::Elu)),
    Op::new("EXP", |call| curve(call, Unary::Exp, f32::exp)).role(Role::unary(Unary::Exp)),
    Op::new("FLOOR", |call| rounded(call, Unary::Floor, f32::floor)).role(Role::unary(Unary::Floor)),
    Op::new("GELU", gelu).role(Role::unary(Unary::Gelu)),
    Op::new("HARD_SWISH", |call| apply(call, Unary::HardSwish, &tables::hard_swish))
        .role(Role::unary(Unary::HardSwish)),
    Op::new("IMAG", |call| plain(call, Unary::Imag)).role(Role::unary(Unary::Imag)),
    Op::new("L2_NORMALIZATION", l2_normalization).role(Role::Normalize),
    Op::new("LEAKY_RELU", leaky_relu).role(Role::Elementwise(Function::Other)),
    Op::new("LOCAL_RESPONSE_NORMALIZATION", local_response_normalization).role(Role::Normalize),
    Op::new("LOG", log).role(Role::unary(Unary::Log)),
    Op::new("LOGICAL_NOT", |call| plain(call, Unary::Not)).role(Role::unary(Unary::Not)),
    Op::new("LOGISTIC", |call| squashing(call, Unary::Sigmoid, tables::logistic)).role(Role::unary(Unary::Sigmoid)),
    Op::new("LOG_SOFTMAX", |call| softmax(call, 1.0, true)).role(Role::Softmax { log: true }),
    // LiteRT negates the stored values, whatever their scales and zero points.
    Op::new("NEG", |call| plain(call, Unary::Neg)).role(Role::unary(Unary::Neg)),
    Op::new("REAL", |call| plain(call, Unary::Real)).role(Role::unary(Unary::Real)),
    Op::new("RELU", |call| clamp(call, 0.0, f32::INFINITY)).role(Role::unary(Unary::Relu)),
    Op::new("RELU6", |call| clamp(call, 0.0, 6.0)).role(Role::unary(Unary::Relu6)),
    Op::new("RELU_0_TO_1", |call| clamp(call, 0.0, 1.0)).role(Role::unary(Unary::Clamp(0.0, 1.0))),
    Op::new("RELU_N1_TO_1", |call| clamp(call, -1.0, 1.0)).role(Role::unary(Unary::Clamp(-1.0, 1.0))),
    Op::new("ROUND", |call| rounded(call, Unary::RoundEven, f32::round_ties_even)).role(Role::unary(Unary::RoundEven)),
    Op::new("RSQRT", |call| root(call, Unary::Rsqrt, &tables::rsqrt)).role(Role::unary(Unary::Rsqrt)),
    Op::new("SIGN", |call| rounded(call, Unary::Sign, |x| if x == 0.0 { x } else { x.signum() }))
        .role(Role::unary(Unary::Sign)),
    Op::new("SIN", |call| curve(call, Unary::Sin, f32::sin)).role(Role::unary(Unary::Sin)),
    Op::new("SOFTMAX", |call| softmax(call, call.attr("beta")?, false)).role(Role::Softmax { log: false }),
    Op::new("SQRT", |call| root(call, Unary::Sqrt, &tables::sqrt)).role(Role::unary(Unary::Sqrt)),
    Op::new("SQUARE", |call| rounded(call, Unary::Square, |x| x * x)).role(Role::unary(Unary::Square)),
    Op::new("TANH", |call| squashing(call, Unary::Tanh, tables::tanh)).role(Role::unary(Unary::Tanh)),
];

type Tabulate<'a> = &'a dyn Fn(Affine, Affine) -> Result<Table>;

fn plain(call: &Call, function: Unary) -> Result<Outputs> {
    one(math::unary(function, call.input(0)?)?)
}

/// `function`, or for a quantized input the table that `tabulate` makes of it.
fn apply(call: &mut Call, function: Unary, tabulate: Tabulate) -> Result<Outputs> {
    if !is_quantized(call, 0) {
        return plain(call, function);
    }
    let table = call.prepared(&[], |call| affines(call).and_then(|[input, output]| tabulate(input, output)))?;
    one(table.apply(call.input(0)?)?)
}

/// As `apply`, with the table that `tables::curve` makes of `real`.
fn curve(call: &mut Call, function: Unary, real: fn(f32) -> f32) -> Result<Outputs> {
    apply(call, function, &|input, output| tables::curve(input, output, Backend::Reference, &real))
}

/// As `apply`, with the table that `tables::rounded` makes of `real`.
fn rounded(call: &mut Call, function: Unary, real: fn(f32) -> f32) -> Result<Outputs> {
    apply(call, function, &|input, output| tables::rounded(input, output, &real))
}

fn clamp(call: &mut Call, low: f32, high: f32) -> Result<Outputs> {
    apply(call, Unary::Clamp(low, high), &|input, output| tables::clamp(input, output, (low, high)))
}

fn squashing(
    call: &mut Call,
    function: Unary,
    tabulate: fn(Affine, Affine, Backend) -> Result<Table>,
) -> Result<Outputs> {
    let backend = choose(call, fits_xnnpack(call, 0));
    apply(call, function, &|input, output| tabulate(input, output, backend))
}

fn elu(call: &mut Call) -> Result<Outputs> {
    let backend = choose(call, fits_xnnpack(call, 0) && call.input(0)?.dtype() != DType::U8);
    apply(call, Unary::Elu, &|input, output| {
        tables::curve(input, output, backend, &|x| if x < 0.0 { x.exp_m1() } else { x })
    })
}

fn leaky_relu(call: &mut Call) -> Result<Outputs> {
    let alpha = call.attr("alpha")?;
    // XNNPACK keeps both slopes in 16 bits, 8 of them fractional.
    let slopes_fit = scale_ratio(call, &[0]).is_some_and(|above| {
        let below: f32 = above * alpha;
        [above, below.abs()].iter().all(|slope| (1.0 / 256.0..=128.0).contains(slope)) && below >= -32767.0 / 256.0
    });
    let backend = choose(call, fits_xnnpack(call, 0) && slopes_fit);
    apply(call, Unary::LeakyRelu(alpha), &|input, output| tables::leaky_relu(input, output, alpha, backend))
}

fn gelu(call: &mut Call) -> Result<Outputs> {
    use std::f32::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI};
    if call.attr_or("approximate", false)? {
        let real = |x: f32| 0.5 * x * (1.0 + (FRAC_2_SQRT_PI * FRAC_1_SQRT_2 * (x + 0.044715 * x.powi(3))).tanh());
        curve(call, Unary::GeluTanh, real)
    } else {
        curve(call, Unary::Gelu, |x| 0.5 * x * libm::erfcf(-x * FRAC_1_SQRT_2))
    }
}

/// A quantized result has no infinity or NaN, and takes its least value instead.
fn log(call: &mut Call) -> Result<Outputs> {
    apply(call, Unary::Log, &|input, output| {
        tables::curve(input, output, Backend::Reference, &|x| {
            if x > 0.0 { x.ln() } else { output.real(output.range().0) }
        })
    })
}

/// A quantized result has no NaN, so a negative input is an error.
fn root(call: &mut Call, function: Unary, tabulate: Tabulate) -> Result<Outputs> {
    if is_quantized(call, 0) {
        let affine = input_affine(call, 0)?;
        let least = call.input(0)?.values::<i32>()?.iter().copied().min().unwrap_or(i32::MAX);
        ensure!(least >= affine.zero_point, "the quantized input holds the negative value {}", affine.real(least));
    }
    apply(call, function, tabulate)
}

fn softmax(call: &mut Call, beta: f32, logarithm: bool) -> Result<Outputs> {
    if is_quantized(call, 0) {
        let softmax = call.prepared(&[], |call| {
            let [input, output] = affines(call)?;
            Softmax::new(input, output, beta, logarithm, choose(call, false))
        })?;
        return one(softmax.apply(call.input(0)?)?);
    }
    let input = float_input(call, 0)?;
    one(if logarithm { nn::log_softmax(input)? } else { nn::softmax(input, beta)? })
}

fn l2_normalization(call: &mut Call) -> Result<Outputs> {
    const LEAST_LENGTH: f32 = 1e-6;
    ensure!(activation(call)? == Activation::Identity, "an activation cannot be fused into this operator");
    if is_quantized(call, 0) {
        return one(quantized::l2_normalize(call.input(0)?, affines(call)?)?);
    }
    one(nn::l2_normalize(float_input(call, 0)?, LEAST_LENGTH)?)
}

fn local_response_normalization(call: &mut Call) -> Result<Outputs> {
    let bias = call.attr("bias")?;
    let alpha = call.attr("alpha")?;
    let beta = call.attr("beta")?;
    one(nn::local_response_normalize(float_input(call, 0)?, call.attr("radius")?, bias, alpha, beta)?)
}
