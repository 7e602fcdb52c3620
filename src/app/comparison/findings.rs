//! A report made ready for the window, off the UI thread: tables, canvas colours, and ways from nodes to rows.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use tensorscope_core::tensor::view::chunks;
use tensorscope_engine::compare::{Fault, Pair, Report, Row};

use super::inputs::Setup;
use super::marks::{Measure, heat, target};
use super::tables::{self, Listing};
use super::{CONVERTED, SOURCE};
use crate::app::document::Selected;
use crate::app::graph_view::{Heat, Target};
use crate::app::table::Table;

/// More points than a plot is wide would only cost time in each frame.
const MOST_PLOTTED: usize = 2000;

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
