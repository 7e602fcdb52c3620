//! Elementwise functions, reductions, scans and sorting.
//!
//! Each function is defined once for `f64`, for `i64` and for complex numbers, and narrower types compute through
//! those. Where it matters, `f32` has vectorized loops of its own.

mod binary;
mod compare;
mod complex;
mod count;
mod fold;
mod half_sum;
mod integer;
pub mod random;
mod real;
mod reduce;
mod segment;
mod sort;
mod special;
mod subnormal;
#[cfg(test)]
mod tests;
mod unary;
mod vector;

pub use binary::{Binary, add_n, binary, clamp, incomplete_beta, make_complex, next_after};
pub use compare::{Comparison, compare, compare_total_order};
pub use count::{bincount, histogram, in_top_k};
pub use fold::{accumulate, identity, scan};
pub use half_sum::half_sum;
pub use real::{SELU_ALPHA, SELU_SCALE, log_add_exp};
pub use reduce::{Reduction, reduce, reduced_shape};
pub use segment::{segment, sorted_segment_count};
pub use sort::{Extreme, arg_extreme, argsort, bucketize, ranked, search_sorted, top_k};
pub use subnormal::{flushed, flushing_binary, flushing_unary};
pub use unary::{Unary, unary};

/// The cost of a scalar call into a maths library, in cheap vectorized operations.
const SCALAR_COST: usize = 16;
