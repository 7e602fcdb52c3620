//! The Source pane: the model's own text around the selected node. A frame costs only the rows in view.

use std::ops::Range;
use std::sync::Arc;

use eframe::egui::text::{LayoutJob, TextFormat};
use eframe::egui::{Align2, Color32, Rect, Ui, WidgetInfo, WidgetType, pos2, vec2};

use super::action::Action;
use super::document::Document;
use super::graph_view::Target;
use super::grid::Grid;
use super::task::Task;
use super::theme::{self, ThemeColors, palette, space};
use super::widgets;
use tensorscope_core::model::{Model, NodeId, SourceText, Span};
use tensorscope_core::tensor::alloc::format_bytes;

const LINE_HEIGHT: f32 = 18.0;
/// A longer row shows only its ends.
const LONGEST_ROW: usize = 1000;
const HEAD_BYTES: usize = 110;
const TAIL_BYTES: usize = 200;
/// The columns and the rows that an arrow key scrolls by.
const ARROW_STRIDES: [f64; 2] = [8.0, 1.0];

#[derive(Default)]
pub struct SourcePane {
    /// Where each row begins.
    rows: Vec<usize>,
    indexing: Option<Task<Vec<usize>>>,
    /// The first column and the first row in view.
    scroll: [f64; 2],
    /// The length of the longest row that has been shown, in letters.
    columns: usize,
    wanted_offset: Option<usize>,
    /// The place of the problem that was last gone to.
    flagged: Option<usize>,
    followed: Option<NodeId>,
}

impl SourcePane {
    /// Scrolls to `offset` and flags its line; `node` is what is selected along with it.
    pub fn go_to(&mut self, offset: usize, node: Option<NodeId>) {
        self.wanted_offset = Some(offset);
        self.flagged = Some(offset);
        self.followed = node;
    }

    pub fn show(&mut self, ui: &mut Ui, document: &Document, actions: &mut Vec<Action>) {
        if let Some(node) = self.show_text(ui, &document.model, document.selected().node) {
            actions.push(Action::Reveal(Target::Node(node)));
        }
    }

    /// Fills `ui`, and gives the node whose text was clicked.
    fn show_text(&mut self, ui: &mut Ui, model: &Arc<Model>, selected: Option<NodeId>) -> Option<NodeId> {
        let Some(source) = &model.source else {
            widgets::empty_state(ui, "No source text", "This is a binary file. Text GraphDefs and MLIR show here.");
            return None;
        };
        if let Some(rows) = Task::take_finished(&mut self.indexing) {
            self.rows = rows.unwrap_or(vec![0]);
        }
        if self.rows.is_empty() {
            let model = model.clone();
            self.indexing.get_or_insert_with(|| Task::spawn(ui, move |_| Ok(row_starts(&model))));
            return None;
        }
        let span = selected.map(|node| model[node].span).filter(|span| span.start < span.end);
        if std::mem::replace(&mut self.followed, selected) != selected {
            self.wanted_offset = span.map(|span| span.start);
            self.flagged = None;
        }
        let (_, whole) = ui.allocate_space(ui.available_size());
        let letter = ui.fonts_mut(|fonts| fonts.glyph_width(&theme::mono(), '0'));
        let gutter = letter * (source.line_starts().len().ilog10() + 1) as f32 + space::XL;
        // A click beyond the end of a row still counts for it.
        let counts = [self.columns.max(((whole.width() - gutter - space::L) / letter) as usize), self.rows.len()];
        let mut grid = Grid::new(whole.with_min_x(whole.left() + gutter), vec2(letter, LINE_HEIGHT), counts);
        if let Some(offset) = self.wanted_offset.take() {
            let row = self.rows.partition_point(|&start| start <= offset).saturating_sub(1);
            let rows_above = (whole.height() / LINE_HEIGHT / 5.0) as usize;
            self.scroll = [0.0, row.saturating_sub(rows_above) as f64];
        }
        let response = grid.interact(ui, ui.id().with("source"), &mut self.scroll, None);
        response.widget_info(|| WidgetInfo::labeled(WidgetType::Other, true, "Source text"));
        grid.scroll_by_keys(ui, &response, &mut self.scroll, ARROW_STRIDES);
        self.paint(ui, whole, &grid, source, span);
        grid.paint_bars(ui);
        if let Some(span) = span {
            let text = source.bytes().get(span.start..span.end).unwrap_or_default();
            widgets::offer_copy(&response, &|| String::from_utf8_lossy(text).into_owned());
        }
        let [column, row] = grid.clicked_cell(&response)?;
        let row = self.bytes_of(row, source);
        let node = node_at(model, row.clone(), (row.start + column).min(row.end.saturating_sub(1)))?;
        self.followed = Some(node);
        Some(node)
    }

    fn bytes_of(&self, row: usize, source: &SourceText) -> Range<usize> {
        self.rows[row]..self.rows.get(row + 1).copied().unwrap_or(source.bytes().len())
    }

