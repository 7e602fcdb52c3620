//! Scaled dot-product attention and rotary positions. Heads are `[batch, heads, steps, features]`.

pub const OPS: OpTable = &[
    Op::new("Attention", attention)
        .shape(attention_shape)
        .dtype(|site, index| known(site.ty(if index == 2 { 2 } else { 0 })?.dtype)),
    Op::new("RotaryEmbedding", |call| rotary(call, [1, 2], call.optional_input(3))).shape(unchanged),
    Op::new("ai.onnx.preview.FlexAttention", flexible).shape(attention_shape),
    Op::new("com.microsoft.RotaryEmbedding", rotary_from_offset).shape(unchanged),
];

const WITH_SHORT_MASKS: u32 = 24;

/// Splits the features of `[batch, steps, features]`. What has four axes is split already.
pub fn split_heads(input: &Tensor, heads: usize) -> Result<Tensor> {
    if input.rank() == 4 {
        return Ok(input.clone());
    }
    let [batch, steps, features] = input.dims()?;
    ensure!(heads > 0 && features.is_multiple_of(heads), "{} cannot be divided into {heads} heads", input.summary());
    move_axis(&input.reshaped(&[batch, steps, heads, features / heads])?, 2, 1)
}

pub fn join_heads(input: &Tensor) -> Result<Tensor> {
    let [batch, heads, steps, features] = input.dims()?;
    move_axis(input, 1, 2)?.reshaped(&[batch, steps, heads * features])
}

/// Repeats each head for all the query heads that share it.
pub fn shared_heads(input: &Tensor, query_heads: usize) -> Result<Tensor> {
    let [_, heads, _, _] = input.dims()?;
    if heads == query_heads {
        return Ok(input.clone());
    }
    ensure!(heads > 0 && query_heads.is_multiple_of(heads), "{query_heads} query heads cannot share {heads} heads");
    remapped(input, 1, query_heads, |head| (head / (query_heads / heads)) as i64)
}

pub fn after_past(past: Option<&Tensor>, current: Tensor) -> Result<Tensor> {
    past.map_or(Ok(current.clone()), |past| array::concat(&[past, &current], 2))
}

/// The products of queries and keys under the node's `scale`, in `f32` or wider.
pub fn scores(call: &Call, query: &Tensor, key: &Tensor) -> Result<Tensor> {
    let [_, heads, _, features] = query.dims()?;
    let scale = call.optional_attr::<f64>("scale")?.filter(|&scale| scale != 0.0);
    let query = scaled(&widened(query)?, scale.unwrap_or((features as f64).sqrt().recip()))?;
    nn::matmul(&query, &shared_heads(&widened(key)?, heads)?, false, true)
}

pub fn capped(call: &Call, scores: &Tensor) -> Result<Tensor> {
    match call.attr_or("softcap", 0.0)? {
        cap if cap > 0.0 => scaled(&math::unary(Unary::Tanh, &scaled(scores, 1.0 / cap)?)?, cap),
        _ => Ok(scores.clone()),
    }
}

pub fn masked(scores: &Tensor, allowed: &Tensor) -> Result<Tensor> {
    array::select(allowed, scores, &number(f64::NEG_INFINITY, scores)?)
}

/// Keeps the keys that lie at most `left` before and `right` after their query. `offsets` is where the queries begin
/// among the keys, for all or for each member of the batch.
pub fn banded(scores: Tensor, offsets: &Tensor, left: Option<i64>, right: Option<i64>) -> Result<Tensor> {
    let [_, _, queries, keys] = scores.dims()?;
    let positions = add(&array::iota(DType::I64, &[queries, 1], 0)?, &on_axis(&offsets.cast(DType::I64)?, 0, 4)?)?;
    let mut scores = scores;
    for (comparison, bound) in [(Comparison::GreaterEqual, left.map(i64::wrapping_neg)), (Comparison::LessEqual, right)]
    {
        if let Some(bound) = bound {
            let distances = sub(&array::iota(DType::I64, &[keys], 0)?, &positions)?;
            scores = masked(&scores, &math::compare(comparison, &distances, &Tensor::scalar(bound))?)?;
        }
    }
    Ok(scores)
}

