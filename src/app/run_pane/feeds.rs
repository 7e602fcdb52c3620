//! The list of feeds, and above it what the user has changed.

use eframe::egui::{Label, RichText, Ui};
use rustc_hash::FxHashMap;

use super::feed_editor;
use super::feed_preview::FeedPreview;
use super::rows::{self, FoldedList, PAGE};
use crate::app::action::{Action, FilePurpose};
use crate::app::command::Command;
use crate::app::debugger::{Changed, Feed, FeedKind, FeedSource, SetupEdit};
use crate::app::document::Document;
use crate::app::graph_view::{GraphEvent, Target};
use crate::app::theme::{self, space};
use crate::app::widgets::{self, Icon, RowSide, counted};
use crate::tables::Family;
use tensorscope_core::model::ValueId;
use tensorscope_engine::feeds;

#[derive(Default)]
pub struct FeedList {
    folded: FoldedList,
    /// Of the feeds that were shown in the last frame.
    previews: FxHashMap<ValueId, FeedPreview>,
}

impl FeedList {
    pub fn show(&mut self, ui: &mut Ui, document: &Document, actions: &mut Vec<Action>) {
        show_changes(ui, document, actions);
        show_heading(ui, document, actions);
        let feeds = &document.debugger.setup().feeds;
        let named: Vec<_> = feeds.iter().map(|feed| (feed.name.as_str(), feed.value)).collect();
        let families = self.folded.families(&document.model, &named);
        let mut earlier = std::mem::take(&mut self.previews);
        widgets::paged(ui, "feeds", families.len(), PAGE, &mut |ui, index| {
            let family = &families[index];
            if family.members.len() > 1 && !show_family(ui, family, feeds, actions) {
                return;
            }
            widgets::paged(ui, "members", family.members.len(), PAGE, &mut |ui, member| {
                let feed = &feeds[family.members[member]];
                let preview =
                    self.previews.entry(feed.value).or_insert(earlier.remove(&feed.value).unwrap_or_default());
                show_feed(ui, document, feed, preview, actions);
            });
        });
    }
}

fn show_heading(ui: &mut Ui, document: &Document, actions: &mut Vec<Action>) {
    let debugger = &document.debugger;
    rows::show_heading(ui, "Feeds", &mut |ui| {
        let can_add = document.selected().value.is_some_and(|value| !debugger.is_fed(value));
        rows::add_button(ui, Command::ToggleFeed, can_add, actions);
        if widgets::icon_button(ui, Icon::Folder, "Read named feeds from an .npz or .json file").clicked() {
            actions.push(Action::ChooseFile(FilePurpose::NamedFeeds));
        }
    });
    if debugger.setup().feeds.is_empty() {
        ui.label(widgets::muted(ui, "This needs no input. Select any node to feed its value."));
    }
    let carried = debugger.feeds_from_outputs().count();
    if carried > 0 {
        let button = widgets::button(ui, Icon::Reset, &format!("Feed {} of the last run", counted(carried, "output")));
        if button.on_hover_text("Each goes to the input of the same name, as a language model's caches do").clicked() {
            actions.push(Action::Edit(SetupEdit::FeedOutputs));
        }
    }
}

/// One choice for all of a family. Says whether it is unfolded.
fn show_family(ui: &mut Ui, family: &Family, feeds: &[Feed], actions: &mut Vec<Action>) -> bool {
    let members = || family.members.iter().map(|&member| &feeds[member]);
    let first = &feeds[family.members[0]].source;
    let shared = members().all(|feed| feed.source.kind == first.kind).then_some(first.kind);
    let mut kinds: Vec<(Option<FeedKind>, &str)> =
        feed_editor::GENERATED_KINDS.iter().map(|&(kind, label)| (Some(kind), label)).collect();
    if kinds.iter().all(|(kind, _)| *kind != shared) {
        let given = if shared == Some(FeedKind::Given) { first.given.as_ref() } else { None };
        kinds.push((shared, given.map_or("Various", |given| &given.origin)));
    }
    let mut chosen = shared;
    let row = ui.horizontal_wrapped(|ui| {
        let is_open = rows::show_family(ui, family);
        widgets::choice(ui, "kind of all", &mut chosen, &kinds);
        is_open
    });
    if chosen != shared
        && let Some(kind) = chosen
    {
        for feed in members() {
            let source = FeedSource { kind, ..feed.source.clone() };
            actions.push(Action::Edit(SetupEdit::Feed(feed.value, Box::new(source))));
        }
    }
    ui.add_space(space::S);
    row.inner
}

fn show_feed(ui: &mut Ui, document: &Document, feed: &Feed, preview: &mut FeedPreview, actions: &mut Vec<Action>) {
    let model = &document.model;
    rows::show_name(ui, document, (&feed.name, feed.value), GraphEvent::ToggleFeed(feed.value), actions);
    let mut source = feed.source.clone();
    if feed_editor::show(ui, &mut source, &model[feed.value].ty, feeds::declared_normalization(model, feed.value)) {
        actions.push(Action::ChooseFile(FilePurpose::Feed(feed.value)));
    }
    if source != feed.source {
        actions.push(Action::Edit(SetupEdit::Feed(feed.value, Box::new(source))));
    }
    if preview.show(ui, document, feed) {
        actions.push(Action::Graph(GraphEvent::ShowTensor(feed.value)));
    }
    ui.add_space(space::S);
}

fn show_changes(ui: &mut Ui, document: &Document, actions: &mut Vec<Action>) {
    let Document { model, debugger, .. } = document;
    let changes: Vec<Changed> = debugger.changes().list().collect();
    if changes.is_empty() {
        return;
    }
    rows::show_heading(ui, "Changes", &mut |_| {});
    for changed in changes {
        let (name, target) = match changed {
            Changed::Value(value) => (model.short_name(value), Target::Value(value)),
            Changed::Attribute(node, _) => (model.short_name(node), Target::Node(node)),
        };
        widgets::split_row(ui, &mut |ui, side| match side {
            RowSide::Left => {
                if widgets::link(ui, name).clicked() {
                    actions.push(Action::Reveal(target));
                }
            }
            RowSide::Right => {
                if widgets::button(ui, Icon::Reset, "Undo").clicked() {
                    actions.push(Action::Edit(SetupEdit::Undo(changed.clone())));
                }
            }
        });
        let description = widgets::shortened(&debugger.changes().describe(&changed), 200);
        ui.add(Label::new(RichText::new(description).font(theme::mono())).truncate());
    }
    ui.add_space(space::S);
}
