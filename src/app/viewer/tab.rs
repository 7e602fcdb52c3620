//! A subject that is open in the pane: being loaded, shown, or failed.

use std::time::Instant;

use eframe::egui::{Context, Ui};

use super::cell_editor::CellEditor;
use super::data::{Decoded, TensorData};
use super::derived::FEW_ELEMENTS;
use super::history::HistoryView;
use super::options::{PreferredModes, ViewOptions};
use super::subject::TensorSubject;
use super::toolbar::Toolbar;
use crate::app::task::{Task, guarded};
use crate::app::timings::Timings;
use crate::app::widgets::{self, Tone};
use tensorscope_core::tensor::Tensor;

enum LoadState {
    /// Nothing is read until the pane is first drawn.
    Waiting,
    Loading(Task<Decoded>),
    Failed(String),
    Ready(Box<Ready>),
}

pub struct Ready {
    pub data: TensorData,
    pub options: ViewOptions,
    pub toolbar: Toolbar,
    pub editor: CellEditor,
}

pub struct TensorTab {
    pub id: u64,
    pub subject: TensorSubject,
    pub is_pinned: bool,
    pub history: Option<HistoryView>,
    /// The set of options of the tab that this one replaces, if that showed an earlier result of the same value.
    inherited: Option<ViewOptions>,
    state: LoadState,
    /// When loading began, until the statistics have been shown.
    waiting_since: Option<Instant>,
}

impl TensorTab {
    pub fn new(id: u64, subject: TensorSubject, replaced: &[TensorTab]) -> TensorTab {
        let is_earlier_result = |tab: &&TensorTab| tab.subject.title == subject.title && tab.subject.is_like(&subject);
        let inherited = replaced.iter().find(is_earlier_result).and_then(|tab| Some(tab.ready()?.options.clone()));
        let history = subject.history.clone().map(|history| HistoryView::new(history, subject.quantization.clone()));
        TensorTab { id, subject, is_pinned: false, history, inherited, state: LoadState::Waiting, waiting_since: None }
    }

    /// Shows another tensor of the same value, in the same way if it has the same shape.
    pub fn replace_tensor(&mut self, tensor: Tensor) {
        let is_alike = tensor.shape() == self.subject.constant.shape();
        let options = self.ready().map(|ready| ready.options.clone()).or(self.inherited.take());
        self.inherited = if is_alike { options } else { None };
        self.subject.constant = tensor.into();
        self.state = LoadState::Waiting;
    }

    pub fn load(&mut self, ctx: &Context, preferred: PreferredModes) {
        if matches!(self.state, LoadState::Waiting) {
            self.waiting_since = Some(Instant::now());
        }
        let loaded = match &self.state {
            LoadState::Waiting if self.subject.constant.element_count() <= FEW_ELEMENTS => {
                guarded(|| Decoded::of(&self.subject))
            }
            LoadState::Waiting => {
                let subject = self.subject.clone();
                self.state = LoadState::Loading(Task::spawn(ctx, move |_| Decoded::of(&subject)));
                return;
            }
            LoadState::Loading(task) if let Some(loaded) = task.poll() => loaded,
            _ => return,
        };
        self.state = match loaded {
            Ok(loaded) => {
                let data = TensorData::new(loaded, self.subject.quantization.clone());
                let options = self.inherited.take().unwrap_or_else(|| data.first_options(preferred));
                LoadState::Ready(Box::new(Ready {
                    data,
                    options,
                    toolbar: Toolbar::default(),
                    editor: CellEditor::default(),
                }))
            }
            Err(error) => LoadState::Failed(format!("{error:#}")),
        };
    }

    /// Tells `--timings`, once, how long the statistics took to arrive.
    pub fn note_statistics(&mut self, ctx: &Context) {
        let have_arrived = self.ready().is_some_and(|ready| ready.data.shown(&ready.options).statistics.is_some());
        if have_arrived && let Some(start) = self.waiting_since.take() {
            Timings::note(ctx, "statistics_shown", start.elapsed());
        }
    }

    pub fn ready(&self) -> Option<&Ready> {
        if let LoadState::Ready(ready) = &self.state { Some(ready) } else { None }
    }

    pub fn ready_mut(&mut self) -> Option<&mut Ready> {
        if let LoadState::Ready(ready) = &mut self.state { Some(ready) } else { None }
    }

    /// What stands in for a tensor that is not ready.
    pub fn show_absence(&self, ui: &mut Ui) {
        match &self.state {
            LoadState::Loading(task) => widgets::progress(ui, task.job(), "Reading the tensor"),
            LoadState::Failed(message) => {
                widgets::callout(ui, Tone::Warning, &format!("There are no values to show: {message}"))
            }
            LoadState::Waiting | LoadState::Ready(_) => {}
        }
    }
}
