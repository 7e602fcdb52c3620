//! Builtin attributes, dictionaries and attribute aliases.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::DEEPEST_ATTRIBUTE;
use super::builder::{Entries, dictionary};
use super::cursor::{Parsed, to_name};
use super::dialect_attributes::demangled;
use super::elements::{float_value, integer_value};
use super::parser::Parser;
use super::types::Type;
use crate::mlir::extent::Extent;
use tensorscope_core::model::Attr;
use tensorscope_core::tensor::{DType, Shape, TypeKind, ValueType};

/// What aliases expand to is counted, and stops at a limit.
pub struct Aliases<'t> {
    values: FxHashMap<&'t str, (Attr, Extent)>,
    items_left: usize,
}

impl Aliases<'_> {
    pub fn new(items_left: usize) -> Self {
        Aliases { values: FxHashMap::default(), items_left }
    }

    pub fn clear(&mut self) {
        self.values = FxHashMap::default();
    }
}

impl<'t> Parser<'t> {
    /// `#name = attribute`
    pub fn attribute_alias(&mut self) -> Parsed<()> {
        let name = self.cursor.prefixed(b'#').ok_or_else(|| self.cursor.fault("expected the name of an alias"))?;
        self.cursor.expect(b'=')?;
        if let Some(location) = self.cursor.location()? {
            self.locations.define(name, location);
        } else {
            let attr = self.attribute()?;
            let extent = Extent::of(&attr);
            self.aliases.values.insert(name, (attr, extent));
        }
        Ok(())
    }

    /// The value of the alias `name`, or that name if it has none or too large a one.
    pub fn aliased(&mut self, name: &str) -> Attr {
        let Some((attr, extent)) = self.aliases.values.get(name) else { return Attr::Opaque(name.into()) };
        if extent.items <= self.aliases.items_left && self.attribute_depth + extent.depth <= DEEPEST_ATTRIBUTE {
            self.aliases.items_left -= extent.items;
            return attr.clone();
        }
        self.aliases.values.remove(name);
        self.warn(self.cursor.last_end, format!("{name} expands beyond the limit, and is shown by name"), None);
        Attr::Opaque(name.into())
    }

    /// `{key = value, flag}`, which in 2018 was `{key: value}`.
    pub fn dictionary(&mut self, entries: &mut Entries) -> Parsed<()> {
        self.list(b'{', b'}', |parser| {
            let key = parser.cursor.key()?;
            let has_value = parser.cursor.eat(b'=') || parser.cursor.eat(b':');
            entries.push((key, if has_value { parser.attribute()? } else { Attr::Unit }));
            Ok(())
        })
    }

    pub fn attribute(&mut self) -> Parsed<Attr> {
        self.nested(|parser| parser.any_attribute(true))
    }

    /// An attribute within custom syntax, where a `: type` after it belongs to the operation.
    pub fn untyped_attribute(&mut self) -> Parsed<Attr> {
        self.nested(|parser| parser.any_attribute(false))
    }

    fn any_attribute(&mut self, is_typed: bool) -> Parsed<Attr> {
        let start = self.cursor.position;
        match self.cursor.peek() {
            b'"' => {
                let bytes = self.string()?;
                self.type_suffix(is_typed)?;
                Ok(demangled(&bytes).unwrap_or(Attr::String(bytes)))
            }
            b'[' => self.attribute_list(),
            b'{' => {
                let mut entries = Entries::new();
                self.dictionary(&mut entries)?;
                Ok(dictionary(entries))
            }
            b'@' => {
                let mut name = self.cursor.symbol()?;
                if self.cursor.rest().starts_with(b"::") {
                    let mut path = name.to_string();
                    while self.cursor.eat_text("::") {
                        path.extend(["::", &self.cursor.symbol()?]);
                    }
                    name = path.into();
                }
                self.type_suffix(is_typed)?;
                Ok(Attr::function(name))
            }
            b'#' => self.dialect_attribute(is_typed),
            b'(' => self.attempt(Self::type_attribute).or_else(|_| self.old_affine_map()),
            b'<' => self.cursor.skip_group().map(|()| self.opaque(start)),
            b'?' => {
                self.cursor.bump();
                Ok(self.opaque(start))
            }
            _ if self.cursor.at_number() => self.number_attribute(is_typed),
            _ if self.cursor.at_type() => self.type_attribute(),
            _ => self.word_attribute(),
        }
    }

