//! Selecting a detector's boxes, and pooling what lies in them.

pub const OPS: OpTable = &[
    Op::new("MaxRoiPool", max_pool_regions).shape(same_rank),
    Op::new("NonMaxSuppression", suppress).shape(|_| ranked([None, Some(3)])).dtype(int64),
    Op::new("RoiAlign", |call| align(call, "output_half_pixel")).shape(align_shape),
    Op::new("RoiAlign", |call| align(call, "half_pixel")).since(16).shape(align_shape),
];

fn suppress(call: &mut Call) -> Result<Outputs> {
    let [boxes, scores] = call.inputs()?;
    let [batch, classes, count] = scores.dims()?;
    ensure!(
        boxes.shape() == [batch, count, 4],
        "the boxes {} do not suit the scores {}",
        boxes.summary(),
        scores.summary()
    );
    let mut corners = boxes.values::<f32>()?.as_chunks::<4>().0.to_vec();
    if call.attr_or("center_point_box", false)? {
        for corner in &mut corners {
            let [x, y, width, height] = *corner;
            *corner = [y - height / 2.0, x - width / 2.0, y + height / 2.0, x + width / 2.0];
        }
    }
    let settings = Suppression {
        most_selected: call.optional_input(2).map_or(Ok(0), Tensor::item::<i64>)?.clamp(0, count as i64) as usize,
        overlap_threshold: call.optional_input(3).map_or(Ok(0.0), Tensor::item)?,
        score_threshold: call.optional_input(4).map_or(Ok(f32::NEG_INFINITY), Tensor::item)?,
        sigma: 0.0,
    };
    let mut selected = Vec::new();
    for (row, scores) in scores.values::<f32>()?.chunks(count.max(1)).enumerate() {
        let corners = &corners[row / classes * count..];
        let overlap = |a: usize, b: usize| image::intersection_over_union(&corners[a], &corners[b]);
        for (index, _) in image::non_max_suppression(scores, &overlap, &settings)? {
            selected.extend([row / classes, row % classes, index]);
        }
    }
    one(array::index_tensor(&selected, &[selected.len() / 3, 3], DType::I64)?)
}

/// Where a box is sampled along one axis: `samples` evenly spaced positions in each of `bins`.
struct Bins {
    start: f64,
    step: f64,
    bins: usize,
    samples: usize,
}

impl Bins {
    /// One of the two neighbours of each position, with its weight. A position well outside the image weighs nothing.
    fn neighbours(&self, length: usize, upper: bool) -> Result<Vec<Vec<(usize, f64)>>> {
        let neighbour = |index: usize| {
            let position = self.start + (index as f64 + 0.5) * self.step;
            let inside = position.clamp(0.0, (length - 1) as f64);
            match (-1.0..=length as f64).contains(&position) {
                true if upper => vec![((inside as usize + 1).min(length - 1), inside.fract())],
                true => vec![(inside as usize, 1.0 - inside.fract())],
                false => Vec::new(),
            }
        };
        alloc::collect((0..alloc::element_count(&[self.bins, self.samples])?).map(neighbour))
    }
}

