//! Folds a long list of inputs or outputs that are numbered alike, such as the caches of a language model.

use std::cmp::Ordering;

use indexmap::IndexMap;

use tensorscope_core::model::{Model, ValueId};

/// Fewer are more likely to be different things that only lack names, as `args_0` and `args_1` do.
const SMALLEST_FAMILY: usize = 6;

/// One row of a folded list.
#[derive(PartialEq, Debug)]
pub struct Family {
    /// `kv_cache_*`, or the name of the only member.
    pub title: String,
    /// Positions in the list, in the natural order of their names.
    pub members: Vec<usize>,
}

/// `layer2` comes before `layer10`.
pub fn natural_order(a: &str, b: &str) -> Ordering {
    alphanumeric_sort::compare_str(a, b)
}

/// Each of `values` in one family. The families are in the order of their first members.
pub fn families(model: &Model, values: &[(&str, ValueId)]) -> Vec<Family> {
    let mut series: IndexMap<(String, String), Vec<usize>> = IndexMap::new();
    for (position, &(name, value)) in values.iter().enumerate() {
        let pattern = name.replace(|letter: char| letter.is_ascii_digit(), "");
        series.entry((pattern, model[value].ty.to_string())).or_default().push(position);
    }
    // The keys and the values of a cache are two series of one length, with one first word.
    let mut joined: IndexMap<(&str, usize), Vec<usize>> = IndexMap::new();
    let mut lists = Vec::new();
    for members in series.into_values() {
        if members.len() < SMALLEST_FAMILY {
            lists.extend(members.into_iter().map(|member| vec![member]));
        } else {
            let (name, _) = values[members[0]];
            let first_word = name.split(|letter: char| !letter.is_alphabetic()).next().unwrap_or_default();
            joined.entry((first_word, members.len())).or_default().extend(members);
        }
    }
    lists.extend(joined.into_values());
    lists.sort_by_cached_key(|members| members.iter().copied().min());
    let mut families = Vec::with_capacity(lists.len());
    for mut members in lists {
        members.sort_by(|&a, &b| natural_order(values[a].0, values[b].0));
        let names: Vec<&str> = members.iter().map(|&member| values[member].0).collect();
        families.push(Family { title: title(&names), members });
    }
    families
}

/// What the names begin with, and a star for the rest.
fn title(names: &[&str]) -> String {
    if let [only] = names {
        return (*only).to_owned();
    }
    let mut prefix = names[0];
    for name in names {
        let difference = prefix.char_indices().zip(name.chars()).find(|((_, own), other)| own != other);
        prefix = &prefix[..difference.map_or(prefix.len().min(name.len()), |((at, _), _)| at)];
    }
    format!("{}*", prefix.trim_end_matches(|letter: char| letter.is_ascii_digit()))
}
