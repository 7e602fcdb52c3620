//! The tensors of a recording, as a list in the place of a canvas.

use eframe::egui::Ui;
use tensorscope_core::model::ValueId;
use tensorscope_core::tensor::alloc::format_bytes;

use super::action::Action;
use super::document::Document;
use super::graph_view::Target;
use super::tab_source::TabId;
use super::table::{Cell, Column, Table};
use super::widgets;

const COLUMNS: &[Column] = &[Column::name("Tensor"), Column::text("Type", Some(170.0)), Column::number("Size", 84.0)];

#[derive(Default)]
pub struct RecordingList {
    table: Option<Table>,
}

impl RecordingList {
    pub fn show(&mut self, ui: &mut Ui, tab: TabId, document: &Document, actions: &mut Vec<Action>) {
        let table = self.table.get_or_insert_with(|| {
            let rows = document.model.values.iter().map(|value| {
                let bytes =
                    value.stored().map_or(0.0, |stored| stored.element_count() as f64 * stored.dtype().size() as f64);
                let ty =
                    value.stored().filter(|_| value.ty.dtype.is_some()).map_or("raw bytes".into(), widgets::type_text);
                vec![Cell::text(value.name.as_str()), Cell::text(ty), Cell::number(format_bytes(bytes), bytes)]
            });
            Table::new(COLUMNS, rows.collect())
        });
        if let Some(row) = table.show(ui, document.selected().value.map(ValueId::index)) {
            actions.extend([Action::Activate(tab), Action::Reveal(Target::Value(ValueId::from_index(row)))]);
        }
    }
}
