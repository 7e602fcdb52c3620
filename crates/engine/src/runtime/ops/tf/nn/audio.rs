//! WAV files and speech features.

use anyhow::{Context, Result, bail, ensure};
use smallvec::smallvec;

use crate::runtime::ops::tf::operands::{optional_count, scalar_string};
use crate::runtime::ops::tf::shapes::positive;
use crate::runtime::shape::{Inferred, Site, ranked};
use crate::runtime::{Call, Op, OpTable, Outputs, one};
use tensorscope_core::tensor::Shape;
use tensorscope_core::tensor::{Tensor, alloc};
use tensorscope_kernels::nn::audio::{self, MelBank};

pub const OPS: OpTable = &[
    Op::new("AudioSpectrogram", spectrogram).shape(audio_spectrogram_shape),
    Op::new("Mfcc", mfcc).shape(mfcc_shape),
    Op::new("DecodeWav", decode_wav).shape(decode_wav_shape),
];

fn spectrogram(call: &mut Call) -> Result<Outputs> {
    let window = call.attr("window_size")?;
    let stride = call.attr("stride")?;
    one(audio::spectrogram(call.input(0)?, window, stride, call.attr_or("magnitude_squared", false)?)?)
}

fn mfcc(call: &mut Call) -> Result<Outputs> {
    let bank = MelBank {
        lowest: call.attr_or("lower_frequency_limit", 20.0)?,
        highest: call.attr_or("upper_frequency_limit", 4000.0)?,
        channels: call.attr_or("filterbank_channel_count", 40)?,
        coefficients: call.attr_or("dct_coefficient_count", 13)?,
    };
    one(audio::mfcc(call.input(0)?, call.input(1)?.item()?, &bank)?)
}

/// The contents of the first chunk with this tag.
fn chunk<'a>(mut chunks: &'a [u8], tag: &str) -> Result<&'a [u8]> {
    while let Some((&[a, b, c, d, size @ ..], rest)) = chunks.split_first_chunk::<8>() {
        let size = u32::from_le_bytes(size) as usize;
        if [a, b, c, d] == tag.as_bytes() {
            return rest.get(..size).with_context(|| format!("the WAV file's {tag:?} chunk is cut short"));
        }
        chunks = rest.get(size.saturating_add(size % 2)..).unwrap_or_default();
    }
    bail!("the WAV file has no {tag:?} chunk")
}

/// Missing samples are silence, and missing channels repeat the last.
fn decode_wav(call: &mut Call) -> Result<Outputs> {
    let file = scalar_string(call.input(0)?)?;
    ensure!(file.starts_with(b"RIFF") && file.get(8..12) == Some(b"WAVE"), "the input is not a WAV file");
    let header: &[u8; 16] = chunk(&file[12..], "fmt ")?.first_chunk().context("the WAV file's format is cut short")?;
    let field = |offset: usize| u16::from_le_bytes([header[offset], header[offset + 1]]);
    let encoding = field(0);
    let stored_channels = usize::from(field(2));
    let bits = field(14);
    ensure!(encoding == 1 && bits == 16, "only 16-bit PCM can be decoded, not encoding {encoding} of {bits} bits");
    ensure!(stored_channels > 0, "the WAV file has no channels");
    let stored = chunk(&file[12..], "data")?.as_chunks::<2>().0;
    let stored_samples = stored.len() / stored_channels;
    let shape = [
        optional_count(call, "desired_samples")?.unwrap_or(stored_samples),
        optional_count(call, "desired_channels")?.unwrap_or(stored_channels),
    ];
    let mut audio = alloc::filled(&shape, 0f32)?;
    for (frame, stored) in audio.chunks_mut(shape[1].max(1)).zip(stored.chunks_exact(stored_channels)) {
        for (channel, sample) in frame.iter_mut().enumerate() {
            *sample = f32::from(i16::from_le_bytes(stored[channel.min(stored_channels - 1)])) / 32768.0;
        }
    }
    let sample_rate = i32::from(field(4)) | (i32::from(field(6)) << 16);
    Ok(smallvec![Tensor::new(&shape, audio)?, Tensor::scalar(sample_rate)])
}

fn audio_spectrogram_shape(site: &Site) -> Inferred {
    let sound = site.dims_of_rank(0, 2)?;
    let window = site.attr::<usize>("window_size")?;
    let stride = positive(site, "stride")?;
    let count = |(length, stride): (usize, usize)| length.checked_sub(window).map_or(0, |room| room / stride + 1);
    ranked([sound[1], sound[0].zip(stride).map(count), window.checked_next_power_of_two().map(|fft| fft / 2 + 1)])
}

fn mfcc_shape(site: &Site) -> Inferred {
    let dims = site.dims_of_rank(0, 3)?;
    ranked([dims[0], dims[1], Some(site.attr_or("dct_coefficient_count", 13)?)])
}

fn decode_wav_shape(site: &Site) -> Inferred {
    let sound = Shape::ranked([positive(site, "desired_samples")?, positive(site, "desired_channels")?]);
    Ok(smallvec![sound, Shape::fixed(&[])])
}
