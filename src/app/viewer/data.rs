//! One loaded tensor in the pane, with all that has been worked out about it.

use std::sync::Arc;

use anyhow::Result;
use eframe::egui::{Context, FontId, Label, RichText, Ui};

use super::derived::Derived;
use super::line::LinePlot;
use super::options::{Mode, PreferredModes, ValueForm, ViewOptions};
use super::picture::PictureView;
use super::readout;
use super::shown::ShownTensor;
use super::strings::StringList;
use super::subject::TensorSubject;
use super::summary::{StatisticsInput, StatisticsPanel};
use super::table::ValueTable;
use super::top::{Labels, TopList, find_labels};
use crate::app::theme::palette;
use crate::app::widgets::{self, Tone};
use tensorscope_core::tensor::stats::Statistics;
use tensorscope_core::tensor::{Quantization, View};

/// What takes time to get from a subject.
pub struct Decoded {
    whole: View,
    labels: Option<Labels>,
}

impl Decoded {
    pub fn of(subject: &TensorSubject) -> Result<Decoded> {
        let whole = View::of_constant(&subject.constant)?;
        let labels = whole.shape().last().and_then(|&classes| find_labels(&subject.label_files, classes));
        Ok(Decoded { whole, labels })
    }
}

pub struct TensorData {
    pub whole: View,
    pub labels: Option<Labels>,
    quantization: Option<Arc<Quantization>>,
    /// Why the file's quantization cannot be applied.
    warning: Option<String>,
    slice: String,
    slices_taken: u64,
    stored: View,
    real: Option<View>,
    channel_axis: Option<usize>,
    /// Of the stored values, and of the real ones.
    statistics: [Derived<(u64, Option<usize>), Statistics>; 2],
    ready: [Option<Arc<Statistics>>; 2],
    table: ValueTable,
    picture: PictureView,
    line: LinePlot,
    top: TopList,
    pub strings: StringList,
}

impl TensorData {
    pub fn new(Decoded { whole, labels }: Decoded, quantization: Option<Arc<Quantization>>) -> TensorData {
        let real = quantization.clone().map(|quantization| whole.dequantized(quantization)).transpose();
        TensorData {
            labels,
            quantization: if real.is_ok() { quantization } else { None },
            warning: real.as_ref().err().map(|error| format!("Only stored values are shown: {error:#}")),
            slice: String::new(),
            slices_taken: 0,
            stored: whole.clone(),
            real: real.unwrap_or_default(),
            whole,
            channel_axis: None,
            statistics: Default::default(),
            ready: Default::default(),
            table: ValueTable::default(),
            picture: PictureView::default(),
            line: LinePlot::default(),
            top: TopList::default(),
            strings: StringList::default(),
        }
    }

    /// Only labelled scores and strings override the mode that the user prefers.
    pub fn first_options(&self, preferred: PreferredModes) -> ViewOptions {
        let is_vector = self.whole.shape().last() == Some(&self.whole.len());
        let options = ViewOptions::new(&self.whole.shape(), self.whole.dtype(), self.labels.is_some() && is_vector);
        if matches!(options.mode, Mode::Top | Mode::Strings) {
            return options;
        }
        match preferred.get(&options) {
            Some(mode) if options.modes(self.whole.dtype()).contains(&mode) => ViewOptions { mode, ..options },
            _ => options,
        }
    }

    /// Follows the options' slice, and starts or collects the statistics.
    pub fn update(&mut self, ctx: &Context, options: &ViewOptions) {
        if self.slice != options.slice
            && let Ok(stored) = self.whole.sliced(&options.slice)
        {
            self.real = self.quantization.clone().and_then(|quantization| stored.dequantized(quantization).ok());
            self.stored = stored;
            self.slice = options.slice.clone();
            self.channel_axis = None;
            self.slices_taken += 1;
            self.strings = StringList::default();
        }
        let quantized_axis = self.quantization.as_ref().and_then(|quantization| quantization.channel_axis());
        let along_scales = options.long_axes().find(|&axis| self.stored.axes()[axis].source == quantized_axis);
        if options.rows.is_some() {
            self.channel_axis = self.channel_axis.or(along_scales);
        }
        self.channel_axis = self.channel_axis.or(options.channel_axis());
        for (slot, view) in [Some(&self.stored), self.real.as_ref()].into_iter().enumerate() {
            let (Some(view), axis) = (view, self.channel_axis) else { continue };
            let cost = if view.is_uniform() { 1 } else { view.len() };
            self.ready[slot] = self.statistics[slot].update(ctx, (self.slices_taken, axis), cost, || {
                let view = view.clone();
                Box::new(move |job| Statistics::of_view(&view, axis, job))
            });
        }
    }

