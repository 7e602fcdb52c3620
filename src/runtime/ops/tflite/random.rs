//! Random numbers, the same as LiteRT's for a given seed.

use anyhow::{Result, ensure};

use super::operands::{float_input, index_dtype, size_input};
use crate::runtime::kernels::array;
use crate::runtime::kernels::math::random::{self, Distribution, WORDS_RESERVED};
use crate::runtime::ops::tf::math::random::reserve;
use crate::runtime::{Call, OpTable, Outputs, one};
use crate::tensor::{DType, alloc};

pub const OPS: OpTable = &[
    ("MULTINOMIAL", multinomial),
    ("RANDOM_STANDARD_NORMAL", |call| draw(call, Distribution::Normal)),
    ("RANDOM_UNIFORM", |call| draw(call, Distribution::Uniform)),
];

fn draw(call: &mut Call, distribution: Distribution) -> Result<Outputs> {
    let shape = call.input(0)?.sizes()?;
    let generator = reserve(call, alloc::element_count(&shape)?.div_ceil(4) as u64)?;
    one(random::floats(generator, distribution, DType::F32, &shape)?)
}

/// A class whose logit is not finite is never drawn.
fn multinomial(call: &mut Call) -> Result<Outputs> {
    let (logits, samples) = (float_input(call, 0)?, size_input(call, 1)?);
    let [batch, classes] = logits.dims()?;
    ensure!(classes > 0, "there are no classes to draw from");
    let blocks = batch as u128 * (samples as u128).next_multiple_of(4) * 2 * WORDS_RESERVED;
    let draws = random::floats(reserve(call, blocks as u64)?, Distribution::Uniform, DType::F64, &[batch, samples])?;
    let mut drawn = alloc::with_capacity(draws.len())?;
    for (row, draws) in logits.values::<f64>()?.chunks(classes).zip(draws.elements::<f64>()?.chunks(samples.max(1))) {
        let greatest = row.iter().copied().filter(|logit| logit.is_finite()).fold(f64::MIN, f64::max);
        let mut total = 0.0;
        let accumulate = |logit: &f64| {
            total += if logit.is_finite() { (logit - greatest).exp() } else { 0.0 };
            total
        };
        let bounds: Vec<f64> = row.iter().map(accumulate).collect();
        drawn.extend(draws.iter().map(|draw| bounds.partition_point(|&bound| bound <= draw * total)));
    }
    one(array::index_tensor(&drawn, &[batch, samples], index_dtype(call, 0))?)
}
