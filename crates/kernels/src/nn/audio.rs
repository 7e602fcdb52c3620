//! The features that speech models begin with: spectrograms and mel-frequency cepstral coefficients.

use std::f64::consts::{PI, TAU};

use anyhow::{Result, ensure};

use super::matmul;
use crate::array::View;
use crate::linalg;
use crate::math::{self, Binary, Unary};
use tensorscope_core::tensor::{Complex64, DType, Tensor, alloc};

/// `[samples, channels]` to `[channels, frames, frequencies]`, under a Hann window padded to a power of two.
pub fn spectrogram(input: &Tensor, window: usize, stride: usize, squared: bool) -> Result<Tensor> {
    let [samples, channels] = input.dims()?;
    ensure!(
        (2..=1 << 30).contains(&window) && stride > 0,
        "the window {window} or the stride {stride} is out of range"
    );
    let frames = samples.checked_sub(window).map_or(0, |rest| rest / stride + 1);
    let length = window.next_power_of_two();
    if frames == 0 || channels == 0 {
        return Tensor::zeros(DType::F32, &[channels, frames, length / 2 + 1]);
    }
    let axes = [(channels, 1), (frames, stride.min(samples) * channels), (window, channels)];
    let view = View { offset: 0, axes: axes.into_iter().map(|(size, step)| (size, step as isize)).collect() };
    let hann =
        Tensor::vector((0..window).map(|index| 0.5 - 0.5 * (TAU * index as f64 / window as f64).cos()).collect());
    let spectra = linalg::rfft(&math::binary(Binary::Mul, &view.read(&input.cast(DType::F64)?)?, &hann)?, &[length])?;
    let magnitude = |value: &Complex64| if squared { value.norm_sqr() } else { value.norm() } as f32;
    Tensor::new(spectra.shape(), alloc::collect(spectra.values()?.iter().map(magnitude))?)
}

/// Triangular filters, evenly spaced in mels between two frequencies in hertz.
#[derive(Clone, Copy, Debug)]
pub struct MelBank {
    pub lowest: f64,
    pub highest: f64,
    pub channels: usize,
    pub coefficients: usize,
}

impl MelBank {
    /// `[frequencies, channels]`
    fn weights(&self, frequencies: usize, sample_rate: f64) -> Result<Tensor> {
        let mel = |hertz: f64| 1127.0 * (hertz / 700.0).ln_1p();
        let spacing = (mel(self.highest) - mel(self.lowest)) / (self.channels as f64 + 1.0);
        let bin_width = 0.5 * sample_rate / (frequencies - 1) as f64;
        let first = (1.5 + self.lowest / bin_width) as usize;
        let last = (self.highest / bin_width) as usize;
        ensure!(last < frequencies, "the limit {} Hz lies above half the sample rate {sample_rate}", self.highest);
        let mut weights = alloc::filled(&[frequencies, self.channels], 0.0)?;
        for bin in first..=last {
            let position = (mel(bin as f64 * bin_width) - mel(self.lowest)) / spacing - 1.0;
            for (channel, weight) in weights[bin * self.channels..][..self.channels].iter_mut().enumerate() {
                *weight = (1.0 - (position - channel as f64).abs()).max(0.0);
            }
        }
        Tensor::new(&[frequencies, self.channels], weights)
    }

    /// The discrete cosine transform, as `[channels, coefficients]`.
    fn cosines(&self) -> Result<Tensor> {
        let shape = [self.channels, self.coefficients];
        let channels = self.channels as f64;
        let cosine = |index: usize| {
            let channel = (index / self.coefficients) as f64;
            let coefficient = (index % self.coefficients) as f64;
            (2.0 / channels).sqrt() * (PI / channels * coefficient * (channel + 0.5)).cos()
        };
        Tensor::new(&shape, alloc::collect((0..alloc::element_count(&shape)?).map(cosine))?)
    }
}

/// From a squared spectrogram, `[channels, frames, frequencies]`, to `[channels, frames, coefficients]`.
pub fn mfcc(spectrogram: &Tensor, sample_rate: f64, bank: &MelBank) -> Result<Tensor> {
    const LEAST_ENERGY: f64 = 1e-12;
    let [_, _, frequencies] = spectrogram.dims()?;
    ensure!(
        frequencies >= 2 && sample_rate > 0.0,
        "{frequencies} frequencies at the sample rate {sample_rate} are too few"
    );
    ensure!(
        0.0 <= bank.lowest && bank.lowest < bank.highest,
        "the limits {} and {} Hz are out of order",
        bank.lowest,
        bank.highest
    );
    ensure!(
        (1..=bank.channels).contains(&bank.coefficients),
        "{} channels cannot give {} coefficients",
        bank.channels,
        bank.coefficients
    );
    let magnitudes = math::unary(Unary::Sqrt, &spectrogram.cast(DType::F64)?)?;
    let energies = matmul(&magnitudes, &bank.weights(frequencies, sample_rate)?, false, false)?;
    let logarithms = math::unary(Unary::Log, &math::binary(Binary::Max, &energies, &Tensor::scalar(LEAST_ENERGY))?)?;
    matmul(&logarithms, &bank.cosines()?, false, false)?.cast(DType::F32)
}
