//! `tensorscope inspect --table`: all weights, the costs by operator or by module, or the passes of a dump.

use std::io::{self, Write};
use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, bail, ensure};

use super::inspect::Arguments;
use super::{saving, terminal};
use crate::layout::Diagram;
use crate::tables::{self, Table, Times};
use tensorscope_core::job::Job;
use tensorscope_core::model::{Entry, Model};
use tensorscope_core::tensor::export::write_atomically;
use tensorscope_core::tensor::text::{escape_controls, grouped};

/// A longer name would push the figures off the screen. Its end is kept.
const WIDEST_COLUMN: usize = 64;

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Kind {
    /// Every constant and variable, the largest first
    Weights,
    /// Parameters and multiply-adds by operator
    Operators,
    /// The same by PyTorch module or name scope
    Modules,
    /// What each pass of an MLIR dump added and removed
    Passes,
}

pub fn check_target(path: &Path) -> Result<()> {
    let is_csv = path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("csv"));
    ensure!(is_csv, "{}: a table is saved as .csv; --json prints it as JSON", path.display());
    Ok(())
}

pub fn run(model: &Arc<Model>, entry: Entry, kind: Kind, arguments: &Arguments, out: &mut dyn Write) -> Result<()> {
    let table = terminal::with_progress(|job| build(model, entry, kind, job))?;
    if let Some(path) = &arguments.out {
        saving::save(|| write_atomically(path, |file| table.write_csv(file)))?;
    }
    if arguments.json {
        return super::print_json(out, &table.to_json());
    }
    if arguments.out.is_none() {
        print_rows(out, &table, usize::MAX, "")?;
    }
    Ok(())
}

fn build(model: &Arc<Model>, entry: Entry, kind: Kind, job: &Job) -> Result<Table> {
    Ok(match kind {
        Kind::Weights => tables::weights(model),
        Kind::Operators => tables::by_operator(&diagram(model, entry, job)?, &Times::default(), job)?,
        Kind::Modules => tables::by_module(&diagram(model, entry, job)?, &Times::default(), job)?,
        Kind::Passes => match &tables::passes(model, job)?[..] {
            [] => bail!("this is no dump of passes: it needs two or more `IR Dump` banners"),
            passes => tables::passes_table(passes),
        },
    })
}

pub fn diagram(model: &Arc<Model>, entry: Entry, job: &Job) -> Result<Diagram> {
    Ok(Diagram::new(model.clone(), model.unwrapped_graph(entry.graph), true, job)?)
}

/// Prints a heading and the first rows; nothing if there are none.
pub fn print_section(out: &mut dyn Write, heading: &str, table: &Table, most_rows: usize) -> io::Result<()> {
    if table.rows.is_empty() {
        return Ok(());
    }
    writeln!(out, "\n{}", terminal::styled(terminal::BOLD, heading))?;
    print_rows(out, table, most_rows, "  ")
}

fn print_rows(out: &mut dyn Write, table: &Table, most_rows: usize, indent: &str) -> io::Result<()> {
    let mut lines: Vec<Vec<String>> = vec![table.columns.iter().map(|column| column.title.to_owned()).collect()];
    for row in table.rows.iter().take(most_rows) {
        lines.push(row.cells.iter().map(|cell| keep_end(&escape_controls(&cell.text))).collect());
    }
    let widths: Vec<usize> = (0..table.columns.len())
        .map(|column| lines.iter().map(|line| line[column].chars().count()).max().unwrap_or(0))
        .collect();
    for line in &lines {
        let mut cells = Vec::new();
        for ((text, &width), column) in line.iter().zip(&widths).zip(table.columns) {
            cells.push(if column.is_numeric { format!("{text:>width$}") } else { format!("{text:width$}") });
        }
        writeln!(out, "{indent}{}", cells.join("  ").trim_end())?;
    }
    if table.rows.len() > most_rows {
        writeln!(out, "{indent}… and {} more", grouped(table.rows.len() - most_rows))?;
    }
    Ok(())
}

fn keep_end(text: &str) -> String {
    match text.char_indices().nth_back(WIDEST_COLUMN - 1) {
        Some((start, first)) if start > 0 => format!("…{}", &text[start + first.len_utf8()..]),
        _ => text.to_owned(),
    }
}
