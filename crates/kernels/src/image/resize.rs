//! Resizing, as a weighted sum along each of the two axes in turn.

use anyhow::{Result, ensure};

use crate::array;
use crate::simd::dispatch;
use tensorscope_core::tensor::{DType, Tensor, alloc};

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Interpolation {
    /// Keeps the element type. The others give `f32`.
    Nearest,
    Bilinear,
    Bicubic,
    Area,
}

/// Where the result's pixels lie on the input. With neither flag, the top left corners of the first pixels coincide.
#[derive(Clone, Copy, Default, Debug)]
pub struct Sampling {
    /// The centres of the corner pixels coincide.
    pub align_corners: bool,
    /// The outer edges coincide.
    pub half_pixel_centers: bool,
}

/// The source indices and weights of one output index.
type Taps = smallvec::SmallVec<[(usize, f32); 4]>;

/// One axis of a resize. Positions are computed in `f32` as the runtimes do, since their rounding picks the pixels.
#[derive(Clone, Copy)]
struct Mapping {
    input: usize,
    scale: f32,
    sampling: Sampling,
}

impl Mapping {
    fn new(input: usize, output: usize, sampling: Sampling) -> Mapping {
        let ends = usize::from(sampling.align_corners && input > 1 && output > 1);
        Mapping { input, scale: (input - ends) as f32 / (output - ends) as f32, sampling }
    }

    fn position(&self, index: usize) -> f32 {
        if self.sampling.half_pixel_centers {
            (index as f32 + 0.5) * self.scale - 0.5
        } else {
            index as f32 * self.scale
        }
    }

    fn bounded(&self, position: f32) -> usize {
        (position as usize).min(self.input - 1)
    }

    fn nearest(&self, index: usize) -> usize {
        let offset = if self.sampling.half_pixel_centers { 0.5 } else { 0.0 };
        let position = (index as f32 + offset) * self.scale;
        self.bounded(if self.sampling.align_corners { position.round() } else { position })
    }

    fn linear(&self, index: usize) -> Taps {
        let position = self.position(index);
        let fraction = position - position.floor();
        [(self.bounded(position), 1.0 - fraction), (self.bounded(position.ceil()), fraction)].into_iter().collect()
    }

    /// With half-pixel centres this is Keys' kernel, renormalized at the edges; without, a sharper one that repeats them.
    fn cubic(&self, index: usize) -> Taps {
        // TensorFlow looks the weights up in a table of this size.
        const FRACTION_STEPS: f32 = 1024.0;
        let position = self.position(index);
        let is_keys = self.sampling.half_pixel_centers;
        let sharpness = if is_keys { -0.5 } else { -0.75 };
        let fraction = ((position - position.floor()) * FRACTION_STEPS).round_ties_even() / FRACTION_STEPS;
        let tap = |offset: f32| {
            let source = position.floor() + offset;
            let is_dropped = is_keys && self.bounded(source) as f32 != source;
            (self.bounded(source), if is_dropped { 0.0 } else { cubic_weight((offset - fraction).abs(), sharpness) })
        };
        let taps = [-1.0, 0.0, 1.0, 2.0].map(tap);
        let total = if is_keys { taps.iter().map(|tap| tap.1).sum() } else { 1.0 };
        taps.into_iter().map(|(source, weight)| (source, weight / total)).collect()
    }

    fn area(&self, index: usize) -> Taps {
        let start = index as f32 * self.scale;
        let end = (index + 1) as f32 * self.scale;
        let covered = |source: usize| end.min(source as f32 + 1.0) - start.max(source as f32);
        (start as usize..end.ceil() as usize)
            .map(|source| (source.min(self.input - 1), covered(source) / self.scale))
            .collect()
    }
}

fn cubic_weight(distance: f32, sharpness: f32) -> f32 {
    let x = f64::from(distance);
    let a = f64::from(sharpness);
    let weight = if x <= 1.0 {
        ((a + 2.0) * x - (a + 3.0)) * x * x + 1.0
    } else {
        ((a * x - 5.0 * a) * x + 8.0 * a) * x - 4.0 * a
    };
    if x < 2.0 { weight as f32 } else { 0.0 }
}

