//! A layer's weights at 8 bits, with a scale for each channel, and the bias that goes with them.

use std::sync::Arc;

use anyhow::Result;
use tensorscope_core::model::{Model, NodeId};
use tensorscope_core::tensor::{Constant, DType, Granularity, Quantization, Shape, ValueType};
use tensorscope_kernels::distance;

use crate::runtime::{self, Role};

/// Where an operation has its weights.
#[derive(Clone, Copy)]
pub struct Weights {
    pub position: usize,
    pub channel_axis: usize,
    /// The positions of the data and of the bias, whose scale is the product of the other two.
    pub input_and_bias: Option<(usize, usize)>,
}

impl Weights {
    pub fn of(model: &Model, node: NodeId) -> Option<Weights> {
        match runtime::role(model, node)? {
            Role::Layer(layer) => Some(Weights {
                position: layer.weights,
                channel_axis: layer.output_axis,
                input_and_bias: layer.bias.map(|bias| (layer.input, bias)),
            }),
            Role::Gather { table, .. } => Some(Weights { position: table, channel_axis: 0, input_and_bias: None }),
            _ => None,
        }
    }
}

/// Symmetric, as LiteRT's kernels need it. With no axis, all elements share a scale.
pub fn eight_bits(real: &Constant, channel_axis: Option<usize>) -> Result<Quantization> {
    const GREATEST: f64 = 127.0;
    let mut tensor = real.read()?;
    if channel_axis.is_none() {
        tensor = tensor.reshaped(&[1, tensor.len()])?;
    }
    let channels = distance::slices(&tensor, &tensor, channel_axis.unwrap_or(0))?;
    // A channel of zeros still needs a scale, and its bias must fit 32 bits with it.
    let least_peak = channels.iter().map(|channel| channel.peak).fold(1e-6, f64::max) * 1e-4;
    Ok(Quantization {
        scales: channels.iter().map(|channel| f64::from((channel.peak.max(least_peak) / GREATEST) as f32)).collect(),
        zero_points: vec![0; channels.len()],
        granularity: channel_axis.map_or(Granularity::Tensor, Granularity::Axis),
        storage_range: None,
    })
}

pub fn of_bias(weights: &Quantization, input_scale: f64) -> Quantization {
    Quantization {
        scales: weights.scales.iter().map(|scale| f64::from((scale * input_scale) as f32)).collect(),
        granularity: Granularity::Axis(0),
        ..weights.clone()
    }
}

/// `real` as integers, with their type.
pub fn rounded(real: Constant, dtype: DType, quantization: Quantization) -> (Constant, ValueType) {
    let quantization = Arc::new(quantization);
    let shape = real.shape().to_vec();
    let ty = ValueType { quantization: Some(quantization.clone()), ..ValueType::tensor(dtype, Shape::fixed(&shape)) };
    (Constant::lazy(dtype, &shape, move || quantization.quantize(&real.read()?, dtype)), ty)
}