    /// Which of the statistics apply: 0 for the stored values, 1 for the real ones.
    fn slot(&self, options: &ViewOptions) -> usize {
        usize::from(self.real.is_some() && options.values != ValueForm::Stored)
    }

    pub fn shown(&self, options: &ViewOptions) -> ShownTensor<'_> {
        let slot = self.slot(options);
        ShownTensor {
            view: match &self.real {
                Some(real) if slot == 1 => real,
                _ => &self.stored,
            },
            stored: &self.stored,
            real: self.real.as_ref(),
            statistics: self.ready[slot].as_deref(),
            alike: &[],
            version: 2 * self.slices_taken + slot as u64,
            reveals: false,
            leads: true,
        }
    }

    /// The statistics of what is shown, unless that is the stored form of a quantized tensor.
    pub fn real_statistics(&self, options: &ViewOptions) -> Option<Arc<Statistics>> {
        if self.real.is_some() && options.values == ValueForm::Stored {
            return None;
        }
        self.ready[self.slot(options)].clone()
    }

    pub fn show(
        &mut self,
        ui: &mut Ui,
        options: &mut ViewOptions,
        alike: &[Arc<Statistics>],
        reveals: bool,
        leads: bool,
    ) {
        let ShownTensor { view, stored, real, version, .. } = self.shown(options);
        let view = view.clone();
        let stored = stored.clone();
        let real = real.cloned();
        let statistics = self.ready[self.slot(options)].clone();
        let shown = &ShownTensor {
            view: &view,
            stored: &stored,
            real: real.as_ref(),
            statistics: statistics.as_deref(),
            alike,
            version,
            reveals,
            leads,
        };
        if view.is_empty() {
            return widgets::empty_state(ui, "No elements", &format!("The shape is {:?}.", &options.shape[..]));
        }
        if view.len() == 1 && options.mode != Mode::Strings {
            let font = FontId::monospace(if view.dtype().is_plain() { 26.0 } else { 14.0 });
            let text = RichText::new(view.text(0, 200)).font(font).color(palette(ui).number);
            ui.put(ui.max_rect(), Label::new(text).selectable(true));
            return;
        }
        match options.mode {
            Mode::Strings => self.strings.show(ui, shown, options),
            Mode::Table => self.table.show(ui, shown, options),
            Mode::HeatMap | Mode::Channels | Mode::Image => self.picture.show(ui, shown, options),
            Mode::Line => self.line.show(ui, shown, options),
            Mode::Top => self.top.show(ui, shown, options, self.labels.as_ref()),
        }
    }

    pub fn show_search(&mut self, ui: &mut Ui, options: &ViewOptions) {
        let version = self.shown(options).version;
        self.strings.show_search(ui, &self.stored, version, self.ready[0].as_deref());
    }

    pub fn show_readout(&self, ui: &mut Ui, options: &ViewOptions) {
        if let Some(warning) = &self.warning {
            widgets::badge(ui, warning, palette(ui).warning);
        }
        if !self.stored.is_empty() {
            readout::show(ui, &self.shown(options), options);
        }
    }

    /// Whether the summary has anything to add to what the mode shows.
    pub fn has_summary(&self) -> bool {
        self.stored.dtype().is_plain() && self.stored.len() > 1
    }

    pub fn show_summary(&mut self, ui: &mut Ui, summary: &mut StatisticsPanel, options: &mut ViewOptions) {
        let shown = self.shown(options);
        let derived = &self.statistics[self.slot(options)];
        match (shown.statistics, derived.job(), derived.error()) {
            (Some(statistics), ..) => {
                let quantization = self.quantization.as_deref();
                let stored = self.ready[0].as_deref();
                let chosen =
                    summary.show(ui, &StatisticsInput { shown: &shown, statistics, quantization, stored }, options);
                self.channel_axis = chosen.or(self.channel_axis);
            }
            (None, Some(job), _) => widgets::progress(ui, job, "Computing statistics"),
            (None, None, error) => {
                widgets::callout(ui, Tone::Info, &format!("No statistics: {}", error.unwrap_or_default()))
            }
        }
    }
}
