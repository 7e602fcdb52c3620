//! The Tensor pane, and the small previews that other panes embed.
//!
//! A `TensorSubject` is what to show. Loaded, it becomes `TensorData`, which keeps what is derived from the values;
//! `ViewOptions` hold the user's choices. Each mode draws from a `ShownTensor`, and reads only what is in view.

mod cell_editor;
mod colours;
mod data;
mod derived;
mod export;
mod header;
mod history;
mod layout;
mod line;
mod mosaic;
mod options;
mod picture;
mod plots;
mod preview;
mod readout;
mod shown;
mod string_detail;
mod strings;
mod subject;
mod summary;
mod tab;
mod table;
#[cfg(test)]
mod tests;
mod toolbar;
mod top;

use std::sync::Arc;

use eframe::egui::{Label, Rect, RichText, Sense, Ui, UiBuilder};
use export::Export;
pub use history::History;
use layout::{LINE, area, row, row_from_right, take_bottom, take_left, take_right, take_top};
use options::{Mode, PreferredModes, ViewOptions};
pub use preview::preview;
pub use subject::{Note, Owner, TensorSubject};
use summary::StatisticsPanel;
use tab::TensorTab;
pub use top::{LARGEST_LABEL_FILE, find_labels, parse_labels};

use super::theme::{self, ROW_HEIGHT, palette, space};
use super::widgets;
use crate::layout::elide;
use tensorscope_core::tensor::stats::Statistics;
use tensorscope_core::tensor::{Constant, Tensor};

/// The least width at which a tensor is shown beside another.
const NARROWEST_COLUMN: f32 = 270.0;

/// What the pane asks the window to do.
pub enum TensorEvent {
    Change { owner: Owner, position: usize, element: Tensor },
    ChooseLabels,
}

#[derive(Default)]
pub struct TensorPane {
    tabs: Vec<TensorTab>,
    active: usize,
    tabs_opened: u64,
    preferred_modes: PreferredModes,
    shows_one: bool,
    hides_summary: bool,
    summary: StatisticsPanel,
    export: Export,
    events: Vec<TensorEvent>,
}

impl TensorPane {
    /// Shows `subject` in place of all that is not pinned.
    pub fn open(&mut self, subject: TensorSubject) {
        if let Some(index) = self.tabs.iter().position(|tab| tab.subject.is(&subject)) {
            let id = self.tabs[index].id;
            self.tabs.retain(|tab| tab.is_pinned || tab.id == id);
            self.active = self.tabs.iter().position(|tab| tab.id == id).unwrap_or(0);
            return;
        }
        let replaced = self.take_unpinned();
        self.push(subject, &replaced);
    }

    /// Shows a value of both models, and their difference if they have one.
    pub fn open_pair(&mut self, source: TensorSubject, converted: TensorSubject) {
        let difference = source.ensure_comparable(&converted).ok().map(|()| {
            let mut difference = TensorSubject::difference(&converted, &source);
            difference.title = "Converted − Source".to_owned();
            difference
        });
        let replaced = self.take_unpinned();
        for subject in [source, converted].into_iter().chain(difference) {
            self.push(subject, &replaced);
        }
    }

    /// Shows `subject` beside what its value was `before`, and their difference if they have one.
    pub fn open_changed(&mut self, subject: TensorSubject, before: Constant) {
        let title = format!("Before: {}", subject.title);
        let before = subject.with_values(title, before);
        let difference = subject.ensure_comparable(&before).ok().map(|()| {
            let mut difference = TensorSubject::difference(&subject, &before);
            difference.title = "Now − Before".to_owned();
            difference
        });
        let replaced = self.take_unpinned();
        let first = self.tabs.len();
        for subject in [subject, before].into_iter().chain(difference) {
            self.push(subject, &replaced);
        }
        self.active = first;
    }

    /// What the user has asked for since the last call.
    pub fn take_events(&mut self) -> Vec<TensorEvent> {
        std::mem::take(&mut self.events)
    }

    /// Forgets all that is not pinned, and so lets go of its model.
    pub fn clear(&mut self) {
        self.take_unpinned();
        // Ids are used again, so that the state that egui keeps under them does not pile up.
        self.tabs_opened = self.tabs.iter().map(|tab| tab.id).max().unwrap_or(0);
    }

    /// The title of the tensor that the controls belong to.
    #[cfg(test)]
    pub fn title(&self) -> Option<&str> {
        self.tabs.get(self.active).map(|tab| tab.subject.title.as_str())
    }

