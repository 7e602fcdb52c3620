//! What the comparison says of the selected operation, and correcting its pair.

use eframe::egui::{Label, Ui};

use super::findings::error_text;
use super::{CONVERTED, Comparison, SOURCE};
use crate::app::action::Action;
use crate::app::command::Command;
use crate::app::document::Document;
use crate::app::settings::Pane;
use crate::app::theme::space;
use crate::app::widgets::{self, Icon, Tone, counted};
use tensorscope_core::model::{Name, ValueId};
use tensorscope_engine::compare::{Fault, Pair, Report, Verdict};

const LONGEST_SENTENCE: usize = 700;
const KEY_WIDTH: f32 = 84.0;

/// What the user decided about a pair.
enum Decision {
    Begin(ValueId),
    Partner(ValueId, Option<Name>),
    Abandon,
    Forget,
}

impl Comparison {
    /// `selected` is the index of the selection's pair.
    pub(super) fn explain(
        &mut self,
        ui: &mut Ui,
        documents: [&Document; 2],
        selected: Option<usize>,
        actions: &mut Vec<Action>,
    ) {
        let Some(report) = self.report() else { return };
        let chosen = documents[CONVERTED].selected();
        let fault = report.faults.iter().find(|fault| Some(fault.node) == chosen.node);
        let mut decision = None;
        match (self.correcting, selected.map(|index| &report.pairs[index]), chosen.value) {
            (Some(value), ..) => decision = show_correcting(ui, documents, value),
            (None, Some(pair), _) => {
                if let Some(fault) = fault {
                    show_fault(ui, documents[CONVERTED], fault);
                }
                decision = show_pair(ui, documents, pair, actions);
            }
            (None, None, Some(value)) => {
                if let Some(fault) = fault {
                    show_fault(ui, documents[CONVERTED], fault);
                }
                ui.label(widgets::muted(ui, "No value of the source was found for this one."));
                decision = ui.button("Choose its partner…").clicked().then_some(Decision::Begin(value));
            }
            (None, None, None) => show_verdict(ui, report),
        }
        widgets::paged(ui, "notes", report.notes.len(), 4, &mut |ui, index| {
            widgets::callout(ui, Tone::Info, &widgets::shortened(&report.notes[index], LONGEST_SENTENCE));
        });
        if !self.corrections.is_empty()
            && ui.link(format!("Undo {}", counted(self.corrections.len(), "correction"))).clicked()
        {
            decision = Some(Decision::Forget);
        }
        match decision {
            Some(Decision::Begin(value)) => self.correcting = Some(value),
            Some(Decision::Partner(value, partner)) => {
                self.correct(ui, documents[CONVERTED].model[value].name.clone(), partner)
            }
            Some(Decision::Abandon) => self.correcting = None,
            Some(Decision::Forget) => {
                self.corrections.clear();
                self.renew(ui);
            }
            None => return,
        }
        ui.request_repaint();
    }
}

fn show_verdict(ui: &mut Ui, report: &Report) {
    let (tone, text) = match report.verdict {
        Verdict::Match => (Tone::Success, "The outputs differ by no more than the rounding that their types explain."),
        Verdict::Diverges => {
            (Tone::Error, "The converted model computes something else. Go to the first fault to see why.")
        }
        Verdict::Inconclusive => (Tone::Warning, "No fault was found, but not every output could be compared."),
    };
    widgets::callout(ui, tone, text);
    ui.label(widgets::muted(ui, "Select a node on either canvas to see its counterpart and its error."));
}

fn show_fault(ui: &mut Ui, converted: &Document, fault: &Fault) {
    let mut sentences = vec![format!("This {} is at fault.", converted.model[fault.node].op.spelling)];
    sentences.extend(fault.reasons.iter().cloned());
    if !fault.unpaired_before.is_empty() {
        let count = counted(fault.unpaired_before.len(), "unpaired operation");
        sentences.push(format!("The cause may also lie in the {count} just before it."));
    }
    let lines: Vec<String> = sentences.iter().map(|sentence| widgets::shortened(sentence, LONGEST_SENTENCE)).collect();
    widgets::callout(ui, Tone::Error, &lines.join("\n"));
}

fn show_pair(ui: &mut Ui, documents: [&Document; 2], pair: &Pair, actions: &mut Vec<Action>) -> Option<Decision> {
    let buttons = ui.horizontal_wrapped(|ui| {
        if widgets::button(ui, Icon::Table, "Show both tensors").clicked() {
            actions.push(Action::Command(Command::Show(Pane::Tensor)));
        }
        ui.button("Correct the pair…").clicked().then_some(Decision::Begin(pair.b))
    });
    ui.add_space(space::XS);
    let own = format!("{}; its types explain {}", error_text(pair.own.relative), error_text(pair.noise));
    ui.scope(|ui| {
        ui.spacing_mut().interact_size.y = 0.0;
        for (key, text) in [
            ("Source", documents[SOURCE].model[pair.a].name.as_str()),
            ("Converted", documents[CONVERTED].model[pair.b].name.as_str()),
            ("Paired by", pair.method.name()),
            ("Own error", &own),
            ("Accumulated", &error_text(pair.accumulated.relative)),
        ] {
            ui.horizontal(|ui| {
                let width = ui.label(widgets::muted(ui, key)).rect.width();
                ui.add_space(KEY_WIDTH - width);
                ui.add(Label::new(widgets::shortened(text, 300)).truncate().selectable(true));
            });
        }
    });
    buttons.inner
}

fn show_correcting(ui: &mut Ui, documents: [&Document; 2], value: ValueId) -> Option<Decision> {
    let name = widgets::shortened(&documents[CONVERTED].model[value].name, 80);
    widgets::callout(ui, Tone::Info, &format!("On the source's canvas, select the node that corresponds to {name}."));
    let partner = documents[SOURCE].selected().value.map(|partner| documents[SOURCE].model[partner].name.clone());
    ui.add(
        Label::new(widgets::muted(ui, widgets::shortened(partner.as_deref().unwrap_or("Nothing is selected"), 300)))
            .truncate(),
    );
    let buttons = ui.horizontal(|ui| {
        let paired =
            ui.add_enabled_ui(partner.is_some(), |ui| widgets::primary_button(ui, Icon::Check, "Pair them")).inner;
        let choices = [
            (paired, Decision::Partner(value, partner)),
            (ui.button("It has no partner"), Decision::Partner(value, None)),
            (ui.button("Back"), Decision::Abandon),
        ];
        choices.into_iter().find(|(response, _)| response.clicked()).map(|(_, decision)| decision)
    });
    buttons.inner
}
