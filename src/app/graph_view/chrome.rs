//! What surrounds and floats over the canvas: the breadcrumb, the zoom buttons, the legend and notices.

use eframe::egui::{
    self, Align, Align2, Button, Color32, Frame, Layout, Margin, RichText, ScrollArea, Sense, Stroke, Ui, UiBuilder,
    Vec2,
};

use super::{Command, GraphView, Heat, Overlay};
use crate::app::icons::Icon;
use crate::app::theme::{self, space};
use crate::app::widgets;
use crate::layout::{Part, elide};
use tensorscope_core::model::{GraphId, Model};
use tensorscope_core::tensor::text::grouped;

pub const BAR_HEIGHT: f32 = 30.0;
const LONGEST_CRUMB: usize = 32;
const MOST_CRUMBS: usize = 8;
/// On a smaller canvas the zoom buttons and the legend's rows would cover the graph.
const ROOMY_CANVAS: Vec2 = Vec2::new(300.0, 220.0);

pub fn graph_title(model: &Model, graph: GraphId) -> String {
    match model.qualified_name(graph) {
        name if name.is_empty() => "graph".to_owned(),
        name => name,
    }
}

fn floating_frame(ui: &Ui) -> Frame {
    let colors = theme::palette(ui);
    Frame::new().fill(colors.surface).stroke(Stroke::new(1.0, colors.border)).corner_radius(theme::RADIUS)
}

fn crumb(ui: &mut Ui, text: RichText) -> bool {
    ui.add(Button::new(text).frame_when_inactive(false)).clicked()
}

impl GraphView {
    fn command_button(&mut self, ui: &mut Ui, command: Command, icon: Icon, label: &str) {
        if ui.add_enabled_ui(self.is_enabled(command), |ui| widgets::icon_button(ui, icon, label)).inner.clicked() {
            self.apply(command);
        }
    }

    pub(super) fn show_breadcrumb(&mut self, ui: &mut Ui, bar: egui::Rect) {
        let colors = theme::palette(ui);
        ui.painter().rect_filled(bar, 0.0, colors.surface);
        ui.painter().hline(bar.x_range(), bar.bottom() - 0.5, Stroke::new(1.0, colors.border));
        let builder = UiBuilder::new().id(self.id.with("breadcrumb")).max_rect(bar.shrink2(Vec2::new(space::S, 0.0)));
        let ui = &mut ui.new_child(builder.layout(Layout::left_to_right(Align::Center)));
        ui.shrink_clip_rect(bar);
        ui.spacing_mut().item_spacing.x = 0.0;
        ui.spacing_mut().button_padding.x = space::S;
        self.command_button(ui, Command::Back, Icon::ChevronLeft, "Back");
        self.command_button(ui, Command::Forward, Icon::ChevronRight, "Forward");
        ui.add_space(space::S);
        let hidden = egui::scroll_area::ScrollBarVisibility::AlwaysHidden;
        ScrollArea::horizontal().stick_to_right(true).scroll_bar_visibility(hidden).show(ui, |ui| self.show_crumbs(ui));
    }

    /// The graphs by which the user came here, then the groups around the selection.
    fn show_crumbs(&mut self, ui: &mut Ui) {
        let (diagram, trail, faint) = (self.scene().diagram.clone(), self.trail.clone(), theme::palette(ui).faint);
        for (step, &graph) in trail.iter().enumerate().skip(trail.len().saturating_sub(MOST_CRUMBS)) {
            if step > 0 {
                widgets::icon(ui, Icon::ChevronRight, faint);
            }
            let (title, is_last) = (elide(&graph_title(&self.model, graph), LONGEST_CRUMB), step + 1 == trail.len());
            if crumb(ui, if is_last { widgets::strong(title) } else { widgets::muted(ui, title) }) {
                if is_last { self.apply(Command::Fit) } else { self.return_to(step) }
            }
        }
        let innermost = self.focus.filter(|_| self.preferences.style.groups).map(|part| match part {
            Part::Item(item) => diagram.groups.of_item[item as usize],
            Part::Group(group) => group,
        });
        let groups: Vec<u32> = innermost.into_iter().flat_map(|group| diagram.groups.ancestry(group)).collect();
        for &group in groups.iter().rev() {
            ui.label(RichText::new("/").color(faint));
            if crumb(ui, widgets::muted(ui, elide(&diagram.groups[group].name, LONGEST_CRUMB))) {
                self.choose_part(Part::Group(group));
                self.apply(Command::FitSelection);
            }
        }
    }

