//! Pictures as feeds: decoded, resized, normalized and laid out as the input wants them.

use std::io::Cursor;

use anyhow::{Context, Result, bail, ensure};
use image::codecs::png::PngDecoder;
use image::imageops::FilterType;
use image::metadata::Orientation;
use image::{DynamicImage, ImageBuffer, ImageDecoder, ImageFormat, Luma, RgbImage};
use serde::{Deserialize, Serialize};
use tensorscope_kernels::image::jpeg;

use super::fit;
use tensorscope_core::tensor::{DType, Dims, Tensor, ValueType, alloc};

const LONGEST_SIDE: usize = 1 << 14;

/// What black and white become.
#[derive(Clone, Copy, Default, PartialEq, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Normalization {
    /// 0 to 1 for floats, the whole stored range for 8-bit and quantized integers, and the file's own numbers for
    /// other integers.
    #[default]
    Automatic,
    /// Black becomes the first real value, and white the second.
    Range(f32, f32),
    /// 0 to 1, less ImageNet's mean and over its deviation, channel by channel.
    ImageNet,
    /// 0 to 255, less ImageNet's mean, in the order blue, green, red.
    Caffe,
    /// 0 to 255, less `mean` and over `deviation`, channel by channel.
    Standardized { mean: [f32; 3], deviation: [f32; 3] },
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Resize {
    #[default]
    Stretch,
    /// Keeps the proportions, and cuts off what sticks out on both sides.
    Crop,
}

#[derive(Clone, Copy, PartialEq, Eq, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Layout {
    ChannelsLast,
    ChannelsFirst,
}

#[derive(Clone, Copy, Default, PartialEq, Debug, Serialize, Deserialize)]
#[serde(default)]
pub struct ImageOptions {
    pub normalization: Normalization,
    /// Height and width; else the input's, else the picture's own.
    pub size: Option<(usize, usize)>,
    pub resize: Resize,
    /// Found from the input's shape unless given.
    pub layout: Option<Layout>,
    pub bgr: bool,
}

/// Whether `bytes` begin as a PNG or a JPEG does.
pub fn is_image(bytes: &[u8]) -> bool {
    matches!(image::guess_format(bytes), Ok(ImageFormat::Png | ImageFormat::Jpeg))
}

/// Decodes a PNG or a JPEG within a memory limit, and turns a photograph upright.
pub fn decode_image(bytes: &[u8]) -> Result<DynamicImage> {
    let (mut picture, orientation) = if image::guess_format(bytes)? == ImageFormat::Jpeg {
        (decode_jpeg(bytes)?, jpeg::orientation(bytes).and_then(Orientation::from_exif))
    } else {
        let mut decoder = PngDecoder::new(Cursor::new(bytes))?;
        alloc::check(decoder.total_bytes().try_into()?, 1).context("the picture is too large")?;
        let orientation = decoder.orientation()?;
        (DynamicImage::from_decoder(decoder)?, Some(orientation))
    };
    picture.apply_orientation(orientation.unwrap_or(Orientation::NoTransforms));
    Ok(picture)
}

/// With the choices that Pillow makes, so that the pixels are the same.
fn decode_jpeg(bytes: &[u8]) -> Result<DynamicImage> {
    let options =
        jpeg::Options { channels: 3, ratio: 1, accurate_transform: true, interpolates_colour: true, window: None };
    let pixels = jpeg::decode(bytes, &options)?;
    let [height, width, _] = pixels.dims()?;
    let picture = RgbImage::from_raw(width as u32, height as u32, pixels.elements()?.to_vec());
    Ok(picture.context("the picture is incomplete")?.into())
}

/// The input's idea of a picture.
struct Geometry {
    layout: Layout,
    height: Option<usize>,
    width: Option<usize>,
    channels: usize,
    /// The rank of the input: 2 for a bare grey picture, 4 with a batch.
    rank: usize,
    batch: usize,
}

