//! The ways in which models come into the window: drops, pastes, paths, samples and files that were rewritten.

use std::path::{Path, PathBuf};

use anyhow::Result;
use eframe::egui::{Event, Id};

use super::command::{Focus, Pane};
use super::comparison::Comparison;
use super::document::{Document, Origin, TabId};
use super::run::is_feed_file;
use super::task::{discard, is_cancellation};
use super::watch::Change;
use super::widgets::Tone;
use super::window::Window;
use tensorscope_formats as formats;
use tensorscope_formats::samples::{self, Sample};

const MODEL_ENDINGS: [&str; 6] = ["pb", "pbtxt", "mlir", "tflite", "lite", "meta"];
const MOST_FROM_FOLDER: usize = 12;

impl Window {
    /// Opens `origin` in a new tab, or brings the one that has it to the front.
    pub fn open(&mut self, origin: Origin) -> TabId {
        let id = self.tabs.find(&origin).unwrap_or_else(|| self.tabs.load(&self.ctx, origin, self.settings.graph));
        self.tabs.activate(id);
        id
    }

    /// Exactly two models open side by side. A picture or an array is fed to the model in front.
    pub fn open_paths(&mut self, paths: &[PathBuf]) {
        let mut files = Vec::new();
        for path in paths {
            if let Some(document) = self.tabs.active_mut().filter(|_| is_feed_file(path)) {
                document.debugger.feed_file(&self.ctx, path.clone());
                self.show_pane(Pane::Run);
                continue;
            }
            let models = models_at(path);
            if models.len() > MOST_FROM_FOLDER {
                let detail = format!("{} holds {} models.", path.display(), models.len());
                self.notices.push(Tone::Warning, format!("Opening the first {MOST_FROM_FOLDER} models"), &detail);
            }
            files.extend(models.into_iter().take(MOST_FROM_FOLDER).map(|file| Origin::file(&file)));
        }
        match <[Origin; 2]>::try_from(files) {
            Ok([source, converted]) => self.open_pair(source, converted),
            Err(files) => files.into_iter().for_each(|origin| _ = self.open(origin)),
        }
    }

    /// The sample that is there to be debugged opens beside its source, and is compared at once.
    pub fn open_sample(&mut self, sample: &'static Sample) {
        match sample.source.and_then(samples::find).filter(|_| is_faulty(sample)) {
            Some(source) => {
                self.open_pair(Origin::Sample(source), Origin::Sample(sample));
                self.comparison.request();
            }
            None => _ = self.open(Origin::Sample(sample)),
        }
    }

    fn open_pair(&mut self, source: Origin, converted: Origin) {
        let second =
            source.is_same(&converted).then(|| self.tabs.load(&self.ctx, converted.clone(), self.settings.graph));
        let pair = [self.open(source), second.unwrap_or_else(|| self.open(converted))];
        self.set_pair(Some(pair).filter(|[source, converted]| source != converted));
    }

    pub fn set_pair(&mut self, pair: Option<[TabId; 2]>) {
        self.tabs.pair = pair;
        self.comparison.renew(&self.ctx);
        self.comparison = Comparison::default();
        if pair.is_some() {
            self.show_pane(Pane::Compare);
        }
    }

    /// Takes this frame's dropped files and pasted text.
    pub fn receive(&mut self, focus: Focus) {
        let (mut dropped, pasted): (Vec<PathBuf>, Option<String>) = self.ctx.input(|input| {
            let text = |event: &Event| if let Event::Paste(text) = event { Some(text.clone()) } else { None };
            (
                input.raw.dropped_files.iter().map(|file| file.path().to_owned()).collect(),
                input.events.iter().find_map(text),
            )
        });
        // A drop has no order that the user chose, and conversions end in tflite.
        dropped.sort_by_key(|path| path.extension().is_some_and(|ending| ending == "tflite"));
        self.open_paths(&dropped);
        if let Some(text) = pasted.filter(|_| focus != Focus::TextField) {
            let path = Path::new(text.trim().trim_start_matches("file://"));
            if path.is_absolute() && path.exists() {
                self.open_paths(&[path.to_owned()]);
            } else {
                self.open(Origin::Pasted(text.into()));
            }
        }
    }

    /// Collects the models that have loaded, and reloads those whose files have changed.
    pub fn poll_files(&mut self) {
        let finished = self.tabs.loading.iter().filter_map(|(&id, loading)| Some((id, loading.task.poll()?)));
        for (id, result) in finished.collect::<Vec<_>>() {
            if let Some(loading) = self.tabs.loading.remove(&id) {
                self.finish_loading(id, &loading.origin, result);
            }
        }
        let changed =
            self.tabs.documents.iter().filter_map(|(&id, open)| Some((id, open.watch.as_ref()?.take_change()?)));
        for (id, change) in changed.collect::<Vec<_>>() {
            match (change, self.tabs.documents.get_mut(&id)) {
                (Change::Deleted, Some(document)) => document.is_stale = true,
                _ => self.tabs.reload(&self.ctx, id),
            }
        }
    }

    fn finish_loading(&mut self, id: TabId, origin: &Origin, mut result: Result<Document>) {
        let name = origin.name();
        if let Ok(document) = &mut result {
            document.view.set_id(Id::new(id));
        }
        match (result, self.tabs.documents.get_mut(&id)) {
            (Ok(mut document), Some(open)) => {
                document.debugger.inherit(&open.debugger);
                discard(&self.ctx, std::mem::replace(open, document));
                self.forget_tensors_of(id);
                self.notices.withdraw(&format!("Cannot reload {name}"));
                self.notices.push(Tone::Info, format!("Reloaded {name}"), "");
                if self.tabs.pair.is_some_and(|pair| pair.contains(&id)) {
                    self.comparison.renew(&self.ctx);
                }
            }
            (Ok(document), None) => {
                if let Origin::File(path) = origin {
                    self.settings.remember_file(path);
                    self.save_settings();
                }
                if document.model.diagnostics.has_errors() {
                    self.show_pane(Pane::Problems);
                }
                self.tabs.documents.insert(id, document);
                self.tabs.activate(id);
            }
            (Err(error), Some(open)) => {
                open.is_stale |= !is_cancellation(&error);
                self.notices.fail(format!("Cannot reload {name}"), &error);
            }
            (Err(error), None) => {
                self.tabs.close(&self.ctx, id);
                self.notices.fail(format!("Cannot open {name}"), &error);
            }
        }
    }
}

pub fn is_faulty(sample: &Sample) -> bool {
    sample.name.ends_with("faulty")
}

/// The models in a folder that is not itself a SavedModel; anything else stands for itself.
fn models_at(path: &Path) -> Vec<PathBuf> {
    let is_saved_model = |folder: &Path| folder.is_dir() && formats::model_file(folder).is_ok();
    let is_model = |entry: &PathBuf| {
        entry.extension().is_some_and(|ending| MODEL_ENDINGS.iter().any(|known| ending == *known))
            || is_saved_model(entry)
    };
    let entries = path.read_dir().into_iter().filter(|_| !is_saved_model(path)).flatten().flatten();
    let mut models: Vec<PathBuf> = entries.map(|entry| entry.path()).filter(is_model).collect();
    models.sort();
    if models.is_empty() { vec![path.to_owned()] } else { models }
}
