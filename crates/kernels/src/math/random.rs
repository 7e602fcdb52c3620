//! The Philox generator, and the distributions that TensorFlow draws from it, number for number.

use anyhow::{Result, ensure};

use crate::array::{Writer, build};
use tensorscope_core::tensor::{DType, Tensor, alloc};

/// The 32-bit words set aside for each result, so that rejecting some does not shift the later results.
pub const WORDS_RESERVED: u128 = 256;

/// Philox 4×32 with ten rounds.
#[derive(Clone, Copy, PartialEq, Debug)]
pub struct Philox {
    pub key: u64,
    pub counter: u128,
}

impl Philox {
    /// The four words at the counter.
    pub fn block(self) -> [u32; 4] {
        let mut key = [self.key as u32, (self.key >> 32) as u32];
        let mut words = [0, 32, 64, 96].map(|shift| (self.counter >> shift) as u32);
        for _ in 0..10 {
            let low = 0xD251_1F53 * u64::from(words[0]);
            let high = 0xCD9E_8D57 * u64::from(words[2]);
            words = [
                (high >> 32) as u32 ^ words[1] ^ key[0],
                high as u32,
                (low >> 32) as u32 ^ words[3] ^ key[1],
                low as u32,
            ];
            key = [key[0].wrapping_add(0x9E37_79B9), key[1].wrapping_add(0xBB67_AE85)];
        }
        words
    }

    pub fn skipped(self, blocks: u128) -> Philox {
        Philox { counter: self.counter.wrapping_add(blocks), ..self }
    }

    /// The generator of a stateless operator, whose two seeds are scrambled first.
    pub fn scrambled(seeds: [u64; 2]) -> Philox {
        let words = Philox { key: 0x0246_1e29_3ec8_f720, counter: join(seeds) }.block();
        Philox { key: wide(words[0], words[1]), counter: u128::from(wide(words[2], words[3])) << 64 }
    }

    fn words(self) -> Words {
        Words { generator: self, block: [0; 4], used: 4 }
    }
}

/// A counter from its low and high halves.
pub fn join([low, high]: [u64; 2]) -> u128 {
    u128::from(high) << 64 | u128::from(low)
}

fn wide(low: u32, high: u32) -> u64 {
    u64::from(high) << 32 | u64::from(low)
}

struct Words {
    generator: Philox,
    block: [u32; 4],
    used: usize,
}

impl Words {
    fn word(&mut self) -> u32 {
        if self.used == 4 {
            self.block = self.generator.block();
            self.generator = self.generator.skipped(1);
            self.used = 0;
        }
        self.used += 1;
        self.block[self.used - 1]
    }

    /// In `[0, 1)`, from as many bits as the type's mantissa has.
    fn unit(&mut self, dtype: DType) -> f64 {
        let (bits, word) = match dtype {
            // The first word is the high one.
            DType::F64 => (52, wide(self.word(), self.word()).rotate_left(32)),
            DType::F16 => (10, self.word().into()),
            DType::BF16 => (7, self.word().into()),
            _ => (23, self.word().into()),
        };
        (word & ((1 << bits) - 1)) as f64 / (1u64 << bits) as f64
    }

    /// By the Box-Muller transform.
    fn normal_pair(&mut self, dtype: DType) -> [f64; 2] {
        let dtype = if dtype == DType::F64 { dtype } else { DType::F32 };
        // TensorFlow keeps the logarithm finite with this bound.
        let radius = (-2.0 * self.unit(dtype).max(1e-7).ln()).sqrt();
        let angle = std::f64::consts::TAU * self.unit(dtype);
        let angle = if dtype == DType::F64 { angle } else { f64::from(angle as f32) };
        let (sin, cos) = angle.sin_cos();
        [sin * radius, cos * radius]
    }
}

#[derive(Clone, Copy, PartialEq, Debug)]
pub enum Distribution {
    /// In `[0, 1)`.
    Uniform,
    Normal,
    /// Drawn again until it is within two deviations.
    TruncatedNormal,
}

