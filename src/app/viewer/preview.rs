//! A tensor in a few lines, for the attribute pane, lists of results and tooltips.

use std::sync::{Arc, Mutex, PoisonError};

use anyhow::Result;
use eframe::egui::cache::CacheTrait;
use eframe::egui::text::LayoutJob;
use eframe::egui::{
    Align2, Painter, Rect, Response, Sense, Stroke, StrokeKind, Ui, WidgetInfo, WidgetType, pos2, vec2,
};
use rustc_hash::FxHashMap;

use super::derived::Derived;
use super::layout::{character_width, take_left, take_right};
use crate::app::theme::{self, RADIUS, ThemeColors, palette, space};
use tensorscope_core::job::Job;
use tensorscope_core::tensor::stats::Statistics;
use tensorscope_core::tensor::{Constant, DType, Quantization, StorageKey, View, text};

const WIDEST: f32 = 400.0;
/// Values that fit in this many lines are shown in full.
const MOST_LINES: usize = 3;
/// The characters that are copied of a tensor too large to copy whole.
const LONGEST_COPY: usize = 1 << 19;
const STRIP_HEIGHT: f32 = 22.0;
const BARS: usize = 32;

/// What is known of a tensor once it has been read.
struct PreviewData {
    view: View,
    /// Those of the real values, for numbers.
    statistics: Option<Statistics>,
}

impl PreviewData {
    fn of(constant: &Constant, quantization: Option<Arc<Quantization>>, job: &Job) -> Result<PreviewData> {
        let stored = View::of_constant(constant)?;
        let view = quantization.and_then(|quantization| stored.dequantized(quantization).ok()).unwrap_or(stored);
        let has_spread = view.dtype().is_plain() && view.len() > 1 && !view.is_uniform();
        let statistics = has_spread.then(|| Statistics::of_view(&view, None, job)).transpose()?;
        Ok(PreviewData { view, statistics })
    }

    /// The text, and whether it is less than all.
    fn text(&self, line: usize) -> (String, bool) {
        let room = if self.view.dtype() == DType::String { MOST_LINES * line } else { line };
        match self.view.to_literal(MOST_LINES * line) {
            Some(whole) => (whole, false),
            None => (self.view.preview(room), true),
        }
    }
}

/// The entry holds the constant and the quantization, so that their addresses in its key stay theirs.
struct CacheEntry {
    _subject: (Constant, Option<Arc<Quantization>>),
    preview_data: Arc<Mutex<Derived<(), PreviewData>>>,
    was_shown: bool,
}

/// A preview that is not shown for a frame is forgotten, and its work is cancelled.
#[derive(Default)]
struct PreviewCache(FxHashMap<(StorageKey, Option<usize>), CacheEntry>);

impl CacheTrait for PreviewCache {
    fn update(&mut self) {
        self.0.retain(|_, entry| std::mem::take(&mut entry.was_shown));
    }

    fn len(&self) -> usize {
        self.0.len()
    }
}

/// The digest, or the words that stand in for it. Nothing is read for a preview that is scrolled out of view.
fn preview_data(
    ui: &Ui,
    constant: &Constant,
    quantization: Option<&Arc<Quantization>>,
) -> Result<Arc<PreviewData>, String> {
    let key = (constant.storage_key(), quantization.map(|quantization| Arc::as_ptr(quantization).addr()));
    let shared = ui.memory_mut(|memory| {
        let fresh = || CacheEntry {
            _subject: (constant.clone(), quantization.cloned()),
            preview_data: Arc::default(),
            was_shown: true,
        };
        let entry = memory.caches.cache::<PreviewCache>().0.entry(key).or_insert_with(fresh);
        entry.was_shown = true;
        entry.preview_data.clone()
    });
    let mut derived = shared.lock().unwrap_or_else(PoisonError::into_inner);
    let cost = if constant.splat_element().is_some() { 1 } else { constant.element_count() };
    let is_in_view = ui.cursor().top() < ui.clip_rect().bottom() || ui.is_sizing_pass();
    if is_in_view || cost <= super::derived::FEW_ELEMENTS {
        derived.update(ui, (), cost, || {
            let constant = constant.clone();
            let quantization = quantization.cloned();
            Box::new(move |job| PreviewData::of(&constant, quantization, job))
        });
    }
    derived.latest().ok_or_else(|| text::escape_controls(derived.error().unwrap_or("…")).into_owned())
}

