//! Control flow and variables. A body is a subgraph in a flatbuffer, and a region in the dialect.

use anyhow::{Result, ensure};

use crate::runtime::objects::Variable;
use crate::runtime::shape::Site;
use crate::runtime::{Call, Callee, Control, Op, OpTable, Outputs, Role, StateKey, one};
use tensorscope_core::tensor::{DType, Tensor};

pub const OPS: OpTable = &[
    Op::control("CALL", Role::Call, |site| Control::call(site, site.function("subgraph")?)),
    Op::control("CALL_ONCE", Role::Call, call_once),
    Op::control("CUSTOM_TF", Role::Call, |site| Control::call(site, site.region(0)?)),
    Op::control("IF", Role::Branch, branch),
    Op::control("POLY_CALL", Role::Call, |site| Control::call(site, site.region(0)?)),
    Op::control("WHILE", Role::Loop, repeat),
    Op::steering("NO_VALUE", Role::Constant),
    Op::new("ASSIGN_VARIABLE", assign_variable).role(Role::Assign),
    Op::new("READ_VARIABLE", |call| one(Variable::of(call.input(0)?)?.read()?)).role(Role::ReadVariable),
    Op::new("VAR_HANDLE", var_handle).role(Role::Variable),
];

fn holds(condition: &Tensor) -> Result<bool> {
    ensure!(condition.dtype() == DType::Bool, "the condition must be boolean, but is {}", condition.summary());
    Ok(condition.item::<u8>()? != 0)
}

fn branch(site: &Site) -> Result<Control> {
    let graphs =
        [site.region_or_function(0, "then_subgraph_index")?, site.region_or_function(1, "else_subgraph_index")?];
    let arms = graphs.map(|graph| Callee::on_operands(site, graph, 1)).to_vec();
    Ok(Control::Branch { choose: |condition| Ok(usize::from(!holds(condition)?)), arms })
}

fn repeat(site: &Site) -> Result<Control> {
    Ok(Control::While {
        condition: site.region_or_function(0, "cond_subgraph_index")?,
        body: site.region_or_function(1, "body_subgraph_index")?,
        holds,
        // In the dialect, operands beyond the results are passed on unchanged.
        carried: Some(site.output_count()),
    })
}

fn call_once(site: &Site) -> Result<Control> {
    const IN_DIALECT: &str = "session_init_function";
    let key = if site.node.attrs.get(IN_DIALECT).is_some() { IN_DIALECT } else { "init_subgraph_index" };
    Ok(Control::Once(site.function(key)?))
}

fn var_handle(call: &mut Call) -> Result<Outputs> {
    let container = call.attr_or("container", "")?;
    let name = call.attr_or("shared_name", "")?;
    let variable = Variable::shared(call.state(), StateKey::Shared(container.into(), name.into()), name, None)?;
    one(Tensor::scalar_handle(DType::Resource, variable))
}

fn assign_variable(call: &mut Call) -> Result<Outputs> {
    Variable::of(call.input(0)?)?.assign(call.input(1)?.clone());
    Ok(Outputs::new())
}
