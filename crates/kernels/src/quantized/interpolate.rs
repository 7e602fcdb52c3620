//! Bilinear resizing of integers.

use anyhow::{Result, ensure};

use super::Backend;
use crate::array::build;
use crate::image::Sampling;
use tensorscope_core::tensor::{DType, Tensor, alloc};

#[derive(Clone, Copy, PartialEq)]
enum Arithmetic {
    /// LiteRT's for signed values: positions are in 1024ths of a pixel, and halves round away from zero.
    FixedPoint,
    /// LiteRT's for unsigned values, all in `f32`.
    Float,
    /// Positions are in `f32` and weights in 2048ths, and halves round up.
    Xnnpack,
}

/// For each output position, its two neighbours in the input with their weights.
fn neighbours(
    input: usize,
    output: usize,
    sampling: Sampling,
    arithmetic: Arithmetic,
) -> Result<Vec<[(usize, f32); 2]>> {
    const UNIT: i64 = 1 << 10;
    let corner = i64::from(sampling.align_corners && output > 1);
    let from = input as i64 - corner;
    let to = output as i64 - corner;
    let step = (UNIT * from + to / 2) / to;
    let scale = from as f32 / to as f32;
    alloc::collect((0..output).map(|index| {
        let position = match (arithmetic, sampling.half_pixel_centers) {
            (Arithmetic::FixedPoint, true) => (index as i64 * step + step / 2 - UNIT / 2) as f32 / UNIT as f32,
            (Arithmetic::FixedPoint, false) => (index as i64 * step) as f32 / UNIT as f32,
            (Arithmetic::Float, true) => (index as f32 + 0.5) * scale - 0.5,
            (Arithmetic::Xnnpack, true) => index as f32 * scale + (0.5 * scale - 0.5),
            (_, false) => index as f32 * scale,
        };
        let [low, high] = [position.floor(), position.ceil()].map(|side| (side as usize).min(input - 1));
        let mut past = position - low as f32;
        if arithmetic == Arithmetic::Xnnpack {
            past = (past * 2048.0).round_ties_even() / 2048.0;
        }
        [(low, 1.0 - past), (high, past)]
    }))
}

/// Sums the four corners, each of which is a value with its two weights.
#[inline]
fn blend(corners: impl Iterator<Item = (f32, f32, f32)>, arithmetic: Arithmetic) -> i16 {
    if arithmetic == Arithmetic::Float {
        return (corners.map(|(value, y, x)| value * y * x).sum::<f32>() + 0.5) as i16;
    }
    // These products and sums are exact.
    let sum: f64 = corners.map(|(value, y, x)| f64::from(value) * f64::from(y * x)).sum();
    if arithmetic == Arithmetic::Xnnpack { (sum + 0.5).floor() as i16 } else { sum.round() as i16 }
}

pub fn resize_bilinear(
    input: &Tensor,
    [height, width]: [usize; 2],
    sampling: Sampling,
    backend: Backend,
) -> Result<Tensor> {
    let [batch, input_height, input_width, channels] = input.dims()?;
    ensure!(input_height.min(input_width).min(height).min(width) > 0, "an image without pixels cannot be resized");
    let arithmetic = match (backend, input.dtype()) {
        (Backend::Xnnpack, _) => Arithmetic::Xnnpack,
        (_, DType::U8) => Arithmetic::Float,
        _ => Arithmetic::FixedPoint,
    };
    let shape = [batch, height, width, channels];
    let values = input.values::<f32>()?;
    let rows = neighbours(input_height, height, sampling, arithmetic)?;
    let columns = neighbours(input_width, width, sampling, arithmetic)?;
    let results = build(alloc::element_count(&shape)?, channels, 8, &|start, out| {
        for pixel in start / channels..(start + out.remaining()) / channels {
            let row = rows[pixel / width % height];
            let column = columns[pixel % width];
            let corners = [(0, 0), (1, 0), (0, 1), (1, 1)].map(|(y, x)| {
                let at = ((pixel / width / height * input_height + row[y].0) * input_width + column[x].0) * channels;
                (&values[at..][..channels], row[y].1, column[x].1)
            });
            out.extend(
                (0..channels)
                    .map(|channel| blend(corners.iter().map(|&(pixel, y, x)| (pixel[channel], y, x)), arithmetic)),
            );
        }
    });
    Tensor::new(&shape, results?)?.cast(input.dtype())
}