pub fn resize(input: &Tensor, size: [usize; 2], interpolation: Interpolation, sampling: Sampling) -> Result<Tensor> {
    let [batch, height, width, channels] = input.dims()?;
    ensure!(!size.contains(&0), "the new size {size:?} must be positive");
    ensure!(height > 0 && width > 0, "{} has no pixels to resize", input.summary());
    let shape = [batch, size[0], size[1], channels];
    alloc::check(alloc::element_count(&shape)?, input.dtype().size())?;
    let y = Mapping::new(height, size[0], sampling);
    let x = Mapping::new(width, size[1], sampling);
    let taps = match interpolation {
        // Blending would turn an infinity into NaN.
        Interpolation::Bilinear if size == [height, width] => return input.cast(DType::F32),
        Interpolation::Bilinear => Mapping::linear,
        Interpolation::Bicubic => Mapping::cubic,
        Interpolation::Area => Mapping::area,
        Interpolation::Nearest => {
            let sources = |mapping: Mapping, len| {
                alloc::collect((0..len).map(|index| mapping.nearest(index) as i64)).map(Tensor::vector)
            };
            return array::gather(&array::gather(input, &sources(x, size[1])?, 2, 0)?, &sources(y, size[0])?, 1, 0);
        }
    };
    let table = |mapping: Mapping, len| alloc::collect((0..len).map(|index| taps(&mapping, index)));
    resample(input, &table(y, size[0])?, &table(x, size[1])?)
}

/// A reconstruction filter.
#[derive(Clone, Copy, PartialEq, Debug)]
pub enum Kernel {
    Box,
    Triangle,
    Gaussian,
    KeysCubic,
    MitchellCubic,
    /// Of this radius.
    Lanczos(f32),
}

impl Kernel {
    fn radius(self) -> f32 {
        match self {
            Kernel::Box | Kernel::Triangle => 1.0,
            Kernel::Gaussian => 1.5,
            Kernel::KeysCubic | Kernel::MitchellCubic => 2.0,
            Kernel::Lanczos(radius) => radius,
        }
    }

    fn weight(self, x: f32) -> f32 {
        use std::f32::consts::PI;
        if x >= self.radius() {
            return 0.0;
        }
        match self {
            Kernel::Box if x == 0.5 => 0.5,
            Kernel::Box => f32::from(x < 0.5),
            Kernel::Triangle => 1.0 - x,
            Kernel::Gaussian => (-2.0 * x * x).exp(),
            Kernel::KeysCubic => cubic_weight(x, -0.5),
            Kernel::MitchellCubic if x >= 1.0 => ((-7.0 / 18.0 * x + 2.0) * x - 10.0 / 3.0) * x + 16.0 / 9.0,
            Kernel::MitchellCubic => (7.0 / 6.0 * x - 2.0) * x * x + 8.0 / 9.0,
            Kernel::Lanczos(_) if x <= 1e-3 => 1.0,
            Kernel::Lanczos(radius) => radius * (PI * x).sin() * (PI * x / radius).sin() / (PI * PI * x * x),
        }
    }
}

/// Moves each position `p` to `p × scale + translation`. With `antialias`, shrinking widens the kernel.
pub fn scale_and_translate(
    input: &Tensor,
    size: [usize; 2],
    scale: [f32; 2],
    translation: [f32; 2],
    kernel: Kernel,
    antialias: bool,
) -> Result<Tensor> {
    let [_, height, width, _] = input.dims()?;
    ensure!(!size.contains(&0) && height > 0 && width > 0, "{} cannot be resized to {size:?}", input.summary());
    ensure!(scale.iter().all(|&scale| scale > 0.0), "the scales {scale:?} must be positive");
    let table = |axis: usize, len: usize| {
        let inverse = 1.0 / scale[axis];
        let spread = if antialias { inverse.max(1.0) } else { 1.0 };
        alloc::check(size[axis], size_of::<Taps>() * ((kernel.radius() * spread) as usize).min(len))?;
        alloc::collect((0..size[axis]).map(|index| {
            let centre = (index as f32 + 0.5) * inverse - inverse * translation[axis];
            let bounded = |position: f32| (position as usize).min(len - 1);
            let reach = kernel.radius() * spread;
            let sources = bounded((centre - reach - 0.5).ceil())..=bounded(centre + reach - 0.5);
            let weight = |source: usize| kernel.weight(((source as f32 + 0.5 - centre) * (1.0 / spread)).abs());
            let total: f32 = sources.clone().map(weight).sum();
            if (0.0..=len as f32).contains(&centre) && total.abs() >= 1000.0 * f32::MIN_POSITIVE {
                sources.map(|source| (source, weight(source) / total)).collect()
            } else {
                Taps::new()
            }
        }))
    };
    resample(input, &table(0, height)?, &table(1, width)?)
}

