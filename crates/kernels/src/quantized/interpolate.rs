//! Bilinear resizing of integers. Signed ones are weighted in 1024ths of a pixel, and unsigned ones in `f32`.

use anyhow::{Result, ensure};

use crate::array::build;
use crate::image::Sampling;
use tensorscope_core::tensor::{DType, Tensor, alloc};

const UNIT: i64 = 1 << 10;

/// For each output position, its two neighbours in the input with their weights.
fn neighbours(input: usize, output: usize, sampling: Sampling, dtype: DType) -> Result<Vec<[(usize, f32); 2]>> {
    let corner = i64::from(sampling.align_corners && output > 1);
    let (from, to) = (input as i64 - corner, output as i64 - corner);
    let (step, scale) = ((UNIT * from + to / 2) / to, from as f32 / to as f32);
    let position = |index: usize| match (dtype, sampling.half_pixel_centers) {
        (DType::U8, true) => (index as f32 + 0.5) * scale - 0.5,
        (DType::U8, false) => index as f32 * scale,
        (_, centred) => (index as i64 * step + i64::from(centred) * (step / 2 - UNIT / 2)) as f32 / UNIT as f32,
    };
    alloc::collect((0..output).map(position).map(|position| {
        let [low, high] = [position.floor(), position.ceil()].map(|side| (side as usize).min(input - 1));
        let past = position - low as f32;
        [(low, 1.0 - past), (high, past)]
    }))
}

pub fn resize_bilinear(input: &Tensor, [height, width]: [usize; 2], sampling: Sampling) -> Result<Tensor> {
    let ([batch, input_height, input_width, channels], dtype) = (input.dims()?, input.dtype());
    ensure!(input_height.min(input_width).min(height).min(width) > 0, "an image without pixels cannot be resized");
    let (shape, values) = ([batch, height, width, channels], input.values::<f32>()?);
    let rows = neighbours(input_height, height, sampling, dtype)?;
    let columns = neighbours(input_width, width, sampling, dtype)?;
    let results = build(alloc::element_count(&shape)?, channels, 8, &|start, out| {
        for pixel in start / channels..(start + out.remaining()) / channels {
            let (row, column) = (rows[pixel / width % height], columns[pixel % width]);
            let corners = [(0, 0), (1, 0), (0, 1), (1, 1)].map(|(y, x)| {
                let at = ((pixel / width / height * input_height + row[y].0) * input_width + column[x].0) * channels;
                (&values[at..][..channels], row[y].1, column[x].1)
            });
            out.extend((0..channels).map(|channel| {
                let terms = corners.iter().map(|&(pixel, y, x)| (pixel[channel], y, x));
                match dtype {
                    DType::U8 => (terms.map(|(value, y, x)| value * y * x).sum::<f32>() + 0.5) as i16,
                    // These products and sums are exact.
                    _ => terms.map(|(value, y, x)| f64::from(value) * f64::from(y * x)).sum::<f64>().round() as i16,
                }
            }));
        }
    });
    Tensor::new(&shape, results?)?.cast(dtype)
}
