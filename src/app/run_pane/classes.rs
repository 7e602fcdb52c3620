//! The five likeliest classes of a classifier's output.

use anyhow::Result;
use eframe::egui::{Align2, Sense, Ui, WidgetInfo, WidgetType, vec2};

use super::feed_preview::picture_axes;
use crate::app::document::Document;
use crate::app::task::Background;
use crate::app::theme::{self, palette, space};
use crate::app::viewer::{TensorSubject, find_labels};
use crate::app::widgets::{self, paint_line};
use tensorscope_core::model::ValueId;
use tensorscope_core::tensor::Constant;

const SHOWN: usize = 5;
const LINE_HEIGHT: f32 = 19.0;
const FIGURE_WIDTH: f32 = 56.0;
/// How far from 1 the sum of probabilities may be. In 8 bits, those of many unlikely classes round to zero.
const SUM_TOLERANCE: f64 = 0.1;

#[derive(Default)]
pub struct TopClasses {
    /// The scores and the labels that `ranking` is of.
    subject: Option<(Constant, Option<usize>)>,
    ranking: Background<Option<Ranking>>,
}

struct Ranking {
    /// Each name with its probability.
    classes: Vec<(String, f64)>,
    took_softmax: bool,
}

impl TopClasses {
    /// Shows nothing unless `scores` look like a classifier's.
    pub fn show(&mut self, ui: &mut Ui, document: &Document, value: ValueId, scores: &Constant) {
        let Document { model, labels, .. } = document;
        let is_real = scores.dtype().is_float() || model[value].ty.quantization.is_some();
        if !is_real || scores.element_count() < 2 || scores.shape().last() != Some(&scores.element_count()) {
            return;
        }
        let labels = labels.as_ref().map(|labels| labels.bytes.as_ptr().addr());
        if self.subject.as_ref().is_none_or(|known| known.0.identity() != scores.identity() || known.1 != labels) {
            self.subject = Some((scores.clone(), labels));
            let subject = document.subject(value, scores.clone());
            let is_answer = answers_about_a_picture(document, value);
            self.ranking.start(ui, move |_| rank(&subject, is_answer));
        }
        self.ranking.poll(ui);
        if let Some(Some(ranking)) = self.ranking.value() {
            for (name, probability) in &ranking.classes {
                show_class(ui, name, *probability);
            }
            if ranking.took_softmax {
                ui.label(widgets::muted(ui, "The percentages are the softmax of the scores.").small());
            }
        }
    }
}

/// Whether `value` is an output of an entry that takes a picture.
fn answers_about_a_picture(Document { model, debugger, .. }: &Document, value: ValueId) -> bool {
    let entry = debugger.setup().entry;
    let takes_picture = model.entry_inputs(entry).into_iter().any(|(_, input)| {
        let sizes = model[input].ty.shape.dims().unwrap_or_default();
        picture_axes(&sizes.iter().map(|size| size.unwrap_or(1)).collect::<Vec<_>>()).is_some()
    });
    takes_picture && model.entry_outputs(entry).iter().any(|&(_, output)| output == value)
}

fn rank(subject: &TensorSubject, is_answer: bool) -> Result<Option<Ranking>> {
    let real = subject.real()?;
    let mut scores = real.numbers(0..real.len())?;
    let labels = find_labels(&subject.label_files, scores.len());
    let are_probabilities = scores.iter().all(|score| (0.0..=1.0).contains(score));
    let is_distribution = are_probabilities && (scores.iter().sum::<f64>() - 1.0).abs() < SUM_TOLERANCE;
    if !(is_answer || is_distribution || labels.is_some()) {
        return Ok(None);
    }
    if !are_probabilities {
        softmax(&mut scores);
    }
    if scores.iter().any(|score| score.is_nan()) {
        return Ok(None);
    }
    let mut order: Vec<usize> = (0..scores.len()).collect();
    order.sort_by(|&a, &b| scores[b].total_cmp(&scores[a]));
    let classes = order.into_iter().take(SHOWN).map(|class| {
        (labels.as_ref().map_or_else(|| format!("class {class}"), |labels| labels[class].clone()), scores[class])
    });
    Ok(Some(Ranking { classes: classes.collect(), took_softmax: !are_probabilities }))
}

fn softmax(scores: &mut [f64]) {
    let greatest = scores.iter().copied().fold(f64::NEG_INFINITY, f64::max);
    let sum: f64 = scores.iter().map(|score| (score - greatest).exp()).sum();
    for score in scores {
        *score = (*score - greatest).exp() / sum;
    }
}

fn show_class(ui: &mut Ui, name: &str, probability: f64) {
    let colors = palette(ui);
    let figure = format!("{:.1}%", 100.0 * probability);
    let (rect, response) = ui.allocate_exact_size(vec2(ui.available_width(), LINE_HEIGHT), Sense::hover());
    response.widget_info(|| WidgetInfo::labeled(WidgetType::Label, true, format!("{name} {figure}")));
    ui.painter().rect_filled(rect.with_max_x(rect.left() + probability as f32 * rect.width()), 3, colors.accent_wash);
    let line = rect.shrink2(vec2(space::S, 0.0));
    paint_line(ui, line.with_max_x(line.right() - FIGURE_WIDTH), Align2::LEFT_CENTER, name, theme::body(), colors.text);
    paint_line(ui, line, Align2::RIGHT_CENTER, &figure, theme::mono(), colors.text);
    ui.add_space(-space::XS);
}
