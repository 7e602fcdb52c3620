//! Where a report's rows lie on the canvases, and the colours that they give them.

use eframe::egui::Color32;
use rustc_hash::FxHashMap;
use tensorscope_core::model::{Model, ValueId};
use tensorscope_engine::compare::{Errors, Pair, Report, Row, percent};

use crate::app::graph_view::{Heat, Target, Tint};
use crate::app::widgets::HEAT;

/// The relative errors at which the colours after the first begin. The last colour is kept for faults.
const STEPS: [f64; 3] = [1e-4, 1e-2, 1e-1];
const LEGEND: [&str; 5] = ["under 0.01%", "from 0.01%", "from 1%", "from 10%", "at fault"];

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

/// The node that gives `value`, or else the value itself.
pub fn target(model: &Model, value: ValueId) -> Target {
    model[model.unwrapped_value(value)].producer().map_or(Target::Value(value), Target::Node)
}

/// None for a row with no partner that is not at fault.
pub fn colour(row: &Row, measure: Measure) -> Option<Color32> {
    if row.at_fault {
        return HEAT.last().copied();
    }
    let error = measure.of(row.pair.as_ref()?).relative;
    Some(HEAT[STEPS.partition_point(|&step| step <= error)])
}

pub fn heat(report: &Report, index: &FxHashMap<Target, usize>, measure: Measure) -> Heat {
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
