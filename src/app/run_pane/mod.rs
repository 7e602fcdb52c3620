//! The Run pane: controls on top; below them the feeds, the fetches and the nodes that ran or their messages.

mod classes;
mod controls;
mod feed_editor;
mod feed_preview;
mod feeds;
mod fetches;
mod options;
mod rows;

use eframe::egui::{Label, RichText, Ui};

use self::feeds::FeedList;
use self::fetches::FetchList;
use super::action::Action;
use super::debugger::COLUMNS;
use super::document::Document;
use super::graph_view::Target;
use super::table::Table;
use super::theme::{self, space};
use super::widgets::{self, Tone};
use tensorscope_engine::runtime::Messages;

/// Below this width the feeds and the fetches share a column.
const THREE_COLUMNS_WIDTH: f32 = 1150.0;

pub struct RunPane {
    feeds: FeedList,
    fetches: FetchList,
    nodes: Table,
    /// In place of the messages, where the run has some.
    prefers_nodes: bool,
}

impl Default for RunPane {
    fn default() -> RunPane {
        RunPane {
            feeds: FeedList::default(),
            fetches: FetchList::default(),
            nodes: Table::new(COLUMNS, Vec::new()),
            prefers_nodes: false,
        }
    }
}

impl RunPane {
    pub fn show(&mut self, ui: &mut Ui, document: &Document, actions: &mut Vec<Action>) {
        controls::show(ui, document, actions);
        ui.add_space(space::S);
        let shares: &[f32] = if ui.available_width() < THREE_COLUMNS_WIDTH { &[1.0, 1.3] } else { &[1.0, 0.95, 2.25] };
        widgets::columns(ui, shares, &mut |ui, column| {
            if column == shares.len() - 1 {
                return self.show_outcome(ui, document, actions);
            }
            widgets::scrolled(ui, &mut |ui| {
                if column == 0 {
                    self.feeds.show(ui, document, actions);
                }
                if column == shares.len() - 2 {
                    self.fetches.show(ui, document, actions);
                }
            });
        });
    }

    fn show_outcome(&mut self, ui: &mut Ui, document: &Document, actions: &mut Vec<Action>) {
        if let Some(messages) = document.debugger.messages().filter(|messages| !messages.kept.is_empty()) {
            let title = format!("Messages ({})", messages.kept.len() + messages.left_out);
            widgets::segmented(ui, &mut self.prefers_nodes, &[(false, title.as_str()), (true, "Nodes")]);
            if !self.prefers_nodes {
                return widgets::scrolled(ui, &mut |ui| show_messages(ui, document, messages, actions));
            }
        }
        self.show_nodes(ui, document, actions);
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

fn show_messages(ui: &mut Ui, document: &Document, messages: &Messages, actions: &mut Vec<Action>) {
    widgets::paged(ui, "messages", messages.kept.len(), 50, &mut |ui, index| {
        let message = &messages.kept[index];
        if index == 0 || messages.kept[index - 1].node != message.node {
            let link = widgets::link(ui, document.model.short_name(message.node));
            if link.clicked() {
                actions.push(Action::Reveal(Target::Node(message.node)));
            }
        }
        let text = RichText::new(widgets::shortened(&message.text, 1000)).font(theme::mono());
        ui.add(Label::new(text).wrap().selectable(true));
    });
    if messages.left_out > 0 {
        ui.label(widgets::muted(ui, format!("{} not kept", widgets::counted(messages.left_out, "later message"))));
    }
}
