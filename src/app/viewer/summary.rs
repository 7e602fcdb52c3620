//! The side of the pane: the figures, the histogram, the channels' ranges and the quantization.

use eframe::egui::{Align2, CursorIcon, Label, Rect, RichText, ScrollArea, Sense, Ui, WidgetInfo, WidgetType, vec2};

use super::layout::{LINE, area, paint_mono, row, take_left, take_top, toggle};
use super::options::ViewOptions;
use super::plots;
use super::readout::{formula, scale_text};
use super::shown::ShownTensor;
use crate::app::grid::Grid;
use crate::app::theme::{self, RADIUS, ROW_HEIGHT, palette, space};
use crate::app::widgets;
use tensorscope_core::tensor::stats::Statistics;
use tensorscope_core::tensor::text::grouped;
use tensorscope_core::tensor::{Granularity, Quantization};

const FIGURES_WIDTH: f32 = 216.0;
/// The two widths at which the summary is shown.
pub const WIDE: f32 = 520.0;
pub const NARROW: f32 = 330.0;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum StatisticsPage {
    #[default]
    Figures,
    Histogram,
    Channels,
    Scales,
}

/// The choices here outlive a tensor.
#[derive(Default)]
pub struct StatisticsPanel {
    page: StatisticsPage,
    is_logarithmic: bool,
    scroll: [f64; 2],
}

/// What the summary tells of.
pub struct StatisticsInput<'a> {
    pub shown: &'a ShownTensor<'a>,
    pub statistics: &'a Statistics,
    pub quantization: Option<&'a Quantization>,
    /// The statistics of the stored integers, for a quantized tensor.
    pub stored: Option<&'a Statistics>,
}

impl StatisticsPanel {
    /// The figures stand beside the plots if there is room, else they are one more page. Gives another axis for the
    /// channels, if one is chosen.
    pub fn show(&mut self, ui: &mut Ui, input: &StatisticsInput, options: &mut ViewOptions) -> Option<usize> {
        let mut rect = ui.max_rect();
        let is_wide = rect.width() > NARROW + 1.0;
        if is_wide {
            show_figures(&mut area(ui, "figures", take_left(&mut rect, FIGURES_WIDTH)), input, options);
            take_left(&mut rect, space::L);
        }
        let channels = input.statistics.channels.as_ref();
        let mut pages = Vec::new();
        if !is_wide {
            pages.push((StatisticsPage::Figures, "Figures"));
        }
        pages.push((StatisticsPage::Histogram, "Histogram"));
        if channels.is_some() {
            pages.push((StatisticsPage::Channels, "Ranges"));
        }
        if input.quantization.is_some() {
            pages.push((StatisticsPage::Scales, "Scales"));
        }
        let mut page = if pages.iter().any(|(page, _)| *page == self.page) { self.page } else { pages[0].0 };
        let mut bar = row(ui, "pages", take_top(&mut rect, ROW_HEIGHT));
        if widgets::segmented(&mut bar, &mut page, &pages) {
            self.page = page;
        }
        take_top(&mut rect, space::S);
        let mut body = area(ui, "page", rect);

        match (page, channels, input.quantization) {
            (StatisticsPage::Figures, ..) => show_figures(&mut body, input, options),
            (StatisticsPage::Channels, Some(channels), _) => {
                let axes = input.shown.view.axes();
                plots::channel_ranges(&mut body, channels, axes[channels.axis]);
                let name = |axis: usize| format!("axis {}", axes[axis].source.unwrap_or(axis));
                let menu = bar.menu_button(name(channels.axis), |ui| {
                    options
                        .long_axes()
                        .filter(|&axis| ui.selectable_label(axis == channels.axis, name(axis)).clicked())
                        .last()
                });
                return menu.inner.flatten();
            }
            (StatisticsPage::Scales, _, Some(quantization)) => self.show_scales(&mut body, quantization),
            _ => {
                toggle(&mut bar, &mut self.is_logarithmic, "Log", "Count on a logarithmic scale");
                plots::histogram(&mut body, input.statistics, self.is_logarithmic);
            }
        }
        None
    }

