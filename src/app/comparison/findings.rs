//! A report made ready for the window, off the UI thread: tables, canvas colours, and ways from nodes to rows.

use std::sync::Arc;

use eframe::egui::Color32;
use rustc_hash::FxHashMap;
use tensorscope_core::model::{Model, ValueId};
use tensorscope_core::tensor::view::chunks;
use tensorscope_engine::compare::{Errors, Fault, Pair, Report, Row, percent};

use super::inputs::Setup;
use super::tables::{self, Listing};
use super::{CONVERTED, SOURCE};
use crate::app::document::Selected;
use crate::app::graph_view::{Heat, Target, Tint};
use crate::app::table::Table;
use crate::app::widgets::HEAT;

/// The relative errors at which the colours after the first begin. The last colour is kept for faults.
const STEPS: [f64; 3] = [1e-4, 1e-2, 1e-1];
const LEGEND: [&str; 5] = ["under 0.01%", "from 0.01%", "from 1%", "from 10%", "at fault"];
/// More points than a plot is wide would only cost time in each frame.
const MOST_PLOTTED: usize = 2000;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Measure {
    /// The operation's error when it is given the source's inputs.
    #[default]
    Own,
    Accumulated,
}

impl Measure {
    pub fn of(self, pair: &Pair) -> &Errors {
        if self == Measure::Own { &pair.own } else { &pair.accumulated }
    }
}

pub struct Findings {
    pub setup: Setup,
    pub report: Arc<Report>,
    /// What to select on each canvas for each row.
    pub targets: Vec<[Option<Target>; 2]>,
    pub rows: Table,
    /// The rows that the plot draws: of very many, the worst of each stretch.
    pub plotted: Vec<usize>,
    pub outputs: Listing,
    /// The first is the earliest wrong operation, or else the loss of precision that does most harm.
    pub faults: Listing,
    pub changes: Listing,
    /// For each side, the row that a node or a value belongs to.
    index: [FxHashMap<Target, usize>; 2],
    /// By side, then by measure.
    heats: [[Arc<Heat>; 2]; 2],
}

/// The node that gives `value`, or else the value itself.
pub fn target(model: &Model, value: ValueId) -> Target {
    model[model.unwrapped_value(value)].producer().map_or(Target::Value(value), Target::Node)
}

impl Findings {
    pub fn new(setup: Setup, report: Report) -> Findings {
        let [a, b] = setup.models();
        let both = |row: &Row| [row.pair.as_ref().map(|pair| target(a, pair.a)), Some(target(b, row.b))];
        let targets: Vec<_> = report.rows.iter().map(both).collect();
        let mut index = [FxHashMap::default(), FxHashMap::default()];
        for (position, row) in report.rows.iter().enumerate() {
            let mut keys = [Vec::from_iter(targets[position][SOURCE]), vec![target(b, row.b), Target::Value(row.b)]];
            if let Some(pair) = &row.pair {
                keys[SOURCE].extend(pair.covers.iter().map(|&node| Target::Node(node)).chain([Target::Value(pair.a)]));
            }
            for (known, keys) in index.iter_mut().zip(keys) {
                for key in keys {
                    // Where several rows share a node, it stands for the first, or for the first at fault.
                    let first: &mut usize = known.entry(key).or_insert(position);
                    if row.at_fault && !report.rows[*first].at_fault {
                        *first = position;
                    }
                }
            }
        }
        let heats = [SOURCE, CONVERTED].map(|side| {
            [Measure::Own, Measure::Accumulated].map(|measure| Arc::new(heat(&report, &index[side], measure)))
        });
        Findings {
            rows: tables::rows(&setup, &report),
            plotted: worst_of_each_stretch(&report.rows),
            outputs: tables::outputs([a, b], &report),
            faults: tables::faults([a, b], &report),
            changes: tables::changes([a, b], &report.structure),
            report: Arc::new(report),
            setup,
            targets,
            index,
            heats,
        }
    }

    pub fn heat(&self, side: usize, measure: Measure) -> Arc<Heat> {
        self.heats[side][measure as usize].clone()
    }

    pub fn first_fault(&self) -> [Option<Target>; 2] {
        self.faults.targets.first().copied().unwrap_or_default()
    }

    pub fn row_of(&self, side: usize, selected: Selected) -> Option<usize> {
        let keys = [selected.value.map(Target::Value), selected.node.map(Target::Node)];
        keys.iter().flatten().find_map(|key| self.index[side].get(key).copied())
    }

    /// The fault at what is selected on the converted side.
    pub fn fault_at(&self, selected: Selected) -> Option<&Fault> {
        let is_there =
            |fault: &&Fault| selected.value == Some(fault.b) || (fault.node.is_some() && fault.node == selected.node);
        self.report.faults.iter().find(is_there)
    }
}

fn worst_of_each_stretch(rows: &[Row]) -> Vec<usize> {
    let paired: Vec<(usize, &Pair)> =
        rows.iter().enumerate().filter_map(|(index, row)| Some((index, row.pair.as_ref()?))).collect();
    let worse = |(x, p): &&(usize, &Pair), (y, q): &&(usize, &Pair)| {
        rows[*x].at_fault.cmp(&rows[*y].at_fault).then(p.own.relative.total_cmp(&q.own.relative))
    };
    let stretches = chunks(0..paired.len(), paired.len().div_ceil(MOST_PLOTTED).max(1));
    stretches.filter_map(|stretch| Some(paired[stretch].iter().max_by(worse)?.0)).collect()
}

/// None for a row with no partner that is not at fault.
pub fn colour(row: &Row, measure: Measure) -> Option<Color32> {
    if row.at_fault {
        return HEAT.last().copied();
    }
    let error = measure.of(row.pair.as_ref()?).relative;
    Some(HEAT[STEPS.partition_point(|&step| step <= error)])
}

fn heat(report: &Report, index: &FxHashMap<Target, usize>, measure: Measure) -> Heat {
    let tint = |(target, &position): (&Target, &usize)| {
        let &Target::Node(node) = target else { return None };
        let row = &report.rows[position];
        let error = row.pair.as_ref().map(|pair| measure.of(pair).relative);
        let weight = if row.at_fault { f32::INFINITY } else { error? as f32 };
        Some((node, Tint { color: colour(row, measure)?, badge: error.map(percent).unwrap_or_default(), weight }))
    };
    Heat {
        title: if measure == Measure::Own { "Own error" } else { "Accumulated error" }.to_owned(),
        legend: HEAT.into_iter().zip(LEGEND.map(String::from)).collect(),
        nodes: index.iter().filter_map(tint).collect(),
    }
}
