//! The bar at the top, with the menus, the tabs, room for the search field, and the switches of the panes.

use eframe::egui::scroll_area::ScrollBarVisibility;
use eframe::egui::{
    Atom, Button, Color32, Frame, Id, Margin, MenuBar, Panel, Rect, Response, ScrollArea, Sense, StrokeKind,
    TextWrapMode, Ui, Vec2, WidgetInfo, WidgetType, vec2,
};

use super::action::Action;
use super::command::{Command, MENUS, MenuItem};
use super::tab_source::{TabId, TabSource};
use super::tabs::Tabs;
use super::theme::{self, RADIUS, ROW_HEIGHT, palette, space};
use super::widgets::{self, Icon};
use super::workspace::Workspace;
use crate::layout::elide;
use tensorscope_formats::samples;

const HEIGHT: f32 = 38.0;
const TAB_HEIGHT: f32 = 28.0;

pub fn panel(ui: &Ui) -> Panel {
    let frame = Frame::new().fill(palette(ui).chrome).inner_margin(Margin::symmetric(6, 0));
    Panel::top("top bar").exact_size(HEIGHT).frame(frame)
}

/// Gives the room that is left for the search field.
pub fn show_menus_and_tabs(ui: &mut Ui, workspace: &Workspace, actions: &mut Vec<Action>) -> Rect {
    let row = ui.max_rect().shrink2(vec2(0.0, (HEIGHT - ROW_HEIGHT) / 2.0));
    let mut menus_end = row.left();
    widgets::region(ui, "menus", row, &mut |ui| {
        MenuBar::new().ui(ui, |ui| {
            ui.spacing_mut().item_spacing.x = 0.0;
            ui.spacing_mut().button_padding.x = space::M;
            for (title, items) in MENUS {
                menus_end = ui.menu_button(*title, |ui| show_menu(ui, workspace, items, actions)).response.rect.right();
            }
        });
    });
    let rest = row.with_min_x(menus_end + space::L);
    let search_width = (rest.width() * 0.28).clamp(110.0, 280.0);
    let search_end = rest.right() - 3.0 * ROW_HEIGHT - space::L;
    let search = rest.with_min_x(search_end - search_width).with_max_x(search_end);
    let tabs = rest.with_max_x(search.left() - space::M).expand2(vec2(0.0, (TAB_HEIGHT - ROW_HEIGHT) / 2.0));
    widgets::region(ui, "tabs", tabs, &mut |ui| show_tabs(ui, &workspace.tabs, actions));
    search
}

pub fn show_pane_switches(ui: &mut Ui, workspace: &Workspace, actions: &mut Vec<Action>) {
    let rect = ui.max_rect().with_min_x(ui.max_rect().right() - 3.0 * ROW_HEIGHT);
    widgets::region(ui, "switches", rect, &mut |ui| {
        ui.spacing_mut().item_spacing.x = 0.0;
        ui.horizontal_centered(|ui| {
            for (command, icon) in [
                (Command::ToggleOutline, Icon::PaneLeft),
                (Command::ToggleDock, Icon::PaneBottom),
                (Command::ToggleDetails, Icon::PaneRight),
            ] {
                if widgets::icon_toggle(ui, icon, &command.hint(ui), workspace.is_checked(command)).clicked() {
                    actions.push(Action::Command(command));
                }
            }
        });
    });
}

fn show_menu(ui: &mut Ui, workspace: &Workspace, items: &[MenuItem], actions: &mut Vec<Action>) {
    ui.style_mut().wrap_mode = Some(TextWrapMode::Extend);
    ui.spacing_mut().item_spacing.y = 0.0;
    ui.spacing_mut().button_padding.x = space::S;
    for item in items {
        match item {
            MenuItem::Do(command) => {
                let checked = workspace.is_checked(*command);
                let entry =
                    ui.add_enabled(workspace.is_enabled(*command), |ui: &mut Ui| menu_entry(ui, *command, checked));
                if entry.clicked() {
                    actions.push(Action::Command(*command));
                }
            }
            MenuItem::Separator => {
                ui.separator();
            }
            MenuItem::Submenu(title, inner) => submenu(ui, title, &mut |ui| show_menu(ui, workspace, inner, actions)),
            MenuItem::RecentFiles if workspace.settings.recent.is_empty() => {}
            MenuItem::RecentFiles => submenu(ui, "Recent files", &mut |ui| {
                let recent: Vec<TabSource> = workspace.settings.recent.iter().cloned().map(TabSource::File).collect();
                for (path, source) in workspace.settings.recent.iter().zip(&recent) {
                    let name = widgets::shortened(&source.name_among(recent.iter()), 60);
                    if ui.button(name).on_hover_text(path.to_string_lossy()).clicked() {
                        actions.push(Action::OpenPath(path.clone()));
                    }
                }
            }),
            MenuItem::Samples => submenu(ui, "Samples", &mut |ui| {
                for sample in samples::ALL {
                    if ui.button(sample.title).on_hover_text(sample.description).clicked() {
                        actions.push(Action::OpenSample(sample));
                    }
                }
            }),
        }
    }
}

