//! The pane's first row: the open tensors, the modes, and pin, subtract, copy and export.

use eframe::egui::{Button, Label, Popup, Rect, RichText, ScrollArea, TextWrapMode, Ui};

use super::export::MOST_COPIED;
use super::options::{Mode, PictureCamera};
use super::{TensorPane, TensorSubject, layout};
use crate::app::theme::{palette, space};
use crate::app::widgets::{self, Icon};
use crate::layout::elide;
use tensorscope_core::tensor::export::FileKind;
use tensorscope_core::tensor::text::escape_controls;

/// The characters that a tab's title needs, and those that the type beside the tabs takes.
const SHORTEST_TITLE: usize = 14;
const TYPE_LENGTH: usize = 20;

impl TensorPane {
    pub(super) fn show_header(&mut self, ui: &mut Ui, rect: Rect) {
        let mut right = layout::row_from_right(ui, "actions", rect);
        right.spacing_mut().item_spacing.x = space::XS;
        self.show_actions(&mut right);
        right.add_space(space::M);
        self.show_modes(&mut right);
        let mut left = layout::row(ui, "tabs", rect.with_max_x((right.min_rect().left() - space::M).max(rect.left())));
        let room = (left.available_width() / 7.5) as usize;
        if self.tabs.len() > 1 && room < self.tabs.len() * (SHORTEST_TITLE + 2) {
            self.show_tab_menu(&mut left, room);
        } else {
            ScrollArea::horizontal().show(&mut left, |ui| self.show_tabs(ui, room));
        }
    }

    /// Stands in for tabs that have no room.
    fn show_tab_menu(&mut self, ui: &mut Ui, room: usize) {
        let current = elide(&self.tabs[self.active].subject.title, room.saturating_sub(4).max(SHORTEST_TITLE));
        widgets::combo_box("tensors").selected_text(current.as_str()).show_ui(ui, |ui| {
            for (index, tab) in self.tabs.iter().enumerate() {
                ui.selectable_value(&mut self.active, index, elide(&tab.subject.title, 60).as_str());
            }
        });
    }

    /// `room` is about how many characters the row holds.
    fn show_tabs(&mut self, ui: &mut Ui, room: usize) {
        let colors = palette(ui);
        let mut closed = None;
        let longest = (room.saturating_sub(TYPE_LENGTH) / self.tabs.len()).saturating_sub(2).max(SHORTEST_TITLE);
        for (index, tab) in self.tabs.iter().enumerate() {
            let title = elide(&tab.subject.title, longest);
            let whole_title = escape_controls(&tab.subject.title).replace(';', "\n");
            if self.tabs.len() == 1 {
                ui.add(Label::new(widgets::strong(title)).show_tooltip_when_elided(false)).on_hover_text(whole_title);
            } else if ui
                .add(Button::selectable(index == self.active, title.as_str()))
                .on_hover_text(whole_title)
                .clicked()
            {
                self.active = index;
            }
            if tab.is_pinned && self.tabs.len() > 1 {
                ui.add_space(-space::M);
                if widgets::icon_button(ui, Icon::Close, "Close this pinned tensor").clicked() {
                    closed = Some(index);
                }
            }
        }
        ui.label(
            RichText::new(widgets::type_text(&self.tabs[self.active].subject.constant)).monospace().color(colors.muted),
        );
        let tab = &self.tabs[self.active];
        if let Some(note) = &tab.subject.note
            && tab.history.as_ref().is_none_or(|history| note.is_stale && history.is_at_latest())
        {
            widgets::badge(ui, &note.text, if note.is_stale { colors.warning } else { colors.muted });
        }
        if let Some(index) = closed {
            self.tabs.remove(index);
            self.active -= usize::from(self.active > index || self.active == self.tabs.len());
        }
    }

    fn show_modes(&mut self, ui: &mut Ui) {
        let Some(ready) = self.tabs[self.active].ready_mut() else { return };
        let modes = ready.options.modes(ready.data.whole.dtype());
        let choices: Vec<(Mode, &str)> = modes.iter().map(|&mode| (mode, mode.label())).collect();
        if choices.len() > 1 && widgets::segmented(ui, &mut ready.options.mode, &choices) {
            ready.options.camera = PictureCamera::WHOLE;
            ready.options.reveal = true;
            self.preferred_modes.remember(&ready.options);
        }
    }

    /// From the right to the left.
    fn show_actions(&mut self, ui: &mut Ui) {
        if self.tabs[self.active].ready().is_none_or(|ready| ready.data.has_summary()) {
            self.hides_summary ^=
                widgets::icon_toggle(ui, Icon::PaneRight, "Show statistics", !self.hides_summary).clicked();
        }
        if self.tabs.len() > 1 {
            self.shows_one ^=
                widgets::icon_toggle(ui, Icon::Compare, "Show the tensors side by side", !self.shows_one).clicked();
        }
        let tab = &self.tabs[self.active];
        if let Some(ready) = tab.ready() {
            let shown = ready.data.shown(&ready.options);
            Popup::menu(&widgets::icon_button(ui, Icon::Export, "Export")).show(|ui| {
                let form = match shown.real {
                    Some(real) if std::ptr::eq(real, shown.view) => "Real values",
                    Some(_) => "Stored values",
                    None => "Values",
                };
                let part = if ready.options.slice.trim().is_empty() { "tensor" } else { "slice" };
                ui.add(Label::new(widgets::muted(ui, format!("{form} of the {part}"))).extend());
                for kind in FileKind::ALL {
                    if ui.button(format!("Save as .{}…", kind.extension())).clicked() {
                        self.export.begin(ui, &tab.subject, shown.view.clone(), kind);
                    }
                }
            });
            Popup::menu(&widgets::icon_button(ui, Icon::Copy, "Copy")).show(|ui| {
                let values = ui.add_enabled(shown.view.len() <= MOST_COPIED, Button::new("Copy the values"));
                if values.on_disabled_hover_text("There are too many; take a slice, or export them").clicked() {
                    ui.copy_text(shown.view.to_literal(usize::MAX).unwrap_or_default());
                }
                if ui.button("Copy the name").clicked() {
                    ui.copy_text(tab.subject.title.clone());
                }
            });
        }
        self.show_subtract(ui);
        let tab = &mut self.tabs[self.active];
        let label = if tab.is_pinned { "Unpin" } else { "Pin, to keep it beside the next tensor or subtract it" };
        tab.is_pinned ^= widgets::icon_toggle(ui, Icon::Pin, label, tab.is_pinned).clicked();
    }

    fn show_subtract(&mut self, ui: &mut Ui) {
        if self.tabs.len() < 2 {
            return;
        }
        let active = &self.tabs[self.active];
        let mut difference = None;
        Popup::menu(&widgets::icon_button(ui, Icon::Minus, "Subtract another tensor")).show(|ui| {
            for other in self.tabs.iter().filter(|other| other.id != active.id) {
                let obstacle = active.subject.ensure_comparable(&other.subject).err();
                let button = Button::new(format!("Subtract {}", elide(&other.subject.title, 50)));
                let button = ui.add_enabled(obstacle.is_none(), button.wrap_mode(TextWrapMode::Extend));
                if button.on_disabled_hover_text(obstacle.map_or(String::new(), |error| error.to_string())).clicked() {
                    difference = Some(TensorSubject::difference(&active.subject, &other.subject));
                }
            }
        });
        if let Some(difference) = difference {
            self.push(difference, &[]);
        }
    }
}