/// Whether each key is among the first `lengths` of its member of the batch.
pub fn within_lengths(lengths: &Tensor, keys: usize) -> Result<Tensor> {
    math::compare(Comparison::Less, &array::iota(DType::I64, &[keys], 0)?, &on_axis(&lengths.cast(DType::I64)?, 0, 4)?)
}

/// A query that may attend to no key gets zeros.
pub fn probabilities(scores: &Tensor) -> Result<Tensor> {
    let peaks = math::reduce(Reduction::Max, scores, &[3], true)?;
    let is_blind = math::compare(Comparison::Equal, &peaks, &number(f64::NEG_INFINITY, scores)?)?;
    array::select(&is_blind, &number(0.0, scores)?, &softmax(scores)?)
}

pub fn weighted(probabilities: &Tensor, value: &Tensor) -> Result<Tensor> {
    let [_, heads, _, _] = probabilities.dims()?;
    nn::matmul(probabilities, &shared_heads(&value.cast(probabilities.dtype())?, heads)?, false, false)
}

/// A mask that is too short hides the last keys. Before that was specified, a mask for one key broadcast to all.
fn with_mask(scores: &Tensor, mask: &Tensor, version: u32) -> Result<Tensor> {
    let mut bias =
        if mask.dtype() == DType::Bool { masked(&number(0.0, scores)?, mask)? } else { mask.cast(scores.dtype())? };
    if let Some(&length) = mask.shape().last().filter(|&&length| length != 1 || version >= WITH_SHORT_MASKS) {
        let mut paddings = vec![array::Padding::default(); mask.rank()];
        paddings[mask.rank() - 1].high = scores.shape()[3].saturating_sub(length) as i64;
        bias = array::pad(&bias, Some(&number(f64::NEG_INFINITY, scores)?), &paddings)?;
    }
    add(scores, &bias)
}

fn attention(call: &mut Call) -> Result<Outputs> {
    let [input, key, value] = call.inputs()?;
    let query = split_heads(input, call.attr_or("q_num_heads", 0)?)?;
    let heads = call.attr_or("kv_num_heads", 0)?;
    let new_keys = split_heads(key, heads)?;
    let key = after_past(call.optional_input(4), new_keys.clone())?;
    let value = after_past(call.optional_input(5), split_heads(value, heads)?)?;
    let products = scores(call, &query, &key)?;
    let limited = capped(call, &products)?;
    let mut biased =
        call.optional_input(3).map_or(Ok(limited.clone()), |mask| with_mask(&limited, mask, call.node.op.version))?;
    let mut offsets = Tensor::scalar((key.shape()[2] - new_keys.shape()[2]) as i64);
    if let Some(lengths) = call.optional_input(6) {
        biased = masked(&biased, &within_lengths(lengths, key.shape()[2])?)?;
        offsets = shifted(lengths, -(query.shape()[2] as f64))?;
    }
    let left = call.optional_attr::<i64>("left_window_size")?.filter(|&size| size >= 0);
    let right = call.optional_attr::<i64>("right_window_size")?.filter(|&size| size >= 0);
    let biased = banded(biased, &offsets, left, if call.attr_or("is_causal", false)? { Some(0) } else { right })?;
    let weights = probabilities(&biased)?;
    let result = weighted(&weights, &value)?.cast(input.dtype())?;
    let stages = [products, limited, biased, weights];
    let shown =
        stages.get(call.attr_or("qk_matmul_output_mode", 0usize)?).context("the mode of the last result is unknown")?;
    many([if input.rank() == 3 { join_heads(&result)? } else { result }, key, value, shown.cast(input.dtype())?])
}

fn attention_shape(site: &Site) -> Inferred {
    let mut features = *known(site.dims(2)?.last())?;
    if site.rank(0)? == 3 {
        let each = known(features)?.checked_div(site.attr("kv_num_heads")?);
        features = shape::times(each, Some(site.attr("q_num_heads")?));
    }
    single(shape::with_last(site.dims(0)?, &[features])?)
}

/// Graphs of the node may rewrite the scores and the probabilities.
fn flexible(call: &mut Call) -> Result<Outputs> {
    let [query, key, value] = call.inputs()?;
    let mut stage = scores(call, query, key)?;
    if let Some(precision) = dtype_attr(call.node, "softmax_precision")? {
        stage = stage.cast(precision)?;
    }
    stage = softmax(&rewritten(call, "score_mod", stage)?)?;
    one(weighted(&rewritten(call, "prob_mod", stage)?, value)?.cast(query.dtype())?)
}