fn align(call: &Call, default_coordinates: &str) -> Result<Outputs> {
    let [input, boxes, images] = call.inputs()?;
    let [_, channels, height, width] = input.dims()?;
    ensure!(
        boxes.shape() == [images.len(), 4] && height * width > 0,
        "the boxes {} do not suit {}",
        boxes.summary(),
        input.summary()
    );
    let is_centered = match call.optional_attr("coordinate_transformation_mode")?.unwrap_or(default_coordinates) {
        "half_pixel" => true,
        "output_half_pixel" => false,
        other => bail!("the coordinates {other:?} are unknown"),
    };
    let scale: f64 = call.attr_or("spatial_scale", 1.0)?;
    let ratio: usize = call.attr_or("sampling_ratio", 0)?;
    let sizes = [call.attr_or("output_height", 1)?, call.attr_or("output_width", 1)?];
    let divide = |start: f64, end: f64, bins: usize| {
        let length = if is_centered { (end - start) * scale } else { ((end - start) * scale).max(1.0) };
        let samples = if ratio > 0 { ratio } else { (length / bins as f64).ceil() as usize };
        let start = start * scale - if is_centered { 0.5 } else { 0.0 };
        Bins { start, step: length / bins as f64 / samples as f64, bins, samples }
    };
    // As the specification's reference has it, the maximum is over the weighted neighbours, and not over their sums.
    let (combine, reduction) = match call.attr_or("mode", "avg")? {
        "avg" => (Binary::Add, Reduction::Mean),
        "max" => (Binary::Max, Reduction::Max),
        other => bail!("the mode {other:?} is unknown"),
    };
    let mut results = vec![Tensor::zeros(input.dtype(), &[0, channels, sizes[0], sizes[1]])?];
    for (&[left, top, right, bottom], index) in boxes.values::<f64>()?.as_chunks().0.iter().zip(images.sizes()?) {
        let picture = widened(&narrowed(input, 0, index, 1)?)?;
        let rows = divide(top, bottom, sizes[0]);
        let columns = divide(left, right, sizes[1]);
        let mut samples: Option<Tensor> = None;
        for lower_row in [false, true] {
            let strip = image::resample(&picture, 2, &rows.neighbours(height, lower_row)?)?;
            for right_column in [false, true] {
                let part = image::resample(&strip, 3, &columns.neighbours(width, right_column)?)?;
                samples = Some(samples.map_or(Ok(part.clone()), |others| math::binary(combine, &others, &part))?);
            }
        }
        let pooled = match samples.filter(|samples| !samples.is_empty()) {
            Some(samples) => {
                let by_bin =
                    samples.reshaped(&[1, channels, rows.bins, rows.samples, columns.bins, columns.samples])?;
                math::reduce(reduction, &by_bin, &[3, 5], false)?.cast(input.dtype())?
            }
            None => Tensor::zeros(input.dtype(), &[1, channels, sizes[0], sizes[1]])?,
        };
        results.push(pooled);
    }
    one(array::concat(&results.iter().collect::<Vec<_>>(), 0)?)
}

fn align_shape(site: &Site) -> Inferred {
    let [height, width] = ["output_height", "output_width"].map(|key| site.attr_or(key, 1).ok());
    ranked([site.dims_of_rank(1, 2)?[0], site.dims_of_rank(0, 4)?[1], height, width])
}

fn max_pool_regions(call: &mut Call) -> Result<Outputs> {
    let [input, boxes] = call.inputs()?;
    let [_, channels, height, width] = input.dims()?;
    let [count, 5] = boxes.dims()? else { bail!("expected rows of an image and a box, got {}", boxes.summary()) };
    let [rows, columns] = call.attr::<Vec<usize>>("pooled_shape")?[..] else { bail!("expected two pooled sizes") };
    alloc::check(alloc::element_count(&[count, rows, columns, channels])?, size_of::<Tensor>())?;
    let scale: f32 = call.attr_or("spatial_scale", 1.0)?;
    let span = |start: f32, end: f32, bin: usize, bins: usize, length: usize| {
        let first = (start * scale).round();
        let step = ((end * scale).round() - first + 1.0).max(1.0) / bins as f32;
        let [low, high] = [(bin as f32 * step).floor(), ((bin + 1) as f32 * step).ceil()]
            .map(|edge| ((first + edge) as usize).min(length));
        (low, high.saturating_sub(low))
    };
    let mut maxima = vec![Tensor::zeros(input.dtype(), &[0, channels])?];
    for &[index, left, top, right, bottom] in boxes.values::<f32>()?.as_chunks().0 {
        for bin in 0..rows * columns {
            let (y, tall) = span(top, bottom, bin / columns, rows, height);
            let (x, wide) = span(left, right, bin % columns, columns, width);
            let region = array::slice(input, &[index as usize, 0, y, x], &[1, channels, tall, wide])?;
            maxima.push(if region.is_empty() {
                Tensor::zeros(input.dtype(), &[1, channels])?
            } else {
                math::reduce(Reduction::Max, &region, &[2, 3], false)?
            });
        }
    }
    one(channels_first(
        &array::concat(&maxima.iter().collect::<Vec<_>>(), 0)?.reshaped(&[count, rows, columns, channels])?,
    )?)
}

use anyhow::{Result, bail, ensure};
use tensorscope_core::tensor::{DType, Tensor, alloc};
use tensorscope_kernels::array;
use tensorscope_kernels::image::{self, Suppression};
use tensorscope_kernels::math::{self, Binary, Reduction};

use super::arithmetic::{narrowed, widened};
use super::operands::int64;
use super::slicing::same_rank;
use super::window::channels_first;
use crate::runtime::shape::{Inferred, Site, ranked};
use crate::runtime::{Call, Op, OpTable, Outputs, one};
