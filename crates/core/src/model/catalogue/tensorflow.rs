//! The signatures of TensorFlow's operators, from the table that `scripts/tensorflow_catalogue.py` writes.
//!
//! The table has a line for each operator, sorted by name, and a line is parsed when it is first asked for.
//! Its columns are the name, `stateful` or nothing, the operands, the results, and the defaults as JSON.
//! An operand is `name:type`, where the type is `f32`, `$T` (an attribute gives it), `N*$T` (a list of `N`) or
//! `$T...` (a list with a type each).

use std::sync::{Arc, LazyLock, OnceLock};

use serde_json::Value as Json;

use crate::model::{Attr, Attrs, Name};
use crate::tensor::{DType, Shape, ValueType};

/// What an operator or a library function takes and gives.
#[derive(Default, Debug)]
pub struct OpSignature {
    pub inputs: Vec<Argument>,
    pub outputs: Vec<Argument>,
    pub defaults: Attrs,
    pub stateful: bool,
}

/// A named operand or result, or a named list of them.
#[derive(Debug)]
pub struct Argument {
    pub name: Name,
    pub ty: ArgumentType,
    /// The attribute that gives the length of a list of one type.
    pub count: Option<Name>,
}

#[derive(Debug)]
pub enum ArgumentType {
    Fixed(Arc<ValueType>),
    /// The attribute that gives the type.
    Attr(Name),
    /// The attribute that lists a type for each member.
    List(Name),
}

impl OpSignature {
    /// The attribute `key` of a node, or its default.
    pub fn attr<'a>(&'a self, attrs: &'a Attrs, key: &str) -> Option<&'a Attr> {
        attrs.get(key).or_else(|| self.defaults.get(key))
    }

    /// How many values `argument` stands for, if the node's attributes tell.
    pub fn length(&self, argument: &Argument, attrs: &Attrs) -> Option<usize> {
        match (&argument.count, &argument.ty) {
            (Some(key), _) => self.attr(attrs, key)?.as_int()?.try_into().ok(),
            (_, ArgumentType::List(key)) => Some(self.attr(attrs, key)?.as_list()?.len()),
            _ => Some(1),
        }
    }

    /// The type of the member of `argument` at `position`, if the node's attributes tell.
    pub fn member_type<'a>(
        &'a self,
        argument: &'a Argument,
        position: usize,
        attrs: &'a Attrs,
    ) -> Option<&'a Arc<ValueType>> {
        let attr = match &argument.ty {
            ArgumentType::Fixed(ty) => return Some(ty),
            ArgumentType::Attr(key) => self.attr(attrs, key)?,
            ArgumentType::List(key) => self.attr(attrs, key)?.as_list()?.get(position)?,
        };
        match attr {
            Attr::Type(ty) => Some(ty),
            _ => None,
        }
    }
}

impl Argument {
    pub fn is_list(&self) -> bool {
        self.count.is_some() || matches!(self.ty, ArgumentType::List(_))
    }
}

struct Row {
    name: &'static str,
    columns: &'static str,
    parsed: OnceLock<Arc<OpSignature>>,
}

static ROWS: LazyLock<Vec<Row>> = LazyLock::new(|| {
    let rows = include_str!("tensorflow.tsv").lines().filter_map(|line| line.split_once('\t'));
    rows.map(|(name, columns)| Row { name, columns, parsed: OnceLock::new() }).collect()
});

pub fn signature(name: &str) -> Option<&'static Arc<OpSignature>> {
    let row = &ROWS[ROWS.binary_search_by_key(&name, |row| row.name).ok()?];
    Some(row.parsed.get_or_init(|| Arc::new(parse_row(row.columns).unwrap_or_default())))
}

fn parse_row(columns: &str) -> Option<OpSignature> {
    let [stateful, inputs, outputs, defaults] = columns.split('\t').collect::<Vec<_>>()[..] else { return None };

    let defaults: serde_json::Map<String, Json> = serde_json::from_str(defaults).ok()?;
    Some(OpSignature {
        inputs: inputs.split_whitespace().map(parse_argument).collect::<Option<_>>()?,
        outputs: outputs.split_whitespace().map(parse_argument).collect::<Option<_>>()?,
        defaults: defaults.iter().map(|(key, value)| Some((key, parse_default(value)?))).collect::<Option<_>>()?,
        stateful: !stateful.is_empty(),
    })
}

fn parse_argument(text: &str) -> Option<Argument> {
    let (name, ty) = text.split_once(':')?;
    let (count, ty) = match ty.split_once('*') {
        Some((count, ty)) => (Some(count.into()), ty),
        None => (None, ty),
    };
    let ty = match ty.strip_prefix('$') {
        Some(key) if key.ends_with("...") => ArgumentType::List(key.trim_end_matches('.').into()),
        Some(key) => ArgumentType::Attr(key.into()),
        None => ArgumentType::Fixed(parse_type(ty)),
    };
    Some(Argument { name: name.into(), ty, count })
}

/// `f32`, or `u8/quint8` for a quantized type.
fn parse_type(text: &str) -> Arc<ValueType> {
    let (storage, spelling) = text.split_once('/').map_or((text, None), |(storage, own)| (storage, Some(own.into())));
    Arc::new(ValueType { dtype: DType::from_name(storage), spelling, ..ValueType::default() })
}

fn parse_default(value: &Json) -> Option<Attr> {
    Some(match value {
        Json::Bool(flag) => Attr::Bool(*flag),
        Json::Number(number) => number.as_i64().map_or(Attr::Float(number.as_f64()? as f32), Attr::Int),
        Json::String(text) => Attr::string(text),
        Json::Array(items) => Attr::List(items.iter().map(parse_default).collect::<Option<_>>()?),
        _ => match value.as_object()?.iter().next().map(|(kind, value)| (kind.as_str(), value))? {
            ("type", name) => Attr::Type(parse_type(name.as_str()?)),
            ("float", text) => Attr::Float(text.as_str()?.parse().ok()?),
            (_, Json::Array(sizes)) => Attr::Shape(Arc::new(Shape::from_signed(sizes.iter().filter_map(Json::as_i64)))),
            _ => Attr::Shape(Arc::new(Shape::UNRANKED)),
        },
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_table_is_sorted_and_every_row_parses() {
        assert!(ROWS.is_sorted_by_key(|row| row.name));
        for row in ROWS.iter() {
            let signature = parse_row(row.columns).unwrap_or_else(|| panic!("{}", row.name));
            for argument in signature.inputs.iter().chain(&signature.outputs) {
                assert!(!matches!(&argument.ty, ArgumentType::Fixed(ty) if ty.dtype.is_none()), "{}", row.name);
            }
        }
    }
}