    /// The text from `start` to the last token read.
    pub fn opaque(&self, start: usize) -> Attr {
        Attr::Opaque(to_name(self.cursor.since(start)))
    }

    fn attribute_list(&mut self) -> Parsed<Attr> {
        let mut items = smallvec::SmallVec::<[Attr; 8]>::new();
        self.list(b'[', b']', |parser| parser.attribute().map(|item| items.push(item)))?;
        Ok(Attr::List(items.drain(..).collect()))
    }

    /// The `: type` after a literal.
    pub fn type_suffix(&mut self, is_typed: bool) -> Parsed<Option<Type>> {
        if !is_typed || !self.cursor.eat(b':') {
            return Ok(None);
        }
        self.literal_type = Some(self.value_type()?);
        Ok(self.literal_type.clone())
    }

    fn type_attribute(&mut self) -> Parsed<Attr> {
        let is_shaped = self.cursor.peek_word().is_some_and(|word| matches!(word, "tensor" | "memref" | "vector"));
        let ty = self.value_type()?;
        let is_element = !is_shaped && ty.kind == TypeKind::Tensor && ty.shape.rank() == Some(0);
        Ok(Attr::Type(if is_element {
            Arc::new(ValueType { shape: Shape::UNRANKED, ..ValueType::clone(&ty) })
        } else {
            ty
        }))
    }

    /// `(d0)[s0] -> (d0 + s0)` or `(d0) : (d0 >= 0)`, as maps and sets were written until 2020.
    fn old_affine_map(&mut self) -> Parsed<Attr> {
        let start = self.cursor.position;
        self.cursor.skip_group()?;
        if self.cursor.peek() == b'[' {
            self.cursor.skip_group()?;
        }
        if !(self.cursor.eat_text("->") || self.cursor.eat(b':')) || self.cursor.peek() != b'(' {
            return Err(self.cursor.fault("expected an attribute"));
        }
        self.cursor.skip_group().map(|()| self.opaque(start))
    }

    fn number_attribute(&mut self, is_typed: bool) -> Parsed<Attr> {
        let start = self.cursor;
        let number = self.cursor.number().unwrap_or_default();
        let dtype = self.type_suffix(is_typed)?.and_then(|ty| ty.dtype);
        Ok(number_as(number, dtype).unwrap_or_else(|| self.opaque(start.position)))
    }

    fn word_attribute(&mut self) -> Parsed<Attr> {
        let start = self.cursor;
        let word = self.cursor.word().ok_or_else(|| start.fault("expected an attribute"))?;
        Ok(match (word, self.cursor.peek()) {
            ("true", _) => Attr::Bool(true),
            ("false", _) => Attr::Bool(false),
            ("unit", _) => Attr::Unit,
            ("dense" | "splat" | "sparse" | "dense_resource" | "opaque", b'<') => {
                self.elements(word, start.position)?
            }
            ("array", b'<') => self.dense_array()?,
            ("distinct", b'[') => {
                self.cursor.skip_group()?;
                self.cursor.skip_group().map(|()| self.opaque(start.position))?
            }
            (_, b'<') | ("loc", b'(') => self.cursor.skip_group().map(|()| self.opaque(start.position))?,
            _ => Attr::Enum(word.into()),
        })
    }

    /// `<i64: 1, 2>`
    fn dense_array(&mut self) -> Parsed<Attr> {
        self.cursor.expect(b'<')?;
        let dtype = self.value_type()?.dtype;
        let mut items = Vec::new();
        self.cursor.eat(b':');
        self.cursor.list(b'>', |cursor| {
            let start = *cursor;
            let item = cursor.number().or_else(|| cursor.word()).and_then(|number| number_as(number, dtype));
            items.push(item.ok_or_else(|| start.fault("expected a number"))?);
            Ok(())
        })?;
        Ok(Attr::List(items.into()))
    }
}

/// A number as an attribute of the given type; nothing if it does not fit 64 bits.
fn number_as(number: &str, dtype: Option<DType>) -> Option<Attr> {
    match dtype {
        Some(DType::Bool) => integer_value(number).map(|value| Attr::Bool(value != 0)),
        Some(DType::F64) => float_value(number, DType::F64).map(Attr::Double),
        Some(dtype) if dtype.is_float() => float_value(number, dtype).map(|value| Attr::Float(value as f32)),
        Some(_) => integer_value(number).map(Attr::Int),
        None if number.contains('.') => number.parse().ok().map(Attr::Double),
        None => integer_value(number).map(Attr::Int),
    }
}
