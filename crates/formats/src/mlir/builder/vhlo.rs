//! VHLO, the versioned form in which StableHLO is exported. Its attributes are made what StableHLO itself has, so
//! that one operator serves every version.

use super::Entries;
use crate::stablehlo;
use tensorscope_core::model::Attr;

/// VHLO has no symbols, so these attributes name their functions in strings.
const FUNCTION_KEYS: [&str; 3] = ["callee", "decomposition", "called_computations"];

pub fn as_in_stablehlo(operator: &str, mut attrs: Entries) -> Entries {
    attrs.retain(|(_, attr)| !stands_for_absence(attr));
    for (key, attr) in &mut attrs {
        if FUNCTION_KEYS.contains(&key.as_str()) {
            *attr = match attr.as_list() {
                Some(names) => Attr::List(names.iter().map(as_function).collect()),
                None => as_function(attr),
            };
        }
    }
    stablehlo::grouped(operator, attrs)
}

/// No attribute is optional in VHLO. One that has no default is given as the type `none`.
fn stands_for_absence(attr: &Attr) -> bool {
    matches!(attr, Attr::Type(ty) if matches!(ty.spelling.as_deref(), Some("none" | "!vhlo.none_v1")))
}

fn as_function(name: &Attr) -> Attr {
    name.as_str().map_or_else(|| name.clone(), Attr::function)
}
