//! Which of a model's values the keys of a recording name.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use tensorscope_core::model::{Model, ValueId};

use crate::compare::record::telling_names;
use crate::compare::{Side, names};

/// For some values of a recording, the value of the model that each is a copy of.
pub type Bindings = BTreeMap<ValueId, ValueId>;

/// The key as a file's name could spell it.
fn as_file_name(key: &str) -> String {
    key.replace(|letter: char| !letter.is_ascii_alphanumeric(), "_")
}

/// The model's inputs, by their names or as `input_0`, `input_1` and so on.
pub fn inputs(recording: &Model, side: &Side) -> Bindings {
    let recorded: FxHashMap<String, ValueId> =
        recording.value_ids().rev().map(|id| (as_file_name(names::bare(&recording[id].name)), id)).collect();
    let inputs = side.model.entry_inputs(side.entry);
    let mut bindings = Bindings::new();
    for (position, &(_, input)) in inputs.iter().enumerate() {
        let mut keys: Vec<String> = telling_names(side, input).into_iter().map(as_file_name).collect();
        // An exporter that numbers the arguments may still list them in another order.
        let number = keys.iter().find_map(|key| key.strip_prefix("args_")?.parse().ok()).unwrap_or(position);
        keys.push(format!("input_{number}"));
        if inputs.len() == 1 {
            keys.push("input".into());
        }
        bindings.extend(keys.iter().find_map(|key| recorded.get(key)).map(|&id| (id, input)));
    }
    bindings
}

/// Any value of the entry's graph, by its name, its key in a signature or its index.
pub fn values(dump: &Model, side: &Side) -> Bindings {
    let model = &*side.model;
    let mut known: Vec<(&str, ValueId)> = Vec::new();
    for id in model.value_ids().filter(|&id| model.unwrapped_graph(model[id].graph) == side.entry.graph) {
        known.extend(model[id].aliases.iter().chain([&model[id].name]).map(|name| (name.as_str(), id)));
    }
    for signature in model.signatures.iter().filter(|signature| signature.graph == side.entry.graph) {
        known.extend(signature.inputs.iter().chain(&signature.outputs).map(|(key, id)| (key.as_str(), *id)));
    }
    let exact: FxHashMap<&str, ValueId> = known.iter().rev().copied().collect();
    let mut by_file_name: FxHashMap<String, Option<ValueId>> = FxHashMap::default();
    for &(name, id) in &known {
        let unique = by_file_name.entry(as_file_name(name)).or_insert(Some(id));
        unique.take_if(|other| *other != id);
    }
    let mut bindings = inputs(dump, side);
    for id in dump.value_ids() {
        let key = dump[id].name.as_str();
        let by_index = index_in(key).and_then(|index| exact.get(format!("#{index}").as_str()));
        let found = exact.get(key).or(by_index).copied().or_else(|| *by_file_name.get(&as_file_name(key))?);
        bindings.extend(found.map(|value| (id, value)));
    }
    bindings
}

/// The 12 of `12`, `tensor_12`, `#12` and `name#12`.
fn index_in(key: &str) -> Option<usize> {
    let digits = key.rsplit_once('#').map(|(_, digits)| digits).or(key.strip_prefix("tensor_"));
    digits.unwrap_or(key).parse().ok()
}

/// What some named tensors are to a model.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Purpose {
    /// They are its inputs, and nothing else.
    Feeds,
    /// They come from the program that it was converted from.
    Source,
    /// They are its own values, as some device computed them.
    Dump,
}

impl Purpose {
    pub fn of(recording: &Model, side: &Side) -> Purpose {
        let model = &*side.model;
        let is_input = |id: ValueId| {
            model
                .find_feed(side.entry, &recording[id].name)
                .is_ok_and(|value| model.entry_inputs(side.entry).iter().any(|&(_, input)| input == value))
        };
        let inputs = inputs(recording, side);
        let others = recording.value_ids().filter(|&id| !inputs.contains_key(&id) && !is_input(id)).count();
        // The members of a `Sequential` have numbers as their names, like the tensors of a tflite model.
        let has_its_shape = |id: ValueId, value: ValueId| {
            recording[id].ty.shape.rank().is_none() || recording[id].ty.shape.merge(&model[value].ty.shape).is_some()
        };
        let bindings = values(recording, side);
        let own = bindings.iter().filter(|&(id, &value)| !inputs.contains_key(id) && has_its_shape(*id, value)).count();
        if others == 0 {
            Purpose::Feeds
        } else if 2 * own > others {
            Purpose::Dump
        } else {
            Purpose::Source
        }
    }
}
