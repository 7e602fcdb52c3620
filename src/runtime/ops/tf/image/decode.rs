//! Decoding PNG files. JPEG is left out: decoders round differently, so the pixels would not be TensorFlow's.

use std::io::Cursor;

use anyhow::{Context, Result, bail, ensure};
use image::codecs::png::PngDecoder;
use image::{DynamicImage, ImageDecoder};

use crate::runtime::ops::tf::array::operands::result_dtype;
use crate::runtime::{Call, OpTable, Outputs, one};
use crate::tensor::{DType, Tensor, alloc};

pub const OPS: OpTable = &[("DecodePng", decode), ("DecodeImage", decode)];

fn decode(call: &mut Call) -> Result<Outputs> {
    let [file] = call.input(0)?.strings()? else { bail!("expected one string") };
    ensure!(file.starts_with(b"\x89PNG"), "only PNG files can be decoded; feed this node's output instead");
    let decoder = PngDecoder::new(Cursor::new(file)).context("the PNG file is damaged")?;
    let ((width, height), colour) = (decoder.dimensions(), decoder.color_type());
    let channels = match call.attr_or("channels", 0usize)? {
        0 => colour.channel_count().into(),
        1 if colour.has_color() => bail!("turning a colour PNG file grey is not supported"),
        channels @ (1 | 3 | 4) => channels,
        other => bail!("an image cannot have {other} channels"),
    };
    let shape = [height as usize, width as usize, channels];
    alloc::check(alloc::element_count(&shape[..2])?, size_of::<[u16; 4]>())?;
    let pixels = DynamicImage::from_decoder(decoder).context("the PNG file is damaged")?.into_rgba16();
    let kept: &[usize] = if channels == 2 { &[0, 3] } else { &[0, 1, 2, 3][..channels] };
    let samples = pixels.pixels().flat_map(|pixel| kept.iter().map(|&channel| pixel[channel]));
    one(match result_dtype(call, 0, "dtype", DType::U8)? {
        DType::U8 => Tensor::new(&shape, samples.map(|sample| (sample >> 8) as u8).collect())?,
        DType::U16 => Tensor::new(&shape, samples.collect())?,
        DType::F32 => Tensor::new(&shape, samples.map(|sample| f32::from(sample) / f32::from(u16::MAX)).collect())?,
        other => bail!("an image cannot be decoded to {other}"),
    })
}
