//! What the details offer for the next run: a breakpoint's condition, new attributes, and the way to undo changes.

use eframe::egui::{Id, Key, Label, RichText, TextStyle, Ui};

use super::{Details, row};
use crate::app::action::Action;
use crate::app::debugger::{CONDITION_HINT, Changed, SetupEdit, parse_attribute};
use crate::app::theme::{self, palette};
use crate::app::widgets::{self, Icon, RowSide};
use tensorscope_core::model::{Attr, NodeId};

/// An attribute's new text while it is typed.
#[derive(Clone, Default)]
struct Draft {
    text: String,
    error: Option<String>,
    wants_focus: bool,
}

impl Details<'_> {
    pub(super) fn show_condition(&mut self, ui: &mut Ui, node: NodeId) {
        let Some(breakpoint) = self.debugger.breakpoint(node) else { return };
        let mut text = breakpoint.text.clone();
        row(ui, "Pause when", &mut |ui| {
            let field = widgets::text_field(&mut text, "always").font(TextStyle::Monospace);
            ui.add(field.desired_width(f32::INFINITY)).on_hover_text(CONDITION_HINT);
        });
        if let Some(error) = &breakpoint.error {
            show_error(ui, &format!("It pauses each time: {error}"));
        }
        if text != breakpoint.text {
            self.actions.push(Action::Edit(SetupEdit::Condition(node, text)));
        }
    }

    pub(super) fn show_changes(&mut self, ui: &mut Ui, is_listed: &dyn Fn(&Changed) -> bool) {
        let changes = self.debugger.changes();
        for changed in changes.list().filter(is_listed) {
            widgets::tinted(palette(ui).warning).show(ui, |ui| {
                widgets::split_row(ui, &mut |ui, side| match side {
                    RowSide::Left => {
                        ui.label("Changed");
                        ui.label(
                            RichText::new(widgets::shortened(&changes.describe(&changed), 200)).font(theme::mono()),
                        );
                    }
                    RowSide::Right => {
                        if widgets::button(ui, Icon::Reset, "Undo").clicked() {
                            self.actions.push(Action::Edit(SetupEdit::Undo(changed.clone())));
                        }
                    }
                });
            });
        }
    }

    /// The field for another value of an attribute, once `offer_change` has opened it. Says whether it is open.
    pub(super) fn show_attribute_field(&mut self, ui: &mut Ui, node: NodeId, key: &str, attr: &Attr) -> bool {
        let id = self.draft_id(node, key);
        let Some(mut draft) = ui.data(|data| data.get_temp::<Draft>(id)) else { return false };
        if std::mem::take(&mut draft.wants_focus) {
            widgets::focus_with_all_selected(ui, id.with("field"), &draft.text);
        }
        let field = widgets::text_field(&mut draft.text, "New value").id(id.with("field")).font(TextStyle::Monospace);
        let is_left = ui.add(field.desired_width(f32::INFINITY)).lost_focus();
        if let Some(error) = &draft.error {
            show_error(ui, error);
        }
        let mut stays_open = !is_left;
        if is_left && ui.input(|input| input.key_pressed(Key::Enter)) {
            match parse_attribute(&draft.text, attr) {
                Ok(new) => self.actions.push(Action::Edit(SetupEdit::Attribute(node, key.into(), new))),
                Err(error) => {
                    draft.error = Some(format!("{error:#}"));
                    draft.wants_focus = true;
                    stays_open = true;
                }
            }
        }
        if stays_open {
            ui.data_mut(|data| data.insert_temp(id, draft));
        } else {
            ui.data_mut(|data| data.remove::<Draft>(id));
        }
        true
    }

    pub(super) fn offer_change(&self, ui: &mut Ui, node: NodeId, key: &str, attr: &Attr) {
        if widgets::small_icon_button(ui, Icon::Edit, &format!("Change {key} for the next run")).clicked() {
            let draft = Draft { text: attr.to_string(), error: None, wants_focus: true };
            ui.data_mut(|data| data.insert_temp(self.draft_id(node, key), draft));
        }
    }

    fn draft_id(&self, node: NodeId, key: &str) -> Id {
        Id::new((std::ptr::from_ref(self.model).addr(), node, key))
    }
}

fn show_error(ui: &mut Ui, text: &str) {
    ui.add(Label::new(RichText::new(widgets::shortened(text, 300)).small().color(palette(ui).error)).wrap());
}