    pub(super) fn show_controls(&mut self, ui: &mut Ui, overlay: &Overlay) {
        let area = self.viewport.area.shrink(space::L);
        let mut float = |rect: egui::Rect, name: &str, layout: Layout| {
            ui.new_child(UiBuilder::new().id(self.id.with(name)).max_rect(rect).layout(layout))
        };
        let foot = area.with_min_y(area.bottom() - theme::ROW_HEIGHT - 2.0 * space::XS - 2.0);
        let mut buttons = float(foot, "zoom", Layout::left_to_right(Align::Min));
        let mut notices = float(area, "notices", Layout::top_down(Align::Min));

        let is_roomy = self.viewport.area.size().min(ROOMY_CANVAS) == ROOMY_CANVAS;
        if is_roomy {
            floating_frame(&buttons).inner_margin(space::XS).show(&mut buttons, |ui| self.show_zoom_buttons(ui));
        }
        self.show_notices(&mut notices);
        match overlay.heat.as_ref().filter(|heat| !heat.legend.is_empty()) {
            Some(heat) if is_roomy => {
                floating_frame(&notices).inner_margin(space::M).show(&mut notices, |ui| show_legend(ui, heat));
            }
            Some(heat) => show_swatches(&mut notices, heat),
            None => {}
        }
        if self.scene().blocks.is_empty() {
            let (text, color) = ("This graph has no operations", theme::palette(ui).muted);
            ui.painter().text(area.center(), Align2::CENTER_CENTER, text, theme::body(), color);
        }
    }

    fn show_zoom_buttons(&mut self, ui: &mut Ui) {
        ui.spacing_mut().item_spacing.x = 0.0;
        self.command_button(ui, Command::ZoomOut, Icon::Minus, "Zoom out");
        let percent = match self.viewport.camera.zoom * 100.0 {
            percent if percent < 1.0 => "<1%".to_owned(),
            percent => format!("{percent:.0}%"),
        };
        let size = Vec2::new(46.0, theme::ROW_HEIGHT);
        let button = Button::new(widgets::muted(ui, percent).font(theme::small())).frame_when_inactive(false);
        if ui.add_sized(size, button).on_hover_text("Actual size").clicked() {
            self.apply(Command::ActualSize);
        }
        self.command_button(ui, Command::ZoomIn, Icon::Plus, "Zoom in");
        self.command_button(ui, Command::Fit, Icon::Fit, "Fit the graph");
    }

    fn show_notices(&mut self, ui: &mut Ui) {
        let traced = self.trace.as_ref().map(|trace| {
            format!("{} traced {}", grouped(trace.count), if trace.downstream { "downstream" } else { "upstream" })
        });
        let narrowed =
            traced.or_else(|| self.shown.unfolding.only.as_ref().map(|_| "Only a neighbourhood is shown".to_owned()));
        if let Some(text) = self.failure.clone().or(narrowed) {
            floating_frame(ui).inner_margin(Margin { left: 10, right: 2, top: 2, bottom: 2 }).show(ui, |ui| {
                ui.horizontal(|ui| {
                    ui.label(text);
                    if widgets::icon_button(ui, Icon::Close, "Dismiss").clicked() && self.failure.take().is_none() {
                        self.dismiss();
                    }
                });
            });
        }
        // A quick layout is done before anyone could read of it.
        if let Some(job) = self.job().filter(|_| self.model.nodes.len() > 20_000) {
            floating_frame(ui).inner_margin(space::M).show(ui, |ui| widgets::progress(ui, job, "Laying out"));
        }
    }
}

fn show_swatch(ui: &mut Ui, color: Color32) {
    let (swatch, _) = ui.allocate_exact_size(Vec2::splat(11.0), Sense::hover());
    ui.painter().rect_filled(swatch, 2.0, color);
}

fn show_legend(ui: &mut Ui, heat: &Heat) {
    ui.spacing_mut().item_spacing.y = space::XS;
    ui.spacing_mut().interact_size.y = 14.0;
    ui.label(widgets::caption(ui, &heat.title));
    for (color, label) in &heat.legend {
        ui.horizontal(|ui| {
            show_swatch(ui, *color);
            ui.label(RichText::new(label).font(theme::small()));
        });
    }
}

/// The legend's colours alone, with the rest as their tooltip.
fn show_swatches(ui: &mut Ui, heat: &Heat) {
    let strip = floating_frame(ui).inner_margin(space::S).show(ui, |ui| {
        ui.spacing_mut().item_spacing.y = space::XS;
        heat.legend.iter().for_each(|(color, _)| show_swatch(ui, *color));
    });
    strip.response.on_hover_ui(|ui| show_legend(ui, heat));
}
