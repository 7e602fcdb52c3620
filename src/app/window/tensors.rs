//! Decides what the Tensor pane shows, and answers what it asks for.

use std::sync::Arc;

use super::Window;
use crate::app::action::FilePurpose;
use crate::app::debugger::SetupEdit;
use crate::app::viewer::{TensorEvent, TensorSubject};
use crate::app::workspace::Workspace;
use tensorscope_core::model::ValueId;

impl Window {
    /// Puts the selection's counterpart, result or weights into the Tensor pane, whichever there is.
    pub(super) fn show_selected_tensor(&mut self) {
        let Workspace { tabs, comparison, .. } = &self.workspace;
        if let Some([source, converted]) = comparison.selected_tensors(tabs) {
            self.tensor_owners.extend(tabs.pair.into_iter().flatten());
            self.shown_value = None;
            return self.tensors.open_pair(source, converted);
        }
        let Some(document) = tabs.active() else { return };
        for value in [document.selected().value, document.selected_weights()].into_iter().flatten() {
            if self.show_value(value) {
                return;
            }
        }
    }

    /// Brings the pane up to date after a run or a change.
    pub(super) fn show_tensor_again(&mut self) {
        if let Some((tab, value)) = self.shown_value
            && Some(tab) == self.workspace.tabs.active_id()
            && self.show_value(value)
        {
            return;
        }
        self.show_selected_tensor();
    }

    /// Says whether `value` is now in the Tensor pane, or on its way there.
    pub(super) fn show_value(&mut self, value: ValueId) -> bool {
        let Some(tab) = self.workspace.tabs.active_id() else { return false };
        let Some(document) = self.workspace.tabs.active_mut() else { return false };
        let value = document.view.diagram().variable_behind(value);
        let Some(constant) = document.debugger.shown(value) else {
            return document.debugger.recompute(&self.ctx, value);
        };
        let subject = document.subject(value, constant);
        match document.debugger.shown_before(value) {
            Some(before) if subject.history.is_none() => self.tensors.open_changed(subject, before),
            _ => self.tensors.open(subject),
        }
        self.tensor_owners.insert(tab);
        self.shown_value = Some((tab, value));
        true
    }

    pub(super) fn show_subject(&mut self, subject: TensorSubject) {
        self.tensor_owners.extend(self.workspace.tabs.active_id());
        self.shown_value = None;
        self.tensors.open(subject);
    }

    pub(super) fn poll_tensor_pane(&mut self) {
        for event in self.tensors.take_events() {
            match event {
                TensorEvent::ChooseLabels => self.choose_file(FilePurpose::Labels),
                TensorEvent::Change { owner, position, element } => {
                    let mut documents = self.workspace.tabs.documents.iter_mut();
                    let owning = documents.find(|(_, open)| Arc::as_ptr(&open.model) == owner.model.as_ptr());
                    let Some((&tab, document)) = owning else { continue };
                    document.debugger.edit(&self.ctx, SetupEdit::Element { value: owner.value, position, element });
                    self.workspace.tabs.activate(tab);
                    self.show_value(owner.value);
                }
            }
            self.ctx.request_repaint();
        }
    }
}
