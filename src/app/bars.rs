//! The bar at the top, with menus, tabs and search, and the status bar at the bottom.

use eframe::egui::scroll_area::ScrollBarVisibility;
use eframe::egui::{
    Atom, Button, Color32, Frame, Id, Margin, MenuBar, Panel, Rect, Response, RichText, ScrollArea, Sense, StrokeKind,
    TextStyle, TextWrapMode, Ui, Vec2, WidgetInfo, WidgetType, vec2,
};

use super::action::Action;
use super::command::{Command, Item, MENUS, Pane};
use super::document::{Origin, TabId};
use super::task::Task;
use super::theme::{self, RADIUS, ROW_HEIGHT, palette, space};
use super::widgets::{self, Icon, Side, counted};
use super::window::Window;
use tensorscope_core::model::Severity;
use tensorscope_formats::samples;

const TOP_HEIGHT: f32 = 38.0;
const TAB_HEIGHT: f32 = 28.0;
const STATUS_HEIGHT: f32 = 25.0;

impl Window {
    pub fn show_top_bar(&mut self, ui: &mut Ui, actions: &mut Vec<Action>) {
        let frame = Frame::new().fill(palette(ui).chrome).inner_margin(Margin::symmetric(6, 0));
        Panel::top("top bar").exact_size(TOP_HEIGHT).frame(frame).show(ui, |ui| {
            let mut rest = ui.max_rect().shrink2(vec2(0.0, (TOP_HEIGHT - TAB_HEIGHT) / 2.0));
            widgets::region(ui, "menus", rest.shrink2(vec2(0.0, (TAB_HEIGHT - ROW_HEIGHT) / 2.0)), &mut |ui| {
                MenuBar::new().ui(ui, |ui| {
                    ui.spacing_mut().item_spacing.x = 0.0;
                    ui.spacing_mut().button_padding.x = space::M;
                    for (title, items) in MENUS {
                        rest.min.x =
                            ui.menu_button(*title, |ui| self.show_menu(ui, items, actions)).response.rect.right();
                    }
                });
            });
            rest.min.x += space::L;
            let search_width = (rest.width() * 0.28).clamp(110.0, 280.0);
            let (tabs, tools) = rest.split_left_right_at_x(rest.right() - search_width - 3.0 * ROW_HEIGHT - space::XL);
            widgets::region(ui, "tabs", tabs, &mut |ui| self.show_tabs(ui, actions));
            widgets::region(ui, "tools", tools.with_min_x(tools.left() + space::M), &mut |ui| {
                ui.horizontal_centered(|ui| self.show_tools(ui, search_width, actions));
            });
        });
    }

    fn show_menu(&self, ui: &mut Ui, items: &[Item], actions: &mut Vec<Action>) {
        ui.style_mut().wrap_mode = Some(TextWrapMode::Extend);
        ui.spacing_mut().item_spacing.y = 0.0;
        ui.spacing_mut().button_padding.x = space::S;
        for item in items {
            match item {
                Item::Do(command) => {
                    let entry = |ui: &mut Ui| menu_entry(ui, *command, self.is_checked(*command) == Some(true));
                    if ui.add_enabled(self.is_enabled(*command), entry).clicked() {
                        actions.push(Action::Command(*command));
                    }
                }
                Item::Separator => _ = ui.separator(),
                Item::Submenu(title, inner) => submenu(ui, title, &mut |ui| self.show_menu(ui, inner, actions)),
                Item::RecentFiles if self.settings.recent.is_empty() => {}
                Item::RecentFiles => submenu(ui, "Recent files", &mut |ui| {
                    for path in &self.settings.recent {
                        let name = widgets::shortened(&Origin::File(path.clone()).name(), 60);
                        if ui.button(name).on_hover_text(path.to_string_lossy()).clicked() {
                            actions.push(Action::OpenPath(path.clone()));
                        }
                    }
                }),
                Item::Samples => submenu(ui, "Samples", &mut |ui| {
                    for sample in samples::ALL {
                        if ui.button(sample.title).on_hover_text(sample.description).clicked() {
                            actions.push(Action::OpenSample(sample));
                        }
                    }
                }),
            }
        }
    }

