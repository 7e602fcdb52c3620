//! A sortable table of text that draws only its visible rows.

use std::borrow::Cow;
use std::sync::Arc;

use eframe::egui::{
    Align2, Color32, FontId, Rect, Response, ScrollArea, Sense, Ui, Vec2, WidgetInfo, WidgetType, pos2, vec2,
};

use super::keyboard;
use super::task::{Task, discard};
use super::theme::{self, palette, space};
use super::widgets::{self, Icon, PaintedLine};
use crate::tables;
use tensorscope_core::tensor::text::escape_controls;

const LINE_HEIGHT: f32 = 22.0;
const PADDING: f32 = 6.0;
const NARROWEST_TEXT: f32 = 90.0;
const NARROWEST_NAME: f32 = 220.0;

#[derive(Clone)]
pub struct Column {
    pub title: &'static str,
    /// Columns with none share what is left.
    pub width: Option<f32>,
    /// Set flush right, and sorted from the largest down at first.
    pub numeric: bool,
    /// A name that is too long loses its beginning, and any other text its end.
    holds_names: bool,
}

impl Column {
    pub const fn text(title: &'static str, width: Option<f32>) -> Column {
        Column { title, width, numeric: false, holds_names: false }
    }

    pub const fn name(title: &'static str) -> Column {
        Column { title, width: None, numeric: false, holds_names: true }
    }

    pub const fn with_width(self, width: f32) -> Column {
        Column { width: Some(width), ..self }
    }

    pub const fn number(title: &'static str, width: f32) -> Column {
        Column { title, width: Some(width), numeric: true, holds_names: false }
    }

    fn least_width(&self) -> f32 {
        if self.holds_names { NARROWEST_NAME } else { NARROWEST_TEXT }
    }
}

pub struct Cell {
    text: String,
    /// Orders the column before the text does.
    rank: f64,
    /// A swatch in front of the text.
    mark: Option<Color32>,
    is_dimmed: bool,
}

impl Cell {
    pub fn text(text: impl Into<String>) -> Cell {
        Cell::number(text, f64::NEG_INFINITY)
    }

    /// NaN ranks above every number.
    pub fn number(text: impl Into<String>, rank: f64) -> Cell {
        Cell { text: text.into(), rank: if rank.is_nan() { f64::INFINITY } else { rank }, mark: None, is_dimmed: false }
    }

    pub fn marked(self, mark: Option<Color32>) -> Cell {
        Cell { mark, ..self }
    }

    pub fn dimmed(self, is_dimmed: bool) -> Cell {
        Cell { is_dimmed, ..self }
    }
}

impl From<&tables::Cell> for Cell {
    fn from(cell: &tables::Cell) -> Cell {
        Cell::number(&cell.text, cell.number.unwrap_or(f64::NEG_INFINITY))
    }
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Sort {
    pub column: usize,
    pub descending: bool,
}

impl Sort {
    fn order_of(self, rows: &[Vec<Cell>]) -> Vec<usize> {
        let mut order: Vec<usize> = (0..rows.len()).collect();
        order.sort_by(|&a, &b| {
            let left = &rows[a][self.column];
            let right = &rows[b][self.column];
            let order = left.rank.total_cmp(&right.rank).then_with(|| tables::natural_order(&left.text, &right.text));
            if self.descending { order.reverse() } else { order }
        });
        order
    }
}

/// Rows are known by the position in which they were given, whatever the order on screen.
pub struct Table {
    columns: Cow<'static, [Column]>,
    rows: Arc<Vec<Vec<Cell>>>,
    order: Vec<usize>,
    /// None leaves the rows as they were given.
    sort: Option<Sort>,
    /// Works out the order for `sort`. The old one is shown until then.
    sorting: Option<Task<Vec<usize>>>,
    last_selected: Option<usize>,
    /// The line on screen from which the keys move on.
    cursor: Option<usize>,
}

impl Table {
    pub fn new(columns: impl Into<Cow<'static, [Column]>>, rows: Vec<Vec<Cell>>) -> Table {
        let order = (0..rows.len()).collect();
        let rows = Arc::new(rows);
        Table { columns: columns.into(), order, rows, sort: None, sorting: None, last_selected: None, cursor: None }
    }

    /// Sorts on this thread, which for a large model must not be the window's.
    pub fn sorted(self, sort: Sort) -> Table {
        Table { order: sort.order_of(&self.rows), sort: Some(sort), ..self }
    }

