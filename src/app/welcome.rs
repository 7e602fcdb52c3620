//! What the window shows before a model is open, and the hint while a file hovers over it.

use std::path::PathBuf;

use eframe::egui::{
    Align, Align2, Color32, CursorIcon, Id, Label, LayerId, Layout, Order, Painter, Rect, RichText, Sense, Shape,
    Stroke, StrokeKind, Ui, Vec2, WidgetInfo, WidgetType, vec2,
};

use super::action::Action;
use super::command::Command;
use super::debugger::is_feed_file;
use super::tab_source::TabSource;
use super::tabs::Tabs;
use super::theme::{self, RADIUS, ROW_HEIGHT, palette, space};
use super::widgets::{self, Icon};
use tensorscope_formats::samples::{self, Sample};

const WIDEST: f32 = 860.0;
const USUAL_HEIGHT: f32 = 660.0;
const DROP_ZONE_HEIGHT: f32 = 216.0;
const CARD: Vec2 = vec2(250.0, 112.0);
const MOST_RECENT: usize = 5;

pub fn show(ui: &mut Ui, tabs: &Tabs, recent: &[PathBuf], actions: &mut Vec<Action>) {
    let room = ui.available_size();
    if let Some(loading) = tabs.loading.values().next() {
        ui.vertical_centered(|ui| {
            ui.add_space(room.y / 2.0 - 4.0 * space::XL);
            ui.heading(widgets::shortened(&loading.source.name(), 80));
            ui.label(widgets::muted(ui, loading.task.job().stage()));
            ui.add_space(space::M);
            widgets::progress_bar(ui, loading.task.job(), 260.0);
            ui.add_space(space::M);
            if ui.button("Cancel").clicked() {
                actions.extend(tabs.loading.keys().map(|&id| Action::Close(id)));
            }
        });
        return;
    }
    let width = (room.x - 2.0 * space::XL).min(WIDEST);
    widgets::scrolled(ui, &mut |ui| {
        ui.add_space(((room.y - USUAL_HEIGHT) / 2.0).max(space::XL));
        ui.horizontal_top(|ui| {
            ui.add_space(((room.x - width) / 2.0).floor());
            ui.vertical(|ui| {
                ui.set_width(width);
                show_drop_zone(ui, actions);
                show_recent(ui, recent, actions);
                show_samples(ui, actions);
                ui.add_space(space::XL);
            });
        });
    });
}

fn show_drop_zone(ui: &mut Ui, actions: &mut Vec<Action>) {
    let colors = palette(ui);
    let (_, zone) = ui.allocate_space(vec2(ui.available_width(), DROP_ZONE_HEIGHT));
    ui.painter().rect_filled(zone, 0, colors.surface);
    paint_dashed_frame(ui.painter(), zone, Stroke::new(1.0, colors.strong_border));
    widgets::region(ui, "drop zone", zone.shrink(space::XL), &mut |ui| {
        ui.with_layout(Layout::top_down(Align::Center), |ui| {
            ui.add_space(space::S);
            let (_, mark) = ui.allocate_space(Vec2::splat(44.0));
            ui.painter().rect_filled(mark, 2 * RADIUS, colors.accent);
            Icon::Graph.paint(ui.painter(), mark.shrink(space::M), colors.on_accent);
            ui.add_space(space::M);
            ui.label(RichText::new("Drop a model here").font(theme::semibold(22.0)));
            ui.label(widgets::muted(ui, "A .tflite or .onnx file, a GraphDef, a SavedModel folder or MLIR."));
            ui.label(widgets::muted(ui, "Drop two to find where a conversion went wrong, or paste a model's text."));
            ui.add_space(space::L);
            ui.allocate_ui_with_layout(vec2(220.0, ROW_HEIGHT), Layout::left_to_right(Align::Center), |ui| {
                let open = widgets::primary_button(ui, Icon::Folder, "Open a file…");
                for (response, command) in [(open, Command::Open), (ui.button("Type a path…"), Command::OpenTypedPath)]
                {
                    if response.on_hover_text(command.hint(ui)).clicked() {
                        actions.push(Action::Command(command));
                    }
                }
            });
        });
    });
}

