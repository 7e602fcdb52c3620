//! How a tensor is shown in a terminal: its values, its quantization and its statistics.

use std::io::Write;
use std::sync::Arc;

use anyhow::Result;

use super::terminal::table;
use tensorscope_core::job::Job;
use tensorscope_core::tensor::stats::Statistics;
use tensorscope_core::tensor::{DType, Granularity, Quantization, Shape, ValueType, View, text};

pub const LINE_CHARS: usize = 100;
const MOST_STRINGS: usize = 20;
/// A tensor with no more elements than this is shown whole, and needs no statistics.
const SHORT: usize = 8;
const HISTOGRAM_CHARS: usize = 40;

/// `view` holds the stored elements, to which `quantization` applies.
pub fn print_view(
    out: &mut dyn Write,
    name: &str,
    view: &View,
    quantization: Option<&Arc<Quantization>>,
) -> Result<()> {
    let real = quantization.and_then(|quantization| view.dequantized(quantization.clone()).ok());
    let quantized = real.zip(quantization);
    let mut rows = match &quantized {
        Some((real, quantization)) => vec![
            ["stored".into(), values_text(view)],
            ["real".into(), values_text(real)],
            ["quantization".into(), quantization_text(quantization)],
        ],
        None if view.dtype() == DType::String && !view.is_empty() => string_rows(view),
        None => vec![["values".into(), values_text(view)]],
    };
    if view.dtype().is_plain() && view.len() > SHORT {
        let statistics = Statistics::of_view(view, None, &Job::default())?;
        rows.extend(statistics.rows().into_iter().map(|(label, figure)| [label.to_lowercase(), figure]));
        if let Some((_, quantization)) = quantized
            && let Some((low, high)) = statistics.at_limits(statistics.storage_limits(quantization))
        {
            let shares = format!("{} low, {} high", statistics.share(low), statistics.share(high));
            rows.push(["at the limits".into(), shares]);
        }
        rows.push(["histogram".into(), statistics.histogram.sparkline(HISTOGRAM_CHARS)]);
    }
    let heading = format!("{name}  {}", ValueType::tensor(view.dtype(), Shape::fixed(&view.shape())));
    Ok(table(out, &heading, rows)?)
}

pub fn quantization_text(quantization: &Quantization) -> String {
    let count = quantization.scales.len();
    match (&quantization.scales[..], &quantization.zero_points[..], &quantization.granularity) {
        ([scale], [zero_point], _) => format!("scale {}, zero point {zero_point}", text::rounded(*scale, 7)),
        (.., Granularity::Axis(axis)) => format!("{count} scales along axis {axis}"),
        _ => format!("{count} scales, one for each block"),
    }
}

fn string_rows(view: &View) -> Vec<[String; 2]> {
    let mut rows = Vec::new();
    for position in 0..view.len().min(MOST_STRINGS) {
        let length = view.string(position).map_or(0, |bytes| bytes.len());
        rows.push([view.place(position), format!("{}  ({length} bytes)", view.text(position, LINE_CHARS))]);
    }
    if view.len() > MOST_STRINGS {
        rows.push(["…".into(), format!("{} more", text::grouped(view.len() - MOST_STRINGS))]);
    }
    rows
}

fn values_text(view: &View) -> String {
    view.to_literal(2 * LINE_CHARS).unwrap_or_else(|| {
        let first: Vec<String> = (0..view.len().min(SHORT)).map(|position| view.text(position, LINE_CHARS)).collect();
        format!("[{}, …]", first.join(", "))
    })
}
