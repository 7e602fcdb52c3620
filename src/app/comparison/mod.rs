//! Comparing the two models that stand side by side: the job, the user's corrections, and the linked selection.

mod advice;
mod explanation;
mod exports;
mod findings;
mod inputs;
mod marks;
mod pane;
mod plot;
mod tables;

use std::path::PathBuf;

use advice::AdvicePage;
use anyhow::Result;
use eframe::egui::Context;
use findings::Findings;
use inputs::Inputs;
use marks::Measure;
use pane::Page;
use tensorscope_core::job::Job;
use tensorscope_core::model::{Name, ValueId};
use tensorscope_engine::advice::Advice;
use tensorscope_engine::compare::{self, Report};

use super::document::Document;
use super::graph_view::{Overlay, Target};
use super::tab_source::TabId;
use super::tabs::Tabs;
use super::task::{Task, discard_any, is_cancellation};
use super::viewer::TensorSubject;

/// Positions in a pair of tabs.
const SOURCE: usize = 0;
const CONVERTED: usize = 1;

#[derive(Default)]
pub struct Comparison {
    /// It starts as soon as both models have loaded.
    wanted: bool,
    /// Whether its end takes the user to the first fault, which a repeat must not.
    leads_to_fault: bool,
    task: Option<Task<Findings>>,
    outcome: Option<Result<Findings>>,
    inputs: Inputs,
    /// The converted value whose partner the user is choosing. Meanwhile the canvases are not linked.
    correcting: Option<ValueId>,
    /// The row that was clicked last. A value in a loop has one for each iteration.
    chosen_row: Option<usize>,
    /// Whether the Tensor pane gets what an operation makes of the other side's operands.
    shows_recomputed: bool,
    advice: AdvicePage,
    measure: Measure,
    page: Page,
}

impl Comparison {
    pub fn request(&mut self) {
        self.wanted = true;
        self.leads_to_fault = true;
    }

    /// One made-up sample may well be a lucky one.
    pub fn request_on_several_samples(&mut self) {
        const FURTHER_DRAWS: usize = 7;
        self.inputs.further_draws = FURTHER_DRAWS;
        self.request();
    }

    /// Compares on each sample in `folder`.
    pub fn use_samples(&mut self, folder: PathBuf) {
        self.inputs.folder = Some(folder);
        self.request();
    }

    /// Drops what was found, and if there was anything, compares again without moving the view.
    pub fn renew(&mut self, ctx: &Context) {
        self.wanted |= self.task.take().is_some() || self.outcome.is_some();
        discard_any(ctx, self.outcome.take());
        discard_any(ctx, Some(std::mem::take(&mut self.advice)));
        self.correcting = None;
        self.chosen_row = None;
    }

    pub fn job(&self) -> Option<&Job> {
        self.task.as_ref().map(Task::job).or(self.advice.job())
    }

    fn findings(&self) -> Option<&Findings> {
        self.outcome.as_ref()?.as_ref().ok()
    }

    pub fn report(&self) -> Option<&Report> {
        self.findings().map(|findings| &*findings.report)
    }

    pub fn advice(&self) -> Option<&Advice> {
        self.advice.advice()
    }

    /// Colours one side's canvas, unless the user has asked a run for its colours.
    pub fn paint(&self, side: usize, overlay: &mut Overlay) {
        if let Some(findings) = self.findings() {
            overlay.heat.get_or_insert_with(|| findings.heat(side, self.measure));
            if let Some(Target::Node(node)) = findings.first_fault()[side] {
                overlay.failing.get_or_insert(node);
            }
        }
    }

    fn correct(&mut self, ctx: &Context, converted: Name, partner: Option<Name>) {
        self.inputs.corrections.retain(|(known, _)| *known != converted);
        self.inputs.corrections.push((converted, partner));
        self.renew(ctx);
    }

    /// Starts the comparison that is wanted, and collects the one that has ended. Gives the fault to go to, if any.
    pub fn poll(&mut self, ctx: &Context, documents: Option<[&Document; 2]>) -> Option<[Option<Target>; 2]> {
        self.advice.poll(ctx);
        if self.wanted
            && let Some(documents) = documents
        {
            self.renew(ctx);
            let prepare = self.inputs.prepare(documents);
            self.task = Some(Task::spawn(ctx, move |job| {
                let setup = prepare(job)?;
                let report = compare::compare(&setup.sides[SOURCE], &setup.sides[CONVERTED], &setup.options, job)?;
                Ok(Findings::new(setup, report))
            }));
            self.wanted = false;
        }
        let outcome = Task::take_finished(&mut self.task)?;
        self.outcome = if outcome.as_ref().is_err_and(is_cancellation) { None } else { Some(outcome) };
        if !std::mem::take(&mut self.leads_to_fault) {
            return None;
        }
        self.page = if self.has_fault() { Page::Faults } else { Page::Outputs };
        Some(self.first_fault())
    }

    pub fn has_fault(&self) -> bool {
        self.report().is_some_and(|report| !report.faults.is_empty())
    }

    /// On the source's canvas, and on the converted model's.
    pub fn first_fault(&self) -> [Option<Target>; 2] {
        self.findings().map(Findings::first_fault).unwrap_or_default()
    }

    /// While the canvases are linked: the tab that is not in front, and what to select there.
    pub fn counterpart(&self, tabs: &Tabs) -> Option<(TabId, Option<Target>)> {
        if self.correcting.is_some() {
            return None;
        }
        let findings = self.findings()?;
        let other = 1 - tabs.side_of(tabs.active_id()?)?;
        Some((tabs.pair?[other], self.selected_row(tabs).and_then(|row| findings.targets[row][other])))
    }

    /// The index of the report's row that the selection belongs to.
    fn selected_row(&self, tabs: &Tabs) -> Option<usize> {
        let findings = self.findings()?;
        let row = findings.row_of(tabs.side_of(tabs.active_id()?)?, tabs.active()?.selected())?;
        let rows = &findings.report.rows;
        Some(self.chosen_row.filter(|&chosen| rows[chosen].b == rows[row].b).unwrap_or(row))
    }

    /// The two tensors of the selected row.
    pub fn selected_tensors(&self, tabs: &Tabs) -> Option<[TensorSubject; 2]> {
        let findings = self.findings()?;
        let row = &findings.report.rows[self.selected_row(tabs)?];
        let pair = row.pair.as_ref()?;
        let tensors = pair.tensors.as_ref()?;
        let [a, b] = findings.setup.models();
        let mut shown = [("Source", &tensors.a), ("Converted", &tensors.b)];
        if self.shows_recomputed && findings.setup.sides[CONVERTED].is_recording() {
            shown[SOURCE] = ("Recomputed from the dump's operands", &tensors.recomputed);
        } else if self.shows_recomputed {
            shown[CONVERTED] = ("Recomputed from the source's operands", &tensors.recomputed);
        }
        Some([(SOURCE, a, pair.a), (CONVERTED, b, row.b)].map(|(side, model, value)| {
            let (role, tensor) = shown[side];
            let mut subject =
                TensorSubject::in_model(model, format!("{role}: {}", model.short_name(value)), tensor.clone());
            // Labels are often packed only into the converted model, and hold for both.
            subject.label_files = [&a.attachments[..], &b.attachments].concat();
            subject
        }))
    }
}
