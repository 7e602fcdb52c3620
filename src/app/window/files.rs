//! Asks the user for a path, and then reads or writes it.

use std::path::{Path, PathBuf};

use eframe::egui::Theme;

use super::Window;
use crate::app::action::{Action, Export, FilePurpose};
use crate::app::debugger::SetupEdit;
use crate::app::file_dialog::FileDialog;
use crate::app::labels::LabelFile;
use crate::app::saving;
use crate::app::settings::Pane;
use crate::app::tab_source::TabId;
use crate::app::task::Task;
use crate::app::widgets::Tone;

pub struct OpenDialog {
    dialog: FileDialog,
    purpose: FilePurpose,
    /// The tab that was in front when it opened. The desktop's dialog lets the user go to another.
    tab: Option<TabId>,
}

pub struct Exporting {
    what: &'static str,
    pub task: Task<PathBuf>,
}

impl Window {
    pub(super) fn choose_file(&mut self, purpose: FilePurpose) {
        let ctx = &self.ctx;
        let dialog = match &purpose {
            FilePurpose::OpenModel => FileDialog::open(ctx, "Open a model"),
            FilePurpose::Feed(_) => FileDialog::open(ctx, "Choose a feed"),
            FilePurpose::NamedFeeds => FileDialog::open(ctx, "Read feeds"),
            FilePurpose::Labels => FileDialog::open(ctx, "Open labels"),
            FilePurpose::Samples => FileDialog::open_folder(ctx, "Take samples from a folder"),
            FilePurpose::Export(export) => FileDialog::save(ctx, &format!("Export {}", export.what), &export.file_name),
        };
        self.show_dialog(dialog, purpose);
    }

    pub(super) fn show_dialog(&mut self, dialog: FileDialog, purpose: FilePurpose) {
        self.dialog = Some(OpenDialog { dialog, purpose, tab: self.workspace.tabs.active_id() });
    }

    pub(super) fn poll_dialog(&mut self) {
        let Some(answer) = self.dialog.as_mut().and_then(|open| open.dialog.show(&self.ctx)) else { return };
        let (Some(OpenDialog { purpose, tab, .. }), Some(path)) = (self.dialog.take(), answer) else { return };
        if let Some(tab) = tab {
            self.workspace.tabs.activate(tab);
        }
        // A feed's path is remembered, and the next start may be in another folder.
        let path = std::path::absolute(&path).unwrap_or(path);
        match purpose {
            FilePurpose::OpenModel => self.open_paths(&[path]),
            FilePurpose::Export(export) => self.start_export(export, path),
            FilePurpose::Feed(value) => self.apply(Action::Edit(SetupEdit::FeedFile(value, path))),
            FilePurpose::NamedFeeds => self.apply(Action::Edit(SetupEdit::ReadFeeds(path))),
            FilePurpose::Labels => self.set_labels(&path),
            FilePurpose::Samples => self.workspace.comparison.use_samples(path),
        }
        self.session_has_changed = true;
        self.ctx.request_repaint();
    }

    pub(super) fn export_graph(&mut self) {
        let Some(document) = self.workspace.tabs.active() else { return };
        let write = document.view.export(self.ctx.theme() == Theme::Dark);
        let file_name = document.file_name_with("svg");
        let export = Export { what: "the graph", file_name, write: Box::new(move |path, _| write(path)) };
        self.choose_file(FilePurpose::Export(export));
    }

    pub(super) fn save_selection(&mut self) {
        let Some(document) = self.workspace.tabs.active() else { return };
        match saving::export_nodes(document, &document.view.selection().nodes) {
            Ok(export) => self.choose_file(FilePurpose::Export(export)),
            Err(error) => self.notices.fail("Cannot export the selection".to_owned(), &error),
        }
    }

    fn start_export(&mut self, Export { what, write, .. }: Export, path: PathBuf) {
        if let Some(Exporting { what: earlier, .. }) = &self.exporting {
            let detail = format!("The export of {earlier} has not ended yet.");
            return self.notices.push(Tone::Error, format!("Cannot export {what}"), &detail);
        }
        let sources = self.workspace.tabs.sources();
        let mut files = sources.values().filter_map(|source| source.path()?.canonicalize().ok());
        if path.canonicalize().is_ok_and(|target| files.any(|file| file == target)) {
            let detail = format!("{} is an open model. Choose another name.", path.display());
            return self.notices.push(Tone::Error, format!("Cannot export {what}"), &detail);
        }
        let task = Task::spawn(&self.ctx, move |job| {
            job.begin_stage("Exporting");
            write(&path, job).map(|()| path)
        });
        self.exporting = Some(Exporting { what, task });
    }

    pub(super) fn poll_export(&mut self) {
        let Some(Exporting { what, task }) = &self.exporting else { return };
        match task.poll() {
            Some(Ok(path)) => {
                self.notices.withdraw(&format!("Cannot export {what}"));
                self.notices.push(Tone::Success, format!("Exported {what}"), &path.to_string_lossy());
            }
            Some(Err(error)) => self.notices.fail(format!("Cannot export {what}"), &error),
            None => return,
        }
        self.exporting = None;
        self.ctx.request_repaint();
    }

    /// Whether a dropped file names the classes of the model in front. A `.txt` file may also be a model.
    pub(super) fn holds_labels(&self, path: &Path) -> bool {
        let Some(document) = self.workspace.tabs.active() else { return false };
        if path.extension().is_none_or(|ending| ending != "txt") {
            return false;
        }
        let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        let fetches = document.debugger.setup().fetches.iter().copied();
        name.contains("label") || LabelFile::read(path).is_ok_and(|file| file.check(&document.model, fetches).is_ok())
    }

    pub(super) fn set_labels(&mut self, path: &Path) {
        let Some(document) = self.workspace.tabs.active_mut() else { return };
        let file = match LabelFile::read(path) {
            Ok(file) => file,
            Err(error) => return self.notices.fail("Cannot read the labels".to_owned(), &error),
        };
        // A size that the file leaves open may still turn out to fit, so the labels are kept either way.
        match file.check(&document.model, document.debugger.setup().fetches.iter().copied()) {
            Ok(()) => self.notices.push(Tone::Success, "The classes have their names".to_owned(), ""),
            Err(error) => self.notices.fail("The labels do not fit".to_owned(), &error),
        }
        document.labels = Some(file);
        self.session_has_changed = true;
        if self.workspace.shows(Pane::Tensor) {
            self.tensors.clear();
            self.show_tensor_again();
        }
    }
}
