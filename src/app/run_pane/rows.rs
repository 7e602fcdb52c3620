//! What the lists of feeds and of fetches share.

use eframe::egui::{RichText, Ui};

use crate::app::action::Action;
use crate::app::command::Command;
use crate::app::document::Document;
use crate::app::graph_view::{GraphEvent, Target};
use crate::app::theme::{self, palette, space};
use crate::app::widgets::{self, Icon, RowSide};
use crate::tables::{self, Family};
use tensorscope_core::model::{Model, ValueId};

pub const PAGE: usize = 20;

/// A list of feeds or fetches in which like ones are folded into one row.
#[derive(Default)]
pub struct FoldedList {
    values: Vec<ValueId>,
    families: Vec<Family>,
}

impl FoldedList {
    pub fn families(&mut self, model: &Model, named: &[(&str, ValueId)]) -> &[Family] {
        if !named.iter().map(|(_, value)| value).eq(&self.values) {
            self.values = named.iter().map(|&(_, value)| value).collect();
            self.families = tables::families(model, named);
            // Tokens and logits matter more than caches.
            self.families.sort_by_key(|family| family.members.len() > 1);
        }
        &self.families
    }
}

/// The row that stands for several like values. Says whether it is unfolded.
pub fn show_family(ui: &mut Ui, family: &Family) -> bool {
    let id = ui.id().with("unfolded");
    let mut is_open = ui.data(|data| data.get_temp(id)).unwrap_or(false);
    let title = format!("{} ({})", widgets::shortened(&family.title, 40), family.members.len());
    is_open ^= widgets::button(ui, if is_open { Icon::ChevronDown } else { Icon::ChevronRight }, &title).clicked();
    ui.data_mut(|data| data.insert_temp(id, is_open));
    is_open
}

/// The first row of a feed or a fetch.
pub fn show_name(
    ui: &mut Ui,
    document: &Document,
    (name, value): (&str, ValueId),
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
            let ty = widgets::shortened(&document.debugger.type_text(value), 28);
            ui.label(RichText::new(ty).font(theme::mono()).color(palette(ui).muted));
        }
    });
}

/// A caption, and at the other end of its row the `buttons`, from the right.
pub fn show_heading(ui: &mut Ui, title: &str, buttons: &mut dyn FnMut(&mut Ui)) {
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

pub fn add_button(ui: &mut Ui, command: Command, enabled: bool, actions: &mut Vec<Action>) {
    let hint = command.hint(ui);
    let response = ui.add_enabled_ui(enabled, |ui| widgets::icon_button(ui, Icon::Plus, &hint)).inner;
    if response.on_disabled_hover_text("Select a node or an edge on the canvas first").clicked() {
        actions.push(Action::Command(command));
    }
}
