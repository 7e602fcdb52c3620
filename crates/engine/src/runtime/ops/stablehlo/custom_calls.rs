//! The targets of `custom_call` whose meaning is public: annotations, checks, and operators without a form of their own.

use anyhow::{Context, Result, bail};

use super::attributes::{Fields, declared_shape, paddings};
use super::body::{Body, each};
use super::{checks, elementwise, flow, lapack, random, reductions, sorting};
use crate::runtime::{Call, Op, OpTable, Outputs, Role};
use tensorscope_core::model::{Attr, Node, Vocabulary};
use tensorscope_kernels::array;
use tensorscope_kernels::math::Unary;
use tensorscope_kernels::window::Window;

/// A call with a target is defined by that target.
pub const OPS: OpTable = &[Op::new("custom_call", |_| bail!("the custom call names no target"))];

const TARGETS: OpTable = &[
    Op::new("Sharding", flow::pass_through).role(Role::Copy),
    Op::new("LayoutConstraint", flow::pass_through).role(Role::Copy),
    Op::new("annotate_device_placement", flow::pass_through).role(Role::Copy),
    Op::new("xla.sdy.FuncResultSharding", flow::pass_through).role(Role::Copy),
    Op::new("shape_assertion", shape_assertion),
    Op::new("mhlo.erf", |call| elementwise::unary(call, Unary::Erf)),
    Op::new("mhlo.tan", |call| elementwise::unary(call, Unary::Tan)),
    Op::new("mhlo.topk", top_k),
    Op::new("ApproxTopK", exact_top_k),
    Op::new("tridiagonal_solve_perturbed_ffi", lapack::perturbed_tridiagonal_solve),
    Op::new("stablehlo.dynamic_top_k", |call| {
        sorting::top_k(call.input(0)?, call.input(1)?.item::<i64>()?.try_into()?, true)
    }),
    Op::new("stablehlo.dynamic_reduce_window", dynamic_reduce_window),
    Op::new("stablehlo.dynamic_rng_bit_generator", |call| random::bits(call, &call.input(1)?.sizes()?)),
];

#[cfg(test)]
pub fn targets() -> impl Iterator<Item = &'static Op> {
    TARGETS.iter().chain(checks::TARGETS).chain(lapack::ROUTINES)
}

pub fn find_target(target: &str) -> Option<&'static Op> {
    TARGETS.iter().chain(checks::TARGETS).find(|op| op.name == target).or_else(|| lapack::find(target))
}

/// The target of `node`, if it is a `custom_call`.
pub fn custom_target(node: &Node) -> Option<&str> {
    if node.op.vocabulary != Vocabulary::StableHlo || node.op.name != "custom_call" {
        return None;
    }
    node.attrs.get("call_target_name")?.as_str()
}

fn top_k(call: &mut Call) -> Result<Outputs> {
    let fields = Fields::of(call, "mhlo.attributes")?;
    let count = fields.get("k").and_then(Attr::as_int).context("k is missing")?.try_into()?;
    sorting::top_k(call.input(0)?, count, fields.get("largest").and_then(Attr::as_bool).unwrap_or(true))
}

fn called_computation(call: &Call) -> Result<Body> {
    let function = call.attr::<&[Attr]>("called_computations")?.first().context("no computation is named")?;
    Ok(Body::new(call.model, call.resolve_function(function)?))
}

/// The message refers to the operands after the first as `{0}`, `{1}`, ….
fn shape_assertion(call: &mut Call) -> Result<Outputs> {
    if call.input(0)?.item::<i64>()? != 0 {
        return Ok(Outputs::new());
    }
    let mut message = call.attr_or("error_message", "a shape assertion failed")?.to_owned();
    for (index, value) in call.inputs_from(1)?.into_iter().enumerate() {
        message = message.replace(&format!("{{{index}}}"), &value.item::<i64>()?.to_string());
    }
    bail!("{message:?}")
}

/// The inputs and initial values are followed by five operands that describe the window.
fn dynamic_reduce_window(call: &mut Call) -> Result<Outputs> {
    let first = call.input_count().checked_sub(5).context("the window's operands are missing")?;
    let list = |index: usize| call.input(first + index)?.sizes();
    let paddings = paddings(&call.input(first + 4)?.integers()?, &list(2)?)?;
    let window = Window { sizes: list(0)?, strides: list(1)?, dilations: list(3)?, paddings };
    reductions::reduce_window(call, &called_computation(call)?, first / 2, &window)
}

/// Only a TPU approximates; elsewhere the inputs are sorted and cut to the results' size.
fn exact_top_k(call: &mut Call) -> Result<Outputs> {
    let axis = Fields::of(call, "mhlo.backend_config")?.axis("reduction_dim")?;
    let shape = declared_shape(call, 0)?;
    let mut inputs = flow::operands(call, 0)?;
    inputs.truncate(inputs.len() / 2);
    let sorted = sorting::sorted(call, &called_computation(call)?, &inputs, axis)?;
    Ok(each(&sorted, &|sorted| array::slice(sorted, &vec![0; shape.len()], &shape))?.into())
}
