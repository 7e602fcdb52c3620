//! The Problems pane: what the reader had to say about the file, errors first.

use eframe::egui::{Frame, Panel, Ui};

use super::table::{Cell, Column, Sort, Table};
use super::theme::{palette, space};
use super::widgets::{self, Tone};
use tensorscope_core::model::{Diagnostic, Model, Severity};

const COLUMNS: &[Column] =
    &[Column::text("Severity", Some(92.0)), Column::text("Place", Some(104.0)), Column::text("Problem", None)];

/// More than any offset, so that errors sort before warnings, and each kind in the order of the file.
const AHEAD: f64 = 1e15;

pub struct ProblemsPane {
    table: Table,
    selected: Option<usize>,
}

impl ProblemsPane {
    /// Finding the lines reads the whole text, so this belongs on the loading thread.
    pub fn new(model: &Model) -> ProblemsPane {
        let table = Table::new(COLUMNS, model.diagnostics.iter().map(|problem| row(model, problem)).collect());
        ProblemsPane { table: table.sorted(Sort::default()), selected: None }
    }

    /// Gives the problem that was clicked.
    pub fn show<'m>(&mut self, ui: &mut Ui, model: &'m Model) -> Option<&'m Diagnostic> {
        let (listed, total) = (model.diagnostics.iter().len(), count(model));
        if total == 0 {
            widgets::empty_state(ui, "No problems", "The whole file was read, and nothing in it looks odd.");
            return None;
        }
        if listed < total {
            ui.colored_label(palette(ui).muted, format!("The first {listed} of {total} problems"));
        }
        if let Some(problem) = self.selected.and_then(|index| model.diagnostics.iter().nth(index)) {
            Panel::bottom("whole problem").frame(Frame::new().inner_margin(space::S)).show_separator_line(false).show(
                ui,
                |ui| {
                    widgets::callout(ui, tone(problem), &widgets::shortened(&problem.message, 400));
                },
            );
        }
        self.selected = Some(self.table.show(ui, self.selected)?);
        model.diagnostics.iter().nth(self.selected?)
    }
}

pub fn tone(problem: &Diagnostic) -> Tone {
    if problem.severity == Severity::Error { Tone::Error } else { Tone::Warning }
}

pub fn count(model: &Model) -> usize {
    model.diagnostics.count(Severity::Error) + model.diagnostics.count(Severity::Warning)
}

fn row(model: &Model, problem: &Diagnostic) -> Vec<Cell> {
    let position = offset(model, problem).map_or(f64::from(u32::MAX), |offset| offset as f64);
    let severity = match problem.severity {
        Severity::Error => Cell::number("Error", position - AHEAD).marked(Some(widgets::HEAT[4])),
        Severity::Warning => Cell::number("Warning", position).marked(Some(widgets::HEAT[3])),
    };
    let place = match (offset(model, problem), &model.source) {
        (Some(offset), Some(source)) => {
            let (line, column) = source.line_and_column(offset);
            Cell::number(format!("line {line}:{column}"), offset as f64)
        }
        (Some(offset), None) => Cell::number(format!("byte {offset}"), offset as f64),
        (None, _) => Cell::text(""),
    };
    vec![severity, place, Cell::text(&problem.message)]
}

/// The problem's own place, else that of its node.
pub fn offset(model: &Model, problem: &Diagnostic) -> Option<usize> {
    let span = problem.node.map(|node| model[node].span).filter(|span| span.start < span.end);
    problem.offset.or(span.map(|span| span.start))
}
