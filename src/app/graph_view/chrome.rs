//! What surrounds and floats over the canvas: the breadcrumb, the zoom buttons and notices.

use eframe::egui::{
    self, Align, Align2, Button, Frame, Layout, Margin, RichText, ScrollArea, Stroke, Ui, UiBuilder, Vec2,
};

use super::camera::Viewport;
use super::context::{ViewContext, ViewRequest, graph_title};
use super::interface::ViewCommand;
use super::selection::innermost_group;
use crate::app::icons::Icon;
use crate::app::theme::{self, space};
use crate::app::widgets;
use crate::layout::elide;
use tensorscope_core::tensor::text::grouped;

pub const BAR_HEIGHT: f32 = 30.0;
const LONGEST_CRUMB: usize = 32;
const MOST_CRUMBS: usize = 8;
/// On a smaller canvas the zoom buttons would cover the graph.
const ROOMY_CANVAS: Vec2 = Vec2::new(300.0, 220.0);

fn floating_frame(ui: &Ui) -> Frame {
    let colors = theme::palette(ui);
    Frame::new().fill(colors.surface).stroke(Stroke::new(1.0, colors.border)).corner_radius(theme::RADIUS)
}

fn crumb(ui: &mut Ui, text: RichText) -> bool {
    ui.add(Button::new(text).frame_when_inactive(false)).clicked()
}

fn command_button(
    ui: &mut Ui,
    view: ViewContext<'_>,
    command: ViewCommand,
    icon: Icon,
    label: &str,
    requests: &mut Vec<ViewRequest>,
) {
    if ui.add_enabled_ui(view.is_enabled(command), |ui| widgets::icon_button(ui, icon, label)).inner.clicked() {
        requests.push(ViewRequest::Command(command));
    }
}

pub fn show_breadcrumb(ui: &mut Ui, bar: egui::Rect, view: ViewContext<'_>, requests: &mut Vec<ViewRequest>) {
    let colors = theme::palette(ui);
    ui.painter().rect_filled(bar, 0.0, colors.surface);
    ui.painter().hline(bar.x_range(), bar.bottom() - 0.5, Stroke::new(1.0, colors.border));
    let builder = UiBuilder::new().id(view.id.with("breadcrumb")).max_rect(bar.shrink2(Vec2::new(space::S, 0.0)));
    let ui = &mut ui.new_child(builder.layout(Layout::left_to_right(Align::Center)));
    ui.shrink_clip_rect(bar);
    ui.spacing_mut().item_spacing.x = 0.0;
    ui.spacing_mut().button_padding.x = space::S;
    command_button(ui, view, ViewCommand::Back, Icon::ChevronLeft, "Back", requests);
    command_button(ui, view, ViewCommand::Forward, Icon::ChevronRight, "Forward", requests);
    ui.add_space(space::S);
    let hidden = egui::scroll_area::ScrollBarVisibility::AlwaysHidden;
    let crumbs = ScrollArea::horizontal().stick_to_right(true).scroll_bar_visibility(hidden);
    crumbs.show(ui, |ui| show_crumbs(ui, view, requests));
}

/// The graphs by which the user came here, then the groups around the selection.
fn show_crumbs(ui: &mut Ui, view: ViewContext<'_>, requests: &mut Vec<ViewRequest>) {
    let trail = view.navigator.trail();
    let faint = theme::palette(ui).faint;
    for (step, &graph) in trail.iter().enumerate().skip(trail.len().saturating_sub(MOST_CRUMBS)) {
        if step > 0 {
            widgets::icon(ui, Icon::ChevronRight, faint);
        }
        let title = elide(&graph_title(view.model(), graph), LONGEST_CRUMB);
        let is_last = step + 1 == trail.len();
        if crumb(ui, if is_last { widgets::strong(title) } else { widgets::muted(ui, title) }) {
            requests.push(if is_last { ViewRequest::Command(ViewCommand::Fit) } else { ViewRequest::ReturnTo(step) });
        }
    }
    if view.navigator.preferences.style.groups
        && let Some(part) = view.selection.part
    {
        let diagram = view.diagram();
        let groups: Vec<u32> = diagram.groups.ancestry(innermost_group(diagram, part)).collect();
        for &group in groups.iter().rev() {
            ui.label(RichText::new("/").color(faint));
            if crumb(ui, widgets::muted(ui, elide(&diagram.groups[group].name, LONGEST_CRUMB))) {
                requests.push(ViewRequest::FitGroup(group));
            }
        }
    }
}

