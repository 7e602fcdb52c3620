//! Attributes that begin with `#`, and TensorFlow's mangled strings.
//!
//! Most dialects write an enumeration's member or a list of `key = value`, which need no rule of their own.

use std::sync::Arc;

use bytes::Bytes;

use super::builder::{Entries, dictionary};
use super::cursor::{Cursor, Parsed};
use super::elements::decode_hex;
use super::forms::convolution_layout;
use super::parser::Parser;
use super::types::Type;
use crate::graphdef;
use tensorscope_core::model::{Attr, FunctionRef};
use tensorscope_core::tensor::Constant;

impl<'t> Parser<'t> {
    pub fn dialect_attribute(&mut self, is_typed: bool) -> Parsed<Attr> {
        let start = self.cursor.position;
        let name = self.cursor.prefixed(b'#').ok_or_else(|| self.cursor.fault("expected an attribute"))?;
        if self.cursor.peek() != b'<' {
            return Ok(self.aliased(name));
        }
        let mut body = self.cursor;
        body.bump();
        self.cursor.skip_group()?;
        let after = self.cursor;
        if body.eat_word("tensor_proto") && body.eat(b':') {
            let hex = self.file.slice_ref(body.string()?);
            let ty = self.type_suffix(true)?;
            return Ok(mangled_tensor(hex, ty.as_ref()).unwrap_or_else(|| self.opaque(start)));
        }
        self.cursor = body.until(after.last_end - 1);
        let understood = self.dialect_body(&name[1..]);
        let is_whole = self.cursor.at_end();
        self.cursor = after;
        let attr = match understood {
            Ok(attr) if is_whole => attr,
            _ => self.opaque(start),
        };
        self.type_suffix(is_typed)?;
        Ok(attr)
    }

    /// What lies between the angle brackets.
    fn dialect_body(&mut self, name: &str) -> Parsed<Attr> {
        match name {
            "tf_type.shape" | "tf.shape" => return Ok(Attr::Shape(Arc::new(self.cursor.dimensions()?))),
            "tf_type.func" | "tf.func" => {
                let name = self.cursor.symbol()?;
                let mut entries = Entries::new();
                self.cursor.expect(b',')?;
                self.dictionary(&mut entries)?;
                return Ok(Attr::Function(Arc::new(FunctionRef { name, attrs: entries.into_iter().collect() })));
            }
            "stablehlo.conv" | "mhlo.conv" if !self.cursor.eat_word("raw") => {
                return convolution_layout(&mut self.cursor);
            }
            "vhlo.dict_v1" => return self.versioned_dictionary(),
            _ if name.starts_with("vhlo.") => return self.attribute(),
            _ => {}
        }
        if self.cursor.eat_word("const_bytes") {
            self.cursor.expect(b':')?;
            return hex_string(&mut self.cursor);
        }
        if let Some(member) = enumeration_member(self.cursor) {
            self.cursor.skip_all();
            return Ok(Attr::Enum(member.into()));
        }
        self.fields()
    }

    /// `key = value, …`, up to the cursor's end.
    pub fn fields(&mut self) -> Parsed<Attr> {
        let mut entries = Entries::new();
        while !self.cursor.at_end() {
            let key = self.cursor.key()?;
            self.cursor.expect(b'=')?;
            entries.push((key, self.attribute()?));
            self.cursor.eat(b',');
        }
        Ok(dictionary(entries))
    }

    /// `{#vhlo.string_v1<"key"> = value}`
    fn versioned_dictionary(&mut self) -> Parsed<Attr> {
        let mut entries = Entries::new();
        self.list(b'{', b'}', |parser| {
            let key = parser.attribute()?;
            parser.cursor.expect(b'=')?;
            entries.push((key.as_str().unwrap_or_default().into(), parser.attribute()?));
            Ok(())
        })?;
        Ok(dictionary(entries))
    }
}

/// The last word of a body that is just `MEMBER` or `kind MEMBER`.
fn enumeration_member<'t>(mut body: Cursor<'t>) -> Option<&'t str> {
    let first = body.word()?;
    let member = body.word().unwrap_or(first);
    body.at_end().then_some(member)
}

/// `"0x…"`, as the bytes that it spells.
pub fn hex_string(cursor: &mut Cursor) -> Parsed<Attr> {
    let bytes = decode_hex(cursor.string()?).map_err(|error| cursor.fault(error.to_string()))?;
    Ok(Attr::String(bytes.into()))
}

/// The type, shape or tensor that a string such as `tfdtype$DT_FLOAT` stands for.
pub fn demangled(text: &[u8]) -> Option<Attr> {
    if !text.starts_with(b"tf") {
        return None;
    }
    let (kind, _) = text.split_at(text.iter().take(10).position(|&byte| byte == b'$')?);
    let payload = &text[kind.len() + 1..];
    match kind {
        b"tfdtype" => graphdef::type_from_name(str::from_utf8(payload).ok()?).map(|ty| Attr::Type(Arc::new(ty))),
        b"tfshape" => graphdef::shape_from_text(payload).ok().map(|shape| Attr::Shape(Arc::new(shape))),
        b"tftensor" => graphdef::tensor_from_text(payload).ok().map(Attr::Tensor),
        _ => None,
    }
}

/// A `tftensor$…` string in hexadecimal. With a full type, it stays undecoded until someone looks.
pub fn mangled_tensor(hex: Bytes, ty: Option<&Type>) -> Option<Attr> {
    let Some((dtype, shape)) = ty.and_then(|ty| ty.dtype.zip(ty.shape.to_fixed())) else { return demangled_hex(&hex) };
    Some(Attr::Tensor(Constant::lazy(dtype, &shape, move || match demangled_hex(&hex) {
        Some(Attr::Tensor(constant)) => constant.load(),
        _ => anyhow::bail!("the constant does not hold a readable TensorProto"),
    })))
}

fn demangled_hex(hex: &[u8]) -> Option<Attr> {
    demangled(&decode_hex(hex).ok()?)
}
