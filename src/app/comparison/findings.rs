//! A report made ready for the window, off the UI thread: tables, canvas colours, and ways from nodes to pairs.

use std::sync::Arc;

use eframe::egui::Color32;
use rustc_hash::FxHashMap;

use super::{CONVERTED, SOURCE};
use crate::app::document::Selected;
use crate::app::graph_view::{Heat, Target, Tint};
use crate::app::table::{Cell, Column, Table};
use crate::app::widgets::{HEAT, counted};
use tensorscope_core::model::{Model, NodeId, ValueId};
use tensorscope_core::tensor::text::rounded;
use tensorscope_core::tensor::view::chunks;
use tensorscope_engine::compare::{Errors, Pair, Report, Structure, percent};

const PAIR_COLUMNS: &[Column] = &[
    Column::number("#", 40.0),
    Column::text("Operator", Some(150.0)),
    Column::text("Converted value", None),
    Column::number("Own", 72.0),
    Column::number("Accumulated", 96.0),
    Column::number("Max abs", 74.0),
    Column::number("Cosine", 72.0),
    Column::number("SNR dB", 68.0),
];

const CHANGE_COLUMNS: &[Column] =
    &[Column::text("Change", Some(84.0)), Column::text("Operator", Some(160.0)), Column::text("Detail", None)];

/// The relative errors at which the colours after the first begin. The last colour is kept for faults.
const STEPS: [f64; 3] = [1e-4, 1e-2, 1e-1];
const LEGEND: [&str; 5] = ["under 0.01%", "from 0.01%", "from 1%", "from 10%", "at fault"];
/// More points than a plot is wide would only cost time in each frame.
const MOST_PLOTTED: usize = 2000;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Measure {
    /// The operation's error when it is given the source's inputs.
    Own,
    Accumulated,
}

impl Measure {
    pub fn of(self, pair: &Pair) -> &Errors {
        if self == Measure::Own { &pair.own } else { &pair.accumulated }
    }
}

pub struct Findings {
    pub report: Report,
    /// What to select on each canvas for each pair.
    pub targets: Vec<[Target; 2]>,
    pub pairs: Table,
    /// The pairs that the plot draws: of very many, the worst of each stretch.
    pub plotted: Vec<usize>,
    pub changes: Table,
    pub change_targets: Vec<[Option<Target>; 2]>,
    /// For each side, the pair that a node or a value belongs to.
    index: [FxHashMap<Target, usize>; 2],
    /// By side, then by measure.
    heats: [[Arc<Heat>; 2]; 2],
    first_fault: [Option<NodeId>; 2],
}

impl Findings {
    pub fn new(models: [&Model; 2], report: Report) -> Findings {
        let producer = |side: usize, value: ValueId| models[side][models[side].unwrapped_value(value)].producer();
        let target = |side: usize, value: ValueId| producer(side, value).map_or(Target::Value(value), Target::Node);
        let targets: Vec<_> =
            report.pairs.iter().map(|pair| [target(SOURCE, pair.a), target(CONVERTED, pair.b)]).collect();
        let mut index = [FxHashMap::default(), FxHashMap::default()];
        for (position, pair) in report.pairs.iter().enumerate() {
            let in_source = pair
                .covers
                .iter()
                .map(|&node| Target::Node(node))
                .chain([targets[position][SOURCE], Target::Value(pair.a)]);
            let in_converted = [targets[position][CONVERTED], Target::Value(pair.b)];
            for (side, key) in in_source.map(|key| (SOURCE, key)).chain(in_converted.map(|key| (CONVERTED, key))) {
                // Where several pairs share a node, it stands for the first, or for the faulty one.
                let known = index[side].entry(key).or_insert(position);
                *known = if pair.at_fault { position } else { *known };
            }
        }
        let heats = [SOURCE, CONVERTED].map(|side| {
            [Measure::Own, Measure::Accumulated].map(|measure| Arc::new(heat(&report, &index[side], measure)))
        });
        let first_fault =
            report.faults.first().map(|fault| [fault.a.and_then(|a| producer(SOURCE, a)), Some(fault.node)]);
        let (change_rows, change_targets) = change_rows(models, &report.structure).into_iter().unzip();
        Findings {
            pairs: Table::new(
                PAIR_COLUMNS,
                report.pairs.iter().map(|pair| pair_row(models[CONVERTED], pair)).collect(),
            ),
            plotted: worst_of_each_stretch(&report.pairs),
            changes: Table::new(CHANGE_COLUMNS, change_rows),
            first_fault: first_fault.unwrap_or_default(),
            report,
            targets,
            change_targets,
            index,
            heats,
        }
    }

