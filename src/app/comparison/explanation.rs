//! What the comparison says of the selected operation, and correcting its pair.

use eframe::egui::{Label, Ui};
use tensorscope_core::model::{Name, ValueId};
use tensorscope_engine::compare::{Fault, Kind, Pair, Report, Verdict, percent};

use super::pane::Page;
use super::{CONVERTED, Comparison, SOURCE, exports};
use crate::app::action::{Action, FilePurpose};
use crate::app::command::Command;
use crate::app::document::Document;
use crate::app::settings::Pane;
use crate::app::theme::space;
use crate::app::widgets::{self, Icon, Tone, counted};

const LONGEST_SENTENCE: usize = 700;
const KEY_WIDTH: f32 = 84.0;

/// What the user asked for.
enum Decision {
    ShowTensors { recomputed: bool },
    Advise,
    Begin(ValueId),
    Partner(ValueId, Option<Name>),
    Abandon,
    Forget,
}

impl Comparison {
    /// `selected` is the index of the selection's row.
    pub(super) fn explain(
        &mut self,
        ui: &mut Ui,
        documents: [&Document; 2],
        selected: Option<usize>,
        actions: &mut Vec<Action>,
    ) {
        let Some(findings) = self.findings() else { return };
        let report = &*findings.report;
        let chosen = documents[CONVERTED].selected();
        let fault = findings.fault_at(chosen);
        let row = selected.map(|index| &report.rows[index]);
        let mut decision = None;
        if let Some(value) = self.correcting {
            decision = show_correcting(ui, documents, value);
        } else {
            match fault {
                Some(fault) => show_fault(ui, documents[CONVERTED], fault),
                None if chosen.value.is_none() => show_verdict(ui, report),
                None => {}
            }
            ui.horizontal_wrapped(|ui| {
                let offers_advice = report.calls_for_advice(&documents[SOURCE].model, &documents[CONVERTED].model);
                if offers_advice
                    && self.page != Page::Advice
                    && widgets::primary_button(ui, Icon::Search, "Find the fix").clicked()
                {
                    decision = Some(Decision::Advise);
                }
                if let Some(fault) = fault
                    && widgets::button(ui, Icon::Export, "Save a reproducer…").clicked()
                {
                    actions
                        .push(Action::ChooseFile(FilePurpose::Export(exports::reproducer(findings, fault, documents))));
                }
                if let Some(value) = chosen.value {
                    let pair = row.and_then(|row| row.pair.as_ref());
                    if let Some(pair) = pair {
                        decision = show_tensor_buttons(ui, pair).or(decision.take());
                    }
                    // A dump is paired by its keys.
                    let label = if pair.is_some() { "Correct the pair…" } else { "Choose its partner…" };
                    if !documents[CONVERTED].is_recording() && ui.button(label).clicked() {
                        decision = Some(Decision::Begin(value));
                    }
                }
            });
            if let Some((row, pair)) = row.and_then(|row| Some((row, row.pair.as_ref()?))) {
                show_pair(ui, documents, row.b, pair);
            } else if chosen.value.is_some() {
                ui.label(widgets::muted(ui, "No value of the source stands for this one."));
            }
        }
        widgets::paged(ui, "notes", report.notes.len(), 4, &mut |ui, index| {
            widgets::callout(ui, Tone::Info, &widgets::shortened(&report.notes[index], LONGEST_SENTENCE));
        });
        let corrections = self.inputs.corrections.len();
        if corrections > 0 && ui.link(format!("Undo {}", counted(corrections, "correction"))).clicked() {
            decision = Some(Decision::Forget);
        }
        if let Some(decision) = decision {
            self.decide(ui, decision, documents, actions);
            ui.request_repaint();
        }
    }

    fn decide(&mut self, ui: &Ui, decision: Decision, documents: [&Document; 2], actions: &mut Vec<Action>) {
        match decision {
            Decision::ShowTensors { recomputed } => {
                self.shows_recomputed = recomputed;
                actions.push(Action::Command(Command::Show(Pane::Tensor)));
            }
            Decision::Advise => {
                if let Some(Ok(findings)) = &self.outcome {
                    self.advice.start(ui, &findings.setup);
                }
                self.page = Page::Advice;
            }
            Decision::Begin(value) => self.correcting = Some(value),
            Decision::Partner(value, partner) => {
                self.correct(ui, documents[CONVERTED].model[value].name.clone(), partner)
            }
            Decision::Abandon => self.correcting = None,
            Decision::Forget => {
                self.inputs.corrections.clear();
                self.renew(ui);
            }
        }
    }
}

