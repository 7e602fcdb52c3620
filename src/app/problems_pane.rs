//! The Problems pane: damage in the file, and the faults that show without a run. Errors come first.

use eframe::egui::{Frame, Panel, Ui};

use super::action::Action;
use super::document::Document;
use super::graph_view::Target;
use super::table::{Cell, Column, Sort, Table};
use super::task::Task;
use super::theme::{palette, space};
use super::widgets::{self, Tone};
use tensorscope_core::model::{Diagnostic, Model, Severity};

const COLUMNS: &[Column] = &[
    Column::text("Severity", Some(92.0)),
    Column::text("Place", Some(104.0)),
    Column::name("Node").with_width(280.0),
    Column::text("Problem", None),
];

/// More than any offset, so that errors sort before warnings, and each kind in the order of the file.
const AHEAD: f64 = 1e15;

#[derive(Default)]
pub struct ProblemsPane {
    table: Option<Table>,
    /// Finding the lines reads the whole text.
    listing: Option<Task<Table>>,
    selected: Option<usize>,
}

impl ProblemsPane {
    pub fn show(&mut self, ui: &mut Ui, document: &Document, actions: &mut Vec<Action>) {
        let model = &document.model;
        let listed = model.diagnostics.iter().len();
        let total = count(model);
        if total == 0 {
            widgets::empty_state(ui, "No problems", "The whole file was read, and nothing in it looks odd.");
            return;
        }
        if let Some(Ok(table)) = Task::take_finished(&mut self.listing) {
            self.table = Some(table);
        }
        let Some(table) = &mut self.table else {
            let model = model.clone();
            self.listing.get_or_insert_with(|| Task::spawn(ui, move |_| Ok(list_problems(&model))));
            return;
        };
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
        let Some(index) = table.show(ui, self.selected) else { return };
        self.selected = Some(index);
        if let Some(problem) = model.diagnostics.iter().nth(index) {
            actions.extend(problem.node.map(|node| Action::Reveal(Target::Node(node))));
            actions.extend(offset(model, problem).map(Action::ShowOffset));
        }
    }
}

fn list_problems(model: &Model) -> Table {
    Table::new(COLUMNS, model.diagnostics.iter().map(|problem| row(model, problem)).collect()).sorted(Sort::default())
}

/// The message for where its node is named already.
pub fn without_node<'a>(model: &Model, problem: &'a Diagnostic) -> &'a str {
    let Some(node) = problem.node else { return &problem.message };
    let lead = format!("{} {:?}: ", model[node].op.spelling, model.short_name(node));
    problem.message.strip_prefix(&lead).unwrap_or(&problem.message)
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
    let node = problem.node.map_or("", |node| model.short_name(node));
    vec![severity, place, Cell::text(node), Cell::text(without_node(model, problem))]
}

/// The problem's own place, else that of its node.
fn offset(model: &Model, problem: &Diagnostic) -> Option<usize> {
    let span = problem.node.map(|node| model[node].span).filter(|span| span.start < span.end);
    problem.offset.or(span.map(|span| span.start))
}
