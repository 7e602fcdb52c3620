//! The top of the Run pane: its buttons, what is run and how, and what stands in the way.

use eframe::egui::{Button, Label, ScrollArea, Ui};

use super::options;
use crate::app::action::Action;
use crate::app::command::Command;
use crate::app::debugger::{Debugger, RunState, SetupEdit, entry_of};
use crate::app::document::Document;
use crate::app::graph_view::{GraphEvent, Target};
use crate::app::theme::{ROW_HEIGHT, space};
use crate::app::widgets::{self, Icon, RowSide, Tone, counted};
use crate::layout::{elide, operator_title};
use crate::tables::duration_text;
use tensorscope_core::model::{Entry, GraphKind, Model, NodeId};

pub fn show(ui: &mut Ui, document: &Document, actions: &mut Vec<Action>) {
    widgets::split_row(ui, &mut |ui, side| match side {
        RowSide::Left => {
            show_buttons(ui, &document.debugger, actions);
            show_entry(ui, document, actions);
            ui.label(widgets::muted(ui, status_text(document)));
        }
        RowSide::Right => options::show(ui, document, actions),
    });
    show_trouble(ui, document, actions);
}

fn show_buttons(ui: &mut Ui, debugger: &Debugger, actions: &mut Vec<Action>) {
    let running = matches!(debugger.state(), RunState::Running(_));
    let paused = debugger.pause().is_some();
    ui.spacing_mut().item_spacing.x = space::S;
    for (command, icon, text, enabled) in [
        (Command::Run, Icon::Play, if paused { "Continue" } else { "Run" }, !running),
        (Command::Step, Icon::Step, if running { "Pause" } else { "Step" }, true),
        (Command::Stop, Icon::Stop, "Stop", debugger.is_active()),
    ] {
        let button = if command == Command::Run { widgets::primary_button } else { widgets::button };
        let response = ui.add_enabled_ui(enabled, |ui| button(ui, icon, text)).inner;
        if response.on_hover_text(command.hint(ui)).clicked() {
            actions.push(Action::Command(command));
        }
    }
    if let Some(pause) = debugger.pause() {
        let is_inside = pause.frame.depth() > 0;
        for (command, icon, enabled) in
            [(Command::StepOver, Icon::StepOver, true), (Command::StepOut, Icon::StepOut, is_inside)]
        {
            let hint = command.hint(ui);
            if ui.add_enabled_ui(enabled, |ui| widgets::icon_button(ui, icon, &hint)).inner.clicked() {
                actions.push(Action::Command(command));
            }
        }
    }
    ui.spacing_mut().item_spacing.x = space::M;
    ui.add_space(space::S);
}

fn status_text(document: &Document) -> String {
    let Document { model, debugger, .. } = document;
    match debugger.state() {
        RunState::Idle => match debugger.check().value() {
            Some(check) => format!("{} on the path", counted(check.node_count, "node")),
            None => String::new(),
        },
        RunState::Running(_) => "Running…".to_owned(),
        RunState::Paused(_, pause) => {
            let iteration = pause.frame.iteration().map(|iteration| format!(" in iteration {iteration},"));
            format!(
                "Paused{} {} {} {}",
                iteration.unwrap_or_default(),
                if pause.is_after { "after" } else { "before" },
                elide(operator_title(&model[pause.node]), 40),
                elide(model.short_name(pause.node), 60)
            )
        }
        RunState::Finished(elapsed) => {
            let options = debugger.options_of_results().unwrap_or_default();
            let mut text = format!("Finished in {}", duration_text(*elapsed));
            if options.in_half {
                text += ", in f16";
            }
            if document.has_tflite_operators {
                text += &format!(", with {}", options.kernels.label());
            }
            text
        }
        RunState::Stopped => "Stopped. What was computed is kept.".to_owned(),
        RunState::Failed(_) => String::new(),
    }
}

fn entry_name(model: &Model, entry: Entry, max_chars: usize) -> String {
    match model.signature(entry) {
        Some(signature) => widgets::shortened(&signature.name, max_chars),
        None => widgets::shortened(&model.qualified_name(entry.graph), max_chars),
    }
}

