//! Matrix products.

pub const OPS: OpTable = &[
    Op::new("Det", |call| one(linalg::determinant(call.input(0)?)?))
        .shape(|site| single(shape::with_last(known(site.dims(0)?.split_last_chunk::<2>())?.0, &[])?)),
    Op::new("Einsum", einsum).shape(|site| shape::einsum(site, &explicit(site.attr("equation")?))),
    Op::new("Gemm", |call| one(gemm(call)?)).shape(product_shape::<1>).view(|site| product_layer(site, 1, Some(2))),
    Op::new("GroupedMatMul", grouped),
    Op::new("MatMul", |call| one(product(call)?)).shape(product_shape::<1>).view(|site| product_layer(site, 1, None)),
    Op::new("com.microsoft.FusedGemm", fused_gemm)
        .shape(product_shape::<1>)
        .view(|site| product_layer(site, 1, Some(2))),
    Op::new("com.microsoft.FusedMatMul", |call| one(product(call)?))
        .shape(product_shape::<1>)
        .view(|site| product_layer(site, 1, None)),
];

/// The order in which the node reads the axes of its operand `A` or `B`.
fn axis_order(node: &Node, operand: &str, rank: usize) -> Result<Vec<usize>> {
    let mut order: Vec<usize> = (0..rank).collect();
    if rank > 2 && attr_or(node, &format!("transBatch{operand}"), false)? {
        order[..rank - 1].rotate_left(1);
    }
    if rank > 1 && attr_or(node, &format!("trans{operand}"), false)? {
        order.swap(rank - 2, rank - 1);
    }
    Ok(order)
}

pub fn oriented(node: &Node, operand: &str, tensor: &Tensor) -> Result<Tensor> {
    array::transpose(tensor, &axis_order(node, operand, tensor.rank())?)
}

/// How the node's matrix `B` holds its outputs.
pub fn weights_layout(node: &Node) -> Result<Layout> {
    Ok(if attr_or(node, "transB", false)? { Layout::OutputsFirst } else { Layout::OutputsLast })
}

/// As in NumPy, a vector is a row on the left and a column on the right, and loses that axis again.
pub fn as_matrices(
    a: &Tensor,
    b: &Tensor,
    multiply: impl FnOnce(&Tensor, &Tensor) -> Result<Tensor>,
) -> Result<Tensor> {
    let left = if a.rank() == 1 { &array::expand_dims(a, 0)? } else { a };
    let right = if b.rank() == 1 { &array::expand_dims(b, 1)? } else { b };
    let mut result = multiply(left, right)?;
    if a.rank() == 1 {
        result = array::squeeze(&result, &[-2])?;
    }
    if b.rank() == 1 {
        result = array::squeeze(&result, &[-1])?;
    }
    Ok(result)
}

/// `alpha` times the product of the first two inputs, each transposed as the attributes say.
pub fn product(call: &mut Call) -> Result<Tensor> {
    let [a, b] = call.inputs()?;
    let a = oriented(call.node, "A", a)?;
    let sums = if b.rank() == 2 {
        let filter = call.prepared(&[1], |call| Filter::new(b, weights_layout(call.node)?))?;
        filter.apply(&a, Operation::FullyConnected, &Epilogue::NONE)?
    } else {
        as_matrices(&a, &oriented(call.node, "B", b)?, |a, b| nn::matmul(a, b, false, false))?
    };
    scaled(&sums, call.attr_or("alpha", 1.0)?)
}

fn gemm(call: &mut Call) -> Result<Tensor> {
    let sums = product(call)?;
    let beta = call.attr_or("beta", 1.0)?;
    match call.optional_input(2) {
        Some(addend) if beta != 0.0 => array::broadcast_to(&add(&sums, &scaled(addend, beta)?)?, sums.shape()),
        _ => Ok(sums),
    }
}

fn fused_gemm(call: &mut Call) -> Result<Outputs> {
    let activation = Activation {
        name: call.attr("activation")?,
        alpha: call.optional_attr("activation_alpha")?,
        beta: call.optional_attr("activation_beta")?,
    };
    one(activation.apply(&gemm(call)?)?)
}

