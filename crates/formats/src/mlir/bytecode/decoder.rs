//! Decodes each attribute and type when it is first used, and keeps what they expand to within a limit.

use std::fmt::Write;
use std::sync::Arc;

use bytes::Bytes;

use super::input::Input;
use super::tables::{Entry, Tables};
use crate::damage::Read;
use crate::mlir::extent::Extent;
use crate::mlir::{DEEPEST_ATTRIBUTE, text};
use tensorscope_core::model::{Attr, Name};
use tensorscope_core::tensor::{TypeKind, ValueType};

/// How many items the attributes and types of a file may expand to: these, and some for each of its bytes.
const SPARE_ITEMS: usize = 1 << 20;
const ITEMS_PER_BYTE: usize = 16;
/// How much is shown of an entry that cannot be decoded.
const SHOWN_BYTES: usize = 256;

/// Each list has a place for every entry of its table. A failure is kept too, so that no entry is decoded twice.
pub struct Decoder<'a> {
    pub tables: &'a Tables<'a>,
    attributes: Vec<Option<Read<(Attr, Extent)>>>,
    spellings: Vec<Option<Read<Name>>>,
    types: Vec<Option<Arc<ValueType>>>,
    pub location_names: Vec<Option<Option<Name>>>,
    depth: usize,
    items_left: usize,
}

impl<'a> Decoder<'a> {
    pub fn new(tables: &'a Tables<'a>) -> Decoder<'a> {
        Decoder {
            tables,
            attributes: vec![None; tables.attributes.len()],
            spellings: vec![None; tables.types.len()],
            types: vec![None; tables.types.len()],
            location_names: vec![None; tables.attributes.len()],
            depth: 0,
            items_left: tables.file.len().saturating_mul(ITEMS_PER_BYTE).saturating_add(SPARE_ITEMS),
        }
    }

    pub fn attribute_index(&self, input: &mut Input) -> Read<usize> {
        input.index(self.attributes.len(), "attribute")
    }

    pub fn type_index(&self, input: &mut Input) -> Read<usize> {
        input.index(self.types.len(), "type")
    }

    /// The attribute whose index comes next.
    pub fn attribute(&mut self, input: &mut Input) -> Read<Attr> {
        let index = self.attribute_index(input)?;
        self.attribute_at(index)
    }

    pub fn attribute_at(&mut self, index: usize) -> Read<Attr> {
        let entry = &self.tables.attributes[index];
        let decoded = match &self.attributes[index] {
            Some(decoded) => decoded.clone(),
            None => {
                let attr = self.nested(entry.input, |decoder| decoder.decode_attribute(entry));
                self.attributes[index].insert(attr.map(|attr| (attr.clone(), Extent::of(&attr)))).clone()
            }
        };
        let (attr, extent) = decoded?;
        self.spend(extent, entry.input)?;
        Ok(attr)
    }

    /// The text of the type whose index comes next. Types are spelled and then read as text, so that both forms
    /// of a file give the same ones.
    pub fn spelling(&mut self, input: &mut Input) -> Read<Name> {
        let index = self.type_index(input)?;
        self.spelling_at(index)
    }

    fn spelling_at(&mut self, index: usize) -> Read<Name> {
        let entry = &self.tables.types[index];
        let spelling = match &self.spellings[index] {
            Some(spelling) => spelling.clone()?,
            None => {
                let spelling = self.nested(entry.input, |decoder| decoder.decode_type(entry));
                self.spellings[index].insert(spelling).clone()?
            }
        };
        self.spend(Extent::of_text(spelling.len()), entry.input)?;
        Ok(spelling)
    }

    /// The type whose index comes next.
    pub fn value_type(&mut self, input: &mut Input) -> Read<Arc<ValueType>> {
        let index = self.type_index(input)?;
        self.value_type_at(index)
    }

    pub fn value_type_at(&mut self, index: usize) -> Read<Arc<ValueType>> {
        if let Some(ty) = &self.types[index] {
            return Ok(ty.clone());
        }
        let spelling = self.spelling_at(index)?;
        let ty = text::value_type(&Bytes::copy_from_slice(spelling.as_bytes())).unwrap_or_else(|| {
            Arc::new(ValueType { kind: TypeKind::Other, spelling: Some(spelling), ..ValueType::default() })
        });
        Ok(self.types[index].insert(ty).clone())
    }

    /// Runs `decode` one entry further down. An entry that refers to itself meets the limit.
    pub fn nested<T>(&mut self, place: Input, decode: impl FnOnce(&mut Self) -> Read<T>) -> Read<T> {
        self.spend(Extent { items: 0, depth: self.depth }, place)?;
        self.depth += 1;
        let decoded = decode(self);
        self.depth -= 1;
        decoded
    }

    pub fn spend(&mut self, extent: Extent, place: Input) -> Read<()> {
        if extent.depth >= DEEPEST_ATTRIBUTE {
            return Err(place.damage(format!("attributes nest deeper than the limit of {DEEPEST_ATTRIBUTE}")));
        }
        let left = self.items_left.checked_sub(extent.items);
        self.items_left = left.ok_or_else(|| place.damage("attributes and types expand beyond the limit"))?;
        Ok(())
    }

    fn decode_attribute(&mut self, entry: &Entry<'a>) -> Read<Attr> {
        if !entry.is_binary {
            let source = self.tables.file.slice_ref(entry_text(entry));
            return Ok(
                text::attribute(&source).unwrap_or_else(|| Attr::Opaque(String::from_utf8_lossy(&source).into()))
            );
        }
        let mut input = entry.input;
        let decoded = match entry.dialect.as_str() {
            "builtin" => self.builtin_attribute(&mut input)?,
            "vhlo" => self.vhlo_attribute(&mut input)?,
            dialect => self.structured_attribute(dialect, &mut input),
        };
        match decoded {
            Some(attr) => input.expect_end().map(|()| attr),
            None => Ok(Attr::Opaque(format!("#{}<{}>", entry.dialect, hexadecimal(entry.input.rest())).into())),
        }
    }

    fn decode_type(&mut self, entry: &Entry<'a>) -> Read<Name> {
        if !entry.is_binary {
            return Ok(String::from_utf8_lossy(entry_text(entry)).into());
        }
        let mut input = entry.input;
        match self.spell_type(&entry.dialect, &mut input)? {
            Some(spelling) => input.expect_end().map(|()| spelling.into()),
            None => Ok(format!("!{}<{}>", entry.dialect, hexadecimal(entry.input.rest())).into()),
        }
    }
}

fn entry_text<'a>(entry: &Entry<'a>) -> &'a [u8] {
    let text = entry.input.rest();
    text.strip_suffix(&[0]).unwrap_or(text)
}

/// `"0x01FF"`, for bytes that cannot be decoded.
pub fn hexadecimal(bytes: &[u8]) -> String {
    let mut text = String::from("\"0x");
    for byte in bytes.iter().take(SHOWN_BYTES) {
        _ = write!(text, "{byte:02X}");
    }
    text + if bytes.len() > SHOWN_BYTES { "…\"" } else { "\"" }
}
