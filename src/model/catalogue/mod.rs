//! What is known of operators apart from any file: category, operand names and attribute defaults.

use super::{Attrs, Name, Node, Operator};

/// What kind of work an operator does; it decides the colour of its box.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub enum Category {
    /// Convolutions, matrix products and recurrent cells.
    Layer,
    Activation,
    Normalization,
    Pooling,
    Math,
    /// Moves elements without computing.
    Shape,
    Quantization,
    Text,
    Control,
    /// Variables, tables and lists.
    State,
    Constant,
    Input,
    Other,
}

pub fn category(_op: &Operator) -> Category {
    Category::Other
}

/// What the operator calls its operand at `index`: `filter`, `values[1]`.
pub fn operand_role(_node: &Node, _index: usize) -> Option<Name> {
    None
}

/// What the operator calls its result at `index`.
pub fn result_role(_node: &Node, _index: usize) -> Option<Name> {
    None
}

/// The attributes that the node leaves out, with the values that they then have.
pub fn omitted_defaults(_node: &Node) -> Attrs {
    Attrs::default()
}

/// Whether running the operator reads or changes anything but its operands and results.
pub fn is_stateful(_op: &Operator) -> bool {
    false
}
