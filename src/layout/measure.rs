//! The widths of text in the bundled fonts, so that boxes fit their labels without a window.

use std::fmt::{self, Write};
use std::sync::LazyLock;

use skrifa::instance::{LocationRef, Size};
use skrifa::{FontRef, MetadataProvider};

use crate::fonts;
use tensorscope_core::model::Name;
use tensorscope_core::tensor::text::escape_controls;

/// Latin-1 is looked up in a table.
const TABULATED: u32 = 256;
/// For a character that another font must supply, in ems.
const FOREIGN_WIDTH: f32 = 1.25;
/// Room for kerning that widens, and for glyphs rounded to pixels.
const ALLOWANCE: f64 = 1.01;

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Font {
    Title,
    Body,
    /// Edge labels and notes.
    Small,
    Badge,
}

struct Face {
    font: FontRef<'static>,
    advances: Vec<f32>,
}

impl Face {
    fn new(data: &'static [u8]) -> Face {
        let mut face = Face { font: FontRef::new(data).expect("a bundled font is sound"), advances: Vec::new() };
        face.advances = (0..TABULATED).filter_map(char::from_u32).map(|character| face.look_up(character)).collect();
        face
    }

    fn look_up(&self, character: char) -> f32 {
        let metrics = self.font.glyph_metrics(Size::new(1000.0), LocationRef::default());
        let advance = self.font.charmap().map(character).and_then(|glyph| metrics.advance_width(glyph));
        advance.map_or(FOREIGN_WIDTH, |advance| advance / 1000.0)
    }

    fn advance(&self, character: char) -> f32 {
        self.advances.get(character as usize).copied().unwrap_or_else(|| self.look_up(character))
    }
}

static REGULAR: LazyLock<Face> = LazyLock::new(|| Face::new(fonts::REGULAR));
static SEMIBOLD: LazyLock<Face> = LazyLock::new(|| Face::new(fonts::SEMIBOLD));

impl Font {
    pub fn size(self) -> f64 {
        match self {
            Font::Title => 12.0,
            Font::Body => 11.0,
            Font::Small | Font::Badge => 10.0,
        }
    }

    pub fn is_bold(self) -> bool {
        matches!(self, Font::Title | Font::Badge)
    }

    /// A whole number.
    pub fn width(self, text: &str) -> f64 {
        let face: &Face = if self.is_bold() { &SEMIBOLD } else { &REGULAR };
        let ems: f32 = text.chars().map(|character| face.advance(character)).sum();
        (f64::from(ems) * self.size() * ALLOWANCE).ceil()
    }
}

/// A bundled font that draws each letter as it is measured here. Names and strings must be seen as they are, and these
/// fonts would draw `!=` as `≠` and `3x3` as `3×3`. Neither egui nor resvg has a switch for that, so the table of
/// substitutions gets a tag that nothing looks for and that sorts in the same place.
pub fn without_ligatures(font: &[u8]) -> Vec<u8> {
    let mut font = font.to_vec();
    // The directory of tables opens the file, so the first occurrence is the tag.
    if let Some(tag) = memchr::memmem::find(&font, b"GSUB") {
        font[tag + 3] = b'_';
    }
    font
}

/// Text from a file as one harmless line of about `most` characters. Names differ at their ends, so the middle goes.
pub fn elide(text: &str, most: usize) -> Name {
    if text.chars().nth(most).is_none() {
        return escape_controls(text).as_ref().into();
    }
    let head = text.char_indices().nth(most / 3).map_or(0, |(at, _)| at);
    let tail = text.char_indices().nth_back((most - most / 3).saturating_sub(2)).map_or(text.len(), |(at, _)| at);
    format!("{}…{}", escape_controls(&text[..head]), escape_controls(&text[tail..])).into()
}

/// The first `most` characters of `value`, and `…` if there are more. Formatting stops there, however long it is.
pub fn clipped(value: &dyn fmt::Display, most: usize) -> String {
    struct Clip {
        text: String,
        room: usize,
    }
    impl Write for Clip {
        fn write_str(&mut self, piece: &str) -> fmt::Result {
            for character in piece.chars() {
                self.room = self.room.checked_sub(1).ok_or(fmt::Error)?;
                self.text.push(character);
            }
            Ok(())
        }
    }
    let mut clip = Clip { text: String::new(), room: most };
    if write!(clip, "{value}").is_err() {
        clip.text.push('…');
    }
    clip.text
}

#[cfg(test)]
mod tests {
    use skrifa::raw::TableProvider;

    use super::*;

    #[test]
    fn the_fonts_lose_their_substitutions_and_nothing_else() {
        for bytes in [fonts::REGULAR, fonts::SEMIBOLD, fonts::MONOSPACE] {
            let plain = without_ligatures(bytes);
            let [before, after] = [bytes, &plain].map(|bytes| FontRef::new(bytes).unwrap());
            assert!(before.gsub().is_ok() && after.gsub().is_err());
            assert!(after.gpos().is_ok() && after.os2().is_ok() && after.cmap().is_ok());
        }
    }

    #[test]
    fn long_text_loses_its_middle() {
        for (text, expected) in [("123456789", "123456789"), ("0123456789", "012…56789"), ("ééééé×ööööö", "ééé…ööööö")]
        {
            assert_eq!(elide(text, 9), expected);
        }
        assert!(!elide("two\nlines", 20).contains('\n'));
    }

    #[test]
    fn formatting_stops_at_the_limit() {
        let endless = fmt::from_fn(|f| (0..).try_for_each(|number: u64| write!(f, "{number}×")));
        assert_eq!((clipped(&endless, 4).as_str(), clipped(&1234, 4).as_str()), ("0×1×…", "1234"));
    }

    #[test]
    fn widths_follow_the_glyphs() {
        assert!(Font::Body.width("WWWW") > 2.0 * Font::Body.width("iiii"));
        assert!(Font::Body.width("漢字") >= 2.0 * Font::Body.size());
    }
}
