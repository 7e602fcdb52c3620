//! Sums of `f16` numbers that are kept in `f16`, as TensorFlow's are.
//!
//! Such a sum overflows at 65504, and stops growing once its terms are small beside it, so the order of additions
//! shows in the result. The order here is that of TensorFlow on one thread of an x86-64 processor.

use anyhow::Result;

use super::reduce::{adjoin_axes, reduced_shape};
use crate::array::build;
use tensorscope_core::tensor::{Tensor, f16};

/// The numbers in a vector register.
const LANES: usize = 8;
/// The registers that take turns, where there are enough terms.
const REGISTERS: usize = 4;
/// A longer row is summed in two halves.
const LONGEST_LEAF: usize = 200 * LANES;

pub fn half_sum(input: &Tensor, axes: &[usize], keep_dims: bool) -> Result<Tensor> {
    let shape = reduced_shape(input, axes, keep_dims)?;
    if input.is_empty() {
        return Tensor::zeros(input.dtype(), &shape);
    }
    let order = Order::of(input.shape(), axes);
    let (input, [outer, size, inner]) = adjoin_axes(input, axes)?;
    let values = input.elements::<f16>()?;
    let count = outer * inner;
    let sum_at = |at: usize| {
        let terms = || values[at / inner * size * inner + at % inner..].iter().step_by(inner).take(size).copied();
        // Neighbouring results share a register if they lie in one row.
        let first_lane = at / LANES * LANES;
        let is_in_register = first_lane + LANES <= count && first_lane % inner + LANES <= inner;
        match order {
            Order::Rows => row_sum(&terms().collect::<Vec<_>>(), at * size),
            Order::Columns if is_in_register && size >= 4 * REGISTERS => sum_in_turns(terms(), size),
            Order::Columns | Order::Sequential => sum(terms()),
        }
    };
    Tensor::new(
        &shape,
        build(count, 1, 4 * size, &|start, out| _ = out.extend((start..start + out.remaining()).map(sum_at)))?,
    )
}

#[derive(Clone, Copy)]
enum Order {
    Rows,
    Columns,
    Sequential,
}

impl Order {
    /// It depends on the pattern of reduced and kept axes, once alike neighbours are merged.
    fn of(shape: &[usize], axes: &[usize]) -> Order {
        let mut reduced: Vec<bool> =
            (0..shape.len()).filter(|&axis| shape[axis] > 1).map(|axis| axes.contains(&axis)).collect();
        reduced.dedup();
        match reduced[..] {
            [true, false] | [false, true, false] => Order::Columns,
            [true, false, true] => Order::Sequential,
            _ => Order::Rows,
        }
    }
}

fn sum(terms: impl Iterator<Item = f16>) -> f16 {
    terms.fold(f16::ZERO, |total, term| total + term)
}

/// Deals the `count` terms out to the registers, and adds those that are left over at the end.
fn sum_in_turns(mut terms: impl Iterator<Item = f16>, count: usize) -> f16 {
    let mut totals = [f16::ZERO; REGISTERS];
    for (index, term) in terms.by_ref().take(count / REGISTERS * REGISTERS).enumerate() {
        totals[index % REGISTERS] += term;
    }
    sum(totals.into_iter().chain(terms))
}

/// `offset` is the row's place in the whole tensor, by which the halves are aligned.
fn row_sum(row: &[f16], offset: usize) -> f16 {
    if row.len() > LONGEST_LEAF {
        let middle = (offset + row.len().div_ceil(2)).next_multiple_of(LANES) - offset;
        return row_sum(&row[..middle], offset) + row_sum(&row[middle..], offset + middle);
    }
    let (vectors, rest) = row.as_chunks::<LANES>();
    let lane_sum = |lane: usize| sum_in_turns(vectors.iter().map(|vector| vector[lane]), vectors.len()).to_f32();
    // Only the sum across the lanes is taken in `f32`.
    sum(rest.iter().copied()) + f16::from_f32((0..LANES).map(lane_sum).sum())
}
