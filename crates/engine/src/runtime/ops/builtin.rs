//! Calls and MLIR operations that belong to no vocabulary.

use anyhow::{Context, Result};

use crate::runtime::shape::Site;
use crate::runtime::{Callee, Control, Op, OpTable, Role, one};

pub const OPS: OpTable = &[
    Op::control("func.call", Role::Call, |site| Control::call(site, site.function("callee")?)),
    Op::new("quant.stats", |call| one(call.input(0)?.clone())).role(Role::Copy),
    Op::new("quantfork.stats", |call| one(call.input(0)?.clone())).role(Role::Copy),
    Op::control("std.call", Role::Call, |site| Control::call(site, site.function("callee")?)),
    Op::control("tf_device.cluster_func", Role::Call, |site| Control::call(site, site.function("func")?)),
    Op::control("tf_device.launch_func", Role::Call, |site| Control::call(site, site.function("func")?)),
    Op::control("tf_device.parallel_execute", Role::Call, each_region),
];

/// A GraphDef node may give the name of a library function as its operator.
pub static FUNCTION_AS_OPERATOR: Op = Op::control("function", Role::Call, |site| {
    Control::call(site, site.model.function_as_operator(site.id).context("the operator is not a function")?)
});

fn each_region(site: &Site) -> Result<Control> {
    Ok(Control::Call(site.node.regions.iter().map(|&graph| Callee { graph, operands: 0..0 }).collect()))
}
