//! Cropping boxes and selecting among them.

use std::borrow::Cow;

use anyhow::{Result, bail, ensure};
use smallvec::smallvec;

use crate::runtime::ops::tf::operands::{image_size, size};
use crate::runtime::ops::tf::shapes::fixed_sizes;
use crate::runtime::shape::{Inferred, Site, ranked};
use crate::runtime::{Call, Op, OpTable, Outputs, one};
use tensorscope_core::tensor::Shape;
use tensorscope_core::tensor::{Tensor, alloc};
use tensorscope_kernels::image::{self, Suppression, intersection_over_union, non_max_suppression};

pub const OPS: OpTable = &[
    Op::new("CropAndResize", crop_and_resize).shape(crop_and_resize_shape),
    Op::new("NonMaxSuppression", |call| suppress(call, 1)).shape(|_| ranked([None])),
    Op::new("NonMaxSuppressionV2", |call| suppress(call, 2)).shape(|_| ranked([None])),
    Op::new("NonMaxSuppressionV3", |call| suppress(call, 3)).shape(|_| ranked([None])),
    Op::new("NonMaxSuppressionV4", |call| suppress(call, 4))
        .shape(|site| Ok(smallvec![selection_shape(site)?, Shape::fixed(&[])])),
    Op::new("NonMaxSuppressionV5", |call| suppress(call, 5)).shape(non_max_suppression_v5_shape),
    Op::new("NonMaxSuppressionWithOverlaps", suppress_by_overlaps).shape(|_| ranked([None])),
    Op::new("CombinedNonMaxSuppression", suppress_by_class).shape(combined_non_max_suppression_shape),
];

fn corners(boxes: &Tensor) -> Result<Cow<'_, [f32]>> {
    ensure!(matches!(boxes.shape(), [_, 4] | [0]), "expected boxes of four numbers, got {}", boxes.summary());
    boxes.values()
}

fn crop_and_resize(call: &mut Call) -> Result<Outputs> {
    let [input, boxes, images, crop_size] = call.inputs()?;
    let nearest = match call.attr_or("method", "bilinear")? {
        "bilinear" => false,
        "nearest" => true,
        other => bail!("the method {other:?} is unknown"),
    };
    let outside = call.attr_or("extrapolation_value", 0.0)?;
    let size = image_size(crop_size)?;
    one(image::crop_and_resize(input, corners(boxes)?.as_chunks().0, &images.integers()?, size, nearest, outside)?)
}

fn overlap_fraction(threshold: f32) -> Result<f32> {
    ensure!((0.0..=1.0).contains(&threshold), "the overlap threshold {threshold} is not between 0 and 1");
    Ok(threshold)
}

fn indices(selected: &[(usize, f32)]) -> Tensor {
    Tensor::vector(selected.iter().map(|&(index, _)| index as i32).collect())
}

fn suppress(call: &mut Call, version: usize) -> Result<Outputs> {
    let [boxes, scores, most] = call.inputs()?;
    let corners = corners(boxes)?;
    let boxes = corners.as_chunks().0;
    ensure!(scores.shape() == [boxes.len()], "the scores {} do not fit {} boxes", scores.summary(), boxes.len());
    let threshold =
        overlap_fraction(if version == 1 { call.attr_or("iou_threshold", 0.5)? } else { call.input(3)?.item()? })?;
    let sigma = if version == 5 { call.input(5)?.item()? } else { 0.0 };
    ensure!(sigma >= 0.0, "soft_nms_sigma must not be {sigma}");
    let settings = Suppression {
        most_selected: size(most)?,
        // Soft suppression drops no box for its overlap alone.
        overlap_threshold: if sigma > 0.0 { f32::INFINITY } else { threshold },
        score_threshold: if version >= 3 { call.input(4)?.item()? } else { f32::MIN },
        sigma,
    };
    let mut selected =
        non_max_suppression(&scores.values()?, &|a, b| intersection_over_union(&boxes[a], &boxes[b]), &settings)?;
    let valid = Tensor::scalar(selected.len() as i32);
    if call.attr_or("pad_to_max_output_size", false)? {
        alloc::check(settings.most_selected, size_of::<(usize, f32)>())?;
        selected.resize(settings.most_selected, (0, 0.0));
    }
    let kept_scores = || Tensor::vector(selected.iter().map(|&(_, score)| score).collect()).cast(scores.dtype());
    Ok(match version {
        5 => smallvec![indices(&selected), kept_scores()?, valid],
        4 => smallvec![indices(&selected), valid],
        _ => smallvec![indices(&selected)],
    })
}

