//! The summary of the selected group, or of the graph: totals, operators and the groups inside.

use std::sync::Arc;

use anyhow::Result;
use eframe::egui::{Align2, Color32, Link, Rect, Response, Sense, Ui, vec2};

use crate::app::action::Action;
use crate::app::graph_view::GraphView;
use crate::app::task::Background;
use crate::app::theme::{self, space};
use crate::app::widgets::{self, Tone, paint_line, paint_swatch};
use crate::layout::summary::{Summary, Totals, abbreviated};
use crate::layout::{Diagram, Part, ROOT, elide};
use tensorscope_core::job::Job;
use tensorscope_core::model::catalogue::Category;
use tensorscope_core::tensor::alloc::format_bytes;
use tensorscope_core::tensor::text::grouped;

const ROW_HEIGHT: f32 = 21.0;
const COLUMN_WIDTH: f32 = 52.0;
/// A longer table is cut here until the user asks for more.
const SHORT_TABLE: usize = 12;
const LONG_TABLE: usize = 300;

#[derive(Default)]
pub struct SummaryTables {
    /// The diagram and the group that are summarized.
    subject: Option<(Arc<Diagram>, u32)>,
    summary: Background<Summary>,
    lists_all_operators: bool,
    lists_all_groups: bool,
}

/// The heaviest groups first, since only some are listed.
fn summarize(diagram: &Diagram, group: u32, job: &Job) -> Result<Summary> {
    let mut summary = Summary::new(diagram, group, job)?;
    summary.groups.sort_by_key(|(_, totals)| std::cmp::Reverse((totals.multiply_adds, totals.parameters)));
    Ok(summary)
}

impl SummaryTables {
    pub fn show(&mut self, ui: &mut Ui, view: &GraphView, actions: &mut Vec<Action>) {
        let diagram = view.diagram();
        let group = if let Some(Part::Group(group)) = view.selection().part { group } else { ROOT };
        if !self.subject.as_ref().is_some_and(|known| Arc::ptr_eq(&known.0, diagram) && known.1 == group) {
            *self = SummaryTables { subject: Some((diagram.clone(), group)), ..SummaryTables::default() };
            let diagram = diagram.clone();
            self.summary.start(ui, move |job| summarize(&diagram, group, job));
        }
        self.summary.poll(ui);
        if let Some(error) = self.summary.error() {
            return widgets::callout(ui, Tone::Error, &format!("{error:#}"));
        }
        let Some(summary) = self.summary.value() else {
            ui.label(widgets::muted(ui, "Counting…"));
            return;
        };
        ui.scope(|ui| {
            ui.spacing_mut().item_spacing.y = 0.0;
            show_totals(ui, summary.totals);
            let mut rows =
                summary.operators.iter().map(|(name, category, totals)| (name.as_str(), Some(*category), *totals));
            show_table(ui, "Operators", &mut rows, summary.totals, &mut self.lists_all_operators);
            let mut rows =
                summary.groups.iter().map(|&(group, totals)| (diagram.groups[group].name.as_str(), None, totals));
            if let Some(row) = show_table(ui, "Groups", &mut rows, summary.totals, &mut self.lists_all_groups) {
                actions.push(Action::FitGroup(summary.groups[row].0));
            }
        });
    }
}

/// Flush right in their columns. Gives the room that is left for the row's name.
fn paint_cells(ui: &Ui, rect: Rect, cells: [&str; 3], color: Color32) -> Rect {
    for (from_right, cell) in cells.into_iter().rev().enumerate() {
        let right = rect.right() - COLUMN_WIDTH * from_right as f32;
        paint_line(ui, rect.with_max_x(right), Align2::RIGHT_CENTER, cell, theme::small(), color);
    }
    rect.with_max_x(rect.right() - 2.7 * COLUMN_WIDTH)
}

fn figure(count: u64) -> String {
    if count == 0 { String::new() } else { abbreviated(count) }
}

fn allocate_row(ui: &mut Ui, sense: Sense) -> (Rect, Response) {
    ui.allocate_exact_size(vec2(ui.available_width(), ROW_HEIGHT), sense)
}

fn show_totals(ui: &mut Ui, totals: Totals) {
    let multiply_adds = match (totals.multiply_adds, totals.uncounted) {
        (count, 0) => abbreviated(count),
        (0, _) => "unknown".to_owned(),
        (count, _) => format!("at least {}", abbreviated(count)),
    };
    let facts = [
        ("Operations", grouped(totals.operations), "Without folded constants; a function counts once for each call"),
        (
            "Parameters",
            grouped(totals.parameters as usize),
            "The elements of float and quantized constants and variables",
        ),
        ("Stored", format_bytes(totals.bytes as f64), "The size of all constants and variables but strings"),
        ("Multiply-adds", multiply_adds, "Of convolutions and matrix products whose shapes are known"),
    ];
    for (name, value, meaning) in facts {
        let colors = theme::palette(ui);
        let (rect, response) = allocate_row(ui, Sense::hover());
        paint_line(ui, rect, Align2::LEFT_CENTER, name, theme::body(), colors.muted);
        paint_line(ui, rect, Align2::RIGHT_CENTER, &value, theme::body(), colors.text);
        response.on_hover_text(meaning);
    }
}

type Rows<'a, 'b> = &'a mut dyn ExactSizeIterator<Item = (&'b str, Option<Category>, Totals)>;

/// Gives the row that was clicked. Behind each row, a bar shows its share of the work.
fn show_table(ui: &mut Ui, title: &str, rows: Rows<'_, '_>, whole: Totals, is_long: &mut bool) -> Option<usize> {
    let count = rows.len();
    let colors = theme::palette(ui);
    if count == 0 {
        return None;
    }

    ui.add_space(space::L);
    let (heading, _) = allocate_row(ui, Sense::hover());
    let rest = paint_cells(ui, heading, ["ops", "params", "MACs"], colors.faint);
    paint_line(ui, rest, Align2::LEFT_CENTER, &title.to_uppercase(), theme::semibold(10.5), colors.muted);

    let shown = if *is_long { LONG_TABLE } else { SHORT_TABLE };
    let mut clicked = None;
    for (index, (name, category, totals)) in rows.take(shown).enumerate() {
        let (rect, response) = allocate_row(ui, if category.is_none() { Sense::click() } else { Sense::hover() });
        if !ui.is_rect_visible(rect) {
            continue;
        }
        widgets::paint_highlight(ui, &response, false);
        let share = totals.multiply_adds as f32 / whole.multiply_adds.max(1) as f32;
        let bar = rect.shrink2(vec2(0.0, 2.0)).with_min_x(rect.right() - share * (COLUMN_WIDTH - space::M));
        ui.painter().rect_filled(bar, 2.0, colors.accent_wash);

        let cells = [grouped(totals.operations), figure(totals.parameters), figure(totals.multiply_adds)];
        let rest = paint_cells(ui, rect, cells.each_ref().map(String::as_str), colors.muted);
        let start =
            category.map_or(rest.left(), |category| paint_swatch(ui, rest.translate(vec2(-3.0, 0.0)), category));
        paint_line(ui, rest.with_min_x(start), Align2::LEFT_CENTER, name, theme::small(), colors.text);
        if response.on_hover_text(elide(name, 200).as_str()).clicked() {
            clicked = Some(index);
        }
    }
    if count > shown {
        let text = format!("{} more", grouped(count - shown));
        *is_long |= ui.add_enabled(!*is_long, Link::new(text)).clicked();
    }
    clicked
}