/// How many results one block of four words makes.
fn per_block(dtype: DType) -> usize {
    if dtype.bits() == 64 { 2 } else { 4 }
}

pub fn floats(generator: Philox, distribution: Distribution, dtype: DType, shape: &[usize]) -> Result<Tensor> {
    ensure!(dtype.is_float() && !dtype.is_small_float(), "random {dtype} values cannot be drawn as floats");
    let group_size = per_block(dtype);
    let truncated = distribution == Distribution::TruncatedNormal;
    let blocks_per_group = if truncated { group_size as u128 * WORDS_RESERVED / 4 } else { 1 };
    let write = |start: usize, out: &mut Writer<f64>| {
        let mut group = Vec::new();
        for index in start / group_size..(start + out.remaining()).div_ceil(group_size) {
            let mut words = generator.skipped(index as u128 * blocks_per_group).words();
            group.clear();
            while group.len() < group_size {
                match distribution {
                    Distribution::Uniform => group.push(words.unit(dtype)),
                    _ => group.extend(words.normal_pair(dtype).into_iter().filter(|x| !truncated || x.abs() < 2.0)),
                }
            }
            out.copy(&group[..group_size.min(out.remaining())]);
        }
    };
    Tensor::new(shape, build(alloc::element_count(shape)?, group_size, 32, &write)?)?.cast(dtype)
}

/// Uniform in `[least, limit)`, or over the whole type.
pub fn integers(generator: Philox, dtype: DType, shape: &[usize], bounds: Option<[i64; 2]>) -> Result<Tensor> {
    ensure!(dtype.is_integer() && dtype.bits() >= 32, "random {dtype} values cannot be drawn as integers");
    let count = alloc::element_count(shape)?;
    if let Some([least, limit]) = bounds {
        ensure!(least < limit || count == 0, "no integer is at least {least} and below {limit}");
    }
    let values = build(count, per_block(dtype), 8, &|start, out| {
        let mut words = generator.skipped((start / per_block(dtype)) as u128).words();
        out.extend((0..out.remaining()).map(|_| {
            let bits = wide(words.word(), if dtype.bits() == 64 { words.word() } else { 0 });
            bounds.map_or(bits as i64, |[least, limit]| least.wrapping_add_unsigned(bits % limit.abs_diff(least)))
        }));
    })?;
    Tensor::new(shape, values)?.cast(dtype)
}

/// The numbers below `count`, shuffled.
pub fn permutation(generator: Philox, count: usize) -> Result<Vec<usize>> {
    let mut order = alloc::collect(0..count)?;
    let mut words = generator.words();
    for place in 0..count.saturating_sub(1) {
        order.swap(place, place + words.word() as usize % (count - place));
    }
    Ok(order)
}

/// Draws `samples` classes as `i64` for each row of `logits`. A class whose logit is not finite is never drawn.
///
/// The rows take their numbers one after another, as they do in TensorFlow on one thread.
pub fn multinomial(generator: Philox, logits: &Tensor, samples: usize) -> Result<Tensor> {
    let [batch, classes] = logits.dims()?;
    ensure!(classes > 0, "there are no classes to draw from");
    let draws = floats(generator, Distribution::Uniform, DType::F64, &[batch, samples])?;
    let mut drawn = alloc::with_capacity(draws.len())?;
    for (row, draws) in logits.values::<f64>()?.chunks(classes).zip(draws.elements::<f64>()?.chunks(samples.max(1))) {
        let greatest = row.iter().copied().filter(|logit| logit.is_finite()).fold(f64::MIN, f64::max);
        let mut total = 0.0;
        let mut bounds = Vec::new();
        for logit in row {
            total += if logit.is_finite() { (logit - greatest).exp() } else { 0.0 };
            bounds.push(total);
        }
        drawn.extend(draws.iter().map(|draw| bounds.partition_point(|&bound| bound <= draw * total) as i64));
    }
    Tensor::new(&[batch, samples], drawn)
}
