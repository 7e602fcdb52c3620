//! Activations, as operators and as the names that fused layers and recurrent cells give.

pub const OPS: OpTable = &[
    named("Celu"),
    Op::new("Clip", clip).role(OTHER).view(clamp).shape(unchanged),
    named("Elu")
        .view(|site| if site.attr_or("alpha", 1.0)? == 1.0 { Ok(Role::unary(Unary::Elu)) } else { known(None) }),
    Op::new("GeGLU", |call| gated(call, |gate| math::unary(gelu(call.node)?, gate))).role(OTHER),
    Op::new("Gelu", by_role).role(OTHER).view(|site| Ok(Role::unary(gelu(site.node)?))),
    named("HardSigmoid"),
    unary("HardSwish", Unary::HardSwish),
    named("LeakyRelu").view(leaky_relu),
    named("Mish"),
    Op::new("PRelu", parametric_relu).role(Role::binary(Binary::Prelu)).shape(unchanged),
    unary("Relu", Unary::Relu),
    Op::new("Selu", selu).role(OTHER),
    Op::new("Shrink", shrink).role(OTHER),
    unary("Sigmoid", Unary::Sigmoid),
    unary("Softplus", Unary::Softplus),
    unary("Softsign", Unary::Softsign),
    Op::new("SwiGLU", |call| gated(call, |gate| swish(gate, call.attr_or("alpha", 1.0)?))).role(OTHER),
    named("Swish"),
    unary("Tanh", Unary::Tanh),
    named("ThresholdedRelu"),
    Op::new("com.microsoft.BiasGelu", |call| after_bias(call, Unary::Gelu)).role(OTHER).shape(unchanged),
    Op::new("com.microsoft.FastGelu", |call| after_bias(call, Unary::GeluTanh)).role(OTHER).shape(unchanged),
    unary("com.microsoft.Gelu", Unary::Gelu),
    Op::new("com.microsoft.QuickGelu", quick_gelu).role(OTHER),
];

/// A function by the name of its operator. A parameter that is left out has that operator's default.
#[derive(Clone, Copy)]
pub struct Activation<'a> {
    pub name: &'a str,
    pub alpha: Option<f64>,
    pub beta: Option<f64>,
}

impl Activation<'_> {
    pub fn apply(self, input: &Tensor) -> Result<Tensor> {
        let x = &widened(input)?;
        let alpha = self.alpha.unwrap_or(1.0);
        let result = match self.name.to_ascii_lowercase().as_str() {
            "affine" => shifted(&scaled(x, alpha)?, self.beta.unwrap_or(0.0)),
            "celu" => map_elements(x, |x| if x > 0.0 { x } else { alpha * (x / alpha).exp_m1() }),
            "clip" => {
                let least = self.alpha.unwrap_or(f64::NEG_INFINITY);
                math::unary(Unary::Clamp(least as f32, self.beta.unwrap_or(f64::INFINITY) as f32), x)
            }
            "elu" if alpha == 1.0 => math::unary(Unary::Elu, x),
            "elu" => map_elements(x, |x| if x < 0.0 { alpha * x.exp_m1() } else { x }),
            "hardsigmoid" => {
                let line = shifted(&scaled(x, self.alpha.unwrap_or(0.2))?, self.beta.unwrap_or(0.5))?;
                math::unary(Unary::Clamp(0.0, 1.0), &line)
            }
            "hardswish" => math::unary(Unary::HardSwish, x),
            "leakyrelu" => math::unary(Unary::LeakyRelu(self.alpha.unwrap_or(0.01) as f32), x),
            "mish" => mul(x, &math::unary(Unary::Tanh, &math::unary(Unary::Softplus, x)?)?),
            "relu" => math::unary(Unary::Relu, x),
            "scaledtanh" => scaled(&math::unary(Unary::Tanh, &scaled(x, self.beta.unwrap_or(1.0))?)?, alpha),
            "sigmoid" => math::unary(Unary::Sigmoid, x),
            "softplus" => math::unary(Unary::Softplus, x),
            "softsign" => math::unary(Unary::Softsign, x),
            "swish" => swish(x, alpha),
            "tanh" => math::unary(Unary::Tanh, x),
            "thresholdedrelu" => map_elements(x, |x| if x > alpha { x } else { 0.0 }),
            _ => bail!("the activation {:?} is not supported", self.name),
        };
        result?.cast(input.dtype())
    }
}

