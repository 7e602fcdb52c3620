//! The histogram and the ranges of the channels.

use eframe::egui::{AsId, Stroke, TextStyle, Ui, vec2};
use egui_plot::{Bar, BarChart, GridInput, GridMark, Plot};

use super::readout;
use crate::app::theme::{self, palette};
use tensorscope_core::tensor::stats::{ChannelRanges, Statistics};
use tensorscope_core::tensor::text::{grouped, rounded};
use tensorscope_core::tensor::view::Axis;

const MOST_BARS: usize = 256;
/// The distance in points whose worth in values the plot hands to `round_marks`.
const GRID_UNIT: f32 = 8.0;

/// A plot cannot span the largest floats, since it subtracts its bounds.
pub fn drawable(value: f64) -> f64 {
    value.clamp(-1e300, 1e300)
}

/// Keeps the vertical bounds apart where all values are `value`; the plot's own margin of 0.5 vanishes in a large one.
pub fn with_room_around(plot: Plot<'_>, value: f64) -> Plot<'_> {
    let value = drawable(value);
    let margin = if value.abs() > 1e12 { value * 1e-12 } else { 0.0 };
    plot.include_y(value - margin).include_y(value + margin)
}

/// Marks at round numbers, at least `least_gap` points apart.
fn round_marks(input: GridInput, least_gap: f64) -> Vec<GridMark> {
    let least_step = input.base_step_size * least_gap / f64::from(GRID_UNIT);
    let power = 10f64.powf(least_step.log10().floor());
    let step = [1.0, 2.0, 5.0].into_iter().find(|factor| factor * power >= least_step).unwrap_or(10.0) * power;
    let first = (input.bounds.0 / step).ceil();
    // The label of a mark at the very end would be cut off.
    let last = input.bounds.1 - least_step / 5.0;
    let values = (0..64).map(|index| (first + f64::from(index)) * step).take_while(|&value| value <= last);
    // The plot fades marks that it believes to be close together.
    values.map(|value| GridMark { value, step_size: 4.0 * step }).collect()
}

/// A still plot that fills what is left of `ui`.
pub fn styled_plot<'a>(ui: &mut Ui, id: impl AsId) -> Plot<'a> {
    ui.style_mut().text_styles.insert(TextStyle::Body, theme::small());
    ui.visuals_mut().override_text_color = Some(palette(ui).muted);
    Plot::new(id)
        .grid_spacing(GRID_UNIT..=300.0)
        .x_grid_spacer(|input| round_marks(input, 48.0))
        .y_grid_spacer(|input| round_marks(input, 26.0))
        .height(ui.available_height())
        .min_size(vec2(40.0, 30.0))
        .show_background(false)
        .grid_color(palette(ui).border)
        .set_margin_fraction(vec2(0.02, 0.06))
        .y_axis_formatter(|mark, _| rounded(mark.value, 6))
        .x_axis_formatter(|mark, _| rounded(mark.value, 6))
        .show_x(false)
        .show_y(false)
        .show_crosshair(false)
        .allow_zoom(false)
        .allow_drag(false)
        .allow_scroll(false)
        .allow_boxed_zoom(false)
        .allow_axis_zoom_drag(false)
}

/// Draws `bars`, and tells of the one under the pointer.
fn show_bars(ui: &mut Ui, plot: Plot<'_>, bars: Vec<Bar>, describe: &dyn Fn(usize) -> String) {
    let fill = palette(ui).accent.lerp_to_gamma(palette(ui).surface, 0.2);
    let centres: Vec<f64> = bars.iter().map(|bar| bar.argument).collect();
    let bars = bars.into_iter().map(|bar| bar.fill(fill).stroke(Stroke::NONE)).collect();
    let drawn = plot.show(ui, move |plot| {
        plot.bar_chart(BarChart::new("bars", bars).allow_hover(false));
        plot.pointer_coordinate()
    });
    if drawn.response.hovered()
        && let Some(pointer) = drawn.inner
    {
        let distance = |bar: &usize| (centres[*bar] - pointer.x).abs();
        if let Some(nearest) = (0..centres.len()).min_by(|a, b| distance(a).total_cmp(&distance(b))) {
            readout::at_pointer(&drawn.response, &describe(nearest));
        }
    }
}

pub fn histogram(ui: &mut Ui, statistics: &Statistics, is_logarithmic: bool) {
    let histogram = &statistics.histogram;
    let joined = histogram.counts.len().div_ceil(64).max(1);
    let counts = histogram.coarse(64);
    let edges = |bar: usize| [bar, bar + 1].map(|bar| histogram.edge((bar * joined).min(histogram.counts.len())));
    let mut bars = Vec::new();
    for (index, &count) in counts.iter().enumerate() {
        let [low, high] = edges(index).map(drawable);
        // One more than the logarithm, so that a single value still has a bar.
        let height = if is_logarithmic { ((count as f64).log10() + 1.0).max(0.0) } else { count as f64 };
        let width = if low < high { high - low } else { low.abs().max(1.0) / 8.0 };
        bars.push(Bar::new(low / 2.0 + high / 2.0, height).width(width));
    }
    let plot = styled_plot(ui, "histogram").y_axis_formatter(move |mark, _| match mark.value {
        value if (value - value.round()).abs() > 1e-6 || value < 0.5 => String::new(),
        value => compact(if is_logarithmic { 10f64.powf(value.round() - 1.0) } else { value }),
    });
    show_bars(ui, plot, bars, &|index| {
        let [low, high] = edges(index);
        let [low, high] = if statistics.dtype.is_integer() { [low.ceil(), high.floor()] } else { [low, high] };
        let span = if low == high { rounded(low, 4) } else { format!("{} to {}", rounded(low, 4), rounded(high, 4)) };
        format!("{span}\n{}", statistics.share(counts[index]))
    });
}

/// `300`, `20k`, `1.5M`.
fn compact(count: f64) -> String {
    match count {
        ..1e3 => rounded(count, 3),
        ..1e6 => rounded(count / 1e3, 3) + "k",
        ..1e9 => rounded(count / 1e6, 3) + "M",
        _ => format!("{count:e}"),
    }
}

/// The label of a mark on an axis that counts; none between whole numbers.
pub fn index_label(value: f64) -> String {
    if value.fract() == 0.0 && value >= 0.0 { rounded(value, 9) } else { String::new() }
}

fn widest(ranges: &[(f64, f64)]) -> (f64, f64) {
    ranges.iter().fold(ranges[0], |all, one| (all.0.min(one.0), all.1.max(one.1)))
}

/// A bar from each channel's least value to its greatest. Many channels share a bar.
pub fn channel_ranges(ui: &mut Ui, channels: &ChannelRanges, axis: Axis) {
    let joined = channels.ranges.len().div_ceil(MOST_BARS).max(1);

    let groups =
        channels.ranges.chunks(joined).enumerate().map(|(index, group)| (index * joined, group.len(), widest(group)));
    let groups: Vec<_> = groups.filter(|(.., (low, high))| low <= high).collect();
    let extent = groups.iter().fold(0.0, |extent: f64, (.., (low, high))| extent.max(drawable(high - low)));
    let mut bars = Vec::new();
    for &(first, count, (low, high)) in &groups {
        // A channel of one value, such as a dead one, stays visible as a thin line.
        let height = drawable(high - low).max(extent / 100.0);
        let width = count as f64 * if channels.ranges.len() <= 64 { 0.75 } else { 1.0 };
        bars.push(Bar::new(axis.coordinate(first) as f64, height).base_offset(drawable(low)).width(width));
    }
    let plot = styled_plot(ui, "channels").x_axis_formatter(|mark, _| index_label(mark.value));
    let plot = with_room_around(plot, groups.first().map_or(0.0, |(.., (low, _))| *low));
    show_bars(ui, plot, bars, &|index| {
        let (first, count, (low, high)) = groups[index];
        let others = if count > 1 { format!(" and the next {}", grouped(count - 1)) } else { String::new() };
        format!("channel {}{others}\n{} to {}", axis.coordinate(first), rounded(low, 6), rounded(high, 6))
    });
}
