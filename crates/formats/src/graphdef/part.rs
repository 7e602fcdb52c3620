//! Saves a part of a GraphDef. Its nodes keep their text or their bytes, and new ones stand where it was cut.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use rustc_hash::FxHashSet;
use tensorscope_core::job::Job;
use tensorscope_core::model::{Diagnostics, GraphKind, Model, NodeId, Origin, Span, Value};
use tensorscope_core::protobuf::wire::{self, Fields, RawField};
use tensorscope_core::protobuf::{data_type, messages, schema, text};

use super::Envelope;
use crate::part::{Part, spliced};

// The fields of a GraphDef.
const NODE: u32 = 1;
const LIBRARY: u32 = 2;
const DEBUG_INFO: u32 = 5;

pub fn write_part(model: &Model, part: &Part) -> Result<Vec<Bytes>> {
    const NOT_BARE: &str = "a part can only be saved from a GraphDef that has nothing around it";
    ensure!(model[part.graph].kind == GraphKind::TopLevel, "only a part of a GraphDef's top level can be saved");
    let added = [placeholders(model, part)?, colocation_targets(model, part), sinks(model, part)?].concat();
    let Some(source) = &model.source else {
        let bytes = &model.modules[0].bytes;
        ensure!(Envelope::of_binary(bytes) == Some(Envelope::Graph), NOT_BARE);
        return as_binary(model, part, bytes, &added);
    };
    let source = source.bytes();
    ensure!(Envelope::of_text(source) == Some(Envelope::Graph), NOT_BARE);
    let dropped = model[part.graph].nodes.iter().filter(|node| !part.nodes.contains(node));
    let removals = dropped.map(|&node| (model[node].span, Bytes::new())).collect();
    let mut pieces = vec![added.into()];
    pieces.extend(spliced(source, Span { start: 0, end: source.len() }, removals));
    Ok(pieces)
}

fn as_binary(model: &Model, part: &Part, bytes: &Bytes, added: &str) -> Result<Vec<Bytes>> {
    let transcoded =
        text::transcode(&schema::GRAPH_DEF, added.as_bytes(), &mut Diagnostics::default(), &Job::default())?;
    let mut head = Vec::new();
    for node in Fields::new(&transcoded).delimited(NODE) {
        let body = wire::begin_delimited(&mut head, NODE);
        let public = whole_fields(node).filter(|(field, _)| field.number < schema::FIRST_PRIVATE_FIELD);
        head.extend(public.flat_map(|(_, whole)| whole));
        wire::end_delimited(&mut head, body);
    }
    let starts: FxHashSet<usize> = part.nodes.iter().map(|&node| model[node].span.start).collect();
    let calls = part.nodes.iter().any(|&node| model.callees(node).next().is_some());
    let kept = whole_fields(bytes).filter(|(field, _)| match field.number {
        NODE => starts.contains(&(field.payload.as_ptr().addr() - bytes.as_ptr().addr())),
        LIBRARY => calls,
        number => number != DEBUG_INFO,
    });
    Ok(std::iter::once(head.into()).chain(kept.map(|(_, whole)| bytes.slice_ref(whole))).collect())
}

/// Each field, with all of its bytes from the tag on.
fn whole_fields(message: &[u8]) -> impl Iterator<Item = (RawField<'_>, &[u8])> {
    let mut fields = Fields::new(message);
    std::iter::from_fn(move || {
        let before = fields.rest;
        let field = fields.next()?;
        Some((field, &before[..before.len() - fields.rest.len()]))
    })
}