fn show_verdict(ui: &mut Ui, report: &Report) {
    let tone = match report.verdict {
        Verdict::Match => Tone::Success,
        Verdict::Diverges => Tone::Error,
        Verdict::Inconclusive => Tone::Warning,
    };
    widgets::callout(ui, tone, &report.conclusion());
    ui.label(widgets::muted(ui, format!("{} Select a node to see its counterpart and its error.", report.extent())));
}

fn show_fault(ui: &mut Ui, converted: &Document, fault: &Fault) {
    let mut sentences = vec![match fault.kind {
        Kind::Logic => format!("This {} is at fault.", fault.operator),
        Kind::Precision => format!("This {} loses precision.", fault.operator),
    }];
    sentences.extend(fault.sentences(&converted.model));
    if !fault.unpaired_before.is_empty() {
        let count = counted(fault.unpaired_before.len(), "unpaired operation");
        sentences.push(format!("The cause may also lie in the {count} just before it."));
    }
    let lines: Vec<String> = sentences.iter().map(|sentence| widgets::shortened(sentence, LONGEST_SENTENCE)).collect();
    widgets::callout(ui, Tone::Error, &lines.join(" "));
}

fn show_tensor_buttons(ui: &mut Ui, pair: &Pair) -> Option<Decision> {
    let tensors =
        ui.add_enabled_ui(pair.tensors.is_some(), |ui| widgets::button(ui, Icon::Table, "Show both tensors")).inner;
    let recomputed = ui.add_enabled(pair.tensors.is_some(), eframe::egui::Button::new("Show its own error"));
    let choices = [
        (
            tensors.on_disabled_hover_text("The memory limit left no room to keep them"),
            Decision::ShowTensors { recomputed: false },
        ),
        (
            recomputed.on_hover_text("What the operation makes of the other side's operands"),
            Decision::ShowTensors { recomputed: true },
        ),
    ];
    choices.into_iter().find(|(response, _)| response.clicked()).map(|(_, decision)| decision)
}

fn show_pair(ui: &mut Ui, documents: [&Document; 2], value: ValueId, pair: &Pair) {
    ui.add_space(space::XS);
    let own = format!("{}; its types explain {}", percent(pair.own.relative), percent(pair.noise));
    ui.scope(|ui| {
        ui.spacing_mut().interact_size.y = 0.0;
        for (key, text) in [
            ("Source", documents[SOURCE].model.short_name(pair.a).as_str()),
            ("Converted", documents[CONVERTED].model.short_name(value).as_str()),
            ("Paired by", pair.method.name()),
            ("Own error", &own),
            ("Accumulated", &percent(pair.accumulated.relative)),
        ] {
            ui.horizontal(|ui| {
                let width = ui.label(widgets::muted(ui, key)).rect.width();
                ui.add_space(KEY_WIDTH - width);
                ui.add(Label::new(widgets::shortened(text, 300)).truncate().selectable(true));
            });
        }
    });
}

fn show_correcting(ui: &mut Ui, documents: [&Document; 2], value: ValueId) -> Option<Decision> {
    let name = widgets::shortened(documents[CONVERTED].model.short_name(value), 80);
    widgets::callout(ui, Tone::Info, &format!("On the source's side, select what corresponds to {name}."));
    let source = &documents[SOURCE].model;
    let partner = documents[SOURCE].selected().value;
    let shown = partner.map_or("Nothing is selected", |partner| source.short_name(partner));
    ui.add(Label::new(widgets::muted(ui, widgets::shortened(shown, 300))).truncate());
    let buttons = ui.horizontal(|ui| {
        let paired =
            ui.add_enabled_ui(partner.is_some(), |ui| widgets::primary_button(ui, Icon::Check, "Pair them")).inner;
        let choices = [
            (paired, Decision::Partner(value, partner.map(|partner| source[partner].name.clone()))),
            (ui.button("It has no partner"), Decision::Partner(value, None)),
            (ui.button("Back"), Decision::Abandon),
        ];
        choices.into_iter().find(|(response, _)| response.clicked()).map(|(_, decision)| decision)
    });
    buttons.inner
}
