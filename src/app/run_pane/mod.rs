//! The Run pane: controls on top; below them the feeds, the fetches and a table of the nodes that ran.

mod controls;
mod ends;
mod feed_editor;

use eframe::egui::Ui;

use super::action::Action;
use super::debugger::COLUMNS;
use super::document::Document;
use super::graph_view::Target;
use super::table::Table;
use super::theme::space;
use super::widgets::{self, Tone};

/// Below this width the feeds and the fetches share a column.
const THREE_COLUMNS_WIDTH: f32 = 1150.0;

pub struct RunPane {
    nodes: Table,
}

impl Default for RunPane {
    fn default() -> RunPane {
        RunPane { nodes: Table::new(COLUMNS, Vec::new()) }
    }
}

impl RunPane {
    pub fn show(&mut self, ui: &mut Ui, document: &Document, actions: &mut Vec<Action>) {
        controls::show(ui, document, actions);
        ui.add_space(space::S);
        let shares: &[f32] = if ui.available_width() < THREE_COLUMNS_WIDTH { &[1.0, 1.3] } else { &[1.0, 1.0, 2.1] };
        widgets::columns(ui, shares, &mut |ui, column| {
            if column == shares.len() - 1 {
                return self.show_nodes(ui, document, actions);
            }
            widgets::scrolled(ui, &mut |ui| {
                if column == 0 {
                    ends::show_feeds(ui, document, actions);
                }
                if column == shares.len() - 2 {
                    ends::show_fetches(ui, document, actions);
                }
            });
        });
    }

    fn show_nodes(&mut self, ui: &mut Ui, document: &Document, actions: &mut Vec<Action>) {
        let profile = document.debugger.profile();
        if let Some(error) = profile.error() {
            return widgets::callout(ui, Tone::Error, &format!("{error:#}"));
        }
        let Some(profile) = profile.value().filter(|profile| !profile.nodes.is_empty()) else {
            let hint = "A run lists its nodes here, with their times and ranges.";
            return widgets::empty_state(ui, "Nothing has run yet", hint);
        };
        self.nodes.set_rows(ui, &profile.rows);
        let selected = document.selected().node.and_then(|node| profile.row_of(node));
        if let Some(row) = self.nodes.show(ui, selected) {
            actions.push(Action::Reveal(Target::Node(profile.nodes[row])));
        }
    }
}
