//! The attention operators that ONNX Runtime's optimizer and quantizer write.

pub const OPS: OpTable = &[
    Op::new("com.microsoft.Attention", projected).shape(projected_shape),
    Op::new("com.microsoft.GroupQueryAttention", grouped)
        .shape(|site| if site.has_input(1) { unchanged(site) } else { known(None) }),
    Op::new("com.microsoft.MultiHeadAttention", multi_head).shape(multi_head_shape),
    Op::new("com.microsoft.QAttention", quantized)
        .shape(projected_shape)
        .dtype(like::<2>)
        .scales(|index| matches!(index, 3 | 4 | 6 | 7)),
];

fn refuse_attributes(call: &Call, keys: &[&str]) -> Result<()> {
    for key in keys {
        ensure!(call.attr_or(key, 0i64)? <= 0, "the attribute {key} is not supported");
    }
    Ok(())
}

fn refuse_inputs(call: &Call, positions: Range<usize>) -> Result<()> {
    for index in positions {
        ensure!(call.optional_input(index).is_none(), "input {index} is not supported");
    }
    Ok(())
}

/// A mask holds a length for each member of the batch, those and then the starts, or a flag for each key.
fn allowed_keys(mask: &Tensor, batch: usize, keys: usize) -> Result<Tensor> {
    match *mask.shape() {
        [count] if count == batch => within_lengths(mask, keys),
        [count] if count == 2 * batch => {
            let before_start = within_lengths(&narrowed(mask, 0, batch, batch)?, keys)?;
            let before_end = within_lengths(&narrowed(mask, 0, 0, batch)?, keys)?;
            math::binary(Binary::And, &before_end, &math::unary(Unary::Not, &before_start)?)
        }
        [rows, columns] => mask.cast(DType::Bool)?.reshaped(&[rows, 1, 1, columns]),
        [rows, queries, columns] => mask.cast(DType::Bool)?.reshaped(&[rows, 1, queries, columns]),
        _ => bail!("a mask of the form {} is not supported", mask.summary()),
    }
}

/// A masked key is not hidden, but has a large number taken from its score.
fn attend(
    call: &Call,
    [query, key, value]: [&Tensor; 3],
    past: usize,
    mask: Option<&Tensor>,
    bias: Option<&Tensor>,
) -> Result<Tensor> {
    let mut scores = biased(scores(call, query, key)?, bias)?;
    let [batch, _, queries, keys] = scores.dims()?;
    if let Some(mask) = mask {
        let filter = number(call.attr_or("mask_filter_value", -10000.0)?, &scores)?;
        scores = add(&scores, &array::select(&allowed_keys(mask, batch, keys)?, &number(0.0, &scores)?, &filter)?)?;
    }
    if call.attr_or("unidirectional", false)? && queries > 1 {
        scores = banded(scores, &Tensor::scalar(past as i64), None, Some(0))?;
    }
    join_heads(&weighted(&softmax(&scores)?, value)?)?.cast(query.dtype())
}

/// `projections` holds the queries, keys and values side by side, and `past` the earlier keys above their values.
fn attend_to_self(
    call: &Call,
    projections: &Tensor,
    mask: Option<&Tensor>,
    past: Option<&Tensor>,
    bias: Option<&Tensor>,
) -> Result<Outputs> {
    refuse_attributes(call, &["do_rotary", "past_present_share_buffer"])?;
    let [_, _, features] = projections.dims()?;
    let sizes = call.attr_or("qkv_hidden_sizes", vec![features / 3; 3])?;
    let [query, key, value] = &array::split(projections, 2, &sizes)?[..] else {
        bail!("expected three sizes, got {sizes:?}")
    };
    let heads = call.attr("num_heads")?;
    let query = split_heads(query, heads)?;
    let past = past.map_or(Ok(Vec::new()), |past| array::unstack(past, 0))?;
    let key = after_past(past.first(), split_heads(key, heads)?)?;
    let value = after_past(past.get(1), split_heads(value, heads)?)?;
    let mut results = one(attend(call, [&query, &key, &value], key.shape()[2] - query.shape()[2], mask, bias)?)?;
    if call.output_count() > 1 {
        results.push(array::stack(&[&key, &value], 0)?);
    }
    Ok(results)
}

fn projected(call: &mut Call) -> Result<Outputs> {
    let projections = biased(product(call)?, call.optional_input(2))?;
    attend_to_self(call, &projections, call.optional_input(3), call.optional_input(4), call.optional_input(5))
}

fn quantized(call: &mut Call) -> Result<Outputs> {
    let sums = product_sums(call, call.input(0)?, call.optional_input(6), [1, 7])?;
    let projections = real_product(&sums, call.input(3)?, call.input(4)?, call.optional_input(2))?;
    attend_to_self(call, &projections, call.optional_input(5), call.optional_input(8), None)
}

