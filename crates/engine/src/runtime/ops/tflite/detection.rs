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
    let (boxes, scores) = (float_input(call, 0)?, float_input(call, 1)?);
    ensure!(boxes.shape() == [scores.dims::<1>()?[0], 4], "{} is not one box for each score", boxes.summary());
    ensure!(sigma.is_none_or(|sigma| sigma >= 0.0), "the sigma must not be negative");
    let (boxes, most) = (boxes.elements::<f32>()?.as_chunks().0, size_input(call, 2)?);
    let settings = Suppression {
        most_selected: most,
        // Unlike in TensorFlow, an overlap that equals the threshold suppresses.
        overlap_threshold: call.input(3)?.item::<f32>()?.next_down(),
        score_threshold: call.input(4)?.item()?,
        sigma: sigma.unwrap_or(0.0),
    };
    let overlap = |a: usize, b: usize| intersection_over_union(&boxes[a], &boxes[b]);
    let selected = non_max_suppression(scores.elements()?, &overlap, &settings)?;
    let (mut indices, mut scores) = (alloc::filled(&[most], 0i32)?, alloc::filled(&[most], 0f32)?);
    for (position, &(index, score)) in selected.iter().enumerate() {
        (indices[position], scores[position]) = (index as i32, score);
    }
    let outputs = [
        Some(Tensor::vector(indices)),
        sigma.map(|_| Tensor::vector(scores)),
        Some(Tensor::scalar(selected.len() as i32)),
    ];
    Ok(outputs.into_iter().flatten().collect())
}

/// Turns offsets from anchors, both as centre and size, into corners.
fn decode_boxes(call: &Call) -> Result<Vec<[f32; 4]>> {
    let (offsets, anchors) = (real_input(call, 0)?, real_input(call, 2)?);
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
    let decode = |(offset, anchor): (&[f64], &[f64])| {
        let [(y, height), (x, width)] = [0, 1].map(|axis| {
            let centre = offset[axis] / scales[axis] * anchor[axis + 2] + anchor[axis];
            (centre as f32, (0.5 * (offset[axis + 2] / scales[axis + 2]).exp() * anchor[axis + 2]) as f32)
        });
        [y - height, x - width, y + height, x + width]
    };
    Ok(offsets.values::<f64>()?.chunks(width).zip(anchors.values::<f64>()?.chunks(4)).map(decode).collect())
}

/// A box, a class and its score.
type Detection = (usize, usize, f32);

fn detection_post_process(call: &mut Call) -> Result<Outputs> {
    let (boxes, scores) = (decode_boxes(call)?, real_input(call, 1)?);
    let (classes, [batch, count, columns]): (usize, _) = (call.attr("num_classes")?, scores.dims()?);
    ensure!(
        [batch, count] == [1, boxes.len()] && classes > 0 && matches!(columns.checked_sub(classes), Some(0 | 1)),
        "{} does not score {classes} classes for each box",
        scores.summary()
    );
    // An extra first column scores the background.
    let background = columns - classes;
    let scores = scores.elements::<f32>()?;
    let score = |index: usize, class: usize| scores[index * columns + background + class];

    let (most, per_box): (usize, usize) = (call.attr("max_detections")?, call.attr("max_classes_per_detection")?);
    ensure!(per_box > 0, "max_classes_per_detection must be positive");
    let (overlap_threshold, least_score): (f32, f32) =
        (call.attr("nms_iou_threshold")?, call.attr("nms_score_threshold")?);
    let select = |scores: Vec<f32>, most_selected: usize| {
        let settings =
            Suppression { most_selected, overlap_threshold, score_threshold: least_score.next_down(), sigma: 0.0 };
        non_max_suppression(&scores, &|a, b| intersection_over_union(&boxes[a], &boxes[b]), &settings)
    };
    let best_first = |detections: &mut Vec<Detection>, kept: usize| {
        detections.sort_by(|a, b| b.2.total_cmp(&a.2));
        detections.truncate(kept);
    };

    // The regular method suppresses within each class. The fast one goes by each box's best score, and then lists
    // the best classes of each box that is left.
    let mut slots: Vec<Option<Detection>> = alloc::filled(&[most, per_box], None)?;
    let found = if call.attr_or("use_regular_nms", false)? {
        let mut detections = Vec::new();
        for class in (0..classes).take_while(|_| count > 0) {
            let scores = (0..count).map(|index| score(index, class)).collect();
            let selected = select(scores, call.attr_or("detections_per_class", 100)?)?;
            detections.extend(selected.into_iter().map(|(index, score)| (index, class, score)));
            best_first(&mut detections, most);
        }
        slots.iter_mut().zip(&detections).for_each(|(slot, &detection)| *slot = Some(detection));
        detections.len()
    } else {
        let best_score = |index| (0..classes).map(|class| score(index, class)).fold(f32::MIN, f32::max);
        let selected = select((0..count).map(best_score).collect(), most)?;
        for (slots, &(index, _)) in slots.chunks_mut(per_box).zip(&selected) {
            let mut detections = (0..classes).map(|class| (index, class, score(index, class))).collect();
            best_first(&mut detections, per_box);
            slots.iter_mut().zip(detections).for_each(|(slot, detection)| *slot = Some(detection));
        }
        selected.len()
    };
    let corners = slots.iter().flat_map(|slot| slot.map_or([0.0; 4], |(index, ..)| boxes[index]));
    let column = |field: fn(Detection) -> f32| {
        Tensor::new(&[1, slots.len()], slots.iter().map(|slot| slot.map_or(0.0, field)).collect())
    };
    let outputs = [
        Tensor::new(&[1, slots.len(), 4], corners.collect())?,
        column(|(_, class, _)| class as f32)?,
        column(|(.., score)| score)?,
        Tensor::vector(vec![found as f32]),
    ];
    Ok(outputs.into_iter().collect())
}
