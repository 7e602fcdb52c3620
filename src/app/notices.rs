//! Messages that float over a corner of the window. Errors stay until they are dismissed.

use std::time::Duration;

use eframe::egui::{Align2, Area, Frame, Id, Label, Order, Rect, Sides, Ui, vec2};

use super::theme::space;
use super::widgets::{self, Icon, Tone};

const MOST_SHOWN: usize = 4;
const SECONDS_SHOWN: f64 = 4.0;
const WIDTH: f32 = 440.0;
const LONGEST_DETAIL: usize = 900;

pub struct Notice {
    pub tone: Tone,
    pub title: String,
    pub detail: String,
    first_shown: Option<f64>,
}

#[derive(Default)]
pub struct Notices(pub Vec<Notice>);

impl Notices {
    pub fn push(&mut self, tone: Tone, title: String, detail: &str) {
        self.withdraw(&title);
        self.0.push(Notice { tone, title, detail: widgets::shortened(detail, LONGEST_DETAIL), first_shown: None });
        self.0.drain(..self.0.len().saturating_sub(MOST_SHOWN));
    }

    pub fn withdraw(&mut self, title: &str) {
        self.0.retain(|notice| notice.title != title);
    }

    /// An error is about what the user did last, and means nothing once they have turned to another file.
    pub fn withdraw_errors(&mut self) {
        self.0.retain(|notice| notice.tone != Tone::Error);
    }

    /// Shows `error` with its causes, unless it is only the answer to Cancel.
    pub fn fail(&mut self, title: String, error: &anyhow::Error) {
        if !super::task::is_cancellation(error) {
            self.push(Tone::Error, title, &format!("{error:#}"));
        }
    }

    /// Stacks the notices at the bottom of `within`.
    pub fn show(&mut self, ui: &Ui, within: Rect) {
        let now = ui.time();
        self.0.retain_mut(|notice| {
            let left = *notice.first_shown.get_or_insert(now) + SECONDS_SHOWN - now;
            let passing = matches!(notice.tone, Tone::Info | Tone::Success);
            if passing && left > 0.0 {
                ui.request_repaint_after(Duration::from_secs_f64(left));
            }
            !passing || left > 0.0
        });
        if self.0.is_empty() {
            return;
        }
        let area = Area::new(Id::new("notices")).order(Order::Foreground).pivot(Align2::CENTER_BOTTOM);
        area.fixed_pos(within.center_bottom() - vec2(0.0, space::L)).show(ui, |ui| {
            ui.set_width(WIDTH.min(ui.content_rect().width() - 2.0 * space::XL));
            self.0.retain(|notice| !Frame::window(ui.style()).show(ui, |ui| show_notice(ui, notice)).inner);
        });
    }
}

/// Says whether it was dismissed.
fn show_notice(ui: &mut Ui, notice: &Notice) -> bool {
    let (icon, color) = notice.tone.look(ui);
    let title = |ui: &mut Ui| {
        widgets::icon(ui, icon, color);
        ui.label(widgets::strong(&notice.title));
    };
    let close = |ui: &mut Ui| widgets::icon_button(ui, Icon::Close, "Dismiss").clicked();
    let ((), dismissed) = Sides::new().shrink_left().truncate().show(ui, title, close);
    if !notice.detail.is_empty() {
        ui.add(Label::new(widgets::muted(ui, &notice.detail)).wrap().selectable(true));
    }
    dismissed
}
