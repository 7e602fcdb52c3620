//! The system's fonts for scripts that the bundled ones lack, for the window and for PNG export.

use fontdb::{Database, FaceInfo, Stretch, Style, Weight};
use skrifa::{FontRef, MetadataProvider};

pub struct SystemFont {
    pub name: String,
    /// The whole file, and which of its faces is meant.
    pub data: Vec<u8>,
    pub index: u32,
}

/// Takes the letters that a face of `font` can draw out of `letters`, and says whether there were any.
pub fn remove_covered(letters: &mut Vec<char>, font: &[u8], index: u32) -> bool {
    let Ok(font) = FontRef::from_index(font, index) else { return false };
    // Bitmap fonts map letters too, but only outlines are drawn.
    if font.outline_glyphs().format().is_none() {
        return false;
    }
    let count = letters.len();
    let charmap = font.charmap();
    letters.retain(|&letter| charmap.map(letter).is_none());
    letters.len() < count
}

/// Fonts that together draw as many of `letters` as can be. Without a letter, no folder is read.
pub fn covering(letters: Vec<char>) -> Vec<SystemFont> {
    if letters.is_empty() {
        return Vec::new();
    }
    let mut database = Database::new();
    database.load_system_fonts();
    covering_in(&database, letters)
}

fn covering_in(database: &Database, mut letters: Vec<char>) -> Vec<SystemFont> {
    let mut faces: Vec<&FaceInfo> = database.faces().collect();
    // Upright sans-serif faces go best with the bundled ones.
    faces.sort_by_key(|face| {
        let is_regular = (face.style, face.weight, face.stretch) == (Style::Normal, Weight::NORMAL, Stretch::Normal);
        (!is_regular, !face.post_script_name.contains("Sans"), &face.post_script_name)
    });
    let mut fonts = Vec::new();
    for face in faces {
        if letters.is_empty() {
            break;
        }
        database.with_face_data(face.id, |data, index| {
            if remove_covered(&mut letters, data, index) {
                fonts.push(SystemFont { name: face.post_script_name.clone(), data: data.to_vec(), index });
            }
        });
    }
    fonts
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fonts;

    #[test]
    fn only_fonts_that_add_a_letter_are_taken() {
        let mut database = Database::new();
        for font in [fonts::SEMIBOLD, fonts::MONOSPACE, fonts::REGULAR] {
            database.load_font_data(font.to_vec());
        }
        let cases: [(&str, &[&str]); 4] = [
            ("é", &["Inter-Regular"]),
            ("╬", &["JetBrainsMono-Regular"]),
            ("é╬語", &["Inter-Regular", "JetBrainsMono-Regular"]),
            ("語", &[]),
        ];
        for (letters, expected) in cases {
            let found = covering_in(&database, letters.chars().collect());
            assert_eq!(found.iter().map(|font| &font.name).collect::<Vec<_>>(), expected);
        }
    }
}
