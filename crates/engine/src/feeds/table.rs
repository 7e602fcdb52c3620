//! Tables of numbers, as pandas, NumPy and spreadsheets save them.

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;
use tensorscope_core::tensor::text::quote_within;
use tensorscope_core::tensor::{ValueType, alloc, literal};

const SHOWN_CHARS: usize = 40;
const COMMENT: char = '#';

struct Row {
    line: u64,
    cells: Vec<String>,
}

/// The table as nested lists. One line or one column gives a flat list. `header` says whether the first line is one.
pub fn read(text: &str, header: Option<bool>, ty: &ValueType) -> Result<Value> {
    let mut rows = split(text)?;
    drop_headings(&mut rows, header, ty)?;
    drop_empty_columns(&mut rows);
    let width = rows.first().context("the table holds no numbers")?.cells.len();
    let has_decimal_commas = rows.iter().flat_map(|row| &row.cells).any(|cell| proves_decimal_comma(cell));

    let mut lists = Vec::new();
    for Row { line, cells } in &rows {
        ensure!(cells.len() == width, "line {line} has {} values, and the first has {width}", cells.len());
        let mut values = Vec::new();
        for (cell, column) in cells.iter().zip(1..) {
            values.push(number(cell, has_decimal_commas).with_context(|| format!("line {line}, column {column}"))?);
        }
        lists.push(flattened(values));
    }
    Ok(flattened(lists))
}

fn flattened(mut items: Vec<Value>) -> Value {
    if items.len() == 1 { items.remove(0) } else { Value::Array(items) }
}

/// Only lines of numbers decide, since a title may hold any sign. A comma beside another sign is a decimal one.
fn delimiter(text: &str) -> char {
    let is_numbers =
        |line: &&str| !line.trim_start_matches('"').starts_with(|sign: char| sign == COMMENT || sign.is_alphabetic());
    // The last line counts in any case, for a table whose lines all begin with `nan` or `True`.
    let last = text.lines().rfind(|line| !line.starts_with(COMMENT) && !line.trim().is_empty());
    let is_used = |sign: &char| text.lines().filter(is_numbers).chain(last).any(|line| line.contains(*sign));
    ['\t', ';', '|', ','].into_iter().find(is_used).unwrap_or(' ')
}

fn split(text: &str) -> Result<Vec<Row>> {
    // The reader ends a comment, and counts a line, only at a line feed.
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    let delimiter = delimiter(&text);
    let mut reader = csv::ReaderBuilder::new();
    reader.has_headers(false).flexible(true).comment(Some(COMMENT as u8)).delimiter(delimiter as u8);

    let mut rows = Vec::new();
    let mut cell_count = 0;
    let mut line = 1;
    let mut counted = 0;
    for record in reader.from_reader(text.as_bytes()).records() {
        let record = record?;
        // A record's position lies before the blank lines and comments that lead to it.
        let start = record.position().map_or(counted, |position| position.byte() as usize);
        let skipped = text[start..].split_inclusive('\n').take_while(|line| line.starts_with([COMMENT, '\n']));
        let start = start + skipped.map(str::len).sum::<usize>();
        line += text[counted..start].matches('\n').count() as u64;
        counted = start;

        let mut cells: Vec<String> = record.iter().map(|cell| cell.trim().to_owned()).collect();
        // This is how pandas writes NaN in a table of one column.
        let is_missing = text[start..].starts_with("\"\"") && cells == [""];
        if delimiter == ' ' && !is_missing {
            cells.retain(|cell| !cell.is_empty());
        }
        cell_count += cells.len();
        alloc::check(cell_count, size_of::<String>() + 2 * size_of::<Value>())?;
        if is_missing || cells.iter().any(|cell| !cell.is_empty()) {
            rows.push(Row { line, cells });
        }
    }
    Ok(rows)
}

/// Removes titles, the names of the columns, and the row numbers that pandas and R write under an empty name.
fn drop_headings(rows: &mut Vec<Row>, header: Option<bool>, ty: &ValueType) -> Result<()> {
    let mut count = rows.iter().take_while(|row| is_heading(row)).count();
    if header == Some(false) {
        return Ok(());
    }
    if count == 0 && (header == Some(true) || begins_with_column_numbers(rows, ty)?) {
        count = rows.len().min(1);
    }
    let names = rows.drain(..count).next_back();
    if names.is_some_and(|names| names.cells[0].is_empty()) {
        for row in rows {
            row.cells.remove(0);
        }
    }
    Ok(())
}

/// A word that begins with a digit is more likely a slip in a number than a name.
fn is_heading(row: &Row) -> bool {
    let is_word =
        |cell: &String| !cell.contains(|sign: char| sign.is_ascii_digit()) || cell.starts_with(char::is_alphabetic);
    let has_number = row.cells.iter().any(|cell| number(cell, cell.contains(',')).is_ok());
    let begins_with_title = row.cells.iter().find(|cell| !cell.is_empty()).is_some_and(is_word);
    let names_unnamed_columns = row.cells.len() > 1 && row.cells[0].is_empty() && counts_from_zero(&row.cells[1..]);
    names_unnamed_columns || begins_with_title && !has_number
}

fn counts_from_zero(cells: &[String]) -> bool {
    cells.iter().enumerate().all(|(index, cell)| *cell == index.to_string())
}

/// pandas names columns `0,1,2`, which could as well be data. Only a fixed number of elements tells the two apart.
fn begins_with_column_numbers(rows: &[Row], ty: &ValueType) -> Result<bool> {
    let [first, rest @ ..] = rows else { return Ok(false) };
    if rest.is_empty() || !counts_from_zero(&first.cells) {
        return Ok(false);
    }
    let wanted = ty.shape.to_fixed().and_then(|shape| alloc::element_count(&shape).ok());
    // pandas and NumPy would write `0.0` in a table with fractions.
    let has_fractions = rest.iter().flat_map(|row| &row.cells).any(|cell| cell.contains('.'));
    if wanted == Some(rest.len() * first.cells.len()) {
        return Ok(true);
    }
    ensure!(
        wanted == Some(rows.len() * first.cells.len()) && !has_fractions,
        "line {} counts from 0, as the header that pandas writes does; add :header=yes or :header=no to the feed",
        first.line
    );
    Ok(false)
}

/// A spreadsheet saves the cells to the right of a table if they were ever used.
fn drop_empty_columns(rows: &mut [Row]) {
    let used = rows.iter().filter_map(|row| row.cells.iter().rposition(|cell| !cell.is_empty())).max();
    for row in rows {
        row.cells.truncate(used.map_or(1, |last| last + 1));
    }
}

/// Whether the cell has a comma that cannot set thousands apart.
fn proves_decimal_comma(cell: &str) -> bool {
    let Some((whole, fraction)) = cell.split_once(',') else { return false };
    let whole = whole.trim_start_matches(['-', '+']);
    !fraction.contains([',', '.']) && (fraction.len() != 3 || whole.len() > 3 || whole.starts_with('0'))
}

fn number(cell: &str, has_decimal_commas: bool) -> Result<Value> {
    ensure!(!cell.is_empty(), "the cell is empty; write nan for a missing value");
    let quoted = || quote_within(cell.as_bytes(), SHOWN_CHARS);
    let other_sign = if has_decimal_commas { '.' } else { ',' };
    ensure!(!cell.contains(other_sign), "in {}, the {other_sign:?} may or may not set thousands apart", quoted());
    match literal::parse(&cell.replace(',', ".")) {
        Ok(value) if !value.is_array() => Ok(value),
        _ => bail!("{} is not a number", quoted()),
    }
}
