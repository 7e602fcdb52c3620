//! Pictures as feeds: decoded, resized, normalized and laid out as the input wants them.

use std::io::Cursor;

use anyhow::{Context, Result, bail, ensure};
use image::imageops::FilterType;
use image::{DynamicImage, ImageDecoder, ImageFormat, ImageReader, Limits};

use super::fit;
use tensorscope_core::tensor::{DType, Dims, Tensor, ValueType, alloc};

const LONGEST_SIDE: usize = 1 << 14;

/// What a pixel's 0 to 255 becomes.
#[derive(Clone, Copy, Default, PartialEq, Debug)]
pub enum Normalization {
    /// 0 to 1 for floats, the whole stored range for 8-bit and quantized integers, and 0 to 255 for other integers.
    #[default]
    Automatic,
    /// Black becomes the first real value, and white the second.
    Range(f32, f32),
    /// 0 to 1, less ImageNet's mean and over its deviation, channel by channel.
    ImageNet,
    /// 0 to 255, less ImageNet's mean, in the order blue, green, red.
    Caffe,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Debug)]
pub enum Resize {
    #[default]
    Stretch,
    /// Keeps the proportions, and cuts off what sticks out on both sides.
    Crop,
}

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Layout {
    ChannelsLast,
    ChannelsFirst,
}

#[derive(Clone, Copy, Default, PartialEq, Debug)]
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
    let mut decoder = ImageReader::new(Cursor::new(bytes)).with_guessed_format()?.into_decoder()?;
    Limits::default().reserve(decoder.total_bytes()).context("the picture is too large")?;
    let orientation = decoder.orientation()?;
    let mut picture = DynamicImage::from_decoder(decoder)?;
    picture.apply_orientation(orientation);
    Ok(picture)
}

/// The input's idea of a picture.
struct Frame {
    layout: Layout,
    height: Option<usize>,
    width: Option<usize>,
    channels: usize,
    /// The rank of the input: 2 for a bare grey picture, 4 with a batch.
    rank: usize,
    batch: usize,
}

impl Frame {
    fn of(ty: &ValueType, layout: Option<Layout>) -> Result<Frame> {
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
        let layout = layout.filter(|_| dims.len() > 2).unwrap_or(guess);
        let (height, width, channels) = if layout == Layout::ChannelsLast { (a, b, c) } else { (b, c, a) };
        ensure!(channels.is_none() || is_channels(channels), "a picture has 1, 3 or 4 channels, and {ty} does not");
        Ok(Frame {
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
    let (picture, frame) = (decode_image(bytes)?, Frame::of(ty, options.layout)?);
    let own_size = (frame.height.unwrap_or(picture.height() as usize), frame.width.unwrap_or(picture.width() as usize));
    let (height, width) = options.size.unwrap_or(own_size);
    ensure!(
        [height, width].iter().all(|side| (1..=LONGEST_SIDE).contains(side)),
        "a picture cannot be {height}×{width}"
    );
    let shape = frame.shape(ty, height, width);
    let mut values: Vec<f32> = alloc::with_capacity(alloc::element_count(&shape)?)?;

    let picture = resized(picture, height as u32, width as u32, options.resize);
    let pixels = match frame.channels {
        1 => picture.into_luma8().into_raw(),
        3 => picture.into_rgb8().into_raw(),
        _ => picture.into_rgba8().into_raw(),
    };
    let dtype = ty.dtype.unwrap_or(DType::F32);
    let (scales, offsets) = coefficients(options.normalization, dtype, ty);
    let swaps_colours = frame.channels >= 3 && (options.bgr || options.normalization == Normalization::Caffe);
    for index in (0..frame.batch).flat_map(|_| 0..pixels.len()) {
        let (pixel, channel) = match frame.layout {
            Layout::ChannelsLast => (index / frame.channels, index % frame.channels),
            Layout::ChannelsFirst => (index % (height * width), index / (height * width)),
        };
        let channel = if swaps_colours && channel < 3 { 2 - channel } else { channel };
        values.push((f64::from(pixels[pixel * frame.channels + channel]) * scales[channel] + offsets[channel]) as f32);
    }
    if dtype.is_integer() && (options.normalization == Normalization::Automatic || ty.quantization.is_none()) {
        values.iter_mut().for_each(|value| *value = value.round());
        return fit(Tensor::new(&shape, values)?, &ValueType { quantization: None, ..ty.clone() });
    }
    fit(Tensor::new(&shape, values)?, ty)
}

fn resized(picture: DynamicImage, height: u32, width: u32, resize: Resize) -> DynamicImage {
    let (old_width, old_height) = (picture.width(), picture.height());
    if (old_width, old_height) == (width, height) {
        return picture;
    }
    let scale = (f64::from(old_width) / f64::from(width)).min(f64::from(old_height) / f64::from(height));
    let kept = |new: u32, old: u32| match resize {
        Resize::Stretch => old,
        Resize::Crop => ((f64::from(new) * scale).round() as u32).max(1).min(old),
    };
    let (kept_width, kept_height) = (kept(width, old_width), kept(height, old_height));
    let middle =
        picture.crop_imm((old_width - kept_width) / 2, (old_height - kept_height) / 2, kept_width, kept_height);
    middle.resize_exact(width, height, FilterType::Triangle)
}

/// What multiplies red, green, blue and alpha, and what is then added.
fn coefficients(normalization: Normalization, dtype: DType, ty: &ValueType) -> ([f64; 4], [f64; 4]) {
    let (low, high) = match (normalization, dtype.integer_range()) {
        (Normalization::ImageNet, _) => {
            let (means, deviations) = ([0.485, 0.456, 0.406, 0.0], [0.229, 0.224, 0.225, 1.0]);
            let offsets = std::array::from_fn(|channel| -means[channel] / deviations[channel]);
            return (deviations.map(|deviation: f64| 1.0 / (255.0 * deviation)), offsets);
        }
        (Normalization::Caffe, _) => return ([1.0; 4], [-123.68, -116.779, -103.939, 0.0]),
        (Normalization::Range(low, high), _) => (low.into(), high.into()),
        (Normalization::Automatic, None) => (0.0, 1.0),
        (Normalization::Automatic, Some((least, greatest))) if dtype.bits() <= 8 || ty.quantization.is_some() => {
            (least as f64, greatest as f64)
        }
        (Normalization::Automatic, Some(_)) => (0.0, 255.0),
    };
    ([(high - low) / 255.0; 4], [low; 4])
}
