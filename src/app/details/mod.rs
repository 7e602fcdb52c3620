//! The pane beside the canvas: the selected node or value, or else the graph and the model.

mod attributes;
mod debugging;
mod node;
mod overview;
mod summary;
mod value;

use eframe::egui::{
    Align, Color32, Frame, Id, Label, Layout, Margin, Rect, RichText, Sense, Ui, Vec2, WidgetInfo, WidgetType, vec2,
};

use self::summary::SummaryTables;
use super::action::Action;
use super::debugger::Debugger;
use super::document::Document;
use super::graph_view::Target;
use super::theme::{self, ROW_HEIGHT, palette, space};
use super::widgets::{self, Icon, RowSide};
use crate::layout::{Diagram, elide};
use tensorscope_core::model::Model;

/// The items of a list that are shown before "Show more".
const PAGE: usize = 24;
const LINE_HEIGHT: f32 = 18.0;
const LONGEST_TEXT: usize = 600;

/// What the parts of the pane read, and where they put what the user asks for.
struct Details<'a> {
    model: &'a Model,
    diagram: &'a Diagram,
    debugger: &'a Debugger,
    actions: &'a mut Vec<Action>,
}

#[derive(Default)]
pub struct DetailsPane {
    summary: SummaryTables,
}

impl DetailsPane {
    pub fn show(&mut self, ui: &mut Ui, document: &Document, actions: &mut Vec<Action>) {
        ui.push_id(document.view.selection().primary, |ui| {
            widgets::scrolled(ui, &mut |ui| {
                let frame = Frame::new().inner_margin(Margin::same(space::L as i8));
                frame.show(ui, |ui| self.show_selection(ui, document, actions));
            });
        });
    }

    fn show_selection(&mut self, ui: &mut Ui, document: &Document, actions: &mut Vec<Action>) {
        let Document { model, debugger, view, source, .. } = document;
        let mut details = Details { model, diagram: view.diagram(), debugger, actions };
        let selection = view.selection();
        ui.spacing_mut().interact_size.y = LINE_HEIGHT;
        match selection.primary {
            Some(Target::Node(node)) => details.show_node(ui, node),
            Some(Target::Value(value)) => details.show_value(ui, value),
            None if selection.nodes.is_empty() => details.show_overview(ui, view, source, &mut self.summary),
            None => details.show_group(ui, view, &mut self.summary),
        }
    }
}

/// The title of the pane, and below it a name.
fn heading(ui: &mut Ui, swatch: Option<Color32>, title: &str, name: &str) {
    widgets::split_row(ui, &mut |ui, side| match side {
        RowSide::Right => {
            if !name.is_empty() && widgets::icon_button(ui, Icon::Copy, "Copy the name").clicked() {
                ui.copy_text(name.to_owned());
            }
        }
        RowSide::Left => {
            if let Some(color) = swatch {
                let (rect, _) = ui.allocate_exact_size(Vec2::splat(space::L), Sense::hover());
                ui.painter().rect_filled(rect, 3, color);
            }
            ui.add(Label::new(RichText::new(widgets::shortened(title, 100)).heading()).selectable(true));
        }
    });
    if !name.is_empty() {
        show_name(ui, name);
    }
}

fn show_name(ui: &mut Ui, name: &str) {
    let text = RichText::new(elide(name, LONGEST_TEXT).as_str()).color(palette(ui).muted);
    ui.add(Label::new(text.font(theme::small())).wrap().selectable(true));
}

/// The name in the file, on request, where a shorter one stands for it. It may be several joined by semicolons.
fn show_full_name(ui: &mut Ui, short: &str, full: &str) {
    if short == full {
        return;
    }
    let id = ui.id().with("full name");
    let is_shown = ui.data(|data| data.get_temp(id)).unwrap_or(false);
    ui.horizontal(|ui| {
        if ui.link(RichText::new(if is_shown { "Hide the full name" } else { "Show the full name" }).small()).clicked()
        {
            ui.data_mut(|data| data.insert_temp(id, !is_shown));
        }
        if is_shown && ui.link(RichText::new("Copy it").small()).clicked() {
            ui.copy_text(full.to_owned());
        }
    });
    if is_shown {
        let parts: Vec<&str> = full.split(';').filter(|part| !part.is_empty()).collect();
        widgets::paged(ui, "names", parts.len(), 6, &mut |ui, index| show_name(ui, parts[index]));
    }
}

/// A part of the pane that folds away, and stays so from node to node.
fn section(ui: &mut Ui, title: &str, count: Option<usize>, body: &mut dyn FnMut(&mut Ui)) {
    if count == Some(0) {
        return;
    }
    let colors = palette(ui);
    let id = Id::new(("section", title));
    ui.add_space(space::M);
    let (rect, response) = ui.allocate_exact_size(vec2(ui.available_width(), ROW_HEIGHT + space::S), Sense::click());
    let open = ui.data(|data| data.get_temp(id)).unwrap_or(true) != response.clicked();
    ui.data_mut(|data| data.insert_temp(id, open));
    response.widget_info(|| WidgetInfo::selected(WidgetType::CollapsingHeader, true, open, title));
    ui.painter().hline(rect.x_range().expand(space::L), rect.top(), (1.0, colors.border));
    let line = rect.with_min_y(rect.top() + space::M);
    let color = if response.hovered() || response.has_focus() { colors.accent } else { colors.faint };
    let chevron = if open { Icon::ChevronDown } else { Icon::ChevronRight };
    chevron.paint(
        ui.painter(),
        Rect::from_center_size(line.right_center() - vec2(space::L, 0.0), Vec2::splat(14.0)),
        color,
    );
    widgets::region(ui, title, line, &mut |ui| {
        ui.horizontal_centered(|ui| {
            ui.label(widgets::caption(ui, title));
            if let Some(count) = count.filter(|&count| count > 1) {
                ui.label(RichText::new(count.to_string()).small().color(colors.faint));
            }
        });
    });
    if open {
        ui.push_id(id, body);
    }
}

/// A key, and whatever `value` draws in the column beside it.
fn row(ui: &mut Ui, key: &str, value: &mut dyn FnMut(&mut Ui)) {
    let key_width = (ui.available_width() * 0.52).clamp(60.0, 200.0).floor();
    ui.horizontal_top(|ui| {
        ui.allocate_ui_with_layout(vec2(key_width, 0.0), Layout::top_down(Align::Min), |ui| {
            ui.set_min_width(key_width);
            let label = Label::new(widgets::muted(ui, widgets::shortened(key, 200))).truncate().sense(Sense::CLICK);
            widgets::offer_copy(&ui.add(label), &|| key.to_owned());
        });
        ui.vertical(value);
    });
}

fn fact(ui: &mut Ui, key: &str, text: &str) {
    row(ui, key, &mut |ui| {
        let response = ui.add(Label::new(widgets::shortened(text, LONGEST_TEXT)).wrap().selectable(true));
        widgets::offer_copy(&response, &|| text.to_owned());
    });
}
