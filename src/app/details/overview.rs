//! The details of a selected group, and of the graph and the model when nothing is selected.

use eframe::egui::Ui;

use super::attributes::AttributePlace;
use super::summary::SummaryTables;
use super::{Details, PAGE, fact, heading, row, section};
use crate::app::action::Action;
use crate::app::command::Command;
use crate::app::graph_view::{GraphView, Target};
use crate::app::settings::Pane;
use crate::app::tab_source::TabSource;
use crate::app::theme::{palette, space};
use crate::app::viewer::TensorSubject;
use crate::app::widgets::{self, Icon, RowSide, Tone, counted};
use crate::layout::{Part, Subject};
use tensorscope_core::model::{Attachment, Format, GraphKind, Model, Signature, ValueId};
use tensorscope_core::tensor::Tensor;
use tensorscope_core::tensor::alloc::format_bytes;
use tensorscope_core::tensor::text::grouped;

impl Details<'_> {
    pub(super) fn show_group(&mut self, ui: &mut Ui, view: &GraphView, summary: &mut SummaryTables) {
        let selection = view.selection();
        let title = if selection.group.is_some() { "Group" } else { "Selection" };
        let mut title = format!("{title} of {}", counted(selection.nodes.len(), "node"));
        if let Some(Part::Group(group)) = selection.part
            && let Some(module) = self.diagram.groups[group].module
        {
            title = self.model.hierarchy()[module].class.to_string();
        }
        heading(ui, None, &title, selection.group.as_deref().unwrap_or_default());
        ui.add_space(space::S);
        ui.horizontal_wrapped(|ui| {
            for (command, icon, text) in
                [(Command::RunSelection, Icon::Play, "Run only these"), (Command::SaveSelection, Icon::Export, "Save…")]
            {
                if widgets::button(ui, icon, text).on_hover_text(command.hint(ui)).clicked() {
                    self.actions.push(Action::Command(command));
                }
            }
        });
        section(ui, "Summary", None, &mut |ui| summary.show(ui, view, self.actions));
    }

    pub(super) fn show_overview(
        &mut self,
        ui: &mut Ui,
        view: &GraphView,
        source: &TabSource,
        summary: &mut SummaryTables,
    ) {
        let model = self.model;
        let graph = &self.model[view.graph()];
        heading(ui, None, &model.name, &source.description());
        if model.diagnostics.has_errors() {
            widgets::callout(ui, Tone::Error, "The file is damaged. This is what could be read of it.");
            if ui.link("Show the problems").clicked() {
                self.actions.push(Action::Command(Command::Show(Pane::Problems)));
            }
        }
        section(ui, "Model", None, &mut |ui| {
            fact(ui, "format", model.format.label());
            if model.graphs.len() > 1 {
                fact(ui, "graphs", &grouped(model.graphs.len()));
                let kind = match graph.kind {
                    GraphKind::TopLevel => "graph shown",
                    GraphKind::Function => "function shown",
                    GraphKind::Region => "region shown",
                };
                fact(ui, kind, &model.qualified_name(view.graph()));
            }
            if let Some(module) = model.modules.get(graph.module as usize).filter(|module| !module.label.is_empty()) {
                fact(
                    ui,
                    if is_bundle(model) { "part shown" } else { "module" },
                    &widgets::shortened(&module.label, 40),
                );
            }
        });
        if is_bundle(model) {
            section(ui, "Parts", Some(model.attachments.len()), &mut |ui| self.show_attachments(ui));
        }
        let inputs = &self.diagram.inputs;
        section(ui, "Inputs", Some(inputs.len()), &mut |ui| self.show_ends(ui, inputs, Subject::Input));
        section(ui, "Outputs", Some(graph.outputs.len()), &mut |ui| {
            self.show_ends(ui, &graph.outputs, Subject::Output)
        });
        if model.format != Format::Recording {
            section(ui, "Summary", None, &mut |ui| summary.show(ui, view, self.actions));
        }
        section(ui, "Graph attributes", Some(graph.attrs.iter().count()), &mut |ui| {
            self.show_attributes(ui, &graph.attrs, AttributePlace::default());
        });
        section(ui, "Signatures", Some(model.signatures.len()), &mut |ui| {
            widgets::paged(ui, "signatures", model.signatures.len(), 6, &mut |ui, index| {
                self.show_signature(ui, &model.signatures[index]);
            });
        });
        section(ui, "Metadata", Some(model.metadata.iter().count()), &mut |ui| {
            self.show_attributes(ui, &model.metadata, AttributePlace::default());
        });
        if !is_bundle(model) {
            section(ui, "Attached files", Some(model.attachments.len()), &mut |ui| self.show_attachments(ui));
        }
    }

    /// A model opens on the canvas, and any other file in the Tensor pane.
    fn show_attachments(&mut self, ui: &mut Ui) {
        let model = self.model;
        widgets::paged(ui, "attachments", model.attachments.len(), PAGE, &mut |ui, index| {
            let file = &model.attachments[index];
            let graph = model.modules.iter().find(|module| module.label == file.name).and_then(|module| module.main);
            widgets::split_row(ui, &mut |ui, side| match side {
                RowSide::Right => {
                    ui.label(widgets::muted(ui, format_bytes(file.bytes.len() as f64)));
                }
                RowSide::Left => {
                    widgets::icon(ui, if graph.is_some() { Icon::Graph } else { Icon::File }, palette(ui).muted);
                    if widgets::link(ui, &file.name).clicked() {
                        self.actions.push(match graph {
                            Some(graph) => Action::ShowGraph(graph),
                            None => Action::ShowSubject(TensorSubject::in_model(model, &*file.name, contents(file))),
                        });
                    }
                }
            });
        });
    }

    fn show_ends(&mut self, ui: &mut Ui, values: &[ValueId], subject: fn(ValueId) -> Subject) {
        let Details { model, diagram, .. } = *self;
        widgets::paged(ui, "ends", values.len(), 6, &mut |ui, index| {
            let value = values[index];
            self.show_role(ui, diagram.key(subject(value)).unwrap_or(model.short_name(value)), value);
        });
    }

    fn show_signature(&mut self, ui: &mut Ui, signature: &Signature) {
        ui.label(widgets::strong(widgets::shortened(&signature.name, 100)));
        for (arrow, ends) in [("←", &signature.inputs), ("→", &signature.outputs)] {
            widgets::paged(ui, arrow, ends.len(), 6, &mut |ui, index| {
                let (key, value) = &ends[index];
                row(ui, &format!("{arrow} {key}"), &mut |ui| {
                    if widgets::link(ui, self.model.short_name(*value)).clicked() {
                        self.actions.push(Action::Reveal(Target::Value(*value)));
                    }
                });
            });
        }
    }
}

/// Whether the model's modules are among its attached files, as those of a `.litertlm` or `.task` file are.
fn is_bundle(model: &Model) -> bool {
    model.modules.first().is_some_and(|module| model.attachments.iter().any(|file| file.name == module.label))
}

/// The lines of a text file, or else all its bytes as one string.
fn contents(file: &Attachment) -> Tensor {
    let lines = str::from_utf8(&file.bytes).ok().and_then(|text| {
        let lines: Vec<_> = text.lines().map(|line| file.bytes.slice_ref(line.as_bytes())).collect();
        Tensor::from_strings(&[lines.len()], lines).ok()
    });
    lines.unwrap_or_else(|| Tensor::scalar_string(file.bytes.clone()))
}
