//! The features of small text models: skip-grams, and locality-sensitive hashes of them.

use anyhow::{Context, Result, bail, ensure};
use bytes::Bytes;

use super::operands::float_input;
use crate::runtime::{Call, Op, OpTable, Outputs, one};
use tensorscope_core::job::Job;
use tensorscope_core::tensor::{Tensor, alloc};
use tensorscope_kernels::text::StringHash;

pub const OPS: OpTable = &[Op::new("LSH_PROJECTION", lsh_projection), Op::new("SKIP_GRAM", skip_gram)];

/// Each seed gives one bit: the sign of the weighted sum of the hashes of the input's rows.
fn lsh_projection(call: &mut Call) -> Result<Outputs> {
    let seeds = float_input(call, 0)?;
    let input = call.input(1)?;
    let [_, width] = seeds.dims()?;
    let &rows = input.shape().first().context("the input has no rows")?;
    ensure!((1..=32).contains(&width) && !input.is_empty(), "expected 1 to 32 bits, and an input that is not empty");
    let weights = call.optional_input(2).map(Tensor::values::<f64>).transpose()?;
    ensure!(weights.as_ref().is_none_or(|weights| weights.len() == rows), "expected a weight for each of {rows} rows");
    let bytes = input.bytes()?;
    let job = Job::current();
    let mut bits = alloc::with_capacity(seeds.len())?;
    for seed in seeds.elements::<f32>()? {
        job.check()?;
        let mut sum = 0.0;
        for (index, row) in bytes.chunks(bytes.len() / rows).enumerate() {
            let hash = StringHash::Fingerprint.of(&[&seed.to_le_bytes(), row].concat()) as i64;
            sum += hash as f64 * weights.as_ref().map_or(1.0, |weights| weights[index]);
        }
        bits.push(i32::from(sum > 0.0));
    }
    match call.attr("type")? {
        "DENSE" => one(Tensor::vector(bits)),
        "SPARSE" => {
            // Each function's bits form a number, under the function's own index.
            let numbers = bits
                .chunks(width)
                .zip(0..)
                .map(|(bits, index)| bits.iter().fold(index, |number: i32, bit| number << 1 | bit));
            one(Tensor::vector(numbers.collect()))
        }
        other => bail!("the type {other} is neither DENSE nor SPARSE"),
    }
}

/// A gram comes after all the longer ones that begin with it.
fn skip_gram(call: &mut Call) -> Result<Outputs> {
    let text = call.input(0)?.strings()?.first().context("the input is empty")?;
    let words: Vec<&[u8]> =
        text.split(|byte| matches!(byte, b' ' | b'\t'..=b'\r')).filter(|word| !word.is_empty()).collect();
    let size: usize = call.attr("ngram_size")?;
    let skip: usize = call.attr_or("max_skip_size", 0)?;
    let includes_shorter = call.attr_or("include_all_ngrams", false)?;
    let mut grams = Vec::new();
    let mut total_bytes = 0;
    let job = Job::current();
    // The positions of the gram's words so far, and the next position to try after them.
    let mut gram = Vec::<usize>::new();
    let mut next = if words.len() < size { words.len() } else { 0 };
    loop {
        job.check()?;
        // A gram that cannot be completed is not begun: there may be exponentially many, and none adds to the result.
        let words_needed = if includes_shorter { 1 } else { size - gram.len() };
        if gram.len() < size
            && words.len() - next >= words_needed
            && gram.last().is_none_or(|last| next - last - 1 <= skip)
        {
            gram.push(next);
            next += 1;
            continue;
        }
        if gram.len() == size || includes_shorter {
            let joined = gram.iter().map(|&position| words[position]).collect::<Vec<_>>().join(&b' ');
            total_bytes += joined.len() + size_of::<Bytes>();
            alloc::check(total_bytes, 1)?;
            if !joined.is_empty() {
                grams.push(Bytes::from(joined));
            }
        }
        match gram.pop() {
            Some(last) => next = last + 1,
            None => return one(Tensor::from_strings(&[grams.len()], grams)?),
        }
    }
}
