//! Attributes as one line of text, safe for a terminal.

use std::fmt::{self, Display, Formatter};

use super::{Attr, Attrs};
use crate::tensor::text;

const TENSOR_PREVIEW_CHARS: usize = 80;
/// Aliases let a few lines of MLIR describe an attribute with more parts than memory holds.
const MOST_PARTS: usize = 4096;

impl Display for Attr {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        Printer { out: f, parts_left: MOST_PARTS }.attr(self)
    }
}

struct Printer<'a, 'f> {
    out: &'a mut Formatter<'f>,
    parts_left: usize,
}

impl Printer<'_, '_> {
    fn attr(&mut self, attr: &Attr) -> fmt::Result {
        match attr {
            Attr::Unit => self.out.write_str("true"),
            Attr::Bool(value) => write!(self.out, "{value}"),
            Attr::Int(value) => write!(self.out, "{value}"),
            Attr::Float(value) => write!(self.out, "{value:?}"),
            Attr::Double(value) => write!(self.out, "{value:?}"),
            Attr::String(bytes) => self.out.write_str(&text::quote(bytes)),
            Attr::Enum(name) | Attr::Opaque(name) => self.out.write_str(&text::escape_controls(name)),
            Attr::Type(ty) => {
                let spelled = match (&ty.spelling, ty.dtype) {
                    (Some(spelling), _) => spelling.to_string(),
                    (None, Some(dtype)) if ty.shape.rank().is_none_or(|rank| rank == 0) => dtype.to_string(),
                    _ => ty.to_string(),
                };
                self.out.write_str(&text::escape_controls(&spelled))
            }
            Attr::Shape(shape) => write!(self.out, "[{shape}]"),
            Attr::Tensor(constant) => self.out.write_str(&text::preview_constant(constant, TENSOR_PREVIEW_CHARS)),
            Attr::Function(function) => {
                write!(self.out, "@{}", text::escape_controls(&function.name))?;
                if function.attrs.is_empty() { Ok(()) } else { self.dict(&function.attrs) }
            }
            Attr::List(items) => self.sequence("[", items.iter().map(|item| (None, item)), "]"),
            Attr::Dict(attrs) => self.dict(attrs),
        }
    }

    fn dict(&mut self, attrs: &Attrs) -> fmt::Result {
        self.sequence("{", attrs.iter().map(|(key, attr)| (Some(key.as_str()), attr)), "}")
    }

    fn sequence<'i>(
        &mut self,
        open: &str,
        items: impl Iterator<Item = (Option<&'i str>, &'i Attr)>,
        close: &str,
    ) -> fmt::Result {
        self.out.write_str(open)?;
        for (index, (key, item)) in items.enumerate() {
            if index > 0 {
                self.out.write_str(", ")?;
            }
            if self.parts_left == 0 {
                self.out.write_str("…")?;
                break;
            }
            self.parts_left -= 1;
            if let Some(key) = key {
                write!(self.out, "{} = ", text::escape_controls(key))?;
            }
            self.attr(item)?;
        }
        self.out.write_str(close)
    }
}
