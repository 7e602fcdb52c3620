//! One loaded tensor in the pane, with all that has been worked out about it.

use std::ops::Range;
use std::sync::Arc;

use anyhow::Result;
use eframe::egui::{Context, FontId, Label, RichText, Ui};

use super::derived::Derived;
use super::line::LinePlot;
use super::look::{Look, Mode, Values};
use super::picture::Picture;
use super::strings::StringList;
use super::summary::{Facts, Summary};
use super::table::Table;
use super::top::{Labels, TopList, parse_labels};
use super::{Subject, readout};
use crate::app::theme::palette;
use crate::app::widgets::{self, Tone};
use tensorscope_core::job::Job;
use tensorscope_core::tensor::slice::Index;
use tensorscope_core::tensor::stats::Statistics;
use tensorscope_core::tensor::view::chunks;
use tensorscope_core::tensor::{Quantization, View};

/// A file larger than this is no list of labels.
const LARGEST_LABEL_FILE: usize = 4 << 20;

/// What takes time to get from a subject.
pub struct Loaded {
    whole: View,
    labels: Option<Labels>,
}

impl Loaded {
    pub fn of(subject: &Subject) -> Result<Loaded> {
        let whole = View::of_constant(&subject.constant)?;
        let texts = subject.label_files.iter().filter(|file| file.bytes.len() <= LARGEST_LABEL_FILE);
        let mut candidates = texts.filter(|file| file.name.ends_with(".txt")).map(|file| parse_labels(&file.bytes));
        let labels = candidates.find(|labels| whole.shape().last() == Some(&labels.len()));
        Ok(Loaded { whole, labels })
    }
}

/// The tensor as one frame shows it.
pub struct Shown<'a> {
    /// The real or the stored values, as the look asks.
    pub view: &'a View,
    pub stored: &'a View,
    pub real: Option<&'a View>,
    pub statistics: Option<&'a Statistics>,
    /// Of all the tensors in view that share their colours with this one.
    pub alike: &'a [Arc<Statistics>],
    /// Changes whenever `view` does.
    pub version: u64,
    /// Whether the cursor must be scrolled into view in this frame.
    pub reveals: bool,
    /// Whether the controls belong to this tensor, and not to one beside it.
    pub leads: bool,
}

impl Shown<'_> {
    /// `[0, 3]  0.25`
    pub fn describe(&self, position: usize) -> String {
        format!("{}  {}", self.view.place(position), self.view.text(position, 60))
    }

    /// The values along the columns, through the cursor.
    pub fn strand(&self, look: &Look) -> Strand {
        let index = |(axis, &at): (usize, &usize)| match look.columns == Some(axis) {
            true => Index::whole(look.shape[axis]),
            false => Index::At(at),
        };
        let view = self.view.indexed(&look.cursor.iter().enumerate().map(index).collect::<Vec<_>>());
        Strand { view, version: self.version, origin: look.origin(look.columns), stride: look.stride_of(look.columns) }
    }
}

/// The values along one axis.
#[derive(Clone)]
pub struct Strand {
    view: View,
    version: u64,
    origin: usize,
    stride: usize,
}

impl PartialEq for Strand {
    fn eq(&self, other: &Strand) -> bool {
        (self.version, self.origin, self.stride) == (other.version, other.origin, other.stride)
    }
}

impl Strand {
    pub fn len(&self) -> usize {
        self.view.len()
    }

    /// The position in the view that the strand was taken from.
    pub fn position(&self, index: usize) -> usize {
        self.origin + index * self.stride
    }

    /// The whole tensor's coordinate.
    pub fn coordinate(&self, index: usize) -> usize {
        self.view.axes().first().map_or(index, |axis| axis.coordinate(index))
    }

    /// Visits each index with its value; of a splat, which may be endless, only the first few.
    pub fn scan(&self, mut indices: Range<usize>, job: &Job, visit: &mut dyn FnMut(usize, f64)) -> Result<()> {
        if self.view.is_uniform() {
            indices.end = indices.end.min(indices.start + 128);
        }
        for chunk in chunks(indices, 1 << 14) {
            job.check()?;
            chunk.clone().zip(self.view.numbers(chunk)?).for_each(|(index, value)| visit(index, value));
        }
        Ok(())
    }
}

pub struct Sheet {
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
    table: Table,
    picture: Picture,
    line: LinePlot,
    top: TopList,
    pub strings: StringList,
}

impl Sheet {
    pub fn new(Loaded { whole, labels }: Loaded, quantization: Option<Arc<Quantization>>) -> Sheet {
        let real = quantization.clone().map(|quantization| whole.dequantized(quantization)).transpose();
        Sheet {
            labels,
            quantization: quantization.filter(|_| real.is_ok()),
            warning: real.as_ref().err().map(|error| format!("Only stored values are shown: {error:#}")),
            slice: String::new(),
            slices_taken: 0,
            stored: whole.clone(),
            real: real.unwrap_or_default(),
            whole,
            channel_axis: None,
            statistics: Default::default(),
            ready: Default::default(),
            table: Table::default(),
            picture: Picture::default(),
            line: LinePlot::default(),
            top: TopList::default(),
            strings: StringList::default(),
        }
    }

