//! Tables of a model's weights, costs and passes, which the window shows and `inspect` prints. Knows nothing of egui.

mod costs;
mod like_names;
mod passes;
#[cfg(test)]
mod tests;
mod weights;

use std::io::Write;
use std::time::Duration;

use anyhow::Result;

use crate::layout::summary::abbreviated;
pub use costs::{Times, by_module, by_operator, time_of_groups};
pub use like_names::{Family, families, natural_order};
pub use passes::{Pass, is_pass_dump, passes, passes_table};
use tensorscope_core::model::{GraphId, NodeId, ValueId};
use tensorscope_core::tensor::alloc::format_bytes;
use tensorscope_core::tensor::export::string_cell;
use tensorscope_core::tensor::text::{grouped, percentage, rounded};
pub use weights::weights;

pub struct Table {
    pub columns: &'static [Column],
    pub rows: Vec<Row>,
}

pub struct Column {
    pub title: &'static str,
    /// Its name in CSV and JSON.
    pub key: &'static str,
    pub is_numeric: bool,
}

impl Column {
    const fn text(title: &'static str, key: &'static str) -> Column {
        Column { title, key, is_numeric: false }
    }

    const fn number(title: &'static str, key: &'static str) -> Column {
        Column { title, key, is_numeric: true }
    }
}

pub struct Row {
    pub cells: Vec<Cell>,
    pub subject: Option<RowSubject>,
}

/// What a row is about, for the window to go to.
#[derive(Clone, Copy, PartialEq, Debug)]
pub enum RowSubject {
    Node(NodeId),
    Value(ValueId),
    /// A group of the diagram that the table was made from.
    Group(u32),
    Graph(GraphId),
}

pub struct Cell {
    /// Rounded, and with its unit.
    pub text: String,
    /// Exact. It sorts the column, and is what a file gets.
    pub number: Option<f64>,
}

impl Cell {
    fn text(text: impl Into<String>) -> Cell {
        Cell { text: text.into(), number: None }
    }

    /// Zero is left blank, so that the other figures stand out.
    fn figure(number: f64, text: String) -> Cell {
        Cell { text: if number == 0.0 { String::new() } else { text }, number: Some(number) }
    }

    fn count(count: usize) -> Cell {
        Cell::figure(count as f64, grouped(count))
    }

    fn large_count(count: u64) -> Cell {
        Cell::figure(count as f64, abbreviated(count))
    }

    fn bytes(bytes: u64) -> Cell {
        Cell::figure(bytes as f64, format_bytes(bytes as f64))
    }

    fn share(part: u64, whole: u64) -> Cell {
        Cell::figure(part as f64 / whole.max(1) as f64, percentage(part as usize, whole as usize))
    }

    fn time(time: Duration) -> Cell {
        Cell::figure(time.as_secs_f64() * 1e3, duration_text(time))
    }
}

impl Table {
    pub fn write_csv(&self, out: &mut dyn Write) -> Result<()> {
        writeln!(out, "{}", self.columns.iter().map(|column| column.key).collect::<Vec<_>>().join(","))?;
        for row in &self.rows {
            let cells = row.cells.iter().map(|cell| match cell.number {
                Some(number) => number.to_string(),
                None => string_cell(cell.text.as_bytes()),
            });
            writeln!(out, "{}", cells.collect::<Vec<_>>().join(","))?;
        }
        Ok(())
    }

    /// A list with an object for each row.
    pub fn to_json(&self) -> serde_json::Value {
        let rows = self.rows.iter().map(|row| {
            let fields = self.columns.iter().zip(&row.cells).map(|(column, cell)| (column.key, cell.to_json()));
            fields.collect::<serde_json::Value>()
        });
        rows.collect()
    }
}

impl Cell {
    fn to_json(&self) -> serde_json::Value {
        match self.number {
            Some(number) if number.fract() == 0.0 => (number as i64).into(),
            Some(number) => number.into(),
            None => self.text.as_str().into(),
        }
    }
}

pub fn duration_text(duration: Duration) -> String {
    match duration.as_secs_f64() {
        seconds if seconds < 1e-3 => format!("{:.0} µs", seconds * 1e6),
        seconds if seconds < 1.0 => format!("{} ms", rounded(seconds * 1e3, 3)),
        seconds => format!("{} s", rounded(seconds, 3)),
    }
}
