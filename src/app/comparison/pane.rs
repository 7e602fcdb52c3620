//! The Compare pane: the verdict on top; below it the explanation, the plot and the tables.

use eframe::egui::{Button, DragValue, Grid, Response, Ui};

use super::findings::Measure;
use super::{Comparison, SOURCE, plot};
use crate::app::action::Action;
use crate::app::command::Command;
use crate::app::document::Document;
use crate::app::tab_source::is_faulty;
use crate::app::tabs::Tabs;
use crate::app::theme::{palette, space};
use crate::app::widgets::{self, Icon, RowSide, Tone, counted};

use tensorscope_engine::compare::{Report, Verdict};
use tensorscope_formats::samples;

/// Below this width the plot shares a column with the tables.
const THREE_COLUMNS_WIDTH: f32 = 1300.0;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Page {
    Pairs,
    Plot,
    Structure,
}

impl Comparison {
    pub fn show(&mut self, ui: &mut Ui, tabs: &Tabs, actions: &mut Vec<Action>) {
        let (Some(_), Some(documents)) = (tabs.shown_pair(), tabs.paired_documents()) else {
            return show_invitation(ui, tabs.documents.len(), actions);
        };
        let selected = self.selected_pair(tabs);
        let roomy = ui.available_width() >= THREE_COLUMNS_WIDTH;
        widgets::split_row(ui, &mut |ui, side| match side {
            RowSide::Left => self.show_controls(ui, actions),
            RowSide::Right => self.show_options(ui, documents[SOURCE], roomy),
        });
        ui.add_space(space::S);
        match &self.outcome {
            None if self.task.is_some() => {
                widgets::empty_state(ui, "Comparing…", "Both models are run, operation by operation.")
            }
            None => widgets::empty_state(
                ui,
                "Press Compare to find the first operation that went wrong",
                "Both models get the source's feeds from the Run pane, or else seeded random inputs.",
            ),
            Some(Err(error)) => widgets::callout(ui, Tone::Error, &widgets::shortened(&format!("{error:#}"), 900)),
            Some(Ok(_)) => {
                let shares: &[f32] = if roomy { &[1.25, 0.95, 2.3] } else { &[1.0, 1.5] };
                widgets::columns(ui, shares, &mut |ui, column| match column {
                    0 => widgets::scrolled(ui, &mut |ui| self.explain(ui, documents, selected, actions)),
                    1 if roomy => self.show_page(ui, Page::Plot, selected, actions),
                    _ => self.show_page(ui, self.page, selected, actions),
                });
            }
        }
    }
}

fn show_invitation(ui: &mut Ui, open_count: usize, actions: &mut Vec<Action>) {
    widgets::empty_state(
        ui,
        "Find where a conversion went wrong",
        "Open a source model and its conversion, in any two formats.",
    );
    ui.vertical_centered(|ui| {
        ui.add_space(space::S);
        if open_count > 1 {
            if widgets::primary_button(ui, Icon::Compare, "Compare with the previous tab").clicked() {
                actions.push(Action::Command(Command::Compare));
            }
        } else if widgets::primary_button(ui, Icon::Folder, "Open the other model…").clicked() {
            actions.push(Action::Command(Command::Open));
        }
        if let Some(sample) = samples::ALL.iter().find(|sample| is_faulty(sample))
            && ui.link("Or see it on a sample").clicked()
        {
            actions.push(Action::OpenSample(sample));
        }
    });
}

impl Comparison {
    fn show_controls(&self, ui: &mut Ui, actions: &mut Vec<Action>) {
        let mut offer = |response: Response, command: Command| {
            let hint = command.hint(&response.ctx);
            if response.on_hover_text(hint).clicked() {
                actions.push(Action::Command(command));
            }
        };
        ui.spacing_mut().item_spacing.x = space::S;
        offer(widgets::primary_button(ui, Icon::Compare, "Compare"), Command::Compare);
        match self.report() {
            Some(report) if !report.faults.is_empty() => {
                offer(widgets::button(ui, Icon::Target, "First fault"), Command::FirstFault)
            }
            Some(_) => {}
            None => offer(ui.button("Swap sides"), Command::SwapSides),
        }
        ui.spacing_mut().item_spacing.x = space::M;
        ui.add_space(space::M);
        if let Some(job) = self.job() {
            widgets::progress(ui, job, "Comparing");
        } else if let Some(report) = self.report() {
            show_summary(ui, report);
        }
    }