    /// Shows `rows` in the order that the user has chosen, unless it does so already.
    pub fn set_rows(&mut self, ui: &Ui, rows: &Arc<Vec<Vec<Cell>>>) {
        if Arc::ptr_eq(&self.rows, rows) {
            return;
        }
        discard(ui, std::mem::replace(&mut self.rows, rows.clone()));
        if self.order.len() != rows.len() {
            self.order = (0..rows.len()).collect();
        }
        if let Some(sort) = self.sort {
            self.start_sorting(ui, sort);
        }
    }

    /// The titles and the rows as they stand on screen, with tabs between the cells, for a spreadsheet.
    pub fn to_text(&self) -> String {
        let titles: Vec<&str> = self.columns.iter().map(|column| column.title).collect();
        let mut lines = vec![titles.join("\t")];
        lines.extend(self.order.iter().map(|&row| line_of(&self.rows[row])));
        lines.join("\n")
    }

    fn start_sorting(&mut self, ui: &Ui, sort: Sort) {
        let rows = self.rows.clone();
        self.sort = Some(sort);
        self.sorting = Some(Task::spawn(ui, move |_| Ok(sort.order_of(&rows))));
    }

    /// The line that a pressed key leads to.
    fn step_by_keys(&self, ui: &Ui, list: &Response) -> Option<usize> {
        let [_, step] = keyboard::step_in(ui, list, (list.rect.height() / LINE_HEIGHT) as usize)?;
        if step == 0 {
            return None;
        }
        // With no cursor yet, the first step down leads to the first line.
        let line = self.cursor.map_or(step.saturating_sub(1).max(0) as usize, |at| at.saturating_add_signed(step));
        Some(line.min(self.order.len().checked_sub(1)?))
    }

    /// Fills `ui`, scrolls to `selected` when that changes, and gives the row that a click or a key chose.
    pub fn show(&mut self, ui: &mut Ui, selected: Option<usize>) -> Option<usize> {
        if let Some(Ok(order)) = Task::take_finished(&mut self.sorting) {
            self.order = order;
            self.last_selected = None;
            self.cursor = None;
        }
        let widths = self.widths(ui.available_width());
        let body = ui.available_rect_before_wrap();
        let list = ui.interact(body, ui.id().with("rows"), Sense::focusable_noninteractive());
        let stepped = self.step_by_keys(ui, &list);
        let mut revealed = stepped;
        if std::mem::replace(&mut self.last_selected, selected) != selected && stepped.is_none() {
            revealed = self.order.iter().position(|&row| Some(row) == selected);
        }
        self.cursor = revealed.or(self.cursor);
        let mut chosen = stepped;
        ScrollArea::horizontal().id_salt("columns").auto_shrink(false).show(ui, |ui| {
            ui.spacing_mut().item_spacing = Vec2::ZERO;
            self.show_header(ui, &widths);
            let height = ui.available_height();
            let rows = ScrollArea::vertical().min_scrolled_height(0.0).auto_shrink([true, false]);
            rows.show_viewport(ui, |ui, visible| {
                let size = vec2(widths.iter().sum(), LINE_HEIGHT);
                let (_, whole) = ui.allocate_space(vec2(size.x, size.y * self.order.len() as f32));
                let rect_of = |line: usize| Rect::from_min_size(whole.min + vec2(0.0, line as f32 * size.y), size);
                if let Some(line) = revealed {
                    ui.scroll_to_rect(rect_of(line).expand2(vec2(0.0, (height / 4.0).min(2.0 * size.y))), None);
                }
                let first = (visible.top() / size.y) as usize;
                for (line, &row) in self.order.iter().enumerate().skip(first).take((height / size.y) as usize + 2) {
                    let is_marked = selected == Some(row) || list.has_focus() && self.cursor == Some(line);
                    if self.show_row(ui, rect_of(line), row, &widths, is_marked) {
                        chosen = Some(line);
                        self.cursor = Some(line);
                        list.request_focus();
                    }
                }
            });
        });
        if list.has_focus() {
            keyboard::paint_focus(ui, body);
        }
        chosen.map(|line| self.order[line])
    }

    fn widths(&self, available: f32) -> Vec<f32> {
        let fixed: f32 = self.columns.iter().filter_map(|column| column.width).sum();
        let sharing = self.columns.iter().filter(|column| column.width.is_none()).count().max(1);
        let share = ((available - fixed) / sharing as f32).floor();
        self.columns.iter().map(|column| column.width.unwrap_or(share.max(column.least_width()))).collect()
    }