fn rewritten(call: &mut Call, key: &str, input: Tensor) -> Result<Tensor> {
    if call.node.attrs.get(key).is_none() {
        return Ok(input);
    }
    call.invoke(region(&call.site(), key)?, vec![input])?.pop().with_context(|| format!("{key} gives no result"))
}

/// Turns pairs among the first features of each head. The angles are `[batch, steps, pairs]`.
pub fn rotated(heads: &Tensor, cosines: &Tensor, sines: &Tensor, interleaved: bool) -> Result<Tensor> {
    let [batch, count, steps, features] = heads.dims()?;
    let [_, _, pairs] = cosines.dims()?;
    let cosines = array::expand_dims(&widened(cosines)?, 1)?;
    let sines = array::expand_dims(&widened(sines)?, 1)?;
    let turned = widened(&narrowed(heads, 3, 0, 2 * pairs)?)?;
    let (axis, shape) =
        if interleaved { (4, [batch, count, steps, pairs, 2]) } else { (3, [batch, count, steps, 2, pairs]) };
    let parts = array::unstack(&turned.reshaped(&shape)?, axis)?;
    let first = sub(&mul(&parts[0], &cosines)?, &mul(&parts[1], &sines)?)?;
    let second = add(&mul(&parts[0], &sines)?, &mul(&parts[1], &cosines)?)?;
    let turned = array::stack(&[&first, &second], axis)?.reshaped(turned.shape())?.cast(heads.dtype())?;
    array::concat(&[&turned, &narrowed(heads, 3, 2 * pairs, features - 2 * pairs)?], 3)
}

/// `tables` are the positions of the cosines and the sines among the inputs.
fn rotary(call: &Call, tables: [usize; 2], positions: Option<&Tensor>) -> Result<Outputs> {
    let input = call.input(0)?;
    let [cosines, sines] = tables.map(|index| match positions {
        Some(positions) => array::gather(call.input(index)?, positions, 0, 0),
        None => call.input(index).cloned(),
    });
    let cosines = cosines?;
    let [_, _, tabled] = cosines.dims()?;
    let count = match call.attr_or("num_heads", 0)? {
        0 => input.shape().last().and_then(|features| features.checked_div(2 * tabled)).unwrap_or(0),
        count => count,
    };
    let heads = split_heads(input, count)?;
    let pairs = match call.attr_or("rotary_embedding_dim", 0)? {
        0 => heads.shape()[3] / 2,
        turned => turned / 2,
    };
    let interleaved = call.attr_or("interleaved", false)?;
    let result = rotated(&heads, &narrowed(&cosines, 2, 0, pairs)?, &narrowed(&sines?, 2, 0, pairs)?, interleaved)?;
    one(if input.rank() == 3 { join_heads(&result)? } else { result })
}

/// A single position is that of the first step.
fn rotary_from_offset(call: &mut Call) -> Result<Outputs> {
    let [input, positions] = call.inputs()?;
    ensure!(!call.attr_or("is_packed_batching", false)?, "packed batches are not supported");
    ensure!(call.attr_or("scale", 1.0)? == 1.0, "a scale is not supported");
    let steps = input.shape()[array::axis(-2, input.rank())?];
    let positions = if positions.rank() < 2 {
        &add(&array::iota(DType::I64, &[1, steps], 1)?, &positions.reshaped(&[])?)?
    } else {
        positions
    };
    rotary(call, [2, 3], Some(positions))
}

use anyhow::{Context, Result, ensure};
use tensorscope_core::tensor::{DType, Tensor};
use tensorscope_kernels::math::{self, Comparison, Reduction, Unary};
use tensorscope_kernels::{array, nn};

use super::arithmetic::{add, move_axis, mul, narrowed, number, on_axis, remapped, scaled, shifted, sub, widened};
use super::normalization::softmax;
use super::operands::{dtype_attr, many, region};
use crate::runtime::shape::{self, Inferred, Site, known, single, unchanged};
use crate::runtime::{Call, Op, OpTable, Outputs, one};
