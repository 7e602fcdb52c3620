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
    let (seeds, input) = (float_input(call, 0)?, call.input(1)?);
    let ([_, width], &rows) = (seeds.dims()?, input.shape().first().context("the input has no rows")?);
    ensure!((1..=32).contains(&width) && !input.is_empty(), "expected 1 to 32 bits, and an input that is not empty");
    let weights = call.optional_input(2).map(Tensor::values::<f64>).transpose()?;
    ensure!(weights.as_ref().is_none_or(|weights| weights.len() == rows), "expected a weight for each of {rows} rows");
    let (bytes, job) = (input.bytes()?, Job::current());
    let bit = |seed: &f32| {
        let hash = |row: &[u8]| StringHash::Fingerprint.of(&[&seed.to_le_bytes(), row].concat()) as i64 as f64;
        let term = |(index, row)| hash(row) * weights.as_ref().map_or(1.0, |weights| weights[index]);
        job.check().map(|()| i32::from(bytes.chunks(bytes.len() / rows).enumerate().map(term).sum::<f64>() > 0.0))
    };
    let bits = seeds.elements()?.iter().map(bit).collect::<Result<Vec<i32>, _>>()?;
    let number = |(index, bits): (usize, &[i32])| bits.iter().fold(index as i32, |number, bit| number << 1 | bit);
    match call.attr("type")? {
        "DENSE" => one(Tensor::vector(bits)),
        "SPARSE" => one(Tensor::vector(bits.chunks(width).enumerate().map(number).collect())),
        other => bail!("the type {other} is neither DENSE nor SPARSE"),
    }
}

/// A gram comes after all the longer ones that begin with it.
fn skip_gram(call: &mut Call) -> Result<Outputs> {
    let text = call.input(0)?.strings()?.first().context("the input is empty")?;
    let words: Vec<&[u8]> =
        text.split(|byte| matches!(byte, b' ' | b'\t'..=b'\r')).filter(|word| !word.is_empty()).collect();
    let (size, skip): (usize, usize) = (call.attr("ngram_size")?, call.attr_or("max_skip_size", 0)?);
    let includes_shorter = call.attr_or("include_all_ngrams", false)?;
    let (mut grams, mut total_bytes, job) = (Vec::new(), 0, Job::current());
    // The positions of the gram's words so far, and the next position to try after them.
    let (mut gram, mut next) = (Vec::<usize>::new(), if words.len() < size { words.len() } else { 0 });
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
            grams.extend((!joined.is_empty()).then(|| Bytes::from(joined)));
        }
        match gram.pop() {
            Some(last) => next = last + 1,
            None => return one(Tensor::from_strings(&[grams.len()], grams)?),
        }
    }
}
