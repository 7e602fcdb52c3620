//! The parts of a report as tables.

use std::sync::Arc;

use tensorscope_core::model::{Model, NodeId};
use tensorscope_core::tensor::text::rounded;
use tensorscope_engine::compare::{Kind, Report, Row, Share, Structure, percent};

use super::inputs::Setup;
use super::marks::{Measure, colour, target};
use super::{CONVERTED, SOURCE};
use crate::app::graph_view::Target;
use crate::app::table::{Cell, Column, Table};
use crate::app::widgets::{HEAT, counted};

const ROW_COLUMNS: &[Column] = &[
    Column::number("#", 44.0),
    Column::text("Operator", Some(150.0)),
    Column::name("Converted value"),
    Column::number("Own", 72.0),
    Column::number("Accumulated", 96.0),
    Column::number("Max abs", 74.0),
    Column::number("Cosine", 72.0),
    Column::number("SNR dB", 68.0),
];
const OUTPUT_COLUMNS: &[Column] = &[
    Column::name("Output"),
    Column::number("Error", 72.0),
    Column::number("Cosine", 76.0),
    Column::number("Same top class", 110.0),
    Column::text("Remark", None),
];
const FAULT_COLUMNS: &[Column] = &[
    Column::number("#", 44.0),
    Column::text("Operator", Some(180.0)),
    Column::name("Converted value"),
    Column::text("Cause", Some(130.0)),
    Column::number("Effect", 68.0),
];
const CHANGE_COLUMNS: &[Column] =
    &[Column::text("Change", Some(84.0)), Column::text("Operator", Some(160.0)), Column::text("Detail", None)];

type Targets = [Option<Target>; 2];

/// A table, and what each of its rows selects on each canvas.
pub struct Listing {
    pub table: Table,
    pub targets: Vec<Targets>,
}

impl Listing {
    fn new(columns: &'static [Column], rows: impl IntoIterator<Item = (Vec<Cell>, Targets)>) -> Listing {
        let (cells, targets) = rows.into_iter().unzip();
        Listing { table: Table::new(columns, cells), targets }
    }
}

fn share(error: f64) -> Cell {
    Cell::number(percent(error), error)
}

pub fn rows(setup: &Setup, report: &Report) -> Table {
    Table::new(ROW_COLUMNS, report.rows.iter().map(|row| row_cells(setup, row)).collect())
}

fn row_cells(setup: &Setup, row: &Row) -> Vec<Cell> {
    let models = setup.models();
    let side = setup.judged_side();
    let value = row.pair.as_ref().filter(|_| side == SOURCE).map_or(row.b, |pair| pair.a);
    let operator = models[side][value].producer().map_or("input", |node| &models[side][node].op.spelling);
    let iteration = row.frame.iteration().map(|number| format!(" in iteration {number}")).unwrap_or_default();
    let mut cells = vec![
        Cell::number(row.depth.to_string(), row.depth as f64),
        Cell::text(operator).marked(colour(row, Measure::Own)),
        Cell::text(format!("{}{iteration}", models[CONVERTED].short_name(row.b))),
    ];
    match &row.pair {
        Some(pair) => {
            let errors = &pair.accumulated;
            cells.extend([
                share(pair.own.relative),
                share(errors.relative),
                Cell::number(rounded(errors.max_abs, 2), errors.max_abs),
                Cell::number(format!("{:.4}", errors.cosine), errors.cosine),
                Cell::number(format!("{:.1}", errors.snr_db()), errors.snr_db()),
            ]);
        }
        None => {
            let state = if row.judged { "judged later" } else { "not judged" };
            cells.extend(["", state, "", "", ""].map(|text| Cell::text(text).dimmed(true)));
        }
    }
    cells
}

pub fn outputs([a, b]: [&Arc<Model>; 2], report: &Report) -> Listing {
    let rows = report.output_groups().into_iter().map(|group| {
        let output = group.worst;
        let mark = if output.error > report.max_error { HEAT.last() } else { HEAT.first() };
        let cells = vec![
            Cell::text(group.label).marked(mark.copied()),
            share(output.error),
            Cell::number(format!("{:.5}", output.cosine), output.cosine),
            Cell::text(output.top_class.map(Share::text).unwrap_or_default()),
            Cell::text(output.remarks(report.samples)),
        ];
        (cells, [Some(target(a, output.a)), Some(target(b, output.b))])
    });
    Listing::new(OUTPUT_COLUMNS, rows)
}

pub fn faults([a, b]: [&Arc<Model>; 2], report: &Report) -> Listing {
    let mut rows = Vec::new();
    for group in report.fault_groups() {
        for (position, fault) in group.into_iter().enumerate() {
            let cause = fault.reason.as_ref().map_or(fault.kind.name(), |reason| reason.cause.id()).replace('_', " ");
            let mark = if fault.kind == Kind::Logic { HEAT[4] } else { HEAT[3] };
            // Those with the same cause as the one above stand back.
            let is_repeat = position > 0;
            let cells = vec![
                Cell::number(fault.depth.to_string(), fault.depth as f64),
                Cell::text(fault.operator.as_str()).marked(Some(mark)).dimmed(is_repeat),
                Cell::text(b.short_name(fault.b).as_str()),
                Cell::text(cause).dimmed(is_repeat),
                fault.effect.map_or(Cell::text(""), share),
            ];
            rows.push((cells, [fault.a.map(|value| target(a, value)), Some(target(b, fault.b))]));
        }
    }
    Listing::new(FAULT_COLUMNS, rows)
}

pub fn changes([a, b]: [&Arc<Model>; 2], structure: &Structure) -> Listing {
    let mut rows = Vec::new();
    let mut add = |kind: &str, operator: &str, detail: String, nodes: [Option<NodeId>; 2]| {
        let cells = vec![Cell::number(kind, rows.len() as f64), Cell::text(operator), Cell::text(detail)];
        rows.push((cells, nodes.map(|node| node.map(Target::Node))));
    };
    for change in &structure.changes {
        add("changed", &b[change.b].op.spelling, change.description.clone(), [Some(change.a), Some(change.b)]);
    }
    for &node in &structure.added {
        add("added", &b[node].op.spelling, b.short_name(node).to_string(), [None, Some(node)]);
    }
    for &node in &structure.removed {
        add("removed", &a[node].op.spelling, a.short_name(node).to_string(), [Some(node), None]);
    }
    for (node, parts) in &structure.fused {
        let operators: Vec<&str> = parts.iter().map(|&part| a[part].op.spelling.as_str()).collect();
        add("fused", &b[*node].op.spelling, operators.join(" + "), [parts.last().copied(), Some(*node)]);
    }
    for (operator, before, after) in &structure.operator_counts {
        add(
            "count",
            operator,
            format!("{} in the source, {after} after conversion", counted(*before, "node")),
            [None, None],
        );
    }
    Listing::new(CHANGE_COLUMNS, rows)
}
