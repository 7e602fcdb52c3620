//! The top of the Run pane: its buttons, what is run and how, and what stands in the way.

use eframe::egui::{Button, Label, ScrollArea, Ui};

use crate::app::action::Action;
use crate::app::command::Command;
use crate::app::debugger::{Colouring, Debugger, RunState, SetupEdit, duration_text};
use crate::app::document::Document;
use crate::app::graph_view::{GraphEvent, Target};
use crate::app::theme::{ROW_HEIGHT, space};
use crate::app::widgets::{self, Icon, RowSide, Tone, counted};
use tensorscope_core::model::{Entry, GraphKind, Model, NodeId};

const COLOURINGS: [(Option<Colouring>, &str); 5] = [
    (None, "Colour by operator"),
    (Some(Colouring::Time), "Colour by time"),
    (Some(Colouring::Range), "Colour by range"),
    (Some(Colouring::Zeros), "Colour by zeros"),
    (Some(Colouring::Saturation), "Colour by saturation"),
];

const BUDGETS: [(usize, &str); 4] = [(0, "None"), (1 << 28, "256 MiB"), (1 << 30, "1 GiB"), (usize::MAX, "All")];

pub fn show(ui: &mut Ui, document: &Document, actions: &mut Vec<Action>) {
    widgets::split_row(ui, &mut |ui, side| match side {
        RowSide::Left => {
            show_buttons(ui, &document.debugger, actions);
            show_entry(ui, document, actions);
            ui.label(widgets::muted(ui, status_text(document)));
        }
        RowSide::Right => show_options(ui, document, actions),
    });
    show_trouble(ui, document, actions);
}

fn show_buttons(ui: &mut Ui, debugger: &Debugger, actions: &mut Vec<Action>) {
    let running = matches!(debugger.state(), RunState::Running(_));
    let paused = matches!(debugger.state(), RunState::Paused { .. });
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
        RunState::Paused { before, .. } => {
            let node = &model[*before];
            widgets::shortened(&format!("Paused before {} {}", node.op.spelling, node.scoped_name()), 200)
        }
        RunState::Finished(elapsed) => format!("Finished in {}", duration_text(*elapsed)),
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

fn entries(model: &Model) -> Vec<Entry> {
    let signatures = model.signatures.iter().enumerate();
    let signatures = signatures.map(|(index, signature)| Entry { graph: signature.graph, signature: Some(index) });
    let graphs = model.graph_ids().filter(|&graph| model[graph].kind != GraphKind::Region).map(Entry::from);
    signatures.chain(graphs).collect()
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
                }
            }
        });
    });
    picker.response.on_hover_text("The signature or function to run");
}

fn show_options(ui: &mut Ui, document: &Document, actions: &mut Vec<Action>) {
    let debugger = &document.debugger;
    let mut options = debugger.options;
    let roomy = ui.available_width() > 900.0;
    widgets::options_button(ui, "Options", &mut |ui| {
        widgets::checkbox(ui, &mut options.stop_at_nan, Command::ToggleStopAtNan.label());
        widgets::checkbox(ui, &mut options.keep_state, Command::ToggleKeepState.label());
        ui.separator();
        ui.label(widgets::muted(ui, "Values to keep; the rest are recomputed when shown"));
        widgets::segmented(ui, &mut options.budget_bytes, &BUDGETS);
    });
    widgets::choice(ui, "colouring", &mut options.colouring, &COLOURINGS);
    if roomy {
        widgets::checkbox(ui, &mut options.stop_at_nan, "Stop at NaN");
    }
    if debugger.state_count() > 0 {
        let tip = format!("{}, such as variables and tables", counted(debugger.state_count(), "stateful object"));
        if options.keep_state && widgets::button(ui, Icon::Reset, "Reset state").on_hover_text(&tip).clicked() {
            actions.push(Action::Command(Command::ResetState));
        }
        widgets::checkbox(ui, &mut options.keep_state, "Keep state").on_hover_text(tip);
    }
    if options != debugger.options {
        actions.push(Action::Edit(SetupEdit::Options(options)));
    }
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