    /// The text goes in `grid`, and the line numbers in the rest of `whole`.
    fn paint(&mut self, ui: &Ui, whole: Rect, grid: &Grid, source: &SourceText, span: Option<Span>) {
        let colors = palette(ui);
        let bytes = source.bytes();
        let painter = ui.painter_at(whole);
        let text_painter = ui.painter_at(grid.rect);
        for index in grid.visible(1) {
            let row = self.bytes_of(index, source);
            let first_cell = grid.cell_rect([0, index]);
            let band = Rect::from_x_y_ranges(whole.x_range(), first_cell.y_range());
            let is_last = index + 1 == self.rows.len();
            if self.flagged.is_some_and(|offset| row.contains(&offset) || (is_last && offset >= bytes.len())) {
                painter.rect_filled(band, 0, colors.warning.gamma_multiply(0.22));
            } else if span.is_some_and(|span| span.start < row.end && row.start < span.end) {
                painter.rect_filled(band, 0, colors.accent_wash.gamma_multiply(0.6));
            }
            if let (line, 1) = source.line_and_column(row.start) {
                let at = pos2(grid.rect.left() - space::L, band.center().y);
                painter.text(at, Align2::RIGHT_CENTER, line, theme::mono(), colors.faint);
            }
            let galley = painter.layout_job(highlighted(&bytes[row], colors));
            let columns = (galley.size().x / grid.cell.x).ceil() as usize + 1;
            if columns > self.columns {
                self.columns = columns;
                ui.request_repaint();
            }
            text_painter.galley(first_cell.left_center() - vec2(0.0, galley.size().y / 2.0), galley, colors.text);
        }
    }
}

/// A row is a line, except that a very long line is also broken where nodes begin, so that each can be seen.
fn row_starts(model: &Model) -> Vec<usize> {
    let Some(source) = &model.source else { return vec![0] };
    let lines = source.line_starts();
    let end = source.bytes().len();
    let mut rows = lines.to_vec();
    for start in model.nodes.iter().map(|node| node.span.start).filter(|&start| start < end) {
        let next = lines.partition_point(|&line| line <= start);
        let line = lines[next - 1]..lines.get(next).copied().unwrap_or(end);
        if line.len() > LONGEST_ROW && start - line.start > HEAD_BYTES {
            rows.push(start);
        }
    }
    rows.sort();
    rows.dedup();
    rows
}

/// The innermost node that touches `row`, by preference one around `offset` that begins in the row.
fn node_at(model: &Model, row: Range<usize>, offset: usize) -> Option<NodeId> {
    let touching =
        model.node_ids().filter(|&node| model[node].span.start < row.end && row.start < model[node].span.end);
    touching.min_by_key(|&node| {
        let Span { start, end } = model[node].span;
        (!row.contains(&start), !(start..end).contains(&offset), end.saturating_sub(start))
    })
}

fn highlighted(row: &[u8], colors: &ThemeColors) -> LayoutJob {
    let row = row.trim_ascii_end();
    let mut job = LayoutJob { break_on_newline: false, ..LayoutJob::default() };
    let mut in_string = false;
    if row.len() <= LONGEST_ROW {
        append_tokens(&mut job, row, &mut in_string, colors);
    } else {
        append_tokens(&mut job, &row[..HEAD_BYTES], &mut in_string, colors);
        let gap = format!(" … {} … ", format_bytes((row.len() - HEAD_BYTES - TAIL_BYTES) as f64));
        job.append(
            &gap,
            0.0,
            TextFormat { background: colors.hover, ..TextFormat::simple(theme::mono(), colors.muted) },
        );
        append_tokens(&mut job, &row[row.len() - TAIL_BYTES..], &mut in_string, colors);
    }
    job
}

fn append_tokens(job: &mut LayoutJob, bytes: &[u8], in_string: &mut bool, colors: &ThemeColors) {
    let text = String::from_utf8_lossy(bytes).replace(|letter: char| letter.is_control() && letter != '\t', "·");
    let mut rest = text.as_str();
    while !rest.is_empty() {
        let (length, color) = next_token(rest, in_string, colors);
        job.append(&rest[..length], 0.0, TextFormat::simple(theme::mono(), color));
        rest = &rest[length..];
    }
}

/// The length and colour of what `text` begins with, by rules loose enough for any of the text formats.
fn next_token(text: &str, in_string: &mut bool, colors: &ThemeColors) -> (usize, Color32) {
    if *in_string || text.starts_with('"') {
        let mut escaped = false;
        let closing = text.char_indices().skip(usize::from(!*in_string)).find(|&(_, letter)| {
            let closes = letter == '"' && !escaped;
            escaped = letter == '\\' && !escaped;
            closes
        });
        *in_string = closing.is_none();
        return (closing.map_or(text.len(), |(at, _)| at + 1), colors.string);
    }
    if text.starts_with("//") || text.starts_with("# ") {
        return (text.len(), colors.faint);
    }
    let word = text.find(|letter: char| !letter.is_alphanumeric() && !"_.%@^".contains(letter)).unwrap_or(text.len());
    match text.as_bytes()[0] {
        _ if word == 0 => (text.ceil_char_boundary(1), colors.muted),
        b'0'..=b'9' => (word, colors.number),
        b'%' | b'@' | b'^' => (word, colors.accent),
        _ => (word, colors.text),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_huge_literal_is_shortened_and_its_ends_are_kept() {
        let row = format!("%0 = dense<\"0x{}\"> : tensor<4xf32>\n", "AB".repeat(500_000));
        let shown = highlighted(row.as_bytes(), &theme::LIGHT).text;
        assert!(shown.len() < 400 && shown.starts_with("%0 = dense<") && shown.ends_with("\"> : tensor<4xf32>"));
    }

    #[test]
    fn any_bytes_can_be_shown() {
        assert_eq!(highlighted(b"s: \"a\\\"\xff\x1b\" \xc3\x97", &theme::DARK).text, "s: \"a\\\"\u{fffd}·\" ×");
    }
}
