//! Attention that keeps one matrix for each head, in place of all earlier keys and values.

pub const OPS: OpTable = &[Op::new("LinearAttention", linear_attention).dtype(state_dtype)];

fn state_dtype(site: &Site, index: usize) -> Inferred<DType> {
    if index == 1 && site.has_input(3) { like::<3>(site, 0) } else { like::<0>(site, 0) }
}

fn linear_attention(call: &mut Call) -> Result<Outputs> {
    let [input, key, value] = call.inputs()?;
    let heads = call.attr("kv_num_heads")?;
    ensure!(
        [0, heads].contains(&call.attr_or("v_num_heads", 0)?),
        "more heads of values than of keys are not supported"
    );
    let (decays, corrects) = match call.attr_or("update_rule", "gated_delta")? {
        "linear" => (false, false),
        "gated" => (true, false),
        "delta" => (false, true),
        "gated_delta" => (true, true),
        other => bail!("the update rule {other:?} is unknown"),
    };
    let split = |tensor: &Tensor, heads: usize| split_heads(&tensor.cast(DType::F32)?, heads);
    let query = split(input, call.attr("q_num_heads")?)?;
    let key = split(key, heads)?;
    let value = split(value, heads)?;
    let [batch, query_heads, steps, features] = query.dims()?;
    let decay = if decays { Some(math::unary(Unary::Exp, &split(call.input(4)?, heads)?)?) } else { None };
    let rate = if corrects { Some(split(call.input(5)?, call.input(5)?.dims::<3>()?[2])?) } else { None };
    let mut state = match call.optional_input(3) {
        Some(past) => past.cast(DType::F32)?,
        None => Tensor::zeros(DType::F32, &[batch, heads, features, value.shape()[3]])?,
    };
    let mut outputs = alloc::with_capacity(steps)?;
    for step in 0..steps {
        Job::current().check()?;
        let row = |heads: &Tensor| narrowed(heads, 2, step, 1);
        if let Some(decay) = &decay {
            state = mul(&state, &nn::transpose_matrices(&row(decay)?)?)?;
        }
        let mut written = row(&value)?;
        if let Some(rate) = &rate {
            written = mul(&row(rate)?, &sub(&written, &nn::matmul(&row(&key)?, &state, false, false)?)?)?;
        }
        state = add(&state, &nn::matmul(&row(&key)?, &written, true, false)?)?;
        outputs.push(nn::matmul(&row(&query)?, &shared_heads(&state, query_heads)?, false, false)?);
    }
    let scale = call.optional_attr::<f64>("scale")?.filter(|&scale| scale != 0.0);
    let result = join_heads(&array::concat(&outputs.iter().collect::<Vec<_>>(), 2)?)?;
    let result = scaled(&result, scale.unwrap_or((features as f64).sqrt().recip()))?;
    many([result.cast(input.dtype())?, state.cast(call.optional_input(3).unwrap_or(input).dtype())?])
}

use anyhow::{Result, bail, ensure};
use tensorscope_core::job::Job;
use tensorscope_core::tensor::{DType, Tensor, alloc};
use tensorscope_kernels::math::{self, Unary};
use tensorscope_kernels::{array, nn};

use super::arithmetic::{add, mul, narrowed, scaled, sub};
use super::attention::{join_heads, shared_heads, split_heads};
use super::operands::{like, many};
use crate::runtime::shape::{Inferred, Site};
use crate::runtime::{Call, Op, OpTable, Outputs};