    fn show_options(&mut self, ui: &mut Ui, source: &Document, roomy: bool) {
        widgets::options_button(ui, "Inputs and limits", &mut |ui| self.show_settings(ui, source));
        if self.report().is_none() {
            return;
        }
        if roomy && self.page == Page::Plot {
            self.page = Page::Pairs;
        }
        let pages = [(Page::Pairs, "Pairs"), (Page::Structure, "Structure"), (Page::Plot, "Plot")];
        widgets::segmented(ui, &mut self.page, &pages[..if roomy { 2 } else { 3 }]);
        if ui.available_width() > 620.0 {
            self.show_measure(ui);
        }
    }

    fn show_measure(&mut self, ui: &mut Ui) {
        widgets::segmented(
            ui,
            &mut self.measure,
            &[(Measure::Own, "Own error"), (Measure::Accumulated, "Accumulated")],
        );
    }

    fn show_settings(&mut self, ui: &mut Ui, source: &Document) {
        let (_, feeds) = source.debugger.entry_and_chosen_feeds(source.view.graph());
        let chosen = counted(feeds.len(), "input");
        ui.label(widgets::muted(ui, format!("The source's Run pane sets {chosen}; any others are random.")));
        if ui.add_enabled(!feeds.is_empty(), Button::new("Keep those feeds as one more sample")).clicked() {
            self.kept_samples.push(feeds);
        }
        if !self.kept_samples.is_empty()
            && ui.link(format!("Forget the {}", counted(self.kept_samples.len(), "kept sample"))).clicked()
        {
            self.kept_samples.clear();
        }
        ui.separator();
        let limits = &mut self.tolerances;
        Grid::new("limits").show(ui, |ui| {
            for (label, field) in [
                ("Random samples", DragValue::new(&mut self.draws).range(1..=64).speed(0.1)),
                ("Seed", DragValue::new(&mut self.seed).speed(0.1)),
                (
                    "Relative error that always passes",
                    DragValue::new(&mut limits.relative).range(0.0..=1.0).speed(1e-4),
                ),
                ("Times the expected noise", DragValue::new(&mut limits.noise_factor).range(1.0..=100.0).speed(0.05)),
                ("Relative error from clipping", DragValue::new(&mut limits.saturation).range(0.0..=1.0).speed(1e-3)),
            ] {
                ui.label(label);
                ui.add(field);
                ui.end_row();
            }
        });
        ui.separator();
        self.show_measure(ui);
    }

    fn show_page(&mut self, ui: &mut Ui, page: Page, selected: Option<usize>, actions: &mut Vec<Action>) {
        let Some(Ok(findings)) = &mut self.outcome else { return };
        let clicked = match page {
            Page::Structure if findings.change_targets.is_empty() => {
                return widgets::empty_state(
                    ui,
                    "The same structure",
                    "No operation was added, removed, fused or changed.",
                );
            }
            Page::Structure => findings.changes.show(ui, None).map(|row| findings.change_targets[row]),
            _ if findings.targets.is_empty() => {
                return widgets::empty_state(ui, "No values were paired", "The structure can still be compared.");
            }
            Page::Pairs => findings.pairs.show(ui, selected).map(|row| findings.targets[row].map(Some)),
            Page::Plot => plot::show(ui, findings, selected).map(|row| findings.targets[row].map(Some)),
        };
        actions.extend(clicked.map(Action::RevealOnBoth));
    }
}

fn show_summary(ui: &mut Ui, report: &Report) {
    let colors = palette(ui);
    let coverage = &report.coverage;
    match report.verdict {
        Verdict::Match => widgets::badge(ui, "Match", colors.success),
        Verdict::Diverges => widgets::badge(ui, "Diverges", colors.error),
        Verdict::Inconclusive => widgets::badge(ui, "Inconclusive", colors.warning),
    };
    let text = format!(
        "{}; {} of {} judged and {} of {} compared, on {}",
        counted(report.faults.len(), "fault"),
        coverage.judged,
        counted(coverage.operations, "operation"),
        coverage.outputs_compared,
        counted(coverage.outputs, "output"),
        counted(report.samples, "sample"),
    );
    ui.label(widgets::muted(ui, text));
}
