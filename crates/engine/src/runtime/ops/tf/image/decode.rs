//! Decoding picture files. As in TensorFlow, the content decides the format, not the operator's name.

use anyhow::{Context, Result, bail, ensure};

use crate::runtime::ops::tf::operands::{index_vector, result_dtype, scalar_string, size_list};
use crate::runtime::ops::tf::shapes::{fixed_sizes, positive};
use crate::runtime::shape::{Inferred, Site, ranked};
use crate::runtime::{Call, Op, OpTable, one};
use tensorscope_core::tensor::{DType, Tensor};
use tensorscope_kernels::array::{self, Padding};
use tensorscope_kernels::image::files::{self, Format};
use tensorscope_kernels::image::jpeg;
use tensorscope_kernels::math::{self, Binary};

const WITHOUT_BMP: &[Format] = &[Format::Png, Format::Jpeg];

pub const OPS: OpTable = &[
    Op::new("DecodeAndCropJpeg", |call| call.input(1).and_then(|_| one(decode(call, &[Format::Jpeg], 0)?)))
        .shape(decode_and_crop_jpeg_shape),
    Op::new("DecodeBmp", |call| one(decode(call, &[Format::Bmp], 0)?))
        .shape(|site| ranked([None, None, positive(site, "channels")?])),
    // GIF itself is refused, but older graphs have a branch for each format, and the others must still run.
    Op::new("DecodeGif", |call| one(array::expand_dims(&decode(call, WITHOUT_BMP, 3)?, 0)?))
        .shape(|_| ranked([None, None, None, Some(3)])),
    Op::new("DecodeImage", |call| one(decode(call, &[Format::Png, Format::Jpeg, Format::Bmp], 0)?)),
    Op::new("DecodeJpeg", |call| one(decode(call, WITHOUT_BMP, 0)?))
        .shape(|site| ranked([None, None, positive(site, "channels")?])),
    Op::new("DecodePng", |call| one(decode(call, WITHOUT_BMP, 0)?))
        .shape(|site| ranked([None, None, positive(site, "channels")?])),
    Op::new("ExtractJpegShape", |call| {
        let shape = jpeg::shape(scalar_string(call.input(0)?)?)?;
        one(index_vector(&shape, result_dtype(call, 0, "output_type", DType::I32)?)?)
    })
    .shape(|_| ranked([Some(3)])),
];

/// No `channels` means as many as the file has.
fn decode(call: &Call, accepted: &[Format], default_channels: usize) -> Result<Tensor> {
    let file = scalar_string(call.input(0)?)?;
    let format = Format::of(file)?;
    let channels = call.attr_or("channels", default_channels)?;
    ensure!(accepted.contains(&format), "this operator does not take a {format} file");
    let failure = || format!("the {format} file cannot be decoded");
    let pixels = match format {
        Format::Jpeg => jpeg::decode(file, &jpeg_options(call, channels)?)?,
        Format::Png => with_channels(files::decode_png(file).with_context(failure)?, channels)?,
        Format::Bmp => with_channels(files::decode_bmp(file).with_context(failure)?, channels)?,
    };
    with_type(&pixels, format, result_dtype(call, 0, "dtype", DType::U8)?)
}

/// `try_recover_truncated` and `acceptable_fraction` are not read, because a file that is cut short is always refused.
fn jpeg_options(call: &Call, channels: usize) -> Result<jpeg::Options> {
    let accurate_transform = match call.attr_or("dct_method", "")? {
        "" | "INTEGER_FAST" => false,
        "INTEGER_ACCURATE" => true,
        other => bail!("the dct_method {other:?} is unknown"),
    };
    Ok(jpeg::Options {
        channels,
        ratio: call.attr_or("ratio", 1)?,
        accurate_transform,
        interpolates_colour: call.attr_or("fancy_upscaling", true)?,
        window: call.optional_input(1).map(crop_window).transpose()?,
    })
}

fn crop_window(input: &Tensor) -> Result<[usize; 4]> {
    match size_list(input)?[..] {
        [top, left, height, width] if height > 0 && width > 0 => Ok([top, left, height, width]),
        ref window => bail!("{window:?} is not a corner and a positive height and width"),
    }
}

fn greatest_sample(pixels: &Tensor) -> u16 {
    if pixels.dtype() == DType::U8 { u8::MAX.into() } else { u16::MAX }
}

/// From grey or colour, each with or without alpha, to grey, colour, or colour with alpha.
fn with_channels(pixels: Tensor, channels: usize) -> Result<Tensor> {
    let [_, _, stored] = pixels.dims()?;
    let sources: &[i32] = match (stored, channels) {
        _ if channels == 0 || (channels == stored && channels != 2) => return Ok(pixels),
        (2, 1) => &[0],
        (1 | 2, 3) | (1, 4) => &[0, 0, 0],
        (2, 4) => &[0, 0, 0, 1],
        (_, 3 | 4) => &[0, 1, 2],
        (_, 1) => bail!("turning a colour picture grey while decoding it is not supported"),
        _ => bail!("a picture cannot have {channels} channels"),
    };
    let opaque = Tensor::scalar(greatest_sample(&pixels)).cast(pixels.dtype())?;
    let paddings = [[0, 0], [0, 0], [0, channels - sources.len()]].map(Padding::from);
    array::pad(&array::gather(&pixels, &Tensor::vector(sources.to_vec()), 2, 0)?, Some(&opaque), &paddings)
}

fn with_type(pixels: &Tensor, format: Format, dtype: DType) -> Result<Tensor> {
    let scaled = |function, by: Tensor| math::binary(function, &pixels.cast(by.dtype())?, &by)?.cast(dtype);
    match (pixels.dtype(), dtype) {
        (stored, _) if stored == dtype => Ok(pixels.clone()),
        (_, DType::U8) => scaled(Binary::Div, Tensor::scalar(0x100u16)),
        // TensorFlow repeats a PNG file's byte, and shifts that of the others.
        (_, DType::U16) => scaled(Binary::Mul, Tensor::scalar(if format == Format::Png { 0x101u16 } else { 0x100 })),
        (_, DType::F32) => scaled(Binary::Div, Tensor::scalar(f32::from(greatest_sample(pixels)))),
        _ => bail!("a picture cannot be decoded to {dtype}"),
    }
}

fn decode_and_crop_jpeg_shape(site: &Site) -> Inferred {
    let [_, _, height, width] = fixed_sizes(site, 1);
    ranked([height, width, positive(site, "channels")?])
}
