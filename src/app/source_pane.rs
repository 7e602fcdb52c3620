//! The Source pane: the model's own text around the selected node. A frame costs only the rows in view.

use std::ops::Range;
use std::sync::Arc;

use eframe::egui::text::{LayoutJob, TextFormat};
use eframe::egui::{Align2, Color32, Pos2, Rect, Response, Sense, Ui, pos2, vec2};

use super::task::Task;
use super::theme::{self, Palette, palette, space};
use super::widgets;
use crate::model::{Model, NodeId, SourceText, Span};
use crate::tensor::alloc::format_bytes;

const LINE_HEIGHT: f32 = 18.0;
/// A longer row shows only its ends.
const LONGEST_ROW: usize = 1000;
const HEAD_BYTES: usize = 110;
const TAIL_BYTES: usize = 200;
const BAR_WIDTH: f32 = 10.0;

#[derive(Default)]
pub struct SourcePane {
    /// Where each row begins.
    rows: Vec<usize>,
    indexing: Option<Task<Vec<usize>>>,
    /// The row at the top. A scroll area's `f32` would lose whole rows in a file of millions.
    top: f64,
    left: f32,
    wanted_offset: Option<usize>,
    /// The place of the problem that was last gone to.
    flagged: Option<usize>,
    followed: Option<NodeId>,
}

impl SourcePane {
    /// Scrolls to `offset` and flags its line; `node` is what is selected along with it.
    pub fn go_to(&mut self, offset: usize, node: Option<NodeId>) {
        (self.wanted_offset, self.flagged, self.followed) = (Some(offset), Some(offset), node);
    }

    /// Fills `ui`, and gives the node whose text was clicked.
    pub fn show(&mut self, ui: &mut Ui, model: &Arc<Model>, selected: Option<NodeId>) -> Option<NodeId> {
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
            (self.wanted_offset, self.flagged) = (span.map(|span| span.start), None);
        }
        let (rect, response) = ui.allocate_exact_size(ui.available_size(), Sense::CLICK);
        self.scroll(ui, &response);
        let pointed = self.paint(ui, rect, source, span, response.hover_pos());
        self.show_scroll_bar(ui, rect);
        if let Some(span) = span {
            let text = source.bytes().get(span.start..span.end).unwrap_or_default();
            widgets::offer_copy(&response, &|| String::from_utf8_lossy(text).into_owned());
        }
        let node = pointed.filter(|_| response.clicked()).and_then(|(row, offset)| node_at(model, row, offset))?;
        self.followed = Some(node);
        Some(node)
    }

    fn scroll(&mut self, ui: &Ui, response: &Response) {
        let visible = f64::from(response.rect.height() / LINE_HEIGHT);
        if let Some(offset) = self.wanted_offset.take() {
            let row = self.rows.partition_point(|&start| start <= offset).saturating_sub(1);
            (self.top, self.left) = (row as f64 - (visible / 5.0).floor(), 0.0);
        }
        if response.contains_pointer() {
            let delta = ui.input(|input| input.smooth_scroll_delta());
            self.top -= f64::from(delta.y / LINE_HEIGHT);
            self.left -= delta.x;
        }
        self.top = self.top.min(self.rows.len() as f64 - visible).max(0.0);
    }

    /// Gives the row and the offset under `pointer`.
    fn paint(
        &mut self,
        ui: &Ui,
        rect: Rect,
        source: &SourceText,
        span: Option<Span>,
        pointer: Option<Pos2>,
    ) -> Option<(Range<usize>, usize)> {
        let (colors, bytes) = (palette(ui), source.bytes());
        let letter = ui.fonts_mut(|fonts| fonts.glyph_width(&theme::mono(), '0'));
        let gutter = rect.left() + letter * (source.line_starts().len().ilog10() + 1) as f32 + space::XL;
        let (painter, text_painter) = (ui.painter_at(rect), ui.painter_at(rect.with_min_x(gutter)));
        let (mut widest, mut pointed) = (0.0f32, None);
        for index in (self.top as usize..self.rows.len()).take((rect.height() / LINE_HEIGHT) as usize + 2) {
            let row = self.rows[index]..self.rows.get(index + 1).copied().unwrap_or(bytes.len());
            let y = rect.top() + (index as f64 - self.top) as f32 * LINE_HEIGHT;
            let band = Rect::from_x_y_ranges(rect.x_range(), y..=y + LINE_HEIGHT);
            let at_end = |offset: usize| offset >= bytes.len() && index + 1 == self.rows.len();
            if self.flagged.is_some_and(|offset| row.contains(&offset) || at_end(offset)) {
                painter.rect_filled(band, 0, colors.warning.gamma_multiply(0.22));
            } else if span.is_some_and(|span| span.start < row.end && row.start < span.end) {
                painter.rect_filled(band, 0, colors.accent_wash.gamma_multiply(0.6));
            }
            if let (line, 1) = source.line_and_column(row.start) {
                painter.text(
                    pos2(gutter - space::L, band.center().y),
                    Align2::RIGHT_CENTER,
                    line,
                    theme::mono(),
                    colors.faint,
                );
            }
            let galley = painter.layout_job(highlighted(&bytes[row.clone()], colors));
            widest = widest.max(galley.size().x);
            text_painter.galley(pos2(gutter - self.left, band.center().y - galley.size().y / 2.0), galley, colors.text);
            if let Some(pointer) = pointer.filter(|&pointer| band.contains(pointer)) {
                let column = ((pointer.x - gutter + self.left) / letter) as usize;
                pointed = Some((row.clone(), (row.start + column).min(row.end.saturating_sub(1))));
            }
        }
        self.left = self.left.min(widest + space::XL - (rect.right() - gutter)).max(0.0);
        pointed
    }

    fn show_scroll_bar(&mut self, ui: &Ui, rect: Rect) {
        let hidden_rows = self.rows.len() as f64 - f64::from(rect.height() / LINE_HEIGHT);
        if hidden_rows <= 0.0 {
            return;
        }
        let track = rect.with_min_x(rect.right() - BAR_WIDTH);
        let length = (track.height() * track.height() / LINE_HEIGHT / self.rows.len() as f32).max(space::XL);
        let travel = (track.height() - length).max(1.0);
        let response = ui.interact(track, ui.id().with("source bar"), Sense::CLICK | Sense::DRAG);
        if let Some(pointer) = response.interact_pointer_pos() {
            self.top = hidden_rows * f64::from(((pointer.y - track.top() - length / 2.0) / travel).clamp(0.0, 1.0));
        }
        let start = track.min + vec2(space::XS, travel * (self.top / hidden_rows) as f32);
        let color = if response.hovered() { palette(ui).faint } else { palette(ui).strong_border };
        ui.painter().rect_filled(Rect::from_min_size(start, vec2(BAR_WIDTH - space::S, length)), 3, color);
    }
}

