//! Telling picture files apart, and PNG and BMP as `[height, width, channels]`, with the channels that they store.

use std::fmt;
use std::io::Cursor;

use anyhow::{Context, Result, bail, ensure};
use image::ImageDecoder;
use image::codecs::png::PngDecoder;

use crate::array::View;
use tensorscope_core::tensor::{DType, Tensor, alloc};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Format {
    Png,
    Jpeg,
    Bmp,
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Format::Png => "PNG",
            Format::Jpeg => "JPEG",
            Format::Bmp => "BMP",
        })
    }
}

impl Format {
    pub fn of(file: &[u8]) -> Result<Format> {
        match file {
            [0x89, b'P', b'N', b'G', ..] => Ok(Format::Png),
            [0xff, 0xd8, 0xff, ..] => Ok(Format::Jpeg),
            [b'B', b'M', ..] => Ok(Format::Bmp),
            _ => bail!("only PNG, JPEG and BMP files can be decoded; feed this node's output instead"),
        }
    }
}

pub fn decode_png(file: &[u8]) -> Result<Tensor> {
    let decoder = PngDecoder::new(Cursor::new(file))?;
    let (width, height) = decoder.dimensions();
    let colour = decoder.color_type();
    let shape = [height as usize, width as usize, colour.channel_count().into()];
    let dtype = if colour.bytes_per_pixel() == colour.channel_count() { DType::U8 } else { DType::U16 };
    let mut bytes = alloc::filled(&[alloc::element_count(&shape)?, dtype.size()], 0u8)?;
    decoder.read_image(&mut bytes)?;
    Tensor::from_bytes(dtype, &shape, bytes.into())
}

/// Rows are padded to four bytes, and run upwards unless the height is negative. As in TensorFlow, one byte a pixel
/// is grey, whatever the palette says.
pub fn decode_bmp(file: &[u8]) -> Result<Tensor> {
    let header: &[u8; 34] = file.first_chunk().context("it is cut short")?;
    let field = |at: usize| i32::from_le_bytes([header[at], header[at + 1], header[at + 2], header[at + 3]]);
    let start = field(10);
    let width = field(18);
    let height = field(22);
    let bits = header[28];
    let compression = field(30);
    ensure!(matches!(bits, 8 | 24 | 32), "{bits} bits a pixel are not supported");
    // 3 only says where the channels of a 32-bit pixel lie.
    ensure!(matches!(compression, 0 | 3), "compression is not supported");
    ensure!(start >= 0 && width > 0 && height != 0, "its header is damaged");
    let shape = [height.unsigned_abs() as usize, width as usize, usize::from(bits / 8)];
    let row_bytes = (shape[1] * shape[2]).next_multiple_of(4);
    let stored = file.get(start as usize..).and_then(|rows| rows.get(..shape[0].checked_mul(row_bytes)?));
    let mut stored = stored.context("it is cut short")?.to_vec();
    if shape[2] >= 3 {
        // Blue comes first.
        let pixels = stored.chunks_exact_mut(row_bytes).flat_map(|row| row.chunks_exact_mut(shape[2]));
        for pixel in pixels {
            pixel.swap(0, 2);
        }
    }
    let mut view = View::of(&[shape[0], row_bytes]);
    view.narrow(1, 0, shape[1] * shape[2], 1);
    if height > 0 {
        view.narrow(0, shape[0] - 1, shape[0], -1);
    }
    view.read_as(&Tensor::vector(stored), &shape)
}
