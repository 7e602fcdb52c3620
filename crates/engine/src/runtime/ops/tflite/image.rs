//! Pooling and resizing.

use anyhow::{Result, bail, ensure};

use super::backend::{choose, fits_xnnpack, float_bounds, is_stored, only_clamps};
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
    let sizes = [call.attr("filter_height")?, call.attr("filter_width")?];
    let steps = steps::<2>(call)?;
    let has_kernel = pooling == Pooling::Max || pooling == Pooling::Average && input.dtype().is_float();
    let leaves_no_gaps = steps.iter().zip(sizes).all(|(step, size)| step.stride <= size);
    let backend = choose(call, has_kernel && leaves_no_gaps && fits_xnnpack(call, 0) && only_clamps(call));
    let mut bounds = float_bounds(backend, input.dtype(), activation_bounds(call)?);
    if is_quantized(call, 0) {
        let (low, high) = output_affine(call)?.bounds(bounds, backend);
        bounds = (low as f32, high as f32);
    }
    one(nn::pool(input, pooling, &sizes, &steps, bounds)?)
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
    let input = call.input(0)?;
    let (size, sampling) = target(call)?;
    ensure!(!(sampling.align_corners && sampling.half_pixel_centers), "align_corners excludes half_pixel_centers");
    match input.dtype() {
        DType::I8 | DType::U8 | DType::I16 => {
            let backend = choose(call, fits_xnnpack(call, 0) && is_stored(call, 1));
            one(quantized::resize_bilinear(input, size, sampling, backend)?)
        }
        dtype => one(image::resize(input, size, Interpolation::Bilinear, sampling)?.cast(dtype)?),
    }
}
