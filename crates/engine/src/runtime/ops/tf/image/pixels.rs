//! Resizing, warping, colour and patches.

use anyhow::{Context, Result, bail, ensure};

use crate::runtime::ops::tf::nn::layout::{Format, check_windows};
use crate::runtime::ops::tf::operands::image_size;
use crate::runtime::ops::tf::shapes::{channel_axis, fixed_sizes, slide};
use crate::runtime::shape::{Dim, Inferred, Site, product, ranked, times, unchanged};
use crate::runtime::{Call, Op, OpTable, Outputs, Role, one};
use tensorscope_core::tensor::{DType, Tensor};
use tensorscope_kernels::image::{self, Interpolation, Kernel, Outside, Sampling, colour};
use tensorscope_kernels::math::{self, Binary, Reduction};

pub const OPS: OpTable = &[
    Op::new("ResizeArea", |call| resize(call, Interpolation::Area))
        .shape(|site| resized_shape(site, 1))
        .role(Role::Resize { nearest: false }),
    Op::new("ResizeBicubic", |call| resize(call, Interpolation::Bicubic))
        .shape(|site| resized_shape(site, 1))
        .role(Role::Resize { nearest: false }),
    Op::new("ResizeBilinear", |call| resize(call, Interpolation::Bilinear))
        .shape(|site| resized_shape(site, 1))
        .role(Role::Resize { nearest: false }),
    Op::new("ResizeNearestNeighbor", |call| resize(call, Interpolation::Nearest))
        .shape(|site| resized_shape(site, 1))
        .role(Role::Resize { nearest: true }),
    Op::new("ScaleAndTranslate", scale_and_translate).shape(|site| resized_shape(site, 1)),
    Op::new("ImageProjectiveTransformV2", |call| project(call, 0.0)).shape(|site| resized_shape(site, 2)),
    Op::new("ImageProjectiveTransformV3", |call| project(call, call.input(3)?.item()?))
        .shape(|site| resized_shape(site, 2)),
    Op::new("RGBToHSV", |call| one(colour::map_pixels(call.input(0)?, &colour::rgb_to_hsv)?)).shape(unchanged),
    Op::new("HSVToRGB", |call| one(colour::map_pixels(call.input(0)?, &colour::hsv_to_rgb)?)).shape(unchanged),
    Op::new("AdjustHue", |call| adjust(call, colour::turn_hue)).shape(unchanged),
    Op::new("AdjustSaturation", |call| adjust(call, colour::scale_saturation)).shape(unchanged),
    Op::new("AdjustContrastv2", adjust_contrast).shape(unchanged),
    Op::new("ExtractImagePatches", |call| patches(call, 4)).shape(patches_shape),
    Op::new("ExtractVolumePatches", |call| patches(call, 5)).shape(patches_shape),
];

fn resize(call: &mut Call, interpolation: Interpolation) -> Result<Outputs> {
    let [input, size] = call.inputs()?;
    let align_corners = call.attr_or("align_corners", false)?;
    let half_pixel_centers = call.attr_or("half_pixel_centers", false)?;
    ensure!(!(align_corners && half_pixel_centers), "align_corners and half_pixel_centers exclude each other");
    one(image::resize(input, image_size(size)?, interpolation, Sampling { align_corners, half_pixel_centers })?)
}

fn scale_and_translate(call: &mut Call) -> Result<Outputs> {
    let [input, size, scale, translation] = call.inputs()?;
    let kernel = match call.attr_or("kernel_type", "lanczos3")?.to_lowercase().as_str() {
        "lanczos1" => Kernel::Lanczos(1.0),
        "lanczos3" => Kernel::Lanczos(3.0),
        "lanczos5" => Kernel::Lanczos(5.0),
        "gaussian" => Kernel::Gaussian,
        "box" => Kernel::Box,
        "triangle" => Kernel::Triangle,
        "keyscubic" => Kernel::KeysCubic,
        "mitchellcubic" => Kernel::MitchellCubic,
        other => bail!("the kernel {other:?} is unknown"),
    };
    let antialias = call.attr_or("antialias", true)?;
    one(image::scale_and_translate(input, image_size(size)?, pair(scale)?, pair(translation)?, kernel, antialias)?)
}

fn pair(input: &Tensor) -> Result<[f32; 2]> {
    input.values::<f32>()?[..].try_into().ok().with_context(|| format!("expected two values, got {}", input.summary()))
}

fn project(call: &Call, fill: f32) -> Result<Outputs> {
    let [input, transforms, size] = call.inputs()?;
    ensure!(transforms.dims::<2>()?[1] == 8, "expected transforms of eight numbers, got {}", transforms.summary());
    let nearest = match call.attr("interpolation")? {
        "NEAREST" => true,
        "BILINEAR" => false,
        other => bail!("the interpolation {other:?} is unknown"),
    };
    let outside = match call.attr_or("fill_mode", "CONSTANT")? {
        "CONSTANT" => Outside::Constant,
        "NEAREST" => Outside::Nearest,
        "REFLECT" => Outside::Reflect,
        "WRAP" => Outside::Wrap,
        other => bail!("the fill mode {other:?} is unknown"),
    };
    let fill = Tensor::scalar(fill).cast(input.dtype())?.item::<f64>()?;
    one(image::project(input, transforms.values()?.as_chunks().0, image_size(size)?, nearest, outside, fill)?)
}

fn adjust(call: &mut Call, adjustment: fn(colour::Pixel, f64) -> colour::Pixel) -> Result<Outputs> {
    let amount = call.input(1)?.item()?;
    one(colour::map_pixels(call.input(0)?, &|pixel| adjustment(pixel, amount))?)
}

fn adjust_contrast(call: &mut Call) -> Result<Outputs> {
    let [input, factor] = call.inputs()?;
    ensure!(input.rank() >= 3, "expected at least rank 3, got {}", input.summary());
    let values = input.cast(DType::F32)?;
    let means = math::reduce(Reduction::Mean, &values, &[input.rank() - 3, input.rank() - 2], true)?;
    let deviations = math::binary(Binary::Sub, &values, &means)?;
    let stretched = math::binary(Binary::Mul, &deviations, &Tensor::scalar(factor.item::<f32>()?))?;
    one(math::binary(Binary::Add, &stretched, &means)?.cast(input.dtype())?)
}

fn patches(call: &mut Call, rank: usize) -> Result<Outputs> {
    let input = call.input(0)?;
    let format = Format::of(call, rank)?;
    let sizes = format.spatial_attr(call, "ksizes")?;
    let steps = format.steps(call)?;
    check_windows(input, &sizes, &steps)?;
    let patches = image::patches(input, &sizes, &steps, None)?;
    let (windows, patch) = patches.shape().split_at(rank - 1);
    one(patches.reshaped(&[windows, &[patch.iter().product()]].concat())?)
}

fn resized_shape(site: &Site, size_input: usize) -> Inferred {
    let dims = site.dims_of_rank(0, 4)?;
    let [height, width] = fixed_sizes(site, size_input);
    ranked([dims[0], height, width, dims[3]])
}

fn patches_shape(site: &Site) -> Inferred {
    let window: Vec<Dim> = site.attr::<Vec<usize>>("ksizes")?.into_iter().map(Some).collect();
    let channels = channel_axis(site, window.len())?;
    let rates = site.attr_or("rates", vec![1usize; window.len()])?;
    let mut dims = slide(site, site.dims_of_rank(0, window.len())?, channels, &window[1..], rates)?;
    dims[channels] = times(dims[channels], product(&window));
    ranked(dims)
}
