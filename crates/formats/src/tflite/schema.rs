//! The definitions of `proto/tflite.schema`, and tables turned into attributes by them.

use std::sync::{Arc, LazyLock};

use rustc_hash::FxHashMap;

use super::flexbuffer;
use crate::damage::{Damage, Read};
use crate::flatbuffer::{Buffer, Table};
use tensorscope_core::model::{Attr, Attrs, Name};
use tensorscope_core::tensor::DType;

static SCHEMA: LazyLock<FxHashMap<&str, Definition>> =
    LazyLock::new(|| parse(include_str!("../../../../proto/tflite.schema")));

type Members = Vec<(i64, &'static str)>;

enum Definition {
    Enum { storage: &'static str, members: Members },
    Union(Members),
    Table(Vec<Field>),
}

struct Field {
    name: &'static str,
    ty: &'static str,
    /// `None` for a field that is shown only when stored.
    default: Option<i64>,
}

fn parse(text: &'static str) -> FxHashMap<&'static str, Definition> {
    let mut entries: Vec<Vec<&str>> = Vec::new();
    for line in text.lines().filter(|line| !line.is_empty() && !line.starts_with('#')) {
        match entries.last_mut() {
            Some(words) if line.starts_with(' ') => words.extend(line.split_whitespace()),
            _ => entries.push(line.split_whitespace().collect()),
        }
    }
    entries.iter().map(|words| definition(words)).collect()
}

fn definition(words: &[&'static str]) -> (&'static str, Definition) {
    match *words {
        ["enum", name, storage, ref rest @ ..] => (name, Definition::Enum { storage, members: members(rest) }),
        ["union", name, ref rest @ ..] => (name, Definition::Union(members(rest))),
        ["table", name, ref rest @ ..] => (name, Definition::Table(rest.iter().copied().map(field).collect())),
        _ => unreachable!("the built-in schema has a definition of an unknown kind"),
    }
}

fn members(words: &[&'static str]) -> Members {
    let mut members = Members::new();
    let mut number = -1;
    for word in words {
        let (start, name) = word.split_once('=').unwrap_or(("", word));
        number = start.parse().unwrap_or(number + 1);
        members.push((number, name));
    }
    members
}

fn field(word: &'static str) -> Field {
    let (name, ty) = word.split_once(':').unwrap_or((word, ""));
    let (ty, default) = ty.split_once('=').unwrap_or((ty, "0"));
    match ty.strip_suffix('?') {
        Some(ty) => Field { name, ty, default: None },
        None => Field { name, ty, default: default.parse().ok() },
    }
}

/// The name of an enumeration's or union's member.
pub fn member(definition: &str, number: i64) -> Option<&'static str> {
    match SCHEMA.get(definition)? {
        Definition::Enum { members, .. } | Definition::Union(members) => {
            members.iter().find(|&&(member, _)| member == number).map(|&(_, name)| name)
        }
        Definition::Table(_) => None,
    }
}

/// The element types, by their `TensorType` numbers.
const TYPES: [DType; 23] = {
    use DType::*;
    [
        F32, F16, I32, U8, I64, String, Bool, I16, C64, I8, F64, C128, U64, Resource, Variant, U32, U16, I4, BF16, I2,
        U4, F8E4M3FN, F8E5M2,
    ]
};

pub fn dtype(number: i64) -> Option<DType> {
    TYPES.get(usize::try_from(number).ok()?).copied()
}

pub fn type_number(dtype: DType) -> Option<i64> {
    TYPES.iter().position(|&known| known == dtype).map(|number| number as i64)
}

/// The types that are positions in one of the model's lists.
const INDEX_TYPES: [&str; 4] = ["subgraph", "tensor", "buffer", "code"];

/// The stored type of a number, or `None` for a type that is reached through an offset.
fn storage(ty: &'static str) -> Option<&'static str> {
    match ty {
        "bool" | "i8" | "dtype" => Some("i8"),
        "u32" | "f32" => Some("u32"),
        "i16" | "i32" | "i64" => Some(ty),
        _ if INDEX_TYPES.contains(&ty) => Some("i32"),
        _ => match SCHEMA.get(ty)? {
            Definition::Enum { storage, .. } => Some(storage),
            _ => None,
        },
    }
}

/// The bytes that a number of this type takes.
pub fn number_size(ty: &'static str) -> Option<usize> {
    Some(match storage(ty)? {
        "i8" => 1,
        "i16" => 2,
        "i64" => 8,
        _ => 4,
    })
}

/// A field and its place. A union's member number lies in the slot before.
pub struct Slot {
    pub name: &'static str,
    pub ty: &'static str,
    pub number: usize,
    pub default: Option<i64>,
    pub is_union: bool,
}

impl Slot {
    /// Of a number, or of an offset.
    pub fn size(&self) -> usize {
        number_size(self.ty).unwrap_or(4)
    }

    pub fn is_index(&self) -> bool {
        INDEX_TYPES.contains(&self.ty)
    }

    pub fn item_type(&self) -> Option<&'static str> {
        self.ty.strip_prefix('[')?.strip_suffix(']')
    }

    /// For a string, or a vector of numbers.
    pub fn item_size(&self) -> Option<usize> {
        if ["string", "bytes", "flexbuffer"].contains(&self.ty) { Some(1) } else { number_size(self.item_type()?) }
    }
}

/// The fields of a table. One that the schema leaves out has none.
pub fn slots(table: &str) -> impl Iterator<Item = Slot> + use<> {
    let fields: &'static [Field] = match SCHEMA.get(table) {
        Some(Definition::Table(fields)) => fields,
        _ => &[],
    };
    let mut end = 0;
    fields.iter().map(move |&Field { name, ty, default }| {
        let is_union = matches!(SCHEMA.get(ty), Some(Definition::Union(_)));
        end += 1 + usize::from(is_union);
        Slot { name, ty, number: end - 1, default, is_union }
    })
}

/// Recurses only as deep as the schema, which has no cycle.
pub struct Decoder<'a> {
    pub subgraph_names: &'a [Name],
}

impl Decoder<'_> {
    /// Every field of `table`, with defaults for the numbers that it leaves out.
    pub fn table(&self, table: Table, name: &str) -> Read<Attrs> {
        let mut attrs = Attrs::default();
        for slot in slots(name).filter(|slot| slot.name != "_") {
            let attr = match (table.field(slot.number), slot.default) {
                _ if slot.is_union => self.union(table, slot.number - 1, slot.ty)?,
                (Some(at), _) => Some(self.value(table.buffer, at, slot.ty)?),
                (None, Some(default)) if storage(slot.ty).is_some() => {
                    Some(self.interpret(default, slot.ty, table.position)?)
                }
                _ => None,
            };
            if let Some(attr) = attr {
                attrs.push(Name::new_static(slot.name), attr);
            }
        }
        Ok(attrs)
    }

    fn union(&self, table: Table, slot: usize, ty: &str) -> Read<Option<Attr>> {
        let Some((name, inner)) = member(ty, table.number::<u8>(slot)?.into()).zip(table.table(slot + 1)?) else {
            return Ok(None);
        };
        let fields = Attr::Dict(Arc::new(self.table(inner, name)?));
        Ok(Some(Attr::Dict(Arc::new(Attrs::from_iter([(name, fields)])))))
    }

    /// The value of the field or vector item at `at`.
    fn value(&self, buffer: &Buffer, at: usize, ty: &'static str) -> Read<Attr> {
        if let Some(storage) = storage(ty) {
            let number = match storage {
                "i8" => buffer.number::<i8>(at)?.into(),
                "i32" => buffer.number::<i32>(at)?.into(),
                "u32" => buffer.number::<u32>(at)?.into(),
                _ => buffer.number::<i64>(at)?,
            };
            return self.interpret(number, ty, at);
        }
        let position = buffer.follow(at)?;
        if let Some(item) = ty.strip_prefix('[').and_then(|ty| ty.strip_suffix(']')) {
            let size = number_size(item).unwrap_or(4);
            let range = buffer.vector(position, size)?;
            buffer.charge(position, range.len())?;
            return range.step_by(size).map(|at| self.value(buffer, at, item)).collect::<Read<_>>().map(Attr::List);
        }
        Ok(match ty {
            "string" | "bytes" => Attr::String(buffer.text(position)?),
            "flexbuffer" => {
                let bytes = buffer.text(position)?;
                flexbuffer::decode(&bytes).unwrap_or(Attr::String(bytes))
            }
            _ => Attr::Dict(Arc::new(self.table(buffer.table(position)?, ty)?)),
        })
    }

    fn interpret(&self, number: i64, ty: &str, at: usize) -> Read<Attr> {
        Ok(match ty {
            "bool" => Attr::Bool(number != 0),
            "f32" => Attr::Float(f32::from_bits(number as u32)),
            "dtype" => dtype(number).map_or(Attr::Int(number), Attr::dtype),
            "subgraph" => {
                let name = usize::try_from(number).ok().and_then(|index| self.subgraph_names.get(index));
                Attr::function(name.ok_or_else(|| Damage::new(at, format!("there is no subgraph {number}")))?.clone())
            }
            _ => member(ty, number).map_or(Attr::Int(number), |name| Attr::Enum(Name::new_static(name))),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_type_that_the_schema_names_is_defined() {
        let known = |ty: &'static str| {
            let ty = ty.trim_matches(['[', ']']);
            storage(ty).is_some() || SCHEMA.contains_key(ty) || ["", "string", "bytes", "flexbuffer"].contains(&ty)
        };
        for (name, definition) in SCHEMA.iter() {
            match definition {
                Definition::Table(fields) => assert!(fields.iter().all(|field| known(field.ty)), "{name}"),
                Definition::Union(members) => assert!(members.iter().all(|member| known(member.1)), "{name}"),
                Definition::Enum { storage, .. } => assert!(known(storage), "{name}"),
            }
        }
        assert_eq!([3, 150].map(|code| member("Operator", code)), [Some("CONV_2D"), Some("GELU")]);
    }
}
