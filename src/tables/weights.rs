//! Every constant and variable of a file, the largest first. It reads types only, and no weight.

use rustc_hash::FxHashSet;

use super::{Cell, Column, Row, RowSubject, Table, natural_order};
use crate::layout::operator_title;
use crate::layout::summary::weigh;
use tensorscope_core::model::{Content, Model, ValueId};

const COLUMNS: &[Column] = &[
    Column::text("Weight", "name"),
    Column::text("Type", "type"),
    Column::text("Read by", "read_by"),
    Column::number("Elements", "elements"),
    Column::number("Size", "bytes"),
    Column::number("Of the file", "share_of_file"),
];

/// A tensor that several graphs share is listed once. Strings are left out, since their size needs reading them.
pub fn weights(model: &Model) -> Table {
    let mut weighed = FxHashSet::default();
    let mut file_bytes = model.file_bytes;
    let mut sizes: Vec<(ValueId, u64)> = Vec::new();
    for value in model.value_ids() {
        let mut bytes = weigh(model, value, &mut weighed).bytes;
        let Some(stored) = model[value].stored().filter(|stored| bytes > 0 && stored.dtype().is_plain()) else {
            continue;
        };
        // The file holds one element of a splat.
        if stored.splat_element().is_some() {
            bytes = (stored.dtype().bits() as u64).div_ceil(8);
        }
        // A SavedModel keeps its variables in files of their own.
        if model.folder.is_some() && matches!(model[value].content, Content::Variable(_)) {
            file_bytes = file_bytes.saturating_add(bytes);
        }
        sizes.push((value, bytes));
    }
    sizes.sort_by(|a, b| b.1.cmp(&a.1).then_with(|| natural_order(name_of(model, a.0), name_of(model, b.0))));
    let rows = sizes.into_iter().filter_map(|(value, bytes)| row(model, value, bytes, file_bytes));
    Table { columns: COLUMNS, rows: rows.collect() }
}

fn name_of(model: &Model, value: ValueId) -> &str {
    model[value].producer().map_or(model.short_name(value), |node| model.short_name(node))
}

fn row(model: &Model, value: ValueId, bytes: u64, file_bytes: u64) -> Option<Row> {
    let stored = model[value].stored()?;
    let sizes: Vec<String> = stored.shape().iter().map(usize::to_string).collect();
    let cells = vec![
        Cell::text(name_of(model, value)),
        Cell::text(format!("{}[{}]", stored.dtype(), sizes.join("×"))),
        Cell::text(model.consumers(value).first().map_or("", |&reader| operator_title(&model[reader]))),
        Cell::count(stored.element_count()),
        Cell::bytes(bytes),
        // A sparse tensor is larger than what the file holds of it.
        Cell::share(bytes.min(file_bytes), file_bytes),
    ];
    Some(Row { cells, subject: Some(RowSubject::Value(value)) })
}
