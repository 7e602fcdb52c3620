//! The GraphDef reader, binary and text, with its function library. MetaGraphs and SavedModels build on it.

mod attrs;
mod debug_info;
mod ends;
mod envelope;
mod library;
mod links;
mod nodes;
mod part;
mod reader;
#[cfg(test)]
mod tests;

use anyhow::{Result, bail};
use bytes::Bytes;
pub use envelope::Envelope;
pub use links::Scope;
pub(crate) use part::write_part;
use prost::Message;
pub use reader::{Reader, Walk};

use crate::{Container, savedmodel};
use tensorscope_core::job::Job;
use tensorscope_core::model::{Attrs, Diagnostics, Model, SourceText};
use tensorscope_core::protobuf::messages::{AttrEntry, TensorShapeProto};
use tensorscope_core::protobuf::wire::Fields;
use tensorscope_core::protobuf::{data_type, schema, tensor, text};
use tensorscope_core::tensor::{Constant, Shape, ValueType};

/// Reads text that holds an `envelope`. A checkpoint and assets are sought in `container`.
pub fn read_text(source: &Bytes, envelope: Envelope, container: &Container, job: &Job) -> Result<Model> {
    job.begin_stage("Parsing the text");
    let mut diagnostics = Diagnostics::default();
    let wire = text::transcode(envelope.schema(), source, &mut diagnostics, job)?;
    let mut reader = Reader::new(envelope.format(), &wire, Some(source), job);
    reader.model.diagnostics = diagnostics;
    reader.model.source = Some(SourceText::new(source.clone()));
    read(reader, envelope, container)
}

pub fn read_binary(wire: &Bytes, envelope: Envelope, container: &Container, job: &Job) -> Result<Model> {
    let mut reader = Reader::new(envelope.format(), wire, None, job);
    reader.model.modules[0].bytes = wire.clone();
    read(reader, envelope, container)
}

fn read(mut reader: Reader, envelope: Envelope, container: &Container) -> Result<Model> {
    reader.job.begin_stage("Building the graph");
    let wire = &reader.wire[..];
    match envelope {
        Envelope::SavedModel => savedmodel::read(&mut reader, wire, container)?,
        Envelope::MetaGraph => savedmodel::read_bare_meta_graph(&mut reader, wire, container)?,
        Envelope::Graph => _ = reader.graph(&[wire])?,
        Envelope::Library => reader.lone_parts(&[], &[wire], &[])?,
        Envelope::Function => reader.lone_parts(&[], &[], &[wire])?,
        Envelope::Node => reader.lone_parts(&[wire], &[], &[])?,
    }
    Ok(reader.model)
}

/// The attributes of a binary NodeDef.
pub fn node_attrs(node_def: Bytes) -> Result<Attrs> {
    let mut attrs = Attrs::default();
    let mut fields = Fields::new(&node_def);
    for field in &mut fields {
        if schema::NODE_DEF.field_numbered(field.number).is_some_and(|known| known.name == "attr") {
            let (key, attr) =
                attrs::entry(AttrEntry::decode(node_def.slice_ref(field.payload))?, None, &mut Vec::new());
            attrs.push(key, attr);
        }
    }
    if !fields.rest.is_empty() {
        bail!("the NodeDef is damaged at byte {}", node_def.len() - fields.rest.len());
    }
    Ok(attrs)
}

/// The tensor that the fields of a TensorProto spell: `dtype: DT_INT32 tensor_shape { } int_val: 1`.
pub fn tensor_from_text(fields: &[u8]) -> Result<Constant> {
    let source = Bytes::copy_from_slice(fields);
    tensor::constant(text::parse(&schema::TENSOR_PROTO, &source)?, Some(&source))
}

/// The shape that the fields of a TensorShapeProto spell: `dim { size: 2 } dim { size: -1 }`.
pub fn shape_from_text(fields: &[u8]) -> Result<Shape> {
    Ok(tensor::shape(&text::parse::<TensorShapeProto>(&schema::TENSOR_SHAPE_PROTO, &Bytes::copy_from_slice(fields))?))
}

/// The element type, with no shape, of a name such as `DT_FLOAT`.
pub fn type_from_name(name: &str) -> Option<ValueType> {
    data_type::number(name.as_bytes()).map(data_type::value_type)
}
