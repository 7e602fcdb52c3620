//! The list of fetches, with what the last run gave for them.

use eframe::egui::Ui;
use rustc_hash::FxHashMap;

use super::classes::TopClasses;
use super::rows::{self, FoldedList, PAGE};
use crate::app::action::Action;
use crate::app::command::Command;
use crate::app::debugger::SetupEdit;
use crate::app::document::Document;
use crate::app::graph_view::GraphEvent;
use crate::app::theme::space;
use crate::app::viewer;
use crate::app::widgets::{self, Icon};
use tensorscope_core::model::ValueId;

#[derive(Default)]
pub struct FetchList {
    folded: FoldedList,
    classes: FxHashMap<ValueId, TopClasses>,
}

impl FetchList {
    pub fn show(&mut self, ui: &mut Ui, document: &Document, actions: &mut Vec<Action>) {
        show_heading(ui, document, actions);
        let Document { model, debugger, .. } = document;
        let setup = debugger.setup();
        let outputs = model.signature(setup.entry).map_or(&[][..], |signature| &signature.outputs);
        let keys: FxHashMap<ValueId, &str> = outputs.iter().map(|(key, value)| (*value, key.as_str())).collect();
        let name_of = |value: ValueId| keys.get(&value).copied().unwrap_or(model.short_name(value));
        let named: Vec<_> = setup.fetches.iter().map(|&value| (name_of(value), value)).collect();
        let families = self.folded.families(model, &named);
        widgets::paged(ui, "fetches", families.len(), PAGE, &mut |ui, index| {
            let family = &families[index];
            if family.members.len() > 1 && !rows::show_family(ui, family) {
                return;
            }
            widgets::paged(ui, "members", family.members.len(), PAGE, &mut |ui, member| {
                let (name, value) = named[family.members[member]];
                rows::show_name(ui, document, (name, value), GraphEvent::ToggleFetch(value), actions);
                if let Some(constant) = debugger.shown(value) {
                    self.classes.entry(value).or_default().show(ui, document, value, &constant);
                    if viewer::preview(ui, &constant, model[value].ty.quantization.as_ref()).clicked() {
                        actions.push(Action::Graph(GraphEvent::ShowTensor(value)));
                    }
                }
                ui.add_space(space::S);
            });
        });
    }
}

fn show_heading(ui: &mut Ui, document: &Document, actions: &mut Vec<Action>) {
    let debugger = &document.debugger;
    let count = debugger.setup().fetches.len();
    rows::show_heading(ui, "Fetches", &mut |ui| {
        let can_add = document.selected().value.is_some_and(|value| !debugger.is_fetched(value));
        rows::add_button(ui, Command::ToggleFetch, can_add, actions);
        if widgets::icon_button(ui, Icon::Reset, "Fetch the graph's own outputs").clicked() {
            actions.push(Action::Edit(SetupEdit::FetchOutputs));
        }
        if count > 2 && widgets::icon_button(ui, Icon::Minus, "Remove all fetches").clicked() {
            actions.push(Action::Edit(SetupEdit::ClearFetches));
        }
    });
    if count == 0 {
        ui.label(widgets::muted(ui, "Select a node, and add its value here."));
    }
}