/// The signatures, then the graphs that no signature stands for.
fn entries(model: &Model) -> Vec<Entry> {
    let signatures = model.signatures.iter().enumerate();
    let signatures = signatures.map(|(index, signature)| Entry { graph: signature.graph, signature: Some(index) });
    let graphs = model.graph_ids().filter(|&graph| model[graph].kind != GraphKind::Region).map(Entry::from);
    signatures
        .chain(
            graphs.filter(|entry| {
                model[entry.graph].kind == GraphKind::TopLevel || entry_of(model, entry.graph) == *entry
            }),
        )
        .collect()
}

fn show_entry(ui: &mut Ui, document: &Document, actions: &mut Vec<Action>) {
    let Document { model, debugger, .. } = document;
    if let Some(whole) = debugger.entry_around_selection() {
        if widgets::button(ui, Icon::Close, "Selection only").on_hover_text("Go back to the whole graph").clicked() {
            actions.push(Action::Edit(SetupEdit::Entry(whole)));
        }
        return;
    }
    if model.graphs.len() == 1 && model.signatures.len() <= 1 {
        return;
    }
    let current = debugger.setup().entry;
    let picker = widgets::combo_box("entry").selected_text(entry_name(model, current, 20)).show_ui(ui, |ui| {
        let entries = entries(model);
        ScrollArea::vertical().show_rows(ui, ROW_HEIGHT, entries.len(), |ui, rows| {
            for &entry in &entries[rows] {
                if ui.add(Button::selectable(entry == current, entry_name(model, entry, 60))).clicked() {
                    actions.push(Action::Edit(SetupEdit::Entry(entry)));
                    // A SavedModel's signatures share one graph, which shows little of any of them.
                    if model[entry.graph].kind != GraphKind::TopLevel {
                        actions.push(Action::ShowGraph(entry.graph));
                    }
                }
            }
        });
    });
    picker.response.on_hover_text("The signature or function to run");
}

/// Why the last run failed, or else why the next one would, and the node at fault.
fn trouble(debugger: &Debugger) -> Option<(Tone, String, Option<NodeId>)> {
    let obstacle = debugger.check().value().and_then(|check| check.obstacle.as_ref());
    Some(match (debugger.failure(), obstacle) {
        (Some(failure), Some((node, reason))) if failure.message == *reason => {
            (Tone::Error, format!("Nothing was run: {reason}."), Some(*node))
        }
        (Some(failure), _) => (Tone::Error, format!("The run failed: {}", failure.message), failure.node),
        (None, Some((node, reason))) => (Tone::Warning, format!("This cannot run as it is: {reason}."), Some(*node)),
        (None, None) => (Tone::Warning, format!("This cannot run as it is: {:#}.", debugger.check().error()?), None),
    })
}

fn show_trouble(ui: &mut Ui, document: &Document, actions: &mut Vec<Action>) {
    let Some((tone, message, node)) = trouble(&document.debugger) else { return };
    let (icon, color) = tone.look(ui);
    widgets::tinted(color).show(ui, |ui| {
        widgets::split_row(ui, &mut |ui, side| match (side, node) {
            (RowSide::Right, Some(node)) => show_remedies(ui, document, node, actions),
            (RowSide::Right, None) => {}
            (RowSide::Left, _) => {
                widgets::icon(ui, icon, color);
                ui.vertical(|ui| {
                    ui.add_space(space::S);
                    ui.add(Label::new(widgets::shortened(&message, 500)).wrap().selectable(true));
                });
            }
        });
    });
}

fn show_remedies(ui: &mut Ui, document: &Document, node: NodeId, actions: &mut Vec<Action>) {
    if let Some(&output) = document.model[node].outputs.first()
        && !document.debugger.is_fed(output)
        && ui.button("Feed its output").clicked()
    {
        actions.push(Action::Graph(GraphEvent::ToggleFeed(output)));
    }
    if ui.button("Show the node").clicked() {
        actions.push(Action::Reveal(Target::Node(node)));
    }
}
