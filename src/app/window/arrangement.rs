//! How each frame is divided among the bars, the panes and the canvases.

use eframe::egui::{CentralPanel, Frame, Id, Label, Panel, PanelState, Rect, Sense, Ui, vec2};

use super::Window;
use crate::app::action::Action;
use crate::app::command::Command;
use crate::app::details::DetailsPane;
use crate::app::dock::{self, STRIP_HEIGHT};
use crate::app::graph_view::GraphEvent;
use crate::app::passes_pane::PassesPane;
use crate::app::problems_pane::{self, ProblemsPane};
use crate::app::recording_list::RecordingList;
use crate::app::run_pane::RunPane;
use crate::app::settings::{Pane, PaneLayout};
use crate::app::source_pane::SourcePane;
use crate::app::tab_source::TabId;
use crate::app::tables_pane::TablesPane;
use crate::app::theme::{ROW_HEIGHT, palette, space};
use crate::app::workspace::Workspace;
use crate::app::{keyboard, status_bar, top_bar, welcome, widgets};

/// The details shrink to their least width before the canvas gets less than this.
const CANVAS_WIDTH: f32 = 480.0;
const CANVAS_HEIGHT: f32 = 180.0;
const LOWEST_DOCK: f32 = 150.0;
/// Below this width the problems need all of it, and the source is not shown beside them.
const TWO_COLUMNS_WIDTH: f32 = 900.0;

/// The state of the panes that belong to one tab. It is dropped with the tab's document.
#[derive(Default)]
pub struct TabPanes {
    details: DetailsPane,
    run: RunPane,
    pub source: SourcePane,
    problems: ProblemsPane,
    tables: TablesPane,
    passes: PassesPane,
    recording: RecordingList,
}

impl Window {
    /// Gives the room in the middle, where the canvases or the welcome page are.
    pub(super) fn show_panes(&mut self, ui: &mut Ui, actions: &mut Vec<Action>) -> Rect {
        self.show_top_bar(ui, actions);
        let Workspace { tabs, settings, comparison, .. } = &self.workspace;
        let (Some(id), Some(document)) = (tabs.active_id(), tabs.active()) else {
            let page = CentralPanel::default().frame(Frame::new().fill(palette(ui).canvas));
            return page.show(ui, |ui| welcome::show(ui, tabs, &settings.recent, actions)).response.rect;
        };
        let loading = tabs.loading.values().next().map(|loading| loading.task.job());
        let job = loading
            .or(comparison.job())
            .or(self.exporting.as_ref().map(|exporting| exporting.task.job()))
            .or(document.job());
        status_bar::show(ui, document, job, actions);
        if self.workspace.is_checked(Command::FillWindow) {
            let page = CentralPanel::default().frame(Frame::new().fill(palette(ui).surface));
            return page.show(ui, |ui| self.show_open_dock(ui, id, actions)).response.rect;
        }
        self.show_dock(ui, id, actions);
        self.show_side_panes(ui, id, actions);
        CentralPanel::no_frame().show(ui, |ui| self.show_canvases(ui, id, actions)).response.rect
    }

    fn show_top_bar(&mut self, ui: &mut Ui, actions: &mut Vec<Action>) {
        top_bar::panel(ui).show(ui, |ui| {
            let search = top_bar::show_menus_and_tabs(ui, &self.workspace, actions);
            if let Some(id) = self.workspace.tabs.active_id()
                && let Some(document) = self.workspace.tabs.active_mut()
            {
                let salt = format!("search {}", id.0);
                widgets::region(ui, &salt, search, &mut |ui| document.view.show_search(ui, search.width()));
                top_bar::show_pane_switches(ui, &self.workspace, actions);
            }
        });
    }

