//! Saving what the pane shows, in the background.

use eframe::egui::{Context, Label, RichText, Ui};

use crate::app::file_dialog::FileDialog;
use crate::app::task::{Task, is_cancellation};
use crate::app::theme::palette;
use crate::app::widgets;
use tensorscope_core::tensor::View;
use tensorscope_core::tensor::export::{self, FileKind};

use super::subject::TensorSubject;

/// More values than this belong in a file, and copying them would stall the frame.
pub const MOST_COPIED: usize = 20_000;

#[derive(Default)]
pub struct Export {
    dialog: Option<FileDialog>,
    request: Option<(TensorSubject, View, FileKind)>,
    task: Option<Task<String>>,
    outcome: Option<Result<String, String>>,
}

impl Export {
    /// Asks where to save `view`, which is a part or a form of `subject`.
    pub fn begin(&mut self, ctx: &Context, subject: &TensorSubject, view: View, kind: FileKind) {
        let stem: String =
            subject.title.replace(|letter: char| !letter.is_alphanumeric(), "_").chars().take(60).collect();
        self.dialog = Some(FileDialog::save(ctx, "Export the tensor", &format!("{stem}.{}", kind.extension())));
        self.request = Some((subject.clone(), view, kind));
        self.outcome = None;
    }

    pub fn forget_outcome(&mut self) {
        self.outcome = None;
    }

    pub fn update(&mut self, ctx: &Context) {
        if let Some(path) = FileDialog::take_chosen(&mut self.dialog, ctx)
            && let Some((subject, view, kind)) = self.request.take()
        {
            self.task = Some(Task::spawn(ctx, move |job| {
                // An ending that the user typed wins over the menu's choice.
                let kind = FileKind::of(&path).unwrap_or(kind);
                let tensor = view.to_tensor()?;
                export::write_atomically(&path, |out| {
                    export::write(out, kind, &[(&subject.title, &tensor)])?;
                    subject.ensure_unchanged()?;
                    Ok(job.check()?)
                })?;
                Ok(format!("Saved {}", path.display()))
            }));
        }
        if self.dialog.is_none() {
            self.request = None;
        }
        match Task::take_finished(&mut self.task) {
            Some(Err(error)) if is_cancellation(&error) => {}
            Some(result) => self.outcome = Some(result.map_err(|error| format!("{error:#}"))),
            None => {}
        }
    }

    pub fn has_status(&self) -> bool {
        self.task.is_some() || self.outcome.is_some()
    }

    pub fn show_status(&self, ui: &mut Ui) {
        let (text, color) = match (&self.task, &self.outcome) {
            (Some(task), _) => return widgets::progress(ui, task.job(), "Saving"),
            (None, Some(Ok(message))) => (message, palette(ui).success),
            (None, Some(Err(message))) => (message, palette(ui).error),
            (None, None) => return,
        };
        ui.add(Label::new(RichText::new(text).color(color)).truncate());
    }
}
