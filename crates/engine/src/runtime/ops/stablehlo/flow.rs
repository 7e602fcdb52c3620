//! Control flow, and the operators that only pass values on.

use anyhow::Result;

use crate::runtime::control::by_index;
use crate::runtime::shape::Site;
use crate::runtime::{Call, Callee, Control, Op, OpTable, Outputs, Role, one};
use tensorscope_core::tensor::Tensor;

pub const OPS: OpTable = &[
    Op::control("while", Role::Loop, while_loop),
    Op::control("if", Role::Branch, |site| Ok(Control::Branch { choose: then_or_else, arms: region_arms(site) })),
    Op::control("case", Role::Branch, case),
    Op::control("composite", Role::Call, |site| Control::call(site, site.function("decomposition")?)).composite(),
    Op::control("fusion", Role::Call, |site| Control::call(site, site.region(0)?)),
    Op::new("optimization_barrier", pass_through).role(Role::Copy),
    Op::new("copy", pass_through).role(Role::Copy),
    Op::new("sdy.sharding_constraint", pass_through).role(Role::Copy),
    Op::new("sdy.reshard", pass_through).role(Role::Copy),
    Op::new("add_dependency", |call| one(call.input(0)?.clone())).role(Role::Copy),
];

pub fn operands(call: &Call, first: usize) -> Result<Vec<Tensor>> {
    Ok(call.inputs_from(first)?.into_iter().cloned().collect())
}

pub fn pass_through(call: &mut Call) -> Result<Outputs> {
    Ok(operands(call, 0)?.into())
}

fn holds(condition: &Tensor) -> Result<bool> {
    Ok(condition.item::<i64>()? != 0)
}

fn then_or_else(condition: &Tensor) -> Result<usize> {
    Ok(usize::from(!holds(condition)?))
}

fn while_loop(site: &Site) -> Result<Control> {
    let condition = site.region_or_function(0, "cond")?;
    Ok(Control::While { condition, body: site.region_or_function(1, "body")?, holds, carried: None })
}

fn case(site: &Site) -> Result<Control> {
    let mut arms = region_arms(site);
    if arms.is_empty() {
        arms = site.functions("branches")?.into_iter().map(|graph| Callee::on_operands(site, graph, 1)).collect();
    }
    Ok(Control::Branch { choose: by_index, arms })
}

/// A branch captures what it reads. In early `mhlo` it took one operand of its own instead.
fn region_arms(site: &Site) -> Vec<Callee> {
    let mut arms = Vec::new();
    for (index, &graph) in site.node.regions.iter().enumerate() {
        let own = index + 1;
        arms.push(Callee { graph, operands: if own < site.input_count() { own..own + 1 } else { 0..0 } });
    }
    arms
}
