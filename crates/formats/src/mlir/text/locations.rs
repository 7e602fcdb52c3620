//! The names that locations carry. Their aliases usually come at the end of the file, so they are applied last.

use rustc_hash::FxHashMap;

use super::builder;
use super::cursor::{Cursor, Parsed, unescape};
use tensorscope_core::model::{Model, Name, NodeId, ValueId};

#[derive(Default)]
pub struct Locations<'t> {
    aliases: FxHashMap<&'t str, Name>,
    nodes: Vec<(NodeId, Cursor<'t>)>,
    arguments: Vec<(ValueId, Cursor<'t>)>,
}

impl<'t> Locations<'t> {
    pub fn define(&mut self, alias: &'t str, location: Cursor) {
        if let Some(name) = self.name_in(location) {
            self.aliases.insert(alias, name);
        }
    }

    pub fn place_node(&mut self, node: NodeId, location: Cursor<'t>) {
        self.nodes.push((node, location));
    }

    pub fn place_argument(&mut self, value: ValueId, location: Cursor<'t>) {
        self.arguments.push((value, location));
    }

    pub fn apply(self, model: &mut Model) {
        for &(node, location) in &self.nodes {
            model[node].source_name = model[node].source_name.take().or_else(|| self.name_in(location));
        }
        for &(value, location) in &self.arguments {
            model[value].aliases.extend(self.name_in(location));
        }
    }

    /// The first name in a location, however that is fused or nested. A file's name is not one.
    fn name_in(&self, mut cursor: Cursor) -> Option<Name> {
        while !cursor.at_end() {
            if let Some(alias) = cursor.prefixed(b'#') {
                if let Some(name) = self.aliases.get(alias) {
                    return Some(name.clone());
                }
            } else if cursor.peek() == b'"' {
                let text = unescape(cursor.string().ok()?);
                let is_file = cursor.peek() == b':';
                if !is_file && let Some(name) = builder::name_in_location(&text) {
                    return Some(name);
                }
            } else if cursor.peek() == b'<' {
                cursor.skip_group().ok()?;
            } else if cursor.word().is_none() {
                cursor.bump();
            }
        }
        None
    }
}

impl<'t> Cursor<'t> {
    /// Skips `loc(…)` if it is next, and gives a cursor over it.
    #[inline]
    pub fn location(&mut self) -> Parsed<Option<Cursor<'t>>> {
        let mut start = *self;
        if start.peek() != b'l' || !start.eat_word("loc") || start.peek() != b'(' {
            return Ok(None);
        }
        let mut end = start;
        end.skip_group()?;
        *self = end;
        Ok(Some(start.until(end.last_end)))
    }
}