    fn show_header(&mut self, ui: &mut Ui, widths: &[f32]) {
        let colors = palette(ui);
        let (id, whole) = ui.allocate_space(vec2(widths.iter().sum(), LINE_HEIGHT));
        ui.painter().hline(whole.x_range(), whole.bottom() - 0.5, (1.0, colors.border));
        let mut chosen = None;
        for (index, (column, rect)) in self.columns.iter().zip(split(whole, widths)).enumerate() {
            let response = ui.interact(rect, id.with(index), Sense::click());
            response.widget_info(|| WidgetInfo::labeled(WidgetType::Button, true, format!("Sort by {}", column.title)));
            widgets::paint_highlight(ui, &response, false);
            let font = theme::semibold(theme::SMALL_SIZE);
            let sort = self.sort.filter(|sort| sort.column == index);
            let text = paint_text(ui, rect, column.title, font, colors.muted, column.numeric).rect;
            if let Some(sort) = sort {
                let x = if column.numeric { text.left() - space::M } else { text.right() + space::M };
                let arrow = if sort.descending { Icon::ChevronDown } else { Icon::ChevronUp };
                arrow.paint(
                    ui.painter(),
                    Rect::from_center_size(pos2(x, rect.center().y), Vec2::splat(12.0)),
                    colors.muted,
                );
            }
            if response.clicked() {
                chosen = Some(Sort { column: index, descending: sort.map_or(column.numeric, |sort| !sort.descending) });
            }
        }
        if let Some(sort) = chosen {
            self.start_sorting(ui, sort);
        }
    }

    fn show_row(&self, ui: &Ui, whole: Rect, row: usize, widths: &[f32], selected: bool) -> bool {
        let cells = &self.rows[row];
        let line = || line_of(cells);
        let response = ui.interact(whole, ui.id().with(row), Sense::CLICK);
        response.widget_info(|| WidgetInfo::selected(WidgetType::Button, true, selected, line()));
        widgets::paint_highlight(ui, &response, selected);
        for ((cell, column), mut rect) in cells.iter().zip(self.columns.iter()).zip(split(whole, widths)) {
            if let Some(color) = cell.mark {
                ui.painter().circle_filled(rect.left_center() + vec2(space::L, 0.0), space::S, color);
                rect.min.x += space::L + space::XS;
            }
            let font = if column.numeric { theme::mono() } else { theme::body() };
            let ink = if cell.is_dimmed { palette(ui).faint } else { palette(ui).text };
            let shown = if column.holds_names {
                Cow::Owned(widgets::end_that_fits(ui, &cell.text, &font, rect.width() - 2.0 * PADDING))
            } else {
                Cow::Borrowed(cell.text.as_str())
            };
            let is_cut = paint_text(ui, rect, &shown, font, ink, column.numeric).is_cut || shown != cell.text;
            if is_cut && response.hover_pos().is_some_and(|pointer| rect.contains(pointer)) {
                response.clone().on_hover_text_at_pointer(&cell.text);
            }
        }
        widgets::offer_copy(&response, &line);
        response.clicked()
    }
}

fn line_of(cells: &[Cell]) -> String {
    cells.iter().map(|cell| escape_controls(&cell.text)).collect::<Vec<_>>().join("\t")
}

fn split(whole: Rect, widths: &[f32]) -> impl Iterator<Item = Rect> {
    widths.iter().scan(whole.left(), move |left, width| {
        *left += width;
        Some(Rect::from_x_y_ranges(*left - width..=*left, whole.y_range()))
    })
}

fn paint_text(ui: &Ui, cell: Rect, text: &str, font: FontId, color: Color32, flush_right: bool) -> PaintedLine {
    let align = if flush_right { Align2::RIGHT_CENTER } else { Align2::LEFT_CENTER };
    widgets::paint_line(ui, cell.shrink2(vec2(PADDING, 0.0)), align, text, font, color)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nan_sorts_as_the_largest_and_blank_as_the_smallest() {
        const COLUMNS: &[Column] = &[Column::number("Error", 50.0)];
        let cells = [Cell::number("9", 9.0), Cell::text(""), Cell::number("NaN", -f64::NAN), Cell::number("10", 10.0)];
        let table = Table::new(COLUMNS, cells.into_iter().map(|cell| vec![cell]).collect());
        assert_eq!(table.sorted(Sort { column: 0, descending: true }).order, [2, 3, 0, 1]);
    }
}
