//! Figures for each node of a run, as a table and as colours for the canvas.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use rustc_hash::FxHashMap;

use super::execution::computes;
use super::options::Colouring;
use super::values::RunValues;
use crate::app::graph_view::{Heat, Tint};
use crate::app::table::{Cell, Column};
use crate::app::widgets::HEAT;
use crate::layout::operator_title;
use crate::tables::{Times, duration_text};
use tensorscope_core::job::Job;
use tensorscope_core::model::{Model, NodeId, ValueId};
use tensorscope_core::tensor::stats::Statistics;
use tensorscope_core::tensor::text::{percentage, rounded};
use tensorscope_core::tensor::{DType, Tensor, View};

/// The operator comes last, since a narrow pane cuts that end off and most names give it away.
pub const COLUMNS: &[Column] = &[
    Column::number("#", 46.0),
    Column::name("Node"),
    Column::number("Time", 70.0),
    Column::number("Min", 80.0),
    Column::number("Max", 80.0),
    Column::number("Zeros", 58.0),
    Column::number("Saturated", 80.0),
    Column::text("Operator", Some(150.0)),
];

impl Colouring {
    pub const ALL: [Colouring; 4] = [Colouring::Time, Colouring::Range, Colouring::Zeros, Colouring::Saturation];

    /// The legend's title, where each step after the first begins, and the unit of those figures.
    fn scale(self) -> (&'static str, [f64; 4], &'static str) {
        match self {
            Colouring::Time => ("Share of the run's time", [0.5, 2.0, 5.0, 15.0], "%"),
            Colouring::Range => ("Largest magnitude", [1.0, 10.0, 100.0, 65504.0], ""),
            Colouring::Zeros => ("Zeros", [10.0, 40.0, 70.0, 95.0], "%"),
            Colouring::Saturation => ("Values at the limits", [0.1, 1.0, 5.0, 20.0], "%"),
        }
    }
}

/// Of a node's first output, in real values.
struct OutputFigures {
    count: usize,
    /// With infinities, and NaN if no value is a number.
    range: (f64, f64),
    has_nan: bool,
    zeros: usize,
    saturated: usize,
}

struct NodeProfile {
    node: NodeId,
    time: Duration,
    figures: Option<OutputFigures>,
    is_stale: bool,
}

pub struct RunProfile {
    /// The node of each row.
    pub nodes: Vec<NodeId>,
    row_of: FxHashMap<NodeId, usize>,
    pub rows: Arc<Vec<Vec<Cell>>>,
    pub times: Arc<Times>,
    heats: [Arc<Heat>; 4],
}

impl RunProfile {
    pub fn of(model: &Model, values: &RunValues, job: &Job) -> Result<RunProfile> {
        let mut profiles = Vec::new();
        for (node, timing) in values.recorder.timings().filter(|&(node, _)| computes(model, node)) {
            job.check()?;
            let output = model[node].outputs.first().and_then(|&value| Some((value, values.get(model, value)?)));
            let figures = output.and_then(|(value, tensor)| OutputFigures::of(model, value, tensor, job));
            let is_stale = model[node].outputs.iter().any(|&value| values.is_stale(model, value));
            profiles.push(NodeProfile { node, time: timing.total, figures, is_stale });
        }
        // A node's time includes what it calls, so only the others add up to the whole.
        let total: Duration =
            profiles.iter().filter(|profile| is_leaf(model, profile.node)).map(|profile| profile.time).sum();
        let rows = profiles.iter().enumerate().map(|(index, profile)| profile.row(model, index));
        Ok(RunProfile {
            row_of: profiles.iter().map(|profile| profile.node).zip(0..).collect(),
            nodes: profiles.iter().map(|profile| profile.node).collect(),
            rows: Arc::new(rows.collect()),
            times: Arc::new(profiles.iter().map(|profile| (profile.node, profile.time)).collect()),
            heats: Colouring::ALL.map(|colouring| Arc::new(heat(&profiles, colouring, total))),
        })
    }

    pub fn row_of(&self, node: NodeId) -> Option<usize> {
        self.row_of.get(&node).copied()
    }

    pub fn heat(&self, colouring: Colouring) -> Arc<Heat> {
        self.heats[colouring as usize].clone()
    }
}

fn is_leaf(model: &Model, node: NodeId) -> bool {
    model[node].regions.is_empty() && model.callees(node).next().is_none()
}

