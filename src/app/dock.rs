//! The strip of tabs that chooses the pane below the canvas.

use eframe::egui::{Color32, Sense, Ui, WidgetInfo, WidgetType, vec2};

use super::action::Action;
use super::command::Command;
use super::problems_pane;
use super::settings::Pane;
use super::theme::{self, palette, space};
use super::widgets::{self, Icon, RowSide};
use super::workspace::Workspace;

pub const STRIP_HEIGHT: f32 = 32.0;

pub fn show_strip(ui: &mut Ui, workspace: &Workspace, actions: &mut Vec<Action>) {
    ui.spacing_mut().interact_size.y = STRIP_HEIGHT;
    ui.spacing_mut().item_spacing.x = 0.0;
    widgets::split_row(ui, &mut |ui, side| {
        ui.add_space(space::S);
        match side {
            RowSide::Left => show_tabs(ui, workspace, actions),
            RowSide::Right => show_buttons(ui, workspace, actions),
        }
    });
}

fn show_buttons(ui: &mut Ui, workspace: &Workspace, actions: &mut Vec<Action>) {
    let is_open = workspace.settings.dock.open;
    let (icon, label) =
        if is_open { (Icon::ChevronDown, "Close the pane") } else { (Icon::ChevronUp, "Open the pane") };
    if widgets::icon_button(ui, icon, label).clicked() {
        actions.push(Action::Command(Command::ToggleDock));
    }
    let hint = Command::FillWindow.hint(ui);
    if widgets::icon_toggle(ui, Icon::Fit, &hint, workspace.is_checked(Command::FillWindow)).clicked() {
        actions.push(Action::Command(Command::FillWindow));
    }
}

fn show_tabs(ui: &mut Ui, workspace: &Workspace, actions: &mut Vec<Action>) {
    let Some(document) = workspace.tabs.active() else { return };
    for pane in Pane::ALL {
        let is_shown = workspace.shows(pane);
        let is_offered = pane != Pane::Passes || is_shown || document.is_pass_dump();
        if is_offered && show_tab(ui, pane, is_shown) {
            actions.push(Action::Command(if is_shown { Command::ToggleDock } else { Command::Show(pane) }));
        }
    }
    let problems = problems_pane::count(&document.model);
    if problems > 0 {
        let color = if document.model.diagnostics.has_errors() { palette(ui).error } else { palette(ui).warning };
        widgets::badge(ui, &problems.to_string(), color);
    }
}

/// Says whether it was clicked.
fn show_tab(ui: &mut Ui, pane: Pane, chosen: bool) -> bool {
    let colors = palette(ui);
    let command = Command::Show(pane);
    let galley = ui.painter().layout_no_wrap(command.label().to_owned(), theme::body(), Color32::PLACEHOLDER);
    let (rect, response) = ui.allocate_exact_size(vec2(galley.size().x + space::XL, STRIP_HEIGHT), Sense::click());
    response
        .widget_info(|| WidgetInfo::selected(WidgetType::Button, true, chosen, format!("{} pane", command.label())));
    let lit = response.hovered() || response.has_focus();
    ui.painter().galley(
        rect.center() - galley.size() / 2.0,
        galley,
        if chosen || lit { colors.text } else { colors.muted },
    );
    if chosen || lit {
        let line = rect.shrink2(vec2(space::M, 0.0)).with_min_y(rect.bottom() - space::XS);
        ui.painter().rect_filled(line, 1, if chosen { colors.accent } else { colors.strong_border });
    }
    response.on_hover_text(command.hint(ui)).clicked()
}
