//! The strip below the canvas that says what the overlay's colours mean.

use eframe::egui::{Color32, Rect, RichText, Sense, Ui, Vec2};

use super::interface::Heat;
use crate::app::theme::{self, palette, space};
use crate::app::widgets;

pub const HEIGHT: f32 = 24.0;

/// What a narrow strip cuts off is in its tooltip.
pub fn show(ui: &mut Ui, strip: Rect, heat: &Heat) {
    let colors = palette(ui);
    ui.painter().rect_filled(strip, 0.0, colors.surface);
    ui.painter().hline(strip.x_range(), strip.top() + 0.5, (1.0, colors.border));
    widgets::region(ui, "legend", strip.shrink2(Vec2::new(space::L, 0.0)), &mut |ui| {
        let row = ui.horizontal_centered(|ui| {
            ui.label(widgets::caption(ui, &heat.title));
            for (color, label) in &heat.legend {
                show_entry(ui, *color, label);
            }
        });
        row.response.on_hover_ui(|ui| {
            for (color, label) in &heat.legend {
                ui.horizontal(|ui| show_entry(ui, *color, label));
            }
        });
    });
}

fn show_entry(ui: &mut Ui, color: Color32, label: &str) {
    let (swatch, _) = ui.allocate_exact_size(Vec2::splat(10.0), Sense::hover());
    ui.painter().rect_filled(swatch, 2.0, color);
    ui.add_space(-space::S);
    ui.label(RichText::new(label).font(theme::small()));
}
