//! The canvas's tooltips and its context menu.

use eframe::egui::{Button, RichText, Ui};

use super::context::{ViewContext, ViewRequest};
use super::hit::Hit;
use super::interface::{GraphEvent, Overlay, Target, ViewCommand};
use super::selection::target_of;
use crate::app::{theme, widgets};
use crate::layout::{Part, RowTarget, Scene, elide, operator_title, repeat_note};
use tensorscope_core::model::{Model, ValueId};

const LONGEST_NAME: usize = 160;
const MOST_RESULTS: usize = 4;

fn describe_value(ui: &mut Ui, model: &Model, value: ValueId) {
    let inferred = if model[value].inferred { "  (inferred)" } else { "" };
    ui.label(
        RichText::new(format!("{}{inferred}", elide(&model[value].ty.to_string(), LONGEST_NAME))).font(theme::mono()),
    );
}

fn describe(ui: &mut Ui, model: &Model, target: Target) {
    match target {
        Target::Node(node) => {
            ui.label(widgets::strong(elide(operator_title(&model[node]), LONGEST_NAME)));
            ui.label(widgets::muted(ui, elide(model.short_name(node), LONGEST_NAME)));
            for &value in model[node].outputs.iter().take(MOST_RESULTS) {
                describe_value(ui, model, value);
            }
        }
        Target::Value(value) => {
            ui.label(widgets::strong(elide(model.short_name(value), LONGEST_NAME)));
            describe_value(ui, model, value);
        }
    }
}

fn describe_part(ui: &mut Ui, scene: &Scene, part: Part) {
    let diagram = &scene.diagram;
    match part {
        Part::Item(item) => describe(ui, &diagram.model, target_of(diagram, item)),
        Part::Group(index) => {
            let group = &diagram.groups[index];
            ui.label(widgets::strong(elide(&diagram.groups.path(index), LONGEST_NAME)));
            ui.label(widgets::counted(group.size as usize, "operation"));
            if let Some(repeat) = group.repeat {
                ui.label(repeat_note(repeat));
            }
            let action = if scene.frame_of(index).is_some() { "close" } else { "open" };
            ui.label(widgets::muted(ui, format!("Double-click to {action}")));
        }
    }
}

pub fn show_tooltip(ui: &mut Ui, scene: &Scene, hit: Hit, row: Option<RowTarget>) {
    let model = &scene.diagram.model;
    ui.set_max_width(420.0);
    ui.spacing_mut().item_spacing.y = theme::space::XS;
    match (hit, row) {
        (_, Some(RowTarget::Value(value))) => describe(ui, model, Target::Value(value)),
        (_, Some(RowTarget::Graph(graph))) => {
            ui.label(format!("Go into {}", elide(&model[graph].name, LONGEST_NAME)));
        }
        (Hit::Block(block), None) => describe_part(ui, scene, scene.blocks[block as usize].part),
        (Hit::Frame(frame), None) => describe_part(ui, scene, Part::Group(scene.frames[frame as usize].group)),
        (Hit::Wire(wire), None) => match scene.wires[wire as usize].value {
            Some(value) => describe(ui, model, Target::Value(value)),
            None => {
                ui.label("Control dependency");
            }
        },
    }
}

pub fn show_context_menu(ui: &mut Ui, view: ViewContext<'_>, overlay: &Overlay, requests: &mut Vec<ViewRequest>) {
    ui.set_min_width(190.0);
    let mut menu = ContextMenu { view, requests };
    let Some(part) = view.selection.part else {
        menu.command(ui, ViewCommand::Fit, "Fit the graph");
        menu.command(ui, ViewCommand::ActualSize, "Actual size");
        menu.command(ui, ViewCommand::ExpandAll, "Expand all groups");
        menu.command(ui, ViewCommand::CollapseAll, "Collapse all groups");
        return;
    };
    if view.selection.nodes.len() > 1 {
        menu.event(ui, GraphEvent::RunSelection, "Run the selection");
    } else {
        menu.show_run_entries(ui, overlay);
    }
    if !view.selection.nodes.is_empty() {
        menu.event(ui, GraphEvent::SaveSelection, "Save the selection as a model…");
    }
    ui.separator();
    menu.show_navigation_entries(ui, part);
    ui.separator();
    if view.model().source.is_some()
        && let Some(node) = view.selection.node(view.model())
    {
        menu.event(ui, GraphEvent::ShowSource(node), "Show in the source");
    }
    if ui.button("Copy the name").clicked() {
        ui.copy_text(view.selection.name(view.model()).unwrap_or_default().to_owned());
    }
}

struct ContextMenu<'a> {
    view: ViewContext<'a>,
    requests: &'a mut Vec<ViewRequest>,
}

impl ContextMenu<'_> {
    fn show_run_entries(&mut self, ui: &mut Ui, overlay: &Overlay) {
        let model = self.view.model();
        if let Some(value) = self.view.selection.value(model) {
            self.event(ui, GraphEvent::RunTo(value), "Run to here");
            self.event(ui, GraphEvent::ShowTensor(value), "Show the tensor");
            let label = if overlay.is_selection_fed { "Stop feeding" } else { "Feed this value" };
            self.event(ui, GraphEvent::ToggleFeed(value), label);
            let label = if overlay.is_selection_fetched { "Stop fetching" } else { "Fetch this value" };
            self.event(ui, GraphEvent::ToggleFetch(value), label);
        }
        if let Some(node) = self.view.selection.node(model) {
            let label = if overlay.breakpoints.contains(&node) { "Remove the breakpoint" } else { "Set a breakpoint" };
            self.event(ui, GraphEvent::ToggleBreakpoint(node), label);
        }
    }

    fn show_navigation_entries(&mut self, ui: &mut Ui, part: Part) {
        match part {
            Part::Group(group) => {
                let is_open = self.view.scene().frame_of(group).is_some();
                self.command(ui, ViewCommand::Enter, if is_open { "Close the group" } else { "Open the group" });
            }
            Part::Item(_) => {
                if self.view.selected_body().is_some() {
                    self.command(ui, ViewCommand::Enter, "Go inside");
                }
                if self.view.group_to_close().is_some() {
                    self.command(ui, ViewCommand::Leave, "Close its group");
                }
            }
        }
        self.command(ui, ViewCommand::TraceAncestors, "Trace what it depends on");
        self.command(ui, ViewCommand::TraceDescendants, "Trace what depends on it");
        self.command(ui, ViewCommand::ShowNeighbourhood, "Show only its neighbours");
    }

    fn event(&mut self, ui: &mut Ui, event: GraphEvent, label: &str) {
        if ui.button(label).clicked() {
            self.requests.push(ViewRequest::Report(event));
        }
    }

    fn command(&mut self, ui: &mut Ui, command: ViewCommand, label: &str) {
        if ui.add_enabled(self.view.is_enabled(command), Button::new(label)).clicked() {
            self.requests.push(ViewRequest::Command(command));
        }
    }
}
