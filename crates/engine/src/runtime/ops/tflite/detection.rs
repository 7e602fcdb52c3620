//! Non-maximum suppression, and the custom operator that ends most detection models.

use anyhow::{Result, ensure};

use super::operands::{float_input, real_input, size_input};
use crate::runtime::{Call, Op, OpTable, Outputs};
use tensorscope_core::tensor::{Tensor, alloc};
use tensorscope_kernels::image::{Suppression, intersection_over_union, non_max_suppression};

pub const OPS: OpTable = &[
    Op::new("NON_MAX_SUPPRESSION_V4", |call| suppress(call, None)),
    Op::new("NON_MAX_SUPPRESSION_V5", |call| suppress(call, Some(call.input(5)?.item()?))),
    Op::new("TFLite_Detection_PostProcess", detection_post_process),
];

/// The results are padded with zeros to the greatest number asked for.
fn suppress(call: &Call, sigma: Option<f32>) -> Result<Outputs> {
    let boxes = float_input(call, 0)?;
    let scores = float_input(call, 1)?;
    ensure!(boxes.shape() == [scores.dims::<1>()?[0], 4], "{} is not one box for each score", boxes.summary());
    ensure!(sigma.is_none_or(|sigma| sigma >= 0.0), "the sigma must not be negative");
    let boxes = boxes.elements::<f32>()?.as_chunks().0;
    let most = size_input(call, 2)?;
    let settings = Suppression {
        most_selected: most,
        // Unlike in TensorFlow, an overlap that equals the threshold suppresses.
        overlap_threshold: call.input(3)?.item::<f32>()?.next_down(),
        score_threshold: call.input(4)?.item()?,
        sigma: sigma.unwrap_or(0.0),
    };
    let overlap = |a: usize, b: usize| intersection_over_union(&boxes[a], &boxes[b]);
    let selected = non_max_suppression(scores.elements()?, &overlap, &settings)?;
    let mut indices = alloc::filled(&[most], 0i32)?;
    let mut scores = alloc::filled(&[most], 0f32)?;
    for (position, &(index, score)) in selected.iter().enumerate() {
        indices[position] = index as i32;
        scores[position] = score;
    }
    let mut outputs = Outputs::from_iter([Tensor::vector(indices)]);
    if sigma.is_some() {
        outputs.push(Tensor::vector(scores));
    }
    outputs.push(Tensor::scalar(selected.len() as i32));
    Ok(outputs)
}

/// Turns offsets from anchors, both as centre and size, into corners.
fn decode_boxes(call: &Call) -> Result<Vec<[f32; 4]>> {
    let offsets = real_input(call, 0)?;
    let anchors = real_input(call, 2)?;
    let [batch, count, width] = offsets.dims()?;
    ensure!(
        batch == 1 && width >= 4 && anchors.shape() == [count, 4],
        "the boxes {} do not fit the anchors {}",
        offsets.summary(),
        anchors.summary()
    );
    let mut scales = [0.0; 4];
    for (scale, key) in scales.iter_mut().zip(["y_scale", "x_scale", "h_scale", "w_scale"]) {
        *scale = f64::from(call.attr::<f32>(key)?);
    }
    let mut boxes = alloc::with_capacity(count)?;
    for (offset, anchor) in offsets.values::<f64>()?.chunks(width).zip(anchors.values::<f64>()?.chunks(4)) {
        let [y, x] = [0, 1].map(|axis| (offset[axis] / scales[axis] * anchor[axis + 2] + anchor[axis]) as f32);
        let [half_height, half_width] =
            [2, 3].map(|axis| (0.5 * (offset[axis] / scales[axis]).exp() * anchor[axis]) as f32);
        boxes.push([y - half_height, x - half_width, y + half_height, x + half_width]);
    }
    Ok(boxes)
}

#[derive(Clone, Copy)]
struct Detection {
    index: usize,
    class: usize,
    score: f32,
}

/// All boxes with their scores, before any is suppressed.
struct Candidates<'a> {
    boxes: &'a [[f32; 4]],
    /// A row for each box, whose last columns are the classes. An extra first column scores the background.
    scores: &'a [f32],
    columns: usize,
    classes: usize,
    overlap_threshold: f32,
    least_score: f32,
}

