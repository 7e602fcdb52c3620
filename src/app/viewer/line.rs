//! The values along one axis as a line.

use std::ops::Range;

use anyhow::Result;
use eframe::egui::Ui;
use egui_plot::{Line, Points, VLine};

use super::derived::Derived;
use super::options::ViewOptions;
use super::plots::{drawable, styled_plot, with_room_around};
use super::readout;
use super::shown::{Series, ShownTensor};
use crate::app::theme::palette;
use tensorscope_core::job::Job;
use tensorscope_core::tensor::view::chunks;

/// Beyond this many values, neighbours are joined into their least and their greatest, which keeps every spike.
const MOST_GROUPS: usize = 1024;

#[derive(Default)]
pub struct LinePlot {
    points: Derived<(Series, Range<usize>), Vec<[f64; 2]>>,
    /// The indices in view, once the user has zoomed or panned.
    in_view: Option<(Series, Range<usize>)>,
}

fn outline(series: &Series, indices: Range<usize>, job: &Job) -> Result<Vec<[f64; 2]>> {
    let mut points = Vec::new();
    for group in chunks(indices.clone(), indices.len().div_ceil(MOST_GROUPS).max(1)) {
        let mut ends: Option<[(usize, f64); 2]> = None;
        series.scan(group, job, &mut |index, value| {
            if value.is_finite() {
                let [low, high] = ends.get_or_insert([(index, value); 2]);
                if value < low.1 {
                    *low = (index, value);
                }
                if value > high.1 {
                    *high = (index, value);
                }
            }
        })?;
        let Some(mut ends) = ends else { continue };
        ends.sort_by_key(|end| end.0);
        points.extend(ends.map(|(index, value)| [index as f64, drawable(value)]));
    }
    points.dedup();
    Ok(points)
}

impl LinePlot {
    pub fn show(&mut self, ui: &mut Ui, shown: &ShownTensor, options: &mut ViewOptions) {
        let colors = palette(ui);
        let series = shown.series(options);
        let in_view = self.in_view.take().filter(|(seen, _)| *seen == series).map(|(_, indices)| indices);
        let indices = in_view.clone().unwrap_or(0..series.len());
        self.points.update(ui, (series.clone(), indices.clone()), indices.len(), || {
            let series = series.clone();
            let indices = indices.clone();
            Box::new(move |job| outline(&series, indices, job))
        });
        let points = self.points.latest().map_or(Vec::new(), |points| points.to_vec());
        let cursor = options.cursor_on(options.columns);
        let plot = styled_plot(ui, ("line", shown.version, options.columns))
            .x_axis_formatter(|mark, _| {
                let is_index = mark.value.fract() == 0.0 && (0.0..series.len() as f64).contains(&mark.value);
                if is_index { series.coordinate(mark.value as usize).to_string() } else { String::new() }
            })
            .allow_zoom([true, false])
            .allow_drag([true, false])
            .include_x(0.0)
            .include_x(series.len() as f64 - 1.0);
        let drawn = with_room_around(plot, points.first().map_or(0.0, |point| point[1])).show(ui, move |plot| {
            plot.vline(VLine::new("cursor", cursor as f64).color(colors.faint).width(1.0));
            if points.len() <= 128 {
                plot.points(Points::new("values", points.clone()).color(colors.accent).radius(2.5));
            }
            plot.line(Line::new("values", points).color(colors.accent).width(1.2));
            (plot.pointer_coordinate(), plot.auto_bounds().x)
        });

        let (pointer, shows_all) = drawn.inner;
        if !shows_all {
            let [first, last] = [drawn.transform.bounds().min()[0], drawn.transform.bounds().max()[0] + 2.0];
            self.in_view =
                Some((series.clone(), (first as usize).min(series.len())..(last as usize).min(series.len())));
        }
        if self.in_view.as_ref().map(|(_, indices)| indices) != in_view.as_ref() {
            ui.request_repaint();
        }
        if drawn.response.hovered()
            && let Some(pointer) = pointer
        {
            let position = series.position((pointer.x.round() as usize).min(series.len() - 1));
            readout::at_pointer(&drawn.response, &shown.describe(position));
            if drawn.response.clicked() {
                options.select(position);
            }
        }
    }
}
