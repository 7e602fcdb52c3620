//! The Tables pane: all weights, and the costs by operator and by module.

use std::sync::Arc;

use anyhow::Result;
use eframe::egui::Ui;

use super::action::{Action, Export, FilePurpose};
use super::document::Document;
use super::graph_view::Target;
use super::table::{Cell, Column, Table};
use super::task::{Task, discard_any};
use super::widgets::{self, Icon, RowSide, Tone, counted};
use crate::layout::Diagram;
use crate::tables::{self, RowSubject, Times};
use tensorscope_core::job::Job;
use tensorscope_core::tensor::export::write_atomically;

const FIGURE_WIDTH: f32 = 108.0;
const TEXT_WIDTH: f32 = 190.0;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Kind {
    #[default]
    Weights,
    Operators,
    Modules,
}

/// What a table is made from.
#[derive(Clone)]
struct Inputs {
    kind: Kind,
    diagram: Arc<Diagram>,
    times: Option<Arc<Times>>,
}

struct Listing {
    source: Arc<tables::Table>,
    table: Table,
}

#[derive(Default)]
pub struct TablesPane {
    kind: Kind,
    inputs: Option<Inputs>,
    task: Option<Task<Listing>>,
    listing: Option<Result<Listing>>,
    selected: Option<usize>,
}

impl TablesPane {
    pub fn show(&mut self, ui: &mut Ui, document: &Document, actions: &mut Vec<Action>) {
        self.show_bar(ui, document, actions);
        self.update(ui, document);
        let listing = match &mut self.listing {
            Some(Ok(listing)) => listing,
            Some(Err(error)) => return widgets::callout(ui, Tone::Error, &format!("{error:#}")),
            None => return,
        };
        if listing.source.rows.is_empty() {
            return widgets::empty_state(ui, "Nothing to list", "The file holds none of these.");
        }
        let Some(row) = ui.push_id(self.kind as u8, |ui| listing.table.show(ui, self.selected)).inner else { return };
        self.selected = Some(row);
        actions.extend(listing.source.rows[row].subject.map(|subject| match subject {
            RowSubject::Node(node) => Action::Reveal(Target::Node(node)),
            RowSubject::Value(value) => Action::Reveal(Target::Value(value)),
            RowSubject::Group(group) => Action::FitGroup(group),
            RowSubject::Graph(graph) => Action::ShowGraph(graph),
        }));
    }

    fn show_bar(&mut self, ui: &mut Ui, document: &Document, actions: &mut Vec<Action>) {
        let modules = if document.view.diagram().groups.has_modules() { "Modules" } else { "Groups" };
        let kinds = [(Kind::Weights, "Weights"), (Kind::Operators, "Operators"), (Kind::Modules, modules)];
        let listing = self.listing.as_ref().and_then(|listing| listing.as_ref().ok());
        widgets::split_row(ui, &mut |ui, side| match (side, listing) {
            (RowSide::Left, _) => {
                widgets::segmented(ui, &mut self.kind, &kinds);
                let mut note =
                    listing.map_or("Counting…".to_owned(), |listing| counted(listing.source.rows.len(), "row"));
                if self.kind != Kind::Weights && document.debugger.profile().value().is_none() {
                    note += ". A run adds the times.";
                }
                ui.label(widgets::muted(ui, note));
            }
            (RowSide::Right, Some(listing)) => {
                if widgets::button(ui, Icon::Export, "Export…").clicked() {
                    actions.push(Action::ChooseFile(FilePurpose::Export(export(document, listing.source.clone()))));
                }
                if widgets::button(ui, Icon::Copy, "Copy").clicked() {
                    ui.copy_text(listing.table.to_text());
                }
            }
            (RowSide::Right, None) => {}
        });
    }

    /// Makes the table again when what it is made from has changed.
    fn update(&mut self, ui: &Ui, document: &Document) {
        let times = document.debugger.profile().value().map(|profile| profile.times.clone());
        let inputs = Inputs { kind: self.kind, diagram: document.view.diagram().clone(), times };
        if self.inputs.as_ref().is_none_or(|known| !known.give_the_same_table_as(&inputs)) {
            // The rows of the old table may lead to groups of another diagram.
            discard_any(ui, self.listing.take());
            self.selected = None;
            self.inputs = Some(inputs.clone());
            self.task = Some(Task::spawn(ui, move |job| inputs.list(job)));
        }
        if let Some(listing) = Task::take_finished(&mut self.task) {
            self.listing = Some(listing);
            ui.request_repaint();
        }
    }
}

impl Inputs {
    fn give_the_same_table_as(&self, other: &Inputs) -> bool {
        let has_same_times = self.times.as_ref().map(Arc::as_ptr) == other.times.as_ref().map(Arc::as_ptr);
        let has_same_costs = Arc::ptr_eq(&self.diagram, &other.diagram) && has_same_times;
        self.kind == other.kind && (self.kind == Kind::Weights || has_same_costs)
    }

    fn list(&self, job: &Job) -> Result<Listing> {
        let times = self.times.clone().unwrap_or_default();
        let source = match self.kind {
            Kind::Weights => tables::weights(&self.diagram.model),
            Kind::Operators => tables::by_operator(&self.diagram, &times, job)?,
            Kind::Modules => tables::by_module(&self.diagram, &times, job)?,
        };
        let mut columns = vec![Column::name(source.columns[0].title)];
        for column in &source.columns[1..] {
            columns.push(if column.is_numeric {
                Column::number(column.title, FIGURE_WIDTH)
            } else {
                Column::text(column.title, Some(TEXT_WIDTH))
            });
        }
        let rows = source.rows.iter().map(|row| row.cells.iter().map(Cell::from).collect());
        Ok(Listing { table: Table::new(columns, rows.collect()), source: Arc::new(source) })
    }
}

fn export(document: &Document, table: Arc<tables::Table>) -> Export {
    Export {
        what: "the table",
        file_name: document.file_name_with("csv"),
        write: Box::new(move |path, _| write_atomically(path, |out| table.write_csv(out))),
    }
}
