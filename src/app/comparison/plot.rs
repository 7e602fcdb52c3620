//! Relative error along the depth of the converted model, on a logarithmic scale.

use eframe::egui::{RichText, TextStyle, Ui};
use egui_plot::{GridInput, GridMark, Line, LineStyle, Plot, PlotPoint, Points, VLine};

use super::findings::Findings;
use crate::app::theme::{self, palette, space};
use crate::app::widgets::HEAT;
use tensorscope_engine::compare::{Pair, Row, percent};

/// The powers of ten between which errors are drawn; no error at all lies on the lower one.
const LOWEST: f64 = -8.0;
const HIGHEST: f64 = 2.0;

fn height(relative: f64) -> f64 {
    if relative.is_nan() { HIGHEST } else { relative.log10().clamp(LOWEST, HIGHEST) }
}

/// Gives the row that was clicked.
pub fn show(ui: &mut Ui, findings: &Findings, selected: Option<usize>) -> Option<usize> {
    let colors = palette(ui);
    let rows = &findings.report.rows;
    ui.style_mut().override_text_style = Some(TextStyle::Small);
    ui.horizontal(|ui| {
        ui.spacing_mut().item_spacing.x = space::L;
        for (label, color) in [("● own", colors.accent), ("━ accumulated", HEAT[3]), ("┅ expected noise", colors.faint)]
        {
            ui.label(RichText::new(label).color(color));
        }
    });
    ui.style_mut().text_styles.insert(TextStyle::Body, theme::small());
    let series = |error: &dyn Fn(&Row, &Pair) -> Option<f64>| -> Vec<[f64; 2]> {
        let plotted = findings.plotted.iter().map(|&index| &rows[index]);
        plotted.filter_map(|row| Some([row.depth as f64, height(error(row, row.pair.as_ref()?)?)])).collect()
    };
    let every_second_power = |input: GridInput| {
        let powers = (LOWEST as i32..=HIGHEST as i32).step_by(2).map(f64::from);
        let in_view = powers.filter(|power| (input.bounds.0..=input.bounds.1).contains(power));
        in_view.map(|value| GridMark { value, step_size: 4.0 }).collect()
    };
    let plot = Plot::new("errors")
        .min_size([60.0, 40.0].into())
        .allow_zoom([true, false])
        .allow_drag([true, false])
        .allow_scroll([true, false])
        .allow_boxed_zoom(false)
        .show_background(false)
        .show_grid([false, true])
        .grid_color(colors.strong_border)
        .show_x(false)
        .show_y(false)
        .show_crosshair(false)
        .include_y(0.5)
        .height(ui.available_height() - space::S)
        .y_grid_spacer(every_second_power)
        .x_axis_formatter(|mark, _| if mark.value.fract() == 0.0 { mark.value.to_string() } else { String::new() })
        .y_axis_formatter(|mark, _| match mark.value {
            ..=LOWEST => "0".to_owned(),
            power => format!("{:.*}%", (-power - 2.0).max(0.0) as usize, 10f64.powf(power + 2.0)),
        });
    let shown = plot.show(ui, |plot| {
        if let Some(index) = selected {
            plot.vline(VLine::new("", rows[index].depth as f64).color(colors.accent_wash).width(space::M));
        }
        plot.line(
            Line::new("", series(&|_, pair| Some(pair.noise))).color(colors.faint).style(LineStyle::dashed_dense()),
        );
        plot.line(Line::new("", series(&|_, pair| Some(pair.accumulated.relative))).color(HEAT[3]).width(1.5));
        plot.points(Points::new("", series(&|_, pair| Some(pair.own.relative))).color(colors.accent).radius(2.5));
        plot.points(
            Points::new("", series(&|row, pair| row.at_fault.then_some(pair.own.relative))).color(HEAT[4]).radius(5.0),
        );
    });
    let PlotPoint { x, .. } = shown.transform.value_from_position(shown.response.hover_pos()?);
    let distance = |index: &usize| (rows[*index].depth as f64 - x).abs();
    let nearest = findings.plotted.iter().copied().min_by(|a, b| distance(a).total_cmp(&distance(b)))?;
    let depth = rows[nearest].depth;
    let Pair { own, accumulated, .. } = rows[nearest].pair.as_ref()?;
    let tip =
        format!("Operation {depth}: own {}, accumulated {}", percent(own.relative), percent(accumulated.relative));
    shown.response.on_hover_text_at_pointer(tip).clicked().then_some(nearest)
}
