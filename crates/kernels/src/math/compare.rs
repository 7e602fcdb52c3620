//! Comparisons. The operands broadcast, and the result is boolean.

use anyhow::Result;

use super::binary::{common_dtype, pairs};
use crate::array::{Writer, broadcast_shapes, zip};
use crate::simd::dispatch;
use tensorscope_core::tensor::{Complex64, DType, Tensor, alloc};

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Comparison {
    Equal,
    NotEqual,
    Less,
    LessEqual,
    Greater,
    GreaterEqual,
}

impl Comparison {
    /// One loop serves all six: each accepts some of the outcomes less, equal and greater, or is the negation.
    fn apply<T: PartialOrd>(self, xs: &[T], ys: &[T], out: &mut Writer<u8>) {
        use Comparison::*;
        let less = matches!(self, Less | LessEqual);
        let greater = matches!(self, Greater | GreaterEqual);
        let equal = !matches!(self, Less | Greater);
        let negate = self == NotEqual;
        // `&` and `|` keep the loop free of branches.
        let holds = move |(x, y): (&T, &T)| (((x < y) & less) | ((x == y) & equal) | ((x > y) & greater)) ^ negate;
        dispatch(
            #[inline(always)]
            move || _ = out.extend(xs.iter().zip(ys).map(holds).map(u8::from)),
        );
    }
}

/// NaN is unequal to everything. Strings and complex numbers are ordered lexicographically.
pub fn compare(comparison: Comparison, left: &Tensor, right: &Tensor) -> Result<Tensor> {
    let flags = match common_dtype(left, right)? {
        DType::I32 => pairs::<i32, u8>(left, right, 1, &|xs, ys, out| comparison.apply(xs, ys, out)),
        DType::U64 => pairs::<u64, u8>(left, right, 1, &|xs, ys, out| comparison.apply(xs, ys, out)),
        DType::F64 => pairs::<f64, u8>(left, right, 1, &|xs, ys, out| comparison.apply(xs, ys, out)),
        DType::C64 | DType::C128 => pairs::<Complex64, u8>(left, right, 4, &|xs, ys, out| {
            comparison.apply::<[f64; 2]>(bytemuck::cast_slice(xs), bytemuck::cast_slice(ys), out);
        }),
        DType::String => {
            let shape = broadcast_shapes(left.shape(), right.shape())?;
            let operands = [(left.strings()?, left.shape()), (right.strings()?, right.shape())];
            Tensor::new(&shape, zip(operands, &shape, 16, &|xs, ys, out| comparison.apply(xs, ys, out))?)
        }
        dtype if dtype.is_float() => pairs::<f32, u8>(left, right, 1, &|xs, ys, out| comparison.apply(xs, ys, out)),
        _ => pairs::<i64, u8>(left, right, 1, &|xs, ys, out| comparison.apply(xs, ys, out)),
    };
    flags?.reinterpreted(DType::Bool)
}

/// An integer that sorts as `value` does in IEEE 754's total order: -NaN, -inf, -0.0, 0.0, inf, NaN.
pub(super) fn total_order_key(value: f64) -> i64 {
    let bits = value.to_bits() as i64;
    if bits < 0 { bits ^ i64::MAX } else { bits }
}

/// As `compare`, with floats in their total order.
pub fn compare_total_order(comparison: Comparison, left: &Tensor, right: &Tensor) -> Result<Tensor> {
    if !common_dtype(left, right)?.is_float() {
        return compare(comparison, left, right);
    }
    let keys = |input: &Tensor| {
        Tensor::new(input.shape(), alloc::collect(input.values()?.iter().copied().map(total_order_key))?)
    };
    compare(comparison, &keys(left)?, &keys(right)?)
}
