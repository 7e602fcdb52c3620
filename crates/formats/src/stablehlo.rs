//! What the forms of StableHLO outside its own dialect have in common.

use std::sync::Arc;

use tensorscope_core::model::{Attr, Attrs, Name};

const ALGORITHM_FIELDS: [&str; 7] = [
    "lhs_precision_type",
    "rhs_precision_type",
    "accumulation_type",
    "lhs_component_count",
    "rhs_component_count",
    "num_primitive_operations",
    "allow_imprecise_accumulation",
];

/// Puts the fields of each structured attribute, which a flatbuffer and VHLO list one by one, into a dictionary.
pub fn grouped(operator: &str, fields: Vec<(Name, Attr)>) -> Vec<(Name, Attr)> {
    let mut attrs = Vec::new();
    let mut groups: Vec<(&str, Attrs)> = Vec::new();
    for (key, attr) in fields {
        let Some(group) = group_of(operator, &key) else {
            attrs.push((key, attr));
            continue;
        };
        match groups.iter_mut().find(|(name, _)| *name == group) {
            Some((_, members)) => members.push(key, attr),
            None => groups.push((group, Attrs::from_iter([(key, attr)]))),
        }
    }
    attrs.extend(groups.into_iter().map(|(name, members)| (name.into(), Attr::Dict(Arc::new(members)))));
    attrs
}

fn group_of(operator: &str, key: &str) -> Option<&'static str> {
    // A key with a dialect in front is an annotation, and no field of the operator.
    if key.contains('.') {
        return None;
    }
    match operator {
        "dot_general" if key.ends_with("_dimensions") => Some("dot_dimension_numbers"),
        "dot_general" if ALGORITHM_FIELDS.contains(&key) => Some("algorithm"),
        "convolution" | "dynamic_conv" if key.contains("_dimension") => Some("dimension_numbers"),
        "gather" | "dynamic_gather" if key.contains("_dim") || key == "start_index_map" => Some("dimension_numbers"),
        "scatter" if key.contains("_dim") => Some("scatter_dimension_numbers"),
        _ => None,
    }
}