fn projected_shape(site: &Site) -> Inferred {
    let features = match site.attr::<Vec<usize>>("qkv_hidden_sizes") {
        Ok(sizes) => sizes.last().copied(),
        Err(_) => site.dims_of_rank(1, 2)?[1].map(|all| all / 3),
    };
    single(shape::with_last(site.dims(0)?, &[features])?)
}

fn multi_head(call: &mut Call) -> Result<Outputs> {
    refuse_inputs(call, 8..10)?;
    let heads = call.attr("num_heads")?;
    let mut offset = 0;
    let mut parts = Vec::new();
    for input in call.inputs::<3>()? {
        let mut part = input.clone();
        // Keys and values that come as heads have their bias already.
        if let (Some(bias), &[_, _, features]) = (call.optional_input(3), input.shape()) {
            part = add(input, &narrowed(bias, 0, offset, features)?)?;
            offset += features;
        }
        parts.push(split_heads(&part, heads)?);
    }
    let key = after_past(call.optional_input(6), parts[1].clone())?;
    let value = after_past(call.optional_input(7), parts[2].clone())?;
    let past = key.shape()[2] - parts[1].shape()[2];
    let result = attend(call, [&parts[0], &key, &value], past, call.optional_input(4), call.optional_input(5))?;
    many([result, key, value])
}

fn multi_head_shape(site: &Site) -> Inferred {
    let features = match *site.dims(2)? {
        [_, heads, _, each] => shape::times(heads, each),
        [_, _, features] => features,
        _ => None,
    };
    single(shape::with_last(site.dims(0)?, &[features])?)
}

/// The cache must hold just the earlier steps, as many for each member of the batch.
fn grouped(call: &mut Call) -> Result<Outputs> {
    refuse_attributes(call, &["smooth_softmax", "qk_output", "sliding_window_cache", "kv_cache_bit_width"])?;
    refuse_inputs(call, 11..call.input_count())?;
    ensure!(call.attr_or("causal", true)?, "attention to later steps is not supported");
    let heads: usize = call.attr("num_heads")?;
    let shared: usize = call.attr("kv_num_heads")?;
    let input = call.input(0)?;
    let mut parts = match call.optional_input(1) {
        Some(key) => vec![split_heads(input, heads)?, split_heads(key, shared)?, split_heads(call.input(2)?, shared)?],
        None => array::split(
            &split_heads(input, heads.saturating_add(shared.saturating_mul(2)))?,
            1,
            &[heads, shared, shared],
        )?,
    };
    let steps = parts[0].shape()[2];
    let past = call.optional_input(3).map_or(Ok([0; 4]), Tensor::dims::<4>)?[2];
    let is_filled = call.input(5)?.sizes()?.iter().all(|&last| last + 1 == past + steps);
    ensure!(is_filled, "padded sequences, and caches with unused room, are not supported");
    if call.attr_or("do_rotary", false)? {
        let following = shifted(&array::iota(DType::I64, &[1, steps], 1)?, past as f64)?;
        let positions = call.optional_input(9).unwrap_or(&following);
        let cosines = array::gather(call.input(7)?, positions, 0, 0)?;
        let sines = array::gather(call.input(8)?, positions, 0, 0)?;
        for part in &mut parts[..2] {
            *part = rotated(part, &cosines, &sines, call.attr_or("rotary_interleaved", false)?)?;
        }
    }
    let key = after_past(call.optional_input(3), parts[1].clone())?;
    let value = after_past(call.optional_input(4), parts[2].clone())?;
    let scores = biased(capped(call, &scores(call, &parts[0], &key)?)?, call.optional_input(10))?;
    let left = call.optional_attr::<i64>("local_window_size")?.filter(|&size| size > 0).map(|size| size - 1);
    let scores = banded(scores, &Tensor::scalar(past as i64), left, Some(0))?;
    many([join_heads(&weighted(&softmax(&scores)?, &value)?)?.cast(input.dtype())?, key, value])
}

use std::ops::Range;

use anyhow::{Result, bail, ensure};
use tensorscope_core::tensor::{DType, Tensor};
use tensorscope_kernels::array;
use tensorscope_kernels::math::{self, Binary, Unary};

use super::arithmetic::{add, biased, narrowed, number, shifted};
use super::attention::{
    after_past, banded, capped, join_heads, rotated, scores, split_heads, weighted, within_lengths,
};
use super::matmul::product;
use super::normalization::softmax;
use super::operands::{like, many};
use super::qlinear::{product_sums, real_product};
use crate::runtime::shape::{self, Inferred, Site, known, single, unchanged};
use crate::runtime::{Call, Op, OpTable, Outputs, one};
