//! The lists of feeds and of fetches.

use eframe::egui::{RichText, Ui};

use super::feed_editor;
use crate::app::action::{Action, FilePurpose};
use crate::app::command::Command;
use crate::app::debugger::{Feed, SetupEdit};
use crate::app::document::Document;
use crate::app::graph_view::{GraphEvent, Target};
use crate::app::theme::{self, palette, space};
use crate::app::viewer;
use crate::app::widgets::{self, Icon, RowSide};
use tensorscope_core::model::ValueId;

const PAGE: usize = 20;

pub fn show_feeds(ui: &mut Ui, document: &Document, actions: &mut Vec<Action>) {
    let debugger = &document.debugger;
    let feeds = &debugger.setup().feeds;
    show_heading(ui, "Feeds", &mut |ui| {
        let can_add = document.selected().value.is_some_and(|value| !debugger.is_fed(value));
        add_button(ui, Command::ToggleFeed, can_add, actions);
        if widgets::icon_button(ui, Icon::Folder, "Read named feeds from an .npz or .json file").clicked() {
            actions.push(Action::ChooseFile(FilePurpose::NamedFeeds));
        }
    });
    if feeds.is_empty() {
        ui.label(widgets::muted(ui, "This needs no input. Select any node to feed its value."));
    }
    widgets::paged(ui, "feeds", feeds.len(), PAGE, &mut |ui, index| show_feed(ui, document, &feeds[index], actions));
}

fn show_feed(ui: &mut Ui, document: &Document, feed: &Feed, actions: &mut Vec<Action>) {
    show_name(ui, document, feed.value, &feed.name, GraphEvent::ToggleFeed(feed.value), actions);
    let mut source = feed.source.clone();
    if feed_editor::show(ui, &mut source, &document.model[feed.value].ty) {
        actions.push(Action::ChooseFile(FilePurpose::Feed(feed.value)));
    }
    if source != feed.source {
        actions.push(Action::Edit(SetupEdit::Feed(feed.value, Box::new(source))));
    }
    show_preview(ui, document, feed.value, actions);
}

pub fn show_fetches(ui: &mut Ui, document: &Document, actions: &mut Vec<Action>) {
    let Document { model, debugger, .. } = document;
    let fetches = &debugger.setup().fetches;
    show_heading(ui, "Fetches", &mut |ui| {
        let can_add = document.selected().value.is_some_and(|value| !debugger.is_fetched(value));
        add_button(ui, Command::ToggleFetch, can_add, actions);
        if widgets::icon_button(ui, Icon::Reset, "Fetch the graph's own outputs").clicked() {
            actions.push(Action::Edit(SetupEdit::FetchOutputs));
        }
        if fetches.len() > 2 && widgets::icon_button(ui, Icon::Minus, "Remove all fetches").clicked() {
            actions.push(Action::Edit(SetupEdit::ClearFetches));
        }
    });
    if fetches.is_empty() {
        ui.label(widgets::muted(ui, "Select a node, and add its value here."));
    }
    let keys = model.signature(debugger.setup().entry).map_or(&[][..], |signature| &signature.outputs);
    widgets::paged(ui, "fetches", fetches.len(), PAGE, &mut |ui, index| {
        let value = fetches[index];
        let name = keys.iter().find(|(_, own)| *own == value).map_or(&model[value].name, |(key, _)| key);
        show_name(ui, document, value, name, GraphEvent::ToggleFetch(value), actions);
        show_preview(ui, document, value, actions);
    });
}

/// The first row of a feed or a fetch.
fn show_name(
    ui: &mut Ui,
    document: &Document,
    value: ValueId,
    name: &str,
    removal: GraphEvent,
    actions: &mut Vec<Action>,
) {
    widgets::split_row(ui, &mut |ui, side| match side {
        RowSide::Left => {
            if widgets::link(ui, name).clicked() {
                actions.push(Action::Reveal(Target::Value(value)));
            }
        }
        RowSide::Right => {
            ui.spacing_mut().item_spacing.x = space::S;
            if widgets::icon_button(ui, Icon::Close, "Remove").clicked() {
                actions.push(Action::Graph(removal.clone()));
            }
            show_type(ui, document, value);
        }
    });
}

fn show_type(ui: &mut Ui, document: &Document, value: ValueId) {
    let ty = widgets::shortened(&document.debugger.type_text(value), 28);
    ui.label(RichText::new(ty).font(theme::mono()).color(palette(ui).muted));
}

fn show_preview(ui: &mut Ui, document: &Document, value: ValueId, actions: &mut Vec<Action>) {
    if let Some(constant) = document.debugger.shown(value)
        && viewer::preview(ui, &constant, document.model[value].ty.quantization.as_ref()).clicked()
    {
        actions.push(Action::Graph(GraphEvent::ShowTensor(value)));
    }
    ui.add_space(space::S);
}

/// A caption, and at the other end of its row the `buttons`, from the right.
fn show_heading(ui: &mut Ui, title: &str, buttons: &mut dyn FnMut(&mut Ui)) {
    widgets::split_row(ui, &mut |ui, side| match side {
        RowSide::Left => {
            ui.label(widgets::caption(ui, title));
        }
        RowSide::Right => {
            ui.spacing_mut().item_spacing.x = 0.0;
            buttons(ui);
        }
    });
}

fn add_button(ui: &mut Ui, command: Command, enabled: bool, actions: &mut Vec<Action>) {
    let hint = command.hint(ui);
    let response = ui.add_enabled_ui(enabled, |ui| widgets::icon_button(ui, Icon::Plus, &hint)).inner;
    if response.on_disabled_hover_text("Select a node or an edge on the canvas first").clicked() {
        actions.push(Action::Command(command));
    }
}
