//! Figures for each node of a run, as a table and as colours for the canvas.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use rustc_hash::FxHashMap;

use super::execution::{Values, computes};
use crate::app::graph_view::{Heat, Tint};
use crate::app::table::{Cell, Column, Sort, Table};
use crate::app::widgets::HEAT;
use tensorscope_core::job::Job;
use tensorscope_core::model::{Model, NodeId, ValueId};
use tensorscope_core::tensor::stats::Statistics;
use tensorscope_core::tensor::text::{percentage, rounded};
use tensorscope_core::tensor::{Tensor, View};

const COLUMNS: &[Column] = &[
    Column::number("#", 46.0),
    Column::text("Operator", None),
    Column::text("Node", None),
    Column::number("Time", 74.0),
    Column::number("Min", 74.0),
    Column::number("Max", 74.0),
    Column::number("Zeros", 66.0),
    Column::number("Saturated", 82.0),
];

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Colouring {
    Time,
    Range,
    Zeros,
    Saturation,
}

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
struct Spread {
    count: usize,
    range: (f64, f64),
    non_finite: Option<&'static str>,
    zeros: usize,
    saturated: usize,
}

struct Measure {
    node: NodeId,
    time: Duration,
    spread: Option<Spread>,
}

pub struct Measures {
    /// The node of each row.
    pub nodes: Vec<NodeId>,
    rows: FxHashMap<NodeId, usize>,
    pub table: Table,
    heats: [Arc<Heat>; 4],
}

impl Measures {
    pub fn of(model: &Model, values: &Values, sort: Sort, job: &Job) -> Result<Measures> {
        let mut measures = Vec::new();
        for (node, timing) in values.recorder.timings().filter(|&(node, _)| computes(model, node)) {
            job.check()?;
            let output = model[node].outputs.first().and_then(|&value| Some((value, values.get(model, value)?)));
            let spread = output.and_then(|(value, tensor)| Spread::of(model, value, tensor, job));
            measures.push(Measure { node, time: timing.total, spread });
        }
        // A node's time includes what it calls, so only the others add up to the whole.
        let is_leaf = |node: NodeId| model[node].regions.is_empty() && model.callees(node).next().is_none();
        let total: Duration = measures.iter().filter(|measure| is_leaf(measure.node)).map(|measure| measure.time).sum();
        let rows = measures.iter().enumerate().map(|(index, measure)| measure.row(model, index));
        let table = Table::new(COLUMNS, rows.collect()).sorted(sort);
        Ok(Measures {
            rows: measures.iter().map(|measure| measure.node).zip(0..).collect(),
            nodes: measures.iter().map(|measure| measure.node).collect(),
            table,
            heats: Colouring::ALL.map(|colouring| Arc::new(heat(&measures, colouring, total))),
        })
    }

    pub fn row_of(&self, node: NodeId) -> Option<usize> {
        self.rows.get(&node).copied()
    }

    pub fn heat(&self, colouring: Colouring) -> Arc<Heat> {
        self.heats[colouring as usize].clone()
    }
}

impl Spread {
    fn of(model: &Model, value: ValueId, tensor: &Tensor, job: &Job) -> Option<Spread> {
        let stored = Some(View::from(tensor.clone())).filter(|_| tensor.dtype().is_plain() && !tensor.is_empty())?;
        let quantization = model[value].ty.quantization.as_ref().filter(|_| tensor.dtype().is_integer());
        let as_stored = Statistics::of_view(&stored, None, job).ok()?;
        let limits = quantization.and_then(|quantization| as_stored.storage_limits(quantization));
        let (low, high) = match as_stored.at_limits(limits) {
            Some(counts) => counts,
            // Floats are clipped where several share the largest value, as after ReLU6.
            None => (0, Some(as_stored.at_extremes.1).filter(|&count| count > 1).unwrap_or(0)),
        };
        let real = match quantization {
            Some(quantization) => {
                Statistics::of_view(&stored.dequantized(quantization.clone()).ok()?, None, job).ok()?
            }
            None => as_stored,
        };
        let range = real.range().unwrap_or((f64::NAN, f64::NAN));
        // A limit at zero is an activation at work, not a loss.
        let saturated = if range.0 == 0.0 { 0 } else { low } + if range.1 == 0.0 { 0 } else { high };
        let non_finite = (real.nans > 0).then_some("NaN").or((real.infinities > 0).then_some("inf"));
        Some(Spread { count: real.count, range, non_finite, zeros: real.zeros, saturated })
    }

    fn share(&self, part: usize) -> (f64, String) {
        (100.0 * part as f64 / self.count as f64, percentage(part, self.count))
    }
}

impl Measure {
    fn row(&self, model: &Model, index: usize) -> Vec<Cell> {
        let node = &model[self.node];
        let mut cells = vec![
            Cell::number((index + 1).to_string(), index as f64),
            Cell::text(node.op.spelling.as_str()),
            Cell::text(node.scoped_name().as_str()),
            Cell::number(duration_text(self.time), self.time.as_secs_f64()),
        ];
        if let Some(spread) = &self.spread {
            let number = |value: f64| Cell::number(rounded(value, 3), value);
            let highest = spread.non_finite.map_or(number(spread.range.1), |what| Cell::number(what, f64::INFINITY));
            cells.extend([number(spread.range.0), highest]);
            cells.extend(
                [spread.zeros, spread.saturated]
                    .map(|part| spread.share(part))
                    .map(|(rank, text)| Cell::number(text, rank)),
            );
        }
        cells.resize_with(COLUMNS.len(), || Cell::text(""));
        cells
    }

    /// The figure on the scale of `colouring`, and its text.
    fn figure(&self, colouring: Colouring, total: Duration) -> Option<(f64, String)> {
        Some(match (colouring, &self.spread) {
            (Colouring::Time, _) => {
                (100.0 * self.time.as_secs_f64() / total.as_secs_f64().max(1e-9), duration_text(self.time))
            }
            (_, None) => return None,
            (Colouring::Range, Some(Spread { non_finite: Some(what), .. })) => (f64::INFINITY, (*what).to_owned()),
            (Colouring::Range, Some(Spread { range: (low, high), .. })) => {
                (low.abs().max(high.abs()), format!("{}…{}", rounded(*low, 2), rounded(*high, 2)))
            }
            (Colouring::Zeros, Some(spread)) => spread.share(spread.zeros),
            (Colouring::Saturation, Some(spread)) => spread.share(spread.saturated),
        })
    }
}

fn heat(measures: &[Measure], colouring: Colouring, total: Duration) -> Heat {
    let (title, steps, unit) = colouring.scale();
    let labels =
        [format!("under {}{unit}", steps[0])].into_iter().chain(steps.map(|step| format!("from {step}{unit}")));
    let tint = |measure: &Measure| {
        let (figure, badge) = measure.figure(colouring, total)?;
        Some((
            measure.node,
            Tint { color: HEAT[steps.partition_point(|&step| step <= figure)], badge, weight: figure as f32 },
        ))
    };
    Heat {
        title: title.to_owned(),
        legend: HEAT.into_iter().zip(labels).collect(),
        nodes: measures.iter().filter_map(tint).collect(),
    }
}

pub fn duration_text(duration: Duration) -> String {
    match duration.as_secs_f64() {
        seconds if seconds < 1e-3 => format!("{:.0} µs", seconds * 1e6),
        seconds if seconds < 1.0 => format!("{} ms", rounded(seconds * 1e3, 3)),
        seconds => format!("{} s", rounded(seconds, 3)),
    }
}
