//! Attributes as rows: tensors as previews, functions as links, and nested ones indented.

use eframe::egui::{Label, RichText, Ui};

use super::{Details, row};
use crate::app::action::Action;
use crate::app::debugger::is_editable;
use crate::app::theme::{self, palette};
use crate::app::viewer::{self, TensorSubject};
use crate::app::widgets;
use crate::layout::clipped;
use tensorscope_core::model::{Attr, Attrs, NODE_METADATA, NodeId};
use tensorscope_core::tensor::{Tensor, text};

/// Below this, nested attributes are written on one line.
const DEEPEST_ROWS: usize = 3;
/// The characters of a value that are shown at first, and on request.
const BRIEF: usize = 100;
const EXPANDED: usize = 4000;

/// Where an attribute stands.
#[derive(Clone, Copy, Default)]
pub struct AttributePlace {
    pub node: Option<NodeId>,
    /// The file leaves it out.
    pub is_default: bool,
    pub depth: usize,
}

impl Details<'_> {
    pub(super) fn show_attributes(&mut self, ui: &mut Ui, attrs: &Attrs, place: AttributePlace) {
        // A node's metadata has a section of its own.
        let entries: Vec<_> = attrs.iter().filter(|(key, _)| *key != NODE_METADATA || place.node.is_none()).collect();
        let salt = if place.is_default { "defaults" } else { "attributes" };
        let page = 40 >> place.depth;
        widgets::paged(ui, salt, entries.len(), page, &mut |ui, index| {
            self.show_attribute(ui, entries[index].0, entries[index].1, place);
        });
    }

    fn show_attribute(&mut self, ui: &mut Ui, key: &str, attr: &Attr, place: AttributePlace) {
        let editable = self.editable_node(attr, place);
        let changed = editable.and_then(|node| self.debugger.changes().attribute(node, key));
        let attr = changed.unwrap_or(attr);
        let place = AttributePlace { is_default: place.is_default && changed.is_none(), ..place };
        let inner = AttributePlace { depth: place.depth + 1, ..place };
        let is_compound = |item: &Attr| matches!(item, Attr::Tensor(_) | Attr::Dict(_) | Attr::Function(_));
        let callee =
            attr.as_function().zip(place.node).and_then(|(function, node)| self.model.function(node, &function.name));
        match attr {
            Attr::Tensor(constant) => {
                row(ui, key, &mut |ui| {
                    if editable.is_some_and(|node| self.show_attribute_field(ui, node, key, attr)) {
                        return;
                    }
                    ui.horizontal_wrapped(|ui| {
                        ui.label(RichText::new(widgets::type_text(constant)).font(theme::mono()));
                        if let Some(node) = editable {
                            self.offer_change(ui, node, key, attr);
                        }
                    });
                });
                if viewer::preview(ui, constant, None).clicked() {
                    self.actions.push(Action::ShowSubject(TensorSubject::in_model(self.model, key, constant.clone())));
                }
            }
            Attr::Dict(attrs) if place.depth < DEEPEST_ROWS && !attrs.is_empty() => {
                ui.add(Label::new(widgets::muted(ui, widgets::shortened(key, 200))).truncate());
                ui.indent(key, |ui| self.show_attributes(ui, attrs, inner));
            }
            Attr::List(items) if place.depth < DEEPEST_ROWS && items.first().is_some_and(is_compound) => {
                ui.add(Label::new(widgets::muted(ui, widgets::shortened(key, 200))).truncate());
                ui.indent(key, |ui| {
                    widgets::paged(ui, "items", items.len(), 8, &mut |ui, index| {
                        self.show_attribute(ui, &format!("[{index}]"), &items[index], inner);
                    });
                });
            }
            _ => row(ui, key, &mut |ui| match callee {
                Some(graph) => self.graph_link(ui, graph),
                None if editable.is_some_and(|node| self.show_attribute_field(ui, node, key, attr)) => {}
                None => self.show_plain(ui, key, attr, place.is_default, editable),
            }),
        }
    }

    /// The node, if the user may give it another value for `attr`. A constant is changed in the Tensor pane.
    fn editable_node(&self, attr: &Attr, place: AttributePlace) -> Option<NodeId> {
        let node = place.node?;
        let is_constant = self.model[node].outputs.iter().any(|&value| self.model[value].stored().is_some());
        (place.depth == 0 && !is_constant && is_editable(attr)).then_some(node)
    }

    fn show_plain(&mut self, ui: &mut Ui, key: &str, attr: &Attr, is_default: bool, editable: Option<NodeId>) {
        let colors = palette(ui);
        let color = match attr.as_list().and_then(<[Attr]>::first).unwrap_or(attr) {
            Attr::String(_) => colors.string,
            Attr::Int(_) | Attr::Float(_) | Attr::Double(_) => colors.number,
            _ => colors.text,
        };
        let color = if is_default { colors.faint } else { color };
        let id = ui.id().with("expanded");
        let is_expanded = ui.data(|data| data.get_temp(id)).unwrap_or(false);
        let text = short_text(attr, if is_expanded { EXPANDED } else { BRIEF });
        let is_long = is_expanded || text.ends_with('…');
        let label = Label::new(RichText::new(text).font(theme::mono()).color(color)).wrap().selectable(true);
        ui.horizontal_wrapped(|ui| {
            let whole = || attr.as_str().map_or_else(|| attr.to_string(), str::to_owned);
            widgets::offer_copy(&ui.add(label), &whole);
            if is_default {
                let mark = RichText::new("default").small().italics().color(colors.faint);
                ui.label(mark).on_hover_text("The file leaves this attribute out");
            }
            if let Some(node) = editable {
                self.offer_change(ui, node, key, attr);
            }
        });
        if !is_long {
            return;
        }
        if let Attr::String(bytes) = attr {
            if ui.link("Open in the Tensor pane").clicked() {
                let subject = TensorSubject::in_model(self.model, key, Tensor::scalar_string(bytes.clone()));
                self.actions.push(Action::ShowSubject(subject));
            }
        } else if ui.link(if is_expanded { "Show less" } else { "Show more" }).clicked() {
            ui.data_mut(|data| data.insert_temp(id, !is_expanded));
        }
    }
}

/// The start of an attribute's text, at a cost that does not grow with the attribute.
fn short_text(attr: &Attr, limit: usize) -> String {
    if let Attr::String(bytes) = attr { text::quote_within(bytes, limit) } else { clipped(attr, limit) }
}