    fn show_dock(&mut self, ui: &mut Ui, id: TabId, actions: &mut Vec<Action>) {
        let mut layout = self.workspace.settings.dock;
        if !layout.open {
            let strip = Panel::bottom("closed dock").exact_size(STRIP_HEIGHT);
            strip
                .frame(Frame::new().fill(palette(ui).surface))
                .show(ui, |ui| dock::show_strip(ui, &self.workspace, actions));
            return;
        }
        let sizes = [LOWEST_DOCK, ui.available_height() - CANVAS_HEIGHT];
        show_resizable(ui, Panel::bottom, "dock", &mut layout, sizes, &mut |ui| self.show_open_dock(ui, id, actions));
        self.workspace.settings.dock.size = layout.size;
    }

    fn show_open_dock(&mut self, ui: &mut Ui, id: TabId, actions: &mut Vec<Action>) {
        let (strip, body) = ui.max_rect().split_top_bottom_at_y(ui.max_rect().top() + STRIP_HEIGHT);
        ui.painter().hline(strip.x_range(), strip.bottom() - 0.5, (1.0, palette(ui).border));
        widgets::region(ui, "strip", strip, &mut |ui| dock::show_strip(ui, &self.workspace, actions));
        let body = body.shrink2(vec2(space::L, 0.0)).with_min_y(body.top() + space::M);
        let pane = self.workspace.settings.pane;
        // The Tensor pane is the one that all tabs share.
        let salt = format!("{pane:?} {:?}", (pane != Pane::Tensor).then_some(id));
        widgets::region(ui, &salt, body, &mut |ui| self.show_page(ui, id, actions));
        keyboard::withdraw_invitation(ui);
    }

    fn show_page(&mut self, ui: &mut Ui, id: TabId, actions: &mut Vec<Action>) {
        let Workspace { tabs, settings, comparison, .. } = &mut self.workspace;
        let Some(document) = tabs.documents.get(&id) else { return };
        let panes = self.panes.entry(id).or_default();
        match settings.pane {
            Pane::Run => panes.run.show(ui, document, actions),
            Pane::Tensor => self.tensors.show(ui),
            Pane::Compare => comparison.show(ui, tabs, actions),
            Pane::Source => panes.source.show(ui, document, actions),
            Pane::Tables => panes.tables.show(ui, document, actions),
            Pane::Passes => panes.passes.show(ui, document, actions),
            Pane::Problems => {
                let has_source = document.model.source.is_some() && problems_pane::count(&document.model) > 0;
                if has_source && ui.available_width() >= TWO_COLUMNS_WIDTH {
                    widgets::columns(ui, &[1.5, 1.0], &mut |ui, column| match column {
                        0 => panes.problems.show(ui, document, actions),
                        _ => panes.source.show(ui, document, actions),
                    });
                } else {
                    panes.problems.show(ui, document, actions);
                }
            }
        }
    }

    fn show_side_panes(&mut self, ui: &mut Ui, id: TabId, actions: &mut Vec<Action>) {
        let width = ui.available_width();
        let shows_outline = self.workspace.shows_outline();
        let shows_details = self.workspace.shows_details();
        let Workspace { tabs, settings, .. } = &mut self.workspace;
        let Some(document) = tabs.documents.get_mut(&id) else { return };
        if shows_details {
            let details = &mut self.panes.entry(id).or_default().details;
            let sizes = [260.0, (0.42 * width).min(width - CANVAS_WIDTH)];
            show_resizable(ui, Panel::right, "details", &mut settings.details, sizes, &mut |ui| {
                ui.push_id(id, |ui| details.show(ui, document, actions));
            });
        }
        if shows_outline {
            show_resizable(ui, Panel::left, "outline", &mut settings.outline, [150.0, 0.3 * width], &mut |ui| {
                ui.push_id(id, |ui| Frame::new().inner_margin(space::S).show(ui, |ui| document.view.show_outline(ui)));
            });
        }
    }

