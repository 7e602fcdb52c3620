//! The signature of a function, in any dialect.

use crate::mlir::builder::{Entries, dictionary};
use crate::mlir::text::cursor::Parsed;
use crate::mlir::text::operation::Draft;
use crate::mlir::text::parser::Parser;
use crate::mlir::text::regions::Argument;
use crate::mlir::text::types::Type;
use tensorscope_core::model::Attr;

impl<'t> Parser<'t> {
    /// `private @name(%a: i32 {…}) -> (i32 {…})`
    pub(super) fn function_signature(&mut self, draft: &mut Draft<'t, '_>) -> Parsed<()> {
        while let Some(word) = self.cursor.word() {
            match word {
                "public" | "private" | "nested" => draft.push_attr("sym_visibility", Attr::string(word)),
                _ => draft.push_attr(word, Attr::Unit),
            }
        }
        draft.push_attr("sym_name", Attr::string(&self.cursor.symbol()?));
        draft.commit(self.cursor);

        let mut inputs = Side::default();
        self.list(b'(', b')', |parser| {
            if parser.cursor.eat_text("...") {
                return Ok(());
            }
            let name = parser.cursor.prefixed(b'%');
            if name.is_some() {
                parser.cursor.expect(b':')?;
            }
            let ty = parser.signature_entry(&mut inputs, true)?;
            let location = parser.cursor.location()?;
            draft.arguments.extend(name.map(|name| Argument { name, ty, location }));
            Ok(())
        })?;
        let mut outputs = Side::default();
        if self.cursor.eat_text("->") {
            if self.cursor.peek() == b'(' {
                self.list(b'(', b')', |parser| parser.signature_entry(&mut outputs, true).map(drop))?;
            } else {
                self.signature_entry(&mut outputs, false)?;
            }
        }
        let text = format!("({}) -> ({})", inputs.types.join(", "), outputs.types.join(", "));
        draft.push_attr("function_type", Attr::Opaque(text.into()));
        for (key, side) in [("arg_attrs", inputs), ("res_attrs", outputs)] {
            if side.attrs.iter().any(|entries| !entries.is_empty()) {
                draft.push_attr(key, Attr::List(side.attrs.into_iter().map(dictionary).collect()));
            }
        }
        Ok(())
    }

    fn signature_entry(&mut self, side: &mut Side<'t>, may_have_attrs: bool) -> Parsed<Type> {
        let start = self.cursor.position;
        let mut entries = Entries::new();
        // IREE writes a result that reuses an argument as `%argument`, or `%argument as type`.
        let is_tied = self.cursor.prefixed(b'%').is_some() && !self.cursor.eat_word("as");
        let ty = if is_tied { self.types.unknown.clone() } else { self.value_type()? };
        side.types.push(String::from_utf8_lossy(self.cursor.since(start)));
        if may_have_attrs && self.cursor.peek() == b'{' {
            self.dictionary(&mut entries)?;
        }
        side.attrs.push(entries);
        Ok(ty)
    }
}

/// The arguments or the results of a function.
#[derive(Default)]
struct Side<'t> {
    types: Vec<std::borrow::Cow<'t, str>>,
    attrs: Vec<Entries>,
}
