//! A list of strings with their indices and lengths, searchable, beside the selected one in full.

use std::sync::Arc;

use anyhow::Result;
use eframe::egui::{Align2, Rect, Ui, WidgetInfo, WidgetType, vec2};
use regex::bytes::RegexBuilder;

use super::derived::Derived;
use super::layout::{LINE, area, character_width, paint_mono, take_left, take_top, wants_copy};
use super::options::ViewOptions;
use super::shown::ShownTensor;
use super::string_detail::StringDetail;
use crate::app::grid::Grid;
use crate::app::theme::{RADIUS, palette, space};
use crate::app::widgets;
use tensorscope_core::job::Job;
use tensorscope_core::tensor::View;
use tensorscope_core::tensor::stats::Statistics;
use tensorscope_core::tensor::text::{grouped, quote_within};

/// A splat can claim more equal strings than a list of matches could hold.
const MOST_MATCHES: usize = 10_000_000;
/// Longer strings are not searched in their escaped form, which would take a copy of each.
const LONGEST_ESCAPED: usize = 1 << 12;

#[derive(Default)]
pub struct StringList {
    query: String,
    matches: Derived<(u64, String), Vec<usize>>,
    scroll: [f64; 2],
    detail: StringDetail,
}

/// The positions of the strings that hold `query`, in any case: as they are, or as the list shows them, so that
/// `"cat"` finds the whole word and `\xff` the byte.
fn search(view: &View, query: &str, job: &Job) -> Result<Vec<usize>> {
    let pattern = RegexBuilder::new(&regex::escape(query)).case_insensitive(true).build()?;
    let may_be_escaped = query.contains(['"', '\\']);
    let mut matches = Vec::new();
    for position in 0..view.len() {
        job.advance(position, view.len())?;
        if matches.len() >= MOST_MATCHES {
            break;
        }
        let Some(string) = view.string(position) else { break };
        if pattern.is_match(string)
            || may_be_escaped && pattern.is_match(quote_within(string, LONGEST_ESCAPED).as_bytes())
        {
            matches.push(position);
        }
    }
    Ok(matches)
}

impl StringList {
    pub fn show(&mut self, ui: &mut Ui, shown: &ShownTensor, options: &mut ViewOptions) {
        let mut rect = ui.max_rect();
        if shown.view.len() > 1 {
            let width = rect.width();
            let list = take_left(&mut rect, if width < 560.0 { width } else { width * 0.5 });
            self.show_list(ui, list, shown, options);
            take_left(&mut rect, space::L);
        }
        if rect.width() > 100.0
            && let Some(string) = shown.view.string(options.position())
        {
            self.detail.show(&mut area(ui, "detail", rect), (shown.version, options.position()), string);
        }
    }

    /// Shows all strings again, as is needed to go to one that does not match.
    pub fn clear_search(&mut self) {
        self.query.clear();
    }

    /// The field, and a line about the strings or the matches.
    pub fn show_search(&mut self, ui: &mut Ui, view: &View, version: u64, lengths: Option<&Statistics>) {
        if ui.add(widgets::text_field(&mut self.query, "Search the strings").desired_width(200.0)).changed() {
            self.scroll = [0.0; 2];
        }
        let count = grouped(view.len());
        let note = match (self.find(ui, view, version), lengths.and_then(|it| Some((it.range()?, it.zeros)))) {
            (Some(matches), _) => format!("{} of {count}", grouped(matches.len())),
            (None, Some(((shortest, longest), empty))) => {
                format!("{count} strings of {shortest} to {longest} bytes, {} empty", grouped(empty))
            }
            (None, None) => format!("{count} strings"),
        };
        ui.label(widgets::muted(ui, note));
    }

    /// The matches, if there is a query. Those of the last query stand in while the search goes on.
    fn find(&mut self, ui: &Ui, view: &View, version: u64) -> Option<Arc<Vec<usize>>> {
        if self.query.is_empty() {
            return None;
        }
        let view = view.clone();
        let query = self.query.clone();
        let key = (version, query.clone());
        self.matches.update(ui, key, usize::MAX, || Box::new(move |job| search(&view, &query, job)));
        Some(self.matches.latest().unwrap_or_default())
    }

