//! The Passes pane: each pass of a dump, with the operations that it added, removed and changed.

use eframe::egui::Ui;

use super::action::Action;
use super::command::Command;
use super::document::Document;
use super::passes::PassStep;
use super::table::{Column, Table};
use super::widgets::{self, Icon, Tone, counted};

const COLUMNS: &[Column] = &[
    Column::number("#", 56.0),
    Column::text("Pass", None),
    Column::number("Operations", 100.0),
    Column::number("Added", 80.0),
    Column::number("Removed", 80.0),
    Column::number("Changed", 80.0),
    Column::text("Note", Some(130.0)),
];

pub struct PassesPane {
    table: Table,
}

impl Default for PassesPane {
    fn default() -> PassesPane {
        PassesPane { table: Table::new(COLUMNS, Vec::new()) }
    }
}

impl PassesPane {
    pub fn show(&mut self, ui: &mut Ui, document: &Document, actions: &mut Vec<Action>) {
        if let Some(error) = document.passes.error() {
            return widgets::callout(ui, Tone::Error, &format!("{error:#}"));
        }
        if !document.is_pass_dump() {
            return widgets::empty_state(
                ui,
                "No passes",
                "Open the output of --mlir-print-ir-after-all to see its passes.",
            );
        }
        let Some(list) = document.passes.value() else {
            return widgets::empty_state(ui, "Comparing the passes…", "");
        };
        ui.horizontal(|ui| {
            for (step, icon) in [
                (PassStep::Previous, Icon::ChevronUp),
                (PassStep::Next, Icon::ChevronDown),
                (PassStep::NextChange, Icon::Step),
            ] {
                let command = Command::Pass(step);
                let button = ui
                    .add_enabled_ui(document.pass_at(step).is_some(), |ui| widgets::button(ui, icon, command.label()));
                if button.inner.on_hover_text(command.hint(ui)).clicked() {
                    actions.push(Action::Command(command));
                }
            }
            let unchanged = list.passes.iter().filter(|pass| pass.is_unchanged).count();
            ui.label(widgets::muted(
                ui,
                format!("{}, of which {unchanged} unchanged", counted(list.passes.len(), "state")),
            ));
        });
        self.table.set_rows(ui, &list.rows);
        if let Some(row) = self.table.show(ui, list.position(document.shown_module())) {
            actions.push(Action::ShowGraph(list.passes[row].graph));
        }
    }
}