/// Gives one row for each of `rows` and one column for each of `columns`.
fn resample(input: &Tensor, rows: &[Taps], columns: &[Taps]) -> Result<Tensor> {
    #[inline(always)]
    fn blend(sums: &mut [f32], taps: &Taps, lines: &[f32]) {
        for &(source, weight) in taps {
            let line = &lines[source * sums.len()..];
            for (sum, value) in sums.iter_mut().zip(line) {
                *sum += weight * value;
            }
        }
    }

    let [batch, height, width, channels] = input.dims()?;
    let values = input.values::<f32>()?;
    let shape = [batch, rows.len(), columns.len(), channels];
    let row_len = columns.len().saturating_mul(channels);
    let results = array::build(alloc::element_count(&shape)?, row_len, 4, &|start, out| {
        let mut blended = vec![0.0; width * channels];
        dispatch(
            #[inline(always)]
            || {
                for row in (start / row_len..).take(out.remaining() / row_len) {
                    blended.fill(0.0);
                    let image = &values[row / rows.len() * height * width * channels..];
                    blend(&mut blended, &rows[row % rows.len()], image);
                    for (sums, taps) in out.repeat(&0.0, row_len).chunks_mut(channels).zip(columns) {
                        blend(sums, taps, &blended);
                    }
                }
            },
        );
    })?;
    Tensor::new(&shape, results)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_single_pixel_has_no_corners_to_align() {
        let sampling = Sampling { align_corners: true, half_pixel_centers: false };
        let result = resize(&Tensor::new(&[1; 4], vec![3.0f32]).unwrap(), [2, 2], Interpolation::Area, sampling);
        assert_eq!(result.unwrap().elements::<f32>().unwrap(), [3.0; 4]);
    }

    #[test]
    fn each_sampling_places_its_pixels() {
        let corners = Sampling { align_corners: true, half_pixel_centers: false };
        let centres = Sampling { align_corners: false, half_pixel_centers: true };
        let cases: [(_, _, &[f32]); 7] = [
            (Interpolation::Nearest, Sampling::default(), &[0.0, 0.0, 6.0]),
            (Interpolation::Nearest, corners, &[0.0, 6.0, 6.0]),
            (Interpolation::Bilinear, Sampling::default(), &[0.0, 3.0, 6.0, 6.0]),
            (Interpolation::Bilinear, corners, &[0.0, 2.0, 4.0, 6.0]),
            (Interpolation::Bilinear, centres, &[0.0, 1.5, 4.5, 6.0]),
            (Interpolation::Bicubic, Sampling::default(), &[0.0, 3.0, 6.0, 6.5625]),
            (Interpolation::Area, Sampling::default(), &[0.0, 3.0, 6.0]),
        ];
        let input = Tensor::new(&[1, 1, 2, 1], vec![0.0f32, 6.0]).unwrap();
        for (interpolation, sampling, expected) in cases {
            let result = resize(&input, [1, expected.len()], interpolation, sampling).unwrap();
            let close = result.elements::<f32>().unwrap().iter().zip(expected).all(|(a, b)| (a - b).abs() < 1e-5);
            assert!(close, "{interpolation:?} {sampling:?} gives {result:?}");
        }
    }
}
