//! Matrix products.

use anyhow::{Result, ensure};

use super::fusion::apply_fused;
use crate::runtime::ops::tf::operands::required_dtype;
use crate::runtime::ops::tf::shapes::{mat_mul_shape, matmul_shape};
use crate::runtime::ops::views::batched_matrices;
use crate::runtime::role::Layer;
use crate::runtime::shape::{self, Inferred, Site, known};
use crate::runtime::{Call, Op, OpTable, Outputs, Role, one};
use tensorscope_core::tensor::{DType, Tensor};
use tensorscope_kernels::math::{self, Unary};
use tensorscope_kernels::nn::{self, Epilogue, Filter, Layout, Operation};

pub const OPS: OpTable = &[
    Op::new("MatMul", |call| one(plain(call, call.input(0)?.dtype())?)).shape(mat_mul_shape).view(layer),
    Op::new("SparseMatMul", |call| one(plain(call, DType::F32)?)).shape(mat_mul_shape).view(layer),
    Op::new("_FusedMatMul", |call| {
        let product = plain(call, call.input(0)?.dtype())?;
        one(apply_fused(call, product)?)
    })
    .shape(mat_mul_shape)
    .view(layer),
    Op::new("BatchMatMul", |call| {
        let [a, b] = call.inputs()?;
        let same_batch = a.shape().iter().rev().skip(2).eq(b.shape().iter().rev().skip(2));
        ensure!(same_batch, "the batch dimensions of {} and {} differ", a.summary(), b.summary());
        batched(call, a.dtype())
    })
    .shape(batch_mat_mul_shape)
    .view(batched_matrices),
    Op::new("BatchMatMulV2", |call| batched(call, call.input(0)?.dtype()))
        .shape(batch_mat_mul_shape)
        .view(batched_matrices),
    Op::new("BatchMatMulV3", |call| batched(call, required_dtype(call, "Tout")?))
        .shape(batch_mat_mul_shape)
        .view(batched_matrices),
    Op::new("Einsum", einsum).shape(einsum_shape),
    Op::new("XlaEinsum", einsum).shape(einsum_shape),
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
    let is_constant = call.operands.get(1).and_then(Option::as_ref).is_some_and(|operand| operand.is_constant());
    if !is_constant || b.rank() != 2 || a.rank() < 2 || transpose_a {
        return math::flushed(&nn::matmul(a, b, transpose_a, transpose_b)?);
    }
    let layout = if transpose_b { Layout::OutputsFirst } else { Layout::OutputsLast };
    let weights = call.prepared(&[1], |_| Filter::new(b, layout))?;
    math::flushed(&weights.apply(a, Operation::FullyConnected, &Epilogue::NONE)?)
}

fn einsum(call: &mut Call) -> Result<Outputs> {
    one(math::flushed(&nn::einsum(call.attr("equation")?, &call.inputs_from(0)?)?)?)
}

fn batch_mat_mul_shape(site: &Site) -> Inferred {
    matmul_shape(site.dims(0)?, site.dims(1)?, site.attr_or("adj_x", false)?, site.attr_or("adj_y", false)?)
}

fn einsum_shape(site: &Site) -> Inferred {
    shape::einsum(site, site.attr("equation")?)
}

fn layer(site: &Site) -> Inferred<Role> {
    Ok(Role::Layer(known(Layer::matrices(2, site.attr_or("transpose_b", false)?, 2))?))
}