    fn show_tabs(&self, ui: &mut Ui, actions: &mut Vec<Action>) {
        let loaded = self.tabs.documents.iter().map(|(&id, document)| (id, &document.origin));
        let mut tabs: Vec<_> =
            loaded.chain(self.tabs.loading.iter().map(|(&id, loading)| (id, &loading.origin))).collect();
        tabs.sort_by_key(|&(id, _)| id);
        tabs.dedup_by_key(|&mut (id, _)| id);
        let (active, memory) = (self.tabs.active_id(), Id::new("tab in view"));
        let moved = ui.data(|data| data.get_temp(memory)) != Some(active);
        ui.data_mut(|data| data.insert_temp(memory, active));
        ui.style_mut().always_scroll_the_only_direction = true;
        ScrollArea::horizontal().scroll_bar_visibility(ScrollBarVisibility::AlwaysHidden).show(ui, |ui| {
            ui.spacing_mut().item_spacing.x = space::XS;
            ui.horizontal_top(|ui| {
                for (id, origin) in tabs {
                    let response = self.show_tab(ui, id, origin, actions);
                    if moved && active == Some(id) {
                        response.scroll_to_me(None);
                    }
                }
            });
        });
    }

    fn show_tab(&self, ui: &mut Ui, id: TabId, origin: &Origin, actions: &mut Vec<Action>) -> Response {
        let (colors, active, name) = (palette(ui), self.tabs.active_id(), origin.name());
        let shown = active == Some(id) || self.tabs.shown_pair().is_some_and(|pair| pair.contains(&id));
        let galley = ui.painter().layout_no_wrap(widgets::shortened(&name, 32), theme::body(), Color32::PLACEHOLDER);
        let size = vec2(galley.size().x + space::L + TAB_HEIGHT, TAB_HEIGHT);
        let (rect, response) = ui.allocate_exact_size(size, Sense::click());
        response.widget_info(|| WidgetInfo::selected(WidgetType::Button, true, shown, format!("{name} tab")));
        widgets::paint_highlight(ui, &response, false);
        if shown {
            ui.painter().rect(rect, RADIUS, colors.raised, (1.0, colors.border), StrokeKind::Inside);
        }
        let ink = match (self.tabs.documents.contains_key(&id), active == Some(id)) {
            (false, _) => colors.faint,
            (true, false) => colors.muted,
            (true, true) => colors.text,
        };
        ui.painter().galley(rect.left_center() + vec2(space::L, -galley.size().y / 2.0), galley, ink);
        let cross = Rect::from_center_size(rect.right_center() - vec2(TAB_HEIGHT / 2.0, 0.0), Vec2::splat(18.0));
        let close = ui.interact(cross, response.id.with("close"), Sense::CLICK);
        close.widget_info(|| WidgetInfo::labeled(WidgetType::Button, true, format!("Close {name}")));
        widgets::paint_highlight(ui, &close, false);
        Icon::Close.paint(
            ui.painter(),
            cross.shrink(space::XS),
            if close.hovered() { colors.text } else { colors.faint },
        );

        if close.clicked() || response.middle_clicked() {
            actions.push(Action::Close(id));
        } else if response.clicked() {
            actions.push(Action::Activate(id));
        }
        response.context_menu(|ui| {
            if let Some(other) = active.filter(|&other| other != id)
                && ui.button("Show beside the current tab").clicked()
            {
                actions.push(Action::Pair([other, id]));
            }
            if let Origin::File(path) = origin
                && ui.button("Copy the path").clicked()
            {
                ui.copy_text(path.to_string_lossy().into_owned());
            }
            if ui.button("Close").clicked() {
                actions.push(Action::Close(id));
            }
        });
        response.on_hover_text(origin.description())
    }

