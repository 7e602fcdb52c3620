//! Affine quantization: `real = (stored - zero_point) × scale`.

use std::ops::Deref;
use std::sync::OnceLock;

use anyhow::{Result, bail, ensure};
use half::f16;

use super::{DType, Tensor, alloc};

#[derive(Clone, PartialEq, Debug)]
pub struct Quantization {
    pub scales: Scales,
    /// One for each scale, or a single one for all.
    pub zero_points: Vec<i64>,
    pub granularity: Granularity,
    /// The stored integers' bounds, where the file narrows them, as in `i8<-127:127>`.
    pub storage_range: Option<(i64, i64)>,
}

/// A list of scales, which reads as a slice of `f64`.
///
/// Blocks have so many that in `f64` they would take half as much memory as their weights. So those that a file stores
/// as `f16` stay there until the slice is asked for, which the methods here do not do.
#[derive(Clone, Debug)]
pub struct Scales {
    halves: Option<Tensor>,
    values: OnceLock<Vec<f64>>,
}

impl Scales {
    pub fn stored(tensor: &Tensor) -> Result<Scales> {
        if tensor.dtype() == DType::F16 {
            return Ok(Scales { halves: Some(tensor.clone()), values: OnceLock::new() });
        }
        Ok(tensor.values()?.into_owned().into())
    }

    pub fn len(&self) -> usize {
        self.halves().map_or_else(|| self[..].len(), <[f16]>::len)
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn at(&self, index: usize) -> f64 {
        self.halves().map_or_else(|| self[index], |halves| halves[index].into())
    }

    pub fn to_tensor(&self) -> Tensor {
        self.halves.clone().unwrap_or_else(|| Tensor::vector(self.to_vec()))
    }

    fn halves(&self) -> Option<&[f16]> {
        self.halves.as_ref()?.elements().ok()
    }
}

impl Deref for Scales {
    type Target = [f64];

    fn deref(&self) -> &[f64] {
        self.values.get_or_init(|| self.halves().unwrap_or_default().iter().map(|&half| half.into()).collect())
    }
}

impl From<Vec<f64>> for Scales {
    fn from(values: Vec<f64>) -> Scales {
        Scales { halves: None, values: values.into() }
    }
}

impl FromIterator<f64> for Scales {
    fn from_iter<I: IntoIterator<Item = f64>>(values: I) -> Scales {
        Vec::from_iter(values).into()
    }
}

impl PartialEq for Scales {
    fn eq(&self, other: &Scales) -> bool {
        self.len() == other.len() && (0..self.len()).all(|index| self.at(index) == other.at(index))
    }
}

/// Which elements share a scale.
#[derive(Clone, PartialEq, Eq, Debug)]
pub enum Granularity {
    Tensor,
    Axis(usize),
    /// A block's size along each axis, 0 for the whole axis. The scales are row-major over the blocks.
    Blocks(Vec<usize>),
}

impl Quantization {
    pub fn per_tensor(scale: f64, zero_point: i64) -> Quantization {
        Quantization {
            scales: vec![scale].into(),
            zero_points: vec![zero_point],
            granularity: Granularity::Tensor,
            storage_range: None,
        }
    }

    /// The axis along which each index has a scale of its own.
    pub fn channel_axis(&self) -> Option<usize> {
        match self.granularity {
            Granularity::Axis(axis) if self.scales.len() > 1 => Some(axis),
            _ => None,
        }
    }

    /// How many consecutive elements are sure to share a scale, counted from any multiple of that number.
    pub fn run_length(&self, shape: &[usize]) -> usize {
        match (&self.granularity, shape.last()) {
            _ if self.scales.len() == 1 => usize::MAX,
            (Granularity::Axis(axis), _) => shape.iter().skip(axis + 1).product::<usize>().max(1),
            (Granularity::Blocks(sizes), Some(last)) => {
                sizes.last().copied().filter(|&block| block > 0 && last.is_multiple_of(block)).unwrap_or(1)
            }
            _ => 1,
        }
    }

    /// A function from a flat index in a tensor of `shape` to that element's scale and zero point.
    pub fn parameters(&self, shape: &[usize]) -> Result<impl Fn(usize) -> (f64, i64) + use<'_>> {
        let block_sizes: Vec<usize> = match &self.granularity {
            _ if self.scales.len() == 1 => vec![0; shape.len()],
            Granularity::Axis(axis) => (0..shape.len()).map(|index| usize::from(index == *axis)).collect(),
            Granularity::Blocks(sizes) if sizes.len() == shape.len() => sizes.clone(),
            _ => bail!("{} scales do not fit the shape {shape:?}", self.scales.len()),
        };
        alloc::element_count(shape)?;
        // For each axis with several blocks: its stride, its size, a block's size, and its stride among the scales.
        let mut axes = Vec::new();
        let mut stride = 1;
        let mut blocks = 1;
        for (&size, &block_size) in shape.iter().zip(&block_sizes).rev() {
            if block_size > 0 && size > block_size {
                axes.push((stride, size, block_size, blocks));
                blocks *= size.div_ceil(block_size);
            }
            stride *= size;
        }
        ensure!(
            shape.contains(&0) || blocks == self.scales.len() && [1, blocks].contains(&self.zero_points.len()),
            "the shape {shape:?} needs {blocks} scales, but there are {}, with {} zero points",
            self.scales.len(),
            self.zero_points.len()
        );
        Ok(move |index: usize| {
            let block: usize =
                axes.iter().map(|&(stride, size, block_size, step)| index / stride % size / block_size * step).sum();
            (self.scales.at(block), self.zero_points[block.min(self.zero_points.len() - 1)])
        })
    }

    /// The real values, as `f32`.
    pub fn dequantize(&self, stored: &Tensor) -> Result<Tensor> {
        let parameters = self.parameters(stored.shape())?;
        let values = stored.values::<f64>()?;
        let real = values.iter().enumerate().map(|(index, &value)| {
            let (scale, zero_point) = parameters(index);
            ((value - zero_point as f64) * scale) as f32
        });
        Tensor::new(stored.shape(), alloc::collect(real)?)
    }

    /// The nearest stored values, with halves rounded away from zero.
    pub fn quantize(&self, real: &Tensor, dtype: DType) -> Result<Tensor> {
        let parameters = self.parameters(real.shape())?;
        let values = real.values::<f32>()?;
        let (least, greatest) = self.storage_range.unwrap_or((i64::MIN, i64::MAX));
        let run = self.run_length(real.shape());
        let mut stored = alloc::with_capacity(values.len())?;
        for (index, values) in values.chunks(run).enumerate() {
            let (scale, zero_point) = parameters(index * run);
            let steps = values.iter().map(|value| f64::from((value / scale as f32).round()) + zero_point as f64);
            stored.extend(steps.map(|steps| steps.max(least as f64).min(greatest as f64)));
        }
        Tensor::new(real.shape(), stored)?.cast(dtype)
    }
}