impl OutputFigures {
    fn of(model: &Model, value: ValueId, tensor: &Tensor, job: &Job) -> Option<OutputFigures> {
        if !tensor.dtype().is_plain() || tensor.is_empty() {
            return None;
        }
        let stored = View::from(tensor.clone());
        let quantization = if tensor.dtype().is_integer() { model[value].ty.quantization.as_ref() } else { None };
        let as_stored = Statistics::of_view(&stored, None, job).ok()?;
        let limits = quantization.and_then(|quantization| as_stored.storage_limits(quantization));
        let (low, high) = match as_stored.at_limits(limits) {
            Some(counts) => counts,
            // Floats are clipped where several share the largest value, as after ReLU6.
            None if as_stored.at_extremes.1 > 1 => (0, as_stored.at_extremes.1),
            None => (0, 0),
        };
        let real = match quantization {
            Some(quantization) => {
                Statistics::of_view(&stored.dequantized(quantization.clone()).ok()?, None, job).ok()?
            }
            None => as_stored,
        };
        let mut range = real.range().unwrap_or((f64::NAN, f64::NAN));
        if real.infinities > 0 {
            for &value in tensor.values::<f64>().ok()?.iter().filter(|value| value.is_infinite()) {
                range = (range.0.min(value), range.1.max(value));
            }
        }
        // A limit at zero is an activation at work, not a loss.
        let at_limits = if range.0 == 0.0 { 0 } else { low } + if range.1 == 0.0 { 0 } else { high };
        let saturated = if tensor.dtype() == DType::Bool { 0 } else { at_limits };
        Some(OutputFigures { count: real.count, range, has_nan: real.nans > 0, zeros: real.zeros, saturated })
    }

    fn share(&self, part: usize) -> (f64, String) {
        (100.0 * part as f64 / self.count as f64, percentage(part, self.count))
    }
}

impl NodeProfile {
    fn row(&self, model: &Model, index: usize) -> Vec<Cell> {
        let mut cells = vec![
            Cell::number((index + 1).to_string(), index as f64),
            Cell::text(model.short_name(self.node).as_str()),
            Cell::number(duration_text(self.time), self.time.as_secs_f64()),
        ];
        if let Some(figures) = &self.figures {
            let (lowest, highest) = figures.range;
            cells.push(Cell::number(rounded(lowest, 3), lowest));
            cells.push(if figures.has_nan {
                Cell::number("NaN", f64::NAN)
            } else {
                Cell::number(rounded(highest, 3), highest)
            });
            for part in [figures.zeros, figures.saturated] {
                let (rank, text) = figures.share(part);
                cells.push(Cell::number(text, rank));
            }
        }
        cells.resize_with(COLUMNS.len() - 1, || Cell::text(""));
        cells.push(Cell::text(operator_title(&model[self.node])));
        cells.into_iter().map(|cell| cell.dimmed(self.is_stale)).collect()
    }

    /// The figure on the scale of `colouring`, and its text.
    fn figure(&self, colouring: Colouring, total: Duration) -> Option<(f64, String)> {
        Some(match (colouring, &self.figures) {
            (Colouring::Time, _) => {
                (100.0 * self.time.as_secs_f64() / total.as_secs_f64().max(1e-9), duration_text(self.time))
            }
            (_, None) => return None,
            (Colouring::Range, Some(OutputFigures { has_nan: true, .. })) => (f64::INFINITY, "NaN".to_owned()),
            (Colouring::Range, Some(OutputFigures { range: (low, high), .. })) => {
                (low.abs().max(high.abs()), format!("{}…{}", rounded(*low, 2), rounded(*high, 2)))
            }
            (Colouring::Zeros, Some(figures)) => figures.share(figures.zeros),
            (Colouring::Saturation, Some(figures)) => figures.share(figures.saturated),
        })
    }
}

fn heat(profiles: &[NodeProfile], colouring: Colouring, total: Duration) -> Heat {
    let (title, steps, unit) = colouring.scale();
    let labels =
        [format!("under {}{unit}", steps[0])].into_iter().chain(steps.map(|step| format!("from {step}{unit}")));
    let mut nodes = FxHashMap::default();
    for profile in profiles {
        if let Some((figure, badge)) = profile.figure(colouring, total) {
            let color = HEAT[steps.partition_point(|&step| step <= figure)];
            nodes.insert(profile.node, Tint { color, badge, weight: figure as f32 });
        }
    }
    Heat { title: title.to_owned(), legend: HEAT.into_iter().zip(labels).collect(), nodes }
}
