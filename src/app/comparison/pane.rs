//! The Compare pane: the verdict on top; below it the explanation, the plot and the tables.

use eframe::egui::{Label, Response, Ui};
use tensorscope_core::model::Format;
use tensorscope_engine::compare::{Report, Verdict, percent};
use tensorscope_formats::samples;

use super::marks::Measure;
use super::tables::Listing;
use super::{CONVERTED, Comparison, SOURCE, exports, plot};
use crate::app::action::{Action, FilePurpose};
use crate::app::command::Command;
use crate::app::document::Document;
use crate::app::graph_view::Target;
use crate::app::tab_source::is_faulty;
use crate::app::tabs::Tabs;
use crate::app::theme::{palette, space};
use crate::app::widgets::{self, Icon, RowSide, Tone, counted};

/// Below this width the plot shares a column with the tables.
const THREE_COLUMNS_WIDTH: f32 = 1500.0;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Page {
    #[default]
    Outputs,
    Faults,
    Operations,
    Plot,
    Structure,
    Advice,
}

impl Comparison {
    pub fn show(&mut self, ui: &mut Ui, tabs: &Tabs, actions: &mut Vec<Action>) {
        let (Some(_), Some(documents)) = (tabs.shown_pair(), tabs.paired_documents()) else {
            return show_invitation(ui, tabs.documents.len(), actions);
        };
        let selected = self.selected_row(tabs);
        let roomy = ui.available_width() >= THREE_COLUMNS_WIDTH;
        widgets::split_row(ui, &mut |ui, side| match side {
            RowSide::Left => self.show_controls(ui, actions),
            RowSide::Right => self.show_options(ui, documents, roomy, actions),
        });
        ui.add_space(space::S);
        match &self.outcome {
            None if self.task.is_some() => {
                widgets::empty_state(ui, "Comparing…", "Both models are run, operation by operation.")
            }
            None => widgets::empty_state(
                ui,
                "Press Compare to find the first operation that went wrong",
                "Both get the feeds of the Run pane, or else made-up inputs. For real data, drop a folder of samples.",
            ),
            Some(Err(error)) => widgets::callout(ui, Tone::Error, &widgets::shortened(&format!("{error:#}"), 900)),
            Some(Ok(_)) => {
                let shares: &[f32] = if roomy { &[1.25, 0.95, 2.3] } else { &[1.0, 1.5] };
                widgets::columns(ui, shares, &mut |ui, column| match column {
                    0 => widgets::scrolled(ui, &mut |ui| self.explain(ui, documents, selected, actions)),
                    1 if roomy => self.show_page(ui, Page::Plot, documents, selected, actions),
                    _ => self.show_page(ui, self.page, documents, selected, actions),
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
            widgets::progress(ui, job, "Working");
        } else if let Some(report) = self.report() {
            show_summary(ui, report);
        }
    }

    fn show_options(&mut self, ui: &mut Ui, documents: [&Document; 2], roomy: bool, actions: &mut Vec<Action>) {
        widgets::options_button(ui, "Inputs and limits", &mut |ui| {
            self.inputs.show(ui, documents, actions);
            ui.separator();
            widgets::segmented(
                ui,
                &mut self.measure,
                &[(Measure::Own, "Own error"), (Measure::Accumulated, "Accumulated")],
            );
        });
        let Some(findings) = self.findings() else { return };
        if widgets::icon_button(ui, Icon::Export, "Save the report as a page").clicked() {
            let export = exports::page(findings, self.advice().cloned(), documents);
            actions.push(Action::ChooseFile(FilePurpose::Export(export)));
        }
        let has_two_models = !documents[SOURCE].is_recording() && !documents[CONVERTED].is_recording();
        let pages = [
            (Page::Outputs, "Outputs", true),
            (Page::Faults, "Faults", self.has_fault()),
            (Page::Operations, "Operations", true),
            (Page::Plot, "Plot", !roomy),
            (Page::Structure, "Structure", has_two_models),
            (Page::Advice, "Advice", has_two_models && documents[CONVERTED].model.format == Format::Tflite),
        ];
        let offered: Vec<(Page, &str)> =
            pages.iter().filter(|(.., is_offered)| *is_offered).map(|&(page, label, _)| (page, label)).collect();
        if offered.iter().all(|(page, _)| *page != self.page) {
            self.page = Page::Outputs;
        }
        widgets::segmented(ui, &mut self.page, &offered);
    }

    fn show_page(
        &mut self,
        ui: &mut Ui,
        page: Page,
        documents: [&Document; 2],
        selected: Option<usize>,
        actions: &mut Vec<Action>,
    ) {
        let Some(Ok(findings)) = &mut self.outcome else { return };
        let shown = selected.map(|row| findings.targets[row]);
        let clicked = match page {
            Page::Advice => return self.advice.show(ui, findings, documents[CONVERTED], actions),
            Page::Structure if findings.changes.targets.is_empty() => {
                return widgets::empty_state(
                    ui,
                    "The same structure",
                    "No operation was added, removed, fused or changed.",
                );
            }
            Page::Structure => show_listing(ui, &mut findings.changes, None),
            Page::Outputs => show_listing(ui, &mut findings.outputs, shown),
            Page::Faults => show_listing(ui, &mut findings.faults, shown),
            Page::Operations | Page::Plot => {
                let row = if page == Page::Plot {
                    plot::show(ui, findings, selected)
                } else {
                    findings.rows.show(ui, selected)
                };
                self.chosen_row = row.or(self.chosen_row);
                row.map(|row| findings.targets[row])
            }
        };
        actions.extend(clicked.map(Action::RevealOnBoth));
    }
}

/// Marks the row of what is `shown`, and gives the targets of the one that was clicked.
fn show_listing(ui: &mut Ui, listing: &mut Listing, shown: Option<[Option<Target>; 2]>) -> Option<[Option<Target>; 2]> {
    let marked =
        shown.and_then(|shown| listing.targets.iter().position(|targets| targets[CONVERTED] == shown[CONVERTED]));
    listing.table.show(ui, marked).map(|row| listing.targets[row])
}

fn show_summary(ui: &mut Ui, report: &Report) {
    let colors = palette(ui);
    let badge = match report.verdict {
        Verdict::Match => widgets::badge(ui, "Match", colors.success),
        Verdict::Diverges => widgets::badge(ui, "Diverges", colors.error),
        Verdict::Inconclusive => widgets::badge(ui, "Inconclusive", colors.warning),
    };
    badge.on_hover_text(format!("{}\n{}", report.conclusion(), report.extent()));
    let Some(worst) = report.outputs.iter().max_by(|x, y| x.error.total_cmp(&y.error)) else { return };
    let top_class =
        worst.top_class.map(|share| format!(", the same top class in {}", share.text())).unwrap_or_default();
    let text = format!(
        "off by {} on {}, cosine {:.3}{top_class}",
        percent(worst.error),
        counted(report.samples, "sample"),
        worst.cosine
    );
    ui.add(Label::new(widgets::muted(ui, text)).truncate());
}
