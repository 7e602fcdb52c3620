//! Categories, operand names and effects of the operators of every vocabulary, from `families.txt`.

use std::sync::LazyLock;

use rustc_hash::FxHashMap;

use super::{Category, member, onnx};
use crate::model::{Name, Node, Operator, Vocabulary};

#[derive(Clone, Copy)]
struct Family {
    category: Category,
    stateful: bool,
    operands: &'static str,
    results: &'static str,
}

#[derive(Default)]
struct Table {
    by_name: FxHashMap<(Vocabulary, &'static str), Family>,
    /// Names with a `*`, as the text before and after it. The first that fits counts.
    patterns: Vec<(Vocabulary, &'static str, &'static str, Family)>,
}

static TABLE: LazyLock<Table> = LazyLock::new(|| parse(include_str!("families.txt")).unwrap_or_default());

const VOCABULARIES: [Vocabulary; 5] =
    [Vocabulary::TensorFlow, Vocabulary::Tflite, Vocabulary::StableHlo, Vocabulary::Onnx, Vocabulary::Other];

const CATEGORIES: [Category; 13] = {
    use Category::*;
    [Layer, Activation, Normalization, Pooling, Math, Shape, Quantization, Text, Control, State, Constant, Input, Other]
};

fn parse(text: &'static str) -> Option<Table> {
    let mut table = Table::default();
    let mut section = None;
    for line in text.lines().filter(|line| !line.is_empty() && !line.starts_with('#')) {
        if let Some(heading) = line.strip_prefix('[') {
            let (vocabulary, category) = heading.strip_suffix(']')?.split_once(' ')?;
            let vocabulary = VOCABULARIES.into_iter().find(|known| format!("{known:?}") == vocabulary)?;
            section = Some((vocabulary, CATEGORIES.into_iter().find(|known| format!("{known:?}") == category)?));
            continue;
        }
        let (vocabulary, category) = section?;
        let (names, roles) = line.split_once(':').unwrap_or((line, ""));
        let (operands, results) = roles.split_once("->").unwrap_or((roles, ""));
        for name in names.split_whitespace() {
            let family = Family { category, stateful: name.ends_with('!'), operands, results };
            let name = name.trim_end_matches('!');
            if let Some((prefix, suffix)) = name.split_once('*') {
                table.patterns.push((vocabulary, prefix, suffix, family));
            } else if table.by_name.insert((vocabulary, name), family).is_some() {
                return None;
            }
        }
    }
    Some(table)
}

fn find(op: &Operator) -> Option<Family> {
    // The annotation shortens the keys' lifetime, so that a borrowed name can be looked up.
    let by_name: &FxHashMap<(Vocabulary, &str), Family> = &TABLE.by_name;
    if let Some(&family) = by_name.get(&(op.vocabulary, op.name.as_str())) {
        return Some(family);
    }
    for &(vocabulary, prefix, suffix, family) in &TABLE.patterns {
        if vocabulary == op.vocabulary && op.name.starts_with(prefix) && op.name.ends_with(suffix) {
            return Some(family);
        }
    }
    None
}

pub fn category(op: &Operator) -> Category {
    find(op).map_or(Category::Other, |family| family.category)
}

pub fn is_stateful(op: &Operator) -> bool {
    find(op).is_some_and(|family| family.stateful)
}

pub fn operand_role(node: &Node, index: usize) -> Option<Name> {
    if let Some(schema) = onnx::schema(&node.op) {
        return role(schema.operands, node.inputs.len(), index);
    }
    role(find(&node.op)?.operands, node.inputs.len(), index)
}

pub fn result_role(node: &Node, index: usize) -> Option<Name> {
    if let Some(schema) = onnx::schema(&node.op) {
        return role(schema.results, node.outputs.len(), index);
    }
    role(find(&node.op)?.results, node.outputs.len(), index)
}

/// The lists among `roles` share evenly what the single ones leave of `total`.
fn role(roles: &'static str, total: usize, mut index: usize) -> Option<Name> {
    let lists = roles.matches("...").count();
    let share = (total + lists).saturating_sub(roles.split_whitespace().count()) / lists.max(1);
    for role in roles.split_whitespace() {
        match role.strip_suffix("...") {
            Some(list) if index < share => return Some(if share == 1 { list.into() } else { member(list, index) }),
            Some(_) => index -= share,
            None if index == 0 => return Some(role.into()),
            None => index -= 1,
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_table_parses_and_names_only_real_tensorflow_operators() {
        let table = parse(include_str!("families.txt")).expect("no bad heading and no name twice");
        let only_in_mlir = |name: &str| name.ends_with("Region") || ["Yield", "ToBool", "LegacyCall"].contains(&name);
        let names = table.by_name.keys().filter(|(vocabulary, _)| *vocabulary == Vocabulary::TensorFlow);
        let unknown =
            names.filter(|(_, name)| super::super::tensorflow::signature(name).is_none() && !only_in_mlir(name));
        assert_eq!(unknown.map(|(_, name)| *name).collect::<Vec<_>>(), [""; 0]);
    }
}
