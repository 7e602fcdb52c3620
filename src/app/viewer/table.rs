//! One plane of a tensor as a table. A frame reads only the cells that it shows.

use eframe::egui::{Align2, Rect, Stroke, StrokeKind, Ui, WidgetInfo, WidgetType, pos2, vec2};

use super::colours::{ColourScale, common_range};
use super::layout::{LINE, character_width, paint_mono, take_left, take_top, wants_copy};
use super::options::{ValueForm, ViewOptions};
use super::shown::ShownTensor;
use crate::app::grid::Grid;
use crate::app::theme::{palette, space};
use tensorscope_core::tensor::{DType, text};

const LONGEST_STRING: usize = 24;
const LINE_LENGTHS: [usize; 8] = [20, 16, 10, 8, 5, 4, 2, 1];

/// The characters before and after the decimal point, which a column lines up.
#[derive(Clone, Copy, Default, PartialEq)]
struct Digits {
    before: usize,
    after: usize,
}

impl Digits {
    fn of(text: &str, is_number: bool) -> Digits {
        let length = text.chars().count();
        let before = if is_number { text.find(['.', 'e']).unwrap_or(length) } else { 0 };
        Digits { before, after: length - before }
    }

    fn widen(&mut self, other: Digits) {
        *self = Digits { before: self.before.max(other.before), after: self.after.max(other.after) };
    }

    fn total(self) -> usize {
        self.before + self.after
    }
}

/// Which element lies in which cell.
struct Plane {
    origin: usize,
    counts: [usize; 2],
    strides: [usize; 2],
    /// The length of a vector that is broken into lines.
    vector_length: Option<usize>,
    cursor: [usize; 2],
}

impl Plane {
    fn of(options: &ViewOptions) -> Plane {
        let axes = [options.columns, options.rows];
        let origin = options.origin(axes.into_iter().flatten());
        let counts = axes.map(|axis| options.size_of(axis));
        let strides = axes.map(|axis| options.stride_of(axis));
        let cursor = axes.map(|axis| options.cursor_on(axis));
        if options.rows.is_some() {
            return Plane { origin, counts, strides, vector_length: None, cursor };
        }
        let line = options.line_length.min(counts[0]);
        Plane {
            origin,
            counts: [line, counts[0].div_ceil(line)],
            strides: [strides[0], strides[0] * line],
            vector_length: Some(counts[0]),
            cursor: [cursor[0] % line, cursor[0] / line],
        }
    }

    fn position(&self, [column, row]: [usize; 2]) -> Option<usize> {
        let exists = self.vector_length.is_none_or(|length| row * self.counts[0] + column < length);
        exists.then(|| self.origin + column * self.strides[0] + row * self.strides[1])
    }

    /// The headings count in the whole tensor, whatever the slice.
    fn column_heading(&self, shown: &ShownTensor, options: &ViewOptions, column: usize) -> String {
        let Some(axis) = options.columns.map(|axis| shown.view.axes()[axis]) else { return String::new() };
        match self.vector_length {
            Some(_) if self.counts[1] > 1 => {
                format!("{:+}", axis.coordinate(column) as i128 - axis.coordinate(0) as i128)
            }
            _ => axis.coordinate(column).to_string(),
        }
    }

    fn row_heading(&self, shown: &ShownTensor, options: &ViewOptions, row: usize) -> String {
        match (options.rows, options.columns) {
            (Some(axis), _) => shown.view.axes()[axis].coordinate(row).to_string(),
            (None, Some(axis)) if self.counts[1] > 1 => {
                shown.view.axes()[axis].coordinate(row * self.counts[0]).to_string()
            }
            _ => String::new(),
        }
    }
}

/// The widths only grow while one form of the values is shown, so that scrolling does not shake the columns.
#[derive(Default)]
pub struct ValueTable {
    measured_for: Option<(u64, ValueForm)>,
    widths: [Digits; 2],
}

/// The length of the longest heading along `axis`.
fn index_digits(shown: &ShownTensor, axis: Option<usize>) -> usize {
    let Some(axis) = axis.map(|axis| shown.view.axes()[axis]) else { return 1 };
    axis.coordinate(0).max(axis.coordinate(axis.len - 1)).to_string().len()
}

/// A cell's text, and a fainter one beside it.
fn cell_texts(shown: &ShownTensor, values: ValueForm, position: usize) -> [String; 2] {
    let own = shown.view.text(position, LONGEST_STRING);
    match values {
        ValueForm::Both if shown.real.is_some() => [shown.stored.text(position, LONGEST_STRING), own],
        ValueForm::Bits if shown.stored.dtype().is_float() => {
            [own, shown.stored.element(position).ok().and_then(|element| text::bits(&element)).unwrap_or_default()]
        }
        _ => [own, String::new()],
    }
}

impl ValueTable {
    fn measure(&mut self, texts: &[String; 2], is_number: bool) {
        for (width, text) in self.widths.iter_mut().zip(texts) {
            width.widen(Digits::of(text, is_number));
        }
    }

