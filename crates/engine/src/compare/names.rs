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

/// The name that a value's operation had in the program, if it has one. A number given by position is no name.
pub fn of_value(model: &Model, value: ValueId) -> Option<&str> {
    let name = model[value].producer().map_or(&model[value].name, |node| model[node].scoped_name());
    let name = match name.rsplit_once('#') {
        Some((stem, index)) if index.bytes().all(|byte| byte.is_ascii_digit()) => stem,
        _ => name,
    };
    (!is_generic(name)).then_some(name)
}

/// An input's or output's name without what exporters add to it: `serving_default_x:0` is `x`.
pub fn bare(name: &str) -> &str {
    let name = name.strip_suffix(":0").unwrap_or(name);
    name.strip_prefix("serving_default_").unwrap_or(name)
}

/// Whether an exporter made the name up, so that it says nothing about which value it is.
pub fn is_generic(name: &str) -> bool {
    const MADE_UP: [&str; 6] = ["", "Identity", "PartitionedCall", "StatefulPartitionedCall", "output", "t"];
    let stem = name.trim_end_matches(|letter: char| letter.is_ascii_digit() || matches!(letter, '_' | ':'));
    name.starts_with(['%', '#']) || MADE_UP.contains(&stem)
}