    fn show_canvases(&mut self, ui: &mut Ui, active: TabId, actions: &mut Vec<Action>) {
        let whole = ui.max_rect();
        ui.painter().rect_filled(whole, 0, palette(ui).canvas);
        let Some(pair) = self.workspace.tabs.shown_pair() else {
            return self.show_canvas(ui, active, whole, actions);
        };
        let (left, right) = whole.split_left_right_at_x(whole.center().x.round());
        for (id, half, role) in [(pair[0], left, "Source"), (pair[1], right, "Converted")] {
            let (heading, canvas) = half.split_top_bottom_at_y(half.top() + ROW_HEIGHT + space::S);
            if ui.rect_contains_pointer(half) && ui.input(|input| input.pointer.any_pressed()) {
                actions.push(Action::Activate(id));
            }
            self.show_canvas(ui, id, canvas, actions);
            show_side_heading(ui, heading, role, &self.workspace.tabs.title(id), id == active);
        }
        ui.painter().vline(left.right(), whole.y_range(), (1.0, palette(ui).strong_border));
    }

    fn show_canvas(&mut self, ui: &mut Ui, id: TabId, rect: Rect, actions: &mut Vec<Action>) {
        let with_ends = self.workspace.shows(Pane::Run);
        let Workspace { tabs, settings, comparison, .. } = &mut self.workspace;
        let is_active = tabs.active_id() == Some(id);
        let side = tabs.side_of(id);
        let Some(document) = tabs.documents.get_mut(&id) else { return };
        if document.is_recording() {
            let list = &mut self.panes.entry(id).or_default().recording;
            ui.painter().rect_filled(rect, 0, palette(ui).surface);
            let salt = format!("recording {}", id.0);
            return widgets::region(ui, &salt, rect.shrink(space::S), &mut |ui| list.show(ui, id, document, actions));
        }
        let mut overlay = document.overlay(with_ends);
        if let Some(side) = side {
            comparison.paint(side, &mut overlay);
        }
        widgets::region(ui, &format!("canvas {}", id.0), rect, &mut |ui| {
            ui.set_clip_rect(rect);
            document.view.show(ui, &overlay);
        });
        for event in document.view.take_events() {
            if !is_active && !matches!(event, GraphEvent::FirstDrawn { .. }) {
                actions.push(Action::Activate(id));
            }
            actions.push(Action::Graph(event));
        }
        if is_active && side.is_none() {
            settings.graph = document.view.preferences();
        }
    }
}

fn show_side_heading(ui: &mut Ui, rect: Rect, role: &str, name: &str, is_active: bool) {
    let colors = palette(ui);
    let rule = if is_active { colors.accent } else { colors.border };
    ui.painter().rect_filled(rect, 0, colors.surface);
    ui.painter().hline(rect.x_range(), rect.bottom() - 0.5, (1.0, rule));
    widgets::region(ui, role, rect.shrink2(vec2(space::L, 0.0)), &mut |ui| {
        ui.horizontal_centered(|ui| {
            widgets::badge(ui, role, if is_active { colors.accent } else { colors.muted });
            ui.add(Label::new(widgets::shortened(name, 200)).truncate());
        });
    });
}

/// A pane whose size, between the two `sizes`, is the user's alone to change, whatever it holds.
fn show_resizable(
    ui: &mut Ui,
    side: fn(Id) -> Panel,
    name: &str,
    layout: &mut PaneLayout,
    sizes: [f32; 2],
    content: &mut dyn FnMut(&mut Ui),
) {
    let id = Id::new(name);
    let room = ui.available_size();
    let largest = sizes[1].max(sizes[0]).floor();
    // egui would keep a size that a small window has forced, also when the window grows again.
    ui.data_mut(|data| data.remove::<PanelState>(id));
    let panel = side(id).resizable(true).default_size(layout.size).size_range(sizes[0]..=largest);
    let shown = panel.frame(Frame::new().fill(palette(ui).surface)).show(ui, |ui| {
        let (rect, _) = ui.allocate_exact_size(ui.available_size(), Sense::hover());
        widgets::region(ui, "content", rect, content);
    });
    let rect = shown.response.rect;
    let spans_the_width = room.x - rect.width() < room.y - rect.height();
    let size = if spans_the_width { rect.height() } else { rect.width() };
    // A size that a small window forces is not a choice to remember.
    if size < largest || size > layout.size {
        layout.size = size;
    }
}