impl Geometry {
    fn of(ty: &ValueType, layout: Option<Layout>) -> Result<Geometry> {
        let is_channels = |size: Option<usize>| matches!(size, Some(1 | 3 | 4));
        let dims = ty.shape.dims().unwrap_or(&[None; 4]);
        let (batch, [a, b, c]) = match *dims {
            [height, width] => (None, [height, width, Some(1)]),
            // Too wide for channels, the last axis is that of a grey picture in a batch.
            [batch @ (None | Some(1)), height, width @ Some(5..)] if layout.is_none() => {
                (batch, [height, width, Some(1)])
            }
            [a, b, c] => (None, [a, b, c]),
            [batch, a, b, c] => (batch, [a, b, c]),
            _ => bail!("{ty} is not the shape of a picture"),
        };
        let guess = if is_channels(a) && !is_channels(c) { Layout::ChannelsFirst } else { Layout::ChannelsLast };
        let layout = if dims.len() > 2 { layout.unwrap_or(guess) } else { guess };
        let (height, width, channels) = if layout == Layout::ChannelsLast { (a, b, c) } else { (b, c, a) };
        ensure!(channels.is_none() || is_channels(channels), "a picture has 1, 3 or 4 channels, and {ty} does not");
        Ok(Geometry {
            layout,
            height,
            width,
            channels: channels.unwrap_or(3),
            rank: dims.len(),
            batch: batch.unwrap_or(1),
        })
    }

    fn shape(&self, ty: &ValueType, height: usize, width: usize) -> Dims {
        let picture = match self.layout {
            Layout::ChannelsLast => [height, width, self.channels],
            Layout::ChannelsFirst => [self.channels, height, width],
        };
        match (self.rank, ty.shape.dims()) {
            (2, _) => Dims::from_slice(&[height, width]),
            (3, Some([.., Some(5..)])) if self.channels == 1 => Dims::from_slice(&[1, height, width]),
            (3, _) => Dims::from_slice(&picture),
            _ => [self.batch].into_iter().chain(picture).collect(),
        }
    }
}

/// Makes an input of `ty` from an encoded picture. Every item of a fixed batch gets the same one.
pub fn from_image(bytes: &[u8], ty: &ValueType, options: &ImageOptions) -> Result<Tensor> {
    let mut picture = decode_image(bytes)?;
    let geometry = Geometry::of(ty, options.layout)?;
    let Geometry { channels, layout, batch, .. } = geometry;
    let own_height = geometry.height.unwrap_or(picture.height() as usize);
    let own_width = geometry.width.unwrap_or(picture.width() as usize);
    let (height, width) = options.size.unwrap_or((own_height, own_width));
    ensure!(
        [height, width].iter().all(|side| (1..=LONGEST_SIDE).contains(side)),
        "a picture cannot be {height}×{width}"
    );
    let shape = geometry.shape(ty, height, width);
    let mut values: Vec<f32> = alloc::with_capacity(alloc::element_count(&shape)?)?;

    if channels == 1 {
        picture = grey(picture);
    }
    let white = if has_16_bits(&picture) { u16::MAX } else { u8::MAX.into() };
    let samples = samples(resized(picture, height as u32, width as u32, options.resize)?, channels);
    let dtype = ty.dtype.unwrap_or(DType::F32);
    let (scales, offsets) = coefficients(options.normalization, white.into(), dtype, ty);
    let swaps_colours = channels >= 3 && (options.bgr || options.normalization == Normalization::Caffe);
    for index in (0..batch).flat_map(|_| 0..samples.len()) {
        let (pixel, channel) = match layout {
            Layout::ChannelsLast => (index / channels, index % channels),
            Layout::ChannelsFirst => (index % (height * width), index / (height * width)),
        };
        let channel = if swaps_colours && channel < 3 { 2 - channel } else { channel };
        values.push((f64::from(samples[pixel * channels + channel]) * scales[channel] + offsets[channel]) as f32);
    }
    if dtype.is_integer() && (options.normalization == Normalization::Automatic || ty.quantization.is_none()) {
        let stored = values.into_iter().map(f32::round).collect();
        return fit(Tensor::new(&shape, stored)?, &ValueType { quantization: None, ..ty.clone() });
    }
    fit(Tensor::new(&shape, values)?, ty)
}

fn has_16_bits(picture: &DynamicImage) -> bool {
    picture.color().bytes_per_pixel() > picture.color().channel_count()
}

