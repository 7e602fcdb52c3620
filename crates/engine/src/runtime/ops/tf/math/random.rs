//! Random numbers, the same as TensorFlow's. An operator with no seed has no one right result, and takes one of ours.

use anyhow::{Result, bail, ensure};

use crate::runtime::objects::{Variable, advance_counter};
use crate::runtime::ops::tf::operands::{integer, many, result_dtype, scalar, size, size_list};
use crate::runtime::shape::{ranked, scalars, unchanged};
use crate::runtime::{Call, Op, OpTable, Outputs, one};
use tensorscope_core::tensor::{DType, Tensor, alloc};
use tensorscope_kernels::array;
use tensorscope_kernels::math::random::{self, Distribution, Philox};

const PHILOX: i32 = 1;
/// Lets the device choose, and a CPU chooses Philox.
const ANY_ALGORITHM: i32 = 3;

pub const OPS: OpTable = &[
    Op::new("RandomUniform", |call| floats(call, stateful, Distribution::Uniform)).shape(|site| ranked(site.sizes(0)?)),
    Op::new("RandomStandardNormal", |call| floats(call, stateful, Distribution::Normal))
        .shape(|site| ranked(site.sizes(0)?)),
    Op::new("TruncatedNormal", |call| floats(call, stateful, Distribution::TruncatedNormal))
        .shape(|site| ranked(site.sizes(0)?)),
    Op::new("RandomUniformInt", |call| bounded_integers(call, stateful, 1)).shape(|site| ranked(site.sizes(0)?)),
    Op::new("RandomShuffle", |call| {
        shuffle(call, |call| reserve(call, shuffled_rows(call)?.saturating_sub(1).div_ceil(4) as u64))
    })
    .shape(unchanged),
    Op::new("Multinomial", |call| multinomial(call, reserve_samples))
        .shape(|site| ranked([site.dims_of_rank(0, 2)?[0], site.size(1)])),
    Op::new("StatelessMultinomial", |call| multinomial(call, |call| scrambled(call.input(2)?)))
        .shape(|site| ranked([site.dims_of_rank(0, 2)?[0], site.size(1)])),
    Op::new("RngReadAndSkip", read_and_skip),
    Op::new("StatelessRandomUniform", |call| floats(call, seeded, Distribution::Uniform))
        .shape(|site| ranked(site.sizes(0)?)),
    Op::new("StatelessRandomNormal", |call| floats(call, seeded, Distribution::Normal))
        .shape(|site| ranked(site.sizes(0)?)),
    Op::new("StatelessTruncatedNormal", |call| floats(call, seeded, Distribution::TruncatedNormal))
        .shape(|site| ranked(site.sizes(0)?)),
    Op::new("StatelessRandomUniformInt", |call| bounded_integers(call, seeded, 2)).shape(|site| ranked(site.sizes(0)?)),
    Op::new("StatelessRandomUniformFullInt", |call| full_integers(call, seeded)).shape(|site| ranked(site.sizes(0)?)),
    Op::new("StatelessRandomUniformV2", |call| floats(call, keyed, Distribution::Uniform))
        .shape(|site| ranked(site.sizes(0)?)),
    Op::new("StatelessRandomNormalV2", |call| floats(call, keyed, Distribution::Normal))
        .shape(|site| ranked(site.sizes(0)?)),
    Op::new("StatelessTruncatedNormalV2", |call| floats(call, keyed, Distribution::TruncatedNormal))
        .shape(|site| ranked(site.sizes(0)?)),
    Op::new("StatelessRandomUniformIntV2", |call| bounded_integers(call, keyed, 4))
        .shape(|site| ranked(site.sizes(0)?)),
    Op::new("StatelessRandomUniformFullIntV2", |call| full_integers(call, keyed)).shape(|site| ranked(site.sizes(0)?)),
    Op::new("StatelessShuffle", |call| shuffle(call, keyed)).shape(unchanged),
    Op::new("StatelessRandomGetAlg", |_| one(Tensor::scalar(PHILOX))).shape(scalars),
    Op::new("StatelessRandomGetKeyCounter", |call| many(key_and_counter(call)?)),
    Op::new("StatelessRandomGetKeyCounterAlg", |call| {
        many(key_and_counter(call)?.into_iter().chain([Tensor::scalar(PHILOX)]))
    }),
];

/// How a family of operators comes by its generator.
type Source = fn(&mut Call) -> Result<Philox>;

/// The generator of a stateful node, moved on by `blocks` for its next run.
pub fn reserve(call: &mut Call, blocks: u64) -> Result<Philox> {
    let seeds = [call.attr_or("seed", 0i64)? as u64, call.attr_or("seed2", 0i64)? as u64];
    let key = if seeds == [0, 0] { call.own_seed() } else { seeds[0] };
    Ok(Philox { key, counter: random::join([advance_counter(call, blocks)?, seeds[1]]) })
}

