//! Finds out what dropped tensors are to the model in front: its feeds, samples to compare on, or a recording.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};

use anyhow::Result;
use tensorscope_core::job::Job;
use tensorscope_engine::compare::{Purpose, Side};
use tensorscope_engine::{ModelSource, load};
use tensorscope_formats::recording;

use super::Window;
use crate::app::debugger::is_feed_file;
use crate::app::settings::Pane;
use crate::app::tab_source::{TabId, TabSource};
use crate::app::task::Task;

/// Files and folders that wait for the models that were dropped with them.
#[derive(Default)]
pub struct DroppedData {
    pub waiting: VecDeque<PathBuf>,
    reading: Option<(PathBuf, Task<Addressee>)>,
}

/// Whether the file may hold named tensors.
pub fn is_archive(path: &Path) -> bool {
    path.extension().is_some_and(|ending| ending == "npz" || ending == "safetensors")
}

/// The model that data is meant for, and what it is to that model. It has no purpose if it is no recording.
struct Addressee {
    tab: TabId,
    purpose: Option<Purpose>,
}

/// A comparison takes its feeds from the `source`, so feeds that suit it go there, whichever model is in `front`.
fn addressee(path: &Path, source: &(TabId, Side), front: &(TabId, Side), job: &Job) -> Result<Addressee> {
    if !recording::is_at(path) {
        return Ok(Addressee { tab: front.0, purpose: None });
    }
    let recording = load(ModelSource::Recording(path), job)?;
    let feeds_source = matches!(Purpose::of(&recording, &source.1), Purpose::Feeds);
    let (tab, side) = if feeds_source { source } else { front };
    Ok(Addressee { tab: *tab, purpose: Some(Purpose::of(&recording, side)) })
}

impl Window {
    pub(super) fn poll_data(&mut self) {
        if let Some(answer) = self.data.reading.as_ref().and_then(|(_, task)| task.poll())
            && let Some((path, _)) = self.data.reading.take()
        {
            match answer {
                Ok(Addressee { tab, purpose }) => self.take_data(path, tab, purpose),
                Err(error) => self.notices.fail(format!("Cannot open {}", TabSource::file(&path).name()), &error),
            }
        }
        let tabs = &self.workspace.tabs;
        if self.data.reading.is_some() || !tabs.loading.is_empty() {
            return;
        }
        let Some(path) = self.data.waiting.pop_front() else { return };
        self.ctx.request_repaint();
        let shown = tabs.shown_pair().map_or(Vec::from_iter(tabs.active_id()), Vec::from);
        let models: Vec<TabId> = shown.into_iter().filter(|id| !tabs.documents[id].is_recording()).collect();
        if models.len() == 2 && path.is_dir() {
            self.workspace.comparison.use_samples(path);
            return self.workspace.show_pane(Pane::Compare);
        }
        let Some(&tab) = models.iter().find(|&&id| Some(id) == tabs.active_id()).or(models.first()) else {
            self.open(TabSource::file(&path));
            return;
        };
        if is_feed_file(&path) && !is_archive(&path) {
            self.workspace.tabs.activate(tab);
            return self.feed(path);
        }
        let [source, front] = [models[0], tab].map(|tab| {
            let document = &tabs.documents[&tab];
            (tab, Side { model: document.model.clone(), entry: document.debugger.setup().entry })
        });
        let read = path.clone();
        self.data.reading = Some((path, Task::spawn(&self.ctx, move |job| addressee(&read, &source, &front, job))));
    }

    fn take_data(&mut self, path: PathBuf, model: TabId, purpose: Option<Purpose>) {
        self.workspace.tabs.activate(model);
        let is_npz = path.extension().is_some_and(|ending| ending == "npz");
        if is_npz && matches!(purpose, None | Some(Purpose::Feeds)) {
            return self.feed(path);
        }
        let recording = self.open(TabSource::file(&path));
        let pair = match purpose {
            Some(Purpose::Source) => [recording, model],
            Some(Purpose::Dump) => [model, recording],
            Some(Purpose::Feeds) | None => return,
        };
        self.set_pair(Some(pair));
        self.workspace.comparison.request();
    }
}