    /// `preferred` is the mode that the user chose last, which only labelled scores and strings override.
    pub fn first_look(&self, preferred: Option<Mode>) -> Look {
        let is_vector = self.whole.shape().last() == Some(&self.whole.len());
        let look = Look::new(&self.whole.shape(), self.whole.dtype(), self.labels.is_some() && is_vector);
        let applies = |mode: &Mode| {
            !matches!(look.mode, Mode::Top | Mode::Strings) && look.modes(self.whole.dtype()).contains(mode)
        };
        Look { mode: preferred.filter(applies).unwrap_or(look.mode), ..look }
    }

    /// Follows the look's slice, and starts or collects the statistics.
    pub fn update(&mut self, ctx: &Context, look: &Look) {
        if self.slice != look.slice
            && let Ok(stored) = self.whole.sliced(&look.slice)
        {
            self.real = self.quantization.clone().and_then(|quantization| stored.dequantized(quantization).ok());
            (self.stored, self.slice, self.channel_axis) = (stored, look.slice.clone(), None);
            self.slices_taken += 1;
            self.strings = StringList::default();
        }
        let quantized_axis = self.quantization.as_ref().and_then(|quantization| quantization.channel_axis());
        let along_scales = look.long_axes().find(|&axis| self.stored.axes()[axis].source == quantized_axis);
        self.channel_axis = self.channel_axis.or(along_scales.filter(|_| look.rows.is_some())).or(look.channel_axis());
        for (slot, view) in [Some(&self.stored), self.real.as_ref()].into_iter().enumerate() {
            let (Some(view), axis) = (view, self.channel_axis) else { continue };
            let cost = if view.is_uniform() { 1 } else { view.len() };
            self.ready[slot] = self.statistics[slot].update(ctx, (self.slices_taken, axis), cost, || {
                let view = view.clone();
                Box::new(move |job| Statistics::of_view(&view, axis, job))
            });
        }
    }

    fn slot(&self, look: &Look) -> usize {
        usize::from(self.real.is_some() && look.values != Values::Stored)
    }

    pub fn shown(&self, look: &Look) -> Shown<'_> {
        let slot = self.slot(look);
        Shown {
            view: self.real.as_ref().filter(|_| slot == 1).unwrap_or(&self.stored),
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
    pub fn real_statistics(&self, look: &Look) -> Option<Arc<Statistics>> {
        self.ready[self.slot(look)].clone().filter(|_| self.real.is_none() || look.values != Values::Stored)
    }

    pub fn show(&mut self, ui: &mut Ui, look: &mut Look, alike: &[Arc<Statistics>], reveals: bool, leads: bool) {
        let Shown { view, stored, real, version, .. } = self.shown(look);
        let (view, stored, real, statistics) =
            (view.clone(), stored.clone(), real.cloned(), self.ready[self.slot(look)].clone());
        let shown = &Shown {
            view: &view,
            stored: &stored,
            real: real.as_ref(),
            statistics: statistics.as_deref(),
            alike,
            version,
            reveals,
            leads,
        };
        match look.mode {
            _ if view.is_empty() => {
                widgets::empty_state(ui, "No elements", &format!("The shape is {:?}.", &look.shape[..]))
            }
            Mode::Strings => self.strings.show(ui, shown, look),
            _ if view.len() == 1 => {
                let font = FontId::monospace(if view.dtype().is_plain() { 26.0 } else { 14.0 });
                let text = RichText::new(view.text(0, 200)).font(font).color(palette(ui).number);
                ui.put(ui.max_rect(), Label::new(text).selectable(true));
            }
            Mode::Table => self.table.show(ui, shown, look),
            Mode::HeatMap | Mode::Channels | Mode::Image => self.picture.show(ui, shown, look),
            Mode::Line => self.line.show(ui, shown, look),
            Mode::Top => self.top.show(ui, shown, look, self.labels.as_ref()),
        }
    }

    pub fn show_search(&mut self, ui: &mut Ui, look: &Look) {
        let version = self.shown(look).version;
        self.strings.show_search(ui, &self.stored, version, self.ready[0].as_deref());
    }

    pub fn show_readout(&self, ui: &mut Ui, look: &Look) {
        if let Some(warning) = &self.warning {
            widgets::badge(ui, warning, palette(ui).warning);
        }
        if !self.stored.is_empty() {
            readout::show(ui, &self.shown(look), look);
        }
    }

    /// Whether the summary has anything to add to what the mode shows.
    pub fn has_summary(&self) -> bool {
        self.stored.dtype().is_plain() && self.stored.len() > 1
    }

    pub fn show_summary(&mut self, ui: &mut Ui, summary: &mut Summary, look: &mut Look) {
        let (shown, derived) = (self.shown(look), &self.statistics[self.slot(look)]);
        match (shown.statistics, derived.job(), derived.error()) {
            (Some(statistics), ..) => {
                let (quantization, stored) = (self.quantization.as_deref(), self.ready[0].as_deref());
                let chosen = summary.show(ui, &Facts { shown: &shown, statistics, quantization, stored }, look);
                self.channel_axis = chosen.or(self.channel_axis);
            }
            (None, Some(job), _) => widgets::progress(ui, job, "Computing statistics"),
            (None, None, error) => {
                widgets::callout(ui, Tone::Info, &format!("No statistics: {}", error.unwrap_or_default()))
            }
        }
    }
}
