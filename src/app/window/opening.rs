//! The ways in which models come into the window: drops, pastes, paths, samples and files that were rewritten.

use std::path::{Path, PathBuf};

use anyhow::Result;
use eframe::egui::{Event, Id};

use super::{Window, data};
use crate::app::command::Focus;
use crate::app::comparison::Comparison;
use crate::app::debugger::is_feed_file;
use crate::app::document::Document;
use crate::app::settings::Pane;
use crate::app::tab_source::{TabId, TabSource, is_faulty};
use crate::app::tabs::Loading;
use crate::app::task::{discard, discard_any, is_cancellation};
use crate::app::watch::Change;
use crate::app::widgets::Tone;
use tensorscope_formats as formats;
use tensorscope_formats::samples::{self, Sample};

const MODEL_ENDINGS: [&str; 10] =
    ["pb", "pbtxt", "meta", "mlir", "mlirbc", "tflite", "lite", "litertlm", "task", "onnx"];
const MOST_FROM_FOLDER: usize = 12;

impl Window {
    /// Opens `source` in a new tab, or brings the one that has it to the front.
    pub(super) fn open(&mut self, source: TabSource) -> TabId {
        self.notices.withdraw_errors();
        self.session_has_changed = true;
        let id = self.workspace.tabs.find(&source).unwrap_or_else(|| self.load(source));
        self.workspace.tabs.activate(id);
        id
    }

    fn load(&mut self, source: TabSource) -> TabId {
        let work = self.workspace.settings.session.work_on(&source);
        self.workspace.tabs.load(&self.ctx, source, self.workspace.settings.graph, work)
    }

    /// Exactly two models open side by side. A picture, an array or labels go to the model in front.
    pub fn open_paths(&mut self, paths: &[PathBuf]) {
        let mut files = Vec::new();
        for path in paths {
            // The paths of feeds are remembered, and the next start may be in another folder.
            let path = &std::path::absolute(path).unwrap_or_else(|_| path.clone());
            if self.holds_labels(path) {
                self.set_labels(path);
                continue;
            }
            let models = models_at(path);
            let is_folder_of_data = path.is_dir() && !models.iter().any(|model| is_model(model));
            if data::is_archive(path) || is_feed_file(path) || is_folder_of_data {
                self.data.waiting.push_back(path.clone());
                self.ctx.request_repaint();
                continue;
            }
            if models.len() > MOST_FROM_FOLDER {
                let detail = format!("{} holds {} models.", path.display(), models.len());
                self.notices.push(Tone::Warning, format!("Opening the first {MOST_FROM_FOLDER} models"), &detail);
            }
            files.extend(models.into_iter().take(MOST_FROM_FOLDER).map(|file| TabSource::file(&file)));
        }
        match <[TabSource; 2]>::try_from(files) {
            Ok([source, converted]) => self.open_pair(source, converted),
            Err(files) => {
                for source in files {
                    self.open(source);
                }
            }
        }
    }

    pub(super) fn feed(&mut self, path: PathBuf) {
        if let Some(document) = self.workspace.tabs.active_mut() {
            document.debugger.feed_file(&self.ctx, path);
            self.workspace.show_pane(Pane::Run);
            self.session_has_changed = true;
        }
    }

    /// A sample that is there to be debugged opens beside its source, and is compared at once.
    pub fn open_sample(&mut self, sample: &'static Sample) {
        if is_faulty(sample)
            && let Some(source) = sample.source.and_then(samples::find)
        {
            self.open_pair(TabSource::Sample(source), TabSource::Sample(sample));
            self.workspace.comparison.request_on_several_samples();
        } else {
            self.open(TabSource::Sample(sample));
        }
    }

    fn open_pair(&mut self, source: TabSource, converted: TabSource) {
        let is_same_file = source.is_same(&converted);
        let first = self.open(source);
        let second = if is_same_file { self.load(converted) } else { self.open(converted) };
        self.set_pair(Some([first, second]));
    }

    /// With one tab it opens the same file again, as for two chunks of one pass dump.
    pub(super) fn pair_with_previous(&mut self) {
        let (Some(id), Some(document)) = (self.workspace.tabs.active_id(), self.workspace.tabs.active()) else {
            return;
        };
        let source = document.source.clone();
        let other = self.workspace.tabs.previous().unwrap_or_else(|| self.load(source));
        self.set_pair(Some([id.min(other), id.max(other)]));
    }

    pub(super) fn close(&mut self, id: TabId) {
        // Its work is kept for when the file is opened again.
        self.save_session();
        self.notices.withdraw_errors();
        if self.workspace.tabs.is_paired(id) {
            self.set_pair(None);
        }
        self.workspace.tabs.close(&self.ctx, id);
        self.forget_panes_of(id);
    }

    /// A tensor or a table keeps its whole file in memory, so the panes must let go when that tab does.
    fn forget_panes_of(&mut self, id: TabId) {
        discard_any(&self.ctx, self.panes.remove(&id));
        if self.tensor_owners.contains(&id) {
            self.tensors.clear();
            self.tensor_owners.clear();
        }
    }

    pub(super) fn set_pair(&mut self, pair: Option<[TabId; 2]>) {
        self.workspace.tabs.pair = pair;
        self.workspace.comparison.renew(&self.ctx);
        self.workspace.comparison = Comparison::default();
        if pair.is_some() {
            self.workspace.show_pane(Pane::Compare);
        }
    }

