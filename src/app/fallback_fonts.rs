//! System fonts for scripts that the bundled ones lack. They are sought, off the UI thread, only once such text is drawn.

use eframe::egui::epaint::text::{FontInsert, FontPriority, InsertFontFamily};
use eframe::egui::{Context, FontData, FontFamily, FullOutput, Plugin, Shape};
use rustc_hash::FxHashSet;

use super::task::Task;
use crate::layout::system_fonts::{self, SystemFont};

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
                system_fonts::remove_covered(&mut missing, &data.font, data.index);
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

fn add_fonts_for(ctx: &Context, missing: Vec<char>, families: &[FontFamily]) {
    for SystemFont { name, data, index } in system_fonts::covering(missing) {
        let data = FontData { index, ..FontData::from_owned(data) };
        let last_in = |family: &FontFamily| InsertFontFamily { family: family.clone(), priority: FontPriority::Lowest };
        ctx.add_font(FontInsert::new(&name, data, families.iter().map(last_in).collect()));
    }
}
