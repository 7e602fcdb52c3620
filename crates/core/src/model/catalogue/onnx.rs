//! The names of ONNX operators' operands and results, and their attributes' defaults, by version.
//!
//! `scripts/onnx_catalogue.py` writes the table from the operators' schemas.

use std::sync::LazyLock;

use rustc_hash::FxHashMap;

use crate::model::{Attr, Operator, Vocabulary};
use crate::tensor::DType;

pub struct Schema {
    since: u32,
    /// Names between spaces, as in `families.txt`.
    pub operands: &'static str,
    pub results: &'static str,
    defaults: &'static str,
}

static SCHEMAS: LazyLock<FxHashMap<&str, Vec<Schema>>> = LazyLock::new(|| {
    let mut schemas: FxHashMap<_, Vec<_>> = FxHashMap::default();
    for line in include_str!("onnx.tsv").lines().filter(|line| !line.starts_with('#')) {
        let mut fields = line.split('\t');
        let [name, since, operands, results, defaults] = std::array::from_fn(|_| fields.next().unwrap_or_default());
        schemas.entry(name).or_default().push(Schema {
            since: since.parse().unwrap_or(1),
            operands,
            results,
            defaults,
        });
    }
    schemas
});

/// The schema that holds for the operator's version, or the newest if the version is unknown.
pub fn schema(op: &Operator) -> Option<&'static Schema> {
    if op.vocabulary != Vocabulary::Onnx {
        return None;
    }
    let schemas: &FxHashMap<&str, Vec<Schema>> = &SCHEMAS;
    let versions = schemas.get(op.name.as_str())?;
    versions.iter().rfind(|schema| schema.since <= op.version).or(versions.last())
}

impl Schema {
    pub fn defaults(&self) -> impl Iterator<Item = (&'static str, Attr)> {
        let entries = self.defaults.split(' ').filter_map(|entry| entry.split_once('='));
        entries.map(|(key, text)| (key, attr(text)))
    }
}

fn attr(text: &str) -> Attr {
    if text.contains(',') {
        return Attr::List(text.split(',').map(attr).collect());
    }
    let number = text.parse().map(Attr::Int).or_else(|_| text.parse().map(Attr::Float));
    number.unwrap_or_else(|_| DType::from_name(text).map_or_else(|| Attr::string(text), Attr::dtype))
}
