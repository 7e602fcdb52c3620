//! What is known of operators apart from any file: category, operand names and attribute defaults.

mod families;
mod onnx;
pub mod tensorflow;

use std::sync::Arc;

use smol_str::format_smolstr;
use tensorflow::{Argument, OpSignature};

use super::{Attr, Attrs, Name, Node, Operator};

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

/// The attributes in which MLIR gives the lengths of lists, as spelled now and formerly.
const OPERAND_SEGMENTS: [&str; 2] = ["operandSegmentSizes", "operand_segment_sizes"];
const RESULT_SEGMENTS: [&str; 2] = ["resultSegmentSizes", "result_segment_sizes"];

fn signature(op: &Operator) -> Option<&'static Arc<OpSignature>> {
    tensorflow::signature(op.tensorflow_name()?)
}

pub fn category(op: &Operator) -> Category {
    families::category(op)
}

/// What the operator calls its operand at `index`: `filter`, `values[1]`.
pub fn operand_role(node: &Node, index: usize) -> Option<Name> {
    match signature(&node.op) {
        Some(signature) => role(signature, &signature.inputs, node, OPERAND_SEGMENTS, node.inputs.len(), index),
        None => families::operand_role(node, index),
    }
}

/// What the operator calls its result at `index`.
pub fn result_role(node: &Node, index: usize) -> Option<Name> {
    match signature(&node.op) {
        Some(signature) => role(signature, &signature.outputs, node, RESULT_SEGMENTS, node.outputs.len(), index),
        None => families::result_role(node, index),
    }
}

/// The name of the value at `index` among `total`. MLIR leaves out the attributes that give the lengths of lists:
/// it has an attribute of segments instead, or else the lists share evenly what the single arguments leave.
fn role(
    signature: &OpSignature,
    arguments: &[Argument],
    node: &Node,
    segment_keys: [&str; 2],
    total: usize,
    mut index: usize,
) -> Option<Name> {
    let segments = segment_keys.into_iter().find_map(|key| node.attrs.get(key));
    let segments = segments.and_then(Attr::as_ints).filter(|segments| segments.len() == arguments.len());
    let lengths: Vec<Option<usize>> = match segments {
        Some(segments) => segments.into_iter().map(|length| usize::try_from(length).ok()).collect(),
        None => arguments.iter().map(|argument| signature.length(argument, &node.attrs)).collect(),
    };
    let known_values = lengths.iter().flatten().copied().fold(0, usize::saturating_add);
    let unknown_lists = lengths.iter().filter(|length| length.is_none()).count();
    for (argument, length) in arguments.iter().zip(lengths) {
        let length = length.unwrap_or_else(|| total.saturating_sub(known_values) / unknown_lists);
        if index < length {
            return Some(if argument.is_list() { member(&argument.name, index) } else { argument.name.clone() });
        }
        index -= length;
    }
    None
}

fn member(list: &str, index: usize) -> Name {
    format_smolstr!("{list}[{index}]")
}

/// The attributes that the node leaves out, with the values that they then have.
pub fn omitted_defaults(node: &Node) -> Attrs {
    if let Some(schema) = onnx::schema(&node.op) {
        return schema.defaults().filter(|(key, _)| node.attrs.get(key).is_none()).collect();
    }
    let Some(signature) = signature(&node.op) else { return Attrs::default() };
    // The `tf` dialect omits type attributes because its values carry the types, not because the defaults hold.
    let in_dialect = node.op.spelling.contains('.');
    let omitted = signature.defaults.iter().filter(|(key, _)| node.attrs.get(key).is_none());
    let shown = omitted.filter(|(_, attr)| !(in_dialect && holds_types(attr)));
    shown.map(|(key, attr)| (key.clone(), attr.clone())).collect()
}

fn holds_types(attr: &Attr) -> bool {
    match attr {
        Attr::List(items) => matches!(items.first(), Some(Attr::Type(_))),
        _ => matches!(attr, Attr::Type(_)),
    }
}

/// Whether running the operator reads or changes anything but its operands and results.
pub fn is_stateful(op: &Operator) -> bool {
    families::is_stateful(op) || signature(op).is_some_and(|signature| signature.stateful)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{GraphId, Vocabulary};

    #[test]
    fn operands_are_named_in_every_vocabulary() {
        let cases = [
            (Vocabulary::TensorFlow, "Conv2D", "input filter"),
            (Vocabulary::TensorFlow, "ConcatV2", "values[0] values[1] values[2] axis"),
            (Vocabulary::TensorFlow, "DynamicStitch", "indices[0] indices[1] data[0] data[1]"),
            (Vocabulary::Tflite, "TRANSPOSE_CONV", "output_shape filter input bias"),
            (Vocabulary::StableHlo, "dynamic_slice", "operand start[0] start[1]"),
            (Vocabulary::Other, "arith.select", "condition on_true on_false"),
        ];
        for (vocabulary, name, expected) in cases {
            let mut node = Node::new(GraphId::from_index(0), "n", Operator::new(name, vocabulary, name));
            node.inputs.resize(expected.split(' ').count(), None);
            let roles: Vec<Name> = (0..node.inputs.len()).filter_map(|index| operand_role(&node, index)).collect();
            assert_eq!(roles.join(" "), expected);
        }
    }

    #[test]
    fn operators_have_a_category_and_effects() {
        let cases = [
            (Vocabulary::TensorFlow, "Conv2D", Category::Layer, false),
            (Vocabulary::TensorFlow, "TensorArrayReadV3", Category::State, true),
            (Vocabulary::TensorFlow, "StringSplitV2", Category::Text, false),
            (Vocabulary::TensorFlow, "Assign", Category::State, true),
            (Vocabulary::Tflite, "READ_VARIABLE", Category::State, true),
            (Vocabulary::StableHlo, "chlo.broadcast_add", Category::Math, false),
            (Vocabulary::Other, "arith.constant", Category::Constant, false),
            (Vocabulary::Other, "mine.op", Category::Other, false),
        ];
        for (vocabulary, name, expected, stateful) in cases {
            let op = Operator::new(name, vocabulary, name);
            assert_eq!((category(&op), is_stateful(&op)), (expected, stateful), "{name}");
        }
    }

    #[test]
    fn only_omitted_defaults_are_listed() {
        let mut node = Node::new(GraphId::from_index(0), "n", Operator::tensorflow("Sum"));
        node.attrs.push("keep_dims", Attr::Bool(true));
        assert_eq!(omitted_defaults(&node).iter().map(|(key, _)| key.as_str()).collect::<Vec<_>>(), ["Tidx"]);
    }
}
