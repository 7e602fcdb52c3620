//! Adapters from each vocabulary's operators to the kernels, and the table that finds them.

mod builtin;
pub mod stablehlo;
pub mod tf;
pub mod tflite;

use std::sync::LazyLock;

pub use builtin::{call_function, call_operator_as_function, plain_callee};
use rustc_hash::FxHashMap;

use super::{Adapter, OpTable};
use tensorscope_core::model::{Operator, Vocabulary};

fn tables() -> impl Iterator<Item = (Vocabulary, OpTable)> {
    let tf = tf::FAMILIES.iter().copied().flatten().map(|&table| (Vocabulary::TensorFlow, table));
    let tflite = tflite::FAMILIES.iter().map(|&table| (Vocabulary::Tflite, table));
    let stablehlo = stablehlo::FAMILIES.iter().map(|&table| (Vocabulary::StableHlo, table));
    tf.chain(tflite).chain(stablehlo).chain([(Vocabulary::Other, builtin::OPS)])
}

static ADAPTERS: LazyLock<FxHashMap<(Vocabulary, &str), Adapter>> = LazyLock::new(|| {
    let entries = |(vocabulary, table): (_, OpTable)| table.iter().map(move |&(name, run)| ((vocabulary, name), run));
    tables().flat_map(entries).collect()
});

pub fn adapter(op: &Operator) -> Option<Adapter> {
    // The standard dialects' arithmetic (`arith.addf`) is listed beside StableHLO's, under its full name.
    let find = |vocabulary| ADAPTERS.get(&(vocabulary, op.name.as_str())).copied();
    find(op.vocabulary).or_else(|| find(Vocabulary::StableHlo).filter(|_| op.name.contains('.')))
}

/// Every operator that can run, sorted by vocabulary and name.
pub fn supported() -> Vec<(Vocabulary, &'static str)> {
    let mut names: Vec<_> = ADAPTERS.keys().copied().chain(super::plan::built_in_operators()).collect();
    names.sort_unstable();
    names.dedup();
    names
}

#[cfg(test)]
mod tests {
    #[test]
    fn no_operator_has_two_adapters() {
        let mut seen = std::collections::BTreeSet::new();
        let names =
            super::tables().flat_map(|(vocabulary, table)| table.iter().map(move |entry| (vocabulary, entry.0)));
        let repeated: Vec<_> = names.filter(|&name| !seen.insert(name)).collect();
        assert_eq!(repeated, []);
    }
}