fn show_tabs(ui: &mut Ui, tabs: &Tabs, actions: &mut Vec<Action>) {
    let active = tabs.active_id();
    let memory = Id::new("tab in view");
    let moved = ui.data(|data| data.get_temp(memory)) != Some(active);
    ui.data_mut(|data| data.insert_temp(memory, active));
    ui.style_mut().always_scroll_the_only_direction = true;
    ScrollArea::horizontal().scroll_bar_visibility(ScrollBarVisibility::AlwaysHidden).show(ui, |ui| {
        ui.spacing_mut().item_spacing.x = space::XS;
        ui.horizontal_top(|ui| {
            for (id, source) in tabs.sources() {
                let response = show_tab(ui, tabs, id, source, actions);
                if moved && active == Some(id) {
                    response.scroll_to_me(None);
                }
            }
        });
    });
}

fn show_tab(ui: &mut Ui, tabs: &Tabs, id: TabId, source: &TabSource, actions: &mut Vec<Action>) -> Response {
    let colors = palette(ui);
    let active = tabs.active_id();
    let name = tabs.title(id);
    let shown = active == Some(id) || tabs.side_of(id).is_some();
    let galley = ui.painter().layout_no_wrap(elide(&name, 36).to_string(), theme::body(), Color32::PLACEHOLDER);
    let size = vec2(galley.size().x + space::L + TAB_HEIGHT, TAB_HEIGHT);
    let (rect, response) = ui.allocate_exact_size(size, Sense::click());
    response.widget_info(|| WidgetInfo::selected(WidgetType::Button, true, shown, format!("{name} tab")));
    widgets::paint_highlight(ui, &response, false);
    if shown {
        ui.painter().rect(rect, RADIUS, colors.raised, (1.0, colors.border), StrokeKind::Inside);
    }
    let ink = if !tabs.documents.contains_key(&id) {
        colors.faint
    } else if active == Some(id) {
        colors.text
    } else {
        colors.muted
    };
    ui.painter().galley(rect.left_center() + vec2(space::L, -galley.size().y / 2.0), galley, ink);
    let cross = Rect::from_center_size(rect.right_center() - vec2(TAB_HEIGHT / 2.0, 0.0), Vec2::splat(18.0));
    let close = ui.interact(cross, response.id.with("close"), Sense::CLICK);
    close.widget_info(|| WidgetInfo::labeled(WidgetType::Button, true, format!("Close {name}")));
    widgets::paint_highlight(ui, &close, false);
    Icon::Close.paint(ui.painter(), cross.shrink(space::XS), if close.hovered() { colors.text } else { colors.faint });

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
        if let TabSource::File(path) = source
            && ui.button("Copy the path").clicked()
        {
            ui.copy_text(path.to_string_lossy().into_owned());
        }
        if ui.button("Close").clicked() {
            actions.push(Action::Close(id));
        }
    });
    response.on_hover_text(source.description())
}

fn check_slot() -> Atom<'static> {
    Atom::custom(Id::new("check"), Vec2::splat(14.0))
}

fn menu_entry(ui: &mut Ui, command: Command, checked: bool) -> Response {
    let button = Button::new((check_slot(), command.label()));
    let keys = command.keys_text(ui);
    let laid_out = if keys.is_empty() { button } else { button.shortcut_text(format!("      {keys}")) }.atom_ui(ui);
    if checked && let Some(rect) = laid_out.rect(Id::new("check")) {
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