const fn named(name: &'static str) -> Op {
    Op::new(name, by_name).role(OTHER)
}

fn by_name(call: &mut Call) -> Result<Outputs> {
    let activation =
        Activation { name: call.op.name, alpha: call.optional_attr("alpha")?, beta: call.optional_attr("beta")? };
    one(activation.apply(call.input(0)?)?)
}

pub fn swish(input: &Tensor, alpha: f64) -> Result<Tensor> {
    mul(input, &math::unary(Unary::Sigmoid, &scaled(input, alpha)?)?)
}

fn quick_gelu(call: &mut Call) -> Result<Outputs> {
    one(Activation { name: "Swish", alpha: Some(call.attr_or("alpha", 1.702)?), beta: None }.apply(call.input(0)?)?)
}

pub fn leaky_relu(site: &Site) -> Inferred<Role> {
    Ok(Role::unary(Unary::LeakyRelu(site.attr_or("alpha", 0.01)?)))
}

fn gelu(node: &Node) -> Result<Unary> {
    match attr_or(node, "approximate", "none")? {
        "none" => Ok(Unary::Gelu),
        "tanh" => Ok(Unary::GeluTanh),
        other => bail!("the approximation {other:?} is unknown"),
    }
}

fn gated(call: &Call, activate: impl FnOnce(&Tensor) -> Result<Tensor>) -> Result<Outputs> {
    let [gate, value] = call.inputs()?;
    one(mul(&activate(&widened(gate)?)?, &widened(value)?)?.cast(gate.dtype())?)
}

fn after_bias(call: &Call, function: Unary) -> Result<Outputs> {
    let input = call.input(0)?;
    one(math::unary(function, &biased(widened(input)?, call.optional_input(1))?)?.cast(input.dtype())?)
}

fn clip(call: &mut Call) -> Result<Outputs> {
    let mut result = call.input(0)?.clone();
    for (index, key, function) in [(1, "min", Binary::Max), (2, "max", Binary::Min)] {
        let bound = match (call.optional_input(index), call.optional_attr(key)?) {
            (Some(bound), _) => bound.reshaped(&[])?,
            (None, Some(bound)) => number(bound, &result)?,
            (None, None) => continue,
        };
        result = math::binary(function, &result, &bound)?;
    }
    one(result)
}

fn clamp(site: &Site) -> Inferred<Role> {
    let bound = |index: usize, key: &str, default: f32| {
        if site.has_input(index) {
            known(site.floats(index)?.first().map(|&bound| bound as f32))
        } else {
            site.attr_or(key, default)
        }
    };
    Ok(Role::unary(Unary::Clamp(bound(1, "min", f32::NEG_INFINITY)?, bound(2, "max", f32::INFINITY)?)))
}

fn parametric_relu(call: &mut Call) -> Result<Outputs> {
    let [input, slope] = call.inputs()?;
    // Before there was broadcasting, a vector held a slope for each channel.
    let is_by_channel = call.node.op.version < 7 && slope.rank() == 1 && input.rank() > 1;
    let slope = if is_by_channel { &on_axis(slope, 1, input.rank())? } else { slope };
    one(math::binary(Binary::Prelu, input, slope)?)
}

fn selu(call: &mut Call) -> Result<Outputs> {
    let alpha = call.attr_or("alpha", math::SELU_ALPHA)?;
    let gamma = call.attr_or("gamma", math::SELU_SCALE)?;
    one(map_elements(call.input(0)?, |x| gamma * if x > 0.0 { x } else { alpha * x.exp_m1() })?)
}

fn shrink(call: &mut Call) -> Result<Outputs> {
    let bias = call.attr_or("bias", 0.0)?;
    let threshold = call.attr_or("lambd", 0.5)?;
    one(map_elements(call.input(0)?, |x| match x {
        _ if x < -threshold => x + bias,
        _ if x > threshold => x - bias,
        _ => 0.0,
    })?)
}

use anyhow::{Result, bail};
use tensorscope_core::model::Node;
use tensorscope_core::tensor::Tensor;
use tensorscope_kernels::math::{self, Binary, Unary};

use super::arithmetic::{biased, map_elements, mul, number, on_axis, scaled, shifted, widened};
use super::elementwise::{OTHER, by_role, unary};
use super::operands::attr_or;
use crate::runtime::shape::{Inferred, Site, known, unchanged};
use crate::runtime::{Call, Op, OpTable, Outputs, Role, one};
