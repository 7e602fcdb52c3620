//! Interpolation with taps that the caller chooses, along any axes. Here channels come first.

use anyhow::{Result, ensure};
use smallvec::SmallVec;
use tensorscope_core::job::Job;
use tensorscope_core::tensor::{DType, Element, Tensor, alloc};

use crate::array;

/// How the elements around a position are weighted.
#[derive(Clone, Copy, PartialEq, Debug)]
pub enum Curve {
    /// Halves go to the even neighbour.
    Nearest,
    Linear,
    /// Keys' curve, with its coefficient.
    Cubic(f64),
}

/// Indices along one axis, each with its weight.
pub type Taps = SmallVec<[(i64, f64); 4]>;

impl Curve {
    /// The indices around `position` that have a weight. A `narrowing` below 1 widens the curve by its inverse.
    pub fn taps(self, position: f64, narrowing: f64) -> impl Iterator<Item = (i64, f64)> {
        let (position, radius) = match self {
            Curve::Nearest => (position.round_ties_even(), 0.0),
            Curve::Linear => (position, 1.0 / narrowing),
            Curve::Cubic(_) => (position, 2.0 / narrowing),
        };
        let indices = (position - radius).ceil() as i64..=(position + radius).floor() as i64;
        let taps = indices.map(move |index| (index, self.weight((index as f64 - position).abs() * narrowing)));
        taps.filter(|&(_, weight)| weight != 0.0)
    }

    fn weight(self, distance: f64) -> f64 {
        match self {
            Curve::Nearest | Curve::Linear => (1.0 - distance).max(0.0),
            Curve::Cubic(a) if distance <= 1.0 => ((a + 2.0) * distance - (a + 3.0)) * distance * distance + 1.0,
            Curve::Cubic(a) if distance < 2.0 => a * (((distance - 5.0) * distance + 8.0) * distance - 4.0),
            Curve::Cubic(_) => 0.0,
        }
    }
}

/// Makes each position along `axis` the weighted sum of the positions that its row lists.
pub fn resample(input: &Tensor, axis: usize, rows: &[Vec<(usize, f64)>]) -> Result<Tensor> {
    let [_, size, _] = array::split_at_axis(input.shape(), axis)?;
    ensure!(rows.iter().flatten().all(|&(index, _)| index < size), "a position lies outside {}", input.summary());
    if input.dtype() == DType::F64 {
        resample_as::<f64>(input, axis, rows)
    } else {
        resample_as::<f32>(input, axis, rows)
    }
}

fn resample_as<T: Element + num_traits::Float>(
    input: &Tensor,
    axis: usize,
    rows: &[Vec<(usize, f64)>],
) -> Result<Tensor> {
    let [_, size, inner] = array::split_at_axis(input.shape(), axis)?;
    let mut shape = input.shape().to_vec();
    shape[axis] = rows.len();
    if shape.contains(&0) {
        return Tensor::zeros(T::DTYPE, &shape);
    }
    let values = input.values::<T>()?;
    let results = array::build(alloc::element_count(&shape)?, inner, 4, &|start, out| {
        for run in (start / inner..).take(out.remaining() / inner) {
            let sums = out.repeat(&T::zero(), inner);
            for &(index, weight) in &rows[run % rows.len()] {
                let weight = T::from_f64(weight);
                for (sum, &value) in sums.iter_mut().zip(&values[(run / rows.len() * size + index) * inner..]) {
                    *sum = *sum + weight * value;
                }
            }
        }
    })?;
    Tensor::new(&shape, results)
}

/// Reads `[images, channels, spatial..]` at `count` points of each image, and gives `[images, channels, count]` as `f64`.
/// `taps` is given an image, a point and a spatial axis. What lies outside the image is zero.
pub fn sample(input: &Tensor, count: usize, taps: &dyn Fn(usize, usize, usize) -> Taps) -> Result<Tensor> {
    let [images, channels, pixels] = array::split_at_axis(input.shape(), 1)?;
    let values = input.values::<f64>()?;
    let mut results = alloc::filled(&[images, channels, count], 0.0)?;
    let job = Job::current();
    for (image, results) in results.chunks_mut((channels * count).max(1)).enumerate() {
        for point in 0..count {
            job.check()?;
            let mut corners = vec![(0, 1.0)];
            for (axis, &length) in input.shape()[2..].iter().enumerate() {
                let mut inside = taps(image, point, axis);
                inside.retain(|(index, _)| (0..length as i64).contains(index));
                let extend = |&(pixel, weight): &(usize, f64)| {
                    inside.iter().map(move |&(index, factor)| (pixel * length + index as usize, weight * factor))
                };
                corners = corners.iter().flat_map(extend).collect();
            }
            for channel in 0..channels {
                let plane = &values[(image * channels + channel) * pixels..];
                results[channel * count + point] = corners.iter().map(|&(pixel, weight)| weight * plane[pixel]).sum();
            }
        }
    }
    Tensor::new(&[images, channels, count], results)
}