fn stateful(call: &mut Call) -> Result<Philox> {
    let count = alloc::element_count(&size_list(call.input(0)?)?)?;
    reserve(call, (count as u128 * random::WORDS_RESERVED) as u64)
}

fn scrambled(seeds: &Tensor) -> Result<Philox> {
    let &[first, second] = &*seeds.integers()? else { bail!("expected two seeds, got {}", seeds.summary()) };
    Ok(Philox::scrambled([first as u64, second as u64]))
}

fn seeded(call: &mut Call) -> Result<Philox> {
    scrambled(call.input(1)?)
}

fn ensure_philox(algorithm: &Tensor) -> Result<()> {
    let algorithm = algorithm.item()?;
    ensure!(matches!(algorithm, PHILOX | ANY_ALGORITHM), "the algorithm {algorithm} is not supported, only Philox is");
    Ok(())
}

fn keyed(call: &mut Call) -> Result<Philox> {
    let [_, key, counter, algorithm] = call.inputs()?;
    ensure_philox(algorithm)?;
    let &[low, high, ..] = &*counter.values::<u64>()? else { bail!("the counter {} is too short", counter.summary()) };
    Ok(Philox { key: key.item()?, counter: random::join([low, high]) })
}

fn key_and_counter(call: &Call) -> Result<[Tensor; 2]> {
    let Philox { key, counter } = scrambled(call.input(0)?)?;
    Ok([Tensor::vector(vec![key]), Tensor::vector(vec![counter as u64, (counter >> 64) as u64])])
}

fn floats(call: &mut Call, source: Source, distribution: Distribution) -> Result<Outputs> {
    let shape = size_list(call.input(0)?)?;
    let dtype = result_dtype(call, 0, "dtype", DType::F32)?;
    one(random::floats(source(call)?, distribution, dtype, &shape)?)
}

fn full_integers(call: &mut Call, source: Source) -> Result<Outputs> {
    let shape = size_list(call.input(0)?)?;
    let dtype = result_dtype(call, 0, "dtype", DType::U64)?;
    one(random::integers(source(call)?, dtype, &shape, None)?)
}

fn bounded_integers(call: &mut Call, source: Source, bounds_at: usize) -> Result<Outputs> {
    let least = scalar(call.input(bounds_at)?)?;
    let limit = scalar(call.input(bounds_at + 1)?)?;
    let shape = size_list(call.input(0)?)?;
    let bounds = [integer(least)?, integer(limit)?];
    one(random::integers(source(call)?, least.dtype(), &shape, Some(bounds))?)
}

fn shuffled_rows(call: &Call) -> Result<usize> {
    let input = call.input(0)?;
    Ok(if input.len() > 1 { input.shape()[0] } else { 0 })
}

fn shuffle(call: &mut Call, source: Source) -> Result<Outputs> {
    let input = call.input(0)?;
    let rows = shuffled_rows(call)?;
    one(if rows > 1 { array::take_rows(input, &random::permutation(source(call)?, rows)?)? } else { input.clone() })
}

/// TensorFlow sets aside whole blocks for each row, and twice as many for 64-bit logits.
fn reserve_samples(call: &mut Call) -> Result<Philox> {
    let logits = call.input(0)?;
    let samples = size(call.input(1)?)? as u128;
    let count = logits.dims::<2>()?[0] as u128 * samples.next_multiple_of(4);
    let words = random::WORDS_RESERVED * if logits.dtype() == DType::F64 { 2 } else { 1 };
    reserve(call, count.wrapping_mul(words) as u64)
}

fn multinomial(call: &mut Call, source: Source) -> Result<Outputs> {
    let logits = call.input(0)?;
    let samples = size(scalar(call.input(1)?)?)?;
    let dtype = result_dtype(call, 0, "output_dtype", DType::I64)?;
    one(random::multinomial(source(call)?, logits, samples)?.cast(dtype)?)
}

/// Gives the state of a `tf.random.Generator`, a counter and a key in a variable, and moves the counter on.
fn read_and_skip(call: &mut Call) -> Result<Outputs> {
    let [handle, algorithm, count] = call.inputs()?;
    ensure_philox(algorithm)?;
    let variable = Variable::of(handle)?;
    let state = variable.read()?;
    let &[low, high, key, ref rest @ ..] = state.elements::<i64>()? else {
        bail!("the state {} is too short", state.summary())
    };
    let blocks = u128::from(count.item::<u64>()?) * random::WORDS_RESERVED;
    let counter = random::join([low as u64, high as u64]).wrapping_add(blocks);
    variable.assign(Tensor::new(state.shape(), [&[counter as i64, (counter >> 64) as i64, key], rest].concat())?);
    one(Tensor::vector(vec![low, high, key]))
}
