//! The details of a node: attributes, operands and results, and what it calls.

use eframe::egui::Ui;

use super::attributes::AttributePlace;
use super::{Details, PAGE, fact, heading, row, section, show_full_name};
use crate::app::action::Action;
use crate::app::command::Command;
use crate::app::graph_view::{GraphEvent, Target};
use crate::app::problems_pane;
use crate::app::theme::{self, ROW_HEIGHT, space};
use crate::app::widgets::{self, Icon, Tone};
use crate::layout::operator_title;
use tensorscope_core::model::{Attr, GraphId, NODE_METADATA, NodeId, catalogue};

impl Details<'_> {
    pub(super) fn show_node(&mut self, ui: &mut Ui, id: NodeId) {
        let model = self.model;
        let node = &self.model[id];
        let color = theme::category_color(ui, catalogue::category(&node.op));
        heading(ui, Some(color), operator_title(node), model.short_name(id));
        show_full_name(ui, model.short_name(id), node.scoped_name());
        self.show_node_buttons(ui, id);
        self.show_condition(ui, id);
        self.show_changes(ui, &|changed| changed.touches(model, id));
        self.show_node_problems(ui, id);

        let defaults = catalogue::omitted_defaults(node);
        let place = AttributePlace { node: Some(id), ..AttributePlace::default() };
        let count = node.attrs.iter().chain(defaults.iter()).filter(|(key, _)| *key != NODE_METADATA).count();
        section(ui, "Attributes", Some(count), &mut |ui| {
            self.show_attributes(ui, &node.attrs, place);
            self.show_attributes(ui, &defaults, AttributePlace { is_default: true, ..place });
        });
        section(ui, "Inputs", Some(node.inputs.len()), &mut |ui| {
            widgets::paged(ui, "inputs", node.inputs.len(), PAGE, &mut |ui, index| {
                let role = catalogue::operand_role(node, index).unwrap_or_else(|| format!("input {index}").into());
                match node.inputs[index] {
                    Some(value) => self.show_operand(ui, &role, value),
                    None => fact(ui, &role, "absent"),
                }
            });
        });
        section(ui, "Runs after", Some(node.control_inputs.len()), &mut |ui| self.node_links(ui, &node.control_inputs));
        section(ui, "Outputs", Some(node.outputs.len()), &mut |ui| {
            widgets::paged(ui, "outputs", node.outputs.len(), PAGE, &mut |ui, index| {
                let role = catalogue::result_role(node, index).unwrap_or_else(|| format!("output {index}").into());
                self.show_result(ui, &role, node.outputs[index]);
            });
        });
        let regions = node.regions.iter().enumerate().map(|(index, &region)| (format!("region {index}"), region));
        let called: Vec<_> = model.callees(id).map(|(key, graph)| (key.to_string(), graph)).chain(regions).collect();
        section(ui, "Calls", Some(called.len()), &mut |ui| {
            widgets::paged(ui, "calls", called.len(), PAGE, &mut |ui, index| {
                row(ui, &called[index].0, &mut |ui| self.graph_link(ui, called[index].1));
            });
        });
        section(ui, "Place", None, &mut |ui| {
            row(ui, "graph", &mut |ui| self.graph_link(ui, model.unwrapped_graph(node.graph)));
            if operator_title(node) != node.op.spelling {
                fact(ui, "operator", &node.op.spelling);
            }
            if let Some(module) = model.hierarchy().scope_of(id).map(|module| &model.hierarchy()[module]) {
                fact(ui, "module's class", &module.class);
            }
            if node.source_name.is_some() {
                fact(ui, "name", &node.name);
            }
            if let Some(device) = &node.device {
                fact(ui, "device", device);
            }
        });
        if let Some(metadata) = node.attrs.get(NODE_METADATA).and_then(Attr::as_dict) {
            section(ui, "Metadata", Some(metadata.iter().count()), &mut |ui| {
                self.show_attributes(ui, metadata, AttributePlace::default());
            });
        }
    }

    fn show_node_buttons(&mut self, ui: &mut Ui, id: NodeId) {
        ui.add_space(space::S);
        ui.scope(|ui| {
            ui.spacing_mut().interact_size.y = ROW_HEIGHT;
            ui.spacing_mut().item_spacing.x = space::S;
            ui.horizontal_wrapped(|ui| {
                if let Some(value) = self.model[id].outputs.iter().copied().find(|&value| !self.model.is_control(value))
                {
                    let hint = Command::RunToSelected.hint(ui);
                    if widgets::button(ui, Icon::Play, "Run to here").on_hover_text(hint).clicked() {
                        self.actions.push(Action::Graph(GraphEvent::RunTo(value)));
                    }
                }
                let hint = Command::ToggleBreakpoint.hint(ui);
                ui.add_space(space::S);
                if widgets::checkbox(ui, &mut self.debugger.has_breakpoint(id), "Breakpoint")
                    .on_hover_text(hint)
                    .clicked()
                {
                    self.actions.push(Action::Graph(GraphEvent::ToggleBreakpoint(id)));
                }
                if widgets::icon_button(ui, Icon::Target, "Show on the canvas").clicked() {
                    self.actions.push(Action::Reveal(Target::Node(id)));
                }
                if self.model.source.is_some() && widgets::icon_button(ui, Icon::File, "Show its source").clicked() {
                    self.actions.push(Action::Graph(GraphEvent::ShowSource(id)));
                }
            });
        });
    }

    fn show_node_problems(&self, ui: &mut Ui, id: NodeId) {
        if let Some(failure) = self.debugger.failure()
            && failure.node == Some(id)
        {
            widgets::callout(ui, Tone::Error, &widgets::shortened(&failure.message, 400));
        }
        if self.model[id].damaged {
            widgets::callout(ui, Tone::Error, "Part of this node was lost to damage in the file, so it will not run.");
        }
        for problem in self.model.diagnostics.iter().filter(|problem| problem.node == Some(id)).take(3) {
            let message = problems_pane::without_node(self.model, problem);
            widgets::callout(ui, problems_pane::tone(problem), &widgets::shortened(message, 400));
        }
    }

    /// A line for each node: its operator, and its name as a link.
    pub(super) fn node_links(&mut self, ui: &mut Ui, nodes: &[NodeId]) {
        widgets::paged(ui, "nodes", nodes.len(), 6, &mut |ui, index| self.node_link(ui, "", nodes[index]));
    }

    pub(super) fn node_link(&mut self, ui: &mut Ui, lead: &str, node: NodeId) {
        self.named_node_link(ui, lead, node, self.model.short_name(node));
    }

    pub(super) fn named_node_link(&mut self, ui: &mut Ui, lead: &str, node: NodeId, name: &str) {
        ui.horizontal(|ui| {
            ui.spacing_mut().item_spacing.x = space::S;
            ui.label(widgets::muted(
                ui,
                format!("{lead}{}", widgets::shortened(operator_title(&self.model[node]), 24)),
            ));
            if widgets::link(ui, name).clicked() {
                self.actions.push(Action::Reveal(Target::Node(node)));
            }
        });
    }

    pub(super) fn graph_link(&mut self, ui: &mut Ui, graph: GraphId) {
        if widgets::link(ui, &self.model.qualified_name(graph)).clicked() {
            self.actions.push(Action::ShowGraph(graph));
        }
    }
}
