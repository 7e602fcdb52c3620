//! Dividing the pane into rectangles, and measuring and painting its monospaced text.

use eframe::egui::{Align, Align2, Button, Color32, Event, Layout, Painter, Pos2, Rect, Response, Ui, UiBuilder};

use crate::app::theme;

/// The height of a line of a table or a list.
pub const LINE: f32 = 20.0;

/// Cuts a strip off the top of `rect`.
pub fn take_top(rect: &mut Rect, height: f32) -> Rect {
    let strip;
    (strip, *rect) = rect.split_top_bottom_at_y((rect.top() + height).min(rect.bottom()));
    strip
}

pub fn take_bottom(rect: &mut Rect, height: f32) -> Rect {
    let strip;
    (*rect, strip) = rect.split_top_bottom_at_y((rect.bottom() - height).max(rect.top()));
    strip
}

pub fn take_left(rect: &mut Rect, width: f32) -> Rect {
    let strip;
    (strip, *rect) = rect.split_left_right_at_x((rect.left() + width).min(rect.right()));
    strip
}

pub fn take_right(rect: &mut Rect, width: f32) -> Rect {
    let strip;
    (*rect, strip) = rect.split_left_right_at_x((rect.right() - width).max(rect.left()));
    strip
}

/// A column of widgets that is clipped to `rect`.
pub fn area(ui: &mut Ui, name: &str, rect: Rect) -> Ui {
    clipped(ui, name, rect, Layout::top_down(Align::Min))
}

/// A row of widgets that is clipped to `rect`.
pub fn row(ui: &mut Ui, name: &str, rect: Rect) -> Ui {
    clipped(ui, name, rect, Layout::left_to_right(Align::Center))
}

pub fn row_from_right(ui: &mut Ui, name: &str, rect: Rect) -> Ui {
    clipped(ui, name, rect, Layout::right_to_left(Align::Center))
}

fn clipped(ui: &mut Ui, name: &str, rect: Rect, layout: Layout) -> Ui {
    let mut child = ui.new_child(UiBuilder::new().id_salt(name).max_rect(rect).layout(layout));
    child.shrink_clip_rect(rect.expand(1.0));
    child
}

/// A button that stays pressed.
pub fn toggle(ui: &mut Ui, is_on: &mut bool, label: &str, hint: &str) {
    *is_on ^= ui.add(Button::new(label).selected(*is_on)).on_hover_text(hint).clicked();
}

pub fn character_width(ui: &Ui) -> f32 {
    ui.fonts_mut(|fonts| fonts.glyph_width(&theme::mono(), '0'))
}

pub fn paint_mono(painter: &Painter, at: Pos2, anchor: Align2, text: impl ToString, color: Color32) -> Rect {
    painter.text(at, anchor, text, theme::mono(), color)
}

/// Whether the copy key was pressed while `response` has the focus.
pub fn wants_copy(ui: &Ui, response: &Response) -> bool {
    response.has_focus() && ui.input(|input| input.events.contains(&Event::Copy))
}
