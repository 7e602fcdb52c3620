//! The names that locations carry.

use super::decoder::Decoder;
use super::input::Input;
use crate::damage::Read;
use crate::mlir::builder;
use tensorscope_core::model::Name;

// The codes of the builtin locations that hold others. The rest name a place in a file, or nothing.
const CALL_SITE: u64 = 10;
const FUSED: u64 = 12;
const FUSED_WITH_METADATA: u64 = 13;
const NAMED: u64 = 14;

impl Decoder<'_> {
    /// The first name in a location, however that is fused or nested. Damage to it costs only the name.
    pub fn location_name(&mut self, index: usize) -> Option<Name> {
        if let Some(name) = &self.location_names[index] {
            return name.clone();
        }
        let entry = &self.tables.attributes[index];
        if entry.dialect != "builtin" || !entry.is_binary {
            return None;
        }
        // Until it is known there is no name, which ends a location that refers to itself.
        self.location_names[index] = Some(None);
        let name = self.nested(entry.input, |decoder| decoder.first_name(entry.input)).unwrap_or_default();
        self.location_names[index].insert(name).clone()
    }

    fn first_name(&mut self, mut input: Input) -> Read<Option<Name>> {
        let inner_count = match input.number()? {
            NAMED => match builder::name_in_location(self.name(&mut input)?.as_bytes()) {
                Some(name) => return Ok(Some(name)),
                None => 1,
            },
            CALL_SITE => 2,
            FUSED | FUSED_WITH_METADATA => input.count()?,
            _ => 0,
        };
        for _ in 0..inner_count {
            let inner = self.attribute_index(&mut input)?;
            if let Some(name) = self.location_name(inner) {
                return Ok(Some(name));
            }
        }
        Ok(None)
    }
}
