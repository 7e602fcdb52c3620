//! A node's attributes, the graphs among them, and the value of a `Constant`.

use std::sync::Arc;

use anyhow::{Context, Result, bail};
use bytes::Bytes;
use smol_str::format_smolstr;
use tensorscope_core::model::{Attr, Attrs, Graph, GraphKind, NodeId};
use tensorscope_core::protobuf::onnx::AttributeProto;
use tensorscope_core::tensor::{Constant, Tensor};

use super::{Reader, types};

/// Graphs in attributes are read by recursion.
const DEEPEST_GRAPH: usize = 64;
/// The integer attributes that hold the number of an element type.
const TYPE_KEYS: [&str; 7] =
    ["to", "dtype", "output_dtype", "output_datatype", "stash_type", "softmax_precision", "precision"];

// The members of `AttributeType` whose value a writer may leave out because it is zero or empty.
const FLOAT: i32 = 1;
const INT: i32 = 2;
const STRING: i32 = 3;

impl Reader<'_> {
    /// The oldest files do not say which field holds the value, so the fields themselves are asked first.
    pub(super) fn attribute(&mut self, node: NodeId, proto: &AttributeProto) -> Result<Attr> {
        let mut items: Vec<Attr> = proto.ints.iter().copied().map(Attr::Int).collect();
        items.extend(proto.floats.iter().copied().map(Attr::Float));
        items.extend(proto.strings.iter().cloned().map(Attr::String));
        items.extend(proto.type_protos.iter().map(|ty| Attr::Type(Arc::new(types::value_type(ty)))));
        for tensor in &proto.tensors {
            items.push(Attr::Tensor(self.tensor(tensor).1?));
        }
        for tensor in &proto.sparse_tensors {
            items.push(Attr::Tensor(self.sparse_tensor(tensor).1?));
        }
        for graph in &proto.graphs {
            items.push(self.region(node, proto.name(), graph)?);
        }
        Ok(match proto {
            _ if !items.is_empty() => Attr::List(items.into()),
            AttributeProto { t: Some(tensor), .. } => Attr::Tensor(self.tensor(tensor).1?),
            AttributeProto { sparse_tensor: Some(tensor), .. } => Attr::Tensor(self.sparse_tensor(tensor).1?),
            AttributeProto { g: Some(graph), .. } => self.region(node, proto.name(), graph)?,
            AttributeProto { tp: Some(ty), .. } => Attr::Type(Arc::new(types::value_type(ty))),
            _ => scalar(proto).unwrap_or_else(|| Attr::List(Arc::new([]))),
        })
    }

    /// Reads a graph as a region of `node`. The attribute is the region's name.
    fn region(&mut self, node: NodeId, key: &str, message: &Bytes) -> Result<Attr> {
        if self.scopes.len() >= DEEPEST_GRAPH {
            bail!("graphs nest deeper than {DEEPEST_GRAPH}");
        }
        let name = format_smolstr!("{}/{key}", self.model[node].op.spelling);
        let embedded = self.model[self.model[node].graph].embedded;
        let region = Graph { parent: Some(node), embedded, ..Graph::new(name, GraphKind::Region) };
        let region = self.read_graph(message, region)?;
        self.model[node].regions.push(region);
        Ok(Attr::Opaque(self.model[region].name.clone()))
    }
}

fn scalar(proto: &AttributeProto) -> Option<Attr> {
    let implied = [(proto.f.is_some(), FLOAT), (proto.i.is_some(), INT), (proto.s.is_some(), STRING)];
    let implied = implied.into_iter().find(|(is_present, _)| *is_present).map(|(_, kind)| kind);
    match proto.r#type.filter(|&kind| kind != 0).or(implied)? {
        FLOAT => Some(Attr::Float(proto.f())),
        INT if TYPE_KEYS.contains(&proto.name()) => {
            Some(types::dtype(proto.i()).map_or(Attr::Int(proto.i()), Attr::dtype))
        }
        INT => Some(Attr::Int(proto.i())),
        STRING => Some(Attr::String(proto.s.clone().unwrap_or_default())),
        _ => None,
    }
}

/// What a `Constant` node gives. Its one attribute's key says of which kind that is.
pub fn constant(attrs: &Attrs) -> Result<Constant> {
    let (key, attr) = attrs.iter().find(|(key, _)| key.contains("value")).context("the constant has no value")?;
    let tensor = match (key.as_str(), attr) {
        (_, Attr::Tensor(constant)) => return Ok(constant.clone()),
        (_, Attr::Int(value)) => Some(Tensor::scalar(*value)),
        (_, Attr::Float(value)) => Some(Tensor::scalar(*value)),
        (_, Attr::String(text)) => Some(Tensor::scalar_string(text.clone())),
        ("value_ints", _) => attr.as_ints().map(Tensor::vector),
        ("value_floats", _) => {
            attr.as_floats().map(|values| Tensor::vector(values.into_iter().map(|value| value as f32).collect()))
        }
        (_, Attr::List(items)) => {
            let strings = items.iter().filter_map(Attr::as_bytes).map(Bytes::copy_from_slice).collect();
            Tensor::from_strings(&[items.len()], strings).ok()
        }
        _ => None,
    };
    Ok(tensor.with_context(|| format!("the attribute {key} holds no constant"))?.into())
}
