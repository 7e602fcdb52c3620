//! JPEG files. The format leaves rounding and the interpolation of colour to the decoder, so libjpeg's choices are
//! parameters here.

use anyhow::{Context, Result, ensure};
use libjpeg_turbo_rs::{DecodeLimits, Decoder, PixelFormat, ScalingFactor};

use crate::array;
use tensorscope_core::tensor::{Tensor, alloc};

/// What the decoder may hold for each sample of the whole picture: a coefficient, a plane, its upsampling and the result.
const WORKING_BYTES: usize = 5;

pub struct Options {
    /// 1 for brightness alone, 3 for colour, or 0 for what the file has.
    pub channels: usize,
    /// Both sides are divided by this, rounding up.
    pub ratio: usize,
    pub accurate_transform: bool,
    /// Otherwise subsampled colour is repeated.
    pub interpolates_colour: bool,
    /// Top, left, height and width, in the picture after shrinking.
    pub window: Option<[usize; 4]>,
}

/// The height, width and number of components.
pub fn shape(file: &[u8]) -> Result<[usize; 3]> {
    let decoder = Decoder::new_header_only(file, DecodeLimits::default()).context("the JPEG header cannot be read")?;
    let frame = decoder.header();
    Ok([frame.height.into(), frame.width.into(), frame.components.len()])
}

/// How a photograph must be turned to stand upright, as Exif numbers it.
pub fn orientation(file: &[u8]) -> Option<u8> {
    Decoder::new(file).ok()?.exif_orientation()
}

/// The pixels as `[height, width, channels]` of `u8`.
pub fn decode(file: &[u8], options: &Options) -> Result<Tensor> {
    ensure!(matches!(options.channels, 0 | 1 | 3), "a JPEG file cannot give {} channels", options.channels);
    ensure!(matches!(options.ratio, 1 | 2 | 4 | 8), "the ratio is {}, and not 1, 2, 4 or 8", options.ratio);
    read_pixels(file, options).context("the JPEG file cannot be decoded")
}

fn read_pixels(file: &[u8], options: &Options) -> Result<Tensor> {
    let mut decoder = Decoder::new(file)?;
    let frame = decoder.header();
    let stored = frame.components.len();
    ensure!(matches!(stored, 1 | 3 | 4), "it has {stored} components, and only grey, colour and CMYK are supported");
    let is_cmyk = stored == 4;
    ensure!(!(is_cmyk && options.channels == 1), "CMYK cannot be decoded as grey");
    ensure!(frame.precision == 8 && !frame.is_lossless, "only lossy files of 8 bits a sample are supported");
    alloc::check(alloc::element_count(&[frame.height.into(), frame.width.into(), stored.max(3)])?, WORKING_BYTES)?;
    let is_subsampled = frame.components.iter().any(|component| component.horizontal_sampling > 1);

    let channels = if options.channels == 0 { stored.min(3) } else { options.channels };
    decoder.set_output_format(match channels {
        1 => PixelFormat::Grayscale,
        _ if is_cmyk => PixelFormat::Cmyk,
        _ => PixelFormat::Rgb,
    });
    decoder.set_scale(ScalingFactor::try_new(1, options.ratio.try_into()?)?);
    decoder.set_fast_dct(!options.accurate_transform);
    decoder.set_fast_upsample(!options.interpolates_colour);
    decoder.set_block_smoothing(true);
    let whole = [0, 0, decoder.output_height(), decoder.output_width()];
    let [top, left, height, width] = options.window.unwrap_or(whole);
    if [top, left, height, width] != whole {
        decoder.set_crop_region(left, top, width, height);
    }
    let picture = decoder.decode_image()?;
    // A decoded window starts at the edge of a block. Where it then holds two samples of colour in a row, libjpeg
    // interpolates between them and this decoder does not.
    let is_narrow = matches!(picture.width, 3 | 4) && picture.width < whole[3];
    ensure!(
        !(is_narrow && is_subsampled && channels == 3 && options.interpolates_colour),
        "interpolating colour in a window only {width} wide is not supported"
    );
    let skipped = picture.width.checked_sub(width).context("the window is not inside it")?;
    let samples = if is_cmyk { cmyk_to_rgb(&picture.data, file) } else { picture.data };
    let pixels = Tensor::new(&[picture.height, picture.width, channels], samples)?;
    array::slice(&pixels, &[0, skipped, 0], &[height, width, channels])
}

/// Without a colour profile, as in TensorFlow. A file with Adobe's marker stores how much ink is absent.
fn cmyk_to_rgb(samples: &[u8], file: &[u8]) -> Vec<u8> {
    let is_inverted = memchr::memmem::find(file, b"\xff\xee\x00\x0eAdobe").is_some();
    let mut rgb = Vec::with_capacity(samples.len() / 4 * 3);
    for inks in samples.as_chunks::<4>().0 {
        let [red, green, blue, white] = inks.map(|ink| u16::from(if is_inverted { ink } else { 255 - ink }));
        rgb.extend([red, green, blue].map(|light| (light * white / 255) as u8));
    }
    rgb
}
