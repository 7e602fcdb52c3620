//! The advice as a list with a tick for each change. The error follows the ticks.

use std::io::Write;
use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use eframe::egui::{Align, Context, Label, Layout, ScrollArea, Ui};
use tensorscope_core::job::Job;
use tensorscope_core::model::Model;
use tensorscope_core::tensor::export::write_atomically;
use tensorscope_engine::advice::{Advice, Advisor, Change, Outcome, signed_bytes};
use tensorscope_engine::compare::percent;

use super::findings::Findings;
use super::inputs::Setup;
use super::{CONVERTED, SOURCE};
use crate::app::action::{Action, Export, FilePurpose};
use crate::app::document::Document;
use crate::app::graph_view::Target;
use crate::app::task::{Task, is_cancellation};
use crate::app::theme::{ROW_HEIGHT, palette, space};
use crate::app::widgets::{self, Icon, RowSide, Tone};

#[derive(Default)]
pub struct AdvicePage {
    searching: Option<Task<Found>>,
    found: Option<Result<Found>>,
    measuring: Option<Task<Outcome>>,
}

struct Found {
    advisor: Arc<Advisor>,
    advice: Advice,
    /// One for each change.
    ticks: Vec<bool>,
    /// Of the ticked changes, once they have been measured.
    outcome: Option<Result<Outcome>>,
}

impl Found {
    fn ticked(&self) -> Vec<Change> {
        self.advice
            .changes
            .iter()
            .zip(&self.ticks)
            .filter(|(_, ticked)| **ticked)
            .map(|(change, _)| change.clone())
            .collect()
    }
}

impl AdvicePage {
    pub fn job(&self) -> Option<&Job> {
        self.searching.as_ref().map(Task::job)
    }

    /// The whole advice, whatever is ticked.
    pub fn advice(&self) -> Option<&Advice> {
        Some(&self.found.as_ref()?.as_ref().ok()?.advice)
    }

    pub fn start(&mut self, ctx: &Context, setup: &Setup) {
        if self.searching.is_some() || self.advice().is_some() {
            return;
        }
        let Setup { sides, options, .. } = setup.clone();
        self.searching = Some(Task::spawn(ctx, move |job| {
            let advisor = Advisor::new(&sides[SOURCE], &sides[CONVERTED], &options, job)?;
            let advice = advisor.advise(job)?;
            let ticks = vec![true; advice.changes.len()];
            Ok(Found { advisor: Arc::new(advisor), ticks, outcome: Some(Ok(advice.after)), advice })
        }));
    }

    pub fn poll(&mut self, ctx: &Context) {
        if let Some(found) = Task::take_finished(&mut self.searching) {
            self.found = Some(found).filter(|found| !found.as_ref().is_err_and(is_cancellation));
            ctx.request_repaint();
        }
        if let (Some(outcome), Some(Ok(found))) = (Task::take_finished(&mut self.measuring), &mut self.found) {
            found.outcome = Some(outcome);
        }
    }

    pub fn show(&mut self, ui: &mut Ui, findings: &Findings, converted: &Document, actions: &mut Vec<Action>) {
        let setup = &findings.setup;
        if self.searching.is_some() {
            return widgets::empty_state(ui, "Looking for what to keep at more precision…", "Each choice is run.");
        }
        let found = match &mut self.found {
            Some(Ok(found)) => found,
            Some(Err(error)) => {
                return widgets::callout(ui, Tone::Error, &widgets::shortened(&format!("{error:#}"), 900));
            }
            None => {
                widgets::empty_state(ui, "Find what to keep in float", "It looks for the cheapest way to the limit.");
                if ui
                    .vertical_centered(|ui| widgets::primary_button(ui, Icon::Search, "Find the changes"))
                    .inner
                    .clicked()
                {
                    self.start(ui, setup);
                }
                return;
            }
        };
        if found.advice.changes.is_empty() || !found.advice.is_reached() {
            let tone = if found.advice.is_reached() { Tone::Success } else { Tone::Warning };
            widgets::callout(ui, tone, &found.advice.conclusion());
        }
        for note in found.advice.notes_beyond(&findings.report) {
            widgets::callout(ui, Tone::Info, &widgets::shortened(note, 700));
        }
        if found.advice.changes.is_empty() {
            return;
        }
        widgets::split_row(ui, &mut |ui, side| match side {
            RowSide::Right if setup.options.in_half => {}
            RowSide::Right => show_saving(ui, found, converted, actions),
            RowSide::Left => show_outcome(ui, found),
        });
        if show_changes(ui, found, &converted.model, actions) {
            let advisor = found.advisor.clone();
            let ticked = found.ticked();
            found.outcome = None;
            self.measuring = Some(Task::spawn(ui, move |job| advisor.measure(&ticked, job)));
        }
    }
}