pub fn product_shape<const B: usize>(site: &Site) -> Inferred {
    let oriented = |operand: &str, dims: &[Dim]| -> Result<Vec<Dim>> {
        Ok(axis_order(site.node, operand, dims.len())?.into_iter().map(|axis| dims[axis]).collect())
    };
    let left = oriented("A", site.dims(0)?)?;
    let right = oriented("B", site.dims(B)?)?;
    let (left_batch, left) = left.split_at(left.len().saturating_sub(2));
    let (right_batch, right) = right.split_at(right.len().saturating_sub(2));
    let (&left_depth, rows) = known(left.split_last())?;
    let (&right_depth, columns) = known(right.split_first())?;
    shape::same(left_depth, right_depth, "the inner sizes")?;
    ranked([&shape::broadcast(left_batch, right_batch)?, rows, columns].concat())
}

pub fn product_layer(site: &Site, weights: usize, bias: Option<usize>) -> Inferred<Role> {
    let rank = site.rank(weights)?;
    let &[.., summed, output_axis] = &axis_order(site.node, "B", rank)?[..] else { return known(None) };
    let left_rank = site.rank(0)?;
    let result_rank = if left_rank == 1 { rank - 1 } else { rank.max(left_rank) };
    let summed = known(Axes::new([summed]))?;
    let layer = known(Layer::matrices(rank, false, result_rank))?;
    Ok(Role::Layer(Layer { weights, bias, summed, output_axis, ..layer }))
}

fn grouped(call: &mut Call) -> Result<Outputs> {
    let [input, weights, groups] = call.inputs()?;
    let [rows, depth] = input.dims()?;
    let chosen = array::gather(weights, groups, 0, 0)?;
    let sums = nn::matmul(&input.reshaped(&[rows, 1, 1, depth])?, &chosen, false, call.attr_or("transB", false)?)?;
    let bias = call.optional_input(3).map(|bias| array::gather(bias, groups, 0, 0)).transpose()?;
    one(biased(array::squeeze(&sums, &[2])?, bias.as_ref())?)
}

/// An equation without a result means the labels that occur once, in the order of the alphabet.
fn explicit(equation: &str) -> String {
    let equation = equation.replace(' ', "");
    if equation.contains("->") {
        return equation;
    }
    let once: String = ('A'..='Z').chain('a'..='z').filter(|&label| equation.matches(label).count() == 1).collect();
    format!("{equation}->{}{once}", if equation.contains("...") { "..." } else { "" })
}

/// The kernel takes two operands, so more are multiplied from the left, keeping the labels that are still needed.
fn einsum(call: &mut Call) -> Result<Outputs> {
    let equation = explicit(call.attr("equation")?);
    let (terms, result) = equation.split_once("->").context("the equation has no result")?;
    let terms: Vec<&str> = terms.split(',').collect();
    let inputs = call.inputs_from(0)?;
    ensure!(terms.len() == inputs.len(), "the equation {equation:?} does not have {} inputs", inputs.len());
    if inputs.len() == 1 {
        return one(nn::einsum(&equation, &inputs)?);
    }
    let mut labels = terms[0].to_owned();
    let mut total = inputs[0].clone();
    for index in 1..terms.len() {
        let pair = format!("{labels},{}", terms[index]);
        labels = result.to_owned();
        if index + 1 < terms.len() {
            let later = terms[index + 1..].concat() + result;
            labels = if pair.contains("...") { "...".to_owned() } else { String::new() };
            labels.extend(('A'..='Z').chain('a'..='z').filter(|&label| pair.contains(label) && later.contains(label)));
        }
        total = nn::einsum(&format!("{pair}->{labels}"), &[&total, inputs[index]])?;
    }
    one(total)
}

use anyhow::{Context, Result, ensure};
use tensorscope_core::model::Node;
use tensorscope_core::tensor::Tensor;
use tensorscope_kernels::nn::{self, Epilogue, Filter, Layout, Operation};
use tensorscope_kernels::{array, linalg};

use super::activation::Activation;
use super::arithmetic::{add, biased, scaled};
use super::operands::attr_or;
use crate::runtime::role::{Axes, Layer};
use crate::runtime::shape::{self, Dim, Inferred, Site, known, ranked, single};
use crate::runtime::{Call, Op, OpTable, Outputs, Role, one};