    fn show_scales(&mut self, ui: &mut Ui, quantization: &Quantization) {
        let colors = palette(ui);
        let mut rect = ui.max_rect();
        let (rule, unit) = match (&quantization.scales[..], quantization.zero_points.first(), &quantization.granularity)
        {
            (&[scale], Some(&zero_point), _) => (formula(scale, "stored", zero_point), "tensor".to_owned()),
            (.., Granularity::Axis(axis)) => ("scale × (stored − zero point)".into(), format!("axis {axis}")),
            _ => ("scale × (stored − zero point)".into(), "block".into()),
        };
        let rule = Label::new(RichText::new(format!("real = {rule}")).monospace()).selectable(true).truncate();
        row(ui, "rule", take_top(&mut rect, LINE)).add(rule);
        let painter = ui.painter().clone();
        let paint_line = |clip: Rect, line: Rect, texts: [String; 3], is_heading: bool| {
            let places = [(0.2, Align2::RIGHT_CENTER), (0.26, Align2::LEFT_CENTER), (0.96, Align2::RIGHT_CENTER)];
            for (column, (text, (share, anchor))) in texts.into_iter().zip(places).enumerate() {
                let ink = if is_heading || column == 0 { colors.faint } else { colors.text };
                paint_mono(&painter.with_clip_rect(clip), line.lerp_inside(vec2(share, 0.5)), anchor, text, ink);
            }
        };
        let heading = take_top(&mut rect, LINE);
        paint_line(heading, heading, [unit, "scale".into(), "zero point".into()], true);
        let mut grid =
            Grid::new(rect, vec2((rect.width() - space::L).max(1.0), LINE - 2.0), [1, quantization.scales.len()]);
        grid.interact(ui, ui.id().with("scales"), &mut self.scroll, None);
        for index in grid.visible(1) {
            let zero_point = quantization.zero_points.get(index).or(quantization.zero_points.last());
            let zero_point = zero_point.map_or(String::new(), i64::to_string);
            let line = grid.cell_rect([0, index]).with_max_x(rect.right());
            paint_line(rect, line, [index.to_string(), scale_text(quantization.scales[index]), zero_point], false);
        }
        grid.paint_bars(ui);
    }
}

fn show_figures(ui: &mut Ui, input: &StatisticsInput, options: &mut ViewOptions) {
    ScrollArea::vertical().min_scrolled_height(0.0).show(ui, |ui| list_figures(ui, input, options));
}

fn list_figures(ui: &mut Ui, input: &StatisticsInput, options: &mut ViewOptions) {
    let statistics = input.statistics;
    let limits =
        input.quantization.zip(input.stored).and_then(|(quantization, stored)| stored.storage_limits(quantization));
    let limit_names = limits.map(|(least, greatest)| [least, greatest].map(|limit| format!("at limit {limit}")));
    let mut rows: Vec<(&str, String)> = statistics.rows();
    if let (Some(quantization), Some(stored)) = (input.quantization, input.stored) {
        // Integers hold neither, whatever real values they stand for.
        rows.retain(|(name, _)| !matches!(*name, "NaN" | "infinite") || !stored.dtype.is_integer());
        if let Some(([lower, upper], (low, high))) = limit_names.as_ref().zip(stored.at_limits(limits)) {
            rows.extend([(lower.as_str(), stored.share(low)), (upper.as_str(), stored.share(high))]);
        }
        match &quantization.granularity {
            Granularity::Blocks(sizes) => rows.push(("block", format!("{sizes:?}"))),
            _ => rows.push(("scales", grouped(quantization.scales.len()))),
        }
    }
    ui.spacing_mut().item_spacing.y = 0.0;
    for (name, figure) in &rows {
        let target = match *name {
            "min" | "min |z|" => statistics.min.as_ref().map(|min| min.index),
            "max" | "max |z|" => statistics.max.as_ref().map(|max| max.index),
            "NaN" => statistics.first_nan,
            "infinite" => statistics.first_infinity,
            _ => None,
        };
        let colors = palette(ui);
        let size = vec2(ui.available_width(), LINE);
        let (line, response) = ui.allocate_exact_size(size, Sense::click());
        response.widget_info(|| WidgetInfo::labeled(WidgetType::Button, true, format!("{name} {figure}")));
        if response.hovered() {
            ui.painter().rect_filled(line, RADIUS, colors.hover);
        }
        let ink = match (target, *name) {
            (Some(_), "NaN" | "infinite") => colors.error,
            (Some(_), _) => colors.accent,
            (None, _) => colors.text,
        };
        let inner = line.with_min_x(line.left() + space::S).with_max_x(line.right() - space::M);
        let name_rect = ui.painter().text(inner.left_center(), Align2::LEFT_CENTER, name, theme::body(), colors.muted);
        let room = inner.with_min_x(name_rect.right() + space::S);
        let mut font = theme::mono();
        let width = ui.painter().layout_no_wrap(figure.clone(), font.clone(), ink).size().x;
        font.size *= (room.width() / width).clamp(0.6, 1.0);
        ui.painter().text(inner.right_center(), Align2::RIGHT_CENTER, figure, font, ink);
        response.context_menu(|ui| {
            if ui.button("Copy").clicked() {
                ui.copy_text(figure.clone());
            }
            if ui.button("Copy all figures").clicked() {
                ui.copy_text(rows.iter().map(|(name, figure)| format!("{name}\t{figure}\n")).collect());
            }
        });
        if let Some(position) = target {
            let hint = format!("Go to {}", input.shown.view.place(position));
            if response.on_hover_cursor(CursorIcon::PointingHand).on_hover_text(hint).clicked() {
                options.go_to(position);
            }
        }
    }
}
