//! Which variable each resource argument of a function stands for. A SavedModel keeps its weights at the top and hands
//! them down through calls, so without this its functions would seem to have none.

use rustc_hash::FxHashMap;

use tensorscope_core::model::{Model, Origin, ValueId};
use tensorscope_core::tensor::DType;
use tensorscope_engine::runtime::{Role, role};

/// A longer chain of copies is not followed. The bound also ends a cycle.
const LONGEST_CHAIN: usize = 8;

/// From each argument for which all callers pass the same variable to a value that holds that variable.
pub fn behind_arguments(model: &Model) -> FxHashMap<ValueId, ValueId> {
    // An offer of none says that a caller passes something other than a stored variable.
    let mut offers: Vec<(ValueId, Option<ValueId>)> = Vec::new();
    let mut passed_on: FxHashMap<ValueId, Vec<ValueId>> = FxHashMap::default();
    for (operand, argument) in resource_arguments(model) {
        match original(model, operand) {
            variable if model[variable].stored().is_some() => offers.push((argument, Some(variable))),
            outer if model[outer].origin == Origin::Argument => passed_on.entry(outer).or_default().push(argument),
            _ => offers.push((argument, None)),
        }
    }
    let mut found: FxHashMap<ValueId, Option<ValueId>> = FxHashMap::default();
    // An argument changes at most twice: to its first variable, and to none when another is offered.
    while let Some((argument, offer)) = offers.pop() {
        let variable = match found.get(&argument) {
            None => offer,
            Some(&known) if known.is_none() || identity(model, known) == identity(model, offer) => continue,
            Some(_) => None,
        };
        found.insert(argument, variable);
        offers.extend(passed_on.get(&argument).into_iter().flatten().map(|&inner| (inner, variable)));
    }
    found.into_iter().filter_map(|(argument, variable)| Some((argument, variable?))).collect()
}

fn identity(model: &Model, variable: Option<ValueId>) -> Option<usize> {
    Some(model[variable?].stored()?.identity())
}

/// Each operand of a call that is a resource, with the argument that it becomes.
fn resource_arguments(model: &Model) -> Vec<(ValueId, ValueId)> {
    let mut passed = Vec::new();
    for node in model.node_ids() {
        for (_, callee) in model.callees(node) {
            // From the end, because a branch's selector comes first and is not passed on.
            for (&operand, &argument) in model[node].inputs.iter().rev().zip(model[callee].inputs.iter().rev()) {
                if model[argument].ty.dtype == Some(DType::Resource) {
                    passed.extend(operand.map(|operand| (operand, argument)));
                }
            }
        }
    }
    passed
}

/// The value of which `value` is a copy.
fn original(model: &Model, value: ValueId) -> ValueId {
    let mut value = model.unwrapped_value(value);
    for _ in 1..LONGEST_CHAIN {
        let Origin::Node { node, index } = model[value].origin else { break };
        if role(model, node) != Some(Role::Copy) {
            break;
        }
        let Some(operand) = model[node].operands().nth(index as usize) else { break };
        value = model.unwrapped_value(operand);
    }
    value
}