/// A small tensor in full; else its first values, its range and a histogram. Quantized values are shown as real ones.
/// It senses clicks, and may be called on every frame.
pub fn preview(ui: &mut Ui, constant: &Constant, quantization: Option<&Arc<Quantization>>) -> Response {
    let colors = palette(ui);
    let padding = vec2(6.0, space::S);
    let width = ui.available_width().clamp(100.0, WIDEST);
    let line = ((width - 2.0 * padding.x) / character_width(ui)) as usize;
    let preview_data = preview_data(ui, constant, quantization);
    let ((text, is_cut), ink) = match &preview_data {
        Ok(preview_data) => {
            (preview_data.text(line), if constant.dtype() == DType::String { colors.string } else { colors.number })
        }
        Err(message) => ((message.clone(), message == "…"), colors.muted),
    };
    let galley = ui.painter().layout_job(LayoutJob::simple(text.clone(), theme::mono(), ink, width - 2.0 * padding.x));
    let statistics = preview_data.as_ref().ok().and_then(|preview_data| preview_data.statistics.as_ref());
    // The strip's room is kept while the statistics are on their way, so that nothing jumps when they arrive.
    let has_strip = is_cut && constant.dtype().is_plain() && (statistics.is_some() || preview_data.is_err());
    let size = if has_strip {
        vec2(width, galley.size().y + STRIP_HEIGHT + 2.0 * padding.y)
    } else {
        galley.size() + 2.0 * padding
    };

    let (rect, response) = ui.allocate_exact_size(size, Sense::click());
    response.widget_info(|| WidgetInfo::labeled(WidgetType::Button, true, &text));
    let outline = if response.hovered() || response.has_focus() { colors.accent } else { colors.border };
    ui.painter().rect(rect, RADIUS, colors.sunken, Stroke::new(1.0, outline), StrokeKind::Inside);
    if has_strip && let Some(statistics) = statistics {
        let inner = rect.shrink2(padding);
        paint_strip(ui.painter(), inner.with_min_y(inner.top() + galley.size().y + space::S), statistics, colors);
    }
    ui.painter().galley(rect.min + padding, galley, ink);
    if let Ok(preview_data) = &preview_data {
        response.context_menu(|ui| {
            let is_whole = preview_data.view.len() <= super::export::MOST_COPIED;
            if ui.button(if is_whole { "Copy the values" } else { "Copy the first values" }).clicked() {
                ui.copy_text(preview_data.view.preview(if is_whole { usize::MAX } else { LONGEST_COPY }));
            }
        });
    }
    response
}

/// The minimum, the histogram, the maximum, and a warning of values that are not finite.
fn paint_strip(painter: &Painter, mut rect: Rect, statistics: &Statistics, colors: &ThemeColors) {
    let write = |at, anchor, text: String, ink| painter.text(at, anchor, text, theme::small(), ink).width() + space::M;
    for (count, name) in [(statistics.infinities, "inf"), (statistics.nans, "NaN")] {
        if count > 0 {
            let used = write(
                rect.right_bottom(),
                Align2::RIGHT_BOTTOM,
                format!("{} {name}", text::grouped(count)),
                colors.error,
            );
            take_right(&mut rect, used);
        }
    }
    let Some((min, max)) = statistics.range() else { return };
    let used = write(rect.left_bottom(), Align2::LEFT_BOTTOM, text::rounded(min, 3), colors.muted);
    take_left(&mut rect, used);
    let used = write(rect.right_bottom(), Align2::RIGHT_BOTTOM, text::rounded(max, 3), colors.muted);
    take_right(&mut rect, used);

    let counts = statistics.histogram.coarse(BARS);
    let tallest = counts.iter().copied().max().unwrap_or(1) as f32;
    let pitch = rect.width() / counts.len() as f32;
    painter.hline(rect.x_range(), rect.bottom() - 0.5, (1.0, colors.border));
    for (index, &count) in counts.iter().enumerate().filter(|(_, count)| **count > 0) {
        let left = rect.left() + index as f32 * pitch;
        let height = (count as f32 / tallest * rect.height()).max(1.0);
        let bar =
            Rect::from_min_max(pos2(left, rect.bottom() - height), pos2(left + (pitch - 1.0).max(1.0), rect.bottom()));
        painter.rect_filled(bar, 0, colors.accent.gamma_multiply(0.8));
    }
}
