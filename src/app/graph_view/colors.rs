//! The drawing's colours as egui's, and back.

use eframe::egui::Color32;

use crate::layout::Color;

/// How far what lies outside a trace is mixed into the background.
pub const FADE: f64 = 0.8;

pub fn to_egui(Color([red, green, blue]): Color) -> Color32 {
    Color32::from_rgb(red, green, blue)
}

pub fn from_egui(color: Color32) -> Color {
    let [red, green, blue, _] = color.to_srgba_unmultiplied();
    Color([red, green, blue])
}