fn show_samples(ui: &mut Ui, actions: &mut Vec<Action>) {
    ui.add_space(space::XL);
    ui.label(widgets::caption(ui, "Or try a sample"));
    ui.add_space(space::S);
    let across = ((ui.available_width() + space::L) / (CARD.x + space::L)).floor().max(1.0);
    let size = vec2(((ui.available_width() + space::L) / across - space::L).floor(), CARD.y);
    for row in samples::ALL.chunks(across as usize) {
        let (_, line) = ui.allocate_space(vec2(ui.available_width(), size.y + space::M));
        for (index, sample) in row.iter().enumerate() {
            let rect = Rect::from_min_size(line.min + vec2(index as f32 * (size.x + space::L), 0.0), size);
            if show_card(ui, rect, sample) {
                actions.push(Action::OpenSample(sample));
            }
        }
    }
}

/// Says whether it was clicked.
fn show_card(ui: &Ui, rect: Rect, sample: &Sample) -> bool {
    let colors = palette(ui);
    let painter = ui.painter();
    let inner = rect.shrink(space::L);
    let response = ui.interact(rect, Id::new(sample.name), Sense::click()).on_hover_cursor(CursorIcon::PointingHand);
    response.widget_info(|| WidgetInfo::labeled(WidgetType::Button, true, sample.title));
    let outline = if response.hovered() || response.has_focus() { colors.accent } else { colors.border };
    painter.rect(rect, RADIUS + 2, colors.surface, (1.0, outline), StrokeKind::Inside);
    let title = painter.text(inner.min, Align2::LEFT_TOP, sample.title, theme::semibold(theme::BODY_SIZE), colors.text);
    let description = painter.layout(sample.description.to_owned(), theme::small(), colors.muted, inner.width());
    painter.galley(title.left_bottom() + vec2(0.0, space::S), description, colors.muted);
    painter.text(inner.left_bottom(), Align2::LEFT_BOTTOM, sample.file_name, theme::mono(), colors.accent);
    response.clicked()
}

fn show_recent(ui: &mut Ui, recent: &[PathBuf], actions: &mut Vec<Action>) {
    if !recent.is_empty() {
        ui.add_space(space::L);
        ui.label(widgets::caption(ui, "Recent files"));
    }
    for path in recent.iter().take(MOST_RECENT) {
        ui.horizontal(|ui| {
            widgets::icon(ui, Icon::File, palette(ui).faint);
            if widgets::link(ui, &TabSource::File(path.clone()).name()).clicked() {
                actions.push(Action::OpenPath(path.clone()));
            }
            let folder = path.parent().unwrap_or(path).to_string_lossy();
            ui.add(Label::new(RichText::new(folder).color(palette(ui).faint)).truncate());
        });
    }
}

pub fn show_drop_hint(ui: &Ui, has_model: bool) {
    let hovered: Vec<_> = ui.input(|input| input.raw.hovered_files.iter().map(|file| file.path.clone()).collect());
    let text = match &hovered[..] {
        [] => return,
        [Some(path)] if has_model && path.extension().is_some_and(|ending| ending == "npz") => {
            "Drop to feed it, or to compare with it".to_owned()
        }
        [Some(path)] if has_model && is_feed_file(path) => "Drop to feed it to the model".to_owned(),
        [Some(path)] => format!("Drop to open {}", widgets::shortened(&TabSource::File(path.clone()).name(), 40)),
        [_, _] => "Drop to open both, side by side".to_owned(),
        _ => format!("Drop to open {}", widgets::counted(hovered.len(), "file")),
    };
    let colors = palette(ui);
    let whole = ui.content_rect();
    let painter = ui.layer_painter(LayerId::new(Order::Tooltip, Id::new("drop hint")));
    painter.rect_filled(
        whole,
        0,
        Color32::lerp_to_gamma(&colors.accent_wash, colors.surface, 0.4).gamma_multiply(0.94),
    );
    paint_dashed_frame(&painter, whole.shrink(space::XL), Stroke::new(2.0, colors.accent));
    let label = painter.text(whole.center(), Align2::CENTER_TOP, text, theme::semibold(22.0), colors.accent);
    let arrow = Rect::from_center_size(label.center_top() - vec2(0.0, 2.0 * space::XL), Vec2::splat(48.0));
    Icon::Export.paint(&painter, arrow, colors.accent);
}

fn paint_dashed_frame(painter: &Painter, rect: Rect, stroke: Stroke) {
    let rect = rect.shrink(stroke.width / 2.0);
    let corners = [rect.left_top(), rect.right_top(), rect.right_bottom(), rect.left_bottom(), rect.left_top()];
    painter.extend(Shape::dashed_line(&corners, stroke, 6.0, 4.0));
}
