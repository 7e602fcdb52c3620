//! The scales of blocks, kept output by output and turned into vectors as they are needed.

use std::ops::Range;

use anyhow::Result;

use crate::simd::{MOST_LANES, Simd, load, prefetch};
use tensorscope_core::tensor::{DType, Tensor, alloc};

/// The bits of an `f32` that a `bf16` keeps.
const HIGH_HALF: u32 = 0xffff_0000;
/// How far ahead of an output's scales the following ones are fetched.
const WORDS_AHEAD: usize = 32;

pub struct BlockScales {
    /// With a vector of slack at the end.
    words: Vec<u32>,
    words_per_output: usize,
    blocks: usize,
    /// Then a word holds two scales: the first in its high half.
    is_bf16: bool,
    _charge: alloc::Charge,
}

/// The scales of as many blocks as one transposition gives, with an output in each lane.
pub struct Batch<S: Simd> {
    words: [S::Ints; MOST_LANES],
    is_bf16: bool,
}

impl BlockScales {
    /// `scales` run over the `blocks` of each output in turn.
    pub fn new(scales: &Tensor, blocks: usize) -> Result<BlockScales> {
        let is_bf16 = scales.dtype() == DType::BF16;
        let words_per_output = if is_bf16 { blocks.div_ceil(2) } else { blocks };
        let mut words = alloc::with_capacity(scales.len() / blocks * words_per_output + MOST_LANES)?;
        for own in scales.values::<f32>()?.chunks(blocks) {
            if is_bf16 {
                let high = |scale: &f32| scale.to_bits() & HIGH_HALF;
                words.extend(own.chunks(2).map(|pair| high(&pair[0]) | (pair.get(1).map_or(0, high) >> 16)));
            } else {
                words.extend(own.iter().map(|scale| scale.to_bits()));
            }
        }
        words.extend([0; MOST_LANES]);
        Ok(BlockScales { _charge: alloc::charge(size_of_val(&words[..])), words, words_per_output, blocks, is_bf16 })
    }

    /// The blocks of each batch.
    #[inline(always)]
    pub fn batches<S: Simd>(&self) -> impl Iterator<Item = Range<usize>> {
        let len = S::LANES << usize::from(self.is_bf16);
        (0..self.blocks).step_by(len).map(move |first| first..self.blocks.min(first + len))
    }

    /// The batch that begins with the block `first`. `output` gives each lane's.
    #[inline(always)]
    pub fn batch<S: Simd>(&self, simd: S, first: usize, output: impl Fn(usize) -> usize) -> Batch<S> {
        let word = first >> usize::from(self.is_bf16);
        let mut vectors = [simd.splat_i32(0); MOST_LANES];
        for (lane, vector) in vectors[..S::LANES].iter_mut().enumerate() {
            let words = self.words[output(lane) * self.words_per_output + word..][..S::LANES].as_ptr();
            prefetch(words.wrapping_add(WORDS_AHEAD));
            // SAFETY: the slice is as long as a vector.
            *vector = unsafe { load(words) };
        }
        Batch { words: simd.transpose(vectors), is_bf16: self.is_bf16 }
    }
}

impl<S: Simd> Batch<S> {
    /// `index` counts from the batch's first block.
    #[inline(always)]
    pub fn at(&self, simd: S, index: usize) -> S::Floats {
        if !self.is_bf16 {
            return simd.bits_as_floats(self.words[index]);
        }
        let pair = self.words[index / 2];
        if index.is_multiple_of(2) {
            simd.bits_as_floats(simd.and(pair, simd.splat_i32(HIGH_HALF as i32)))
        } else {
            simd.bits_as_floats(simd.shift_left(pair, simd.splat_i32(16)))
        }
    }
}