    fn show_tools(&mut self, ui: &mut Ui, search_width: f32, actions: &mut Vec<Action>) {
        let (Some(id), Some(document)) = (self.tabs.active_id(), self.tabs.active_mut()) else { return };
        ui.spacing_mut().item_spacing.x = 0.0;
        let (_, field) = ui.allocate_space(vec2(search_width, ROW_HEIGHT));
        widgets::region(ui, &format!("search {}", id.0), field, &mut |ui| document.view.show_search(ui, search_width));
        ui.add_space(space::L);
        for (command, icon) in [
            (Command::ToggleOutline, Icon::PaneLeft),
            (Command::ToggleDock, Icon::PaneBottom),
            (Command::ToggleDetails, Icon::PaneRight),
        ] {
            if widgets::icon_toggle(ui, icon, &command.hint(ui), self.is_checked(command) == Some(true)).clicked() {
                actions.push(Action::Command(command));
            }
        }
    }

    pub fn show_status_bar(&self, ui: &mut Ui, actions: &mut Vec<Action>) {
        let Some(document) = self.tabs.active() else { return };
        let (colors, model) = (palette(ui), &document.model);
        let frame = Frame::new().fill(colors.chrome).inner_margin(Margin::symmetric(space::L as i8, 0));
        Panel::bottom("status bar").exact_size(STATUS_HEIGHT).frame(frame).show(ui, |ui| {
            ui.style_mut().override_text_style = Some(TextStyle::Small);
            widgets::split_row(ui, &mut |ui, side| {
                if side == Side::Right {
                    return self.show_job(ui);
                }
                ui.spacing_mut().item_spacing.x = space::XL - space::S;
                ui.label(model.format.label());
                ui.label(widgets::muted(ui, counted(model.nodes.len(), "node")));
                ui.label(widgets::muted(ui, counted(document.parameters, "parameter")));
                for (severity, color) in [(Severity::Error, colors.error), (Severity::Warning, colors.warning)] {
                    let count = model.diagnostics.count(severity);
                    if count > 0 && ui.link(RichText::new(counted(count, severity.name())).color(color)).clicked() {
                        actions.push(Action::Command(Command::Show(Pane::Problems)));
                    }
                }
                if document.is_stale {
                    ui.colored_label(colors.warning, "The file is gone or unreadable; this is its last good version");
                }
            });
        });
    }

    fn show_job(&self, ui: &mut Ui) {
        let loading = self.tabs.loading.values().next().map(|loading| loading.task.job());
        let own = self.tabs.active().and_then(|document| document.job());
        if let Some(job) = loading.or(self.comparison.job()).or(self.exporting.as_ref().map(Task::job)).or(own) {
            if widgets::icon_button(ui, Icon::Close, "Cancel").clicked() {
                job.cancel();
            }
            widgets::progress_bar(ui, job, 110.0);
            ui.label(widgets::muted(ui, widgets::shortened(&job.stage(), 40)));
        }
    }
}

fn check_slot() -> Atom<'static> {
    Atom::custom(Id::new("check"), Vec2::splat(14.0))
}

fn menu_entry(ui: &mut Ui, command: Command, checked: bool) -> Response {
    let (button, keys) = (Button::new((check_slot(), command.label())), command.keys_text(ui));
    let laid_out = if keys.is_empty() { button } else { button.shortcut_text(format!("      {keys}")) }.atom_ui(ui);
    if let Some(rect) = laid_out.rect(Id::new("check")).filter(|_| checked) {
        Icon::Check.paint(ui.painter(), rect, palette(ui).accent);
    }
    laid_out.response
}

fn submenu(ui: &mut Ui, title: &str, content: &mut dyn FnMut(&mut Ui)) {
    ui.menu_button((check_slot(), title), |ui| {
        ui.style_mut().wrap_mode = Some(TextWrapMode::Extend);
        content(ui);
    });
}
