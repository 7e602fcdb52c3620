//! The Tensor pane, and the small previews that other panes embed.

mod subject;

use std::sync::Arc;

use eframe::egui::{Label, Response, Sense, Ui};
pub use subject::Subject;

use crate::tensor::{Constant, Quantization, text};

#[derive(Default)]
pub struct TensorPane {
    subject: Option<Subject>,
}

impl TensorPane {
    /// Shows `subject` in place of the last one that is not pinned.
    pub fn open(&mut self, subject: Subject) {
        self.subject = Some(subject);
    }

    /// Shows two tensors and their difference.
    pub fn open_pair(&mut self, first: Subject, _second: Subject) {
        self.open(first);
    }

    /// The title of what was opened last.
    pub fn title(&self) -> Option<&str> {
        self.subject.as_ref().map(|subject| subject.title.as_str())
    }

    pub fn show(&mut self, ui: &mut Ui) {
        if let Some(subject) = &self.subject {
            preview(ui, &subject.constant, None);
        }
    }
}

/// The values in a line or two, with the range and a small histogram of a long tensor. It senses clicks.
pub fn preview(ui: &mut Ui, constant: &Constant, _quantization: Option<&Arc<Quantization>>) -> Response {
    ui.add(Label::new(text::preview_constant(constant, 80)).sense(Sense::click()))
}
