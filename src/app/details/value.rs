//! The details of a value: its type, where it comes from and goes to, and a preview of what it holds.

use eframe::egui::{Label, RichText, Sense, Ui};

use super::{Details, fact, heading, section, show_full_name};
use crate::app::action::Action;
use crate::app::debugger::Changed;
use crate::app::graph_view::{GraphEvent, Target};
use crate::app::theme::{self, ROW_HEIGHT, palette, space};
use crate::app::viewer;
use crate::app::widgets::{self, Icon, RowSide, Tone, counted};
use tensorscope_core::model::{Content, Model, NodeId, Origin, ValueId};
use tensorscope_core::tensor::text::rounded;
use tensorscope_core::tensor::{Granularity, Quantization};

impl Details<'_> {
    pub(super) fn show_value(&mut self, ui: &mut Ui, id: ValueId) {
        let model = self.model;
        let value = &self.model[id];
        let held = self.diagram.variable_behind(id);
        let title = match (&model[held].content, value.origin) {
            (Content::Constant(_), _) => "Constant",
            (Content::Variable(_), _) => "Variable",
            (_, Origin::Missing) => "Missing value",
            (_, Origin::Argument) => "Input",
            _ => "Value",
        };
        heading(ui, None, title, model.short_name(id));
        show_full_name(ui, model.short_name(id), &value.name);
        self.show_value_buttons(ui, id);
        self.show_changes(ui, &|changed| *changed == Changed::Value(id));
        if value.origin == Origin::Missing {
            widgets::callout(ui, Tone::Warning, "Nothing in the file produces this value. A run can feed it.");
        }
        section(ui, "Tensor", None, &mut |ui| {
            let inferred = if value.inferred { " (inferred)" } else { "" };
            fact(ui, "type", &format!("{}{inferred}", self.debugger.type_text(held)));
            if let Some(spelling) = &value.ty.spelling {
                fact(ui, "written as", spelling);
            }
            if held != id {
                fact(ui, "passed from", model.short_name(held));
            }
            if !value.aliases.is_empty() {
                fact(ui, "also called", &value.aliases.join(", "));
            }
            self.show_content(ui, id);
        });
        if let Some(producer) = model[model.unwrapped_value(id)].producer() {
            section(ui, "Made by", None, &mut |ui| self.node_link(ui, "", producer));
        }
        section(ui, "Read by", Some(model.consumers(id).len()), &mut |ui| self.node_links(ui, model.consumers(id)));
    }

    fn show_value_buttons(&mut self, ui: &mut Ui, id: ValueId) {
        ui.add_space(space::S);
        ui.scope(|ui| {
            ui.spacing_mut().interact_size.y = ROW_HEIGHT;
            ui.horizontal(|ui| {
                let (icon, text, event) = match self.model[self.diagram.variable_behind(id)].stored() {
                    Some(_) => (Icon::Table, "Explore", GraphEvent::ShowTensor(id)),
                    None => (Icon::Play, "Run to here", GraphEvent::RunTo(id)),
                };
                if widgets::button(ui, icon, text).clicked() {
                    self.actions.push(Action::Graph(event));
                }
                if widgets::checkbox(ui, &mut self.debugger.is_fed(id), "Feed").clicked() {
                    self.actions.push(Action::Graph(GraphEvent::ToggleFeed(id)));
                }
                if widgets::checkbox(ui, &mut self.debugger.is_fetched(id), "Fetch").clicked() {
                    self.actions.push(Action::Graph(GraphEvent::ToggleFetch(id)));
                }
            });
        });
    }

    pub(super) fn show_operand(&mut self, ui: &mut Ui, role: &str, id: ValueId) {
        let model = self.model;
        let value = &self.model[self.model.unwrapped_value(id)];
        self.show_role(ui, role, id);
        let producer = if value.stored().is_none() { value.producer() } else { None };
        match producer {
            Some(producer) if has_several_results(model, producer) => {
                self.named_node_link(ui, "← ", producer, model.short_name(model.unwrapped_value(id)))
            }
            Some(producer) => self.node_link(ui, "← ", producer),
            None if value.name == role => {}
            None => self.value_link(ui, id),
        }
        // Until a run has read a variable or copied a constant, what the file holds for it stands in.
        let weights = if self.debugger.shown(id).is_none() { self.diagram.weights_behind(id) } else { None };
        if let Some(weights) = weights {
            self.value_link(ui, weights);
        }
        self.show_content(ui, weights.unwrap_or(id));
    }

    fn value_link(&mut self, ui: &mut Ui, id: ValueId) {
        if widgets::link(ui, self.model.short_name(self.model.unwrapped_value(id))).clicked() {
            self.actions.push(Action::Reveal(Target::Value(id)));
        }
    }

    pub(super) fn show_result(&mut self, ui: &mut Ui, role: &str, id: ValueId) {
        self.show_role(ui, role, id);
        let readers = self.model.consumers(id);
        widgets::paged(ui, "readers", readers.len(), 4, &mut |ui, index| self.node_link(ui, "→ ", readers[index]));
        self.show_content(ui, id);
    }

    /// What the node calls the value, and its type. A click selects the value itself.
    pub(super) fn show_role(&mut self, ui: &mut Ui, role: &str, id: ValueId) {
        let value = &self.model[id];
        let name = self.model.short_name(id);
        widgets::split_row(ui, &mut |ui, side| {
            let ty = self.debugger.type_text(id);
            let text = match side {
                RowSide::Left => widgets::strong(widgets::shortened(role, 200)),
                RowSide::Right => {
                    RichText::new(widgets::shortened(&ty, 24)).font(theme::mono()).color(palette(ui).muted)
                }
            };
            let response = ui.add(Label::new(text).show_tooltip_when_elided(false).sense(Sense::CLICK));
            widgets::offer_copy(&response, &|| if side == RowSide::Left { name.to_string() } else { ty.clone() });
            let response = response.on_hover_ui(|ui| {
                ui.label(widgets::shortened(name, 400));
                let inferred = if value.inferred { ", inferred" } else { "" };
                ui.label(widgets::muted(ui, widgets::shortened(&ty, 400) + inferred));
            });
            if response.clicked() {
                self.actions.push(Action::Reveal(Target::Value(id)));
            }
        });
    }

    fn show_content(&mut self, ui: &mut Ui, id: ValueId) {
        let id = self.diagram.variable_behind(id);
        let quantization = self.model[id].ty.quantization.as_ref();
        if let Some(quantization) = quantization {
            let text = widgets::muted(ui, describe_quantization(quantization)).small();
            ui.add(Label::new(text).wrap().selectable(true));
        }
        if let Some(note) = self.debugger.note(id) {
            widgets::badge(ui, &note.text, if note.is_stale { palette(ui).warning } else { palette(ui).muted });
        }
        if let Some(constant) = self.debugger.shown(id)
            && viewer::preview(ui, &constant, quantization).clicked()
        {
            self.actions.push(Action::Graph(GraphEvent::ShowTensor(id)));
        }
        ui.add_space(space::S);
    }
}

fn has_several_results(model: &Model, node: NodeId) -> bool {
    model[node].outputs.iter().filter(|&&result| !model.is_control(result)).count() > 1
}

fn describe_quantization(quantization: &Quantization) -> String {
    let scales = counted(quantization.scales.len(), "scale");
    match (&quantization.granularity, &quantization.scales[..]) {
        (_, &[scale]) => {
            format!("scale {}, zero point {}", rounded(scale, 7), quantization.zero_points.first().unwrap_or(&0))
        }
        (Granularity::Axis(axis), _) => format!("{scales} along axis {axis}"),
        (Granularity::Blocks(sizes), _) => format!("{scales} for blocks of {sizes:?}"),
        (Granularity::Tensor, _) => scales,
    }
}