fn show_outcome(ui: &mut Ui, found: &Found) {
    match &found.outcome {
        Some(Ok(outcome)) => {
            let error = outcome.error.judged;
            let colour = if error <= found.advice.max_error { palette(ui).success } else { palette(ui).error };
            widgets::badge(ui, &format!("Error {}", percent(error)), colour);
            let text = format!("from {}, for {}", percent(found.advice.before.error.judged), outcome.price());
            ui.add(Label::new(widgets::muted(ui, text)).truncate());
        }
        Some(Err(error)) => _ = ui.add(Label::new(format!("{error:#}")).truncate()),
        None => _ = ui.label(widgets::muted(ui, "Measuring…")),
    }
}

fn show_saving(ui: &mut Ui, found: &Found, converted: &Document, actions: &mut Vec<Action>) {
    type Contents = fn(&Advisor, &[Change], &Job) -> Result<Vec<u8>>;
    let recipe: Contents = |advisor, changes, _| Ok(advisor.recipe(changes)?.into());
    let model: Contents = |advisor, changes, job| Ok(advisor.mended_model(changes, job)?.into());
    for (label, what, ending, contents) in [
        ("Save the recipe…", "the recipe", "recipe.json", recipe),
        ("Save the model…", "the mended model", "mended.tflite", model),
    ] {
        if ui.button(label).clicked() {
            let advisor = found.advisor.clone();
            let ticked = found.ticked();
            let write = move |path: &Path, job: &Job| {
                let bytes = contents(&advisor, &ticked, job)?;
                write_atomically(path, |file: &mut dyn Write| Ok(file.write_all(&bytes)?))
            };
            let export = Export { what, file_name: converted.file_name_with(ending), write: Box::new(write) };
            actions.push(Action::ChooseFile(FilePurpose::Export(export)));
        }
    }
}

/// Says whether a tick changed.
fn show_changes(ui: &mut Ui, found: &mut Found, model: &Model, actions: &mut Vec<Action>) -> bool {
    let mut has_changed = false;
    ui.spacing_mut().item_spacing.y = 0.0;
    ui.add_space(space::S);
    ScrollArea::vertical().auto_shrink(false).show_rows(ui, ROW_HEIGHT, found.ticks.len(), |ui, visible| {
        for index in visible {
            let change = &found.advice.changes[index];
            let size = [ui.available_width(), ROW_HEIGHT].into();
            ui.allocate_ui_with_layout(size, Layout::right_to_left(Align::Center), |ui| {
                let worth =
                    format!("{} without it, {}", percent(change.error_without), signed_bytes(change.extra_bytes));
                ui.label(widgets::muted(ui, worth));
                ui.with_layout(Layout::left_to_right(Align::Center), |ui| {
                    let label = format!("{} in {}", change.operators(model), change.level.name());
                    has_changed |= widgets::checkbox(ui, &mut found.ticks[index], &label).changed();
                    if widgets::link(ui, &change.title(model)).clicked() {
                        actions.push(Action::RevealOnBoth([None, Some(Target::Node(change.nodes[0]))]));
                    }
                });
            });
        }
    });
    has_changed
}