/// The brightness by ITU-R 601, as in Pillow, TensorFlow and OpenCV. The `image` crate has other weights.
fn grey(picture: DynamicImage) -> DynamicImage {
    if has_16_bits(&picture) {
        let colour = picture.into_rgb16();
        ImageBuffer::from_fn(colour.width(), colour.height(), |x, y| Luma([brightness(colour[(x, y)].0)])).into()
    } else {
        let colour = picture.into_rgb8();
        let pixel = |x, y| Luma([brightness(colour[(x, y)].0.map(u16::from)) as u8]);
        ImageBuffer::from_fn(colour.width(), colour.height(), pixel).into()
    }
}

/// The weights are 0.299, 0.587 and 0.114 in 16 bits, which is how Pillow rounds.
fn brightness(colour: [u16; 3]) -> u16 {
    let [red, green, blue] = colour.map(u32::from);
    ((19_595 * red + 38_470 * green + 7_471 * blue + (1 << 15)) >> 16) as u16
}

/// The file's own numbers, with `channels` for each pixel.
fn samples(picture: DynamicImage, channels: usize) -> Vec<u16> {
    if has_16_bits(&picture) {
        return match channels {
            1 => picture.into_luma16().into_raw(),
            3 => picture.into_rgb16().into_raw(),
            _ => picture.into_rgba16().into_raw(),
        };
    }
    let bytes = match channels {
        1 => picture.into_luma8().into_raw(),
        3 => picture.into_rgb8().into_raw(),
        _ => picture.into_rgba8().into_raw(),
    };
    bytes.into_iter().map(u16::from).collect()
}

fn resized(mut picture: DynamicImage, height: u32, width: u32, resize: Resize) -> Result<DynamicImage> {
    let old_width = picture.width();
    let old_height = picture.height();
    if old_width == width && old_height == height {
        return Ok(picture);
    }
    if resize == Resize::Crop {
        let scale = (f64::from(old_width) / f64::from(width)).min(f64::from(old_height) / f64::from(height));
        let kept_width = ((f64::from(width) * scale).round() as u32).clamp(1, old_width.max(1));
        let kept_height = ((f64::from(height) * scale).round() as u32).clamp(1, old_height.max(1));
        picture =
            picture.crop_imm((old_width - kept_width) / 2, (old_height - kept_height) / 2, kept_width, kept_height);
    }
    // The columns are resized first, into four floats a pixel.
    alloc::check(picture.width() as usize * height as usize, size_of::<[f32; 4]>())
        .context("the picture is too wide")?;
    Ok(picture.resize_exact(width, height, FilterType::Triangle))
}

/// What multiplies red, green, blue and alpha, and what is then added. `white` is the file's greatest number.
fn coefficients(normalization: Normalization, white: f64, dtype: DType, ty: &ValueType) -> ([f64; 4], [f64; 4]) {
    const IMAGENET_MEANS: [f64; 4] = [0.485, 0.456, 0.406, 0.0];
    const IMAGENET_DEVIATIONS: [f64; 4] = [0.229, 0.224, 0.225, 1.0];
    let (low, high) = match (normalization, dtype.integer_range()) {
        (Normalization::ImageNet, _) => {
            let offsets = std::array::from_fn(|channel| -IMAGENET_MEANS[channel] / IMAGENET_DEVIATIONS[channel]);
            return (IMAGENET_DEVIATIONS.map(|deviation| 1.0 / (white * deviation)), offsets);
        }
        (Normalization::Caffe, _) => return ([255.0 / white; 4], [-123.68, -116.779, -103.939, 0.0]),
        (Normalization::Standardized { mean, deviation }, _) => {
            let mut scales = [1.0 / white; 4];
            let mut offsets = [0.0; 4];
            for channel in 0..3 {
                scales[channel] = 255.0 / (white * f64::from(deviation[channel]));
                offsets[channel] = -f64::from(mean[channel]) / f64::from(deviation[channel]);
            }
            return (scales, offsets);
        }
        (Normalization::Range(low, high), _) => (low.into(), high.into()),
        (Normalization::Automatic, None) => (0.0, 1.0),
        (Normalization::Automatic, Some((least, greatest))) if dtype.bits() <= 8 || ty.quantization.is_some() => {
            (least as f64, greatest as f64)
        }
        (Normalization::Automatic, Some(_)) => (0.0, white),
    };
    ([(high - low) / white; 4], [low; 4])
}