    /// Takes this frame's dropped files and pasted text.
    pub(super) fn receive(&mut self, focus: Focus) {
        let mut dropped: Vec<PathBuf> =
            self.ctx.input(|input| input.raw.dropped_files.iter().map(|file| file.path().to_owned()).collect());
        // A drop has no order that the user chose, and conversions end in tflite.
        dropped.sort_by_key(|path| path.extension().is_some_and(|ending| ending == "tflite"));
        self.open_paths(&dropped);
        if focus != Focus::TextField
            && let Some(text) = self.ctx.input(|input| input.events.iter().find_map(pasted_text))
        {
            let path = Path::new(text.trim().trim_start_matches("file://"));
            if path.is_absolute() && path.exists() {
                self.open_paths(&[path.to_owned()]);
            } else {
                self.open(TabSource::Pasted(text.into()));
            }
        }
    }

    /// Collects the models that have loaded, and reloads those whose files have changed.
    pub(super) fn poll_files(&mut self) {
        let finished = self.workspace.tabs.loading.iter().filter_map(|(&id, loading)| Some((id, loading.task.poll()?)));
        for (id, result) in finished.collect::<Vec<_>>() {
            if let Some(loading) = self.workspace.tabs.loading.remove(&id) {
                self.finish_loading(id, &loading, result);
            }
        }
        let changed = self
            .workspace
            .tabs
            .documents
            .iter()
            .filter_map(|(&id, open)| Some((id, open.watch.as_ref()?.take_change()?)));
        for (id, change) in changed.collect::<Vec<_>>() {
            match change {
                Change::Rewritten => self.workspace.tabs.reload(&self.ctx, id),
                Change::Deleted => {
                    if let Some(document) = self.workspace.tabs.documents.get_mut(&id) {
                        document.is_stale = true;
                    }
                }
            }
        }
    }

    fn finish_loading(&mut self, id: TabId, loading: &Loading, mut result: Result<Document>) {
        let source = &loading.source;
        let name = source.name();
        if let Ok(document) = &mut result {
            document.view.set_id(Id::new(id));
        }
        match (result, self.workspace.tabs.documents.get_mut(&id)) {
            // A half-written file lacks the names that the feeds and the breakpoints carry over by.
            (Ok(document), Some(open)) if is_damaged(&document) && !is_damaged(open) => {
                open.is_stale = true;
                discard(&self.ctx, document);
                let detail = "It is damaged or half written. To see what is left, close its tab and open it again.";
                self.notices.push(Tone::Warning, format!("Cannot reload {name}"), detail);
            }
            (Ok(document), Some(open)) => {
                discard(&self.ctx, std::mem::replace(open, document));
                self.forget_panes_of(id);
                self.notices.withdraw(&format!("Cannot reload {name}"));
                self.notices.push(Tone::Info, format!("Reloaded {name}"), "");
                if self.workspace.tabs.is_paired(id) {
                    self.workspace.comparison.renew(&self.ctx);
                }
            }
            (Ok(document), None) => {
                if !loading.is_restored {
                    if let TabSource::File(path) = source {
                        self.workspace.settings.remember_file(path);
                    }
                    self.introduce(id, &document);
                    self.session_has_changed = true;
                }
                self.workspace.tabs.documents.insert(id, document);
            }
            (Err(error), Some(open)) => {
                open.is_stale |= !is_cancellation(&error);
                self.notices.fail(format!("Cannot reload {name}"), &error);
            }
            (Err(error), None) => {
                self.workspace.tabs.close(&self.ctx, id);
                self.notices.fail(format!("Cannot open {name}"), &error);
            }
        }
    }

    /// Shows what stands out in a file that has just loaded. The dock belongs to the tab in front.
    fn introduce(&mut self, id: TabId, document: &Document) {
        let is_in_front = self.workspace.tabs.is_latest(id);
        if is_damaged(document) && is_in_front {
            self.workspace.show_pane(Pane::Problems);
        } else if is_damaged(document) {
            let title = format!("{} is damaged", document.source.name());
            self.notices.push(Tone::Warning, title, "The Problems pane of its tab says where.");
        } else if document.is_pass_dump() && is_in_front && !self.workspace.tabs.is_paired(id) {
            self.workspace.show_pane(Pane::Passes);
        }
    }
}

fn is_damaged(document: &Document) -> bool {
    document.model.diagnostics.has_errors()
}

fn pasted_text(event: &Event) -> Option<String> {
    if let Event::Paste(text) = event { Some(text.clone()) } else { None }
}

fn is_saved_model(path: &Path) -> bool {
    path.is_dir() && formats::model_file(path).is_ok()
}

fn is_model(path: &Path) -> bool {
    path.extension().is_some_and(|ending| MODEL_ENDINGS.iter().any(|known| ending == *known)) || is_saved_model(path)
}

/// The models in a folder that is not itself a SavedModel; anything else stands for itself.
fn models_at(path: &Path) -> Vec<PathBuf> {
    let mut models = Vec::new();
    if !is_saved_model(path)
        && let Ok(entries) = path.read_dir()
    {
        models.extend(entries.flatten().map(|entry| entry.path()).filter(|entry| is_model(entry)));
        models.sort();
    }
    if models.is_empty() { vec![path.to_owned()] } else { models }
}
