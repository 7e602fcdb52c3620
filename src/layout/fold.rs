//! Which values are constants or weights that read better as a row of their reader than as a box.

use tensorscope_core::model::{Content, FlatGraph, Model, NodeId, Origin, ValueId};
use tensorscope_core::tensor::DType;
use tensorscope_engine::runtime::role::data_operands;
use tensorscope_engine::runtime::{Role, role};

/// A longer chain of copies is left as boxes. The bound also ends a cycle.
const LONGEST_CHAIN: usize = 8;

/// The stored value that `value` is, or is a copy, a read or a wider form of.
pub fn source(model: &Model, flat: &FlatGraph, mut value: ValueId) -> Option<ValueId> {
    for _ in 0..LONGEST_CHAIN {
        value = flat.resolve(value);
        let has_content = !matches!(model[value].content, Content::None);
        match model[value].origin {
            Origin::Stored => return Some(value),
            Origin::Missing => return None,
            Origin::Argument if has_content || is_only_read(model, value) => return Some(value),
            Origin::Argument => return None,
            Origin::Node { node, index } => {
                let mut operands = model[node]
                    .operands()
                    .filter(|&operand| !model.is_control(operand) && !is_fixed_scale(model, node, operand));
                match (operands.next(), operands.next()) {
                    (None, _) if index == 0 && (has_content || is_holder(model, node)) => return Some(value),
                    (Some(operand), None) if index == 0 && passes_on(model, node) => value = operand,
                    _ => return None,
                }
            }
        }
    }
    None
}

/// Whether `operand` is a constant that `node` takes as a scale or a zero point.
fn is_fixed_scale(model: &Model, node: NodeId, operand: ValueId) -> bool {
    model[operand].constant().is_some() && data_operands(model, node).all(|(_, data)| data != operand)
}

/// A variable that a function takes as an argument, as each function of a SavedModel does with its weights.
fn is_only_read(model: &Model, value: ValueId) -> bool {
    let readers = model.consumers(value);
    model[value].ty.dtype == Some(DType::Resource)
        && (1..=LONGEST_CHAIN).contains(&readers.len())
        && readers.iter().all(|&reader| role(model, reader) == Some(Role::ReadVariable))
}

/// Whether `value` only marks an optional operand as absent.
pub fn is_absent(model: &Model, value: ValueId) -> bool {
    let is_constant = model[value].producer().is_some_and(|node| role(model, node) == Some(Role::Constant));
    is_constant && model[value].stored().is_none() && model[value].ty.dtype.is_none()
}

fn is_holder(model: &Model, node: NodeId) -> bool {
    matches!(role(model, node), Some(Role::Constant | Role::Variable))
}

fn passes_on(model: &Model, node: NodeId) -> bool {
    matches!(role(model, node), Some(Role::Copy | Role::ReadVariable | Role::Dequantize | Role::Broadcast))
}
