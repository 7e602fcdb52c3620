//! What is left of a source's names after conversion.

use tensorscope_core::model::{Model, ValueId};

/// The names that a fused name joins.
pub fn members(name: &str) -> impl Iterator<Item = &str> {
    name.split(';').filter(|member| !member.is_empty())
}

/// What a member may have been called: the converter appends digits to make names unique.
pub fn spellings(member: &str) -> impl Iterator<Item = &str> {
    let digits = member.bytes().rev().take_while(u8::is_ascii_digit).count().min(2);
    (0..=digits).map(move |cut| &member[..member.len() - cut]).filter(|name| !name.is_empty())
}

/// Whether the name of `b`'s operation says that it came from `a`'s. An MLIR value's number is no name.
pub fn are_related(a_model: &Model, a: ValueId, b_model: &Model, b: ValueId) -> bool {
    fn name(model: &Model, value: ValueId) -> Option<&str> {
        let name = model[value].producer().map_or(&model[value].name, |node| model[node].scoped_name());
        (!name.starts_with(['%', '#'])).then_some(name)
    }
    let (Some(source), Some(converted)) = (name(a_model, a), name(b_model, b)) else { return false };
    source == converted
        || members(converted).flat_map(spellings).any(|member| members(source).any(|name| name == member))
}

/// An input's or output's name without what exporters add to it: `serving_default_x:0` is `x`.
pub fn bare(name: &str) -> &str {
    let name = name.strip_suffix(":0").unwrap_or(name);
    name.strip_prefix("serving_default_").unwrap_or(name)
}

/// Whether an exporter made the name up, so that it says nothing about which value it is.
pub fn is_generic(name: &str) -> bool {
    let stem = name.trim_end_matches(|letter: char| letter.is_ascii_digit() || matches!(letter, '_' | ':'));
    name.starts_with(['%', '#'])
        || matches!(stem, "" | "Identity" | "PartitionedCall" | "StatefulPartitionedCall" | "output" | "t")
}