pub fn show_controls(ui: &mut Ui, view: ViewContext<'_>, viewport: &Viewport, requests: &mut Vec<ViewRequest>) {
    let area = viewport.area.shrink(space::L);
    let is_roomy = viewport.area.width() >= ROOMY_CANVAS.x && viewport.area.height() >= ROOMY_CANVAS.y;
    if is_roomy {
        let foot = area.with_min_y(area.bottom() - theme::ROW_HEIGHT - 2.0 * space::XS - 2.0);
        let builder = UiBuilder::new().id(view.id.with("zoom")).max_rect(foot);
        let ui = &mut ui.new_child(builder.layout(Layout::left_to_right(Align::Min)));
        let frame = floating_frame(ui).inner_margin(space::XS);
        frame.show(ui, |ui| show_zoom_buttons(ui, view, viewport.camera.zoom, requests));
    }
    let builder = UiBuilder::new().id(view.id.with("notices")).max_rect(area);
    let mut notices = ui.new_child(builder.layout(Layout::top_down(Align::Min)));
    show_notices(&mut notices, view, requests);
    if view.scene().blocks.is_empty() {
        let text = "This graph has no operations";
        ui.painter().text(area.center(), Align2::CENTER_CENTER, text, theme::body(), theme::palette(ui).muted);
    }
}

fn show_zoom_buttons(ui: &mut Ui, view: ViewContext<'_>, zoom: f64, requests: &mut Vec<ViewRequest>) {
    ui.spacing_mut().item_spacing.x = 0.0;
    command_button(ui, view, ViewCommand::ZoomOut, Icon::Minus, "Zoom out", requests);
    let percent = if zoom < 0.01 { "<1%".to_owned() } else { format!("{:.0}%", zoom * 100.0) };
    let button = Button::new(widgets::muted(ui, percent).font(theme::small())).frame_when_inactive(false);
    if ui.add_sized([46.0, theme::ROW_HEIGHT], button).on_hover_text("Actual size").clicked() {
        requests.push(ViewRequest::Command(ViewCommand::ActualSize));
    }
    command_button(ui, view, ViewCommand::ZoomIn, Icon::Plus, "Zoom in", requests);
    command_button(ui, view, ViewCommand::Fit, Icon::Fit, "Fit the graph", requests);
}

fn show_notices(ui: &mut Ui, view: ViewContext<'_>, requests: &mut Vec<ViewRequest>) {
    if let Some(failure) = &view.navigator.failure {
        if show_notice(ui, failure) {
            requests.push(ViewRequest::SetFailure(None));
        }
    } else if let Some(narrowing) = describe_narrowing(view)
        && show_notice(ui, &narrowing)
    {
        requests.push(ViewRequest::Command(ViewCommand::Dismiss));
    }
    // A quick layout is done before anyone could read of it.
    if view.model().nodes.len() > 20_000
        && let Some(job) = view.navigator.job()
    {
        floating_frame(ui).inner_margin(space::M).show(ui, |ui| widgets::progress(ui, job, "Laying out"));
    }
}

fn describe_narrowing(view: ViewContext<'_>) -> Option<String> {
    if let Some(trace) = view.trace {
        let direction = if trace.downstream { "downstream" } else { "upstream" };
        return Some(format!("{} traced {direction}", grouped(trace.count)));
    }
    view.navigator.shows_neighbourhood().then(|| "Only a neighbourhood is shown".to_owned())
}

/// Says whether it was dismissed.
fn show_notice(ui: &mut Ui, text: &str) -> bool {
    let mut dismissed = false;
    floating_frame(ui).inner_margin(Margin { left: 10, right: 2, top: 2, bottom: 2 }).show(ui, |ui| {
        ui.horizontal(|ui| {
            ui.label(text);
            dismissed = widgets::icon_button(ui, Icon::Close, "Dismiss").clicked();
        });
    });
    dismissed
}