    pub fn show(&mut self, ui: &mut Ui, shown: &ShownTensor, options: &mut ViewOptions) {
        let is_number = shown.view.dtype().is_plain();
        if self.measured_for.replace((shown.version, options.values)) != Some((shown.version, options.values)) {
            self.widths = Default::default();
            for position in (0..shown.view.len()).step_by(shown.view.len().div_ceil(200) | 1) {
                self.measure(&cell_texts(shown, options.values, position), is_number);
            }
        }
        let widths = self.widths;
        let character = character_width(ui);

        let content = widths[0].total() + widths[1].total() + if widths[1].total() > 0 { 2 } else { 0 };
        let heading = if options.rows.is_some() { index_digits(shown, options.columns) } else { 3 };
        let cell = vec2((content.max(heading) as f32 * character + 2.0 * space::M).ceil(), LINE);

        let mut rect = ui.max_rect();
        let mut top = take_top(&mut rect, LINE);
        let left = take_left(
            &mut rect,
            index_digits(shown, options.rows.or(options.columns)) as f32 * character + 2.0 * space::M,
        );
        take_left(&mut top, left.width());
        if shown.leads {
            let fits = |&length: &usize| length as f32 * cell.x + space::L <= rect.width();
            options.line_length = LINE_LENGTHS.into_iter().find(fits).unwrap_or(1);
        }

        let plane = Plane::of(options);
        let mut grid = Grid::new(rect, cell, plane.counts);
        let response =
            grid.interact(ui, ui.id().with("table"), &mut options.scroll, shown.reveals.then_some(plane.cursor));
        response.widget_info(|| WidgetInfo::labeled(WidgetType::Other, true, "Table of values"));
        let chosen = grid.clicked_cell(&response).or_else(|| grid.walk(ui, &response, plane.cursor));
        if let Some(position) = chosen.and_then(|cell| plane.position(cell)) {
            options.go_to(position);
        }
        if wants_copy(ui, &response) {
            ui.copy_text(shown.view.text(options.position(), usize::MAX));
        }

        self.paint_cells(ui, &grid, &plane, shown, options);
        paint_headings(ui, &grid, &plane, [top, left], shown, options);
        grid.paint_bars(ui);
        if self.widths != widths {
            ui.request_repaint();
        }
    }

    fn paint_cells(&mut self, ui: &Ui, grid: &Grid, plane: &Plane, shown: &ShownTensor, options: &ViewOptions) {
        let colors = palette(ui);
        let painter = ui.painter_at(grid.rect);
        let character = character_width(ui);
        let widths = self.widths;
        let dtype = shown.view.dtype();
        let statistics = if dtype.is_plain() { shown.statistics } else { None };
        let range = statistics.map(|own| common_range(own, shown.alike, false));
        let scale = range.map(|range| ColourScale::new(range, ui.visuals().dark_mode));
        let content_end = grid.cell.x - space::M;
        let second_point = content_end - widths[1].after as f32 * character;
        let first_end =
            content_end - if widths[1].total() > 0 { (widths[1].total() + 2) as f32 * character } else { 0.0 };
        let points = [first_end - widths[0].after as f32 * character, second_point];

        for cell in grid.visible(1).flat_map(|row| grid.visible(0).map(move |column| [column, row])) {
            let Some(position) = plane.position(cell) else { continue };
            let rect = grid.cell_rect(cell);
            let value = shown.view.number(position);
            if let Some(scale) = scale {
                painter.rect_filled(rect.shrink(0.5), 0, scale.tint(value));
            }
            let ink = match dtype {
                DType::String => colors.string,
                _ if value == 0.0 => colors.faint,
                _ => colors.text,
            };
            let texts = cell_texts(shown, options.values, position);
            self.measure(&texts, dtype.is_plain());
            let clipped = painter.with_clip_rect(rect);
            for ((text, point), ink) in texts.into_iter().zip(points).zip([ink, colors.muted]) {
                let start = point - Digits::of(&text, dtype.is_plain()).before as f32 * character;
                paint_mono(&clipped, rect.left_center() + vec2(start, 0.0), Align2::LEFT_CENTER, text, ink);
            }
            if cell == plane.cursor {
                painter.rect_stroke(rect, 2, Stroke::new(1.5, colors.accent), StrokeKind::Inside);
            }
        }
    }
}

fn paint_headings(
    ui: &Ui,
    grid: &Grid,
    plane: &Plane,
    [top, left]: [Rect; 2],
    shown: &ShownTensor,
    options: &ViewOptions,
) {
    let colors = palette(ui);
    let ink = |is_current| if is_current { colors.accent } else { colors.faint };
    for column in grid.visible(0) {
        let at = pos2(grid.cell_rect([column, 0]).center().x, top.center().y);
        let heading = plane.column_heading(shown, options, column);
        paint_mono(&ui.painter_at(top), at, Align2::CENTER_CENTER, heading, ink(column == plane.cursor[0]));
    }
    for row in grid.visible(1) {
        let at = pos2(left.right() - space::M, grid.cell_rect([0, row]).center().y);
        let heading = plane.row_heading(shown, options, row);
        paint_mono(&ui.painter_at(left), at, Align2::RIGHT_CENTER, heading, ink(row == plane.cursor[1]));
    }
    ui.painter().hline(left.left()..=top.right(), top.bottom() - 0.5, (1.0, colors.border));
    ui.painter().vline(left.right() - 0.5, top.top()..=left.bottom(), (1.0, colors.border));
}