    fn show_list(&mut self, ui: &mut Ui, mut rect: Rect, shown: &ShownTensor, options: &mut ViewOptions) {
        let matches = self.find(ui, shown.view, shown.version);
        let count = matches.as_ref().map_or(shown.view.len(), |matches| matches.len());
        if shown.leads
            && let Some(matches) = &matches
            && matches.binary_search(&options.position()).is_err()
            && let Some(&first) = matches.first()
        {
            options.go_to(first);
        }
        let position_of = |row: usize| matches.as_ref().map_or(row, |matches| matches[row]);
        let cursor_row = matches
            .as_ref()
            .map_or(options.position(), |matches| matches.partition_point(|&it| it < options.position()));
        let heading = take_top(&mut rect, LINE);
        let mut grid = Grid::new(rect, vec2((rect.width() - space::L).max(1.0), LINE), [1, count]);
        let response =
            grid.interact(ui, ui.id().with("strings"), &mut self.scroll, shown.reveals.then_some([0, cursor_row]));
        response.widget_info(|| WidgetInfo::labeled(WidgetType::Other, true, "List of strings"));
        let chosen = grid.clicked_cell(&response).or_else(|| grid.walk(ui, &response, [0, cursor_row]));
        if count > 0
            && let Some([_, row]) = chosen
        {
            options.go_to(position_of(row));
        }
        if wants_copy(ui, &response) {
            ui.copy_text(shown.view.text(options.position(), usize::MAX));
        }

        let colors = palette(ui);
        let character = character_width(ui);
        let place = |position| shown.view.place(position).trim_matches(['[', ']']).to_owned();
        let index_width = (place(shown.view.len() - 1).len().max(place(0).len()).max(5) + 1) as f32 * character;
        let paint_line = |clip: Rect, mut line: Rect, texts: [String; 3], ink| {
            let painter = ui.painter_at(clip);
            let [index, length, text] = texts;
            paint_mono(
                &painter,
                take_left(&mut line, index_width).right_center(),
                Align2::RIGHT_CENTER,
                index,
                colors.faint,
            );
            paint_mono(
                &painter,
                take_left(&mut line, 8.0 * character).right_center(),
                Align2::RIGHT_CENTER,
                length,
                colors.faint,
            );
            paint_mono(&painter, line.left_center() + vec2(2.0 * character, 0.0), Align2::LEFT_CENTER, text, ink);
        };
        paint_line(heading, heading, ["index", "bytes", "text"].map(String::from), colors.faint);
        ui.painter().hline(heading.x_range(), heading.bottom() - 0.5, (1.0, colors.border));
        let room = ((grid.cell.x - index_width) / character - 11.0) as usize;
        for row in grid.visible(1) {
            let position = position_of(row);
            let line = grid.cell_rect([0, row]);
            let Some(string) = shown.view.string(position) else { continue };
            if position == options.position() {
                ui.painter_at(rect).rect_filled(line, RADIUS, colors.accent_wash);
            }
            paint_line(
                rect,
                line,
                [place(position), string.len().to_string(), quote_within(string, room)],
                colors.string,
            );
        }
        grid.paint_bars(ui);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use tensorscope_core::tensor::Tensor;

    #[test]
    fn a_search_finds_text_in_any_case_and_escapes() {
        let words: [&[u8]; 5] = [b"cat", b"Catalog", "ÉTÉ".as_bytes(), b"\xff", b""];
        let view = View::from(Tensor::from_strings(&[5], words.map(Into::into).to_vec()).unwrap());
        let cases: [(&str, &[usize]); 6] =
            [("CAT", &[0, 1]), ("\"cat\"", &[0]), ("été", &[2]), ("\\xff", &[3]), ("\"\"", &[4]), (".*", &[])];
        for (query, expected) in cases {
            assert_eq!(search(&view, query, &Job::default()).unwrap(), expected, "{query}");
        }
    }
}
