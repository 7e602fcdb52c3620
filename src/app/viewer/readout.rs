//! Everything about one element: its place, its value, how it is dequantized, and its bits.

use eframe::egui::{Label, PopupAnchor, Response, RichText, Tooltip, Ui};

use super::options::ViewOptions;
use super::shown::ShownTensor;
use crate::app::theme::{palette, space};
use tensorscope_core::tensor::{DType, text};

/// Shows `text` beside the pointer with no delay.
pub fn at_pointer(response: &Response, text: &str) {
    let tooltip = Tooltip::always_open(response.ctx.clone(), response.layer_id, response.id, PopupAnchor::Pointer);
    tooltip.gap(space::L).show(|ui| ui.add(Label::new(RichText::new(text).monospace()).extend()));
}

/// `0.5 × (stored + 3)`, with `stored` as given.
pub fn formula(scale: f64, stored: &str, zero_point: i64) -> String {
    let scale = scale_text(scale);
    match zero_point {
        0 => format!("{scale} × {stored}"),
        ..0 => format!("{scale} × ({stored} + {})", zero_point.unsigned_abs()),
        _ => format!("{scale} × ({stored} − {zero_point})"),
    }
}

/// Most files hold a scale in 32 bits.
pub fn scale_text(scale: f64) -> String {
    text::float(scale, if f64::from(scale as f32) == scale { DType::F32 } else { DType::F64 })
}

/// A line about the element under the cursor.
pub fn show(ui: &mut Ui, shown: &ShownTensor, options: &ViewOptions) {
    let colors = palette(ui);
    let position = options.position();
    // A scalar has no place, and stands above this line already.
    let is_scalar = options.shape.is_empty() && options.slice.trim().is_empty();
    let mut parts = Vec::new();
    if !is_scalar {
        parts.push((shown.view.place(position), colors.muted));
    }
    let stored = shown.stored.text(position, 120);
    if let Some((real, (scale, zero_point))) = shown.real.and_then(|real| Some((real, real.parameters_at(position)?))) {
        parts.push((real.text(position, 0), colors.text));
        parts.push((format!("= {}", formula(scale, &stored, zero_point)), colors.muted));
    } else if !is_scalar {
        parts.push((stored, colors.text));
    }
    if let Some(bits) = shown.stored.element(position).ok().and_then(|element| text::bits(&element)) {
        parts.push((format!(" bits {bits}"), colors.faint));
    }
    for (text, color) in parts {
        ui.add(Label::new(RichText::new(text).monospace().color(color)).selectable(true).truncate());
    }
}
