//! Calls and MLIR operations that belong to no vocabulary.

use anyhow::{Context, Result, ensure};

use crate::runtime::shape::Site;
use crate::runtime::{Call, Callee, Control, Op, OpTable, Outputs, Role, one};

pub const OPS: OpTable = &[
    Op::new("builtin.unrealized_conversion_cast", same_type_cast).role(Role::Copy),
    Op::control("func.call", Role::Call, |site| Control::call(site, site.function("callee")?)),
    Op::new("quant.stats", |call| one(call.input(0)?.clone())).role(Role::Copy),
    Op::new("quantfork.stats", |call| one(call.input(0)?.clone())).role(Role::Copy),
    Op::control("tf_device.cluster_func", Role::Call, |site| Control::call(site, site.function("func")?)),
    Op::control("tf_device.launch_func", Role::Call, |site| Control::call(site, site.function("func")?)),
    Op::control("tf_device.parallel_execute", Role::Call, each_region),
];

/// A GraphDef or ONNX node may give the name of a function as its operator.
pub static FUNCTION_AS_OPERATOR: Op = Op::control("function", Role::Call, |site| {
    Control::call(site, site.model.function_as_operator(site.id).context("the operator is not a function")?)
});

fn each_region(site: &Site) -> Result<Control> {
    Ok(Control::Call(site.node.regions.iter().map(|&graph| Callee { graph, operands: 0..0 }).collect()))
}

/// A portable artifact casts between VHLO's types and the builtin ones around an operation of another dialect.
fn same_type_cast(call: &mut Call) -> Result<Outputs> {
    let [input] = call.inputs()?;
    let ty = call.output_type(0)?;
    let is_same = ty.dtype == Some(input.dtype()) && ty.shape.accepts(input.shape());
    ensure!(is_same, "a cast from {} to {ty} has no defined meaning", input.summary());
    one(input.clone())
}
