//! The definitions of each vocabulary's operators, and the table that finds them. Only these files, and the readers,
//! know operators by name.

mod builtin;
#[cfg(test)]
mod cases;
mod onnx;
pub mod stablehlo;
pub mod tf;
pub mod tflite;
mod views;

use std::sync::LazyLock;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use tensorscope_core::model::{Model, NodeId, Operator, Vocabulary};

use super::{Op, Role};

/// Every definition, of every version.
pub fn all() -> impl Iterator<Item = (Vocabulary, &'static Op)> {
    let tf = tf::FAMILIES.iter().copied().flatten().map(|&table| (Vocabulary::TensorFlow, table));
    let tflite = tflite::FAMILIES.iter().map(|&table| (Vocabulary::Tflite, table));
    let stablehlo = stablehlo::FAMILIES.iter().map(|&table| (Vocabulary::StableHlo, table));
    let onnx = onnx::FAMILIES.iter().map(|&table| (Vocabulary::Onnx, table));
    let tables = tf.chain(tflite).chain(stablehlo).chain(onnx).chain([(Vocabulary::Other, builtin::OPS)]);
    tables.flat_map(|(vocabulary, table)| table.iter().map(move |op| (vocabulary, op)))
}

type Versions = SmallVec<[&'static Op; 1]>;

static DEFINITIONS: LazyLock<FxHashMap<(Vocabulary, &str), Versions>> = LazyLock::new(|| {
    let mut definitions: FxHashMap<_, Versions> = FxHashMap::default();
    for (vocabulary, op) in all() {
        definitions.entry((vocabulary, op.name)).or_default().push(op);
    }
    definitions
});

/// The definition that holds for the operator's version.
pub fn find(operator: &Operator) -> Option<&'static Op> {
    let definitions: &FxHashMap<(Vocabulary, &str), Versions> = &DEFINITIONS;
    let name = operator.name.as_str();
    let mut versions = definitions.get(&(operator.vocabulary, name));
    // The standard dialects' arithmetic (`arith.addf`) is listed beside StableHLO's, under its full name.
    if versions.is_none() && name.contains('.') {
        versions = definitions.get(&(Vocabulary::StableHlo, name));
    }
    versions?.iter().copied().filter(|op| op.since <= operator.version).max_by_key(|op| op.since)
}

/// The definition of what `node` does. It may name a function of its file, or a custom call's target, as its operator.
pub fn definition(model: &Model, node: NodeId) -> Option<&'static Op> {
    if model.function_as_operator(node).is_some() {
        return Some(&builtin::FUNCTION_AS_OPERATOR);
    }
    match stablehlo::custom_target(&model[node]) {
        Some(target) => stablehlo::find_target(target),
        None => find(&model[node].op),
    }
}

/// The role that the node's operator has whatever its attributes and operands. It is cheaper than `runtime::role`.
pub fn fixed_role(model: &Model, node: NodeId) -> Option<Role> {
    definition(model, node)?.role
}

/// Every operator that can run, sorted by vocabulary and name.
pub fn supported() -> Vec<(Vocabulary, &'static str)> {
    let mut names: Vec<_> = DEFINITIONS.keys().copied().collect();
    names.sort_unstable();
    names
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::{Vocabulary, cases};
    use crate::runtime::Settings;

    /// Runs the cases in `files`, which lie beside this one, and gives their text.
    fn check_cases(vocabulary: Vocabulary, files: &[&str]) -> String {
        let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/src/runtime/ops");
        let texts: Vec<String> =
            files.iter().map(|file| std::fs::read_to_string(format!("{folder}/{file}")).unwrap()).collect();
        let all = texts.concat();
        cases::check(vocabulary, &all, &Settings::default());
        cases::assert_complete(vocabulary, &[&all]);
        all
    }

    #[test]
    fn every_tensorflow_operator_gives_its_recorded_values() {
        check_cases(Vocabulary::TensorFlow, &["tf/cases.jsonl", "tf/specified.jsonl"]);
    }

    #[test]
    fn every_stablehlo_operator_and_target_gives_its_recorded_values() {
        let text = check_cases(Vocabulary::StableHlo, &["stablehlo/cases.jsonl", "stablehlo/specified.jsonl"]);
        let mut missing: Vec<_> = super::stablehlo::targets().map(|op| op.name).collect();
        for model in cases::covering_models(Vocabulary::StableHlo, &[&text]) {
            for target in model.nodes.iter().filter_map(super::stablehlo::custom_target) {
                missing.retain(|&name| name != super::stablehlo::find_target(target).unwrap().name);
            }
        }
        assert!(missing.is_empty(), "these targets have no case: {missing:?}");
    }

    #[test]
    fn every_onnx_operator_gives_its_recorded_values() {
        check_cases(Vocabulary::Onnx, &["onnx/cases.jsonl", "onnx/specified.jsonl"]);
    }

    #[test]
    fn every_built_in_operator_gives_its_specified_values() {
        check_cases(Vocabulary::Other, &["builtin.jsonl"]);
    }

    #[test]
    fn no_operator_has_two_definitions() {
        let mut seen = BTreeSet::new();
        let keys = super::all().map(|(vocabulary, op)| (vocabulary, op.name, op.since));
        let repeated: Vec<_> = keys.filter(|&key| !seen.insert(key)).collect();
        assert_eq!(repeated, []);
    }
}
