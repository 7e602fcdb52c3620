//! The canvas's tooltips and its context menu.

use eframe::egui::{Button, Response, RichText, Ui};

use super::canvas::Hit;
use super::{Command, Event, GraphView, Overlay, Target};
use crate::app::{theme, widgets};
use crate::layout::{Part, RowTarget, elide, repeat_note};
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
            ui.label(widgets::strong(elide(&model[node].op.spelling, LONGEST_NAME)));
            ui.label(widgets::muted(ui, elide(model[node].scoped_name(), LONGEST_NAME)));
            model[node].outputs.iter().take(MOST_RESULTS).for_each(|&value| describe_value(ui, model, value));
        }
        Target::Value(value) => {
            ui.label(widgets::strong(elide(&model[value].name, LONGEST_NAME)));
            describe_value(ui, model, value);
        }
    }
}

impl GraphView {
    pub(super) fn show_tooltip(&self, response: &Response, hit: Hit, row: Option<RowTarget>) {
        let (scene, model) = (self.scene(), &*self.model);
        let describe_part = |ui: &mut Ui, part: Part| match part {
            Part::Item(item) => describe(ui, model, self.target_of(item)),
            Part::Group(index) => {
                let group = &scene.diagram.groups[index];
                let action = if scene.frame_of(index).is_some() { "close" } else { "open" };
                ui.label(widgets::strong(elide(&scene.diagram.groups.path(index), LONGEST_NAME)));
                ui.label(widgets::counted(group.size as usize, "operation"));
                group.repeat.into_iter().for_each(|repeat| _ = ui.label(repeat_note(repeat)));
                ui.label(widgets::muted(ui, format!("Double-click to {action}")));
            }
        };
        response.clone().on_hover_ui_at_pointer(|ui| {
            ui.set_max_width(420.0);
            ui.spacing_mut().item_spacing.y = theme::space::XS;
            match (hit, row) {
                (_, Some(RowTarget::Value(value))) => describe(ui, model, Target::Value(value)),
                (_, Some(RowTarget::Graph(graph))) => {
                    _ = ui.label(format!("Go into {}", elide(&model[graph].name, LONGEST_NAME)))
                }
                (Hit::Block(block), _) => describe_part(ui, scene.blocks[block as usize].part),
                (Hit::Frame(frame), _) => describe_part(ui, Part::Group(scene.frames[frame as usize].group)),
                (Hit::Wire(wire), _) => match scene.wires[wire as usize].value {
                    Some(value) => describe(ui, model, Target::Value(value)),
                    None => _ = ui.label("Control dependency"),
                },
            }
        });
    }

    /// The menu acts on the selection, which the right click has just made.
    pub(super) fn show_context_menu(&mut self, response: &Response, overlay: &Overlay) {
        response.context_menu(|ui| {
            ui.set_min_width(190.0);
            let Some(focus) = self.focus else {
                let commands = [
                    (Command::Fit, "Fit the graph"),
                    (Command::ActualSize, "Actual size"),
                    (Command::ExpandAll, "Expand all groups"),
                    (Command::CollapseAll, "Collapse all groups"),
                ];
                return commands.into_iter().for_each(|(command, label)| self.command_entry(ui, command, label));
            };
            if self.selection.nodes.len() > 1 {
                self.event_entry(ui, Event::RunSelection, "Run the selection");
            } else {
                self.run_entries(ui, overlay);
            }
            ui.separator();
            match focus {
                Part::Group(group) if self.scene().frame_of(group).is_some() => {
                    self.command_entry(ui, Command::Enter, "Close the group")
                }
                Part::Group(_) => self.command_entry(ui, Command::Enter, "Open the group"),
                Part::Item(_) => {
                    if self.selected_body().is_some() {
                        self.command_entry(ui, Command::Enter, "Go inside");
                    }
                    if self.group_to_close().is_some() {
                        self.command_entry(ui, Command::Leave, "Close its group");
                    }
                }
            }
            self.command_entry(ui, Command::TraceAncestors, "Trace what it depends on");
            self.command_entry(ui, Command::TraceDescendants, "Trace what depends on it");
            self.command_entry(ui, Command::ShowNeighbourhood, "Show only its neighbours");
            ui.separator();
            if let Some(node) = self.selected_node().filter(|_| self.model.source.is_some()) {
                self.event_entry(ui, Event::ShowSource(node), "Show in the source");
            }
            if ui.button("Copy the name").clicked() {
                ui.copy_text(self.selected_name().unwrap_or_default().to_owned());
            }
        });
    }

    fn run_entries(&mut self, ui: &mut Ui, overlay: &Overlay) {
        if let Some(value) = self.selected_value() {
            let (is_fed, is_fetched) = (overlay.is_selection_fed, overlay.is_selection_fetched);
            self.event_entry(ui, Event::RunTo(value), "Run to here");
            self.event_entry(ui, Event::ShowTensor(value), "Show the tensor");
            self.event_entry(ui, Event::ToggleFeed(value), if is_fed { "Stop feeding" } else { "Feed this value" });
            self.event_entry(
                ui,
                Event::ToggleFetch(value),
                if is_fetched { "Stop fetching" } else { "Fetch this value" },
            );
        }
        if let Some(node) = self.selected_node() {
            let label = if overlay.breakpoints.contains(&node) { "Remove the breakpoint" } else { "Set a breakpoint" };
            self.event_entry(ui, Event::ToggleBreakpoint(node), label);
        }
    }

    fn event_entry(&mut self, ui: &mut Ui, event: Event, label: &str) {
        if ui.button(label).clicked() {
            self.emit(event);
        }
    }

    fn command_entry(&mut self, ui: &mut Ui, command: Command, label: &str) {
        if ui.add_enabled(self.is_enabled(command), Button::new(label)).clicked() {
            self.apply(command);
        }
    }
}