/// Each takes the name of the node that it stands for, so that the readers of that node need no change.
fn placeholders(model: &Model, part: &Part) -> Result<String> {
    let mut by_node: BTreeMap<NodeId, BTreeMap<u32, &Value>> = BTreeMap::new();
    for &(_, value) in &part.inputs {
        if let Origin::Node { node, index } = model[value].origin {
            by_node.entry(node).or_default().insert(index, &model[value]);
        }
    }
    let mut text = String::new();
    for (node, results) in by_node {
        let name = &model[node].name;
        let Some((&last, last_value)) = results.last_key_value() else { continue };
        if last == 0 {
            text += &placeholder(name, last_value)?;
            continue;
        }
        // A placeholder has one result, so an `IdentityN` puts each at its old position.
        let mut inputs = String::new();
        let mut types = String::new();
        for position in 0..=last {
            let index = if results.contains_key(&position) { position } else { last };
            let input = format!("{name}/result_{index}");
            if index == position {
                text += &placeholder(&input, results[&index])?;
            }
            write!(inputs, " input: {}", quoted(&input))?;
            write!(types, " type: {}", type_name(results[&index])?)?;
        }
        text += &node_text(name, "IdentityN", &format!("{inputs} attr {{ key: \"T\" value {{ list {{{types} }} }} }}"));
    }
    Ok(text)
}

fn placeholder(name: &str, value: &Value) -> Result<String> {
    let shape = match value.ty.shape.dims() {
        Some(dims) => {
            dims.iter().map(|size| format!(" dim {{ size: {} }}", size.map_or(-1, |size| size as i64))).collect()
        }
        None => " unknown_rank: true".to_owned(),
    };
    let shape = format!(" attr {{ key: \"shape\" value {{ shape {{{shape} }} }} }}");
    Ok(node_text(name, "Placeholder", &(type_attribute("dtype", value)? + &shape)))
}

/// TensorFlow refuses a graph in which a node is to lie beside one that is missing.
fn colocation_targets(model: &Model, part: &Part) -> String {
    let classes = part.nodes.iter().filter_map(|&node| model[node].attrs.get("_class")?.as_list());
    let mut missing: BTreeSet<&str> =
        classes.flatten().filter_map(|class| class.as_str()?.strip_prefix("loc:@")).collect();
    let fed = part.inputs.iter().filter_map(|&(_, value)| model[value].producer());
    for node in part.nodes.iter().copied().chain(fed) {
        missing.remove(model[node].name.as_str());
    }
    missing.into_iter().map(|name| node_text(name, "NoOp", "")).collect()
}

/// A GraphDef's outputs are the values that nothing reads, so one that is read gets a copy.
fn sinks(model: &Model, part: &Part) -> Result<String> {
    let mut text = String::new();
    for value in part.outputs.iter().map(|&(_, value)| value).collect::<BTreeSet<_>>() {
        if model.consumers(value).iter().any(|node| part.nodes.contains(node)) && model[value].ty.dtype.is_some() {
            let name = &model[value].name;
            let fields = format!(" input: {}{}", quoted(name), type_attribute("T", &model[value])?);
            text += &node_text(&format!("{}/output", name.replace(':', "_")), "Identity", &fields);
        }
    }
    Ok(text)
}

fn node_text(name: &str, op: &str, fields: &str) -> String {
    format!("node {{ name: {} op: \"{op}\"{fields} }}\n", quoted(name))
}

fn quoted(text: &str) -> String {
    format!("\"{}\"", text.as_bytes().escape_ascii())
}

fn type_attribute(key: &str, value: &Value) -> Result<String> {
    Ok(format!(" attr {{ key: \"{key}\" value {{ type: {} }} }}", type_name(value)?))
}

fn type_name(value: &Value) -> Result<&'static str> {
    // A quantized type is known by its spelling alone.
    let spelled =
        value.ty.spelling.as_ref().and_then(|name| data_type::number(format!("DT_{name}").to_uppercase().as_bytes()));
    let number = spelled.or_else(|| data_type::number_of(value.ty.dtype?));
    let known = number.and_then(|number| messages::DataType::try_from(number).ok());
    Ok(known.with_context(|| format!("the element type of {:?} is unknown", value.name))?.as_str_name())
}
