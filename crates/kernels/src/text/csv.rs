//! Records of comma-separated values, as RFC 4180 quotes them.

use anyhow::{Context, Result, bail, ensure};
use bytes::Bytes;

use super::{quoted, to_number};
use crate::array;
use tensorscope_core::tensor::{DType, Tensor, alloc};

pub struct CsvDialect<'a> {
    pub delimiter: u8,
    pub quotes: bool,
    /// A field with this text counts as empty.
    pub missing: &'a [u8],
    /// The columns to read, in ascending order; all if there are none.
    pub selected: &'a [usize],
}

/// A tensor for each column. Its default gives its type and fills its empty fields; an empty default requires it.
pub fn decode_csv(records: &Tensor, defaults: &[&Tensor], dialect: &CsvDialect) -> Result<Vec<Tensor>> {
    ensure!(dialect.selected.is_sorted_by(|a, b| a < b), "the selected columns are not in ascending order");
    ensure!(
        dialect.selected.is_empty() || dialect.selected.len() == defaults.len(),
        "each selected column needs one default"
    );
    alloc::check(records.len(), defaults.len() * size_of::<Bytes>())?;
    let mut columns = vec![Vec::new(); defaults.len()];
    for (number, record) in records.strings()?.iter().enumerate() {
        let fields = fields(record, dialect).with_context(|| format!("record {number}, {}", quoted(record)))?;
        ensure!(fields.len() == columns.len(), "record {number} has {} fields, not {}", fields.len(), columns.len());
        for (column, field) in columns.iter_mut().zip(fields) {
            column.push(field);
        }
    }
    let mut tensors = Vec::new();
    for (index, (fields, default)) in columns.into_iter().zip(defaults).enumerate() {
        let values = column(fields, default, dialect).with_context(|| format!("column {index}"))?;
        tensors.push(values.reshaped(records.shape())?);
    }
    Ok(tensors)
}

fn column(fields: Vec<Bytes>, default: &Tensor, dialect: &CsvDialect) -> Result<Tensor> {
    ensure!(
        default.rank() <= 1 && default.len() <= 1,
        "its default must be one value or none, not {}",
        default.summary()
    );
    // The values are taken from the default, if there is one, followed by the fields that are present.
    let mut present = Vec::new();
    let mut sources = Vec::new();
    for (record, field) in fields.into_iter().enumerate() {
        if field.is_empty() || field == dialect.missing {
            ensure!(!default.is_empty(), "it is required, but record {record} lacks it");
            sources.push(0);
        } else {
            sources.push(default.len() + present.len());
            present.push(field);
        }
    }
    let text = Tensor::from_strings(&[present.len()], present)?;
    let values = if default.dtype() == DType::String { text } else { to_number(&text, default.dtype())? };
    array::take_rows(&array::concat(&[&default.reshaped(&[default.len()])?, &values], 0)?, &sources)
}

/// The selected fields of one record. What follows the last of them is not looked at.
fn fields(record: &Bytes, dialect: &CsvDialect) -> Result<Vec<Bytes>> {
    let mut fields = Vec::new();
    let mut rest = if record.is_empty() { None } else { Some(&record[..]) };
    let mut column = 0;
    while let Some(text) = rest
        && (dialect.selected.is_empty() || fields.len() < dialect.selected.len())
    {
        let line_ends = text.iter().take_while(|byte| matches!(byte, b'\n' | b'\r')).count();
        if line_ends > 0 && line_ends == text.len() {
            break;
        }
        let field;
        (field, rest) = match &text[line_ends..] {
            [b'"', inside @ ..] if dialect.quotes => quoted_field(inside, dialect.delimiter)?,
            text => {
                let mut parts = text.splitn(2, |&byte| byte == dialect.delimiter);
                let field = parts.next().unwrap_or_default();
                let is_special = |&byte: &u8| matches!(byte, b'\n' | b'\r') || (dialect.quotes && byte == b'"');
                ensure!(!field.iter().any(is_special), "a field without quotes holds a quote or a line end");
                (record.slice_ref(field), parts.next())
            }
        };
        if dialect.selected.get(fields.len()).is_none_or(|&wanted| wanted == column) {
            fields.push(field);
        }
        column += 1;
    }
    Ok(fields)
}

/// Reads what follows an opening quote. Gives the field, and the text after its delimiter if it has one.
fn quoted_field(mut text: &[u8], delimiter: u8) -> Result<(Bytes, Option<&[u8]>)> {
    let mut field = Vec::new();
    loop {
        text = match text {
            [] => bail!("a quoted field is not closed"),
            [b'"'] => return Ok((field.into(), None)),
            [b'"', next, rest @ ..] if *next == delimiter => return Ok((field.into(), Some(rest))),
            [b'"', next, ..] if *next != b'"' => bail!("a quote within a quoted field must be doubled"),
            [b'"', byte, rest @ ..] | [byte, rest @ ..] => {
                field.push(*byte);
                rest
            }
        }
    }
}