fn suppress_by_overlaps(call: &mut Call) -> Result<Outputs> {
    let [overlaps, scores, most, overlap_threshold, score_threshold] = call.inputs()?;
    let [boxes] = scores.dims()?;
    let table = overlaps.values::<f32>()?;
    ensure!(overlaps.shape() == [boxes, boxes], "the overlaps {} do not fit {boxes} boxes", overlaps.summary());
    let overlap_threshold = overlap_threshold.item()?;
    let score_threshold = score_threshold.item()?;
    let settings = Suppression { most_selected: size(most)?, overlap_threshold, score_threshold, sigma: 0.0 };
    one(indices(&non_max_suppression(&scores.values()?, &|a, b| table[a * boxes + b], &settings)?))
}

fn suppress_by_class(call: &mut Call) -> Result<Outputs> {
    let [boxes, scores, most_of_class, most, overlap_threshold, score_threshold] = call.inputs()?;
    let [batch, anchors, classes] = scores.dims()?;
    let [.., variants, _] = boxes.dims::<4>()?;
    let fits = boxes.shape() == [batch, anchors, variants, 4] && [1, classes].contains(&variants);
    ensure!(fits, "the boxes {} do not fit the scores {}", boxes.summary(), scores.summary());
    let overlap_threshold = overlap_fraction(overlap_threshold.item()?)?;
    let score_threshold = score_threshold.item()?;
    let settings = Suppression { most_selected: size(most_of_class)?, overlap_threshold, score_threshold, sigma: 0.0 };
    let mut most = size(most)?;
    ensure!(most > 0 && settings.most_selected > 0, "the numbers of boxes to keep must be positive");
    if call.attr_or("pad_per_class", false)? {
        most = most.min(settings.most_selected.saturating_mul(classes));
    }
    let corners = boxes.values::<f32>()?;
    let scores = scores.values::<f32>()?;
    let clips = call.attr_or("clip_boxes", true)?;
    let mut kept_boxes = alloc::filled(&[batch, most], [0.0f32; 4])?;
    let mut counts = alloc::filled(&[batch], 0)?;
    let mut kept_scores = alloc::filled(&[batch, most], 0.0f32)?;
    let mut kept_classes = alloc::filled(&[batch, most], 0.0f32)?;
    // Without anchors, the number of classes is not bounded by the size of any input.
    let classes = if anchors == 0 { 0 } else { classes };
    for (image, count) in counts.iter_mut().enumerate() {
        let mut found = Vec::new();
        for class in 0..classes {
            let box_of =
                |anchor: usize| &corners.as_chunks::<4>().0[(image * anchors + anchor) * variants + class % variants];
            let scores: Vec<f32> =
                (0..anchors).map(|anchor| scores[(image * anchors + anchor) * classes + class]).collect();
            let selected =
                non_max_suppression(&scores, &|a, b| intersection_over_union(box_of(a), box_of(b)), &settings)?;
            found.extend(selected.into_iter().map(|(anchor, score)| (score, class, box_of(anchor))));
        }
        found.sort_by(|a, b| b.0.total_cmp(&a.0));
        *count = found.len().min(most) as i32;
        for (slot, (score, class, corners)) in (image * most..(image + 1) * most).zip(found) {
            kept_boxes[slot] = if clips { corners.map(|corner| corner.clamp(0.0, 1.0)) } else { *corners };
            kept_scores[slot] = score;
            kept_classes[slot] = class as f32;
        }
    }
    Ok(smallvec![
        Tensor::new(&[batch, most, 4], kept_boxes.into_flattened())?,
        Tensor::new(&[batch, most], kept_scores)?,
        Tensor::new(&[batch, most], kept_classes)?,
        Tensor::vector(counts),
    ])
}

fn crop_and_resize_shape(site: &Site) -> Inferred {
    let [height, width] = fixed_sizes(site, 3);
    ranked([site.dims_of_rank(1, 2)?[0], height, width, site.dims_of_rank(0, 4)?[3]])
}

fn selection_shape(site: &Site) -> Inferred<Shape> {
    Ok(Shape::ranked([if site.attr_or("pad_to_max_output_size", false)? { site.size(2) } else { None }]))
}

fn non_max_suppression_v5_shape(site: &Site) -> Inferred {
    Ok(smallvec![selection_shape(site)?, selection_shape(site)?, Shape::fixed(&[])])
}

fn combined_non_max_suppression_shape(site: &Site) -> Inferred {
    let batch = site.dims_of_rank(0, 4)?[0];
    let count = if site.attr_or("pad_per_class", false)? { None } else { site.size(3) };
    let boxes = Shape::ranked([batch, count, Some(4)]);
    let each = Shape::ranked([batch, count]);
    Ok(smallvec![boxes, each.clone(), each, Shape::ranked([batch])])
}
