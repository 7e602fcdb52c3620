//! Strings as carriers of other data: raw numbers, base64 and compressed bytes.

use std::io::Read;

use anyhow::{Context, Result, bail, ensure};
use base64::Engine;
use base64::prelude::{BASE64_URL_SAFE, BASE64_URL_SAFE_NO_PAD};

use super::{map, quoted};
use tensorscope_core::job::Job;
use tensorscope_core::tensor::{DType, Tensor, alloc};

#[derive(Clone, Copy)]
pub enum Compression {
    Zlib,
    Gzip,
}

/// Reads each string, all of one length, as a row of numbers.
pub fn decode_raw(input: &Tensor, dtype: DType, little_endian: bool) -> Result<Tensor> {
    let strings = input.strings()?;
    let length = strings.first().map_or(0, |text| text.len());
    if let Some(other) = strings.iter().find(|text| text.len() != length) {
        bail!("the strings must have one length, but they have {length} and {} bytes", other.len());
    }
    decode_padded_raw(input, length, dtype, little_endian)
}

/// As `decode_raw`, with each string first cut or padded with zeros to `length` bytes.
pub fn decode_padded_raw(input: &Tensor, length: usize, dtype: DType, little_endian: bool) -> Result<Tensor> {
    ensure!(dtype.is_plain(), "bytes cannot be read as {dtype}");
    ensure!(length.is_multiple_of(dtype.size()), "{length} bytes are not a whole number of {dtype} elements");
    let mut bytes = alloc::filled(&[input.len(), length], 0u8)?;
    for (row, text) in bytes.chunks_mut(length.max(1)).zip(input.strings()?) {
        let shared = row.len().min(text.len());
        row[..shared].copy_from_slice(&text[..shared]);
    }
    if !little_endian {
        // The two parts of a complex number keep their order.
        let part_size = if dtype.is_complex() { dtype.size() / 2 } else { dtype.size() };
        for part in bytes.chunks_mut(part_size) {
            part.reverse();
        }
    }
    Tensor::from_bytes(dtype, &[input.shape(), &[length / dtype.size()]].concat(), bytes.into())
}

/// With the alphabet for URLs, in which `-` and `_` stand for `+` and `/`.
pub fn encode_base64(input: &Tensor, pad: bool) -> Result<Tensor> {
    let encoder = if pad { BASE64_URL_SAFE } else { BASE64_URL_SAFE_NO_PAD };
    map(input, &mut |text| Ok(encoder.encode(text).into()))
}

/// The padding may be left out, but not a part of it. Bits beyond the last byte are ignored.
pub fn decode_base64(input: &Tensor) -> Result<Tensor> {
    use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
    let lenient = GeneralPurposeConfig::new().with_decode_allow_trailing_bits(true);
    let decoder = |padding| GeneralPurpose::new(&base64::alphabet::URL_SAFE, lenient.with_decode_padding_mode(padding));
    let padded = decoder(DecodePaddingMode::RequireCanonical);
    let bare = decoder(DecodePaddingMode::RequireNone);
    map(input, &mut |text| {
        let decoded = if text.ends_with(b"=") { padded.decode(text) } else { bare.decode(text) };
        Ok(decoded.with_context(|| format!("{} is not base64 with the URL alphabet", quoted(text)))?.into())
    })
}

pub fn decompress(input: &Tensor, compression: Compression) -> Result<Tensor> {
    const CHUNK: u64 = 1 << 20;
    map(input, &mut |packed| {
        let mut stream: Box<dyn Read> = match compression {
            Compression::Zlib => Box::new(flate2::bufread::ZlibDecoder::new(&packed[..])),
            Compression::Gzip => Box::new(flate2::bufread::MultiGzDecoder::new(&packed[..])),
        };
        let mut content = Vec::new();
        while stream.by_ref().take(CHUNK).read_to_end(&mut content).context("the bytes cannot be decompressed")? > 0 {
            alloc::check(content.len(), 1)?;
            Job::current().check()?;
        }
        Ok(content.into())
    })
}
