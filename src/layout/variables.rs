//! Which variable each resource argument of a function stands for. A SavedModel keeps its weights at the top and hands
//! them down through calls, so without this its functions would seem to have none.

use rustc_hash::FxHashMap;

use tensorscope_core::model::{Model, Origin, ValueId};
use tensorscope_core::tensor::DType;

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
    let identity = |variable: Option<ValueId>| Some(model[variable?].stored()?.identity());
    let mut found: FxHashMap<ValueId, Option<ValueId>> = FxHashMap::default();
    // An argument changes at most twice: to its first variable, and to none when another is offered.
    while let Some((argument, offer)) = offers.pop() {
        let variable = match found.get(&argument) {
            None => offer,
            Some(&known) if known.is_none() || identity(known) == identity(offer) => continue,
            Some(_) => None,
        };
        found.insert(argument, variable);
        offers.extend(passed_on.get(&argument).into_iter().flatten().map(|&inner| (inner, variable)));
    }
    found.into_iter().filter_map(|(argument, variable)| Some((argument, variable?))).collect()
}

/// Each operand of a call with the argument that it becomes. A branch's selector comes first and is not passed on.
fn resource_arguments(model: &Model) -> impl Iterator<Item = (ValueId, ValueId)> {
    let calls = model.node_ids().flat_map(|node| model.callees(node).map(move |(_, callee)| (node, callee)));
    let pairs = calls.flat_map(|(node, callee)| model[node].inputs.iter().rev().zip(model[callee].inputs.iter().rev()));
    let resources = pairs.filter(|(_, argument)| model[**argument].ty.dtype == Some(DType::Resource));
    resources.filter_map(|(&operand, &argument)| Some((operand?, argument)))
}

/// The value of which `value` is a copy.
fn original(model: &Model, value: ValueId) -> ValueId {
    let copied = |&value: &ValueId| {
        let copy = model[value].producer().filter(|&node| model[node].op.name == "Identity")?;
        Some(model.unwrapped_value(model[copy].operands().next()?))
    };
    std::iter::successors(Some(model.unwrapped_value(value)), copied).take(LONGEST_CHAIN).last().unwrap_or(value)
}
