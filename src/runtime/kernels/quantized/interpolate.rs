//! Bilinear resizing of signed integers, with positions in 1024ths of a pixel.

use anyhow::{Result, ensure};

use crate::runtime::kernels::array::build;
use crate::runtime::kernels::image::Sampling;
use crate::tensor::{Tensor, alloc};

const UNIT: i64 = 1 << 10;

/// For each output position, its two neighbours in the input with their weights.
fn neighbours(input: usize, output: usize, sampling: Sampling) -> Result<Vec<[(usize, i64); 2]>> {
    let corner = i64::from(sampling.align_corners && output > 1);
    let (from, to, last) = (input as i64 - corner, output as i64 - corner, input as i64 - 1);
    let step = (UNIT * from + to / 2) / to;
    let offset = if sampling.half_pixel_centers { step / 2 - UNIT / 2 } else { 0 };
    alloc::collect((0..output).map(|index| {
        let position = index as i64 * step + offset;
        let (low, high) = ((position / UNIT).clamp(0, last), ((position + UNIT - 1) / UNIT).clamp(0, last));
        let past = position - UNIT * low;
        [(low as usize, UNIT - past), (high as usize, past)]
    }))
}

pub fn resize_bilinear(input: &Tensor, [height, width]: [usize; 2], sampling: Sampling) -> Result<Tensor> {
    let [batch, input_height, input_width, channels] = input.dims()?;
    ensure!(input_height.min(input_width).min(height).min(width) > 0, "an image without pixels cannot be resized");
    let (shape, values) = ([batch, height, width, channels], input.values::<i16>()?);
    let (rows, columns) = (neighbours(input_height, height, sampling)?, neighbours(input_width, width, sampling)?);
    let results = build(alloc::element_count(&shape)?, channels, 8, &|start, out| {
        for pixel in start / channels..(start + out.remaining()) / channels {
            let corners = [(0, 0), (0, 1), (1, 0), (1, 1)].map(|(row, column)| {
                let ((y, y_weight), (x, x_weight)) =
                    (rows[pixel / width % height][row], columns[pixel % width][column]);
                let at = ((pixel / width / height * input_height + y) * input_width + x) * channels;
                (&values[at..][..channels], y_weight * x_weight)
            });
            out.extend((0..channels).map(|channel| {
                let sum: i64 = corners.iter().map(|(pixel, weight)| i64::from(pixel[channel]) * weight).sum();
                ((sum + sum.signum() * UNIT * UNIT / 2) / (UNIT * UNIT)) as i16
            }));
        }
    });
    Tensor::new(&shape, results?)?.cast(input.dtype())
}