    #[cfg(test)]
    pub fn titles(&self) -> Vec<&str> {
        self.tabs.iter().map(|tab| tab.subject.title.as_str()).collect()
    }

    fn take_unpinned(&mut self) -> Vec<TensorTab> {
        self.active = 0;
        self.tabs.extract_if(.., |tab| !tab.is_pinned).collect()
    }

    fn push(&mut self, subject: TensorSubject, replaced: &[TensorTab]) {
        self.tabs_opened += 1;
        self.active = self.tabs.len();
        self.tabs.push(TensorTab::new(self.tabs_opened, subject, replaced));
        self.export.forget_outcome();
    }

    /// Fills what is left of `ui`.
    pub fn show(&mut self, ui: &mut Ui) {
        self.export.update(ui);
        if self.tabs.is_empty() {
            return widgets::empty_state(ui, "No tensor is open", "Click a constant's preview, or a result of a run.");
        }
        let (_, mut rect) = ui.allocate_space(ui.available_size());
        self.tabs[self.active].load(ui, self.preferred_modes);
        let header = take_top(&mut rect, ROW_HEIGHT);
        self.show_header(ui, header);
        take_top(&mut rect, space::M);

        self.show_history(ui, &mut rect);
        self.show_toolbar(ui, &mut rect);
        self.show_summary(ui, &mut rect);
        self.show_footer(ui, &mut rect);
        self.show_columns(ui, rect);
    }

    fn show_history(&mut self, ui: &mut Ui, rect: &mut Rect) {
        let tab = &mut self.tabs[self.active];
        let Some(history) = &mut tab.history else { return };
        let side = take_left(rect, history::WIDTH.max(rect.width() / 4.0));
        ui.painter().vline(take_left(rect, space::XL).center().x, rect.y_range(), (1.0, palette(ui).border));
        if let Some(tensor) = history.show(ui, side) {
            tab.replace_tensor(tensor);
            tab.load(ui, self.preferred_modes);
        }
    }

    fn show_toolbar(&mut self, ui: &mut Ui, rect: &mut Rect) {
        let tab = &mut self.tabs[self.active];
        let id = tab.id;
        let has_axes = tab.subject.constant.element_count() > 1;
        let Some(ready) = tab.ready_mut() else { return };
        if has_axes {
            let mut bar = row(ui, &format!("toolbar {id}"), take_top(rect, ROW_HEIGHT));
            ready.toolbar.show(&mut bar, &mut ready.data, &mut ready.options);
            take_top(rect, space::M);
        }
        if std::mem::take(&mut ready.toolbar.wants_labels) {
            self.events.push(TensorEvent::ChooseLabels);
        }
        ready.data.update(ui, &ready.options);
        tab.note_statistics(ui);
    }

    /// An error, how an export went, or else the element under the cursor, and the way to change that.
    fn show_footer(&mut self, ui: &mut Ui, rect: &mut Rect) {
        let tab = &mut self.tabs[self.active];
        let owner = if tab.subject.constant.dtype().is_handle() { None } else { tab.subject.owner.clone() };
        let Some(ready) = tab.ready_mut() else { return };
        let has_readout = ready.options.mode != Mode::Strings;
        if !has_readout && owner.is_none() && ready.toolbar.error.is_none() && !self.export.has_status() {
            return;
        }
        let mut line = take_bottom(rect, ROW_HEIGHT + space::S);
        if let Some(owner) = owner
            && !ready.options.shape.contains(&0)
        {
            let mut right = row_from_right(ui, "editor", line);
            if let Some(entered) = ready.editor.show(&mut right, &ready.data.shown(&ready.options), &ready.options) {
                ready.toolbar.error = entered.as_ref().err().map(|error| format!("Not changed: {error:#}"));
                if let Ok((position, element)) = entered {
                    self.events.push(TensorEvent::Change { owner, position, element });
                }
            }
            line.max.x = (right.min_rect().left() - space::M).max(line.left());
        }
        let footer = &mut row(ui, "footer", line);
        if let Some(error) = &ready.toolbar.error {
            footer.add(Label::new(RichText::new(error).color(palette(ui).error)).truncate());
        } else if self.export.has_status() {
            self.export.show_status(footer);
        } else if has_readout {
            ready.data.show_readout(footer, &ready.options);
        }
    }

