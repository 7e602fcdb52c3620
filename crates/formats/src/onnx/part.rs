//! Saves a part of an ONNX model. Its nodes and weights keep their bytes, and only its ends are written anew.

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use prost::Message;
use rustc_hash::FxHashMap;
use tensorscope_core::model::{Model, NodeId, Origin, ValueId};
use tensorscope_core::protobuf::onnx::{GraphProto, ModelProto, NodeProto, TensorProto, ValueInfoProto};
use tensorscope_core::protobuf::wire::{self, DELIMITED};
use tensorscope_core::tensor::{Constant, alloc};

use super::tensors::{EXTERNAL, is_packed};
use super::{GRAPH, types};
use crate::part::{Part, nested_nodes};

/// What a protocol buffer can hold.
const LARGEST_FILE: usize = i32::MAX as usize;
/// Before this version, each initializer had to be an input too.
const FIRST_IR_WITH_PLAIN_WEIGHTS: i64 = 4;

// Fields of a `GraphProto`.
const NODE: u32 = 1;
const INITIALIZER: u32 = 5;

pub fn write_part(model: &Model, part: &Part) -> Result<Vec<Bytes>> {
    ensure!(model.main_graph() == Some(part.graph), "only a part of an ONNX model's main graph can be saved");
    let file = &model.modules[0].bytes;
    let mut envelope = ModelProto::decode(file.clone())?;
    let original = GraphProto::decode(envelope.graph.take().context("the file holds no graph")?)?;
    let nested: Vec<_> = part.nodes.iter().flat_map(|&node| nested_nodes(model, node)).collect();
    envelope.ir_version = Some(envelope.ir_version().max(FIRST_IR_WITH_PLAIN_WEIGHTS));
    envelope.training_info.clear();
    if nested.iter().all(|&node| model.function_as_operator(node).is_none()) {
        envelope.functions.clear();
    }

    let inputs: Vec<ValueId> = part.inputs.iter().map(|&(_, value)| value).collect();
    let outputs: Vec<ValueId> =
        part.outputs.iter().map(|&(_, value)| value).filter(|&value| !is_left_out(model, value)).collect();
    ensure!(!outputs.is_empty(), "the part has no output that the file names");
    let yielded =
        nested.iter().flat_map(|&node| &model[node].regions).flat_map(|&region| model[region].outputs.clone());
    let read = nested.iter().flat_map(|&node| model[node].operands()).chain(yielded).chain(outputs.iter().copied());
    let stored = read.filter(|value| model[*value].origin == Origin::Stored && !inputs.contains(value));
    let weights: FxHashMap<&str, Option<&Constant>> = stored
        .filter(|&value| model[value].graph == part.graph)
        .map(|value| (model[value].name.as_str(), model[value].constant()))
        .collect();

    let mut graph = Vec::new();
    for &node in &part.nodes {
        push_field(&mut graph, NODE, vec![node_bytes(model, node)]);
    }
    for message in &original.initializer {
        let proto = TensorProto::decode(message.clone())?;
        match weights.get(proto.name()) {
            Some(constant) if proto.data_location() == EXTERNAL => {
                let constant =
                    constant.with_context(|| format!("the external tensor {:?} cannot be read", proto.name()))?;
                push_field(&mut graph, INITIALIZER, inlined(proto, constant)?)
            }
            Some(_) => push_field(&mut graph, INITIALIZER, vec![message.clone()]),
            None => {}
        }
    }
    let mut sparse_initializer = original.sparse_initializer.clone();
    sparse_initializer.retain(|sparse| {
        let values = sparse.values.clone().and_then(|values| TensorProto::decode(values).ok());
        values.is_some_and(|values| weights.contains_key(values.name()))
    });
    let describe =
        |values: &[ValueId]| values.iter().map(|&value| value_info(model, &original, value)).collect::<Result<_>>();
    let name = Some(model[part.graph].name.to_string());
    let ends = GraphProto {
        name,
        input: describe(&inputs)?,
        output: describe(&outputs)?,
        sparse_initializer,
        ..GraphProto::default()
    };
    graph.push(ends.encode_to_vec().into());

    let mut pieces = vec![Bytes::from(envelope.encode_to_vec())];
    push_field(&mut pieces, GRAPH, graph);
    let size: usize = pieces.iter().map(Bytes::len).sum();
    ensure!(
        size <= LARGEST_FILE,
        "the part would take {}, which is too much for one ONNX file",
        alloc::format_bytes(size as f64)
    );
    Ok(pieces)
}

fn node_bytes(model: &Model, node: NodeId) -> Bytes {
    model.modules[0].bytes.slice(model[node].span.start..model[node].span.end)
}

/// An optional result that the node does not ask for has a name only in our model.
fn is_left_out(model: &Model, value: ValueId) -> bool {
    let producer = model[value].producer().and_then(|node| NodeProto::decode(node_bytes(model, node)).ok());
    producer.is_some_and(|node| node.output.iter().all(|name| *name != model[value].name))
}

fn push_field(pieces: &mut Vec<Bytes>, number: u32, content: Vec<Bytes>) {
    let mut header = Vec::new();
    wire::put_tag(&mut header, number, DELIMITED);
    wire::put_varint(&mut header, content.iter().map(Bytes::len).sum::<usize>() as u64);
    pieces.push(header.into());
    pieces.extend(content);
}

/// A tensor whose elements lie in another file, with those elements in it, so that the part is one file.
fn inlined(proto: TensorProto, constant: &Constant) -> Result<Vec<Bytes>> {
    const RAW_DATA: u32 = 9;
    let tensor = constant.read()?;
    let raw = match tensor.packed_bytes() {
        Some(packed) => packed,
        None => {
            ensure!(!is_packed(tensor.dtype()), "external tensors of {} cannot be saved", tensor.dtype());
            tensor.bytes()?
        }
    };
    let header = TensorProto { data_location: None, external_data: Vec::new(), raw_data: None, ..proto };
    let mut pieces = vec![header.encode_to_vec().into()];
    push_field(&mut pieces, RAW_DATA, vec![raw.clone()]);
    Ok(pieces)
}

/// What the file declares of one of its own ends, or else what is known of the value.
fn value_info(model: &Model, original: &GraphProto, value: ValueId) -> Result<ValueInfoProto> {
    let value = &model[value];
    let declared = |info: &&ValueInfoProto| info.name() == value.name && info.r#type.is_some();
    if let Some(info) = original.input.iter().chain(&original.output).find(declared) {
        return Ok(info.clone());
    }
    let ty = types::type_proto(&value.ty).or_else(|| original.value_info.iter().find(declared)?.r#type.clone());
    let ty = ty.with_context(|| format!("the element type of {:?} is unknown", value.name))?;
    Ok(ValueInfoProto { name: Some(value.name.to_string()), r#type: Some(ty) })
}
