//! How large an attribute is when it is written out. Aliases and bytecode share their parts, but whoever shows an
//! attribute walks it in full, and a few bytes can define one of astronomical size or depth.

use tensorscope_core::model::Attr;

const BYTES_PER_ITEM: usize = 16;

#[derive(Clone, Copy)]
pub struct Extent {
    pub items: usize,
    pub depth: usize,
}

impl Extent {
    /// Costs `items` steps, which the caller's budget has already paid for.
    pub fn of(attr: &Attr) -> Extent {
        match attr {
            Attr::List(items) => Extent::around(items.iter()),
            Attr::Dict(entries) => Extent::around(entries.iter().map(|(_, attr)| attr)),
            Attr::Function(function) => Extent::around(function.attrs.iter().map(|(_, attr)| attr)),
            Attr::String(bytes) => Extent::of_text(bytes.len()),
            Attr::Opaque(text) => Extent::of_text(text.len()),
            _ => Extent { items: 1, depth: 0 },
        }
    }

    pub fn of_text(length: usize) -> Extent {
        Extent { items: 1 + length / BYTES_PER_ITEM, depth: 0 }
    }

    fn around<'a>(parts: impl Iterator<Item = &'a Attr>) -> Extent {
        let mut whole = Extent { items: 1, depth: 0 };
        for part in parts.map(Extent::of) {
            whole.items += part.items;
            whole.depth = whole.depth.max(part.depth + 1);
        }
        whole
    }
}
