//! Matrix products.

use anyhow::{Result, ensure};

use super::fusion::apply_fused;
use crate::runtime::ops::tf::operands::required_dtype;
use crate::runtime::{Call, OpTable, Outputs, one};
use tensorscope_core::tensor::{DType, Tensor};
use tensorscope_kernels::math::{self, Unary};
use tensorscope_kernels::nn::{self, Epilogue, Filter, Layout, Operation};

pub const OPS: OpTable = &[
    ("MatMul", |call| one(plain(call, call.input(0)?.dtype())?)),
    ("SparseMatMul", |call| one(plain(call, DType::F32)?)),
    ("_FusedMatMul", |call| {
        let product = plain(call, call.input(0)?.dtype())?;
        one(apply_fused(call, product)?)
    }),
    ("BatchMatMul", |call| {
        let [a, b] = call.inputs()?;
        let same_batch = a.shape().iter().rev().skip(2).eq(b.shape().iter().rev().skip(2));
        ensure!(same_batch, "the batch dimensions of {} and {} differ", a.summary(), b.summary());
        batched(call, a.dtype())
    }),
    ("BatchMatMulV2", |call| batched(call, call.input(0)?.dtype())),
    ("BatchMatMulV3", |call| batched(call, required_dtype(call, "Tout")?)),
    ("Einsum", einsum),
    ("XlaEinsum", einsum),
];

fn plain(call: &mut Call, dtype: DType) -> Result<Tensor> {
    let [a, b] = call.inputs()?;
    ensure!(a.rank() == 2 && b.rank() == 2, "expected two matrices, got {} and {}", a.summary(), b.summary());
    let transposes = [call.attr_or("transpose_a", false)?, call.attr_or("transpose_b", false)?];
    multiply(call, &a.cast(dtype)?, b, transposes)
}

fn batched(call: &mut Call, dtype: DType) -> Result<Outputs> {
    let adjoints = [call.attr_or("adj_x", false)?, call.attr_or("adj_y", false)?];
    let [a, b] = [0, 1].map(|index| match call.input(index)? {
        input if adjoints[index] && input.dtype().is_complex() => math::unary(Unary::Conj, input),
        input => Ok(input.clone()),
    });
    one(multiply(call, &a?.cast(dtype)?, &b?, adjoints)?)
}

/// `b` derives from the second input alone.
fn multiply(call: &mut Call, a: &Tensor, b: &Tensor, [transpose_a, transpose_b]: [bool; 2]) -> Result<Tensor> {
    let is_constant = call.operands.get(1).and_then(Option::as_ref).is_some_and(|operand| operand.constant);
    if !is_constant || b.rank() != 2 || a.rank() < 2 || transpose_a {
        return nn::matmul(a, b, transpose_a, transpose_b);
    }
    let layout = if transpose_b { Layout::OutputsFirst } else { Layout::OutputsLast };
    call.prepared(&[1], |_| Filter::new(b, layout))?.apply(a, Operation::FullyConnected, &Epilogue::NONE)
}

fn einsum(call: &mut Call) -> Result<Outputs> {
    one(nn::einsum(call.attr("equation")?, &call.inputs_from(0)?)?)
}
