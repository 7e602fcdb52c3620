//! From `AttrValue` to `Attr`.

use std::sync::Arc;

use bytes::Bytes;
use smol_str::format_smolstr;

use tensorscope_core::model::{Attr, Attrs, FunctionRef, Name};
use tensorscope_core::protobuf::messages::attr_value::Value;
use tensorscope_core::protobuf::messages::{AttrEntry, AttrValue, NameAttrList, TensorProto, TensorShapeProto};
use tensorscope_core::protobuf::{data_type, tensor};

/// Names are meant to be UTF-8. One that is not is still worth showing.
#[inline]
pub fn name(bytes: &[u8]) -> Name {
    match str::from_utf8(bytes) {
        Ok(text) => Name::new(text),
        Err(_) => String::from_utf8_lossy(bytes).into(),
    }
}

/// `source` is the text that the entry was parsed from, if any. `flaws` gets the reason of each unreadable tensor.
pub fn entry(entry: AttrEntry, source: Option<&Bytes>, flaws: &mut Vec<String>) -> (Name, Attr) {
    (name(&entry.key), value(entry.value.unwrap_or_default(), source, flaws))
}

pub fn entries(entries: Vec<AttrEntry>, source: Option<&Bytes>, flaws: &mut Vec<String>) -> Attrs {
    entries.into_iter().map(|each| entry(each, source, flaws)).collect()
}

/// This recurses only as deep as the decoder has let messages nest.
pub fn value(value: AttrValue, source: Option<&Bytes>, flaws: &mut Vec<String>) -> Attr {
    let Some(value) = value.value else { return Attr::Unit };
    match value {
        Value::S(bytes) => Attr::String(bytes),
        Value::I(integer) => Attr::Int(integer),
        Value::F(real) => Attr::Float(real),
        Value::B(flag) => Attr::Bool(flag),
        Value::Type(number) => element_type(number),
        Value::Shape(proto) => shape(&proto),
        Value::Tensor(proto) => constant(*proto, source, flaws),
        Value::Func(proto) => function(proto, source, flaws),
        Value::Placeholder(key) => Attr::Opaque(format_smolstr!("${key}")),
        Value::List(list) => {
            let mut items: Vec<Attr> = list.s.into_iter().map(Attr::String).collect();
            items.extend(list.i.into_iter().map(Attr::Int));
            items.extend(list.f.into_iter().map(Attr::Float));
            items.extend(list.b.into_iter().map(Attr::Bool));
            items.extend(list.r#type.into_iter().map(element_type));
            items.extend(list.shape.iter().map(shape));
            items.extend(list.tensor.into_iter().map(|proto| constant(proto, source, flaws)));
            items.extend(list.func.into_iter().map(|proto| function(proto, source, flaws)));
            Attr::List(items.into())
        }
    }
}

fn element_type(number: i32) -> Attr {
    Attr::Type(Arc::new(data_type::value_type(number)))
}

fn shape(proto: &TensorShapeProto) -> Attr {
    Attr::Shape(Arc::new(tensor::shape(proto)))
}

fn function(proto: NameAttrList, source: Option<&Bytes>, flaws: &mut Vec<String>) -> Attr {
    Attr::Function(Arc::new(FunctionRef { name: proto.name.into(), attrs: entries(proto.attr, source, flaws) }))
}

/// A tensor whose elements cannot be read, as in a graph stripped of its weights, still shows its type.
fn constant(proto: TensorProto, source: Option<&Bytes>, flaws: &mut Vec<String>) -> Attr {
    let layout = tensor::layout(proto.dtype, proto.tensor_shape.as_ref());
    tensor::constant(proto, source).map(Attr::Tensor).unwrap_or_else(|error| {
        flaws.push(error.to_string());
        match layout {
            Ok((dtype, shape)) => Attr::Tensor(tensor::unreadable(dtype, &shape, error.to_string())),
            Err(_) => Attr::Opaque(format_smolstr!("<{error}>")),
        }
    })
}