/// A row is a line, except that a very long line is also broken where nodes begin, so that each can be seen.
fn row_starts(model: &Model) -> Vec<usize> {
    let Some(source) = &model.source else { return vec![0] };
    let (lines, end) = (source.line_starts(), source.bytes().len());
    let deep_in_long_line = |&start: &usize| {
        let next = lines.partition_point(|&line| line <= start);
        start < end
            && start - lines[next - 1] > HEAD_BYTES
            && lines.get(next).unwrap_or(&end) - lines[next - 1] > LONGEST_ROW
    };
    let breaks = model.nodes.iter().map(|node| node.span.start).filter(deep_in_long_line);
    let mut rows: Vec<usize> = lines.iter().copied().chain(breaks).collect();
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

fn highlighted(row: &[u8], colors: &Palette) -> LayoutJob {
    let row = row.trim_ascii_end();
    let mut job = LayoutJob { break_on_newline: false, ..LayoutJob::default() };
    let mut in_string = false;
    let mut append = |job: &mut LayoutJob, bytes: &[u8]| {
        let text = String::from_utf8_lossy(bytes).replace(|letter: char| letter.is_control() && letter != '\t', "·");
        let mut rest = text.as_str();
        while !rest.is_empty() {
            let (length, color) = next_token(rest, &mut in_string, colors);
            job.append(&rest[..length], 0.0, TextFormat::simple(theme::mono(), color));
            rest = &rest[length..];
        }
    };
    if row.len() <= LONGEST_ROW {
        append(&mut job, row);
    } else {
        append(&mut job, &row[..HEAD_BYTES]);
        let gap = format!(" … {} … ", format_bytes((row.len() - HEAD_BYTES - TAIL_BYTES) as f64));
        job.append(
            &gap,
            0.0,
            TextFormat { background: colors.hover, ..TextFormat::simple(theme::mono(), colors.muted) },
        );
        append(&mut job, &row[row.len() - TAIL_BYTES..]);
    }
    job
}

/// The length and colour of what `text` begins with, by rules loose enough for any of the text formats.
fn next_token(text: &str, in_string: &mut bool, colors: &Palette) -> (usize, Color32) {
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
    let is_word = |letter: char| letter.is_alphanumeric() || "_.%@^".contains(letter);
    let word = text.find(|letter| !is_word(letter)).unwrap_or(text.len());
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
