//! Elementwise functions of one tensor, and normalizations along the last axis.

use anyhow::{Result, ensure};

use super::operands::{UNBOUNDED, activation_bounds, affines, float_input, input_affine, is_quantized};
use crate::runtime::{Call, OpTable, Outputs, one};
use tensorscope_kernels::math::{self, Unary};
use tensorscope_kernels::nn;
use tensorscope_kernels::quantized::{self, Affine, Softmax, Table, activation as tables};

pub const OPS: OpTable = &[
    ("ABS", |call| apply(call, Unary::Abs, &tables::abs)),
    ("CEIL", |call| rounded(call, Unary::Ceil, f32::ceil)),
    ("COMPLEX_ABS", |call| plain(call, Unary::Abs)),
    ("COS", |call| curve(call, Unary::Cos, f32::cos)),
    ("ELU", |call| curve(call, Unary::Elu, |x| if x < 0.0 { x.exp_m1() } else { x })),
    ("EXP", |call| curve(call, Unary::Exp, f32::exp)),
    ("FLOOR", |call| rounded(call, Unary::Floor, f32::floor)),
    ("GELU", gelu),
    ("HARD_SWISH", |call| apply(call, Unary::HardSwish, &tables::hard_swish)),
    ("IMAG", |call| plain(call, Unary::Imag)),
    ("L2_NORMALIZATION", l2_normalization),
    ("LEAKY_RELU", leaky_relu),
    ("LOCAL_RESPONSE_NORMALIZATION", local_response_normalization),
    ("LOG", log),
    ("LOGICAL_NOT", |call| plain(call, Unary::Not)),
    ("LOGISTIC", |call| apply(call, Unary::Sigmoid, &tables::logistic)),
    ("LOG_SOFTMAX", |call| softmax(call, 1.0, true)),
    // LiteRT negates the stored values, whatever their scales and zero points.
    ("NEG", |call| plain(call, Unary::Neg)),
    ("REAL", |call| plain(call, Unary::Real)),
    ("RELU", |call| clamp(call, 0.0, f32::INFINITY)),
    ("RELU6", |call| clamp(call, 0.0, 6.0)),
    ("RELU_0_TO_1", |call| clamp(call, 0.0, 1.0)),
    ("RELU_N1_TO_1", |call| clamp(call, -1.0, 1.0)),
    ("ROUND", |call| rounded(call, Unary::RoundEven, f32::round_ties_even)),
    ("RSQRT", |call| root(call, Unary::Rsqrt, &tables::rsqrt)),
    ("SIGN", |call| rounded(call, Unary::Sign, |x| if x == 0.0 { x } else { x.signum() })),
    ("SIN", |call| curve(call, Unary::Sin, f32::sin)),
    ("SOFTMAX", |call| softmax(call, call.attr("beta")?, false)),
    ("SQRT", |call| root(call, Unary::Sqrt, &tables::sqrt)),
    ("SQUARE", |call| rounded(call, Unary::Square, |x| x * x)),
    ("TANH", |call| apply(call, Unary::Tanh, &tables::tanh)),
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
    apply(call, function, &|input, output| tables::curve(input, output, &real))
}

/// As `apply`, with the table that `tables::rounded` makes of `real`.
fn rounded(call: &mut Call, function: Unary, real: fn(f32) -> f32) -> Result<Outputs> {
    apply(call, function, &|input, output| tables::rounded(input, output, &real))
}

fn clamp(call: &mut Call, low: f32, high: f32) -> Result<Outputs> {
    apply(call, Unary::Clamp(low, high), &|input, output| tables::clamp(input, output, (low, high)))
}

fn leaky_relu(call: &mut Call) -> Result<Outputs> {
    let alpha = call.attr("alpha")?;
    apply(call, Unary::LeakyRelu(alpha), &|input, output| tables::leaky_relu(input, output, alpha))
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
        tables::curve(input, output, &|x| if x > 0.0 { x.ln() } else { output.real(output.range().0) })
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
        let make = |call: &Call| affines(call).and_then(|[input, output]| Softmax::new(input, output, beta, logarithm));
        return one(call.prepared(&[], make)?.apply(call.input(0)?)?);
    }
    let input = float_input(call, 0)?;
    one(if logarithm { nn::log_softmax(input)? } else { nn::softmax(input, beta)? })
}

fn l2_normalization(call: &mut Call) -> Result<Outputs> {
    const LEAST_LENGTH: f32 = 1e-6;
    ensure!(activation_bounds(call)? == UNBOUNDED, "an activation cannot be fused into this operator");
    if is_quantized(call, 0) {
        return one(quantized::l2_normalize(call.input(0)?, affines(call)?)?);
    }
    one(nn::l2_normalize(float_input(call, 0)?, LEAST_LENGTH)?)
}

fn local_response_normalization(call: &mut Call) -> Result<Outputs> {
    let (bias, alpha, beta) = (call.attr("bias")?, call.attr("alpha")?, call.attr("beta")?);
    one(nn::local_response_normalize(float_input(call, 0)?, call.attr("radius")?, bias, alpha, beta)?)
}
