//! Random numbers, the same as LiteRT's for a given seed.

use anyhow::Result;

use super::operands::{float_input, index_dtype, size_input};
use crate::runtime::ops::tf::math::random::reserve;
use crate::runtime::{Call, Op, OpTable, Outputs, one};
use tensorscope_core::tensor::{DType, alloc};
use tensorscope_kernels::math::random::{self, Distribution, WORDS_RESERVED};

pub const OPS: OpTable = &[
    Op::new("MULTINOMIAL", multinomial),
    Op::new("RANDOM_STANDARD_NORMAL", |call| draw(call, Distribution::Normal)),
    Op::new("RANDOM_UNIFORM", |call| draw(call, Distribution::Uniform)),
];

fn draw(call: &mut Call, distribution: Distribution) -> Result<Outputs> {
    let shape = call.input(0)?.sizes()?;
    let generator = reserve(call, alloc::element_count(&shape)?.div_ceil(4) as u64)?;
    one(random::floats(generator, distribution, DType::F32, &shape)?)
}

fn multinomial(call: &mut Call) -> Result<Outputs> {
    let logits = float_input(call, 0)?;
    let samples = size_input(call, 1)?;
    let [batch, _] = logits.dims()?;
    let blocks = batch as u128 * (samples as u128).next_multiple_of(4) * 2 * WORDS_RESERVED;
    one(random::multinomial(reserve(call, blocks as u64)?, logits, samples)?.cast(index_dtype(call, 0))?)
}