    fn show_summary(&mut self, ui: &mut Ui, rect: &mut Rect) {
        let columns = if self.shows_one { 1 } else { self.tabs.len().min(3) };
        let spare = rect.width() - space::XL - (columns as f32 * (NARROWEST_COLUMN + space::L)).max(560.0);
        let Some(ready) = self.tabs[self.active].ready_mut() else { return };
        if self.hides_summary || !ready.data.has_summary() || rect.width() < summary::NARROW + NARROWEST_COLUMN {
            return;
        }
        let side = take_right(rect, if spare >= summary::WIDE { summary::WIDE } else { summary::NARROW });
        ui.painter().vline(take_right(rect, space::XL).center().x, rect.y_range(), (1.0, palette(ui).border));
        ready.data.show_summary(&mut area(ui, "summary", side), &mut self.summary, &mut ready.options);
    }

    /// The active tensor and as many others as fit. Those of its shape follow its set of options.
    fn show_columns(&mut self, ui: &mut Ui, mut rect: Rect) {
        let fitting =
            if self.shows_one { 1 } else { ((rect.width() + space::L) / (NARROWEST_COLUMN + space::L)) as usize };
        let count = fitting.clamp(1, self.tabs.len());
        let first = (self.active + 1).saturating_sub(count);
        let width = (rect.width() - (count - 1) as f32 * space::L) / count as f32;
        let leader = self.tabs[self.active].subject.clone();
        let mut shared: Option<ViewOptions> = self.tabs[self.active].ready().map(|ready| ready.options.clone());
        let reveals = shared.as_mut().is_some_and(|options| std::mem::take(&mut options.reveal));
        let before = shared.clone();
        let active = self.active;
        let mut alike = Vec::new();
        for tab in &self.tabs[first..first + count] {
            alike.extend(statistics_on_common_scale(tab, &leader, before.as_ref()));
        }

        for (index, tab) in self.tabs.iter_mut().enumerate().skip(first).take(count) {
            let mut column = take_left(&mut rect, width);
            take_left(&mut rect, space::L);
            let ui = &mut ui.new_child(UiBuilder::new().id(ui.id().with(tab.id)).max_rect(column));
            if count > 1 && show_caption(ui, take_top(&mut column, LINE), &tab.subject, index == active) {
                self.active = index;
                ui.request_repaint();
            }
            let alike =
                if statistics_on_common_scale(tab, &leader, before.as_ref()).is_some() { &alike[..] } else { &[] };
            tab.load(ui, self.preferred_modes);
            let ui = &mut area(ui, "values", column);
            let follows = tab.subject.is_like(&leader);
            let Some(ready) = tab.ready_mut() else {
                tab.show_absence(ui);
                continue;
            };
            let (options, reveals, leads) = match &mut shared {
                Some(shared) if follows => (shared, reveals, index == active),
                _ => {
                    let reveals = std::mem::take(&mut ready.options.reveal);
                    (&mut ready.options, reveals, true)
                }
            };
            ready.data.update(ui, options);
            ready.data.show(ui, options, alike, reveals, leads);
        }

        let Some(shared) = shared else { return };
        if Some(&shared) != before.as_ref() {
            self.export.forget_outcome();
            ui.request_repaint();
        }
        let followers = self.tabs.iter_mut().filter(|tab| tab.subject.is_like(&leader));
        for ready in followers.filter_map(TensorTab::ready_mut) {
            ready.options.clone_from(&shared);
        }
    }
}

/// The statistics of `tab`, if its colours can mean the same as those of `leader`.
fn statistics_on_common_scale(
    tab: &TensorTab,
    leader: &TensorSubject,
    options: Option<&ViewOptions>,
) -> Option<Arc<Statistics>> {
    if tab.subject.is_difference || !tab.subject.is_like(leader) {
        return None;
    }
    tab.ready()?.data.real_statistics(options?)
}

/// Says whether the caption was clicked.
fn show_caption(ui: &mut Ui, rect: Rect, subject: &TensorSubject, is_active: bool) -> bool {
    let color = if is_active { palette(ui).accent } else { palette(ui).muted };
    let title = elide(&subject.title, (rect.width() / 7.0) as usize);
    let label = Label::new(RichText::new(title).font(theme::semibold(theme::SMALL_SIZE)).color(color));
    row(ui, "caption", rect).add(label.truncate().sense(Sense::click())).clicked()
}
