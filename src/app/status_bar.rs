//! The bar at the bottom: what the model is, its problems, and the job in progress.

use eframe::egui::{Frame, Margin, Panel, RichText, TextStyle, Ui};

use super::action::Action;
use super::command::Command;
use super::document::Document;
use super::settings::Pane;
use super::theme::{palette, space};
use super::widgets::{self, Icon, RowSide, counted};
use tensorscope_core::job::Job;
use tensorscope_core::model::Severity;

const HEIGHT: f32 = 25.0;

pub fn show(ui: &mut Ui, document: &Document, job: Option<&Job>, actions: &mut Vec<Action>) {
    let frame = Frame::new().fill(palette(ui).chrome).inner_margin(Margin::symmetric(space::L as i8, 0));
    Panel::bottom("status bar").exact_size(HEIGHT).frame(frame).show(ui, |ui| {
        ui.style_mut().override_text_style = Some(TextStyle::Small);
        widgets::split_row(ui, &mut |ui, side| match (side, job) {
            (RowSide::Left, _) => show_model(ui, document, actions),
            (RowSide::Right, Some(job)) => show_job(ui, job),
            (RowSide::Right, None) => {}
        });
    });
}

fn show_model(ui: &mut Ui, document: &Document, actions: &mut Vec<Action>) {
    let colors = palette(ui);
    let model = &document.model;
    ui.spacing_mut().item_spacing.x = space::XL - space::S;
    ui.label(model.format.label());
    if document.is_recording() {
        ui.label(widgets::muted(ui, counted(model.values.len(), "tensor")));
    } else {
        ui.label(widgets::muted(ui, counted(model.nodes.len(), "node")));
        ui.label(widgets::muted(ui, counted(document.parameters, "parameter")));
    }
    for (severity, color) in [(Severity::Error, colors.error), (Severity::Warning, colors.warning)] {
        let count = model.diagnostics.count(severity);
        if count > 0 && ui.link(RichText::new(counted(count, severity.name())).color(color)).clicked() {
            actions.push(Action::Command(Command::Show(Pane::Problems)));
        }
    }
    if document.is_stale {
        ui.colored_label(colors.warning, "The file is gone or unreadable; this is its last good version");
    }
}

fn show_job(ui: &mut Ui, job: &Job) {
    if widgets::icon_button(ui, Icon::Close, "Cancel").clicked() {
        job.cancel();
    }
    widgets::progress_bar(ui, job, 110.0);
    ui.label(widgets::muted(ui, widgets::shortened(&job.stage(), 40)));
}