impl Candidates<'_> {
    fn detection(&self, index: usize, class: usize) -> Detection {
        Detection { index, class, score: self.scores[(index + 1) * self.columns - self.classes + class] }
    }

    /// The boxes that are left when each has the score that `score` gives it.
    fn select(&self, score: &dyn Fn(usize) -> f32, most_selected: usize) -> Result<Vec<usize>> {
        let scores: Vec<f32> = (0..self.boxes.len()).map(score).collect();
        let settings = Suppression {
            most_selected,
            overlap_threshold: self.overlap_threshold,
            score_threshold: self.least_score.next_down(),
            sigma: 0.0,
        };
        let selected =
            non_max_suppression(&scores, &|a, b| intersection_over_union(&self.boxes[a], &self.boxes[b]), &settings)?;
        Ok(selected.into_iter().map(|(index, _)| index).collect())
    }

    /// The regular method suppresses within each class.
    fn by_class(&self, most: usize, per_class: usize) -> Result<Vec<Detection>> {
        let mut detections = Vec::new();
        // Without boxes, a file may claim any number of classes.
        if self.boxes.is_empty() {
            return Ok(detections);
        }
        for class in 0..self.classes {
            let selected = self.select(&|index| self.detection(index, class).score, per_class)?;
            detections.extend(selected.into_iter().map(|index| self.detection(index, class)));
            keep_best(&mut detections, most);
        }
        Ok(detections)
    }

    fn best_classes(&self, index: usize, count: usize) -> Vec<Detection> {
        let mut detections = (0..self.classes).map(|class| self.detection(index, class)).collect();
        keep_best(&mut detections, count);
        detections
    }

    fn best_score(&self, index: usize) -> f32 {
        (0..self.classes).map(|class| self.detection(index, class).score).fold(f32::MIN, f32::max)
    }
}

fn keep_best(detections: &mut Vec<Detection>, count: usize) {
    detections.sort_by(|a, b| b.score.total_cmp(&a.score));
    detections.truncate(count);
}

fn fill(slots: &mut [Option<Detection>], detections: &[Detection]) {
    for (slot, &detection) in slots.iter_mut().zip(detections) {
        *slot = Some(detection);
    }
}

fn detection_post_process(call: &mut Call) -> Result<Outputs> {
    let boxes = decode_boxes(call)?;
    let scores = real_input(call, 1)?;
    let classes = call.attr("num_classes")?;
    let [batch, count, columns] = scores.dims()?;
    ensure!(
        [batch, count] == [1, boxes.len()] && classes > 0 && matches!(columns.checked_sub(classes), Some(0 | 1)),
        "{} does not score {classes} classes for each box",
        scores.summary()
    );
    let candidates = Candidates {
        boxes: &boxes,
        scores: scores.elements()?,
        columns,
        classes,
        overlap_threshold: call.attr("nms_iou_threshold")?,
        least_score: call.attr("nms_score_threshold")?,
    };
    let most = call.attr("max_detections")?;
    let per_box = call.attr("max_classes_per_detection")?;
    ensure!(per_box > 0, "max_classes_per_detection must be positive");

    let mut slots = alloc::filled(&[most, per_box], None)?;
    let found = if call.attr_or("use_regular_nms", false)? {
        let detections = candidates.by_class(most, call.attr_or("detections_per_class", 100)?)?;
        fill(&mut slots, &detections);
        detections.len()
    } else {
        // The fast method goes by each box's best score, and then lists the best classes of each box that is left.
        let selected = candidates.select(&|index| candidates.best_score(index), most)?;
        for (slots, &index) in slots.chunks_mut(per_box).zip(&selected) {
            fill(slots, &candidates.best_classes(index, per_box));
        }
        selected.len()
    };
    let corners = slots.iter().flat_map(|slot| slot.map_or([0.0; 4], |found| boxes[found.index]));
    let classes = slots.iter().map(|slot| slot.map_or(0.0, |found| found.class as f32));
    let scores = slots.iter().map(|slot| slot.map_or(0.0, |found| found.score));
    Ok(Outputs::from_iter([
        Tensor::new(&[1, slots.len(), 4], corners.collect())?,
        Tensor::new(&[1, slots.len()], classes.collect())?,
        Tensor::new(&[1, slots.len()], scores.collect())?,
        Tensor::vector(vec![found as f32]),
    ]))
}
