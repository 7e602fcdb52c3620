//! The greatest values along one axis, with the names of their classes.

use std::sync::Arc;

use anyhow::Result;
use eframe::egui::{Align2, Ui, WidgetInfo, WidgetType, vec2};

use super::colours::share;
use super::derived::Derived;
use super::layout::{LINE, character_width, paint_mono, take_left, take_right};
use super::options::ViewOptions;
use super::shown::{Series, ShownTensor};
use crate::app::grid::Grid;
use crate::app::theme::{self, RADIUS, palette, space};
use tensorscope_core::job::Job;
use tensorscope_core::model::Attachment;
use tensorscope_core::tensor::text::escape_controls;

const MOST_ROWS: usize = 100;
const LONGEST_LABEL: usize = 60;
/// A file larger than this is no list of labels.
pub const LARGEST_LABEL_FILE: usize = 4 << 20;

/// The names of the classes, one for each index.
pub type Labels = Arc<Vec<String>>;

pub fn parse_labels(bytes: &[u8]) -> Labels {
    let (text, ..) = encoding_rs::UTF_8.decode(bytes);
    let label = |line: &str| escape_controls(line.trim()).chars().take(LONGEST_LABEL).collect();
    Arc::new(text.trim_end().lines().map(label).collect())
}

/// The first text among `files` that has a line for each of the `classes`.
pub fn find_labels(files: &[Attachment], classes: usize) -> Option<Labels> {
    let texts = files.iter().filter(|file| file.name.ends_with(".txt") && file.bytes.len() <= LARGEST_LABEL_FILE);
    texts.map(|file| parse_labels(&file.bytes)).find(|labels| labels.len() == classes)
}

/// Indices and values from the greatest down. Of equal values the first comes first, and NaN is left out.
fn greatest(series: &Series, job: &Job) -> Result<Vec<(usize, f64)>> {
    let mut best: Vec<(usize, f64)> = Vec::new();
    series.scan(0..series.len(), job, &mut |index, value| {
        if !value.is_nan() && best.get(MOST_ROWS - 1).is_none_or(|last| value > last.1) {
            best.insert(best.partition_point(|other| other.1 >= value), (index, value));
            best.truncate(MOST_ROWS);
        }
    })?;
    Ok(best)
}

#[derive(Default)]
pub struct TopList {
    rows: Derived<Series, Vec<(usize, f64)>>,
    scroll: [f64; 2],
    has_been_shown: bool,
}

impl TopList {
    pub fn show(&mut self, ui: &mut Ui, shown: &ShownTensor, options: &mut ViewOptions, labels: Option<&Labels>) {
        let colors = palette(ui);
        let series = shown.series(options);
        let work = || {
            let series = series.clone();
            Box::new(move |job: &Job| greatest(&series, job)) as Box<_>
        };
        let Some(rows) = self.rows.update(ui, series.clone(), series.len(), work) else { return };
        if !std::mem::replace(&mut self.has_been_shown, true) && shown.leads && options.cursor_on(options.columns) == 0
        {
            options.select(series.position(rows.first().map_or(0, |best| best.0)));
        }
        let label_of =
            |index: usize| labels.and_then(|labels| labels.get(series.coordinate(index))).map_or("", String::as_str);
        let longest_label = rows.iter().map(|row| label_of(row.0).chars().count()).max().unwrap_or(0);
        let finite = || rows.iter().map(|row| row.1).filter(|value| value.is_finite());
        let low = finite().fold(0.0, f64::min);
        let high = finite().fold(low, f64::max);

        let rect = ui.max_rect();
        let character = character_width(ui);
        let mut grid = Grid::new(rect, vec2((rect.width() - space::L).max(1.0), LINE + space::S), [1, rows.len()]);
        let cursor_row = rows.iter().position(|&(index, _)| series.position(index) == options.position());
        let revealed = if shown.reveals { cursor_row.map(|row| [0, row]) } else { None };
        let response = grid.interact(ui, ui.id().with("top"), &mut self.scroll, revealed);
        response.widget_info(|| WidgetInfo::labeled(WidgetType::Other, true, "Greatest values"));
        let clicked = response.interact_pointer_pos().and_then(|point| grid.cell_at(point));
        let walked = || grid.walk(ui, &response, [0, cursor_row.unwrap_or(0)]);
        if let Some(&(index, _)) = clicked.or_else(walked).and_then(|[_, row]| rows.get(row)) {
            options.go_to(series.position(index));
        }
        let painter = ui.painter_at(rect);
        for row in grid.visible(1) {
            let (index, value) = rows[row];
            let mut line = grid.cell_rect([0, row]);
            if series.position(index) == options.position() {
                painter.rect_filled(line, RADIUS, colors.accent_wash);
            }
            let number = take_left(&mut line, (series.len().to_string().len() + 3) as f32 * character);
            let at = number.right_center() - vec2(space::L, 0.0);
            paint_mono(&painter, at, Align2::RIGHT_CENTER, series.coordinate(index), colors.faint);
            let name = take_left(&mut line, ((longest_label + 1) as f32 * character).min(rect.width() / 3.0));
            let font = if row == 0 { theme::semibold(theme::BODY_SIZE) } else { theme::body() };
            painter.with_clip_rect(name).text(
                name.left_center(),
                Align2::LEFT_CENTER,
                label_of(index),
                font,
                colors.text,
            );
            let figure = take_right(&mut line, 16.0 * character).left_center();
            paint_mono(&painter, figure, Align2::LEFT_CENTER, shown.view.text(series.position(index), 0), colors.text);

            let track = line.shrink2(vec2(space::L.min(line.width() / 2.0), 7.0));
            // Every bar starts at the left, so that a greater value has a longer one even below zero.
            let end = track.left() + share(value, low, high) * track.width();
            painter.rect_filled(track, 3, colors.border.gamma_multiply(0.5));
            painter.rect_filled(track.with_max_x(end), 3, colors.accent);
        }
        grid.paint_bars(ui);
    }
}
