//! System fonts for scripts that the bundled ones lack. They are sought, off the UI thread, only once such text is drawn.

use std::fs::File;
use std::path::{Path, PathBuf};

use eframe::egui::epaint::text::{FontInsert, FontPriority, InsertFontFamily};
use eframe::egui::{Context, FontData, FontFamily, FullOutput, Plugin, Shape};
use memmap2::Mmap;
use rustc_hash::FxHashSet;
use skrifa::{FontRef, MetadataProvider};

use super::task::Task;

const DEEPEST_FOLDER: usize = 5;

#[derive(Default)]
pub struct FallbackFonts {
    seen: FxHashSet<char>,
    unchecked: Vec<char>,
    search: Option<Task<()>>,
}

impl Plugin for FallbackFonts {
    fn debug_name(&self) -> &'static str {
        "fallback fonts"
    }

    fn output_hook(&mut self, ctx: &Context, output: &mut FullOutput) {
        let mut shapes: Vec<&Shape> = output.shapes.iter().map(|clipped| &clipped.shape).collect();
        while let Some(shape) = shapes.pop() {
            match shape {
                Shape::Vec(inner) => shapes.extend(inner),
                Shape::Text(text) if !text.galley.text().is_ascii() => {
                    let foreign = text.galley.text().chars().filter(|letter| !letter.is_ascii());
                    self.unchecked.extend(foreign.filter(|&letter| self.seen.insert(letter)));
                }
                _ => {}
            }
        }
        Task::take_finished(&mut self.search);
        if self.search.is_none() && !self.unchecked.is_empty() {
            self.start_search(ctx);
        }
    }
}

impl FallbackFonts {
    fn start_search(&mut self, ctx: &Context) {
        let mut missing = std::mem::take(&mut self.unchecked);
        let families = ctx.fonts(|fonts| {
            for data in fonts.definitions().font_data.values() {
                remove_covered(&mut missing, &data.font);
            }
            fonts.families()
        });
        if !missing.is_empty() {
            let target = ctx.clone();
            self.search = Some(Task::spawn(ctx, move |_| {
                add_fonts_for(&target, missing, &families);
                Ok(())
            }));
        }
    }
}

/// Takes the letters that `font` can draw out of `letters`, and says whether there were any.
fn remove_covered(letters: &mut Vec<char>, font: &[u8]) -> bool {
    let Ok(font) = FontRef::from_index(font, 0) else { return false };
    let (count, charmap) = (letters.len(), font.charmap());
    // Bitmap fonts map letters too, but egui draws only outlines.
    if font.outline_glyphs().format().is_some() {
        letters.retain(|&letter| charmap.map(letter).is_none());
    }
    letters.len() < count
}

fn add_fonts_for(ctx: &Context, mut missing: Vec<char>, families: &[FontFamily]) {
    for path in system_font_files() {
        // SAFETY: installed fonts are replaced as whole files, never rewritten in place.
        let Ok(map) = File::open(&path).and_then(|file| unsafe { Mmap::map(&file) }) else { continue };
        if remove_covered(&mut missing, &map) {
            // A font stays for the life of the window, and a map costs only the pages that are read.
            let data = FontData::from_static(Box::leak(Box::new(map)));
            let last_in =
                |family: &FontFamily| InsertFontFamily { family: family.clone(), priority: FontPriority::Lowest };
            ctx.add_font(FontInsert::new(&path.to_string_lossy(), data, families.iter().map(last_in).collect()));
        }
        if missing.is_empty() {
            return;
        }
    }
}

/// Upright sans-serif faces come first.
fn system_font_files() -> Vec<PathBuf> {
    let shared = ["/usr/share/fonts", "/usr/local/share/fonts", "/System/Library/Fonts", "/Library/Fonts"];
    let windows = std::env::var_os("WINDIR").map(|folder| Path::new(&folder).join("Fonts"));
    let roots = shared.map(PathBuf::from).into_iter().chain(windows).chain(dirs::font_dir());
    let mut folders: Vec<(PathBuf, usize)> = roots.map(|root| (root, 0)).collect();
    let mut files = Vec::new();
    while let Some((folder, depth)) = folders.pop() {
        for path in folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()) {
            let ending = path.extension().unwrap_or_default().to_ascii_lowercase();
            if ["ttf", "otf", "ttc"].iter().any(|known| ending == *known) {
                files.push(path);
            } else if depth < DEEPEST_FOLDER && path.is_dir() {
                folders.push((path, depth + 1));
            }
        }
    }
    files.sort_by_cached_key(|path| {
        let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        let styled =
            ["bold", "italic", "oblique", "light", "thin", "black", "condensed"].iter().any(|s| name.contains(s));
        (styled, !name.contains("sans"), name)
    });
    files
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_letters_that_a_font_lacks_stay_missing() {
        let mut letters = vec!['é', '×', '語'];
        assert!(!remove_covered(&mut letters, b"not a font"));
        assert!(remove_covered(&mut letters, crate::fonts::REGULAR));
        assert_eq!(letters, ['語']);
    }
}
