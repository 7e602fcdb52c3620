//! Which message a file holds. A protocol buffer does not say, so it is told from where the nodes lie.

use tensorscope_core::model::Format;
use tensorscope_core::protobuf::schema::{self, Message};
use tensorscope_core::protobuf::text;
use tensorscope_core::protobuf::wire::{DELIMITED, Fields, VARINT};

/// How far into a text, and how many fields into a binary message, the signs of a graph are sought.
const TEXT_SEARCHED: usize = 1 << 20;
const FIELDS_SEARCHED: usize = 16;

/// The outermost message. The last three occur only as pasted excerpts.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Envelope {
    SavedModel,
    MetaGraph,
    Graph,
    Library,
    Function,
    Node,
}

impl Envelope {
    pub fn schema(self) -> &'static Message {
        match self {
            Envelope::SavedModel => &schema::SAVED_MODEL,
            Envelope::MetaGraph => &schema::META_GRAPH_DEF,
            Envelope::Graph => &schema::GRAPH_DEF,
            Envelope::Library => &schema::FUNCTION_DEF_LIBRARY,
            Envelope::Function => &schema::FUNCTION_DEF,
            Envelope::Node => &schema::NODE_DEF,
        }
    }

    pub fn format(self) -> Format {
        if self == Envelope::SavedModel { Format::SavedModel } else { Format::GraphDef }
    }

    /// For text whose very first word gives it away.
    pub fn of_text(text: &[u8]) -> Option<Envelope> {
        let start = text::first_token(text);
        let head = head(&text[start..]);
        let (0, first) = text::field_names(head).next()? else { return None };
        match first {
            b"name" | b"op" => has_operators(head).then(|| holder_of_nodes(head).unwrap_or(Envelope::Node)),
            // Other frameworks have a `node` too, but with other fields.
            b"node" if !has_operators(head) && text::field_names(head).any(|(_, name)| is_foreign(name)) => None,
            _ => holder_of(first),
        }
    }

    /// For text that begins with something else, or in the middle of a node.
    pub fn of_excerpt(text: &[u8]) -> Option<Envelope> {
        if has_operators(head(text)) { holder_of_nodes(head(text)) } else { None }
    }

    pub fn of_binary(bytes: &[u8]) -> Option<Envelope> {
        let paths_to_nodes: [(Envelope, &[u32]); 4] = [
            (Envelope::Graph, &[1]),
            (Envelope::MetaGraph, &[2, 1]),
            (Envelope::SavedModel, &[2, 2, 1]),
            (Envelope::Graph, &[2, 1, 3]),
        ];
        let found = paths_to_nodes.into_iter().find(|(_, path)| leads_to_node(bytes, path));
        found.map(|(envelope, _)| envelope).or_else(|| without_nodes(bytes))
    }
}

fn head(text: &[u8]) -> &[u8] {
    &text[..text.len().min(TEXT_SEARCHED)]
}

fn holder_of(field: &[u8]) -> Option<Envelope> {
    Some(match field {
        b"saved_model_schema_version" | b"meta_graphs" => Envelope::SavedModel,
        b"meta_info_def" | b"graph_def" => Envelope::MetaGraph,
        b"node" | b"library" | b"versions" => Envelope::Graph,
        b"function" => Envelope::Library,
        b"signature" | b"node_def" => Envelope::Function,
        _ => return None,
    })
}

fn holder_of_nodes(text: &[u8]) -> Option<Envelope> {
    text::field_names(text).find_map(|(_, name)| holder_of(name))
}

fn has_operators(text: &[u8]) -> bool {
    text::field_names(text).any(|(_, name)| name == b"op")
}

fn is_foreign(field: &[u8]) -> bool {
    matches!(field, b"calculator" | b"op_type")
}

/// Whether the fields with the numbers in `path`, one inside the other, lead to what looks like a NodeDef.
fn leads_to_node(message: &[u8], path: &[u32]) -> bool {
    if let Some((&number, rest)) = path.split_first() {
        return Fields::new(message).delimited(number).take(FIELDS_SEARCHED).any(|inner| leads_to_node(inner, rest));
    }
    let name = Fields::new(message).delimited(1).next().unwrap_or_default();
    let op = Fields::new(message).delimited(2).next().unwrap_or_default();
    !name.is_empty() && !op.is_empty() && op.iter().all(|byte| byte.is_ascii_alphanumeric() || b"_>.-".contains(byte))
}

/// A sound graph or SavedModel with no node in it.
fn without_nodes(bytes: &[u8]) -> Option<Envelope> {
    if bytes.starts_with(&[8, 1]) && consists_of(bytes, &[(1, VARINT), (2, DELIMITED)], 2) {
        return Some(Envelope::SavedModel);
    }
    consists_of(bytes, &[(2, DELIMITED), (4, DELIMITED)], 4).then_some(Envelope::Graph)
}

/// Whether the message is whole, has only fields of the `expected` numbers and wire types, and ends with `last`.
fn consists_of(message: &[u8], expected: &[(u32, u8)], last: u32) -> bool {
    let mut fields = Fields::new(message);
    fields.clone().last().is_some_and(|field| field.number == last)
        && fields.all(|field| !field.cut && expected.contains(&(field.number, field.wire_type)))
        && fields.rest.is_empty()
}
