//! Pooling and resizing.

use anyhow::{Result, bail, ensure};

use super::operands::{activation_bounds, float_input, is_quantized, output_affine, steps};
use crate::runtime::{Call, Op, OpTable, Outputs, Role, one};
use tensorscope_core::tensor::{DType, Tensor};
use tensorscope_kernels::image::{self, Interpolation, Sampling};
use tensorscope_kernels::nn::{self, Pooling};
use tensorscope_kernels::quantized;

pub const OPS: OpTable = &[
    Op::new("AVERAGE_POOL_2D", |call| pool(call, call.input(0)?, Pooling::Average)).role(Role::Pool(Pooling::Average)),
    Op::new("L2_POOL_2D", |call| pool(call, float_input(call, 0)?, Pooling::L2)).role(Role::Pool(Pooling::L2)),
    Op::new("MAX_POOL_2D", |call| pool(call, call.input(0)?, Pooling::Max)).role(Role::Pool(Pooling::Max)),
    Op::new("RESIZE_BILINEAR", resize_bilinear).role(Role::Resize { nearest: false }),
    Op::new("RESIZE_NEAREST_NEIGHBOR", resize_nearest).role(Role::Resize { nearest: true }),
];

/// Quantized values are pooled as they are stored.
fn pool(call: &Call, input: &Tensor, pooling: Pooling) -> Result<Outputs> {
    let mut bounds = activation_bounds(call)?;
    if is_quantized(call, 0) {
        let (low, high) = output_affine(call)?.bounds(bounds);
        bounds = (low as f32, high as f32);
    }
    let sizes = [call.attr("filter_height")?, call.attr("filter_width")?];
    one(nn::pool(input, pooling, &sizes, &steps::<2>(call)?, bounds)?)
}

fn target(call: &Call) -> Result<([usize; 2], Sampling)> {
    let sampling = Sampling {
        align_corners: call.attr_or("align_corners", false)?,
        half_pixel_centers: call.attr_or("half_pixel_centers", false)?,
    };
    match call.input(1)?.sizes()?[..] {
        [height, width] => Ok(([height, width], sampling)),
        ref sizes => bail!("the size {sizes:?} must be a height and a width"),
    }
}

fn resize_nearest(call: &mut Call) -> Result<Outputs> {
    let (size, sampling) = target(call)?;
    one(image::resize(call.input(0)?, size, Interpolation::Nearest, sampling)?)
}

fn resize_bilinear(call: &mut Call) -> Result<Outputs> {
    let (input, (size, sampling)) = (call.input(0)?, target(call)?);
    ensure!(!(sampling.align_corners && sampling.half_pixel_centers), "align_corners excludes half_pixel_centers");
    match input.dtype() {
        DType::I8 | DType::U8 | DType::I16 => one(quantized::resize_bilinear(input, size, sampling)?),
        dtype => one(image::resize(input, size, Interpolation::Bilinear, sampling)?.cast(dtype)?),
    }
}
