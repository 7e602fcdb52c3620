//! Which values are constants or weights that read better as a row of their reader than as a box.

use tensorscope_core::model::{Content, FlatGraph, Model, Node, Origin, ValueId};
use tensorscope_core::tensor::DType;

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
            Origin::Argument => return (has_content || is_only_read(model, value)).then_some(value),
            Origin::Node { node, index } => {
                let node = &model[node];
                let mut operands = node.operands().filter(|&operand| !model.is_control(operand));
                match (operands.next(), operands.next()) {
                    (None, _) => return (index == 0 && (has_content || is_holder(node))).then_some(value),
                    (Some(operand), None) if index == 0 && passes_on(node) => value = operand,
                    _ => return None,
                }
            }
        }
    }
    None
}

/// A variable that a function takes as an argument, as each function of a SavedModel does with its weights.
fn is_only_read(model: &Model, value: ValueId) -> bool {
    let readers = || model.consumers(value);
    model[value].ty.dtype == Some(DType::Resource)
        && (1..=LONGEST_CHAIN).contains(&readers().len())
        && readers().iter().all(|&reader| model[reader].op.name == "ReadVariableOp")
}

fn is_holder(node: &Node) -> bool {
    matches!(node.op.name.as_str(), "Const" | "VarHandleOp" | "Variable" | "VariableV2" | "VAR_HANDLE" | "NO_VALUE")
}

fn passes_on(node: &Node) -> bool {
    matches!(
        node.op.name.as_str(),
        "Identity"
            | "ReadVariableOp"
            | "READ_VARIABLE"
            | "DEQUANTIZE"
            | "DENSIFY"
            | "broadcast_in_dim"
            | "uniform_dequantize"
    )
}
