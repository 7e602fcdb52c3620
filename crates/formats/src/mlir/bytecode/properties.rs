//! The attributes that belong to an operation's definition. Bytecode stores them in a fixed order and without their
//! names, which come from the table that `scripts/mlir_properties.py` writes.
//!
//! A line of the table is an operation and its fields; an operation whose fields have changed has several lines.
//! `name?` may be absent. `name<6` is stored before version 6 of the format, and from then on `name*3` stands for it:
//! a list of three sizes.

use std::sync::LazyLock;

use rustc_hash::FxHashMap;

use super::decoder::Decoder;
use super::input::Input;
use super::since;
use super::tables::OperationName;
use crate::damage::Read;
use crate::mlir::builder::Entries;
use tensorscope_core::model::{Attr, Name};

static LAYOUTS: LazyLock<FxHashMap<&str, Vec<&str>>> = LazyLock::new(|| {
    let mut layouts: FxHashMap<&str, Vec<&str>> = FxHashMap::default();
    for (operation, fields) in include_str!("properties.txt").lines().filter_map(|line| line.split_once(' ')) {
        layouts.entry(operation).or_default().push(fields);
    }
    layouts
});

enum Stored {
    /// An index into the table of attributes.
    Attribute(usize),
    Sizes(Vec<i64>),
}

impl Decoder<'_> {
    /// `None` if they are stored in a way that is not known.
    pub fn properties(&mut self, name: &OperationName, mut input: Input) -> Read<Option<Entries>> {
        if !name.is_registered {
            return Ok(Some(match self.attribute(&mut input)? {
                Attr::Dict(attrs) => attrs.iter().map(|(key, attr)| (key.clone(), attr.clone())).collect(),
                attr => vec![("properties".into(), attr)],
            }));
        }
        let Some(layouts) = LAYOUTS.get(name.operator.spelling.as_str()) else { return Ok(None) };
        // A layout fits if it uses up all the bytes.
        let Some(fields) = layouts.iter().find_map(|layout| self.fields(layout, input).ok()) else { return Ok(None) };
        let mut entries = Entries::new();
        for (key, stored) in fields {
            let attr = match stored {
                Stored::Attribute(index) => self.attribute_at(index)?,
                Stored::Sizes(sizes) => Attr::ints(sizes),
            };
            entries.push((Name::new_static(key), attr));
        }
        Ok(Some(entries))
    }

    fn fields(&self, layout: &'static str, mut input: Input) -> Read<Vec<(&'static str, Stored)>> {
        let has_native_sizes = self.tables.version >= since::NATIVE_SEGMENT_SIZES;
        let mut fields = Vec::new();
        for field in layout.split(' ') {
            if let Some(key) = field.strip_suffix('?') {
                if let (index, true) = input.flagged()? {
                    let index = input.checked_index(index, self.tables.attributes.len(), "attribute")?;
                    fields.push((key, Stored::Attribute(index)));
                }
            } else if let Some((key, count)) = field.split_once('*') {
                if has_native_sizes {
                    fields.push((key, Stored::Sizes(segment_sizes(&mut input, count.parse().unwrap_or(0))?)));
                }
            } else if !(has_native_sizes && field.ends_with("<6")) {
                fields.push((field.trim_end_matches("<6"), Stored::Attribute(self.attribute_index(&mut input)?)));
            }
        }
        input.expect_end()?;
        Ok(fields)
    }
}

/// The first few sizes, or those that are not zero, each with its position in its low bits.
fn segment_sizes(input: &mut Input, count: usize) -> Read<Vec<i64>> {
    let mut sizes = vec![0; count];
    let (stored_count, is_sparse) = input.flagged()?;
    let position_bits = if is_sparse && stored_count > 0 { input.number()?.min(8) } else { 0 };
    for index in 0..stored_count {
        let number = input.number()?;
        let position = if is_sparse { number % (1 << position_bits) } else { index };
        sizes[input.checked_index(position, count, "segment")?] = (number >> position_bits) as i64;
    }
    Ok(sizes)
}
