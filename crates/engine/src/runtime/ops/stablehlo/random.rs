//! Random numbers. The specification leaves the bits of `rng_bit_generator` open; these are XLA's on a CPU,
//! or LiteRT's for a tflite file.

use anyhow::{Result, bail, ensure};

use super::attributes::declared_shape;
use super::conversion::{bitcast, unsigned_like};
use crate::runtime::objects::advance_counter;
use crate::runtime::{Call, Op, OpTable, Outputs, one};
use tensorscope_core::model::Format;
use tensorscope_core::tensor::{DType, Tensor, alloc};
use tensorscope_kernels::array;
use tensorscope_kernels::math::random::{self, Distribution, Philox, join};
use tensorscope_kernels::math::{self, Binary};

pub const OPS: OpTable =
    &[Op::new("rng_bit_generator", |call| bits(call, &declared_shape(call, 1)?)), Op::new("rng", rng)];

/// It has no seed, so no runtime repeats another's values. Ours follow from the node and the number of its draws.
fn rng(call: &mut Call) -> Result<Outputs> {
    let [a, b, shape] = call.inputs()?;
    let shape = shape.sizes()?;
    let dtype = a.dtype();
    let generator = Philox { key: call.own_seed(), counter: join([0, advance_counter(call, 1)?]) };
    let (distribution, offset, scale) = match call.attr("rng_distribution")? {
        "UNIFORM" if !dtype.is_float() => {
            return one(random::integers(generator, DType::I64, &shape, Some([a.item()?, b.item()?]))?.cast(dtype)?);
        }
        "UNIFORM" => (Distribution::Uniform, a, math::binary(Binary::Sub, b, a)?),
        "NORMAL" => (Distribution::Normal, a, b.clone()),
        other => bail!("the distribution {other:?} is not known"),
    };
    let scaled = math::binary(Binary::Mul, &random::floats(generator, distribution, dtype, &shape)?, &scale)?;
    one(math::binary(Binary::Add, &scaled, offset)?)
}

/// The next state, and random bits of `shape`.
pub fn bits(call: &Call, shape: &[usize]) -> Result<Outputs> {
    let input = call.input(0)?;
    let dtype = call.output_dtype(1)?;
    ensure!(input.dtype().is_integer() && input.dtype().bits() == 64, "expected a state of 64-bit integers");
    let mut state = input.values::<u64>()?.into_owned();
    let is_wide = dtype.bits() == 64;
    let algorithm = call.optional_attr("rng_algorithm")?.or(call.optional_attr("algorithm")?).unwrap_or("DEFAULT");
    let words = match (algorithm, &mut state[..]) {
        // LiteRT fills the result in order, whatever its shape.
        ("THREE_FRY", [key, counter]) if call.model.format == Format::Tflite => {
            three_fry_words(*key, counter, &[alloc::element_count(shape)?], is_wide)?.reshaped(shape)?
        }
        ("THREE_FRY" | "THREEFRY", [key, counter]) => three_fry_words(*key, counter, shape, is_wide)?,
        ("PHILOX" | "DEFAULT", [key, low, high]) => philox_words(*key, [low, high], shape, is_wide)?,
        // XLA takes the key for the missing half of the counter.
        ("PHILOX" | "DEFAULT", [key, low]) => philox_words(*key, [low, &mut key.clone()], shape, is_wide)?,
        _ => bail!("{algorithm} does not take the state {}", input.summary()),
    };
    let output =
        if dtype.is_float() { words.cast(unsigned_like(dtype)?)?.reinterpreted(dtype) } else { words.cast(dtype) };
    Ok(Outputs::from_iter([Tensor::new(input.shape(), state)?.cast(input.dtype())?, output?]))
}

fn philox_words(key: u64, [low, high]: [&mut u64; 2], shape: &[usize], is_wide: bool) -> Result<Tensor> {
    let generator = Philox { key, counter: join([*low, *high]) };
    let count = alloc::element_count(shape)?;
    let blocks = count.div_ceil(if is_wide { 2 } else { 4 });
    let words = alloc::collect((0..blocks).map(|block| generator.skipped(block as u128).block()))?.into_flattened();
    let counter = generator.skipped(blocks as u128).counter;
    *low = counter as u64;
    *high = (counter >> 64) as u64;
    if is_wide {
        bitcast(&Tensor::new(&[2 * blocks, 2], words)?, DType::U64)?.flat_slice(0, shape)
    } else {
        Tensor::vector(words).flat_slice(0, shape)
    }
}

/// Each block gives one wide word, or two narrow ones that are neighbours along the first even axis.
fn three_fry_words(key: u64, counter: &mut u64, shape: &[usize], is_wide: bool) -> Result<Tensor> {
    let mut draw = |count: usize| {
        let first = std::mem::replace(counter, counter.wrapping_add(count as u64));
        let blocks = alloc::collect((0..count).map(|index| three_fry(key, first.wrapping_add(index as u64))))?;
        Tensor::new(&[count, 2], blocks.into_flattened())
    };
    if is_wide {
        return bitcast(&draw(alloc::element_count(shape)?)?, DType::U64)?.reshaped(shape);
    }
    let sizes = if shape.is_empty() { &[1] } else { shape };
    let longest = (0..sizes.len()).rev().max_by_key(|&axis| sizes[axis]);
    let axis = sizes.iter().position(|size| size % 2 == 0).or(longest).unwrap_or(0);
    alloc::element_count(sizes)?;
    let [outer, size, inner] = array::split_at_axis(sizes, axis)?;
    let half = size.div_ceil(2);
    let pairs = array::transpose(&draw(outer * half * inner)?.reshaped(&[outer * half, inner, 2])?, &[0, 2, 1])?;
    array::slice(&pairs.reshaped(&[outer, 2 * half, inner])?, &[0; 3], &[outer, size, inner])?.reshaped(shape)
}

/// Threefry 2×32 with twenty rounds.
fn three_fry(key: u64, counter: u64) -> [u32; 2] {
    const PARITY: u32 = 0x1bd1_1bda;
    const ROTATIONS: [[u32; 4]; 2] = [[13, 15, 26, 6], [17, 29, 16, 24]];
    let low = key as u32;
    let high = (key >> 32) as u32;
    let keys = [low, high, low ^ high ^ PARITY];
    let mut x = (counter as u32).wrapping_add(low);
    let mut y = ((counter >> 32) as u32).wrapping_add(high);
    for group in 1..=5 {
        for rotation in ROTATIONS[(group - 1) % 2] {
            x = x.wrapping_add(y);
            y = y.rotate_left(rotation) ^ x;
        }
        x = x.wrapping_add(keys[group % 3]);
        y = y.wrapping_add(keys[(group + 1) % 3]).wrapping_add(group as u32);
    }
    [x, y]
}