    pub fn heat(&self, side: usize, measure: Measure) -> Arc<Heat> {
        self.heats[side][measure as usize].clone()
    }

    pub fn first_fault(&self, side: usize) -> Option<NodeId> {
        self.first_fault[side]
    }

    pub fn pair_of(&self, side: usize, selected: Selected) -> Option<usize> {
        let keys = [selected.value.map(Target::Value), selected.node.map(Target::Node)];
        keys.iter().flatten().find_map(|key| self.index[side].get(key).copied())
    }
}

fn worst_of_each_stretch(pairs: &[Pair]) -> Vec<usize> {
    let worse = |&a: &usize, &b: &usize| {
        let a = &pairs[a];
        let b = &pairs[b];
        a.at_fault.cmp(&b.at_fault).then(a.own.relative.abs().total_cmp(&b.own.relative.abs()))
    };
    let stretches = chunks(0..pairs.len(), pairs.len().div_ceil(MOST_PLOTTED).max(1));
    stretches.filter_map(|stretch| stretch.max_by(worse)).collect()
}

/// A relative error in at most eight characters.
pub fn error_text(relative: f64) -> String {
    match relative {
        0.0 => "0%".to_owned(),
        ..1e-5 => "<0.001%".to_owned(),
        _ => percent(relative),
    }
}

fn colour(pair: &Pair, measure: Measure) -> Color32 {
    HEAT[if pair.at_fault { HEAT.len() - 1 } else { STEPS.partition_point(|&step| step <= measure.of(pair).relative) }]
}

fn heat(report: &Report, index: &FxHashMap<Target, usize>, measure: Measure) -> Heat {
    let tint = |(target, &position): (&Target, &usize)| {
        let (&Target::Node(node), pair) = (target, &report.pairs[position]) else { return None };
        let error = measure.of(pair).relative;
        let weight = if pair.at_fault { f32::INFINITY } else { error as f32 };
        Some((node, Tint { color: colour(pair, measure), badge: error_text(error), weight }))
    };
    Heat {
        title: if measure == Measure::Own { "Own error" } else { "Accumulated error" }.to_owned(),
        legend: HEAT.into_iter().zip(LEGEND.map(String::from)).collect(),
        nodes: index.iter().filter_map(tint).collect(),
    }
}

fn pair_row(converted: &Model, pair: &Pair) -> Vec<Cell> {
    let value = &converted[pair.b];
    let errors = &pair.accumulated;
    let operator = value.producer().map_or("input", |node| converted[node].op.spelling.as_str());
    vec![
        Cell::number(pair.depth.to_string(), pair.depth as f64),
        Cell::text(operator).marked(Some(colour(pair, Measure::Own))),
        Cell::text(value.name.as_str()),
        Cell::number(error_text(pair.own.relative), pair.own.relative),
        Cell::number(error_text(errors.relative), errors.relative),
        Cell::number(rounded(errors.max_abs, 2), errors.max_abs),
        Cell::number(format!("{:.4}", errors.cosine), errors.cosine),
        Cell::number(format!("{:.1}", errors.snr_db()), errors.snr_db()),
    ]
}

fn change_rows([a, b]: [&Model; 2], structure: &Structure) -> Vec<(Vec<Cell>, [Option<Target>; 2])> {
    let mut rows = Vec::new();
    let mut add = |kind: &str, operator: &str, detail: String, nodes: [Option<NodeId>; 2]| {
        let cells = vec![Cell::number(kind, rows.len() as f64), Cell::text(operator), Cell::text(detail)];
        rows.push((cells, nodes.map(|node| node.map(Target::Node))));
    };
    for change in &structure.changes {
        add("changed", &b[change.b].op.spelling, change.description.clone(), [Some(change.a), Some(change.b)]);
    }
    for &node in &structure.added {
        add("added", &b[node].op.spelling, b[node].scoped_name().to_string(), [None, Some(node)]);
    }
    for &node in &structure.removed {
        add("removed", &a[node].op.spelling, a[node].scoped_name().to_string(), [Some(node), None]);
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
    rows
}
