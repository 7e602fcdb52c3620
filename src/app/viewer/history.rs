//! A value's tensors over the iterations of its loop: a slider that chooses one, and a plot of all.

use std::collections::VecDeque;
use std::sync::Arc;

use anyhow::Result;
use eframe::egui::{Rect, Slider, Ui};
use egui_plot::{Line, Points, VLine};

use super::derived::Derived;
use super::layout::{area, row, take_top};
use super::plots::{drawable, styled_plot};
use crate::app::theme::{ROW_HEIGHT, palette};
use crate::app::widgets;
use tensorscope_core::job::Job;
use tensorscope_core::tensor::stats::Statistics;
use tensorscope_core::tensor::{Quantization, Tensor, View};
use tensorscope_engine::runtime::Frame;

pub const WIDTH: f32 = 280.0;

/// The oldest first.
pub type History = Arc<VecDeque<(Frame, Tensor)>>;

pub struct HistoryView {
    history: History,
    quantization: Option<Arc<Quantization>>,
    step: usize,
    curves: Derived<(), Curves>,
}

/// The least, the mean and the greatest value of each step that has a finite one.
type Curves = [Vec<[f64; 2]>; 3];

impl HistoryView {
    pub fn new(history: History, quantization: Option<Arc<Quantization>>) -> HistoryView {
        HistoryView { step: history.len().saturating_sub(1), history, quantization, curves: Derived::default() }
    }

    pub fn is_at_latest(&self) -> bool {
        self.step + 1 == self.history.len()
    }

    /// Gives the tensor of the iteration that the user has just chosen.
    pub fn show(&mut self, ui: &mut Ui, mut rect: Rect) -> Option<Tensor> {
        let before = self.step;
        let last = self.history.len().checked_sub(1)?;
        let mut bar = row(ui, "iteration", take_top(&mut rect, ROW_HEIGHT));
        bar.spacing_mut().slider_width = rect.width() / 2.0;
        bar.add(Slider::new(&mut self.step, 0..=last).show_value(false));
        bar.label(widgets::strong(format!("Iteration {}", iterations(&self.history[self.step].0))));
        if let Some(position) = self.show_plot(&mut area(ui, "history", rect)) {
            self.step = (position.round() as usize).min(last);
        }
        (self.step != before).then(|| self.history[self.step].1.clone())
    }

    /// Gives the place along the steps that was clicked.
    fn show_plot(&mut self, ui: &mut Ui) -> Option<f64> {
        let cost = self.history.iter().map(|(_, tensor)| tensor.len() + 100).sum();
        let curves = self.curves.update(ui, (), cost, || {
            let history = self.history.clone();
            let quantization = self.quantization.clone();
            Box::new(move |job| curves(&history, quantization, job))
        })?;
        let [least, mean, greatest] = &*curves;
        if mean.is_empty() {
            return None;
        }
        let colors = palette(ui);
        if least != greatest {
            ui.label(widgets::muted(ui, "Minimum, mean and maximum").small());
        }
        let plot = styled_plot(ui, "history").x_axis_formatter(|mark, _| match self.history.get(mark.value as usize) {
            Some((frame, _)) if mark.value >= 0.0 && mark.value.fract() == 0.0 => iterations(frame),
            _ => String::new(),
        });
        let shown = plot.show(ui, |plot| {
            plot.vline(VLine::new("", self.step as f64).color(colors.strong_border));
            for bound in [least, greatest] {
                plot.line(Line::new("", bound.clone()).color(colors.faint));
            }
            plot.line(Line::new("", mean.clone()).color(colors.accent));
            plot.points(Points::new("", mean.clone()).color(colors.accent).radius(2.0));
        });
        let pointer = shown.response.interact_pointer_pos()?;
        Some(shown.transform.value_from_position(pointer).x)
    }
}

/// `3`, or `1.3` in the second iteration of an outer loop.
fn iterations(frame: &Frame) -> String {
    let mut numbers: Vec<String> = frame.path().filter_map(|entered| Some(entered.iteration?.to_string())).collect();
    numbers.reverse();
    numbers.join(".")
}

fn curves(history: &History, quantization: Option<Arc<Quantization>>, job: &Job) -> Result<Curves> {
    let mut curves = Curves::default();
    for (step, (_, tensor)) in history.iter().enumerate().filter(|(_, (_, tensor))| tensor.dtype().is_plain()) {
        let stored = View::from(tensor.clone());
        let real = quantization.clone().and_then(|quantization| stored.dequantized(quantization).ok());
        let statistics = Statistics::of_view(&real.unwrap_or(stored), None, job)?;
        if let Some((least, greatest)) = statistics.range() {
            for (curve, figure) in curves.iter_mut().zip([least, statistics.mean, greatest]) {
                curve.push([step as f64, drawable(figure)]);
            }
        }
    }
    Ok(curves)
}
