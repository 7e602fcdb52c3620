//! Strings, and counts of their n-grams.

pub const OPS: OpTable = &[
    Op::new("RegexFullMatch", |call| one(Pattern::new(call.attr("pattern")?, true)?.matches(call.input(0)?)?))
        .shape(unchanged)
        .dtype(boolean),
    Op::new("StringConcat", concat).role(OTHER),
    Op::new("StringNormalizer", normalize).shape(same_rank),
    Op::new("StringSplit", split).shape(split_shape).dtype(data_then_int64),
    Op::new("TfIdfVectorizer", count_ngrams).shape(same_rank).dtype(float32),
];

fn concat(call: &mut Call) -> Result<Outputs> {
    let [left, right] = call.inputs()?;
    let shape = array::broadcast_shapes(left.shape(), right.shape())?;
    one(text::join(&[&array::broadcast_to(left, &shape)?, &array::broadcast_to(right, &shape)?], b"")?)
}

fn normalize(call: &mut Call) -> Result<Outputs> {
    let input = call.input(0)?;
    ensure!(matches!(input.shape(), [_] | [1, _]), "expected one row of strings, got {}", input.summary());
    let is_case_sensitive = call.attr_or("is_case_sensitive", false)?;
    let key = |word: &Bytes| {
        if is_case_sensitive { word.clone() } else { String::from_utf8_lossy(word).to_lowercase().into() }
    };
    let stop_words: FxHashSet<Bytes> = strings_attr(call.node, "stopwords")?.iter().map(key).collect();
    let mut words: Vec<Bytes> =
        input.strings()?.iter().filter(|word| !stop_words.contains(&key(word))).cloned().collect();
    if words.is_empty() {
        words.push(Bytes::new());
    }
    let kept = Tensor::from_strings(&[&input.shape()[..input.rank() - 1], &[words.len()]].concat(), words)?;
    match call.attr_or("case_change_action", "NONE")? {
        "NONE" => one(kept),
        "LOWER" => one(text::change_case(&kept, text::Case::Lower, true)?),
        "UPPER" => one(text::change_case(&kept, text::Case::Upper, true)?),
        other => bail!("the change of case {other:?} is unknown"),
    }
}

fn split(call: &mut Call) -> Result<Outputs> {
    let input = call.input(0)?;
    let most_cuts = call.attr_or("maxsplit", -1i64)?.try_into().unwrap_or(usize::MAX);
    let splitter = match call.attr_or::<&[u8]>("delimiter", b"")? {
        b"" => text::Splitter::Blanks { most_cuts },
        separator => text::Splitter::Separator { separator, most_cuts },
    };
    let mut rows = text::split(&input.reshaped(&[input.len()])?, splitter)?;
    if matches!(splitter, text::Splitter::Blanks { .. }) {
        rows = without_blanks(&rows)?;
    }
    let counts: Vec<usize> = rows.splits[0].windows(2).map(|ends| ends[1] - ends[0]).collect();
    let longest = counts.iter().copied().max().unwrap_or(0);
    let tokens = rows.to_dense(&[input.len(), longest], &Tensor::scalar_string(""))?;
    many([
        tokens.reshaped(&[input.shape(), &[longest]].concat())?,
        array::index_tensor(&counts, input.shape(), DType::I64)?,
    ])
}

/// The kernel gives what follows the last cut as a token, even if that is nothing.
fn without_blanks(rows: &array::Ragged) -> Result<array::Ragged> {
    let all = rows.values.strings()?;
    let mut tokens = Vec::new();
    let mut splits = vec![0];
    for ends in rows.splits[0].windows(2) {
        let trimmed = all[ends[0]..ends[1]].iter().map(|token| token.slice_ref(token.trim_ascii_start()));
        tokens.extend(trimmed.filter(|token| !token.is_empty()));
        splits.push(tokens.len());
    }
    array::Ragged::new(vec![splits], &Tensor::from_strings(&[tokens.len()], tokens)?)
}

fn split_shape(site: &Site) -> Inferred {
    Ok([Shape::ranked([site.dims(0)?, &[None]].concat()), site.shape(0)?.clone()].into_iter().collect())
}

/// The number of each n-gram in the node's pool, by its items.
fn pool(call: &Call) -> Result<FxHashMap<Vec<Bytes>, usize>> {
    let items = match call.optional_attr::<Vec<i64>>("pool_int64s")? {
        Some(integers) => element_keys(&Tensor::vector(integers))?,
        None => strings_attr(call.node, "pool_strings")?,
    };
    let mut starts: Vec<usize> = call.attr("ngram_counts")?;
    starts.push(items.len());
    let mut ngrams = Vec::new();
    for (shorter, ends) in starts.windows(2).enumerate() {
        let listed = items.get(ends[0]..ends[1]).context("the n-grams lie outside their pool")?;
        ngrams.extend(listed.chunks_exact(shorter + 1).map(<[Bytes]>::to_vec));
    }
    Ok(ngrams.into_iter().zip(0..).collect())
}

fn count_ngrams(call: &mut Call) -> Result<Outputs> {
    let input = call.input(0)?;
    let (&length, outer) = input.shape().split_last().context("a scalar holds no n-grams")?;
    let pool = call.prepared(&[], pool)?;
    let columns: Vec<usize> = call.attr("ngram_indexes")?;
    let width = columns.iter().max().map_or(0, |last| last + 1);
    let shape = [outer, &[width]].concat();
    let shortest = call.attr::<usize>("min_gram_length")?.max(1);
    let longest = call.attr::<usize>("max_gram_length")?.min(length);
    let most_skipped = call.attr::<usize>("max_skip_count")?.min(length);
    let mut counts = alloc::filled(&shape, 0f32)?;
    for (items, counts) in element_keys(input)?.chunks(length.max(1)).zip(counts.chunks_mut(width.max(1))) {
        for size in shortest..=longest {
            for distance in 1..=if size == 1 { 1 } else { most_skipped + 1 } {
                Job::current().check()?;
                for span in items.windows((size - 1) * distance + 1) {
                    let ngram: Vec<Bytes> = span.iter().step_by(distance).cloned().collect();
                    if let Some(&column) = pool.get(&ngram).and_then(|&number| columns.get(number)) {
                        counts[column] += 1.0;
                    }
                }
            }
        }
    }
    let counts = Tensor::new(&shape, counts)?;
    let mut weights = alloc::filled(&[width], 1f32)?;
    for (&column, weight) in columns.iter().zip(call.attr_or("weights", Vec::<f64>::new())?) {
        weights[column] = weight as f32;
    }
    let weights = Tensor::vector(weights);
    match call.attr("mode")? {
        "TF" => one(counts),
        "IDF" => one(mul(&math::unary(Unary::Sign, &counts)?, &weights)?),
        "TFIDF" => one(mul(&counts, &weights)?),
        other => bail!("the mode {other:?} is unknown"),
    }
}

use anyhow::{Context, Result, bail, ensure};
use bytes::Bytes;
use rustc_hash::{FxHashMap, FxHashSet};
use tensorscope_core::job::Job;
use tensorscope_core::tensor::{DType, Shape, Tensor, alloc};
use tensorscope_kernels::array;
use tensorscope_kernels::math::{self, Unary};
use tensorscope_kernels::text::{self, Pattern};

use super::arithmetic::mul;
use super::elementwise::OTHER;
use super::features::element_keys;
use super::operands::{boolean, data_then_int64, float32, many, strings_attr};
use super::slicing::same_rank;
use crate::runtime::shape::{Inferred, Site, unchanged};
use crate::runtime::{Call, Op, OpTable, Outputs, one};
